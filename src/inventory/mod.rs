//! The inventory: hosts, groups and their variables.

mod address;
mod constructed;
mod directory;
mod export;
mod format;
mod graph;
mod ini;
mod kubeconfig;
mod layers;
mod literal;
mod options;
mod pattern;
mod python;
mod script;
mod sops;
mod sources;
mod terraform;
mod variable_files;
mod vars_plugins;
mod yaml_source;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use parking_lot::Mutex;

pub(crate) use self::address::split_port;
use self::constructed::RuleContext;
pub use self::export::{InventoryExport, VariablePlacement};
use self::graph::{ALL, GroupId, IMPLICIT_LOCALHOST, InventoryGraph};
pub(crate) use self::kubeconfig::{KUBE_CONTEXT, KUBECONFIG};
pub(crate) use self::layers::VariableLayers;
use self::layers::{LayerSource, VariableSources};
use self::sources::CacheUse;
use self::variable_files::VariableFiles;
use self::vars_plugins::Stage;
use crate::controller::is_missing_key;
use crate::controller::{Controller, config};
use crate::template::Templar;
use crate::value::{Error, ErrorKind, Map, Result, Text, Value};

/// A host's index in its inventory. Ids are dense, and stay valid when hosts are added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct HostId(pub usize);

/// The hosts and groups of all inventory sources.
pub struct Inventory {
    sources: Vec<String>,
    graph: InventoryGraph,
    variables: VariableSources,
    inputs: PluginInputs,
    /// What `add_host` and `group_by` have added, to be applied again after a refresh.
    additions: Vec<RuntimeAddition>,
    /// Each host's variables, by [`HostId`], computed on first use.
    cached_layers: Vec<CachedLayers>,
    cached_groups: OnceLock<Value>,
}

/// What reading the inventory depends on besides its sources.
#[derive(Clone, Default)]
pub(crate) struct PluginInputs {
    /// For the option `use_extra_vars`, in order of increasing precedence.
    pub extra_vars: Vec<Arc<Map>>,
    pub cached_facts: Option<CachedFacts>,
    /// For a rollback, whose journal names its hosts. It must work during an outage that takes a plugin's server down too.
    pub passes_over_failures: bool,
}

/// Gives the facts that the fact cache holds for a host's name.
pub(crate) type CachedFacts = Arc<dyn Fn(&str) -> Result<Map> + Send + Sync>;

/// A host's variables, with the generation of the vars plugins that they are from.
type CachedLayers = Mutex<Option<(usize, Result<VariableLayers>)>>;

/// A change that a play made to the inventory: `Host` by `add_host`, and `Membership` by `group_by`.
#[derive(Clone)]
enum RuntimeAddition {
    Host { name: String, groups: Vec<String>, variables: Map },
    Membership { host: HostId, group: String, parents: Vec<String> },
}

impl Inventory {
    /// Reads files, directories, scripts and comma-separated host lists, in order. The implicit localhost always
    /// exists.
    pub fn load(sources: &[String], controller: &Arc<Controller>, templar: &Arc<Templar>) -> Result<Self> {
        Self::load_with(sources, PluginInputs::default(), controller, templar)
    }

    /// Like [`Inventory::load`], with the extra variables and the cached facts of a run.
    pub(crate) fn load_with(
        sources: &[String],
        inputs: PluginInputs,
        controller: &Arc<Controller>,
        templar: &Arc<Templar>,
    ) -> Result<Self> {
        let locate = |source: &String| {
            if format::is_host_list(source, controller) {
                source.clone()
            } else {
                controller.absolute(source).to_string_lossy().into_owned()
            }
        };
        let sources = sources.iter().filter(|source| !source.is_empty()).map(locate).collect();
        let cache = if controller.config.flag(config::FLUSH_CACHE) { CacheUse::Renew } else { CacheUse::Read };
        Self::read(sources, inputs, InventoryGraph::new(controller.clone()), templar, cache)
    }

