//! Modules and plugins that Ansible would find but that are not native. Finding them starts no Python.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::action::without_builtin;
use super::locate::names_in;
use super::{Inherited, Loader};
use crate::contract;
use crate::contract::ModuleEntry;
use crate::controller::{config, files_under};
use crate::modules;
use crate::template::PluginKind;

/// The modules that ansible-core ships.
pub(super) const CORE_MODULES: &str = "add_host apt apt_key apt_repository assemble assert async_status blockinfile \
    command copy cron deb822_repository debconf debug dnf dnf5 dpkg_selections expect fail fetch file find \
    gather_facts get_url getent git group group_by hostname include_vars iptables known_hosts lineinfile mount_facts \
    package package_facts pause ping pip raw reboot replace rpm_key script service service_facts set_fact set_stats \
    setup shell slurp stat subversion systemd systemd_service sysvinit tempfile template unarchive uri user \
    validate_argument_spec wait_for wait_for_connection yum yum_repository";

const MODULE_FOLDERS: [&str; 2] = ["library", "action_plugins"];

impl Loader<'_> {
    /// From now on every play has the plugins beside this playbook or in this role.
    pub(super) fn add_plugins_of(&self, folder: &Path) {
        if !self.controller.add_project_directory(folder) {
            return;
        }
        let idle = ["callback_plugins", "vars_plugins"].into_iter().flat_map(|kind| files_under(&folder.join(kind), 1));
        for file in idle.filter(|file| file.extension().is_some_and(|it| it == "py") && !file.ends_with("__init__.py"))
        {
            self.controller.warn(format!("runbook does not run the plugin `{}`", file.display()), None);
        }
    }

    /// The module of that short name in a `library` folder, which wins over a native one as it does over Ansible's.
    pub(super) fn own_module(&self, name: &str, inherited: &Inherited) -> Option<&'static ModuleEntry> {
        let bare = name.strip_prefix("ansible.legacy.").unwrap_or(name);
        let folders = self.controller.project_directories();
        let mut own = self.own_modules.borrow_mut();
        if own.0 != folders.len() {
            *own = (
                folders.len(),
                self.modules_in(folders.iter().flat_map(|it| MODULE_FOLDERS.map(|kind| it.join(kind)))),
            );
        }
        let is_elsewhere = || {
            let folders = MODULE_FOLDERS.into_iter().flat_map(|kind| self.project_folders(kind, inherited));
            modules::find(name).is_none() && self.modules_in(folders).contains(bare)
        };
        (own.1.contains(bare) || is_elsewhere()).then(|| modules::fallback_entry(name, Vec::new()))
    }

    /// The names of the modules in these folders and in the configured ones.
    fn modules_in(&self, folders: impl Iterator<Item = PathBuf>) -> HashSet<String> {
        let configured = [config::DEFAULT_MODULE_PATH, config::DEFAULT_ACTION_PLUGIN_PATH].into_iter();
        let configured = configured.flat_map(|setting| self.controller.config.list(setting));
        let folders = folders.chain(configured.map(|path| self.controller.absolute(path)));
        let files = folders.flat_map(|folder| files_under(&folder, usize::MAX));
        let is_code = |file: &PathBuf| {
            !file.extension().is_some_and(|it| ["md", "txt", "rst", "yml", "yaml"].iter().any(|text| it == *text))
        };
        files.filter(is_code).filter_map(|file| Some(file.file_stem()?.to_str()?.to_owned())).collect()
    }

    /// The module of that name in ansible-core or an installed collection.
    pub(super) fn installed_module(&self, name: &str, inherited: &Inherited) -> Option<&'static ModuleEntry> {
        let bare = without_builtin(name);
        let holds = |folder: &Path, module: &str| {
            let file = |kind, extension| {
                folder.join("plugins").join(kind).join(module.replace('.', "/")).with_extension(extension)
            };
            [file("modules", "py"), file("modules", "ps1"), file("action", "py")].iter().any(|file| file.is_file())
                || (name.contains('.') && is_routed(folder, module))
        };
        let named = self.in_collections(bare, inherited).into_iter().find(|(_, folder, module)| holds(folder, module));
        if let Some((collection, folder, module)) = named {
            return Some(modules::fallback_entry(&format!("{collection}.{module}"), action_groups(&folder, module)));
        }
        if CORE_MODULES.split_whitespace().any(|module| module == bare) {
            return Some(modules::fallback_entry(name, Vec::new()));
        }
        let (folder, module) =
            self.collections_for(bare, inherited).into_iter().find(|(folder, it)| holds(folder, it))?;
        Some(modules::fallback_entry(name, action_groups(&folder, module)))
    }

    /// Whether the project or an installed collection seems to hold that filter, test or lookup.
    ///
    /// Only Python could tell for sure, since one file can define many. A file that is named for it or quotes it counts.
    pub fn knows_plugin(&self, kind: PluginKind, name: &str, inherited: &Inherited) -> bool {
        let word = kind.as_str();
        let setting = match kind {
            PluginKind::Filter => config::DEFAULT_FILTER_PLUGIN_PATH,
            PluginKind::Test => config::DEFAULT_TEST_PLUGIN_PATH,
            PluginKind::Lookup => config::DEFAULT_LOOKUP_PLUGIN_PATH,
        };
        let holds = |folder: &Path, name: &str| {
            let forms = [format!("'{name}'"), format!("\"{name}\""), format!("def {name}("), format!("{name}=")];
            let defines = |file: &PathBuf| {
                std::fs::read_to_string(file).is_ok_and(|text| forms.iter().any(|it| text.contains(it)))
            };
            let is_python = |file: &&PathBuf| file.extension().is_some_and(|extension| extension == "py");
            let is_it = |file: &PathBuf| {
                file.file_stem().is_some_and(|stem| stem == name) || (kind != PluginKind::Lookup && defines(file))
            };
            files_under(folder, usize::MAX).iter().filter(is_python).any(is_it)
        };
        let bare = without_builtin(name);
        let configured = self.controller.config.list(setting).map(|path| self.controller.absolute(path));
        let in_collection = |(folder, inner): (PathBuf, &str)| {
            let plugins = folder.join("plugins").join(word);
            if name.contains('.') {
                holds(&plugins, inner) || is_routed(&folder, inner)
            } else {
                plugins.join(format!("{inner}.py")).is_file()
            }
        };
        self.project_folders(&format!("{word}_plugins"), inherited)
            .into_iter()
            .chain(configured)
            .any(|folder| holds(&folder, bare))
            || self.collections_for(bare, inherited).into_iter().any(in_collection)
    }

    /// The folders of that name beside the playbook and in roles. Once a role is loaded, every play has its plugins.
    fn project_folders(&self, name: &str, inherited: &Inherited) -> Vec<PathBuf> {
        let in_use = inherited.roles.iter().chain(&self.public_roles).map(|role| role.path.clone());
        let installed = self
            .role_folders(inherited)
            .into_iter()
            .flat_map(|folder| names_in(&folder).map(move |role| folder.join(role)));
        let owners = [inherited.play.folder.clone()].into_iter().chain(in_use).chain(installed);
        itertools::Itertools::unique(owners).map(|owner| owner.join(name)).filter(|folder| folder.is_dir()).collect()
    }

    /// The collection that a qualified name points to. For a short name, all: Ansible leads many to where they moved.
    fn collections_for<'n>(&self, name: &'n str, inherited: &Inherited) -> Vec<(PathBuf, &'n str)> {
        if name.contains('.') {
            return self
                .in_collections(name, inherited)
                .into_iter()
                .map(|(_, folder, inner)| (folder, inner))
                .collect();
        }
        let children = |folder: PathBuf| names_in(&folder).map(move |child| folder.join(child));
        let roots = self.collection_roots(&inherited.play.folder);
        roots.into_iter().flat_map(children).flat_map(children).map(|folder| (folder, name)).collect()
    }
}

/// Whether the collection leads that name to another.
fn is_routed(collection: &Path, name: &str) -> bool {
    let routes = std::fs::read_to_string(collection.join("meta/runtime.yml")).unwrap_or_default();
    routes.lines().any(|line| line.trim().strip_suffix(':') == Some(name))
}

/// The groups of `module_defaults` in which the collection lists that module.
fn action_groups(collection: &Path, module: &str) -> Vec<String> {
    #[derive(Default, serde::Deserialize)]
    struct Runtime {
        action_groups: HashMap<String, Vec<serde_yaml::Value>>,
    }
    let text = std::fs::read_to_string(collection.join("meta/runtime.yml")).unwrap_or_default();
    let groups = serde_yaml::from_str::<Runtime>(&text).unwrap_or_default().action_groups.into_iter();
    let lists_it = |members: &[serde_yaml::Value]| {
        members.iter().any(|it| it.as_str().map(contract::strip_collection) == Some(module))
    };
    groups.filter(|(_, members)| lists_it(members)).map(|(group, _)| group).collect()
}
