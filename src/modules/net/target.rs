//! A network device as a target.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::pool::{Attended, Devices};
use super::script::Script;
use super::undo::{RUNNING_CONFIG_UNDO, STARTUP_CONFIG_UNDO, Trace};
use super::{backup, push};
use crate::contract::{
    Applied, Args, Change, Connection, Context, Effect, Subject, Target, TargetRef, Transport, UndoRecord,
};
use crate::controller::Controller;
use crate::device::config::{DeviceConfig, Statement};
use crate::device::{ConfigStore, Device, DeviceAccess, Platform, PushGuard, RevertTimer};
use crate::value::{Error, ErrorKind, Location, Result, Value};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Operation {
    Configure(Vec<Statement>),
    /// Makes the whole change or none of it.
    ConfigureGuarded(Vec<Statement>, PushGuard),
    /// Copies the running configuration to the startup one.
    Save,
    /// Commands that may do anything.
    Run(Script),
    /// Writes a file on the controller.
    Backup {
        path: PathBuf,
        text: String,
    },
    /// Writes nothing: the difference is only reported.
    Report,
}

/// `--confirm`: a device reverts each change unless the run confirms it within this time.
#[derive(Clone, Copy)]
pub struct ConfirmTimer {
    pub minutes: u32,
}

pub struct Network {
    reader: Reader,
    /// What Ansible's `commit_confirm` variables ask for.
    timer: Option<RevertTimer>,
    access: DeviceAccess,
    controller: Arc<Controller>,
    place: Option<Location>,
}

/// A device that can only be read. The task has it to itself, so what it observes still holds when it applies.
pub struct Reader {
    pub platform: &'static Platform,
    host: String,
    check_mode: bool,
    /// The minutes of `--confirm`.
    confirm: Option<u32>,
    attended: Mutex<OwnedMutexGuard<Attended>>,
}

impl Reader {
    /// In check mode, as the earlier tasks would have left it.
    pub async fn configuration(&self, store: ConfigStore) -> Result<Arc<DeviceConfig>> {
        let device = &mut self.attended.lock().await.device;
        if self.confirm.is_some() {
            device.require_no_unconfirmed_change().await?;
        }
        if self.check_mode { device.predicted(store).await } else { device.configuration(store).await }
    }

    /// As the device shows it, in check mode too.
    pub async fn shown(&self, store: ConfigStore) -> Result<Arc<DeviceConfig>> {
        self.attended.lock().await.device.configuration(store).await
    }

    /// The output of a script that only reads. `None` for any other, which is not run.
    pub async fn show(&self, script: &Script) -> Result<Option<Value>> {
        if !script.commands.iter().all(|command| self.platform.is_read_only(&command.line)) {
            return Ok(None);
        }
        script.run(&mut self.attended.lock().await.device).await.map(Some)
    }

    /// The reply to one of runbook's own commands that only read, unless the device refuses it.
    pub async fn consult(&self, line: &'static str) -> Result<Option<String>> {
        self.attended.lock().await.device.query(line).await
    }

    /// What the device says that the statements would change, if it can be asked.
    pub async fn rehearse(&self, statements: &[Statement]) -> Result<Option<String>> {
        let device = &mut self.attended.lock().await.device;
        // The device knows nothing of what earlier tasks would have changed.
        if self.check_mode && device.has_simulated_changes() { Ok(None) } else { device.dry_run(statements).await }
    }

    /// A prompt of the device's present mode.
    pub async fn prompt(&self) -> Result<String> {
        Ok(format!("{}{}", self.host, self.attended.lock().await.device.prompt_ending()?))
    }

    /// Fails while an earlier change awaits its confirmation.
    pub async fn require_settled(&self) -> Result<()> {
        self.attended.lock().await.device.require_no_unconfirmed_change().await
    }

    pub async fn verify(&self, guard: &PushGuard) -> Result<()> {
        self.attended.lock().await.device.verify(guard).await
    }

    pub fn subject(&self, name: &str) -> Subject {
        Subject { target: self.host.clone(), name: name.into() }
    }
}

