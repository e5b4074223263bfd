//! A run: its inventory, what it has learnt, and its playbooks one after another.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use parking_lot::{Mutex, RwLock};

use super::hosts::HostStates;
use super::play::{self, Next};
use super::variables::{PlayView, TaskVariables};
use super::{Event, Reporter, Shard, Stats};
use crate::contract::{ChangeGate, RunContext, RunMode, Shutdown};
use crate::controller::Controller;
use crate::inventory::{HostId, Inventory};
use crate::playbook::{InheritedContext, Play, Playbook, PlaybookLoader, Role, ScopeProvider};
use crate::template::{Scope, Templar};
use crate::value::{Error, Map, Result, Text};

/// What the command line decides about a run, beyond the settings.
#[derive(Default)]
pub struct Options {
    /// The weakest first.
    pub extra_vars: Vec<Arc<Map>>,
    pub limit: Option<String>,
    pub shard: Option<Shard>,
    pub mode: RunMode,
    pub gate: Arc<ChangeGate>,
    /// See [`RunContext::family_options`].
    pub family_options: http::Extensions,
    pub start_at_task: Option<String>,
    /// Ask before each task.
    pub step: bool,
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Succeeded,
    HostsFailed,
    HostsUnreachable,
}

pub struct Engine(pub(super) Arc<Run>);

pub(super) struct Run {
    pub controller: Arc<Controller>,
    pub templar: Arc<Templar>,
    pub options: Options,
    pub shared: Arc<RunContext>,
    pub reporter: Arc<dyn Reporter>,
    pub inventory: RwLock<Inventory>,
    pub hosts: RwLock<HostStates>,
    /// The names of the hosts that other shards take. A host that a play adds is known to this shard alone.
    pub elsewhere: HashSet<Text>,
    /// The folder of the playbook that holds the current play.
    pub playbook_folder: RwLock<PathBuf>,
    /// What `set_stats` has gathered: by host, and under `_run` for the whole run.
    pub custom_stats: Mutex<Map>,
    /// Whether the task that `--start-at-task` names is still to come.
    pub awaiting_start: Mutex<bool>,
    /// Whether `--step` still asks before each task.
    pub stepping: AtomicBool,
    pub tasks_started: AtomicUsize,
    pub turns_taken: AtomicUsize,
}

impl Engine {
    pub fn new(
        templar: Arc<Templar>,
        controller: Arc<Controller>,
        inventory: Inventory,
        options: Options,
        shared: Arc<RunContext>,
        reporter: Arc<dyn Reporter>,
    ) -> Result<Self> {
        let known = inventory.hosts().into_iter().map(|host| inventory.name(host).clone()).chain(["localhost".into()]);
        let elsewhere = known.filter(|name| options.shard.is_some_and(|shard| !shard.has(name))).collect();
        let run = Run {
            elsewhere,
            playbook_folder: RwLock::new(controller.working_directory.clone()),
            awaiting_start: Mutex::new(options.start_at_task.is_some()),
            stepping: AtomicBool::new(options.step),
            inventory: RwLock::new(inventory),
            hosts: RwLock::default(),
            custom_stats: Mutex::default(),
            tasks_started: AtomicUsize::default(),
            turns_taken: AtomicUsize::default(),
            controller,
            templar,
            options,
            shared,
            reporter,
        };
        if run.limit()?.is_some_and(|hosts| hosts.is_empty()) && !run.inventory.read().hosts().is_empty() {
            let limit = run.options.limit.unwrap_or_default();
            return Err(Error::new(format!("`--limit {limit}` leaves no host of the inventory")));
        }
        Ok(Self(Arc::new(run)))
    }

    /// The playbooks, or else every fault in them.
    pub fn load(&self, names: &[String]) -> Result<Vec<Playbook>, Vec<Error>> {
        let mut loader = PlaybookLoader::new(&self.0.controller, &self.0);
        let playbooks = names.iter().map(|name| loader.load_playbook(name)).collect();
        let faults = loader.take_errors();
        if faults.is_empty() { Ok(playbooks) } else { Err(faults) }
    }

    /// A playbook of one play that no file holds, as if it were in `folder`.
    pub fn load_play(&self, fields: Map, folder: &Path) -> Result<Playbook> {
        let mut loader = PlaybookLoader::new(&self.0.controller, &self.0);
        let play = loader.load_play(&Arc::new(fields), folder, &[])?;
        let playbook = Playbook { name: String::new(), plays: vec![Arc::new(play)] };
        loader.take_errors().into_iter().next().map_or(Ok(playbook), Err)
    }

