//! Runs a task's loop on one host, either one item at a time or with items running concurrently.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::StreamExt;
use futures::stream::FuturesOrdered;

use super::execution::TaskExecution;
use super::executor::are_all_true;
use super::host_task::HostTask;
use super::loop_control::LoopControl;
use super::variables::TaskVariables;
use super::{Event, PlanStatus, TaskStatus};
use crate::contract::ReadAhead;
use crate::contract::{LoopTurns, ModuleEntry, Outcome, Shutdown};
use crate::controller::config;
use crate::map;
use crate::playbook::{ActionKind, TaskLoop};
use crate::template::{Lookahead, Scope};
use crate::value::{Error, ErrorKind, Map, Result, SecretOrigin, Value};

const MAX_CONCURRENT_ITEMS: usize = 64;
const MAX_READ_AHEAD_ITEMS: usize = 32;

/// One task's loop on one host, while it runs.
struct LoopRunner<'a> {
    host_task: &'a HostTask,
    definition: &'a TaskLoop,
    control: LoopControl,
    items: Value,
    executions: &'a mut Vec<TaskExecution>,
}

impl HostTask {
    /// Runs the loop, collects the result of each item, and returns their summary.
    pub(super) async fn run_loop(
        &self,
        definition: &TaskLoop,
        scope: &Scope,
        executions: &mut Vec<TaskExecution>,
    ) -> Result<Outcome> {
        let is_decided =
            |skipped: &Result<_>| skipped.as_ref().err().is_none_or(|error| error.kind == ErrorKind::UnknownInPlan);
        let items = match loop_items(definition, &self.task.action.name, scope) {
            Ok(items) => items,
            // A loop over an undefined list is not an error if `when` skips the task, as in `when: list is defined`.
            Err(error) if error.kind.is_undefined() => {
                return self.evaluate_when(&self.variables, scope).transpose().filter(is_decided).unwrap_or(Err(error));
            }
            Err(error) if error.kind == ErrorKind::UnknownInPlan => {
                return self.evaluate_when(&self.variables, scope).ok().flatten().ok_or(error);
            }
            Err(error) => return Err(error),
        };
        let mut host_task = self.clone();
        host_task.variables.loop_read = self.variables.strongest_read();
        let mut runner = LoopRunner {
            host_task: &host_task,
            definition,
            control: LoopControl::render(&definition.control, scope)?,
            items,
            executions,
        };
        let is_concurrent = runner.optimizable_module().is_some_and(|entry| entry.spec.runs_items_concurrently);
        let has_ended = is_concurrent && Box::pin(runner.run_concurrently()).await?;
        if !has_ended {
            runner.run_sequentially().await?;
        }
        let is_cut_short = self.batch.run.is_shutting_down()
            && runner.executions.len() < runner.items.as_items().len()
            && runner.executions.iter().all(|item| !item.status().is_failure());
        Ok(Outcome { failure: is_cut_short.then(Shutdown::error), ..summarize_items(executions).into() })
    }
}

