//! A host's variables in their order of precedence: those of the inventory sources, and those of the vars plugins.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;

use super::graph::{ALL, GroupId, IMPLICIT_LOCALHOST, InventoryGraph};
use super::variable_files::VariableFiles;
use super::vars_plugins::{Owner, Stage, VarsPlugin, VarsPlugins};
use super::{HostId, format, sops};
use crate::controller::{Controller, config};
use crate::map;
use crate::template::Templar;
use crate::value::sops::is_encrypted;
use crate::value::{Error, Map, Result, Value};

/// Sets of variables, from lowest to highest precedence.
pub(crate) type VariableLayers = Arc<[Arc<Map>]>;

#[derive(Clone, Copy)]
enum GroupKind {
    All,
    Others,
}

/// Where a host or a group gets variables from.
#[derive(Clone, Copy)]
enum Origin {
    Sources,
    PluginsBesideSources,
    PluginsBesidePlaybook,
}

/// The entries of the setting `precedence`.
const PRECEDENCE_ENTRIES: [(&str, (GroupKind, Origin)); 6] = [
    ("all_inventory", (GroupKind::All, Origin::Sources)),
    ("groups_inventory", (GroupKind::Others, Origin::Sources)),
    ("all_plugins_inventory", (GroupKind::All, Origin::PluginsBesideSources)),
    ("all_plugins_play", (GroupKind::All, Origin::PluginsBesidePlaybook)),
    ("groups_plugins_inventory", (GroupKind::Others, Origin::PluginsBesideSources)),
    ("groups_plugins_play", (GroupKind::Others, Origin::PluginsBesidePlaybook)),
];

/// One part of the variables of a host or a group.
pub(super) enum LayerSource<'a> {
    Given(Vec<Arc<Map>>),
    /// What the vars plugins give the owner for this directory.
    Plugins(&'a VariableFiles, Owner),
}

/// The vars plugins, and the directories that they are asked about.
pub(super) struct VariableSources {
    precedence: Vec<(GroupKind, Origin)>,
    beside_sources: Vec<VariableFiles>,
    pub beside_playbook: Option<VariableFiles>,
    pub plugins: VarsPlugins,
}

impl VariableSources {
    pub(super) fn new(sources: &[String], controller: &Arc<Controller>, templar: &Arc<Templar>) -> Result<Self> {
        let find_entry = |name: &str| {
            let entry = PRECEDENCE_ENTRIES.iter().find(|(known, _)| *known == name).map(|(_, entry)| *entry);
            let known = PRECEDENCE_ENTRIES.map(|(known, _)| known);
            entry.ok_or_else(|| Error::new(format!("`precedence` cannot list `{name}`")).suggest(name, known))
        };
        let paths = sources.iter().filter(|source| !format::is_host_list(source, controller)).map(Path::new);
        let directories = paths.filter_map(|path| if path.is_dir() { Some(path) } else { path.parent() });
        Ok(Self {
            precedence: controller.config.list(config::VARIABLE_PRECEDENCE).map(find_entry).collect::<Result<_>>()?,
            beside_sources: directories.map(VariableFiles::list).collect::<Result<_>>()?,
            beside_playbook: None,
            plugins: VarsPlugins::new(controller, templar),
        })
    }

    pub(super) fn files_mut(&mut self) -> impl Iterator<Item = &mut VariableFiles> {
        self.beside_sources.iter_mut().chain(&mut self.beside_playbook)
    }

