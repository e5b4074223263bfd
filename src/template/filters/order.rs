//! Filters that sort, group and select by a key.

use std::cmp::Ordering;

use itertools::Itertools;

use super::{Filter, PluginCall, input};
use crate::value::{Result, Value};

pub(super) const FILTERS: &[Filter] = &[
    Filter::new(&["ansible.builtin.sort"], &["reverse", "case_sensitive", "attribute"], sort),
    Filter::new(&["ansible.builtin.dictsort"], &["case_sensitive", "by", "reverse"], dictsort),
    Filter::new(&["ansible.builtin.groupby"], &["attribute", "default", "case_sensitive"], groupby),
    Filter::new(&["ansible.builtin.unique"], &["case_sensitive", "attribute"], unique),
    Filter::new(&["ansible.builtin.min"], MIN_MAX_PARAMETERS, |value, call| min_or_max(value, call, Ordering::Less)),
    Filter::new(&["ansible.builtin.max"], MIN_MAX_PARAMETERS, |value, call| min_or_max(value, call, Ordering::Greater)),
    Filter::new(&["ansible.builtin.reverse"], &[], reverse),
];

const MIN_MAX_PARAMETERS: &[&str] = &["case_sensitive", "attribute"];

/// Converts text to lower case, unless the call sets `case_sensitive`.
fn fold_case(key: &Value, call: &PluginCall) -> Value {
    match key {
        Value::Text(text) if !call.flag("case_sensitive", false) => text.to_lowercase().into(),
        other => other.clone(),
    }
}

fn pair_with_keys<'a>(items: &'a [Value], call: &PluginCall) -> Result<Vec<(Value, &'a Value)>> {
    items.iter().map(|item| Ok((fold_case(input::attribute(item, call.get("attribute"))?, call), item))).collect()
}

fn sort(value: &Value, call: &PluginCall) -> Result<Value> {
    let paths: Vec<Option<Value>> = match call.get("attribute") {
        Some(Value::Text(paths)) => paths.split(',').map(|path| Some(path.into())).collect(),
        other => vec![other.cloned()],
    };
    let key = |item| paths.iter().map(|path| Ok(fold_case(input::attribute(item, path.as_ref())?, call))).collect();
    let items = input::items(value)?;
    let pairs = items.iter().map(|item| Result::<Value>::map(key(item), |key| (key, item))).try_collect()?;
    Ok(Value::sort_keyed(pairs, call.flag("reverse", false))?.into_iter().map(|(_, item)| item).collect())
}

fn dictsort(value: &Value, call: &PluginCall) -> Result<Value> {
    let by_key = call.choice("by", &["key", "value"])? == "key";
    let entries = input::mapping(value)?.iter();
    let pairs = entries.map(|(key, value)| (fold_case(if by_key { key } else { value }, call), vec![key, value]));
    Ok(Value::sort_keyed(pairs.collect(), call.flag("reverse", false))?.into_iter().map(|(_, entry)| entry).collect())
}

fn groupby(value: &Value, call: &PluginCall) -> Result<Value> {
    let items = input::items(value)?;
    let path = call.required("attribute")?;
    let mut pairs = Vec::new();
    for item in items.iter() {
        let label = input::attribute(item, Some(path)).or_else(|missing| call.get("default").ok_or(missing))?;
        pairs.push((fold_case(label, call), (label, item)));
    }
    let sorted = Value::sort_keyed(pairs, false)?;
    let group = |members: &[(Value, (&Value, &Value))]| {
        vec![members[0].1.0.clone(), members.iter().map(|(_, (_, item))| *item).collect()]
    };
    Ok(sorted.chunk_by(|(a, _), (b, _)| a == b).map(group).collect())
}

fn unique(value: &Value, call: &PluginCall) -> Result<Value> {
    let items = input::items(value)?;
    // Jinja's `unique` cannot hash a list or a mapping. Ansible then falls back to comparing the items unchanged.
    if call.get("attribute").is_none() && items.iter().any(|item| matches!(item, Value::List(_) | Value::Map(_))) {
        return Ok(items.iter().unique().collect());
    }
    Ok(pair_with_keys(&items, call)?.into_iter().unique_by(|(key, _)| key.clone()).map(|(_, item)| item).collect())
}

fn min_or_max(value: &Value, call: &PluginCall, wanted: Ordering) -> Result<Value> {
    let items = input::items(value)?;
    let mut pairs = pair_with_keys(&items, call)?.into_iter();
    let mut best = pairs.next().ok_or_else(|| input::undefined_error("the list is empty"))?;
    for pair in pairs {
        if pair.0.try_compare(&best.0)? == wanted {
            best = pair;
        }
    }
    Ok(best.1.clone())
}

fn reverse(value: &Value, _: &PluginCall) -> Result<Value> {
    match value {
        Value::Text(text) => Ok(text.chars().rev().collect::<String>().into()),
        other => Ok(input::items(other)?.iter().rev().collect()),
    }
}
