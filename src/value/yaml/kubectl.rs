//! Resolves scalars as kubectl does. It has no dates and no numbers in base 60, and turns everything into JSON.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::Regex;

use super::scalar::resolve_plain;
use crate::value::{Error, Result, Value};

/// Returns `None` if the scalar is text. An unknown tag makes it text.
pub(super) fn resolve(
    text: &str,
    is_plain: bool,
    tag: Option<&str>,
    wrong_tag: impl FnOnce() -> Error,
) -> Result<Option<Value>> {
    let tagged = match tag {
        None if is_plain => return Ok(resolve_untagged(text)),
        Some("!!null") => resolve_untagged(text).filter(Value::is_null),
        Some("!!bool") => resolve_untagged(text).filter(|value| matches!(value, Value::Bool(_))),
        Some("!!int") => resolve_untagged(text).filter(|value| matches!(value, Value::Int(_))),
        Some("!!float") => resolve_untagged(text).filter(|value| matches!(value, Value::Int(_) | Value::Float(_))),
        Some("!!binary") => {
            let bytes = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>());
            bytes.ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned().into())
        }
        _ => return Ok(None),
    };
    tagged.map(Some).ok_or_else(wrong_tag)
}

pub(in crate::value) fn resolve_untagged(text: &str) -> Option<Value> {
    static FLOAT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?$").expect("the pattern is valid")
    });
    let is_word =
        text.trim_start_matches(['-', '+']).strip_prefix('.').is_some_and(|rest| rest.starts_with(char::is_alphabetic));
    match text {
        "y" | "Y" => Some(true.into()),
        "n" | "N" => Some(false.into()),
        // Null, the other booleans, `.inf` and `.nan` are spelt as in PyYAML.
        _ if is_word || !text.starts_with(|first| matches!(first, '0'..='9' | '-' | '+' | '.')) => resolve_plain(text),
        _ if text.starts_with("._") => None,
        _ => {
            let digits = text.replace('_', "");
            let float = || digits.parse::<f64>().ok().filter(|number| number.is_finite() && FLOAT.is_match(&digits));
            parse_integer(&digits).map(Value::Int).or_else(|| float().map(Value::Float))
        }
    }
}

fn parse_integer(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?);
    Some(if text.starts_with('-') { -magnitude } else { magnitude })
}

/// A whole number is an integer in JSON however it was written, so `1e3` and `2.0` fit a field such as `replicas`.
pub(super) fn to_json_value(value: Value) -> Result<Value> {
    match value {
        Value::Float(number) if !number.is_finite() => {
            Err(Error::syntax("a manifest cannot hold `.inf` or `.nan`").hint("put it in quotes"))
        }
        Value::Float(number) if number.fract() == 0.0 && number.abs() < i64::MAX as f64 => {
            Ok(Value::Int(number as i128))
        }
        other => Ok(other),
    }
}

/// The text that a key of another type becomes.
pub(super) fn to_key(key: Value) -> Result<Value> {
    Ok(match key {
        Value::Null => return Err(Error::syntax("a key cannot be null").hint("put it in quotes")),
        Value::Float(number) => format_float_key(number as f32).into(),
        other => other.to_json_key().into(),
    })
}

fn format_float_key(number: f32) -> String {
    let scientific = format!("{number:e}");
    match scientific.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((_, -4..6)) => number.to_string(),
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => format!("{}.{}", if number < 0.0 { "-" } else { "" }, number.abs()).to_lowercase(),
    }
}
