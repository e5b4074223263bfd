//! The options that the file modules share, and the functions that read them.

use super::mode::FileMode;
use crate::contract::{Args, Param, ParamKind};
use crate::shell::files::{SecurityLabel, WriteOptions};
use crate::value::{Error, Result};

pub(super) const ATTRIBUTE_PARAMS: &[Param] = &[
    Param::new("mode", ParamKind::Any, "Permissions: octal digits in quotes, or letters such as `u=rw,go=r`."),
    Param::new("owner", ParamKind::Text, "The user that owns it, by name or number."),
    Param::new("group", ParamKind::Text, "The group that owns it, by name or number."),
    Param::new(
        "unsafe_writes",
        ParamKind::Bool,
        "Write in place where a rename fails. The default is `ANSIBLE_UNSAFE_WRITES` on the host.",
    ),
    Param::new("attributes", ParamKind::Text, "run `chattr` in a `command` task").aliases(&["attr"]).unsupported(),
    Param::new("selevel", ParamKind::Text, "The level in its SELinux label, if the host has SELinux."),
    Param::new("serole", ParamKind::Text, "The role in its SELinux label, if the host has SELinux."),
    Param::new("setype", ParamKind::Text, "The type in its SELinux label, if the host has SELinux."),
    Param::new("seuser", ParamKind::Text, "The user in its SELinux label, if the host has SELinux."),
];

pub(super) const BACKUP_PARAM: Param =
    Param::new("backup", ParamKind::Bool, "Keep the old file beside the new one, under a name with the time in it.")
        .default("false");

pub(super) const WRITE_PARAMS: &[Param] = &[
    BACKUP_PARAM,
    Param::new("validate", ParamKind::Text, "A command that must accept the new file first. `%s` stands for its path."),
];

pub(super) const DESTINATION_PARAMS: &[Param] = &[
    Param::new("dest", ParamKind::Text, "The path on the host, or a directory there to put it in.").required(),
    Param::new("force", ParamKind::Bool, "Replace a file that differs. If off, only a missing one is written.")
        .default("true"),
    Param::new("follow", ParamKind::Bool, "Write to where a link at `dest` leads, and keep the link.").default("false"),
];

pub(super) const EDITED_PATH_PARAMS: &[Param] =
    &[Param::new("path", ParamKind::Text, "The file to edit.").aliases(&["dest", "destfile", "name"]).required()];

pub(super) const DECRYPT_PARAM: Param =
    Param::new("decrypt", ParamKind::Bool, "Decrypt the project's files that are vaults.").default("true");

/// The attributes that a path should have. An attribute that is `None` stays as it is.
#[derive(Clone, Default)]
pub(super) struct DesiredAttributes {
    pub mode: Option<FileMode>,
    pub owner: Option<String>,
    pub group: Option<String>,
    pub label: SecurityLabel,
}

impl DesiredAttributes {
    pub(super) fn from_args(args: &Args) -> Result<Self> {
        Self::with_mode_from(args, "mode")
    }

    pub(super) fn with_mode_from(args: &Args, option: &str) -> Result<Self> {
        let mode = args.get(option).filter(|mode| !mode.is_null() && mode.as_str() != Some(""));
        let mode = mode.map(FileMode::parse).transpose().map_err(|error| error.at(args.location(option)))?;
        Ok(Self { mode, ..Self::ownership(args) })
    }

    /// The attributes for a copy of a file. With `mode: preserve`, the copy gets `source_mode`.
    pub(super) fn for_copy(args: &Args, source_mode: Option<u32>) -> Result<Self> {
        match source_mode.filter(|_| args.text("mode") == Some("preserve")) {
            Some(bits) => Ok(Self { mode: Some(FileMode::Exact(bits)), ..Self::ownership(args) }),
            None => Self::from_args(args),
        }
    }

    pub(super) fn ownership(args: &Args) -> Self {
        let [owner, group] = ["owner", "group"].map(|name| args.non_empty_text(name).map(str::to_owned));
        let label = SecurityLabel::new(SecurityLabel::OPTIONS.map(|name| args.required_text(name)));
        Self { mode: None, owner, group, label }
    }
}

/// The value of a required path option. An empty value is an error: it most likely comes from an empty variable, and
/// must not be taken for the working directory.
pub(super) fn required_path<'a>(args: &'a Args, name: &str) -> Result<&'a str> {
    args.non_empty_text(name).ok_or_else(|| Error::new(format!("`{name}` is empty")).at(args.location(name)))
}

pub(super) fn write_options(args: &Args) -> Result<WriteOptions> {
    let invalid = |message: &str| Error::new(message).at(args.location("validate"));
    let validate = match args.non_empty_text("validate") {
        Some(command) if !command.contains("%s") => return Err(invalid("`validate` needs `%s` where the path goes")),
        Some(command) => shlex::split(command).ok_or_else(|| invalid("`validate` has a quote that is not closed"))?,
        None => Vec::new(),
    };
    Ok(WriteOptions {
        validate,
        backup: args.flag("backup"),
        may_write_in_place: args.flag("unsafe_writes"),
        follows_environment: args.get("unsafe_writes").is_none(),
    })
}
