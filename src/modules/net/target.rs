//! A network device as a target: applying or simulating changes.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use tokio::time::Instant;

use super::command_batch::CommandBatch;
use super::pool::DevicePool;
use super::reader::DeviceReader;
use super::undo::{DeviceChange, DeviceUndo, RUNNING_CONFIG_UNDO, STARTUP_CONFIG_UNDO};
use super::{backup, description, push};
use crate::contract::{
    Action, Applied, Args, Change, ChangeDescription, ChangeSummary, Connection, Context, Effect, Journaling,
    SideEffects, Target, TargetRef, Transport, UndoRecord,
};
use crate::controller::Controller;
use crate::device::config::{DeviceConfig, Goal, Statement};
use crate::device::{ConfigStore, Device, DeviceAccess, GuardedPush, Platform, PushGuard, RevertTimer};
use crate::value::{Error, ErrorKind, Location, Result, Value};

/// One write to a device, or on its behalf.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum DeviceOperation {
    /// Sends configuration statements.
    Configure(Vec<Statement>),
    /// Reaches a goal, or rolls everything back if that cannot be done or the guard's checks fail.
    Converge {
        goal: Goal,
        /// The statements that are expected to reach it. What the device shows on the way may change them.
        statements: Vec<Statement>,
        guard: PushGuard,
    },
    /// Copies the running configuration to the startup one.
    Save,
    /// Like `Save`, unless the task's push turned out to change nothing.
    SaveIfChanged {
        /// Whether it saves even then if the startup configuration differs.
        or_modified: bool,
    },
    /// Runs commands whose effect is unknown.
    Run(CommandBatch),
    /// Replaces the configuration with a file on the device. The second field is what the device shows of that file.
    Replace(CommandBatch, #[serde(skip)] Option<String>),
    /// Writes a file on the controller.
    Backup {
        path: PathBuf,
        text: String,
        #[serde(skip)]
        is_new: bool,
    },
    /// Writes nothing: the difference is only reported.
    Report,
}

/// `--confirm`: a device reverts each change unless the run confirms it within this time.
#[derive(Clone, Copy)]
pub(crate) struct ConfirmTimer {
    pub minutes: u32,
}

/// The device of one task.
pub(crate) struct DeviceTarget {
    reader: DeviceReader,
    /// The revert timer that Ansible's `commit_confirm` variables ask for.
    timer: Option<RevertTimer>,
    access: DeviceAccess,
    controller: Arc<Controller>,
    location: Option<Location>,
    has_pushed_in_vain: AtomicBool,
}

impl DeviceTarget {
    /// When a revert timer that this process has left running on the task's device runs out. Only the first caller learns
    /// it, so that a device which never comes back is waited for once.
    pub(super) async fn take_revert_timer_end(context: &Context) -> Result<Option<Instant>> {
        let connection = context.connection()?;
        let access = super::dialect::access(&connection, context)?;
        let session = context.run.pool::<DevicePool>().session(context, &access.ssh, platform(&connection, context)?);
        let timer_end = session.lock().await.device.revert_timer_end.take();
        Ok(timer_end)
    }

