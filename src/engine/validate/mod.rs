//! Finds a playbook's faults without running it. What may yet be right at run time is at most a warning.

mod files;
mod handlers;
mod keywords;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use itertools::Itertools;

use super::run::Run;
use super::{Engine, arguments, play};
use crate::contract::{Args, FreeForm, ParamKind, Spec};
use crate::playbook::{ActionKind, InheritedContext, Play, PlaybookLoader, ScopeProvider, Task, tasks_in};
use crate::python::ansible_interpreter;
use crate::template::{Scope, TemplateProblem};
use crate::value::{Error, ErrorKind, Location, Map, Text, Value};

impl Engine {
    /// Every fault in the playbooks and in all that they name, in the order of their places.
    pub fn validate(&self, names: &[String]) -> Vec<Error> {
        let mut loader = PlaybookLoader::new(&self.0.controller, &self.0);
        let plays = names.iter().flat_map(|name| loader.load_playbook(name).plays).collect_vec();
        let (faults, checked, templates_checked, missing_files, words) = Default::default();
        let mut validator =
            Validator { run: &self.0, loader, faults, checked, templates_checked, missing_files, words };
        plays.iter().for_each(|play| validator.play(play));
        validator.report_missing_files();
        let position = |fault: &Error| fault.location.as_ref().map(|it| (it.path().to_owned(), it.line, it.column));
        let faults = validator.loader.take_errors().into_iter().chain(validator.faults);
        faults.unique_by(|fault| (position(fault), fault.message.clone())).sorted_by_key(position).collect()
    }
}

struct Validator<'a> {
    run: &'a Arc<Run>,
    loader: PlaybookLoader<'a>,
    faults: Vec<Error>,
    /// Layers of variables, by their address.
    checked: HashSet<usize>,
    templates_checked: HashSet<PathBuf>,
    missing_files: Vec<files::Missing>,
    /// The arguments of each task as text, to tell whether one of them may make a file that another needs.
    words: Vec<(usize, String)>,
}

/// A play's tasks and handlers, with those of every include whose name is known.
#[derive(Default)]
struct TargetAccess {
    tasks: Vec<Arc<Task>>,
    handlers: Vec<Vec<Arc<Task>>>,
    /// An include that was not followed may bring more handlers.
    is_partial: bool,
}

