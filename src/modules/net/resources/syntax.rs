//! A small notation for the syntax of a configuration line. One *form* both parses a line into data and writes the line
//! from data.
//!
//! A form is a sequence of literal words and of these elements:
//! - `{trunk.native_vlan:int}`: the value of the option at this path. [`take_value`] lists the types.
//! - `{enabled=false}`: matches no word, but says that the line implies this value of the option.
//! - `eui|eui-64`: a word that is written in its first spelling, and parsed in any.
//! - `[tag {tag:int}]`: an optional part. Consecutive optional parts are parsed in any order.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::Ipv4Net;
use itertools::Itertools;

use crate::value::{Map, Value};

/// One element of a form.
enum FormToken<'a> {
    Word(&'a str),
    Option { path: &'a str, kind: &'a str },
    Implied { path: &'a str, value: Value },
}

/// Parses a whole line. Returns `None` if the line does not match the form.
pub(super) fn read(form: &str, mut line: &str) -> Option<Map> {
    take(form, &mut line).filter(|_| line.is_empty())
}

/// Parses the start of `text`, and advances `text` past what matched.
pub(super) fn take(form: &str, text: &mut &str) -> Option<Map> {
    let mut rest = *text;
    let mut found = Map::new();
    let mut parts = parts(form).peekable();
    while let Some((is_optional, part)) = parts.next() {
        if !is_optional {
            take_part(part, &mut rest, &mut found)?;
            continue;
        }
        let mut unmatched = vec![part];
        unmatched.extend(parts.peeking_take_while(|(is_optional, _)| *is_optional).map(|(_, part)| part));
        while let Some(index) = unmatched.iter().position(|part| take_part(part, &mut rest, &mut found).is_some()) {
            unmatched.remove(index);
        }
    }
    *text = rest;
    Some(found)
}

/// Writes the line, if the data has every required option of the form and at least one option in all.
pub(super) fn write(form: &str, data: &Map) -> Option<String> {
    let mut words = Vec::new();
    let mut wrote_option = false;
    for (is_optional, part) in parts(form) {
        let has_option = part.contains('{');
        match tokens(part).map(|token| write_token(&token, data)).collect::<Option<Vec<_>>>() {
            Some(part) if has_option || !is_optional => {
                words.extend(part.into_iter().filter(|word| !word.is_empty()));
                wrote_option |= has_option;
            }
            None if !is_optional => return None,
            _ => {}
        }
    }
    wrote_option.then(|| words.join(" "))
}

/// Writes the line in the first of these forms that the data fills.
pub(super) fn write_any(forms: &[&str], data: &Map) -> Option<String> {
    forms.iter().find_map(|form| write(form, data))
}

/// The paths of the form's options that the data sets.
pub(super) fn filled_paths<'a>(form: &'a str, data: &Map) -> Vec<&'a str> {
    let set = |token| match token {
        FormToken::Option { path, .. } | FormToken::Implied { path, .. } => write_token(&token, data).map(|_| path),
        FormToken::Word(_) => None,
    };
    parts(form).flat_map(|(_, part)| tokens(part)).filter_map(set).collect()
}

/// The words before a form's first option.
pub(super) fn leading_keywords(form: &str) -> &str {
    form.split(['{', '[']).next().unwrap_or(form).trim()
}

/// The value at a dotted path.
pub(super) fn get<'a>(data: &'a Map, path: &str) -> Option<&'a Value> {
    match path.split_once('.') {
        Some((first, rest)) => get(data.get(first)?.as_map()?, rest),
        None => data.get(path),
    }
}

/// A mapping that holds only `value`, at a dotted path.
pub(super) fn nested(path: &str, value: impl Into<Value>) -> Map {
    let nest = |value: Value, name| Map::from_iter([(name, value)]).into();
    path.rsplit('.').fold(value.into(), nest).into_map().unwrap_or_default()
}

/// Like [`Map::merge`], but concatenates lists.
pub(super) fn merge_appending(data: &mut Map, more: Map) {
    for (key, value) in more {
        match (data.get_mut(&key), value) {
            (Some(Value::Map(ours)), Value::Map(theirs)) => {
                merge_appending(std::sync::Arc::make_mut(ours), (*theirs).clone());
            }
            (Some(Value::List(ours)), Value::List(theirs)) => std::sync::Arc::make_mut(ours).extend_from_slice(&theirs),
            (_, value) => data.replace(key, value),
        }
    }
}

