//! Filters that build and merge mappings.

use itertools::Itertools;

use super::lists::{elements, flattened};
use super::{Filter, PluginCall, input};
use crate::map;
use crate::value::{Error, Map, Result, Value};

pub(super) const FILTERS: &[Filter] = &[
    Filter::new(&["ansible.builtin.combine"], &["*", "recursive", "list_merge"], combine),
    Filter::new(&["ansible.builtin.items2dict"], &["key_name", "value_name"], items_to_dict),
    Filter::new(&["ansible.builtin.rekey_on_member"], &["key", "duplicates"], rekey_on_member),
    Filter::new(&["community.general.groupby_as_dict"], &["attribute"], groupby_as_dict),
    Filter::new(&["community.general.lists_mergeby"], &["*", "recursive", "list_merge"], lists_mergeby),
    Filter::new(&["community.general.dict_kv"], &["key"], |value, call| {
        Ok(map! { call.required("key")? => value }.into())
    }),
    Filter::new(&["community.general.dict"], &[], dict),
    Filter::new(&["community.general.counter"], &[], counter),
];

/// Merges two mappings as `combine` does. In its methods, `high` takes precedence over `low`.
struct MapMerger {
    recursive: bool,
    list_merge: &'static str,
}

impl MapMerger {
    fn new(call: &PluginCall) -> Result<Self> {
        let list_merge =
            call.choice("list_merge", &["replace", "keep", "append", "prepend", "append_rp", "prepend_rp"])?;
        Ok(Self { recursive: call.flag("recursive", false), list_merge })
    }

    fn merge(&self, low: &Map, high: &Map) -> Map {
        // Merging equal mappings changes nothing, even if `list_merge` would append their lists.
        if low.is_empty() || low == high {
            return high.clone();
        }
        let mut merged = low.clone();
        for (key, high_value) in high {
            let value = match (low.get(key), high_value) {
                (Some(Value::Map(low)), Value::Map(high)) if self.recursive => self.merge(low, high).into(),
                (Some(Value::List(low)), Value::List(high)) => self.merge_lists(low, high),
                _ => high_value.clone(),
            };
            merged.insert(key, value);
        }
        merged
    }

    fn merge_lists(&self, low: &[Value], high: &[Value]) -> Value {
        let kept = low.iter().filter(|item| !self.list_merge.ends_with("_rp") || !high.contains(item));
        match self.list_merge {
            "replace" => high.iter().collect(),
            "keep" => kept.collect(),
            "append" | "append_rp" => kept.chain(high).collect(),
            _ => high.iter().chain(kept).collect(),
        }
    }
}

fn combine(value: &Value, call: &PluginCall) -> Result<Value> {
    let merger = MapMerger::new(call)?;
    let terms = flattened(&std::iter::once(value).chain(&call.varargs).cloned().collect_vec(), 1, true);
    let mut strongest_first = terms.into_iter().rev();
    let strongest = strongest_first.next().unwrap_or_else(|| Map::new().into());
    strongest_first
        .try_fold(strongest, |high, low| Ok(merger.merge(input::mapping(&low)?, input::mapping(&high)?).into()))
}

fn member<'a>(item: &'a Value, key: &Value) -> Result<&'a Value> {
    input::mapping(item)?.get(key).ok_or_else(|| Error::new(format!("an item has no `{key}`")))
}

fn as_key(value: &Value) -> Result<&Value> {
    match value {
        Value::List(_) | Value::Map(_) => Err(Error::new(format!("{} cannot be a key", value.kind()))),
        scalar => Ok(scalar),
    }
}

fn items_to_dict(value: &Value, call: &PluginCall) -> Result<Value> {
    let [key, content] = [("key_name", "key"), ("value_name", "value")]
        .map(|(name, default)| call.get(name).cloned().unwrap_or_else(|| default.into()));
    let entries = input::list(value)?.iter().map(|item| Ok((as_key(member(item, &key)?)?, member(item, &content)?)));
    entries.collect::<Result<Map>>().map(Value::from)
}

fn index_by<'a>(items: Vec<&'a Value>, key: impl Fn(&'a Value) -> Result<&'a Value>, overwrite: bool) -> Result<Value> {
    let mut index = Map::new();
    for item in items {
        let key = as_key(key(item)?)?;
        if index.insert(key, item).is_some() && !overwrite {
            return Err(Error::new(format!("more than one item has the key `{key}`")));
        }
    }
    Ok(index.into())
}

fn rekey_on_member(value: &Value, call: &PluginCall) -> Result<Value> {
    let key = call.required("key")?;
    let duplicates = call.choice("duplicates", &["error", "overwrite"])?;
    index_by(elements(value)?, |item| member(item, key), duplicates == "overwrite")
}

fn groupby_as_dict(value: &Value, call: &PluginCall) -> Result<Value> {
    let key = call.required("attribute")?;
    index_by(input::list(value)?.iter().collect(), |item| member(item, key), false)
}

fn lists_mergeby(value: &Value, call: &PluginCall) -> Result<Value> {
    let (key, others) = call.varargs.split_last().ok_or_else(|| Error::new("the key to merge by is missing"))?;
    let lists = std::iter::once(value).chain(others).cloned().collect_vec();
    let merger = MapMerger::new(call)?;
    let mut merged = Map::new();
    for item in flattened(&lists, 2, true) {
        let high = input::mapping(&item)?;
        if let Some(name) = high.get(key) {
            let low = merged.get(name).and_then(Value::as_map);
            let result = low.map_or_else(|| high.clone(), |low| merger.merge(low, high));
            merged.insert(name, result);
        }
    }
    Ok(Value::sort_keyed(merged.into_iter().collect(), false)?.into_iter().map(|(_, item)| item).collect())
}

fn dict(value: &Value, _: &PluginCall) -> Result<Value> {
    if value.as_map().is_some() {
        return Ok(value.clone());
    }
    let entries =
        input::list(value)?.iter().map(|pair| input::pair(pair).and_then(|(key, value)| Ok((as_key(key)?, value))));
    entries.collect::<Result<Map>>().map(Value::from)
}

fn counter(value: &Value, _: &PluginCall) -> Result<Value> {
    let mut counts = Map::new();
    for item in input::items(value)?.iter() {
        let count = counts.get(as_key(item)?).and_then(Value::as_int).unwrap_or(0);
        counts.insert(item, count + 1);
    }
    Ok(counts.into())
}
