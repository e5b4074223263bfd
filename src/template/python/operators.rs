//! Python's operators.

use std::cmp::Ordering;
use std::sync::Arc;

use super::{List, Live, Sequence, dates, percent};
use crate::template::fault::{Fault, Outcome};
use crate::template::limits::{self, Nesting};
use crate::value::{Error, Value};

pub fn operate(left: &Live, symbol: &str, right: &Live) -> Outcome {
    let ordered = |holds: fn(Ordering) -> bool| Ok(order(left, symbol, right)?.is_some_and(holds).into());
    match symbol {
        "==" => equal(left, right).map(Live::from),
        "!=" => equal(left, right).map(|is_equal| (!is_equal).into()),
        "in" => contains(right, left).map(Live::from),
        "not in" => contains(right, left).map(|is_in| (!is_in).into()),
        "<" => ordered(Ordering::is_lt),
        "<=" => ordered(Ordering::is_le),
        ">" => ordered(Ordering::is_gt),
        ">=" => ordered(Ordering::is_ge),
        "~" => {
            let mut text = String::new();
            left.print(&mut text)?;
            right.print(&mut text)?;
            Ok(text.into())
        }
        _ => arithmetic(left.defined()?, symbol, right.defined()?),
    }
}

pub fn negative(operand: &Live) -> Outcome {
    match operand {
        Live::Scalar(Value::Float(number)) => Ok((-number).into()),
        Live::Duration(_) => arithmetic(operand, "*", &(-1_i128).into()),
        _ => Ok(operand
            .as_integer()
            .ok_or_else(|| operand.is_not("a number"))?
            .checked_neg()
            .ok_or_else(overflow)?
            .into()),
    }
}

/// A tuple equals the list of the same items, since a filter over plain values turns one into the other.
pub fn equal(left: &Live, right: &Live) -> Outcome<bool> {
    Ok(match (left.defined()?, right.defined()?) {
        (Live::Scalar(Value::Timestamp(a)), Live::Scalar(Value::Timestamp(b))) => {
            dates::between(a, b).is_ok_and(|difference| difference.is_zero())
        }
        (Live::Scalar(a), Live::Scalar(b)) => {
            order_numbers(left, right).map_or(a == b, |order| order == Some(Ordering::Equal))
        }
        (Live::List(a), Live::List(b)) => a.len() == b.len() && first_difference(a, b)?.is_none(),
        (Live::Dict(a), Live::Dict(b)) => {
            let _level = Nesting::Collections.enter()?;
            if a.len() != b.len() {
                return Ok(false);
            }
            for (key, ours) in a.entries() {
                if !b.get(&key).map_or(Ok(false), |theirs| equal(&ours, &theirs))? {
                    return Ok(false);
                }
            }
            true
        }
        (Live::Duration(a), Live::Duration(b)) => a == b,
        (Live::Object(a), Live::Object(b)) => Arc::ptr_eq(a, b),
        (Live::Omit, Live::Omit) | (Live::Blank, Live::Blank) => true,
        _ => false,
    })
}

fn first_difference(left: &List, right: &List) -> Outcome<Option<(Live, Live)>> {
    let _level = Nesting::Collections.enter()?;
    for (ours, theirs) in left.iter()?.zip(right.iter()?) {
        let is_same = matches!((&ours, &theirs), (Live::List(a), Live::List(b)) if Arc::ptr_eq(a, b));
        if !is_same && !equal(&ours, &theirs)? {
            return Ok(Some((ours, theirs)));
        }
    }
    Ok(None)
}

fn order_numbers(left: &Live, right: &Live) -> Option<Option<Ordering>> {
    match (left.as_integer(), right.as_integer()) {
        (Some(a), Some(b)) => Some(Some(a.cmp(&b))),
        _ => Some(left.as_float()?.partial_cmp(&right.as_float()?)),
    }
}

/// `None` if either is not a number in the sense of `nan`.
pub(super) fn order(left: &Live, symbol: &str, right: &Live) -> Outcome<Option<Ordering>> {
    Ok(Some(match (left.defined()?, right.defined()?) {
        (Live::Scalar(Value::Text(a)), Live::Scalar(Value::Text(b))) => a.cmp(b),
        (Live::Scalar(Value::Timestamp(a)), Live::Scalar(Value::Timestamp(b))) => {
            dates::between(a, b)?.signum().cmp(&0)
        }
        (Live::Duration(a), Live::Duration(b)) => a.cmp(b),
        (Live::List(a), Live::List(b)) => match first_difference(a, b)? {
            Some((ours, theirs)) => return order(&ours, symbol, &theirs),
            None => a.len().cmp(&b.len()),
        },
        _ => return order_numbers(left, right).ok_or_else(|| mismatch(left, symbol, right)),
    }))
}

