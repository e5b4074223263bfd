//! Lookups that read and render files.

use super::{Lookup, PluginCall, each_term};
use crate::template::TemplateFileOptions;
use crate::template::filters::input;
use crate::value::{Result, Value};

pub(super) const LOOKUPS: &[Lookup] = &[
    Lookup::new(&["ansible.builtin.file"], &["lstrip", "rstrip"], file),
    Lookup::new(&["ansible.builtin.unvault"], &[], |call| each_term(call, |name| read(call, name))),
    Lookup::new(&["ansible.builtin.template"], TEMPLATE_OPTIONS, template),
];

const TEMPLATE_OPTIONS: &[&str] = &[
    "template_vars",
    "variable_start_string",
    "variable_end_string",
    "comment_start_string",
    "comment_end_string",
    "trim_blocks",
    "convert_data",
    "jinja2_native",
];

/// Reads a file from the search path. If the file is encrypted with Vault, its content is marked as secret.
fn read(call: &PluginCall, name: &str) -> Result<Value> {
    let controller = call.scope.controller();
    let (bytes, is_confidential) = controller.read(&call.scope.find_file_or_pending("files", name)?)?;
    let content = Value::from_bytes(bytes);
    Ok(if is_confidential { call.scope.secrets().mark(controller.secrets.add_and_mark(content)) } else { content })
}

fn file(call: &PluginCall) -> Result<Vec<Value>> {
    let left = call.bool_option("lstrip", false)?;
    let right = call.bool_option("rstrip", true)?;
    each_term(call, |name| {
        let content = read(call, name)?;
        let Some(whole) = content.as_text() else { return Ok(content) };
        let text = if left { whole.trim_start() } else { whole };
        Ok(whole.computed(if right { text.trim_end() } else { text }).into())
    })
}

fn template(call: &PluginCall) -> Result<Vec<Value>> {
    for name in ["convert_data", "jinja2_native"].into_iter().filter(|name| call.get(name).is_some()) {
        call.scope.controller().warn(format!("`{name}` has had no effect since ansible-core 2.19"), None);
    }
    let delimiter = |name| call.text(name).map(|text| text.map(str::to_owned));
    let options = TemplateFileOptions {
        variable_start_string: delimiter("variable_start_string")?,
        variable_end_string: delimiter("variable_end_string")?,
        comment_start_string: delimiter("comment_start_string")?,
        comment_end_string: delimiter("comment_end_string")?,
        trim_blocks: Some(call.bool_option("trim_blocks", true)?),
        ..TemplateFileOptions::default()
    };
    let scope = match call.get("template_vars") {
        Some(extra) => call.scope.with_extra_variables(input::mapping(extra)?.clone()),
        None => call.scope.clone(),
    };
    each_term(call, |name| {
        let options = TemplateFileOptions { name: Some(name.to_owned()), ..options.clone() };
        scope.render_file_to_value(&scope.find_file("templates", name)?, &options)
    })
}
