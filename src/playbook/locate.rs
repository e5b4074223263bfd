//! Finding roles, task files and the contents of collections.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::{Inherited, Loader};
use crate::controller::config;
use crate::value::{Error, Result, Text};

const EXTENSIONS: [&str; 4] = [".yml", ".yaml", ".json", ""];

/// A role's folder, and its collection if it is in one.
pub(super) struct RoleHome {
    pub path: PathBuf,
    pub collection: Option<String>,
}

impl Loader<'_> {
    /// The `ansible_collections` folders: the project's, the configured ones, and those among Python's packages.
    pub(super) fn collection_roots(&self, playbook_folder: &Path) -> Vec<PathBuf> {
        let controller = self.controller;
        let configured = controller.config.list(config::COLLECTIONS_PATHS).map(|root| controller.absolute(root));
        let installations =
            which::which_in_all("ansible-galaxy", controller.env("PATH"), &controller.working_directory);
        let ansible = installations.into_iter().flatten().filter_map(|program| program.canonicalize().ok());
        let prefixes = ansible.filter_map(|program| Some(program.parent()?.parent()?.join("lib")));
        let pythons = prefixes
            .flat_map(|lib| names_in(&lib).filter(|name| name.starts_with("python")).map(move |name| lib.join(name)));
        let packages = pythons.flat_map(|python| ["site-packages", "dist-packages"].map(|name| python.join(name)));
        [playbook_folder.join("collections")]
            .into_iter()
            .chain(configured)
            .chain(std::env::split_paths(controller.env("PYTHONPATH").unwrap_or_default()))
            .chain(packages)
            .map(|root| if root.ends_with("ansible_collections") { root } else { root.join("ansible_collections") })
            .filter(|root| root.is_dir())
            .collect()
    }

    /// The folder of an installed collection, given as `namespace.name`.
    fn find_collection(&self, collection: &str, playbook_folder: &Path) -> Option<PathBuf> {
        let roots = self.collection_roots(playbook_folder);
        roots.iter().map(|root| root.join(collection.replace('.', "/"))).find(|folder| folder.is_dir())
    }

    /// The folders that hold roles.
    pub(super) fn role_folders(&self, inherited: &Inherited) -> Vec<PathBuf> {
        let configured =
            self.controller.config.list(config::DEFAULT_ROLES_PATH).map(|root| self.controller.absolute(root));
        [inherited.play.folder.join("roles")].into_iter().chain(configured).collect()
    }

    /// The installed collections that may hold `name`, each with its folder and the name within it.
    pub(super) fn in_collections<'n>(&self, name: &'n str, inherited: &Inherited) -> Vec<(String, PathBuf, &'n str)> {
        let candidates = match name.match_indices('.').nth(1) {
            Some((at, _)) => vec![(name[..at].to_owned(), &name[at + 1..])],
            None => inherited.collections.iter().rev().map(|collection| (collection.to_string(), name)).collect(),
        };
        let installed = |(collection, inner): (String, &'n str)| {
            self.find_collection(&collection, &inherited.play.folder).map(|folder| (collection, folder, inner))
        };
        candidates.into_iter().filter_map(installed).collect()
    }

    /// `sibling_of` is the role that depends on the one that is looked for.
    pub(super) fn find_role(&self, name: &Text, inherited: &Inherited, sibling_of: Option<&Path>) -> Result<RoleHome> {
        for (collection, folder, inner) in self.in_collections(name, inherited) {
            let path = folder.join("roles").join(inner.replace('.', "/"));
            if path.is_dir() {
                return Ok(RoleHome { path, collection: Some(collection) });
            }
        }
        let folders: Vec<PathBuf> = self
            .role_folders(inherited)
            .into_iter()
            .chain(sibling_of.and_then(Path::parent).map(Path::to_owned))
            .chain([inherited.play.folder.clone()])
            .unique()
            .collect();
        let candidates = folders.iter().map(|folder| folder.join(name.as_str())).chain([name.as_str().into()]);
        let found =
            candidates.map(|path| self.controller.absolute(path)).find(|path| !name.is_empty() && path.is_dir());
        found.map(|path| RoleHome { path, collection: None }).ok_or_else(|| {
            Error::new(format!("there is no role `{name}`"))
                .at(name.location())
                .suggest(name, folders.iter().flat_map(|folder| names_in(folder)))
                .hint(format!("looked in {}", folders.iter().map(|folder| folder.display()).join(", ")))
        })
    }

    /// The file that `import_tasks` or `include_tasks` names.
    pub(super) fn find_tasks(&self, name: &str, inherited: &Inherited) -> Result<PathBuf> {
        let including = inherited.files.iter().rev().filter_map(|file| file.parent()).map(Path::to_owned);
        let section = if inherited.is_handler { "handlers" } else { "tasks" };
        let in_role = inherited.role().into_iter().flat_map(|role| [section, "tasks", ""].map(|it| role.path.join(it)));
        let play = &inherited.play.folder;
        let folders: Vec<PathBuf> =
            including.chain(in_role).chain([play.clone(), play.join("tasks")]).unique().collect();
        let candidate = |folder: &PathBuf| {
            self.controller.absolute(if name.starts_with('~') { name.into() } else { folder.join(name) })
        };
        folders.iter().map(candidate).find(|path| path.is_file()).ok_or_else(|| {
            Error::new(format!("there is no task file `{name}`"))
                .suggest(name, folders.iter().flat_map(|folder| names_in(folder)))
                .hint(format!("looked in {}", folders.iter().map(|folder| folder.display()).join(", ")))
        })
    }
}

/// `folder/name` with or without one of the extensions of YAML.
pub(super) fn yaml_file(folder: &Path, name: &str) -> Option<PathBuf> {
    EXTENSIONS.iter().map(|extension| folder.join(format!("{name}{extension}"))).find(|path| path.is_file())
}

/// That file, or else all YAML files under the folder of that name, in the order of their names.
pub(super) fn yaml_files(folder: &Path, name: &str) -> Vec<PathBuf> {
    if let Some(file) = yaml_file(folder, name) {
        return vec![file];
    }
    let is_yaml = |path: &PathBuf| {
        let extension = path.extension().map(|it| format!(".{}", it.to_string_lossy())).unwrap_or_default();
        EXTENSIONS.contains(&extension.as_str()) && !path.to_string_lossy().ends_with('~')
    };
    crate::controller::files_under(&folder.join(name), usize::MAX).into_iter().filter(is_yaml).collect()
}

pub(super) fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into_owned())
}
