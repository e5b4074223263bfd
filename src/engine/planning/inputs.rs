//! Describes a task for a saved plan that cannot predict its changes: by its definition, and by the inputs that are
//! known. The inputs are the task's options, and each variable, lookup and file that its templates refer to.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde_json::{Value as Json, json};
use sha2::Sha256;

use crate::contract::{Digest, FileUse, ModuleEntry, TaskBinding, TaskInputs};
use crate::controller::files_under;
use crate::engine::arguments;
use crate::engine::executor::TaskExecution;
use crate::engine::host_task::HostTask;
use crate::engine::variables::TaskVariables;
use crate::modules::{self, KnownOptions};
use crate::playbook::{ActionKind, Task};
use crate::template::{Read, Reference, Scope, TemplateFileOptions, Variable};
use crate::value::{ErrorKind, Location, Map, Result, SourceText, Text, Value};

/// The keywords that a task inherits and that affect whether, where and how it writes.
const BOUND_KEYWORDS: &[&str] = &[
    "become",
    "become_exe",
    "become_flags",
    "become_method",
    "become_user",
    "check_mode",
    "connection",
    "delegate_facts",
    "delegate_to",
    "ignore_errors",
    "notify",
    "port",
    "remote_user",
    "run_once",
    "timeout",
];
/// The keywords that only the task itself can have, apart from its loop.
const OWN_KEYWORDS: &[&str] =
    &["async", "changed_when", "delay", "failed_when", "poll", "register", "retries", "until"];
/// The options that name project files in modules which do not declare them as such.
const FILE_OPTIONS: &[&str] = &["src", "template", "chart_ref", "chart", "values_files", "local_path"];
const MAX_DIRECTORY_DEPTH: usize = 32;
const ALL_FILES: &str = "the tasks and templates of the role or the playbook";
const ALL_VARIABLES: &str = "the variables";

/// The [`TaskInputs`] of one task, or of one item of its loop, on one host.
struct TaskDescriber {
    host_task: HostTask,
    variables: TaskVariables,
}

/// The digests of the files that a run has read for its plan. Many hosts usually share each file.
#[derive(Default)]
pub(in crate::engine) struct FileDigests {
    files: Mutex<HashMap<(PathBuf, u64, i64, i64), String>>,
    inventory: OnceLock<Json>,
}

impl HostTask {
    pub(in crate::engine) fn new_binding(&self, variables: &TaskVariables) -> Arc<TaskBinding> {
        let mut variables = variables.clone();
        // The task's own result is undefined at first, and defined for a retry or the next item.
        variables.unknown_locals = variables.unknown_locals.iter().chain(&self.task.register).cloned().collect();
        Arc::new(TaskBinding::new(TaskDescriber { host_task: self.clone(), variables }))
    }
}

impl TaskInputs for TaskDescriber {
    fn definition(&self) -> Digest {
        let HostTask { task, batch, definition_digest, .. } = &self.host_task;
        let binder = batch.run.run_context.gate.binder().expect("only a run with a binder has bindings");
        *definition_digest.get_or_init(|| binder.digest(describe_definition(task)))
    }

    fn evaluate(&self, is_wanted: &dyn Fn(&str) -> bool) -> BTreeMap<String, Json> {
        let mut collector = InputCollector {
            host_task: &self.host_task,
            variables: &self.variables,
            scope: self.variables.clone().into_scope(),
            is_wanted,
            visited: HashSet::new(),
            inputs: BTreeMap::new(),
        };
        collector.add_task();
        collector.inputs
    }
}

