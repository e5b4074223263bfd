//! Executes one task, or one item of its loop, on one host: evaluates `when`, runs the module with its retries, and
//! applies `changed_when` and `failed_when`.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;

use super::execution::TaskExecution;
use super::host_task::HostTask;
use super::play_calls::PlayView;
use super::variables::TaskVariables;
use super::{PlanStatus, TaskStatus, arguments, task_modules};
use crate::contract::{Context, ModuleCall, ModuleEntry, Outcome, TargetAccess};
use crate::controller::config;
use crate::playbook::{ActionKind, Task};
use crate::template::Scope;
use crate::value::{Error, Map, Result, Text, Value};
use crate::{map, modules};

/// Ansible's `exception` in a failed result, unless it is told to collect tracebacks.
const NO_TRACEBACK: &str = "(traceback unavailable)";

impl HostTask {
    /// Executes the task once. An error becomes a failed result.
    pub(super) async fn execute(&self, mut variables: TaskVariables) -> TaskExecution {
        if variables.local_vars.is_some() {
            variables.reads = Arc::new(variables.reads.fork());
            variables.secrets = variables.secrets.for_item();
        }
        let scope = variables.clone().into_scope();
        let binder = self.batch.run.run_context.gate.binder();
        let mut execution = TaskExecution {
            binding: binder.map(|_| self.new_binding(&variables)),
            is_checked: true,
            ..TaskExecution::default()
        };
        execution.outcome = self.run_action(&variables, &scope, &mut execution).await.unwrap_or_else(Outcome::from);
        self.finalize(&mut execution, &variables, &scope).await;
        execution
    }

    /// Runs the module only far enough to add its reads to the loop's read-ahead. The caller may ignore an error,
    /// because the real execution raises the same error again.
    pub(super) async fn collect_reads(&self, entry: &ModuleEntry, mut variables: TaskVariables) -> Result<()> {
        variables.reads = Arc::default();
        let scope = variables.clone().into_scope();
        if self.evaluate_when(&variables, &scope)?.is_some() {
            return Ok(());
        }
        let context = self.build_context(&variables, &scope, &mut TaskExecution::default())?;
        entry.collect_reads(&arguments::render_for_module(&self.task, entry.spec, &context.scope)?, &context).await
    }

    /// Copies a failure into the result, decides whether the failure is ignored, and evaluates `no_log`.
    pub(super) async fn finalize(&self, execution: &mut TaskExecution, variables: &TaskVariables, scope: &Scope) {
        let inherited = &self.task.inherited;
        let run = &self.batch.run;
        execution.reads = variables.reads.clone();
        execution.secrets = variables.secrets.clone();
        if run.options.mode.is_plan() {
            Box::pin(self.review(execution, variables)).await;
            // If a plan cannot tell whether the task changes anything, it marks the handlers that it might notify.
            let is_unknown = matches!(execution.plan_status, PlanStatus::Dependent { .. })
                || execution.outcome.access != TargetAccess::None;
            if is_unknown && execution.status() == TaskStatus::Skipped {
                execution.notify = notify_topics(&self.task, scope).unwrap_or_default();
            }
        }
        let outcome = &mut execution.outcome;
        if !outcome.result.is_true("changed") {
            run.run_context.gate.discard(outcome.command_entries.drain(..));
        }
        let mut flag = |keyword| {
            inherited.flag(keyword, scope).map_err(|error| outcome.failure = outcome.failure.take().or(Some(error)))
        };
        // If `no_log` cannot be rendered, the result is hidden. For a loop that is not an error, because `no_log` may
        // use the loop variable, which is no longer defined when the loop ends.
        let no_log = match &self.task.task_loop {
            Some(_) => inherited.flag("no_log", scope).unwrap_or(Some(true)),
            None => flag("no_log").unwrap_or(Some(true)),
        };
        outcome.copy_failure_to_result();
        let ignore_keyword = match TaskStatus::of(&outcome.result) {
            TaskStatus::Failed => Some("ignore_errors"),
            TaskStatus::Unreachable => Some("ignore_unreachable"),
            _ => None,
        };
        let is_loop_summary = self.task.task_loop.is_some() && variables.local_vars.is_none();
        if ignore_keyword == Some("ignore_errors") && (outcome.failure.is_some() || !is_loop_summary) {
            outcome.result.insert("exception", NO_TRACEBACK);
        }
        // A task that the run's end has cut short is not done, whatever failures its author expects.
        let is_ignored =
            |keyword| !outcome.is_interrupted() && matches!(inherited.flag(keyword, scope), Ok(Some(true)));
        execution.is_ignored = ignore_keyword.map(is_ignored);
        execution.no_log = outcome.no_log || no_log.unwrap_or(run.controller.config.flag(config::DEFAULT_NO_LOG));
        execution.mark_secrets(self.task.register.is_some());
    }

