//! Makes the result of one of Ansible's modules into the result of a task.

use std::sync::LazyLock;

use regex::Regex;

use super::program::split_lines;
use crate::value::{Map, Value};

/// The fields that are meant for Ansible itself.
const INTERNAL_FIELDS: &[&str] = &["invocation", "exception", "diff"];

fn without_internal_keys(value: &Value) -> Value {
    match value {
        Value::List(items) => items.iter().map(without_internal_keys).collect(),
        Value::Map(map) => {
            let kept = map.iter().filter(|(key, _)| !key.as_str().is_some_and(|key| key.starts_with("_ansible_")));
            kept.map(|(key, item)| (key, without_internal_keys(item))).collect::<Map>().into()
        }
        scalar => scalar.clone(),
    }
}

/// Removes what a task's result does not have, and what a host must not decide.
pub(crate) fn remove_internal_fields(result: &mut Map) {
    result.retain(|name, _| !name.as_str().is_some_and(|name| INTERNAL_FIELDS.contains(&name)));
    *result = without_internal_keys(&std::mem::take(result).into()).into_map().unwrap_or_default();
    if let Some(facts) = result.get_mut("ansible_facts").and_then(Value::as_map_mut) {
        facts.retain(|name, _| !is_connection_variable(&name.to_string()));
    }
}

pub(crate) fn has_failed(result: &Map) -> bool {
    result.get("failed").map_or_else(|| result.get("rc").is_some_and(Value::is_truthy), Value::is_truthy)
}

/// Completes a result that comes straight from a job's file, and so has not passed through Ansible's action plugin.
pub(super) fn from_job_file(mut result: Map) -> Map {
    remove_internal_fields(&mut result);
    if let Some(facts) = result.get_mut("ansible_facts").and_then(Value::as_map_mut) {
        facts.retain(|name, _| !name.to_string().starts_with("discovered_interpreter_"));
    }
    for (stream, lines) in [("stdout", "stdout_lines"), ("stderr", "stderr_lines")] {
        if let Some(text) = result.get(stream).and_then(Value::as_str).map(split_lines) {
            result.entry(lines.into()).or_insert(text);
        }
    }
    // ansible-core 2.19 wraps each message in an event.
    let message = |notice: &Value| notice.get("event").and_then(|event| event.get("msg")).cloned();
    if let Some(warnings) = result.get_mut("warnings") {
        *warnings = warnings.as_items().iter().map(|warning| message(warning).unwrap_or(warning.clone())).collect();
    }
    if let Some(deprecations) = result.get_mut("deprecations") {
        let plain = |notice: &Value| {
            let fields = ["version", "date"].into_iter().filter_map(|name| Some((name, notice.get(name)?.clone())));
            let plain = message(notice).map(|text| [("msg", text)].into_iter().chain(fields).collect::<Map>().into());
            plain.unwrap_or(notice.clone())
        };
        *deprecations = deprecations.as_items().iter().map(plain).collect();
    }
    if has_failed(&result) {
        result.insert("failed", true);
        result.entry("msg".into()).or_insert("the job has failed".into());
    }
    result
}

/// Whether a fact would override a connection variable. Such facts are dropped, because a host must not decide where,
/// or as whom, later tasks run.
fn is_connection_variable(fact: &str) -> bool {
    static CONNECTION_VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
        let names = "connection|host|host_key_checking|port|user|password|private_key.*|network_os|remote_tmp|\
            .*_interpreter|interpreter_python_fallback|(doas|chroot|kubectl|podman|psrp|runas|winrm)_.*|\
            docker_(host|user|extra_args|extra_env|privileged|timeout|working_dir)";
        Regex::new(&format!("^ansible_({names}|(become|sudo|su|ssh|paramiko|libssh|shell)(_.*)?)$")).expect("valid")
    });
    CONNECTION_VARIABLE.is_match(fact) && !fact.starts_with("ansible_ssh_host_key_")
        || fact == "ansible_ssh_host_key_checking"
}
