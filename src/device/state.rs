//! The state of one device for the length of a run: its connection, and its cached and predicted configurations.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::config::{DeviceConfig, ListedVlan, Statement};
use super::connection::{DeviceAccess, DeviceConnection};
use super::transaction::ConfigPush;
use super::{DeviceCommand, Platform};
use crate::controller::Controller;
use crate::ssh::HostKey;
use crate::value::{Error, Result};

/// Which configuration of a device is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ConfigStore {
    Running,
    RunningWithDefaults,
    Startup,
}

/// A timer after which the device rolls a change back by itself, unless the change was confirmed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RevertTimer {
    pub minutes: u32,
    pub confirm_at_once: bool,
}

/// What a device has answered when it was asked for its VLAN database.
enum VlanDatabase {
    NotAsked,
    /// It has none, like most routers, and is not asked again.
    Absent,
    /// It has one. The output is kept until the next change, for a module that wants the same.
    Listed(Option<String>),
}

pub(crate) struct Device {
    pub(super) platform: &'static Platform,
    connection: Option<DeviceConnection>,
    /// Whether to use a configuration session, in which lines take effect together, on a platform that can also do
    /// without.
    pub uses_sessions: bool,
    /// Whether a task's own commands have run. They may have moved the session to another context.
    pub has_run_task_commands: bool,
    /// The time by which a revert timer that can be neither stopped nor queried will have run out.
    pub(super) session_timer_end: Option<Instant>,
    /// The configurations that have been read since the last change.
    cached: HashMap<ConfigStore, Arc<DeviceConfig>>,
    vlan_database: VlanDatabase,
    /// A revert timer was left running, so the configuration may change at any time.
    pub(super) may_revert: bool,
    /// The time by which that timer will have run out. A rollback waits for it.
    pub revert_timer_end: Option<Instant>,
    /// Whether runbook has checked that no earlier change awaits confirmation.
    pub(super) has_no_unconfirmed_change: bool,
    /// The index of the statement at which the last push stopped.
    pub(super) rejected_index: Option<usize>,
    /// The changes that check mode would have sent.
    simulated: Vec<Vec<Statement>>,
    /// How many of the simulated changes had been made at the last simulated save.
    simulated_saved_count: Option<usize>,
    /// How many simulated changes there were, and how many of them were saved, before a task whose own are not kept.
    kept_counts: Option<(usize, Option<usize>)>,
    predicted: HashMap<ConfigStore, Arc<DeviceConfig>>,
    /// Whether check mode has skipped a command, which may change the configuration in a real run.
    pub has_skipped_commands: bool,
}

impl Device {
    pub(crate) fn new(platform: &'static Platform) -> Self {
        let (cached, simulated, predicted) = Default::default();
        Self {
            platform,
            connection: None,
            uses_sessions: true,
            has_run_task_commands: false,
            session_timer_end: None,
            cached,
            vlan_database: VlanDatabase::NotAsked,
            may_revert: false,
            revert_timer_end: None,
            has_no_unconfirmed_change: false,
            rejected_index: None,
            simulated,
            simulated_saved_count: None,
            kept_counts: None,
            predicted,
            has_skipped_commands: false,
        }
    }

    /// Connects, unless the existing connection can be reused, and enters or leaves enable mode.
    pub(crate) async fn connect(&mut self, access: &DeviceAccess, controller: &Controller) -> Result<()> {
        if !self.connection.as_mut().is_some_and(|connection| connection.is_reusable_for(access)) {
            self.disconnect().await;
            self.connection = Some(DeviceConnection::open(self.platform, access, controller).await?);
        }
        self.connection()?.apply_settings(access).await
    }

    /// Whether the SSH session holds state that a new one would lack. For example, some revert timers can be stopped
    /// only by the session that started them.
    pub(crate) fn needs_its_session(&self) -> bool {
        self.may_revert || self.has_run_task_commands
    }

    pub(crate) async fn disconnect(&mut self) {
        self.clear_caches();
        if let Some(connection) = self.connection.take() {
            connection.close().await;
        }
    }

