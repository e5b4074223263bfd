//! The methods of Python's `list` and `dict`.

use std::cmp::Ordering;

use super::operators::{order, position};
use super::{Arguments, Dict, List, Live, equal};
use crate::template::fault::{Fault, Outcome};
use crate::value::Value;

pub(super) const OF_LISTS: &[&str] =
    &["append", "clear", "copy", "count", "extend", "index", "insert", "pop", "remove", "reverse", "sort"];

pub(super) const OF_DICTS: &[&str] =
    &["clear", "copy", "fromkeys", "get", "items", "keys", "pop", "popitem", "setdefault", "update", "values"];

pub(super) fn call_on_list(list: &List, name: &str, arguments: Arguments) -> Outcome {
    let length = list.len() as i128;
    let from_start = |index: i128| if index < 0 { index + length } else { index };
    let absent = |item: &Live| Ok(Fault::new(format!("`{}` is not in the list", item.to_text()?)));
    match name {
        "append" => {
            let [item] = arguments.require(name, ["object"])?;
            list.change(|items| items.push(item))?;
        }
        "extend" => {
            let more = arguments.require(name, ["iterable"])?[0].items()?;
            list.change(|items| items.extend(more))?;
        }
        "insert" => {
            let [index, item] = arguments.require(name, ["index", "object"])?;
            let index = from_start(index.integer()?).clamp(0, length) as usize;
            list.change(|items| items.insert(index, item))?;
        }
        "remove" => {
            let [item] = arguments.require(name, ["value"])?;
            let Some(index) = position(list, &item)? else { return absent(&item).and_then(Err) };
            list.change(|items| items.remove(index))?;
        }
        "pop" => {
            let [index] = arguments.bind(name, ["index"])?;
            let index = from_start(index.map_or(Ok(-1), |index| index.integer())?);
            if !(0..length).contains(&index) {
                return Err(Fault::new(format!("`pop` finds no such item in a list of length {length}")));
            }
            return list.change(|items| items.remove(index as usize));
        }
        "index" => {
            let [item, start, stop] = arguments.bind(name, ["value", "start", "stop"])?;
            let item = item.ok_or_else(|| Arguments::lacking(name, "value"))?;
            let bound = |bound: Option<Live>, usual| bound.map_or(Ok(usual), |bound| bound.integer().map(from_start));
            let window = bound(start, 0)?..bound(stop, length)?;
            for (index, candidate) in list.iter()?.enumerate() {
                if window.contains(&(index as i128)) && equal(&candidate, &item)? {
                    return Ok(index.into());
                }
            }
            return absent(&item).and_then(Err);
        }
        "count" => {
            let [item] = arguments.require(name, ["value"])?;
            let matches = list.iter()?.map(|candidate| equal(&candidate, &item).map(usize::from));
            return matches.sum::<Outcome<usize>>().map(Live::from);
        }
        "sort" => {
            let [reverse] = arguments.bind(name, ["reverse"])?;
            let sorted = sort(list.items()?, reverse.map_or(Ok(false), |reverse| reverse.is_true())?)?;
            list.change(|items| *items = sorted)?;
        }
        _ => {
            arguments.bind(name, [])?;
            match name {
                "clear" => list.change(Vec::clear)?,
                "reverse" => list.change(|items| items.reverse())?,
                _ => return Ok(list.iter()?.collect()),
            }
        }
    }
    Ok(Live::NONE)
}

/// A stable merge sort. The standard one cannot stop at items that do not compare, and may panic on them.
fn sort(mut items: Vec<Live>, is_descending: bool) -> Outcome<Vec<Live>> {
    if items.len() < 2 {
        return Ok(items);
    }
    let later = sort(items.split_off(items.len() / 2), is_descending)?;
    let overtakes = Some(if is_descending { Ordering::Greater } else { Ordering::Less });
    let mut fault = None;
    let stays_ahead = |earlier: &Live, later: &Live| {
        order(later, "<", earlier).map_err(|found| fault = Some(found)).is_ok_and(|order| order != overtakes)
    };
    let merged = itertools::Itertools::merge_by(sort(items, is_descending)?.into_iter(), later, stays_ahead).collect();
    fault.map_or(Ok(merged), Err)
}

pub(super) fn call_on_dict(dict: &Dict, name: &str, arguments: Arguments) -> Outcome {
    if name == "update" {
        let more = arguments.into_entries(name)?;
        dict.change(|entries| entries.extend(more));
        return Ok(Live::NONE);
    }
    if matches!(name, "get" | "pop" | "setdefault" | "fromkeys") {
        let [key, default] = arguments.bind(name, ["key", "default"])?;
        return call_with_key(dict, name, &key.ok_or_else(|| Arguments::lacking(name, "key"))?, default);
    }
    arguments.bind(name, [])?;
    Ok(match name {
        "keys" => dict.keys().iter().map(Live::from_key).collect(),
        "values" => dict.entries().into_iter().map(|(_, value)| value).collect(),
        "items" => dict.pairs(),
        "copy" => Dict::of(dict.entries()),
        "popitem" => {
            let (key, value) =
                dict.change(|entries| entries.pop()).ok_or_else(|| Fault::new("the mapping is empty"))?;
            Live::tuple([Live::from_key(&key), value])
        }
        _ => {
            dict.change(|entries| entries.clear());
            Live::NONE
        }
    })
}

fn call_with_key(dict: &Dict, name: &str, key: &Live, default: Option<Live>) -> Outcome {
    let or_none = default.clone().unwrap_or(Live::NONE);
    if name == "fromkeys" {
        let entries = key.items()?.into_iter().map(|key| Ok((key.to_key()?, or_none.clone())));
        return entries.collect::<Outcome<Vec<_>>>().map(Dict::of);
    }
    let key = key.to_key()?;
    match name {
        "get" => Ok(dict.get(&key).unwrap_or(or_none)),
        "setdefault" => Ok(dict.change(|entries| entries.entry(key).or_insert(or_none).clone())),
        _ => {
            let removed = dict.change(|entries| entries.shift_remove(&key));
            removed.or(default).ok_or_else(|| Fault::new(format!("the mapping has no key `{key}` to `pop`")))
        }
    }
}

impl Arguments {
    /// The entries that `dict()` makes of them: a mapping or a list of pairs, and then the keywords.
    pub fn into_entries(self, callee: &str) -> Outcome<Vec<(Value, Live)>> {
        let (mut first, rest) = self.bind_some(callee, &["", "**"])?;
        let pair = |pair: &Live| match pair.items()?.as_slice() {
            [key, value] => Ok((key.to_key()?, value.clone())),
            other => Err(Fault::new(format!("`{callee}` needs pairs, but an item has length {}", other.len()))),
        };
        let mut entries = match first.swap_remove(0) {
            Some(Live::Dict(dict)) => dict.entries(),
            Some(pairs) => pairs.items()?.iter().map(pair).collect::<Outcome<_>>()?,
            None => Vec::new(),
        };
        entries.extend(rest.keywords.into_iter().map(|(keyword, value)| (keyword.into(), value)));
        Ok(entries)
    }
}
