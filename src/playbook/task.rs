//! One task.

use std::sync::Arc;

use super::keywords::{self, LOOP_CONTROL, ON_INCLUDE, Part};
use super::loader::mapping;
use super::{Action, Inherited, Loader, Runner};
use crate::map;
use crate::template::Scope;
use crate::value::{Error, Location, Map, Result, Text, Value};

pub struct Task {
    pub action: Action,
    /// The task as it was written, which holds the keywords that are not handed down.
    pub fields: Arc<Map>,
    /// What surrounds it, with its own keywords added.
    pub inherited: Arc<Inherited>,
    /// What surrounds it, which is all that an include hands on.
    pub(super) outer: Arc<Inherited>,
    pub repeat: Option<Loop>,
    pub register: Option<Text>,
}

pub struct Loop {
    /// The lookup of a `with_*` loop.
    pub lookup: Option<Text>,
    pub items: Value,
    pub control: Arc<Map>,
}

impl Task {
    pub fn place(&self) -> Option<&Location> {
        self.fields.location().or(self.action.name.location())
    }

    /// Its name as it was written, or else its module's.
    pub fn name(&self) -> Value {
        self.fields
            .get("name")
            .filter(|name| name.is_truthy())
            .cloned()
            .unwrap_or_else(|| self.action.name.as_str().into())
    }

    /// Its name in a list of tasks, where one without a name goes without its role too.
    pub fn listed_name(&self) -> String {
        let name = self.name().to_string();
        if self.fields.is_true("name") { self.titled(&name) } else { name }
    }

    /// `name` with the role in front, as banners show it. An `include_role` shows at most the role that it brings.
    pub fn titled(&self, name: &str) -> String {
        if matches!(self.action.runner, Runner::IncludeRole) {
            let named = &self.action.arguments.named;
            let role = named.get("name").or(named.get("role")).filter(|_| !self.fields.is_true("name"));
            return role.map_or_else(|| name.to_owned(), |role| format!("{name} : {role}"));
        }
        self.inherited.role().map_or_else(|| name.to_owned(), |role| format!("{} : {name}", role.name))
    }

    /// One of its own keywords, such as `retries`, as a number.
    pub fn number(&self, keyword: &str, scope: &Scope) -> Result<Option<f64>> {
        let Some(written) = self.fields.get(keyword) else { return Ok(None) };
        let Some(value) = scope.render_unless_omitted(written)?.filter(|value| !value.is_null()) else {
            return Ok(None);
        };
        let wrong =
            || Error::new(format!("`{keyword}` must be a number, not `{value}`")).at(self.fields.location_of(keyword));
        value.to_number().map(Some).ok_or_else(wrong)
    }

    /// The entries of one of its own keywords, such as `until`, which may be one or a list.
    pub fn list(&self, keyword: &str) -> &[Value] {
        self.fields.get(keyword).map_or(&[], Value::as_items)
    }
}

impl Loader<'_> {
    pub(super) fn task(&mut self, fields: &Arc<Map>, outer: &Arc<Inherited>) -> Result<Task> {
        self.task_count += 1;
        let mut inherited = self.inherit(outer, fields)?;
        let action = self.action(fields, &inherited)?;
        if fields.contains_key("local_action") {
            inherited.add_keywords(&map! { "delegate_to" => "localhost" });
        }
        if let Some(place) = fields.location_of("listen").filter(|_| !outer.is_handler) {
            return Err(Error::syntax("only a handler can have `listen`").at(place));
        }
        if matches!(action.runner, Runner::IncludeTasks | Runner::IncludeRole) {
            check_include_keywords(fields, &action)?;
        }
        let (repeat, register) = (repeat(fields)?, register(fields)?);
        Ok(Task {
            action,
            fields: fields.clone(),
            inherited: Arc::new(inherited),
            outer: outer.clone(),
            repeat,
            register,
        })
    }
}

fn check_include_keywords(fields: &Map, action: &Action) -> Result<()> {
    let is_lost =
        |key: &&Text| Part::Task.takes(key) && !key.starts_with("with_") && !ON_INCLUDE.contains(&key.as_str());
    fields.keys().filter_map(Value::as_text).find(is_lost).map_or(Ok(()), |key| {
        Err(Error::syntax(format!("`{}` cannot have `{key}`, which would not reach the included tasks", action.name))
            .at(key.location())
            .hint("put it under the include's `apply` option, or on a block around the include"))
    })
}

fn repeat(fields: &Map) -> Result<Option<Loop>> {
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
        Some(control) => {
            mapping(control, "`loop_control`").map_err(|it| it.at(fields.location_of("loop_control")))?.clone()
        }
    };
    if let Some(fault) = keywords::unknown(&control, "`loop_control`", LOOP_CONTROL.iter().copied()).next() {
        return Err(fault);
    }
    Ok(Some(Loop { lookup, items: items.clone(), control }))
}

fn register(fields: &Map) -> Result<Option<Text>> {
    let Some(name) = fields.get("register").filter(|name| !name.is_null()) else { return Ok(None) };
    crate::value::variable_name(name).map(|name| Some(name.clone())).map_err(|fault| {
        fault.context("`register`").with_kind(crate::value::ErrorKind::Syntax).at(fields.location_of("register"))
    })
}
