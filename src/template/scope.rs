//! Rendering with the variables of one task on one host.

use std::path::PathBuf;
use std::sync::Arc;

use itertools::Itertools;

use super::Templar;
use super::compile::Form;
use super::fault::Outcome;
use super::python::{Arguments, Dict, Live, needs_rendering};
use super::registry::short_name;
use super::runtime::{Frame, render, run_lookup};
use crate::controller::Controller;
use crate::value::{Error, Map, Result, Text, Value};

/// Variables as they were written, with their precedence already decided.
pub trait Variables: Send + Sync {
    fn get(&self, name: &str) -> Option<Variable>;
    /// Every name that `get` knows. This may be slow: it serves `vars`, `varnames` and "did you mean".
    fn names(&self) -> Vec<Text>;
}

pub enum Variable {
    /// Its templates are rendered, piece by piece, in the scope that asks for it.
    Value(Value),
    /// `hostvars`: each host's variables are rendered as that host.
    Hosts(Arc<dyn Hosts>),
    /// The file that might define it cannot be read.
    Unreadable(Error),
}

/// The inventory, as templates see it.
pub trait Hosts: Send + Sync {
    fn names(&self) -> Vec<Text>;
    fn variables(&self, host: &str) -> Option<Arc<dyn Variables>>;
    fn matching(&self, pattern: &str) -> Result<Vec<Text>>;
}

impl Variables for Map {
    fn get(&self, name: &str) -> Option<Variable> {
        indexmap::IndexMap::get(self, name).cloned().map(Variable::Value)
    }

    fn names(&self) -> Vec<Text> {
        self.keys().filter_map(Value::as_text).cloned().collect()
    }
}

struct Overlay {
    above: Map,
    below: Arc<dyn Variables>,
}

impl Variables for Overlay {
    fn get(&self, name: &str) -> Option<Variable> {
        Variables::get(&self.above, name).or_else(|| self.below.get(name))
    }

    fn names(&self) -> Vec<Text> {
        self.below.names().into_iter().chain(self.above.names()).unique().collect()
    }
}

/// Variables, and the folders in which files are looked for. Cheap to make and to clone.
#[derive(Clone)]
pub struct Scope {
    templar: Arc<Templar>,
    variables: Arc<dyn Variables>,
    search_path: Arc<[PathBuf]>,
}

impl Scope {
    /// `search_path` holds the task's roles (innermost first), the folder of its file, and the playbook's.
    pub fn new(templar: Arc<Templar>, variables: Arc<dyn Variables>, search_path: Arc<[PathBuf]>) -> Self {
        Self { templar, variables, search_path }
    }

    pub fn controller(&self) -> &Arc<Controller> {
        &self.templar.controller
    }

    pub fn variables(&self) -> &Arc<dyn Variables> {
        &self.variables
    }

    pub fn search_path(&self) -> &[PathBuf] {
        &self.search_path
    }

    pub(super) fn templar(&self) -> &Templar {
        &self.templar
    }

    /// The same scope with `extra` variables on top.
    pub fn with(&self, extra: Map) -> Self {
        self.with_variables(Arc::new(Overlay { above: extra, below: self.variables.clone() }))
    }

    /// The same search path with other variables.
    pub(super) fn with_variables(&self, variables: Arc<dyn Variables>) -> Self {
        Self { templar: self.templar.clone(), variables, search_path: self.search_path.clone() }
    }

    /// Renders every template in `value`, and drops the entries and items that come to `omit`.
    /// It is an error if the value itself does.
    pub fn render(&self, value: &Value) -> Result<Value> {
        let omitted = || Error::new("the value comes to `omit`, but it cannot be left out here").at(value.location());
        self.render_unless_omitted(value)?.ok_or_else(omitted)
    }

    /// As [`Scope::render`], but `None` if the value itself comes to `omit`.
    pub fn render_unless_omitted(&self, value: &Value) -> Result<Option<Value>> {
        if needs_rendering(value) { render_in(&Frame::new(self), value) } else { Ok(Some(value.clone())) }
    }

    /// A variable, fully rendered. `None` if there is no such variable, or it comes to `omit`.
    pub fn variable(&self, name: &str) -> Result<Option<Value>> {
        match self.variables.get(name) {
            None => Ok(None),
            Some(Variable::Unreadable(error)) => Err(error),
            Some(Variable::Value(value)) => self.render_unless_omitted(&value),
            Some(Variable::Hosts(hosts)) => {
                let frame = Frame::new(self);
                Ok(Some(Dict::hosts(hosts, &frame).to_value()?))
            }
        }
    }

