//! Filters between lists of VLANs and the ranges that a switch shows.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::input::{self, printed};
use super::{Call, Filter};
use crate::template::plugin::limit_items;
use crate::value::{Error, Result, Value};

pub(super) const FILTERS: &[Filter] = &[
    Filter::new(&["ansible.netcommon.vlan_parser"], &["first_line_len", "other_line_len"], to_lines),
    Filter::new(&["ansible.netcommon.vlan_expander"], &[], expand),
];

fn to_lines(value: &Value, call: &Call) -> Result<Value> {
    let vlan = |item: &Value| {
        let id = item.to_integer().filter(|id| (1..=4094).contains(id));
        id.ok_or_else(|| Error::new(format!("`{item}` is not a VLAN from 1 to 4094")))
    };
    let ids: Vec<i64> = input::list(value)?.iter().map(vlan).collect::<Result<BTreeSet<_>>>()?.into_iter().collect();
    let ranges = ids.chunk_by(|a, b| a + 1 == *b).flat_map(|run| match run {
        [first, _, .., last] => vec![format!("{first}-{last}")],
        few => few.iter().map(i64::to_string).collect_vec(),
    });
    let (first_width, other_width) = (call.size("first_line_len", 48)?, call.size("other_line_len", 44)?);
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

fn expand(value: &Value, _: &Call) -> Result<Value> {
    let mut ids = Vec::new();
    for range in printed(value).split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (Ok(first), Ok(last)) = (first.trim().parse::<u16>(), last.trim().parse()) else {
            return Err(Error::new(format!("`{range}` is not a VLAN or a range of VLANs")));
        };
        ids.extend(first..=last);
        limit_items(ids.len())?;
    }
    Ok(ids.into_iter().sorted().collect())
}
