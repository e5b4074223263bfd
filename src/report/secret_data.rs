//! Masks the secrets in a result by their position: marked values, and the data of Kubernetes Secrets.

use crate::cluster::mask_secret;
use crate::controller::Secrets;
use crate::engine::TaskResult;
use crate::value::{Map, SecretOrigin, Value};

/// A task's result without its secrets.
pub(super) fn displayed_fields(result: &TaskResult) -> Map {
    let mut fields = result.outcome.result.clone();
    fields.retain(|name, _| !matches!(name.as_str(), Some("diff" | "exception" | "failed_when_suppressed_exception")));
    // These become variables, so their names tell which are secret.
    for name in ["ansible_facts", "item"] {
        if let Some(variables) = fields.get_mut(name) {
            *variables = result.secrets.mark_variable(variables.clone(), SecretOrigin::None);
        }
    }
    without_secret_data(&result.secrets.mask(&fields.into())).into_map().unwrap_or_default()
}

/// What a `debug` task prints. The user has asked to see its secrets, but not to keep them in a file.
pub(super) fn debug_fields(result: &TaskResult, fields: &Map, reveals_secrets: bool) -> Map {
    if reveals_secrets {
        return fields.clone();
    }
    without_secret_data(&result.secrets.mask(&fields.clone().into())).into_map().unwrap_or_default()
}

pub(super) fn without_secret_data(value: &Value) -> Value {
    match value {
        Value::Map(fields) if fields.get("kind").and_then(Value::as_str) == Some("Secret") => {
            let mut secret = value.to_json();
            mask_secret(&mut secret, Secrets::MASK);
            secret.into()
        }
        Value::Map(fields) => {
            fields.iter().map(|(key, field)| (key, without_secret_data(field))).collect::<Map>().into()
        }
        Value::List(items) => items.iter().map(without_secret_data).collect(),
        plain => plain.clone(),
    }
}
