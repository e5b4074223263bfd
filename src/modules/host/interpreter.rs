//! Finds the Python with which Ansible's modules run on a host.

use crate::contract::Context;
use crate::controller::config;
use crate::shell::Script;
use crate::value::{Result, Value};

/// The fact that holds the result of a search.
pub(crate) const DISCOVERED_FACT: &str = "discovered_interpreter_python";

/// What is used if the search finds nothing. An action plugin may need no Python, so only a module fails for that.
pub(super) const DEFAULT_INTERPRETER: &str = "/usr/bin/python3";

const CANDIDATES: [&str; 9] = [
    "python3.13",
    "python3.12",
    "python3.11",
    "python3.10",
    "python3.9",
    "python3.8",
    DEFAULT_INTERPRETER,
    "python3",
    "python",
];

/// The interpreter that the user has chosen, or `None` if it is to be searched for.
pub(super) fn chosen(context: &Context) -> Result<Option<Value>> {
    let configured = context.controller().config.text(config::INTERPRETER_PYTHON).map(Value::from);
    let chosen = context.host_scope.variable("ansible_python_interpreter")?.or(configured);
    Ok(chosen.filter(|interpreter| interpreter.is_truthy() && !interpreter.to_string().starts_with("auto")))
}

/// A script that prints the path of the first candidate that the host has, and leaves it in `$python`.
pub(super) fn search_script(context: &Context) -> Result<Script> {
    Ok(search_among(candidates(context)?))
}

/// The programs to look for, the best first.
pub(super) fn candidates(context: &Context) -> Result<Vec<String>> {
    Ok(match context.host_scope.variable("ansible_interpreter_python_fallback")?.filter(Value::is_truthy) {
        Some(names) => names.as_items().iter().map(Value::to_string).collect(),
        None => CANDIDATES.map(str::to_owned).into(),
    })
}

pub(super) fn search_among(names: impl IntoIterator<Item = String>) -> Script {
    Script::new(r#"for name; do python=$(command -v -- "$name") && echo "$python" && break; done; :"#).args(names)
}
