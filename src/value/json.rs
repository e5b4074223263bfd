//! Writing JSON text as Python's `json` module does.

use std::cmp::Ordering;

use super::{Map, Value};

/// The arguments of Python's `json.dumps`.
#[derive(Clone, Debug, Default)]
pub(crate) struct JsonStyle {
    pub indent: Option<usize>,
    pub sort_keys: bool,
    pub ensure_ascii: bool,
    /// The separators between items and after keys. The defaults are `, ` (`,` when indented) and `: `.
    pub separators: Option<(String, String)>,
}

pub(crate) fn dump(value: &Value, style: &JsonStyle) -> String {
    let (item_separator, key_separator) = match &style.separators {
        Some((item, key)) => (item.as_str(), key.as_str()),
        None => (if style.indent.is_some() { "," } else { ", " }, ": "),
    };
    let mut writer = JsonWriter { style, item_separator, key_separator, depth: 0, out: String::new() };
    writer.write_value(value);
    writer.out
}

struct JsonWriter<'a> {
    style: &'a JsonStyle,
    item_separator: &'a str,
    key_separator: &'a str,
    depth: usize,
    out: String,
}

impl JsonWriter<'_> {
    fn write_value(&mut self, value: &Value) {
        match value {
            Value::Text(text) => self.write_string(text),
            Value::List(items) => self.write_collection(['[', ']'], items, Self::write_value),
            Value::Map(map) => self.write_object(map),
            Value::Bytes(_) | Value::Timestamp(_) | Value::Encrypted(_) => self.write_value(&value.to_json().into()),
            scalar => self.out += &unquoted_scalar(scalar),
        }
    }

    fn write_object(&mut self, map: &Map) {
        let mut entries: Vec<_> = map.iter().collect();
        if self.style.sort_keys {
            entries.sort_by(|(a, _), (b, _)| key_order(a, b));
        }
        self.write_collection(['{', '}'], &entries, |writer, (key, value)| {
            match key {
                Value::Text(text) => writer.write_string(text),
                Value::Timestamp(timestamp) => writer.write_string(&timestamp.to_iso('T')),
                other => writer.write_string(&unquoted_scalar(other)),
            }
            writer.out += writer.key_separator;
            writer.write_value(value);
        });
    }

    fn write_collection<T>(&mut self, [open, close]: [char; 2], items: &[T], write: impl Fn(&mut Self, &T)) {
        self.out.push(open);
        self.depth += 1;
        for (index, item) in items.iter().enumerate() {
            if index > 0 {
                self.out += self.item_separator;
            }
            self.write_newline();
            write(self, item);
        }
        self.depth -= 1;
        if !items.is_empty() {
            self.write_newline();
        }
        self.out.push(close);
    }

    fn write_newline(&mut self) {
        if let Some(indent) = self.style.indent {
            self.out.push('\n');
            self.out.extend(std::iter::repeat_n(' ', indent * self.depth));
        }
    }

    fn write_string(&mut self, text: &str) {
        let quoted = serde_json::Value::from(text).to_string();
        for c in quoted.chars() {
            if self.style.ensure_ascii && c > '~' {
                self.out.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
            } else {
                self.out.push(c);
            }
        }
    }
}

/// The JSON text of null, a boolean or a number, with Python's spellings of NaN and infinity.
fn unquoted_scalar(value: &Value) -> String {
    match value {
        Value::Float(number) if number.is_nan() => "NaN".to_owned(),
        Value::Float(f64::INFINITY) => "Infinity".to_owned(),
        Value::Float(f64::NEG_INFINITY) => "-Infinity".to_owned(),
        other => other.to_json_key(),
    }
}

/// Sorts numbers by value, followed by all other keys by their text. Python itself refuses to sort mixed keys.
fn key_order(a: &Value, b: &Value) -> Ordering {
    let number = |key: &Value| key.as_float().or(key.as_bool().map(f64::from));
    match (number(a), number(b), a.as_str().zip(b.as_str())) {
        (_, _, Some((a, b))) => a.cmp(b),
        (Some(a), Some(b), _) => a.total_cmp(&b),
        (None, None, _) => a.to_string().cmp(&b.to_string()),
        (a, b, _) => b.is_some().cmp(&a.is_some()),
    }
}

#[cfg(test)]
mod tests {
    use super::{JsonStyle, dump};
    use crate::map;
    use crate::value::{Map, Value};

    #[test]
    fn scalars_and_keys_are_written_as_python_does() {
        let floats = vec![1.0, 1e20, f64::NAN, f64::NEG_INFINITY];
        let value = map! { 1 => floats, true => Value::Null, 1.5 => i128::MAX, Value::Null => "é\n\u{1}" }.into();
        let expected = format!(
            r#"{{"1": [1.0, 1e+20, NaN, -Infinity], "true": null, "1.5": {}, "null": "é\n\u0001"}}"#,
            i128::MAX
        );
        assert_eq!(dump(&value, &JsonStyle::default()), expected);
    }

    #[test]
    fn ascii_output_uses_surrogate_pairs() {
        let style = JsonStyle { ensure_ascii: true, ..JsonStyle::default() };
        assert_eq!(dump(&"é\u{7f}🚀/".into(), &style), r#""\u00e9\u007f\ud83d\ude80/""#);
    }

    #[test]
    fn indents_and_sorts_numbers_by_size() {
        let value = map! { 10 => Map::new(), 9 => vec![1, 2] }.into();
        let style = JsonStyle { indent: Some(1), sort_keys: true, ..JsonStyle::default() };
        assert_eq!(dump(&value, &style), "{\n \"9\": [\n  1,\n  2\n ],\n \"10\": {}\n}");
        let compact = JsonStyle { separators: Some((",".into(), ":".into())), ..JsonStyle::default() };
        assert_eq!(dump(&value, &compact), r#"{"10":{},"9":[1,2]}"#);
    }
}
