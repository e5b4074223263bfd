//! What the connections of one run share: jump hosts, files, keys, agents and the person at the keyboard.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::Mutex;

use super::agent::Agent;
use super::config_file;
use super::crowd::Crowds;
use super::identity::{KeyFile, Unlocked};
use super::known_hosts::Listing;
use super::options::Options;
use super::parsed::Parsed;
use super::route::Jumps;
use crate::value::{Error, Result};

/// Shows a question, with or without an echo of the answer. `None` when nobody is there.
type Ask = dyn Fn(&str, bool) -> Result<Option<String>> + Send + Sync;

/// Its clones are the same client, and equal.
#[derive(Clone, Default)]
pub struct Client(pub(super) Arc<Parts>);

#[derive(Default)]
pub(super) struct Parts {
    pub jumps: Jumps,
    pub crowds: Crowds,
    pub config_files: Parsed<Vec<config_file::Line>>,
    pub known_hosts: Parsed<Listing>,
    pub key_files: Parsed<KeyFile>,
    /// The keys that variables hold, by their text.
    pub given_keys: parking_lot::Mutex<HashMap<String, Arc<KeyFile>>>,
    agents: parking_lot::Mutex<HashMap<PathBuf, Arc<Agent>>>,
    /// By the key's text and the passphrase that was given for it.
    pub unlocked: Mutex<HashMap<(String, Option<String>), Unlocked>>,
    keyboard: Mutex<Option<Arc<Ask>>>,
}

impl Client {
    pub fn asking(ask: impl Fn(&str, bool) -> Result<Option<String>> + Send + Sync + 'static) -> Self {
        Self(Arc::new(Parts { keyboard: Mutex::new(Some(Arc::new(ask))), ..Parts::default() }))
    }

    pub(super) fn agent(&self, socket: &Path) -> Arc<Agent> {
        self.0.agents.lock().entry(socket.into()).or_insert_with(|| Arc::new(Agent::new(socket.into()))).clone()
    }

    /// One question at a time, however many hosts connect.
    pub(super) async fn ask(&self, question: String, echo: bool, options: &Options) -> Result<Option<String>> {
        let keyboard = self.0.keyboard.lock().await;
        let Some(ask) = keyboard.clone().filter(|_| !options.is("BatchMode", "yes")) else { return Ok(None) };
        // A server words some questions, and must not drive the terminal with them.
        let question = question.replace(|it: char| it.is_control() && it != '\n', "");
        let answer = tokio::task::spawn_blocking(move || ask(&question, echo)).await;
        answer.map_err(|cause| Error::new(cause.to_string()))?
    }
}

impl PartialEq for Client {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Client {}

impl Hash for Client {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}
