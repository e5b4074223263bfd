//! Finds out which vars plugins run at each stage, and keeps what those in Python have answered.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexSet;
use itertools::Itertools;
use parking_lot::Mutex;

use super::graph::{GroupId, InventoryGraph};
use super::python::{self, PluginWorker};
use crate::controller::{Config, Controller, PluginSearch, PluginType, config};
use crate::map;
use crate::template::Templar;
use crate::text::names::strip_builtin_prefix;
use crate::value::{Error, Map, Result, Text, Value};

const HOST_GROUP_VARS: &str = "host_group_vars";
const SOPS: &str = "community.sops.sops";

/// When vars plugins are asked. `All` is for a view of the inventory outside a play.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Inventory,
    Task,
    All,
}

/// The names of the stages, in the order of [`Stage`].
const STAGE_NAMES: [&str; 3] = ["inventory", "task", "all"];

#[derive(Clone)]
pub(super) enum VarsPlugin {
    HostGroupVars,
    Sops,
    Python(Text),
}

impl VarsPlugin {
    /// Only the SOPS plugin of Python reads its files anew for every task.
    fn native(name: &str, config: &Config) -> Option<Self> {
        match strip_builtin_prefix(name) {
            HOST_GROUP_VARS => Some(Self::HostGroupVars),
            SOPS if config.flag(config::SOPS_VARS_CACHE) => Some(Self::Sops),
            _ => None,
        }
    }

    /// Whether a native plugin runs at the stage.
    fn runs_at(&self, stage: Stage, config: &Config) -> bool {
        let own = if matches!(self, Self::Sops) { config::SOPS_VARS_STAGE } else { config::HOST_GROUP_VARS_STAGE };
        match (config.text(own), config.text(config::RUN_VARS_PLUGINS)) {
            (Some("all"), _) => true,
            (Some("inventory"), _) => stage == Stage::Inventory,
            (Some(_), _) => stage == Stage::Task,
            (None, Some("start")) => stage != Stage::Task,
            (None, _) => stage != Stage::Inventory,
        }
    }

    pub(super) fn python_name(&self) -> Option<&Text> {
        match self {
            Self::HostGroupVars | Self::Sops => None,
            Self::Python(name) => Some(name),
        }
    }
}

/// Whose variables a plugin is asked for. As in Ansible, it gets all groups of a host at once.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Owner {
    Host(Text),
    Groups(Vec<Text>),
}

impl Owner {
    pub(super) fn names(&self) -> &[Text] {
        match self {
            Self::Host(name) => std::slice::from_ref(name),
            Self::Groups(names) => names,
        }
    }
}

pub(super) struct VarsPlugins {
    controller: Arc<Controller>,
    /// This is locked for every use of a host's variables, so it is apart from what is locked while Python works.
    found: Mutex<FoundPlugins>,
    state: Mutex<PluginState>,
}

#[derive(Default)]
struct FoundPlugins {
    search: PluginSearch,
    /// The plugins in the project and in the configured directories that may run.
    files: Vec<PathBuf>,
    /// Counts the times that the plugins' answers have gone out of date.
    generation: usize,
    has_task_changed_something: bool,
}

struct PluginState {
    worker: PluginWorker,
    /// The plugins that run, with the number of [`FoundPlugins::files`] that were known when they were loaded.
    loaded: Option<(usize, Result<LoadedPlugins>)>,
    /// The variables by plugin, directory and owner.
    answers: HashMap<(Text, PathBuf, Owner), Result<Arc<Map>>>,
    /// The number of layers and the groups that each host had when it was last described to Python.
    described: HashMap<Text, (usize, Vec<GroupId>)>,
    playbook_directory: PathBuf,
}

#[derive(Clone)]
struct LoadedPlugins {
    by_stage: [Arc<[VarsPlugin]>; 3],
    /// An enabled plugin that was not found.
    missing: Option<Text>,
}

impl VarsPlugins {
    pub(super) fn new(controller: &Arc<Controller>, templar: &Arc<Templar>) -> Self {
        let state = PluginState {
            worker: PluginWorker::new(controller, templar),
            loaded: None,
            answers: HashMap::new(),
            described: HashMap::new(),
            playbook_directory: controller.working_directory.clone(),
        };
        Self { controller: controller.clone(), found: Mutex::default(), state: state.into() }
    }

    /// A number that grows whenever the plugins may give other variables, such as when a role has brought another.
    pub(super) fn generation(&self) -> usize {
        let mut found = self.found.lock();
        for file in found.search.new_files(PluginType::VARS, &self.controller) {
            if may_run(&file, &self.controller) {
                found.files.push(file);
                found.generation += 1;
            }
        }
        found.generation
    }

