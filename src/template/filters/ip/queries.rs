//! `ipaddr` and its kin, which check addresses and answer questions about them.

use itertools::Itertools;

use super::{Ip, LOOPBACK, MAPPED, MULTICAST, SHARED, SIX_TO_FOUR, names, two_to_the, whole_number};
use crate::template::filters::input::{expected, printed};
use crate::template::filters::{Call, Filter};
use crate::value::{Error, Result, Value};

pub const FILTERS: &[Filter] = &[
    Filter::new(names!("ipaddr"), &["query", "version"], |value, call| ipaddr(value, call, call.integer("version")?)),
    Filter::new(names!("ipv4"), &["query"], |value, call| ipaddr(value, call, Some(4))),
    Filter::new(names!("ipv6"), &["query"], |value, call| ipaddr(value, call, Some(6))),
    Filter::new(names!("ipwrap"), &["query"], ipwrap),
];

const QUERIES: &str = "6to4 address address/prefix bool broadcast cidr first_usable gateway host host/prefix hostmask \
    int ip ip/prefix ip_netmask ip_wildcard ipv4 ipv6 last_usable link-local loopback multicast net netmask network \
    network/prefix network_netmask network_wildcard next_usable peer prefix previous_usable private public \
    range_usable revdns size size_usable subnet type unicast version wildcard wrap";

/// A list gives the answers that are true.
fn ipaddr(value: &Value, call: &Call, version: Option<i64>) -> Result<Value> {
    let version = version.filter(|version| *version != 0);
    match value {
        Value::List(items) => {
            let candidates =
                items.iter().filter(|item| matches!(item, Value::Text(_) | Value::Int(_) | Value::List(_)));
            candidates.map(|item| ipaddr(item, call, version)).filter_ok(Value::is_truthy).collect()
        }
        Value::Text(_) | Value::Int(_) | Value::Bool(_) => {
            let ip = Ip::read(value, version == Some(6))
                .filter(|ip| version.is_none_or(|version| ip.is_v6 == (version == 6)));
            ip.map_or(Ok(false.into()), |ip| answer(ip, value, &call.get("query").map(printed).unwrap_or_default()))
        }
        other => Err(expected("an address or a list of addresses", other)),
    }
}

fn ipwrap(value: &Value, call: &Call) -> Result<Value> {
    match value {
        Value::List(items) => items.iter().map(|item| ipwrap(item, call)).collect(),
        _ => match Ip::read(value, false) {
            Some(ip) if ip.is_v6 && ipaddr(value, call, None)?.is_truthy() => answer(ip, value, "wrap"),
            _ => Ok(value.clone()),
        },
    }
}