impl Network {
    /// The guard that a push is made under, once it is known that the operation may be carried out.
    async fn admit(&self, operation: &Operation) -> Result<Option<PushGuard>> {
        let confirm = self.reader.confirm;
        let (statements, guard) = match operation {
            Operation::Configure(statements) => (statements, confirm.map(|_| PushGuard::default())),
            Operation::ConfigureGuarded(statements, guard) => {
                let minutes = guard.minutes.or(confirm).or(self.timer.map(|timer| timer.minutes));
                (statements, Some(PushGuard { minutes, ..guard.clone() }))
            }
            Operation::Save if confirm.is_some() => return self.reader.require_settled().await.map(|()| None),
            Operation::Run(script) if confirm.is_some() && script.commands.iter().any(|it| it.configures()) => {
                return Err(Error::new("`--confirm` cannot guard a change that is typed command by command")
                    .hint("give the lines to `cli_config` or `net_config`"));
            }
            _ => return Ok(None),
        };
        let guard = guard.map(|guard| PushGuard { minutes: guard.minutes.or(confirm), ..guard });
        let running = self.reader.configuration(ConfigStore::Running).await?;
        guard.iter().try_for_each(|guard| guard.validate(&running, statements))?;
        let warn = |warning: String| self.controller.warn(warning, self.place.as_ref());
        let sends = |line: &str| statements.iter().any(|it| it.command.line == line);
        if self.timer.is_none() && guard.as_ref().is_none_or(|guard| guard.minutes.is_none()) {
            for list in running.edited_management_acls(statements) {
                warn(format!("the access list `{list}` decides who may log in; `--confirm` guards against lock-out"));
            }
            let user = &self.access.ssh.user;
            if user.as_ref().is_some_and(|user| sends(&format!("no username {user}"))) {
                warn("the task removes the user that it logs in as; `--confirm` guards against lock-out".into());
            }
        }
        if matches!(operation, Operation::ConfigureGuarded(..)) && sends("no login") {
            warn("`no login` leaves a `line` open without a password".into());
        }
        Ok(guard)
    }
}

impl Target for Network {
    type Reader = Reader;
    type Operation = Operation;

    async fn open(_: &Args, context: &Context) -> Result<Self> {
        let connection = context.connection()?;
        let platform = platform(&connection, context)?;
        let timer = revert_timer(platform, context)?;
        let access = super::dialect::access(&connection, context)?;
        let device = context.run.pool::<Devices>().device(context, &access.ssh, platform);
        let mut attended = device.lock_owned().await;
        let sessions = plugin_setting(context, "ansible_eos_use_sessions")?;
        attended.device.uses_sessions = sessions.is_none_or(|it| it.to_boolean() != Some(false));
        // Ansible counts a device that cannot be reached as failed.
        let as_failure = |error: Error| error.with_kind(ErrorKind::Other);
        attended.device.connect(&access, context.controller()).await.map_err(as_failure)?;
        // The items of a loop may go on in the mode that the last one left, but a task starts outside any.
        if std::mem::replace(&mut attended.task, context.location.clone()) != context.location {
            attended.device.leave_configuration().await?;
        }
        let (host, check_mode, confirm) = (
            context.host.to_string(),
            context.check_mode,
            context.run.family_options.get::<ConfirmTimer>().map(|timer| timer.minutes),
        );
        let reader = Reader { platform, host, check_mode, confirm, attended: Mutex::new(attended) };
        Ok(Self { reader, timer, access, controller: context.controller().clone(), place: context.location.clone() })
    }

    fn reader(&self) -> &Reader {
        &self.reader
    }

