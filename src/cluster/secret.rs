//! Special handling of Secrets: their `data` and `stringData` fields, and keeping their values out of output.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::Regex;

use super::{Json, LAST_APPLIED};
use crate::controller::Secrets;
use crate::value::Value;

const VALUE_FIELDS: [&str; 2] = ["data", "stringData"];

/// Moves `stringData` into `data`, as the server does. If a value is not a string, nothing is moved, so that the server
/// refuses the Secret.
pub(crate) fn fold_string_data(secret: &mut Json) {
    let Some(plain) = secret["stringData"].as_object().cloned() else { return };
    let has_room = secret["data"].is_object() || secret["data"].is_null();
    if !has_room || !plain.values().all(|value| value.is_string() || value.is_null()) {
        return;
    }
    for (key, value) in plain {
        secret["data"][key] = value.as_str().map(|value| BASE64_STANDARD.encode(value)).into();
    }
    if let Some(fields) = secret.as_object_mut() {
        fields.shift_remove("stringData");
    }
}

/// Replaces each value with `mask`, and also the last-applied annotation, which repeats the values. The keys stay.
pub(crate) fn mask_secret(secret: &mut Json, mask: &str) {
    let annotations = secret.pointer_mut("/metadata/annotations");
    if let Some(manifest) = annotations.and_then(|annotations| annotations.get_mut(LAST_APPLIED)) {
        *manifest = mask.into();
    }
    for field in VALUE_FIELDS {
        match secret.get_mut(field) {
            Some(Json::Object(values)) => values.values_mut().for_each(|value| *value = mask.into()),
            Some(other) => *other = mask.into(),
            None => {}
        }
    }
}

/// Converts an object for a result. If it is a Secret, its values are marked, so that they stay secret in later tasks.
/// `edit` may remove fields first, even the kind.
pub(crate) fn with_secret_marks(object: Json, edit: impl FnOnce(Json) -> Json) -> Value {
    let is_secret = object["kind"] == "Secret";
    let mut object = Value::from(edit(object));
    if is_secret {
        for field in VALUE_FIELDS {
            object = mark_field(object, &[field]);
        }
        object = mark_field(object, &["metadata", "annotations", LAST_APPLIED]);
    }
    object
}

fn mark_field(parent: Value, path: &[&str]) -> Value {
    let Some((key, rest)) = path.split_first() else { return parent.into_secret() };
    let Some(mut fields) = parent.as_map().cloned() else { return parent };
    if let Some(field) = fields.get_mut(*key) {
        *field = mark_field(field.clone(), rest);
    }
    fields.into()
}

/// The values of a Secret, and nothing for any other object.
pub(crate) fn secret_values(object: &Json) -> Value {
    VALUE_FIELDS.iter().filter(|_| object["kind"] == "Secret").map(|field| Value::from(&object[field])).collect()
}

/// Hides secret values in a server's message about a Secret. The message may quote one value of the `sent` object, or
/// the whole object with its stored values.
pub(super) fn redact_message(message: &str, sent: &Json) -> String {
    static QUOTATION: LazyLock<Regex> = LazyLock::new(|| {
        let patterns = [
            r#"(Invalid value: )"(?:[^"\\]|\\.)*""#,
            r"(Invalid value: )(?:\{|map\[|\[\]byte).*[}\]]",
            r"(, got )&?value\..*\}",
            r"(error found in #\d+ byte of ).*\|\.\.\.",
        ];
        Regex::new(&patterns.join("|")).expect("a valid pattern")
    });
    let values = Secrets::default();
    for field in &VALUE_FIELDS {
        values.add_all(&(&sent[field]).into());
    }
    values.hide(&QUOTATION.replace_all(message, format!("${{1}}${{2}}${{3}}${{4}}{}", Secrets::MASK))).into_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::redact_message;

    #[test]
    fn a_quoted_object_or_value_is_left_out() {
        let whole = r#"patch: Invalid value: "{\"data\":{\"old\":\"c3RvcmVk\"}}": illegal base64 data"#;
        assert_eq!(redact_message(whole, &json!({})), "patch: Invalid value: ********: illegal base64 data");
        let typed = ".stringData.pin: expected string, got &value.valueUnstructured{Value:4711}";
        assert_eq!(redact_message(typed, &json!({})), ".stringData.pin: expected string, got ********");
        assert_eq!(redact_message("denied d2FsbnV0LTEx", &json!({"data": {"a": "d2FsbnV0LTEx"}})), "denied ********");
    }
}
