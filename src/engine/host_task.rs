//! One task on one host, before and after it has run.

use std::sync::{Arc, OnceLock};

use super::TaskInfo;
use super::batch::Batch;
use super::execution::TaskExecution;
use super::variables::TaskVariables;
use crate::contract::{Digest, Directive, Outcome, TargetAccess, TaskPace};
use crate::inventory::HostId;
use crate::playbook::Task;
use crate::value::{Result, Text};

/// One task that is about to run on one host, including its loop if it has one.
#[derive(Clone)]
pub(super) struct HostTask {
    pub batch: Arc<Batch>,
    pub task: Arc<Task>,
    pub task_info: Arc<TaskInfo>,
    pub host: HostId,
    pub host_name: Text,
    pub variables: TaskVariables,
    /// For a saved plan. It is computed once for all items of a loop.
    pub definition_digest: Arc<OnceLock<Digest>>,
    pub pace: Arc<TaskPace>,
}

/// The results of one task on one host.
pub(super) struct FinishedTask {
    pub host: HostId,
    pub host_name: Text,
    /// The result of the task as a whole. For a loop, it summarizes `items`.
    pub overall: TaskExecution,
    pub items: Vec<TaskExecution>,
}

impl FinishedTask {
    /// The results of the loop's items, or the task's own result if there are no items.
    pub(super) fn executions(&self) -> &[TaskExecution] {
        if self.items.is_empty() { std::slice::from_ref(&self.overall) } else { &self.items }
    }

    /// Whether the run was stopped before the task changed anything.
    pub(super) fn was_stopped_before_changes(&self) -> bool {
        self.overall.outcome.is_interrupted() && self.executions().iter().all(|item| item.outcome.changes.is_empty())
    }

    /// Whether the task includes other tasks or changes the inventory. That work waits until all hosts are done.
    pub(super) fn has_deferred_work(&self) -> bool {
        let changes_inventory =
            |directive: &Directive| matches!(directive, Directive::AddHost { .. } | Directive::GroupBy { .. });
        self.executions()
            .iter()
            .any(|item| item.include_arguments.is_some() || item.outcome.directives.iter().any(changes_inventory))
    }
}

impl HostTask {
    pub(super) fn new(batch: &Arc<Batch>, task: &Arc<Task>, task_info: &Arc<TaskInfo>, host: HostId) -> Result<Self> {
        let host_name = batch.run.host_name(host);
        let variables = batch.task_variables(task, Some(host))?;
        let is_marked_unchanged = task.list_keyword("changed_when").iter().any(|it| it.to_boolean() == Some(false));
        Ok(Self {
            batch: batch.clone(),
            task: task.clone(),
            task_info: task_info.clone(),
            host,
            host_name,
            variables,
            definition_digest: Arc::default(),
            pace: Arc::new(TaskPace::new(is_marked_unchanged)),
        })
    }

    pub(super) async fn run(self) -> FinishedTask {
        let mut items = Vec::new();
        let overall = match &self.task.task_loop {
            None => self.execute(self.variables.clone()).await,
            Some(repeat) => {
                let scope = self.variables.clone().into_scope();
                let outcome = self.run_loop(repeat, &scope, &mut items).await.unwrap_or_else(Outcome::from);
                let mut overall = TaskExecution { outcome, ..TaskExecution::default() };
                self.finalize(&mut overall, &self.variables, &scope).await;
                if overall.outcome.failure.is_none() {
                    overall.is_ignored =
                        items.iter().filter_map(|item| item.is_ignored).reduce(|all, this| all && this);
                }
                overall.no_log |= items.iter().any(|item| item.no_log);
                overall
            }
        };
        self.pace.release().await;
        if std::iter::once(&overall).chain(&items).any(|execution| execution.outcome.access != TargetAccess::None) {
            self.batch.run.run_context.release(&self.host_name).await;
        }
        FinishedTask { host: self.host, host_name: self.host_name, overall, items }
    }
}
