//! Filters that reshape lists and combine them.

use std::borrow::Cow;

use itertools::Itertools;

use super::{Filter, PluginCall, input};
use crate::template::plugin::{check_result_items, check_result_size};
use crate::value::{Error, Result, Value};

pub(super) const FILTERS: &[Filter] = &[
    Filter::new(&["ansible.builtin.flatten"], &["levels", "skip_nulls"], flatten),
    Filter::new(&["ansible.builtin.batch"], &["linecount", "fill_with"], batch),
    Filter::new(&["ansible.builtin.slice"], &["slices", "fill_with"], slice),
    Filter::new(&["ansible.builtin.zip"], &["*", "strict"], zip),
    Filter::new(&["ansible.builtin.zip_longest"], &["*", "fillvalue"], zip_longest),
    Filter::new(&["ansible.builtin.product"], &["*", "repeat"], product),
    Filter::new(&["ansible.builtin.permutations"], &["r"], permutations),
    Filter::new(&["ansible.builtin.combinations"], &["r"], combinations),
    Filter::new(&["ansible.builtin.subelements"], &["subelements", "skip_missing"], subelements),
];

/// Replaces each nested list with its items, down to `levels` levels.
pub(crate) fn flattened(items: &[Value], levels: usize, skip_nulls: bool) -> Vec<Value> {
    let mut flat = Vec::new();
    for item in items {
        match item {
            Value::Null if skip_nulls => {}
            Value::Text(text) if skip_nulls && matches!(text.as_str(), "None" | "null") => {}
            Value::List(inner) if levels > 0 => flat.extend(flattened(inner, levels - 1, skip_nulls)),
            _ => flat.push(item.clone()),
        }
    }
    flat
}

fn flatten(value: &Value, call: &PluginCall) -> Result<Value> {
    Ok(flattened(&input::items(value)?, call.size("levels", usize::MAX)?, call.flag("skip_nulls", true)).into())
}

fn positive_argument(call: &PluginCall, name: &str) -> Result<usize> {
    let count = usize::try_from(call.required_integer(name)?).ok().filter(|count| *count > 0);
    count.ok_or_else(|| Error::new(format!("`{name}` must be 1 or more")))
}

fn batch(value: &Value, call: &PluginCall) -> Result<Value> {
    let size = positive_argument(call, "linecount")?;
    let mut rows = input::items(value)?.chunks(size).map(<[Value]>::to_vec).collect_vec();
    if let Some((last, filler)) = rows.last_mut().zip(call.get("fill_with")) {
        last.resize(check_result_items(size)?, filler.clone());
    }
    Ok(rows.into())
}

fn slice(value: &Value, call: &PluginCall) -> Result<Value> {
    let items = input::items(value)?;
    let count = check_result_items(positive_argument(call, "slices")?)?;
    let shortest = items.len() / count;
    let longer = items.len() % count;
    let start = |column: usize| column * shortest + column.min(longer);
    let filler = |column: usize| call.get("fill_with").filter(|_| column >= longer);
    Ok((0..count)
        .map(|index| Value::from_iter(items[start(index)..start(index + 1)].iter().chain(filler(index))))
        .collect())
}

pub(crate) type Lists<'a> = Vec<Cow<'a, [Value]>>;

fn operands<'a>(value: &'a Value, call: &'a PluginCall) -> Result<Lists<'a>> {
    std::iter::once(value).chain(&call.varargs).map(input::items).collect()
}

/// Groups the first items of all the lists, then the second items, and so on. Shorter lists are padded with `filler`.
pub(crate) fn zipped(lists: &Lists, filler: &Value) -> Vec<Value> {
    let length = lists.iter().map(|list| list.len()).max().unwrap_or(0);
    (0..length).map(|index| lists.iter().map(|list| list.get(index).unwrap_or(filler)).collect()).collect()
}

fn zip(value: &Value, call: &PluginCall) -> Result<Value> {
    let lists = operands(value, call)?;
    let lengths = || lists.iter().map(|list| list.len());
    if call.flag("strict", false) && !lengths().all_equal() {
        return Err(Error::new("the lists differ in length"));
    }
    Ok(zipped(&lists, &Value::Null).into_iter().take(lengths().min().unwrap_or(0)).collect())
}