    /// Checks that the operation may be carried out, and warns if it could lock the user out. Returns the guard to push
    /// under, if there is one.
    async fn check_and_guard(&self, operation: &DeviceOperation) -> Result<Option<PushGuard>> {
        let confirm = self.reader.confirm_minutes;
        let (statements, guard) = match operation {
            DeviceOperation::Configure(statements) => (statements, confirm.map(|_| PushGuard::default())),
            DeviceOperation::Converge { statements, guard, .. } => {
                let minutes = guard.minutes.or(confirm).or(self.timer.map(|timer| timer.minutes));
                (statements, Some(PushGuard { minutes, ..guard.clone() }))
            }
            DeviceOperation::Save | DeviceOperation::SaveIfChanged { .. } if confirm.is_some() => {
                return self.reader.ensure_no_pending_confirmation().await.map(|()| None);
            }
            DeviceOperation::Run(batch) | DeviceOperation::Replace(batch, _)
                if confirm.is_some() && batch.commands.iter().any(|command| command.configures()) =>
            {
                return Err(Error::new("`--confirm` cannot guard a change that is typed command by command")
                    .hint("give the lines to `cli_config` or `net_config`"));
            }
            _ => return Ok(None),
        };
        let guard = guard.map(|guard| PushGuard { minutes: guard.minutes.or(confirm), ..guard });
        let running = self.reader.configuration(ConfigStore::Running).await?;
        if let Some(guard) = &guard {
            guard.validate(&running, statements)?;
        }
        let warn = |warning: String| self.controller.warn(warning, self.location.as_ref());
        let sends = |line: &str| statements.iter().any(|statement| statement.command.line == line);
        if self.timer.is_none() && guard.as_ref().is_none_or(|guard| guard.minutes.is_none()) {
            for list in running.edited_management_acls(statements) {
                warn(format!("the access list `{list}` decides who may log in; `--confirm` guards against lock-out"));
            }
            let user = &self.access.ssh.user;
            if user.as_ref().is_some_and(|user| sends(&format!("no username {user}"))) {
                warn("the task removes the user that it logs in as; `--confirm` guards against lock-out".into());
            }
        }
        if matches!(operation, DeviceOperation::Converge { .. }) && sends("default login") {
            warn("the task takes `login` from a `line`, which may then refuse logins or ask for no password".into());
        }
        Ok(guard)
    }

    /// Sends the statements, or those that the goal takes, and reads the result back. `stored` lists what was sent.
    async fn push(&self, statements: &[Statement], goal: Option<&Goal>, guard: Option<PushGuard>) -> Result<Applied> {
        let device = &mut self.reader.session.lock().await.device;
        let before = device.configuration(ConfigStore::Running).await?;
        let pushed = match &guard {
            Some(guard) => {
                let push = GuardedPush { statements, goal, guard, access: &self.access, controller: &self.controller };
                device.configure_guarded(&push).await
            }
            None => device.configure(statements, self.timer).await.map(|()| statements.to_vec()),
        };
        let possibly_sent = [statements, pushed.as_deref().unwrap_or_default()].concat();
        let after = read_back(device).await.map(|after| after.with_untouched_from(&before, &possibly_sent));
        let (sent, after, failure) = match (pushed, after) {
            (Ok(sent), after) => (sent, after?, None),
            (Err(failure), Ok(after)) if !after.has_same_lines(&before) => (statements.to_vec(), after, Some(failure)),
            (Err(failure), _) => return Err(failure),
        };
        let is_unchanged = after.has_same_lines(&before)
            && (guard.is_some() || self.timer.is_none_or(|timer| timer.confirm_at_once))
            && !before.acts_outside(&sent)
            && (goal.is_some()
                || before.would_reflect(&sent)
                || (before.lacks(&sent) && device.has_as_defaults(&sent).await?));
        self.has_pushed_in_vain.store(is_unchanged, Ordering::Relaxed);
        Ok(Applied {
            stored: sent.iter().map(Statement::to_input).collect(),
            effect: Some(Effect::Known(push::diff(&before, &after, &sent))),
            undo: Some(undo_amendment(&before, &after)),
            failure,
            is_unchanged,
            ..Applied::default()
        })
    }
}

impl Target for DeviceTarget {
    type Reader = DeviceReader;
    type Operation = DeviceOperation;

    async fn open(_: &Args, context: &Context) -> Result<Self> {
        let connection = context.connection()?;
        let platform = platform(&connection, context)?;
        let timer = revert_timer(platform, context)?;
        let access = super::dialect::access(&connection, context)?;
        let device = context.run.pool::<DevicePool>().session(context, &access.ssh, platform);
        let mut session = device.lock_owned().await;
        let use_sessions = plugin_setting(context, "ansible_eos_use_sessions")?;
        session.device.uses_sessions = use_sessions.is_none_or(|value| value.to_boolean() != Some(false));
        // Ansible counts a device that cannot be reached as failed, not as unreachable.
        let as_failure = |error: Error| error.with_kind(ErrorKind::Other);
        session.device.connect(&access, context.controller()).await.map_err(as_failure)?;
        // A loop item may continue in the configuration mode that the previous item left, but a new task starts outside
        // configuration mode.
        if std::mem::replace(&mut session.last_task, context.location.clone()) != context.location {
            session.device.leave_configuration().await?;
        }
        let reader = DeviceReader::new(session, platform, context);
        Ok(Self {
            reader,
            timer,
            access,
            controller: context.controller().clone(),
            location: context.location.clone(),
            has_pushed_in_vain: AtomicBool::new(false),
        })
    }

