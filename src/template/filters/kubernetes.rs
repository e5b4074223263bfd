//! The `k8s_config_resource_name` filter, which appends a hash of the content to the name of a ConfigMap or a Secret.

use sha2::{Digest, Sha256};

use super::{Filter, PluginCall};
use crate::map;
use crate::value::{Error, Result, Value, json};

pub(super) const FILTERS: &[Filter] = &[Filter::new(&["kubernetes.core.k8s_config_resource_name"], &[], hashed_name)];

/// The suffix that `append_hash` gives a ConfigMap or a Secret: ten characters derived from its content.
pub(crate) fn content_hash(manifest: &Value) -> Option<String> {
    let field = |path: &[&str]| manifest.get_path(path).cloned().unwrap_or("".into());
    let mut hashed =
        map! { "data" => field(&["data"]), "kind" => field(&["kind"]), "name" => field(&["metadata", "name"]) };
    match manifest.get("kind")?.as_str()? {
        "ConfigMap" => {}
        "Secret" => _ = hashed.insert("type", field(&["type"])),
        _ => return None,
    }
    let separators = Some((",".into(), ":".into()));
    let style = json::JsonStyle { sort_keys: true, ensure_ascii: true, separators, ..json::JsonStyle::default() };
    let digest = hex::encode(Sha256::digest(json::dump(&hashed.into(), &style)));
    // Vowels, and the digits that look like vowels, are replaced so that the suffix cannot spell a word.
    let without_vowels = |digit| "013ae".find(digit).and_then(|index| "ghkmt".chars().nth(index)).unwrap_or(digit);
    Some(digest.chars().take(10).map(without_vowels).collect())
}

fn hashed_name(manifest: &Value, _: &PluginCall) -> Result<Value> {
    let name = manifest.get_path(&["metadata", "name"]).zip(content_hash(manifest));
    name.map(|(name, hash)| format!("{name}-{hash}").into())
        .ok_or_else(|| Error::new("expected a ConfigMap or a Secret that has a name"))
}
