//! The operation of all system modules: programs to run, and one that tells the state of their subject.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::contract::run_module;
use crate::contract::{Applied, Args, Change, Context, Diff, Effect, Module, Outcome, Subject};
use crate::modules::host::program::{Program, streams};
use crate::modules::host::target::Operation;
use crate::shell::{Script, ScriptInput, Shell};
use crate::value::{Error, Map, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manage {
    /// Run in order, until one fails. A secret is only ever in a program's input.
    pub commands: Vec<Program>,
    /// Changes nothing, and prints text that differs when the state of the subject does.
    pub probe: Program,
    /// The parts of a reading as the commands would leave them, for check mode.
    pub assumed: BTreeMap<String, String>,
    /// Of an undo: changes nothing, and prints the names of the users or packages that need what it removes.
    #[serde(default)]
    pub dependents: Option<Program>,
}

impl Manage {
    /// Gives what the commands printed.
    pub async fn apply(&self, shell: &Shell) -> Result<Map> {
        const RUN: &str = r#"export PATH="$PATH:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"; exec "$@""#;
        let (mut stdout, mut stderr) = (String::new(), String::new());
        for command in &self.commands {
            let script = Script::new(RUN).args(&command.words).supervised();
            let output = shell.run_with_input(&script, ScriptInput::Bytes(command.input.as_bytes())).await?;
            let [printed, said] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
            stdout += &printed;
            stderr += &said;
            if output.code != 0 {
                let cause = [said.trim(), printed.trim()].into_iter().find(|text| !text.is_empty());
                let silent = || format!("a program on the host ended with code {}", output.code);
                let mut failure = Error::new(cause.map_or_else(silent, str::to_owned));
                failure.fields = streams(&stdout, &stderr);
                return Err(failure.field("rc", output.code));
            }
        }
        Ok(streams(&stdout, &stderr))
    }
}

/// Something on a host that is changed by programs.
pub(super) struct Managed {
    pub subject: Subject,
    pub probe: Program,
}

/// One change to it. With no `undo` there is no way back, and with no `diff` nothing to show.
#[derive(Default)]
pub(super) struct Step {
    pub commands: Vec<Program>,
    pub undo: Vec<Program>,
    /// As [`Manage::dependents`].
    pub dependents: Option<Program>,
    pub diff: Option<(String, String)>,
    pub assumed: Vec<(String, String)>,
}

impl Managed {
    pub fn change(&self, step: Step) -> Change<Operation> {
        let operation = |commands, assumed, dependents| {
            Operation::Manage(Manage { commands, probe: self.probe.clone(), assumed, dependents })
        };
        let known = |(before, after)| Effect::Known(Diff { before, after, ..Diff::default() });
        Change {
            subject: self.subject.clone(),
            effect: step.diff.map_or(Effect::Opaque, known),
            operation: operation(step.commands, step.assumed.into_iter().collect(), None),
            undo: (!step.undo.is_empty()).then(|| operation(step.undo, BTreeMap::new(), step.dependents)),
        }
    }
}

pub(super) fn program(words: impl IntoIterator<Item = impl Into<String>>) -> Program {
    Program { words: words.into_iter().map(Into::into).collect(), ..Program::default() }
}

/// Fixed code, which finds the values in `"$@"`.
pub(super) fn script(code: &[&'static str], values: impl IntoIterator<Item = impl Into<String>>) -> Program {
    let code = format!("PATH=$PATH:/usr/sbin:/sbin\n{}", code.join("\n"));
    program(["sh".into(), "-c".into(), code, "sh".into()].into_iter().chain(values.into_iter().map(Into::into)))
}

/// The text of an option, unless it is empty.
pub(super) fn given<'a>(args: &'a Args, name: &str) -> Option<&'a str> {
    args.text(name).filter(|text| !text.is_empty())
}

/// The words of the flags whose options are on.
pub(super) fn flags(args: &Args, table: &[(&str, &str)]) -> Vec<String> {
    table.iter().filter(|(option, _)| args.flag(option)).map(|(_, flag)| (*flag).to_owned()).collect()
}

/// Refuses a name that a program would take for an option, or for more than one name.
pub(super) fn plain_name<'a>(args: &Args, option: &str, name: &'a str) -> Result<&'a str> {
    if name.is_empty() || name.starts_with('-') || name.contains(char::is_control) {
        let message = format!("`{option}` cannot be empty, start with `-` or hold a control character: {name:?}");
        return Err(Error::new(message).at(args.location(option)));
    }
    Ok(name)
}

/// Adds what the last change printed to the result.
pub(super) fn report_output(applied: &[Applied], result: &mut Map) {
    applied.iter().filter_map(|done| done.stored.as_map()).for_each(|printed| result.overlay(printed));
}

/// Runs a module after one that refreshes what it reads. Only the second says whether the task changed anything.
pub(super) async fn after<First: Module, Then: Module>(args: &Args, context: &Context) -> Result<Outcome> {
    let mut first = run_module::<First>(args, context).await?;
    if first.failure.is_none() {
        let then = run_module::<Then>(args, context).await?;
        first.result.overlay(&then.result);
        first.changes.extend(then.changes);
        first.fingerprints.extend(then.fingerprints);
        first.has_unknown_effects |= then.has_unknown_effects;
        first.failure = then.failure;
    }
    Ok(first)
}

/// The words of each command of a plan's changes, and of their undos.
#[cfg(test)]
pub(super) fn lines_of(changes: &[Change<Operation>]) -> (Vec<String>, Vec<String>) {
    let lines = |operation: &Operation| match operation {
        Operation::Manage(manage) => manage.commands.iter().map(|command| command.words.join(" ")).collect(),
        _ => Vec::new(),
    };
    let undos = changes.iter().filter_map(|change| change.undo.as_ref());
    (changes.iter().flat_map(|change| lines(&change.operation)).collect(), undos.flat_map(lines).collect())
}
