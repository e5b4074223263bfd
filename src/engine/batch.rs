//! A batch: the hosts that run a play together (see `serial`), and which of them are still active.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::{Stream, StreamExt};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::handlers::Handlers;
use super::notifications::NotificationLog;
use super::play::BatchPolicy;
use super::run::RunState;
use super::suspended::Suspended;
use super::variables::{PlayState, TaskVariables};
use super::{Event, TaskInfo, task_name};
use crate::controller::config;
use crate::inventory::HostId;
use crate::playbook::{Play, Task};
use crate::template::Scope;
use crate::value::{Result, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Strategy {
    Linear,
    Free,
    HostPinned,
}

/// What ends early: the current batch, the play, or the whole run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum StopScope {
    Batch,
    Play,
    Run,
}

/// The hosts that run a play together, and their shared state.
pub(super) struct Batch {
    pub run: Arc<RunState>,
    pub play: Arc<Play>,
    pub play_state: Arc<PlayState>,
    pub policy: BatchPolicy,
    /// The batch's members, without those that failed or became unreachable in an earlier play.
    pub hosts: Vec<HostId>,
    pub handlers: Mutex<Handlers>,
    pub notifications: Mutex<NotificationLog>,
    /// How many tasks the run had started before this batch, which identifies the batch in the journal.
    pub number: usize,
    pub progress: Mutex<BatchProgress>,
    /// Limits the running tasks to `forks`, also under the strategies in which hosts do not run in lockstep.
    pub workers: Semaphore,
    /// All members, including those that `hosts` leaves out.
    pub members: Vec<HostId>,
}

#[derive(Default)]
pub(super) struct BatchProgress {
    /// Hosts that have failed. They skip tasks until the next `rescue` or `always`, or for good if there is none.
    pub failing: HashSet<HostId>,
    /// The hosts that fail because a task with `run_once` has failed on another. As in Ansible, the `rescue` of the
    /// task's own block is for that other host alone.
    pub skipping_rescue: HashSet<HostId>,
    /// Hosts that take no further part in this play.
    pub ended: HashSet<HostId>,
    /// The unreachable hosts, each with what it has missed.
    pub suspended: HashMap<HostId, Suspended>,
    /// Under the linear strategy, the hosts in each enclosing block that has a `rescue`, the innermost last.
    pub rescuable: Vec<Vec<HostId>>,
    /// Hosts that skip the rest of their current role.
    pub leaving_role: HashSet<HostId>,
    /// How many role tasks have run on each host. This shows whether a role did anything.
    pub tasks_run: HashMap<HostId, usize>,
    /// The hosts on which each role has run, by the role's identity.
    pub roles_run: HashMap<Value, HashSet<HostId>>,
    /// The semaphore of each task with `throttle`, by the task's address. It is unused under the linear strategy.
    pub throttles: HashMap<usize, Arc<Semaphore>>,
    pub failed_count: usize,
    /// A task with `any_errors_fatal` has failed. The `always` sections still run, and then the run ends.
    pub has_fatal_error: bool,
    pub stop: Option<StopScope>,
}

impl Batch {
    pub(super) fn new(
        run: &Arc<RunState>,
        play: &Arc<Play>,
        play_state: &Arc<PlayState>,
        members: &[HostId],
        policy: BatchPolicy,
    ) -> Self {
        if let Some(binder) = run.run_context.gate.binder() {
            binder.start_batch();
        }
        Self {
            run: run.clone(),
            play: play.clone(),
            play_state: play_state.clone(),
            policy,
            hosts: members.iter().copied().filter(|host| !run.hosts.read().is_failed_or_unreachable(*host)).collect(),
            handlers: Mutex::new(Handlers::new(play.handlers.clone())),
            notifications: Mutex::default(),
            number: run.tasks_started.load(Ordering::Relaxed),
            progress: Mutex::default(),
            workers: Semaphore::new(forks(run)),
            members: members.to_vec(),
        }
    }

    pub(super) fn forks(&self) -> usize {
        forks(&self.run)
    }

    /// Whether all hosts finish a task before any host starts the next.
    pub(super) fn is_lockstep(&self) -> bool {
        self.policy.strategy == Strategy::Linear
    }

    /// The members of `hosts` that should run the next task.
    pub(super) fn active_hosts(&self, hosts: &[HostId]) -> Vec<HostId> {
        let progress = self.progress.lock();
        let is_running = progress.stop.is_none() && !self.run.is_shutting_down();
        let inactive = [&progress.failing, &progress.ended, &progress.leaving_role];
        hosts.iter().copied().filter(|host| is_running && !inactive.iter().any(|set| set.contains(host))).collect()
    }

