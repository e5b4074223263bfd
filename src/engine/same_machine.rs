//! Gives a saved plan a fixed order among the inventory hosts that are one machine.
//!
//! What such a host changes depends on which of them came before it. A plan binds each change to its host, so the plan
//! and its run must agree on that order.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::Mutex;

use super::batch::Batch;
use crate::controller::config;
use crate::inventory::HostId;
use crate::modules;
use crate::playbook::{ActionKind, Task};
use crate::text::names::strip_collection;
use crate::value::Value;

impl Batch {
    /// For each host, the lock that it holds while it runs the task. Hosts that may be one machine share a lock, which
    /// they get in the order in which they ask. There are none unless the run saves a plan or is bound to one.
    pub(super) fn machine_locks(&self, task: &Task, hosts: &[HostId]) -> HashMap<HostId, Arc<Mutex<()>>> {
        let edits_state = matches!(task.action.kind, ActionKind::Native(entry) if modules::edits_host_state(entry));
        if hosts.len() < 2 || !edits_state || self.run.run_context.gate.binder().is_none() {
            return HashMap::new();
        }
        let mut by_address: HashMap<_, Arc<Mutex<()>>> = HashMap::new();
        hosts.iter().map(|host| (*host, by_address.entry(self.address(task, *host)).or_default().clone())).collect()
    }

    /// Where the task runs for this host. It is `None` for the controller, and where that cannot be told yet.
    fn address(&self, task: &Task, host: HostId) -> Option<[Value; 2]> {
        let own = self.task_variables(task, Some(host)).ok()?;
        let variables = match task.inherited.raw_keyword("delegate_to") {
            Some(written) => own.on_delegate(&own.render_early(written)?.to_string()),
            None => own,
        };
        let read = |name| variables.render_early(&variables.defined_value(name)?);
        let connection =
            read("ansible_connection").or_else(|| variables.render_early(task.inherited.raw_keyword("connection")?));
        let connection =
            connection.unwrap_or_else(|| self.run.controller.config.value(config::DEFAULT_TRANSPORT).clone());
        let name = read("ansible_host").or_else(|| read("inventory_hostname"))?;
        (strip_collection(&connection.to_string()) != "local").then(|| [name, read("ansible_port").unwrap_or_default()])
    }
}
