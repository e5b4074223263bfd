//! Hosts, groups and their variables.

mod address;
mod constructed;
mod export;
mod folder;
mod graph;
mod ini;
mod kubeconfig;
mod layers;
mod literal;
mod options;
mod pattern;
mod script;
mod sources;
mod terraform;
mod tree;

use std::path::Path;
use std::sync::{Arc, OnceLock};

use itertools::Itertools;

pub use self::export::{Export, Placement};
use self::graph::{ALL, Graph, GroupId, IMPLICIT_LOCALHOST};
pub use self::kubeconfig::{KUBE_CONTEXT, KUBECONFIG};
pub use self::layers::Layers;
use self::layers::VariableFiles;
use crate::controller::Controller;
use crate::template::Templar;
use crate::value::{Error, Map, Result, Text, Value};

/// A host's number in its inventory. Numbers are dense, and stay valid when hosts are added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct HostId(pub usize);

/// A clone costs time in proportion to the number of hosts.
#[derive(Clone)]
pub struct Inventory {
    sources: Vec<String>,
    graph: Graph,
    beside_sources: Vec<VariableFiles>,
    beside_playbook: Option<VariableFiles>,
    /// What plays added, to be added again after a refresh.
    additions: Vec<Addition>,
    known_layers: Vec<OnceLock<Result<Layers>>>,
    known_groups: OnceLock<Value>,
}

#[derive(Clone)]
enum Addition {
    Host { name: String, groups: Vec<String>, variables: Map },
    Membership { host: HostId, group: String, parents: Vec<String> },
}

impl Inventory {
    /// Reads files, folders, scripts and comma lists, in order. The implicit localhost is always there.
    pub fn load(sources: &[String], controller: &Arc<Controller>, templar: &Arc<Templar>) -> Result<Self> {
        let locate = |source: &String| match sources::is_host_list(source, controller) {
            true => source.clone(),
            false => controller.absolute(source).to_string_lossy().into_owned(),
        };
        let sources = sources.iter().filter(|source| !source.is_empty()).map(locate).collect();
        Self::read(sources, Graph::new(controller.clone()), templar)
    }

    fn read(sources: Vec<String>, mut graph: Graph, templar: &Arc<Templar>) -> Result<Self> {
        Ok(Self {
            beside_sources: sources::read(&mut graph, &sources, templar)?,
            beside_playbook: None,
            additions: Vec::new(),
            known_layers: vec![OnceLock::new(); graph.host_count()],
            known_groups: OnceLock::new(),
            sources,
            graph,
        })
    }

    /// Reads the same sources again. Hosts keep their numbers, and what plays added stays.
    pub fn refresh(&mut self, templar: &Arc<Templar>) -> Result<()> {
        let mut fresh = Self::read(self.sources.clone(), self.graph.emptied(), templar)?;
        if let Some(files) = &self.beside_playbook {
            fresh.use_playbook_folder(&files.beside)?;
        }
        for addition in &self.additions {
            match addition {
                Addition::Host { name, groups, variables } => fresh.add_host(name, groups, variables)?,
                Addition::Membership { host, .. } if !fresh.has(*host) => false,
                Addition::Membership { host, group, parents } => fresh.add_to_group(*host, group, parents)?,
            };
        }
        *self = fresh;
        Ok(())
    }

    fn has(&self, host: HostId) -> bool {
        host == IMPLICIT_LOCALHOST || self.graph.host(host).is_listed
    }

    /// Reads the `group_vars` and `host_vars` beside a playbook, in place of those of the one before.
    pub fn use_playbook_folder(&mut self, folder: &Path) -> Result<()> {
        let folder = self.graph.controller.absolute(folder);
        if self.beside_playbook.as_ref().is_none_or(|files| files.beside != folder) {
            self.beside_playbook = Some(VariableFiles::list(&folder)?);
            self.known_layers.fill(OnceLock::new());
        }
        Ok(())
    }

    /// The hosts that a pattern selects, in order. A name that matches nothing gets `host_pattern_mismatch`.
    pub fn select(&self, pattern: &str) -> Result<Vec<HostId>> {
        self.select_list(&[pattern])
    }

    /// As [`Inventory::select`], for a list of patterns that are read as one.
    pub fn select_list(&self, patterns: &[impl AsRef<str>]) -> Result<Vec<HostId>> {
        let terms = patterns.iter().flat_map(|pattern| pattern::terms(pattern.as_ref())).collect_vec();
        if terms.is_empty() {
            return Err(Error::new("the host pattern is empty").hint("write `all` for every host"));
        }
        pattern::select(&self.graph, &terms)
    }

