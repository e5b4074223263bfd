//! SOPS files in `group_vars` and `host_vars`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::directory;
use crate::controller::{Controller, SopsOptions, config, is_missing_key};
use crate::value::sops::{METADATA_KEY, is_encrypted, may_be_ciphertext};
use crate::value::{Error, ErrorKind, Map, Result, Value};

/// The first of the files such as `all.sops.yml`, which `host_group_vars` would pass over.
pub(super) fn own_file_name(owner: &str, exists: impl Fn(&str) -> bool, controller: &Controller) -> Option<String> {
    let extensions = controller.config.list(config::SOPS_VALID_EXTENSIONS);
    extensions.map(|extension| format!("{owner}{extension}")).find(|name| exists(name))
}

/// The files that the vars plugin `community.sops.sops` reads in the directory of a host or a group.
pub(super) fn files_under(path: &Path, controller: &Controller) -> Result<Vec<PathBuf>> {
    let is_wanted = |path: &Path| {
        let name = directory::file_name(path);
        path.is_dir() || controller.config.list(config::SOPS_VALID_EXTENSIONS).any(|ending| name.ends_with(ending))
    };
    if path.is_dir() { directory::find_files(path, &is_wanted) } else { Ok(Vec::new()) }
}

/// Reads a file as the vars plugin `community.sops.sops` does.
pub(super) fn load_for_plugin(file: &Path, controller: &Controller) -> Result<Arc<Map>> {
    let stored = Controller::to_mapping(controller.load(file)?, file)?;
    if is_encrypted(&stored) {
        return decrypt(&stored, controller);
    }
    let message = format!("`{}` is not encrypted with SOPS", file.display());
    match controller.config.text(config::SOPS_HANDLE_UNENCRYPTED_FILES) {
        Some("skip") => {}
        Some("warn") => controller.warn(format!("{message}, and is not read"), None),
        _ => {
            return Err(
                Error::new(message).hint("encrypt it, or set `handle_unencrypted_files` under `[community.sops]`")
            );
        }
    }
    Ok(Arc::default())
}

/// Like a missing vault password, a missing key has the kind that stops only a run which uses the file.
pub(super) fn decrypt(stored: &Arc<Map>, controller: &Controller) -> Result<Arc<Map>> {
    let decrypted = controller.decrypt_variables(stored.clone(), &SopsOptions::of_settings(controller).keys);
    decrypted.map_err(|error| if is_missing_key(&error) { error.with_kind(ErrorKind::Syntax) } else { error })
}

/// The variables of an encrypted file that are in the clear, if other vars plugins have `decrypted` all the rest. Those
/// plugins then decide the precedence of what they have decrypted.
pub(super) fn without_ciphertext(file: &Map, decrypted: &[Arc<Map>]) -> Option<Arc<Map>> {
    let is_decrypted =
        |name: &Value| decrypted.iter().any(|layer| layer.get(name).is_some_and(|value| !may_be_ciphertext(value)));
    let mut clear = Map::new();
    for (name, value) in file.iter().filter(|(name, _)| name.as_str() != Some(METADATA_KEY)) {
        if !may_be_ciphertext(value) {
            clear.insert(name, value);
        } else if !is_decrypted(name) {
            return None;
        }
    }
    (!decrypted.is_empty()).then(|| clear.into())
}
