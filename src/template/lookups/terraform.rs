//! The `tf_output` lookup.

use super::{Lookup, PluginCall, each_term, playbook_directory};
use crate::controller::run_blocking;
use crate::terraform::TerraformProject;
use crate::value::{Error, Result, Value};

pub(super) const LOOKUPS: &[Lookup] = &[Lookup::new(
    &["cloud.terraform.tf_output"],
    &["project_path", "state_file", "binary_path", "workspace"],
    tf_output,
)];

fn tf_output(call: &PluginCall) -> Result<Vec<Value>> {
    let controller = call.scope.controller();
    let non_empty = |name| Ok::<_, Error>(call.text(name)?.filter(|text| !text.is_empty()));
    let project = TerraformProject {
        controller,
        fallback_directory: &playbook_directory(call),
        path: call.text_or("project_path", "")?,
        state_file: non_empty("state_file")?,
        binary_path: non_empty("binary_path")?,
        workspace: non_empty("workspace")?,
    };
    let outputs = run_blocking(|| project.outputs())?;
    let value_hiding_secrets = |output: &Value| {
        let value = output.get("value").cloned().unwrap_or_default();
        if output.get("sensitive").is_some_and(Value::is_truthy) {
            controller.secrets.add_all(&value);
        }
        value
    };
    if call.varargs.is_empty() {
        outputs.values().map(value_hiding_secrets).for_each(drop);
        return Ok(vec![outputs.into()]);
    }
    each_term(call, |name| {
        outputs.get(name).map(value_hiding_secrets).ok_or_else(|| {
            Error::new(format!("the state has no output `{name}`")).suggest(name, outputs.keys().map(Value::to_string))
        })
    })
}
