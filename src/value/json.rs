//! JSON text as Python's `json` module writes it.

use std::cmp::Ordering;

use super::{Map, Value};

/// The arguments of Python's `json.dumps`.
#[derive(Clone, Debug, Default)]
pub struct Style {
    pub indent: Option<usize>,
    pub sort_keys: bool,
    pub ensure_ascii: bool,
    /// Between items and after keys. By default `, ` (`,` when indented) and `: `.
    pub separators: Option<(String, String)>,
}

pub fn dump(value: &Value, style: &Style) -> String {
    let (after_item, after_key) = match &style.separators {
        Some((after_item, after_key)) => (after_item.as_str(), after_key.as_str()),
        None => (if style.indent.is_some() { "," } else { ", " }, ": "),
    };
    let mut writer = Writer { style, after_item, after_key, depth: 0, out: String::new() };
    writer.value(value);
    writer.out
}

struct Writer<'a> {
    style: &'a Style,
    after_item: &'a str,
    after_key: &'a str,
    depth: usize,
    out: String,
}

impl Writer<'_> {
    fn value(&mut self, value: &Value) {
        match value {
            Value::Text(text) => self.text(text),
            Value::List(items) => self.collection(['[', ']'], items, Self::value),
            Value::Map(map) => self.object(map),
            Value::Bytes(_) | Value::Timestamp(_) | Value::Encrypted(_) => self.value(&value.to_json().into()),
            bare => self.out += &bare_word(bare),
        }
    }

    fn object(&mut self, map: &Map) {
        let mut entries: Vec<_> = map.iter().collect();
        if self.style.sort_keys {
            entries.sort_by(|(a, _), (b, _)| key_order(a, b));
        }
        self.collection(['{', '}'], &entries, |writer, (key, value)| {
            match key {
                Value::Text(text) => writer.text(text),
                Value::Timestamp(timestamp) => writer.text(&timestamp.iso('T')),
                other => writer.text(&bare_word(other)),
            }
            writer.out += writer.after_key;
            writer.value(value);
        });
    }

    fn collection<T>(&mut self, [open, close]: [char; 2], items: &[T], write: impl Fn(&mut Self, &T)) {
        self.out.push(open);
        self.depth += 1;
        for (at, item) in items.iter().enumerate() {
            if at > 0 {
                self.out += self.after_item;
            }
            self.new_line();
            write(self, item);
        }
        self.depth -= 1;
        if !items.is_empty() {
            self.new_line();
        }
        self.out.push(close);
    }

    fn new_line(&mut self) {
        if let Some(indent) = self.style.indent {
            self.out.push('\n');
            self.out.extend(std::iter::repeat_n(' ', indent * self.depth));
        }
    }

    fn text(&mut self, text: &str) {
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

fn bare_word(value: &Value) -> String {
    match value {
        Value::Float(number) if number.is_nan() => "NaN".to_owned(),
        Value::Float(f64::INFINITY) => "Infinity".to_owned(),
        Value::Float(f64::NEG_INFINITY) => "-Infinity".to_owned(),
        other => other.to_json_key(),
    }
}

/// Numbers by their size, then the rest by their text. Python refuses to sort such a mixture.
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
    use super::{Style, dump};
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
        assert_eq!(dump(&value, &Style::default()), expected);
    }

    #[test]
    fn ascii_output_uses_surrogate_pairs() {
        let style = Style { ensure_ascii: true, ..Style::default() };
        assert_eq!(dump(&"é\u{7f}🚀/".into(), &style), r#""\u00e9\u007f\ud83d\ude80/""#);
    }

    #[test]
    fn indents_and_sorts_numbers_by_size() {
        let value = map! { 10 => Map::new(), 9 => vec![1, 2] }.into();
        let style = Style { indent: Some(1), sort_keys: true, ..Style::default() };
        assert_eq!(dump(&value, &style), "{\n \"9\": [\n  1,\n  2\n ],\n \"10\": {}\n}");
        let tight = Style { separators: Some((",".into(), ":".into())), ..Style::default() };
        assert_eq!(dump(&value, &tight), r#"{"10":{},"9":[1,2]}"#);
    }
}