    /// Runs a lookup for `with_<name>`, whose `terms` are as they were written, on a task that calls `action`.
    pub fn loop_items(&self, name: &Text, terms: &Value, action: &str) -> Result<Vec<Value>> {
        let lookup = self.templar.lookup(name).map_err(|error| error.at(name.location()))?;
        let frame = Frame::new(self);
        let items = || {
            let (mut terms, mut scope) = (Live::written(terms, &frame), self.clone());
            if short_name(lookup.names[0]) == "first_found" {
                terms = without_undefined(&terms, 3)?;
                scope.search_path = super::lookups::search_path_for(action, &self.search_path);
            }
            let positional = if let Live::List(terms) = &terms { terms.items()? } else { vec![terms] };
            run_lookup(&scope, lookup, Arguments { positional, keywords: Vec::new() })
        };
        items().map_err(|fault| Error::from(fault).at(terms.location()).at(name.location()))
    }

    /// Finds `name` along the search path, in each folder's `subfolder` (`files`, `templates`, `vars`) first.
    pub fn find_file(&self, subfolder: &str, name: &str) -> Result<PathBuf> {
        let path = self.find_to_read(subfolder, name)?;
        self.controller().pending_files.ensure_not_pending(&path).map(|()| path)
    }

    /// The same, for a file that the controller will read. In a plan, it need not be on the disk yet.
    pub fn find_to_read(&self, subfolder: &str, name: &str) -> Result<PathBuf> {
        let controller = self.controller();
        let candidates: Vec<_> = if name.starts_with(['/', '~']) || self.search_path.is_empty() {
            vec![controller.absolute(name)]
        } else {
            // A name that starts with the subfolder is not looked for in that subfolder again.
            let subfolder = if name.split('/').next() == Some(subfolder) { "" } else { subfolder };
            let both = |folder: &PathBuf| [folder.join(subfolder).join(name), folder.join(name)];
            self.search_path.iter().flat_map(both).map(|path| controller.absolute(path)).unique().collect()
        };
        let exists = |path: &PathBuf| path.exists() || controller.pending_files.affects(path);
        candidates.iter().find(|path| !name.is_empty() && exists(path)).cloned().ok_or_else(|| {
            let tried = candidates.iter().map(|path| format!("`{}`", path.display())).join(", ");
            Error::new(format!("cannot find the file `{name}`")).hint(format!("looked for {tried}"))
        })
    }
}

/// Walks the written value itself, so that every error is tied to the piece of it that was being rendered.
fn render_in(frame: &Arc<Frame>, value: &Value) -> Result<Option<Value>> {
    Ok(Some(match value {
        plain if !needs_rendering(plain) => plain.clone(),
        Value::List(items) => items.iter().map(|item| render_in(frame, item)).flatten_ok().collect::<Result<_>>()?,
        Value::Map(map) => {
            let entries = map.iter().map(|(key, value)| Ok(render_in(frame, value)?.map(|value| (key, value))));
            entries.flatten_ok().collect::<Result<Map>>()?.into()
        }
        template => {
            let result = match template {
                Value::Text(text) => render(frame, text, &Form::Inline.into())?.value,
                encrypted => Live::written(encrypted, frame),
            };
            if matches!(result, Live::Omit) {
                return Ok(None);
            }
            result.to_value().map_err(|fault| {
                Error::from(fault).with_related_location("reached through this", template.location())
            })?
        }
    }))
}

/// `with_first_found` passes over the names that cannot be rendered, down to `depth` levels of its terms.
fn without_undefined(terms: &Live, depth: usize) -> Outcome {
    let is_kept = |value: &Live| value.is_defined().unwrap_or(true);
    match terms {
        Live::List(list) if depth > 0 => {
            list.iter()?.filter(is_kept).map(|item| without_undefined(&item, depth - 1)).collect()
        }
        Live::Dict(dict) if depth > 0 => {
            let entries =
                dict.entries().into_iter().map(|(key, value)| Ok((key, without_undefined(&value, depth - 1)?)));
            entries.collect::<Outcome<Vec<_>>>().map(Dict::of)
        }
        other => Ok(other.clone()),
    }
}
