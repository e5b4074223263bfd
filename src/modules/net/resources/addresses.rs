//! Edits the IPv4, IPv6 and helper addresses of an IOS interface, for `ios_l3_interfaces`.

use std::collections::HashSet;
use std::net::Ipv6Addr;

use indexmap::IndexSet;
use itertools::Itertools;

use super::setting::{SectionEdit, negated};
use super::{ResourceCommand, ResourceState, option_text, syntax};
use crate::map;
use crate::value::{Error, Map, Result, Value};

pub(super) const HELPER_FORMS: &[&str] = &["ip helper-address [global {global=true}] [vrf {vrf}] {destination_ip:ip}"];

/// The forms of an item of `ipv4`. An item produces a line for each form that it fills. For `~`, see
/// [`super::setting::SectionSetting`].
pub(super) const IPV4_FORMS: &[&str] = &[
    "ip address {address:net} [secondary {secondary=true}]",
    "ip address dhcp {dhcp.enable=true} [client-id {dhcp.client_id}] [hostname {dhcp.hostname}]",
    "ip address pool {pool}",
    "ip unnumbered {source_interface.name} [poll {source_interface.poll=true}] \
     [point-to-point {source_interface.point_to_point=true}]",
    "ip mtu {mtu:int}",
    "ip redirects {redirects=true}",
    "~no ip redirects {redirects=false}",
    "ip unreachables {unreachables=true}",
    "~no ip unreachables {unreachables=false}",
    "ip proxy-arp {proxy_arp=true}",
    "~no ip proxy-arp {proxy_arp=false}",
];

pub(super) const IPV6_FORMS: &[&str] = &[
    "ipv6 address {address:ip} [link-local {link_local=true}] [anycast {anycast=true}] [eui|eui-64 {eui=true}] \
     [cga {cga=true}] [segment-routing {segment_routing.enable=true}] [default {segment_routing.default=true}] \
     [ipv6-sr {segment_routing.ipv6_sr=true}]",
    "ipv6 address autoconfig {autoconfig.enable=true} [default {autoconfig.default=true}]",
    "ipv6 address dhcp {dhcp.enable=true} [rapid-commit {dhcp.rapid_commit=true}]",
    "ipv6 enable {enable=true}",
];

pub(super) fn edit_helpers(edit: &SectionEdit) -> Result<Vec<ResourceCommand>> {
    edit_list(edit, "helper_addresses.ipv4", HELPER_FORMS, |item| {
        if item.contains_key("destination_ip") {
            Ok(())
        } else {
            Err(Error::new("a helper address needs `destination_ip`"))
        }
    })
}

pub(super) fn edit_ipv4(edit: &SectionEdit) -> Result<Vec<ResourceCommand>> {
    edit_list(edit, "ipv4", IPV4_FORMS, |item| {
        for (alias, path) in [("dhcp_client", "dhcp.client_id"), ("dhcp_hostname", "dhcp.hostname")] {
            if let Some(value) = item.remove(alias) {
                item.merge(&syntax::nested(path, value));
            }
        }
        expand_shorthand(item, &["dhcp"]);
        match option_text(item, "address") {
            address if address.is_empty() || syntax::parse_ipv4_network(&address).is_some() => Ok(()),
            address => {
                Err(Error::new(format!("`{address}` is not an IPv4 address with a length, as `192.0.2.1/24` is")))
            }
        }
    })
}

pub(super) fn edit_ipv6(edit: &SectionEdit) -> Result<Vec<ResourceCommand>> {
    edit_list(edit, "ipv6", IPV6_FORMS, |item| {
        expand_shorthand(item, &["dhcp", "autoconfig", "segment_routing"]);
        if let Some(address) = item.get("address") {
            item.insert("address", normalize_ipv6(&address.to_string()));
        }
        Ok(())
    })
}

/// The canonical short form of an IPv6 address or prefix. Any other text is returned unchanged.
pub(super) fn normalize_ipv6(text: &str) -> String {
    let (address, length) = text.split_at(text.find('/').unwrap_or(text.len()));
    address.parse::<Ipv6Addr>().map_or_else(|_| text.into(), |address| format!("{address}{length}"))
}

