//! Helpers for reading Argo CD's objects so that no field is silently ignored.

use crate::cluster::Json;
use crate::value::{Error, Result};

/// Fails if `object` has a field that is not in `known` and is neither null nor false. `path` names it in the error.
pub(super) fn reject_unknown_fields(object: &Json, path: &str, known: &[&str]) -> Result<()> {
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

pub(super) fn unsupported(what: &str) -> Error {
    Error::new(format!("runbook does not support `{what}`"))
}

/// A scalar as text. Null becomes the empty string.
pub(super) fn scalar_text(value: &Json) -> String {
    match value {
        Json::Null => String::new(),
        Json::String(text) => text.clone(),
        other => other.to_string(),
    }
}
