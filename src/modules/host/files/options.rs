//! The options that the file modules share, and what they ask for.

use super::mode::Mode;
use crate::contract::{Args, Param, ParamKind};
use crate::shell::files::WriteOptions;
use crate::value::{Error, Result};

const NO_SELINUX: &str = "set the context with `chcon` or `restorecon` in a `command` task";

pub(super) const ATTRIBUTES: &[Param] = &[
    Param::new("mode", ParamKind::Any, "Permissions: octal digits in quotes, or letters such as `u=rw,go=r`."),
    Param::new("owner", ParamKind::Text, "The user that owns it, by name or number."),
    Param::new("group", ParamKind::Text, "The group that owns it, by name or number."),
    Param::new("unsafe_writes", ParamKind::Bool, "Write in place where a file cannot be replaced in one step.")
        .default("false"),
    Param::new("attributes", ParamKind::Text, "run `chattr` in a `command` task").aliases(&["attr"]).unsupported(),
    Param::new("selevel", ParamKind::Text, NO_SELINUX).unsupported(),
    Param::new("serole", ParamKind::Text, NO_SELINUX).unsupported(),
    Param::new("setype", ParamKind::Text, NO_SELINUX).unsupported(),
    Param::new("seuser", ParamKind::Text, NO_SELINUX).unsupported(),
];

pub(super) const BACKUP: Param =
    Param::new("backup", ParamKind::Bool, "Keep the old file beside the new one, under a name with the time in it.")
        .default("false");

pub(super) const WRITING: &[Param] = &[
    BACKUP,
    Param::new("validate", ParamKind::Text, "A command that must accept the new file first. `%s` stands for its path."),
];

pub(super) const DESTINATION: &[Param] = &[
    Param::new("dest", ParamKind::Text, "The path on the host, or a folder there to put it in.").required(),
    Param::new("force", ParamKind::Bool, "Replace a file that differs. If off, only a missing one is written.")
        .default("true"),
    Param::new("follow", ParamKind::Bool, "Write to where a link at `dest` leads, and keep the link.").default("false"),
];

pub(super) const EDITED: &[Param] =
    &[Param::new("path", ParamKind::Text, "The file to edit.").aliases(&["dest", "destfile", "name"]).required()];

pub(super) const DECRYPT: Param =
    Param::new("decrypt", ParamKind::Bool, "Decrypt the project's files that are vaults.").default("true");

/// The attributes that a path should have. What is not given stays as it is.
#[derive(Clone, Default)]
pub(super) struct Wanted {
    pub mode: Option<Mode>,
    pub owner: Option<String>,
    pub group: Option<String>,
}

impl Wanted {
    pub(super) fn of(args: &Args) -> Result<Self> {
        Self::with_mode_from(args, "mode")
    }

    pub(super) fn with_mode_from(args: &Args, option: &str) -> Result<Self> {
        let mode = args.get(option).filter(|mode| !mode.is_null() && mode.as_str() != Some(""));
        let mode = mode.map(Mode::parse).transpose().map_err(|error| error.at(args.location(option)))?;
        Ok(Self { mode, ..Self::ownership(args) })
    }

    /// For a copy of a file with that mode, which `mode: preserve` asks for.
    pub(super) fn for_copy(args: &Args, source_mode: Option<u32>) -> Result<Self> {
        match source_mode.filter(|_| args.text("mode") == Some("preserve")) {
            Some(bits) => Ok(Self { mode: Some(Mode::Exact(bits)), ..Self::ownership(args) }),
            None => Self::of(args),
        }
    }

    pub(super) fn ownership(args: &Args) -> Self {
        let [owner, group] = ["owner", "group"].map(|name| given(args, name).map(str::to_owned));
        Self { mode: None, owner, group }
    }
}

/// An option's text, unless it is empty.
pub(super) fn given<'a>(args: &'a Args, name: &str) -> Option<&'a str> {
    args.text(name).filter(|text| !text.is_empty())
}

/// A required path. An empty one is most likely an empty variable, and must not come to mean the working folder.
pub(super) fn path<'a>(args: &'a Args, name: &str) -> Result<&'a str> {
    given(args, name).ok_or_else(|| Error::new(format!("`{name}` is empty")).at(args.location(name)))
}

pub(super) fn care(args: &Args) -> Result<WriteOptions> {
    let fault = |message: &str| Error::new(message).at(args.location("validate"));
    let validate = match given(args, "validate") {
        Some(command) if !command.contains("%s") => return Err(fault("`validate` needs `%s` where the path goes")),
        Some(command) => shlex::split(command).ok_or_else(|| fault("`validate` has a quote that is not closed"))?,
        None => Vec::new(),
    };
    Ok(WriteOptions { validate, backup: args.flag("backup"), may_write_in_place: args.flag("unsafe_writes") })
}
