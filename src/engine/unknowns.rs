//! Tracks what a plan cannot know. A task that needs the result or the effect of a task which has not really run is
//! marked as dependent and skipped.

use std::collections::{HashMap, HashSet};

use super::TaskStatus;
use super::batch::Batch;
use super::host_task::{FinishedTask, HostTask};
use crate::contract::{Directive, FreeForm, Outcome, TargetAccess};
use crate::inventory::HostId;
use crate::map;
use crate::playbook::{ActionKind, Task};
use crate::template::Scope;
use crate::value::{Error, ErrorKind, Result, Text, Value};

/// How a plan treated a task.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum PlanStatus {
    /// The task's result needs no remark: it was checked as usual, or the run is not a plan.
    #[default]
    Ordinary,
    /// The task has `check_mode: false`, so it really ran.
    RanForReal,
    /// The task has `check_mode: true`, so not even a real run makes its changes.
    CheckOnly,
    /// The task cannot be predicted until an earlier task has run. The text gives the reason.
    Dependent(String),
}

/// What the plan so far does not know about one host.
#[derive(Default)]
pub(super) struct Unknowns {
    /// Variables that have no value yet, each with the task that would set it.
    unset_variables: HashMap<Text, String>,
    /// Variables to which a real run might add more fields.
    incomplete_variables: HashSet<Text>,
    /// Variables that might have a different value in a real run.
    unreliable_variables: HashSet<Text>,
    /// The last task whose change is pending.
    pending_task: Option<String>,
    /// The last task with effects that check mode cannot simulate, and that later tasks therefore do not see.
    unknown_effects_task: Option<String>,
    /// Whether the plan skipped a task that might have set any variable.
    may_lack_variables: bool,
    /// While a handler runs: the task that notifies the handler only if that task turns out to report a change.
    pub uncertain_notifier: Option<String>,
}

impl Unknowns {
    pub(super) fn unknown_variable_error(&self, name: &str) -> Option<Error> {
        self.unset_variables.get(name).map(|task| pending_error(format!("it needs `{name}`, which `{task}` sets")))
    }

    /// Records that a task has set the variable, and how far its value can be trusted.
    fn record_variable(&mut self, name: &Text, is_incomplete: bool, is_unreliable: bool) {
        self.unset_variables.remove(name);
        for (set, is_member) in
            [(&mut self.incomplete_variables, is_incomplete), (&mut self.unreliable_variables, is_unreliable)]
        {
            _ = if is_member { set.insert(name.clone()) } else { set.remove(name) };
        }
    }
}

/// An error which means that the task depends on a change that has not been made yet.
pub(super) fn pending_error(reason: String) -> Error {
    Error::of_kind(ErrorKind::UnknownInPlan, reason)
}

/// The first of `variables` whose name appears in the task's unrendered fields or `when` conditions.
fn first_mentioned<'a>(task: &Task, variables: &'a HashSet<Text>) -> Option<&'a Text> {
    let fields = task.fields.iter().filter(|(key, _)| !matches!(key.as_str(), Some("name" | "register")));
    let text = || Value::from_iter(fields.map(|(_, value)| value).chain(&task.inherited.when)).to_string();
    let text = (!variables.is_empty()).then(text)?;
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').find_map(|word| variables.get(word))
}

impl HostTask {
    /// Decides the task's plan status. If the task failed or was skipped for a reason that a real run might not meet,
    /// `outcome` is replaced by a skip and the task is marked as dependent.
    pub(super) fn classify_for_plan(&self, outcome: &mut Outcome, scope: &Scope) -> PlanStatus {
        let check_mode = self.task.inherited.flag("check_mode", scope).ok().flatten();
        let Some(reason) = self.dependency_reason(outcome) else {
            return match check_mode.filter(|_| outcome.access != TargetAccess::None) {
                Some(true) => PlanStatus::CheckOnly,
                Some(false) => PlanStatus::RanForReal,
                None => PlanStatus::Ordinary,
            };
        };
        let skipped = map! { "changed" => false, "skipped" => true, "skip_reason" => &reason };
        *outcome = Outcome { apps: std::mem::take(&mut outcome.apps), ..skipped.into() };
        PlanStatus::Dependent(reason)
    }

    /// The error for a task that waits for something while a change to its host is pending. In a plan, such a wait is
    /// pointless.
    pub(super) fn pending_change_error(&self) -> Option<Error> {
        let hosts = self.batch.run.hosts.read();
        let task = hosts.get(self.host)?.unknowns.pending_task.as_ref()?;
        Some(pending_error(format!("it waits for something, and `{task}` has not run")))
    }

