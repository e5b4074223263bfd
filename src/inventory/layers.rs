//! A host's variables in their order of precedence, with the files of `group_vars` and `host_vars`.

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use itertools::Itertools;

use super::HostId;
use super::folder::{self, YAML_EXTENSIONS};
use super::graph::{ALL, Graph, GroupId, IMPLICIT_LOCALHOST};
use crate::controller::Controller;
use crate::map;
use crate::value::{ErrorKind, Map, Result, Value};

pub type Layers = Arc<[Arc<Map>]>;

/// `inventory` holds the files beside each source, and `playbook` those beside the playbook.
pub(super) fn of_host(
    graph: &Graph,
    host: HostId,
    inventory: &[VariableFiles],
    playbook: Option<&VariableFiles>,
) -> Result<Layers> {
    let (name, groups, files) = (graph.host_name(host), graph.groups_of(host), in_order(inventory, playbook));
    let mut layers = of_groups(graph, &groups, &files)?;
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

pub(super) fn of_all(graph: &Graph, inventory: &[VariableFiles], playbook: Option<&VariableFiles>) -> Result<Layers> {
    Ok(of_groups(graph, &[], &in_order(inventory, playbook))?.into())
}

/// A folder that comes twice counts where it is strongest.
pub(super) fn in_order<'a>(
    inventory: &'a [VariableFiles],
    playbook: Option<&'a VariableFiles>,
) -> Vec<&'a VariableFiles> {
    let mut files = inventory.iter().chain(playbook).rev().unique_by(|files| &files.beside).collect_vec();
    files.reverse();
    files
}

fn of_groups(graph: &Graph, groups: &[GroupId], files: &[&VariableFiles]) -> Result<Vec<Arc<Map>>> {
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

/// The `group_vars` and `host_vars` in one folder.
#[derive(Clone)]
pub(super) struct VariableFiles {
    pub beside: PathBuf,
    pub groups: Listing,
    pub hosts: Listing,
}

impl VariableFiles {
    pub fn list(beside: &Path) -> Result<Self> {
        let (groups, hosts) = (Listing::new(beside.join("group_vars"))?, Listing::new(beside.join("host_vars"))?);
        Ok(Self { beside: beside.to_owned(), groups, hosts })
    }
}

/// The entries of `group_vars` or `host_vars`, by file name.
///
/// Each is read when it is first needed, so that a run needs no password for the vaults of hosts that it leaves out.
#[derive(Clone)]
pub(super) struct Listing {
    folder: PathBuf,
    entries: HashMap<String, OnceLock<Result<Layers>>>,
}

impl Listing {
    fn new(folder: PathBuf) -> Result<Self> {
        let paths = if folder.is_dir() { folder::entries(&folder)? } else { Vec::new() };
        Ok(Self { entries: paths.iter().map(|path| (folder::name(path).into(), OnceLock::new())).collect(), folder })
    }

    /// Looks for files that a play wrote for a host or group before it added it.
    pub fn look_again(&mut self, owner: &str) {
        for name in file_names(owner).filter(|name| !name.contains('/') && !name.starts_with('.')) {
            if self.folder.join(&name).exists() {
                self.entries.entry(name).or_default();
            }
        }
    }

    pub fn layers(&self, owner: &str, controller: &Controller) -> Result<&[Arc<Map>]> {
        let mut found = file_names(owner).filter_map(|name| self.entries.get_key_value(&name));
        let Some((name, layers)) = found.next() else { return Ok(&[]) };
        let read = || {
            let path = self.folder.join(name);
            for (hidden, _) in found {
                controller.warn(format!("`{hidden}` is not read, because `{}` comes first", path.display()), None);
            }
            let load = |file: &PathBuf| controller.load_variables(file);
            folder::files(&path, &holds_variables)?.iter().map(load).collect()
        };
        layers.get_or_init(read).as_deref().map_err(|error| error.clone().with_kind(ErrorKind::Syntax))
    }
}

fn file_names(owner: &str) -> impl Iterator<Item = String> {
    [owner.to_owned()].into_iter().chain(YAML_EXTENSIONS.iter().map(move |extension| format!("{owner}.{extension}")))
}

fn holds_variables(path: &Path) -> bool {
    !folder::name(path).ends_with('~') && (path.extension().is_none() || (folder::may_be_yaml(path) && path.is_file()))
}
