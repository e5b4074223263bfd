//! Masks the data of Kubernetes Secrets by its position, wherever a result or a loop item contains a Secret.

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
        Value::Map(fields) => {
            fields.iter().map(|(key, field)| (key, without_secret_data(field))).collect::<Map>().into()
        }
        Value::List(items) => items.iter().map(without_secret_data).collect(),
        plain => plain.clone(),
    }
}
