//! Finds installed collections, and follows the redirects in their `meta/runtime.yml`.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::catalog::Catalog;
use crate::python::{collection_roots, python_path};
use crate::text::names::split_collection;
use crate::value::{Error, Result, Value, yaml};

pub(super) const BUILTIN: &str = "ansible.builtin";
pub(super) const LEGACY: &str = "ansible.legacy";

/// Where a plugin's name leads.
#[derive(Default)]
pub(super) struct Route {
    /// The fully qualified name at the end of the redirects.
    pub name: String,
    /// Whether a plugin has that name.
    pub exists: bool,
    /// The action plugin that the collection names for a module.
    pub action_plugin: Option<String>,
    pub deprecations: Vec<String>,
}

impl Catalog<'_> {
    /// The `ansible_collections` directories: the project's, the configured ones, and those among Python's packages.
    pub(super) fn collection_roots(&self) -> Vec<PathBuf> {
        let play = &self.inherited.play;
        let beside_playbooks = [&play.top_directory, &play.directory].map(|directory| directory.join("collections"));
        collection_roots(&beside_playbooks, self.python_packages(), self.controller)
    }

    fn python_packages(&self) -> &[PathBuf] {
        self.cache().python_packages.get_or_init(|| python_path(self.controller))
    }

    /// The directory of an installed collection, given as `namespace.name`.
    pub(super) fn find_collection(&self, collection: &str) -> Option<PathBuf> {
        let (namespace, name) = collection.split_once('.').filter(|_| !collection.contains('/'))?;
        self.collection_roots().iter().map(|root| root.join(namespace).join(name)).find(|directory| directory.is_dir())
    }

    /// The installed collection that holds this directory.
    pub(super) fn collection_around(&self, directory: &Path) -> Option<String> {
        let is_collection = |path: &&Path| {
            path.parent().and_then(Path::parent).is_some_and(|root| root.ends_with("ansible_collections"))
        };
        directory.ancestors().filter(is_collection).find_map(|path| {
            let name = format!("{}.{}", path.parent()?.file_name()?.to_str()?, path.file_name()?.to_str()?);
            (self.find_collection(&name)?.canonicalize().ok()? == path.canonicalize().ok()?).then_some(name)
        })
    }

    /// The installed collections among `listed` that may provide `name`, or the one that `name` itself names. Each
    /// result is the collection's name, its directory, and the name inside the collection.
    pub(super) fn resolve_in_collections<'c, 'n: 'c>(
        &self,
        name: &'n str,
        listed: impl Iterator<Item = &'c str>,
    ) -> Vec<(String, PathBuf, &'n str)> {
        let candidates: Vec<(&str, &'n str)> = match split_collection(name) {
            Some(qualified) => vec![qualified],
            None => listed.map(|collection| (collection, name)).collect(),
        };
        let installed = |(collection, inner): (&str, &'n str)| {
            self.find_collection(collection).map(|directory| (collection.to_owned(), directory, inner))
        };
        candidates.into_iter().filter_map(installed).collect()
    }

    /// The content of a collection's `meta/runtime.yml`. It is `None` if the collection, or for `ansible.builtin`
    /// Ansible itself, is not installed.
    pub(super) fn runtime(&self, collection: &str) -> Result<Option<Value>> {
        let file = if collection == BUILTIN {
            let in_package = |packages: &PathBuf| packages.join("ansible/config/ansible_builtin_runtime.yml");
            self.python_packages()
                .iter()
                .map(in_package)
                .find(|file| file.is_file())
                .filter(|_| self.controller.env("RUNBOOK_PYTHON") != Some("none"))
        } else {
            self.find_collection(collection).map(|directory| directory.join("meta/runtime.yml"))
        };
        let Some(file) = file else { return Ok(None) };
        let load = |file: &PathBuf| {
            if file.is_file() { yaml::load_data(&self.controller.read_source(file)?) } else { Ok(Value::Null) }
        };
        self.cache().runtimes.lock().entry(file).or_insert_with_key(load).clone().map(Some)
    }

    /// Follows the redirects of a fully qualified name. `kind` is a directory under a collection's `plugins`.
    ///
    /// `is_known` tells the names that need no installed collection, and `has_plugin` whether a collection's directory
    /// of that kind has a plugin. A removed plugin and a cycle are errors.
    pub(super) fn follow_redirects(
        &self,
        kind: &str,
        name: &str,
        is_known: &dyn Fn(&str) -> bool,
        has_plugin: &dyn Fn(&Path, &str) -> bool,
    ) -> Result<Route> {
        let mut route = Route { name: name.to_owned(), ..Route::default() };
        let mut passed = Vec::new();
        loop {
            let current = route.name.clone();
            if passed.contains(&current) {
                let cycle = passed.iter().chain([&current]).map(|name| format!("`{name}`")).join(" to ");
                return Err(Error::new(format!("the redirects of `{name}` form a cycle: {cycle}")));
            }
            if is_known(&current) {
                return Ok(Route { exists: true, ..route });
            }
            let Some((collection, inner)) = split_collection(&current) else {
                return Err(Error::new(format!("`{name}` is redirected to `{current}`, which names no collection")));
            };
            let collection = if collection == LEGACY { BUILTIN } else { collection };
            let runtime = self.runtime(collection)?.unwrap_or_default();
            let entry = runtime.get_path(&["plugin_routing", kind, inner]).unwrap_or(&Value::Null);
            let notice = |key, what| {
                let advice = entry.get(key)?.get("warning_text").map(|text| format!(": {text}")).unwrap_or_default();
                Some(format!("`{current}` {what}{advice}"))
            };
            if let Some(message) = notice("tombstone", "has been removed") {
                return Err(Error::new(message));
            }
            route.deprecations.extend(notice("deprecation", "is deprecated"));
            if let Some(action) = entry.get("action_plugin").and_then(Value::as_str) {
                route.action_plugin = Some(action.to_owned());
            }
            let Some(target) = entry.get("redirect").and_then(Value::as_str) else {
                let directory = self.find_collection(collection).filter(|_| collection != BUILTIN);
                route.exists = directory.is_some_and(|path| has_plugin(&path.join("plugins").join(kind), inner));
                return Ok(route);
            };
            route.name = target.to_owned();
            passed.push(current);
        }
    }
}