fn describe_definition(task: &Task) -> Json {
    let (action, inherited) = (&task.action, &task.inherited);
    let module = match action.kind {
        ActionKind::Native(entry) | ActionKind::Fallback(entry) => entry.spec.name(),
        _ => &action.name,
    };
    let inherited_keywords =
        BOUND_KEYWORDS.iter().map(|name| (*name, Value::from_iter(inherited.raw_keyword_levels(name))));
    let own_keywords = OWN_KEYWORDS.iter().filter_map(|name| Some((*name, task.fields.get(*name)?.clone())));
    let keywords: Map = inherited_keywords.chain(own_keywords).collect();
    let list = |values: &[Value]| Value::from_iter(values).to_json();
    json!({
        "module": module,
        "options": Value::from(action.arguments.named.clone()).to_json(),
        "free_form": action.arguments.free_form.as_deref(),
        "args": action.arguments.templated.as_ref().map(Value::to_json),
        "keywords": Value::from(keywords).to_json(),
        "when": list(&inherited.when),
        "environment": list(&inherited.environment),
        "module_defaults": list(&inherited.module_defaults),
        "loop": task.task_loop.as_ref().map(|task_loop| {
            json!([task_loop.lookup.as_deref(), task_loop.items.to_json(), Value::from(task_loop.control.clone()).to_json()])
        }),
    })
}

/// Follows everything that a task refers to.
///
/// While a plan is made, it evaluates each input and keeps those that are certain. During the run it takes the same
/// way, and evaluates only the inputs that the plan kept.
struct InputCollector<'a> {
    host_task: &'a HostTask,
    variables: &'a TaskVariables,
    scope: Scope,
    is_wanted: &'a dyn Fn(&str) -> bool,
    visited: HashSet<String>,
    inputs: BTreeMap<String, Json>,
}

