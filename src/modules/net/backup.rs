//! Backups of a device's running configuration, in files on the controller.

use std::path::{Path, PathBuf};

use super::reader::DeviceReader;
use super::target::DeviceOperation;
use crate::contract::{Args, Change, Context, Effect, Param, ParamKind, Plan, Subject};
use crate::controller::replace_file;
use crate::device::ConfigStore;
use crate::map;
use crate::value::{Error, Map, Result, Value};

/// The options that say where a backup is written.
pub(super) const DESTINATION_PARAMS: &[Param] = &[
    Param::new(
        "dir_path",
        ParamKind::Text,
        "The directory, created if needed. By default `backup` in the role or beside the playbook.",
    ),
    Param::new("filename", ParamKind::Text, "The file's name. By default `HOST_config.DATE@TIME`."),
];

pub(super) const DEFAULTS_PARAM: Param =
    Param::new("defaults", ParamKind::Bool, "Read the running configuration with its default values.").default("false");

/// The options of a module that can take a backup before it configures the device.
pub(super) const PARAMS: &[Param] = &[
    Param::new("backup", ParamKind::Bool, "First copy the running configuration to a file.").default("false"),
    Param::new("backup_options", ParamKind::Options(DESTINATION_PARAMS), "Where the copy goes."),
    DEFAULTS_PARAM,
];

pub(super) const RETURNS: (&str, &str) = ("backup_path", "The file that holds the copy, beside its `date` and `time`.");

/// A configuration that has been read from the device, and the file that it will be written to.
pub(super) struct Backup {
    subject: Subject,
    path: PathBuf,
    text: String,
    /// Whether the file already has this content.
    is_up_to_date: bool,
    is_new: bool,
    result: Map,
}

/// The configuration to read: the running one, with its default values if the task sets `defaults`.
pub(super) fn running_config_kind(args: &Args) -> ConfigStore {
    if args.flag("defaults") { ConfigStore::RunningWithDefaults } else { ConfigStore::Running }
}

impl Backup {
    pub(super) async fn if_requested(args: &Args, context: &Context, device: &DeviceReader) -> Result<Option<Self>> {
        if !args.flag("backup") {
            return Ok(None);
        }
        let option = |name| args.get("backup_options")?.get(name)?.as_str();
        Self::observe(option("dir_path"), option("filename"), args, context, device).await.map(Some)
    }

    pub(super) async fn observe(
        directory: Option<&str>,
        name: Option<&str>,
        args: &Args,
        context: &Context,
        device: &DeviceReader,
    ) -> Result<Self> {
        let variable = |name| context.scope.variable(name).map(|value| value.as_ref().map(Value::to_string));
        let directory = match directory.filter(|path| !path.is_empty()) {
            Some(directory) => PathBuf::from(directory),
            None => Path::new(&variable("role_path")?.or(variable("playbook_dir")?).unwrap_or_default()).join("backup"),
        };
        let directory = context.controller().absolute(directory);
        let now = jiff::ZonedDateTime::now();
        let date = now.strftime("%F").to_string();
        let time = now.strftime("%T").to_string();
        let mut result = map! { "date" => &date, "time" => &time };
        let text = device.actual_configuration(running_config_kind(args)).await?.printed().to_owned();
        let given_path = name.filter(|name| !name.is_empty()).map(|name| directory.join(name));
        let old = given_path.as_ref().and_then(|path| std::fs::read(path).ok());
        // A name with the time in it differs from run to run, so the subject is a pattern for it.
        let (path, pattern) = match &given_path {
            Some(path) => (path.clone(), path.clone()),
            None => {
                let stem = format!("{}_config", context.host.replace('/', "_"));
                let name = format!("{stem}.{date}@{time}");
                result.overlay(&map! { "filename" => &name, "shortname" => directory.join(&stem).as_path() });
                (directory.join(name), directory.join(stem + ".*"))
            }
        };
        result.insert("backup_path", path.as_path());
        let is_planned = context.check_mode && context.run.mode.is_plan();
        if is_planned {
            // Later tasks must not rely on the time of the plan.
            let timed: &[&str] = if given_path.is_some() { &[] } else { &["filename", "backup_path"] };
            for &field in timed.iter().chain(&["date", "time"]) {
                result.remove(field);
            }
        }
        let is_up_to_date = old.as_deref() == Some(text.as_bytes()) && !device.has_pending_changes;
        if is_planned && context.keeps_simulated_changes && !is_up_to_date {
            context.controller().pending_files.add(&path, None);
        }
        let subject = device.subject(&pattern.to_string_lossy());
        Ok(Self { subject, path, text, is_up_to_date, is_new: old.is_none(), result })
    }

    /// A plan that writes the backup, if one is needed. The module appends its own changes to this plan.
    pub(super) fn plan(backup: Option<&Self>) -> Plan<DeviceOperation> {
        let change = |backup: &Self| Change {
            subject: backup.subject.clone(),
            effect: Effect::Opaque,
            operation: DeviceOperation::Backup {
                path: backup.path.clone(),
                text: backup.text.clone(),
                is_new: backup.is_new,
            },
            undo: None,
        };
        let changes = backup.iter().filter(|backup| !backup.is_up_to_date).map(|backup| change(backup)).collect();
        Plan { result: backup.map(|backup| backup.result.clone()).unwrap_or_default(), changes }
    }
}

/// Replaces the file atomically. A new file is private to the user, because a configuration holds secrets.
pub(super) fn write(path: &Path, text: &str) -> Result<()> {
    replace_file(path, text.as_bytes(), |_| Ok(()))
        .map_err(|cause| Error::new(format!("cannot write `{}`: {cause}", path.display())))
}
