//! The two template syntaxes of an ApplicationSet.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::json;

use super::fields::{scalar_text, unsupported};
use crate::cluster::Json;
use crate::value::{Error, Result};

/// Matches one `{{ ... }}`, which Go calls an action, with the whitespace that `{{-` and `-}}` trim.
static ACTION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s)(?:\s*\{\{- |\{\{)(.*?)(?: -\}\}\s*|\}\})").expect("the pattern is valid"));
static WORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|`[^`]*`|\||[^\s|]+"#).expect("the pattern is valid"));

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AppSetSyntax {
    /// `{{path.basename}}`, where the parameters are flat and their names contain dots.
    Flat,
    /// `{{.path.basename}}`, where the parameters are nested.
    Go,
}

impl AppSetSyntax {
    /// Converts nested parameters to the form that this syntax reads.
    pub(super) fn parameters(self, nested: Json) -> Json {
        if self == Self::Go { nested } else { flatten(&nested) }
    }

    /// Renders every string in `value`, including the keys of mappings.
    pub(super) fn render(self, value: &Json, parameters: &Json) -> Result<Json> {
        Ok(match value {
            Json::String(text) => self.render_text(text, parameters)?.into(),
            Json::Array(items) => items.iter().map(|item| self.render(item, parameters)).collect::<Result<_>>()?,
            Json::Object(fields) => {
                let filled = fields
                    .iter()
                    .map(|(key, inner)| Ok((self.render_text(key, parameters)?, self.render(inner, parameters)?)));
                filled.collect::<Result<_>>()?
            }
            other => other.clone(),
        })
    }

    fn render_text(self, text: &str, parameters: &Json) -> Result<String> {
        let mut filled = String::new();
        let mut end = 0;
        for found in ACTION.captures_iter(text) {
            let whole = found.get_match();
            let action = found[1].trim();
            filled += &text[end..whole.start()];
            filled += &match self {
                // As in Argo CD, an unknown parameter is left as it is, so that a chart's values can contain the
                // chart's own templates.
                Self::Flat => parameters.get(action).map_or(whole.as_str().into(), scalar_text),
                Self::Go => {
                    evaluate(action, parameters).map_err(|error| error.context(format!("in `{{{{{action}}}}}`")))?
                }
            };
            end = whole.end();
        }
        Ok(filled + &text[end..])
    }
}

/// Flattens nested parameters into a mapping from each scalar's dotted path to its text.
pub(super) fn flatten(nested: &Json) -> Json {
    fn add(path: &str, value: &Json, flat: &mut Json) {
        let child_path =
            |key: &dyn std::fmt::Display| if path.is_empty() { key.to_string() } else { format!("{path}.{key}") };
        match value {
            Json::Object(fields) => fields.iter().for_each(|(key, inner)| add(&child_path(key), inner, flat)),
            Json::Array(items) => {
                items.iter().enumerate().for_each(|(index, inner)| add(&child_path(&index), inner, flat));
            }
            scalar => flat[path] = scalar_text(scalar).into(),
        }
    }
    let mut flat = json!({});
    add("", nested, &mut flat);
    flat
}

/// Turns a name into a valid DNS name.
pub(super) fn to_dns_name(name: &str) -> String {
    let sanitize = |character: char| {
        if character.is_ascii_alphanumeric() || character == '.' { character.to_ascii_lowercase() } else { '-' }
    };
    name.chars().map(sanitize).take(253).collect::<String>().trim_matches(['-', '.']).into()
}

/// Evaluates a Go template action: a pipeline of field references, literals and a few functions.
fn evaluate(action: &str, parameters: &Json) -> Result<String> {
    let words: Vec<_> = WORD.find_iter(action).map(|word| word.as_str()).collect();
    let operand = |word: &&str| match word.trim_start_matches('$').strip_prefix('.') {
        Some(path) => {
            Ok(path.split('.').filter(|key| !key.is_empty()).fold(parameters, |value, key| &value[key]).clone())
        }
        None if word.starts_with('`') => Ok(word.trim_matches('`').into()),
        None => serde_json::from_str::<Json>(word).map_err(|_| unsupported(word)),
    };
    let mut piped = None;
    for stage in words.split(|word| *word == "|") {
        piped = Some(match stage {
            [only] if piped.is_none() => operand(only)?,
            [function, operands @ ..] => call_function(
                function,
                &operands.iter().map(operand).chain(piped.map(Ok)).collect::<Result<Vec<_>>>()?,
            )?,
            [] => return Err(Error::new("a stage of the pipeline is empty")),
        });
    }
    piped.filter(|value| !value.is_null()).map(|value| scalar_text(&value)).ok_or_else(no_such_parameter)
}

fn no_such_parameter() -> Error {
    Error::new("the generator gives no such parameter")
}

fn call_function(function: &str, operands: &[Json]) -> Result<Json> {
    let child = |value: &Json, key: &Json| {
        key.as_u64().map_or(&value[scalar_text(key)], |index| &value[index as usize]).clone()
    };
    match (function, operands) {
        ("index", [start, keys @ ..]) => return Ok(keys.iter().fold(start.clone(), |value, key| child(&value, key))),
        ("default", [default, value]) => {
            return Ok(if value.is_null() || value == "" { default } else { value }.clone());
        }
        _ => {}
    }
    let texts: Vec<_> = operands.iter().map(scalar_text).collect();
    let result = match (function, texts.as_slice()) {
        ("toJson", [_]) => operands[0].to_string(),
        ("toString", [text]) => text.clone(),
        ("quote", [text]) => Json::from(text.as_str()).to_string(),
        ("lower", [text]) => text.to_lowercase(),
        ("upper", [text]) => text.to_uppercase(),
        ("trim", [text]) => text.trim().into(),
        ("normalize", [text]) => to_dns_name(text),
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

    use super::AppSetSyntax;

    #[test]
    fn both_syntaxes_render_known_parameters() {
        let nested = json!({"path": {"segments": ["apps", "My_Shop"]}, "port": 80});
        let fill = |syntax: AppSetSyntax, text| {
            syntax.render_text(text, &syntax.parameters(nested.clone())).map_err(|error| error.to_string())
        };
        assert_eq!(
            fill(AppSetSyntax::Flat, "{{ port }}/{{path.segments.0}}/{{ .Values.x }}").unwrap(),
            "80/apps/{{ .Values.x }}"
        );
        assert_eq!(fill(AppSetSyntax::Go, "a {{- index .path.segments 1 | normalize }}").unwrap(), "amy-shop");
        assert_eq!(fill(AppSetSyntax::Go, r#"{{ .gone | default "a|b" }}"#).unwrap(), "a|b");
        assert_eq!(
            fill(AppSetSyntax::Go, "{{.gone}}").unwrap_err(),
            "in `{{.gone}}`: the generator gives no such parameter"
        );
        assert_eq!(
            fill(AppSetSyntax::Go, "{{if .port}}").unwrap_err(),
            "in `{{if .port}}`: runbook does not support `if`"
        );
    }
}