    fn read(
        sources: Vec<String>,
        inputs: PluginInputs,
        mut graph: InventoryGraph,
        templar: &Arc<Templar>,
        cache: CacheUse,
    ) -> Result<Self> {
        let variables = VariableSources::new(&sources, &graph.controller, templar)?;
        sources::read(&mut graph, &sources, RuleContext { templar, variables: &variables, inputs: &inputs }, cache)?;
        variables.run_inventory_stage(&mut graph)?;
        Ok(Self {
            additions: Vec::new(),
            cached_layers: std::iter::repeat_with(Mutex::default).take(graph.host_count()).collect(),
            cached_groups: OnceLock::new(),
            sources,
            graph,
            variables,
            inputs,
        })
    }

    /// Reads the same sources again, past the inventory cache. Hosts keep their ids, and the additions of plays are kept.
    pub fn refresh(&mut self, templar: &Arc<Templar>) -> Result<()> {
        let graph = self.graph.empty_with_same_ids();
        let mut fresh = Self::read(self.sources.clone(), self.inputs.clone(), graph, templar, CacheUse::Renew)?;
        if let Some(files) = &self.variables.beside_playbook {
            fresh.set_playbook_directory(&files.directory)?;
        }
        for addition in &self.additions {
            match addition {
                RuntimeAddition::Host { name, groups, variables } => fresh.add_host(name, groups, variables)?,
                RuntimeAddition::Membership { host, .. } if !fresh.contains(*host) => false,
                RuntimeAddition::Membership { host, group, parents } => fresh.add_to_group(*host, group, parents)?,
            };
        }
        *self = fresh;
        Ok(())
    }

    fn contains(&self, host: HostId) -> bool {
        host == IMPLICIT_LOCALHOST || self.graph.host(host).is_listed
    }

    /// Uses the `group_vars` and `host_vars` in a playbook's directory, in place of those of the previous playbook.
    pub fn set_playbook_directory(&mut self, directory: &Path) -> Result<()> {
        let directory = self.graph.controller.absolute(directory);
        if self.variables.beside_playbook.as_ref().is_none_or(|files| files.directory != directory) {
            self.variables.beside_playbook = Some(VariableFiles::list(&directory)?);
            self.variables.plugins.set_playbook_directory(&directory);
            self.cached_layers.fill_with(Mutex::default);
        }
        Ok(())
    }

    /// Has each file in `group_vars` and `host_vars` read again when it is next needed.
    pub fn forget_variable_files(&mut self) {
        self.variables.files_mut().for_each(VariableFiles::forget_contents);
        self.cached_layers.fill_with(Mutex::default);
    }

    /// Returns the hosts that a pattern selects, in order. The setting `host_pattern_mismatch` decides what happens if
    /// a name matches nothing.
    pub fn select(&self, pattern: &str) -> Result<Vec<HostId>> {
        self.select_list(&[pattern])
    }

    /// Like [`Inventory::select`], for a list of patterns that are read as one.
    pub fn select_list(&self, patterns: &[impl AsRef<str>]) -> Result<Vec<HostId>> {
        let terms = patterns.iter().flat_map(|pattern| pattern::split_terms(pattern.as_ref())).collect_vec();
        if terms.is_empty() {
            return Err(Error::new("the host pattern is empty").hint("write `all` for every host"));
        }
        pattern::select(&self.graph, &terms)
    }

    /// Like [`Inventory::select_list`], but gives `None` and no warning if a name is not known yet, or for any error.
    pub fn select_if_known(&self, patterns: &[String]) -> Option<Vec<HostId>> {
        let terms = patterns.iter().flat_map(|pattern| pattern::split_terms(pattern)).collect_vec();
        pattern::select_with(&self.graph, &terms, |_, name| Err(Error::new(name))).ok()
    }

    /// Like [`Inventory::select`], but a name that matches nothing, or an empty pattern, is no mistake.
    pub fn select_existing(&self, pattern: &str) -> Result<Vec<HostId>> {
        let terms = pattern::split_terms(pattern);
        if terms.is_empty() { Ok(Vec::new()) } else { pattern::select_with(&self.graph, &terms, |_, _| Ok(())) }
    }

