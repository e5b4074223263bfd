//! Chooses the style of a YAML scalar, and writes the scalar with its lines folded.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Emitter, Quoting};
use crate::value::Value;
use crate::value::yaml::kubectl::resolve_untagged;
use crate::value::yaml::scalar::resolve_plain;

const MAX_SIMPLE_KEY_LENGTH: usize = 128;
/// The number of bytes that are encoded on one line of base64.
const BYTES_PER_BASE64_LINE: usize = 57;

/// A scalar that is about to be written.
pub(super) struct Scalar<'a> {
    text: Cow<'a, str>,
    tag: &'static str,
    preferred_quoting: Quoting,
    is_for_reading: bool,
}

impl<'a> Scalar<'a> {
    pub(super) fn new(value: &'a Value, quoting: Quoting) -> Self {
        let (tag, text): (_, Cow<str>) = match value {
            Value::Text(text) => ("!!str", text.as_str().into()),
            Value::Null => ("!!null", "null".into()),
            Value::Bool(flag) => ("!!bool", flag.to_string().into()),
            Value::Float(number) => ("!!float", float_text(*number).into()),
            Value::Timestamp(timestamp) => ("!!timestamp", timestamp.to_string().into()),
            Value::Encrypted(encrypted) => ("!vault", encrypted.envelope().into()),
            Value::Bytes(bytes) => (
                "!!binary",
                bytes.chunks(BYTES_PER_BASE64_LINE).map(|line| BASE64_STANDARD.encode(line) + "\n").collect(),
            ),
            integer => ("!!int", integer.to_string().into()),
        };
        let preferred_quoting = match quoting {
            _ if matches!(value, Value::Bytes(_) | Value::Encrypted(_)) => Quoting::Literal,
            Quoting::Readable | Quoting::Kustomize if text.contains('\n') => Quoting::Literal,
            Quoting::Kustomize if tag == "!!str" && resolve_untagged(&text).is_some() => Quoting::Double,
            Quoting::Readable | Quoting::Kustomize => Quoting::Plain,
            other => other,
        };
        Self { text, tag, preferred_quoting, is_for_reading: quoting == Quoting::Readable }
    }

    pub(super) fn fits_a_simple_key(&self) -> bool {
        self.text.len() <= MAX_SIMPLE_KEY_LENGTH && !self.text.contains(is_line_break)
    }

    /// Whether the scalar would be read back as the same type if it were written without quotes.
    fn keeps_its_type(&self) -> bool {
        self.tag != "!!str" || !(matches!(&*self.text, "=" | "<<") || resolve_plain(&self.text).is_some())
    }

    fn has_pair(&self, is_pair: impl Fn(char, char) -> bool) -> bool {
        self.text.chars().zip(self.text.chars().skip(1)).any(|(a, b)| is_pair(a, b))
    }

    fn needs_escapes(&self) -> bool {
        !self.text.chars().all(is_printable) || self.has_pair(|a, b| a == ' ' && is_line_break(b))
    }

    fn may_be_plain(&self, in_flow: bool) -> bool {
        let text = &*self.text;
        let looks_like_syntax = text.starts_with(|c| " #,[]{}&*!|>'\"%@`".contains(c))
            || ["---", "...", "- ", "? "].iter().any(|start| text.starts_with(start))
            || matches!(text, "" | "-" | "?")
            || text.ends_with([' ', ':'])
            || text.contains(": ")
            || text.contains(" #")
            || (in_flow && text.contains([',', '?', '[', ']', '{', '}', ':']));
        !looks_like_syntax && !text.contains(is_line_break) && !self.needs_escapes() && self.keeps_its_type()
    }

    fn may_be_single_quoted(&self) -> bool {
        !self.needs_escapes() && !self.has_pair(|a, b| is_line_break(a) && b == ' ')
    }

    fn may_be_a_block(&self) -> bool {
        if self.is_for_reading {
            let is_legible = |c| (is_printable(c) && !is_line_break(c)) || matches!(c, '\n' | '\t' | '\u{10000}'..);
            return self.text.chars().all(is_legible) && !self.text.trim().is_empty() && !self.text.starts_with('\t');
        }
        !self.text.is_empty() && !self.text.ends_with(' ') && !self.needs_escapes()
    }
}

impl Emitter {
    pub(super) fn write_scalar(&mut self, scalar: &Scalar, is_key: bool) {
        let chosen = match scalar.preferred_quoting {
            _ if self.style.canonical => Quoting::Double,
            Quoting::Plain if scalar.may_be_plain(self.in_flow) => Quoting::Plain,
            Quoting::Plain | Quoting::Single if scalar.may_be_single_quoted() => Quoting::Single,
            Quoting::Literal | Quoting::Folded if !self.in_flow && !is_key && scalar.may_be_a_block() => {
                scalar.preferred_quoting
            }
            _ => Quoting::Double,
        };
        if self.style.canonical || matches!(scalar.tag, "!!binary" | "!vault") {
            self.write_token(scalar.tag);
        } else if scalar.tag != "!!str" && chosen != Quoting::Plain {
            self.write_token("!");
        }
        let outer = self.increase_indent();
        let text = &*scalar.text;
        let width = if is_key { usize::MAX } else { self.style.width };
        match chosen {
            Quoting::Single => self.write_plain_or_single_quoted(&text.replace('\'', "''"), "'", width),
            Quoting::Double => self.write_double_quoted(text, width),
            Quoting::Literal | Quoting::Folded => self.write_block_scalar(text, chosen),
            Quoting::Plain | Quoting::Readable | Quoting::Kustomize => {
                self.write_plain_or_single_quoted(text, "", width);
            }
        }
        self.current_indent = outer;
    }

