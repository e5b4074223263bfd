//! Forms: the syntax of a line, written once for both reading it into data and writing it from data.
//!
//! A form is words with these among them:
//! - `{trunk.native_vlan:int}`: the option at that path. [`take_value`] lists the kinds.
//! - `{enabled=false}`: no word, but the line means that the option has this value.
//! - `eui|eui-64`: a word that is written in the first way, and read in any.
//! - `[tag {tag:int}]`: an optional part. Those that follow each other are read in any order.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::Ipv4Net;
use itertools::Itertools;

use crate::value::{Map, Value};

enum Token<'a> {
    Word(&'a str),
    Option { path: &'a str, kind: &'a str },
    Means { path: &'a str, value: Value },
}

/// The data of a line that has this form.
pub fn read(form: &str, mut line: &str) -> Option<Map> {
    take(form, &mut line).filter(|_| line.is_empty())
}

/// The data at the start of `text`, which is moved past it.
pub fn take(form: &str, text: &mut &str) -> Option<Map> {
    let (mut rest, mut found) = (*text, Map::new());
    let mut parts = parts(form).peekable();
    while let Some((is_optional, part)) = parts.next() {
        if !is_optional {
            take_part(part, &mut rest, &mut found)?;
            continue;
        }
        let mut open = vec![part];
        open.extend(parts.peeking_take_while(|(is_optional, _)| *is_optional).map(|(_, part)| part));
        while let Some(at) = open.iter().position(|part| take_part(part, &mut rest, &mut found).is_some()) {
            open.remove(at);
        }
    }
    *text = rest;
    Some(found)
}

/// The line, if the data has all that the form needs and at least one of its options.
pub fn write(form: &str, data: &Map) -> Option<String> {
    let (mut words, mut says_something) = (Vec::new(), false);
    for (is_optional, part) in parts(form) {
        let has_option = part.contains('{');
        match tokens(part).map(|token| word(&token, data)).collect::<Option<Vec<_>>>() {
            Some(part) if has_option || !is_optional => {
                words.extend(part.into_iter().filter(|word| !word.is_empty()));
                says_something |= has_option;
            }
            None if !is_optional => return None,
            _ => {}
        }
    }
    says_something.then(|| words.join(" "))
}

/// The first of these forms that the data fills.
pub fn write_any(forms: &[&str], data: &Map) -> Option<String> {
    forms.iter().find_map(|form| write(form, data))
}

/// The paths of the form's options that the data sets.
pub fn given<'a>(form: &'a str, data: &Map) -> Vec<&'a str> {
    let set = |token| match token {
        Token::Option { path, .. } | Token::Means { path, .. } => word(&token, data).map(|_| path),
        Token::Word(_) => None,
    };
    parts(form).flat_map(|(_, part)| tokens(part)).filter_map(set).collect()
}

/// The words before a form's first option.
pub fn keywords(form: &str) -> &str {
    form.split(['{', '[']).next().unwrap_or(form).trim()
}

pub fn get<'a>(data: &'a Map, path: &str) -> Option<&'a Value> {
    match path.split_once('.') {
        Some((first, rest)) => get(data.get(first)?.as_map()?, rest),
        None => data.get(path),
    }
}

/// Data with that one value.
pub fn nested(path: &str, value: impl Into<Value>) -> Map {
    let nest = |value: Value, name| Map::from_iter([(name, value)]).into();
    path.rsplit('.').fold(value.into(), nest).into_map().unwrap_or_default()
}

/// As [`Map::merge`], but lists are joined.
pub fn absorb(data: &mut Map, more: Map) {
    for (key, value) in more {
        match (data.get_mut(&key), value) {
            (Some(Value::Map(ours)), Value::Map(theirs)) => absorb(std::sync::Arc::make_mut(ours), (*theirs).clone()),
            (Some(Value::List(ours)), Value::List(theirs)) => std::sync::Arc::make_mut(ours).extend_from_slice(&theirs),
            (_, value) => data.replace(key, value),
        }
    }
}