    /// A play's name, its host patterns, and the hosts that it would run on.
    pub fn describe(&self, play: &Play) -> Result<(String, Vec<String>, Vec<Text>)> {
        let cast = play::cast(&self.0, play, &self.0.scope(&play.inherited, &play.public_roles))?;
        Ok((cast.name, cast.patterns, cast.hosts.into_iter().map(|host| self.0.host_name(host)).collect()))
    }

    pub async fn apply(&self, playbooks: &[Playbook]) -> Result<Verdict> {
        let verdict = self.run_playbooks(playbooks).await;
        self.close().await;
        verdict
    }

    /// Ends every connection in good order.
    pub async fn close(&self) {
        self.0.shared.close().await;
    }

    pub fn shutdown(&self) -> &Shutdown {
        self.0.shared.gate.shutdown()
    }

    async fn run_playbooks(&self, playbooks: &[Playbook]) -> Result<Verdict> {
        for playbook in playbooks {
            for play in &playbook.plays {
                if play::run(&self.0, play).await? == Next::StopRun {
                    break;
                }
            }
            self.recap();
            if self.verdict() != Verdict::Succeeded || self.0.is_halting() {
                break;
            }
        }
        if let Some(name) = self.0.options.start_at_task.as_ref().filter(|_| *self.0.awaiting_start.lock()) {
            let message = format!("no task matches `--start-at-task {name}`, which does not see into includes");
            self.0.controller.warn(message, None);
        }
        Ok(self.verdict())
    }

    /// Reports the figures so far.
    pub fn recap(&self) {
        let counted =
            |(host, stats): (HostId, Stats)| (stats != Stats::default()).then(|| (self.0.host_name(host), stats));
        let stats: Vec<_> = self.0.hosts.read().iter().map(|(host, state)| (host, state.stats)).collect();
        let hosts: BTreeMap<_, _> = stats.into_iter().filter_map(counted).collect();
        self.0.reporter.report(Event::Recap { hosts: &hosts, custom: &self.0.custom_stats.lock() });
    }

    fn verdict(&self) -> Verdict {
        let hosts = self.0.hosts.read();
        if hosts.iter().any(|(_, host)| host.unreachable) {
            Verdict::HostsUnreachable
        } else if hosts.iter().any(|(_, host)| host.failed) {
            Verdict::HostsFailed
        } else {
            Verdict::Succeeded
        }
    }
}

impl Run {
    pub fn is_halting(&self) -> bool {
        self.shared.gate.shutdown().is_requested()
    }

    /// The `group_vars` and `host_vars` beside the playbooks of that folder count from now on.
    pub fn enter_playbook_folder(&self, folder: &Path) -> Result<()> {
        self.inventory.write().set_playbook_directory(folder)?;
        *self.playbook_folder.write() = folder.into();
        Ok(())
    }

    pub fn host_name(&self, host: HostId) -> Text {
        self.inventory.read().name(host).clone()
    }

    /// The hosts that `--limit` allows, if it is given. Plays can add hosts, so it is asked anew for each.
    pub fn limit(&self) -> Result<Option<HashSet<HostId>>> {
        let select = |limit| Ok(self.inventory.read().select_limit(limit)?.into_iter().collect());
        self.options.limit.as_deref().map(select).transpose()
    }

    /// The contents of those of a play's `vars_files` that are known without a host.
    pub fn vars_files(self: &Arc<Self>, play: &Play) -> Result<Arc<[Arc<Map>]>> {
        let view = Arc::new(PlayView::new(self, play.public_roles.clone(), Map::new()));
        Ok(TaskVariables::new(self, view, play.inherited.clone(), None).with_vars_files()?.files)
    }
}

impl ScopeProvider for Arc<Run> {
    fn scope(&self, inherited: &InheritedContext, public_roles: &[Arc<Role>]) -> Scope {
        let view = Arc::new(PlayView::new(self, public_roles.to_vec(), Map::new()));
        let variables = TaskVariables::new(self, view, Arc::new(inherited.clone()), None);
        // A fault in a `vars_files` entry is reported when the play starts.
        variables.clone().with_vars_files().unwrap_or(variables).into_scope()
    }
}
