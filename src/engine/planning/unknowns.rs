//! Which of a host's variables a plan does not know, or cannot rely on.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use super::{PlanStatus, Precondition, pending_error};
use crate::contract::{Action, Directive, FreeForm, Outcome, SideEffects, TargetAccess};
use crate::engine::TaskStatus;
use crate::engine::batch::Batch;
use crate::engine::execution::TaskExecution;
use crate::engine::host_task::{FinishedTask, HostTask};
use crate::engine::variables::TaskVariables;
use crate::inventory::HostId;
use crate::map;
use crate::playbook::{ActionKind, Task};
use crate::template::Read;
use crate::value::{Error, Result, Text, Value};

/// The facts that differ each time that they are gathered.
const VOLATILE_FACTS: &[&str] = &["date_time", "loadavg", "memfree_mb", "swapfree_mb", "uptime_seconds"];

/// What the plan so far does not know about one host.
#[derive(Default)]
pub(in crate::engine) struct Unknowns {
    /// The variables that tasks have set, unless a real run is sure to give them the same value.
    variables: HashMap<Text, VariableState>,
    /// The facts that a real run may gather differently, without their `ansible_` prefix.
    unreliable_facts: HashSet<Text>,
    /// The last task whose change is pending.
    pub(super) pending_task: Option<String>,
    /// The last task with effects that check mode cannot simulate, and that later tasks therefore do not see.
    pub(super) unknown_effects_task: Option<String>,
    /// Whether the plan skipped a task that might have set any variable.
    pub(super) may_lack_variables: bool,
    /// Whether the plan skipped an include of a file that it cannot name, which might override any variable.
    pub(super) may_override_variables: bool,
    /// How many tasks might fail in a real run, although they did not fail in the plan.
    pub unproven_tasks: usize,
    /// What must hold for the current task to run at all, from the outermost level to the innermost.
    pub preconditions: Vec<Precondition>,
}

#[derive(Clone, PartialEq, Eq)]
enum VariableState {
    /// It has no value until the named task has run.
    Unknown(String),
    /// A real run might give it another value.
    Unreliable,
    /// A real run might add fields to it.
    Incomplete,
    /// It is a registered result, which may hold details such as times that differ on each run.
    Observed,
}

impl TaskVariables {
    fn with_unknowns<T>(&self, find: impl FnOnce(&Unknowns) -> Option<T>) -> Option<T> {
        find(&self.run.hosts.read().get(self.host?)?.unknowns)
    }

    fn is_overridden(&self, name: &str) -> bool {
        self.local_vars.iter().chain(&self.run.options.extra_vars).any(|layer| layer.contains_key(name))
    }

    /// In a plan, the error that says why the variable has no value yet.
    pub(in crate::engine) fn unknown_variable_error(&self, name: &str) -> Option<Error> {
        let needs = |source: &str| pending_error(format!("it needs `{name}`, which {source} sets"));
        if self.unknown_locals.iter().any(|local| local.as_str() == name) {
            return Some(needs("the task itself"));
        }
        self.with_unknowns(|unknowns| match unknowns.variables.get(name) {
            _ if self.is_overridden(name) => None,
            _ if unknowns.preconditions.iter().any(|outer| !outer.is_expected && outer.sets(name)) => {
                Some(needs("only a real run"))
            }
            Some(VariableState::Unknown(task)) => Some(needs(&format!("`{task}`"))),
            _ => None,
        })
    }

    /// In a plan, what a template relies on if it reads the variable, or this `field` of it.
    pub(in crate::engine) fn planned_read_kind(&self, name: &str, field: Option<&str>) -> Option<Read> {
        let layer = self.try_for_each_layer(&mut |kind, layer| {
            if layer.contains_key(name) { ControlFlow::Break(kind) } else { ControlFlow::Continue(()) }
        });
        let fact = match (name, layer.break_value()) {
            ("ansible_check_mode", _) => return Some(Read::Volatile("whether the run is a check")),
            (_, Some("loop")) => return self.loop_read.clone(),
            (_, Some("extra variable")) => return None,
            ("ansible_facts", _) => field.unwrap_or_default(),
            (_, Some("fact")) => without_prefix(name),
            (_, layer) => return self.with_unknowns(|unknowns| unknowns.read_kind(name, layer.is_some())),
        };
        if VOLATILE_FACTS.contains(&fact) {
            return Some(Read::Volatile("the time or the load of the host"));
        }
        let is_unreliable = self.with_unknowns(|unknowns| unknowns.unreliable_facts.get(fact).cloned());
        Some(is_unreliable.map_or(Read::Observation, Read::Unreliable))
    }
}

