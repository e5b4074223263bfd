//! Python's operators.

use std::cmp::Ordering;
use std::sync::Arc;

use super::{JinjaValue, List, SequenceKind, dates, percent_format};
use crate::template::error::{TemplateError, TemplateResult};
use crate::template::limits::{self, Nesting};
use crate::value::{Error, Value};

pub(crate) fn apply_operator(left: &JinjaValue, symbol: &str, right: &JinjaValue) -> TemplateResult {
    let ordered = |accepts: fn(Ordering) -> bool| Ok(compare(left, symbol, right)?.is_some_and(accepts).into());
    match symbol {
        "==" => equal(left, right).map(JinjaValue::from),
        "!=" => equal(left, right).map(|is_equal| (!is_equal).into()),
        "in" => contains(right, left).map(JinjaValue::from),
        "not in" => contains(right, left).map(|is_in| (!is_in).into()),
        "<" => ordered(Ordering::is_lt),
        "<=" => ordered(Ordering::is_le),
        ">" => ordered(Ordering::is_gt),
        ">=" => ordered(Ordering::is_ge),
        "~" => {
            let mut text = String::new();
            left.append_str(&mut text)?;
            right.append_str(&mut text)?;
            Ok(text.into())
        }
        _ => arithmetic(left.require_defined()?, symbol, right.require_defined()?),
    }
}

pub(crate) fn negate(operand: &JinjaValue) -> TemplateResult {
    match operand {
        JinjaValue::Scalar(Value::Float(number)) => Ok((-number).into()),
        JinjaValue::Duration(_) => arithmetic(operand, "*", &(-1_i128).into()),
        _ => Ok(operand
            .as_integer()
            .ok_or_else(|| operand.type_error("a number"))?
            .checked_neg()
            .ok_or_else(overflow_error)?
            .into()),
    }
}

/// Python's `==`, except that a tuple equals a list of the same items, since a filter over plain values turns tuples
/// into lists.
pub(crate) fn equal(left: &JinjaValue, right: &JinjaValue) -> TemplateResult<bool> {
    Ok(match (left.require_defined()?, right.require_defined()?) {
        (JinjaValue::Scalar(Value::Timestamp(a)), JinjaValue::Scalar(Value::Timestamp(b))) => {
            dates::difference(a, b).is_ok_and(|difference| difference.is_zero())
        }
        (JinjaValue::Scalar(a), JinjaValue::Scalar(b)) => {
            compare_numbers(left, right).map_or(a == b, |order| order == Some(Ordering::Equal))
        }
        (JinjaValue::List(a), JinjaValue::List(b)) => a.len() == b.len() && first_difference(a, b)?.is_none(),
        (JinjaValue::Dict(a), JinjaValue::Dict(b)) => {
            let _guard = Nesting::Collections.enter()?;
            if a.len() != b.len() {
                return Ok(false);
            }
            for (key, left_item) in a.entries() {
                if !b.get(&key).map_or(Ok(false), |right_item| equal(&left_item, &right_item))? {
                    return Ok(false);
                }
            }
            true
        }
        (JinjaValue::Duration(a), JinjaValue::Duration(b)) => a == b,
        (JinjaValue::Object(a), JinjaValue::Object(b)) => Arc::ptr_eq(a, b),
        (JinjaValue::Omit, JinjaValue::Omit) | (JinjaValue::LenientUndefined, JinjaValue::LenientUndefined) => true,
        _ => false,
    })
}

fn first_difference(left: &List, right: &List) -> TemplateResult<Option<(JinjaValue, JinjaValue)>> {
    let _guard = Nesting::Collections.enter()?;
    for (left_item, right_item) in left.iter()?.zip(right.iter()?) {
        let is_same =
            matches!((&left_item, &right_item), (JinjaValue::List(a), JinjaValue::List(b)) if Arc::ptr_eq(a, b));
        if !is_same && !equal(&left_item, &right_item)? {
            return Ok(Some((left_item, right_item)));
        }
    }
    Ok(None)
}