fn contains(whole: &Live, part: &Live) -> Outcome<bool> {
    match whole {
        Live::Scalar(Value::Text(text)) => {
            Ok(text.contains(part.defined()?.as_text().ok_or_else(|| mismatch(part, "in", whole))?.as_str()))
        }
        Live::Dict(dict) => Ok(dict.contains(&part.to_key()?)),
        Live::List(list) => Ok(position(list, part)?.is_some()),
        Live::Blank => Ok(false),
        other => Err(other.is_not("text, a list or a mapping after `in`")),
    }
}

pub(super) fn position(list: &List, wanted: &Live) -> Outcome<Option<usize>> {
    if let (Sequence::Range { start, step, .. }, Some(number)) = (list.sequence(), wanted.as_integer()) {
        let (distance, step) = (number.saturating_sub(start.into()).max(-i128::MAX), i128::from(step));
        return Ok(usize::try_from(distance / step).ok().filter(|index| distance % step == 0 && *index < list.len()));
    }
    if let Some(text) = wanted.as_text()
        && let Some((Value::List(items), renderer)) = list.untouched()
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

fn arithmetic(left: &Live, symbol: &str, right: &Live) -> Outcome {
    if let (Some(a), Some(b)) = (left.as_integer(), right.as_integer())
        && symbol != "/"
        && (symbol != "**" || b >= 0)
    {
        return on_integers(a, symbol, b).map(Live::from);
    }
    if let (Some(a), Some(b)) = (left.as_float(), right.as_float()) {
        return on_floats(a, symbol, b).map(Live::from);
    }
    match (left, symbol, right) {
        (Live::Scalar(Value::Text(_)), "+", Live::Scalar(Value::Text(_))) => operate(left, "~", right),
        (Live::Scalar(Value::Text(format)), "%", values) => percent(format, values),
        (Live::List(a), "+", Live::List(b)) => {
            limits::check_items("the list", a.len().saturating_add(b.len()))?;
            Ok(like(a, a.iter()?.chain(b.iter()?).collect()))
        }
        (count, "*", whole) | (whole, "*", count)
            if count.as_integer().is_some() && matches!(whole, Live::List(_) | Live::Scalar(Value::Text(_))) =>
        {
            repeat(whole, usize::try_from(count.integer()?.max(0)).unwrap_or(usize::MAX))
        }
        _ => dates::arithmetic(left, symbol, right).unwrap_or_else(|| Err(mismatch(left, symbol, right))),
    }
}

fn like(model: &List, items: Vec<Live>) -> Live {
    List::of(if model.sequence() == Sequence::Tuple { Sequence::Tuple } else { Sequence::List }, items)
}

fn repeat(whole: &Live, count: usize) -> Outcome {
    if let Live::List(list) = whole {
        let length = list.len().saturating_mul(count);
        limits::check_items("the repeated list", length)?;
        return Ok(like(list, list.items()?.into_iter().cycle().take(length).collect()));
    }
    let text = whole.text()?;
    limits::check_text(text.len().saturating_mul(count))?;
    Ok(text.repeat(count).into())
}

fn on_integers(a: i128, symbol: &str, b: i128) -> Outcome<i128> {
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
    result.ok_or_else(overflow)
}

fn on_floats(a: f64, symbol: &str, b: f64) -> Outcome<f64> {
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
            .ok_or_else(|| Fault::new("the power is too large, or not a real number"))?,
        _ if b == 0.0 => return Err(division_by_zero()),
        "/" => a / b,
        "//" => ((a - remainder()) / b).round(),
        _ => remainder(),
    })
}

pub(super) fn division_by_zero() -> Fault {
    Fault::new("division by zero")
}

fn overflow() -> Fault {
    Fault::new("the result is larger than the limit of 128 bits")
}

fn mismatch(left: &Live, symbol: &str, right: &Live) -> Fault {
    let error = Error::new(format!("`{symbol}` does not work on {} and {}", left.kind(), right.kind()));
    let mixes = |text: &Live, number: &Live| text.as_text().is_some() && number.as_float().is_some();
    match symbol {
        _ if !mixes(left, right) && !mixes(right, left) => error,
        "in" => error.hint("turn the number into text with `| string`"),
        "+" => error.hint("join text with `~`, or turn it into a number with `| int`"),
        _ => error.hint("turn the text into a number with `| int` or `| float`"),
    }
    .into()
}
