//! Converts one rule of an IOS access list between its text and the options of `ios_acls`.

use std::collections::HashMap;

use itertools::Itertools;

use super::acls_options::{IP_OPTIONS, PROTOCOLS, TYPES_OF_SERVICE};
use super::{addresses, option_text, syntax};
use crate::contract::{Param, ParamKind};
use crate::device::Platform;
use crate::map;
use crate::value::{Error, Map, Result, Value};

const ADDRESS_FORMS: &[&str] =
    &["any {any=true}", "host {host}", "object-group {object_group}", "{address:ip} [{wildcard_bits:v4}]"];
const COMPARISONS: [&str; 4] = ["eq", "neq", "gt", "lt"];
/// The forms that may follow the destination, in the order in which they are written.
const QUALIFIERS: &[&str] = &[
    "dscp {dscp}",
    "sequence {sequence:int}",
    "fragments {enable_fragments=true}",
    "log {log.set=true}",
    "log-input {log_input.set=true}",
    "option {option}",
    "precedence {precedence}",
    "time-range {time_range}",
    "tos {tos}",
    "ttl eq {ttl.eq:int}",
    "ttl neq {ttl.neq:int}",
    "ttl gt {ttl.gt:int}",
    "ttl lt {ttl.lt:int}",
    "ttl range {ttl.range.start:int} {ttl.range.end:int}",
];
/// Options whose value is one keyword out of several, each with the flags that stand for its keywords.
const KEYWORD_OPTIONS: [(&str, &[Param]); 2] = [("option", IP_OPTIONS), ("tos", TYPES_OF_SERVICE)];
/// The protocol numbers that a device shows by name.
const PROTOCOL_NAMES: [(&str, &str); 10] = [
    ("1", "icmp"),
    ("2", "igmp"),
    ("6", "tcp"),
    ("17", "udp"),
    ("47", "gre"),
    ("50", "esp"),
    ("51", "ahp"),
    ("88", "eigrp"),
    ("89", "ospf"),
    ("103", "pim"),
];

/// Parses a rule. Returns its data, and the rest of its text that no option can express.
pub(super) fn read(mut rule: &str, is_standard: bool) -> (Map, &str) {
    let rest = &mut rule;
    if let Some(data) = syntax::take("evaluate {evaluate}", rest) {
        return (data, rule);
    }
    let mut data = map! { "grant" => syntax::next_word(rest) };
    let mut words = Vec::from_iter(if is_standard { None } else { syntax::next_word(rest) });
    // An object group of services may take the place of the protocol.
    if words == ["object-group"] {
        words.extend(syntax::next_word(rest));
    }
    let protocol = &words.join(" ");
    match protocol.parse::<i64>() {
        Ok(number) => data.overlay(&syntax::nested("protocol_options.protocol_number", number)),
        Err(_) => data.extend((!is_standard).then(|| ("protocol".into(), protocol.into()))),
    }
    for side in ["source", "destination"].into_iter().take(if is_standard { 1 } else { 2 }) {
        let Some(mut endpoint) = ADDRESS_FORMS.iter().find_map(|form| syntax::take(form, rest)) else {
            return (data, rule);
        };
        if is_standard && endpoint.len() == 1 && endpoint.contains_key("address") {
            endpoint = map! { "host" => endpoint.remove("address") };
        }
        endpoint.extend(take_ports(protocol, rest).map(|ports| ("port_protocol".into(), ports.into())));
        data.insert(side, endpoint);
    }
    while let Some(more) = take_qualifier(protocol, rest) {
        syntax::merge_appending(&mut data, more);
    }
    (data, rule)
}

fn take_ports(protocol: &str, rest: &mut &str) -> Option<Map> {
    if let Some(range) = syntax::take("range {start} {end}", rest) {
        let number =
            |(name, port): (_, Value)| (name, port_number(protocol, &port.to_string()).map_or(port, Value::from));
        return Some(map! { "range" => range.into_iter().map(number).collect::<Map>() });
    }
    let comparison = COMPARISONS.into_iter().find(|keyword| syntax::take(keyword, rest).is_some())?;
    let mut ports = vec![syntax::next_word(rest)?];
    while rest.split(' ').next().is_some_and(|word| port_number(protocol, word).is_some()) {
        ports.extend(syntax::next_word(rest));
    }
    Some(map! { comparison => ports.join(" ") })
}

