//! The engine's entry point, and the state of a whole run. It loads playbooks and runs them one after another.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock};

use super::fact_cache::FactCache;
use super::hosts::HostStates;
use super::planning::{FileDigests, SideEffectLog};
use super::play::{self, AfterPlay};
use super::variables::{PlayState, TaskVariables};
use super::{Event, HostStats, Reporter, Shard};
use crate::contract::{ChangeGate, RunContext, RunMode};
use crate::controller::Controller;
use crate::inventory::{HostId, Inventory, VariableLayers};
use crate::playbook::{InheritedContext, Play, Playbook, PlaybookLoader, Role, ScopeProvider};
use crate::python::PythonWorker;
use crate::template::{Scope, Templar};
use crate::value::{Error, Map, Result, Text, Value};

/// The command-line options of a run that are not Ansible settings.
#[derive(Default)]
pub(crate) struct EngineOptions {
    /// In order of increasing precedence.
    pub extra_vars: Vec<Arc<Map>>,
    pub limit: Option<String>,
    pub shard: Option<Shard>,
    pub mode: RunMode,
    pub gate: Arc<ChangeGate>,
    /// See [`RunContext::family_options`].
    pub family_options: http::Extensions,
    pub start_at_task: Option<String>,
    /// Whether to prompt before each task, for `--step`.
    pub step: bool,
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunOutcome {
    Succeeded,
    HostsFailed,
    HostsUnreachable,
}

/// Loads and runs playbooks against one inventory.
pub(crate) struct Engine(pub(super) Arc<RunState>);

/// The state that all plays of a run share.
pub(super) struct RunState {
    pub controller: Arc<Controller>,
    pub templar: Arc<Templar>,
    pub options: EngineOptions,
    /// In a rollback, the extra variables of the run that its handlers read. Those in `options` override them.
    pub recorded_extra_vars: OnceLock<Map>,
    pub run_context: Arc<RunContext>,
    pub reporter: Arc<dyn Reporter>,
    pub inventory: RwLock<Inventory>,
    pub hosts: RwLock<HostStates>,
    pub fact_cache: Option<FactCache>,
    /// The hosts that belong to other shards. A host that a play adds is never listed, since only this shard knows it.
    pub other_shard_hosts: HashSet<Text>,
    /// The directory of the playbook that holds the current play.
    pub playbook_directory: RwLock<PathBuf>,
    /// What `set_stats` has gathered: by host, and under `_run` for the whole run.
    pub custom_stats: Mutex<Map>,
    /// Whether the task that `--start-at-task` names is still to come.
    pub is_awaiting_start_task: Mutex<bool>,
    /// Whether `--step` still prompts before each task.
    pub is_stepping: AtomicBool,
    pub tasks_started: AtomicUsize,
    pub loop_turns_taken: AtomicUsize,
    /// In a plan, what the tasks so far may have altered.
    pub side_effects: SideEffectLog,
    pub file_digests: FileDigests,
    /// For a saved plan, the inventory's variables of each host before any task has run.
    pub initial_host_variables: Vec<(Text, VariableLayers)>,
}

impl Engine {
    pub(crate) fn new(
        templar: Arc<Templar>,
        controller: Arc<Controller>,
        inventory: Inventory,
        options: EngineOptions,
        run_context: Arc<RunContext>,
        reporter: Arc<dyn Reporter>,
    ) -> Result<Self> {
        let known = inventory.hosts().into_iter().map(|host| inventory.name(host).clone()).chain(["localhost".into()]);
        let other_shard_hosts = known.filter(|name| options.shard.is_some_and(|shard| !shard.contains(name))).collect();
        inventory
            .hosts()
            .into_iter()
            .map(|host| inventory.name(host).as_str())
            .chain(["localhost"])
            .for_each(|name| controller.secrets.add_host_name(name));
        let bound_hosts = if run_context.gate.binder().is_some() { inventory.hosts() } else { Vec::new() };
        let with_layers = |host| Some((inventory.name(host).clone(), inventory.layers(host).ok()?));
        let run = RunState {
            initial_host_variables: bound_hosts.into_iter().filter_map(with_layers).collect(),
            side_effects: SideEffectLog::default(),
            file_digests: FileDigests::default(),
            other_shard_hosts,
            recorded_extra_vars: OnceLock::new(),
            playbook_directory: RwLock::new(controller.working_directory.clone()),
            is_awaiting_start_task: Mutex::new(options.start_at_task.is_some()),
            is_stepping: AtomicBool::new(options.step),
            inventory: RwLock::new(inventory),
            hosts: RwLock::default(),
            fact_cache: FactCache::open(&controller, &templar)?,
            custom_stats: Mutex::default(),
            tasks_started: AtomicUsize::default(),
            loop_turns_taken: AtomicUsize::default(),
            controller,
            templar,
            options,
            run_context,
            reporter,
        };
        if run.limit_hosts()?.is_some_and(|hosts| hosts.is_empty()) && !run.inventory.read().hosts().is_empty() {
            let limit = run.options.limit.unwrap_or_default();
            return Err(Error::new(format!("`--limit {limit}` leaves no host of the inventory")));
        }
        run.flush_cached_facts()?;
        Ok(Self(Arc::new(run)))
    }

