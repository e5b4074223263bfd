//! The directories in which Ansible looks for installed collections.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::interpreter::package_directories;
use crate::controller::{Controller, config};

const ROOT: &str = "ansible_collections";

/// The `ansible_collections` directory of a collections path.
pub(crate) fn collection_root(path: &Path) -> PathBuf {
    if path.ends_with(ROOT) { path.to_owned() } else { path.join(ROOT) }
}

/// The directories in which Ansible's Python looks for packages.
pub(crate) fn python_path(controller: &Controller) -> Vec<PathBuf> {
    let listed = controller.env("PYTHONPATH").into_iter().flat_map(std::env::split_paths);
    let all = listed.chain(package_directories(controller)).map(|directory| controller.absolute(directory));
    all.filter(|directory| directory.is_dir()).collect()
}

/// The `ansible_collections` directories in the order of their precedence: those of the `first` paths, the configured
/// ones, and those in the [`python_path`].
pub(crate) fn collection_roots(first: &[PathBuf], python_path: &[PathBuf], controller: &Controller) -> Vec<PathBuf> {
    let configured = controller.config.list(config::COLLECTIONS_PATHS).map(|path| controller.absolute(path));
    let packages = python_path.iter().filter(|_| controller.config.flag(config::COLLECTIONS_SCAN_SYS_PATH));
    let paths = first.iter().cloned().chain(configured).chain(packages.cloned());
    paths.map(|path| collection_root(&path)).unique().collect()
}