fn without_prefix(fact: &str) -> &str {
    fact.strip_prefix("ansible_").unwrap_or(fact)
}

impl Unknowns {
    fn read_kind(&self, name: &str, is_defined: bool) -> Option<Read> {
        // Magic variables are in no layer, and connections try many variables of that form which are never set.
        let is_builtin = ["ansible_", "runbook_"].iter().any(|prefix| name.starts_with(prefix))
            || crate::engine::magic::is_builtin(name);
        match self.variables.get(name) {
            _ if self.preconditions.iter().any(|outer| outer.sets(name)) => Some(Read::Unreliable(name.into())),
            Some(VariableState::Unknown(_) | VariableState::Unreliable) => Some(Read::Unreliable(name.into())),
            Some(VariableState::Incomplete) => Some(Read::Incomplete(name.into())),
            Some(VariableState::Observed) => Some(Read::Observation),
            None => {
                let may_differ = self.may_override_variables || (self.may_lack_variables && !is_defined);
                (may_differ && !is_builtin).then(|| Read::Unreliable(name.into()))
            }
        }
    }

    fn set(&mut self, name: &Text, state: Option<VariableState>) {
        match state {
            Some(state) => self.variables.insert(name.clone(), state),
            None => self.variables.remove(name),
        };
    }

    /// Records the variables and the facts that one execution has set, or would set.
    fn record_variables(&mut self, task: &Task, task_name: &str, execution: &TaskExecution) {
        let outcome = &execution.outcome;
        let is_dependent = matches!(execution.plan_status, PlanStatus::Dependent { .. });
        if is_dependent {
            for name in fact_names(task).iter().chain(execution.skipped_variables.iter().flatten()) {
                self.set(name, Some(VariableState::Unknown(task_name.into())));
            }
            self.may_lack_variables |= execution.skipped_variables.is_none() && may_set_any_variable(task);
            self.may_override_variables |=
                execution.skipped_variables.is_none() && task.action.name.ends_with("include_vars");
        }
        for directive in &outcome.directives {
            let (Directive::SetFacts { facts, .. } | Directive::IncludeVariables(facts)) = directive else { continue };
            for name in facts.keys().filter_map(Value::as_text) {
                self.set(name, state_of_values(execution));
            }
        }
        let facts = outcome.facts().filter(|_| outcome.directives.is_empty());
        for name in facts.into_iter().flat_map(|facts| facts.keys()).filter_map(Value::as_str).map(without_prefix) {
            // Most of what `setup` gathers, such as the distribution, is not changed by any task.
            let is_changeable =
                name == "local" || !matches!(task.action.name.rsplit('.').next(), Some("setup" | "gather_facts"));
            if is_changeable && execution.doubt.is_some() {
                self.unreliable_facts.insert(name.into());
            } else {
                self.unreliable_facts.remove(name);
            }
        }
    }
}

/// The state of the values that the task's templates computed.
fn state_of_values(execution: &TaskExecution) -> Option<VariableState> {
    let reads = execution.reads.to_vec();
    match execution.doubt {
        Some(_) => Some(VariableState::Unreliable),
        None if reads.iter().any(|read| matches!(read, Read::Incomplete(_))) => Some(VariableState::Incomplete),
        None => reads.contains(&Read::Observation).then_some(VariableState::Observed),
    }
}

impl TaskExecution {
    /// Whether only a real run gives the task a result.
    fn has_no_result(&self) -> bool {
        matches!(self.plan_status, PlanStatus::Dependent { .. })
            || (self.status() == TaskStatus::Skipped && self.outcome.access != TargetAccess::None)
    }

    fn has_pending_changes(&self) -> bool {
        matches!(self.plan_status, PlanStatus::Ordinary | PlanStatus::MayDiffer { .. })
            && (!self.outcome.changes.is_empty() || self.may_only_update_package_index())
    }

    /// Such a task counts as pending even without a change. Whether the update is due depends on the time, and the rest
    /// of a plan must not.
    pub(super) fn may_only_update_package_index(&self) -> bool {
        self.is_checked
            && self.outcome.side_effects == SideEffects::PackageIndex
            && self.outcome.changes.iter().all(|change| change.action == Action::Run)
    }

    /// Whether a real run may report `changed` where the plan does not, or the other way round.
    pub(in crate::engine) fn has_uncertain_status(&self) -> bool {
        self.doubt.is_some() || self.plan_status == PlanStatus::RanForReal || self.may_only_update_package_index()
    }

