//! Recognizes files that SOPS has encrypted. They are valid YAML, so their ciphertext could pass for values.

use super::{Map, Value};

pub(crate) const METADATA_KEY: &str = "sops";

pub(crate) fn is_encrypted(content: &Map) -> bool {
    content.get(METADATA_KEY).and_then(|metadata| metadata.get("mac")).is_some_and(has_ciphertext)
}

pub(crate) fn has_ciphertext(value: &Value) -> bool {
    let mut is_found = false;
    value.for_each_scalar(&mut |scalar| is_found |= scalar.as_str().is_some_and(|text| text.starts_with("ENC[")));
    is_found
}
