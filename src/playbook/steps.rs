//! Lists of tasks, with their blocks and imports, and the tasks that an include brings at run time.

use std::path::Path;
use std::sync::Arc;

use super::action::without_builtin;
use super::keywords::{self, Part};
use super::loader::{list, mapping, variables};
use super::{Inherited, Loaded, Loader, Role, Runner, Task};
use crate::map;
use crate::value::{Error, ErrorKind, Map, Result, Value};

pub enum Step {
    Task(Arc<Task>),
    Block(Block),
    /// A role's own tasks. Those of its dependencies are steps ahead of it.
    Role(Arc<Role>, Vec<Step>),
}

pub struct Block {
    pub body: Vec<Step>,
    pub rescue: Vec<Step>,
    pub always: Vec<Step>,
}

/// Every task among `steps`, in the order in which they are written.
pub fn tasks_in(steps: &[Step]) -> Vec<&Arc<Task>> {
    steps
        .iter()
        .flat_map(|step| match step {
            Step::Task(task) => vec![task],
            Step::Block(block) => {
                [&block.body, &block.rescue, &block.always].into_iter().flat_map(|it| tasks_in(it)).collect()
            }
            Step::Role(_, steps) => tasks_in(steps),
        })
        .collect()
}

impl Loader<'_> {
    /// Loads what an `include_tasks` or `include_role` task names, given its rendered arguments and its loop's variables.
    pub fn include(&mut self, task: &Task, arguments: &Map, loop_variables: &Map) -> Result<Loaded> {
        let mut inherited = Inherited::clone(&task.outer);
        inherited.included_by = inherited.included_by.iter().chain(task.place()).cloned().collect();
        inherited
            .add_keywords(&task.fields.get("collections").map_or_else(Map::new, |it| map! { "collections" => it }));
        inherited.parameters.extend(variables(&task.fields)?);
        inherited.parameters.extend(Some(Arc::new(loop_variables.clone())).filter(|it| !it.is_empty()));
        if let Some(apply) = arguments.get("apply") {
            let apply = mapping(apply, "`apply`")?;
            self.faults.extend(keywords::unknown(apply, "a block", Part::Block.keywords()));
            inherited = self.inherit(&inherited, apply)?;
        }
        let known_roles = self.public_roles.len();
        let (name, steps) = self.named_by(task, arguments, inherited)?;
        Ok(Loaded {
            name,
            steps,
            handlers: std::mem::take(&mut self.handlers),
            public_roles: self.public_roles.split_off(known_roles),
        })
    }

    pub(super) fn steps(&mut self, entries: &Value, what: &str, inherited: &Arc<Inherited>) -> Vec<Step> {
        let mut steps = Vec::new();
        for entry in self.keep(list(entries, what)).unwrap_or_default().iter().filter(|entry| !entry.is_null()) {
            let loaded = mapping(entry, "a task").and_then(|fields| self.entry(fields, inherited));
            steps.extend(self.keep(loaded.map_err(|fault| fault.at(entry.location()))).unwrap_or_default());
        }
        steps
    }

    pub(super) fn steps_in_file(&mut self, file: &Path, mut inherited: Inherited) -> Result<Vec<Step>> {
        if !self.may_descend(inherited.files.len(), file)? {
            return Ok(Vec::new());
        }
        inherited.enter_file(file);
        Ok(self.steps(&self.controller.load(file)?, "a file of tasks", &Arc::new(inherited)))
    }

    fn entry(&mut self, fields: &Arc<Map>, outer: &Arc<Inherited>) -> Result<Vec<Step>> {
        if ["block", "rescue", "always"].iter().any(|section| fields.contains_key(*section)) {
            return Ok(vec![Step::Block(self.block(fields, outer)?)]);
        }
        let mut task = self.task(fields, outer)?;
        if without_builtin(&task.action.name) == "include" {
            self.modernise_include(&mut task);
        }
        if !matches!(task.action.runner, Runner::ImportTasks | Runner::ImportRole) {
            return Ok(vec![Step::Task(Arc::new(task))]);
        }
        if task.repeat.is_some() {
            let dynamic = task.action.name.replace("import_", "include_");
            return Err(
                Error::syntax(format!("`{}` cannot have a loop", task.action.name)).hint(format!("use `{dynamic}`"))
            );
        }
        let mut written = task.action.arguments.named.clone();
        written.extend(task.action.arguments.loose.as_ref().map(|name| ("_raw_params".into(), name.into())));
        let arguments = self.render(&written.into(), &task.inherited).map_err(|it| it.with_kind(ErrorKind::Syntax))?;
        let (arguments, inherited) = (arguments.into_map().unwrap_or_default(), Inherited::clone(&task.inherited));
        Ok(self.named_by(&task, &arguments, inherited)?.1)
    }

    /// The file or the role that an import or an include names: its name and its steps.
    fn named_by(&mut self, task: &Task, arguments: &Map, inherited: Inherited) -> Result<(String, Vec<Step>)> {
        let loaded = match task.action.runner {
            Runner::ImportRole | Runner::IncludeRole => self.role_named_by(task, arguments, inherited),
            _ => self.file_named_by(task, arguments, inherited),
        };
        loaded.map_err(|fault| fault.at(task.action.name.location()))
    }

    /// The `include` of older Ansible was an import, unless a loop or a template made that impossible.
    fn modernise_include(&self, task: &mut Task) {
        let arguments = &mut task.action.arguments;
        let is_dynamic = task.repeat.is_some() || arguments.loose.as_ref().is_some_and(|name| name.is_template());
        let message =
            format!("Ansible has removed `include`: write `{}_tasks`", if is_dynamic { "include" } else { "import" });
        self.controller.warn(message, task.action.name.location());
        if is_dynamic {
            task.action.runner = Runner::IncludeTasks;
        }
        if arguments.loose.is_some() {
            let parameters = Arc::new(std::mem::take(&mut arguments.named));
            for inherited in [&mut task.outer, &mut task.inherited] {
                Arc::make_mut(inherited).parameters.push(parameters.clone());
            }
        }
    }

    fn block(&mut self, fields: &Map, outer: &Inherited) -> Result<Block> {
        for key in fields.keys() {
            let Some(fault) = keywords::check_known(key, "a block", Part::Block.keywords()).err() else { continue };
            let is_loop = key.as_str().is_some_and(|key| key == "loop" || key.starts_with("with_"));
            self.faults.push(if is_loop {
                fault.hint("move the tasks to a file, and loop over `include_tasks`")
            } else {
                fault
            });
        }
        if !fields.contains_key("block") {
            return Err(Error::syntax("`rescue` and `always` need a `block` beside them"));
        }
        let inherited = Arc::new(self.inherit(outer, fields)?);
        let [body, rescue, always] = ["block", "rescue", "always"]
            .map(|name| self.steps(fields.get(name).unwrap_or(&Value::Null), &format!("`{name}`"), &inherited));
        Ok(Block { body, rescue, always })
    }

    fn file_named_by(&mut self, task: &Task, arguments: &Map, inherited: Inherited) -> Result<(String, Vec<Step>)> {
        let is_include = matches!(task.action.runner, Runner::IncludeTasks);
        check_options(task, arguments, if is_include { &["file", "apply"] } else { &["file"] })?;
        let name = arguments.get("file").or(arguments.get("_raw_params")).filter(|name| name.is_truthy());
        let name = name.ok_or_else(|| Error::syntax(format!("`{}` needs the name of a file", task.action.name)))?;
        let file = self.find_tasks(name.to_string().trim(), &inherited)?;
        Ok((file.display().to_string(), self.steps_in_file(&file, inherited)?))
    }
}

pub(super) fn check_options(task: &Task, arguments: &Map, known: &[&str]) -> Result<()> {
    let is_unknown = |key: &&Value| key.as_str().is_none_or(|key| key != "_raw_params" && !known.contains(&key));
    arguments.keys().find(is_unknown).map_or(Ok(()), |key| {
        let fault = Error::syntax(format!("`{}` has no option `{key}`", task.action.name)).at(key.location());
        let fault = fault.suggest(&key.to_string(), known);
        Err(if fault.is_misspelling { fault } else { fault.hint("give variables under the task's `vars`") })
    })
}
