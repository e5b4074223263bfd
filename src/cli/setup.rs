//! Builds a command's controller, console and engine from its flags and the process's environment.

use std::sync::{Arc, OnceLock};

use super::flags::{ProjectFlags, SettingOverrides, VaultFlags};
use super::terminal::ConsoleTerminal;
use super::{config_file, open_files, passwords};
use crate::contract::{Passwords, RunContext};
use crate::controller::{Controller, config};
use crate::engine::{Engine, EngineOptions, Reporter, cached_facts};
use crate::inventory::{Inventory, PluginInputs};
use crate::journal::{Environment, JournalStore};
use crate::modules::{self, K8S_LOOKUP};
use crate::report::{Console, LiveView};
use crate::state::{StateLock, StateStore};
use crate::template::Templar;
use crate::text::words;
use crate::value::{Error, Location, Map, Result, SourceText, Text, Value};

/// The controller and the console that a command works with.
pub(super) struct CommandSetup {
    pub controller: Arc<Controller>,
    pub console: Console,
    /// Cached, so that the user is prompted only once even if the command creates several engines.
    passwords: OnceLock<Result<Passwords>>,
}

/// A controller with the process's environment and working directory, and no settings yet.
pub(super) fn controller_from_process() -> Result<Controller> {
    let environment =
        std::env::vars_os().map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()));
    let directory =
        std::env::current_dir().map_err(|cause| Error::new(format!("cannot find the working directory: {cause}")))?;
    Ok(Controller::new(environment.collect(), directory))
}

impl CommandSetup {
    pub(super) fn new(flags: &[&dyn SettingOverrides], vault: &VaultFlags) -> Result<Self> {
        Self::build(flags, Some(vault))
    }

    /// Reads no vault password, not even one that the settings name.
    pub(super) fn without_vault(flags: &[&dyn SettingOverrides]) -> Result<Self> {
        Self::build(flags, None)
    }

    fn build(flags: &[&dyn SettingOverrides], vault: Option<&VaultFlags>) -> Result<Self> {
        let mut controller = controller_from_process()?;
        let warnings;
        (controller.config, warnings) = config_file::read(&controller)?;
        let overrides: Vec<_> = flags.iter().flat_map(|flags| flags.settings(&controller)).collect();
        for (setting, value) in overrides.into_iter().filter(|(_, value)| !value.is_null()) {
            controller.config.set(setting, value);
        }
        controller.config.ansible_version()?;
        if controller.config.number(config::DEFAULT_FORKS) == 0 {
            return Err(Error::bad_options("`forks` must be at least 1"));
        }
        controller.open_files = *open_files::RAISED_LIMIT;
        let forks_warning = open_files::limit_forks(&mut controller);
        let console = Console::new(&controller);
        super::logging::write_to(&console);
        controller.on_warning({
            let console = console.clone();
            move |warning| console.warning(warning)
        });
        controller.on_stderr({
            let console = console.clone();
            move |line| console.print_stderr(line)
        });
        for warning in &warnings {
            controller.warn(&warning.message, warning.location.as_ref());
        }
        if let Some(message) = forks_warning {
            controller.warn(message, None);
        }
        if let Some(vault) = vault {
            controller.keyring = passwords::keyring(vault, &controller)?;
        }
        Ok(Self { controller: Arc::new(controller), console, passwords: OnceLock::new() })
    }

    /// Creates an engine for the project's inventory. The extra variables and the limit come from `project`.
    pub(super) fn engine(
        &self,
        project: &ProjectFlags,
        options: EngineOptions,
        reporter: Arc<dyn Reporter>,
    ) -> Result<Engine> {
        self.engine_with_live_view(project, options, reporter, None)
    }

    /// Like [`Self::engine`]. Tasks report their current activity to `live`.
    pub(super) fn engine_with_live_view(
        &self,
        project: &ProjectFlags,
        options: EngineOptions,
        reporter: Arc<dyn Reporter>,
        live: Option<Arc<LiveView>>,
    ) -> Result<Engine> {
        let controller = &self.controller;
        let templar = self.templar();
        if options.mode.is_plan() {
            let gate = options.gate.clone();
            templar.start_plan(move |command| gate.binder().is_none_or(|binder| binder.allows_lookup_command(command)));
        }
        let extra_vars = self.all_extra_vars(project)?;
        let inputs = self.plugin_inputs(extra_vars.clone(), &templar);
        let inputs = PluginInputs { passes_over_failures: options.gate.is_rolling_back(), ..inputs };
        let options = EngineOptions { extra_vars, limit: project.limit.clone(), ..options };
        let passwords = self.passwords.get_or_init(|| passwords::connection_passwords(controller)).clone()?;
        let terminal = Arc::new(ConsoleTerminal { console: self.console.clone(), live });
        let mut run_context = RunContext::new(options.mode, options.gate.clone(), modules::EXECUTOR, Some(terminal));
        run_context.passwords = passwords;
        run_context.family_options.clone_from(&options.family_options);
        let (shared, environment) = (controller.clone(), self.environment(&project.inventory));
        let identify = move || Ok(format!("{} {environment}", crate::journal::project_name(&shared)?));
        run_context.family_options.insert(modules::ProjectIdentity(Arc::new(identify)));
        let inventory = self.inventory(project, inputs, &templar)?;
        Engine::new(templar, controller.clone(), inventory, options, Arc::new(run_context), reporter)
    }

