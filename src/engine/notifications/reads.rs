//! Tells from their syntax which variables some handlers may read, since a change is recorded before they run.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use crate::contract::ParamKind;
use crate::engine::arguments;
use crate::engine::batch::Batch;
use crate::engine::executor::notify_topics;
use crate::engine::planning::evaluate;
use crate::engine::variables::TaskVariables;
use crate::inventory::{HostId, KUBE_CONTEXT, KUBECONFIG};
use crate::playbook::{ActionKind, PlaybookLoader, Task, tasks_in};
use crate::template::{Reference, Scope, TemplateFileOptions};
use crate::value::{Map, Text, Value};

/// Every task reads these without naming them, and their definitions may refer to other variables.
const CONNECTION_VARIABLES: &[&str] =
    &["ansible_host", "ansible_port", "ansible_user", "ansible_become_user", KUBE_CONTEXT, KUBECONFIG];

/// The keywords of a play that apply to its handlers although those do not inherit them.
const PLAY_KEYWORDS: &[&str] = &[
    "fact_path",
    "force_handlers",
    "gather_facts",
    "gather_subset",
    "gather_timeout",
    "max_fail_percentage",
    "name",
    "strategy",
    "vars_files",
];

/// What some handlers may read on one host, with all that they include and notify.
#[derive(Default)]
pub(super) struct HandlerReads {
    pub handlers: Vec<Arc<Task>>,
    pub names: HashSet<String>,
    /// The names that may be looked up in `hostvars` for another host.
    pub foreign_names: HashSet<String>,
    /// The delegates, and the hosts that are named in `hostvars`.
    pub other_hosts: HashSet<String>,
    /// Whether a delegate, or a host in `hostvars`, is known only when the handler runs.
    pub reaches_any_host: bool,
    /// Whether a variable or a file has a name that is known only when the handler runs.
    pub reads_any_variable: bool,
}

impl HandlerReads {
    pub(super) fn of(batch: &Batch, host: HostId, handlers: Vec<Arc<Task>>) -> Self {
        let mut reads = Self::default();
        reads.add_handlers(handlers);
        let mut next = 0;
        while let Some(handler) = reads.handlers.get(next).cloned() {
            reads.add_task(batch, host, &handler, &mut HashSet::new());
            next += 1;
        }
        reads
    }

    pub(super) fn may_read(&self, name: &str) -> bool {
        self.reads_any_variable || self.names.contains(name)
    }

    /// The names that look like those of facts.
    pub(super) fn named_facts(&self) -> impl Iterator<Item = &String> {
        self.names.iter().filter(|name| name.starts_with("ansible_") && !CONNECTION_VARIABLES.contains(&name.as_str()))
    }

    fn add_handlers(&mut self, handlers: Vec<Arc<Task>>) {
        for handler in handlers {
            if !self.handlers.iter().any(|known| Arc::ptr_eq(known, &handler)) {
                self.handlers.push(handler);
            }
        }
    }

    /// `included` names the files and roles that have been followed already, because includes may form a cycle.
    fn add_task(&mut self, batch: &Batch, host: HostId, task: &Task, included: &mut HashSet<String>) {
        let Ok(variables) = batch.task_variables(task, Some(host)) else {
            self.reads_any_variable = true;
            return;
        };
        let scope = variables.clone().into_scope().speculative();
        let mut follower = Follower { reads: self, variables: &variables, scope: &scope, visited: HashSet::new() };
        PLAY_KEYWORDS.iter().filter_map(|name| batch.play.fields.get(*name)).for_each(|value| follower.follow(value));
        follower.follow_task(task);
        match task.inherited.keyword("delegate_to", &scope) {
            Ok(delegate) => self.other_hosts.extend(delegate.map(|name| name.to_string())),
            Err(_) => self.reaches_any_host = true,
        }
        self.add_handlers(match notify_topics(task, &scope) {
            Ok(topics) => topics.iter().flat_map(|topic| batch.handlers_of(topic).unwrap_or_default()).collect(),
            Err(_) => batch.handlers.lock().all(),
        });
        if !task.is_include() {
            return;
        }
        let mut loader = PlaybookLoader::new(&batch.run.controller, &batch.run);
        let arguments = arguments::render_for_include(task, &scope);
        match arguments.and_then(|arguments| loader.load_include(task, &arguments, &Map::new())) {
            Ok(loaded) if included.insert(loaded.name.clone()) => {
                for task in tasks_in(&loaded.steps) {
                    self.add_task(batch, host, task, included);
                }
            }
            Ok(_) => {}
            Err(_) => self.reads_any_variable = true,
        }
    }
}