    /// Like [`Inventory::select`], for `--limit`, which may name a file as `@file`. An empty limit selects every host,
    /// and an empty file selects none.
    pub fn select_limit(&self, limit: &str) -> Result<Vec<HostId>> {
        let written = pattern::split_terms(limit);
        if written.is_empty() {
            return Ok(self.hosts().into_iter().chain([IMPLICIT_LOCALHOST]).unique().collect());
        }
        let mut lines = String::new();
        for term in written {
            let file = term.strip_prefix('@').map(|file| self.graph.controller.absolute(file));
            let source = file.map(|file| self.graph.controller.read_source(&file)).transpose()?;
            lines.extend([source.as_ref().map_or(term, |source| &source.text), "\n"]);
        }
        let terms = lines.lines().map(str::trim).filter(|term| !term.is_empty()).collect_vec();
        if terms.is_empty() { Ok(Vec::new()) } else { pattern::select(&self.graph, &terms) }
    }

    /// Every host that a source or a play has added. This excludes the implicit localhost.
    pub fn hosts(&self) -> Vec<HostId> {
        self.graph.listed().values().copied().collect()
    }

    /// Finds a host by name. `localhost`, `127.0.0.1` and `::1` find the implicit localhost if none of these names is
    /// listed.
    pub fn find(&self, name: &str) -> Option<HostId> {
        self.graph.listed().get(name).copied().or_else(|| self.graph.find_localhost(name))
    }

    /// Like [`Inventory::find`], without the implicit localhost.
    pub fn find_listed(&self, name: &str) -> Option<HostId> {
        self.graph.listed().get(name).copied()
    }

    pub fn is_member(&self, host: HostId, group: &str) -> bool {
        let group = self.graph.find_group(&self.graph.valid_group_name(&group.into()));
        group.is_some_and(|group| group == ALL || self.graph.groups_of(host).contains(&group))
    }

    /// A variable that a source or `add_host` has set on the host itself.
    pub fn own_variable(&self, host: HostId, name: &Value) -> Option<&Value> {
        self.graph.host(host).layers.iter().rev().find_map(|layer| layer.get(name))
    }

    pub fn name(&self, host: HostId) -> &Text {
        self.graph.host_name(host)
    }

    /// The host's variables as shared layers, from lowest to highest precedence. The last layer holds
    /// `inventory_hostname`, `inventory_hostname_short` and `group_names`. The first call reads the host's `group_vars`
    /// and `host_vars`.
    pub fn layers(&self, host: HostId) -> Result<VariableLayers> {
        let generation = self.variables.plugins.generation();
        let mut cached = self.cached_layers[host.0].lock();
        let gather = || {
            let parts = self.variables.of_host(&self.graph, host);
            (generation, self.variables.read(&self.graph, &parts, Some(Stage::Task)).map(Into::into))
        };
        let current = cached.take().filter(|(cached, _)| *cached == generation).unwrap_or_else(gather);
        cached.insert(current).1.clone()
    }

    /// Like [`Inventory::layers`], with the variables beside each of the `roots` in place of those beside the playbook.
    pub fn layers_under(&self, host: HostId, roots: &[PathBuf]) -> Result<VariableLayers> {
        let roots = roots.iter().map(|root| VariableFiles::list(&self.graph.controller.absolute(root)));
        let roots = roots.collect::<Result<Vec<_>>>()?;
        let is_beside_playbook =
            |files| self.variables.beside_playbook.as_ref().is_some_and(|playbook| std::ptr::eq(playbook, files));
        let parts = self.variables.of_host(&self.graph, host).into_iter().flat_map(|part| match part {
            LayerSource::Plugins(files, owner) if is_beside_playbook(files) => {
                roots.iter().map(|root| LayerSource::Plugins(root, owner.clone())).collect()
            }
            other => vec![other],
        });
        Ok(self.variables.read(&self.graph, &parts.collect_vec(), Some(Stage::Task))?.into())
    }

