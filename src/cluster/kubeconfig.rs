//! The text of a kubeconfig, read as kubectl reads it.

use std::path::Path;
use std::sync::Arc;

use kube::config::Kubeconfig;

use super::Json;
use crate::value::{Error, Location, Result, SourceText};

/// A kubeconfig file, whose paths count from its own folder.
pub(super) fn parse_kubeconfig(file: &Path, text: &str) -> Result<Kubeconfig> {
    let parsed = serde_yaml::from_str::<Option<Kubeconfig>>(text).map_err(|cause| {
        let hidden = Arc::new(SourceText { path: file.into(), text: String::new(), is_confidential: true });
        let place = cause.location().map(|at| Location::new(&hidden, at.line(), at.column()));
        malformed(&cause).context(format!("`{}`", file.display())).at(&place)
    });
    let mut kubeconfig = without_blanks(parsed?.unwrap_or_default())?;
    let anchor = |path: &mut Option<String>| {
        let folder = file.parent().unwrap_or(file);
        *path = path.take().map(|path| shown(&folder.join(path)));
    };
    for cluster in kubeconfig.clusters.iter_mut().filter_map(|it| it.cluster.as_mut()) {
        anchor(&mut cluster.certificate_authority);
    }
    for user in kubeconfig.auth_infos.iter_mut().filter_map(|it| it.auth_info.as_mut()) {
        let command = user.exec.as_mut().map(|exec| &mut exec.command);
        let command = command.filter(|command| command.as_ref().is_some_and(|command| command.contains('/')));
        let files = [&mut user.client_certificate, &mut user.client_key, &mut user.token_file];
        files.into_iter().chain(command).for_each(anchor);
    }
    Ok(kubeconfig)
}

/// To kubectl, empty text is a field that is not set. It writes `current-context: ""` itself.
pub(super) fn without_blanks(kubeconfig: Kubeconfig) -> Result<Kubeconfig> {
    let clear =
        |fields: &mut Json| fields.as_object_mut().into_iter().for_each(|it| it.retain(|_, value| *value != ""));
    let mut whole = serde_json::json!(kubeconfig);
    clear(&mut whole);
    for (list, part) in [("clusters", "cluster"), ("users", "user")] {
        let entries = whole[list].as_array_mut().into_iter().flatten();
        entries.filter_map(|entry| entry.get_mut(part)).for_each(clear);
    }
    serde_json::from_value(whole).map_err(|cause| malformed(&cause))
}

/// The parser quotes the value that it did not expect, which may be a credential.
pub(super) fn malformed(cause: &dyn std::fmt::Display) -> Error {
    let mut cause = cause.to_string();
    if let (Some(first), Some(last)) = (cause.find(" \""), cause.rfind('"')) {
        cause.replace_range(first..=last, "");
    }
    Error::new(format!("the kubeconfig is not valid: {cause}"))
}

pub(super) fn shown(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
