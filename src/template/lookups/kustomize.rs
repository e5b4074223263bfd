//! The `kustomize` lookup.

use std::path::PathBuf;

use itertools::Itertools;

use super::{Lookup, PluginCall, playbook_directory};
use crate::controller::find_program;
use crate::value::{Error, Result, Value};

pub(super) const LOOKUPS: &[Lookup] = &[Lookup::new(
    &["kubernetes.core.kustomize", "community.kubernetes.kustomize"],
    &["dir", "binary_path", "opt_dirs", "enable_helm", "environment"],
    kustomize,
)];

fn kustomize(call: &PluginCall) -> Result<Vec<Value>> {
    if !call.varargs.is_empty() {
        return Err(Error::new("`kustomize` takes no terms").hint("name the directory with `dir=`"));
    }
    let controller = call.scope.controller();
    let program = find_kustomize(call)?;
    let source = call.text_or("dir", ".")?;
    let is_kubectl = program.file_name().is_some_and(|name| name.to_string_lossy().contains("kubectl"));
    // A source that is not a directory may be the URL of a Git repository.
    let directory =
        [controller.absolute(source), playbook_directory(call).join(source)].into_iter().find(|path| path.is_dir());
    let output = controller
        .program(&program)
        .args([if is_kubectl { "kustomize" } else { "build" }])
        .args(call.bool_option("enable_helm", false)?.then_some("--enable-helm"))
        .args(["--".into(), directory.unwrap_or_else(|| source.into())])
        .envs(environment_option(call)?)
        .output_blocking()
        .map_err(|cause| Error::new(format!("cannot run `{}`: {cause}", program.display())))?;
    if !output.status.success() {
        return Err(Error::new(format!(
            "cannot build `{source}`: {}",
            output.stderr.trim().trim_start_matches("Error: ")
        )));
    }
    Ok(vec![Value::from_bytes(output.stdout)])
}

fn find_kustomize(call: &PluginCall) -> Result<PathBuf> {
    let controller = call.scope.controller();
    let names = match call.text("binary_path")? {
        Some(path) if path.contains('/') => return Ok(controller.absolute(path)),
        Some(name) => vec![name],
        None => vec!["kustomize", "kubectl"],
    };
    let extra = call.get("opt_dirs").map_or(&[][..], Value::as_items).iter();
    let extra = extra.map(|directory| controller.absolute(directory.to_string()).display().to_string());
    let path = [("PATH".into(), extra.chain(controller.env("PATH").map(String::from)).join(":"))].into();
    names.iter().find_map(|name| find_program(name, &path, &controller.working_directory)).ok_or_else(|| {
        Error::new(format!("cannot find `{}`", names.join("` or `")))
            .hint("install it on `PATH`, or name it with `binary_path`")
    })
}

fn environment_option(call: &PluginCall) -> Result<Vec<(String, String)>> {
    let pair = |word: &String| word.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()));
    let pairs = match call.get("environment") {
        None => Some(Vec::new()),
        Some(Value::Map(map)) => Some(map.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()),
        Some(other) => other.as_str().and_then(shlex::split).and_then(|words| words.iter().map(pair).collect()),
    };
    pairs.ok_or_else(|| Error::new("`environment` must be a mapping, or `NAME=value` words"))
}
