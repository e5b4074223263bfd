//! Tests of text.

use super::{Call, Test};
use crate::template::filters::input::printed;
use crate::template::filters::regex::compile;
use crate::value::{Result, Value};

pub(super) const TESTS: &[Test] = &[
    Test::new(&["ansible.builtin.match"], PATTERN, |value, call| matches(value, call, "match")),
    Test::new(&["ansible.builtin.search"], PATTERN, |value, call| matches(value, call, "search")),
    Test::new(&["ansible.builtin.regex"], &["pattern", "ignorecase", "multiline", "match_type"], regex),
    Test::new(&["ansible.builtin.lower"], &[], |value, _| Ok(is_cased(value, char::is_lowercase, char::is_uppercase))),
    Test::new(&["ansible.builtin.upper"], &[], |value, _| Ok(is_cased(value, char::is_uppercase, char::is_lowercase))),
];

const PATTERN: &[&str] = &["pattern", "ignorecase", "multiline"];

fn regex(value: &Value, call: &Call) -> Result<bool> {
    matches(value, call, call.choice("match_type", &["search", "match", "fullmatch"])?)
}

fn matches(value: &Value, call: &Call, how: &str) -> Result<bool> {
    let (text, pattern) = (printed(value), compile(call.text_or("pattern", "")?, call)?);
    match how {
        "match" => pattern.matches_start(&text),
        "fullmatch" => pattern.matches_whole(&text),
        _ => pattern.is_found_in(&text),
    }
}

fn is_cased(value: &Value, wanted: fn(char) -> bool, other: fn(char) -> bool) -> bool {
    let text = printed(value);
    text.contains(wanted) && !text.contains(other)
}