    /// The outcome of a skipped task, if one of the task's `when` conditions is false.
    pub(super) fn evaluate_when(&self, variables: &TaskVariables, scope: &Scope) -> Result<Option<Outcome>> {
        if self.batch.run.options.mode.is_plan() {
            return Ok(variables.find_false_condition(&self.task.inherited.when, scope)?.map(skipped_by));
        }
        for condition in &self.task.inherited.when {
            if !scope.evaluate_condition(condition)? {
                return Ok(Some(skipped_by(condition)));
            }
        }
        Ok(None)
    }

    /// The task's scope, with `result` added under the name in `register`.
    pub(super) fn scope_with_result(&self, variables: &TaskVariables, result: &Map) -> Scope {
        let mut variables = variables.clone();
        if let Some(name) = &self.task.register {
            Arc::make_mut(variables.local_vars.get_or_insert_default()).insert(name, result.clone());
        }
        variables.into_scope()
    }

    async fn run_action(
        &self,
        variables: &TaskVariables,
        scope: &Scope,
        details: &mut TaskExecution,
    ) -> Result<Outcome> {
        if let Some(skipped) = self.evaluate_when(variables, scope)? {
            return Ok(skipped);
        }
        let run = &self.batch.run;
        if let Some((binder, binding)) =
            run.run_context.gate.binder().zip(details.binding.as_ref()).filter(|_| !run.options.mode.is_plan())
        {
            binder.record_run(&self.host_name, binding);
            if let Some(location) = self.task.location().filter(|_| self.task.is_include()) {
                binder.enter_include(&self.host_name, location, binding);
            }
        }
        let action = &self.task.action;
        let entry = match action.kind {
            ActionKind::Native(entry) | ActionKind::Fallback(entry) => entry,
            ActionKind::IncludeTasks | ActionKind::IncludeRole => {
                details.include_arguments = Some(arguments::render_for_include(&self.task, scope)?);
                return Ok(Outcome::default());
            }
            _ => task_modules::templated_module(&self.task, scope)?.entry,
        };
        let mut context = self.build_context(variables, scope, details)?;
        let given = arguments::render_for_module(&self.task, entry.spec, &context.scope)?;
        details.options = (run.options.mode.is_plan() || self.task_info.description.is_some()).then(|| given.clone());
        details.is_checked = context.check_mode;
        let topics = notify_topics(&self.task, scope)?;
        if entry.spec.sees_play_calls {
            let own_call = ModuleCall { spec: entry.spec, options: given.clone(), context: context.clone() };
            context.play_calls = Some(Arc::new(PlayView { host_task: self.clone(), own_call }));
        }
        context.notification = self.notification_source(&topics);
        let mut outcome = self.run_with_retries(entry, &given, &context, variables).await?;
        if let Some(delegate) = &details.delegate {
            context.run.release(delegate).await;
        }
        // A `rescue` reads `msg`, also where only `failed_when` or `until` made the task fail.
        if outcome.result.is_true("failed") {
            outcome.result.entry("msg".into()).or_insert("a condition on its result made the task fail".into());
        }
        if TaskStatus::of(&outcome.result) != TaskStatus::Skipped {
            details.notify = topics;
        }
        Ok(outcome)
    }

    /// Runs the module, and repeats it as `until` and `retries` require.
    async fn run_with_retries(
        &self,
        entry: &ModuleEntry,
        given: &Map,
        context: &Context,
        variables: &TaskVariables,
    ) -> Result<Outcome> {
        let until = self.task.list_keyword("until");
        let retries =
            self.task.number_keyword("retries", &context.scope)?.unwrap_or(if until.is_empty() { 0.0 } else { 3.0 })
                as usize;
        let mut earlier_changes = Vec::new();
        let mut earlier_commands = Vec::new();
        for attempt in 1.. {
            let mut outcome = self.call_module(entry, given, context).await?;
            outcome.changes.splice(..0, std::mem::take(&mut earlier_changes));
            outcome.command_entries.append(&mut earlier_commands);
            if retries > 0 {
                outcome.result.insert("attempts", attempt);
            }
            if context.run.mode.is_plan() && context.check_mode {
                self.remove_made_up_output(&mut outcome);
            }
            if matches!(TaskStatus::of(&outcome.result), TaskStatus::Unreachable | TaskStatus::Skipped) {
                return Ok(outcome);
            }
            let is_done = self.apply_result_conditions(&mut outcome, variables).and_then(|()| match until {
                _ if retries == 0 => Ok(true),
                [] => Ok(!outcome.result.is_true("failed")),
                until => are_all_true(until, &self.scope_with_result(variables, &outcome.result)),
            });
            match is_done {
                Ok(true) => {}
                Ok(false)
                    if context.run.mode.is_plan()
                        && context.check_mode
                        && let Some(error) = self.pending_change_error() =>
                {
                    return Err(error);
                }
                Ok(false) if attempt <= retries && !self.batch.run.is_shutting_down() => {
                    self.report_retry(&outcome, context, retries + 1 - attempt);
                    let delay = self.task.number_keyword("delay", &context.scope)?.unwrap_or(5.0);
                    let delay = Duration::try_from_secs_f64(delay).unwrap_or(Duration::from_secs(1));
                    let sleep = tokio::time::sleep(delay).map(Ok).boxed();
                    if let Err(stopped) = context.run.gate.shutdown().cancellable(sleep).await {
                        return Ok(Outcome { failure: Some(stopped), ..outcome });
                    }
                    earlier_changes = outcome.changes;
                    earlier_commands = outcome.command_entries;
                    continue;
                }
                Ok(false) => outcome.result.overlay(&map! { "attempts" => retries, "failed" => true }),
                // If the module failed too, its error comes first: the condition most likely used a field that the
                // failed result lacks.
                Err(error) => {
                    outcome.failure = Some(match outcome.failure.take() {
                        Some(first) => first.hint(format!("a condition on its result then failed too: {error}")),
                        None => error,
                    });
                }
            }
            return Ok(outcome);
        }
        unreachable!("the attempts are counted without end")
    }