fn answer(ip: Ip, written: &Value, query: &str) -> Result<Value> {
    let written = if printed(written).contains(['.', ':']) { written.clone() } else { ip.into() };
    let written_if = |holds: bool| Value::from(holds.then_some(&written));
    let (address, network) = (ip.at(ip.number), ip.at(ip.first()));
    let (netmask, hostmask) = (ip.at(ip.highest() ^ ip.hostmask()), ip.at(ip.hostmask()));
    let (is_single, is_link) = (ip.hostmask() == 0, ip.hostmask() == 1);
    let is_host = is_single || is_link || address != network;
    let host_with = |mask: Ip| (is_host && !is_single).then(|| format!("{address} {mask}")).into();
    let is_private = || ip.is_private() || ip.is_in(SHARED) || ip.is_in(SIX_TO_FOUR);
    Ok(match query {
        "" => ip.into(),
        "bool" => true.into(),
        "version" => if ip.is_v6 { 6 } else { 4 }.into(),
        "type" => if is_single || address != network { "address" } else { "network" }.into(),
        "address" | "ip" => is_host.then_some(address).into(),
        "host" => is_host.then_some(ip.in_cidr()).into(),
        "cidr" => ip.in_cidr().into(),
        "ip/prefix" => (is_host && !is_single).then_some(ip).into(),
        "address/prefix" | "host/prefix" | "hostnet" | "gateway" | "gw" | "router" => {
            if is_single || ip.usable_after(0).is_some() { ip.in_cidr().into() } else { false.into() }
        }
        "ip_netmask" => host_with(netmask),
        "ip_wildcard" => host_with(hostmask),
        "net" => (!is_single && address == network).then_some(ip).into(),
        "network" | "network_id" => network.into(),
        "subnet" | "network/prefix" => ip.network().into(),
        "network_netmask" => format!("{network} {netmask}").into(),
        "network_wildcard" => format!("{network} {hostmask}").into(),
        "netmask" => netmask.into(),
        "hostmask" | "wildcard" => hostmask.into(),
        "broadcast" => (!is_single && !is_link).then_some(ip.at(ip.last())).into(),
        "prefix" => ip.prefix.into(),
        "size" => two_to_the(ip.bits() - ip.prefix),
        "size_usable" => whole_number(ip.usable().map_or(0, |(first, last)| last - first + 1)),
        "first_usable" | "last_usable" | "range_usable" | "next_usable" | "previous_usable" | "peer" => {
            within_network(ip, query)?
        }
        "int" if ip.shows_prefix => format!("{}/{}", ip.number, ip.prefix).into(),
        "int" => whole_number(ip.number),
        "revdns" if ip.is_v6 => format!("{}.ip6.arpa.", format!("{:032x}", ip.number).chars().rev().join(".")).into(),
        "revdns" => format!("{}.in-addr.arpa.", address.to_string().rsplit('.').join(".")).into(),
        "wrap" if ip.is_v6 => format!("[{address}]{}", ip.to_string().trim_start_matches(&address.to_string())).into(),
        "wrap" => written.clone(),
        "private" => written_if(is_private()),
        "public" => written_if(!is_private() && !ip.is_in(MULTICAST)),
        "loopback" | "lo" => written_if(ip.is_in(LOOPBACK)),
        "link-local" => written_if(ip.is_in("169.254.0.0/16 fe80::/10")),
        "multicast" => written_if(ip.is_in(MULTICAST)),
        "unicast" => written_if(!ip.is_in(MULTICAST)),
        "ipv4" | "v4" if ip.is_v6 => {
            match ip.prefix.checked_sub(96).filter(|_| ip.is_in(MAPPED) || ip.is_in("::/96")) {
                Some(prefix) => Ip { number: ip.number & 0xffff_ffff, prefix, is_v6: false, shows_prefix: true }.into(),
                None => false.into(),
            }
        }
        "ipv6" | "v6" if !ip.is_v6 => format!("::ffff:{address}/{}", ip.prefix + 96).into(),
        "ipv4" | "v4" | "ipv6" | "v6" => written.clone(),
        "6to4" if ip.is_in(SIX_TO_FOUR) => written.clone(),
        "6to4" if ip.is_v6 || ip.is_in(MULTICAST) || (!is_single && address == network) => false.into(),
        "6to4" => format!("2002:{:04x}:{:04x}::1/48", ip.number >> 16, ip.number & 0xffff).into(),
        _ => match (query.parse::<i128>(), Ip::parse(query)) {
            (Ok(_), _) if is_single => ip.into(),
            (Ok(index), _) => ip.nth(index).map_or(false.into(), |found| found.in_cidr().into()),
            (_, Some(range)) => written_if(range.contains(ip)),
            _ => {
                let error = Error::new(format!("`{query}` is not a query, a number or a network"));
                return Err(error.suggest(query, QUERIES.split_whitespace()));
            }
        },
    })
}

fn within_network(ip: Ip, query: &str) -> Result<Value> {
    if !ip.shows_prefix {
        return Err(Error::new(format!("`{query}` needs a network, but `{ip}` has no prefix length")));
    }
    let ends = ip.usable().map(|(first, last)| (ip.at(first), ip.at(last)));
    Ok(match query {
        "first_usable" => ends.map(|(first, _)| first).into(),
        "last_usable" => ends.map(|(_, last)| last).into(),
        "range_usable" => ends.map(|(first, last)| format!("{first}-{last}")).into(),
        "next_usable" => ip.usable_after(1).into(),
        "previous_usable" => ip.usable_after(-1).into(),
        _ if ip.hostmask() <= 3 && ip.usable_after(0).is_some() => ip.at(ip.number ^ ip.hostmask()).into(),
        _ => return Err(Error::new(format!("`{ip}` is not one end of a point-to-point link"))),
    })
}
