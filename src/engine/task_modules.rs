//! What the engine knows about a task's module besides its name: the modules that it may hand the task to, and whether
//! it runs for one host only.

use itertools::Itertools;

use super::arguments;
use crate::contract::{ModuleEntry, Spec, TaskModules};
use crate::map;
use crate::playbook::{ActionKind, Catalog, FoundModule, Task};
use crate::template::Scope;
use crate::value::{Map, Result, Text};

impl TaskModules for Task {
    fn find(&self, name: &str, scope: &Scope) -> Result<&'static ModuleEntry> {
        Ok(resolve(self, &name.into(), scope)?.entry)
    }

    fn defaults(&self, spec: &Spec, scope: &Scope) -> Result<Map> {
        arguments::render_defaults(self, spec, scope)
    }

    fn collections(&self) -> Vec<String> {
        let mut listed = self.inherited.listed_collections().unique().collect_vec();
        if !listed.is_empty() && !listed.iter().any(|name| matches!(*name, "ansible.builtin" | "ansible.legacy")) {
            listed.push("ansible.legacy");
        }
        listed.into_iter().map(str::to_owned).collect()
    }
}

fn resolve(task: &Task, name: &Text, scope: &Scope) -> Result<FoundModule> {
    Catalog { controller: scope.controller(), inherited: &task.inherited }.resolve_module(name)
}

/// The module of a task whose action is a template.
pub(super) fn templated_module(task: &Task, scope: &Scope) -> Result<FoundModule> {
    let written = &task.action.name;
    resolve(task, &written.derive(scope.render(&written.into())?.to_string()), scope)
}

/// Whether the task's module runs for the first host only: a native one such as `pause`, or an action plugin that sets
/// `BYPASS_HOST_LOOP`.
pub(super) fn runs_once(task: &Task, scope: &Scope) -> Result<bool> {
    let plugin = match task.action.kind {
        ActionKind::Native(entry) => return Ok(entry.spec.runs_once),
        // An error is reported for each host that does not skip the task.
        ActionKind::Templated => match templated_module(task, &scope.clone().speculative()) {
            Ok(found) if found.is_native => return Ok(found.entry.spec.runs_once),
            found => found.ok().and_then(|found| found.action_plugin),
        },
        _ => task.action.plugin.clone(),
    };
    let Some((name, file)) = plugin else { return Ok(false) };
    // Most plugins neither set nor inherit the attribute. For those, a task that is skipped does not start Python.
    let source = std::fs::read_to_string(file).unwrap_or_default();
    let is_plain = source.contains("class ActionModule(ActionBase)") && !source.contains("BYPASS_HOST_LOOP");
    if is_plain || !scope.python().is_installed() {
        return Ok(false);
    }
    let request = map! { "request" => "runs_once", "name" => name };
    Ok(scope.python().ask(request)?.is_truthy())
}
