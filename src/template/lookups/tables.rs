//! Lookups of single values in INI and CSV files.

use itertools::Itertools;

use super::files::read_bytes;
use super::{Call, Lookup, with_inline_options};
use crate::template::filters::tables::{csv_rows, ini_sections};
use crate::template::filters::{encodings, input};
use crate::template::plugin::limit_text;
use crate::text::pattern::{PythonRegex, RegexFlags};
use crate::value::{Error, Map, Result, Value};

pub(super) const LOOKUPS: &[Lookup] = &[
    Lookup::new(&["ansible.builtin.ini"], INI, |call| each_key(call, INI, ini)),
    Lookup::new(&["ansible.builtin.csvfile"], CSV, |call| each_key(call, CSV, csvfile)),
];

const INI: &[&str] = &[
    "type",
    "file",
    "section",
    "re",
    "encoding",
    "default",
    "case_sensitive",
    "allow_no_value",
    "allow_none",
    "interpolation",
];
const CSV: &[&str] = &["file", "col", "keycol", "delimiter", "encoding", "default"];

/// Python's limit on how deeply INI values may refer to each other.
const DEEPEST_REFERENCE: usize = 10;

fn each_key(call: &Call, options: &[&str], look_up: fn(&str, &Call) -> Result<Vec<Value>>) -> Result<Vec<Value>> {
    let values = call.rest.iter().map(|term| {
        let (key, call) = with_inline_options(&input::printed(term), call, options)?;
        look_up(&key, &call)
    });
    values.flatten_ok().collect()
}

fn read(call: &Call, file: &str) -> Result<String> {
    encodings::decode(&read_bytes(call, file)?, call.text_or("encoding", "utf-8")?)
        .map_err(|error| error.context(format!("`{file}`")))
}

/// A default that is a list gives its items.
fn default(call: &Call) -> Option<Vec<Value>> {
    call.get("default").map(|default| default.as_items().to_vec())
}

fn ini(key: &str, call: &Call) -> Result<Vec<Value>> {
    let file = call.text_or("file", "ansible.ini")?;
    // A file of properties has no sections, so all of it is in the default one.
    let has_sections = call.choice("type", &["ini", "properties"])? == "ini";
    let name = if has_sections { call.text_or("section", "global")? } else { "DEFAULT" };
    let sections = ini_sections(&read(call, file)?).map_err(|error| error.context(format!("`{file}`")))?;
    let section = sections.get(name).and_then(Value::as_map).ok_or_else(|| {
        Error::new(format!("`{file}` has no section `{name}`")).suggest(name, sections.keys().filter_map(Value::as_str))
    })?;
    let allows_bare_keys = call.switch("allow_no_value", false)? || call.switch("allow_none", false)?;
    if let Some((key, _)) = section.iter().find(|(_, value)| value.is_null() && !allows_bare_keys) {
        return Err(Error::new(format!("`{key}` in `{file}` has no value")).hint("`allow_no_value=true` allows that"));
    }
    let is_case_sensitive = call.switch("case_sensitive", false)?;
    let fold = |key: &str| if is_case_sensitive { key.to_owned() } else { key.to_lowercase() };
    let section: Map = section.iter().map(|(key, value)| (fold(&key.to_string()), value)).collect();
    let finished = |value: &Value| match value {
        Value::Text(text) if call.switch("interpolation", true)? => {
            interpolated(text, &section, &fold, 0).map(Value::from)
        }
        other => Ok(other.clone()),
    };
    if call.switch("re", false)? {
        let pattern = PythonRegex::new(key, RegexFlags::default())?;
        let entries = section.iter().map(|(key, value)| Ok(pattern.matches_start(&key.to_string())?.then_some(value)));
        return entries.flatten_ok().map(|value: Result<&Value>| finished(value?)).collect();
    }
    match section.get(fold(key).as_str()) {
        Some(value) => Ok(finished(value)?.as_items().to_vec()),
        None => Ok(default(call).unwrap_or_else(|| vec!["".into()])),
    }
}

/// The text with `%%` and `%(key)s` replaced.
fn interpolated(text: &str, section: &Map, fold: &dyn Fn(&str) -> String, depth: usize) -> Result<String> {
    let (mut done, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('%') {
        done += before;
        if let Some(after) = after.strip_prefix('%') {
            done.push('%');
            rest = after;
            continue;
        }
        let (key, after) = after.strip_prefix('(').and_then(|after| after.split_once(")s")).ok_or_else(|| {
            Error::new("a `%` in the value is neither `%%` nor `%(key)s`")
                .hint("`interpolation=false` takes it as it is")
        })?;
        if depth == DEEPEST_REFERENCE {
            return Err(Error::new(format!(
                "values refer to each other beyond the limit of {DEEPEST_REFERENCE} levels"
            )));
        }
        let value = section.get(fold(key).as_str()).and_then(Value::as_str);
        let value =
            value.ok_or_else(|| Error::new(format!("the value refers to `{key}`, which is not in its section")))?;
        done += &interpolated(value, section, fold, depth + 1)?;
        limit_text(1, done.len())?;
        rest = after;
    }
    Ok(done + rest)
}

fn csvfile(key: &str, call: &Call) -> Result<Vec<Value>> {
    let file = call.text_or("file", "ansible.csv")?;
    let delimiter = Some(call.text_or("delimiter", "TAB")?).filter(|given| !matches!(*given, "TAB" | "\\t"));
    let (key_column, column) = (call.integer("keycol")?.unwrap_or(0), call.integer("col")?.unwrap_or(1));
    for row in csv_rows(&read(call, file)?, delimiter.unwrap_or("\t"))? {
        let cells = row.iter().map(Value::from).collect_vec();
        if input::at(&cells, key_column).and_then(Value::as_str) == Some(key) {
            let missing = || Error::new(format!("the row of `{key}` in `{file}` has no column {column}"));
            return Ok(vec![input::at(&cells, column).ok_or_else(missing)?.clone()]);
        }
    }
    Ok(default(call).unwrap_or_default())
}
