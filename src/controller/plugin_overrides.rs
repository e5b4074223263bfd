//! The project's own connection and become plugins. One that has the name of a native one replaces it.

use std::path::PathBuf;

use parking_lot::Mutex;

use super::{Controller, PluginSearch, PluginType};

/// The files of the connection plugins and those of the become plugins. Every task asks for them, so they are kept.
#[derive(Default)]
pub(super) struct PluginOverrides([Mutex<(PluginSearch, Vec<PathBuf>)>; 2]);

impl Controller {
    /// Whether the project or a configured path has the plugin. `kind` is `connection` or `become`.
    pub(crate) fn has_own_plugin(&self, kind: &str, name: &str) -> bool {
        let [connections, becomes] = &self.plugin_overrides.0;
        let (plugin_type, found) =
            if kind == "become" { (PluginType::BECOME, becomes) } else { (PluginType::CONNECTION, connections) };
        let (search, files) = &mut *found.lock();
        files.extend(search.new_files(plugin_type, self));
        files.iter().any(|file| file.file_stem().is_some_and(|stem| stem == name))
    }
}
