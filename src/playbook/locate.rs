//! Finds roles and task files on disk.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::{Catalog, InheritedContext, PlaybookLoader};
use crate::controller::config;
use crate::text::names::split_collection;
use crate::value::{Error, Result, Text};

const YAML_EXTENSIONS: [&str; 4] = [".yml", ".yaml", ".json", ""];

/// A role's directory, and its collection if it belongs to one.
pub(super) struct RoleDirectory {
    pub path: PathBuf,
    pub collection: Option<String>,
}

impl Catalog<'_> {
    /// The directories that contain roles.
    pub(super) fn role_directories(&self) -> Vec<PathBuf> {
        let configured =
            self.controller.config.list(config::DEFAULT_ROLES_PATH).map(|root| self.controller.absolute(root));
        [self.inherited.play.directory.join("roles")].into_iter().chain(configured).collect()
    }

    /// The role in the collection that `name` names, or else in the first of `collections` that has it.
    fn role_in_collections<'c>(
        &self,
        name: &'c str,
        collections: impl Iterator<Item = &'c str>,
    ) -> Option<RoleDirectory> {
        self.resolve_in_collections(name, collections).into_iter().find_map(|(collection, directory, inner)| {
            let path = directory.join("roles").join(inner.replace('.', "/"));
            (!inner.is_empty() && !inner.starts_with(['/', '.']) && path.is_dir())
                .then_some(RoleDirectory { path, collection: Some(collection) })
        })
    }
}

impl PlaybookLoader<'_> {
    /// Finds a role's directory. For a dependency, `sibling_of` is the role that depends on it, whose parent directory
    /// is searched too.
    pub(super) fn find_role(
        &self,
        name: &Text,
        inherited: &InheritedContext,
        sibling_of: Option<&Path>,
    ) -> Result<RoleDirectory> {
        let catalog = self.catalog(inherited);
        if let Some(found) = catalog.role_in_collections(name, inherited.listed_collections()) {
            return Ok(found);
        }
        let directories: Vec<PathBuf> = catalog
            .role_directories()
            .into_iter()
            .chain(sibling_of.and_then(Path::parent).map(Path::to_owned))
            .chain([inherited.play.directory.clone()])
            .unique()
            .collect();
        let candidates =
            directories.iter().map(|directory| directory.join(name.as_str())).chain([name.as_str().into()]);
        let found =
            candidates.map(|path| self.controller.absolute(path)).find(|path| !name.is_empty() && path.is_dir());
        let found = found.map(|path| RoleDirectory { path, collection: None });
        found.or_else(|| catalog.role_in_collections(name, inherited.outer_collections())).ok_or_else(|| {
            Error::new(format!("there is no role `{name}`"))
                .at(name.location())
                .suggest(name, directories.iter().flat_map(|directory| entry_names(directory)))
                .hint(format!("looked in {}", directories.iter().map(|directory| directory.display()).join(", ")))
                .hint(self.install_hint(name, inherited))
        })
    }

    fn install_hint(&self, name: &str, inherited: &InheritedContext) -> String {
        match split_collection(name) {
            Some((collection, _)) if self.catalog(inherited).find_collection(collection).is_none() => {
                collection_install_hint(collection)
            }
            _ => "`runbook galaxy install -r requirements.yml` installs the roles that a project needs".into(),
        }
    }

    /// The file that `import_tasks` or `include_tasks` names.
    pub(super) fn find_task_file(&self, name: &str, inherited: &InheritedContext) -> Result<PathBuf> {
        let including = inherited.files.iter().rev().filter_map(|file| file.parent()).map(Path::to_owned);
        let section = if inherited.is_handler { "handlers" } else { "tasks" };
        let in_role = inherited
            .role()
            .into_iter()
            .flat_map(|role| [section, "tasks", ""].map(|subdirectory| role.path.join(subdirectory)));
        let play = &inherited.play.directory;
        let directories: Vec<PathBuf> =
            including.chain(in_role).chain([play.clone(), play.join("tasks")]).unique().collect();
        let candidate = |directory: &PathBuf| {
            self.controller.absolute(if name.starts_with('~') { name.into() } else { directory.join(name) })
        };
        directories.iter().map(candidate).find(|path| path.is_file()).ok_or_else(|| {
            Error::new(format!("there is no task file `{name}`"))
                .suggest(name, directories.iter().flat_map(|directory| entry_names(directory)))
                .hint(format!("looked in {}", directories.iter().map(|directory| directory.display()).join(", ")))
        })
    }
}

pub(super) fn collection_install_hint(collection: &str) -> String {
    format!(
        "`runbook galaxy install -r requirements.yml`, or `runbook galaxy collection install {collection}`, installs it"
    )
}

/// The file `name` in the directory, with one of YAML's extensions or with none.
pub(super) fn find_yaml_file(directory: &Path, name: &str) -> Option<PathBuf> {
    YAML_EXTENSIONS.iter().map(|extension| directory.join(format!("{name}{extension}"))).find(|path| path.is_file())
}

/// The result of [`find_yaml_file`], or else all the YAML files under the subdirectory `name`, sorted by name.
pub(super) fn find_yaml_files(directory: &Path, name: &str) -> Vec<PathBuf> {
    if let Some(file) = find_yaml_file(directory, name) {
        return vec![file];
    }
    let is_yaml = |path: &PathBuf| {
        let extension =
            path.extension().map(|extension| format!(".{}", extension.to_string_lossy())).unwrap_or_default();
        YAML_EXTENSIONS.contains(&extension.as_str()) && !path.to_string_lossy().ends_with('~')
    };
    crate::controller::files_under(&directory.join(name), usize::MAX).into_iter().filter(is_yaml).collect()
}

pub(super) fn entry_names(directory: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into_owned())
}
