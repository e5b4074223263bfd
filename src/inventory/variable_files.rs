//! The files in `group_vars` and `host_vars`, as the vars plugin `host_group_vars` reads them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::OnceLock;

use super::layers::VariableLayers;
use super::{directory, sops};
use crate::controller::{Controller, config};
use crate::value::{ErrorKind, Map, Result};

/// The `group_vars` and `host_vars` in one directory.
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

    pub(super) fn forget_contents(&mut self) {
        for contents in self.groups.entries.values_mut().chain(self.hosts.entries.values_mut()) {
            contents.take();
        }
    }
}

/// One `group_vars` or `host_vars` directory, with its entries by file name.
///
/// Each entry is read when it is first needed, so that a run needs no vault password for the hosts that it does not
/// use.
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
    pub(super) fn rescan_for(&mut self, owner: &str, controller: &Controller) {
        for name in candidate_file_names(owner, controller).filter(|name| !name.contains('/') && !name.starts_with('.'))
        {
            if self.directory.join(&name).exists() {
                self.entries.entry(name).or_default();
            }
        }
    }

    /// The variables of the host or group `owner`. Only the first of `owner`, `owner.yml` and the other
    /// `yaml_valid_extensions` is read.
    pub(super) fn layers(&self, owner: &str, controller: &Controller) -> Result<&[Arc<Map>]> {
        let mut found = candidate_file_names(owner, controller).filter_map(|name| self.entries.get_key_value(&name));
        let Some((name, layers)) = found.next() else { return Ok(&[]) };
        let read = || {
            let path = self.directory.join(name);
            for (hidden, _) in found {
                controller.warn(format!("`{hidden}` is not read, because `{}` comes first", path.display()), None);
            }
            let load = |file: &PathBuf| Controller::to_mapping(controller.load(file)?, file);
            directory::find_files(&path, &|path| is_variables_entry(path, controller))?.iter().map(load).collect()
        };
        layers.get_or_init(read).as_deref().map_err(|error| error.clone().with_kind(ErrorKind::Syntax))
    }

    /// The file such as `all.sops.yml`, if there is one.
    pub(super) fn own_sops_file(&self, owner: &str, controller: &Controller) -> Option<PathBuf> {
        let exists = |name: &str| self.entries.contains_key(name) && self.directory.join(name).is_file();
        sops::own_file_name(owner, exists, controller).map(|name| self.directory.join(name))
    }

    /// The variables that the vars plugin `community.sops.sops` gives the host or group `owner`.
    pub(super) fn sops_layers(&self, owner: &str, controller: &Controller) -> Result<Vec<Arc<Map>>> {
        let mut files = Vec::from_iter(self.own_sops_file(owner, controller));
        if self.entries.contains_key(owner) {
            files.extend(sops::files_under(&self.directory.join(owner), controller)?);
        }
        files.iter().map(|file| sops::load_for_plugin(file, controller)).collect()
    }
}

fn candidate_file_names(owner: &str, controller: &Controller) -> impl Iterator<Item = String> {
    let extensions = std::iter::once("").chain(controller.config.list(config::YAML_FILENAME_EXTENSIONS));
    extensions.map(move |extension| format!("{owner}{extension}"))
}

fn is_variables_entry(path: &Path, controller: &Controller) -> bool {
    let extensions = controller.config.list(config::YAML_FILENAME_EXTENSIONS);
    !directory::file_name(path).ends_with('~')
        && (path.extension().is_none() || (directory::has_extension_or_none(path, extensions) && path.is_file()))
}
