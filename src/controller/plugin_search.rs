//! Finds the plugins of the project and of the configured directories, without starting Python.

use std::path::PathBuf;

use super::config::{self, Setting};
use super::{Controller, files_under};

/// Ansible looks two levels down in a configured directory, and not below one that is beside a playbook or in a role.
const CONFIGURED_DEPTH: usize = 3;

/// Where the plugins of one type are.
#[derive(Clone, Copy)]
pub(crate) struct PluginType {
    /// The name of their directory beside a playbook or in a role.
    pub directory: &'static str,
    pub setting: &'static Setting,
}

impl PluginType {
    pub(crate) const BECOME: Self = Self::new("become_plugins", config::BECOME_PLUGIN_PATH);
    pub(crate) const CALLBACK: Self = Self::new("callback_plugins", config::DEFAULT_CALLBACK_PLUGIN_PATH);
    pub(crate) const CONNECTION: Self = Self::new("connection_plugins", config::DEFAULT_CONNECTION_PLUGIN_PATH);
    pub(crate) const FILTER: Self = Self::new("filter_plugins", config::DEFAULT_FILTER_PLUGIN_PATH);
    pub(crate) const INVENTORY: Self = Self::new("inventory_plugins", config::DEFAULT_INVENTORY_PLUGIN_PATH);
    pub(crate) const LOOKUP: Self = Self::new("lookup_plugins", config::DEFAULT_LOOKUP_PLUGIN_PATH);
    pub(crate) const TEST: Self = Self::new("test_plugins", config::DEFAULT_TEST_PLUGIN_PATH);
    pub(crate) const VARS: Self = Self::new("vars_plugins", config::DEFAULT_VARS_PLUGIN_PATH);

    const fn new(directory: &'static str, setting: &'static Setting) -> Self {
        Self { directory, setting }
    }

    /// The Python files of this type that the controller knows of now.
    pub(crate) fn files(self, controller: &Controller) -> Vec<PathBuf> {
        PluginSearch::default().new_files(self, controller)
    }
}

/// A search for one type of plugin that goes on as roles are loaded, and lists each directory once.
#[derive(Default)]
pub(crate) struct PluginSearch {
    /// How many of the project's directories have been searched. It is `None` before the first search.
    searched: Option<usize>,
}

impl PluginSearch {
    pub(crate) fn is_up_to_date(&self, controller: &Controller) -> bool {
        self.searched == Some(controller.project_directories.lock().len())
    }

    /// The Python files that no earlier call has returned. Those of the configured directories come first.
    pub(crate) fn new_files(&mut self, plugin_type: PluginType, controller: &Controller) -> Vec<PathBuf> {
        if self.is_up_to_date(controller) {
            return Vec::new();
        }
        let owners = controller.project_directories();
        let searched = self.searched.replace(owners.len());
        let configured = controller.config.list(plugin_type.setting).filter(|_| searched.is_none());
        let configured = configured.flat_map(|path| files_under(&controller.absolute(path), CONFIGURED_DEPTH));
        let owners = owners.iter().skip(searched.unwrap_or_default());
        let files = configured.chain(owners.flat_map(|owner| files_under(&owner.join(plugin_type.directory), 1)));
        files.filter(|file| file.extension().is_some_and(|end| end == "py") && !file.ends_with("__init__.py")).collect()
    }
}
