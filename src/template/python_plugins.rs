//! Runs the filters, tests and lookups that are not native through Ansible's Python, and answers Python's queries about
//! variables.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

use super::registry::{FilterOrTest, PluginKind};
use super::{Lookup, PluginCall, PluginFunction, Scope, Templar, Variable};
use crate::controller::run_blocking;
use crate::map;
use crate::python::{INSTALL_ANSIBLE_HINT, PythonWorker};
use crate::value::{Error, Map, Result, Value};

const ANY_ARGUMENTS: &[&str] = &["*", "**"];

/// The plugins that Python has found. Their declarations are leaked, so that they are `'static` like the native ones.
static PYTHON_PLUGINS: LazyLock<Mutex<HashMap<(PluginKind, String), &PythonPlugin>>> = LazyLock::new(Mutex::default);

/// Declarations that forward a call to Python. Only the one that matches the plugin's kind is used.
struct PythonPlugin {
    filter: PluginFunction<Value>,
    test: PluginFunction<bool>,
    lookup: Lookup,
}

impl Templar {
    pub fn python(&self) -> &PythonWorker {
        &self.python
    }

    /// Finds a native or Python filter if `kind` is `Filter`, and a test otherwise.
    pub(super) fn find_filter_or_test(&self, kind: PluginKind, name: &str) -> Result<FilterOrTest> {
        let native = self.check_not_replaced(kind, name).and_then(|()| self.registry.find_filter_or_test(kind, name));
        native.or_else(|not_found| {
            let found = self.find_python_plugin(kind, name, not_found)?;
            Ok(if kind == PluginKind::Filter {
                FilterOrTest::Filter(&found.filter)
            } else {
                FilterOrTest::Test(&found.test)
            })
        })
    }

    pub(super) fn find_lookup(&self, name: &str) -> Result<&Lookup> {
        self.check_not_replaced(PluginKind::Lookup, name)
            .and_then(|()| self.registry.find_lookup(name))
            .or_else(|not_found| Ok(&self.find_python_plugin(PluginKind::Lookup, name, not_found)?.lookup))
    }

    /// Fails if the project has a plugin of this name, which a native one must not stand in for.
    pub(super) fn check_not_replaced(&self, kind: PluginKind, name: &str) -> Result<()> {
        if self.project_plugins.has(kind, name, &self.controller) {
            return Err(Error::new(format!("cannot load the project's {} `{name}`", kind.as_str())));
        }
        Ok(())
    }

    /// Asks Python whether the plugin exists. `not_found` is the error to return if it does not.
    fn find_python_plugin(&self, kind: PluginKind, name: &str, not_found: Error) -> Result<&'static PythonPlugin> {
        if !self.python.is_installed() {
            return Err(if not_found.is_misspelling {
                not_found
            } else {
                not_found.hint(format!("for a Python plugin, {INSTALL_ANSIBLE_HINT}"))
            });
        }
        let key = (kind, name.to_owned());
        if let Some(declared) = PYTHON_PLUGINS.lock().get(&key) {
            return Ok(declared);
        }
        let request = map! { "request" => "exists", "kind" => kind.as_str(), "name" => name };
        if !self.python.ask(request)?.is_truthy() {
            return Err(not_found);
        }
        let names = Box::leak(Box::new([&*name.to_owned().leak()]));
        let declared = Box::leak(Box::new(PythonPlugin {
            filter: PluginFunction::new(names, ANY_ARGUMENTS, |input, call| {
                run_in_python(PluginKind::Filter, Some(input), call)
            }),
            test: PluginFunction::new(names, ANY_ARGUMENTS, |input, call| {
                Ok(run_in_python(PluginKind::Test, Some(input), call)?.is_truthy())
            }),
            lookup: Lookup::new(names, &["**"], look_up_in_python),
        }));
        PYTHON_PLUGINS.lock().insert(key, declared);
        Ok(declared)
    }
}

pub(super) fn look_up_in_python(call: &PluginCall) -> Result<Vec<Value>> {
    Ok(run_in_python(PluginKind::Lookup, None, call)?.as_items().to_vec())
}

fn run_in_python(kind: PluginKind, input: Option<&Value>, call: &PluginCall) -> Result<Value> {
    let request = map! {
        "request" => "plugin",
        "kind" => kind.as_str(),
        "name" => call.name,
        "arguments" => input.into_iter().chain(&call.varargs).collect::<Value>(),
        "options" => call.named.clone(),
        "search_path" => call.scope.absolute_search_path(),
    };
    run_blocking(|| {
        call.scope.python().call(request, &|query, details| call.scope.answer_variable_query(query, details))
    })
}

impl Scope {
    pub fn python(&self) -> &PythonWorker {
        &self.templar().python
    }

    pub fn absolute_search_path(&self) -> Value {
        self.search_path()
            .iter()
            .map(|directory| Value::from(self.controller().absolute(directory).as_path()))
            .collect()
    }

    /// Answers a query from Python: the names of the hosts, the names of the variables, or one variable's value.
    pub fn answer_variable_query(&self, query: &str, details: &Value) -> Result<Value> {
        let hosts =
            || if let Some(Variable::Hosts(hosts)) = self.variables().get("hostvars") { Some(hosts) } else { None };
        let scope = match details.get("host").and_then(Value::as_str) {
            Some(host) => self.with_variables(
                hosts().and_then(|inventory| inventory.variables(host)).unwrap_or(Arc::new(Map::new())),
            ),
            None => self.clone(),
        };
        match query {
            "hosts" => Ok(hosts().iter().flat_map(|hosts| hosts.names()).collect()),
            "names" => Ok(scope.variables().names().into_iter().collect()),
            _ => {
                let value = scope.marked_variable(details.get("name").and_then(Value::as_str).unwrap_or_default())?;
                Ok(value.into_iter().inspect(|value| self.secrets().hide_in_output(value)).collect())
            }
        }
    }
}