    async fn apply(&self, change: &Change<Operation>) -> Result<Applied> {
        let guard = self.admit(&change.operation).await?;
        let device = &mut self.reader.attended.lock().await.device;
        let mut applied = Applied::default();
        match &change.operation {
            Operation::Configure(statements) | Operation::ConfigureGuarded(statements, _) => {
                let before = device.configuration(ConfigStore::Running).await?;
                let pushed = match &guard {
                    Some(guard) => device.configure_guarded(statements, guard, &self.access, &self.controller).await,
                    None => device.configure(statements, self.timer).await,
                };
                let mut after = match (pushed, read_back(device).await) {
                    (Ok(()), after) => after?,
                    (Err(failure), Ok(after)) if after != before => {
                        applied.failure = Some(failure);
                        after
                    }
                    (Err(failure), _) => return Err(failure),
                };
                if let (Operation::ConfigureGuarded(..), Some(guard), None) =
                    (&change.operation, &guard, &applied.failure)
                    && let lost = before.statements_to_resend(statements, &after)
                    && !lost.is_empty()
                {
                    let again = device.configure_guarded(&lost, guard, &self.access, &self.controller).await;
                    again
                        .map_err(|error| error.context("after the change, cannot resend the lines that are missing"))?;
                    after = read_back(device).await?;
                }
                applied.effect = Some(Effect::Known(push::diff(&before, &after, statements)));
                applied.undo = Some(json!(Trace::Pushed(before.revision_to(&after))));
            }
            Operation::Save => device.save().await?,
            Operation::Run(script) => {
                device.has_run_task_commands = true;
                applied.stored = script.run(device).await?;
            }
            Operation::Backup { path, text } => backup::write(path, text)?,
            Operation::Report => {}
        }
        Ok(applied)
    }

    async fn undo_record(
        &self,
        change: &Change<Operation>,
        args: &Args,
        context: &Context,
    ) -> Result<Option<UndoRecord>> {
        let (kind, trace) = match &change.operation {
            Operation::Configure(statements) | Operation::ConfigureGuarded(statements, _) => {
                let before = self.reader.configuration(ConfigStore::Running).await?;
                (&RUNNING_CONFIG_UNDO, Trace::Pushed(before.revision_to(&before.after(statements))))
            }
            Operation::Save => (&STARTUP_CONFIG_UNDO, Trace::Saved),
            Operation::Run(_) | Operation::Backup { .. } | Operation::Report => return Ok(None),
        };
        Ok(Some(kind.record(TargetRef::of_connection(args, context)?, json!(trace))))
    }

    fn fingerprint_data(change: &Change<Operation>) -> Json {
        if matches!(change.operation, Operation::Backup { .. }) { Json::Null } else { json!(change.operation) }
    }

    async fn simulate(&self, change: &Change<Operation>) -> Result<Applied> {
        self.admit(&change.operation).await?;
        let device = &mut self.reader.attended.lock().await.device;
        match &change.operation {
            Operation::Configure(statements) | Operation::ConfigureGuarded(statements, _) => {
                device.simulate_configure(statements);
            }
            Operation::Save => device.simulate_save(),
            Operation::Run(_) | Operation::Backup { .. } | Operation::Report => {}
        }
        Ok(Applied::default())
    }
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
    let missing = || Error::new(format!("`{}` has no `ansible_network_os`", context.host));
    Platform::named(connection.network_os.as_deref().ok_or_else(missing)?)
}

fn revert_timer(platform: &Platform, context: &Context) -> Result<Option<RevertTimer>> {
    let [immediate, timeout] =
        ["immediate", "timeout"].map(|it| format!("ansible_{}_commit_confirm_{it}", platform.name));
    let fault = |name: &str, wanted: &str, value: &Value| {
        Error::new(format!("`{name}` must be {wanted}, not `{value}`")).at(value.location())
    };
    let flag = |value: Value| value.to_boolean().ok_or_else(|| fault(&immediate, "true or false", &value));
    let minutes = |value: Value| {
        value
            .to_integer()
            .and_then(|it| it.try_into().ok())
            .ok_or_else(|| fault(&timeout, "a number of minutes", &value))
    };
    let confirm_at_once = plugin_setting(context, &immediate)?.map_or(Ok(false), flag)?;
    let minutes = plugin_setting(context, &timeout)?.map_or(Ok(0), minutes)?;
    Ok((confirm_at_once || minutes > 0).then_some(RevertTimer { minutes: u32::max(minutes, 1), confirm_at_once }))
}