/// Returns `None` if an operand is not a number, and `Some(None)` if one is `nan`.
fn compare_numbers(left: &JinjaValue, right: &JinjaValue) -> Option<Option<Ordering>> {
    match (left.as_integer(), right.as_integer()) {
        (Some(a), Some(b)) => Some(Some(a.cmp(&b))),
        _ => Some(left.as_float()?.partial_cmp(&right.as_float()?)),
    }
}

/// Orders two values. Returns `None` if either is `nan`. `symbol` is the operator to name in an error.
pub(super) fn compare(left: &JinjaValue, symbol: &str, right: &JinjaValue) -> TemplateResult<Option<Ordering>> {
    Ok(Some(match (left.require_defined()?, right.require_defined()?) {
        (JinjaValue::Scalar(Value::Text(a)), JinjaValue::Scalar(Value::Text(b))) => a.cmp(b),
        (JinjaValue::Scalar(Value::Timestamp(a)), JinjaValue::Scalar(Value::Timestamp(b))) => {
            dates::difference(a, b)?.signum().cmp(&0)
        }
        (JinjaValue::Duration(a), JinjaValue::Duration(b)) => a.cmp(b),
        (JinjaValue::List(a), JinjaValue::List(b)) => match first_difference(a, b)? {
            Some((left_item, right_item)) => return compare(&left_item, symbol, &right_item),
            None => a.len().cmp(&b.len()),
        },
        _ => return compare_numbers(left, right).ok_or_else(|| operand_type_error(left, symbol, right)),
    }))
}

fn contains(container: &JinjaValue, item: &JinjaValue) -> TemplateResult<bool> {
    match container {
        JinjaValue::Scalar(Value::Text(text)) => Ok(text.contains(
            item.require_defined()?.as_text().ok_or_else(|| operand_type_error(item, "in", container))?.as_str(),
        )),
        JinjaValue::Dict(dict) => Ok(dict.contains(&item.to_key()?)),
        JinjaValue::List(list) => Ok(position(list, item)?.is_some()),
        JinjaValue::LenientUndefined => Ok(false),
        other => Err(other.type_error("text, a list or a mapping after `in`")),
    }
}