    /// Writes a plain or single-quoted scalar. In those styles, a blank line stands for a line break.
    fn write_plain_or_single_quoted(&mut self, text: &str, quote: &str, width: usize) {
        self.write_token(quote);
        for (before, c, after) in with_neighbours(text) {
            let between_words = [before, after].iter().all(|side| side.is_some_and(|side| side != ' '));
            let after_break = before.is_some_and(is_line_break);
            if c == ' ' && between_words && self.column > width {
                self.write_indent();
            } else if is_line_break(c) {
                if c == '\n' && !after_break {
                    self.write_line_break('\n');
                }
                self.write_line_break(c);
            } else {
                if after_break {
                    self.write_indent();
                }
                self.write_char(c);
            }
        }
        if text.ends_with(is_line_break) {
            self.write_indent();
        }
        self.write(quote);
    }

    fn write_double_quoted(&mut self, text: &str, width: usize) {
        self.write_token("\"");
        for (before, c, after) in with_neighbours(text) {
            if c == ' ' && before.is_some_and(|before| before != ' ') && after.is_some() && self.column > width {
                self.write_indent();
                if after == Some(' ') {
                    self.write_char('\\');
                }
            } else if !is_printable(c) || is_line_break(c) || matches!(c, '"' | '\\') {
                self.write(&escape(c));
            } else {
                self.write_char(c);
            }
        }
        self.write_char('"');
    }

    fn write_block_scalar(&mut self, text: &str, quoting: Quoting) {
        let folded = quoting == Quoting::Folded;
        self.write_token(if folded { ">" } else { "|" });
        if text.starts_with(|c| c == ' ' || is_line_break(c)) {
            self.write(&self.style.indent.to_string());
        }
        let body = text.strip_suffix(is_line_break);
        self.is_open_ended = body.is_some_and(|body| body.is_empty() || body.ends_with(is_line_break));
        self.write(if self.is_open_ended { "+" } else { body.map_or("-", |_| "") });
        self.write_line_break('\n');
        let mut rest = text;
        let mut line_is_indented = true;
        for (before, c, after) in with_neighbours(text) {
            rest = &rest[c.len_utf8()..];
            let starts_line = before.is_none_or(is_line_break);
            if is_line_break(c) {
                let text_follows = || rest.trim_start_matches(is_line_break).starts_with(|next| next != ' ');
                if folded && c == '\n' && !starts_line && !line_is_indented && text_follows() {
                    self.write_line_break('\n');
                }
                self.write_line_break(c);
            } else if starts_line {
                self.write_indent();
                self.write_char(c);
                line_is_indented = c == ' ';
            } else if folded && !line_is_indented && c == ' ' && after != Some(' ') && self.column > self.style.width {
                self.write_indent();
            } else {
                self.write_char(c);
            }
        }
    }
}

/// Yields each character with the characters before and after it.
fn with_neighbours(text: &str) -> impl Iterator<Item = (Option<char>, char, Option<char>)> {
    let mut before = None;
    let mut chars = text.chars().peekable();
    std::iter::from_fn(move || chars.next().map(|c| (before.replace(c), c, chars.peek().copied())))
}

fn is_line_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// Whether a character can be written without an escape. The Unicode line and paragraph separators cannot, because
/// readers of YAML 1.1 and 1.2 disagree on whether they end a line.
fn is_printable(c: char) -> bool {
    matches!(c, '\n' | ' '..='~' | '\u{a0}'..='\u{fffd}') && !matches!(c, '\u{feff}' | '\u{2028}' | '\u{2029}')
}

fn escape(c: char) -> String {
    let named = "\0\x07\x08\t\n\x0b\x0c\r\x1b\"\\\u{85}\u{2028}\u{2029}".chars().zip("0abtnvfre\"\\NLP".chars());
    match (named.into_iter().find(|(raw, _)| *raw == c), u32::from(c)) {
        (Some((_, letter)), _) => format!("\\{letter}"),
        (None, code @ ..=0xff) => format!("\\x{code:02X}"),
        (None, code @ ..=0xffff) => format!("\\u{code:04X}"),
        (None, code) => format!("\\U{code:08X}"),
    }
}

/// Formats a float. An exponent form gets a `.0`, because YAML 1.1 reads a number as a float only if it has a dot.
fn float_text(number: f64) -> String {
    let text = Value::Float(number).to_string();
    match text.as_str() {
        "nan" | "inf" => format!(".{text}"),
        "-inf" => "-.inf".to_owned(),
        _ if text.contains('.') => text,
        _ => text.replacen('e', ".0e", 1),
    }
}