fn take_qualifier(protocol: &str, rest: &mut &str) -> Option<Map> {
    let mut after = *rest;
    let word = syntax::next_word(&mut after)?;
    if let Some(flag) = keyword_option(protocol_flags(protocol), word) {
        *rest = after;
        return Some(map! { "protocol_options" => map! { protocol => flag } });
    }
    let mut found = QUALIFIERS.iter().find_map(|form| syntax::take(form, rest))?;
    for (name, params) in KEYWORD_OPTIONS {
        if let Some(value) = found.get_mut(name) {
            let by_number = value.to_integer().map(|number| map! { "service_value" => number });
            *value = keyword_option(params, &value.to_string()).or(by_number).map_or(value.clone(), Value::from);
        }
    }
    let is_cookie = |next: &str| !QUALIFIERS.iter().any(|form| form.split(' ').next() == Some(next));
    if word.starts_with("log") && rest.split(' ').next().is_some_and(is_cookie) {
        let cookie = syntax::next_word(rest).map(|word| map! { "set" => true, "user_cookie" => word });
        found.extend(cookie.map(|cookie| (word.replace('-', "_").into(), cookie.into())));
    }
    Some(found)
}

/// Formats a rule from its options. Returns `None` for an entry that has only remarks.
pub(super) fn write(entry: &Map) -> Result<Option<String>> {
    if entry.keys().all(|name| ["sequence", "remarks", "evaluate"].contains(&name.to_string().as_str())) {
        return Ok(syntax::write("evaluate {evaluate}", entry));
    }
    let needs = |what: &str| Error::new(format!("an entry needs {what}")).at(entry.location());
    let grant = entry.get("grant").filter(|_| !entry.contains_key("evaluate"));
    let mut words = vec![grant.ok_or_else(|| needs("either `grant`, or `evaluate` by itself"))?.to_string()];
    let options = entry.get("protocol_options").and_then(Value::as_map).cloned().unwrap_or_default();
    let protocols = entry.get("protocol").map(Value::to_string).into_iter().chain(keywords(&options));
    let protocol = protocols.unique_by(|name| protocol_name(name).to_owned()).at_most_one();
    let protocol = protocol.map_err(|_| needs("one protocol, not several"))?;
    words.extend(protocol.clone());
    for side in ["source", "destination"] {
        let Some(endpoint) = entry.get(side).and_then(Value::as_map) else { continue };
        // Several kinds of address are an error, because picking one might permit more than the user meant.
        let address = ADDRESS_FORMS.iter().filter_map(|form| syntax::write(form, endpoint)).exactly_one();
        let choices = format!("one of `any`, `host`, `address` and `object_group` in `{side}`");
        words.push(address.map_err(|_| needs(&choices))?);
        if let Some(given) = endpoint.get("port_protocol").and_then(Value::as_map).filter(|ports| !ports.is_empty()) {
            let named_as = protocol.as_deref().filter(|_| side == "destination");
            let written = write_ports(named_as.unwrap_or_default(), given).filter(|_| given.len() == 1);
            words.push(written.ok_or_else(|| needs("one of `eq`, `neq`, `gt`, `lt` and a whole `range` for a port"))?);
        }
    }
    if syntax::get(entry, "ttl.range").and_then(Value::as_map).is_some_and(|range| range.len() != 2) {
        return Err(needs("both `start` and `end` in the `range` of `ttl`"));
    }
    if !entry.contains_key("source") {
        return Err(needs("a `source`"));
    }
    words.extend(options.values().filter_map(Value::as_map).flat_map(keywords));
    let mut flat = entry.clone();
    for (option, _) in KEYWORD_OPTIONS {
        if let Some(chosen) = entry.get(option).and_then(Value::as_map) {
            flat.insert(option, keywords(chosen).join(" "));
        }
    }
    for form in QUALIFIERS {
        let keyword = syntax::leading_keywords(form);
        let cookie = syntax::get(entry, &format!("{}.user_cookie", keyword.replace('-', "_")));
        words.extend(cookie.map(|cookie| format!("{keyword} {cookie}")).or_else(|| syntax::write(form, &flat)));
    }
    Ok(Some(words.join(" ")))
}