impl LoopRunner<'_> {
    /// The task's module, if its items may run concurrently or read ahead. That requires a native module, and no
    /// keyword that paces the items or evaluates a condition between two of them.
    fn optimizable_module(&self) -> Option<&'static ModuleEntry> {
        let task = &self.host_task.task;
        let config = &self.host_task.batch.run.controller.config;
        let is_constant = |keyword| task.list_keyword(keyword).iter().all(|condition| condition.as_bool().is_some());
        let ActionKind::Native(entry) = task.action.kind else { return None };
        let is_optimizable = ["until", "retries", "async"].iter().all(|keyword| !task.fields.contains_key(*keyword))
            && ["timeout", "throttle"].iter().all(|keyword| task.inherited.raw_keyword(keyword).is_none())
            && ["changed_when", "failed_when"].into_iter().all(is_constant)
            && !self.definition.control.contains_key("break_when")
            && self.control.pause.is_zero()
            && config.number(config::TASK_TIMEOUT) == 0;
        is_optimizable.then_some(entry)
    }

    /// Collects the reads of the items from index `from` on, and stops at the first item that cannot be rendered yet.
    /// Returns the read-ahead and the range of items that it covers.
    async fn collect_read_ahead(&self, entry: &ModuleEntry, from: usize) -> Option<(Arc<ReadAhead>, Range<usize>)> {
        let mut items = from..self.items.as_items().len().min(from + MAX_READ_AHEAD_ITEMS);
        let read_ahead = (items.len() > 1).then(|| Arc::new(ReadAhead::collecting(items.len())))?;
        for index in items.clone() {
            let mut variables = self.host_task.variables.clone();
            let lookahead = Lookahead::default();
            variables.local_vars = Some(Arc::new(self.control.item_variables(&self.items, index)));
            variables.read_ahead = Some(read_ahead.clone());
            variables.unready_register = self.host_task.task.register.clone();
            let _ = lookahead.track(self.host_task.collect_reads(entry, variables)).await;
            if lookahead.is_invalidated() {
                items.end = index;
                break;
            }
        }
        read_ahead.finish_collecting();
        Some((read_ahead, items))
    }

    /// Runs items concurrently, up to the first item that must run alone. Returns whether the loop ended early.
    async fn run_concurrently(&mut self) -> Result<bool> {
        let host_task = self.host_task;
        let count = self.items.as_items().len();
        let mut turns = LoopTurns::default();
        let mut running = FuturesOrdered::new();
        let mut has_ended = false;
        let read_ahead = Arc::new(ReadAhead::new(count));
        for index in 0..count {
            let turn = turns.next_turn(host_task.batch.run.loop_turns_taken.fetch_add(1, Ordering::Relaxed));
            let item_variables = Arc::new(self.control.item_variables(&self.items, index));
            let mut variables = host_task.variables.clone();
            variables.local_vars = Some(item_variables.clone());
            variables.turn = Some(turn.clone());
            variables.read_ahead = Some(read_ahead.clone());
            variables.unready_register.clone_from(&host_task.task.register);
            let item = turn.clone();
            running.push_back(async move { Some((item.run(host_task.execute(variables)).await?, item_variables)) });
            let next_may_start = loop {
                tokio::select! {
                    biased;
                    Some(finished) = running.next() => has_ended |= self.finish_concurrent_item(finished, has_ended)?,
                    may = turn.wait_until_next_may_start(), if running.len() < MAX_CONCURRENT_ITEMS => break may,
                }
            };
            if has_ended || !next_may_start {
                break;
            }
        }
        while let Some(finished) = running.next().await {
            has_ended |= self.finish_concurrent_item(finished, has_ended)?;
        }
        Ok(has_ended)
    }

    /// Like `finish_item`. An item that was still running when the loop ended is recorded only if it changed something.
    fn finish_concurrent_item(&mut self, finished: Option<(TaskExecution, Arc<Map>)>, has_ended: bool) -> Result<bool> {
        let is_recorded = |(execution, _): &(TaskExecution, _)| !has_ended || !execution.outcome.changes.is_empty();
        let Some((execution, item_variables)) = finished.filter(is_recorded) else { return Ok(false) };
        let mut variables = self.host_task.variables.clone();
        variables.local_vars = Some(item_variables.clone());
        self.finish_item(execution, item_variables, &mut variables)
    }

    /// Runs the remaining items one at a time.
    async fn run_sequentially(&mut self) -> Result<()> {
        let mut variables = self.host_task.variables.clone();
        let read_ahead_module = self.optimizable_module().filter(|entry| entry.reads_ahead());
        let mut read_ahead = None;
        for index in self.executions.len()..self.items.as_items().len() {
            if let Some(entry) = read_ahead_module.filter(|_| index % MAX_READ_AHEAD_ITEMS == 0) {
                read_ahead = Box::pin(self.collect_read_ahead(entry, index)).await;
            }
            variables.read_ahead =
                read_ahead.as_ref().filter(|(_, items)| items.contains(&index)).map(|(reads, _)| reads.clone());
            if index > 0 && !self.control.pause.is_zero() {
                tokio::time::sleep(self.control.pause).await;
            }
            let item_variables = Arc::new(self.control.item_variables(&self.items, index));
            let mut local = item_variables.clone();
            // An item sees the result that the previous item registered.
            if let Some((name, last)) = self.host_task.task.register.as_ref().zip(self.executions.last()) {
                Arc::make_mut(&mut local).insert(name, last.outcome.result.clone());
            }
            variables.local_vars = Some(local);
            let execution = self.host_task.execute(variables.clone()).await;
            // Any change discards the read-ahead, because even items for different hosts may touch the same file.
            read_ahead
                .take_if(|_| !execution.outcome.changes.is_empty() || execution.outcome.result.is_true("changed"));
            if self.finish_item(execution, item_variables, &mut variables)? {
                break;
            }
        }
        Ok(())
    }

    /// Reports an item and stores its result. Returns whether the loop ends with this item.
    fn finish_item(
        &mut self,
        mut execution: TaskExecution,
        item_variables: Arc<Map>,
        variables: &mut TaskVariables,
    ) -> Result<bool> {
        if execution.outcome.is_interrupted() && execution.outcome.changes.is_empty() {
            return Ok(true);
        }
        let host_task = self.host_task;
        let control = &self.definition.control;
        let item_variables = execution.secrets.mark_keys(Arc::unwrap_or_clone(item_variables));
        let item_variables = Arc::new(item_variables);
        execution.outcome.result.overlay(&item_variables);
        add_pending_facts(&execution, variables);
        super::added_hosts::record(&execution.outcome.directives, &mut variables.added_hosts);
        let scope = host_task.scope_with_result(variables, &execution.outcome.result);
        let label = control
            .get("label")
            .map(|label| scope.render(label).unwrap_or_else(|error| error.to_error_marker(1).into()));
        let item =
            || scope.secrets().mark_variable(item_variables.get(&self.control.loop_var).into(), SecretOrigin::None);
        execution.label = Some(execution.secrets.mask(&label.unwrap_or_else(item)));
        execution.loop_variables = item_variables;
        let is_shown = execution.include_arguments.is_none() || execution.plan_status != PlanStatus::Ordinary;
        let result = execution.to_result(&host_task.task_info, &host_task.host_name);
        host_task.batch.run.reporter.report(if is_shown {
            Event::ItemDone(result)
        } else {
            Event::IncludeDone(result)
        });
        let is_unreachable = execution.status() == TaskStatus::Unreachable && execution.is_ignored != Some(true);
        self.executions.push(execution);
        let break_when = control.get("break_when").map_or(&[][..], Value::as_items);
        Ok(is_unreachable
            || host_task.batch.run.is_shutting_down()
            || (!break_when.is_empty() && are_all_true(break_when, &scope)?))
    }
}