    fn reader(&self) -> &DeviceReader {
        &self.reader
    }

    async fn apply(&self, change: &Change<DeviceOperation>) -> Result<Applied> {
        let guard = self.check_and_guard(&change.operation).await?;
        let session = || self.reader.session.lock();
        let mut applied = Applied::default();
        match &change.operation {
            DeviceOperation::Configure(statements) => return self.push(statements, None, guard).await,
            DeviceOperation::Converge { goal, statements, .. } => {
                return self.push(statements, Some(goal), guard).await;
            }
            DeviceOperation::SaveIfChanged { or_modified } if self.has_pushed_in_vain.load(Ordering::Relaxed) => {
                applied.is_unchanged = !(*or_modified && self.reader.is_unsaved().await?);
                if !applied.is_unchanged {
                    session().await.device.save().await?;
                }
            }
            DeviceOperation::Save | DeviceOperation::SaveIfChanged { .. } => session().await.device.save().await?,
            DeviceOperation::Run(batch) => {
                let device = &mut session().await.device;
                device.has_run_task_commands = true;
                applied.stored = batch.run(device).await?;
            }
            DeviceOperation::Replace(batch, _) => {
                let device = &mut session().await.device;
                let before = device.configuration(ConfigStore::Running).await?;
                device.has_run_task_commands = true;
                applied.stored = batch.run(device).await?;
                // The new configuration may have cut the connection, and then the predicted undo stays.
                applied.undo = read_back(device).await.ok().map(|after| undo_amendment(&before, &after));
            }
            DeviceOperation::Backup { path, text, .. } => backup::write(path, text)?,
            DeviceOperation::Report => {}
        }
        Ok(applied)
    }

    fn journaling(change: &Change<DeviceOperation>) -> Journaling {
        let leaves_device_alone = matches!(change.operation, DeviceOperation::Backup { .. } | DeviceOperation::Report);
        if leaves_device_alone { Journaling::Omitted } else { Journaling::Change }
    }

    async fn undo_record(
        &self,
        change: &Change<DeviceOperation>,
        args: &Args,
        context: &Context,
    ) -> Result<Option<UndoRecord>> {
        let (kind, change) = match &change.operation {
            DeviceOperation::Configure(statements) | DeviceOperation::Converge { statements, .. } => {
                let before = self.reader.configuration(ConfigStore::Running).await?;
                (
                    &RUNNING_CONFIG_UNDO,
                    DeviceChange::Pushed(before.revision_to(&before.with_acl_sections().after(statements))),
                )
            }
            DeviceOperation::Replace(_, file) => {
                let before = self.reader.configuration(ConfigStore::Running).await?;
                let after = file.clone().map(|text| DeviceConfig::from_printed(self.reader.platform, text));
                (&RUNNING_CONFIG_UNDO, DeviceChange::Pushed(before.revision_to(after.as_ref().unwrap_or(&before))))
            }
            DeviceOperation::Save | DeviceOperation::SaveIfChanged { .. } => {
                (&STARTUP_CONFIG_UNDO, DeviceChange::Saved)
            }
            DeviceOperation::Run(_) | DeviceOperation::Backup { .. } | DeviceOperation::Report => return Ok(None),
        };
        let state = DeviceUndo::WithHostKey { host_key: self.reader.host_key().await, change };
        Ok(Some(kind.record(TargetRef::of_connection(args, context)?, json!(state))))
    }

    fn identity(&self, context: &Context) -> Result<Json> {
        context.connection()?.identity(context.controller())
    }

    fn action(change: &Change<DeviceOperation>) -> Action {
        description::action(&change.operation)
    }

