//! Helpers for reading the objects of Argo CD and Flux so that no field is silently ignored.

use std::sync::Arc;

use crate::cluster::{Json, text};
use crate::value::{Error, Result, SourceText, Value, yaml};

const UNSUPPORTED: &str = "runbook does not support";

/// Fails if `object` has a field that is not in `known` and is neither null nor false. `path` names it in the error.
pub(in crate::modules::k8s) fn reject_unknown_fields(object: &Json, path: &str, known: &[&str]) -> Result<()> {
    let fields = match object {
        Json::Null => return Ok(()),
        Json::Object(fields) => fields,
        _ => return Err(Error::new(format!("`{path}` must be a mapping"))),
    };
    match fields.iter().find(|(name, value)| !known.contains(&name.as_str()) && !value.is_null() && **value != false) {
        Some((name, _)) => Err(unsupported(&format!("{path}.{name}")).suggest(name, known)),
        None => Ok(()),
    }
}

pub(in crate::modules::k8s) fn unsupported(what: &str) -> Error {
    Error::new(format!("{UNSUPPORTED} `{what}`"))
}

pub(in crate::modules::k8s) fn is_unsupported(error: &Error) -> bool {
    error.message.contains(UNSUPPORTED)
}

/// Reads YAML that is embedded in a field. `name` stands for it in errors.
pub(in crate::modules::k8s) fn parse_yaml(name: &str, text: &str) -> Result<Json> {
    read_yaml(&SourceText::new(name, text))
}

pub(in crate::modules::k8s) fn read_yaml(source: &Arc<SourceText>) -> Result<Json> {
    Ok(yaml::load_as_kubectl(source)?.first().map_or(Json::Null, Value::to_json))
}

/// Whether a value says no more than its absence would.
pub(in crate::modules::k8s) fn is_blank(value: &Json) -> bool {
    match value {
        Json::Object(fields) => fields.values().all(is_blank),
        Json::Array(items) => items.is_empty(),
        _ => value.is_null() || *value == false || value == "",
    }
}

pub(in crate::modules::k8s) fn name_of(object: &Json) -> &str {
    text(&object["metadata"]["name"])
}

/// A scalar as text. Null becomes the empty string.
pub(in crate::modules::k8s) fn scalar_text(value: &Json) -> String {
    match value {
        Json::Null => String::new(),
        Json::String(text) => text.clone(),
        other => other.to_string(),
    }
}