    /// The parts of all of a host's variables, from lowest to highest precedence.
    pub(super) fn of_host(&self, graph: &InventoryGraph, host: HostId) -> Vec<LayerSource<'_>> {
        let name = graph.host_name(host);
        let groups = graph.groups_of(host);
        let mut parts = self.of_groups(graph, &groups);
        if host == IMPLICIT_LOCALHOST && !graph.host(host).is_listed {
            parts.push(LayerSource::Given(vec![local_connection(&graph.controller).into()]));
        }
        parts.extend(self.of_owner(graph.host(host).layers.clone(), &Owner::Host(name.clone())));
        let short_name = name.split('.').next().filter(|_| name.parse::<IpAddr>().is_err()).unwrap_or(name);
        parts.push(LayerSource::Given(vec![Arc::new(map! {
            "inventory_hostname" => name,
            "inventory_hostname_short" => short_name,
            "group_names" => groups.iter().map(|group| graph.group_name(*group)).sorted().collect::<Value>(),
        })]));
        parts
    }

    /// The parts of the variables of `all` and of these groups.
    pub(super) fn of_groups(&self, graph: &InventoryGraph, others: &[GroupId]) -> Vec<LayerSource<'_>> {
        let mut parts = Vec::new();
        for (kind, origin) in &self.precedence {
            let groups = match kind {
                GroupKind::All => &[ALL][..],
                GroupKind::Others if others.is_empty() => continue,
                GroupKind::Others => others,
            };
            let directories = match origin {
                Origin::Sources => {
                    let layers = groups.iter().flat_map(|group| &graph.group(*group).layers);
                    parts.push(LayerSource::Given(layers.cloned().collect()));
                    continue;
                }
                Origin::PluginsBesideSources => &self.beside_sources[..],
                Origin::PluginsBesidePlaybook => self.beside_playbook.as_slice(),
            };
            let owner = Owner::Groups(groups.iter().map(|group| graph.group_name(*group).clone()).collect());
            parts.extend(directories.iter().map(|files| LayerSource::Plugins(files, owner.clone())));
        }
        parts
    }

    /// The parts of the variables that one host or group has itself. `given` are those from the inventory sources.
    pub(super) fn of_owner(&self, given: Vec<Arc<Map>>, owner: &Owner) -> Vec<LayerSource<'_>> {
        let directories = self.beside_sources.iter().chain(&self.beside_playbook);
        let plugins = directories.map(|files| LayerSource::Plugins(files, owner.clone()));
        std::iter::once(LayerSource::Given(given)).chain(plugins).collect()
    }

    /// Has Python's vars plugins answer for all these parts in one request.
    pub(super) fn prefetch<'a>(
        &'a self,
        graph: &InventoryGraph,
        parts: impl Iterator<Item = LayerSource<'a>>,
        stage: Stage,
    ) -> Result<()> {
        let queries = parts.filter_map(|part| match part {
            LayerSource::Given(_) => None,
            LayerSource::Plugins(files, owner) => Some((files.directory.clone(), owner)),
        });
        self.plugins.fetch(graph, &self.plugins.running_at(stage)?, queries)
    }

    /// Reads the parts. Without a `stage`, no vars plugin runs. A directory that appears twice counts only at its later
    /// position.
    pub(super) fn read(
        &self,
        graph: &InventoryGraph,
        parts: &[LayerSource],
        stage: Option<Stage>,
    ) -> Result<Vec<Arc<Map>>> {
        let plugins = stage.map(|stage| self.plugins.running_at(stage)).transpose()?.unwrap_or_default();
        let mut last_positions = HashSet::new();
        let mut queries = HashSet::new();
        for (position, part) in parts.iter().enumerate().rev() {
            if let LayerSource::Plugins(files, owner) = part
                && queries.insert((&files.directory, owner))
            {
                last_positions.insert(position);
            }
        }
        let queries = parts.iter().filter_map(|part| match part {
            LayerSource::Given(_) => None,
            LayerSource::Plugins(files, owner) => Some((files.directory.clone(), owner.clone())),
        });
        self.plugins.fetch(graph, &plugins, queries)?;
        let mut layers = Vec::new();
        for (position, part) in parts.iter().enumerate() {
            match part {
                LayerSource::Given(given) => layers.extend_from_slice(given),
                LayerSource::Plugins(files, owner) if last_positions.contains(&position) => {
                    for plugin in plugins.iter() {
                        layers.extend(self.plugin_layers(graph, plugin, files, owner)?);
                    }
                }
                LayerSource::Plugins(..) => {}
            }
        }
        layers.retain(|layer| !layer.is_empty());
        Ok(layers)
    }

    fn plugin_layers(
        &self,
        graph: &InventoryGraph,
        plugin: &VarsPlugin,
        files: &VariableFiles,
        owner: &Owner,
    ) -> Result<Vec<Arc<Map>>> {
        let controller = &graph.controller;
        let directory = if matches!(owner, Owner::Host(_)) { &files.hosts } else { &files.groups };
        let is_sops_off = controller.config.flag(config::SOPS_VARS_DISABLED);
        let mut layers = Vec::new();
        match plugin {
            VarsPlugin::Python(name) => layers.push(self.plugins.variables(graph, name, &files.directory, owner)?),
            VarsPlugin::Sops => {
                for name in owner.names().iter().filter(|_| !is_sops_off) {
                    layers.extend(directory.sops_layers(name, controller)?);
                }
            }
            VarsPlugin::HostGroupVars => {
                let others = OnceCell::new();
                let clear_part = |stored: &Map| {
                    let others = others.get_or_init(|| self.layers_of_other_plugins(graph, files, owner));
                    others.as_ref().map(|others| sops::without_ciphertext(stored, others)).map_err(Error::clone)
                };
                for name in owner.names() {
                    for layer in directory.layers(name, controller)? {
                        if !is_encrypted(layer) {
                            layers.push(layer.clone());
                        } else if !is_sops_off {
                            layers.push(clear_part(layer)?.map_or_else(|| sops::decrypt(layer, controller), Ok)?);
                        }
                    }
                    // Were this file passed over for lack of its plugin, a role's defaults would take its place.
                    if let Some(file) = directory.own_sops_file(name, controller).filter(|_| !is_sops_off) {
                        let stored = Controller::to_mapping(controller.load(&file)?, &file)?;
                        if is_encrypted(&stored) && clear_part(&stored)?.is_none() {
                            layers.push(sops::decrypt(&stored, controller)?);
                        }
                    }
                }
            }
        }
        Ok(layers)
    }

    /// What the vars plugins beside `host_group_vars` give the owner, at whichever stage they run for the directory.
    fn layers_of_other_plugins(
        &self,
        graph: &InventoryGraph,
        files: &VariableFiles,
        owner: &Owner,
    ) -> Result<Vec<Arc<Map>>> {
        let mut plugins = self.plugins.running_at(Stage::Task)?.to_vec();
        if self.beside_sources.iter().any(|beside| beside.directory == files.directory) {
            plugins.extend_from_slice(&self.plugins.running_at(Stage::Inventory)?);
        }
        let others = plugins.iter().filter(|plugin| !matches!(plugin, VarsPlugin::HostGroupVars));
        others.map(|plugin| self.plugin_layers(graph, plugin, files, owner)).flatten_ok().collect()
    }

    /// Runs the vars plugins whose stage is `inventory`. Their variables rank with those that the sources give.
    pub(super) fn run_inventory_stage(&self, graph: &mut InventoryGraph) -> Result<()> {
        if self.plugins.running_at(Stage::Inventory)?.is_empty() {
            return Ok(());
        }
        let parts = |owner: &Owner| self.of_owner(Vec::new(), owner);
        let groups = graph.groups().map(|id| (id, Owner::Groups(vec![graph.group_name(id).clone()]))).collect_vec();
        let hosts = graph.listed().iter().map(|(name, id)| (*id, Owner::Host(name.clone()))).collect_vec();
        let owners = groups.iter().map(|(_, owner)| owner).chain(hosts.iter().map(|(_, owner)| owner));
        self.prefetch(graph, owners.flat_map(parts), Stage::Inventory)?;
        for (group, owner) in &groups {
            for layer in self.read(graph, &parts(owner), Some(Stage::Inventory))? {
                graph.add_group_variables(*group, layer)?;
            }
        }
        for (host, owner) in &hosts {
            for layer in self.read(graph, &parts(owner), Some(Stage::Inventory))? {
                graph.add_host_variables(*host, &layer);
            }
        }
        Ok(())
    }
}

/// Makes one mapping of the layers, as `hash_behaviour` says.
pub(super) fn combine(layers: &[Arc<Map>], controller: &Controller) -> Map {
    let mut variables = Map::new();
    for layer in layers {
        controller.config.combine(&mut variables, layer);
    }
    variables
}

fn local_connection(controller: &Controller) -> Map {
    let python = crate::python::controller_interpreter(controller);
    map! { "ansible_connection" => "local", "ansible_python_interpreter" => python.as_path() }
}
