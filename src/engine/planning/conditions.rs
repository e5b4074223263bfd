//! Control flow that a plan cannot decide: conditions, includes, `rescue` sections and handlers that depend on a task
//! which has not run. The plan goes through such tasks anyway, so that it can list and bind each of them.

use std::sync::Arc;

use super::{PlanStatus, pending_error};
use crate::contract::Action;
use crate::engine::arguments;
use crate::engine::batch::Batch;
use crate::engine::execution::TaskExecution;
use crate::engine::host_task::HostTask;
use crate::engine::strategy::StepContext;
use crate::engine::variables::TaskVariables;
use crate::inventory::HostId;
use crate::playbook::{Meta, PlayStep, Task};
use crate::template::Scope;
use crate::value::{Error, ErrorKind, Result, Text, Value};

/// Something that must hold for tasks to run, and that only a real run can tell.
#[derive(Clone)]
pub(in crate::engine) struct Precondition {
    pub(super) reason: String,
    /// Whether it holds as far as the plan can see. The tasks are then checked as usual. Otherwise they are only listed.
    pub is_expected: bool,
    /// Whether a real run may include another file or role than the plan tried.
    is_open_include: bool,
    /// The variables that get their real values only when the precondition is decided, such as an include's `item`.
    variables: Vec<Text>,
}

impl Precondition {
    pub(super) fn new(reason: String, is_expected: bool) -> Self {
        Self { reason, is_expected, is_open_include: false, variables: Vec::new() }
    }

    /// Whether a plan passes over an include that does not load. The real run may never come to it, may name another
    /// file, or may write the file first.
    pub(in crate::engine) fn excuses_failed_include(&self) -> bool {
        !self.is_expected || self.is_open_include
    }

    pub(super) fn sets(&self, variable: &str) -> bool {
        self.variables.iter().any(|name| name.as_str() == variable)
    }
}

impl TaskVariables {
    /// Evaluates `when` in a plan. It returns the condition that is false, and fails if only a real run can tell.
    ///
    /// A condition that is certainly false decides, even if an earlier one is unknown.
    pub(in crate::engine) fn find_false_condition<'a>(
        &self,
        when: &'a [Value],
        scope: &Scope,
    ) -> Result<Option<&'a Value>> {
        let mut undecided: Option<Error> = None;
        for condition in when {
            let own_scope = if undecided.is_some() {
                scope.clone().speculative()
            } else {
                scope.clone().with_reads(Arc::default())
            };
            let is_true = own_scope.evaluate_condition(condition);
            let reads = own_scope.reads().to_vec();
            let error = match (is_true, self.doubt_about(&reads)) {
                (Ok(false), None) => return Ok(Some(condition)),
                (Ok(false), Some(doubt)) => Some(pending_error(doubt.reason)),
                (is_true, _) => is_true.err(),
            };
            for read in reads {
                scope.reads().record(read);
            }
            match error {
                Some(error) if undecided.is_none() && error.kind != ErrorKind::UnknownInPlan => return Err(error),
                error => undecided = undecided.or(error),
            }
        }
        let unexpected =
            self.precondition().filter(|outer| !outer.is_expected).map(|outer| pending_error(outer.reason));
        unexpected.or(undecided).map_or(Ok(None), Err)
    }

    /// The precondition that matters most for the current task.
    pub(super) fn precondition(&self) -> Option<Precondition> {
        let hosts = self.run.hosts.read();
        hosts.get(self.host?)?.unknowns.preconditions.iter().min_by_key(|outer| outer.is_expected).cloned()
    }
}

impl HostTask {
    /// Decides how a plan goes on with an include that a real run might skip, repeat or point at another file.
    ///
    /// Returns whether the plan can tell what is included.
    pub(super) fn review_include(&self, execution: &mut TaskExecution, variables: &TaskVariables) -> bool {
        let (reason, is_expected) = match (&execution.plan_status, &execution.doubt) {
            (PlanStatus::Dependent { reason, .. }, _) => (reason.clone(), false),
            (_, Some(doubt)) if execution.include_arguments.is_some() => (doubt.reason.clone(), true),
            _ => return true,
        };
        // A file that includes itself until something has happened would never end in a plan.
        if self.task.location().is_some_and(|location| self.task.inherited.included_by.contains(location)) {
            execution.include_arguments = None;
            return true;
        }
        let scope = variables.clone().into_scope().speculative();
        execution.include_arguments = arguments::render_for_include(&self.task, &scope).ok();
        let is_list_certain =
            variables.local_vars.is_some() && variables.doubt_about(variables.loop_read.as_slice()).is_none();
        let loop_variables = if is_list_certain { Vec::new() } else { self.loop_variable_names() };
        let is_open_include =
            execution.include_arguments.is_none() || variables.doubt_about(&scope.reads().to_vec()).is_some();
        if is_open_include && is_expected {
            execution.plan_status = PlanStatus::MayDiffer { reason: reason.clone(), action: Action::Update };
        }
        execution.precondition = Some(Precondition { reason, is_expected, is_open_include, variables: loop_variables });
        !is_open_include
    }