    /// Loads the playbooks, or returns every error in them.
    pub(crate) fn load(&self, names: &[String]) -> Result<Vec<Playbook>, Vec<Error>> {
        let mut loader = PlaybookLoader::new(&self.0.controller, &self.0);
        let playbooks = names.iter().map(|name| loader.load_playbook(name)).collect();
        let errors = loader.take_errors();
        if errors.is_empty() { Ok(playbooks) } else { Err(errors) }
    }

    /// Builds a playbook from one play that is in no file. Paths are resolved as if the playbook were in `directory`.
    pub(crate) fn load_play(&self, fields: Map, directory: &Path) -> Result<Playbook> {
        let mut loader = PlaybookLoader::new(&self.0.controller, &self.0);
        let play = loader.load_play(&Arc::new(fields), directory)?;
        let playbook = Playbook { name: String::new(), plays: vec![Arc::new(play)] };
        loader.take_errors().into_iter().next().map_or(Ok(playbook), Err)
    }

    /// A play's name, its host patterns, and the hosts that it would run on.
    pub(crate) fn describe_play(&self, play: &Play) -> Result<(String, Vec<String>, Vec<Text>)> {
        let resolved = play::resolve(&self.0, play, &self.0.scope(&play.inherited, &play.public_roles))?;
        Ok((resolved.name, resolved.patterns, resolved.hosts.into_iter().map(|host| self.0.host_name(host)).collect()))
    }

    pub(crate) async fn apply(&self, playbooks: &[Playbook]) -> Result<RunOutcome> {
        let outcome = self.run_playbooks(playbooks).await;
        self.close().await;
        outcome
    }

    /// Closes every connection gracefully.
    pub(crate) async fn close(&self) {
        self.0.run_context.close().await;
    }

    pub(crate) fn gate(&self) -> &ChangeGate {
        &self.0.run_context.gate
    }

    pub(crate) fn shared_gate(&self) -> Arc<ChangeGate> {
        self.0.run_context.gate.clone()
    }

    pub(crate) fn python(&self) -> &PythonWorker {
        self.0.templar.python()
    }

    async fn run_playbooks(&self, playbooks: &[Playbook]) -> Result<RunOutcome> {
        super::validate::check_before_run(&self.0, playbooks)?;
        // Taking all hosts at once keeps two runs from each waiting for what the other has.
        self.gate().acquire_lock(|| self.expected_hosts(playbooks)).await?;
        for playbook in playbooks {
            self.0.reporter.report(Event::PlaybookStarted(playbook));
            for play in &playbook.plays {
                if play::run(&self.0, play).await? == AfterPlay::StopRun {
                    break;
                }
            }
            self.0.write_retry_file(playbook);
            self.report_recap();
            if self.outcome() != RunOutcome::Succeeded || self.0.is_shutting_down() {
                break;
            }
        }
        if let Some(name) = self.0.options.start_at_task.as_ref().filter(|_| *self.0.is_awaiting_start_task.lock()) {
            let message = format!("no task matches `--start-at-task {name}`, which does not search inside includes");
            self.0.controller.warn(message, None);
        }
        Ok(self.outcome())
    }

