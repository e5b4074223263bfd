//! Lets Ansible's Python modules use a device, over the run's own session. What they configure becomes ordinary changes,
//! which pass the gate like those of a native module.

mod filters;
mod planned;
mod transcript;

use std::sync::{Arc, LazyLock};

use itertools::Itertools;

use self::filters::ConfigQuery;
pub(crate) use self::planned::DeviceChanges;
use self::transcript::{Step, Transcript};
use super::command_batch::{self, CommandBatch};
use super::push;
use super::reader::DeviceReader;
use super::target::{ConfirmTimer, DeviceOperation, DeviceTarget};
use crate::contract::{
    Action, Applied, Args, Change, ChangeSession, ChangeSummary, Context, Effect, Outcome, Spec, Subject,
};
use crate::controller::Secrets;
use crate::device::config::{DeviceConfig, Statement};
use crate::device::{ConfigStore, DeviceCommand};
use crate::map;
use crate::value::{Error, Map, Result, Value};

const SEND_SPEC: &Spec = &Spec { names: &["send"], params: &[command_batch::COMMAND_PARAMS], ..Spec::BASE };
/// What Ansible puts in a result in place of a text that is the whole value of a `no_log` option.
const NO_LOG_VALUE: &str = "VALUE_SPECIFIED_IN_NO_LOG_PARAMETER";

static NO_ARGS: LazyLock<Args> = LazyLock::new(Args::default);

/// The device of a task that a Python module runs.
pub(crate) struct DeviceRelay<'a> {
    session: ChangeSession<'a, DeviceTarget>,
    transcript: Transcript,
    /// The changes to which a saved plan binds the task.
    planned: DeviceChanges,
    made: DeviceChanges,
    /// Why the task has ended, whatever the module makes of the error that it was given.
    stop: Option<Stop>,
}

enum Stop {
    Failed(Error),
    Skipped(&'static str),
}

impl<'a> DeviceRelay<'a> {
    /// Refuses the task before it sends anything, unless the saved plan holds the `predicted` changes.
    pub(crate) async fn open(context: &'a Context, predicted: Option<DeviceChanges>) -> Result<Self> {
        let session = ChangeSession::<DeviceTarget>::open(&NO_ARGS, context).await?;
        let transcript = Transcript::new(session.reader().platform);
        let planned = predicted.unwrap_or_default();
        let mut this = Self { session, transcript, planned, made: DeviceChanges::default(), stop: None };
        this.transcript.is_direct = this.is_configuring().await?;
        if !this.planned.changes.is_empty() {
            this.device().configuration(ConfigStore::Running).await?;
            let announced = this.planned.changes.iter().try_for_each(|change| this.session.announce(change));
            this.stop = announced.err().map(Stop::Failed);
        }
        // What the module reads may differ in a real run, since only the running configuration is predicted.
        if this.device().has_pending_changes {
            this.bind_by_inputs();
        }
        Ok(this)
    }

    fn device(&self) -> &DeviceReader {
        self.session.reader()
    }

    fn bind_by_inputs(&self) {
        if let Some(binding) = &self.session.context.binding {
            binding.bind_by_inputs();
        }
    }

    async fn is_configuring(&self) -> Result<bool> {
        Ok(self.device().prompt().await?.ends_with("(config)#"))
    }

    pub(crate) async fn prompt(&self) -> Result<String> {
        if self.transcript.is_holding_back() {
            return Ok(format!("{}(config)#", self.session.context.host));
        }
        self.device().prompt().await
    }

