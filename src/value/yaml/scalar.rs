//! Resolves scalars to the types that YAML 1.1 gives them.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::civil::{Date, Time};
use jiff::tz::Offset;
use regex::Regex;

use crate::value::{Timestamp, Value};

/// Compiles a pattern that must match the whole text. Whitespace in the pattern is ignored.
fn anchored_regex(pattern: &str) -> Regex {
    Regex::new(&format!("^(?x:{pattern})$")).expect("the pattern is valid")
}

static INTEGER: LazyLock<Regex> = LazyLock::new(|| {
    anchored_regex("[-+]? (?: 0b[01_]+ | 0x[0-9a-fA-F_]+ | 0[0-7_]* | [1-9][0-9_]* (?: :[0-5]?[0-9] )* )")
});

static FLOAT: LazyLock<Regex> = LazyLock::new(|| {
    anchored_regex(
        r"(?: [-+]?[0-9][0-9_]*\.[0-9_]* | \.[0-9][0-9_]* ) (?: [eE][-+][0-9]+ )?
        | [-+]?[0-9][0-9_]* (?: :[0-5]?[0-9] )+ \.[0-9_]*
        | [-+]?\.(?: inf|Inf|INF ) | \.(?: nan|NaN|NAN )",
    )
});

static TIMESTAMP: LazyLock<Regex> = LazyLock::new(|| {
    anchored_regex(
        r"(?<year>[0-9]{4}) - (?<month>[0-9]{1,2}) - (?<day>[0-9]{1,2})
        (?: (?: [Tt] | [\ \t]+ ) (?<hour>[0-9]{1,2}) : (?<minute>[0-9]{2}) : (?<second>[0-9]{2})
            (?: \. (?<fraction>[0-9]*) )?
            (?: [\ \t]* (?<zone> Z | [-+] (?<hours>[0-9]{1,2}) (?: : (?<minutes>[0-9]{2}) )? ) )?
        )?",
    )
});

/// Resolves an unquoted scalar to null, a boolean, a number or a date. Returns `None` if the scalar is text.
///
/// A scalar that only looks like a number or a date, such as `2024-13-45` or a number beyond 128 bits, stays text.
pub fn resolve_plain(text: &str) -> Option<Value> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Some(true.into()),
        "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => Some(false.into()),
        _ if !text.starts_with(|c| matches!(c, '0'..='9' | '-' | '+' | '.')) => None,
        _ if INTEGER.is_match(text) => parse_integer(text),
        _ if FLOAT.is_match(text) => parse_float(text),
        // A date without a time needs two digits for its month and its day.
        _ if text.len() >= "2000-01-01".len() => parse_timestamp(text),
        _ => None,
    }
}

/// Resolves an unquoted scalar of valid JSON: a number, `true`, `false` or `null`.
pub(super) fn resolve_json(text: &str) -> Option<Value> {
    match text {
        "true" | "false" | "null" => resolve_plain(text),
        _ if text.contains(['.', 'e', 'E']) => text.parse().ok().map(Value::Float),
        _ => text.parse().ok().map(Value::Int),
    }
}

/// Parses a scalar as one type. Returns `None` if the scalar is not of that type.
pub(super) type ScalarParser = fn(&str) -> Option<Value>;

/// Returns the parser for the tag `!!name`.
pub(super) fn parser_for_tag(name: &str) -> Option<ScalarParser> {
    Some(match name {
        "null" => |_| Some(Value::Null),
        "bool" => |text| resolve_plain(&text.to_lowercase()).filter(|value| value.as_bool().is_some()),
        "int" => parse_integer,
        "float" => parse_float,
        "timestamp" => parse_timestamp,
        "binary" => |text| {
            let bytes = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).ok()?;
            Some(Value::from_bytes(bytes))
        },
        _ => return None,
    })
}

/// Returns whether a number is negative, and its digits without underscores.
fn sign_and_digits(text: &str) -> (bool, String) {
    (text.starts_with('-'), text.strip_prefix(['-', '+']).unwrap_or(text).replace('_', ""))
}

