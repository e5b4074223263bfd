//! Filters that convert to numbers and booleans, and that do arithmetic.

use super::input::{self, number, type_error};
use super::{Filter, PluginCall};
use crate::value::{Error, Result, Value};

pub(super) const FILTERS: &[Filter] = &[
    Filter::new(&["ansible.builtin.bool"], &[], boolean),
    Filter::new(&["ansible.builtin.int"], &["default", "base"], int),
    Filter::new(&["ansible.builtin.float"], &["default"], |value, call| Ok(or_default(to_float(value), call, 0.0))),
    Filter::new(&["ansible.builtin.abs"], &[], abs),
    Filter::new(&["ansible.builtin.round"], &["precision", "method"], round),
    Filter::new(&["ansible.builtin.sum"], &["attribute", "start"], sum),
    Filter::new(&["ansible.builtin.pow"], &["y"], |value, call| {
        require_finite(number(value)?.powf(number(call.required("y")?)?))
    }),
    Filter::new(&["ansible.builtin.root"], &["base"], root),
    Filter::new(&["ansible.builtin.log"], &["base"], log),
];

fn boolean(value: &Value, call: &PluginCall) -> Result<Value> {
    let known = match value {
        Value::Text(text) => match text.to_lowercase().as_str() {
            "yes" | "on" | "true" | "1" => Some(true),
            "no" | "off" | "false" | "0" => Some(false),
            _ => None,
        },
        other => other.to_boolean(),
    };
    if known.is_none() {
        let message = format!("the `bool` filter got {} that is neither true nor false, and gave false", value.kind());
        call.scope.controller().warn(message, value.location());
    }
    Ok(known.unwrap_or(false).into())
}

fn or_default<T: Into<Value>>(converted: Option<T>, call: &PluginCall, zero: T) -> Value {
    converted.map(Into::into).or_else(|| call.named.get("default").cloned()).unwrap_or_else(|| zero.into())
}

/// Removes the underscores from a number. As in Python, each must be between two digits, or the result is `None`.
fn without_underscores(text: &str, radix: u32) -> Option<String> {
    let is_digit = |c: char| c.is_digit(radix);
    let is_inside = |(index, _)| text[..index].ends_with(is_digit) && text[index + 1..].starts_with(is_digit);
    text.match_indices('_').all(is_inside).then(|| text.replace('_', ""))
}

/// Python's `float()`.
pub(super) fn to_float(value: &Value) -> Option<f64> {
    number(value).ok().or_else(|| without_underscores(value.as_str()?.trim(), 10)?.parse().ok())
}

/// Python's `int(text, base)`.
pub(super) fn parse_integer(text: &str, base: u32) -> Option<i128> {
    let text = text.trim().to_ascii_lowercase();
    let (sign, unsigned) = text.split_at(usize::from(text.starts_with(['-', '+'])));
    let prefixed = [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().find_map(|(prefix, radix)| {
        Some((unsigned.strip_prefix(prefix).filter(|_| base == radix || base == 0)?, radix))
    });
    let (digits, radix) = prefixed.unwrap_or((unsigned, if base == 0 { 10 } else { base }));
    if !(2..=36).contains(&radix) || digits.starts_with(['-', '+']) {
        return None;
    }
    i128::from_str_radix(&[sign, &without_underscores(digits, radix)?].concat(), radix).ok()
}

fn too_large() -> Error {
    Error::new("the number is larger than the limit of 127 bits")
}

/// Python's `int()` of a float.
pub(super) fn truncate_to_integer(number: f64) -> Result<i128> {
    if number.abs() < i128::MAX as f64 { Ok(number as i128) } else { Err(too_large()) }
}

fn int(value: &Value, call: &PluginCall) -> Result<Value> {
    let base = u32::try_from(call.size("base", 10)?).unwrap_or(u32::MAX);
    let exact = match value {
        Value::Int(number) => Some(*number),
        other => other.as_str().and_then(|text| parse_integer(text, base)),
    };
    let through_float = || to_float(value).filter(|number| number.is_finite()).map(truncate_to_integer);
    Ok(or_default(exact.map(Ok).or_else(through_float).transpose()?, call, 0))
}

fn abs(value: &Value, _: &PluginCall) -> Result<Value> {
    match value {
        Value::Int(number) => number.checked_abs().map(Value::Int).ok_or_else(too_large),
        Value::Bool(flag) => Ok(i32::from(*flag).into()),
        other => Ok(number(other)?.abs().into()),
    }
}

fn round(value: &Value, call: &PluginCall) -> Result<Value> {
    // A float has no digits outside this range.
    let precision = call.integer("precision")?.unwrap_or(0).clamp(-308, 308) as i32;
    let number = number(value)?;
    let scale = 10f64.powi(precision);
    // Adding zero turns -0.0 into 0.0. Python gives 0.0 too, because its `ceil` and `floor` return an integer.
    Ok(match (call.choice("method", &["common", "ceil", "floor"])?, value) {
        ("ceil", _) => ((number * scale).ceil() / scale + 0.0).into(),
        ("floor", _) => ((number * scale).floor() / scale + 0.0).into(),
        (_, Value::Int(_)) if precision >= 0 => value.clone(),
        (_, Value::Int(_)) => truncate_to_integer(round_half_even(number, precision))?.into(),
        _ => round_half_even(number, precision).into(),
    })
}

pub(super) fn round_half_even(number: f64, precision: i32) -> f64 {
    match usize::try_from(precision) {
        // Formatting rounds the float's exact value, which multiplying would not: the float 2.675 is slightly less than
        // 2.675.
        Ok(digits) => format!("{number:.digits$}").parse().unwrap_or(number),
        Err(_) => (number / 10f64.powi(-precision)).round_ties_even() * 10f64.powi(-precision),
    }
}

/// Python's `+`.
pub(super) fn add(a: Value, b: &Value) -> Result<Value> {
    match (a, b) {
        (Value::Bool(flag), _) => add(i32::from(flag).into(), b),
        (a, Value::Bool(flag)) => add(a, &i32::from(*flag).into()),
        (Value::Int(a), Value::Int(b)) => a.checked_add(*b).map(Value::Int).ok_or_else(too_large),
        (Value::Text(a), _) => Ok([&a, input::text(b)?].concat().into()),
        (Value::List(mut a), _) => {
            std::sync::Arc::make_mut(&mut a).extend_from_slice(input::list(b)?);
            Ok(Value::List(a))
        }
        (a, _) => Ok((number(&a)? + number(b)?).into()),
    }
}

fn sum(value: &Value, call: &PluginCall) -> Result<Value> {
    let start = call.get("start").cloned().unwrap_or(Value::Int(0));
    if start.as_str().is_some() {
        return Err(type_error("a number or a list to start from", &start).hint("use `join` for text"));
    }
    input::items(value)?.iter().try_fold(start, |sum, item| add(sum, input::attribute(item, call.get("attribute"))?))
}

fn require_finite(result: f64) -> Result<Value> {
    if result.is_finite() { Ok(result.into()) } else { Err(Error::new("the result is not a finite number")) }
}

fn root(value: &Value, call: &PluginCall) -> Result<Value> {
    match call.get("base").map_or(Ok(2.0), number)? {
        2.0 => require_finite(number(value)?.sqrt()),
        base => require_finite(number(value)?.powf(1.0 / base)),
    }
}

fn log(value: &Value, call: &PluginCall) -> Result<Value> {
    match call.get("base").map_or(Ok(std::f64::consts::E), number)? {
        10.0 => require_finite(number(value)?.log10()),
        base => require_finite(number(value)?.ln() / base.ln()),
    }
}