    /// Why the task's failure or skip may be due to an earlier task that has not run. `None` if the result is genuine.
    fn dependency_reason(&self, outcome: &Outcome) -> Option<String> {
        let hosts = self.batch.run.hosts.read();
        let no_unknowns = Unknowns::default();
        let unknowns = hosts.get(self.host).map_or(&no_unknowns, |state| &state.unknowns);
        let needs = |name: &Text| format!("it needs `{name}` as a real run would set it");
        if let Some(condition) = outcome.result.get("false_condition") {
            let asks_for_check_mode = condition.to_string().contains("ansible_check_mode");
            let reason = first_mentioned(&self.task, &unknowns.unreliable_variables).map(needs);
            return reason.or(asks_for_check_mode.then(|| "its condition leaves it out of checks".into()));
        }
        let condition_failure = Error::new("a condition on its result does not hold");
        let failure = outcome.failure.as_ref().or(outcome.result.is_true("failed").then_some(&condition_failure))?;
        let after = |task: &String| format!("`{task}` has not run, and until then: {failure}");
        match (failure.kind, outcome.access) {
            (ErrorKind::UnknownInPlan, _) => Some(failure.message.clone()),
            (ErrorKind::Undefined, _) => (unknowns.may_lack_variables && !failure.is_misspelling)
                .then(|| format!("{failure} until the earlier tasks have run")),
            (ErrorKind::UndefinedAttribute, _) | (ErrorKind::Other, TargetAccess::None) => {
                first_mentioned(&self.task, &unknowns.incomplete_variables).map(needs)
            }
            (ErrorKind::Other, TargetAccess::Read) => unknowns.pending_task.as_ref().map(after),
            (ErrorKind::Other | ErrorKind::Unreachable, _) => unknowns.unknown_effects_task.as_ref().map(after),
            _ => None,
        }
    }
}

impl Batch {
    /// Records what a finished task leaves unknown for later tasks, on each of the hosts that share its result.
    pub(super) fn record_unknowns(
        &self,
        task: &Task,
        name: &str,
        finished: &FinishedTask,
        result_hosts: &[HostId],
    ) -> Result<()> {
        let executions = || finished.executions().iter().chain([&finished.overall]);
        let depends = executions().any(|item| matches!(item.plan_status, PlanStatus::Dependent(_)));
        let is_unknown = depends
            || executions()
                .any(|item| item.status() == TaskStatus::Skipped && item.outcome.access != TargetAccess::None);
        let would_change =
            || executions().filter(|item| item.plan_status == PlanStatus::Ordinary && !item.outcome.changes.is_empty());
        let never_changes = matches!(task.list_keyword("changed_when"), [never] if never.to_boolean() == Some(false));
        let may_write = matches!(task.action.kind, ActionKind::Fallback(_) | ActionKind::Templated)
            || matches!(task.action.kind, ActionKind::Native(entry) if entry.may_change());
        let has_unknown_effects =
            !never_changes && (would_change().any(|item| item.outcome.has_unknown_effects) || (depends && may_write));
        for host in result_hosts {
            let mut hosts = self.run.hosts.write();
            let unknowns = &mut hosts.get_mut(*host).unknowns;
            unknowns.may_lack_variables |= depends && !may_write;
            if has_unknown_effects {
                unknowns.unknown_effects_task = Some(name.into());
            }
            if has_unknown_effects || (!never_changes && would_change().next().is_some()) {
                unknowns.pending_task = Some(name.into());
            }
            let access = executions().map(|item| item.outcome.access).find(|access| *access != TargetAccess::None);
            let is_incomplete = first_mentioned(task, &unknowns.incomplete_variables).is_some()
                || (access.is_some() && unknowns.pending_task.is_some());
            let is_unreliable = first_mentioned(task, &unknowns.unreliable_variables).is_some()
                || (access == Some(TargetAccess::Read) && unknowns.pending_task.is_some());
            let facts =
                executions().flat_map(|item| &item.outcome.directives).filter_map(|directive| match directive {
                    Directive::SetFacts { facts, .. } => Some(facts.keys().filter_map(Value::as_text)),
                    _ => None,
                });
            facts
                .flatten()
                .chain(&task.register)
                .for_each(|variable| unknowns.record_variable(variable, is_incomplete, is_unreliable));
            if is_unknown {
                unknowns.unset_variables.extend(
                    task.register.iter().chain(fact_names(task)).map(|variable| (variable.clone(), name.to_owned())),
                );
            }
        }
        if is_unknown && !never_changes {
            executions().try_for_each(|item| self.notify(&item.notify, finished.host, task, Some(name)))?;
        }
        Ok(())
    }
}

/// The names of the facts that a task such as `set_fact` would set.
fn fact_names(task: &Task) -> Vec<&Text> {
    match task.action.kind {
        ActionKind::Native(entry) if entry.spec.free_form == FreeForm::AnyOption && !entry.may_change() => {
            let names = task.action.arguments.named.keys().filter_map(Value::as_text);
            names.filter(|name| entry.spec.param(name).is_none()).collect()
        }
        _ => Vec::new(),
    }
}
