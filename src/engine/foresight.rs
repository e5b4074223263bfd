//! What a plan cannot know. A task that needs the result or the effect of one that has not run is marked, and passed.

use std::collections::{HashMap, HashSet};

use super::Status;
use super::batch::Batch;
use super::job::{Finished, Job};
use crate::contract::{Directive, FreeForm, Outcome, TargetAccess};
use crate::inventory::HostId;
use crate::map;
use crate::playbook::{ActionKind, Task};
use crate::template::Scope;
use crate::value::{Error, ErrorKind, Result, Text, Value};

/// What a plan makes of a task, beyond its changes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Foresight {
    #[default]
    Plain,
    /// It has `check_mode: false`, so it really ran.
    Ran,
    /// It has `check_mode: true`, so no run makes its changes.
    Rehearsed,
    /// With the reason.
    Depends(String),
}

/// What the plan so far has left open on one host.
#[derive(Default)]
pub(super) struct Doubts {
    /// Variables that have no value yet, each with the task that would set it.
    unknown: HashMap<Text, String>,
    /// Variables that a real run would fill further, and those that it may fill otherwise.
    incomplete: HashSet<Text>,
    unreliable: HashSet<Text>,
    /// The last task with a pending change, and the last one whose effect later tasks do not see.
    pending: Option<String>,
    unforeseen: Option<String>,
    /// A task was passed that might have set any variable.
    has_gaps: bool,
    /// The handler in hand runs only if this task reports a change.
    pub handler_awaits: Option<String>,
}

impl Doubts {
    pub fn why_unknown(&self, name: &str) -> Option<Error> {
        self.unknown.get(name).map(|task| pending(format!("it needs `{name}`, which `{task}` sets")))
    }

    fn learn(&mut self, name: &Text, is_incomplete: bool, is_unreliable: bool) {
        self.unknown.remove(name);
        for (set, holds) in [(&mut self.incomplete, is_incomplete), (&mut self.unreliable, is_unreliable)] {
            _ = if holds { set.insert(name.clone()) } else { set.remove(name) };
        }
    }
}

pub(super) fn pending(reason: String) -> Error {
    Error::of_kind(ErrorKind::UnknownInPlan, reason)
}

/// The first of these variables that the task's own text names.
fn named_by<'a>(task: &Task, variables: &'a HashSet<Text>) -> Option<&'a Text> {
    let fields = task.fields.iter().filter(|(key, _)| !matches!(key.as_str(), Some("name" | "register")));
    let text = || Value::from_iter(fields.map(|(_, value)| value).chain(&task.inherited.when)).to_string();
    let text = (!variables.is_empty()).then(text)?;
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').find_map(|word| variables.get(word))
}

impl Job {
    /// Turns a failure or a skip that a real run might not meet into a task that depends on an earlier one.
    pub fn foresee(&self, outcome: &mut Outcome, scope: &Scope) -> Foresight {
        let check_mode = self.task.inherited.flag("check_mode", scope).ok().flatten();
        let Some(reason) = self.dependence(outcome) else {
            return match check_mode.filter(|_| outcome.access != TargetAccess::None) {
                Some(true) => Foresight::Rehearsed,
                Some(false) => Foresight::Ran,
                None => Foresight::Plain,
            };
        };
        let skipped = map! { "changed" => false, "skipped" => true, "skip_reason" => &reason };
        *outcome = Outcome { apps: std::mem::take(&mut outcome.apps), ..skipped.into() };
        Foresight::Depends(reason)
    }

    /// Why waiting for something on the host is of no use in a plan, if it is not.
    pub fn pending_change(&self) -> Option<Error> {
        let hosts = self.batch.run.hosts.read();
        let task = hosts.get(self.host)?.doubts.pending.as_ref()?;
        Some(pending(format!("it waits for something, and `{task}` has not run")))
    }

