//! What a task does, in all the ways that it can be written.

use super::catalog::CORE_MODULES;
use super::keywords::Part;
use super::{Inherited, Loader};
use crate::contract::{FreeForm, ModuleEntry};
use crate::modules;
use crate::text::words;
use crate::value::{Error, Map, Result, Text, Value, closest_match};

pub struct Action {
    /// The module's name as it was written.
    pub name: Text,
    pub runner: Runner,
    pub arguments: Arguments,
}

#[derive(Clone, Copy)]
pub enum Runner {
    Native(&'static ModuleEntry),
    /// A module that Ansible's Python runs.
    Foreign(&'static ModuleEntry),
    /// The name is a template, as in `action: "{{ manager }} name=git"`.
    Chosen,
    IncludeTasks,
    IncludeRole,
    ImportTasks,
    ImportRole,
    Meta(Meta),
}

#[derive(Clone, Debug, Default)]
pub struct Arguments {
    pub named: Map,
    /// What is not `key=value`: a command, a file name, or a template that gives all the arguments.
    pub loose: Option<Text>,
    /// `args` written as a template.
    pub templated: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meta {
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

const META: &[(&str, Meta)] = &[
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

const STEERING: &[(&str, Runner)] = &[
    ("include_tasks", Runner::IncludeTasks),
    ("include_role", Runner::IncludeRole),
    ("import_tasks", Runner::ImportTasks),
    ("import_role", Runner::ImportRole),
    ("include", Runner::ImportTasks),
    ("meta", Runner::Meta(Meta::Noop)),
];

/// The options that may stand among the words of a command.
const COMMAND_OPTIONS: &[&str] =
    &["chdir", "creates", "executable", "removes", "stdin", "stdin_add_newline", "strip_empty_ends", "warn"];

pub(super) fn without_builtin(name: &str) -> &str {
    name.strip_prefix("ansible.builtin.").or(name.strip_prefix("ansible.legacy.")).unwrap_or(name)
}

impl Loader<'_> {
    pub(super) fn action(&self, fields: &Map, inherited: &Inherited) -> Result<Action> {
        let (name, written) = self.name_and_arguments(fields, inherited)?;
        let mut runner = self.runner(&name, inherited).ok_or_else(|| unknown_module(&name))?;
        let mut arguments = Arguments::default();
        match fields.get("args") {
            None | Some(Value::Null) => {}
            Some(Value::Map(args)) => arguments.named.overlay(args),
            Some(template) if template.needs_rendering() => arguments.templated = Some(template.clone()),
            Some(_) => return Err(Error::syntax("`args` must be a mapping").at(fields.location_of("args"))),
        }
        for part in written {
            arguments.add(&part, &name, runner)?;
        }
        if let Runner::Meta(meta) = &mut runner {
            *meta = meta_action(arguments.loose.as_deref().unwrap_or_default().trim())
                .map_err(|it| it.at(name.location()))?;
        }
        Ok(Action { name, runner, arguments })
    }

    fn runner(&self, name: &Text, inherited: &Inherited) -> Option<Runner> {
        let steering = STEERING.iter().find(|(known, _)| *known == without_builtin(name)).map(|(_, runner)| *runner);
        steering
            .or_else(|| name.is_template().then_some(Runner::Chosen))
            .or_else(|| self.own_module(name, inherited).map(Runner::Foreign))
            .or_else(|| modules::find(name).map(Runner::Native))
            .or_else(|| self.installed_module(name, inherited).map(Runner::Foreign))
    }

    /// The module that a rendered name stands for.
    pub fn module(&self, name: &Text, inherited: &Inherited) -> Result<&'static ModuleEntry> {
        match self.runner(name, inherited) {
            Some(Runner::Native(entry) | Runner::Foreign(entry)) => Ok(entry),
            _ => Err(unknown_module(name)),
        }
    }

    /// The module's name, and the values that hold its arguments.
    fn name_and_arguments(&self, fields: &Map, inherited: &Inherited) -> Result<(Text, Vec<Value>)> {
        let names_action = |key: &Text| matches!(key.as_str(), "action" | "local_action") || !Part::Task.takes(key);
        let as_text = |key: &Value| key.as_text().cloned().unwrap_or_else(|| key.to_string().into());
        let mut candidates: Vec<_> =
            fields.iter().map(|(key, value)| (as_text(key), value)).filter(|(key, _)| names_action(key)).collect();
        if candidates.len() > 1 {
            let is_module = |key: &Text| Part::Task.takes(key) || self.runner(key, inherited).is_some();
            candidates.sort_by_key(|(key, _)| !is_module(key));
            let (first, second) = (&candidates[0].0, &candidates[1].0);
            return Err(match (is_module(first), is_module(second)) {
                (true, true) => {
                    Error::syntax(format!("a task runs one module, and this one names `{first}` and `{second}`"))
                        .at(second.location())
                        .hint(format!(
                            "if `{second}` is an option of `{first}`, indent it; else start a new task with `- `"
                        ))
                }
                (true, false) => unknown_keyword(second, first),
                _ => unknown_module(first),
            });
        }
        let Some((key, value)) = candidates.pop() else {
            return Err(Error::syntax("this task names no module").at(fields.location()));
        };
        if Part::Task.takes(&key) {
            spelled_out(value).map_err(|it| it.at(key.location()))
        } else {
            Ok((key, vec![value.clone()]))
        }
    }
}

/// The value of `action` or `local_action`.
fn spelled_out(value: &Value) -> Result<(Text, Vec<Value>)> {
    let mut named = value.as_map().cloned().unwrap_or_default();
    let line = named.remove("module").unwrap_or_else(|| value.clone());
    let line =
        line.as_text().ok_or_else(|| Error::syntax("`action` needs a module's name, as text or under `module`"))?;
    let text = line.trim_start();
    let name_starts = if text.starts_with("{{") { text.find("}}").unwrap_or(0) } else { 0 };
    let name_ends = text[name_starts..].find(char::is_whitespace).map_or(text.len(), |at| at + name_starts);
    let (name, rest) = text.split_at(name_ends);
    let nested = named.remove("args").unwrap_or_default();
    Ok((line.derive(name), vec![line.derive(rest.trim_start()).into(), named.into(), nested]))
}

impl Arguments {
    fn add(&mut self, written: &Value, module: &Text, runner: Runner) -> Result<()> {
        match written {
            Value::Null => {}
            Value::Map(named) => self.named.overlay(named),
            Value::Text(text) => {
                let runs_command = matches!(without_builtin(module), "command" | "shell" | "raw" | "script");
                let is_option = |key: &str| !runs_command || COMMAND_OPTIONS.contains(&key);
                let (named, loose) = words::split_arguments(text, &is_option)?;
                self.named.overlay(&named);
                self.loose = loose.or(self.loose.take());
            }
            // YAML reads `command: true` as a boolean.
            Value::Bool(_) | Value::Int(_) if takes_words(runner) => self.loose = Some(written.to_json_key().into()),
            other => {
                let message = format!("the arguments of `{module}` must be a mapping or text, not {}", other.kind());
                return Err(Error::syntax(message).at(module.location()));
            }
        }
        Ok(())
    }
}

fn takes_words(runner: Runner) -> bool {
    matches!(runner, Runner::Native(entry) if matches!(entry.spec.free_form, FreeForm::Words(_)))
}

fn meta_action(name: &str) -> Result<Meta> {
    META.iter().find(|(known, _)| *known == name).map(|(_, meta)| *meta).ok_or_else(|| {
        Error::new(format!("`meta` has no action `{name}`")).suggest(name, META.iter().map(|(known, _)| known))
    })
}

fn unknown_keyword(key: &Text, module: &str) -> Error {
    let fault = Error::syntax(format!("`{key}` is not a keyword of a task")).at(key.location());
    if modules::find(module).is_some_and(|entry| entry.spec.param(key).is_some()) {
        return fault.hint(format!("it is an option of `{module}`: indent it"));
    }
    fault.suggest(key, Part::Task.keywords().chain(["with_items", "with_dict"]))
}

fn unknown_module(name: &Text) -> Error {
    let fault = Error::syntax(format!("there is no module `{name}`")).at(name.location());
    let (prefix, short) = name.split_at(name.rfind('.').map_or(0, |at| at + 1));
    let native = modules::all().map(|entry| entry.spec.short_name());
    let known = native.chain(STEERING.iter().map(|(name, _)| *name)).chain(CORE_MODULES.split_whitespace());
    match closest_match(short, known.chain(["block"])) {
        Some(near) => fault.hint(format!("did you mean `{prefix}{near}`?")),
        None => fault.hint("it is not native, and neither the project nor an installed collection holds it"),
    }
}
