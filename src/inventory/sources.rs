//! Offers each inventory source to the enabled plugins, and decides what happens when a source cannot be read.

use std::collections::HashSet;
use std::path::Path;

use itertools::Itertools;
use regex::RegexSet;

use super::constructed::RuleContext;
use super::format::{self, KNOWN_PLUGINS, SourceFormat};
use super::graph::{InventoryGraph, UNGROUPED};
use super::layers::combine;
use super::python::{self, PluginWorker};
use super::{address, constructed, directory, ini, kubeconfig, script, terraform, yaml_source};
use crate::controller::{Controller, PluginType, config, is_interrupted};
use crate::map;
use crate::text::names::{strip_builtin_prefix, strip_collection, strip_legacy_prefix};
use crate::value::{Error, ErrorKind, Result, Value, is_secret_name};

/// Whether plugins may answer from the inventory cache. Otherwise they ask their servers, and update the cache.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CacheUse {
    Read,
    Renew,
}

/// Reads the sources into `graph`.
pub(super) fn read(
    graph: &mut InventoryGraph,
    sources: &[String],
    context: RuleContext,
    cache: CacheUse,
) -> Result<()> {
    let controller = graph.controller.clone();
    let mut reader = SourceReader {
        graph,
        controller: &controller,
        context,
        cache,
        own_plugins: own_plugin_names(&controller),
        worker: PluginWorker::new(&controller, context.templar),
        processed: Vec::new(),
    };
    sources.iter().try_for_each(|source| reader.read_source(source))?;
    if !reader.processed.is_empty() {
        // This runs after all sources, so that `all` also includes the groups of a source that failed partway.
        graph.groups().for_each(|group| graph.ensure_parent(group));
        graph.listed().clone().into_values().for_each(|host| graph.update_ungrouped(host));
    } else if controller.config.flag(config::INVENTORY_UNPARSED_IS_FAILED) {
        return Err(Error::new("no inventory was read").hint("name one with `-i`"));
    } else if controller.config.flag(config::INVENTORY_UNPARSED_WARNING) {
        controller.warn("no inventory was read; `localhost` needs none", None);
    }
    graph.source_variables = map! { "inventory_file" => Value::Null, "inventory_dir" => Value::Null }.into();
    Ok(())
}

/// The names of the inventory plugins beside the playbooks and in the configured directories.
fn own_plugin_names(controller: &Controller) -> HashSet<String> {
    PluginType::INVENTORY
        .files(controller)
        .iter()
        .filter_map(|file| Some(file.file_stem()?.to_str()?.to_owned()))
        .collect()
}

enum SourceError {
    /// `any_unparsed_is_failed` decides whether the run goes on without the source.
    Unreadable(Error),
    /// One of Ansible's plugins could not be run, or has failed. This always stops the run.
    Plugin(Error),
}

enum PluginAnswer {
    Read,
    /// The source is not for this plugin, for the given reason.
    Declined(String),
}

struct SourceReader<'a> {
    graph: &'a mut InventoryGraph,
    controller: &'a Controller,
    context: RuleContext<'a>,
    cache: CacheUse,
    own_plugins: HashSet<String>,
    worker: PluginWorker,
    /// The files and host lists that have been read to their end.
    processed: Vec<String>,
}