    fn dependence(&self, outcome: &Outcome) -> Option<String> {
        let (hosts, none) = (self.batch.run.hosts.read(), Doubts::default());
        let doubts = hosts.get(self.host).map_or(&none, |state| &state.doubts);
        let needs = |name: &Text| format!("it needs `{name}` as a real run would set it");
        if let Some(condition) = outcome.result.get("false_condition") {
            let asks_for_check_mode = condition.to_string().contains("ansible_check_mode");
            let reason = named_by(&self.task, &doubts.unreliable).map(needs);
            return reason.or(asks_for_check_mode.then(|| "its condition leaves it out of checks".into()));
        }
        let plain = Error::new("a condition on its result does not hold");
        let failure = outcome.failure.as_ref().or(outcome.result.is_true("failed").then_some(&plain))?;
        let after = |task: &String| format!("`{task}` has not run, and until then: {failure}");
        match (failure.kind, outcome.access) {
            (ErrorKind::UnknownInPlan, _) => Some(failure.message.clone()),
            (ErrorKind::Undefined, _) => (doubts.has_gaps && !failure.is_misspelling)
                .then(|| format!("{failure} until the earlier tasks have run")),
            (ErrorKind::UndefinedAttribute, _) | (ErrorKind::Other, TargetAccess::None) => {
                named_by(&self.task, &doubts.incomplete).map(needs)
            }
            (ErrorKind::Other, TargetAccess::Read) => doubts.pending.as_ref().map(after),
            (ErrorKind::Other | ErrorKind::Unreachable, _) => doubts.unforeseen.as_ref().map(after),
            _ => None,
        }
    }
}

impl Batch {
    /// Notes what a finished task leaves open for the later ones, on each of the hosts that share its result.
    pub fn note_doubts(&self, task: &Task, name: &str, finished: &Finished, sharing: &[HostId]) -> Result<()> {
        let attempts = || finished.attempts().iter().chain([&finished.whole]);
        let depends = attempts().any(|it| matches!(it.foresight, Foresight::Depends(_)));
        let is_unknown =
            depends || attempts().any(|it| it.status() == Status::Skipped && it.outcome.access != TargetAccess::None);
        let would_change =
            || attempts().filter(|it| it.foresight == Foresight::Plain && !it.outcome.changes.is_empty());
        let is_harmless = matches!(task.list_keyword("changed_when"), [never] if never.to_boolean() == Some(false));
        let reaches_out = matches!(task.action.kind, ActionKind::Fallback(_) | ActionKind::Templated)
            || matches!(task.action.kind, ActionKind::Native(entry) if entry.may_change());
        let has_unknown_effects =
            !is_harmless && (would_change().any(|it| it.outcome.has_unknown_effects) || (depends && reaches_out));
        for host in sharing {
            let mut hosts = self.run.hosts.write();
            let doubts = &mut hosts.get_mut(*host).doubts;
            doubts.has_gaps |= depends && !reaches_out;
            if has_unknown_effects {
                doubts.unforeseen = Some(name.into());
            }
            if has_unknown_effects || (!is_harmless && would_change().next().is_some()) {
                doubts.pending = Some(name.into());
            }
            let reach = attempts().map(|it| it.outcome.access).find(|reach| *reach != TargetAccess::None);
            let is_incomplete =
                named_by(task, &doubts.incomplete).is_some() || (reach.is_some() && doubts.pending.is_some());
            let is_unreliable = named_by(task, &doubts.unreliable).is_some()
                || (reach == Some(TargetAccess::Read) && doubts.pending.is_some());
            let facts = attempts().flat_map(|it| &it.outcome.directives).filter_map(|directive| match directive {
                Directive::SetFacts { facts, .. } => Some(facts.keys().filter_map(Value::as_text)),
                _ => None,
            });
            facts.flatten().chain(&task.register).for_each(|it| doubts.learn(it, is_incomplete, is_unreliable));
            if is_unknown {
                doubts
                    .unknown
                    .extend(task.register.iter().chain(facts_of(task)).map(|it| (it.clone(), name.to_owned())));
            }
        }
        if is_unknown && !is_harmless {
            attempts().try_for_each(|it| self.notify(&it.notify, finished.host, task, Some(name)))?;
        }
        Ok(())
    }
}

/// The facts that a task such as `set_fact` would set.
fn facts_of(task: &Task) -> Vec<&Text> {
    match task.action.kind {
        ActionKind::Native(entry) if entry.spec.free_form == FreeForm::AnyOption && !entry.may_change() => {
            let names = task.action.arguments.named.keys().filter_map(Value::as_text);
            names.filter(|name| entry.spec.param(name).is_none()).collect()
        }
        _ => Vec::new(),
    }
}
