//! The `tf_output` lookup.

use super::{Call, Lookup, blocking, each_term, playbook_folder};
use crate::terraform::TerraformProject;
use crate::value::{Error, Result, Value};

pub(super) const LOOKUPS: &[Lookup] =
    &[Lookup::new(&["cloud.terraform.tf_output"], &["project_path", "state_file", "binary_path", "workspace"], output)];

fn output(call: &Call) -> Result<Vec<Value>> {
    let controller = call.scope.controller();
    let filled = |name| Ok::<_, Error>(call.text(name)?.filter(|text| !text.is_empty()));
    let project = TerraformProject {
        controller,
        fallback_directory: &playbook_folder(call),
        path: call.text_or("project_path", "")?,
        state_file: filled("state_file")?,
        binary_path: filled("binary_path")?,
        workspace: filled("workspace")?,
    };
    let outputs = blocking(|| project.outputs())?;
    let guarded_value = |output: &Value| {
        let value = output.get("value").cloned().unwrap_or_default();
        if output.get("sensitive").is_some_and(Value::is_truthy) {
            controller.secrets.add_all(&value);
        }
        value
    };
    if call.rest.is_empty() {
        outputs.values().map(guarded_value).for_each(drop);
        return Ok(vec![outputs.into()]);
    }
    each_term(call, |name| {
        outputs.get(name).map(guarded_value).ok_or_else(|| {
            Error::new(format!("the state has no output `{name}`")).suggest(name, outputs.keys().map(Value::to_string))
        })
    })
}
