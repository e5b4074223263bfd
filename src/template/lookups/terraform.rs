//! The `tf_output` lookup.

use super::{Lookup, PluginCall, each_term, playbook_directory};
use crate::controller::run_blocking;
use crate::terraform::TerraformProject;
use crate::value::{Error, Map, Result, Value};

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
        let is_sensitive = output.get("sensitive").is_some_and(Value::is_truthy);
        if is_sensitive { call.scope.secrets().mark(controller.secrets.add_and_mark(value)) } else { value }
    };
    if call.varargs.is_empty() {
        let with_marks = |(name, output): (&Value, &Value)| {
            let mut fields = output.as_map().cloned().unwrap_or_default();
            fields.insert("value", value_hiding_secrets(output));
            (name.clone(), fields)
        };
        return Ok(vec![outputs.iter().map(with_marks).collect::<Map>().into()]);
    }
    each_term(call, |name| {
        outputs.get(name).map(value_hiding_secrets).ok_or_else(|| {
            Error::new(format!("the state has no output `{name}`")).suggest(name, outputs.keys().map(Value::to_string))
        })
    })
}