fn parse_integer(text: &str) -> Option<Value> {
    let (negative, digits) = sign_and_digits(text);
    let magnitude = match digits.split_at_checked(2) {
        Some(("0b", digits)) => u128::from_str_radix(digits, 2).ok()?,
        Some(("0x", digits)) => u128::from_str_radix(digits, 16).ok()?,
        _ if digits.starts_with('0') => u128::from_str_radix(&digits, 8).ok()?,
        _ => digits.split(':').try_fold(0u128, |sum, part| sum.checked_mul(60)?.checked_add(part.parse().ok()?))?,
    };
    if negative { 0i128.checked_sub_unsigned(magnitude) } else { magnitude.try_into().ok() }.map(Value::Int)
}

fn parse_float(text: &str) -> Option<Value> {
    let (negative, digits) = sign_and_digits(text);
    let magnitude = match digits.to_lowercase().as_str() {
        ".inf" => f64::INFINITY,
        ".nan" => f64::NAN,
        digits => digits.split(':').try_fold(0.0, |sum, part| Some(sum * 60.0 + part.parse::<f64>().ok()?))?,
    };
    Some(Value::Float(if negative { -magnitude } else { magnitude }))
}

fn parse_timestamp(text: &str) -> Option<Value> {
    let parts = TIMESTAMP.captures(text)?;
    let part = |name| parts.name(name).map(|found| found.as_str());
    let number = |name| part(name).and_then(|digits| digits.parse::<i8>().ok()).unwrap_or(0);
    let year = part("year")?.parse().ok().filter(|year| *year > 0)?;
    let date = Date::new(year, number("month"), number("day")).ok()?;
    let micros: i32 = format!("{:0<6.6}", part("fraction").unwrap_or_default()).parse().ok()?;
    let time = part("hour").map(|_| Time::new(number("hour"), number("minute"), number("second"), micros * 1000));
    let seconds = i32::from(number("hours")) * 3600 + i32::from(number("minutes")) * 60;
    let offset = part("zone").map(|zone| Offset::from_seconds(if zone.starts_with('-') { -seconds } else { seconds }));
    Some(Timestamp { date, time: time.transpose().ok()?, offset: offset.transpose().ok()? }.into())
}

#[cfg(test)]
mod tests {
    use super::resolve_plain;

    fn resolve_each(words: &str) -> String {
        let resolve = |word| resolve_plain(word).map_or("text".to_owned(), |value| value.to_string());
        words.split(',').map(resolve).collect::<Vec<_>>().join(",")
    }

    #[test]
    fn numbers_follow_yaml_1_1() {
        assert_eq!(resolve_each("0,-7,+3,0644,0x1F,-0b101,1_000,0_,22:22"), "0,-7,3,420,31,-5,1000,0,1342");
        assert_eq!(resolve_each("1.10,1.,.5,1.5e+3,1_0.5,1:30.5,-.inf,.NaN"), "1.1,1.0,0.5,1500.0,10.5,90.5,-inf,nan");
    }

    #[test]
    fn dates_keep_their_zone_and_microseconds() {
        assert_eq!(
            resolve_each("2024-03-01,2024-3-1T1:15:00Z,2001-12-14 21:59:43.1234567 -5"),
            "2024-03-01,2024-03-01 01:15:00+00:00,2001-12-14 21:59:43.123456-05:00"
        );
    }

    #[test]
    fn lookalikes_stay_text() {
        let huge = "9".repeat(40);
        for text in ["y", "tRUE", "089", "0o7", "1e3", "1.5e3", "-.5", "8080:80", "02:00", "0x_", "=", &huge] {
            assert_eq!(resolve_plain(text), None, "{text}");
        }
        assert_eq!(resolve_each("2024-3-1,2024-13-45,2024-01-01 25:00:00"), "text,text,text");
    }
}
