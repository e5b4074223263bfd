//! The methods of Python's `list` and `dict`.

use std::cmp::Ordering;

use super::operators::{compare, position};
use super::{CallArguments, Dict, JinjaValue, List, equal};
use crate::template::error::{TemplateError, TemplateResult};
use crate::value::Value;

pub(super) const LIST_METHODS: &[&str] =
    &["append", "clear", "copy", "count", "extend", "index", "insert", "pop", "remove", "reverse", "sort"];

pub(super) const DICT_METHODS: &[&str] =
    &["clear", "copy", "fromkeys", "get", "items", "keys", "pop", "popitem", "setdefault", "update", "values"];

pub(super) fn call_on_list(list: &List, name: &str, arguments: CallArguments) -> TemplateResult {
    let length = list.len() as i128;
    let from_start = |index: i128| if index < 0 { index + length } else { index };
    let not_in_list = |item: &JinjaValue| Ok(TemplateError::new(format!("`{}` is not in the list", item.to_text()?)));
    match name {
        "append" => {
            let [item] = arguments.bind_required(name, ["object"])?;
            list.modify(|items| items.push(item))?;
        }
        "extend" => {
            let more = arguments.bind_required(name, ["iterable"])?[0].items()?;
            list.modify(|items| items.extend(more))?;
        }
        "insert" => {
            let [index, item] = arguments.bind_required(name, ["index", "object"])?;
            let index = from_start(index.require_integer()?).clamp(0, length) as usize;
            list.modify(|items| items.insert(index, item))?;
        }
        "remove" => {
            let [item] = arguments.bind_required(name, ["value"])?;
            let Some(index) = position(list, &item)? else { return not_in_list(&item).and_then(Err) };
            list.modify(|items| items.remove(index))?;
        }
        "pop" => {
            let [index] = arguments.bind(name, ["index"])?;
            let index = from_start(index.map_or(Ok(-1), |index| index.require_integer())?);
            if !(0..length).contains(&index) {
                return Err(TemplateError::new(format!("`pop` finds no such item in a list of length {length}")));
            }
            return list.modify(|items| items.remove(index as usize));
        }
        "index" => {
            let [item, start, stop] = arguments.bind(name, ["value", "start", "stop"])?;
            let item = item.ok_or_else(|| CallArguments::missing_error(name, "value"))?;
            let bound = |bound: Option<JinjaValue>, default| {
                bound.map_or(Ok(default), |bound| bound.require_integer().map(from_start))
            };
            let window = bound(start, 0)?..bound(stop, length)?;
            for (index, candidate) in list.iter()?.enumerate() {
                if window.contains(&(index as i128)) && equal(&candidate, &item)? {
                    return Ok(index.into());
                }
            }
            return not_in_list(&item).and_then(Err);
        }
        "count" => {
            let [item] = arguments.bind_required(name, ["value"])?;
            let matches = list.iter()?.map(|candidate| equal(&candidate, &item).map(usize::from));
            return matches.sum::<TemplateResult<usize>>().map(JinjaValue::from);
        }
        "sort" => {
            let [reverse] = arguments.bind(name, ["reverse"])?;
            let sorted = sort(list.items()?, reverse.map_or(Ok(false), |reverse| reverse.is_true())?)?;
            list.modify(|items| *items = sorted)?;
        }
        _ => {
            arguments.bind(name, [])?;
            match name {
                "clear" => list.modify(Vec::clear)?,
                "reverse" => list.modify(|items| items.reverse())?,
                _ => return Ok(list.iter()?.collect()),
            }
        }
    }
    Ok(JinjaValue::NONE)
}

/// A stable merge sort. The standard library's sort cannot stop at items that cannot be compared, and may panic on
/// them.
fn sort(mut items: Vec<JinjaValue>, is_descending: bool) -> TemplateResult<Vec<JinjaValue>> {
    if items.len() < 2 {
        return Ok(items);
    }
    let later = sort(items.split_off(items.len() / 2), is_descending)?;
    let overtakes = Some(if is_descending { Ordering::Greater } else { Ordering::Less });
    let mut error = None;
    let stays_ahead = |earlier: &JinjaValue, later: &JinjaValue| {
        compare(later, "<", earlier).map_err(|cause| error = Some(cause)).is_ok_and(|order| order != overtakes)
    };
    let merged = itertools::Itertools::merge_by(sort(items, is_descending)?.into_iter(), later, stays_ahead).collect();
    error.map_or(Ok(merged), Err)
}

pub(super) fn call_on_dict(dict: &Dict, name: &str, arguments: CallArguments) -> TemplateResult {
    if name == "update" {
        let more = arguments.into_entries(name)?;
        dict.modify(|entries| entries.extend(more));
        return Ok(JinjaValue::NONE);
    }
    if matches!(name, "get" | "pop" | "setdefault" | "fromkeys") {
        let [key, default] = arguments.bind(name, ["key", "default"])?;
        return call_with_key(dict, name, &key.ok_or_else(|| CallArguments::missing_error(name, "key"))?, default);
    }
    arguments.bind(name, [])?;
    Ok(match name {
        "keys" => dict.keys().iter().map(JinjaValue::from_key).collect(),
        "values" => dict.entries().into_iter().map(|(_, value)| value).collect(),
        "items" => dict.pairs(),
        "copy" => Dict::of(dict.entries()),
        "popitem" => {
            let (key, value) =
                dict.modify(|entries| entries.pop()).ok_or_else(|| TemplateError::new("the mapping is empty"))?;
            JinjaValue::tuple([JinjaValue::from_key(&key), value])
        }
        _ => {
            dict.modify(|entries| entries.clear());
            JinjaValue::NONE
        }
    })
}

fn call_with_key(dict: &Dict, name: &str, key: &JinjaValue, default: Option<JinjaValue>) -> TemplateResult {
    let or_none = default.clone().unwrap_or(JinjaValue::NONE);
    if name == "fromkeys" {
        let entries = key.items()?.into_iter().map(|key| Ok((key.to_key()?, or_none.clone())));
        return entries.collect::<TemplateResult<Vec<_>>>().map(Dict::of);
    }
    let key = key.to_key()?;
    match name {
        "get" => Ok(dict.get(&key).unwrap_or(or_none)),
        "setdefault" => Ok(dict.modify(|entries| entries.entry(key).or_insert(or_none).clone())),
        _ => {
            let removed = dict.modify(|entries| entries.shift_remove(&key));
            removed.or(default).ok_or_else(|| TemplateError::new(format!("the mapping has no key `{key}` to `pop`")))
        }
    }
}

impl CallArguments {
    /// Converts the arguments to entries as `dict()` does: first a mapping or a list of pairs, then the keywords.
    pub(crate) fn into_entries(self, callee: &str) -> TemplateResult<Vec<(Value, JinjaValue)>> {
        let (mut first, rest) = self.bind_with_rest(callee, &["", "**"])?;
        let pair = |pair: &JinjaValue| match pair.items()?.as_slice() {
            [key, value] => Ok((key.to_key()?, value.clone())),
            other => Err(TemplateError::new(format!("`{callee}` needs pairs, but an item has length {}", other.len()))),
        };
        let mut entries = match first.swap_remove(0) {
            Some(JinjaValue::Dict(dict)) => dict.entries(),
            Some(pairs) => pairs.items()?.iter().map(pair).collect::<TemplateResult<_>>()?,
            None => Vec::new(),
        };
        entries.extend(rest.keywords.into_iter().map(|(keyword, value)| (keyword.into(), value)));
        Ok(entries)
    }
}
