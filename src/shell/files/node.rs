//! The type and the attributes of a file, as `stat` reports them.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{ContentSource, FileContent, HostPath, SecurityLabel};
use crate::map;
use crate::value::Map;

/// The format of `stat` that [`FileNode::parse`] reads. No field can contain the slash that separates them. The shell
/// scripts also read the first two fields, and may add ` %C` for the SELinux label.
pub(super) const STAT_FORMAT: &str = "%s/%f/%u/%U/%g/%G/%i/%d/%h/%b/%o/%t/%T/%X %x/%Y %y/%Z %z";
pub(super) const STAT_FIELD_COUNT: usize = 16;

/// A file, directory, link or special file on a host.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct FileNode {
    pub kind: FileKind,
    pub mode: u32,
    pub owner: UserOrGroup,
    pub group: UserOrGroup,
    pub size: u64,
    pub inode: u64,
    pub device: u64,
    pub links: u64,
    pub blocks: u64,
    pub block_size: u64,
    /// For a device file, the number of the device that it represents.
    pub special_device: u64,
    pub accessed: FileTime,
    pub modified: FileTime,
    pub changed: FileTime,
    /// It is empty unless the request asked for it and the host has SELinux.
    pub label: SecurityLabel,
    /// `sha1` and `bytes` are set only if the request asked for them and the file could be read.
    pub sha1: Option<String>,
    pub bytes: Option<Arc<[u8]>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum FileKind {
    #[default]
    File,
    #[serde(rename = "Folder")]
    Directory,
    Link(HostPath),
    BlockDevice,
    CharacterDevice,
    Pipe,
    Socket,
}

/// A user or a group.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct UserOrGroup {
    /// `None` in check mode for an account that the host does not have yet.
    pub id: Option<u32>,
    /// The numeric id, if the account has no name.
    pub name: String,
}

/// One of a file's timestamps.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct FileTime {
    pub seconds: i64,
    pub nanoseconds: u32,
    /// The time in the host's time zone, such as `2030-12-31 23:59:00`.
    pub local: String,
}

impl FileNode {
    /// Parses a line in [`STAT_FORMAT`]. The line does not include a link's target, which is therefore left empty.
    pub(super) fn parse(line: &str) -> Option<Self> {
        let fields: [_; STAT_FIELD_COUNT] = line.trim_end().split('/').collect_array()?;
        let [size, mode, uid, user, gid, group, inode, device, links, blocks, block_size, major, minor, times @ ..] =
            fields;
        let [mode, major, minor] = [mode, major, minor].map(|digits| u32::from_str_radix(digits, 16).ok());
        let label = SecurityLabel::parse(times[2].splitn(5, ' ').nth(4).unwrap_or_default());
        let [accessed, modified, changed] = times.map(FileTime::parse);
        let kind = match mode? >> 12 {
            0o01 => FileKind::Pipe,
            0o02 => FileKind::CharacterDevice,
            0o04 => FileKind::Directory,
            0o06 => FileKind::BlockDevice,
            0o12 => FileKind::Link(Path::new("").into()),
            0o14 => FileKind::Socket,
            _ => FileKind::File,
        };
        Some(Self {
            kind,
            mode: mode? & 0o7777,
            owner: UserOrGroup::parse(uid, user)?,
            group: UserOrGroup::parse(gid, group)?,
            size: size.parse().ok()?,
            inode: inode.parse().ok()?,
            device: device.parse().ok()?,
            links: links.parse().ok()?,
            blocks: blocks.parse().ok()?,
            block_size: block_size.parse().ok()?,
            special_device: u64::from(minor? & 0xff) | u64::from(major?) << 8 | u64::from(minor? & !0xff) << 12,
            accessed: accessed?,
            modified: modified?,
            changed: changed?,
            label,
            sha1: None,
            bytes: None,
        })
    }

    /// The file's content, if it was read.
    pub(crate) fn content(&self) -> Option<FileContent> {
        let bytes = self.bytes.clone()?;
        Some(FileContent { size: bytes.len() as u64, sha1: self.sha1.clone()?, data: ContentSource::Bytes(bytes) })
    }

    pub(crate) fn is_same_file(&self, other: &Self) -> bool {
        (self.device, self.inode) == (other.device, other.inode)
    }

    /// The fields with which a task's result describes a file.
    pub(crate) fn result_fields(&self) -> Map {
        let mut fields = map! {
            "uid" => self.owner.id,
            "gid" => self.group.id,
            "owner" => &self.owner.name,
            "group" => &self.group.name,
            "mode" => format!("0{:03o}", self.mode),
            "state" => if self.kind == FileKind::File && self.links > 1 { "hard" } else { self.kind.state() },
            "size" => self.size,
        };
        if !self.label.is_empty() {
            fields.insert("secontext", self.label.to_string());
        }
        fields
    }
}

impl FileKind {
    /// The matching value of the `file` module's `state` option.
    pub(crate) fn state(&self) -> &'static str {
        match self {
            Self::Directory => "directory",
            Self::Link(_) => "link",
            _ => "file",
        }
    }
}

impl fmt::Display for FileKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::File => "a file",
            Self::Directory => "a folder",
            Self::Link(_) => "a link",
            Self::BlockDevice | Self::CharacterDevice => "a device",
            Self::Pipe => "a pipe",
            Self::Socket => "a socket",
        })
    }
}

impl UserOrGroup {
    pub(super) fn parse(id: &str, name: &str) -> Option<Self> {
        Some(Self { id: Some(id.parse().ok()?), name: if matches!(name, "UNKNOWN" | "") { id } else { name }.into() })
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.id == other.id && (self.id.is_some() || self.name == other.name)
    }

    /// The account as an argument of `chown`.
    pub(super) fn chown_arg(&self) -> String {
        self.id.map_or_else(|| self.name.clone(), |id| id.to_string())
    }
}

impl FileTime {
    fn parse(text: &str) -> Option<Self> {
        let (seconds, rest) = text.split_once(' ')?;
        let (local, rest) = rest.split_once('.')?;
        Some(Self { seconds: seconds.parse().ok()?, nanoseconds: rest.get(..9)?.parse().ok()?, local: local.into() })
    }
}
