//! Converts a filter's input as Python would where it needs text, a number or an iterable.

use std::borrow::Cow;

use crate::value::{Error, ErrorKind, Map, Result, Value};

/// The error for a value of the wrong type.
pub(crate) fn type_error(wanted: &str, given: &Value) -> Error {
    Error::new(format!("expected {wanted}, not {}", given.kind()))
}

/// An error for an undefined value, which the `default` filter catches.
pub(crate) fn undefined_error(message: impl Into<String>) -> Error {
    Error::of_kind(ErrorKind::Undefined, message)
}

pub(crate) fn text(value: &Value) -> Result<&str> {
    value.as_str().ok_or_else(|| type_error("text", value))
}

/// Python's `str()`.
pub(crate) fn stringify(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::from)
}

pub(crate) fn bytes(value: &Value) -> Cow<'_, [u8]> {
    match value {
        Value::Bytes(bytes) => Cow::Borrowed(bytes),
        Value::Text(text) => text.as_bytes().into(),
        other => other.to_string().into_bytes().into(),
    }
}

/// The value as a number. A boolean counts as 0 or 1.
pub(crate) fn number(value: &Value) -> Result<f64> {
    value.as_float().or(value.as_bool().map(f64::from)).ok_or_else(|| type_error("a number", value))
}

pub(crate) fn list(value: &Value) -> Result<&[Value]> {
    value.as_list().ok_or_else(|| type_error("a list", value))
}

pub(crate) fn mapping(value: &Value) -> Result<&Map> {
    value.as_map().ok_or_else(|| type_error("a mapping", value))
}

/// What iterating over the value gives: a list's items, a mapping's keys, or the characters of text.
pub(crate) fn items(value: &Value) -> Result<Cow<'_, [Value]>> {
    match value {
        Value::List(items) => Ok(items.as_slice().into()),
        Value::Map(map) => Ok(map.keys().cloned().collect()),
        Value::Text(text) => Ok(text.chars().map(|c| c.to_string().into()).collect()),
        other => Err(type_error("a list", other)),
    }
}

/// Python's `==`, for which `true` is 1.
pub(crate) fn equal(a: &Value, b: &Value) -> bool {
    a == b || ((a.as_bool().is_some() || b.as_bool().is_some()) && a.compare(b).is_some_and(|order| order.is_eq()))
}

/// Python's `in`.
pub(crate) fn contains(container: &Value, item: &Value) -> Result<bool> {
    match container {
        Value::Text(whole) => Ok(whole.contains(text(item)?)),
        Value::Map(map) => Ok(map.contains_key(item)),
        other => Ok(list(other)?.iter().any(|member| equal(member, item))),
    }
}

/// The part of `item` that a filter's `attribute` argument names, such as `spec.ports.0`.
pub(crate) fn attribute<'a>(item: &'a Value, path: Option<&Value>) -> Result<&'a Value> {
    let step = |parent: &'a Value, key: Value| {
        let found = match (parent, key.as_int()) {
            (Value::Map(map), _) => map.get(&key),
            (Value::List(items), Some(index)) => item_at(items, index),
            _ => None,
        };
        found.ok_or_else(|| {
            Error::of_kind(ErrorKind::UndefinedAttribute, format!("{} has no attribute `{key}`", parent.kind()))
        })
    };
    match path {
        None => Ok(item),
        Some(Value::Text(path)) => path
            .split('.')
            .try_fold(item, |parent, part| step(parent, part.parse::<u64>().map_or_else(|_| part.into(), Value::from))),
        Some(key) => step(item, key.clone()),
    }
}

/// Indexes a list as Python does: a negative index counts from the end.
pub(crate) fn item_at(items: &[Value], index: i64) -> Option<&Value> {
    items.get(usize::try_from(if index < 0 { index + items.len() as i64 } else { index }).ok()?)
}

/// Python's `str.splitlines`.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = &str> {
    let is_break = |c| matches!(c, '\n'..='\r' | '\x1c'..='\x1e' | '\u{85}' | '\u{2028}' | '\u{2029}');
    let mut rest = text;
    std::iter::from_fn(move || {
        let whole = Some(rest).filter(|rest| !rest.is_empty())?;
        let (line, after) = whole.split_once(is_break).unwrap_or((whole, ""));
        rest = whole[line.len()..].strip_prefix("\r\n").unwrap_or(after);
        Some(line)
    })
}

pub(crate) fn pair(value: &Value) -> Result<(&Value, &Value)> {
    match list(value)? {
        [first, second] => Ok((first, second)),
        other => Err(Error::new(format!("expected a pair, not a list of {}", other.len()))),
    }
}
