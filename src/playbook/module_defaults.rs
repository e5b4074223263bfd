//! Decides which entries of `module_defaults` apply to a module.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;

use super::catalog::Catalog;
use super::collections::{BUILTIN, LEGACY};
use crate::contract::Spec;
use crate::modules;
use crate::text::names::{split_collection, strip_builtin_prefix, strip_collection};
use crate::value::{Error, Map, Result, Value};

/// An action group, with all the groups that it extends.
#[derive(Debug, Default)]
pub(super) struct ActionGroup {
    names: HashSet<String>,
    /// The identity of each module in the groups.
    members: HashSet<String>,
}

/// The groups of native modules that a name after `group/` means. They need no installed collection.
fn native_groups(name: &str) -> impl Iterator<Item = &'static str> {
    let all = modules::all().flat_map(|entry| entry.spec.groups).copied();
    all.filter(move |group| is_named(group, name)).unique()
}

/// Whether `name`, which may leave out the collection, means this group.
fn is_named(group: &str, name: &str) -> bool {
    group == name || strip_collection(group) == strip_builtin_prefix(name)
}

fn qualify(name: &str, collection: &str) -> String {
    if split_collection(name).is_some() { name.to_owned() } else { format!("{collection}.{name}") }
}

impl Catalog<'_> {
    /// Whether the entry `key` of `module_defaults` is for this module.
    pub(crate) fn takes_defaults(&self, spec: &Spec, key: &str) -> Result<bool> {
        let is_native = || modules::find(spec.name()).is_some_and(|entry| entry.spec.name() == spec.name());
        if let Some(group) = key.strip_prefix("group/") {
            if spec.groups.iter().any(|own| is_named(own, group)) {
                return Ok(true);
            }
            // This spares a project with only native modules from reading Ansible's own list of groups.
            if native_groups(group).next().is_some() && is_native() {
                return Ok(false);
            }
            let group = self.action_group(group)?;
            return Ok(spec.groups.iter().any(|own| group.names.contains(*own))
                || self.identify(spec.name()).is_some_and(|module| group.members.contains(&module)));
        }
        let Some(module) = self.identify(spec.name()) else { return Ok(false) };
        Ok(match self.identify(key) {
            Some(named) if named == module => true,
            // The defaults of a project's module also apply to the builtin module that it replaces.
            Some(named) => {
                let replaced = named.strip_prefix(LEGACY).and_then(|name| self.identify(&format!("{BUILTIN}{name}")));
                replaced == Some(module)
            }
            None => key == spec.short_name(),
        })
    }

    /// An error for each entry of the `module_defaults` among `fields` that names no module or group, because the tasks
    /// that it was meant for would run without it.
    pub(super) fn module_defaults_errors(&self, fields: &Map) -> Vec<Error> {
        let levels = fields.get("module_defaults").map_or(&[][..], Value::as_items);
        let keys = levels.iter().filter_map(Value::as_map).flat_map(|level| level.keys()).filter_map(Value::as_text);
        let check = |key: &str| match key.strip_prefix("group/") {
            Some(group) => self.check_group(group),
            None if super::action::is_engine_action(key) => Ok(()),
            None => self.find_module(key)?.map(drop).ok_or_else(|| self.unknown_module(key)),
        };
        keys.filter_map(|key| Some(check(key).err()?.context("`module_defaults`").at(key.location()))).collect()
    }

    fn check_group(&self, name: &str) -> Result<()> {
        if native_groups(name).next().is_some() {
            return Ok(());
        }
        let qualified = qualify(name, BUILTIN);
        let (collection, inner) = split_collection(&qualified).unwrap_or_default();
        let error = Error::syntax(format!("there is no action group `{name}`"));
        match self.runtime(collection)? {
            // Without Ansible, no module that might be in the group can run.
            None if collection == BUILTIN => Ok(()),
            None => Err(error.hint(format!("the collection `{collection}` is not installed"))),
            Some(runtime) if runtime.get_path(&["action_groups", inner]).is_some() => Ok(()),
            Some(runtime) => {
                let groups = runtime.get("action_groups").and_then(Value::as_map);
                Err(error.suggest(inner, groups.into_iter().flat_map(|groups| groups.keys()).map(Value::to_string)))
            }
        }
    }

    fn action_group(&self, name: &str) -> Result<Arc<ActionGroup>> {
        if let Some(known) = self.cache().action_groups.lock().get(name) {
            return Ok(known.clone());
        }
        let mut group = ActionGroup::default();
        let mut pending = native_groups(name).map(|native| qualify(native, BUILTIN)).collect_vec();
        pending.push(qualify(name, BUILTIN));
        while let Some(next) = pending.pop() {
            let Some((collection, inner)) = split_collection(&next).filter(|_| group.names.insert(next.clone())) else {
                continue;
            };
            let runtime = self.runtime(collection)?.unwrap_or_default();
            for entry in runtime.get_path(&["action_groups", inner]).map_or(&[][..], Value::as_items) {
                group.members.extend(entry.as_str().and_then(|module| self.identify(&qualify(module, collection))));
                let extended = entry.get_path(&["metadata", "extend_group"]).map_or(&[][..], Value::as_items);
                pending.extend(extended.iter().filter_map(Value::as_str).map(|name| qualify(name, collection)));
            }
        }
        let group = Arc::new(group);
        self.cache().action_groups.lock().insert(name.to_owned(), group.clone());
        Ok(group)
    }
}