impl Validator<'_> {
    fn play(&mut self, play: &Play) {
        let scope = self.run.scope(&play.inherited, &play.public_roles);
        self.faults.extend(play::literal_faults(self.run, play, &scope));
        for (keyword, value) in play.fields.iter() {
            if !matches!(keyword.as_str(), Some("vars" | "roles" | "pre_tasks" | "tasks" | "post_tasks" | "handlers")) {
                self.templates(value, &play.inherited, Severity::Fault);
            }
        }
        match self.run.vars_files(play) {
            Ok(files) => self.variables(play.inherited.play.vars.iter().chain(files.iter()), &play.inherited),
            Err(fault) => self.faults.push(fault),
        }
        let reach = self.reach(play);
        for task in &reach.tasks {
            self.task(task, &self.run.scope(&task.inherited, &play.public_roles));
        }
        self.faults.extend(handlers::unanswered(&reach, &|task| self.run.scope(&task.inherited, &play.public_roles)));
    }

    fn reach(&mut self, play: &Play) -> TargetAccess {
        let tasks = play.tasks().chain(play.handlers.iter().flatten()).cloned().collect();
        let mut reach = TargetAccess { tasks, handlers: play.handlers.clone(), is_partial: false };
        let (mut followed, mut at) = (HashSet::new(), 0);
        while let Some(task) = reach.tasks.get(at).cloned() {
            at += 1;
            let is_include = matches!(task.action.kind, ActionKind::IncludeTasks | ActionKind::IncludeRole);
            if !is_include || !followed.insert(Arc::as_ptr(&task.fields)) {
                continue;
            }
            let Some(arguments) = literal_arguments(&task) else {
                reach.is_partial = true;
                continue;
            };
            self.loader.set_public_roles(&play.public_roles);
            match self.loader.load_include(&task, &arguments, &Map::new()) {
                Ok(loaded) => {
                    reach
                        .tasks
                        .extend(tasks_in(&loaded.steps).into_iter().chain(loaded.handlers.iter().flatten()).cloned());
                    reach.handlers.extend(loaded.handlers);
                }
                Err(fault) if fault.kind == ErrorKind::Syntax => self.faults.push(fault),
                Err(fault) => {
                    let name = ["file", "_raw_params", "name"].iter().find_map(|option| arguments.get(*option));
                    self.missing(fault, &name.map(Value::to_string).unwrap_or_default(), &task);
                    reach.is_partial = true;
                }
            }
        }
        reach
    }

    fn task(&mut self, task: &Arc<Task>, scope: &Scope) {
        let (action, inherited) = (&task.action, &task.inherited);
        let layers = [&inherited.role_defaults, &inherited.role_vars, &inherited.vars, &inherited.parameters];
        self.variables(layers.into_iter().flatten(), inherited);
        self.keywords(task, scope);
        let spec = match action.kind {
            ActionKind::Native(entry) => Some(entry.spec),
            ActionKind::Fallback(_) => {
                self.needs_python(&format!("the module `{}`", action.name), action.name.location());
                None
            }
            _ => None,
        };
        let mut written = action.arguments.named.clone();
        let mut is_complete = action.arguments.templated.is_none();
        match (&action.arguments.free_form, spec.map(|spec| spec.free_form)) {
            (Some(words), Some(FreeForm::Words(option))) => written.replace(words.derive(option).into(), words.into()),
            (Some(words), Some(_)) if !words.is_template() => {
                self.faults.extend(spec.map(|it| arguments::loose_words(words, it)))
            }
            (Some(words), _) => {
                self.text(words, task, scope);
                is_complete = false;
            }
            (None, _) => {}
        }
        self.words.push((
            Arc::as_ptr(&task.fields).addr(),
            format!("{} {:?}", Value::from(written.clone()), action.arguments.free_form),
        ));
        for (name, value) in &written {
            let param = name.as_str().and_then(|name| spec?.param(name));
            match param.map(|param| param.kind) {
                Some(ParamKind::Unrendered) => self.conditions(value.as_items(), inherited),
                _ => texts(value).into_iter().for_each(|text| self.text(text, task, scope)),
            }
        }
        if let Some(spec) = spec {
            self.options(task, spec, &written, is_complete, scope);
            self.named_files(task, spec, &written, scope);
        }
    }

    fn options(&mut self, task: &Task, spec: &Spec, written: &Map, is_complete: bool, scope: &Scope) {
        let defaults = arguments::defaults(task, spec, scope);
        let mut all = Map::new();
        defaults.iter().flatten().chain([written]).for_each(|layer| all.overlay(layer));
        for fault in Args::errors_before_rendering(spec, &all, is_complete && defaults.is_ok()) {
            let fault = fault.at(task.action.name.location());
            if fault.kind == ErrorKind::Unsupported {
                self.needs_python(&format!("{fault}, so the task"), fault.location.as_ref());
            } else {
                self.faults.push(fault);
            }
        }
    }

    /// A template among a task's arguments, and the files that its lookups name.
    fn text(&mut self, text: &Text, task: &Arc<Task>, scope: &Scope) {
        self.weigh(self.run.templar.check_template(text), &task.inherited, Severity::Fault);
        self.looked_up_files(text, task, scope);
    }

    /// A variable that is broken does no harm until it is used.
    fn variables<'m>(&mut self, layers: impl Iterator<Item = &'m Arc<Map>>, inherited: &InheritedContext) {
        for layer in layers {
            if self.checked.insert(Arc::as_ptr(layer).addr()) {
                self.templates(&layer.clone().into(), inherited, Severity::Warning);
            }
        }
    }

    fn templates(&mut self, value: &Value, inherited: &InheritedContext, severity: Severity) {
        for text in texts(value) {
            self.weigh(self.run.templar.check_template(text), inherited, severity);
        }
    }

    fn conditions(&mut self, conditions: &[Value], inherited: &InheritedContext) {
        for condition in conditions.iter().filter_map(Value::as_text).filter(|text| text.is_trusted()) {
            self.weigh(self.run.templar.check_expression(condition), inherited, Severity::Fault);
        }
    }

    fn weigh(&mut self, findings: Vec<TemplateProblem>, inherited: &InheritedContext, severity: Severity) {
        for TemplateProblem { error, unknown_plugin } in findings {
            match unknown_plugin {
                Some((kind, name)) if self.loader.has_plugin(kind, &name, inherited) => {
                    self.needs_python(&format!("the {} `{name}`", kind.as_str()), error.location.as_ref());
                }
                _ if severity == Severity::Warning => self.warn(&error),
                _ => self.faults.push(error),
            }
        }
    }

    fn needs_python(&self, what: &str, place: Option<&Location>) {
        let lack = if ansible_interpreter(&self.run.controller).is_some() { "" } else { ", which is not installed" };
        self.run.controller.warn(format!("{what} needs Ansible's Python{lack}"), place);
    }

    fn warn(&self, error: &Error) {
        let message = [&error.message].into_iter().chain(error.hints.first()).join("; ");
        self.run.controller.warn(message, error.location.as_ref());
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Severity {
    Fault,
    Warning,
}

/// The templates in a value, at any depth.
fn texts(value: &Value) -> Vec<&Text> {
    match value {
        Value::Text(text) if text.is_template() => vec![text],
        Value::List(items) => items.iter().flat_map(texts).collect(),
        Value::Map(map) => map.values().flat_map(texts).collect(),
        _ => Vec::new(),
    }
}

/// An include's arguments, if no template decides what it loads.
fn literal_arguments(task: &Task) -> Option<Map> {
    let written = &task.action.arguments;
    let mut arguments = written.named.clone();
    arguments.extend(written.free_form.as_ref().map(|name| ("_raw_params".into(), name.into())));
    let is_open = |(name, value): (&Value, &Value)| {
        value.needs_rendering() && (name.as_str() != Some("apply") || value.as_map().is_none())
    };
    (written.templated.is_none() && !arguments.iter().any(is_open)).then_some(arguments)
}
