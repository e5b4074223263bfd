//! The values of Kubernetes Secrets, which are hidden by their position wherever a result or a loop's item holds one.

use crate::cluster::mask_secret;
use crate::controller::Secrets;
use crate::value::{Map, Value};

pub(super) fn without_secret_data(value: &Value) -> Value {
    match value {
        Value::Map(fields) if fields.get("kind").and_then(Value::as_str) == Some("Secret") => {
            let mut secret = value.to_json();
            mask_secret(&mut secret, Secrets::MASK);
            secret.into()
        }
        Value::Map(fields) => fields.iter().map(|(key, it)| (key, without_secret_data(it))).collect::<Map>().into(),
        Value::List(items) => items.iter().map(without_secret_data).collect(),
        plain => plain.clone(),
    }
}
