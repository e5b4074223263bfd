//! `meta`: tasks that steer the run.

use std::sync::Arc;

use super::attempt::all_hold;
use super::batch::{Batch, Stop};
use super::walk::Position;
use super::{Event, attempt::Attempt};
use crate::inventory::HostId;
use crate::map;
use crate::playbook::{Meta, Task};
use crate::value::{Error, Result};

impl Batch {
    pub async fn meta(self: &Arc<Self>, task: &Task, action: Meta, hosts: &[HostId], at: Position) -> Result<()> {
        let is_per_host =
            matches!(action, Meta::EndHost | Meta::EndRole | Meta::FlushHandlers | Meta::Noop | Meta::ResetConnection);
        let mut chosen = Vec::new();
        for host in if is_per_host { hosts } else { &hosts[..1] }.iter().copied() {
            let scope = self.variables(task, Some(host))?.into_scope();
            let holds = all_hold(&task.inherited.when, &scope)?;
            // Ansible repeats the banner for each host; one is enough where no host has anything to say.
            if !holds || chosen.is_empty() {
                let title = self.announce(task, &scope, hosts.len());
                let skipped =
                    Attempt { outcome: map! { "changed" => false, "skipped" => true }.into(), ..Attempt::default() };
                if !holds {
                    self.run.reporter.report(Event::TaskDone(skipped.report(&title, &self.run.host_name(host))));
                }
            }
            chosen.extend(holds.then_some(host));
        }
        if chosen.is_empty() {
            return Ok(());
        }
        self.steer(action, &chosen, task, at).await.map_err(|error| error.at(task.location()))
    }

    async fn steer(self: &Arc<Self>, action: Meta, hosts: &[HostId], task: &Task, at: Position) -> Result<()> {
        match action {
            Meta::Noop => {}
            Meta::FlushHandlers if at.in_handler => return Err(Error::new("a handler cannot flush handlers")),
            Meta::FlushHandlers => self.flush_handlers(hosts, at).await?,
            Meta::EndRole if at.in_handler || task.inherited.role().is_none() => {
                return Err(Error::syntax("`end_role` can only stand among a role's tasks"));
            }
            Meta::EndRole => self.progress.lock().leaving_role.extend(hosts),
            Meta::EndHost => self.end(hosts),
            Meta::EndBatch => self.progress.lock().stop = Some(Stop::Batch),
            Meta::EndPlay => self.progress.lock().stop = Some(Stop::Play),
            Meta::ClearFacts => self.hosts.iter().for_each(|host| self.run.hosts.write().get_mut(*host).clear_facts()),
            Meta::ClearHostErrors => self.clear_host_errors(),
            Meta::RefreshInventory => self.run.inventory.write().refresh(&self.run.templar)?,
            Meta::ResetConnection => {
                for host in hosts {
                    self.run.shared.reset(&self.run.host_name(*host)).await;
                }
            }
        }
        Ok(())
    }

    fn end(&self, hosts: &[HostId]) {
        self.progress.lock().ended.extend(hosts);
        self.view.hosts.write().remove(hosts);
    }

    /// Lost hosts take part in later plays again. They do not come back to this one.
    fn clear_host_errors(&self) {
        let mut lost = self.view.hosts.read().all().to_vec();
        lost.retain(|host| self.run.hosts.read().is_lost(*host));
        for host in &lost {
            let mut states = self.run.hosts.write();
            let state = states.get_mut(*host);
            (state.failed, state.unreachable) = (false, false);
        }
        self.progress.lock().failed = 0;
        self.end(&lost);
    }
}
