//! Filters, tests and lookups that only Ansible has, and the variables as Python may ask for them.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

use super::lookups::blocking;
use super::registry::{Kind, Plugin};
use super::{Call, Function, Lookup, Scope, Templar, Variable};
use crate::map;
use crate::python::{INSTALL_ANSIBLE_HINT, PythonWorker};
use crate::value::{Error, Map, Result, Value};

const ANY_ARGUMENTS: &[&str] = &["*", "**"];

/// The plugins that Python has found. Their declarations last as long as the native ones do.
static KNOWN: LazyLock<Mutex<HashMap<(Kind, String), &Declared>>> = LazyLock::new(Mutex::default);

struct Declared {
    filter: Function<Value>,
    test: Function<bool>,
    lookup: Lookup,
}

impl Templar {
    /// A filter, or else a test.
    pub(super) fn plugin(&self, kind: Kind, name: &str) -> Result<Plugin> {
        self.registry.find(kind, name).or_else(|unknown| {
            let found = self.foreign(kind, name, unknown)?;
            Ok(if kind == Kind::Filter { Plugin::Filter(&found.filter) } else { Plugin::Test(&found.test) })
        })
    }

    pub(super) fn lookup(&self, name: &str) -> Result<&Lookup> {
        self.registry.lookup(name).or_else(|unknown| Ok(&self.foreign(Kind::Lookup, name, unknown)?.lookup))
    }

    fn foreign(&self, kind: Kind, name: &str, unknown: Error) -> Result<&'static Declared> {
        if !self.python.is_installed() {
            return Err(if unknown.is_misspelling {
                unknown
            } else {
                unknown.hint(format!("for a Python plugin, {INSTALL_ANSIBLE_HINT}"))
            });
        }
        let key = (kind, name.to_owned());
        if let Some(declared) = KNOWN.lock().get(&key) {
            return Ok(declared);
        }
        let request = map! { "request" => "exists", "kind" => kind.word(), "name" => name };
        if !blocking(|| self.python.call(request, &|_, _| Ok(Value::Null)))?.is_truthy() {
            return Err(unknown);
        }
        let names = Box::leak(Box::new([&*name.to_owned().leak()]));
        let declared =
            Box::leak(Box::new(Declared {
                filter: Function::new(names, ANY_ARGUMENTS, |input, call| run(Kind::Filter, Some(input), call)),
                test: Function::new(names, ANY_ARGUMENTS, |input, call| {
                    Ok(run(Kind::Test, Some(input), call)?.is_truthy())
                }),
                lookup: Lookup::new(names, &["**"], |call| Ok(run(Kind::Lookup, None, call)?.as_items().to_vec())),
            }));
        KNOWN.lock().insert(key, declared);
        Ok(declared)
    }
}

fn run(kind: Kind, input: Option<&Value>, call: &Call) -> Result<Value> {
    let request = map! {
        "request" => "plugin",
        "kind" => kind.word(),
        "name" => call.name,
        "arguments" => input.into_iter().chain(&call.rest).collect::<Value>(),
        "options" => call.named.clone(),
        "search_path" => call.scope.absolute_search_path(),
    };
    blocking(|| call.scope.python().call(request, &|question, details| call.scope.answer(question, details)))
}

impl Scope {
    pub fn python(&self) -> &PythonWorker {
        &self.templar().python
    }

    pub fn absolute_search_path(&self) -> Value {
        self.search_path().iter().map(|folder| Value::from(self.controller().absolute(folder).as_path())).collect()
    }

    /// The answer to one of Python's questions about variables.
    pub fn answer(&self, question: &str, details: &Value) -> Result<Value> {
        let hosts =
            || if let Some(Variable::Hosts(hosts)) = self.variables().get("hostvars") { Some(hosts) } else { None };
        let scope = match details.get("host").and_then(Value::as_str) {
            Some(host) => {
                self.with_variables(hosts().and_then(|it| it.variables(host)).unwrap_or(Arc::new(Map::new())))
            }
            None => self.clone(),
        };
        match question {
            "hosts" => Ok(hosts().iter().flat_map(|hosts| hosts.names()).collect()),
            "names" => Ok(scope.variables().names().into_iter().collect()),
            _ => Ok(scope
                .variable(details.get("name").and_then(Value::as_str).unwrap_or_default())?
                .into_iter()
                .collect()),
        }
    }
}
