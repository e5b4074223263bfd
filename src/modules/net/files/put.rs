//! The `net_put` module.

use super::content::Content;
use super::reader::{DeviceFile, FileReader};
use super::target::{FileOperation, FileTarget, is_running_config};
use super::undo::MAX_KEPT_SIZE;
use super::{PROTOCOL_PARAM, file_name};
use crate::contract::{Args, Change, Context, Diff, Effect, FileUse, Module, Param, ParamKind, Plan, Spec, Subject};
use crate::map;
use crate::modules::net::{ConfirmTimer, NETCOMMON_GROUPS};
use crate::template::TemplateFileOptions;
use crate::value::{Error, Result};

pub(in crate::modules::net) struct NetPut;

pub(in crate::modules::net) struct Upload {
    /// Its name is the path on the device.
    subject: Subject,
    content: Content,
    old: DeviceFile,
}

impl Module for NetPut {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.netcommon.net_put"],
        summary: "Copies a file from the controller to a device, unless the device has it already.",
        params: &[&[
            Param::new("src", ParamKind::Text, "The file, looked for in `templates/` and beside the role or playbook.")
                .required()
                .file(FileUse::Read("templates")),
            Param::new("dest", ParamKind::Text, "The file or directory on the device. By default the same as `src`."),
            Param::new("mode", ParamKind::Choice(&["binary", "text"]), "With `text`, `src` is a template.")
                .default("binary"),
            PROTOCOL_PARAM,
        ]],
        returns: &[("destination", "`dest`, or its default.")],
        groups: NETCOMMON_GROUPS,
        ..Spec::BASE
    };
    type Target = FileTarget;
    type Observation = Upload;

    async fn observe(args: &Args, context: &Context, device: &FileReader) -> Result<Upload> {
        let content = source(args, context).map_err(|error| error.at(args.location("src")))?;
        let name = file_name(args.required_text("src"));
        let mut path = destination(args).to_owned();
        if path.ends_with(['/', ':']) {
            path += name;
        }
        if is_running_config(&path) && context.run.family_options.get::<ConfirmTimer>().is_some() {
            return Err(Error::new(format!("`--confirm` cannot guard a file that is copied to `{path}`"))
                .hint("give its lines to `cli_config` or `net_config`"));
        }
        // A large file of another size is known to differ, and would not be kept for an undo.
        let is_wanted = |size| size == content.digest.size || size <= MAX_KEPT_SIZE;
        let mut old = device.read(&path, is_wanted).await?;
        if matches!(old, DeviceFile::Directory) {
            path = format!("{path}/{name}");
            old = device.read(&path, is_wanted).await?;
        }
        if matches!(old, DeviceFile::Directory) {
            return Err(Error::new(format!("`{path}` is a directory on the device")).at(args.location("dest")));
        }
        Ok(Upload { subject: device.subject(&path), content, old })
    }

    fn plan(args: &Args, Upload { subject, content, old }: &Upload) -> Result<Plan<FileOperation>> {
        let change = || Change {
            subject: subject.clone(),
            effect: Effect::Known(Diff { before: old.summary(), after: content.digest.summary(), ..Diff::default() }),
            operation: FileOperation::Put {
                path: subject.name.clone(),
                content: content.clone(),
                old: Some(old.clone()),
            },
            undo: None,
        };
        let changes = (!old.has(&content.digest)).then(change).into_iter().collect();
        Ok(Plan { result: map! { "destination" => destination(args) }, changes })
    }
}

/// As in Ansible, the default keeps the directories of `src`.
fn destination(args: &Args) -> &str {
    args.text("dest").filter(|dest| !dest.is_empty()).unwrap_or(args.required_text("src"))
}

fn source(args: &Args, context: &Context) -> Result<Content> {
    let path = context.scope.find_file("templates", args.required_text("src"))?;
    if args.text("mode") == Some("text") {
        Content::of_bytes(context.scope.render_file(&path, &TemplateFileOptions::default())?.as_bytes())
    } else {
        Content::of_project_file(path)
    }
}
