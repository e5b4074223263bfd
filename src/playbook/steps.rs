//! Loads lists of tasks with their blocks and imports, and the tasks that an include adds at run time.

use std::path::Path;
use std::sync::Arc;

use super::keywords::{self, PlaybookElement};
use super::loader::{expect_list, expect_mapping, parse_vars};
use super::{ActionKind, IncludeCall, InheritedContext, LoadedInclude, PlaybookLoader, Role, Task};
use crate::map;
use crate::text::names::strip_builtin_prefix;
use crate::value::{Error, ErrorKind, Map, Result, Value};

/// One node in a play's tree of tasks.
#[derive(Clone)]
pub(crate) enum PlayStep {
    Task(Arc<Task>),
    Block(Block),
    /// A role's own tasks. The roles that it depends on are separate steps before this one.
    Role(Arc<Role>, Vec<PlayStep>),
}

#[derive(Clone)]
pub(crate) struct Block {
    pub body: Vec<PlayStep>,
    pub rescue: Vec<PlayStep>,
    pub always: Vec<PlayStep>,
}

/// Every task among `steps`, in the order in which they are written.
pub(crate) fn tasks_in(steps: &[PlayStep]) -> Vec<&Arc<Task>> {
    steps
        .iter()
        .flat_map(|step| match step {
            PlayStep::Task(task) => vec![task],
            PlayStep::Block(block) => {
                [&block.body, &block.rescue, &block.always].into_iter().flat_map(|section| tasks_in(section)).collect()
            }
            PlayStep::Role(_, steps) => tasks_in(steps),
        })
        .collect()
}

