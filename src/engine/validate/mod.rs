//! Finds the errors in a playbook without running it. Anything that may still work at run time is at most a warning.

mod connections;
mod files;
mod handlers;
mod keywords;
mod known_values;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use itertools::Itertools;

use self::connections::ConnectionCheck;
pub(super) use self::connections::check_before_run;
use self::known_values::KnownValues;
use super::run::RunState;
use super::{Engine, arguments, play};
use crate::contract::{Args, FreeForm, ParamKind, Spec};
use crate::modules::Obstacle;
use crate::playbook::{ActionKind, InheritedContext, Play, PlaybookLoader, ScopeProvider, Task, tasks_in};
use crate::python::ansible_interpreter;
use crate::template::{Scope, TemplateProblem};
use crate::value::{Error, ErrorKind, Location, Map, Text, Value};

impl Engine {
    /// Every error in the playbooks and in the files that they refer to, sorted by location.
    pub(crate) fn validate(&self, names: &[String]) -> Vec<Error> {
        let mut loader = PlaybookLoader::new(&self.0.controller, &self.0);
        let plays = names.iter().flat_map(|name| loader.load_playbook(name).plays).collect_vec();
        let (errors, checked_layers, checked_templates, missing_files, task_arguments, assigned) = Default::default();
        let mut validator = Validator {
            run: &self.0,
            loader,
            errors,
            checked_layers,
            checked_templates,
            missing_files,
            task_arguments,
            assigned,
        };
        let mut connections = ConnectionCheck::new(&self.0);
        for play in &plays {
            connections.check_play(play, Some(&validator.check_play(play)));
        }
        validator.report_connections(connections);
        validator.report_missing_files();
        let position = |error: &Error| {
            error.location.as_ref().map(|location| (location.path().to_owned(), location.line, location.column))
        };
        let found = validator.loader.take_errors().into_iter().chain(validator.errors);
        found.unique_by(|error| (position(error), error.message.clone())).sorted_by_key(position).collect()
    }
}

struct Validator<'a> {
    run: &'a Arc<RunState>,
    loader: PlaybookLoader<'a>,
    errors: Vec<Error>,
    /// The addresses of the variable layers that were already checked.
    checked_layers: HashSet<usize>,
    checked_templates: HashSet<PathBuf>,
    missing_files: Vec<files::MissingFile>,
    /// Each task's address and its arguments as text. They show whether one task may create a file that another needs.
    task_arguments: Vec<(usize, String)>,
    /// See [`KnownValues::into_assigned`].
    assigned: HashSet<String>,
}

/// A play's tasks and handlers, with those of every include whose name is known.
#[derive(Default)]
struct ReachableTasks {
    tasks: Vec<Arc<Task>>,
    handlers: Vec<Vec<Arc<Task>>>,
    /// Whether some include could not be followed. It may bring more handlers.
    is_partial: bool,
    /// For each of `tasks`, the index of the include that brought it.
    included_by: Vec<Option<usize>>,
    /// The indexes of the includes whose file or role only the run can tell.
    unknown_includes: Vec<usize>,
}

impl ReachableTasks {
    /// The task with this index, and the includes that lead to it.
    fn path_to(&self, index: usize) -> Vec<&Task> {
        std::iter::successors(Some(index), |index| self.included_by[*index]).map(|index| &*self.tasks[index]).collect()
    }
}

