//! One task on one host.

use std::sync::Arc;

use super::Title;
use super::attempt::Attempt;
use super::batch::Batch;
use super::variables::TaskVariables;
use crate::contract::{Directive, Outcome, TargetAccess};
use crate::inventory::HostId;
use crate::playbook::Task;
use crate::value::{ErrorKind, Result, Text};

pub(super) struct Job {
    pub batch: Arc<Batch>,
    pub task: Arc<Task>,
    pub title: Arc<Title>,
    pub host: HostId,
    pub host_name: Text,
    pub variables: TaskVariables,
}

pub(super) struct Finished {
    pub host: HostId,
    pub host_name: Text,
    /// The task as a whole. For a loop it sums up `items`.
    pub whole: Attempt,
    pub items: Vec<Attempt>,
}

impl Finished {
    /// The items of its loop, or else the task itself.
    pub fn attempts(&self) -> &[Attempt] {
        if self.items.is_empty() { std::slice::from_ref(&self.whole) } else { &self.items }
    }

    /// Whether the run was stopped before the task did anything.
    pub fn was_stopped_idle(&self) -> bool {
        let outcome = &self.whole.outcome;
        outcome.changes.is_empty() && outcome.failure.as_ref().is_some_and(|it| it.kind == ErrorKind::Interrupted)
    }

    /// Whether it includes tasks or changes the inventory, which waits until all hosts are done.
    pub fn has_more_to_do(&self) -> bool {
        let changes_inventory = |it: &Directive| matches!(it, Directive::AddHost { .. } | Directive::GroupBy { .. });
        self.attempts().iter().any(|it| it.include.is_some() || it.outcome.directives.iter().any(changes_inventory))
    }
}

impl Job {
    pub fn new(batch: &Arc<Batch>, task: &Arc<Task>, title: &Arc<Title>, host: HostId) -> Result<Self> {
        let (host_name, variables) = (batch.run.host_name(host), batch.variables(task, Some(host))?);
        Ok(Self { batch: batch.clone(), task: task.clone(), title: title.clone(), host, host_name, variables })
    }

    pub async fn run(self) -> Finished {
        let mut items = Vec::new();
        let whole = match &self.task.task_loop {
            None => self.attempt(self.variables.clone()).await,
            Some(repeat) => {
                let scope = self.variables.clone().into_scope();
                let outcome = self.run_loop(repeat, &scope, &mut items).await.unwrap_or_else(Outcome::from);
                let mut whole = self.conclude(outcome, &scope);
                if whole.outcome.failure.is_none() {
                    whole.ignored = items.iter().filter_map(|item| item.ignored).reduce(|all, this| all && this);
                }
                whole.no_log |= items.iter().any(|item| item.no_log);
                whole
            }
        };
        if std::iter::once(&whole).chain(&items).any(|attempt| attempt.outcome.access != TargetAccess::None) {
            self.batch.run.shared.release(&self.host_name).await;
        }
        Finished { host: self.host, host_name: self.host_name, whole, items }
    }
}
