//! The operation that all system modules plan, and helpers for building its commands.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::packages::PendingTransaction;
use super::services::{PendingLinks, ServiceRecord};
use crate::contract::{
    Action, Applied, Args, Change, Context, Diff, Effect, Module, Outcome, SideEffects, Subject, run_module,
};
use crate::modules::host::program::{HostProgram, output_fields};
use crate::modules::host::target::HostOperation;
use crate::shell::{Script, ScriptInput, Shell};
use crate::value::{Error, Map, Result};

/// A change to packages, services, accounts or a crontab, made by running programs on the host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SystemOperation {
    /// The commands run in order, until one fails. A secret is only ever in a command's input, never in its arguments.
    pub commands: Vec<HostProgram>,
    /// A read-only program whose output changes when the subject's state does. A rollback uses it to detect conflicts.
    pub probe: HostProgram,
    /// For check mode: the sections of a `SystemSnapshot` as the commands would leave them.
    #[serde(rename = "assumed")]
    pub simulated: BTreeMap<String, String>,
    /// Only in an undo: a read-only program that prints the users, packages or files that need what the undo removes.
    #[serde(default)]
    pub dependents: Option<HostProgram>,
    #[serde(skip)]
    pub prediction: Prediction,
    /// Only in an undo, until the journal has it.
    #[serde(skip)]
    pub restores: Restores,
    /// Only in an undo: what it cannot restore, in words for the user.
    #[serde(skip)]
    pub lost: Option<&'static str>,
    /// For commands that write back an edited copy of what the probe printed: the subject's name, and the SHA-1 that
    /// the probe's output must still have.
    #[serde(skip)]
    pub observed: Option<(String, String)>,
}

/// What an undo restores, and so what the journal records before the change.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Restores {
    /// The output of the probe.
    #[default]
    Output,
    /// The same, for a command that reads files. Its undo waits until the rollback has restored them.
    OutputAfterFiles,
    /// The same, for a change that creates the user of a daemon.
    NewSystemUser(String),
    Service(ServiceRecord),
    ServiceLinks(PendingLinks),
    Packages(PendingTransaction),
}

/// What a plan says about a [`SystemOperation`], apart from its commands and its diff.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Prediction {
    pub action: Action,
    /// The subject's whole state before the change.
    pub before: Json,
    /// What the change brings about, as far as the commands do not say it: the versions of packages, for example.
    pub after: Json,
    pub side_effects: SideEffects,
    /// Whether the change can interrupt a service.
    pub can_interrupt: bool,
    /// The words with which the message of a failure starts, where playbooks test for those of Ansible.
    pub failure_prefix: String,
}

impl Prediction {
    pub(super) fn new(action: Action, before: impl Into<Json>) -> Self {
        Self {
            action,
            before: before.into(),
            after: Json::Null,
            side_effects: SideEffects::None,
            can_interrupt: false,
            failure_prefix: String::new(),
        }
    }

    pub(super) fn with_side_effects(self, side_effects: SideEffects) -> Self {
        Self { side_effects, ..self }
    }
}

/// Commands that are run whatever the state is.
impl Default for Prediction {
    fn default() -> Self {
        Self::new(Action::Run, Json::Null)
    }
}

/// The programs that change or remove a user who exists.
const ACCOUNT_PROGRAMS: [&str; 3] = ["userdel", "usermod", "deluser"];

