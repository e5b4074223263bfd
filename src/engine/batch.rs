//! The hosts that go through a play together, and which of them are still going.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::handlers::Handlers;
use super::play::Policy;
use super::run::Run;
use super::variables::{PlayView, TaskVariables};
use super::{Event, Title, title};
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

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stop {
    Batch,
    Play,
    Run,
}

pub(super) struct Batch {
    pub run: Arc<Run>,
    pub play: Arc<Play>,
    pub view: Arc<PlayView>,
    pub policy: Policy,
    /// Its members that were not lost in an earlier play.
    pub hosts: Vec<HostId>,
    pub handlers: Mutex<Handlers>,
    pub progress: Mutex<Progress>,
    /// Bounds the tasks in flight by `forks`, also where hosts do not keep in step.
    pub workers: Semaphore,
    size: usize,
}

#[derive(Default)]
pub(super) struct Progress {
    /// Hosts on their way to the next `rescue` or `always`, or else out of the run.
    pub failing: HashSet<HostId>,
    /// Hosts that take no further part in this play.
    pub ended: HashSet<HostId>,
    /// Hosts that skip the rest of their current role.
    pub leaving_role: HashSet<HostId>,
    /// How many tasks have run on each host, to tell whether a role did anything.
    pub tasks_run: HashMap<HostId, usize>,
    /// The hosts on which each role has run, by the role's identity.
    pub roles_run: HashMap<Value, HashSet<HostId>>,
    /// Bounds each throttled task, by its address, where hosts do not keep in step.
    pub throttles: HashMap<usize, Arc<Semaphore>>,
    pub failed: usize,
    /// `any_errors_fatal` has struck: the `always` sections still run, and then the run ends.
    pub fatal: bool,
    pub stop: Option<Stop>,
}

impl Batch {
    pub fn new(run: &Arc<Run>, play: &Arc<Play>, view: &Arc<PlayView>, members: &[HostId], policy: Policy) -> Self {
        Self {
            run: run.clone(),
            play: play.clone(),
            view: view.clone(),
            policy,
            hosts: members.iter().copied().filter(|host| !run.hosts.read().is_lost(*host)).collect(),
            handlers: Mutex::new(Handlers::new(play.handlers.clone())),
            progress: Mutex::default(),
            workers: Semaphore::new(forks(run)),
            size: members.len(),
        }
    }

    pub fn forks(&self) -> usize {
        forks(&self.run)
    }

    pub fn in_step(&self) -> bool {
        self.policy.strategy == Strategy::Linear
    }

    /// Those of `hosts` that run the next task.
    pub fn going(&self, hosts: &[HostId]) -> Vec<HostId> {
        let progress = self.progress.lock();
        let goes_on = progress.stop.is_none() && !self.run.is_halting();
        let held = [&progress.failing, &progress.ended, &progress.leaving_role];
        hosts.iter().copied().filter(|host| goes_on && !held.iter().any(|set| set.contains(host))).collect()
    }

    /// Takes those of `hosts` that are failing back into the flow, and returns them.
    pub fn catch(&self, hosts: &[HostId]) -> Vec<HostId> {
        let mut progress = self.progress.lock();
        hosts.iter().copied().filter(|host| progress.failing.remove(host)).collect()
    }

    /// Sends a host to the next `rescue` or `always`. If nothing can rescue it, it is lost for the run.
    pub fn fail(&self, host: HostId, rescuable: bool) {
        let mut progress = self.progress.lock();
        progress.failing.insert(host);
        if !rescuable && !std::mem::replace(&mut self.run.hosts.write().get_mut(host).failed, true) {
            progress.failed += 1;
        }
    }

    pub fn lose(&self, host: HostId) {
        self.progress.lock().ended.insert(host);
        self.run.hosts.write().get_mut(host).unreachable = true;
    }

    /// Ends the run if more hosts have failed than `max_fail_percentage` allows.
    pub fn check_failures(&self) {
        let Some(allowed) = self.policy.max_fail_percentage.filter(|_| self.in_step()) else { return };
        let mut progress = self.progress.lock();
        if progress.stop.is_none() && progress.failed as f64 * 100.0 / self.size as f64 > allowed {
            progress.stop = Some(Stop::Run);
            self.run.reporter.report(Event::NoHostsLeft);
        }
    }

    /// What the batch's end means for the play. If it has lost every member, the run ends.
    pub fn finish(&self) -> Option<Stop> {
        let states = self.run.hosts.read();
        let all_lost = self.hosts.iter().filter(|host| states.is_lost(**host)).count() == self.size;
        drop(states);
        let progress = self.progress.lock();
        if all_lost || progress.fatal || self.run.is_halting() { Some(Stop::Run) } else { progress.stop }
    }

    pub fn variables(&self, task: &Task, host: Option<HostId>) -> Result<TaskVariables> {
        TaskVariables::new(&self.run, self.view.clone(), task.inherited.clone(), host).with_vars_files()
    }

    /// Names one run of a task, and announces it where hosts keep in step.
    pub fn announce(&self, task: &Task, scope: &Scope, hosts: usize) -> Arc<Title> {
        let title = Title {
            id: self.run.tasks_started.fetch_add(1, Ordering::Relaxed),
            name: task.with_role_prefix(&title::render(&task.name(), scope)),
            is_handler: task.inherited.is_handler,
            hosts,
            place: task.location().cloned(),
        };
        if self.in_step() {
            self.run.reporter.report(Event::TaskStarted(&title));
        }
        Arc::new(title)
    }
}

fn forks(run: &Run) -> usize {
    run.controller.config.number(config::DEFAULT_FORKS).max(1)
}
