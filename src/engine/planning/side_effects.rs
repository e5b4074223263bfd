//! The parts of each machine that pending changes may alter in ways that check mode does not simulate.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::Doubt;
use crate::contract::Certainty;
use crate::engine::host_task::{FinishedTask, HostTask};
use crate::modules::Resource;
use crate::value::Text;

/// What the tasks of a plan may have done so far, by the inventory name of the machine that they ran on.
#[derive(Default)]
pub(in crate::engine) struct SideEffectLog {
    by_machine: Mutex<HashMap<Text, Vec<SideEffect>>>,
    /// The last task, on any host, with effects that check mode cannot simulate, by the machine that it ran on.
    unknown_effects: Mutex<HashMap<Text, String>>,
    /// The last task, on any host, whose change is pending.
    pending_task: Mutex<Option<String>>,
}

struct SideEffect {
    resource: Resource,
    /// How sure a plan can be of a later task that reads the resource.
    certainty: Certainty,
    task_name: String,
    task_id: usize,
    host: Text,
}

impl SideEffectLog {
    pub(super) fn record(&self, task: &HostTask, machine: &Text, resources: Vec<Resource>, certainty: Certainty) {
        let mut by_machine = self.by_machine.lock();
        let known = by_machine.entry(machine.clone()).or_default();
        for resource in resources {
            let is_covered = |earlier: &SideEffect| {
                let is_visible = earlier.task_id != task.task_info.id || earlier.host == task.host_name;
                earlier.resource == resource && earlier.certainty >= certainty && is_visible
            };
            if !known.iter().any(is_covered) {
                let (task_name, task_id) = (task.task_info.name.clone(), task.task_info.id);
                known.push(SideEffect { resource, certainty, task_name, task_id, host: task.host_name.clone() });
            }
        }
    }

    /// Why the task may find `reads` in another state than the plan did.
    ///
    /// What runs at the same time is left out: the same task on other hosts, and with `is_concurrent` the other items of
    /// its loop. Otherwise two plans of the same playbook could differ.
    pub(super) fn doubt(
        &self,
        task: &HostTask,
        machine: &str,
        reads: &[Resource],
        is_concurrent: bool,
    ) -> Option<Doubt> {
        let by_machine = self.by_machine.lock();
        let is_earlier = |effect: &&SideEffect| {
            effect.task_id != task.task_info.id || (effect.host == task.host_name && !is_concurrent)
        };
        let earlier = by_machine.get(machine)?.iter().filter(is_earlier);
        let relevant = earlier.filter(|effect| reads.iter().any(|read| read.overlaps(&effect.resource)));
        let effect = relevant.rev().max_by_key(|effect| effect.certainty)?;
        let reason = format!("`{}` may change what it finds", effect.task_name);
        Some(Doubt { reason, certainty: effect.certainty, excuses_failure: true })
    }

    pub(super) fn record_pending(&self, name: &str, finished: &FinishedTask, has_unknown_effects: bool) {
        for execution in finished.executions() {
            if has_unknown_effects {
                let machine = execution.delegate.as_ref().unwrap_or(&finished.host_name);
                self.unknown_effects.lock().insert(machine.clone(), name.into());
            }
            if has_unknown_effects || !execution.outcome.changes.is_empty() || execution.may_only_update_package_index()
            {
                *self.pending_task.lock() = Some(name.into());
            }
        }
    }

    pub(super) fn unknown_effects_task(&self, machine: &str) -> Option<String> {
        self.unknown_effects.lock().get(machine).cloned()
    }

    pub(super) fn pending_task(&self) -> Option<String> {
        self.pending_task.lock().clone()
    }
}
