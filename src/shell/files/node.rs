//! What is at a path, as `stat` tells it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Content, Data, HostPath};
use crate::map;
use crate::value::Map;

/// The fields that [`Node::parse`] reads. None of them can hold a slash, and the scripts read the first two.
pub(super) const FORMAT: &str = "%s/%f/%u/%U/%g/%G/%i/%d/%h/%b/%o/%t/%T/%X %x/%Y %y/%Z %z";
pub(super) const FIELDS: usize = 16;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub kind: Kind,
    pub mode: u32,
    pub owner: Account,
    pub group: Account,
    pub size: u64,
    pub inode: u64,
    pub device: u64,
    pub links: u64,
    pub blocks: u64,
    pub block_size: u64,
    /// The device that a special file stands for.
    pub special_device: u64,
    pub accessed: Moment,
    pub modified: Moment,
    pub changed: Moment,
    /// These two are known if the look asked for them and the file could be read.
    pub sha1: Option<String>,
    pub bytes: Option<Arc<[u8]>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    #[default]
    File,
    Folder,
    Link(HostPath),
    BlockDevice,
    CharacterDevice,
    Pipe,
    Socket,
}

/// A user or a group.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Account {
    /// `None` in check mode for one that the host does not have yet.
    pub id: Option<u32>,
    /// The number, if it has no name.
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Moment {
    pub seconds: i64,
    pub nanoseconds: u32,
    /// On the host's clock, as `2030-12-31 23:59:00`.
    pub local: String,
}

impl Node {
    /// A link's target is left empty.
    pub(super) fn parse(line: &str) -> Option<Self> {
        let fields: [_; FIELDS] = line.trim_end().split('/').collect_array()?;
        let [size, mode, uid, user, gid, group, inode, device, links, blocks, block_size, major, minor, times @ ..] =
            fields;
        let [mode, major, minor] = [mode, major, minor].map(|digits| u32::from_str_radix(digits, 16).ok());
        let [accessed, modified, changed] = times.map(Moment::parse);
        let kind = match mode? >> 12 {
            0o01 => Kind::Pipe,
            0o02 => Kind::CharacterDevice,
            0o04 => Kind::Folder,
            0o06 => Kind::BlockDevice,
            0o12 => Kind::Link(Path::new("").into()),
            0o14 => Kind::Socket,
            _ => Kind::File,
        };
        Some(Self {
            kind,
            mode: mode? & 0o7777,
            owner: Account::parse(uid, user)?,
            group: Account::parse(gid, group)?,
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
            sha1: None,
            bytes: None,
        })
    }

    /// What it holds, if that was read.
    pub fn content(&self) -> Option<Content> {
        let bytes = self.bytes.clone()?;
        Some(Content { size: bytes.len() as u64, sha1: self.sha1.clone()?, data: Data::Bytes(bytes) })
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        (self.device, self.inode) == (other.device, other.inode)
    }

    /// The fields with which a task's result describes a file.
    pub fn fields(&self) -> Map {
        map! {
            "uid" => self.owner.id,
            "gid" => self.group.id,
            "owner" => &self.owner.name,
            "group" => &self.group.name,
            "mode" => format!("0{:03o}", self.mode),
            "state" => if self.kind == Kind::File && self.links > 1 { "hard" } else { self.kind.state() },
            "size" => self.size,
        }
    }
}

impl Kind {
    /// As the `file` module's `state` has it.
    pub fn state(&self) -> &'static str {
        match self {
            Self::Folder => "directory",
            Self::Link(_) => "link",
            _ => "file",
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::File => "a file",
            Self::Folder => "a folder",
            Self::Link(_) => "a link",
            Self::BlockDevice | Self::CharacterDevice => "a device",
            Self::Pipe => "a pipe",
            Self::Socket => "a socket",
        })
    }
}

impl Account {
    pub(super) fn parse(id: &str, name: &str) -> Option<Self> {
        Some(Self { id: Some(id.parse().ok()?), name: if matches!(name, "UNKNOWN" | "") { id } else { name }.into() })
    }

    pub fn is(&self, other: &Self) -> bool {
        self.id == other.id && (self.id.is_some() || self.name == other.name)
    }

    /// As `chown` takes it.
    pub(super) fn word(&self) -> String {
        self.id.map_or_else(|| self.name.clone(), |id| id.to_string())
    }
}

impl Moment {
    fn parse(text: &str) -> Option<Self> {
        let (seconds, rest) = text.split_once(' ')?;
        let (local, rest) = rest.split_once('.')?;
        Some(Self { seconds: seconds.parse().ok()?, nanoseconds: rest.get(..9)?.parse().ok()?, local: local.into() })
    }
}
