//! `include_tasks` and `include_role`: hosts that include the same thing load it once and run it together.

use std::collections::HashMap;
use std::sync::Arc;

use super::attempt::Attempt;
use super::batch::Batch;
use super::job::Finished;
use super::walk::Position;
use super::{Event, Title};
use crate::inventory::HostId;
use crate::map;
use crate::playbook::{ActionKind, LoadedInclude, PlayStep, PlaybookLoader, Task};
use crate::value::{Error, ErrorKind, Map, Result, Value};

struct Group<'a> {
    attempt: &'a Attempt,
    arguments: &'a Map,
    hosts: Vec<HostId>,
}

impl Batch {
    pub async fn include(
        self: &Arc<Self>,
        task: &Task,
        title: &Title,
        finished: Vec<Finished>,
        at: Position,
    ) -> Result<()> {
        let mut included = Vec::new();
        for group in groups(&finished) {
            let hosts = self.going(&group.hosts);
            match self.load(task, &group) {
                Ok(loaded) => {
                    self.report_included(title, &group, &hosts, &loaded.name);
                    self.handlers.lock().add(loaded.handlers);
                    if let Some(PlayStep::Role(role, _)) =
                        loaded.steps.last().filter(|_| matches!(task.action.kind, ActionKind::IncludeRole))
                    {
                        self.view.public.write().all.push(role.clone());
                    }
                    self.view.publish(loaded.public_roles);
                    included.push((loaded.steps, hosts));
                }
                Err(error) if error.kind == ErrorKind::Syntax => return Err(error),
                Err(error) => self.fail_to_include(task, title, &hosts, &error, at)?,
            }
        }
        for (steps, hosts) in included {
            self.steps(&steps, &hosts, at).await?;
        }
        Ok(())
    }

    fn load(&self, task: &Task, group: &Group) -> Result<LoadedInclude> {
        let mut loader = PlaybookLoader::new(&self.run.controller, &self.run);
        loader.set_public_roles(&self.view.public.read().roles);
        let loaded = loader.load_include(task, group.arguments, &group.attempt.loop_variables)?;
        loader
            .take_errors()
            .into_iter()
            .next()
            .map_or(Ok(loaded), |fault| Err(fault.with_related_location("included here", task.location())))
    }

    fn report_included(&self, title: &Title, group: &Group, hosts: &[HostId], name: &str) {
        hosts.iter().for_each(|host| self.run.hosts.write().get_mut(*host).stats.ok += 1);
        let names: Vec<_> = hosts.iter().map(|host| self.run.host_name(*host)).collect();
        let hidden = Value::from("(censored due to no_log)");
        let item = group.attempt.label.as_ref().map(|label| if group.attempt.no_log { &hidden } else { label });
        self.run.reporter.report(Event::Included { title, name, hosts: &names, item });
    }

    fn fail_to_include(&self, task: &Task, title: &Title, hosts: &[HostId], error: &Error, at: Position) -> Result<()> {
        for host in hosts.iter().copied() {
            let result =
                map! { "changed" => false, "failed" => true, "msg" => &error.message, "reason" => &error.message };
            let outcome = crate::contract::Outcome { result, ..error.clone().into() };
            let whole = Attempt { outcome, ..Attempt::default() };
            self.record(
                task,
                title,
                &Finished { host, host_name: self.run.host_name(host), whole, items: Vec::new() },
                &[host],
                at,
            )?;
        }
        self.view.hosts.write().forget_names();
        self.check_failures();
        Ok(())
    }
}

/// Groups equal includes, in an order that keeps each host's own.
fn groups(finished: &[Finished]) -> Vec<Group<'_>> {
    let mut groups: Vec<Group> = Vec::new();
    let mut equal: HashMap<Value, Vec<usize>> = HashMap::new();
    for host in finished {
        let mut earliest = 0;
        for attempt in host.attempts() {
            let Some(arguments) = &attempt.include else { continue };
            let key = Value::from_iter(arguments.values().chain(attempt.loop_variables.values()));
            let candidates = equal.entry(key).or_default();
            let at = candidates.iter().copied().find(|at| *at >= earliest).unwrap_or_else(|| {
                groups.push(Group { attempt, arguments, hosts: Vec::new() });
                candidates.push(groups.len() - 1);
                groups.len() - 1
            });
            groups[at].hosts.push(host.host);
            earliest = at + 1;
        }
    }
    groups
}