pub fn next_word<'a>(text: &mut &'a str) -> Option<&'a str> {
    let (word, rest) = text.split_once(' ').unwrap_or((text, ""));
    *text = rest.trim_start();
    Some(word).filter(|word| !word.is_empty())
}

/// An IPv4 address with its length, or with its mask after a space.
pub fn network(text: &str) -> Option<Ipv4Net> {
    let Some((address, mask)) = text.split_once(' ') else { return text.parse().ok() };
    Ipv4Net::with_netmask(address.parse().ok()?, mask.trim().parse().ok()?).ok()
}

fn parts(form: &str) -> impl Iterator<Item = (bool, &str)> {
    let parts = form.split(['[', ']']).enumerate().map(|(at, part)| (at % 2 == 1, part.trim()));
    parts.filter(|(_, part)| !part.is_empty())
}

fn tokens(part: &str) -> impl Iterator<Item = Token<'_>> {
    part.split(' ').map(|word| {
        let Some(inner) = word.strip_prefix('{').and_then(|it| it.strip_suffix('}')) else { return Token::Word(word) };
        if let Some((path, value)) = inner.split_once('=') {
            return Token::Means { path, value: value.parse::<bool>().map_or_else(|_| value.into(), Value::from) };
        }
        let (path, kind) = inner.split_once(':').unwrap_or((inner, ""));
        Token::Option { path, kind }
    })
}

fn take_part(part: &str, text: &mut &str, data: &mut Map) -> Option<()> {
    let (mut rest, mut found) = (*text, Vec::new());
    for token in tokens(part) {
        match token {
            Token::Word(word) => drop(next_word(&mut rest).filter(|it| word.split('|').contains(it))?),
            Token::Option { path, kind } => found.push((path, take_value(kind, &mut rest)?)),
            Token::Means { path, value } => found.push((path, value)),
        }
    }
    found.into_iter().for_each(|(path, value)| absorb(data, nested(path, value)));
    *text = rest;
    Some(())
}

fn take_value(kind: &str, text: &mut &str) -> Option<Value> {
    if kind == "rest" {
        return Some(std::mem::take(text)).filter(|rest| !rest.is_empty()).map(Value::from);
    }
    if let Some((quoted, rest)) = text.strip_prefix('"').and_then(|it| it.split_once('"')).filter(|_| kind == "name") {
        *text = rest.trim_start();
        return Some(quoted.into());
    }
    let word = next_word(text)?;
    let is_port = || word.starts_with(char::is_alphabetic) && word.ends_with(char::is_numeric);
    let is_address = || word.split('/').next().is_some_and(|it| it.parse::<IpAddr>().is_ok());
    match kind {
        "int" => word.parse::<i64>().ok().map(Value::from),
        "list" => Some(word.split(',').collect()),
        "ip" => is_address().then(|| word.into()),
        "v4" => word.parse::<Ipv4Addr>().is_ok().then(|| word.into()),
        "port" => (is_port() && !is_address()).then(|| word.into()),
        "net" => network(&format!("{word} {}", next_word(text)?)).map(|it| it.to_string().into()),
        _ => Some(word.into()),
    }
}

fn word(token: &Token, data: &Map) -> Option<String> {
    let (value, kind) = match token {
        Token::Word(word) => return word.split('|').next().map(String::from),
        Token::Means { path, value } => return (get(data, path)? == value).then(String::new),
        Token::Option { path, kind } => (get(data, path)?, *kind),
    };
    let text = value.as_items().iter().join(",").trim().to_owned();
    match kind {
        _ if text.is_empty() => None,
        "net" => network(&text).map(|it| format!("{} {}", it.addr(), it.netmask())),
        "name" if text.contains(' ') && !text.starts_with('"') => Some(format!("\"{text}\"")),
        _ => Some(text),
    }
}
