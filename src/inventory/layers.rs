//! A host's variables in their order of precedence, with the files of `group_vars` and `host_vars`.

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use itertools::Itertools;

use super::HostId;
use super::directory::{self, YAML_EXTENSIONS};
use super::graph::{ALL, GroupId, IMPLICIT_LOCALHOST, InventoryGraph};
use crate::controller::Controller;
use crate::map;
use crate::value::{ErrorKind, Map, Result, Value};

/// Sets of variables, from lowest to highest precedence.
pub(crate) type VariableLayers = Arc<[Arc<Map>]>;

/// Collects a host's variables. `inventory` holds the variable files beside each source, and `playbook` those beside
/// the playbook.
pub(super) fn host_layers(
    graph: &InventoryGraph,
    host: HostId,
    inventory: &[VariableFiles],
    playbook: Option<&VariableFiles>,
) -> Result<VariableLayers> {
    let name = graph.host_name(host);
    let groups = graph.groups_of(host);
    let files = in_precedence_order(inventory, playbook);
    let mut layers = group_layers(graph, &groups, &files)?;
    if host == IMPLICIT_LOCALHOST && !graph.host(host).is_listed {
        layers.push(local_connection(&graph.controller).into());
    }
    layers.extend_from_slice(&graph.host(host).layers);
    for files in &files {
        layers.extend_from_slice(files.hosts.layers(name, &graph.controller)?);
    }
    let short_name = name.split('.').next().filter(|_| name.parse::<IpAddr>().is_err()).unwrap_or(name);
    layers.push(Arc::new(map! {
        "inventory_hostname" => name,
        "inventory_hostname_short" => short_name,
        "group_names" => groups.iter().map(|group| graph.group_name(*group)).sorted().collect::<Value>(),
    }));
    Ok(layers.into())
}

pub(super) fn all_group_layers(
    graph: &InventoryGraph,
    inventory: &[VariableFiles],
    playbook: Option<&VariableFiles>,
) -> Result<VariableLayers> {
    Ok(group_layers(graph, &[], &in_precedence_order(inventory, playbook))?.into())
}

/// Orders the variable files from lowest to highest precedence. A directory that appears twice counts only at its later
/// position.
pub(super) fn in_precedence_order<'a>(
    inventory: &'a [VariableFiles],
    playbook: Option<&'a VariableFiles>,
) -> Vec<&'a VariableFiles> {
    let mut files = inventory.iter().chain(playbook).rev().unique_by(|files| &files.directory).collect_vec();
    files.reverse();
    files
}

fn group_layers(graph: &InventoryGraph, groups: &[GroupId], files: &[&VariableFiles]) -> Result<Vec<Arc<Map>>> {
    let mut layers = [ALL].iter().chain(groups).flat_map(|group| &graph.group(*group).layers).cloned().collect_vec();
    for groups in [&[ALL], groups] {
        for (files, group) in files.iter().cartesian_product(groups) {
            layers.extend_from_slice(files.groups.layers(graph.group_name(*group), &graph.controller)?);
        }
    }
    Ok(layers)
}

fn local_connection(controller: &Controller) -> Map {
    let python = crate::python::controller_interpreter(controller);
    map! { "ansible_connection" => "local", "ansible_python_interpreter" => python.as_path() }
}

/// The `group_vars` and `host_vars` in one directory.
#[derive(Clone)]
pub(super) struct VariableFiles {
    pub directory: PathBuf,
    pub groups: VarsDirectory,
    pub hosts: VarsDirectory,
}

impl VariableFiles {
    pub(super) fn list(beside: &Path) -> Result<Self> {
        let (groups, hosts) =
            (VarsDirectory::new(beside.join("group_vars"))?, VarsDirectory::new(beside.join("host_vars"))?);
        Ok(Self { directory: beside.to_owned(), groups, hosts })
    }
}

/// One `group_vars` or `host_vars` directory, with its entries by file name.
///
/// Each entry is read when it is first needed, so that a run needs no vault password for the hosts that it does not
/// use.
#[derive(Clone)]
pub(super) struct VarsDirectory {
    directory: PathBuf,
    entries: HashMap<String, OnceLock<Result<VariableLayers>>>,
}

impl VarsDirectory {
    fn new(directory: PathBuf) -> Result<Self> {
        let paths = if directory.is_dir() { directory::list_entries(&directory)? } else { Vec::new() };
        Ok(Self {
            entries: paths.iter().map(|path| (directory::file_name(path).into(), OnceLock::new())).collect(),
            directory,
        })
    }

    /// Looks for new files for the host or group `owner`, since a play may have written them before it added `owner`.
    pub(super) fn rescan_for(&mut self, owner: &str) {
        for name in candidate_file_names(owner).filter(|name| !name.contains('/') && !name.starts_with('.')) {
            if self.directory.join(&name).exists() {
                self.entries.entry(name).or_default();
            }
        }
    }

    /// The variables of the host or group `owner`. Only the first of `owner`, `owner.yml`, `owner.yaml` and
    /// `owner.json` is read.
    pub(super) fn layers(&self, owner: &str, controller: &Controller) -> Result<&[Arc<Map>]> {
        let mut found = candidate_file_names(owner).filter_map(|name| self.entries.get_key_value(&name));
        let Some((name, layers)) = found.next() else { return Ok(&[]) };
        let read = || {
            let path = self.directory.join(name);
            for (hidden, _) in found {
                controller.warn(format!("`{hidden}` is not read, because `{}` comes first", path.display()), None);
            }
            let load = |file: &PathBuf| controller.load_variables(file);
            directory::find_files(&path, &is_variables_entry)?.iter().map(load).collect()
        };
        layers.get_or_init(read).as_deref().map_err(|error| error.clone().with_kind(ErrorKind::Syntax))
    }
}

fn candidate_file_names(owner: &str) -> impl Iterator<Item = String> {
    [owner.to_owned()].into_iter().chain(YAML_EXTENSIONS.iter().map(move |extension| format!("{owner}.{extension}")))
}

fn is_variables_entry(path: &Path) -> bool {
    !directory::file_name(path).ends_with('~')
        && (path.extension().is_none() || (directory::may_be_yaml(path) && path.is_file()))
}