    /// What `-v` adds to a command that runs no task.
    pub(super) fn describe_if_verbose(&self) {
        let config = &self.controller.config;
        if config.number(config::DEFAULT_VERBOSITY) > 0 {
            self.console.print_stderr(&match &config.file {
                Some(file) => format!("Using {} as config file", file.display()),
                None => "No config file found; using defaults".into(),
            });
        }
    }

    pub(super) fn templar(&self) -> Arc<Templar> {
        Templar::new(self.controller.clone(), &[K8S_LOOKUP])
    }

    pub(super) fn plugin_inputs(&self, extra_vars: Vec<Arc<Map>>, templar: &Arc<Templar>) -> PluginInputs {
        let cached_facts = Some(cached_facts(&self.controller, templar));
        PluginInputs { extra_vars, cached_facts, passes_over_failures: false }
    }

    pub(super) fn inventory(
        &self,
        project: &ProjectFlags,
        inputs: PluginInputs,
        templar: &Arc<Templar>,
    ) -> Result<Inventory> {
        Inventory::load_with(&self.controller.inventory_sources(&project.inventory), inputs, &self.controller, templar)
    }

    /// Makes the plugins and collections beside the playbooks available to the inventory, which is read before them.
    pub(super) fn add_plugins_beside(&self, playbooks: &[String]) {
        for playbook in playbooks.iter().map(|name| self.controller.absolute(name)).filter(|path| path.is_file()) {
            self.controller.add_project_directory(playbook.parent().unwrap_or(&playbook));
        }
    }

    /// The same for a command that has `--playbook-dir` in place of playbooks.
    pub(super) fn add_plugins_of_playbook_dir(&self) {
        if let Some(directory) = self.controller.config.text(config::PLAYBOOK_DIR) {
            self.controller.add_project_directory(directory.as_ref());
        }
    }

    /// The variables of each `--extra-vars`, in order of increasing precedence.
    pub(super) fn all_extra_vars(&self, project: &ProjectFlags) -> Result<Vec<Arc<Map>>> {
        project.extra_vars.iter().map(|text| self.extra_vars(text)).collect()
    }

    pub(super) fn journal_store(&self) -> Result<JournalStore> {
        JournalStore::new(StateStore::open(&self.controller)?, &self.controller)
    }

    /// The environment of a run that is given these inventory sources.
    pub(super) fn environment(&self, given: &[String]) -> Environment {
        Environment::of(&self.controller.inventory_sources(given), &self.controller)
    }

    /// The environment that `-i` names. An inventory in the settings is a default, which names none.
    pub(super) fn named_environment(&self, given: &[String]) -> Option<Environment> {
        (!given.is_empty()).then(|| self.environment(given))
    }

    /// The lock for a run that keeps no journal. Such a run needs no state directory, and without one it takes no lock.
    pub(super) fn lock_without_journal(&self, given: &[String]) -> Result<Option<Arc<StateLock>>> {
        let store = match self.journal_store() {
            Err(_) if self.controller.config.text(config::STATE).is_none() => return Ok(None),
            store => store?,
        };
        Ok(Some(store.lock(&self.environment(given), true)))
    }

    fn extra_vars(&self, text: &str) -> Result<Arc<Map>> {
        if let Some(path) = text.strip_prefix('@') {
            return self.controller.load_variables(&self.controller.absolute(path));
        }
        if text.starts_with(['/', '.']) {
            return Err(Error::bad_options("`--extra-vars` is given a path, which would set nothing")
                .hint("put `@` before the name of a file"));
        }
        // Pipelines pass secrets this way, so an error never shows the text.
        let source = Arc::new(SourceText { path: "--extra-vars".into(), text: text.into(), is_confidential: true });
        if text.trim_start().starts_with(['{', '[']) {
            let loaded = self.controller.parse_project_text(&source)?;
            return self.controller.to_variables(loaded, &source.path);
        }
        let (variables, loose) = words::split_arguments(&Text::trusted(text, Location::new(&source, 1, 1)), &|_| true)?;
        if loose.is_some() {
            let hint = if self.controller.absolute(text).is_file() {
                "put `@` before the name of a file"
            } else {
                "put quotes around a value that has spaces"
            };
            let last = variables
                .keys()
                .last()
                .map(Value::to_string)
                .map(|name| format!(" after `{name}`"))
                .unwrap_or_default();
            self.controller.warn(
                format!("`--extra-vars` has words{last} that are not `key=value`, and they set nothing: {hint}"),
                None,
            );
        }
        Ok(Arc::new(variables))
    }
}