    /// The variables that the task's loop defines.
    pub(super) fn loop_variable_names(&self) -> Vec<Text> {
        let Some(task_loop) = &self.task.task_loop else { return Vec::new() };
        let named = |option| task_loop.control.get(option).and_then(Value::as_text).cloned();
        [named("loop_var").or(Some("item".into())), named("index_var"), Some("ansible_loop".into())]
            .into_iter()
            .flatten()
            .collect()
    }
}

impl Batch {
    /// Runs steps, each host under its own precondition.
    pub(in crate::engine) async fn run_steps_under(
        self: &Arc<Self>,
        steps: &[PlayStep],
        hosts: Vec<(HostId, Option<Precondition>)>,
        step_context: StepContext,
    ) -> Result<()> {
        let mut pushed = Vec::new();
        for (host, precondition) in &hosts {
            if let Some(precondition) = precondition {
                let mut states = self.run.hosts.write();
                let preconditions = &mut states.get_mut(*host).unknowns.preconditions;
                pushed.push((*host, preconditions.len()));
                preconditions.push(precondition.clone());
            }
        }
        let result =
            self.run_steps(steps, &hosts.into_iter().map(|(host, _)| host).collect::<Vec<_>>(), step_context).await;
        for (host, index) in pushed {
            self.run.hosts.write().get_mut(host).unknowns.preconditions.remove(index);
        }
        result
    }

    /// In a plan, how many of each host's tasks might fail in a real run. In any other run the list is empty.
    pub(in crate::engine) fn count_unproven_tasks(&self, hosts: &[HostId]) -> Vec<(HostId, usize)> {
        let states = self.run.hosts.read();
        let count = |host: &HostId| (*host, states.get(*host).map_or(0, |state| state.unknowns.unproven_tasks));
        hosts.iter().filter(|_| self.run.options.mode.is_plan()).map(count).collect()
    }

    /// The hosts on which a block might fail in a real run, each with the precondition of its `rescue`. `before` is what
    /// [`Self::count_unproven_tasks`] gave before the block.
    pub(in crate::engine) fn hosts_that_may_fail(
        &self,
        before: &[(HostId, usize)],
    ) -> Vec<(HostId, Option<Precondition>)> {
        let variables = vec!["ansible_failed_task".into(), "ansible_failed_result".into()];
        let precondition =
            Precondition { variables, ..Precondition::new("it runs only if its block fails".into(), false) };
        let hosts = before.iter().filter(|(host, count)| {
            self.count_unproven_tasks(&self.active_hosts(&[*host])).first().is_some_and(|(_, now)| now > count)
        });
        hosts.map(|(host, _)| (*host, Some(precondition.clone()))).collect()
    }

    /// Whether a plan carries out a `meta` task. If only a real run can tell, it does not, and the host's later tasks
    /// become uncertain if the task might have ended them.
    pub(in crate::engine) fn is_meta_selected_in_plan(
        &self,
        task: &Task,
        action: Meta,
        variables: TaskVariables,
    ) -> Result<bool> {
        let scope = variables.clone().into_scope();
        let reason = match variables.find_false_condition(&task.inherited.when, &scope) {
            Ok(Some(_)) => return Ok(false),
            Ok(None) => match variables.doubt() {
                None => return Ok(true),
                Some(_) if action == Meta::FlushHandlers => return Ok(true),
                Some(doubt) => doubt.reason,
            },
            Err(error) if error.kind == ErrorKind::UnknownInPlan => error.message.clone(),
            Err(error) => return Err(error),
        };
        let affected = match action {
            Meta::EndBatch | Meta::EndPlay => self.hosts.clone(),
            Meta::EndHost | Meta::EndRole => Vec::from_iter(variables.host),
            _ => Vec::new(),
        };
        for host in affected {
            let precondition = Precondition::new(format!("a `meta` task may end it early, since {reason}"), true);
            self.run.hosts.write().get_mut(host).unknowns.preconditions.push(precondition);
        }
        Ok(false)
    }

    /// Drops the preconditions of the previous play.
    pub(in crate::engine) fn clear_preconditions(&self, hosts: &[HostId]) {
        for host in hosts.iter().filter(|_| self.run.options.mode.is_plan()) {
            self.run.hosts.write().get_mut(*host).unknowns.preconditions.clear();
        }
    }
}
