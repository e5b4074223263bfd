//! One task, and how it is loaded.

use std::sync::Arc;

use super::keywords::{self, INCLUDE_KEYWORDS, LOOP_CONTROL_KEYWORDS, PlaybookElement};
use super::loader::expect_mapping;
use super::{ActionKind, InheritedContext, PlaybookLoader, TaskAction};
use crate::controller::config;
use crate::map;
use crate::template::Scope;
use crate::value::{Error, Location, Map, Result, Text, Value};

pub(crate) struct Task {
    pub action: TaskAction,
    /// The task as it was written. Keywords that are not inherited are read from here.
    pub fields: Arc<Map>,
    /// The context around the task, plus the task's own keywords.
    pub inherited: Arc<InheritedContext>,
    /// The context around the task, without its own keywords. An include passes only this on to the included tasks.
    pub(super) outer: Arc<InheritedContext>,
    pub task_loop: Option<TaskLoop>,
    pub register: Option<Text>,
    /// How many tasks its loader had loaded before it. This tells two imports of one file apart.
    pub index: usize,
    /// Whether the task is written directly in a block that has a `rescue`, with no other block or import between them.
    pub is_beside_rescue: bool,
}

/// A task's `loop` or `with_*` keyword, and its `loop_control`.
pub(crate) struct TaskLoop {
    /// The lookup of a `with_*` loop.
    pub lookup: Option<Text>,
    pub items: Value,
    pub control: Arc<Map>,
}

impl Task {
    pub(crate) fn location(&self) -> Option<&Location> {
        self.fields.location().or(self.action.name.location())
    }

    pub(crate) fn is_include(&self) -> bool {
        matches!(self.action.kind, ActionKind::IncludeTasks | ActionKind::IncludeRole)
    }

    /// The task's name as it was written, or else the name of its module.
    pub(crate) fn name(&self) -> Value {
        self.fields
            .get("name")
            .filter(|name| name.is_truthy())
            .cloned()
            .unwrap_or_else(|| self.action.name.as_str().into())
    }

    /// The name that a listing of tasks shows. An unnamed task is listed without its role.
    pub(crate) fn name_in_listing(&self) -> String {
        let name = self.name().to_string();
        if self.fields.is_true("name") { self.with_role_prefix(&name) } else { name }
    }

    /// `name` with the task's role in front, as banners show it. An `include_role` task has no such prefix, and if it
    /// is unnamed, the role that it includes follows the name.
    pub(crate) fn with_role_prefix(&self, name: &str) -> String {
        if matches!(self.action.kind, ActionKind::IncludeRole) {
            let named = &self.action.arguments.named;
            let role = named.get("name").or(named.get("role")).filter(|_| !self.fields.is_true("name"));
            return role.map_or_else(|| name.to_owned(), |role| format!("{name} : {role}"));
        }
        self.inherited.role().map_or_else(|| name.to_owned(), |role| format!("{} : {name}", role.name))
    }

    /// Renders one of the task's own keywords, such as `retries`, as a number.
    pub(crate) fn number_keyword(&self, keyword: &str, scope: &Scope) -> Result<Option<f64>> {
        let Some(written) = self.fields.get(keyword) else { return Ok(None) };
        let Some(value) = scope.render_unless_omitted(written)?.filter(|value| !value.is_null()) else {
            return Ok(None);
        };
        let wrong =
            || Error::new(format!("`{keyword}` must be a number, not `{value}`")).at(self.fields.location_of(keyword));
        value.to_number().map(Some).ok_or_else(wrong)
    }

    /// The entries of one of the task's own keywords, such as `until`, which may be a single value or a list.
    pub(crate) fn list_keyword(&self, keyword: &str) -> &[Value] {
        self.fields.get(keyword).map_or(&[], Value::as_items)
    }
}

impl PlaybookLoader<'_> {
    pub(super) fn load_task(&mut self, fields: &Arc<Map>, outer: &Arc<InheritedContext>) -> Result<Task> {
        self.task_count += 1;
        let mut inherited = self.inherit(outer, fields)?;
        let action = self.load_action(fields, &inherited)?;
        if fields.contains_key("local_action") {
            inherited.add_keywords(&map! { "delegate_to" => "localhost" });
        }
        if let Some(location) = fields.location_of("listen").filter(|_| !outer.is_handler) {
            return Err(Error::syntax("only a handler can have `listen`").at(location));
        }
        if matches!(action.kind, ActionKind::IncludeTasks | ActionKind::IncludeRole)
            && let Some((key, error)) = find_keyword_not_for_includes(fields, &action)
        {
            if self.controller.config.flag(config::INVALID_TASK_ATTRIBUTE_FAILED) {
                return Err(error);
            }
            self.controller.warn(&error.message, key.location());
            let mut rest = Map::clone(fields);
            rest.remove(key);
            return self.load_task(&Arc::new(rest), outer);
        }
        let task_loop = parse_loop(fields)?;
        let register = parse_register(fields)?;
        Ok(Task {
            is_beside_rescue: false,
            action,
            fields: fields.clone(),
            inherited: Arc::new(inherited),
            outer: outer.clone(),
            task_loop,
            register,
            index: self.task_count,
        })
    }
}

fn find_keyword_not_for_includes<'a>(fields: &'a Map, action: &TaskAction) -> Option<(&'a Text, Error)> {
    let is_disallowed = |key: &&Text| {
        PlaybookElement::Task.accepts(key) && !key.starts_with("with_") && !INCLUDE_KEYWORDS.contains(&key.as_str())
    };
    fields.keys().filter_map(Value::as_text).find(is_disallowed).map(|key| {
        (
            key,
            Error::syntax(format!("`{}` cannot have `{key}`, which would not reach the included tasks", action.name))
                .at(key.location())
                .hint("put it under the include's `apply` option, or on a block around the include"),
        )
    })
}

fn parse_loop(fields: &Map) -> Result<Option<TaskLoop>> {
    let mut loops = fields.iter().filter_map(|(key, items)| {
        let key = key.as_text()?;
        let lookup = key.strip_prefix("with_").map(|name| key.derive(name));
        (lookup.is_some() || key.as_str() == "loop").then_some((key, lookup, items))
    });
    let Some((key, lookup, items)) = loops.next() else { return Ok(None) };
    if let Some((second, ..)) = loops.next() {
        return Err(Error::syntax(format!("a task has one loop, and this one has `{key}` and `{second}`"))
            .at(second.location()));
    }
    if items.is_null() {
        return lookup.map_or(Ok(None), |_| Err(Error::syntax(format!("`{key}` needs a value")).at(key.location())));
    }
    let control = match fields.get("loop_control") {
        None | Some(Value::Null) => Arc::default(),
        Some(control) => expect_mapping(control, "`loop_control`")
            .map_err(|error| error.at(fields.location_of("loop_control")))?
            .clone(),
    };
    if let Some(error) =
        keywords::unknown_keyword_errors(&control, "`loop_control`", LOOP_CONTROL_KEYWORDS.iter().copied()).next()
    {
        return Err(error);
    }
    Ok(Some(TaskLoop { lookup, items: items.clone(), control }))
}

fn parse_register(fields: &Map) -> Result<Option<Text>> {
    let Some(name) = fields.get("register").filter(|name| !name.is_null()) else { return Ok(None) };
    crate::value::variable_name(name).map(|name| Some(name.clone())).map_err(|error| {
        error.context("`register`").with_kind(crate::value::ErrorKind::Syntax).at(fields.location_of("register"))
    })
}