fn write_ports(protocol: &str, ports: &Map) -> Option<String> {
    // Ansible writes a destination port by name if it is well known for TCP.
    let name = |port: &str| {
        let number = port.parse().ok()?;
        services("tcp")?.get(&number).filter(|name| port_number(protocol, name) == Some(number))
    };
    let equal = ports.get("eq").map(Value::to_string).map(|port| format!("eq {}", name(&port).unwrap_or(&port)));
    equal.or_else(|| syntax::write_any(&["neq {neq}", "gt {gt}", "lt {lt}", "range {range.start} {range.end}"], ports))
}

/// A form of the rule that is equal for two rules that a device treats as the same, and the rest of the rule that no
/// option can express.
pub(super) fn canonical_text(rule: &str, is_standard: bool) -> (String, String) {
    let (grant, rest) = rule.split_once(' ').unwrap_or((rule, ""));
    let (first, rest) = rest.trim_start().split_once(' ').unwrap_or((rest.trim_start(), ""));
    let protocol = protocol_name(first);
    let named = format!("{grant} {protocol} {rest}");
    let (mut data, unread) = read(named.trim_end(), is_standard);
    data.remove("sequence");
    for side in ["source", "destination"] {
        if let Some(endpoint) = data.get_mut(side).and_then(Value::as_map_mut) {
            normalize_endpoint(protocol, endpoint);
        }
    }
    if let Some(flags) = data.get_mut("protocol_options").and_then(Value::as_map_mut) {
        flags
            .values_mut()
            .filter_map(Value::as_map_mut)
            .for_each(|flags| flags.sort_by_cached_key(|name, _| name.to_string()));
    }
    write(&data).ok().flatten().map_or_else(|| (rule.into(), unread.into()), |known| (known, unread.into()))
}

fn protocol_name(protocol: &str) -> &str {
    PROTOCOL_NAMES.iter().find(|(number, _)| *number == protocol).map_or(protocol, |(_, name)| name)
}

/// Rewrites a source or destination in one spelling: `host` or `any` where the wildcard means that, short IPv6
/// addresses, and ports as numbers.
fn normalize_endpoint(protocol: &str, endpoint: &mut Map) {
    let shorter = match option_text(endpoint, "wildcard_bits").as_str() {
        "0.0.0.0" => Some(map! { "host" => endpoint.remove("address") }),
        "255.255.255.255" => endpoint.remove("address").map(|_| map! { "any" => true }),
        _ => None,
    };
    endpoint.overlay(&shorter.unwrap_or_default());
    for value in endpoint.values_mut() {
        if let Some(address) = value.as_str() {
            *value = addresses::normalize_ipv6(address).into();
        }
        let number =
            |port: &str| port_number(protocol, port).map_or_else(|| port.to_owned(), |number| number.to_string());
        for ports in
            value.as_map_mut().into_iter().flat_map(|map| map.values_mut()).filter(|ports| ports.as_str().is_some())
        {
            *ports = ports.to_string().split(' ').map(number).join(" ").into();
        }
    }
}

/// The words for a mapping of flags: the keyword of each flag that is set, and each number as it is.
fn keywords(flags: &Map) -> impl Iterator<Item = String> {
    flags.iter().filter_map(|(name, value)| match value {
        Value::Bool(false) => None,
        Value::Int(number) => Some(number.to_string()),
        _ => Some(name.to_string().replace('_', "-")),
    })
}

/// The option `{name: true}` for the flag in `params` that the keyword `word` stands for.
fn keyword_option(params: &[Param], word: &str) -> Option<Map> {
    params.iter().find(|param| param.name == word.replace('-', "_")).map(|param| map! { param.name => true })
}

/// The flags or message types by which a rule can select among a protocol's packets.
fn protocol_flags(protocol: &str) -> &'static [Param] {
    match PROTOCOLS.iter().find(|param| param.name == protocol).map(|param| param.kind) {
        Some(ParamKind::Options(kinds)) => kinds,
        _ => &[],
    }
}

/// The names that IOS gives to a protocol's port numbers.
fn services(protocol: &str) -> Option<&'static HashMap<u16, String>> {
    Platform::named("ios").ok()?.grammar.services.get(protocol)
}

fn port_number(protocol: &str, port: &str) -> Option<u16> {
    port.parse().ok().or_else(|| services(protocol)?.iter().find(|(_, name)| *name == port).map(|(number, _)| *number))
}
