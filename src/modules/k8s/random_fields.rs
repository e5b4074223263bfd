//! Finds the fields to which a chart gives random values.

use json_patch::jsonptr::PointerBuf;

use crate::cluster::Json;

/// The fields in which two renderings of the same input differ.
pub(super) fn random_fields(one: &Json, other: &Json) -> Vec<PointerBuf> {
    let children: Vec<(String, &Json, &Json)> = match (one, other) {
        _ if one == other => return Vec::new(),
        (Json::Object(fields), Json::Object(others)) if fields.keys().eq(others.keys()) => {
            fields.iter().map(|(key, value)| (key.clone(), value, &other[key])).collect()
        }
        (Json::Array(items), Json::Array(others)) if items.len() == others.len() => {
            items.iter().enumerate().map(|(index, item)| (index.to_string(), item, &other[index])).collect()
        }
        _ => return vec![PointerBuf::new()],
    };
    let mut found = Vec::new();
    for (key, one, other) in children {
        found.extend(random_fields(one, other).into_iter().map(|inner| inner.with_leading_token(key.as_str())));
    }
    found
}