    fn describe(&self, change: &Change<DeviceOperation>, context: &Context) -> Result<ChangeDescription> {
        let running = self.reader.first_running.get().map(Arc::as_ref);
        // Check mode predicts the lines that a push leaves, but not how the device will spell and order them.
        let is_guess = (running.is_some() && self.reader.has_pending_changes)
            || matches!(change.operation, DeviceOperation::Replace(_, None));
        if let Some(binding) = context.binding.as_ref().filter(|_| is_guess) {
            binding.bind_by_inputs();
        }
        Ok(description::describe(&change.operation, self.reader.platform, running, self.timer))
    }

    fn summarize(&self, change: &Change<DeviceOperation>, effect: &Effect) -> Vec<ChangeSummary> {
        vec![description::summary(change, effect)]
    }

    async fn simulate(&self, change: &Change<DeviceOperation>) -> Result<Applied> {
        self.check_and_guard(&change.operation).await?;
        let device = &mut self.reader.session.lock().await.device;
        match &change.operation {
            DeviceOperation::Configure(statements) | DeviceOperation::Converge { statements, .. } => {
                device.simulate_configure(statements);
            }
            DeviceOperation::Save | DeviceOperation::SaveIfChanged { .. } => device.simulate_save(),
            DeviceOperation::Replace(..) => {
                return Ok(Applied { side_effects: SideEffects::Target, ..Applied::default() });
            }
            DeviceOperation::Run(_) | DeviceOperation::Backup { .. } | DeviceOperation::Report => {}
        }
        Ok(Applied::default())
    }
}

/// Replaces the predicted change in a [`DeviceUndo::WithHostKey`] with the one that the device shows.
fn undo_amendment(before: &DeviceConfig, after: &DeviceConfig) -> Json {
    json!({"change": DeviceChange::Pushed(before.revision_to(after))})
}

async fn read_back(device: &mut Device) -> Result<Arc<DeviceConfig>> {
    let after = device.configuration(ConfigStore::Running).await;
    after.map_err(|error| error.context("the change was made, but cannot be read back"))
}

/// A setting of one of Ansible's plugins: a variable, or else the environment variable of that name in capitals.
fn plugin_setting(context: &Context, name: &str) -> Result<Option<Value>> {
    let variable = context.host_scope.variable(name)?.filter(|value| !value.is_null());
    Ok(variable.or_else(|| context.controller().env(&name.to_ascii_uppercase()).map(Value::from)))
}

fn platform(connection: &Connection, context: &Context) -> Result<&'static Platform> {
    if connection.transport != Transport::NetworkCli {
        return Err(Error::new(format!("this module needs a `network_cli` connection to `{}`", context.host))
            .hint("set `ansible_connection: ansible.netcommon.network_cli`"));
    }
    platform_of(connection, context)
}

/// The host's platform, whatever its connection is.
pub(super) fn platform_of(connection: &Connection, context: &Context) -> Result<&'static Platform> {
    let missing = || Error::new(format!("`{}` has no `ansible_network_os`", context.host));
    Platform::named(connection.network_os.as_deref().ok_or_else(missing)?)
}

fn revert_timer(platform: &Platform, context: &Context) -> Result<Option<RevertTimer>> {
    let [immediate, timeout] =
        ["immediate", "timeout"].map(|suffix| format!("ansible_{}_commit_confirm_{suffix}", platform.name));
    let invalid = |name: &str, expected: &str, value: &Value| {
        Error::new(format!("`{name}` must be {expected}, not `{value}`")).at(value.location())
    };
    let flag = |value: Value| value.to_boolean().ok_or_else(|| invalid(&immediate, "true or false", &value));
    let minutes = |value: Value| {
        value
            .to_integer()
            .and_then(|number| number.try_into().ok())
            .ok_or_else(|| invalid(&timeout, "a number of minutes", &value))
    };
    let confirm_at_once = plugin_setting(context, &immediate)?.map_or(Ok(false), flag)?;
    let minutes = plugin_setting(context, &timeout)?.map_or(Ok(0), minutes)?;
    Ok((confirm_at_once || minutes > 0).then_some(RevertTimer { minutes: u32::max(minutes, 1), confirm_at_once }))
}