    pub(super) fn connection(&mut self) -> Result<&mut DeviceConnection> {
        self.connection.as_mut().ok_or_else(|| Error::new("the connection was closed"))
    }

    pub(crate) fn clear_caches(&mut self) {
        if let VlanDatabase::Listed(output) = &mut self.vlan_database {
            *output = None;
        }
        self.cached.clear();
        self.predicted.clear();
    }

    pub(crate) fn host_key(&self) -> Option<&HostKey> {
        self.connection.as_ref()?.host_key()
    }

    pub(crate) fn prompt_ending(&mut self) -> Result<&'static str> {
        Ok(self.connection()?.prompt_ending())
    }

    pub(crate) async fn leave_configuration(&mut self) -> Result<()> {
        self.connection()?.leave_configuration().await
    }

    pub(crate) async fn run(&mut self, command: &DeviceCommand) -> Result<String> {
        if !self.platform.is_read_only(&command.line) {
            self.clear_caches();
        }
        self.connection()?.run(command).await
    }

    /// Runs a read-only command, and returns its reply. Returns `None` if the device rejects the command.
    pub(crate) async fn query(&mut self, line: &'static str) -> Result<Option<String>> {
        if let VlanDatabase::Listed(output @ Some(_)) = &mut self.vlan_database
            && self.platform.vlan_database.as_deref() == Some(line)
        {
            return Ok(output.take());
        }
        let connection = self.connection()?;
        match connection.run(&DeviceCommand::new(line)).await {
            Err(_) if connection.is_usable() => Ok(None),
            reply => reply.map(Some),
        }
    }

    pub(crate) async fn configuration(&mut self, store: ConfigStore) -> Result<Arc<DeviceConfig>> {
        if self.may_revert {
            self.clear_caches();
        }
        if let Some(config) = self.cached.get(&store) {
            return Ok(config.clone());
        }
        let platform = self.platform;
        let (line, what) = match store {
            ConfigStore::Running => (Some(&platform.running), "its configuration"),
            ConfigStore::RunningWithDefaults => (platform.running_with_defaults.as_ref(), "its defaults"),
            ConfigStore::Startup => (platform.startup.as_ref(), "its startup configuration"),
        };
        let line = line.ok_or_else(|| Error::new(format!("`{}` cannot show {what}", platform.name)))?;
        let mut config = DeviceConfig::from_printed(platform, self.connection()?.read_configuration(line).await?);
        if let Some(query) = platform.system_defaults.as_ref().filter(|_| store != ConfigStore::Startup) {
            // If the device rejects this command, the lines that depend on the system defaults are sent anyway.
            config.set_system_defaults(&self.connection()?.run_unchecked(&DeviceCommand::new(query)).await?);
        }
        if store != ConfigStore::Startup {
            self.read_vlan_database(&mut config).await?;
        }
        let config = Arc::new(config);
        self.cached.insert(store, config.clone());
        Ok(config)
    }

    /// Adds the VLANs that the device may keep outside the running configuration that it showed.
    async fn read_vlan_database(&mut self, running: &mut DeviceConfig) -> Result<()> {
        let Some(line) = &self.platform.vlan_database else { return Ok(()) };
        if matches!(self.vlan_database, VlanDatabase::Absent) || running.shows_its_vlans() {
            return Ok(());
        }
        // A log message may have been printed in the middle of the table.
        let mut output = self.connection()?.run_unchecked(&DeviceCommand::new(line)).await?;
        output.retain(|row| !self.platform.log_message.is_match(row));
        let output = output.join("\n").trim().to_owned();
        let listed = ListedVlan::parse_all(&output);
        self.vlan_database = match self.vlan_database {
            // To go on would be to believe that every VLAN has been deleted.
            VlanDatabase::Listed(_) if listed.is_empty() => {
                return Err(Error::new(format!("`{line}` no longer lists the VLANs: {output}")));
            }
            _ if listed.is_empty() => VlanDatabase::Absent,
            _ => VlanDatabase::Listed(Some(output)),
        };
        running.add_vlan_database(&listed);
        if let Some(line) = self.platform.vtp_status.as_ref().filter(|_| !listed.is_empty()) {
            running.add_vtp_status(&self.connection()?.run_unchecked(&DeviceCommand::new(line)).await?);
        }
        Ok(())
    }

    /// Like [`Device::configuration`], with the simulated changes applied.
    pub(crate) async fn predicted(&mut self, store: ConfigStore) -> Result<Arc<DeviceConfig>> {
        let (base, count) = match (store, self.simulated_saved_count) {
            (ConfigStore::Startup, Some(count)) => (ConfigStore::Running, count),
            (ConfigStore::Startup, None) => (store, 0),
            _ => (store, self.simulated.len()),
        };
        let real = self.configuration(base).await?;
        let predict = || self.simulated[..count].iter().fold(real, |config, change| Arc::new(config.after(change)));
        Ok(self.predicted.entry(store).or_insert_with(predict).clone())
    }

    /// Whether the device shows each of the statements when it is asked for its defaults too.
    pub(crate) async fn has_as_defaults(&mut self, statements: &[Statement]) -> Result<bool> {
        match self.predicted(ConfigStore::RunningWithDefaults).await {
            Ok(all) => Ok(all.shows(statements)),
            Err(_) if self.connection()?.is_usable() => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Call this when a task starts. Unless `keeps_changes` is set, what it simulates is gone when the next one starts.
    pub(crate) fn begin_simulation(&mut self, keeps_changes: bool) {
        if let Some((count, saved_count)) = self.kept_counts.take() {
            self.simulated.truncate(count);
            self.simulated_saved_count = saved_count;
            self.predicted.clear();
        }
        self.kept_counts = (!keeps_changes).then_some((self.simulated.len(), self.simulated_saved_count));
    }

    pub(crate) fn simulate_configure(&mut self, statements: &[Statement]) {
        self.simulated.push(statements.to_vec());
        self.predicted.retain(|store, _| *store != ConfigStore::Startup);
        self.predicted.values_mut().for_each(|config| *config = Arc::new(config.after(statements)));
    }

    pub(crate) fn has_simulated_changes(&self) -> bool {
        !self.simulated.is_empty()
    }

    pub(crate) fn simulate_save(&mut self) {
        self.simulated_saved_count = Some(self.simulated.len());
        self.predicted.remove(&ConfigStore::Startup);
    }

    /// Sends the statements one by one, stopping at the first that is rejected, and leaves configuration mode.
    pub(crate) async fn configure(&mut self, statements: &[Statement], timer: Option<RevertTimer>) -> Result<()> {
        let push = match timer {
            Some(timer) => ConfigPush::timed(self.platform.require_timer()?, timer.minutes),
            None => self.plain_push(),
        };
        let before = self.configuration(ConfigStore::Running).await?;
        self.begin_push(&push).await?;
        self.may_revert |= timer.is_some();
        let sent = self.send_statements(&push, statements, &before).await;
        self.revert_timer_end = push.timer_end().or(self.revert_timer_end);
        sent?;
        if timer.is_some_and(|timer| timer.confirm_at_once) {
            self.confirm(&push).await?;
        }
        if self.may_revert {
            return Ok(());
        }
        let Err(mut error) = self.require_replacements(&before, statements).await else { return Ok(()) };
        match self.converge_back(&before, statements).await {
            Ok(()) => error.message += "; the change was rolled back",
            Err(cause) => {
                error.message = format!("{}; the change could NOT be rolled back: {}", error.message, cause.message);
            }
        }
        Err(error)
    }

    pub(super) fn plain_push(&self) -> ConfigPush {
        let direct = self.platform.push_without_session.as_ref().filter(|_| !self.uses_sessions);
        ConfigPush::plain(direct.unwrap_or(&self.platform.push))
    }

    /// Returns the device's own diff for the statements, from a configuration session that is then aborted. Returns
    /// `None` if the platform has no such diff, or if a statement would take effect immediately.
    pub(crate) async fn dry_run(&mut self, statements: &[Statement]) -> Result<Option<String>> {
        let push = self.plain_push();
        let (Some(diff), Some(abort)) = (&push.transaction.diff, &push.transaction.abort) else { return Ok(None) };
        if statements.iter().any(|statement| self.platform.grammar.takes_effect_immediately(statement)) {
            return Ok(None);
        }
        let before = self.configuration(ConfigStore::Running).await?;
        self.leave_configuration().await?;
        let connection = self.connection()?;
        connection.enter_configuration(&push.command(&push.transaction.enter)).await?;
        let device_diff = async {
            for (statement, is_new) in statements.iter().zip(before.effects(statements)) {
                connection.send_statement(statement, is_new).await?;
            }
            connection.run_on_session(&push.command(diff)).await
        };
        let device_diff = device_diff.await;
        if connection.is_usable() {
            connection.abort_session(&push.command(abort)).await?;
        }
        device_diff.map(Some)
    }

    pub(super) async fn begin_push(&mut self, push: &ConfigPush) -> Result<()> {
        self.require_timer_ended()?;
        self.leave_configuration().await?;
        self.clear_caches();
        let entered = self.connection()?.enter_configuration(&push.command(&push.transaction.enter)).await;
        let Some(timer) = push.timer else { return entered };
        entered.map_err(|error| error.hint(format!("nothing was sent; the revert timer needs {}", timer.requirement)))
    }

    pub(super) async fn send_statements(
        &mut self,
        push: &ConfigPush,
        statements: &[Statement],
        before: &DeviceConfig,
    ) -> Result<()> {
        self.rejected_index = None;
        let mut rejected_index = None;
        let connection = self.connection()?;
        let sent = async {
            for ((taken, statement), is_new) in statements.iter().enumerate().zip(before.effects(statements)) {
                connection.send_statement(statement, is_new).await.map_err(|error| {
                    rejected_index = Some(taken);
                    match (taken, &push.transaction.commit) {
                        (1.., None) => {
                            error.hint(format!("the device had taken {taken} of the {} lines", statements.len()))
                        }
                        _ => error,
                    }
                })?;
            }
            if let Some(commit) = &push.transaction.commit {
                connection.run_on_session(&push.command(commit)).await?;
            }
            Ok(())
        };
        if let Err(error) = sent.await {
            // The rejection is the error to report. If this cleanup fails too, the next task connects again.
            if let Some(abort) = push.transaction.abort.as_ref().filter(|_| connection.is_usable()) {
                let _ = connection.abort_session(&push.command(abort)).await;
            }
            let _ = connection.leave_configuration().await;
            self.rejected_index = rejected_index;
            return Err(error);
        }
        if push.keeps_session_open() { Ok(()) } else { connection.leave_configuration().await }
    }

    pub(super) async fn confirm(&mut self, push: &ConfigPush) -> Result<()> {
        if let Some(timer) = push.timer {
            self.clear_caches();
            let reply = self.connection()?.run_on_session(&push.command(&timer.confirm)).await?;
            if timer.too_late.as_ref().is_some_and(|too_late| too_late.is_match(&reply)) {
                return Err(Error::new("the revert timer had run out"));
            }
            self.may_revert = false;
            self.revert_timer_end = None;
            self.session_timer_end = None;
        }
        self.leave_configuration().await
    }

    pub(crate) async fn save(&mut self) -> Result<()> {
        self.cached.remove(&ConfigStore::Startup);
        self.predicted.remove(&ConfigStore::Startup);
        self.leave_configuration().await?;
        let platform = self.platform;
        let reply = self.connection()?.run(&platform.save).await?;
        match &platform.saved {
            Some(saved) if !saved.is_match(&reply) => Err(Error::new(format!("the device did not save: {reply}"))),
            _ => Ok(()),
        }
    }
}
