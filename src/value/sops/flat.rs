//! Dotenv and INI files as SOPS reads and writes them.

use std::fmt::Write;

use super::tree::Node;
use crate::value::{Error, Result};

/// The section of the keys that come before any header.
const DEFAULT_SECTION: &str = "DEFAULT";

fn line_error(index: usize) -> Error {
    Error::syntax(format!("line {} is not like `key=value`", index + 1))
}

pub(super) fn read_dotenv(text: &str) -> Result<Node> {
    let mut entries = Vec::new();
    // A value may end in a carriage return. Only in the metadata does one show that the line ends were converted.
    let is_converted = text.split('\n').any(|line| line.starts_with("sops_mac=") && line.ends_with('\r'));
    for (index, line) in text.split(if is_converted { "\r\n" } else { "\n" }).enumerate() {
        if let Some(comment) = line.strip_prefix('#') {
            entries.push(Node::comment_entry(comment));
        } else if !line.is_empty() {
            let (key, value) = line.split_once('=').ok_or_else(|| line_error(index))?;
            entries.push((key.into(), Node::Text(value.replace("\\n", "\n").into())));
        }
    }
    Ok(Node::Map(entries))
}

fn scalar_text(key: &str, value: &Node) -> Result<String> {
    match value {
        Node::List(_) | Node::Map(_) => Err(Error::new(format!("`{key}` is nested too deeply for that format"))),
        Node::Bool(flag) => Ok(flag.to_string()),
        scalar => Ok(String::from_utf8_lossy(&scalar.to_bytes()).into_owned()),
    }
}

pub(super) fn write_dotenv(document: &Node) -> Result<String> {
    let line = |(key, value): &(String, Node)| match value {
        Node::Comment(comment) => Ok(format!("#{comment}\n")),
        _ => Ok(format!("{key}={}\n", scalar_text(key, value)?.replace('\n', "\\n"))),
    };
    document.entries().iter().map(line).collect()
}

/// Reads what [`write_ini`] writes. A section's comment is its first entry, and a key's comment follows that key.
pub(super) fn read_ini(text: &str) -> Result<Node> {
    let (mut sections, mut comments) = (Vec::new(), Vec::new());
    let (mut section, mut entries) = (DEFAULT_SECTION, Vec::new());
    let mut lines = text.lines().enumerate();
    while let Some((index, line)) = lines.next() {
        let line = line.trim();
        if let Some(comment) = line.strip_prefix([';', '#']) {
            comments.push(comment.trim_start());
            continue;
        } else if let Some(name) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            sections.push((section.into(), Node::Map(std::mem::take(&mut entries))));
            section = name;
        } else if line.is_empty() {
            continue;
        } else {
            let (key, rest) = match line.strip_prefix('`').and_then(|rest| rest.split_once('`')) {
                Some((key, rest)) => rest.split_once('=').map(|(_, value)| (key, value)),
                None => line.split_once('=').map(|(key, value)| (key.trim_end(), value)),
            }
            .ok_or_else(|| line_error(index))?;
            let mut value = rest.trim_start().to_owned();
            if let Some(quote) = ["\"\"\"", "`", "\""].into_iter().find(|quote| value.starts_with(quote)) {
                while quote.len() > 1 && !value[quote.len()..].ends_with(quote) {
                    value.extend(["\n", lines.next().ok_or_else(|| line_error(index))?.1]);
                }
                value = value[quote.len()..].strip_suffix(quote).unwrap_or(&value).to_owned();
            }
            entries.push((key.into(), Node::Text(value.into())));
        }
        if !comments.is_empty() {
            entries.push(Node::comment_entry(&std::mem::take(&mut comments).join("\n")));
        }
    }
    sections.push((section.into(), Node::Map(entries)));
    Ok(Node::Map(sections))
}

pub(super) fn write_ini(document: &Node) -> Result<String> {
    let comment_lines = |next: Option<&(String, Node)>| match next {
        Some((_, Node::Comment(comment))) => comment.lines().fold(String::new(), |mut lines, line| {
            let marker = if line.starts_with('#') { '#' } else { ';' };
            writeln!(lines, "{marker} {}", line.trim_start_matches([';', '#']).trim()).ok();
            lines
        }),
        _ => String::new(),
    };
    let quote_key = |key: &str| if key.contains(['"', '=', ':']) { format!("`{key}`") } else { key.to_owned() };
    let mut sections = Vec::new();
    for (name, section) in document.entries().iter().filter(|(_, section)| !section.is_comment()) {
        let Node::Map(entries) = section else { return Err(Error::new(format!("`{name}` is not a section"))) };
        let mut text = comment_lines(entries.first());
        if name != DEFAULT_SECTION {
            writeln!(text, "[{name}]").ok();
        }
        let width = entries.iter().map(|(key, _)| quote_key(key).len()).max().unwrap_or_default();
        for (index, (key, value)) in entries.iter().enumerate().filter(|(_, (_, value))| !value.is_comment()) {
            let value = scalar_text(key, value)?;
            let quote = if value.contains(['\n', '`']) {
                "\"\"\""
            } else if value.contains(['#', ';']) {
                "`"
            } else if value.trim() == value {
                ""
            } else {
                "\""
            };
            let (comment, key) = (comment_lines(entries.get(index + 1)), quote_key(key));
            writeln!(text, "{comment}{key}{} = {quote}{value}{quote}", " ".repeat(width - key.len())).ok();
        }
        sections.extend((!text.is_empty()).then_some(text));
    }
    Ok(sections.join("\n"))
}