    /// The hosts that the plays select before any task has run. A play whose hosts cannot be told yet may select any.
    fn expected_hosts(&self, playbooks: &[Playbook]) -> BTreeSet<String> {
        let run = &self.0;
        let select = |play: &Play| {
            let written = play.fields.get("hosts").filter(|written| !written.needs_rendering())?;
            let patterns =
                written.as_items().iter().flat_map(Value::as_items).map(Value::to_string).collect::<Vec<_>>();
            run.inventory.read().select_if_known(&patterns)
        };
        let plays = playbooks.iter().flat_map(|playbook| &playbook.plays);
        let hosts: HashSet<_> =
            plays.flat_map(|play| select(play).unwrap_or_else(|| run.inventory.read().hosts())).collect();
        let allowed = run.limit_hosts().ok().flatten();
        let selected = hosts.into_iter().filter(|host| run.is_selectable(*host, allowed.as_ref()));
        selected.map(|host| run.host_name(host).to_string()).collect()
    }

    /// Reports the play recap, with the counts so far.
    pub(crate) fn report_recap(&self) {
        let counted = |(host, stats): (HostId, HostStats)| {
            (stats != HostStats::default()).then(|| (self.0.host_name(host), stats))
        };
        let stats: Vec<_> = self.0.hosts.read().iter().map(|(host, state)| (host, state.stats)).collect();
        let hosts: BTreeMap<_, _> = stats.into_iter().filter_map(counted).collect();
        self.0.reporter.report(Event::Recap {
            hosts: &hosts,
            custom: &self.0.custom_stats.lock(),
            is_stopped: self.0.is_shutting_down(),
        });
    }

    fn outcome(&self) -> RunOutcome {
        let hosts = self.0.hosts.read();
        if hosts.iter().any(|(_, host)| host.is_unreachable) {
            RunOutcome::HostsUnreachable
        } else if hosts.iter().any(|(_, host)| host.has_failed) {
            RunOutcome::HostsFailed
        } else {
            RunOutcome::Succeeded
        }
    }
}

impl RunState {
    pub(super) fn is_shutting_down(&self) -> bool {
        self.run_context.gate.shutdown().is_requested()
    }

    /// From now on, uses the `group_vars` and `host_vars` in this playbook directory.
    pub(super) fn enter_playbook_directory(&self, directory: &Path) -> Result<()> {
        self.inventory.write().set_playbook_directory(directory)?;
        *self.playbook_directory.write() = directory.into();
        Ok(())
    }

    pub(super) fn host_name(&self, host: HostId) -> Text {
        self.inventory.read().name(host).clone()
    }

    /// The hosts that `--limit` allows, if it is given. Plays can add hosts, so each play evaluates the limit again.
    pub(super) fn limit_hosts(&self) -> Result<Option<HashSet<HostId>>> {
        let select = |limit| Ok(self.inventory.read().select_limit(limit)?.into_iter().collect());
        self.options.limit.as_deref().map(select).transpose()
    }

    /// Whether `--limit` and `--shard` leave the host in the run. `allowed` comes from [`Self::limit_hosts`].
    pub(super) fn is_selectable(&self, host: HostId, allowed: Option<&HashSet<HostId>>) -> bool {
        allowed.is_none_or(|allowed| allowed.contains(&host)) && !self.other_shard_hosts.contains(&self.host_name(host))
    }

    /// The contents of the play's `vars_files` whose names can be rendered without a host.
    pub(super) fn vars_files(self: &Arc<Self>, play: &Play) -> Result<Arc<[Arc<Map>]>> {
        let play_state = Arc::new(PlayState::new(self, play.public_roles.clone(), Map::new()));
        Ok(TaskVariables::new(self, play_state, play.inherited.clone(), None).with_vars_files()?.vars_files)
    }
}

impl ScopeProvider for Arc<RunState> {
    fn scope(&self, inherited: &InheritedContext, public_roles: &[Arc<Role>]) -> Scope {
        let play_state = Arc::new(PlayState::new(self, public_roles.to_vec(), Map::new()));
        let variables = TaskVariables::new(self, play_state, Arc::new(inherited.clone()), None);
        // An error in a `vars_files` entry is ignored here, because it is reported when the play starts.
        variables.clone().with_vars_files().unwrap_or(variables).into_scope()
    }
}
