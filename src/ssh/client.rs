//! The state that all SSH connections of a run share: jump hosts, parsed files, keys, agents and the prompt.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::Mutex;

use super::agent::SshAgent;
use super::config_file;
use super::file_cache::FileCache;
use super::identity::{KeyFile, UnlockResult};
use super::known_hosts::KnownHostsFile;
use super::options::SshOptions;
use super::route::JumpPool;
use super::startup_limiter::StartupLimiter;
use crate::value::{Error, Result};

/// Asks the user a question. The `bool` says whether the answer is echoed. Returns `None` if there is nobody to ask.
type PromptFn = dyn Fn(&str, bool) -> Result<Option<String>> + Send + Sync;

/// A handle to the shared state. Clones share that state, and two clients are equal only if they share it.
#[derive(Clone, Default)]
pub struct SshClient(pub(super) Arc<SshClientState>);

#[derive(Default)]
pub(super) struct SshClientState {
    pub jump_pool: JumpPool,
    pub startup_limiter: StartupLimiter,
    pub config_files: FileCache<Vec<config_file::SshConfigLine>>,
    pub known_hosts: FileCache<KnownHostsFile>,
    pub key_files: FileCache<KeyFile>,
    /// The private keys that are given in `ansible_private_key`, by their text.
    pub inline_keys: parking_lot::Mutex<HashMap<String, Arc<KeyFile>>>,
    agents: parking_lot::Mutex<HashMap<PathBuf, Arc<SshAgent>>>,
    /// The result of unlocking each encrypted key, by the key's text and the passphrase that was given for it.
    pub unlocked_keys: Mutex<HashMap<(String, Option<String>), UnlockResult>>,
    prompt: Mutex<Option<Arc<PromptFn>>>,
}

impl SshClient {
    pub fn with_prompt(prompt_user: impl Fn(&str, bool) -> Result<Option<String>> + Send + Sync + 'static) -> Self {
        Self(Arc::new(SshClientState { prompt: Mutex::new(Some(Arc::new(prompt_user))), ..SshClientState::default() }))
    }

    pub(super) fn agent(&self, socket: &Path) -> Arc<SshAgent> {
        self.0.agents.lock().entry(socket.into()).or_insert_with(|| Arc::new(SshAgent::new(socket.into()))).clone()
    }

    /// Asks the user a question, one at a time however many hosts are connecting. Returns `None` in `BatchMode`, or if
    /// there is nobody to ask.
    pub(super) async fn prompt_user(
        &self,
        question: String,
        echo: bool,
        options: &SshOptions,
    ) -> Result<Option<String>> {
        let guard = self.0.prompt.lock().await;
        let Some(prompt_user) = guard.clone().filter(|_| !options.has_value("BatchMode", "yes")) else {
            return Ok(None);
        };
        // Some questions come from the server, which must not be able to send control codes to the terminal.
        let question = question.replace(|c: char| c.is_control() && c != '\n', "");
        let answer = tokio::task::spawn_blocking(move || prompt_user(&question, echo)).await;
        answer.map_err(|cause| Error::new(cause.to_string()))?
    }
}

impl PartialEq for SshClient {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for SshClient {}

impl Hash for SshClient {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}
