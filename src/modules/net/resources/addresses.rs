//! The lists of addresses on an IOS port.

use std::collections::HashSet;
use std::net::Ipv6Addr;

use indexmap::IndexSet;
use itertools::Itertools;

use super::setting::{Edit, negated};
use super::{Line, State, syntax, text};
use crate::map;
use crate::value::{Error, Map, Result, Value};

pub const HELPERS: &[&str] = &["ip helper-address [global {global=true}] [vrf {vrf}] {destination_ip:ip}"];

/// An item is written in each form that it fills. For `~`, see [`super::setting::Setting`].
pub const IPV4: &[&str] = &[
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

pub const IPV6: &[&str] = &[
    "ipv6 address {address:ip} [link-local {link_local=true}] [anycast {anycast=true}] [eui|eui-64 {eui=true}] \
     [cga {cga=true}] [segment-routing {segment_routing.enable=true}] [default {segment_routing.default=true}] \
     [ipv6-sr {segment_routing.ipv6_sr=true}]",
    "ipv6 address autoconfig {autoconfig.enable=true} [default {autoconfig.default=true}]",
    "ipv6 address dhcp {dhcp.enable=true} [rapid-commit {dhcp.rapid_commit=true}]",
    "ipv6 enable {enable=true}",
];

pub fn edit_helpers(edit: &Edit) -> Result<Vec<Line>> {
    edit_list(edit, "helper_addresses.ipv4", HELPERS, |item| match item.contains_key("destination_ip") {
        true => Ok(()),
        false => Err(Error::new("a helper address needs `destination_ip`")),
    })
}

pub fn edit_ipv4(edit: &Edit) -> Result<Vec<Line>> {
    edit_list(edit, "ipv4", IPV4, |item| {
        for (older, path) in [("dhcp_client", "dhcp.client_id"), ("dhcp_hostname", "dhcp.hostname")] {
            if let Some(value) = item.remove(older) {
                item.merge(&syntax::nested(path, value));
            }
        }
        spell_out(item, &["dhcp"]);
        match text(item, "address") {
            address if address.is_empty() || syntax::network(&address).is_some() => Ok(()),
            address => {
                Err(Error::new(format!("`{address}` is not an IPv4 address with a length, as `192.0.2.1/24` is")))
            }
        }
    })
}

pub fn edit_ipv6(edit: &Edit) -> Result<Vec<Line>> {
    edit_list(edit, "ipv6", IPV6, |item| {
        spell_out(item, &["dhcp", "autoconfig", "segment_routing"]);
        if let Some(address) = item.get("address") {
            item.insert("address", ipv6(&address.to_string()));
        }
        Ok(())
    })
}

/// An IPv6 address or prefix in its one short form. Any other text stays as it is.
pub fn ipv6(text: &str) -> String {
    let (address, length) = text.split_at(text.find('/').unwrap_or(text.len()));
    address.parse::<Ipv6Addr>().map_or_else(|_| text.into(), |address| format!("{address}{length}"))
}

/// `address: dhcp` stands for `dhcp: {enable: true}`, and so does any other option of `dhcp`.
fn spell_out(item: &mut Map, ways: &[&str]) {
    for way in ways {
        let is_named = text(item, "address") == *way && item.remove("address").is_some();
        let options = item.get(*way).and_then(Value::as_map);
        if is_named || options.is_some_and(|it| !it.contains_key("enable") && it.values().any(Value::is_truthy)) {
            item.merge(&map! { *way => map! { "enable" => true } });
        }
    }
}

fn edit_list(edit: &Edit, path: &str, forms: &[&str], prepare: fn(&mut Map) -> Result<()>) -> Result<Vec<Line>> {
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
    let shown: HashSet<_> = edit.shown.iter().copied().collect();
    let mut new = want.iter().filter(|it| !have.contains(*it) && !shown.contains(it.as_str())).collect_vec();
    new.sort_by_key(|line| !is_primary(line));
    let subjects: HashSet<_> = new.iter().copied().map(|it| subject(it)).collect();
    let (mut first, mut last) = (Vec::new(), Vec::new());
    for old in have.iter().filter(|it| !want.contains(*it)) {
        let removal = Line::inner(negated(old));
        if is_primary(old) && new.iter().any(|it| is_primary(it)) {
            if edit.state != State::Merged && old.contains('.') {
                last.push(Line { is_moot: true, ..removal });
            }
        } else if subjects.contains(&subject(old)) {
            // Taken back afterwards, it would take the new line with it.
            first.extend(old.contains(" address ").then_some(removal));
        } else if edit.state != State::Merged || is_turned_off(edit.want, path, old) {
            last.push(removal);
        }
    }
    Ok(first.into_iter().chain(new.into_iter().map(Line::inner)).chain(last).collect())
}

/// A port has one such line, so a new one replaces the old.
fn is_primary(line: &str) -> bool {
    (line.starts_with("ip address ") && !line.ends_with(" secondary")) || line.starts_with("ip unnumbered ")
}

/// The words that say what a line is about.
fn subject(line: &str) -> Vec<&str> {
    let words = line.trim_start_matches("no ").split(' ').collect_vec();
    match words[..] {
        [_, "address", ..] => words.into_iter().take(3).collect(),
        [_, "helper-address", ..] => words,
        _ => words.into_iter().take(2).collect(),
    }
}

/// Whether an `enable: false` in the list is about that line.
fn is_turned_off(want: &Map, list: &str, line: &str) -> bool {
    let path = match subject(line)[..] {
        ["ipv6", "enable"] => "enable".into(),
        [_, "address", way] if !way.contains(['.', ':']) => format!("{way}.enable"),
        _ => return false,
    };
    super::items(want, list).any(|item| syntax::get(item, &path) == Some(&false.into()))
}
