//! What a module may ask of a device while it observes it.

use std::sync::{Arc, OnceLock};

use tokio::sync::{Mutex, OwnedMutexGuard};

use super::command_batch::CommandBatch;
use super::pool::DeviceSession;
use super::target::ConfirmTimer;
use crate::contract::{Context, Subject};
use crate::device::config::{DeviceConfig, Statement};
use crate::device::{ConfigStore, DeviceCommand, Platform, PushGuard};
use crate::ssh::HostKey;
use crate::value::{Result, Value};

/// Read-only access to a device. The task holds the session's lock, so no other task changes the device between its
/// observe and apply steps.
pub(crate) struct DeviceReader {
    pub platform: &'static Platform,
    host: String,
    check_mode: bool,
    /// The value of `--confirm`.
    pub(super) confirm_minutes: Option<u32>,
    /// The running configuration as the device first showed it to this task.
    pub(super) first_running: OnceLock<Arc<DeviceConfig>>,
    /// Whether earlier tasks may have changed the configuration by the time that a real run comes to this one.
    pub has_pending_changes: bool,
    pub(super) session: Mutex<OwnedMutexGuard<DeviceSession>>,
}

impl DeviceReader {
    pub(super) fn new(
        mut session: OwnedMutexGuard<DeviceSession>,
        platform: &'static Platform,
        context: &Context,
    ) -> Self {
        let host = context.host.to_string();
        let check_mode = context.check_mode;
        let confirm_minutes = context.run.family_options.get::<ConfirmTimer>().map(|timer| timer.minutes);
        session.device.begin_simulation(!check_mode || context.keeps_simulated_changes);
        let device = &session.device;
        let has_pending_changes = check_mode && (device.has_simulated_changes() || device.has_skipped_commands);
        Self {
            platform,
            host,
            check_mode,
            confirm_minutes,
            first_running: OnceLock::new(),
            has_pending_changes,
            session: Mutex::new(session),
        }
    }

    /// Reads a configuration. In check mode, it includes the changes that earlier tasks would have made.
    pub(crate) async fn configuration(&self, store: ConfigStore) -> Result<Arc<DeviceConfig>> {
        let device = &mut self.session.lock().await.device;
        if self.confirm_minutes.is_some() {
            device.require_no_unconfirmed_change().await?;
        }
        if store == ConfigStore::Running && self.first_running.get().is_none() {
            let actual = device.configuration(store).await?;
            let first = self.first_running.get_or_init(|| actual);
            if !self.check_mode {
                return Ok(first.clone());
            }
        }
        if self.check_mode { device.predicted(store).await } else { device.configuration(store).await }
    }

    /// Reads a configuration as the device shows it, without the simulated changes of check mode.
    pub(crate) async fn actual_configuration(&self, store: ConfigStore) -> Result<Arc<DeviceConfig>> {
        self.session.lock().await.device.configuration(store).await
    }

    /// Runs the batch and returns its outputs if all of its commands only read. Otherwise runs nothing and returns
    /// `None`.
    pub(crate) async fn run_if_read_only(&self, batch: &CommandBatch) -> Result<Option<Value>> {
        if !batch.commands.iter().all(|command| self.platform.is_read_only(&command.line)) {
            return Ok(None);
        }
        batch.run(&mut self.session.lock().await.device).await.map(Some)
    }

    /// Runs a command that the caller knows to change nothing, although the platform's table may not.
    pub(super) async fn run_harmless(&self, command: &DeviceCommand) -> Result<String> {
        self.session.lock().await.device.run(command).await
    }

    /// Records that check mode skips commands which a real run sends.
    pub(crate) async fn record_skipped_commands(&self) {
        self.session.lock().await.device.has_skipped_commands = true;
    }

    /// Runs one of runbook's own read-only commands. Returns `None` if the device rejects it.
    pub(crate) async fn query(&self, line: &'static str) -> Result<Option<String>> {
        self.session.lock().await.device.query(line).await
    }

    /// The device's own diff of what the statements would change, or `None` if it cannot give one.
    pub(crate) async fn session_diff(&self, statements: &[Statement]) -> Result<Option<String>> {
        let device = &mut self.session.lock().await.device;
        // The device's diff would be wrong, because it lacks the simulated changes of earlier tasks.
        if self.check_mode && device.has_simulated_changes() { Ok(None) } else { device.dry_run(statements).await }
    }

    /// Whether statements that the configuration does not show are in effect, by the device's own list of its defaults.
    pub(super) async fn has_as_defaults(&self, running: &DeviceConfig, statements: &[Statement]) -> Result<bool> {
        if statements.is_empty() || !running.may_hide(statements) {
            return Ok(false);
        }
        self.session.lock().await.device.has_as_defaults(statements).await
    }

    /// Whether the startup configuration is known to differ from the running one.
    pub(super) async fn is_unsaved(&self) -> Result<bool> {
        Ok(self.platform.has_startup_config()
            && *self.configuration(ConfigStore::Startup).await?
                != self.configuration(ConfigStore::Running).await?.without_vlan_database())
    }

    /// A prompt for the device's current mode, made from the inventory name and the real prompt's ending.
    pub(crate) async fn prompt(&self) -> Result<String> {
        Ok(format!("{}{}", self.host, self.session.lock().await.device.prompt_ending()?))
    }

    /// Fails while an earlier change awaits its confirmation.
    pub(crate) async fn ensure_no_pending_confirmation(&self) -> Result<()> {
        self.session.lock().await.device.require_no_unconfirmed_change().await
    }

    pub(crate) async fn verify(&self, guard: &PushGuard) -> Result<()> {
        self.session.lock().await.device.verify(guard).await
    }

    pub(super) async fn host_key(&self) -> Option<HostKey> {
        self.session.lock().await.device.host_key().cloned()
    }

    pub(crate) fn subject(&self, name: &str) -> Subject {
        Subject { target: self.host.clone(), name: name.into() }
    }
}