    /// Reads the variables of the hosts that are about to run a task, with one request to the vars plugins for all.
    pub fn load_variables(&self, hosts: &[HostId]) -> Result<()> {
        self.variables.plugins.expire_after_change();
        let generation = self.variables.plugins.generation();
        let is_loaded =
            |host: &HostId| matches!(&*self.cached_layers[host.0].lock(), Some((at, Ok(_))) if *at == generation);
        let hosts = hosts.iter().copied().filter(|host| !is_loaded(host)).collect_vec();
        if !hosts.is_empty() {
            let parts = hosts.iter().flat_map(|host| self.variables.of_host(&self.graph, *host));
            self.variables.prefetch(&self.graph, parts, Stage::Task)?;
        }
        hosts.into_iter().try_for_each(|host| self.layers(host).map(drop))
    }

    /// Records that a task has changed something, so that vars plugins are asked again before the next one.
    pub fn note_change(&self) {
        self.variables.plugins.note_change();
    }

    /// Fails if an enabled vars plugin cannot be loaded.
    pub fn check_vars_plugins(&self) -> Result<()> {
        self.variables.plugins.running_at(Stage::Task).map(drop)
    }

    /// Like [`Inventory::check_vars_plugins`], and also fails on a damaged SOPS file, unless another plugin is there to
    /// read it. This needs no password and no key.
    pub fn check_variable_sources(&self) -> Result<()> {
        let plugins =
            [self.variables.plugins.running_at(Stage::Task)?, self.variables.plugins.running_at(Stage::Inventory)?];
        if plugins
            .iter()
            .flat_map(|plugins| plugins.iter())
            .any(|plugin| !matches!(plugin, vars_plugins::VarsPlugin::HostGroupVars))
        {
            return Ok(());
        }
        let errors = self.hosts().into_iter().filter_map(|host| self.layers(host).err());
        // Asking for a key that is missing may be slow, so it is not repeated for each host.
        let mut errors = errors.take_while(|error| !is_missing_key(error));
        // A file that cannot be read, as without its vault password, stops only a run that uses it.
        errors.find(|error| error.kind != ErrorKind::Syntax).map_or(Ok(()), Err)
    }

    /// The variables of the group `all`, for a host that is not in the inventory.
    pub fn all_group_layers(&self) -> Result<VariableLayers> {
        Ok(self.variables.read(&self.graph, &self.variables.of_groups(&self.graph, &[]), Some(Stage::Task))?.into())
    }

    /// The `groups` variable. It is cached until the inventory changes.
    pub fn groups(&self) -> Value {
        self.cached_groups.get_or_init(|| self.graph.to_value()).clone()
    }

    /// Why a source is missing, if [`PluginInputs::passes_over_failures`] has let the inventory be read without it.
    pub(crate) fn failure(&self) -> Option<&Error> {
        self.graph.failure.as_ref()
    }

    /// The sources, as absolute paths where they are files.
    pub fn sources(&self) -> &[String] {
        &self.sources
    }

    /// Implements the `add_host` module. `name` may end in `:port`. Returns whether anything changed.
    pub fn add_host(&mut self, name: &str, groups: &[String], variables: &Map) -> Result<bool> {
        let addition = RuntimeAddition::Host { name: name.into(), groups: groups.into(), variables: variables.clone() };
        let (name, port) = address::split_port(name);
        if name.is_empty() {
            return Err(Error::new("a host needs a name"));
        }
        let mut changed = !self.graph.listed().contains_key(name);
        let host = self.graph.add_host(&name.into(), None);
        if changed {
            self.graph.add_to_group(ALL, host);
            self.cached_layers.resize_with(self.graph.host_count(), Mutex::default);
            self.variables.files_mut().for_each(|files| files.hosts.rescan_for(name, &self.graph.controller));
        }
        let mut variables = variables.clone();
        variables.extend(port.map(|port| ("ansible_ssh_port".into(), port.into())));
        let layers = &self.graph.host(host).layers;
        variables.retain(|name, value| layers.iter().rev().find_map(|layer| layer.get(name)) != Some(value));
        changed |= !variables.is_empty();
        self.graph.add_host_variables(host, &variables.into());
        for group in groups.iter().map(|group| group.trim()).filter(|group| !group.is_empty()) {
            let group = self.add_group(group);
            self.graph.ensure_parent(group);
            changed |= self.graph.add_to_group(group, host);
        }
        Ok(self.record_addition(addition, host, changed))
    }

