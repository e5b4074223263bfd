//! The `ipaddr`, `ipv4`, `ipv6` and `ipwrap` filters, which validate addresses and answer queries about them.

use itertools::Itertools;

use super::{CARRIER_GRADE_NAT, IPV4_MAPPED, Ip, LOOPBACK, MULTICAST, SIX_TO_FOUR, integer_value, names, power_of_two};
use crate::template::filters::input::{stringify, type_error};
use crate::template::filters::{Filter, PluginCall};
use crate::value::{Error, Result, Value};

pub(crate) const FILTERS: &[Filter] = &[
    Filter::new(names!("ipaddr"), &["query", "version"], |value, call| ipaddr(value, call, call.integer("version")?)),
    Filter::new(names!("ipv4"), &["query"], |value, call| ipaddr(value, call, Some(4))),
    Filter::new(names!("ipv6"), &["query"], |value, call| ipaddr(value, call, Some(6))),
    Filter::new(names!("ipwrap"), &["query"], ipwrap),
];

const QUERIES: &str = "6to4 address address/prefix bool broadcast cidr first_usable gateway host host/prefix hostmask \
    int ip ip/prefix ip_netmask ip_wildcard ipv4 ipv6 last_usable link-local loopback multicast net netmask network \
    network/prefix network_netmask network_wildcard next_usable peer prefix previous_usable private public \
    range_usable revdns size size_usable subnet type unicast version wildcard wrap";

/// For a list, this queries each item and keeps the truthy results.
fn ipaddr(value: &Value, call: &PluginCall, version: Option<i64>) -> Result<Value> {
    let version = version.filter(|version| *version != 0);
    match value {
        Value::List(items) => {
            let candidates =
                items.iter().filter(|item| matches!(item, Value::Text(_) | Value::Int(_) | Value::List(_)));
            candidates.map(|item| ipaddr(item, call, version)).filter_ok(Value::is_truthy).collect()
        }
        Value::Text(_) | Value::Int(_) | Value::Bool(_) => {
            let ip = Ip::from_value(value, version == Some(6))
                .filter(|ip| version.is_none_or(|version| ip.is_v6 == (version == 6)));
            ip.map_or(Ok(false.into()), |ip| {
                run_query(ip, value, &call.get("query").map(stringify).unwrap_or_default())
            })
        }
        other => Err(type_error("an address or a list of addresses", other)),
    }
}

fn ipwrap(value: &Value, call: &PluginCall) -> Result<Value> {
    match value {
        Value::List(items) => items.iter().map(|item| ipwrap(item, call)).collect(),
        _ => match Ip::from_value(value, false) {
            Some(ip) if ip.is_v6 && ipaddr(value, call, None)?.is_truthy() => run_query(ip, value, "wrap"),
            _ => Ok(value.clone()),
        },
    }
}

fn run_query(ip: Ip, written: &Value, query: &str) -> Result<Value> {
    let written = if stringify(written).contains(['.', ':']) { written.clone() } else { ip.into() };
    let written_if = |condition: bool| Value::from(condition.then_some(&written));
    let address = ip.with_number(ip.number);
    let network = ip.with_number(ip.first());
    let netmask = ip.with_number(ip.max_number() ^ ip.hostmask());
    let hostmask = ip.with_number(ip.hostmask());
    let is_single = ip.hostmask() == 0;
    let is_link = ip.hostmask() == 1;
    let is_host = is_single || is_link || address != network;
    let host_with = |mask: Ip| (is_host && !is_single).then(|| format!("{address} {mask}")).into();
    let is_private = || ip.is_private() || ip.is_in(CARRIER_GRADE_NAT) || ip.is_in(SIX_TO_FOUR);
    Ok(match query {
        "" => ip.into(),
        "bool" => true.into(),
        "version" => if ip.is_v6 { 6 } else { 4 }.into(),
        "type" => if is_single || address != network { "address" } else { "network" }.into(),
        "address" | "ip" => is_host.then_some(address).into(),
        "host" => is_host.then_some(ip.as_cidr()).into(),
        "cidr" => ip.as_cidr().into(),
        "ip/prefix" => (is_host && !is_single).then_some(ip).into(),
        "address/prefix" | "host/prefix" | "hostnet" | "gateway" | "gw" | "router" => {
            if is_single || ip.usable_after(0).is_some() { ip.as_cidr().into() } else { false.into() }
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
        "broadcast" => (!is_single && !is_link).then_some(ip.with_number(ip.last())).into(),
        "prefix" => ip.prefix.into(),
        "size" => power_of_two(ip.bits() - ip.prefix),
        "size_usable" => integer_value(ip.usable_range().map_or(0, |(first, last)| last - first + 1)),
        "first_usable" | "last_usable" | "range_usable" | "next_usable" | "previous_usable" | "peer" => {
            run_network_query(ip, query)?
        }
        "int" if ip.shows_prefix => format!("{}/{}", ip.number, ip.prefix).into(),
        "int" => integer_value(ip.number),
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
            match ip.prefix.checked_sub(96).filter(|_| ip.is_in(IPV4_MAPPED) || ip.is_in("::/96")) {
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
            (Ok(index), _) => ip.nth(index).map_or(false.into(), |found| found.as_cidr().into()),
            (_, Some(range)) => written_if(range.contains(ip)),
            _ => {
                let error = Error::new(format!("`{query}` is not a query, a number or a network"));
                return Err(error.suggest(query, QUERIES.split_whitespace()));
            }
        },
    })
}

fn run_network_query(ip: Ip, query: &str) -> Result<Value> {
    if !ip.shows_prefix {
        return Err(Error::new(format!("`{query}` needs a network, but `{ip}` has no prefix length")));
    }
    let ends = ip.usable_range().map(|(first, last)| (ip.with_number(first), ip.with_number(last)));
    Ok(match query {
        "first_usable" => ends.map(|(first, _)| first).into(),
        "last_usable" => ends.map(|(_, last)| last).into(),
        "range_usable" => ends.map(|(first, last)| format!("{first}-{last}")).into(),
        "next_usable" => ip.usable_after(1).into(),
        "previous_usable" => ip.usable_after(-1).into(),
        _ if ip.hostmask() <= 3 && ip.usable_after(0).is_some() => ip.with_number(ip.number ^ ip.hostmask()).into(),
        _ => return Err(Error::new(format!("`{ip}` is not one end of a point-to-point link"))),
    })
}