    async fn call_module(&self, entry: &ModuleEntry, given: &Map, context: &Context) -> Result<Outcome> {
        if context.is_handler && !context.check_mode {
            self.pace.acquire(context).await?;
        }
        let default_limit = self.batch.run.controller.config.number(config::TASK_TIMEOUT);
        let limit = self.task.inherited.count("timeout", &context.scope)?.unwrap_or(default_limit);
        let mut outcome = match limit {
            0 => modules::execute(entry, given, context).await,
            _ => (self.pace.timeout(Duration::from_secs(limit as u64), modules::execute(entry, given, context)).await)
                .ok_or_else(|| {
                    Error::new(format!("Timed out after {limit} second(s), which is the task's `timeout`"))
                        .field("timedout", map! { "period" => limit })
                })?,
        };
        outcome.copy_failure_to_result();
        for field in ["changed", "failed"] {
            outcome.result.entry(field.into()).or_insert(false.into());
        }
        Ok(outcome)
    }

    /// Lets `changed_when` and `failed_when` override the module's own `changed` and `failed`.
    fn apply_result_conditions(&self, outcome: &mut Outcome, variables: &TaskVariables) -> Result<()> {
        let mut variables = variables.clone();
        let changed_when = self.task.list_keyword("changed_when");
        let failed_when = self.task.list_keyword("failed_when");
        if changed_when.is_empty() && failed_when.is_empty() {
            return Ok(());
        }
        if let Some(facts) = outcome.facts() {
            Arc::make_mut(variables.pending_facts.get_or_insert_default()).overlay(facts);
        }
        let evaluate = |conditions, field, result: &mut Map| {
            let holds = are_all_true(conditions, &self.scope_with_result(&variables, result));
            holds.inspect_err(|error| _ = result.insert(field, &error.message))
        };
        if !changed_when.is_empty() {
            let changed = evaluate(changed_when, "changed_when_result", &mut outcome.result)?;
            outcome.result.insert("changed", changed);
        }
        if !failed_when.is_empty() {
            let failed = evaluate(failed_when, "failed_when_result", &mut outcome.result)?;
            if outcome.result.is_true("failed") && !failed {
                outcome.result.insert("failed_when_suppressed_exception", NO_TRACEBACK);
            }
            outcome.result.overlay(&map! { "failed" => failed, "failed_when_result" => failed });
            outcome.failure = outcome.failure.take().filter(|_| failed);
        }
        Ok(())
    }
}

pub(super) fn notify_topics(task: &Task, scope: &Scope) -> Result<Vec<Text>> {
    let as_text = |topic: &Value| topic.as_text().cloned().unwrap_or_else(|| topic.to_string().into());
    let topics = task.inherited.keyword("notify", scope)?.unwrap_or_default();
    Ok(topics.as_items().iter().flat_map(Value::as_items).map(as_text).collect())
}

pub(super) fn are_all_true(conditions: &[Value], scope: &Scope) -> Result<bool> {
    for condition in conditions {
        if !scope.evaluate_condition(condition)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The outcome of a task whose `when` has this false condition.
fn skipped_by(condition: &Value) -> Outcome {
    let reason = "Conditional result was False";
    map! { "changed" => false, "skipped" => true, "skip_reason" => reason, "false_condition" => untemplated_copy(condition) }.into()
}

/// A copy of playbook text that is safe to store in a result, because it is never rendered as a template.
fn untemplated_copy(written: &Value) -> Value {
    written.as_text().map_or_else(|| written.clone(), |text| Text::from(text.to_shared()).into())
}