    /// Takes a command and returns the reply. `options` are those of `cli_command`. A line of configuration has an empty
    /// reply, and if the device rejects it, the command that ends the configuration fails.
    pub(crate) async fn send(&mut self, mut options: Map) -> Result<String> {
        match &self.stop {
            Some(Stop::Failed(error)) => return Err(error.clone()),
            Some(Stop::Skipped(reason)) => return Err(Error::new(*reason)),
            None => {}
        }
        // The text may be a banner, whose spaces and line breaks a single command must not have.
        let line = options.get("command").map(Value::to_string).unwrap_or_default();
        options.insert("command", "end");
        let command = DeviceCommand { line, ..command_batch::command_from_args(&Args::new(SEND_SPEC, &options)?)? };
        // Ansible's plugin gives each session a new name. A module's own may name one that already holds lines.
        if let Some(name) =
            self.transcript.session_opened_by(&command.line).filter(|name| !name.starts_with("ansible_"))
            && let Some(sessions) = self.device().query("show configuration sessions").await?
        {
            let is_pending = |line: &str| line.contains("pending") && line.split_whitespace().contains(&name);
            self.transcript.is_direct |= sessions.lines().any(is_pending);
        }
        let steps = self.transcript.add(command)?;
        self.take_steps(steps).await
    }

    async fn take_steps(&mut self, steps: Vec<Step>) -> Result<String> {
        let mut reply = String::new();
        for step in steps {
            let is_write = matches!(step, Step::Push(_) | Step::Save);
            let answered = match step {
                Step::Read(command) => self.read(&command).await,
                Step::Diff(statements) => {
                    self.session_diff(&statements).await.inspect_err(|_| self.transcript.discard())
                }
                Step::Push(statements) => self.configure(statements).await.map(|()| String::new()),
                Step::Save => self.save().await.map(|()| String::new()),
                Step::Run(commands) => self.run(commands).await,
            };
            // A module may go on after a line that the device rejects, but not past a guard or a plan.
            let is_bound = self.is_guarded() || !self.planned.changes.is_empty();
            let is_final = is_write && is_bound && self.stop.is_none();
            reply = answered.map_err(|failure| if is_final { self.fail(failure) } else { failure })?;
        }
        Ok(reply)
    }

    /// In check mode, a part of the configuration that pending changes would alter is shown as it is predicted.
    async fn read(&self, command: &DeviceCommand) -> Result<String> {
        let device = self.device();
        let has_prediction =
            device.has_pending_changes || (self.session.context.check_mode && !self.made.changes.is_empty());
        if let Some(query) = ConfigQuery::parse(&command.line).filter(|_| has_prediction) {
            let predicted = query.output(&*device.configuration(query.store).await?);
            if predicted != query.output(&*device.actual_configuration(query.store).await?) {
                return Ok(predicted);
            }
        }
        let reply = device.run_harmless(command).await?;
        // The module's result repeats what it has read, as `before` and `after`.
        if ConfigQuery::parse(&command.line).is_some() {
            for line in reply.lines() {
                device.platform.grammar.register_secrets(line, self.session.context.secrets());
            }
        }
        Ok(reply)
    }

    async fn session_diff(&self, statements: &[Statement]) -> Result<String> {
        let running = self.prepare(statements).await?;
        if let Some(diff) = self.device().session_diff(statements).await? {
            return Ok(diff);
        }
        let diff = push::diff(&running, &running.after(statements), statements);
        Ok(similar::TextDiff::from_lines(&diff.before, &diff.after).unified_diff().to_string())
    }

    /// Hides the statements' secrets, checks that they can be sent, and returns the configuration that they will meet.
    async fn prepare(&self, statements: &[Statement]) -> Result<Arc<DeviceConfig>> {
        let lines = statements.iter().map(|statement| &statement.command.line);
        push::register_secrets(lines, self.session.context, self.device());
        let running = self.device().configuration(ConfigStore::Running).await?;
        push::check_statements(&running, statements).map(|()| running)
    }

    async fn configure(&mut self, statements: Vec<Statement>) -> Result<()> {
        let running = self.prepare(&statements).await?;
        self.reach(push::change(&self.device().subject("running-config"), &running, statements)?).await
    }

    async fn save(&mut self) -> Result<()> {
        // A saved plan binds a save to the configuration that the task has read.
        self.device().configuration(ConfigStore::Running).await?;
        let subject = self.device().subject("startup-config");
        self.reach(Change { subject, effect: Effect::Opaque, operation: DeviceOperation::Save, undo: None }).await
    }