impl InputCollector<'_> {
    fn is_planning(&self) -> bool {
        self.variables.run.options.mode.is_plan()
    }

    fn add(&mut self, name: String, value: impl FnOnce(&Self) -> Option<Json>) {
        if !self.inputs.contains_key(&name) && (self.is_wanted)(&name) {
            let value = value(self);
            self.inputs.extend(value.map(|value| (name, value)));
        }
    }

    /// The result of `compute`, unless a plan cannot rely on it.
    fn if_certain<T>(&self, compute: impl FnOnce(&Scope) -> T) -> Option<(T, Vec<Read>)> {
        let scope = self.scope.clone().with_reads(Arc::default());
        let result = compute(&scope);
        let reads = scope.reads().to_vec();
        (!self.is_planning() || self.variables.doubt_about(&reads).is_none()).then_some((result, reads))
    }

    fn add_value(&mut self, name: String, compute: impl FnOnce(&Scope) -> Result<Option<Value>>) {
        self.add(name, |collector| {
            let (value, reads) = collector.if_certain(compute)?;
            // A whole result holds details, such as times, that differ on each run.
            let is_observed = reads.iter().any(|read| matches!(read, Read::Observation | Read::Incomplete(_)));
            match value {
                Ok(Some(Value::Map(_) | Value::List(_))) if is_observed && collector.is_planning() => None,
                Ok(value) => Some(json!([value.as_ref().map(Value::to_json)])),
                Err(error) => error.kind.is_undefined().then(|| "undefined".into()),
            }
        });
    }

    fn add_task(&mut self) {
        let task = &*self.host_task.task;
        let (written, inherited) = (&task.action.arguments, &task.inherited);
        match task.action.kind {
            ActionKind::Native(entry) | ActionKind::Fallback(entry) => self.add_module(entry),
            kind => {
                self.follow(&(&task.action.name).into());
                self.follow(&written.named.clone().into());
                self.follow(&written.free_form.as_ref().into());
                self.add_all_variables();
                if matches!(kind, ActionKind::IncludeTasks | ActionKind::IncludeRole) {
                    self.add_all_files();
                }
            }
        }
        written.templated.iter().chain(&inherited.environment).for_each(|value| self.follow(value));
        for name in BOUND_KEYWORDS {
            inherited.raw_keyword_levels(name).for_each(|value| self.follow(value));
        }
        let conditions = ["changed_when", "failed_when", "until"].into_iter().flat_map(|name| task.list_keyword(name));
        for condition in inherited.when.iter().chain(conditions).filter_map(Value::as_text) {
            self.add_references(self.scope.condition_references(condition), None);
        }
        // An item that the plan knows stands for the list, so the list matters only if the plan could not rely on it.
        let is_item_certain = self.variables.local_vars.is_some() && self.variables.loop_read.is_none();
        if let Some(task_loop) = task.task_loop.as_ref().filter(|_| !is_item_certain || !self.is_planning()) {
            self.follow(&task_loop.items);
        }
    }

    fn add_module(&mut self, entry: &ModuleEntry) {
        let task = &self.host_task.task;
        let mut options =
            KnownOptions { has_unknown_names: task.action.arguments.templated.is_some(), ..KnownOptions::default() };
        for (name, written) in arguments::written_options(task, entry.spec, &self.scope) {
            let name = name.to_string();
            match self.if_certain(|scope| scope.render_unless_omitted(&written)) {
                Some((Ok(value), _)) => options.values.extend(value.map(|value| (name.as_str().into(), value))),
                _ => options.unknown.push(name.clone()),
            }
            if !modules::is_credential(entry, &name) {
                self.add_value(format!("the option `{name}`"), |scope| scope.render_unless_omitted(&written));
                self.follow(&written);
            }
        }
        self.add_option_files(entry, &options);
        let context = |collector: &Self| {
            let build = |scope: &Scope| {
                collector.host_task.build_context_without_environment(
                    collector.variables,
                    scope,
                    &mut TaskExecution::default(),
                )
            };
            collector.if_certain(build)?.0.ok()
        };
        self.add("the connection".into(), |collector| modules::connection_identity(entry, &context(collector)?));
        self.add("the cluster".into(), |collector| {
            let build = |scope: &Scope| {
                collector.host_task.build_context(collector.variables, scope, &mut TaskExecution::default())
            };
            entry.spec.param("kubeconfig")?;
            modules::cluster_identity(entry, &options, &collector.if_certain(build)?.0.ok()?)
        });
    }

    fn add_option_files(&mut self, entry: &ModuleEntry, options: &KnownOptions) {
        if options.values.get("remote_src").and_then(Value::to_boolean) == Some(true) {
            return;
        }
        let file_use = |name: &str| {
            let declared = entry.spec.param(name).and_then(|param| param.file);
            let is_file = match entry.spec.short_name() {
                "file" | "slurp" | "fetch" => false,
                "script" => name == "cmd",
                "k8s_app" if name == "path" || name == "sources" => true,
                _ => FILE_OPTIONS.contains(&name),
            };
            declared.or(is_file.then_some(FileUse::Read("files")))
        };
        let delimiters = TemplateFileOptions::from_delimiters(&|name| options.values.get(name).map(Value::to_string));
        for (option, value) in &options.values {
            let Some(file_use) = file_use(&option.to_string()) else { continue };
            let entries = value.as_items().iter().flat_map(|item| match item.as_map() {
                Some(fields) => ["path", "chart", "values_files"]
                    .iter()
                    .filter_map(|name| fields.get(*name))
                    .flat_map(Value::as_items)
                    .collect(),
                None => vec![item],
            });
            for name in entries.filter_map(Value::as_str) {
                let name = if entry.spec.short_name() == "script" {
                    name.split_whitespace().next().unwrap_or(name)
                } else {
                    name
                };
                self.add_named_file(name.trim(), file_use, &delimiters);
            }
        }
        let names_unknown_file =
            options.has_unknown_names || options.unknown.iter().any(|name| file_use(name).is_some());
        if names_unknown_file || !self.is_planning() {
            self.add_all_files();
            self.add_all_variables();
        }
    }

    fn add_named_file(&mut self, name: &str, file_use: FileUse, options: &TemplateFileOptions) {
        let directory = if let FileUse::Read(directory) = file_use { directory } else { "templates" };
        let found = self.scope.find_file(directory, name).or_else(|error| match error.kind {
            ErrorKind::UnknownInPlan => Err(error),
            _ => self.scope.find_file("templates", name),
        });
        let binder = self.variables.run.run_context.gate.binder().filter(|_| self.is_planning());
        // A command may create the file during the run. If it is there before the run, the project has been edited.
        if let Some(binder) =
            binder.filter(|_| !found.as_ref().is_err_and(|error| error.kind == ErrorKind::UnknownInPlan))
        {
            binder.record_precondition(
                &format!("{name} in {:?}", self.scope.absolute_search_path().to_string()),
                &found.is_ok().into(),
            );
        }
        let Ok(path) = found else { return };
        let files = if path.is_dir() { files_under(&path, MAX_DIRECTORY_DEPTH) } else { vec![path.clone()] };
        self.add(format!("the file `{name}`"), |collector| Some(collector.digest_files(&path, &files)));
        for file in files
            .iter()
            .filter(|file| directory != "files" || file.extension().is_some_and(|extension| extension == "j2"))
        {
            self.follow_template_file(file, options);
        }
    }

    fn follow_template_file(&mut self, path: &Path, options: &TemplateFileOptions) {
        if self.visited.insert(path.display().to_string()) {
            self.add_references(self.scope.file_references(path, options), Some((path, options)));
        }
    }

    /// Adds the references of every template in an unrendered value.
    fn follow(&mut self, written: &Value) {
        match written {
            Value::Text(text) => self.add_references(self.scope.references(text), None),
            Value::List(items) => items.iter().for_each(|item| self.follow(item)),
            Value::Map(map) => map.iter().flat_map(|(key, value)| [key, value]).for_each(|part| self.follow(part)),
            _ => {}
        }
    }

    fn add_references(&mut self, references: Vec<Reference>, file: Option<(&Path, &TemplateFileOptions)>) {
        for reference in references {
            match reference {
                Reference::Variable { name, keys } => self.add_variable(&name, &keys),
                Reference::Expression(source) => {
                    self.add_value(format!("`{source}`"), |scope| evaluate(scope, &source));
                }
                Reference::Template(source) => self.add_included_templates(&source, file),
            }
        }
    }

    fn add_included_templates(&mut self, source: &str, file: Option<(&Path, &TemplateFileOptions)>) {
        let Some((Ok(Some(names)), _)) = self.if_certain(|scope| evaluate(scope, source)) else {
            self.add_all_files();
            return self.add_all_variables();
        };
        let (including, options) = file.unzip();
        for name in names.as_items().iter().map(Value::to_string) {
            let found = self.scope.find_file("templates", &name).ok();
            let Some(path) = found.or_else(|| self.scope.find_included_template(&name, including)) else { continue };
            self.add(format!("the template `{name}`"), |collector| {
                Some(collector.digest_files(&path, std::slice::from_ref(&path)))
            });
            self.follow_template_file(&path, &options.cloned().unwrap_or_default());
        }
    }

    fn add_variable(&mut self, name: &str, keys: &[Value]) {
        let path =
            |length: usize| keys[..length].iter().fold(name.to_owned(), |path, key| format!("{path}[{}]", key.repr()));
        let whole_path = path(keys.len());
        if !self.visited.insert(whole_path.clone()) {
            return;
        }
        let definition = match (name, keys, self.scope.variables().get(name)) {
            ("hostvars", [] | [_], _) | ("vars", [], _) => return self.add_all_variables(),
            (_, _, Some(Variable::Value(value))) => value,
            _ => Value::Null,
        };
        // The last key may be the name of a method, which has no value of its own.
        let is_value = |result: &Result<_>| {
            !result.as_ref().is_err_and(|error: &crate::value::Error| error.kind == ErrorKind::Other)
        };
        self.add_value(format!("`{whole_path}`"), |scope| {
            let mut values = (0..=keys.len()).rev().map(|length| evaluate(scope, &path(length)));
            values.find(is_value).unwrap_or(Ok(None))
        });
        let mut part = &definition;
        for key in keys {
            let index = || part.as_list()?.get(usize::try_from(key.as_int()?).ok()?);
            let Some(inner) = part.as_map().and_then(|map| map.get(key)).or_else(index) else { break };
            part = inner;
        }
        if part.needs_rendering() {
            self.add(format!("the definition of `{whole_path}`"), |_| Some(part.to_json()));
            self.follow(part);
        }
    }

    /// Binds every variable that the project defines, because the plan cannot tell which of them the task reads. The
    /// settings of connections are left out, since they hold the credentials.
    fn add_all_variables(&mut self) {
        let describe = |layer: &Map| {
            let is_bound = |(name, _): &(&Value, &Value)| !name.to_string().starts_with("ansible_");
            Value::from(layer.iter().filter(is_bound).collect::<Map>()).to_json()
        };
        self.add(ALL_VARIABLES.into(), |collector| {
            let run = &collector.variables.run;
            let inventory = run.file_digests.inventory.get_or_init(|| {
                let layers = run.initial_host_variables.iter().map(|(host, layers)| {
                    json!([host.as_str(), layers.iter().map(|layer| describe(layer)).collect::<Json>()])
                });
                json!(run.run_context.gate.binder().map(|binder| binder.digest(layers.collect())))
            });
            let mut layers = vec![inventory.clone()];
            let _ = collector.variables.try_for_each_layer::<()>(&mut |kind, layer| {
                if !matches!(kind, "loop" | "parameter" | "set_fact" | "include_vars" | "fact" | "inventory") {
                    layers.push(describe(layer));
                }
                std::ops::ControlFlow::Continue(())
            });
            Some(layers.into())
        });
    }

    /// Binds the files among which the task will find its own, because the plan cannot tell which that is.
    fn add_all_files(&mut self) {
        self.add(ALL_FILES.into(), |collector| {
            let inherited = &collector.host_task.task.inherited;
            let root = collector
                .scope
                .controller()
                .absolute(inherited.role().map_or(&inherited.play.directory, |role| &role.path));
            let is_source = |file: &PathBuf| {
                let mut directories = file.strip_prefix(&root).unwrap_or(file).iter();
                file.extension().is_some_and(|extension| ["yml", "yaml", "j2"].iter().any(|known| extension == *known))
                    || directories.any(|directory| directory == "files" || directory == "templates")
            };
            let files: Vec<_> = files_under(&root, MAX_DIRECTORY_DEPTH).into_iter().filter(is_source).collect();
            Some(collector.digest_files(&root, &files))
        });
    }

    /// The name under `root`, the executable bit and the SHA-256 of each file.
    fn digest_files(&self, root: &Path, files: &[PathBuf]) -> Json {
        let cache = &self.variables.run.file_digests.files;
        let describe = |file: &PathBuf| {
            let metadata = file.metadata().ok()?;
            let key = (file.clone(), metadata.len(), metadata.ctime(), metadata.ctime_nsec());
            let cached = cache.lock().get(&key).cloned();
            let digest =
                cached.or_else(|| crate::controller::file_checksum::<Sha256>(std::fs::File::open(file).ok()?).ok())?;
            cache.lock().insert(key, digest.clone());
            Some(json!([
                file.strip_prefix(root).unwrap_or(file).to_string_lossy(),
                metadata.mode() & 0o100 != 0,
                digest
            ]))
        };
        files.iter().map(describe).collect()
    }
}

/// Evaluates a piece of one of the project's own templates.
fn evaluate(scope: &Scope, source: &str) -> Result<Option<Value>> {
    let template = format!("{{{{ {source} }}}}");
    let location = Location::new(&SourceText::new("a template", ""), 1, 1);
    scope.render_unless_omitted(&Text::trusted(template, location).into())
}
