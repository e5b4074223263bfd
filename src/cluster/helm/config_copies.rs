//! Temporary copies of Helm's repositories and registry credentials. Check mode makes its changes in a copy, so that
//! later tasks see them and the user's own files stay untouched.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde_json::json;
use tempfile::TempDir;
use tokio::sync::Mutex;

use super::{HelmCli, HelmCommand, RepositoryCredentials, create_private_directory, registry_key, temp_file_error};
use crate::cluster::Json;
use crate::value::Result;

// Each pair is a Helm environment variable, and the name of its file or directory within a copy.
const REPOSITORY_CONFIG: (&str, &str) = ("HELM_REPOSITORY_CONFIG", "repositories.yaml");
const REGISTRY_CONFIG: (&str, &str) = ("HELM_REGISTRY_CONFIG", "registries.json");
const REPOSITORY_CACHE: (&str, &str) = ("HELM_REPOSITORY_CACHE", "cache");

/// The copies of Helm's configuration that a run has made, by the path of the original repositories file.
#[derive(Default)]
pub(crate) struct HelmConfigCopies(Mutex<HashMap<PathBuf, TempDir>>);

impl HelmConfigCopies {
    /// Points `helm` at the copy of its configuration, if there is one. With `will_write`, a missing copy is made
    /// first.
    pub(crate) async fn attach(&self, helm: &mut HelmCli, will_write: bool) -> Result<()> {
        let mut copies = self.0.lock().await;
        if copies.is_empty() && !will_write {
            return Ok(());
        }
        let original = helm.env_path(REPOSITORY_CONFIG.0).await?;
        if will_write && !copies.contains_key(&original) {
            let (registries, indexes) =
                tokio::try_join!(helm.env_path(REGISTRY_CONFIG.0), helm.env_path(REPOSITORY_CACHE.0))?;
            let directory = create_private_directory()?;
            copy_config(&original, &registries, &indexes, directory.path()).map_err(temp_file_error)?;
            copies.insert(original.clone(), directory);
        }
        if let Some(directory) = copies.get(&original).map(TempDir::path) {
            for (variable, name) in [REPOSITORY_CONFIG, REGISTRY_CONFIG, REPOSITORY_CACHE] {
                helm.set_variable(variable, &directory.join(name));
            }
            helm.config_copy = Some(directory.into());
        }
        Ok(())
    }

    pub(crate) async fn clear(&self) {
        self.0.lock().await.clear();
    }
}

fn copy_config(repositories: &Path, registries: &Path, indexes: &Path, to: &Path) -> std::io::Result<()> {
    let cache = to.join(REPOSITORY_CACHE.1);
    std::fs::create_dir(&cache)?;
    let cached = indexes.read_dir().into_iter().flatten().flatten();
    let cached = cached.filter(|entry| entry.file_name().to_string_lossy().ends_with("-index.yaml"));
    let files = [(repositories.into(), to.join(REPOSITORY_CONFIG.1)), (registries.into(), to.join(REGISTRY_CONFIG.1))];
    for (from, to) in cached.map(|entry| (entry.path(), cache.join(entry.file_name()))).chain(files) {
        match std::fs::copy(from, to) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => return Err(cause),
            _ => {}
        }
    }
    Ok(())
}

impl HelmCli {
    /// Applies a `helm repo` or `helm registry` change to the copy of the configuration. Does nothing for any other
    /// command, or if there is no copy.
    pub(crate) async fn simulate(&self, call: &HelmCommand) -> Result<()> {
        let (Some(directory), Some(name)) = (&self.config_copy, call.operands.first()) else { return Ok(()) };
        match call.subcommand().as_str() {
            "repo add" | "repo remove" => self.run(call).await.map(drop),
            // The file is edited directly, because Helm itself might store the password in a keychain.
            "registry login" | "registry logout" => {
                let file = directory.join(REGISTRY_CONFIG.1);
                let mut registries = read_registry_config(&file);
                let credentials = call
                    .username
                    .clone()
                    .map(|username| RepositoryCredentials { username, password: call.input.clone() });
                let mut auths = registries["auths"].as_object().cloned().unwrap_or_default();
                auths.shift_remove(registry_key(name));
                auths.extend(
                    credentials
                        .map(|credentials| (registry_key(name).into(), json!({"auth": credentials.to_base64()}))),
                );
                registries["auths"] = auths.into();
                std::fs::write(file, registries.to_string()).map_err(temp_file_error)
            }
            _ => Ok(()),
        }
    }

    /// Reads the file of registry credentials. A damaged file counts as empty: Helm reports it when it needs the file.
    pub(crate) async fn registry_config(&self) -> Result<Json> {
        Ok(read_registry_config(&self.env_path(REGISTRY_CONFIG.0).await?))
    }
}

fn read_registry_config(file: &Path) -> Json {
    let content = std::fs::read(file).unwrap_or_default();
    Json::Object(serde_json::from_slice(&content).unwrap_or_default())
}
