//! Decides, after a task has been checked, how far the plan can vouch for what it saw.

use std::sync::Arc;

use super::pending_error;
use crate::contract::{Action, Certainty, Directive, ModuleEntry, Outcome, SideEffects, TargetAccess};
use crate::engine::executor::TaskExecution;
use crate::engine::host_task::HostTask;
use crate::engine::variables::TaskVariables;
use crate::engine::{TaskStatus, arguments};
use crate::map;
use crate::modules::{self, Footprint, KnownOptions, Resource};
use crate::playbook::ActionKind;
use crate::template::Read;
use crate::value::{Error, ErrorKind, Text, Value};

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
    /// The task was checked, but a real run may change more, less or something else.
    MayDiffer { reason: String, action: Action },
    /// The task cannot be predicted until an earlier task has run.
    Dependent {
        reason: String,
        /// What the task may do. It is `None` for a task that changes nothing.
        action: Option<Action>,
    },
}

/// Why a real run may not do what the plan saw.
#[derive(Clone, Debug)]
pub(in crate::engine) struct Doubt {
    pub(super) reason: String,
    pub(super) certainty: Certainty,
    /// Whether a failure in the plan may be due to it. The time or a random number explains none.
    pub(super) excuses_failure: bool,
}

impl TaskVariables {
    /// Why the values that the task has rendered so far, or the fact that it runs, may be different in a real run.
    pub(super) fn doubt(&self) -> Option<Doubt> {
        let outer = self.precondition().map(|outer| unknown(outer.reason, false));
        self.doubt_about(&self.reads.to_vec()).or(outer)
    }

    /// Why a value that was computed from `reads` may be different in a real run.
    pub(in crate::engine) fn doubt_about(&self, reads: &[Read]) -> Option<Doubt> {
        let doubts = reads.iter().filter_map(|read| match read {
            Read::Volatile(what) => Some(unknown(format!("it uses {what}"), false)),
            Read::Unreliable(name) => Some(unknown(format!("it needs `{name}` as a real run would set it"), true)),
            Read::FileListing if !self.run.controller.pending_files.is_empty() || self.controller_task().is_some() => {
                Some(unknown("it looks for files that an earlier task may write".into(), true))
            }
            Read::Cluster => {
                let task = self.run.side_effects.pending_task()?;
                Some(unknown(format!("it looks at a cluster, and `{task}` has not run"), true))
            }
            _ => None,
        });
        doubts.rev().max_by_key(|doubt| doubt.excuses_failure)
    }

    /// Among the task's reads so far, the one that says most about how far their result can be relied on.
    pub(in crate::engine) fn strongest_read(&self) -> Option<Read> {
        let strength = |read: &Read| match read {
            _ if self.doubt_about(std::slice::from_ref(read)).is_some() => 3,
            Read::Incomplete(_) => 2,
            read => usize::from(*read == Read::Observation),
        };
        self.reads.to_vec().into_iter().max_by_key(strength).filter(|read| strength(read) > 0)
    }

    /// The last task that may have changed the controller's files in ways that the plan does not see.
    fn controller_task(&self) -> Option<String> {
        let is_local = matches!(self.defined_value("ansible_connection"), Some(name) if name.as_str() == Some("local"))
            || self.task.as_ref().and_then(|(_, task)| task.raw_keyword("connection")?.as_str()) == Some("local");
        let own_name = self.host.filter(|_| is_local).map(|host| self.run.host_name(host));
        let mut machines = ["localhost", "127.0.0.1"].into_iter().chain(own_name.as_deref());
        machines.find_map(|machine| self.run.side_effects.unknown_effects_task(machine))
    }
}

fn unknown(reason: String, excuses_failure: bool) -> Doubt {
    Doubt { reason, certainty: Certainty::Unknown, excuses_failure }
}

