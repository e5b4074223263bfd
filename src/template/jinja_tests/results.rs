//! Jinja tests for a task's registered result.

use super::{JinjaTest, PluginCall};
use crate::value::{Error, Map, Result, Value};

pub(super) const TESTS: &[JinjaTest] = &[
    JinjaTest::new(&["ansible.builtin.failed", "ansible.builtin.failure"], &[], |result, _| {
        is_field_truthy(result, "failed")
    }),
    JinjaTest::new(
        &["ansible.builtin.success", "ansible.builtin.succeeded", "ansible.builtin.successful"],
        &[],
        |result, _| Ok(!is_field_truthy(result, "failed")?),
    ),
    JinjaTest::new(&["ansible.builtin.changed", "ansible.builtin.change"], &[], changed),
    JinjaTest::new(&["ansible.builtin.skipped", "ansible.builtin.skip"], &[], |result, _| {
        is_field_truthy(result, "skipped")
    }),
    JinjaTest::new(&["ansible.builtin.unreachable"], &[], |result, _| is_field_truthy(result, "unreachable")),
    JinjaTest::new(&["ansible.builtin.reachable"], &[], |result, _| Ok(!is_field_truthy(result, "unreachable")?)),
    JinjaTest::new(&["ansible.builtin.timedout"], &[], timed_out),
    JinjaTest::new(&["ansible.builtin.started"], &[], |result, call| job_has_reached(result, call, "started")),
    JinjaTest::new(&["ansible.builtin.finished"], &[], |result, call| job_has_reached(result, call, "finished")),
];

fn fields(result: &Value) -> Result<&Map> {
    result.as_map().ok_or_else(|| Error::new(format!("expected a task's registered result, not {}", result.kind())))
}

fn is_field_truthy(result: &Value, name: &str) -> Result<bool> {
    Ok(fields(result)?.is_true(name))
}

fn changed(result: &Value, _: &PluginCall) -> Result<bool> {
    let items = result.get("results").and_then(Value::as_list).unwrap_or_default();
    let in_items = || items.iter().filter_map(Value::as_map).any(|item| item.is_true("changed"));
    Ok(fields(result)?.get("changed").map_or_else(in_items, Value::is_truthy))
}

fn timed_out(result: &Value, _: &PluginCall) -> Result<bool> {
    Ok(fields(result)?.get("timedout").and_then(Value::as_map).is_some_and(|timeout| timeout.is_true("period")))
}

/// A task that did not run in the background has both started and finished.
fn job_has_reached(result: &Value, call: &PluginCall, stage: &str) -> Result<bool> {
    Ok(fields(result)?.get(stage).map_or_else(
        || {
            call.scope.controller().warn(format!("the `{stage}` test got the result of a task without `async`"), None);
            true
        },
        Value::is_truthy,
    ))
}
