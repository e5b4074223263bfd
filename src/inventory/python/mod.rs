//! Runs Ansible's inventory and vars plugins in a fork of the Python worker.

mod marks;
mod snapshot;

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

pub(super) use self::marks::{decode_variables, encode};
pub(super) use self::snapshot::{apply_changes, snapshot};
use crate::controller::{Controller, is_interrupted, run_blocking};
use crate::python::{WorkerChannel, WorkerConnection, WorkerMessage};
use crate::template::Templar;
use crate::value::{Error, Location, Map, Result, SourceText, Value, yaml};

const SIGNAL_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A fork that serves nothing else, because plugins keep their caches in it. It starts on first use.
pub(super) struct PluginWorker {
    controller: Arc<Controller>,
    templar: Arc<Templar>,
    connection: Option<WorkerConnection>,
    /// The content of each vault that a plugin has opened.
    pub opened_vaults: Vec<Value>,
}

impl PluginWorker {
    pub(super) fn new(controller: &Arc<Controller>, templar: &Arc<Templar>) -> Self {
        Self { controller: controller.clone(), templar: templar.clone(), connection: None, opened_vaults: Vec::new() }
    }

    /// Makes the next request start a new fork, which finds the plugins of the roles that were loaded meanwhile.
    pub(super) fn disconnect(&mut self) {
        self.connection = None;
    }

    pub(super) fn call(&mut self, request: Map) -> Result<Value> {
        run_blocking(|| exchange(&self.channel()?, request, &self.controller, &mut self.opened_vaults))
    }

    /// Like [`Self::call`], but a signal ends the wait, since a plugin may wait for its server without a time limit.
    pub(super) fn call_until_interrupted(&mut self, request: Map) -> Result<Value> {
        run_blocking(|| {
            let channel = self.channel()?;
            let (sender, receiver) = mpsc::channel();
            std::thread::scope(|scope| {
                let (controller, opened_vaults) = (&self.controller, &mut self.opened_vaults);
                scope.spawn(move || sender.send(exchange(&channel, request, controller, opened_vaults)));
                loop {
                    match receiver.recv_timeout(SIGNAL_POLL_INTERVAL) {
                        Err(RecvTimeoutError::Timeout) if is_interrupted() => self.connection = None,
                        Err(RecvTimeoutError::Timeout) => {}
                        reply => return reply.map_err(|cause| Error::new(cause.to_string()))?,
                    }
                }
            })
        })
    }

    fn channel(&mut self) -> Result<WorkerChannel> {
        let connection = self.connection.take().map_or_else(|| self.templar.python().connect(), Ok)?;
        Ok(self.connection.insert(connection).channel())
    }
}

/// Sends a request and returns its result. Python's only question is what a vault holds, so it never gets a password.
fn exchange(channel: &WorkerChannel, request: Map, controller: &Controller, opened: &mut Vec<Value>) -> Result<Value> {
    let mut message = channel.send_and_receive(request)?;
    let mut vault_error = None;
    loop {
        match message {
            WorkerMessage::Question(_, details) => {
                let envelope = details.get("envelope").and_then(Value::as_str).unwrap_or_default();
                let plain = controller.keyring.decrypt(envelope.as_bytes());
                let content = plain.as_ref().ok().map(|plain| register_secrets(plain, controller));
                if let Some(content) = content.filter(|content| !opened.contains(content)) {
                    opened.push(content);
                }
                vault_error = plain.as_ref().err().cloned().or(vault_error);
                message = channel.answer(plain.map(|plain| Value::Bytes(plain.into())))?;
            }
            WorkerMessage::Finished { result, warnings } => {
                for warning in warnings {
                    controller.warn(warning, None);
                }
                // A plugin may go on without a value that it could not decrypt, so this also replaces a success.
                return vault_error.map_or(result, Err);
            }
        }
    }
}

/// Hides a vault's content in all output, and returns it as a mapping if it is a file of variables.
fn register_secrets(plain: &[u8], controller: &Controller) -> Value {
    let text = String::from_utf8_lossy(plain).into_owned();
    let source = Arc::new(SourceText { path: "vault".into(), text, is_confidential: true });
    let parsed = yaml::load_project(&source, &|_, _| ()).ok().filter(|parsed| parsed.as_map().is_some());
    let content = parsed.unwrap_or_else(|| Value::from(&source.text));
    controller.secrets.add_all(&content);
    // A single `!vault` value may happen to look like a mapping.
    if !source.text.contains('\n') {
        controller.secrets.add(&source.text);
    }
    content
}

/// The location of a plugin's values, which stand in no line of a file.
pub(super) fn location_of(path: &Path) -> Location {
    Location::new(&SourceText::new(path, ""), 1, 1)
}