pub(super) fn position(list: &List, wanted: &JinjaValue) -> TemplateResult<Option<usize>> {
    if let (SequenceKind::Range { start, step, .. }, Some(number)) = (list.sequence(), wanted.as_integer()) {
        let (distance, step) = (number.saturating_sub(start.into()).max(-i128::MAX), i128::from(step));
        return Ok(usize::try_from(distance / step).ok().filter(|index| distance % step == 0 && *index < list.len()));
    }
    if let Some(text) = wanted.as_text()
        && let Some((Value::List(items), renderer)) = list.unmodified_source()
        && (renderer.is_none() || !super::needs_rendering(&Value::List(items.clone())))
    {
        return Ok(items.iter().position(|item| item.as_text() == Some(text)));
    }
    for (index, item) in list.iter()?.enumerate() {
        if equal(&item, wanted)? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

fn arithmetic(left: &JinjaValue, symbol: &str, right: &JinjaValue) -> TemplateResult {
    if let (Some(a), Some(b)) = (left.as_integer(), right.as_integer())
        && symbol != "/"
        && (symbol != "**" || b >= 0)
    {
        return integer_arithmetic(a, symbol, b).map(JinjaValue::from);
    }
    if let (Some(a), Some(b)) = (left.as_float(), right.as_float()) {
        return float_arithmetic(a, symbol, b).map(JinjaValue::from);
    }
    match (left, symbol, right) {
        (JinjaValue::Scalar(Value::Text(_)), "+", JinjaValue::Scalar(Value::Text(_))) => {
            apply_operator(left, "~", right)
        }
        (JinjaValue::Scalar(Value::Text(format)), "%", values) => percent_format(format, values),
        (JinjaValue::List(a), "+", JinjaValue::List(b)) => {
            limits::check_item_count("the list", a.len().saturating_add(b.len()))?;
            Ok(list_or_tuple_like(a, a.iter()?.chain(b.iter()?).collect()))
        }
        (count, "*", sequence) | (sequence, "*", count)
            if count.as_integer().is_some()
                && matches!(sequence, JinjaValue::List(_) | JinjaValue::Scalar(Value::Text(_))) =>
        {
            repeat(sequence, usize::try_from(count.require_integer()?.max(0)).unwrap_or(usize::MAX))
        }
        _ => dates::arithmetic(left, symbol, right).unwrap_or_else(|| Err(operand_type_error(left, symbol, right))),
    }
}

/// Builds a tuple if `model` is a tuple, and a list otherwise.
fn list_or_tuple_like(model: &List, items: Vec<JinjaValue>) -> JinjaValue {
    List::of(if model.sequence() == SequenceKind::Tuple { SequenceKind::Tuple } else { SequenceKind::List }, items)
}

fn repeat(sequence: &JinjaValue, count: usize) -> TemplateResult {
    if let JinjaValue::List(list) = sequence {
        let length = list.len().saturating_mul(count);
        limits::check_item_count("the repeated list", length)?;
        return Ok(list_or_tuple_like(list, list.items()?.into_iter().cycle().take(length).collect()));
    }
    let text = sequence.require_text()?;
    limits::check_text_size(text.len().saturating_mul(count))?;
    Ok(text.repeat(count).into())
}

fn integer_arithmetic(a: i128, symbol: &str, b: i128) -> TemplateResult<i128> {
    let is_rounded_up = |remainder: i128| remainder != 0 && (remainder < 0) != (b < 0);
    let result = match symbol {
        "+" => a.checked_add(b),
        "-" => a.checked_sub(b),
        "*" => a.checked_mul(b),
        "**" => u32::try_from(b).ok().and_then(|exponent| a.checked_pow(exponent)),
        _ if b == 0 => return Err(division_by_zero()),
        "//" => a.checked_div(b).map(|quotient| quotient - i128::from(is_rounded_up(a % b))),
        _ => a.checked_rem(b).map(|remainder| if is_rounded_up(remainder) { remainder + b } else { remainder }),
    };
    result.ok_or_else(overflow_error)
}

fn float_arithmetic(a: f64, symbol: &str, b: f64) -> TemplateResult<f64> {
    let remainder = || match a % b {
        0.0 => 0.0_f64.copysign(b),
        remainder if (remainder < 0.0) != (b < 0.0) => remainder + b,
        remainder => remainder,
    };
    Ok(match symbol {
        "+" => a + b,
        "-" => a - b,
        "*" => a * b,
        "**" if a == 0.0 && b < 0.0 => return Err(division_by_zero()),
        "**" => Some(a.powf(b))
            .filter(|power| power.is_finite() || !a.is_finite() || !b.is_finite())
            .ok_or_else(|| TemplateError::new("the power is too large, or not a real number"))?,
        _ if b == 0.0 => return Err(division_by_zero()),
        "/" => a / b,
        "//" => ((a - remainder()) / b).round(),
        _ => remainder(),
    })
}

pub(super) fn division_by_zero() -> TemplateError {
    TemplateError::new("division by zero")
}

fn overflow_error() -> TemplateError {
    TemplateError::new("the result is larger than the limit of 128 bits")
}

fn operand_type_error(left: &JinjaValue, symbol: &str, right: &JinjaValue) -> TemplateError {
    let error = Error::new(format!("`{symbol}` does not work on {} and {}", left.kind(), right.kind()));
    let mixes = |text: &JinjaValue, number: &JinjaValue| text.as_text().is_some() && number.as_float().is_some();
    match symbol {
        _ if !mixes(left, right) && !mixes(right, left) => error,
        "in" => error.hint("turn the number into text with `| string`"),
        "+" => error.hint("join text with `~`, or turn it into a number with `| int`"),
        _ => error.hint("turn the text into a number with `| int` or `| float`"),
    }
    .into()
}