    /// Makes a change that brings the device to a state.
    async fn reach(&mut self, change: Change<DeviceOperation>) -> Result<()> {
        if self.session.context.run.gate.is_rolling_back() {
            return Err(self.skip("a rollback's handlers only run commands and restarts"));
        }
        self.write(change).await.map(drop)
    }

    async fn run(&mut self, commands: Vec<DeviceCommand>) -> Result<String> {
        let (context, device) = (self.session.context, self.device());
        push::register_secrets(commands.iter().map(|command| &command.line), context, device);
        let name = commands.iter().map(|command| device.platform.grammar.hide_secrets(&command.line)).join("; ");
        let subject = device.subject(&name);
        let (was_configuring, starts_draft) = (self.is_configuring().await?, commands.len() > 1);
        if self.is_guarded() && (self.transcript.is_direct || commands.iter().any(DeviceCommand::configures)) {
            let refusal = Error::new("`--confirm` cannot guard a change that is typed command by command")
                .hint("the module must send its lines between `configure terminal` and `end`, and read nothing there");
            return Err(self.fail(refusal));
        }
        if context.check_mode {
            return Err(self.skip("Command would have run if not in check mode"));
        }
        let operation = DeviceOperation::Run(CommandBatch { commands, ..CommandBatch::default() });
        let written = self.write(Change { subject, effect: Effect::Unknown, operation, undo: None }).await;
        let is_configuring = self.is_configuring().await.unwrap_or(was_configuring);
        self.transcript.is_direct |= is_configuring;
        match written {
            Ok(applied) => Ok(applied.stored.as_items().last().map(Value::to_string).unwrap_or_default()),
            // The module believes that it is in configuration mode, so its next lines would run as commands.
            Err(failure) if starts_draft && !is_configuring => Err(self.fail(failure)),
            Err(failure) => Err(failure),
        }
    }

    async fn write(&mut self, change: Change<DeviceOperation>) -> Result<Applied> {
        let session = &self.session;
        let written = match self.planned.take_match(&change.operation) {
            Some(planned) => session.apply_as_part_of(&change, planned).await,
            None => match session.announce(&change) {
                Ok(()) => session.apply(&change).await,
                Err(refusal) => Err(refusal),
            },
        };
        written.and_then(|applied| {
            session.report(&change, &applied);
            self.made.changes.push(change);
            applied.failure.clone().map_or(Ok(applied), Err)
        })
    }

    fn is_guarded(&self) -> bool {
        self.session.context.run.family_options.get::<ConfirmTimer>().is_some()
    }

    fn fail(&mut self, error: Error) -> Error {
        self.stop = Some(Stop::Failed(error.clone()));
        error
    }

    fn skip(&mut self, reason: &'static str) -> Error {
        self.stop = Some(Stop::Skipped(reason));
        Error::new(reason)
    }

    /// Does what the module has left undone, and lists the device's changes in its outcome. Returns them if they stand
    /// for all that the task changes.
    pub(crate) async fn finish(mut self, module: &str, outcome: &mut Outcome) -> Option<DeviceChanges> {
        if self.stop.is_none()
            && outcome.failure.is_none()
            && let Err(failure) = self.complete(&outcome.result).await
        {
            self.stop.get_or_insert(Stop::Failed(failure));
        }
        let context = self.session.context;
        let is_skipped = matches!(self.stop, Some(Stop::Skipped(_)));
        if is_skipped && context.check_mode && context.keeps_simulated_changes {
            self.device().record_skipped_commands().await;
        }
        self.hide_no_log_values(&outcome.result);
        let mut own = self.session.finish();
        match self.stop {
            Some(Stop::Failed(failure)) => {
                outcome.result.retain(|name, _| name.as_str() != Some("msg"));
                outcome.result.insert("changed", false);
                outcome.changes.clear();
                outcome.failure = Some(failure);
            }
            Some(Stop::Skipped(reason)) => {
                let result = map! { "skipped" => true, "changed" => false, "msg" => reason };
                let subject = Subject { target: context.host.to_string(), name: module.into() };
                let unknown = context.check_mode.then(|| ChangeSummary::new(subject, Action::Run, Effect::Unknown));
                own.changes.extend(unknown);
                *outcome = Outcome { result, has_unknown_effects: context.check_mode, ..own };
                return None;
            }
            None => {}
        }
        outcome.command_entries.extend(own.command_entries);
        if self.made.changes.is_empty() {
            return None;
        }
        // A plan must also hold the handlers that the real run will notify.
        if context.check_mode && context.run.mode.is_plan() && lists_commands(&outcome.result) {
            outcome.result.insert("changed", true);
        }
        (outcome.changes, outcome.side_effects) = (own.changes, own.side_effects);
        outcome.has_unknown_effects = own.has_unknown_effects;
        Some(self.made)
    }

