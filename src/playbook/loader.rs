//! Loading, which goes on after a fault so that all of them can be shown at once.

use std::cell::RefCell;
use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use super::{Inherited, Role, Step, Task};
use crate::controller::Controller;
use crate::template::Scope;
use crate::value::{Error, Map, Result, Text, Value, variable_name};

/// How deep imports, includes and role dependencies may go.
const DEEPEST: usize = 256;
/// How many tasks one load may bring. Imports that fan out multiply them.
const MOST_TASKS: usize = 200_000;

/// Gives the variables that are known without a host, which the names of imports may use.
pub trait Scopes {
    fn scope(&self, inherited: &Inherited, public_roles: &[Arc<Role>]) -> Scope;
}

pub struct Loader<'a> {
    pub(super) controller: &'a Controller,
    scopes: &'a dyn Scopes,
    pub(super) faults: Vec<Error>,
    /// The roles whose variables the whole play sees.
    pub(super) public_roles: Vec<Arc<Role>>,
    pub(super) handlers: Vec<Vec<Arc<Task>>>,
    pub(super) task_count: usize,
    past_limit: bool,
    /// The names of the project's own modules, and how many of its folders were searched for them.
    pub(super) own_modules: RefCell<(usize, HashSet<String>)>,
}

/// What an include brings to its play.
pub struct Loaded {
    /// The file, or the role.
    pub name: String,
    pub steps: Vec<Step>,
    pub handlers: Vec<Vec<Arc<Task>>>,
    pub public_roles: Vec<Arc<Role>>,
}

impl<'a> Loader<'a> {
    pub fn new(controller: &'a Controller, scopes: &'a dyn Scopes) -> Self {
        let (faults, public_roles, handlers, own_modules) = Default::default();
        Self { controller, scopes, faults, public_roles, handlers, task_count: 0, past_limit: false, own_modules }
    }

    /// Every fault so far. What was loaded lacks the parts that had one.
    pub fn take_faults(&mut self) -> Vec<Error> {
        std::mem::take(&mut self.faults)
    }

    pub(super) fn keep<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|fault| self.faults.push(fault)).ok()
    }

    /// Lets the names of imports use the variables of roles that the play has already.
    pub fn see_roles(&mut self, public_roles: &[Arc<Role>]) {
        self.public_roles = public_roles.to_vec();
    }

    /// Whether loading may go one level deeper. Once past a limit it never may, or a cycle could fan out for ever.
    pub(super) fn may_descend(&mut self, depth: usize, into: &Path) -> Result<bool> {
        if self.past_limit || (depth < DEEPEST && self.task_count < MOST_TASKS) {
            return Ok(!self.past_limit);
        }
        self.past_limit = true;
        let limit =
            if depth < DEEPEST { format!("{MOST_TASKS} tasks") } else { format!("{DEEPEST} nested files and roles") };
        let fault = Error::syntax(format!("loading `{}` goes past the limit of {limit}", into.display()));
        Err(fault.hint("look for a file or a role that brings itself in"))
    }

    /// Renders a value that is needed while loading, before there is any host.
    pub(super) fn render(&self, value: &Value, inherited: &Inherited) -> Result<Value> {
        if !value.needs_rendering() {
            return Ok(value.clone());
        }
        self.scopes.scope(inherited, &self.public_roles).render(value).map_err(|error| {
            error.hint("this is read before any host is chosen, so only play, role and extra variables are known here")
        })
    }

    /// What `outer` hands down once the keywords among `fields` are added to it.
    pub(super) fn inherit(&mut self, outer: &Inherited, fields: &Map) -> Result<Inherited> {
        let mut inner = outer.clone();
        inner.add_keywords(fields);
        inner.vars.extend(variables(fields)?);
        self.add_tags(&mut inner, fields)?;
        if fields.get("debugger").is_some_and(|when| when.as_str() != Some("never")) {
            self.controller
                .warn("runbook has no `debugger`: the task runs without one", fields.location_of("debugger"));
        }
        Ok(inner)
    }

    pub(super) fn add_tags(&self, inherited: &mut Inherited, fields: &Map) -> Result<()> {
        let Some(written) = fields.get("tags") else { return Ok(()) };
        let tags: Vec<Text> = match self.render(written, inherited)? {
            Value::Text(list) => list.split(',').map(|tag| tag.trim().into()).collect(),
            Value::Map(_) => {
                return Err(Error::syntax("`tags` must be a name or a list").at(fields.location_of("tags")));
            }
            list => list.as_items().iter().flat_map(Value::as_items).map(|tag| tag.to_string().into()).collect(),
        };
        inherited.tags.extend(tags);
        Ok(())
    }
}

/// The `vars` among `fields`. A list of mappings, which older Ansible took, is merged.
pub(super) fn variables(fields: &Map) -> Result<Option<Arc<Map>>> {
    let wrong = |found: &Value| {
        Error::syntax(format!("`vars` must be a mapping, not {}", found.kind())).at(fields.location_of("vars"))
    };
    match fields.get("vars") {
        None | Some(Value::Null) => Ok(None),
        Some(Value::Map(vars)) => {
            vars.keys().try_for_each(|name| variable_name(name).map(drop)).map(|()| Some(vars.clone()))
        }
        Some(list @ Value::List(parts)) => {
            let mut vars = Map::new();
            for part in parts.iter() {
                vars.overlay(part.as_map().ok_or_else(|| wrong(list))?);
            }
            Ok(Some(Arc::new(vars)))
        }
        Some(other) => Err(wrong(other)),
    }
}

/// The entries of a keyword or a file that must hold a list. Nothing counts as an empty one.
pub(super) fn list<'v>(value: &'v Value, what: &str) -> Result<&'v [Value]> {
    match value {
        Value::Null | Value::List(_) => Ok(value.as_items()),
        Value::Map(_) => Err(Error::syntax(format!("{what} must be a list, not a mapping"))
            .at(value.location())
            .hint("start each entry with `- `")),
        other => Err(Error::syntax(format!("{what} must be a list, not {}", other.kind())).at(other.location())),
    }
}

pub(super) fn mapping<'v>(value: &'v Value, what: &str) -> Result<&'v Arc<Map>> {
    match value {
        Value::Map(fields) => Ok(fields),
        other => Err(Error::syntax(format!("{what} must be a mapping, not {}", other.kind())).at(other.location())),
    }
}