impl SystemOperation {
    /// Runs the commands, and returns their combined output as result fields.
    pub(crate) async fn apply(&self, shell: &Shell) -> Result<Map> {
        const PRELUDE: &str = r#"export PATH="$PATH:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin""#;
        const COMPARE: &str = r#"[ "$("$@" </dev/null | sha1sum)" = "$rb_sha1  -" ] || { printf outdated; exit 1; }"#;
        let (mut stdout, mut stderr) = (String::new(), String::new());
        for command in &self.commands {
            if command.words.iter().any(|word| ACCOUNT_PROGRAMS.iter().any(|program| word.contains(program))) {
                shell.end_other_become_shells().await;
            }
            let mut script = Script::new(PRELUDE);
            if let Some((_, sha1)) = &self.observed {
                script = script.then(Script::new(COMPARE).with_var("rb_sha1", sha1).args(&self.probe.words));
            }
            let script = script.then(Script::new(r#"exec "$@""#).args(&command.words).supervised());
            let output = shell.run_with_input(&script, ScriptInput::Bytes(command.input.as_bytes())).await?;
            if let Some((name, _)) = self.observed.as_ref().filter(|_| output.stdout == b"outdated") {
                return Err(Error::outdated(name));
            }
            let [command_stdout, command_stderr] =
                [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
            stdout += &command_stdout;
            stderr += &command_stderr;
            if output.code != 0 {
                let cause = [command_stderr.trim(), command_stdout.trim()].into_iter().find(|text| !text.is_empty());
                let default_message = || format!("a program on the host ended with code {}", output.code);
                let mut failure = Error::new(
                    self.prediction.failure_prefix.clone() + &cause.map_or_else(default_message, str::to_owned),
                );
                failure.fields = output_fields(&stdout, &stderr);
                return Err(failure.field("rc", output.code));
            }
        }
        Ok(output_fields(&stdout, &stderr))
    }
}

/// Something on a host that a system module changes, such as a user or a service, and the probe for its state.
pub(super) struct ManagedResource {
    pub subject: Subject,
    pub probe: HostProgram,
}

/// One change to a [`ManagedResource`]. If `undo` is empty, it cannot be rolled back. Without `diff`, it is opaque.
#[derive(Default)]
pub(super) struct SystemChange {
    pub commands: Vec<HostProgram>,
    pub undo: Vec<HostProgram>,
    /// See [`SystemOperation::dependents`].
    pub dependents: Option<HostProgram>,
    pub restores: Restores,
    pub lost: Option<&'static str>,
    /// The text before and after the change.
    pub diff: Option<(String, String)>,
    pub simulated: Vec<(String, String)>,
    pub prediction: Prediction,
}

impl ManagedResource {
    /// Plans commands that bring the resource in line with files, as `locale-gen` does. A rollback runs `change.undo`, or
    /// else the same commands, once the files are back, unless the probe then prints what it did before the run.
    pub(super) fn plan_reread(&self, change: SystemChange) -> Change<HostOperation> {
        let undo = if change.undo.is_empty() { change.commands.clone() } else { change.undo };
        self.plan_change(SystemChange { undo, restores: Restores::OutputAfterFiles, ..change })
    }

    pub(super) fn plan_change(&self, change: SystemChange) -> Change<HostOperation> {
        let operation = |commands| SystemOperation {
            commands,
            probe: self.probe.clone(),
            simulated: BTreeMap::new(),
            dependents: None,
            prediction: Prediction::default(),
            restores: Restores::Output,
            lost: None,
            observed: None,
        };
        let SystemChange { commands, undo, dependents, restores, lost, diff, simulated, prediction } = change;
        let simulated = simulated.into_iter().collect();
        let known = |(before, after)| Effect::Known(Diff { before, after, ..Diff::default() });
        Change {
            subject: self.subject.clone(),
            effect: diff.map_or(Effect::Opaque, known),
            operation: HostOperation::System(SystemOperation { simulated, prediction, ..operation(commands) }.into()),
            undo: (!undo.is_empty()).then(|| {
                HostOperation::System(SystemOperation { dependents, restores, lost, ..operation(undo) }.into())
            }),
        }
    }
}

/// The output of a program that only reads, whatever its exit code.
pub(super) async fn read_bytes(probe: &HostProgram, shell: &Shell) -> Result<Vec<u8>> {
    Ok(shell.run(&Script::new(r#"exec "$@""#).args(&probe.words)).await?.stdout.clone())
}

pub(super) async fn read_output(probe: &HostProgram, shell: &Shell) -> Result<String> {
    Ok(String::from_utf8_lossy(&read_bytes(probe, shell).await?).into_owned())
}

pub(super) fn program(words: impl IntoIterator<Item = impl Into<String>>) -> HostProgram {
    HostProgram { words: words.into_iter().map(Into::into).collect(), ..HostProgram::default() }
}

/// A program that runs fixed shell code. The values reach the code as `"$@"`, so they are never parsed as code.
pub(super) fn shell_program(code: &[&'static str], values: impl IntoIterator<Item = impl Into<String>>) -> HostProgram {
    let code = format!("PATH=$PATH:/usr/sbin:/sbin\n{}", code.join("\n"));
    program(["sh".into(), "-c".into(), code, "sh".into()].into_iter().chain(values.into_iter().map(Into::into)))
}

/// The command-line flags of the options that are true. Each row of `table` has an option and its flag.
pub(super) fn enabled_flags(args: &Args, table: &[(&str, &str)]) -> Vec<String> {
    table.iter().filter(|(option, _)| args.flag(option)).map(|(_, flag)| (*flag).to_owned()).collect()
}

/// Refuses a name that a program would take for an option, or for more than one name.
pub(super) fn safe_argument<'a>(args: &Args, option: &str, name: &'a str) -> Result<&'a str> {
    if name.is_empty() || name.starts_with('-') || name.contains(char::is_control) {
        let message = format!("`{option}` cannot be empty, start with `-` or hold a control character: {name:?}");
        return Err(Error::new(message).at(args.location(option)));
    }
    Ok(name)
}

/// Adds the output of the last applied change to the result.
pub(super) fn report_output(applied: &[Applied], result: &mut Map) {
    for output in applied.iter().filter_map(|change| change.stored.as_map()) {
        result.overlay(output);
    }
}

/// Runs `Then` after the step that refreshed what it reads. Only `Then` decides whether the task is `changed`.
pub(super) async fn run_after<Then: Module + 'static>(
    mut first: Outcome,
    args: &Args,
    context: &Context,
) -> Result<Outcome> {
    if first.failure.is_none() {
        let then = run_module::<Then>(args, context).await?;
        first.result.overlay(&then.result);
        first.changes.extend(then.changes);
        first.side_effects = first.side_effects.max(then.side_effects);
        first.has_unknown_effects |= then.has_unknown_effects;
        first.failure = then.failure;
    }
    Ok(first)
}

/// The command lines of the changes, and the command lines of their undos.
#[cfg(test)]
pub(super) fn command_lines(changes: &[Change<HostOperation>]) -> (Vec<String>, Vec<String>) {
    let lines = |operation: &HostOperation| match operation {
        HostOperation::System(system) => system.commands.iter().map(|command| command.words.join(" ")).collect(),
        _ => Vec::new(),
    };
    let undos = changes.iter().filter_map(|change| change.undo.as_ref());
    (changes.iter().flat_map(|change| lines(&change.operation)).collect(), undos.flat_map(lines).collect())
}