pub(super) fn next_word<'a>(text: &mut &'a str) -> Option<&'a str> {
    let (word, rest) = text.split_once(' ').unwrap_or((text, ""));
    *text = rest.trim_start();
    Some(word).filter(|word| !word.is_empty())
}

/// Parses an IPv4 address with its prefix length, or with its mask after a space.
pub(super) fn parse_ipv4_network(text: &str) -> Option<Ipv4Net> {
    let Some((address, mask)) = text.split_once(' ') else { return text.parse().ok() };
    Ipv4Net::with_netmask(address.parse().ok()?, mask.trim().parse().ok()?).ok()
}

/// Splits a form at its brackets. The flag says whether a part is optional.
fn parts(form: &str) -> impl Iterator<Item = (bool, &str)> {
    let parts = form.split(['[', ']']).enumerate().map(|(index, part)| (index % 2 == 1, part.trim()));
    parts.filter(|(_, part)| !part.is_empty())
}

fn tokens(part: &str) -> impl Iterator<Item = FormToken<'_>> {
    part.split(' ').map(|word| {
        let Some(inner) = word.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) else {
            return FormToken::Word(word);
        };
        if let Some((path, value)) = inner.split_once('=') {
            return FormToken::Implied {
                path,
                value: value.parse::<bool>().map_or_else(|_| value.into(), Value::from),
            };
        }
        let (path, kind) = inner.split_once(':').unwrap_or((inner, ""));
        FormToken::Option { path, kind }
    })
}

fn take_part(part: &str, text: &mut &str, data: &mut Map) -> Option<()> {
    let mut rest = *text;
    let mut found = Vec::new();
    for token in tokens(part) {
        match token {
            FormToken::Word(word) => drop(next_word(&mut rest).filter(|next| word.split('|').contains(next))?),
            FormToken::Option { path, kind } => found.push((path, take_value(kind, &mut rest)?)),
            FormToken::Implied { path, value } => found.push((path, value)),
        }
    }
    for (path, value) in found.into_iter() {
        merge_appending(data, nested(path, value));
    }
    *text = rest;
    Some(())
}

fn take_value(kind: &str, text: &mut &str) -> Option<Value> {
    if kind == "rest" {
        return Some(std::mem::take(text)).filter(|rest| !rest.is_empty()).map(Value::from);
    }
    if let Some((quoted, rest)) =
        text.strip_prefix('"').and_then(|inner| inner.split_once('"')).filter(|_| kind == "name")
    {
        *text = rest.trim_start();
        return Some(quoted.into());
    }
    let word = next_word(text)?;
    let is_port = || word.starts_with(char::is_alphabetic) && word.ends_with(char::is_numeric);
    let is_address = || word.split('/').next().is_some_and(|address| address.parse::<IpAddr>().is_ok());
    match kind {
        "int" => word.parse::<i64>().ok().map(Value::from),
        "list" => Some(word.split(',').collect()),
        "ip" => is_address().then(|| word.into()),
        "v4" => word.parse::<Ipv4Addr>().is_ok().then(|| word.into()),
        "port" => (is_port() && !is_address()).then(|| word.into()),
        "net" => parse_ipv4_network(&format!("{word} {}", next_word(text)?)).map(|parsed| parsed.to_string().into()),
        _ => Some(word.into()),
    }
}

/// The text of one token, or `None` if the data does not fill it.
fn write_token(token: &FormToken, data: &Map) -> Option<String> {
    let (value, kind) = match token {
        FormToken::Word(word) => return word.split('|').next().map(String::from),
        FormToken::Implied { path, value } => return (get(data, path)? == value).then(String::new),
        FormToken::Option { path, kind } => (get(data, path)?, *kind),
    };
    let text = value.as_items().iter().join(",").trim().to_owned();
    match kind {
        _ if text.is_empty() => None,
        "net" => parse_ipv4_network(&text).map(|parsed| format!("{} {}", parsed.addr(), parsed.netmask())),
        "name" if text.contains(' ') && !text.starts_with('"') => Some(format!("\"{text}\"")),
        _ => Some(text),
    }
}