/// Follows the templates of one task, and the definitions of the variables that they name.
struct Follower<'a> {
    reads: &'a mut HandlerReads,
    variables: &'a TaskVariables,
    scope: &'a Scope,
    /// The names of variables, and the paths of template files.
    visited: HashSet<String>,
}

impl Follower<'_> {
    fn follow_task(&mut self, task: &Task) {
        for name in CONNECTION_VARIABLES {
            self.follow_variable(name);
        }
        task.fields.values().chain(task.inherited.written_keywords()).for_each(|value| self.follow(value));
        let break_when = task.task_loop.iter().filter_map(|task_loop| task_loop.control.get("break_when"));
        let own = ["changed_when", "failed_when", "until"].into_iter().filter_map(|name| task.fields.get(name));
        task.inherited.when.iter().chain(own).chain(break_when).for_each(|value| self.follow_conditions(value));
        let (ActionKind::Native(entry) | ActionKind::Fallback(entry)) = task.action.kind else { return };
        let renders_source = ["template", "_config"].iter().any(|ending| entry.spec.short_name().ends_with(ending));
        for (name, value) in &task.action.arguments.named {
            let name = name.to_string();
            if entry.spec.param(&name).is_some_and(|param| matches!(param.kind, ParamKind::Unrendered)) {
                self.follow_conditions(value);
            } else if name == "template" || (name == "src" && renders_source) {
                self.follow_files(self.scope.render(value).ok(), None);
            }
        }
    }

    fn follow(&mut self, written: &Value) {
        written.for_each_scalar(&mut |scalar| {
            if let Some(text) = scalar.as_text() {
                self.follow_references(self.scope.references(text), text, None);
            }
        });
    }

    fn follow_conditions(&mut self, conditions: &Value) {
        for condition in conditions.as_items().iter().filter_map(Value::as_text) {
            self.follow_references(self.scope.condition_references(condition), condition, None);
        }
    }

    fn follow_references(&mut self, references: Vec<Reference>, source: &str, file: Option<&Path>) {
        // A key of a mapping that holds variables may be anywhere in the template, as in `map('extract', hostvars, 'a')`.
        let words =
            || source.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty());
        for reference in references {
            match reference {
                Reference::Variable { name, keys } => {
                    if ["hostvars", "vars", "ansible_facts"].contains(&name.as_str()) {
                        words().for_each(|word| self.follow_variable(word));
                    }
                    let count = |text| source.matches(text).count();
                    if name == "hostvars" && count("hostvars") > count("hostvars[inventory_hostname]") {
                        self.reads.foreign_names.extend(words().map(String::from));
                        self.reads.reaches_any_host |= keys.is_empty();
                        self.reads.other_hosts.extend(keys.first().map(Value::to_string));
                    }
                    self.reads.reads_any_variable |= name == "vars" && keys.is_empty();
                    self.follow_variable(&name);
                }
                Reference::Template(name) => self.follow_files(evaluate(self.scope, &name).ok().flatten(), file),
                Reference::Expression(_) => {}
            }
        }
    }

    fn follow_variable(&mut self, name: &str) {
        if self.visited.insert(name.into()) {
            self.reads.names.insert(name.into());
            self.variables.defined_value(name).iter().for_each(|definition| self.follow(definition));
        }
    }

    /// `names` is `None` if they cannot be rendered yet.
    fn follow_files(&mut self, names: Option<Value>, including: Option<&Path>) {
        self.reads.reads_any_variable |= names.is_none();
        for entry in names.iter().flat_map(Value::as_items) {
            let name = entry.get("path").unwrap_or(entry).as_text().map_or("", Text::as_str);
            let found = self.scope.find_file("templates", name).ok();
            let Some(path) = found.or_else(|| self.scope.find_included_template(name, including)) else { continue };
            if path.is_file() && self.visited.insert(path.display().to_string()) {
                let Ok(source) = self.scope.controller().read_source(&path) else { continue };
                let references = self.scope.file_references(&path, &TemplateFileOptions::default());
                self.follow_references(references, &source.text, Some(&path));
            }
        }
    }
}