impl HostTask {
    /// Decides the task's plan status, records what it may alter, and adds it to the plan's bindings. If the task failed
    /// for a reason that a real run might not meet, its outcome is replaced by a skip.
    pub(in crate::engine) async fn review(&self, execution: &mut TaskExecution, variables: &TaskVariables) {
        if execution.status() == TaskStatus::Skipped && execution.outcome.result.contains_key("false_condition") {
            return;
        }
        let is_summary = execution.outcome.failure.is_none()
            && execution.outcome.result.contains_key("results")
            && variables.local_vars.is_none()
            && self.task.task_loop.is_some();
        let has_items = is_summary && !execution.outcome.result["results"].as_items().is_empty();
        if has_items {
            return;
        }
        let mut variables = variables.clone();
        if self.task.task_loop.is_some() && variables.local_vars.is_none() {
            variables.unknown_locals = self.loop_variable_names().into();
        }
        let (machine, options, footprint) = self.locate(execution, &variables);
        execution.doubt = self.find_doubt(execution, &variables, &machine, &options, &footprint);
        let empty_loop = execution.doubt.as_ref().filter(|_| is_summary).map(|doubt| doubt.reason.clone());
        if let Some(reason) = empty_loop.or_else(|| self.dependency_reason(execution, &variables)) {
            let skipped = map! { "changed" => false, "skipped" => true, "skip_reason" => &reason };
            execution.outcome = Outcome { apps: std::mem::take(&mut execution.outcome.apps), ..skipped.into() };
            execution.plan_status = PlanStatus::Dependent { reason, action: self.possible_action(&options) };
            execution.skipped_variables = self.variables_to_include(&options, &variables).await;
        } else if is_summary {
            return;
        } else {
            execution.plan_status = self.status_of_checked(execution, &variables, &options);
        }
        if execution.plan_status != PlanStatus::Ordinary {
            execution.call = Some(self.describe_call(&options));
        }
        let certainty = self.record_side_effects(execution, &machine, footprint);
        self.bind(execution, &variables, certainty);
    }

