//! Parses a kubeconfig in the way that kubectl does.

use std::path::Path;
use std::sync::Arc;

use kube::config::Kubeconfig;

use super::Json;
use crate::value::{Error, Location, Result, SourceText};

/// Parses a kubeconfig file, and resolves its relative paths against the file's own directory.
pub(super) fn parse_kubeconfig(file: &Path, text: &str) -> Result<Kubeconfig> {
    let parsed = serde_yaml::from_str::<Option<Kubeconfig>>(text).map_err(|cause| {
        let hidden = Arc::new(SourceText { path: file.into(), text: String::new(), is_confidential: true });
        let location = cause.location().map(|at| Location::new(&hidden, at.line(), at.column()));
        invalid_kubeconfig(&cause).context(format!("`{}`", file.display())).at(&location)
    });
    let mut kubeconfig = without_empty_fields(parsed?.unwrap_or_default())?;
    let resolve_path = |path: &mut Option<String>| {
        let directory = file.parent().unwrap_or(file);
        *path = path.take().map(|path| path_to_string(&directory.join(path)));
    };
    for cluster in kubeconfig.clusters.iter_mut().filter_map(|entry| entry.cluster.as_mut()) {
        resolve_path(&mut cluster.certificate_authority);
    }
    for user in kubeconfig.auth_infos.iter_mut().filter_map(|entry| entry.auth_info.as_mut()) {
        let command = user.exec.as_mut().map(|exec| &mut exec.command);
        let command = command.filter(|command| command.as_ref().is_some_and(|command| command.contains('/')));
        let files = [&mut user.client_certificate, &mut user.client_key, &mut user.token_file];
        files.into_iter().chain(command).for_each(resolve_path);
    }
    Ok(kubeconfig)
}

/// Removes the fields whose value is `""`, which kubectl treats as not set. kubectl itself writes
/// `current-context: ""`.
pub(super) fn without_empty_fields(kubeconfig: Kubeconfig) -> Result<Kubeconfig> {
    let clear = |value: &mut Json| {
        if let Some(fields) = value.as_object_mut() {
            fields.retain(|_, value| *value != "");
        }
    };
    let mut whole = serde_json::json!(kubeconfig);
    clear(&mut whole);
    for (list, part) in [("clusters", "cluster"), ("users", "user")] {
        let entries = whole[list].as_array_mut().into_iter().flatten();
        entries.filter_map(|entry| entry.get_mut(part)).for_each(clear);
    }
    serde_json::from_value(whole).map_err(|cause| invalid_kubeconfig(&cause))
}

/// Turns a parser's error into ours. The parser quotes the value that it did not expect, which may be a credential, so
/// the quotation is removed.
pub(super) fn invalid_kubeconfig(cause: &dyn std::fmt::Display) -> Error {
    let mut cause = cause.to_string();
    if let (Some(first), Some(last)) = (cause.find(" \""), cause.rfind('"')) {
        cause.replace_range(first..=last, "");
    }
    Error::new(format!("the kubeconfig is not valid: {cause}"))
}

pub(super) fn path_to_string(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