    /// Plugins may resolve relative paths from the playbook's directory, so they are asked again after this.
    pub(super) fn set_playbook_directory(&mut self, directory: &Path) {
        let state = self.state.get_mut();
        state.playbook_directory = directory.to_owned();
        state.answers.clear();
    }

    pub(super) fn note_change(&self) {
        self.found.lock().has_task_changed_something = true;
    }

    /// Forgets the answers if a task has changed something since they were given, since a plugin may read just that.
    pub(super) fn expire_after_change(&self) {
        if std::mem::take(&mut self.found.lock().has_task_changed_something) {
            let is_asked_again = self.running_at(Stage::Task).is_ok_and(|plugins| has_python(&plugins));
            if is_asked_again {
                self.state.lock().answers.clear();
                self.found.lock().generation += 1;
            }
        }
    }

    /// The plugins that run at a stage, from lowest to highest precedence.
    pub(super) fn running_at(&self, stage: Stage) -> Result<Arc<[VarsPlugin]>> {
        self.generation();
        let files = self.found.lock().files.clone();
        let mut state = self.state.lock();
        let loaded = state.loaded.take().filter(|(count, _)| *count >= files.len());
        let loaded = loaded.unwrap_or_else(|| (files.len(), self.load(&mut state, &files)));
        let loaded = state.loaded.insert(loaded).1.as_ref().map_err(Error::clone)?;
        // The plugin may be in a role, and those are loaded after the inventory.
        if let Some(name) = loaded.missing.as_ref().filter(|_| stage != Stage::Inventory) {
            let error = Error::new(format!("`vars_plugins_enabled` lists `{name}`, but there is no such vars plugin"));
            return Err(error.suggest(name, [HOST_GROUP_VARS]).hint(if name.contains('.') {
                "install its collection with `runbook galaxy install`"
            } else {
                "put it in `vars_plugins` beside the playbook, or in a directory that the setting `vars_plugins` lists"
            }));
        }
        Ok(loaded.by_stage[stage as usize].clone())
    }

    fn load(&self, state: &mut PluginState, files: &[PathBuf]) -> Result<LoadedPlugins> {
        let config = &self.controller.config;
        let enabled = config.list(config::VARIABLE_PLUGINS_ENABLED).collect_vec();
        let others =
            enabled.iter().filter(|name| VarsPlugin::native(name, config).is_none()).map(|name| format!("`{name}`"));
        let others = others.chain(files.iter().map(|file| format!("`{}`", file.display()))).join(", ");
        if others.is_empty() {
            let native = || enabled.iter().filter_map(|name| VarsPlugin::native(name, config));
            let at = |stage| native().filter(|plugin| plugin.runs_at(stage, config)).collect();
            return Ok(LoadedPlugins { by_stage: [Stage::Inventory, Stage::Task, Stage::All].map(at), missing: None });
        }
        state.worker.disconnect();
        state.described.clear();
        let request = map! {
            "request" => "vars_plugins",
            "enabled" => enabled,
            "files" => files.iter().map(PathBuf::as_path).collect::<Value>(),
        };
        let reply =
            state.worker.call(request).map_err(|error| error.context(format!("the vars plugins ({others})")))?;
        let plugin = |name: &Value| match name.as_text() {
            Some(name) => VarsPlugin::native(name, config).unwrap_or_else(|| VarsPlugin::Python(name.clone())),
            None => VarsPlugin::HostGroupVars,
        };
        let at = |stage| reply.get(stage).and_then(Value::as_list).unwrap_or_default().iter().map(plugin).collect();
        Ok(LoadedPlugins {
            by_stage: STAGE_NAMES.map(at),
            missing: reply.get("missing").and_then(Value::as_text).cloned(),
        })
    }

    /// What one of Python's plugins gives the owner for a directory.
    pub(super) fn variables(
        &self,
        graph: &InventoryGraph,
        plugin: &Text,
        directory: &Path,
        owner: &Owner,
    ) -> Result<Arc<Map>> {
        let question = (plugin.clone(), directory.to_owned(), owner.clone());
        let mut state = self.state.lock();
        state.ask(graph, vec![question.clone()])?;
        state.answers.get(&question).cloned().unwrap_or_else(|| Err(Error::new("Python left out an answer")))
    }

    /// Asks those of the plugins that are in Python about each directory and owner, in one request. The error of a plugin
    /// is kept for whoever needs that answer.
    pub(super) fn fetch(
        &self,
        graph: &InventoryGraph,
        plugins: &[VarsPlugin],
        queries: impl Iterator<Item = (PathBuf, Owner)>,
    ) -> Result<()> {
        if !has_python(plugins) {
            return Ok(());
        }
        let questions = queries.unique().flat_map(|(directory, owner)| {
            let names = plugins.iter().filter_map(VarsPlugin::python_name);
            names.map(move |name| (name.clone(), directory.clone(), owner.clone()))
        });
        self.state.lock().ask(graph, questions.collect())
    }
}

