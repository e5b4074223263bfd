//! Filters that use regular expressions.

use std::sync::Arc;

use super::input::{self, stringify};
use super::{Filter, PluginCall};
use crate::text::pattern::{Captures, PythonRegex, RegexFlags};
use crate::value::{Error, Result, Value};

pub(super) const FILTERS: &[Filter] = &[
    Filter::new(
        &["ansible.builtin.regex_replace"],
        &["pattern", "replacement", "ignorecase", "multiline", "count", "mandatory_count"],
        replace,
    ),
    Filter::new(&["ansible.builtin.regex_search"], &["regex", "*", "ignorecase", "multiline"], search),
    Filter::new(&["ansible.builtin.regex_findall"], &["regex", "multiline", "ignorecase"], find_all),
    Filter::new(&["ansible.builtin.regex_escape"], &["re_type"], escape),
];

/// Compiles `source` with the call's `ignorecase` and `multiline`.
pub(crate) fn compile(source: &str, call: &PluginCall) -> Result<Arc<PythonRegex>> {
    PythonRegex::new(
        source,
        RegexFlags { ignore_case: call.flag("ignorecase", false), multiline: call.flag("multiline", false) },
    )
}

fn group<'t>(captures: &Captures<'t>, number: usize) -> Option<&'t str> {
    captures.get(number).map(|group| group.as_str())
}

fn replace(value: &Value, call: &PluginCall) -> Result<Value> {
    let pattern = compile(call.text_or("pattern", "")?, call)?;
    let (text, count) = pattern.replace(&stringify(value), call.text_or("replacement", "")?, call.size("count", 0)?)?;
    match call.size("mandatory_count", 0)? {
        wanted if wanted == 0 || wanted == count => Ok(text.into()),
        wanted => Err(Error::new(format!("`mandatory_count` is {wanted}, but the number of matches is {count}"))),
    }
}

fn search(value: &Value, call: &PluginCall) -> Result<Value> {
    let text = stringify(value);
    let pattern = compile(call.required_text("regex")?, call)?;
    let names = call.varargs.iter().map(group_name).collect::<Result<Vec<_>>>()?;
    match pattern.search(&text)? {
        None => Ok(Value::Null),
        Some(captures) if names.is_empty() => Ok(group(&captures, 0).into()),
        Some(captures) => names.iter().map(|name| Ok(group(&captures, pattern.group_number(name)?))).collect(),
    }
}

fn group_name(reference: &Value) -> Result<&str> {
    let text = input::text(reference)?;
    let named = text.strip_prefix("\\g<").and_then(|rest| rest.strip_suffix('>'));
    named.or(text.strip_prefix('\\').filter(|number| number.parse::<usize>().is_ok())).ok_or_else(|| {
        Error::new(format!("{} does not name a group", reference.repr())).hint("write `\\1` or `\\g<name>`")
    })
}

fn find_all(value: &Value, call: &PluginCall) -> Result<Value> {
    let text = stringify(value);
    let pattern = compile(call.required_text("regex")?, call)?;
    let found = |captures: &Captures| -> Value {
        match pattern.group_count() {
            only @ (0 | 1) => group(captures, only).unwrap_or_default().into(),
            last => (1..=last).map(|number| group(captures, number).unwrap_or_default()).collect(),
        }
    };
    Ok(pattern.find_all(&text)?.iter().map(found).collect())
}

fn escape(value: &Value, call: &PluginCall) -> Result<Value> {
    let text = stringify(value);
    if call.choice("re_type", &["python", "posix_basic"])? == "python" {
        return Ok(PythonRegex::escape(&text).into());
    }
    Ok(PythonRegex::new(r"[\]\[.^$*\\]", RegexFlags::default())?.replace(&text, r"\\\g<0>", 0)?.0.into())
}
