//! Jinja tests for text: regular expressions and letter case.

use super::{JinjaTest, PluginCall};
use crate::template::filters::input::stringify;
use crate::template::filters::regex::compile;
use crate::value::{Result, Value};

pub(super) const TESTS: &[JinjaTest] = &[
    JinjaTest::new(&["ansible.builtin.match"], PATTERN_PARAMETERS, |value, call| matches(value, call, "match")),
    JinjaTest::new(&["ansible.builtin.search"], PATTERN_PARAMETERS, |value, call| matches(value, call, "search")),
    JinjaTest::new(&["ansible.builtin.regex"], &["pattern", "ignorecase", "multiline", "match_type"], regex),
    JinjaTest::new(&["ansible.builtin.lower"], &[], |value, _| {
        Ok(is_cased(value, char::is_lowercase, char::is_uppercase))
    }),
    JinjaTest::new(&["ansible.builtin.upper"], &[], |value, _| {
        Ok(is_cased(value, char::is_uppercase, char::is_lowercase))
    }),
];

const PATTERN_PARAMETERS: &[&str] = &["pattern", "ignorecase", "multiline"];

fn regex(value: &Value, call: &PluginCall) -> Result<bool> {
    matches(value, call, call.choice("match_type", &["search", "match", "fullmatch"])?)
}

fn matches(value: &Value, call: &PluginCall, match_type: &str) -> Result<bool> {
    let text = stringify(value);
    let pattern = compile(call.text_or("pattern", "")?, call)?;
    match match_type {
        "match" => pattern.matches_start(&text),
        "fullmatch" => pattern.matches_whole(&text),
        _ => pattern.is_found_in(&text),
    }
}

fn is_cased(value: &Value, wanted: fn(char) -> bool, other: fn(char) -> bool) -> bool {
    let text = stringify(value);
    text.contains(wanted) && !text.contains(other)
}