pub(super) fn loop_items(definition: &TaskLoop, action: &str, scope: &Scope) -> Result<Value> {
    if let Some(lookup) = &definition.lookup {
        let items = scope.loop_items(lookup, &definition.items, action);
        return items.map(Value::from).map_err(|error| error.at(lookup.location()));
    }
    let items = scope.render(&definition.items)?;
    let hint = match items {
        Value::List(_) => return Ok(items),
        Value::Map(_) => "to loop over a mapping, pass it through `dict2items`",
        _ => "write a variable as `\"{{ name }}\"`, and a lookup as `query(...)`",
    };
    Err(Error::new(format!("`loop` needs a list, not {}", items.kind())).at(definition.items.location()).hint(hint))
}

/// Lets the later items of a loop see the facts that this item set.
fn add_pending_facts(execution: &TaskExecution, variables: &mut TaskVariables) {
    let facts = execution.outcome.facts();
    if let Some(facts) = facts.filter(|_| execution.status().is_success() && execution.facts_host.is_none()) {
        Arc::make_mut(variables.pending_facts.get_or_insert_default()).overlay(facts);
        // Only `set_fact` may replace all the facts. A fact of this name that a host returns is one among them.
        if let Some(pending) = variables.pending_facts.as_mut().filter(|_| execution.outcome.directives.is_empty()) {
            Arc::make_mut(pending).remove("ansible_facts");
        }
    }
}

fn summarize_items(items: &[TaskExecution]) -> Map {
    let any = |status| items.iter().any(|item| item.status() == status);
    let mut result = map! {
        "results" => Value::from_iter(items.iter().map(|item| item.outcome.result.clone())),
        "skipped" => items.iter().all(|item| item.status() == TaskStatus::Skipped),
        "changed" => items.iter().any(|item| item.outcome.result.is_true("changed")),
    };
    if items.is_empty() {
        result.insert("skipped_reason", "No items in the list");
    } else if any(TaskStatus::Failed) {
        result.overlay(&map! { "failed" => true, "msg" => "One or more items failed" });
    } else {
        result.insert("msg", if result.is_true("skipped") { "All items skipped" } else { "All items completed" });
    }
    if any(TaskStatus::Unreachable) {
        result.insert("unreachable", true);
    }
    result
}
