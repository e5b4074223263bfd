//! Filters that change, split and join text.

use itertools::Itertools;

use super::input::{self, printed};
use super::{Call, Filter};
use crate::template::plugin::limit_text;
use crate::value::{Error, Result, Value};

pub(super) const FILTERS: &[Filter] = &[
    Filter::new(&["ansible.builtin.lower"], &[], |value, _| Ok(printed(value).to_lowercase().into())),
    Filter::new(&["ansible.builtin.upper"], &[], |value, _| Ok(printed(value).to_uppercase().into())),
    Filter::new(&["ansible.builtin.capitalize"], &[], |value, _| Ok(capitalized(&printed(value)).into())),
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

fn title(value: &Value, _: &Call) -> Result<Value> {
    let ends_word = |c: char| c.is_whitespace() || "-({[<".contains(c);
    Ok(printed(value).split_inclusive(ends_word).map(capitalized).collect::<String>().into())
}

fn trim(value: &Value, call: &Call) -> Result<Value> {
    let chars = call.text("chars")?;
    Ok(printed(value).trim_matches(|c: char| chars.map_or(c.is_whitespace(), |chars| chars.contains(c))).into())
}

/// How often to do something, where a negative number means without end.
fn times(call: &Call, name: &str) -> Result<usize> {
    Ok(call.integer(name)?.and_then(|count| count.try_into().ok()).unwrap_or(usize::MAX))
}

fn replace(value: &Value, call: &Call) -> Result<Value> {
    let (text, old, new) = (printed(value), printed(call.required("old")?), printed(call.required("new")?));
    let count = text.matches(&*old).take(times(call, "count")?).count();
    limit_text(count, new.len())?;
    Ok(text.replacen(&*old, &new, count).into())
}

fn split(value: &Value, call: &Call) -> Result<Value> {
    let (text, most) = (input::text(value)?, times(call, "maxsplit")?);
    match call.text("sep")? {
        Some("") => Err(Error::new("the separator is empty")),
        Some(separator) => Ok(text.splitn(most.saturating_add(1), separator).collect()),
        None => {
            let (mut words, mut rest) = (Vec::new(), text.trim_start());
            while let Some((word, after)) = rest.split_once(char::is_whitespace).filter(|_| words.len() < most) {
                words.push(word);
                rest = after.trim_start();
            }
            Ok(words.into_iter().chain(Some(rest).filter(|rest| !rest.is_empty())).collect())
        }
    }
}

fn join(value: &Value, call: &Call) -> Result<Value> {
    let (items, separator) = (input::items(value)?, call.named.get("d").map(printed).unwrap_or_default());
    limit_text(items.len(), separator.len())?;
    let parts = items.iter().map(|item| input::attribute(item, call.get("attribute")));
    parts.process_results(|mut parts| parts.join(&separator).into())
}

fn wordcount(value: &Value, _: &Call) -> Result<Value> {
    let text = printed(value);
    Ok(text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).count().into())
}

/// Python's `shlex.quote`, to the byte, since the result often ends up in a file.
fn quote(value: &Value, _: &Call) -> Result<Value> {
    let text = if value.is_null() { "".into() } else { printed(value) };
    let is_safe = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_@%+=:,./-".contains(c));
    Ok(if is_safe { text.as_ref().into() } else { format!("'{}'", text.replace('\'', r#"'"'"'"#)).into() })
}
