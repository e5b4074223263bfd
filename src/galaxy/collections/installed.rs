//! Finds the collections that are installed.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use itertools::Itertools;

use super::manifest::Metadata;
use crate::controller::Controller;
use crate::galaxy::requirements::is_collection_name;
use crate::python::{collection_roots, python_path};

/// The existing directories that hold collections, in the order in which a play searches them, after the `given` ones.
pub(crate) fn search_roots(given: &[PathBuf], controller: &Controller) -> Vec<PathBuf> {
    let mut roots = collection_roots(given, &python_path(controller), controller);
    roots.retain(|root| root.is_dir());
    roots
}

/// The collections in one of the [`search_roots`], sorted by name.
pub(crate) fn installed_in(root: &Path, controller: &Controller) -> Vec<Metadata> {
    let entries = |directory: &Path| directory.read_dir().into_iter().flatten().flatten();
    let names = entries(root).flat_map(|namespace| {
        let prefix = namespace.file_name();
        entries(&namespace.path()).map(move |entry| format!("{}.{}", prefix.display(), entry.file_name().display()))
    });
    names.filter(|name| is_collection_name(name)).sorted().filter_map(|name| find(root, &name, controller)).collect()
}

/// A collection without valid metadata can still be used, so it counts as one without a version.
pub(super) fn find(root: &Path, name: &str, controller: &Controller) -> Option<Metadata> {
    let directory = root.join(name.replace('.', "/"));
    directory.read_dir().ok()?.next()?.ok()?;
    let metadata = Metadata::read(&directory, controller).unwrap_or_else(|error| {
        let cause = if Metadata::is_in(&directory) {
            error.message.as_str()
        } else {
            "it has no `MANIFEST.json` or `galaxy.yml`"
        };
        controller
            .warn(format!("the version of the collection in `{}` is unknown: {cause}", directory.display()), None);
        Metadata { name: String::new(), version: None, dependencies: IndexMap::new() }
    });
    Some(Metadata { name: name.into(), ..metadata })
}