    /// The members that receive the result and the facts of a task with `run_once`, wherever in the play they are.
    pub(super) fn reachable_members(&self) -> Vec<HostId> {
        let states = self.run.hosts.read();
        self.members
            .iter()
            .copied()
            .filter(|host| !states.get(*host).is_some_and(|state| state.is_unreachable))
            .collect()
    }

    /// Makes the failing members of `hosts` active again, for `rescue`, `always` or forced handlers, and returns them.
    pub(super) fn resume_failing(&self, hosts: &[HostId]) -> Vec<HostId> {
        let mut progress = self.progress.lock();
        hosts.iter().copied().filter(|host| progress.failing.remove(host)).collect()
    }

    /// Makes a host skip to the next `rescue` or `always`. If no `rescue` encloses the task, the host counts as failed
    /// for the rest of the run.
    pub(super) fn mark_failed(&self, host: HostId, rescuable: bool) {
        let mut progress = self.progress.lock();
        progress.failing.insert(host);
        if !rescuable && !std::mem::replace(&mut self.run.hosts.write().get_mut(host).has_failed, true) {
            progress.failed_count += 1;
        }
    }

    pub(super) fn mark_unreachable(&self, host: HostId) {
        let mut progress = self.progress.lock();
        progress.ended.insert(host);
        progress.suspended.insert(host, Suspended::default());
        drop(progress);
        self.run.hosts.write().get_mut(host).is_unreachable = true;
    }

    /// Ends the run if more hosts have failed than `max_fail_percentage` allows.
    pub(super) fn check_max_fail_percentage(&self) {
        let Some(allowed) = self.policy.max_fail_percentage.filter(|_| self.is_lockstep()) else { return };
        let mut progress = self.progress.lock();
        if progress.stop.is_none() && progress.failed_count as f64 * 100.0 / self.members.len() as f64 > allowed {
            progress.stop = Some(StopScope::Run);
            self.run.reporter.report(Event::NoHostsLeft);
        }
    }

    /// Hands `record` the result of each piece of concurrent work. An error ends the run, but it is returned only when
    /// the changes that other hosts have in flight are done, because dropping their work would cut those off.
    pub(super) async fn finish_all<T>(
        &self,
        mut results: impl Stream<Item = T> + Unpin,
        mut record: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let error = loop {
            let Some(result) = results.next().await else { return Ok(()) };
            if let Err(error) = record(result) {
                break error;
            }
        };
        self.progress.lock().stop = Some(StopScope::Run);
        let gate = &self.run.run_context.gate;
        // A rollback goes on after an error in one of its handlers.
        if !gate.is_rolling_back() {
            gate.shutdown().request();
        }
        let rest = results.for_each(|result| std::future::ready(_ = record(result)));
        tokio::select! {
            () = rest => {}
            () = gate.shutdown().settled() => {}
        }
        Err(error)
    }

    /// What must stop now that the batch has ended. If every member failed or was unreachable, the whole run stops.
    pub(super) fn finish(&self) -> Option<StopScope> {
        let states = self.run.hosts.read();
        let have_all_failed = self.hosts.len() == self.members.len()
            && self.hosts.iter().all(|host| states.is_failed_or_unreachable(*host));
        drop(states);
        let progress = self.progress.lock();
        if have_all_failed || progress.has_fatal_error || self.run.is_shutting_down() {
            Some(StopScope::Run)
        } else {
            progress.stop
        }
    }

    pub(super) fn task_variables(&self, task: &Task, host: Option<HostId>) -> Result<TaskVariables> {
        TaskVariables::new(&self.run, self.play_state.clone(), task.inherited.clone(), host).with_vars_files()
    }

    /// The task's rendered name, as its banner shows it.
    pub(super) fn task_title(task: &Task, scope: &Scope) -> String {
        task.with_role_prefix(&scope.secrets().hidden().hide(&task_name::render(&task.name(), scope)))
    }

    /// Gives one run of a task its id and its rendered name. Under the linear strategy, also reports that it starts.
    pub(super) fn start_task(&self, task: &Task, scope: &Scope, host_count: usize) -> Arc<TaskInfo> {
        let (id, name) = (self.run.tasks_started.fetch_add(1, Ordering::Relaxed), Self::task_title(task, scope));
        let task_info = TaskInfo {
            description: self.describe_task(task, &name, id, scope),
            id,
            name,
            is_handler: task.inherited.is_handler,
            host_count,
            location: task.location().cloned(),
        };
        if self.is_lockstep() {
            self.run.reporter.report(Event::TaskStarted(&task_info));
        }
        Arc::new(task_info)
    }
}

fn forks(run: &RunState) -> usize {
    run.controller.config.number(config::DEFAULT_FORKS).max(1)
}
