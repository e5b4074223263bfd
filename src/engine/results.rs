//! Records a finished task: its variables, its notifications, the recap counts, and whether its host continues.

use super::batch::Batch;
use super::execution::TaskExecution;
use super::host_task::FinishedTask;
use super::strategy::StepContext;
use super::{Event, PlanStatus, TaskInfo, TaskResult, TaskStatus, task_name};
use crate::contract::{Directive, RunMode};
use crate::inventory::HostId;
use crate::map;
use crate::playbook::Task;
use crate::value::{Map, Result, Value};

impl Batch {
    /// Records and reports one host's result. `result_hosts` receive its registered result and its facts: under
    /// `run_once`, that is every host. Returns the task's status, with an ignored failure counted as `Ok`.
    pub(super) fn record_result(
        &self,
        task: &Task,
        task_info: &TaskInfo,
        finished: &FinishedTask,
        result_hosts: &[HostId],
        step_context: StepContext,
    ) -> Result<TaskStatus> {
        let host = finished.host;
        let overall = &finished.overall;
        let status = finished.overall.status();
        if let Some(name) = &task.register {
            let result = Value::from(overall.outcome.result.clone());
            for host in result_hosts {
                self.run.hosts.write().get_mut(*host).stored_vars.replace(name.into(), result.clone());
            }
        }
        if overall.outcome.result.is_true("changed") {
            self.run.inventory.read().note_change();
        }
        if task.inherited.raw_keyword("notify").is_some() {
            self.revise_notification(task_info, finished);
        }
        // A plan notifies on behalf of an uncertain task when it records the unknowns.
        let is_uncertain = finished.executions().iter().any(TaskExecution::has_uncertain_status);
        if status.is_success() {
            for execution in finished.executions() {
                self.store_variables(
                    execution,
                    execution.facts_host.as_ref().map_or(result_hosts, std::slice::from_ref),
                );
                if overall.outcome.result.is_true("changed") && !is_uncertain {
                    self.notify(&execution.notify, host, task, None)?;
                }
            }
        }
        if self.run.options.mode.is_plan() {
            self.record_unknowns(task, &task_info.name, finished, result_hosts)?;
        }
        let is_include =
            status.is_success() && finished.executions().iter().any(|execution| execution.include_arguments.is_some());
        let report = TaskResult {
            is_loop_summary: !finished.items.is_empty(),
            ..overall.to_result(task_info, &finished.host_name)
        };
        // A reviewer must see an include that a real run may point at other tasks.
        if !is_include || matches!(overall.plan_status, PlanStatus::MayDiffer { .. }) {
            self.run.reporter.report(Event::TaskDone(report));
            self.update_stats(host, overall, step_context);
        } else {
            self.run.reporter.report(Event::IncludeDone(report));
        }
        if !matches!(status, TaskStatus::Skipped | TaskStatus::Unreachable) && task.inherited.role().is_some() {
            *self.progress.lock().tasks_run.entry(host).or_default() += 1;
        }
        // One app that cannot be checked must not hide the later ones. The failure still counts in the recap.
        let is_passed_over = self.run.options.mode == RunMode::Status
            && !step_context.is_rescuable
            && finished.executions().iter().any(|execution| !execution.outcome.apps.is_empty());
        match status {
            _ if overall.is_ignored == Some(true) => return Ok(TaskStatus::Ok),
            TaskStatus::Failed if is_passed_over => return Ok(TaskStatus::Ok),
            TaskStatus::Unreachable => self.mark_unreachable(host),
            TaskStatus::Failed => self.fail_host(task, host, &overall.outcome.result, result_hosts, step_context)?,
            _ => {}
        }
        Ok(status)
    }

    fn update_stats(&self, host: HostId, execution: &TaskExecution, step_context: StepContext) {
        let mut hosts = self.run.hosts.write();
        let stats = &mut hosts.get_mut(host).stats;
        let is_ignored = execution.is_ignored == Some(true);
        match execution.status() {
            TaskStatus::Skipped => stats.skipped += 1,
            TaskStatus::Unreachable if !is_ignored => stats.unreachable += 1,
            TaskStatus::Failed if !is_ignored && step_context.is_rescuable => stats.rescued += 1,
            TaskStatus::Failed if !is_ignored => stats.failed += 1,
            _ => {
                stats.ok += 1;
                stats.ignored += usize::from(is_ignored);
                stats.changed += usize::from(execution.outcome.result.is_true("changed"));
            }
        }
    }

