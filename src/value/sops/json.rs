//! JSON as SOPS reads and writes it.

use serde_json::Value as Json;

use super::tree::{Node, format_float};
use crate::value::{Error, Result};

pub(super) fn read(text: &str) -> Result<Node> {
    serde_json::from_str(text).map(to_node).map_err(|cause| Error::syntax(format!("invalid JSON: {cause}")))
}

fn to_node(json: Json) -> Node {
    match json {
        Json::Null => Node::Null,
        Json::Bool(flag) => Node::Bool(flag),
        Json::Number(number) => {
            number.as_i128().map_or_else(|| Node::Float(number.as_f64().unwrap_or_default()), Node::Int)
        }
        Json::String(text) => Node::Text(text.into()),
        Json::Array(items) => Node::List(items.into_iter().map(to_node).collect()),
        Json::Object(fields) => Node::Map(fields.into_iter().map(|(key, value)| (key, to_node(value))).collect()),
    }
}

pub(super) fn write(document: &Node) -> Result<String> {
    Ok(write_node(document, 0)? + "\n")
}

fn write_node(node: &Node, depth: usize) -> Result<String> {
    let enclose = |[open, close]: [char; 2], lines: Vec<String>| {
        let (outer, inner) = ("\t".repeat(depth), format!("\n{}", "\t".repeat(depth + 1)));
        let body = if lines.is_empty() {
            String::new()
        } else {
            format!("{inner}{}\n{outer}", lines.join(&format!(",{inner}")))
        };
        format!("{open}{body}{close}")
    };
    Ok(match node {
        Node::Null | Node::Comment(_) => "null".into(),
        Node::Bool(flag) => flag.to_string(),
        Node::Int(number) => number.to_string(),
        Node::Float(number) if !number.is_finite() => return Err(Error::new("JSON cannot hold `.inf` or `.nan`")),
        Node::Float(number) => format_float(*number, -6..21, 0),
        Node::Time(text) => quote(text),
        Node::Text(text) => quote(&String::from_utf8_lossy(text)),
        Node::List(items) => {
            let values = items.iter().filter(|item| !matches!(item, Node::Comment(_)));
            enclose(['[', ']'], values.map(|item| write_node(item, depth + 1)).collect::<Result<_>>()?)
        }
        Node::Map(entries) => {
            let values = entries.iter().filter(|(_, value)| !matches!(value, Node::Comment(_)));
            let lines = values.map(|(key, value)| Ok(format!("{}: {}", quote(key), write_node(value, depth + 1)?)));
            enclose(['{', '}'], lines.collect::<Result<_>>()?)
        }
    })
}

/// Go also escapes the characters that mean something in HTML and in JavaScript.
fn quote(text: &str) -> String {
    ['<', '>', '&', '\u{2028}', '\u{2029}'].into_iter().fold(Json::from(text).to_string(), |quoted, character| {
        quoted.replace(character, &format!("\\u{:04x}", u32::from(character)))
    })
}