impl PluginState {
    fn ask(&mut self, graph: &InventoryGraph, mut questions: Vec<(Text, PathBuf, Owner)>) -> Result<()> {
        questions.retain(|question| !self.answers.contains_key(question));
        if questions.is_empty() {
            return Ok(());
        }
        let describe = |(plugin, directory, owner): &(Text, PathBuf, Owner)| {
            map! {
                "plugin" => plugin,
                "directory" => directory.as_path(),
                if matches!(owner, Owner::Host(_)) { "hosts" } else { "groups" } => owner.names().iter().collect::<Value>(),
            }
        };
        let request = map! {
            "request" => "vars",
            "inventory" => self.undescribed_part(graph),
            "playbook_directory" => self.playbook_directory.as_path(),
            "questions" => questions.iter().map(describe).collect::<Value>(),
        };
        let reply = self.worker.call(request).map_err(|error| error.context("a vars plugin"))?;
        for (question, answer) in questions.into_iter().zip(reply.as_items()) {
            let variables = self.read_answer(answer, &graph.controller).map_err(|error| {
                let names = question.2.names().iter().map(|name| format!("`{name}`")).join(", ");
                error.context(format!("the vars plugin `{}` failed for {names}", question.0))
            });
            self.answers.insert(question, variables);
        }
        Ok(())
    }

    /// The part of the inventory that has changed since the last request, or null.
    fn undescribed_part(&mut self, graph: &InventoryGraph) -> Value {
        let mut hosts = IndexSet::new();
        for (name, id) in graph.listed() {
            let host = graph.host(*id);
            let is_known =
                |(layers, groups): &(usize, Vec<_>)| *layers == host.layers.len() && host.groups.iter().eq(groups);
            if !self.described.get(name).is_some_and(is_known) {
                self.described.insert(name.clone(), (host.layers.len(), host.groups.iter().copied().collect()));
                hosts.insert(*id);
            }
        }
        if hosts.is_empty() { Value::Null } else { python::snapshot(graph, &hosts) }
    }

    /// Reads a plugin's variables, and marks those that were decrypted as secrets.
    fn read_answer(&self, answer: &Value, controller: &Controller) -> Result<Arc<Map>> {
        if let Some(message) = answer.get("error") {
            return Err(Error::new(message.to_string()));
        }
        let Some(file) = answer.get("file").and_then(Value::as_str) else { return Ok(Arc::default()) };
        let variables = python::decode_variables(answer.get("vars"), &python::location_of(Path::new(file)));
        let is_decrypting_plugin = answer.get("decrypts").is_some_and(Value::is_truthy);
        let mark = |(name, value): (Value, Value)| {
            let is_secret = is_decrypting_plugin || is_from_a_vault(&name, &value, &self.worker.opened_vaults);
            let entry = Value::from(Map::from_iter([(name, value)]));
            if is_secret { controller.secrets.add_and_mark(entry) } else { entry }.into_map().unwrap_or_default()
        };
        Ok(Arc::new(variables.into_iter().flat_map(mark).collect()))
    }
}

pub(super) fn has_python(plugins: &[VarsPlugin]) -> bool {
    plugins.iter().any(|plugin| plugin.python_name().is_some())
}

/// Whether one of the vaults defines the variable, or holds some of its text.
fn is_from_a_vault(name: &Value, value: &Value, vaults: &[Value]) -> bool {
    let mut texts = HashSet::new();
    value.for_each_scalar(&mut |scalar| texts.extend(scalar.as_str()));
    vaults.iter().any(|vault| match vault {
        Value::Map(variables) => {
            variables.contains_key(name)
                || variables.values().filter_map(Value::as_str).any(|text| texts.contains(text))
        }
        other => other.as_str().is_some_and(|text| texts.contains(text) || texts.contains(text.trim())),
    })
}

/// Whether a file is a vars plugin that is enabled, or that may run without that. Telling it from the text keeps a
/// plugin that is not in use from starting Python.
fn may_run(file: &Path, controller: &Controller) -> bool {
    let Ok(code) = std::fs::read_to_string(file) else { return true };
    let requires_enabling = code.lines().any(|line| line.replace(' ', "").trim().starts_with("REQUIRES_ENABLED=True"));
    let is_enabled = |name| file.file_stem().is_some_and(|stem| stem == strip_builtin_prefix(name));
    code.contains("VarsModule")
        && (!requires_enabling || controller.config.list(config::VARIABLE_PLUGINS_ENABLED).any(is_enabled))
}
