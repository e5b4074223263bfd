//! Writes YAML as SOPS does, byte for byte, because a decrypted file can become a Secret's value and part of its name.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use regex::Regex;

use super::tree::{MERGE_KEY, Node, format_float};
use super::yaml_reader::resolve;
use crate::value::yaml::resolve_as_go;

const DEFAULT_INDENT: usize = 4;
/// The width of `- `.
const ITEM_INDENT: usize = 2;
const MAX_SIMPLE_KEY: usize = 128;
const BASE64_LINE: usize = 70;

pub(super) fn write(document: &Node, indent: Option<usize>) -> String {
    let mut text = String::new();
    let indent = indent.filter(|indent| (2..=9).contains(indent)).unwrap_or(DEFAULT_INDENT);
    write_node(document, Margin { column: 0, indent }, &mut text);
    text
}

fn has_values<'a>(mut nodes: impl Iterator<Item = &'a Node>) -> bool {
    nodes.any(|node| !matches!(node, Node::Comment(_)))
}

fn is_block(node: &Node) -> bool {
    match node {
        Node::List(items) => has_values(items.iter()),
        Node::Map(entries) => has_values(entries.iter().map(|(_, value)| value)),
        _ => false,
    }
}

/// Fills the line up to `column`, unless a `- ` has done so.
fn start_line(column: usize, text: &mut String) {
    if text.is_empty() || text.ends_with('\n') {
        text.push_str(&" ".repeat(column));
    }
}

/// Where the lines of a node start, and the spaces for each level.
#[derive(Clone, Copy)]
struct Margin {
    column: usize,
    indent: usize,
}

impl Margin {
    fn under_key(self) -> Self {
        Self { column: (self.column / self.indent + 1) * self.indent, ..self }
    }

    fn in_item(self) -> Self {
        Self { column: self.column + ITEM_INDENT, ..self }
    }
}

/// Writes the node to the end of its last line.
fn write_node(node: &Node, margin: Margin, text: &mut String) {
    match node {
        Node::List(items) if is_block(node) => {
            for item in items {
                start_line(margin.column, text);
                if !matches!(item, Node::Comment(_)) {
                    text.push_str("- ");
                }
                write_node(item, margin.in_item(), text);
            }
        }
        Node::Map(entries) if is_block(node) => {
            for (key, value) in entries {
                start_line(margin.column, text);
                if matches!(value, Node::Comment(_)) {
                    write_node(value, margin, text);
                } else if key.len() > MAX_SIMPLE_KEY || key.contains(is_break) {
                    text.push_str("? ");
                    write_node(&Node::Text(key.as_str().into()), margin.under_key(), text);
                    start_line(margin.column, text);
                    text.push_str(": ");
                    write_node(value, if is_block(value) { margin.in_item() } else { margin.under_key() }, text);
                } else {
                    text.extend([format_text(key, margin).as_str(), if is_block(value) { ":\n" } else { ": " }]);
                    write_node(value, margin.under_key(), text);
                }
            }
        }
        _ => text.extend([format_scalar(node, margin).as_str(), "\n"]),
    }
}

fn format_scalar(node: &Node, margin: Margin) -> String {
    match node {
        Node::Null => "null".into(),
        Node::Bool(flag) => flag.to_string(),
        Node::Int(number) => number.to_string(),
        Node::Float(number) if number.is_nan() => ".nan".into(),
        Node::Float(number) if number.is_infinite() => number.to_string().replace("inf", ".inf"),
        Node::Float(number) => format_float(*number, -4..6, 3),
        Node::Time(text) => text.clone(),
        Node::Comment(comment) => format!("#{comment}"),
        Node::List(_) => "[]".into(),
        Node::Map(_) => "{}".into(),
        Node::Text(bytes) => {
            std::str::from_utf8(bytes).map_or_else(|_| format_binary(bytes, margin), |text| format_text(text, margin))
        }
    }
}

fn format_binary(bytes: &[u8], margin: Margin) -> String {
    let encoded = BASE64_STANDARD.encode(bytes);
    if encoded.len() < BASE64_LINE {
        return format!("!!binary {encoded}");
    }
    let lines = encoded.as_bytes().chunks(BASE64_LINE).map(String::from_utf8_lossy).join("\n");
    format!("!!binary {}", format_literal(&(lines + "\n"), margin))
}

fn is_break(character: char) -> bool {
    matches!(character, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

fn is_printable(character: char) -> bool {
    matches!(character, '\t' | '\n' | ' '..='~' | '\u{a0}'..='\u{fefe}' | '\u{ff00}'..='\u{fffd}')
}

fn format_text(text: &str, margin: Margin) -> String {
    static BASE_60: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+(\.[0-9_]*)?$").expect("a valid pattern"));
    static SYNTAX: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"^(---|\.\.\.|[ #,\[\]{}&*!|>'"%@`]|[-?]( |$))|:( |$)| #| $"#).expect("a valid pattern")
    });
    // The two separators of Unicode are escaped here. SOPS would break the line at them, which reads as the same text.
    let is_special = |character| !is_printable(character) || (is_break(character) && character != '\n');
    if text == MERGE_KEY {
        format!("!!merge {MERGE_KEY}")
    } else if text.contains(is_special) {
        format_double_quoted(text)
    } else if text.contains('\n') {
        let has_trailing_space = text.ends_with(' ') || text.contains(" \n");
        if has_trailing_space { format_double_quoted(text) } else { format_literal(text, margin) }
    } else if text.contains('\t') || resolve(text).is_some() || resolve_as_go(text).is_some() || BASE_60.is_match(text)
    {
        format_double_quoted(text)
    } else if SYNTAX.is_match(text) {
        format!("'{}'", text.replace('\'', "''"))
    } else {
        text.into()
    }
}

fn format_literal(text: &str, margin: Margin) -> String {
    let body = text.strip_suffix('\n').unwrap_or(text);
    let chomping = if body == text {
        "-"
    } else if body.is_empty() || body.ends_with('\n') {
        "+"
    } else {
        ""
    };
    let indentation = if text.starts_with([' ', '\n']) { margin.indent.to_string() } else { String::new() };
    let mut lines =
        body.split('\n').map(|line| if line.is_empty() { line.into() } else { " ".repeat(margin.column) + line });
    format!("|{indentation}{chomping}\n{}", lines.join("\n"))
}

fn format_double_quoted(text: &str) -> String {
    const NAMED: [(char, char); 14] = [
        ('\0', '0'),
        ('\x07', 'a'),
        ('\x08', 'b'),
        ('\t', 't'),
        ('\n', 'n'),
        ('\x0b', 'v'),
        ('\x0c', 'f'),
        ('\r', 'r'),
        ('\x1b', 'e'),
        ('"', '"'),
        ('\\', '\\'),
        ('\u{85}', 'N'),
        ('\u{2028}', 'L'),
        ('\u{2029}', 'P'),
    ];
    let escape = |character: char| match (NAMED.iter().find(|(named, _)| *named == character), u32::from(character)) {
        (Some((_, name)), _) => format!("\\{name}"),
        _ if is_printable(character) => character.into(),
        (_, code @ ..=0xff) => format!("\\x{code:02X}"),
        (_, code @ ..=0xffff) => format!("\\u{code:04X}"),
        (_, code) => format!("\\U{code:08X}"),
    };
    format!("\"{}\"", text.chars().map(escape).join(""))
}