impl Validator<'_> {
    /// Returns the tasks that the play may run.
    fn check_play(&mut self, play: &Play) -> Vec<Arc<Task>> {
        let scope = self.run.scope(&play.inherited, &play.public_roles);
        self.errors.extend(play::literal_keyword_errors(self.run, play, &scope));
        let entered = self.run.enter_playbook_directory(&play.inherited.play.directory);
        self.errors.extend(entered.and_then(|()| self.run.inventory.read().check_variable_sources()).err());
        for (keyword, value) in play.fields.iter() {
            if !matches!(keyword.as_str(), Some("vars" | "roles" | "pre_tasks" | "tasks" | "post_tasks" | "handlers")) {
                self.check_templates(value, &play.inherited, ProblemLevel::Error);
            }
        }
        match self.run.vars_files(play) {
            Ok(files) => self.check_variables(play.inherited.play.vars.iter().chain(files.iter()), &play.inherited),
            Err(error) => self.errors.push(error),
        }
        let mut known = KnownValues::new(self.run, play, std::mem::take(&mut self.assigned));
        let reachable = self.reachable_tasks(play, &mut known);
        for (index, task) in reachable.tasks.iter().enumerate() {
            let needs_python = self.check_task(task, &self.run.scope(&task.inherited, &play.public_roles));
            for need in needs_python.iter().filter(|_| known.may_reach(&reachable.path_to(index))) {
                self.warn_needs_python(&need.message, need.location.as_ref());
            }
        }
        for index in reachable.unknown_includes.iter().filter(|index| known.may_reach(&reachable.path_to(**index))) {
            let message = "what this includes depends on the run, so it is not checked";
            self.run.controller.warn(message, reachable.tasks[*index].location());
        }
        self.assigned = known.into_assigned();
        self.errors.extend(handlers::missing_handler_errors(&reachable, &|task| {
            self.run.scope(&task.inherited, &play.public_roles)
        }));
        reachable.tasks
    }

    fn report_connections(&mut self, check: ConnectionCheck) {
        for finding in check.into_findings() {
            match &finding.obstacle {
                Obstacle::Certain(error) if finding.is_reached => self.errors.push(finding.describe(error)),
                Obstacle::Certain(error) | Obstacle::Missing(error) => self.warn(&finding.describe(error)),
                Obstacle::NeedsPython(plugin) => self.warn_needs_python(plugin, finding.location.as_ref()),
            }
        }
    }

    fn reachable_tasks(&mut self, play: &Play, known: &mut KnownValues) -> ReachableTasks {
        let tasks = play.tasks().chain(play.handlers.iter().flatten()).cloned().collect_vec();
        let included_by = vec![None; tasks.len()];
        let mut reachable =
            ReachableTasks { tasks, included_by, handlers: play.handlers.clone(), ..ReachableTasks::default() };
        let mut followed = HashSet::new();
        for index in 0.. {
            let Some(task) = reachable.tasks.get(index).cloned() else { break };
            known.note_assignments(&task);
            if !matches!(task.action.kind, ActionKind::IncludeTasks | ActionKind::IncludeRole) {
                continue;
            }
            // What is included from several places is checked once, and any of them may lead a host to it.
            if !followed.insert(Arc::as_ptr(&task.fields)) {
                if let Some(first) = reachable.tasks.iter().position(|other| Arc::ptr_eq(&other.fields, &task.fields)) {
                    reachable.included_by[first] = None;
                }
                continue;
            }
            let (mut arguments, deciding) = include_arguments(&task);
            let is_literal =
                !deciding.values().any(Value::needs_rendering) && task.action.arguments.templated.is_none();
            reachable.is_partial |= !is_literal;
            let choices = match task.action.arguments.templated {
                Some(_) => vec![None],
                None if is_literal => vec![Some(deciding.into())],
                None => known.renderings(&task, &deciding.into()),
            };
            reachable.unknown_includes.extend(choices.contains(&None).then_some(index));
            for choice in choices.into_iter().flatten().filter_map(Value::into_map) {
                arguments.overlay(&choice);
                self.loader.set_public_roles(&play.public_roles);
                match self.loader.load_include(&task, &arguments, &Map::new()) {
                    Ok(loaded) => {
                        let tasks = tasks_in(&loaded.steps).into_iter().chain(loaded.handlers.iter().flatten());
                        reachable.tasks.extend(tasks.cloned());
                        reachable.included_by.resize(reachable.tasks.len(), Some(index));
                        reachable.handlers.extend(loaded.handlers);
                    }
                    // The run may give the template another value, or skip the task.
                    Err(_) if !is_literal => reachable.unknown_includes.push(index),
                    Err(error) if error.kind == ErrorKind::Syntax => self.errors.push(error),
                    Err(error) => {
                        let name = ["file", "_raw_params", "name"].iter().find_map(|option| arguments.get(*option));
                        self.add_missing_file(error, &name.map(Value::to_string).unwrap_or_default(), &task);
                        reachable.is_partial = true;
                    }
                }
            }
        }
        reachable
    }

    /// Returns what the task needs Python for: its module, or some of its options.
    fn check_task(&mut self, task: &Arc<Task>, scope: &Scope) -> Vec<Error> {
        let action = &task.action;
        let inherited = &task.inherited;
        let layers = [&inherited.role_defaults, &inherited.role_vars, &inherited.vars, &inherited.parameters];
        self.check_variables(layers.into_iter().flatten(), inherited);
        self.check_keywords(task, scope);
        let spec = match action.kind {
            ActionKind::Native(entry) => Some(entry.spec),
            _ => None,
        };
        let mut written = action.arguments.named.clone();
        let mut is_complete = action.arguments.templated.is_none();
        match (&action.arguments.free_form, spec.map(|spec| spec.free_form)) {
            (Some(words), Some(FreeForm::Words(option))) => written.replace(words.derive(option).into(), words.into()),
            (Some(words), Some(_)) if !words.is_template() => {
                self.errors.extend(spec.map(|spec| arguments::free_form_error(words, spec)));
            }
            (Some(words), _) => {
                self.check_argument_template(words, task, scope);
                is_complete = false;
            }
            (None, _) => {}
        }
        self.task_arguments.push((
            Arc::as_ptr(&task.fields).addr(),
            format!("{} {:?}", Value::from(written.clone()), action.arguments.free_form),
        ));
        for (name, value) in &written {
            let param = name.as_str().and_then(|name| spec?.param(name));
            match param.map(|param| param.kind) {
                Some(ParamKind::Unrendered) => self.check_conditions(value.as_items(), inherited),
                _ => templates_in(value).into_iter().for_each(|text| self.check_argument_template(text, task, scope)),
            }
        }
        if let Some(spec) = spec {
            self.check_file_options(task, spec, &written, scope);
            return self.check_options(task, spec, &written, is_complete, scope);
        }
        let needed = || Error::new(format!("the module `{}`", action.name)).at(action.name.location());
        matches!(action.kind, ActionKind::Fallback(_)).then(needed).into_iter().collect()
    }

    fn check_options(
        &mut self,
        task: &Task,
        spec: &Spec,
        written: &Map,
        is_complete: bool,
        scope: &Scope,
    ) -> Vec<Error> {
        let mut needs_python = Vec::new();
        let defaults = arguments::module_defaults(task, spec, scope);
        let mut all = Map::new();
        defaults.iter().flatten().chain([written]).for_each(|layer| all.overlay(layer));
        for error in Args::errors_before_rendering(spec, &all, is_complete && defaults.is_ok()) {
            let error = error.at(task.action.name.location());
            if error.kind == ErrorKind::Unsupported {
                needs_python.push(Error::new(format!("{error}, so the task")).at(error.location.as_ref()));
            } else {
                self.errors.push(error);
            }
        }
        needs_python
    }

    /// Checks a template in a task's arguments, and the files that its lookups name.
    fn check_argument_template(&mut self, text: &Text, task: &Arc<Task>, scope: &Scope) {
        self.report_findings(self.run.templar.check_template(text), &task.inherited, ProblemLevel::Error);
        self.check_lookup_files(text, task, scope);
    }

    /// Checks the templates in variables. An error is only a warning, because it does no harm until the variable is
    /// used.
    fn check_variables<'m>(&mut self, layers: impl Iterator<Item = &'m Arc<Map>>, inherited: &InheritedContext) {
        for layer in layers {
            if self.checked_layers.insert(Arc::as_ptr(layer).addr()) {
                self.check_templates(&layer.clone().into(), inherited, ProblemLevel::Warning);
            }
        }
    }

    fn check_templates(&mut self, value: &Value, inherited: &InheritedContext, severity: ProblemLevel) {
        for text in templates_in(value) {
            self.report_findings(self.run.templar.check_template(text), inherited, severity);
        }
    }

    fn check_conditions(&mut self, conditions: &[Value], inherited: &InheritedContext) {
        for condition in conditions.iter().filter_map(Value::as_text).filter(|text| text.is_trusted()) {
            self.report_findings(self.run.templar.check_expression(condition), inherited, ProblemLevel::Error);
        }
    }

    /// Reports each finding with the given severity. A plugin that is not native but that Ansible can run is a warning.
    fn report_findings(
        &mut self,
        findings: Vec<TemplateProblem>,
        inherited: &InheritedContext,
        severity: ProblemLevel,
    ) {
        for TemplateProblem { error, unknown_plugin } in findings {
            match unknown_plugin {
                Some((kind, name)) if self.loader.has_plugin(kind, &name, inherited) => {
                    self.warn_needs_python(&format!("the {} `{name}`", kind.as_str()), error.location.as_ref());
                }
                _ if severity == ProblemLevel::Warning => self.warn(&error),
                _ => self.errors.push(error),
            }
        }
    }

    fn warn_needs_python(&self, what: &str, location: Option<&Location>) {
        let suffix = if ansible_interpreter(&self.run.controller).is_some() { "" } else { ", which is not installed" };
        self.run.controller.warn(format!("{what} needs Ansible's Python{suffix}"), location);
    }

    fn warn(&self, error: &Error) {
        let message = [&error.message].into_iter().chain(error.hints.first()).join("; ");
        self.run.controller.warn(message, error.location.as_ref());
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ProblemLevel {
    Error,
    Warning,
}

/// The templates in a value, at any depth.
fn templates_in(value: &Value) -> Vec<&Text> {
    match value {
        Value::Text(text) if text.is_template() => vec![text],
        Value::List(items) => items.iter().flat_map(templates_in).collect(),
        Value::Map(map) => map.values().flat_map(templates_in).collect(),
        _ => Vec::new(),
    }
}

/// An include's arguments as they are written, and those among them that decide what it loads.
fn include_arguments(task: &Task) -> (Map, Map) {
    let written = &task.action.arguments;
    let mut arguments = written.named.clone();
    arguments.extend(written.free_form.as_ref().map(|name| ("_raw_params".into(), name.into())));
    let is_deciding = |(name, value): &(&Value, &Value)| name.as_str() != Some("apply") || value.as_map().is_none();
    let deciding = arguments.iter().filter(is_deciding).collect();
    (arguments, deciding)
}