    fn module(&self) -> Option<&'static ModuleEntry> {
        match self.task.action.kind {
            ActionKind::Native(entry) | ActionKind::Fallback(entry) => Some(entry),
            _ => None,
        }
    }

    pub(in crate::engine) fn is_include(&self) -> bool {
        matches!(self.task.action.kind, ActionKind::IncludeTasks | ActionKind::IncludeRole)
    }

    fn may_write(&self) -> bool {
        let changes_no_target = |entry: &ModuleEntry| {
            !entry.may_change() && entry.spec.short_name() != "fetch" || entry.spec.short_name() == "gather_facts"
        };
        !self.is_include() && !self.module().is_some_and(changes_no_target)
    }

    /// The machine that the task runs on, the options that are known, and what the task touches there.
    fn locate(&self, execution: &TaskExecution, variables: &TaskVariables) -> (Text, KnownOptions, Footprint) {
        let scope = variables.clone().into_scope().with_reads(Arc::default());
        let delegate = || self.task.inherited.keyword("delegate_to", &scope).ok()?.filter(Value::is_truthy);
        let machine = execution.delegate.clone().or_else(|| Some(delegate()?.to_string().into()));
        let machine = machine.unwrap_or_else(|| self.host_name.clone());
        let Some(entry) = self.module() else {
            let anything = Vec::from_iter(self.may_write().then_some(Resource::Machine));
            return (machine, KnownOptions::default(), Footprint { reads: anything.clone(), writes: anything });
        };
        let options = match &execution.options {
            Some(values) => KnownOptions { values: values.clone(), ..KnownOptions::default() },
            None => arguments::render_known(&self.task, entry.spec, &scope),
        };
        let outcome = &execution.outcome;
        let needs_packages = outcome.side_effects == SideEffects::Target || outcome.failure.is_some();
        let footprint = Footprint::of(entry, &options, needs_packages);
        (machine, options, footprint)
    }

    fn find_doubt(
        &self,
        execution: &TaskExecution,
        variables: &TaskVariables,
        machine: &Text,
        options: &KnownOptions,
        footprint: &Footprint,
    ) -> Option<Doubt> {
        let log = &self.batch.run.side_effects;
        // A task that refreshes the package lists and then installs is affected by its own refresh.
        if execution.is_checked
            && footprint.reads.contains(&Resource::PackageIndex)
            && self.module().is_some_and(|entry| options.updates_package_index(entry.spec))
        {
            log.record(self, machine, vec![Resource::PackageIndex], Certainty::Predicted);
        }
        let is_concurrent = self.module().is_some_and(|entry| entry.spec.runs_items_concurrently);
        let of_target = log.doubt(self, machine, &footprint.reads, is_concurrent);
        // What a task reads from its target is seen before the pending changes, unless those are simulated.
        let is_real = execution.outcome.access == TargetAccess::Read || !execution.is_checked;
        let reads_only_files =
            !footprint.reads.is_empty() && footprint.reads.iter().all(|read| matches!(read, Resource::Path(_)));
        let pending = self.with_unknowns(|unknowns| {
            if reads_only_files && execution.is_checked {
                unknowns.unknown_effects_task.clone()
            } else {
                unknowns.pending_task.clone()
            }
        });
        let pending = pending.filter(|_| is_real && execution.outcome.access != TargetAccess::None);
        let too_early = pending.map(|task| unknown(format!("`{task}` has not run"), false));
        [too_early, of_target, variables.doubt()]
            .into_iter()
            .flatten()
            .max_by_key(|doubt| (doubt.certainty, doubt.excuses_failure))
    }

    fn with_unknowns<T>(&self, find: impl FnOnce(&super::Unknowns) -> Option<T>) -> Option<T> {
        find(&self.batch.run.hosts.read().get(self.host)?.unknowns)
    }

    /// The error for a task that waits for something while a change to its host is pending. In a plan, such a wait is
    /// pointless.
    pub(in crate::engine) fn pending_change_error(&self) -> Option<Error> {
        let task = self.with_unknowns(|unknowns| unknowns.pending_task.clone())?;
        Some(pending_error(format!("it waits for something, and `{task}` has not run")))
    }

    /// Why the task's failure may be due to an earlier task that has not run. `None` if there is no such failure.
    fn dependency_reason(&self, execution: &TaskExecution, variables: &TaskVariables) -> Option<String> {
        let outcome = &execution.outcome;
        let condition_failure = Error::new("a condition on its result does not hold");
        let failure = outcome.failure.as_ref().or(outcome.result.is_true("failed").then_some(&condition_failure))?;
        let after = |task: String| format!("`{task}` has not run, and until then: {failure}");
        let reads = variables.reads.to_vec();
        let doubt = execution.doubt.as_ref().filter(|doubt| doubt.excuses_failure);
        let doubt = doubt.map(|doubt| format!("{}, and until then: {failure}", doubt.reason));
        let incomplete = reads.iter().find_map(|read| match read {
            Read::Incomplete(name) | Read::Unreliable(name) => {
                Some(format!("it needs `{name}` as a real run would set it"))
            }
            _ => None,
        });
        let of_lookup = || reads.contains(&Read::Lookup).then(|| variables.controller_task()).flatten().map(after);
        let of_target = self.with_unknowns(|unknowns| match outcome.access {
            TargetAccess::Read => unknowns.pending_task.clone(),
            _ if !execution.is_checked => unknowns.pending_task.clone(),
            _ => unknowns.unknown_effects_task.clone(),
        });
        match (failure.kind, outcome.access) {
            (ErrorKind::UnknownInPlan, _) => Some(failure.message.clone()),
            (ErrorKind::Undefined, _) => self.with_unknowns(|unknowns| {
                (unknowns.may_lack_variables && !failure.is_misspelling)
                    .then(|| format!("{failure} until the earlier tasks have run"))
            }),
            (ErrorKind::UndefinedAttribute, _) => incomplete.or(doubt),
            (ErrorKind::Other, TargetAccess::None) => incomplete.or(doubt).or_else(of_lookup),
            (ErrorKind::Other, _) => of_target.map(after).or(doubt).or_else(of_lookup),
            (ErrorKind::Unreachable, _) => {
                self.with_unknowns(|unknowns| unknowns.unknown_effects_task.clone()).map(after)
            }
            _ => None,
        }
    }

    fn status_of_checked(
        &self,
        execution: &TaskExecution,
        variables: &TaskVariables,
        options: &KnownOptions,
    ) -> PlanStatus {
        let outcome = &execution.outcome;
        let scope = variables.clone().into_scope().with_reads(Arc::default());
        let check_mode = self.task.inherited.flag("check_mode", &scope).ok().flatten();
        // `check_mode: "{{ ansible_check_mode }}"` is true in a plan, and false in the run.
        let is_constant = variables.doubt_about(&scope.reads().to_vec()).is_none();
        match (check_mode.filter(|_| outcome.access != TargetAccess::None), &execution.doubt) {
            (Some(true), _) if is_constant => PlanStatus::CheckOnly,
            (Some(false), _) => PlanStatus::RanForReal,
            (_, Some(doubt)) if let Some(action) = self.possible_action(options) => {
                PlanStatus::MayDiffer { reason: doubt.reason.clone(), action }
            }
            _ => PlanStatus::Ordinary,
        }
    }

    /// What a task that was not checked may do, judging by its module and its `state`.
    fn possible_action(&self, options: &KnownOptions) -> Option<Action> {
        let is_command = self.module().is_some_and(|entry| modules::runs_command(entry.spec));
        let is_removal = ["state", "release_state"]
            .iter()
            .filter_map(|name| options.values.get(*name)?.as_str())
            .any(|state| matches!(state, "absent" | "removed"));
        self.may_write().then_some(if is_command {
            Action::Run
        } else if is_removal {
            Action::Delete
        } else {
            Action::Update
        })
    }

    /// The module with its command, its path or its name. A value that is not known is shown as it is written.
    fn describe_call(&self, options: &KnownOptions) -> String {
        let written = &self.task.action.arguments;
        let spec = self.module().map(|entry| entry.spec);
        let find = |name: &'static str| {
            let mut names = spec
                .and_then(|spec| spec.param(name))
                .map_or_else(|| vec![name], |param| param.names().collect())
                .into_iter();
            names.find_map(|name| options.values.get(name).or(written.named.get(name)))
        };
        let main = ["cmd", "argv", "free_form", "command", "commands", "dest", "path", "url", "name", "file"]
            .into_iter()
            .find_map(find);
        let module = self.task.action.name.rsplit('.').next().unwrap_or_default();
        match main.map(Value::to_string).or(written.free_form.as_ref().map(Text::to_string)) {
            Some(main) => format!("{module}: {}", main.trim()),
            None => module.to_owned(),
        }
    }

    /// The variables that a skipped `include_vars` task would set, if its file is known.
    async fn variables_to_include(&self, options: &KnownOptions, variables: &TaskVariables) -> Option<Vec<Text>> {
        let entry =
            self.module().filter(|entry| entry.spec.short_name() == "include_vars" && options.unknown.is_empty())?;
        let scope = variables.clone().into_scope().with_reads(Arc::default());
        let context = self.build_context(variables, &scope, &mut TaskExecution::default()).ok()?;
        modules::execute(entry, &options.values, &context).await.directives.iter().find_map(|directive| match directive
        {
            Directive::IncludeVariables(loaded) => Some(loaded.keys().filter_map(Value::as_text).cloned().collect()),
            _ => None,
        })
    }

    /// Records what the task may alter that later tasks do not see. Returns how certain the plan is of the task itself.
    fn record_side_effects(&self, execution: &TaskExecution, machine: &Text, footprint: Footprint) -> Certainty {
        let log = &self.batch.run.side_effects;
        let doubted = execution.doubt.as_ref().map_or(Certainty::Exact, |doubt| doubt.certainty);
        let certainty = match execution.plan_status {
            PlanStatus::CheckOnly => return Certainty::Exact,
            PlanStatus::RanForReal if !execution.is_checked => return doubted.max(Certainty::Ran),
            PlanStatus::RanForReal => doubted.max(Certainty::Ran),
            PlanStatus::Dependent { .. } => Certainty::Unknown,
            PlanStatus::Ordinary | PlanStatus::MayDiffer { .. } => doubted,
        };
        let whole_target =
            if footprint.writes.contains(&Resource::Clusters) { Resource::Clusters } else { Resource::Machine };
        match execution.outcome.side_effects {
            SideEffects::None => {}
            SideEffects::PackageIndex => log.record(self, machine, vec![Resource::PackageIndex], Certainty::Predicted),
            SideEffects::Target => log.record(self, machine, vec![whole_target], Certainty::Predicted),
        }
        if matches!(execution.plan_status, PlanStatus::Dependent { .. } | PlanStatus::MayDiffer { .. }) {
            log.record(self, machine, footprint.writes, certainty);
        }
        certainty
    }

    /// Adds the task to the plan's bindings, unless it can have no bearing on any change.
    fn bind(&self, execution: &mut TaskExecution, variables: &TaskVariables, certainty: Certainty) {
        let is_open_include = self.is_include() && !self.review_include(execution, variables);
        let module = self.module().map(|entry| entry.spec.short_name());
        if is_open_include && execution.include_arguments.is_none() {
            self.batch.run.side_effects.record(
                self,
                &self.host_name,
                vec![Resource::Machine, Resource::Clusters],
                Certainty::Unknown,
            );
            self.batch.run.hosts.write().get_mut(self.host).unknowns.may_lack_variables = true;
        }
        let Some(binder) = self.batch.run.run_context.gate.binder() else { return };
        if is_open_include
            || (certainty == Certainty::Unknown
                && (matches!(module, Some("add_host" | "group_by")) || self.is_include()))
        {
            binder.record_incomplete();
        }
        let is_bound = match module {
            _ if execution.plan_status == PlanStatus::CheckOnly => false,
            Some("set_fact" | "include_vars") => true,
            _ => self.may_write() || is_open_include || execution.plan_status == PlanStatus::RanForReal,
        };
        if is_bound {
            let binding = execution.binding.get_or_insert_with(|| self.new_binding(variables));
            binder.record_task(&self.task_info.name, &self.host_name, binding, certainty, is_open_include);
        }
    }
}
