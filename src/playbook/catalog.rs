//! Finds the modules and plugins that Ansible would find but that are not native. The search does not start Python.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use parking_lot::Mutex;

use super::collections::{BUILTIN, LEGACY, Route};
use super::locate::entry_names;
use super::module_defaults::ActionGroup;
use super::{InheritedContext, PlaybookLoader};
use crate::contract::ModuleEntry;
use crate::controller::{Controller, PluginType, config, files_under};
use crate::modules;
use crate::template::PluginKind;
use crate::text::names::{split_collection, strip_builtin_prefix, strip_collection};
use crate::value::{Error, Result, Value};

/// The modules that ansible-core ships.
pub(super) const CORE_MODULES: &str = "add_host apt apt_key apt_repository assemble assert async_status blockinfile \
    command copy cron deb822_repository debconf debug dnf dnf5 dpkg_selections expect fail fetch file find \
    gather_facts get_url getent git group group_by hostname include_vars iptables known_hosts lineinfile mount_facts \
    package package_facts pause ping pip raw reboot replace rpm_key script service service_facts set_fact set_stats \
    setup shell slurp stat subversion systemd systemd_service sysvinit tempfile template unarchive uri user \
    validate_argument_spec wait_for wait_for_connection yum yum_repository";

const MODULE_DIRECTORIES: [&str; 2] = ["library", "action_plugins"];

/// The modules, plugins and collections that can be named at one point of a play.
#[derive(Clone, Copy)]
pub(crate) struct Catalog<'a> {
    pub controller: &'a Controller,
    pub inherited: &'a InheritedContext,
}

/// What the catalogs of a playbook have read from disk.
#[derive(Debug, Default)]
pub(crate) struct CatalogCache {
    pub(super) python_packages: OnceLock<Vec<PathBuf>>,
    pub(super) runtimes: Mutex<HashMap<PathBuf, Result<Value>>>,
    pub(super) action_groups: Mutex<HashMap<String, Arc<ActionGroup>>>,
    identities: Mutex<HashMap<String, String>>,
    /// How many project directories have been searched, and the modules that were found in them.
    project_modules: Mutex<(usize, ProjectModules)>,
    rejected_modules: OnceLock<Result<Vec<Value>>>,
}

/// The names of a project's modules, each with the file of its action plugin if it has one.
type ProjectModules = HashMap<String, Option<PathBuf>>;

/// The module that a name leads to.
pub(crate) struct FoundModule {
    pub entry: &'static ModuleEntry,
    pub is_native: bool,
    /// The fully qualified name and the file of its action plugin, unless that is one of Ansible's own.
    pub action_plugin: Option<(String, PathBuf)>,
    pub deprecations: Vec<String>,
    /// The same for all names that lead to the module.
    identity: String,
}

impl FoundModule {
    fn native(entry: &'static ModuleEntry) -> Self {
        let identity = format!("native {}", entry.spec.name());
        Self { entry, is_native: true, action_plugin: None, deprecations: Vec::new(), identity }
    }

    /// A module that Ansible runs when it is given `name`.
    fn fallback(name: &str, identity: String) -> Self {
        let entry = modules::fallback_entry(name);
        Self { entry, is_native: false, action_plugin: None, deprecations: Vec::new(), identity }
    }
}

impl PlaybookLoader<'_> {
    pub(crate) fn has_plugin(&self, kind: PluginKind, name: &str, inherited: &InheritedContext) -> bool {
        self.catalog(inherited).has_plugin(kind, name)
    }

    pub(super) fn catalog<'c>(&'c self, inherited: &'c InheritedContext) -> Catalog<'c> {
        Catalog { controller: self.controller, inherited }
    }
}