    /// Whether the result of a real run may differ in more than added fields.
    fn has_unreliable_result(&self) -> bool {
        let runs_something = self.outcome.changes.iter().any(|change| change.action == Action::Run);
        self.doubt.is_some()
            || self.may_only_update_package_index()
            || (self.has_pending_changes() && (runs_something || self.outcome.side_effects == SideEffects::Target))
    }
}

impl HostTask {
    /// Check mode gives a program that it did not run an empty output and exit code 0. In a plan those are unknown, and
    /// so is the task's status if its conditions can read them.
    pub(in crate::engine) fn remove_made_up_output(&self, outcome: &mut Outcome) {
        if outcome.failure.is_some() || outcome.changes.iter().all(|change| change.action != Action::Run) {
            return;
        }
        for field in ["rc", "stdout", "stdout_lines", "stderr", "stderr_lines", "start", "end", "delta"] {
            outcome.result.remove(field);
        }
        let mut conditions =
            ["changed_when", "failed_when", "until"].into_iter().flat_map(|name| self.task.list_keyword(name));
        if self.task.register.is_some() && conditions.any(|condition| condition.to_boolean().is_none()) {
            outcome.result.overlay(&map! { "skipped" => true, "changed" => false });
        }
    }
}

impl Batch {
    /// Records what a finished task leaves unknown for later tasks, on each of the hosts that share its result.
    pub(in crate::engine) fn record_unknowns(
        &self,
        task: &Task,
        name: &str,
        finished: &FinishedTask,
        result_hosts: &[HostId],
    ) -> Result<()> {
        let executions = || finished.items.iter().chain([&finished.overall]);
        let has_no_result = executions().any(TaskExecution::has_no_result);
        let is_unreliable = executions().any(TaskExecution::has_unreliable_result);
        let is_pending = executions().any(TaskExecution::has_pending_changes);
        let never_changes = matches!(task.list_keyword("changed_when"), [never] if never.to_boolean() == Some(false));
        let has_unknown_effects = !never_changes
            && executions().any(|item| match &item.plan_status {
                PlanStatus::Dependent { action, .. } => action.is_some(),
                _ => item.has_pending_changes() && item.outcome.has_unknown_effects,
            });
        let result_state = match state_of_values(&finished.overall) {
            _ if has_no_result => VariableState::Unknown(name.into()),
            _ if is_unreliable => VariableState::Unreliable,
            Some(VariableState::Incomplete) => VariableState::Incomplete,
            _ if is_pending || executions().any(|item| item.outcome.is_incomplete) => VariableState::Incomplete,
            _ => VariableState::Observed,
        };
        for host in result_hosts {
            let mut hosts = self.run.hosts.write();
            let unknowns = &mut hosts.get_mut(*host).unknowns;
            unknowns.unproven_tasks += usize::from(has_no_result || is_unreliable || is_pending);
            if has_unknown_effects {
                unknowns.unknown_effects_task = Some(name.into());
            }
            if has_unknown_effects || (is_pending && !never_changes) {
                unknowns.pending_task = Some(name.into());
            }
            executions().for_each(|item| unknowns.record_variables(task, name, item));
            if let Some(variable) = &task.register {
                unknowns.set(variable, Some(result_state.clone()));
            }
        }
        self.run.side_effects.record_pending(name, finished, has_unknown_effects);
        if !never_changes && (has_no_result || executions().any(TaskExecution::has_uncertain_status)) {
            let is_expected = finished.overall.outcome.result.is_true("changed");
            let precondition = Precondition::new(format!("it runs only if `{name}` reports a change"), is_expected);
            for item in executions().filter(|item| !item.notify.is_empty()) {
                self.notify(&item.notify, finished.host, task, Some(&precondition))?;
            }
        }
        Ok(())
    }
}

/// The names of the facts that a task such as `set_fact` would set.
fn fact_names(task: &Task) -> Vec<Text> {
    match task.action.kind {
        ActionKind::Native(entry) if entry.spec.free_form == FreeForm::AnyOption && !entry.may_change() => {
            let names = task.action.arguments.named.keys().filter_map(Value::as_text);
            names.filter(|name| entry.spec.param(name).is_none()).cloned().collect()
        }
        _ => Vec::new(),
    }
}

/// Whether the task sets variables whose names cannot be told without running it.
fn may_set_any_variable(task: &Task) -> bool {
    let module = task.action.name.rsplit('.').next().unwrap_or_default();
    matches!(module, "include_vars" | "load_vars" | "setup" | "getent")
        || module.ends_with("_facts")
        || fact_names(task).iter().any(Text::is_template)
}
