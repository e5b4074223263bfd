//! Records in the journal what each change notifies.
//!
//! A change's entry is written before the change is made, when neither the task's result nor the variables that later
//! tasks set are known. So the notification is revised when the task ends, and again when its handlers are due.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use itertools::Itertools;

use super::position;
use super::reads::HandlerReads;
use crate::contract::{
    EntryId, Notification, NotificationSource, RecordedHost, RecordedInclude, RecordedIncludeCall, StoredMap,
};
use crate::engine::batch::Batch;
use crate::engine::host_task::{FinishedTask, HostTask};
use crate::engine::{TaskInfo, TaskStatus};
use crate::inventory::HostId;
use crate::playbook::{IncludeCall, LoadedInclude, Role, Task};
use crate::value::{Map, Text, Value, is_secret_name};

const PLAY_HOSTS_VARIABLES: &[&str] =
    &["ansible_play_batch", "ansible_play_hosts", "ansible_play_hosts_all", "play_hosts"];

/// What a batch remembers for the sake of its notifications.
#[derive(Default)]
pub(in crate::engine) struct NotificationLog {
    /// The changes whose handlers have not run yet.
    pending: HashMap<HostId, Vec<NotifyingChanges>>,
    includes: Vec<IncludedRoles>,
}

/// The journal entries of one task on one host.
struct NotifyingChanges {
    task_id: usize,
    entries: Vec<EntryId>,
    topics: Vec<Text>,
    /// What the journal holds for all of them. It is `None` if the entries differ.
    recorded: Option<Notification>,
}

/// An include that has added handlers or public variables to its play.
struct IncludedRoles {
    calls: Arc<[Arc<IncludeCall>]>,
    handlers: Vec<Arc<Task>>,
    public_roles: Vec<Arc<Role>>,
}

impl NotificationLog {
    pub(in crate::engine) fn add_include(&mut self, loaded: &LoadedInclude) {
        let (calls, handlers, public_roles) =
            (loaded.calls.clone(), loaded.handlers.concat(), loaded.public_roles.clone());
        if !handlers.is_empty() || !public_roles.is_empty() {
            self.includes.push(IncludedRoles { calls, handlers, public_roles });
        }
    }
}

impl IncludedRoles {
    fn is_needed_by(&self, reads: &HandlerReads) -> bool {
        let mut variables = self.public_roles.iter().flat_map(|role| role.defaults.iter().chain(&role.vars));
        self.handlers.iter().any(|own| reads.handlers.iter().any(|handler| Arc::ptr_eq(own, handler)))
            || variables.any(|layer| layer.keys().filter_map(Value::as_str).any(|name| reads.may_read(name)))
    }
}

impl HostTask {
    pub(in crate::engine) fn notification_source(&self, topics: &[Text]) -> Option<NotificationSource> {
        let never_changes = self.task.list_keyword("changed_when").contains(&false.into());
        if topics.is_empty() || never_changes {
            return None;
        }
        let (batch, host, task_id, topics) = (self.batch.clone(), self.host, self.task_info.id, topics.to_vec());
        Some(Arc::new(move |entry| {
            let notification = batch.describe_notification(host, &topics);
            let mut log = batch.notifications.lock();
            let pending = log.pending.entry(host).or_default();
            if let Some(changes) = pending.last_mut().filter(|changes| changes.task_id == task_id) {
                changes.entries.push(entry);
                changes.topics.extend(topics.iter().cloned());
                changes.recorded.take_if(|recorded| Some(&*recorded) != notification.as_ref());
            } else {
                let (topics, recorded) = (topics.clone(), notification.clone());
                pending.push(NotifyingChanges { task_id, entries: vec![entry], topics, recorded });
            }
            notification
        }))
    }
}

impl Batch {
    /// Revises the notification of a task that has ended, now that its result is registered.
    pub(in crate::engine) fn revise_notification(&self, task_info: &TaskInfo, finished: &FinishedTask) {
        let is_own = |changes: &mut NotifyingChanges| changes.task_id == task_info.id;
        let own = self.notifications.lock().pending.get_mut(&finished.host).and_then(|pending| pending.pop_if(is_own));
        let Some(mut changes) = own else { return };
        // A task that fails after its change keeps its notification, because the service may have seen that change.
        if matches!(finished.overall.status(), TaskStatus::Ok | TaskStatus::Skipped) {
            return self.run.run_context.gate.revise_notification(&changes.entries, None);
        }
        changes.topics.extend(finished.executions().iter().flat_map(|execution| execution.notify.iter().cloned()));
        self.revise(finished.host, &mut changes);
        self.notifications.lock().pending.entry(finished.host).or_default().push(changes);
    }

    /// Revises the notifications of these hosts for the last time, because their handlers are due or will never run.
    pub(in crate::engine) fn settle_notifications(&self, hosts: &[HostId]) {
        for host in hosts {
            let pending = self.notifications.lock().pending.remove(host);
            pending.into_iter().flatten().for_each(|mut changes| self.revise(*host, &mut changes));
        }
    }