/// Adds `enable: true` to each of the `methods`, such as `dhcp`, that the item implies. Both `address: dhcp` and any
/// other option under `dhcp` imply `dhcp: {enable: true}`.
fn expand_shorthand(item: &mut Map, methods: &[&str]) {
    for method in methods {
        let is_named = option_text(item, "address") == *method && item.remove("address").is_some();
        let options = item.get(*method).and_then(Value::as_map);
        if is_named
            || options.is_some_and(|options| !options.contains_key("enable") && options.values().any(Value::is_truthy))
        {
            item.merge(&map! { *method => map! { "enable" => true } });
        }
    }
}

/// The commands that bring the list at `path` to the wanted state. `prepare` validates and normalizes each item.
fn edit_list(
    edit: &SectionEdit,
    path: &str,
    forms: &[&str],
    prepare: fn(&mut Map) -> Result<()>,
) -> Result<Vec<ResourceCommand>> {
    let written = |data: &Map| {
        let mut lines = Vec::new();
        for item in syntax::get(data, path).map_or(&[][..], Value::as_items) {
            let mut data = item.as_map().cloned().unwrap_or_default();
            prepare(&mut data).map_err(|error| error.at(item.location()))?;
            lines.extend(forms.iter().filter_map(|form| syntax::write(form.trim_start_matches('~'), &data)));
        }
        Ok::<_, Error>(lines.into_iter().collect::<IndexSet<_>>())
    };
    let (want, have) = (written(edit.want)?, written(edit.have)?);
    let device_lines: HashSet<_> = edit.device_lines.iter().copied().collect();
    let mut new =
        want.iter().filter(|line| !have.contains(*line) && !device_lines.contains(line.as_str())).collect_vec();
    new.sort_by_key(|line| !is_primary(line));
    let new_keys: HashSet<_> = new.iter().copied().map(|line| line_key(line)).collect();
    let (mut first, mut last) = (Vec::new(), Vec::new());
    for old in have.iter().filter(|line| !want.contains(*line)) {
        // A new primary address replaces the old one, and the device would reject its removal.
        let removal = ResourceCommand::nested(negated(old));
        if is_primary(old) && new.iter().any(|line| is_primary(line)) {
            if edit.state != ResourceState::Merged && old.starts_with("ip address ") {
                last.push(ResourceCommand { is_sent: false, ..removal });
            }
        } else if new_keys.contains(&line_key(old)) {
            // The old line is removed first, because removing it afterwards would remove the new line too.
            first.extend(old.contains(" address ").then_some(removal));
        } else if edit.state != ResourceState::Merged || is_turned_off(edit.want, path, old) {
            last.push(removal);
        }
    }
    Ok(first.into_iter().chain(new.into_iter().map(ResourceCommand::nested)).chain(last).collect())
}

/// Whether the line sets the primary address. An interface has only one, so a new line replaces the old.
fn is_primary(line: &str) -> bool {
    (line.starts_with("ip address ") && !line.ends_with(" secondary")) || line.starts_with("ip unnumbered ")
}

/// The leading words that identify what a line sets.
fn line_key(line: &str) -> Vec<&str> {
    let words = line.trim_start_matches("no ").split(' ').collect_vec();
    match words[..] {
        [_, "address", ..] => words.into_iter().take(3).collect(),
        [_, "helper-address", ..] => words,
        _ => words.into_iter().take(2).collect(),
    }
}

/// Whether an item of the wanted list turns `line` off with `enable: false`.
fn is_turned_off(want: &Map, list: &str, line: &str) -> bool {
    let path = match line_key(line)[..] {
        ["ipv6", "enable"] => "enable".into(),
        [_, "address", method] if !method.contains(['.', ':']) => format!("{method}.enable"),
        _ => return false,
    };
    super::option_items(want, list).any(|item| syntax::get(item, &path) == Some(&false.into()))
}