    /// Implements the `group_by` module. Returns whether anything changed.
    pub fn add_to_group(&mut self, host: HostId, group: &str, parents: &[String]) -> Result<bool> {
        let addition = RuntimeAddition::Membership { host, group: group.into(), parents: parents.into() };
        if group.is_empty() || parents.iter().any(String::is_empty) {
            return Err(Error::new("a group needs a name"));
        }
        let group = self.add_group(&group.replace(' ', "-"));
        let mut changed = false;
        for parent in parents {
            let parent = self.add_group(&parent.replace(' ', "-"));
            let is_new = self.graph.add_child_group(parent, group)?;
            self.graph.ensure_parent(parent);
            if is_new && !self.graph.is_group_empty(group) {
                self.cached_layers.fill_with(Mutex::default);
            }
            changed |= is_new;
        }
        self.graph.ensure_parent(group);
        changed |= self.graph.add_to_group(group, host);
        Ok(self.record_addition(addition, host, changed))
    }

    /// The hosts that `add_host` or `group_by` has named.
    pub fn hosts_with_additions(&self) -> impl Iterator<Item = HostId> {
        self.additions.iter().filter_map(|addition| self.host_of(addition))
    }

    /// The variables that `add_host` has given a host, if it has named the host at all, and the groups that `add_host`
    /// and `group_by` have put it in, each with its parents.
    pub fn additions_to(&self, host: HostId) -> (Option<Map>, BTreeMap<String, Vec<String>>) {
        let (mut all_variables, mut all_groups) = (None::<Map>, BTreeMap::<_, Vec<_>>::new());
        for addition in self.additions.iter().filter(|addition| self.host_of(addition) == Some(host)) {
            match addition {
                RuntimeAddition::Host { name, groups, variables } => {
                    let all_variables = all_variables.get_or_insert_default();
                    all_variables.overlay(variables);
                    all_variables
                        .extend(address::split_port(name).1.map(|port| ("ansible_ssh_port".into(), port.into())));
                    for group in groups.iter().map(|group| group.trim()).filter(|group| !group.is_empty()) {
                        all_groups.entry(group.to_owned()).or_default();
                    }
                }
                RuntimeAddition::Membership { group, parents, .. } => {
                    all_groups.insert(group.clone(), parents.clone());
                }
            }
        }
        (all_variables, all_groups)
    }

    fn host_of(&self, addition: &RuntimeAddition) -> Option<HostId> {
        match addition {
            RuntimeAddition::Host { name, .. } => self.find(address::split_port(name).0),
            RuntimeAddition::Membership { host, .. } => Some(*host),
        }
    }

    fn add_group(&mut self, name: &str) -> GroupId {
        let valid = self.graph.valid_group_name(&name.into());
        self.graph.find_group(&valid).unwrap_or_else(|| {
            self.variables.files_mut().for_each(|files| files.groups.rescan_for(&valid, &self.graph.controller));
            self.graph.add_group(&name.into())
        })
    }

    /// Records an addition for the next refresh. If it changed anything, this also updates `ungrouped` and clears the
    /// affected caches. Returns `changed`.
    fn record_addition(&mut self, addition: RuntimeAddition, host: HostId, changed: bool) -> bool {
        self.additions.push(addition);
        if changed {
            self.graph.update_ungrouped(host);
            self.cached_layers[host.0] = Mutex::default();
            self.cached_groups.take();
        }
        changed
    }
}

/// Reports an error, with its hints, as a warning that does not stop the run.
fn warn_about(controller: &Controller, error: &Error) {
    controller.warn([&error.message].into_iter().chain(&error.hints).join("; "), error.location.as_ref());
}

#[cfg(test)]
mod tests;
