//! Describes a task for a saved plan that cannot predict its changes: by its definition here, and by its inputs in
//! `inputs.rs`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::inputs::InputCollector;
use crate::contract::{Digest, TaskBinding, TaskInputs};
use crate::engine::host_task::HostTask;
use crate::engine::variables::TaskVariables;
use crate::playbook::{ActionKind, Play, Task};
use crate::value::{Map, Value};

/// The keywords that a task inherits and that affect whether, where and how it writes.
pub(super) const BOUND_KEYWORDS: &[&str] = &[
    "any_errors_fatal",
    "become",
    "become_exe",
    "become_flags",
    "become_method",
    "become_user",
    "check_mode",
    "connection",
    "delegate_facts",
    "delegate_to",
    "ignore_errors",
    "ignore_unreachable",
    "notify",
    "port",
    "remote_user",
    "run_once",
    "throttle",
    "timeout",
];

/// The keywords that only the task itself can have, apart from its loop.
const OWN_KEYWORDS: &[&str] =
    &["async", "changed_when", "delay", "failed_when", "poll", "register", "retries", "until"];

/// The keywords of a play that decide how far a task gets when it fails on some hosts.
const PLAY_KEYWORDS: &[&str] = &["force_handlers", "max_fail_percentage", "strategy"];

/// The [`TaskInputs`] of one task, or of one item of its loop, on one host.
struct TaskDescriber {
    host_task: HostTask,
    variables: TaskVariables,
}

impl HostTask {
    pub(in crate::engine) fn new_binding(&self, variables: &TaskVariables) -> Arc<TaskBinding> {
        let mut variables = variables.clone();
        // The task's own result is undefined at first, and defined for a retry or the next item.
        variables.unknown_locals = variables.unknown_locals.iter().chain(&self.task.register).cloned().collect();
        Arc::new(TaskBinding::new(TaskDescriber { host_task: self.clone(), variables }))
    }
}

impl TaskInputs for TaskDescriber {
    fn definition(&self) -> Digest {
        let HostTask { task, batch, definition_digest, .. } = &self.host_task;
        let binder = batch.run.run_context.gate.binder().expect("only a run with a binder has bindings");
        *definition_digest.get_or_init(|| binder.digest(describe_definition(task, &batch.play)))
    }

    fn evaluate(&self, is_wanted: &dyn Fn(&str) -> bool) -> BTreeMap<String, Json> {
        InputCollector::new(&self.host_task, &self.variables, is_wanted).with_action().finish_with_keywords()
    }

    fn evaluate_keywords(&self) -> BTreeMap<String, Json> {
        InputCollector::new(&self.host_task, &self.variables, &|_| true).finish_with_keywords()
    }
}

fn describe_definition(task: &Task, play: &Play) -> Json {
    let (action, inherited) = (&task.action, &task.inherited);
    let module = match action.kind {
        ActionKind::Native(entry) | ActionKind::Fallback(entry) => entry.spec.name(),
        _ => &action.name,
    };
    let inherited_keywords =
        BOUND_KEYWORDS.iter().map(|name| (*name, Value::from_iter(inherited.raw_keyword_levels(name))));
    let own_keywords = OWN_KEYWORDS.iter().filter_map(|name| Some((*name, task.fields.get(*name)?.clone())));
    let play_keywords = PLAY_KEYWORDS.iter().filter_map(|name| Some((*name, play.fields.get(*name)?.clone())));
    let keywords: Map = inherited_keywords.chain(own_keywords).chain(play_keywords).collect();
    let list = |values: &[Value]| Value::from_iter(values).to_json();
    json!({
        "module": module,
        "options": Value::from(action.arguments.named.clone()).to_json(),
        "free_form": action.arguments.free_form.as_deref(),
        "args": action.arguments.templated.as_ref().map(Value::to_json),
        "keywords": Value::from(keywords).to_json(),
        "when": list(&inherited.when),
        "environment": list(&inherited.environment),
        "module_defaults": list(&inherited.module_defaults),
        "loop": task.task_loop.as_ref().map(|task_loop| {
            json!([task_loop.lookup.as_deref(), task_loop.items.to_json(), Value::from(task_loop.control.clone()).to_json()])
        }),
    })
}