impl<'a> Catalog<'a> {
    pub(super) fn cache(&self) -> &'a CatalogCache {
        &self.inherited.play.catalog_cache
    }

    /// The module that a task means by this name. A short name is looked for in the task's `collections`, then among
    /// the project's modules, and then among the builtin ones.
    pub(crate) fn find_module(&self, name: &str) -> Result<Option<FoundModule>> {
        if split_collection(name).is_some() {
            return self.module_outside_collections_keyword(name);
        }
        for collection in self.inherited.listed_collections().chain([LEGACY]).chain(self.inherited.outer_collections())
        {
            let qualified = format!("{collection}.{name}");
            let found =
                self.module_outside_collections_keyword(if collection == LEGACY { name } else { &qualified })?;
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    fn module_outside_collections_keyword(&self, name: &str) -> Result<Option<FoundModule>> {
        match split_collection(name).unwrap_or((LEGACY, name)) {
            (LEGACY, short) => match self.project_module(name, short) {
                None => self.builtin_module(name, short),
                found => Ok(found),
            },
            (BUILTIN, short) => self.builtin_module(name, short),
            _ => self.routed_module(name, name),
        }
    }

    /// What all names of one module have in common.
    pub(super) fn identify(&self, name: &str) -> Option<String> {
        if let Some(known) = self.cache().identities.lock().get(name) {
            return Some(known.clone());
        }
        let identity = self.module_outside_collections_keyword(name).ok()??.identity;
        self.cache().identities.lock().insert(name.to_owned(), identity.clone());
        Some(identity)
    }

    /// The module with this short name in a `library` or `action_plugins` directory. It overrides a native module, just
    /// as it overrides one of Ansible's.
    fn project_module(&self, written: &str, name: &str) -> Option<FoundModule> {
        let directories = self.controller.project_directories();
        let (searched, known) = &mut *self.cache().project_modules.lock();
        if *searched < directories.len() {
            let settings = [config::DEFAULT_MODULE_PATH, config::DEFAULT_ACTION_PLUGIN_PATH];
            for (kind, setting) in MODULE_DIRECTORIES.into_iter().zip(settings) {
                let configured = self.controller.config.list(setting).filter(|_| *searched == 0);
                let own = directories[*searched..].iter().map(|parent| parent.join(kind));
                add_modules_in(known, kind, own.chain(configured.map(|path| self.controller.absolute(path))));
            }
            *searched = directories.len();
            self.cache().identities.lock().clear();
        }
        if !known.contains_key(name) && !is_builtin_module(name) {
            for kind in MODULE_DIRECTORIES {
                let mut elsewhere = ProjectModules::new();
                add_modules_in(&mut elsewhere, kind, self.plugin_directories(kind).into_iter());
                known.extend(elsewhere.remove_entry(name));
            }
        }
        let identity = format!("{LEGACY}.{name}");
        let action_plugin = known.get(name)?.clone().map(|file| (identity.clone(), file));
        Some(FoundModule { action_plugin, ..FoundModule::fallback(written, identity) })
    }

    /// The module with this short name that is native or in ansible-core, or that has moved from there to a collection.
    fn builtin_module(&self, written: &str, name: &str) -> Result<Option<FoundModule>> {
        let qualified = format!("{BUILTIN}.{name}");
        if let Some(rejected) = self.rejected_modules()?.iter().find(|rejected| rejected.as_str() == Some(name)) {
            let error = Error::syntax(format!("the module `{name}` is in the `module_rejectlist`"));
            return Err(error.with_related_location("listed here", rejected.location()));
        }
        if let Some(entry) = modules::find(name) {
            return Ok(Some(FoundModule::native(entry)));
        }
        if is_builtin_module(name) {
            return Ok(Some(FoundModule::fallback(written, qualified)));
        }
        if self.runtime(BUILTIN)?.is_some() {
            return self.routed_module(written, &qualified);
        }
        // Without Ansible's list of the modules that have moved, any collection may be the new home.
        let has_it = |plugins: PathBuf| ["modules", "action"].iter().any(|kind| has_code(&plugins.join(kind), name));
        let is_installed = self.installed_collections().any(|directory| has_it(directory.join("plugins")));
        Ok(is_installed.then(|| FoundModule::fallback(written, qualified)))
    }

    /// The modules that the administrator forbids with `plugin_filters_cfg`.
    pub(super) fn rejected_modules(&self) -> Result<&[Value]> {
        let load = || {
            let setting = config::PLUGIN_FILTERS_CFG;
            let file = self.controller.config.text(setting).unwrap_or(setting.default);
            if file == setting.default && !Path::new(file).exists() {
                return Ok(Vec::new());
            }
            let filters = self.controller.load_variables(file.as_ref())?;
            let list = filters.get("module_rejectlist").or(filters.get("module_blacklist"));
            let missing = || Error::syntax(format!("`{file}` has no `module_rejectlist`")).at(filters.location());
            Ok(list.ok_or_else(missing)?.as_items().to_vec())
        };
        self.cache().rejected_modules.get_or_init(load).as_deref().map_err(Error::clone)
    }

    fn route(&self, kind: &str, name: &str) -> Result<Route> {
        let is_known = |name: &str| match split_collection(name) {
            Some((BUILTIN | LEGACY, short)) => is_builtin_module(short),
            qualified => qualified.is_some() && modules::find(name).is_some(),
        };
        self.follow_redirects(kind, name, &is_known, &has_code)
    }

    /// The module or action plugin at the end of the redirects of `qualified`. Ansible gets the name `written`, because
    /// a module and its action plugin may be redirected to different places.
    fn routed_module(&self, written: &str, qualified: &str) -> Result<Option<FoundModule>> {
        let module = self.route("modules", qualified)?;
        let action = self.route("action", module.action_plugin.as_deref().unwrap_or(qualified))?;
        if !module.exists && !action.exists {
            return Ok(None);
        }
        let has_foreign_action = action.exists && modules::find(&action.name).is_none();
        let native = modules::find(&module.name).filter(|_| module.exists && !has_foreign_action);
        let identity = if action.exists && module.action_plugin.is_none() { &action.name } else { &module.name };
        let found = native.map_or_else(|| FoundModule::fallback(written, identity.clone()), FoundModule::native);
        let action_file =
            split_collection(&action.name).filter(|_| has_foreign_action).and_then(|(collection, name)| {
                Some(self.find_collection(collection)?.join(format!("plugins/action/{}.py", name.replace('.', "/"))))
            });
        Ok(Some(FoundModule {
            action_plugin: action_file.map(|file| (action.name, file)),
            deprecations: module.deprecations.into_iter().chain(action.deprecations).unique().collect(),
            ..found
        }))
    }

    /// Why a module that was not found is missing, if it is in a collection that is not installed or has moved.
    pub(super) fn explain_missing_module(&self, name: &str) -> Option<String> {
        let in_each = self.inherited.listed_collections().chain([BUILTIN]).map(|listed| format!("{listed}.{name}"));
        let names = if split_collection(name).is_some() { vec![name.to_owned()] } else { in_each.collect() };
        names.iter().find_map(|start| {
            let end = self.route("modules", start).ok()?.name;
            let (collection, _) = split_collection(&end)?;
            let is_installed = [BUILTIN, LEGACY].contains(&collection) || self.find_collection(collection).is_some();
            match (end == *start, is_installed) {
                (true, _) => None,
                (false, true) => Some(format!("it is redirected to `{end}`, which does not exist")),
                (false, false) => Some(format!("it has moved to `{end}`, and `{collection}` is not installed")),
            }
        })
    }

    /// Whether the project or an installed collection appears to provide this filter, test or lookup.
    ///
    /// Only Python could tell for certain, since one file can define many plugins. A file counts if it is named after
    /// the plugin or, for a filter or a test, if it mentions the plugin's name.
    fn has_plugin(&self, kind: PluginKind, name: &str) -> bool {
        let word = kind.as_str();
        let PluginType { directory, setting } = kind.plugin_type();
        let has_plugin = |directory: &Path, name: &str| {
            let name = strip_collection(name);
            let forms = [format!("'{name}'"), format!("\"{name}\""), format!("def {name}("), format!("{name}=")];
            let defines = |file: &PathBuf| {
                std::fs::read_to_string(file).is_ok_and(|text| forms.iter().any(|form| text.contains(form)))
            };
            let is_python = |file: &&PathBuf| file.extension().is_some_and(|extension| extension == "py");
            let provides_plugin = |file: &PathBuf| {
                file.file_stem().is_some_and(|stem| stem == name) || (kind != PluginKind::Lookup && defines(file))
            };
            files_under(directory, usize::MAX).iter().filter(is_python).any(provides_plugin)
        };
        let leads_to_plugin = |start: &str| {
            let is_builtin = |name: &str| name != start && strip_builtin_prefix(name) != name;
            self.follow_redirects(word, start, &is_builtin, &has_plugin).is_ok_and(|route| route.exists)
        };
        let bare = strip_builtin_prefix(name);
        if split_collection(bare).is_some() {
            return leads_to_plugin(name);
        }
        let configured = self.controller.config.list(setting).map(|path| self.controller.absolute(path));
        let mut directories = self.plugin_directories(directory).into_iter().chain(configured);
        directories.any(|directory| has_plugin(&directory, bare))
            || match self.runtime(BUILTIN) {
                Ok(Some(_)) => leads_to_plugin(&format!("{BUILTIN}.{bare}")),
                _ => self.installed_collections().any(|path| has_code(&path.join("plugins").join(word), bare)),
            }
    }

    /// The strategy that a name leads to. For a builtin strategy, that is its short name.
    pub(crate) fn resolve_strategy(&self, name: &str) -> Result<String> {
        let is_builtin = |name: &str| strip_builtin_prefix(name) != name;
        let end = match split_collection(name) {
            Some(_) => self.follow_redirects("strategy", name, &is_builtin, &has_code)?.name,
            None => name.to_owned(),
        };
        Ok(strip_builtin_prefix(&end).to_owned())
    }

    /// The directories called `name` beside the playbook and in roles. Every installed role is searched, because once a
    /// role is loaded, every play can use its plugins.
    fn plugin_directories(&self, name: &str) -> Vec<PathBuf> {
        let installed = self
            .role_directories()
            .into_iter()
            .flat_map(|directory| entry_names(&directory).map(move |role| directory.join(role)));
        let owners = self.controller.project_directories().into_iter().chain(installed);
        owners.unique().map(|owner| owner.join(name)).filter(|directory| directory.is_dir()).collect()
    }

    fn installed_collections(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let children = |directory: PathBuf| entry_names(&directory).map(move |child| directory.join(child));
        self.collection_roots().into_iter().flat_map(children).flat_map(children)
    }
}

fn is_builtin_module(name: &str) -> bool {
    modules::find(name).is_some() || CORE_MODULES.split_whitespace().any(|module| module == name)
}

/// Whether a file may be a module or a plugin, which a module in any language can be.
fn is_code(file: &Path) -> bool {
    let documents = ["md", "txt", "rst", "yml", "yaml"];
    !file.extension().is_some_and(|extension| documents.iter().any(|ignored| extension == *ignored))
}

/// Whether one of a collection's plugin directories has the plugin. A dot in `name` stands for a subdirectory.
fn has_code(directory: &Path, name: &str) -> bool {
    let path = directory.join(name.replace('.', "/"));
    let is_plugin = |file: &Path| file.file_stem() == path.file_name() && is_code(file);
    path.with_extension("py").is_file()
        || path.parent().is_some_and(|parent| {
            entry_names(parent).any(|entry| is_plugin(entry.as_ref()) && parent.join(entry).is_file())
        })
}

/// Adds the modules in these directories. `kind` is `library` or `action_plugins`.
fn add_modules_in(modules: &mut ProjectModules, kind: &str, directories: impl Iterator<Item = PathBuf>) {
    for file in directories.flat_map(|directory| files_under(&directory, usize::MAX)).filter(|file| is_code(file)) {
        let Some(name) = file.file_stem().and_then(|stem| stem.to_str()) else { continue };
        // A leading underscore is the old way to mark a module as deprecated or as an alias.
        if let Some(alias) = name.strip_prefix('_').filter(|alias| !alias.starts_with('_')) {
            modules.entry(alias.to_owned()).or_default();
        }
        let action_file = modules.entry(name.to_owned()).or_default();
        if kind == "action_plugins" && file.extension().is_some_and(|extension| extension == "py") {
            action_file.get_or_insert(file);
        }
    }
}
