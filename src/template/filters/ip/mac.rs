//! Filters for MAC addresses.

use itertools::Itertools;

use super::{Ip, names};
use crate::template::filters::{Filter, PluginCall};
use crate::value::{Error, Result, Value};

pub(crate) const FILTERS: &[Filter] = &[
    Filter::new(names!("hwaddr"), &["query"], hwaddr),
    Filter::new(names!("macaddr"), &["query"], hwaddr),
    Filter::new(names!("slaac"), &["query"], slaac),
];

const MAC_FORMATS: &[&str] =
    &["", "bool", "int", "bare", "cisco", "eui48", "win", "linux", "unix", "pgsql", "postgresql", "psql"];

/// Parses a MAC address: a number, or 1, 2, 3 or 6 groups of hexadecimal digits.
fn parse_mac(value: &Value) -> Option<u64> {
    let Value::Text(text) = value else {
        return u64::try_from(value.as_int()?).ok().filter(|number| number >> 48 == 0);
    };
    let groups = text.split([':', '-', '.']).collect_vec();
    let (digits, fewest) = match groups.len() {
        1 => (12, 11),
        2 => (6, 5),
        3 if text.len() > "0.0.0".len() => (4, 1),
        6 if !text.contains('.') => (2, 1),
        _ => return None,
    };
    groups.iter().try_fold(0, |number, group| {
        let fits = (fewest..=digits).contains(&group.len()) && !group.starts_with('+');
        u64::from_str_radix(group, 16).ok().filter(|_| fits).map(|group| number << (4 * digits) | group)
    })
}

fn hwaddr(value: &Value, call: &PluginCall) -> Result<Value> {
    let form = call.choice("query", MAC_FORMATS)?;
    let Some(number) = parse_mac(value) else {
        let is_a_check = matches!(form, "" | "bool");
        return if is_a_check { Ok(Value::Null) } else { Err(Error::new(format!("`{value}` is not a MAC address"))) };
    };
    let digits = format!("{number:012x}");
    let grouped =
        |size: usize, separator| (0..12).step_by(size).map(|index| &digits[index..index + size]).join(separator);
    Ok(match form {
        "" => value.clone(),
        "bool" => true.into(),
        "int" => number.into(),
        "bare" => digits.to_uppercase().into(),
        "cisco" => grouped(4, ".").into(),
        "eui48" | "win" => grouped(2, "-").to_uppercase().into(),
        "linux" => grouped(2, ":").into(),
        "unix" => number.to_be_bytes()[2..].iter().map(|octet| format!("{octet:x}")).join(":").into(),
        _ => grouped(6, ":").into(),
    })
}

fn slaac(value: &Value, call: &PluginCall) -> Result<Value> {
    let network = Ip::from_value(value, false).filter(|ip| ip.is_v6);
    let address = network.zip(call.get("query").and_then(parse_mac)).and_then(|(network, mac)| {
        let interface = ((mac >> 24) << 40 | 0xfffe << 24 | mac & 0xff_ffff) ^ 1 << 57;
        network.first().checked_add(interface.into()).map(|number| network.with_number(number))
    });
    Ok(address.map_or(false.into(), Value::from))
}
