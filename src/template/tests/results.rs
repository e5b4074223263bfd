//! Tests of a task's registered result.

use super::{Call, Test};
use crate::value::{Error, Map, Result, Value};

pub(super) const TESTS: &[Test] = &[
    Test::new(&["ansible.builtin.failed", "ansible.builtin.failure"], &[], |result, _| holds(result, "failed")),
    Test::new(
        &["ansible.builtin.success", "ansible.builtin.succeeded", "ansible.builtin.successful"],
        &[],
        |result, _| Ok(!holds(result, "failed")?),
    ),
    Test::new(&["ansible.builtin.changed", "ansible.builtin.change"], &[], changed),
    Test::new(&["ansible.builtin.skipped", "ansible.builtin.skip"], &[], |result, _| holds(result, "skipped")),
    Test::new(&["ansible.builtin.unreachable"], &[], |result, _| holds(result, "unreachable")),
    Test::new(&["ansible.builtin.reachable"], &[], |result, _| Ok(!holds(result, "unreachable")?)),
    Test::new(&["ansible.builtin.timedout"], &[], timed_out),
    Test::new(&["ansible.builtin.started"], &[], |result, call| job_has(result, call, "started")),
    Test::new(&["ansible.builtin.finished"], &[], |result, call| job_has(result, call, "finished")),
];

fn fields(result: &Value) -> Result<&Map> {
    result.as_map().ok_or_else(|| Error::new(format!("expected a task's registered result, not {}", result.kind())))
}

fn holds(result: &Value, name: &str) -> Result<bool> {
    Ok(fields(result)?.is_true(name))
}

fn changed(result: &Value, _: &Call) -> Result<bool> {
    let items = result.get("results").and_then(Value::as_list).unwrap_or_default();
    let in_items = || items.iter().filter_map(Value::as_map).any(|item| item.is_true("changed"));
    Ok(fields(result)?.get("changed").map_or_else(in_items, Value::is_truthy))
}

fn timed_out(result: &Value, _: &Call) -> Result<bool> {
    Ok(fields(result)?.get("timedout").and_then(Value::as_map).is_some_and(|timeout| timeout.is_true("period")))
}

/// A task that did not run in the background has both started and finished.
fn job_has(result: &Value, call: &Call, stage: &str) -> Result<bool> {
    Ok(fields(result)?.get(stage).map(Value::is_truthy).unwrap_or_else(|| {
        call.scope.controller().warn(format!("the `{stage}` test got the result of a task without `async`"), None);
        true
    }))
}
