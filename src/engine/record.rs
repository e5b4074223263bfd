//! What a finished task leaves behind: variables, notifications, figures, and a host that goes on or does not.

use super::attempt::Attempt;
use super::batch::Batch;
use super::job::Finished;
use super::walk::Position;
use super::{Event, Status, TaskResult, Title, title};
use crate::contract::Directive;
use crate::inventory::HostId;
use crate::map;
use crate::playbook::Task;
use crate::value::{Map, Result, Value};

impl Batch {
    /// `sharing` are the hosts that get its result and its facts. Returns its status, in which an ignored failure is none.
    pub fn record(
        &self,
        task: &Task,
        title: &Title,
        finished: &Finished,
        sharing: &[HostId],
        at: Position,
    ) -> Result<Status> {
        let (host, whole, status) = (finished.host, &finished.whole, finished.whole.status());
        if let Some(name) = &task.register {
            let result = Value::from(whole.outcome.result.clone());
            sharing
                .iter()
                .for_each(|host| self.run.hosts.write().get_mut(*host).set.replace(name.into(), result.clone()));
        }
        if status.is_success() {
            for attempt in finished.attempts() {
                self.store(attempt, attempt.facts_for.as_ref().map_or(sharing, std::slice::from_ref));
                if whole.outcome.result.is_true("changed") {
                    self.notify(&attempt.notify, host, task, None)?;
                }
            }
        }
        if self.run.options.mode.is_plan() {
            self.note_doubts(task, &title.name, finished, sharing)?;
        }
        let is_include = status.is_success() && finished.attempts().iter().any(|attempt| attempt.include.is_some());
        if !is_include {
            let report =
                TaskResult { after_items: !finished.items.is_empty(), ..whole.report(title, &finished.host_name) };
            self.run.reporter.report(Event::TaskDone(report));
            self.count(host, whole, at);
        }
        if !matches!(status, Status::Skipped | Status::Unreachable) && task.inherited.role().is_some() {
            *self.progress.lock().tasks_run.entry(host).or_default() += 1;
        }
        match status {
            _ if whole.ignored == Some(true) => return Ok(Status::Ok),
            Status::Unreachable => self.lose(host),
            Status::Failed => self.fail_with(task, host, &whole.outcome.result, sharing, at)?,
            _ => {}
        }
        Ok(status)
    }

    fn count(&self, host: HostId, attempt: &Attempt, at: Position) {
        let mut hosts = self.run.hosts.write();
        let stats = &mut hosts.get_mut(host).stats;
        let is_ignored = attempt.ignored == Some(true);
        match attempt.status() {
            Status::Skipped => stats.skipped += 1,
            Status::Unreachable if !is_ignored => stats.unreachable += 1,
            Status::Failed if !is_ignored && at.rescuable => stats.rescued += 1,
            Status::Failed if !is_ignored => stats.failed += 1,
            _ => {
                stats.ok += 1;
                stats.ignored += usize::from(is_ignored);
                stats.changed += usize::from(attempt.outcome.result.is_true("changed"));
            }
        }
    }

    /// Fails the host, and tells the `rescue` that awaits it what went wrong.
    fn fail_with(&self, task: &Task, host: HostId, result: &Map, sharing: &[HostId], at: Position) -> Result<()> {
        self.fail(host, at.rescuable);
        if at.rescuable {
            let scope = self.variables(task, Some(host))?.into_scope();
            let name = task.fields.get("name").map(|name| title::render(name, &scope)).unwrap_or_default();
            let arguments = Value::from(task.action.arguments.named.clone());
            let failed_task = map! {
                "name" => name,
                "action" => task.action.name.as_str(),
                "args" => scope.render(&arguments).unwrap_or_else(|_| arguments.to_json().into()),
                "register" => task.register.as_deref(),
                "tags" => Value::from_iter(&task.inherited.tags),
            };
            let variables = map! { "ansible_failed_task" => failed_task, "ansible_failed_result" => result.clone() };
            sharing.iter().for_each(|host| self.run.hosts.write().get_mut(*host).set.overlay(&variables));
        }
        Ok(())
    }

    /// Keeps the variables, facts and figures that an attempt has set.
    fn store(&self, attempt: &Attempt, hosts: &[HostId]) {
        let outcome = &attempt.outcome;
        let gathered =
            outcome.result.get("ansible_facts").and_then(Value::as_map).filter(|_| outcome.directives.is_empty());
        for host in hosts.iter().copied() {
            if let Some(facts) = gathered {
                self.run.hosts.write().get_mut(host).add_facts(facts);
            }
            for directive in &outcome.directives {
                match directive {
                    Directive::SetFacts { facts, cacheable } => {
                        let mut states = self.run.hosts.write();
                        states.get_mut(host).set.overlay(facts);
                        if *cacheable {
                            states.get_mut(host).add_facts(facts);
                        }
                    }
                    Directive::IncludeVariables(variables) => {
                        self.run.hosts.write().get_mut(host).included.overlay(variables)
                    }
                    Directive::SetStats { data, per_host, aggregate } if *per_host || host == hosts[0] => {
                        let owner = if *per_host { self.run.host_name(host) } else { "_run".into() };
                        let mut all = self.run.custom_stats.lock();
                        let stats = all.entry(owner.into()).or_insert_with(|| Map::new().into());
                        add_stats(stats.as_map_mut().unwrap_or(&mut Map::new()), data, *aggregate);
                    }
                    _ => {}
                }
            }
        }
    }

    pub fn change_inventory(&self, finished: &[Finished]) -> Result<()> {
        for host in finished {
            for directive in host.attempts().iter().flat_map(|attempt| &attempt.outcome.directives) {
                match directive {
                    Directive::AddHost { name, groups, variables } => {
                        self.run.inventory.write().add_host(name, groups, variables)?;
                    }
                    Directive::GroupBy { group, parents } => {
                        self.run.inventory.write().add_to_group(host.host, group, parents)?;
                        self.run.inventory.read().layers(host.host)?;
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }
}

fn add_stats(stats: &mut Map, data: &Map, aggregate: bool) {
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
