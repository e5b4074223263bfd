//! Keeps the ciphertext of SOPS files in `group_vars` and `host_vars` from being used as values.

use std::sync::Arc;

const METADATA_KEY: &str = "sops";
fn has_ciphertext(value: &Value) -> bool {
    value.to_string().contains("ENC[")
}
use crate::value::{Error, Map, Result, Value};

/// The endings of the files that the vars plugin `community.sops.sops` reads.
pub(super) const EXTENSIONS: [&str; 3] = [".sops.yml", ".sops.yaml", ".sops.json"];

/// The variables of an encrypted file that are in the clear. Fails unless vars plugins have `decrypted` all others.
pub(super) fn without_ciphertext(file: &Map, decrypted: &[Arc<Map>]) -> Result<Arc<Map>> {
    let is_decrypted = |name: &Value| decrypted.iter().any(|layer| layer.get(name).is_some_and(|v| !has_ciphertext(v)));
    let mut clear = Map::new();
    for (name, value) in file.iter().filter(|(name, _)| name.as_str() != Some(METADATA_KEY)) {
        if !has_ciphertext(value) {
            clear.insert(name, value);
        } else if !is_decrypted(name) {
            let message = format!("`{name}` is encrypted with SOPS, and no vars plugin has decrypted it");
            return Err(Error::new(message)
                .at(name.location())
                .hint("set `vars_plugins_enabled = host_group_vars,community.sops.sops` under `[defaults]`")
                .hint("that plugin reads the files whose names end in `.sops.yml`, `.sops.yaml` or `.sops.json`"));
        }
    }
    Ok(clear.into())
}
