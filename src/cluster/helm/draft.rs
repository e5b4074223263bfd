//! Copies of Helm's repositories and logins, in which check mode keeps what its tasks would have changed.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde_json::json;
use tempfile::TempDir;
use tokio::sync::Mutex;

use super::{Helm, Invocation, Password, private_folder, registry_key, unwritable};
use crate::cluster::Json;
use crate::value::Result;

const REPOSITORIES: (&str, &str) = ("HELM_REPOSITORY_CONFIG", "repositories.yaml");
const LOGINS: (&str, &str) = ("HELM_REGISTRY_CONFIG", "registries.json");
const INDEXES: (&str, &str) = ("HELM_REPOSITORY_CACHE", "cache");

/// A run's copies, by the file of repositories that each stands in for.
#[derive(Default)]
pub struct Drafts(Mutex<HashMap<PathBuf, TempDir>>);

impl Drafts {
    /// Has `helm` work on the copy of its settings, if there is one. One is made if it `will_write`.
    pub async fn lend(&self, helm: &mut Helm, will_write: bool) -> Result<()> {
        let mut drafts = self.0.lock().await;
        if drafts.is_empty() && !will_write {
            return Ok(());
        }
        let original = helm.setting(REPOSITORIES.0).await?;
        if will_write && !drafts.contains_key(&original) {
            let (logins, indexes) = tokio::try_join!(helm.setting(LOGINS.0), helm.setting(INDEXES.0))?;
            let folder = private_folder()?;
            copy_settings(&original, &logins, &indexes, folder.path()).map_err(unwritable)?;
            drafts.insert(original.clone(), folder);
        }
        if let Some(folder) = drafts.get(&original).map(TempDir::path) {
            for (variable, name) in [REPOSITORIES, LOGINS, INDEXES] {
                helm.set_variable(variable, &folder.join(name));
            }
            helm.draft = Some(folder.into());
        }
        Ok(())
    }

    pub async fn discard(&self) {
        self.0.lock().await.clear();
    }
}

fn copy_settings(repositories: &Path, logins: &Path, indexes: &Path, to: &Path) -> std::io::Result<()> {
    let cache = to.join(INDEXES.1);
    std::fs::create_dir(&cache)?;
    let cached = indexes.read_dir().into_iter().flatten().flatten();
    let cached = cached.filter(|entry| entry.file_name().to_string_lossy().ends_with("-index.yaml"));
    let files = [(repositories.into(), to.join(REPOSITORIES.1)), (logins.into(), to.join(LOGINS.1))];
    for (from, to) in cached.map(|entry| (entry.path(), cache.join(entry.file_name()))).chain(files) {
        match std::fs::copy(from, to) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => return Err(cause),
            _ => {}
        }
    }
    Ok(())
}

impl Helm {
    /// Makes a change to repositories or logins in the copy. Any other call, or one without a copy, does nothing.
    pub async fn assume(&self, call: &Invocation) -> Result<()> {
        let (Some(folder), Some(name)) = (&self.draft, call.operands.first()) else { return Ok(()) };
        match call.verb().as_str() {
            "repo add" | "repo remove" => self.run(call).await.map(drop),
            // Helm itself might hand the password to a keychain.
            "registry login" | "registry logout" => {
                let file = folder.join(LOGINS.1);
                let mut logins = read_logins(&file);
                let login = call.username.clone().map(|username| Password { username, password: call.input.clone() });
                let mut auths = logins["auths"].as_object().cloned().unwrap_or_default();
                auths.shift_remove(registry_key(name));
                auths.extend(login.map(|login| (registry_key(name).into(), json!({"auth": login.encoded()}))));
                logins["auths"] = auths.into();
                std::fs::write(file, logins.to_string()).map_err(unwritable)
            }
            _ => Ok(()),
        }
    }

    /// The file of registry logins. If it is damaged, Helm says so when it needs it.
    pub async fn logins(&self) -> Result<Json> {
        Ok(read_logins(&self.setting(LOGINS.0).await?))
    }
}

fn read_logins(file: &Path) -> Json {
    let content = std::fs::read(file).unwrap_or_default();
    Json::Object(serde_json::from_slice(&content).unwrap_or_default())
}
