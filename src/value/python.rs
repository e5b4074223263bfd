//! Values as Python prints them, which is how they appear in rendered text.

use std::fmt::{self, Display, Formatter, Write};

use super::Value;

impl Display for Value {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Timestamp(timestamp) => timestamp.fmt(f),
            Self::Bytes(bytes) => f.write_str(&String::from_utf8_lossy(bytes)),
            other => other.repr().fmt(f),
        }
    }
}

impl Value {
    /// Python's `repr()`.
    pub fn repr(&self) -> impl Display + '_ {
        Repr(self)
    }
}

struct Repr<'a>(&'a Value);

impl Display for Repr<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let separator = |index| if index == 0 { "" } else { ", " };
        match self.0 {
            Value::Null => f.write_str("None"),
            Value::Bool(flag) => f.write_str(if *flag { "True" } else { "False" }),
            Value::Int(number) => write!(f, "{number}"),
            Value::Float(number) => write_float(f, *number),
            Value::Text(text) => write_quoted(f, text),
            Value::Bytes(bytes) => write!(f, "b'{}'", bytes.escape_ascii()),
            Value::Timestamp(timestamp) => write_timestamp(f, timestamp),
            Value::Encrypted(encrypted) => write_quoted(f, encrypted.envelope()),
            Value::List(items) => {
                f.write_char('[')?;
                for (index, item) in items.iter().enumerate() {
                    write!(f, "{}{}", separator(index), item.repr())?;
                }
                f.write_char(']')
            }
            Value::Map(map) => {
                f.write_char('{')?;
                for (index, (key, value)) in map.iter().enumerate() {
                    write!(f, "{}{}: {}", separator(index), key.repr(), value.repr())?;
                }
                f.write_char('}')
            }
        }
    }
}

fn write_float(f: &mut Formatter, number: f64) -> fmt::Result {
    if number.is_nan() {
        return f.write_str("nan");
    }
    // Rust switches to an exponent at the same sizes as Python, but writes it without sign and padding.
    let text = format!("{number:?}");
    match text.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) => write!(f, "{digits}e{exponent:+03}"),
        None => f.write_str(&text),
    }
}

fn write_quoted(f: &mut Formatter, text: &str) -> fmt::Result {
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    f.write_char(quote)?;
    for c in text.chars() {
        let is_invisible = c.is_control() || (c.is_whitespace() && c != ' ');
        match c {
            '\n' => f.write_str("\\n")?,
            '\r' => f.write_str("\\r")?,
            '\t' => f.write_str("\\t")?,
            _ if c == quote || c == '\\' => write!(f, "\\{c}")?,
            '\0'..='\u{ff}' if is_invisible || c == '\u{ad}' => write!(f, "\\x{:02x}", u32::from(c))?,
            _ if is_invisible || matches!(c, '\u{200b}'..='\u{200f}' | '\u{feff}') => {
                write!(f, "\\u{:04x}", u32::from(c))?;
            }
            _ => f.write_char(c)?,
        }
    }
    f.write_char(quote)
}

/// Writes Python's `repr()` of a date or time, such as `datetime.date(2024, 3, 1)`.
fn write_timestamp(f: &mut Formatter, timestamp: &super::Timestamp) -> fmt::Result {
    let date = format!("{}, {}, {}", timestamp.date.year(), timestamp.date.month(), timestamp.date.day());
    let Some(time) = timestamp.time else { return write!(f, "datetime.date({date})") };
    write!(f, "datetime.datetime({date}, {}, {}", time.hour(), time.minute())?;
    match (time.second(), time.subsec_nanosecond() / 1000) {
        (0, 0) => {}
        (seconds, 0) => write!(f, ", {seconds}")?,
        (seconds, micros) => write!(f, ", {seconds}, {micros}")?,
    }
    match timestamp.offset.map(|offset| offset.seconds()) {
        None => f.write_char(')'),
        Some(0) => f.write_str(", tzinfo=datetime.timezone.utc)"),
        Some(seconds) => write!(f, ", tzinfo=datetime.timezone(datetime.timedelta(seconds={seconds})))"),
    }
}

#[cfg(test)]
mod tests {
    use crate::map;
    use crate::value::Value;

    #[test]
    fn floats_switch_to_an_exponent_where_python_does() {
        let printed = [1.0, 0.0001, 0.00001, 1e15, 1e16, 1.5e300, f64::INFINITY].map(|n| Value::from(n).to_string());
        assert_eq!(printed, ["1.0", "0.0001", "1e-05", "1000000000000000.0", "1e+16", "1.5e+300", "inf"]);
    }

    #[test]
    fn text_is_quoted_only_inside_collections() {
        assert_eq!(Value::from("it's").to_string(), "it's");
        let nested = map! { 1 => vec!["it's", "a\n\"b'"], "on" => true, "none" => Value::Null };
        assert_eq!(Value::from(nested).to_string(), r#"{1: ["it's", 'a\n"b\''], 'on': True, 'none': None}"#);
    }
}
