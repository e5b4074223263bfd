//! Decides, after a task has been checked, how far the plan can vouch for what it saw.

use crate::contract::{Action, Certainty, Directive, ModuleEntry, Outcome, SideEffects, TargetAccess};
use crate::engine::execution::TaskExecution;
use crate::engine::host_task::HostTask;
use crate::engine::variables::TaskVariables;
use crate::engine::{TaskStatus, arguments};
use crate::map;
use crate::modules::{self, Footprint, KnownOptions, Resource};
use crate::playbook::ActionKind;
use crate::value::{Text, Value};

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
            let reason = if execution.is_checked { reason } else { format!("it ran during the plan, but {reason}") };
            let skipped = map! { "changed" => false, "skipped" => true, "skip_reason" => &reason };
            execution.outcome = Outcome { apps: std::mem::take(&mut execution.outcome.apps), ..skipped.into() };
            execution.plan_status = PlanStatus::Dependent { reason, action: self.possible_action(&options) };
            if execution.delegate.is_none() {
                execution.delegate =
                    self.task.inherited.raw_keyword("delegate_to").filter(|written| written.is_truthy()).map(
                        |written| {
                            if machine == self.host_name { written.to_string().into() } else { machine.clone() }
                        },
                    );
            }
            execution.skipped_variables = self.variables_to_include(&options, &variables).await;
        } else if is_summary {
            return;
        } else {
            execution.plan_status = self.status_of_checked(execution, &variables, &options);
        }
        let certainty = self.record_side_effects(execution, &machine, footprint);
        self.bind(execution, &variables, certainty);
        if execution.plan_status != PlanStatus::Ordinary {
            execution.call = Some(self.describe_call(&options));
        }
    }

    pub(super) fn module(&self) -> Option<&'static ModuleEntry> {
        match self.task.action.kind {
            ActionKind::Native(entry) | ActionKind::Fallback(entry) => Some(entry),
            _ => None,
        }
    }

    fn may_write(&self) -> bool {
        let changes_no_target = |entry: &ModuleEntry| {
            !entry.may_change() && entry.spec.short_name() != "fetch" || entry.spec.short_name() == "gather_facts"
        };
        !self.task.is_include() && !self.module().is_some_and(changes_no_target)
    }

    /// The machine that the task runs on, the options that are known, and what the task touches there.
    fn locate(&self, execution: &TaskExecution, variables: &TaskVariables) -> (Text, KnownOptions, Footprint) {
        let scope = variables.clone().into_scope().speculative();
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

    fn status_of_checked(
        &self,
        execution: &TaskExecution,
        variables: &TaskVariables,
        options: &KnownOptions,
    ) -> PlanStatus {
        let outcome = &execution.outcome;
        let scope = variables.clone().into_scope().speculative();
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
        let scope = variables.clone().into_scope().speculative();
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
        let is_open_include = self.task.is_include() && !self.review_include(execution, variables);
        let module = self.module().map(|entry| entry.spec.short_name());
        if is_open_include && execution.include_arguments.is_none() {
            self.batch.run.side_effects.record(
                self,
                &self.host_name,
                vec![Resource::Machine, Resource::Clusters],
                Certainty::Unknown,
            );
            let mut hosts = self.batch.run.hosts.write();
            let unknowns = &mut hosts.get_mut(self.host).unknowns;
            (unknowns.may_lack_variables, unknowns.may_override_variables) = (true, true);
        }
        let Some(binder) = self.batch.run.run_context.gate.binder() else { return };
        if is_open_include
            || (certainty == Certainty::Unknown
                && (matches!(module, Some("add_host" | "group_by")) || self.task.is_include()))
        {
            binder.record_incomplete();
        }
        let is_bound = match module {
            _ if execution.plan_status == PlanStatus::CheckOnly => false,
            Some("set_fact" | "include_vars" | "load_vars") => true,
            Some("debug") => false,
            // A task that only reads or checks still decides what later tasks do.
            _ if !self.task.is_include() && certainty != Certainty::Exact => true,
            _ => self.may_write() || is_open_include,
        };
        if is_bound {
            let binding = execution.binding.get_or_insert_with(|| self.new_binding(variables));
            binder.record_task(&self.task_info.name, &self.host_name, binding, certainty, is_open_include);
        }
    }
}