    /// Marks the host as failed. If a `rescue` follows, sets `ansible_failed_task` and `ansible_failed_result` for it.
    fn fail_host(
        &self,
        task: &Task,
        host: HostId,
        result: &Map,
        result_hosts: &[HostId],
        step_context: StepContext,
    ) -> Result<()> {
        self.mark_failed(host, step_context.is_rescuable);
        if step_context.is_rescuable {
            let scope = self.task_variables(task, Some(host))?.into_scope();
            let name = task.fields.get("name").map(|name| task_name::render(name, &scope)).unwrap_or_default();
            let arguments = Value::from(task.action.arguments.named.clone());
            let failed_task = map! {
                "name" => name,
                "action" => task.action.name.as_str(),
                "args" => scope.render(&arguments).unwrap_or_else(|_| arguments.to_json().into()),
                "register" => task.register.as_deref(),
                "tags" => Value::from_iter(&task.inherited.tags),
            };
            let variables = map! { "ansible_failed_task" => failed_task, "ansible_failed_result" => result.clone() };
            for host in result_hosts {
                self.run.hosts.write().get_mut(*host).stored_vars.overlay(&variables);
            }
        }
        Ok(())
    }

    /// Stores the facts, variables and custom statistics that one execution has set.
    fn store_variables(&self, execution: &TaskExecution, hosts: &[HostId]) {
        let outcome = &execution.outcome;
        let gathered = outcome.facts().filter(|_| outcome.directives.is_empty());
        for host in hosts.iter().copied() {
            if let Some(facts) = gathered {
                self.run.hosts.write().get_mut(host).add_facts(facts);
            }
            for directive in &outcome.directives {
                match directive {
                    Directive::SetFacts { facts, cacheable } => {
                        let mut states = self.run.hosts.write();
                        states.get_mut(host).stored_vars.overlay(facts);
                        if *cacheable {
                            states.get_mut(host).add_facts(facts);
                        }
                    }
                    Directive::IncludeVariables(variables) => {
                        let config = &self.run.controller.config;
                        config.combine(&mut self.run.hosts.write().get_mut(host).included_vars, variables);
                    }
                    Directive::SetStats { data, per_host, aggregate } if *per_host || host == hosts[0] => {
                        let owner = if *per_host { self.run.host_name(host) } else { "_run".into() };
                        let mut all = self.run.custom_stats.lock();
                        let stats = all.entry(owner.into()).or_insert_with(|| Map::new().into());
                        add_custom_stats(stats.as_map_mut().unwrap_or(&mut Map::new()), data, *aggregate);
                    }
                    _ => {}
                }
            }
        }
    }

    pub(super) fn apply_inventory_changes(&self, finished: &[FinishedTask]) -> Result<()> {
        for host in finished {
            for directive in host.executions().iter().flat_map(|execution| &execution.outcome.directives) {
                match directive {
                    Directive::AddHost { name, groups, variables } => {
                        self.run.inventory.write().add_host(name, groups, variables)?;
                        self.run.controller.secrets.add_host_name(name);
                    }
                    Directive::GroupBy { group, parents } => {
                        self.run.inventory.write().add_to_group(host.host, group, parents)?;
                    }
                    _ => {}
                }
            }
        }
        if finished.is_empty() {
            return Ok(());
        }
        self.run.inventory.read().load_variables(&finished.iter().map(|host| host.host).collect::<Vec<_>>())
    }
}

fn add_custom_stats(stats: &mut Map, data: &Map, aggregate: bool) {
    for (name, new) in data {
        let total = match (stats.get(name).filter(|_| aggregate), new) {
            (Some(Value::Int(old)), Value::Int(new)) => old.saturating_add(*new).into(),
            (Some(Value::Text(old)), Value::Text(new)) => format!("{old}{new}").into(),
            (Some(Value::List(old)), Value::List(new)) => old.iter().chain(new.iter()).collect(),
            (Some(Value::Map(old)), Value::Map(new)) => {
                let mut merged = Map::clone(old);
                merged.merge(new);
                merged.into()
            }
            (Some(old), _) => {
                old.as_float().zip(new.as_float()).map_or_else(|| old.clone(), |(old, new)| (old + new).into())
            }
            (None, _) => new.clone(),
        };
        stats.insert(name, total);
    }
}
