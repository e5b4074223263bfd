//! Reading Argo CD's mappings so that no field is passed over in silence.

use crate::cluster::Json;
use crate::value::{Error, Result};

/// Refuses any field of `object`, which is at `path`, that is set and is not among `known`.
pub(super) fn only(object: &Json, path: &str, known: &[&str]) -> Result<()> {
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

/// A scalar as text; empty for null.
pub(super) fn plain(value: &Json) -> String {
    match value {
        Json::Null => String::new(),
        Json::String(text) => text.clone(),
        other => other.to_string(),
    }
}
