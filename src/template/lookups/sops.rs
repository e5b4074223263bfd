//! The lookup and the filter of `community.sops`.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Lookup, PluginCall, each_term};
use crate::controller::SopsOptions;
use crate::template::PluginFunction;
use crate::value::sops::{Format, MacCheck};
use crate::value::{Error, Result, Value};

macro_rules! with_shared_options {
    ($($own:literal),*) => {
        &[
            "input_type", "output_type", "sops_binary", "rstrip", $($own,)* "aws_profile", "aws_access_key_id",
            "aws_secret_access_key", "aws_session_token", "config_path", "enable_local_keyservice", "keyservice",
            "age_key", "age_keyfile", "age_ssh_private_keyfile",
        ]
    };
}

pub(super) const LOOKUPS: &[Lookup] =
    &[Lookup::new(&["community.sops.sops"], with_shared_options!("base64", "empty_on_not_exist", "extract"), look_up)];

pub(in crate::template) const FILTERS: &[PluginFunction<Value>] =
    &[PluginFunction::new(&["community.sops.decrypt"], with_shared_options!("decode_output"), filter)];

fn look_up(call: &PluginCall) -> Result<Vec<Value>> {
    let controller = call.scope.controller();
    let options = SopsOptions::read(controller, |name, configured| {
        let mut value = call.get(name).cloned();
        let variable = format!("sops_{}", name.trim_start_matches("sops_"));
        for variable in
            [variable.as_str()].into_iter().chain((name == "aws_session_token").then_some("sops_session_token"))
        {
            if value.is_none() && call.scope.variables().get(variable).is_some() {
                value = call.scope.marked_variable(variable)?;
            }
        }
        Ok(value.or_else(|| configured.cloned()))
    })?;
    each_term(call, |name| {
        let path = match call.scope.find_file_or_pending("files", name) {
            Err(_) if call.bool_option("empty_on_not_exist", false)? => return Ok(Value::from("")),
            found => found?,
        };
        let plain = decrypt(call, &controller.read(&path)?.0, &path, &options, None)?;
        let value = if call.bool_option("base64", false)? {
            BASE64_STANDARD.encode(plain).into()
        } else {
            to_text(plain, "base64=true")?
        };
        Ok(call.scope.secrets().mark(value))
    })
}

fn filter(input: &Value, call: &PluginCall) -> Result<Value> {
    let options = SopsOptions::read(call.scope.controller(), |name, _| Ok(call.get(name).cloned()))?;
    let content = if let Value::Bytes(bytes) = input { bytes } else { super::input::text(input)?.as_bytes() };
    let plain = decrypt(call, content, Path::new("the filter's input"), &options, Some(Format::Yaml))?;
    let value = if call.flag("decode_output", true) {
        to_text(plain, "decode_output=false")?
    } else {
        Value::Bytes(plain.into())
    };
    Ok(call.scope.secrets().mark(value))
}

fn to_text(plain: Vec<u8>, remedy: &str) -> Result<Value> {
    String::from_utf8(plain)
        .map(Value::from)
        .map_err(|_| Error::new("the decrypted content is not text").hint(format!("give `{remedy}`")))
}

fn format_option(call: &PluginCall, name: &str) -> Result<Option<Format>> {
    let chosen = call.get(name).map(|_| call.choice(name, &["binary", "json", "yaml", "dotenv", "ini"])).transpose()?;
    Ok(chosen.and_then(Format::from_name))
}

/// Without `output_type` and `default_output`, the result has the format of the file.
fn decrypt(
    call: &PluginCall,
    content: &[u8],
    name: &Path,
    options: &SopsOptions,
    default_output: Option<Format>,
) -> Result<Vec<u8>> {
    let controller = call.scope.controller();
    let file = controller.decrypt_sops(content, name, &options.keys, MacCheck::Verify)?;
    let file = file.ok_or_else(|| Error::new(format!("`{}` is not encrypted with SOPS", name.display())))?;
    if let Some(expected) = format_option(call, "input_type")?.filter(|expected| !expected.reads(file.format())) {
        let (expected, found) = (expected.name(), file.format().name());
        return Err(Error::new(format!("`input_type` is `{expected}`, but `{}` is `{found}`", name.display())));
    }
    file.secret_values().for_each(|value| controller.secrets.add_all(value));
    let by_name = Some(Format::of_path(name)).filter(|format| *format != Format::Binary);
    let output = format_option(call, "output_type")?.or(default_output).or(by_name).unwrap_or(file.format());
    let mut plain = file.extract(call.text_or("extract", "")?, output, options.indentation(controller)?)?;
    if call.bool_option("rstrip", true)? {
        plain.truncate(plain.trim_ascii_end().len());
    }
    Ok(plain)
}
