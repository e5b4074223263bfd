//! The `net_get` module.

use std::path::{Path, PathBuf};

use super::content::{Content, ContentDigest};
use super::reader::{DeviceFile, FileReader};
use super::target::{FileOperation, FileTarget};
use super::{PROTOCOL_PARAM, file_name};
use crate::contract::{Args, Change, Context, Effect, Module, Param, ParamKind, Plan, Spec, Subject};
use crate::map;
use crate::modules::net::NETCOMMON_GROUPS;
use crate::value::{Error, Result};

pub(in crate::modules::net) struct NetGet;

pub(in crate::modules::net) struct Download {
    path: PathBuf,
    content: Content,
    old: Option<ContentDigest>,
}

impl Module for NetGet {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.netcommon.net_get"],
        summary: "Copies a file from a device to the controller.",
        params: &[&[
            Param::new("src", ParamKind::Text, "The file on the device.").required(),
            Param::new(
                "dest",
                ParamKind::Text,
                "The copy, or its directory. By default it has the name of `src`, in the role or beside the playbook.",
            ),
            PROTOCOL_PARAM,
        ]],
        returns: &[("destination", "The path of the copy.")],
        groups: NETCOMMON_GROUPS,
        ..Spec::BASE
    };
    type Target = FileTarget;
    type Observation = Download;

    async fn observe(args: &Args, context: &Context, device: &FileReader) -> Result<Download> {
        let src = args.required_text("src");
        // An SCP server would expand a wildcard, and only the first of the files would be kept.
        if src.contains(['*', '?']) {
            return Err(Error::new("`src` names one file, and takes no wildcard").at(args.location("src")));
        }
        let path = destination(args, context)?;
        let old = path.exists().then(|| ContentDigest::of_file(&path)).transpose();
        let old = old.map_err(|error| error.at(args.location("dest")))?;
        let reason = match device.read(src, |_| true).await? {
            DeviceFile::Read(content) => return Ok(Download { path, content, old }),
            DeviceFile::Refused(reason) => reason,
            DeviceFile::Directory => "it is a directory".into(),
            DeviceFile::Missing | DeviceFile::Unread { .. } => "there is no such file".into(),
        };
        Err(Error::new(format!("cannot read `{src}` on the device: {reason}")).at(args.location("src")))
    }

    fn plan(args: &Args, Download { path, content, old }: &Download) -> Result<Plan<FileOperation>> {
        let change = || Change {
            subject: Subject::on_controller(path.display().to_string()),
            effect: Effect::Opaque,
            operation: FileOperation::Get {
                source: args.required_text("src").into(),
                path: path.clone(),
                content: content.clone(),
                old: old.clone(),
            },
            undo: None,
        };
        let changes = (old.as_ref() != Some(&content.digest)).then(change).into_iter().collect();
        Ok(Plan { result: map! { "destination" => path.as_path() }, changes })
    }
}

/// As in Ansible, a relative `dest` is beside the playbook, unless it exists already in the role or where the run
/// started.
fn destination(args: &Args, context: &Context) -> Result<PathBuf> {
    let directory = |name| context.scope.variable(name).map(|value| value.map(|path| PathBuf::from(path.to_string())));
    let controller = context.controller();
    let playbook = directory("playbook_dir")?.unwrap_or_default();
    let base = directory("role_path")?.unwrap_or_else(|| playbook.clone());
    let name = file_name(args.required_text("src"));
    let Some(dest) = args.text("dest").filter(|dest| !dest.is_empty()) else {
        return Ok(controller.absolute(base.join(name)));
    };
    let under =
        |directory: &Path| controller.absolute(if dest.starts_with('~') { dest.into() } else { directory.join(dest) });
    let existing = [base.as_path(), Path::new("")].into_iter().map(under).find(|path| path.exists());
    let path = existing.unwrap_or_else(|| under(&playbook));
    Ok(if dest.ends_with('/') || path.is_dir() { path.join(name) } else { path })
}