impl PlaybookLoader<'_> {
    /// Loads the file or the role that an `include_tasks` or `include_role` task names. `arguments` are already
    /// rendered.
    pub(crate) fn load_include(&mut self, task: &Task, arguments: &Map, loop_variables: &Map) -> Result<LoadedInclude> {
        let mut inherited = InheritedContext::clone(&task.outer);
        inherited.included_by = inherited.included_by.iter().chain(task.location()).cloned().collect();
        let call = IncludeCall {
            location: task.location().cloned(),
            name: task.name_in_listing(),
            index: task.index,
            arguments: arguments.clone(),
            loop_variables: loop_variables.clone(),
        };
        let calls: Arc<[_]> = inherited.include_calls.iter().cloned().chain([Arc::new(call)]).collect();
        inherited.include_calls = calls.clone();
        inherited.add_keywords(
            &task.fields.get("collections").map_or_else(Map::new, |names| map! { "collections" => names }),
        );
        inherited.parameters.extend(parse_vars(&task.fields)?);
        inherited.parameters.extend(Some(Arc::new(loop_variables.clone())).filter(|variables| !variables.is_empty()));
        if let Some(apply) = arguments.get("apply") {
            let apply = expect_mapping(apply, "`apply`")?;
            self.errors.extend(keywords::unknown_keyword_errors(apply, "a block", PlaybookElement::Block.keywords()));
            inherited = self.inherit(&inherited, apply)?;
        }
        let known_roles = self.public_roles.len();
        let (name, steps) = self.load_referenced(task, arguments, inherited)?;
        Ok(LoadedInclude {
            name,
            calls,
            steps,
            handlers: std::mem::take(&mut self.handlers),
            public_roles: self.public_roles.split_off(known_roles),
        })
    }

    pub(super) fn load_steps(
        &mut self,
        entries: &Value,
        what: &str,
        inherited: &Arc<InheritedContext>,
    ) -> Vec<PlayStep> {
        let mut steps = Vec::new();
        for entry in
            self.ok_or_record(expect_list(entries, what)).unwrap_or_default().iter().filter(|entry| !entry.is_null())
        {
            let loaded = expect_mapping(entry, "a task").and_then(|fields| self.load_entry(fields, inherited));
            steps.extend(self.ok_or_record(loaded.map_err(|error| error.at(entry.location()))).unwrap_or_default());
        }
        steps
    }

    pub(super) fn load_task_file(&mut self, file: &Path, mut inherited: InheritedContext) -> Result<Vec<PlayStep>> {
        if !self.may_descend(inherited.files.len(), file)? {
            return Ok(Vec::new());
        }
        inherited.enter_file(file);
        Ok(self.load_steps(&self.controller.load(file)?, "a file of tasks", &Arc::new(inherited)))
    }

    fn load_entry(&mut self, fields: &Arc<Map>, outer: &Arc<InheritedContext>) -> Result<Vec<PlayStep>> {
        if ["block", "rescue", "always"].iter().any(|section| fields.contains_key(*section)) {
            return Ok(vec![PlayStep::Block(self.load_block(fields, outer)?)]);
        }
        let mut task = self.load_task(fields, outer)?;
        if strip_builtin_prefix(&task.action.name) == "include" {
            self.convert_legacy_include(&mut task);
        }
        if !matches!(task.action.kind, ActionKind::ImportTasks | ActionKind::ImportRole) {
            return Ok(vec![PlayStep::Task(Arc::new(task))]);
        }
        if task.task_loop.is_some() {
            let dynamic = task.action.name.replace("import_", "include_");
            return Err(
                Error::syntax(format!("`{}` cannot have a loop", task.action.name)).hint(format!("use `{dynamic}`"))
            );
        }
        let mut written = task.action.arguments.named.clone();
        written.extend(task.action.arguments.free_form.as_ref().map(|name| ("_raw_params".into(), name.into())));
        let arguments =
            self.render(&written.into(), &task.inherited).map_err(|error| error.with_kind(ErrorKind::Syntax))?;
        let arguments = arguments.into_map().unwrap_or_default();
        let inherited = InheritedContext::clone(&task.inherited);
        Ok(self.load_referenced(&task, &arguments, inherited)?.1)
    }

    /// Loads the file or the role that an import or an include names, and returns its name and its steps.
    fn load_referenced(
        &mut self,
        task: &Task,
        arguments: &Map,
        inherited: InheritedContext,
    ) -> Result<(String, Vec<PlayStep>)> {
        let loaded = match task.action.kind {
            ActionKind::ImportRole | ActionKind::IncludeRole => self.load_referenced_role(task, arguments, inherited),
            _ => self.load_referenced_file(task, arguments, inherited),
        };
        loaded.map_err(|error| error.at(task.action.name.location()))
    }

    /// Converts the `include` of older Ansible. It acted as an import, unless a loop or a templated name made that
    /// impossible.
    fn convert_legacy_include(&self, task: &mut Task) {
        let arguments = &mut task.action.arguments;
        let is_dynamic =
            task.task_loop.is_some() || arguments.free_form.as_ref().is_some_and(|name| name.is_template());
        let message =
            format!("Ansible has removed `include`: write `{}_tasks`", if is_dynamic { "include" } else { "import" });
        self.controller.warn(message, task.action.name.location());
        if is_dynamic {
            task.action.kind = ActionKind::IncludeTasks;
        }
        if arguments.free_form.is_some() {
            let parameters = Arc::new(std::mem::take(&mut arguments.named));
            for inherited in [&mut task.outer, &mut task.inherited] {
                Arc::make_mut(inherited).parameters.push(parameters.clone());
            }
        }
    }

    fn load_block(&mut self, fields: &Map, outer: &InheritedContext) -> Result<Block> {
        for key in fields.keys() {
            let Some(error) = keywords::check_known(key, "a block", PlaybookElement::Block.keywords()).err() else {
                continue;
            };
            let is_loop = key.as_str().is_some_and(|key| key == "loop" || key.starts_with("with_"));
            self.errors.push(if is_loop {
                error.hint("move the tasks to a file, and loop over `include_tasks`")
            } else {
                error
            });
        }
        if !fields.contains_key("block") {
            return Err(Error::syntax("`rescue` and `always` need a `block` beside them"));
        }
        let inherited = Arc::new(self.inherit(outer, fields)?);
        let [mut body, rescue, always] = ["block", "rescue", "always"]
            .map(|name| self.load_steps(fields.get(name).unwrap_or(&Value::Null), &format!("`{name}`"), &inherited));
        for step in &mut body {
            if let PlayStep::Task(task) = step
                && let Some(task) = Arc::get_mut(task)
            {
                task.is_beside_rescue = !rescue.is_empty() && task.inherited.files.len() == inherited.files.len();
            }
        }
        Ok(Block { body, rescue, always })
    }

    fn load_referenced_file(
        &mut self,
        task: &Task,
        arguments: &Map,
        inherited: InheritedContext,
    ) -> Result<(String, Vec<PlayStep>)> {
        let is_include = matches!(task.action.kind, ActionKind::IncludeTasks);
        check_options(task, arguments, if is_include { &["file", "apply"] } else { &["file"] })?;
        let name = arguments.get("file").or(arguments.get("_raw_params")).filter(|name| name.is_truthy());
        let name = name.ok_or_else(|| Error::syntax(format!("`{}` needs the name of a file", task.action.name)))?;
        let file = self.find_task_file(name.to_string().trim(), &inherited)?;
        Ok((file.display().to_string(), self.load_task_file(&file, inherited)?))
    }
}

pub(super) fn check_options(task: &Task, arguments: &Map, known: &[&str]) -> Result<()> {
    let is_unknown = |key: &&Value| key.as_str().is_none_or(|key| key != "_raw_params" && !known.contains(&key));
    arguments.keys().find(is_unknown).map_or(Ok(()), |key| {
        let error = Error::syntax(format!("`{}` has no option `{key}`", task.action.name)).at(key.location());
        let error = error.suggest(&key.to_string(), known);
        Err(if error.is_misspelling { error } else { error.hint("give variables under the task's `vars`") })
    })
}
