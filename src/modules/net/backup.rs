//! Copies of a running configuration, in files on the controller.

use std::path::{Path, PathBuf};

use super::target::{Operation, Reader};
use crate::contract::{Args, Change, Context, Effect, Param, ParamKind, Plan, Subject};
use crate::controller::replace_file;
use crate::device::ConfigStore;
use crate::map;
use crate::value::{Error, Map, Result, Value};

pub const PLACE: &[Param] = &[
    Param::new(
        "dir_path",
        ParamKind::Text,
        "The folder, made if need be. By default `backup` in the role or by the playbook.",
    ),
    Param::new("filename", ParamKind::Text, "The file's name. By default `HOST_config.DATE@TIME`."),
];

pub const DEFAULTS: Param =
    Param::new("defaults", ParamKind::Bool, "Read the running configuration with its default values.").default("false");

/// The options of a module that can take a copy before it configures.
pub const PARAMS: &[Param] = &[
    Param::new("backup", ParamKind::Bool, "First copy the running configuration to a file.").default("false"),
    Param::new("backup_options", ParamKind::Options(PLACE), "Where the copy goes."),
    DEFAULTS,
];

pub const RETURNS: (&str, &str) = ("backup_path", "The file that holds the copy, beside its `date` and `time`.");

pub struct Backup {
    subject: Subject,
    path: PathBuf,
    text: String,
    is_there: bool,
    result: Map,
}

/// The running configuration that the task asks for.
pub fn store(args: &Args) -> ConfigStore {
    if args.flag("defaults") { ConfigStore::RunningWithDefaults } else { ConfigStore::Running }
}

impl Backup {
    pub async fn if_asked(args: &Args, context: &Context, device: &Reader) -> Result<Option<Self>> {
        if !args.flag("backup") {
            return Ok(None);
        }
        let option = |name| args.get("backup_options")?.get(name)?.as_str();
        Self::observe(option("dir_path"), option("filename"), args, context, device).await.map(Some)
    }

    pub async fn observe(
        folder: Option<&str>,
        name: Option<&str>,
        args: &Args,
        context: &Context,
        device: &Reader,
    ) -> Result<Self> {
        let variable = |name| context.scope.variable(name).map(|value| value.as_ref().map(Value::to_string));
        let folder = match folder.filter(|it| !it.is_empty()) {
            Some(folder) => PathBuf::from(folder),
            None => Path::new(&variable("role_path")?.or(variable("playbook_dir")?).unwrap_or_default()).join("backup"),
        };
        let folder = context.controller().absolute(folder);
        let now = jiff::ZonedDateTime::now();
        let (date, time) = (now.strftime("%F").to_string(), now.strftime("%T").to_string());
        let mut result = map! { "date" => &date, "time" => &time };
        let path = match name.filter(|it| !it.is_empty()) {
            Some(name) => folder.join(name),
            None => {
                let stem = format!("{}_config", context.host.replace('/', "_"));
                let name = format!("{stem}.{date}@{time}");
                result.overlay(&map! { "filename" => &name, "shortname" => folder.join(stem).as_path() });
                folder.join(name)
            }
        };
        result.insert("backup_path", path.as_path());
        let text = device.shown(store(args)).await?.printed().to_owned();
        let is_there = std::fs::read(&path).is_ok_and(|old| old == text.as_bytes());
        Ok(Self { subject: device.subject(&path.to_string_lossy()), path, text, is_there, result })
    }

    /// The start of a task's plan.
    pub fn plan(backup: Option<&Self>) -> Plan<Operation> {
        let change = |backup: &Self| Change {
            subject: backup.subject.clone(),
            effect: Effect::Opaque,
            operation: Operation::Backup { path: backup.path.clone(), text: backup.text.clone() },
            undo: None,
        };
        let changes = backup.iter().filter(|backup| !backup.is_there).map(|backup| change(backup)).collect();
        Plan { result: backup.map(|backup| backup.result.clone()).unwrap_or_default(), changes }
    }
}

/// Replaces the file in one step. A new one is private, since a configuration holds secrets.
pub fn write(path: &Path, text: &str) -> Result<()> {
    replace_file(path, text.as_bytes(), |_| Ok(()))
        .map_err(|cause| Error::new(format!("cannot write `{}`: {cause}", path.display())))
}