fn zip_longest(value: &Value, call: &PluginCall) -> Result<Value> {
    Ok(zipped(&operands(value, call)?, call.get("fillvalue").unwrap_or(&Value::Null)).into())
}

/// Every way to pick one item from each list.
pub(crate) fn cartesian_product<L: AsRef<[Value]>>(lists: &[L]) -> Result<Vec<Value>> {
    let count = lists.iter().map(|list| list.as_ref().len()).fold(1, usize::saturating_mul);
    collect_rows(count, lists.len(), || lists.iter().map(AsRef::as_ref).multi_cartesian_product())
}

/// Collects the rows that `make` generates, after checking that `count` rows of `width` items are within the size
/// limits.
fn collect_rows<'a, I: Iterator<Item = Vec<&'a Value>>>(
    count: usize,
    width: usize,
    make: impl Fn() -> I,
) -> Result<Vec<Value>> {
    check_result_size(check_result_items(count)?, width)?;
    Ok(if count == 0 { Vec::new() } else { make().map(Value::from).collect() })
}

fn product(value: &Value, call: &PluginCall) -> Result<Value> {
    let lists = operands(value, call)?;
    let count = check_result_items(lists.len().saturating_mul(call.size("repeat", 1)?))?;
    cartesian_product(&lists.iter().cycle().take(count).collect_vec()).map(Value::from)
}

fn permutations(value: &Value, call: &PluginCall) -> Result<Value> {
    let items = input::items(value)?;
    let width = call.size("r", items.len())?;
    let count = (0..=items.len()).rev().take(width).fold(1, usize::saturating_mul);
    collect_rows(count, width, || items.iter().permutations(width)).map(Value::from)
}

fn combinations(value: &Value, call: &PluginCall) -> Result<Value> {
    let items = input::items(value)?;
    let width = usize::try_from(call.required_integer("r")?).map_err(|_| Error::new("`r` must not be negative"))?;
    let Some(others) = items.len().checked_sub(width) else { return Ok(Value::List(Default::default())) };
    let count = (0..width.min(others))
        .try_fold(1, |count, index| check_result_items(count * (items.len() - index) / (index + 1)))?;
    collect_rows(count, width, || items.iter().combinations(width)).map(Value::from)
}

/// Pairs each element with each item of the list that the element has at `path`.
pub(crate) fn pair_with_subelements<'a>(
    elements: impl IntoIterator<Item = &'a Value>,
    path: &[Value],
    skip_missing: bool,
) -> Result<Vec<Value>> {
    let mut pairs = Vec::new();
    for element in elements {
        let found = path.iter().try_fold(Some(element), |parent, key| {
            parent.map_or(Ok(None), |parent| input::mapping(parent).map(|map| map.get(key)))
        })?;
        let name = || path.iter().join(".");
        match found {
            Some(Value::List(items)) => pairs.extend(items.iter().map(|item| Value::from(vec![element, item]))),
            Some(other) => return Err(Error::new(format!("`{}` must be a list, not {}", name(), other.kind()))),
            None if skip_missing => {}
            None => {
                return Err(Error::new(format!("an item has no `{}`", name())).hint("`skip_missing` skips such items"));
            }
        }
    }
    Ok(pairs)
}

/// A mapping's values, or a list's items.
pub(crate) fn elements(value: &Value) -> Result<Vec<&Value>> {
    match value {
        Value::Map(map) => Ok(map.values().collect()),
        other => Ok(input::list(other)?.iter().collect()),
    }
}

fn subelements(value: &Value, call: &PluginCall) -> Result<Value> {
    let path = match call.required("subelements")? {
        Value::List(keys) => keys.to_vec(),
        dotted => input::text(dotted)?.split('.').map(Value::from).collect(),
    };
    pair_with_subelements(elements(value)?, &path, call.flag("skip_missing", false)).map(Value::from)
}