    async fn complete(&mut self, result: &Map) -> Result<()> {
        let context = self.session.context;
        let steps = self.transcript.finish(!context.loop_item.variables.is_empty())?;
        self.take_steps(steps).await?;
        if context.check_mode && lists_commands(result) && self.made.changes.is_empty() {
            let lines = reported_commands(result).unwrap_or_default();
            // The plan cannot bind the commands alone if the module has hidden a part of them.
            if lines.iter().any(|line| line.contains(Secrets::MASK) || line == NO_LOG_VALUE) {
                self.bind_by_inputs();
            }
            let steps = self.steps_of_report(lines)?;
            self.take_steps(steps).await?;
        }
        Ok(())
    }

    /// In check mode a module sends nothing, and only reports its commands. There are no steps unless all of those are
    /// configuration.
    fn steps_of_report(&self, lines: Vec<String>) -> Result<Vec<Step>> {
        let mut transcript = Transcript::new(self.device().platform);
        let mut steps = Vec::new();
        for line in ["configure terminal".to_owned()].into_iter().chain(lines) {
            steps.extend(transcript.add(DeviceCommand::new(line))?);
        }
        if transcript.is_holding_back() {
            steps.extend(transcript.add(DeviceCommand::new("end"))?);
        }
        steps.extend(transcript.finish(false)?);
        steps.retain(|step| !matches!(step, Step::Read(_) | Step::Diff(_)));
        Ok(if steps.iter().any(|step| matches!(step, Step::Run(_))) { Vec::new() } else { steps })
    }

    /// Hides in all output what the module has hidden in its own list of commands. Only the module knows which of its
    /// options are secret.
    fn hide_no_log_values(&self, result: &Map) {
        let reported = reported_commands(result).unwrap_or_default();
        for line in reported.iter().filter(|line| line.contains(Secrets::MASK)) {
            let pattern = line.trim().split(Secrets::MASK).map(regex::escape).join("(.+?)");
            let Ok(pattern) = regex::Regex::new(&format!("^{pattern}$")) else { continue };
            for sent in self.made.lines() {
                let secrets = pattern.captures(&sent).into_iter().flat_map(|found| {
                    found.iter().skip(1).flatten().map(|secret| secret.as_str().to_owned()).collect_vec()
                });
                for secret in secrets.filter(|secret| secret != Secrets::MASK) {
                    self.session.context.secrets().add(&secret);
                }
            }
        }
    }
}

/// Whether the result lists the commands of a change. Some resource modules, such as `eos_acls`, do so in check mode
/// without setting `changed`.
pub(crate) fn lists_commands(result: &Map) -> bool {
    (result.is_true("changed") || result.contains_key("before"))
        && reported_commands(result).is_some_and(|lines| !lines.is_empty())
}

/// The commands that a module lists in its result. Returns `None` if there is no such list.
fn reported_commands(result: &Map) -> Option<Vec<String>> {
    let listed = result.get("commands").or(result.get("updates"))?;
    let line = |item: &Value| item.get("command").unwrap_or(item).as_str().map(str::to_owned);
    listed.as_items().iter().map(line).collect()
}
