//! Filters that change, split and join text.

use itertools::Itertools;

use super::input::{self, stringify};
use super::{Filter, PluginCall};
use crate::template::plugin::check_result_size;
use crate::value::{Error, Result, Value};

pub(super) const FILTERS: &[Filter] = &[
    Filter::new(&["ansible.builtin.lower"], &[], |value, _| Ok(stringify(value).to_lowercase().into())),
    Filter::new(&["ansible.builtin.upper"], &[], |value, _| Ok(stringify(value).to_uppercase().into())),
    Filter::new(&["ansible.builtin.capitalize"], &[], |value, _| Ok(capitalized(&stringify(value)).into())),
    Filter::new(&["ansible.builtin.title"], &[], title),
    Filter::new(&["ansible.builtin.trim"], &["chars"], trim),
    Filter::new(&["ansible.builtin.replace"], &["old", "new", "count"], replace),
    Filter::new(&["ansible.builtin.split"], &["sep", "maxsplit"], split),
    Filter::new(&["ansible.builtin.join"], &["d", "attribute"], join),
    Filter::new(&["ansible.builtin.wordcount"], &[], wordcount),
    Filter::new(&["ansible.builtin.quote"], &[], quote),
];

fn capitalized(text: &str) -> String {
    let (first, rest) = text.split_at(text.chars().next().map_or(0, char::len_utf8));
    first.to_uppercase() + &rest.to_lowercase()
}

fn title(value: &Value, _: &PluginCall) -> Result<Value> {
    let ends_word = |c: char| c.is_whitespace() || "-({[<".contains(c);
    Ok(stringify(value).split_inclusive(ends_word).map(capitalized).collect::<String>().into())
}

fn trim(value: &Value, call: &PluginCall) -> Result<Value> {
    let chars = call.text("chars")?;
    Ok(stringify(value).trim_matches(|c: char| chars.map_or(c.is_whitespace(), |chars| chars.contains(c))).into())
}

/// Reads an argument that limits how often something is done. A missing or negative number means no limit.
fn limit_argument(call: &PluginCall, name: &str) -> Result<usize> {
    Ok(call.integer(name)?.and_then(|count| count.try_into().ok()).unwrap_or(usize::MAX))
}

fn replace(value: &Value, call: &PluginCall) -> Result<Value> {
    let text = stringify(value);
    let old = stringify(call.required("old")?);
    let new = stringify(call.required("new")?);
    let count = text.matches(&*old).take(limit_argument(call, "count")?).count();
    check_result_size(count, new.len())?;
    Ok(text.replacen(&*old, &new, count).into())
}

fn split(value: &Value, call: &PluginCall) -> Result<Value> {
    let text = input::text(value)?;
    let max_splits = limit_argument(call, "maxsplit")?;
    match call.text("sep")? {
        Some("") => Err(Error::new("the separator is empty")),
        Some(separator) => Ok(text.splitn(max_splits.saturating_add(1), separator).collect()),
        None => {
            let mut words = Vec::new();
            let mut rest = text.trim_start();
            while let Some((word, after)) = rest.split_once(char::is_whitespace).filter(|_| words.len() < max_splits) {
                words.push(word);
                rest = after.trim_start();
            }
            Ok(words.into_iter().chain(Some(rest).filter(|rest| !rest.is_empty())).collect())
        }
    }
}

fn join(value: &Value, call: &PluginCall) -> Result<Value> {
    let items = input::items(value)?;
    let separator = call.named.get("d").map(stringify).unwrap_or_default();
    check_result_size(items.len(), separator.len())?;
    let parts = items.iter().map(|item| input::attribute(item, call.get("attribute")));
    parts.process_results(|mut parts| parts.join(&separator).into())
}

fn wordcount(value: &Value, _: &PluginCall) -> Result<Value> {
    let text = stringify(value);
    Ok(text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).count().into())
}

/// Matches Python's `shlex.quote` byte for byte, since the result often ends up in a file.
fn quote(value: &Value, _: &PluginCall) -> Result<Value> {
    let text = if value.is_null() { "".into() } else { stringify(value) };
    let is_safe = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_@%+=:,./-".contains(c));
    Ok(if is_safe { text.as_ref().into() } else { format!("'{}'", text.replace('\'', r#"'"'"'"#)).into() })
}
