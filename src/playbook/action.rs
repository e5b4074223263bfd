//! Parses a task's action: the module and its arguments, in all the forms that Ansible accepts.

use std::path::PathBuf;

use super::catalog::{CORE_MODULES, Catalog, FoundModule};
use super::keywords::PlaybookElement;
use super::{InheritedContext, PlaybookLoader};
use crate::contract::{FreeForm, ModuleEntry};
use crate::modules;
use crate::text::names::{split_collection, strip_builtin_prefix};
use crate::text::words;
use crate::value::{Error, Map, Result, Text, Value, closest_match};

/// What a task runs, and with which arguments.
pub(crate) struct TaskAction {
    /// The module's name as it was written.
    pub name: Text,
    pub kind: ActionKind,
    pub arguments: TaskArguments,
    /// The name and the file of the action plugin, if it is the project's or a collection's.
    pub plugin: Option<(String, PathBuf)>,
}

/// What an action's name resolves to.
#[derive(Clone, Copy)]
pub(crate) enum ActionKind {
    Native(&'static ModuleEntry),
    /// A module that is not native, and so runs through Ansible.
    Fallback(&'static ModuleEntry),
    /// The name is a template, as in `action: "{{ manager }} name=git"`, so it is resolved when the task runs.
    Templated,
    IncludeTasks,
    IncludeRole,
    ImportTasks,
    ImportRole,
    Meta(Meta),
}

/// An action's arguments, before they are rendered.
#[derive(Clone, Debug, Default)]
pub(crate) struct TaskArguments {
    pub named: Map,
    /// The text that is not `key=value`: a command, a file name, or a template that gives all the arguments.
    pub free_form: Option<Text>,
    /// The `args` keyword, if it is written as a template.
    pub templated: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Meta {
    ClearFacts,
    ClearHostErrors,
    EndBatch,
    EndHost,
    EndPlay,
    EndRole,
    FlushHandlers,
    Noop,
    RefreshInventory,
    ResetConnection,
}

const META_ACTIONS: &[(&str, Meta)] = &[
    ("clear_facts", Meta::ClearFacts),
    ("clear_host_errors", Meta::ClearHostErrors),
    ("end_batch", Meta::EndBatch),
    ("end_host", Meta::EndHost),
    ("end_play", Meta::EndPlay),
    ("end_role", Meta::EndRole),
    ("flush_handlers", Meta::FlushHandlers),
    ("noop", Meta::Noop),
    ("refresh_inventory", Meta::RefreshInventory),
    ("reset_connection", Meta::ResetConnection),
];

/// The actions that the loader or the engine carries out, instead of a module.
const ENGINE_ACTIONS: &[(&str, ActionKind)] = &[
    ("include_tasks", ActionKind::IncludeTasks),
    ("include_role", ActionKind::IncludeRole),
    ("import_tasks", ActionKind::ImportTasks),
    ("import_role", ActionKind::ImportRole),
    ("include", ActionKind::ImportTasks),
    ("meta", ActionKind::Meta(Meta::Noop)),
];

/// The only `key=value` words of a command that are options. Any other belongs to the command itself.
const COMMAND_OPTIONS: &[&str] =
    &["chdir", "creates", "executable", "removes", "stdin", "stdin_add_newline", "strip_empty_ends", "warn"];

fn engine_action(name: &str) -> Option<ActionKind> {
    ENGINE_ACTIONS.iter().find(|(known, _)| *known == strip_builtin_prefix(name)).map(|(_, kind)| *kind)
}

pub(super) fn is_engine_action(name: &str) -> bool {
    engine_action(name).is_some()
}

impl PlaybookLoader<'_> {
    pub(super) fn load_action(&self, fields: &Map, inherited: &InheritedContext) -> Result<TaskAction> {
        let (name, written) = self.name_and_arguments(fields, inherited)?;
        let (mut kind, plugin) = match engine_action(&name) {
            Some(kind) => (kind, None),
            None if name.is_template() => (ActionKind::Templated, None),
            None => {
                let found = self.catalog(inherited).resolve_module(&name)?;
                let kind = if found.is_native { ActionKind::Native } else { ActionKind::Fallback };
                (kind(found.entry), found.action_plugin)
            }
        };
        let mut arguments = TaskArguments::default();
        match fields.get("args") {
            None | Some(Value::Null) => {}
            Some(Value::Map(args)) => arguments.named.overlay(args),
            Some(template) if template.needs_rendering() => arguments.templated = Some(template.clone()),
            Some(_) => return Err(Error::syntax("`args` must be a mapping").at(fields.location_of("args"))),
        }
        for part in written {
            arguments.add(&part, &name, kind)?;
        }
        let takes_raw_params = |(_, file): &(_, PathBuf)| {
            std::fs::read_to_string(file).is_ok_and(|source| source.contains("supports_raw_params = True"))
        };
        if let Some(words) = arguments.free_form.take_if(|_| plugin.as_ref().is_some_and(takes_raw_params)) {
            arguments.named.insert("_raw_params", words);
        }
        if let ActionKind::Meta(meta) = &mut kind {
            *meta = parse_meta_action(arguments.free_form.as_deref().unwrap_or_default().trim())
                .map_err(|error| error.at(name.location()))?;
        }
        Ok(TaskAction { name, kind, arguments, plugin })
    }

    /// Finds the module's name among a task's fields, along with the values that hold its arguments.
    fn name_and_arguments(&self, fields: &Map, inherited: &InheritedContext) -> Result<(Text, Vec<Value>)> {
        let names_action =
            |key: &Text| matches!(key.as_str(), "action" | "local_action") || !PlaybookElement::Task.accepts(key);
        let as_text = |key: &Value| key.as_text().cloned().unwrap_or_else(|| key.to_string().into());
        let mut candidates: Vec<_> =
            fields.iter().map(|(key, value)| (as_text(key), value)).filter(|(key, _)| names_action(key)).collect();
        if candidates.len() > 1 {
            let catalog = self.catalog(inherited);
            let is_module = |key: &Text| {
                PlaybookElement::Task.accepts(key)
                    || is_engine_action(key)
                    || key.is_template()
                    || !matches!(catalog.find_module(key), Ok(None))
            };
            candidates.sort_by_key(|(key, _)| !is_module(key));
            let first = &candidates[0].0;
            let second = &candidates[1].0;
            return Err(match (is_module(first), is_module(second)) {
                (true, true) => {
                    Error::syntax(format!("a task runs one module, and this one names `{first}` and `{second}`"))
                        .at(second.location())
                        .hint(format!(
                            "if `{second}` is an option of `{first}`, indent it; else start a new task with `- `"
                        ))
                }
                (true, false) => unknown_keyword(second, first),
                _ => catalog.unknown_module(first).at(first.location()),
            });
        }
        let Some((key, value)) = candidates.pop() else {
            return Err(Error::syntax("this task names no module").at(fields.location()));
        };
        if PlaybookElement::Task.accepts(&key) {
            parse_action_keyword(value).map_err(|error| error.at(key.location()))
        } else {
            Ok((key, vec![value.clone()]))
        }
    }
}

/// Splits the value of `action` or `local_action` into the module's name and the values that hold its arguments.
fn parse_action_keyword(value: &Value) -> Result<(Text, Vec<Value>)> {
    let mut named = value.as_map().cloned().unwrap_or_default();
    let line = named.remove("module").unwrap_or_else(|| value.clone());
    let line =
        line.as_text().ok_or_else(|| Error::syntax("`action` needs a module's name, as text or under `module`"))?;
    let text = line.trim_start();
    let name_starts = if text.starts_with("{{") { text.find("}}").unwrap_or(0) } else { 0 };
    let name_ends = text[name_starts..].find(char::is_whitespace).map_or(text.len(), |index| index + name_starts);
    let (name, rest) = text.split_at(name_ends);
    let nested = named.remove("args").unwrap_or_default();
    Ok((line.derive(name), vec![line.derive(rest.trim_start()).into(), named.into(), nested]))
}

impl TaskArguments {
    fn add(&mut self, written: &Value, module: &Text, kind: ActionKind) -> Result<()> {
        match written {
            Value::Null => {}
            Value::Map(named) => self.named.overlay(named),
            Value::Text(text) => {
                let runs_command = matches!(strip_builtin_prefix(module), "command" | "shell" | "raw" | "script")
                    || matches!(kind, ActionKind::Fallback(entry) if matches!(entry.spec.free_form, FreeForm::Words(_)));
                let is_option = |key: &str| !runs_command || COMMAND_OPTIONS.contains(&key);
                let (named, free_form) = words::split_arguments(text, &is_option)?;
                self.named.overlay(&named);
                self.free_form = free_form.or(self.free_form.take());
            }
            // YAML reads `command: true` as a boolean.
            Value::Bool(_) | Value::Int(_) if takes_free_form(kind) => {
                self.free_form = Some(written.to_json_key().into());
            }
            other => {
                let message = format!("the arguments of `{module}` must be a mapping or text, not {}", other.kind());
                return Err(Error::syntax(message).at(module.location()));
            }
        }
        Ok(())
    }
}

fn takes_free_form(kind: ActionKind) -> bool {
    matches!(kind, ActionKind::Native(entry) if matches!(entry.spec.free_form, FreeForm::Words(_)))
}

fn parse_meta_action(name: &str) -> Result<Meta> {
    META_ACTIONS.iter().find(|(known, _)| *known == name).map(|(_, meta)| *meta).ok_or_else(|| {
        Error::new(format!("`meta` has no action `{name}`")).suggest(name, META_ACTIONS.iter().map(|(known, _)| known))
    })
}

fn unknown_keyword(key: &Text, module: &str) -> Error {
    let error = Error::syntax(format!("`{key}` is not a keyword of a task")).at(key.location());
    if modules::find(module).is_some_and(|entry| entry.spec.param(key).is_some()) {
        return error.hint(format!("it is an option of `{module}`: indent it"));
    }
    error.suggest(key, PlaybookElement::Task.keywords().chain(["with_items", "with_dict"]))
}

impl Catalog<'_> {
    /// The module that a task names, with a warning if it is deprecated.
    pub(crate) fn resolve_module(&self, name: &Text) -> Result<FoundModule> {
        let found = self.find_module(name).and_then(|found| found.ok_or_else(|| self.unknown_module(name)));
        let found = found.map_err(|error| error.at(name.location()))?;
        for message in &found.deprecations {
            self.controller.warn(message, name.location());
        }
        Ok(found)
    }

    pub(super) fn unknown_module(&self, name: &str) -> Error {
        let error = Error::syntax(format!("there is no module `{name}`"));
        if let Some(reason) = self.explain_missing_module(name) {
            return error.hint(reason);
        }
        let (prefix, short) = name.split_at(name.rfind('.').map_or(0, |index| index + 1));
        let native = modules::all().map(|entry| entry.spec.short_name());
        let known = native.chain(ENGINE_ACTIONS.iter().map(|(name, _)| *name)).chain(CORE_MODULES.split_whitespace());
        let error = match closest_match(short, known.chain(["block"])) {
            Some(near) => error.hint(format!("did you mean `{prefix}{near}`?")),
            None => error.hint("it is not native, and neither the project nor an installed collection holds it"),
        };
        match split_collection(name).map(|(collection, _)| collection) {
            None | Some("ansible.builtin" | "ansible.legacy") => error,
            Some(collection) => error.hint(super::locate::collection_install_hint(collection)),
        }
    }
}