impl SourceReader<'_> {
    fn read_source(&mut self, source: &str) -> Result<()> {
        let config = &self.controller.config;
        let ignored = RegexSet::new(config.list(config::INVENTORY_IGNORE_PATTERNS))
            .map_err(|cause| Error::new(format!("`inventory_ignore_patterns` is not valid: {cause}")))?;
        let wanted = |path: &Path| {
            let name = directory::file_name(path);
            let is_stale_state = name.contains(".tfstate.") && name.ends_with(".backup");
            !["group_vars", "host_vars", "vars_plugins"].contains(&&*name)
                && !config.list(config::INVENTORY_IGNORE_EXTS).any(|ending| name.ends_with(ending))
                && !is_stale_state
                && !ignored.is_match(&name)
        };
        match directory::find_files(Path::new(source), &wanted) {
            Ok(files) => files.iter().map(|file| file.to_string_lossy()).try_for_each(|file| {
                let hint = "`inventory_ignore_patterns` under `[defaults]` leaves out a file that is no inventory";
                let result = self.offer_to_plugins(&file).map_err(|error| match error {
                    SourceError::Unreadable(error) if file != source => SourceError::Unreadable(error.hint(hint)),
                    other => other,
                });
                self.handle_result(&file, result)
            }),
            Err(error) => self.handle_result(source, Err(SourceError::Unreadable(error))),
        }
    }

    /// Handles the result of reading one source. If the run goes on after an error, the hosts and groups that the source
    /// has added so far stay in the inventory, as in Ansible.
    fn handle_result(&mut self, source: &str, result: Result<(), SourceError>) -> Result<()> {
        // The signal may have ended a script, and what was read without it must not pass for the inventory.
        if is_interrupted() {
            return Err(Error::of_kind(ErrorKind::Interrupted, "interrupted"));
        }
        let name = directory::file_name(Path::new(source));
        let incomplete = |error: Error| error.context(format!("cannot read all of the inventory `{name}`"));
        match result {
            Ok(()) => self.processed.push(source.to_owned()),
            Err(SourceError::Plugin(error)) => return self.fail(incomplete(error)),
            Err(SourceError::Unreadable(error)) => {
                if self.controller.config.flag(config::INVENTORY_ANY_UNPARSED_IS_FAILED) {
                    let hint = "to go on without it, set `any_unparsed_is_failed = false` under `[inventory]`";
                    let error =
                        if error.location.is_some() { incomplete(error) } else { error.context("the inventory") };
                    return self.fail(error.hint(hint));
                }
                let skipped = |error: Error| error.context("an inventory is skipped");
                let error = if error.location.is_some() { incomplete(error) } else { skipped(error) };
                super::warn_about(self.controller, &error);
            }
        }
        Ok(())
    }

    fn fail(&mut self, error: Error) -> Result<()> {
        let error = error.with_kind(ErrorKind::Other);
        if !self.context.inputs.passes_over_failures {
            return Err(error);
        }
        self.controller.warn(format!("{}; the hosts are reached as the journal says", error.message), None);
        self.graph.failure.get_or_insert(Error::new(error.message.clone()));
        Ok(())
    }

    /// Reads a source with the first plugin of `enable_plugins` that takes it.
    fn offer_to_plugins(&mut self, source: &str) -> Result<(), SourceError> {
        let format = SourceFormat::detect(source, self.controller);
        let named = match &format {
            Ok(SourceFormat::PluginFile { plugin, options }) => {
                let credentials = options.iter().filter(|(name, _)| name.as_str().is_some_and(is_secret_name));
                credentials.for_each(|(_, value)| self.controller.secrets.add_all(value));
                Some(plugin)
            }
            _ => None,
        };
        let mut refusals = Vec::new();
        for plugin in self.controller.config.list(config::INVENTORY_ENABLED) {
            if self.is_known(plugin) {
                match &format {
                    Ok(format) if format.readers().contains(&strip_builtin_prefix(plugin)) => {
                        return self.read_as(format, source, strip_builtin_prefix(plugin));
                    }
                    _ => continue,
                }
            }
            let is_for_another = named.is_some_and(|named| strip_collection(named) != strip_collection(plugin));
            match self.run_plugin(plugin, source, false) {
                Ok(PluginAnswer::Read) => return Ok(()),
                Ok(PluginAnswer::Declined(reason)) => refusals.push(reason),
                Err(error) if is_for_another => refusals.push(error.message.clone()),
                Err(error) => return Err(SourceError::Plugin(error)),
            }
        }
        let format = format.as_ref().map_err(|error| SourceError::Unreadable(error.clone()))?;
        let readers = format.readers().iter().map(|name| format!("`{name}`")).join(" or ");
        let error = Error::new(format!("no enabled inventory plugin reads `{source}`"));
        let error = refusals.into_iter().fold(error, Error::hint).hint(format!("add {readers} to `enable_plugins`"));
        Err(if named.is_some() { SourceError::Plugin(error) } else { SourceError::Unreadable(error) })
    }

    /// Whether the name means one of the [`KNOWN_PLUGINS`]. A plugin of the project replaces one with its short name.
    fn is_known(&self, plugin: &str) -> bool {
        KNOWN_PLUGINS.contains(&strip_builtin_prefix(plugin)) && !self.own_plugins.contains(strip_legacy_prefix(plugin))
    }

    fn read_as(&mut self, format: &SourceFormat, source: &str, reader: &str) -> Result<(), SourceError> {
        let path = Path::new(source);
        let directory = path.parent().unwrap_or(path);
        self.graph.source_variables = map! { "inventory_file" => path, "inventory_dir" => directory }.into();
        let result = match format {
            SourceFormat::HostList => self.read_host_list(source, reader == "advanced_host_list"),
            SourceFormat::Script => script::read(self.graph, path),
            SourceFormat::Ini(text) => ini::read(self.graph, text).map_err(|error| format::hint_at_script(error, text)),
            SourceFormat::Yaml(groups) => yaml_source::read(self.graph, groups),
            SourceFormat::TerraformState(text) => terraform::read_file(self.graph, text),
            SourceFormat::Toml { is_vault } => {
                return self.require_plugin("ansible.builtin.toml", source, *is_vault).map_err(SourceError::Plugin);
            }
            SourceFormat::PluginFile { plugin, options } => {
                match self.is_known(plugin).then(|| strip_builtin_prefix(plugin)) {
                    Some(constructed::NAME) => constructed::read(self.graph, options, self.context),
                    Some(kubeconfig::NAME) => kubeconfig::read(self.graph, options, directory, self.context),
                    Some(terraform::NAME) => terraform::read(self.graph, options, directory, self.context.templar),
                    _ => {
                        let known = KNOWN_PLUGINS.into_iter().chain(self.own_plugins.iter().map(String::as_str));
                        let known = known.map(str::to_owned).collect_vec();
                        let locate = |error: Error| error.at(plugin.location()).suggest(plugin, known);
                        return self.require_plugin(plugin, source, false).map_err(locate).map_err(SourceError::Plugin);
                    }
                }
            }
        };
        result.map_err(SourceError::Unreadable)
    }

    fn read_host_list(&mut self, list: &str, expands_ranges: bool) -> Result<()> {
        self.graph.source_variables = map! { "inventory_file" => list, "inventory_dir" => "None" }.into();
        for entry in list.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            let hosts = if expands_ranges {
                address::add_hosts(self.graph, &entry.into())?
            } else {
                let (name, port) = address::split_port(entry);
                vec![self.graph.add_host(&name.into(), port)]
            };
            for host in hosts {
                self.graph.add_to_group(UNGROUPED, host);
            }
        }
        Ok(())
    }

    /// Like [`Self::run_plugin`], for the only plugin that could read the source.
    fn require_plugin(&mut self, plugin: &str, source: &str, is_secret: bool) -> Result<()> {
        match self.run_plugin(plugin, source, is_secret)? {
            PluginAnswer::Read => Ok(()),
            PluginAnswer::Declined(reason) => Err(Error::new(reason)),
        }
    }

    /// Has one of Ansible's plugins read the source. `is_secret` says that all variables which it sets are secrets.
    fn run_plugin(&mut self, plugin: &str, source: &str, is_secret: bool) -> Result<PluginAnswer> {
        let context = format!("the inventory plugin `{plugin}`");
        let request = map! {
            "request" => "inventory",
            "plugin" => plugin,
            "source" => source,
            "processed_sources" => self.processed.clone(),
            "inventory" => python::snapshot(self.graph, &self.graph.listed().values().copied().collect()),
            "extra_vars" => python::encode(&combine(&self.context.inputs.extra_vars, self.controller).into()),
            "cache" => self.cache == CacheUse::Read,
        };
        let changes = self.worker.call_until_interrupted(request).map_err(|error| error.context(&context))?;
        if let Some(reason) = changes.get("declined") {
            return Ok(PluginAnswer::Declined(format!("{context}: {reason}")));
        }
        let (location, secrets) = (python::location_of(Path::new(source)), &self.controller.secrets);
        let decode = |variables: Option<&Value>| {
            let mut variables = python::decode_variables(variables, &location);
            if is_secret {
                let public = ["inventory_file", "inventory_dir"].map(|name| variables.remove(name).map(|v| (name, v)));
                variables = secrets.add_and_mark(variables.into()).into_map().unwrap_or_default();
                variables.overlay(&public.into_iter().flatten().collect());
            }
            variables
        };
        python::apply_changes(self.graph, &changes, &decode).map_err(|error| error.context(&context))?;
        Ok(PluginAnswer::Read)
    }
}