    fn revise(&self, host: HostId, changes: &mut NotifyingChanges) {
        let current = self.describe_notification(host, &changes.topics);
        if current.is_some() && current != changes.recorded {
            self.run.run_context.gate.revise_notification(&changes.entries, current.as_ref());
            changes.recorded = current;
        }
    }

    /// A topic that reaches no handler is left out. The run itself reports it, and it must not fail the rollback too.
    fn describe_notification(&self, host: HostId, topics: &[Text]) -> Option<Notification> {
        let with_handlers = |topic: &Text| {
            let handlers = self.handlers_of(topic).ok().filter(|handlers| !handlers.is_empty())?;
            Some((topic.to_string(), handlers))
        };
        let (topics, handlers): (Vec<_>, Vec<_>) = topics.iter().unique().filter_map(with_handlers).unzip();
        if topics.is_empty() {
            return None;
        }
        let (run, reads) = (&self.run, HandlerReads::of(self, host, handlers.concat()));
        let play_hosts = PLAY_HOSTS_VARIABLES.iter().any(|name| reads.names.contains(*name));
        let play_hosts = play_hosts.then(|| self.play_state.hosts.read().all().to_vec());
        let extra_vars = run.options.extra_vars.iter().flat_map(|layer| layer.iter());
        let has_facts = run.hosts.read().get(host).is_some_and(|state| state.has_gathered_facts);
        Some(Notification {
            topics,
            play: position::of_play(&self.play, &run.controller),
            batch: self.number,
            host_order: self.hosts.iter().position(|member| *member == host).unwrap_or_default(),
            directory: run.controller.working_directory.clone(),
            includes: self.describe_includes(&reads),
            play_hosts: play_hosts.map(|hosts| hosts.into_iter().map(|host| run.host_name(host).to_string()).collect()),
            extra_vars: select(extra_vars, &|name| reads.may_read(name)),
            prompt_answers: select(self.play_state.prompt_answers.iter(), &|name| reads.may_read(name)),
            hosts: self.describe_hosts(host, &reads),
            has_facts,
        })
    }

    fn describe_includes(&self, reads: &HandlerReads) -> Vec<RecordedInclude> {
        let describe_call = |call: &Arc<IncludeCall>| RecordedIncludeCall {
            task: position::new(call.location.as_ref(), call.name.clone(), call.index, &self.run.controller),
            arguments: StoredMap(call.arguments.clone()),
            loop_variables: StoredMap(call.loop_variables.clone()),
        };
        let describe = |(order, include): (usize, &IncludedRoles)| {
            let roles = include.handlers.iter().filter_map(|handler| handler.inherited.role());
            let roles = roles.map(|role| role.name.to_string()).unique().collect();
            RecordedInclude { order, roles, calls: include.calls.iter().map(describe_call).collect() }
        };
        let log = self.notifications.lock();
        log.includes.iter().enumerate().filter(|(_, include)| include.is_needed_by(reads)).map(describe).collect()
    }

    fn describe_hosts(&self, own: HostId, reads: &HandlerReads) -> BTreeMap<String, RecordedHost> {
        let others = {
            let inventory = self.run.inventory.read();
            let mut others = reads.other_hosts.iter().filter_map(|name| inventory.find(name)).collect_vec();
            if reads.reaches_any_host {
                others.extend(inventory.hosts().into_iter().chain(inventory.find("localhost")));
            } else if reads.names.contains("groups") {
                others.extend(inventory.hosts_with_additions());
            }
            others
        };
        let describe = |host: HostId| {
            let names = if host == own { &reads.names } else { &reads.foreign_names };
            let is_read = |name: &str| names.contains(name) || (host == own && reads.reads_any_variable);
            // `ansible_facts` has the facts without their prefix.
            let is_fact_read = |name: &&Value| {
                let name = name.as_str().unwrap_or_default();
                names.contains(name) || name.strip_prefix("ansible_").is_some_and(|short| names.contains(short))
            };
            let (added_vars, groups) = self.run.inventory.read().additions_to(host);
            let added_vars = added_vars.map(|variables| select(variables.iter(), &is_read));
            let mut recorded = RecordedHost { added_vars, groups, ..RecordedHost::default() };
            if let Some(state) = self.run.hosts.read().get(host) {
                recorded.stored_vars = select(state.stored_vars.iter(), &is_read);
                recorded.included_vars = select(state.included_vars.iter(), &is_read);
                recorded.facts = StoredMap(state.facts.iter().filter(|(name, _)| is_fact_read(name)).collect());
            }
            (recorded != RecordedHost::default()).then(|| (self.run.host_name(host).to_string(), recorded))
        };
        others.into_iter().chain([own]).unique().filter_map(describe).collect()
    }
}

/// The variables that are read, and the settings of the connection. As for an undo, the credentials among those settings
/// are never stored: the rollback must be given them again.
fn select<'a>(variables: impl Iterator<Item = (&'a Value, &'a Value)>, is_read: &dyn Fn(&str) -> bool) -> StoredMap {
    let is_selected = |(name, _): &(&Value, &Value)| match name.as_str().unwrap_or_default() {
        name if name.starts_with("ansible_") && !name.starts_with("ansible_failed_") => !is_secret_name(name),
        name => is_read(name),
    };
    StoredMap(variables.filter(is_selected).collect::<Map>())
}