    /// As [`Inventory::select`], for `--limit`, which may name `@file`. An empty limit leaves every host in,
    /// and an empty file none.
    pub fn select_limit(&self, limit: &str) -> Result<Vec<HostId>> {
        let written = pattern::terms(limit);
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

    /// Every listed host, which leaves the implicit localhost out.
    pub fn hosts(&self) -> Vec<HostId> {
        self.graph.listed().values().copied().collect()
    }

    /// The host of that name. `localhost`, `127.0.0.1` and `::1` find the implicit one if none is listed.
    pub fn find(&self, name: &str) -> Option<HostId> {
        self.graph.listed().get(name).copied().or_else(|| self.graph.local(name))
    }

    pub fn name(&self, host: HostId) -> &Text {
        self.graph.host_name(host)
    }

    /// The host's variables as shared layers, the weakest first. The last holds `inventory_hostname`,
    /// `inventory_hostname_short` and `group_names`. The first call reads its `group_vars` and `host_vars`.
    pub fn layers(&self, host: HostId) -> Result<Layers> {
        let gather = || layers::of_host(&self.graph, host, &self.beside_sources, self.beside_playbook.as_ref());
        self.known_layers[host.0].get_or_init(gather).clone()
    }

    /// The variables of the group `all`, for a host that is not in the inventory.
    pub fn common_layers(&self) -> Result<Layers> {
        layers::of_all(&self.graph, &self.beside_sources, self.beside_playbook.as_ref())
    }

    /// The `groups` variable. Cheap after the first call.
    pub fn groups(&self) -> Value {
        self.known_groups.get_or_init(|| self.graph.to_value()).clone()
    }

    /// The sources, as absolute paths where they are files.
    pub fn sources(&self) -> &[String] {
        &self.sources
    }

    /// What `add_host` does; `name` may end in `:port`. Returns whether anything changed.
    pub fn add_host(&mut self, name: &str, groups: &[String], variables: &Map) -> Result<bool> {
        let addition = Addition::Host { name: name.into(), groups: groups.into(), variables: variables.clone() };
        let (name, port) = address::split_port(name);
        if name.is_empty() {
            return Err(Error::new("a host needs a name"));
        }
        let mut changed = !self.graph.listed().contains_key(name);
        let host = self.graph.add_host(&name.into(), None);
        if changed {
            self.graph.join(ALL, host);
            self.known_layers.resize(self.graph.host_count(), OnceLock::new());
            self.files_mut().for_each(|files| files.hosts.look_again(name));
        }
        let mut variables = variables.clone();
        variables.extend(port.map(|port| ("ansible_ssh_port".into(), port.into())));
        let layers = &self.graph.host(host).layers;
        variables.retain(|name, value| layers.iter().rev().find_map(|layer| layer.get(name)) != Some(value));
        changed |= !variables.is_empty();
        self.graph.give_host(host, &variables.into());
        for group in groups.iter().map(|group| group.trim()).filter(|group| !group.is_empty()) {
            let group = self.add_group(group);
            self.graph.settle_group(group);
            changed |= self.graph.join(group, host);
        }
        Ok(self.conclude(addition, host, changed))
    }

    /// What `group_by` does. Returns whether anything changed.
    pub fn add_to_group(&mut self, host: HostId, group: &str, parents: &[String]) -> Result<bool> {
        let addition = Addition::Membership { host, group: group.into(), parents: parents.into() };
        if group.is_empty() || parents.iter().any(String::is_empty) {
            return Err(Error::new("a group needs a name"));
        }
        let group = self.add_group(&group.replace(' ', "-"));
        let mut changed = false;
        for parent in parents {
            let parent = self.add_group(&parent.replace(' ', "-"));
            let is_new = self.graph.nest(parent, group)?;
            self.graph.settle_group(parent);
            if is_new && !self.graph.is_empty(group) {
                self.known_layers.fill(OnceLock::new());
            }
            changed |= is_new;
        }
        self.graph.settle_group(group);
        changed |= self.graph.join(group, host);
        Ok(self.conclude(addition, host, changed))
    }

    fn add_group(&mut self, name: &str) -> GroupId {
        self.graph.find_group(name).unwrap_or_else(|| {
            self.files_mut().for_each(|files| files.groups.look_again(name));
            self.graph.add_group(&name.into())
        })
    }

    fn files_mut(&mut self) -> impl Iterator<Item = &mut VariableFiles> {
        self.beside_sources.iter_mut().chain(&mut self.beside_playbook)
    }

    fn conclude(&mut self, addition: Addition, host: HostId, changed: bool) -> bool {
        self.additions.push(addition);
        if changed {
            self.graph.settle_host(host);
            self.known_layers[host.0].take();
            self.known_groups.take();
        }
        changed
    }
}

/// Reports an error that does not stop the run.
fn warn(controller: &Controller, error: &Error) {
    controller.warn([&error.message].into_iter().chain(&error.hints).join("; "), error.location.as_ref());
}

#[cfg(test)]
mod tests;
