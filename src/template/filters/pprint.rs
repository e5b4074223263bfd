//! The `pprint` filter. In Ansible it breaks up long text, and leaves collections on one line.

use super::{Call, Filter};
use crate::value::{Result, Value};

pub(super) const FILTERS: &[Filter] = &[Filter::new(&["ansible.builtin.pprint"], &[], pprint)];

const WIDTH: usize = 80;

fn pprint(value: &Value, _: &Call) -> Result<Value> {
    let whole = value.repr().to_string();
    Ok(match value.as_str().filter(|_| whole.chars().count() > WIDTH).map(pieces) {
        Some(pieces) if pieces.len() > 1 => format!("({})", pieces.join("\n ")).into(),
        _ => whole.into(),
    })
}

/// Quoted pieces of text, cut after each line and where a line is too long.
fn pieces(text: &str) -> Vec<String> {
    let quoted = |piece: &str| Value::from(piece).repr().to_string();
    let (mut pieces, mut start, mut end) = (Vec::new(), 0, 0);
    let starts_word =
        |at: usize| text[..at].ends_with(char::is_whitespace) && !text[at..].starts_with(char::is_whitespace);
    let edges = text.char_indices().map(|(at, _)| at).filter(|at| starts_word(*at) || text[..*at].ends_with('\n'));
    for edge in edges.chain([text.len()]) {
        let brackets = if edge == text.len() { "()" } else { "(" };
        let is_too_long = quoted(&text[start..edge]).chars().count() + brackets.len() > WIDTH;
        if end > start && (is_too_long || text[..end].ends_with('\n')) {
            pieces.push(quoted(&text[start..end]));
            start = end;
        }
        end = edge;
    }
    pieces.push(quoted(&text[start..]));
    pieces
}
