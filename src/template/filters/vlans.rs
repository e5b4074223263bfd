//! Filters that convert between lists of VLANs and the ranges that a switch shows.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::input::{self, stringify};
use super::{Filter, PluginCall};
use crate::template::plugin::check_result_items;
use crate::value::{Error, Result, Value};

pub(super) const FILTERS: &[Filter] = &[
    Filter::new(&["ansible.netcommon.vlan_parser"], &["first_line_len", "other_line_len"], vlan_parser),
    Filter::new(&["ansible.netcommon.vlan_expander"], &[], vlan_expander),
];

fn vlan_parser(value: &Value, call: &PluginCall) -> Result<Value> {
    let vlan = |item: &Value| {
        let id = item.to_integer().filter(|id| (1..=4094).contains(id));
        id.ok_or_else(|| Error::new(format!("`{item}` is not a VLAN from 1 to 4094")))
    };
    let ids: Vec<i64> = input::list(value)?.iter().map(vlan).collect::<Result<BTreeSet<_>>>()?.into_iter().collect();
    let ranges = ids.chunk_by(|a, b| a + 1 == *b).flat_map(|run| match run {
        [first, _, .., last] => vec![format!("{first}-{last}")],
        few => few.iter().map(i64::to_string).collect_vec(),
    });
    let first_width = call.size("first_line_len", 48)?;
    let other_width = call.size("other_line_len", 44)?;
    let mut lines: Vec<String> = Vec::new();
    for range in ranges {
        let width = if lines.len() == 1 { first_width } else { other_width };
        match lines.last_mut().filter(|line| line.len() + 1 + range.len() <= width) {
            Some(line) => line.extend([",", &range]),
            None => lines.push(range),
        }
    }
    Ok(lines.into())
}

fn vlan_expander(value: &Value, _: &PluginCall) -> Result<Value> {
    let mut ids = Vec::new();
    for range in stringify(value).split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (Ok(first), Ok(last)) = (first.trim().parse::<u16>(), last.trim().parse()) else {
            return Err(Error::new(format!("`{range}` is not a VLAN or a range of VLANs")));
        };
        ids.extend(first..=last);
        check_result_items(ids.len())?;
    }
    Ok(ids.into_iter().sorted().collect())
}
