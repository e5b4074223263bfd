//! Builds what a command works with from its flags and the process's surroundings.

use std::sync::{Arc, OnceLock};

use super::flags::{Overrides, ProjectFlags, VaultFlags};
use super::terminal::Keyboard;
use super::{config_file, open_files, passwords};
use crate::contract::{Passwords, RunContext};
use crate::controller::{Controller, config};
use crate::engine::{Engine, EngineOptions, Reporter};
use crate::inventory::Inventory;
use crate::modules::{self, K8S_LOOKUP};
use crate::report::{Console, LiveView};
use crate::template::Templar;
use crate::text::words;
use crate::value::{Error, Location, Map, Result, SourceText, Text, Value, yaml};

pub(super) struct Setup {
    pub controller: Arc<Controller>,
    pub console: Console,
    /// They are asked for once, however many engines there are.
    passwords: OnceLock<Result<Passwords>>,
}

/// The process's environment and working folder, with no settings yet.
pub(super) fn surroundings() -> Result<Controller> {
    let environment =
        std::env::vars_os().map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()));
    let folder =
        std::env::current_dir().map_err(|cause| Error::new(format!("cannot find the working folder: {cause}")))?;
    Ok(Controller::new(environment.collect(), folder))
}

impl Setup {
    pub fn new(flags: &[&dyn Overrides], vault: &VaultFlags) -> Result<Self> {
        Self::build(flags, Some(vault))
    }

    /// Asks for no vault password, not even one that the settings name.
    pub fn without_vault(flags: &[&dyn Overrides]) -> Result<Self> {
        Self::build(flags, None)
    }

    fn build(flags: &[&dyn Overrides], vault: Option<&VaultFlags>) -> Result<Self> {
        let mut controller = surroundings()?;
        let remarks;
        (controller.config, remarks) = config_file::read(&controller)?;
        let overrides: Vec<_> = flags.iter().flat_map(|flags| flags.settings(&controller)).collect();
        for (setting, value) in overrides.into_iter().filter(|(_, value)| !value.is_null()) {
            controller.config.set(setting, value);
        }
        controller.open_files = *open_files::RAISED;
        let fewer_forks = open_files::bound_forks(&mut controller);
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
        remarks.iter().for_each(|remark| controller.warn(&remark.message, remark.location.as_ref()));
        fewer_forks.into_iter().for_each(|message| controller.warn(message, None));
        if let Some(vault) = vault {
            controller.keyring = passwords::keyring(vault, &controller)?;
        }
        Ok(Self { controller: Arc::new(controller), console, passwords: OnceLock::new() })
    }

    /// An engine over the project's inventory. `options` gets its extra variables and its limit from `project`.
    pub fn engine(
        &self,
        project: &ProjectFlags,
        options: EngineOptions,
        reporter: Arc<dyn Reporter>,
    ) -> Result<Engine> {
        self.engine_with_view(project, options, reporter, None)
    }

    /// As [`Setup::engine`]. Tasks tell `live` what they are busy with.
    pub fn engine_with_view(
        &self,
        project: &ProjectFlags,
        options: EngineOptions,
        reporter: Arc<dyn Reporter>,
        live: Option<Arc<LiveView>>,
    ) -> Result<Engine> {
        let controller = &self.controller;
        let templar = self.templar();
        let extra_vars = self.all_extra_vars(project)?;
        let options = EngineOptions { extra_vars, limit: project.limit.clone(), ..options };
        let passwords = self.passwords.get_or_init(|| passwords::for_connections(controller)).clone()?;
        let terminal = Arc::new(Keyboard { console: self.console.clone(), live });
        let mut shared = RunContext::new(options.mode, options.gate.clone(), modules::EXECUTOR, Some(terminal));
        shared.passwords = passwords;
        shared.family_options.clone_from(&options.family_options);
        let inventory = self.inventory(project, &templar)?;
        Engine::new(templar, controller.clone(), inventory, options, Arc::new(shared), reporter)
    }

    pub fn templar(&self) -> Arc<Templar> {
        Templar::new(self.controller.clone(), &[K8S_LOOKUP])
    }

    pub fn inventory(&self, project: &ProjectFlags, templar: &Arc<Templar>) -> Result<Inventory> {
        Inventory::load(&self.inventory_sources(project), &self.controller, templar)
    }

    /// The weakest first.
    pub fn all_extra_vars(&self, project: &ProjectFlags) -> Result<Vec<Arc<Map>>> {
        project.extra_vars.iter().map(|text| self.extra_vars(text)).collect()
    }

    fn inventory_sources(&self, project: &ProjectFlags) -> Vec<String> {
        if !project.inventory.is_empty() {
            return project.inventory.clone();
        }
        let configured = self.controller.config.list(config::DEFAULT_HOST_LIST);
        let is_absent_default =
            |source: &str| source == config::DEFAULT_HOST_LIST.default && !std::path::Path::new(source).exists();
        configured.filter(|source| !is_absent_default(source)).map(str::to_owned).collect()
    }

    fn extra_vars(&self, text: &str) -> Result<Arc<Map>> {
        if let Some(path) = text.strip_prefix('@') {
            return self.controller.load_variables(&self.controller.absolute(path));
        }
        // Pipelines pass secrets this way, so an error never shows the text.
        let source = Arc::new(SourceText { path: "--extra-vars".into(), text: text.into(), is_confidential: true });
        if text.trim_start().starts_with(['{', '[']) {
            let loaded = yaml::load_project(&source, &|message, place| self.controller.warn(message, place))?;
            return Controller::to_variables(loaded, &source.path);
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
