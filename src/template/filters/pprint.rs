//! The `pprint` filter. As in Ansible, it splits long text over several lines, but prints a collection on one line.

use super::{Filter, PluginCall};
use crate::value::{Result, Value};

pub(super) const FILTERS: &[Filter] = &[Filter::new(&["ansible.builtin.pprint"], &[], pprint)];

const MAX_WIDTH: usize = 80;

fn pprint(value: &Value, _: &PluginCall) -> Result<Value> {
    let whole = value.repr().to_string();
    Ok(match value.as_str().filter(|_| whole.chars().count() > MAX_WIDTH).map(split_quoted) {
        Some(pieces) if pieces.len() > 1 => format!("({})", pieces.join("\n ")).into(),
        _ => whole.into(),
    })
}

/// Splits text into quoted pieces, after each line break and wherever a line would be too long.
fn split_quoted(text: &str) -> Vec<String> {
    let quoted = |piece: &str| Value::from(piece).repr().to_string();
    let mut pieces = Vec::new();
    let mut start = 0;
    let mut end = 0;
    let starts_word =
        |index: usize| text[..index].ends_with(char::is_whitespace) && !text[index..].starts_with(char::is_whitespace);
    let edges = text
        .char_indices()
        .map(|(index, _)| index)
        .filter(|index| starts_word(*index) || text[..*index].ends_with('\n'));
    for edge in edges.chain([text.len()]) {
        let brackets = if edge == text.len() { "()" } else { "(" };
        let is_too_long = quoted(&text[start..edge]).chars().count() + brackets.len() > MAX_WIDTH;
        if end > start && (is_too_long || text[..end].ends_with('\n')) {
            pieces.push(quoted(&text[start..end]));
            start = end;
        }
        end = edge;
    }
    pieces.push(quoted(&text[start..]));
    pieces
}
