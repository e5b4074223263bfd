//! An ApplicationSet's two kinds of template.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::json;

use super::fields::{plain, unsupported};
use crate::cluster::Json;
use crate::value::{Error, Result};

static ACTION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s)(?:\s*\{\{- |\{\{)(.*?)(?: -\}\}\s*|\}\})").expect("the pattern is valid"));
static WORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|`[^`]*`|\||[^\s|]+"#).expect("the pattern is valid"));

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    /// `{{path.basename}}`, over parameters whose names hold dots.
    Flat,
    /// `{{.path.basename}}`, over nested parameters.
    Go,
}

impl Dialect {
    /// Nested parameters in the form that this dialect reads.
    pub fn parameters(self, nested: Json) -> Json {
        if self == Self::Go { nested } else { flattened(&nested) }
    }

    /// Fills in every text in the value, keys too.
    pub fn render(self, value: &Json, parameters: &Json) -> Result<Json> {
        Ok(match value {
            Json::String(text) => self.fill(text, parameters)?.into(),
            Json::Array(items) => items.iter().map(|item| self.render(item, parameters)).collect::<Result<_>>()?,
            Json::Object(fields) => {
                let filled =
                    fields.iter().map(|(key, it)| Ok((self.fill(key, parameters)?, self.render(it, parameters)?)));
                filled.collect::<Result<_>>()?
            }
            other => other.clone(),
        })
    }

    fn fill(self, text: &str, parameters: &Json) -> Result<String> {
        let (mut filled, mut end) = (String::new(), 0);
        for found in ACTION.captures_iter(text) {
            let (whole, action) = (found.get_match(), found[1].trim());
            filled += &text[end..whole.start()];
            filled += &match self {
                // As in Argo CD, so that a chart's own templates can stand in its values.
                Self::Flat => parameters.get(action).map_or(whole.as_str().into(), plain),
                Self::Go => {
                    evaluate(action, parameters).map_err(|error| error.context(format!("in `{{{{{action}}}}}`")))?
                }
            };
            end = whole.end();
        }
        Ok(filled + &text[end..])
    }
}

/// Each scalar under the path to it, as text.
pub(super) fn flattened(nested: &Json) -> Json {
    fn add(path: &str, value: &Json, flat: &mut Json) {
        let below =
            |key: &dyn std::fmt::Display| if path.is_empty() { key.to_string() } else { format!("{path}.{key}") };
        match value {
            Json::Object(fields) => fields.iter().for_each(|(key, inner)| add(&below(key), inner, flat)),
            Json::Array(items) => items.iter().enumerate().for_each(|(at, inner)| add(&below(&at), inner, flat)),
            scalar => flat[path] = plain(scalar).into(),
        }
    }
    let mut flat = json!({});
    add("", nested, &mut flat);
    flat
}

/// As a DNS name.
pub(super) fn normalized(name: &str) -> String {
    let kept = |it: char| if it.is_ascii_alphanumeric() || it == '.' { it.to_ascii_lowercase() } else { '-' };
    name.chars().map(kept).take(253).collect::<String>().trim_matches(['-', '.']).into()
}

/// A pipeline of field references, literals and a few functions.
fn evaluate(action: &str, parameters: &Json) -> Result<String> {
    let words: Vec<_> = WORD.find_iter(action).map(|word| word.as_str()).collect();
    let operand = |word: &&str| match word.trim_start_matches('$').strip_prefix('.') {
        Some(path) => {
            Ok(path.split('.').filter(|it| !it.is_empty()).fold(parameters, |value, key| &value[key]).clone())
        }
        None if word.starts_with('`') => Ok(word.trim_matches('`').into()),
        None => serde_json::from_str::<Json>(word).map_err(|_| unsupported(word)),
    };
    let mut piped = None;
    for stage in words.split(|word| *word == "|") {
        piped = Some(match stage {
            [only] if piped.is_none() => operand(only)?,
            [function, operands @ ..] => {
                call(function, &operands.iter().map(operand).chain(piped.map(Ok)).collect::<Result<Vec<_>>>()?)?
            }
            [] => return Err(Error::new("a part of it is empty")),
        });
    }
    piped.filter(|value| !value.is_null()).map(|value| plain(&value)).ok_or_else(no_such_parameter)
}

fn no_such_parameter() -> Error {
    Error::new("the generator gives no such parameter")
}

fn call(function: &str, operands: &[Json]) -> Result<Json> {
    let step = |value: &Json, key: &Json| key.as_u64().map_or(&value[plain(key)], |at| &value[at as usize]).clone();
    match (function, operands) {
        ("index", [start, keys @ ..]) => return Ok(keys.iter().fold(start.clone(), |value, key| step(&value, key))),
        ("default", [default, value]) => {
            return Ok(if value.is_null() || value == "" { default } else { value }.clone());
        }
        _ => {}
    }
    let texts: Vec<_> = operands.iter().map(plain).collect();
    let result = match (function, texts.as_slice()) {
        ("toJson", [_]) => operands[0].to_string(),
        ("toString", [text]) => text.clone(),
        ("quote", [text]) => Json::from(text.as_str()).to_string(),
        ("lower", [text]) => text.to_lowercase(),
        ("upper", [text]) => text.to_uppercase(),
        ("trim", [text]) => text.trim().into(),
        ("normalize", [text]) => normalized(text),
        ("replace", [old, new, text]) => text.replace(old, new),
        ("trimPrefix", [prefix, text]) => text.strip_prefix(prefix).unwrap_or(text).into(),
        ("trimSuffix", [suffix, text]) => text.strip_suffix(suffix).unwrap_or(text).into(),
        _ => return Err(unsupported(function)),
    };
    if operands.iter().any(Json::is_null) { Err(no_such_parameter()) } else { Ok(result.into()) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Dialect;

    #[test]
    fn both_dialects_fill_in_what_they_know() {
        let nested = json!({"path": {"segments": ["apps", "My_Shop"]}, "port": 80});
        let fill = |dialect: Dialect, text| {
            dialect.fill(text, &dialect.parameters(nested.clone())).map_err(|it| it.to_string())
        };
        assert_eq!(
            fill(Dialect::Flat, "{{ port }}/{{path.segments.0}}/{{ .Values.x }}").unwrap(),
            "80/apps/{{ .Values.x }}"
        );
        assert_eq!(fill(Dialect::Go, "a {{- index .path.segments 1 | normalize }}").unwrap(), "amy-shop");
        assert_eq!(fill(Dialect::Go, r#"{{ .gone | default "a|b" }}"#).unwrap(), "a|b");
        assert_eq!(
            fill(Dialect::Go, "{{.gone}}").unwrap_err(),
            "in `{{.gone}}`: the generator gives no such parameter"
        );
        assert_eq!(fill(Dialect::Go, "{{if .port}}").unwrap_err(), "in `{{if .port}}`: runbook does not support `if`");
    }
}
