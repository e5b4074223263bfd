//! Filters that do arithmetic on IP addresses, and that split and merge networks.

use std::net::{Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use itertools::Itertools;

use super::{Ip, names, power_of_two};
use crate::map;
use crate::template::filters::input::{self, stringify};
use crate::template::filters::{Filter, PluginCall};
use crate::template::plugin::check_result_items;
use crate::value::{Error, Result, Value};

pub(crate) const FILTERS: &[Filter] = &[
    Filter::new(names!("ipsubnet"), &["query", "index"], ipsubnet),
    Filter::new(names!("ipmath"), &["amount"], ipmath),
    Filter::new(names!("nthhost"), &["query"], nthhost),
    Filter::new(names!("next_nth_usable"), &["offset"], |value, call| nth_usable(value, call, 1)),
    Filter::new(names!("previous_nth_usable"), &["offset"], |value, call| nth_usable(value, call, -1)),
    Filter::new(names!("network_in_network"), &["test"], |value, call| check_containment(value, call, Ip::contains)),
    Filter::new(names!("network_in_usable"), &["test"], |value, call| {
        check_containment(value, call, contains_as_usable)
    }),
    Filter::new(names!("reduce_on_network"), &["network"], reduce_on_network),
    Filter::new(names!("cidr_merge"), &["action"], cidr_merge),
    Filter::new(names!("ip4_hex"), &["delimiter"], ip4_hex),
    Filter::new(&["ansible.utils.usable_range"], &[], usable_range),
    Filter::new(&["ansible.utils.ipcut"], &["amount"], ipcut),
    Filter::new(&["ansible.utils.ipv6form"], &["format"], ipv6form),
];

fn require_ip(value: &Value) -> Result<Ip> {
    Ip::from_value(value, false).ok_or_else(|| Error::new(format!("`{value}` is not an IP address or network")))
}

/// Reads an integer argument as an `i128`, because an offset in an IPv6 network may need more than 64 bits.
fn offset_argument(call: &PluginCall, name: &str) -> Result<i128> {
    stringify(call.required(name)?).parse().or_else(|_| call.required_integer(name).map(i128::from))
}

fn ipsubnet(value: &Value, call: &PluginCall) -> Result<Value> {
    let Some(ip) = Ip::from_value(value, false).map(Ip::network) else { return Ok(false.into()) };
    let Some(query) = call.get("query").filter(|query| query.as_str() != Some("")) else { return Ok(ip.into()) };
    let Ok(prefix) = stringify(query).parse::<u32>() else { return position_in(ip, require_ip(query)?) };
    let Some(part) = ip.with_prefix(prefix) else { return Ok(false.into()) };
    let index = call.get("index").map(|_| offset_argument(call, "index")).transpose()?;
    let found = match index {
        // For a single address, the index selects one of the networks that contain the address.
        _ if ip.hostmask() == 0 => {
            let supernets =
                (prefix..ip.bits()).filter_map(|prefix| ip.with_prefix(prefix)).map(|ip| ip.network().into());
            i64::try_from(index.unwrap_or(0))
                .ok()
                .and_then(|index| input::item_at(&supernets.collect_vec(), index).cloned())
        }
        Some(index) => {
            let start = (part.hostmask().wrapping_add(1) as i128).checked_mul(index).and_then(|index| ip.nth(index));
            start.map(|start| part.with_number(start.number).as_cidr().into())
        }
        None if prefix < ip.prefix => return Err(Error::new(format!("`{ip}` is too small for a /{prefix} subnet"))),
        None => Some(power_of_two(prefix - ip.prefix).to_string().into()),
    };
    Ok(found.unwrap_or(false.into()))
}

/// The position of `subnet` among the subnets of the same size in `network`, counted from 1.
fn position_in(subnet: Ip, network: Ip) -> Result<Value> {
    if !network.contains(subnet) {
        return Err(Error::new(format!("`{subnet}` is not in `{network}`")));
    }
    let before = (subnet.first() - network.first()).checked_shr(subnet.bits() - subnet.prefix).unwrap_or(0);
    Ok(before.saturating_add(1).to_string().into())
}

fn ipmath(value: &Value, call: &PluginCall) -> Result<Value> {
    let ip = require_ip(value)?;
    let amount = offset_argument(call, "amount")?;
    let number = ip.number.checked_add_signed(amount).filter(|number| *number <= ip.max_number());
    number
        .map(|number| ip.with_number(number).into())
        .ok_or_else(|| Error::new(format!("there is no address {amount} from `{ip}`")))
}

fn nthhost(value: &Value, call: &PluginCall) -> Result<Value> {
    let found =
        Ip::from_value(value, false).zip(offset_argument(call, "query").ok()).and_then(|(ip, index)| ip.nth(index));
    Ok(found.map_or(false.into(), Value::from))
}

fn nth_usable(value: &Value, call: &PluginCall, direction: i128) -> Result<Value> {
    let offset = offset_argument(call, "offset")?.saturating_mul(direction);
    Ok(Ip::from_value(value, false).map_or(false.into(), |ip| ip.usable_after(offset).into()))
}

fn contains_as_usable(network: Ip, part: Ip) -> bool {
    network.contains(part)
        && network.usable_range().is_none_or(|(first, last)| first <= part.first() && part.last() <= last)
}

fn check_containment(network: &Value, call: &PluginCall, relation: fn(Ip, Ip) -> bool) -> Result<Value> {
    let pair = Ip::from_value(network, false).zip(Ip::from_value(call.required("test")?, false));
    Ok(pair.is_some_and(|(network, part)| relation(network, part)).into())
}

fn reduce_on_network(value: &Value, call: &PluginCall) -> Result<Value> {
    let network = require_ip(call.required("network")?)?;
    Ok(input::list(value)?
        .iter()
        .filter(|item| Ip::from_value(item, false).is_some_and(|ip| network.contains(ip)))
        .collect())
}

fn cidr_merge(value: &Value, call: &PluginCall) -> Result<Value> {
    let given: Vec<Ip> = input::list(value)?.iter().map(|item| require_ip(item).map(Ip::as_cidr)).try_collect()?;
    if call.choice("action", &["merge", "span"])? == "span" {
        let [first, _, ..] = given[..] else { return Ok(given.first().copied().into()) };
        let mut supernets = (0..=first.prefix).rev().filter_map(|prefix| first.with_prefix(prefix));
        let span = supernets.find(|span| given.iter().all(|ip| span.contains(*ip)));
        return span.map(|span| span.network().into()).ok_or_else(|| Error::new("no network spans both IPv4 and IPv6"));
    }
    let networks = given.iter().filter_map(|ip| IpNet::new(ip.address(), ip.prefix as u8).ok()).collect();
    // A network that is not merged with another is returned as it was written.
    let as_written =
        |merged: Ip| given.iter().copied().filter(|ip| merged.contains(*ip)).exactly_one().unwrap_or(merged);
    Ok(IpNet::aggregate(&networks).into_iter().map(|merged| as_written(merged.into())).collect())
}

fn ip4_hex(value: &Value, call: &PluginCall) -> Result<Value> {
    let address: Ipv4Addr =
        input::text(value)?.parse().map_err(|_| Error::new(format!("`{value}` is not an IPv4 address")))?;
    Ok(address.octets().map(|octet| format!("{octet:02x}")).join(call.text_or("delimiter", "")?).into())
}

fn usable_range(value: &Value, _: &PluginCall) -> Result<Value> {
    let ip = require_ip(value)?;
    if ip.number != ip.first() {
        return Err(
            Error::new(format!("`{ip}` is a host, not a network")).hint(format!("its network is `{}`", ip.network()))
        );
    }
    let count = check_result_items(usize::try_from(ip.hostmask()).unwrap_or(usize::MAX).saturating_add(1))?;
    let addresses: Value = (ip.first()..=ip.last()).map(|number| ip.with_number(number)).collect();
    Ok(map! { "usable_ips" => addresses, "number_of_ips" => count }.into())
}

/// Keeps the first `amount` bits of an address, or the last bits if `amount` is negative. The bits are grouped starting
/// from the first one that is kept.
fn ipcut(value: &Value, call: &PluginCall) -> Result<Value> {
    let ip = require_ip(value)?;
    let amount = call.required_integer("amount")?;
    let bits = (0..ip.bits()).rev().map(|index| (ip.number >> index & 1) as u16).collect_vec();
    let count = bits.len().min(amount.unsigned_abs() as usize);
    let kept = if amount < 0 { &bits[bits.len() - count..] } else { &bits[..count] };
    let groups =
        kept.chunks(if ip.is_v6 { 16 } else { 8 }).map(|group| group.iter().fold(0, |sum, bit| sum << 1 | bit));
    Ok(if ip.is_v6 { groups.map(|group| format!("{group:x}")).join(":") } else { groups.into_iter().join(".") }.into())
}

fn ipv6form(value: &Value, call: &PluginCall) -> Result<Value> {
    let address: Ipv6Addr =
        input::text(value)?.parse().map_err(|_| Error::new(format!("`{value}` is not an IPv6 address")))?;
    call.required("format")?;
    Ok(match call.choice("format", &["compress", "expand", "x509"])? {
        "compress" => address.to_string(),
        "expand" => address.segments().map(|group| format!("{group:04x}")).join(":"),
        _ => address.segments().map(|group| format!("{group:x}")).join(":"),
    }
    .into())
}
