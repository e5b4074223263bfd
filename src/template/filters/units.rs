//! Filters for sizes and lengths of time as people write them.

use super::input::{self, expected, printed};
use super::numbers::{to_float, truncated};
use super::{Call, Filter};
use crate::value::{Error, Result, Value};

pub(super) const FILTERS: &[Filter] = &[
    Filter::new(&["ansible.builtin.human_readable"], &["isbits", "unit"], human_readable),
    Filter::new(&["ansible.builtin.human_to_bytes"], &["default_unit", "isbits"], human_to_bytes),
    Filter::new(&["ansible.builtin.filesizeformat"], &["binary"], filesizeformat),
    Filter::new(&["community.general.to_time_unit"], &["unit", "year", "month"], |value, call| {
        duration(value, call, call.text_or("unit", "ms")?)
    }),
    Filter::new(&["community.general.to_milliseconds"], DAYS, |value, call| duration(value, call, "ms")),
    Filter::new(&["community.general.to_seconds"], DAYS, |value, call| duration(value, call, "s")),
    Filter::new(&["community.general.to_minutes"], DAYS, |value, call| duration(value, call, "m")),
    Filter::new(&["community.general.to_hours"], DAYS, |value, call| duration(value, call, "h")),
    Filter::new(&["community.general.to_days"], DAYS, |value, call| duration(value, call, "d")),
    Filter::new(&["community.general.to_weeks"], DAYS, |value, call| duration(value, call, "w")),
    Filter::new(&["community.general.to_months"], DAYS, |value, call| duration(value, call, "mo")),
    Filter::new(&["community.general.to_years"], DAYS, |value, call| duration(value, call, "y")),
];

const DAYS: &[&str] = &["year", "month"];
const LETTERS: [&str; 9] = ["B", "K", "M", "G", "T", "P", "E", "Z", "Y"];
const PREFIXES: [&str; 9] = ["", "kilo", "mega", "giga", "tera", "peta", "exa", "zetta", "yotta"];

fn power(base: f64, exponent: usize) -> f64 {
    base.powi(exponent as i32)
}

fn human_readable(value: &Value, call: &Call) -> Result<Value> {
    let (size, unit) = (input::number(value)?, call.text("unit")?);
    let fits = |at: &usize| unit.map_or(size >= power(1024.0, *at), |unit| unit.eq_ignore_ascii_case(LETTERS[*at]));
    let (word, letter) = if call.flag("isbits", false) { ("bits", 'b') } else { ("Bytes", 'B') };
    Ok(match (1..LETTERS.len()).rfind(fits) {
        Some(at) => format!("{:.2} {}{letter}", size / power(1024.0, at), LETTERS[at]).into(),
        None => format!("{size:.2} {word}").into(),
    })
}

/// A number, and the unit after it.
fn amount_and_unit(text: &str) -> (Option<f64>, &str) {
    let (amount, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && !"-.".contains(c)).unwrap_or(text.len()));
    (amount.parse().ok(), unit.trim())
}

fn human_to_bytes(value: &Value, call: &Call) -> Result<Value> {
    let text = printed(value);
    let (word, letter) = if call.flag("isbits", false) { ("bit", 'b') } else { ("byte", 'B') };
    let unreadable =
        || Error::new(format!("`{text}` is not a size")).hint(format!("write it like `10M` or `1.5 G{letter}`"));
    let (amount, unit) = amount_and_unit(&text);
    let unit = if unit.is_empty() { call.text_or("default_unit", "B")? } else { unit };
    let is_named = |at: &usize| {
        unit.eq_ignore_ascii_case(LETTERS[*at])
            || (*at > 0 && unit == format!("{}{letter}", LETTERS[*at]))
            || unit.eq_ignore_ascii_case(&[PREFIXES[*at], word].concat())
    };
    let (amount, at) =
        amount.filter(|amount| *amount >= 0.0).zip((0..LETTERS.len()).find(is_named)).ok_or_else(unreadable)?;
    truncated((amount * power(1024.0, at)).round_ties_even()).map(Value::from)
}

fn filesizeformat(value: &Value, call: &Call) -> Result<Value> {
    let size = to_float(value).ok_or_else(|| expected("a number", value))?;
    let (base, suffix) = if call.flag("binary", false) { (1024.0, "iB") } else { (1000.0, "B") };
    Ok(match (1..LETTERS.len()).rfind(|at| size >= power(base, *at)) {
        None if size == 1.0 => "1 Byte".into(),
        None => format!("{} Bytes", truncated(size)?).into(),
        Some(1) if base == 1000.0 => format!("{:.1} kB", size / base).into(),
        Some(at) => format!("{:.1} {}{suffix}", size / power(base, at), LETTERS[at]).into(),
    })
}

fn milliseconds_in(unit: &str, call: &Call) -> Result<f64> {
    const DAY: f64 = 86_400_000.0;
    let days = |name, default| call.get(name).map_or(Ok(default), input::number).map(|days| days * DAY);
    match unit.strip_suffix('s').filter(|singular| singular.len() > 1).unwrap_or(unit) {
        "ms" | "msec" | "msecond" | "millisecond" => Ok(1.0),
        "s" | "sec" | "second" => Ok(1000.0),
        "m" | "min" | "minute" => Ok(60_000.0),
        "h" | "hour" => Ok(3_600_000.0),
        "d" | "day" => Ok(DAY),
        "w" | "week" => Ok(7.0 * DAY),
        "mo" | "month" => days("month", 30.0),
        "y" | "year" => days("year", 365.0),
        _ => Err(Error::new(format!("`{unit}` is not a unit of time"))),
    }
}

fn duration(value: &Value, call: &Call, wanted: &str) -> Result<Value> {
    let mut total = 0.0;
    for part in input::text(value)?.split_whitespace() {
        let (Some(amount), unit) = amount_and_unit(part) else {
            return Err(Error::new(format!("`{part}` is not a length of time, such as `90s`")));
        };
        total += amount * milliseconds_in(unit, call)?;
    }
    Ok(super::numbers::round_half_even(total / milliseconds_in(wanted, call)?, 12).into())
}
