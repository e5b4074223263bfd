//! Changes to a host's files, described as plain data that plans and journals can store.

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};

use super::{Archive, FileKind, FileNode, FileTime, HostPath, PriorPath, SecurityLabel, UnpackedMember, UserOrGroup};
use crate::shell::ScriptInput;
use crate::value::Value;

/// A sequence of changes to a host's files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileEdit {
    pub steps: Vec<FileStep>,
    /// The path that the task's result describes. Its attributes are read in the same round trip as the last step.
    pub describe: Option<HostPath>,
    /// The paths that the steps change or link to, as they are beforehand. A saved plan binds them.
    #[serde(skip)]
    pub before: Vec<PriorPath>,
    /// For the task's result: the text of the file that is written, before and after.
    #[serde(skip)]
    pub texts: Option<[Value; 2]>,
    /// For an edit that writes or removes one file, what must still be at its path.
    #[serde(skip)]
    pub observed: Option<ObservedPath>,
}

/// What a task saw at a path, if anything. The kind, the mode and the ownership are compared, and so is the content if
/// it was read. New content cannot have been made from content that was not.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ObservedPath(pub Option<Box<FileNode>>);

impl From<Vec<FileStep>> for FileEdit {
    fn from(steps: Vec<FileStep>) -> Self {
        Self { steps, describe: None, before: Vec::new(), texts: None, observed: None }
    }
}

/// One change to one path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileStep {
    /// An absolute path that passes through no symbolic link.
    pub path: HostPath,
    pub action: FileAction,
}

impl FileStep {
    pub(crate) fn new(path: &Path, action: FileAction) -> Self {
        Self { path: path.into(), action }
    }
}

/// What a step does to its path. An action that creates a file or a link replaces the old one atomically.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum FileAction {
    Write {
        content: FileContent,
        attributes: FileAttributes,
        /// The old file's owner and group. The new file gets them if the current user is allowed to set them.
        #[serde(rename = "kept")]
        previous_ownership: Option<(UserOrGroup, UserOrGroup)>,
        #[serde(rename = "care")]
        write_options: WriteOptions,
    },
    Link {
        target: HostPath,
        attributes: FileAttributes,
    },
    HardLink(HostPath),
    /// Moves these members into the directory, provided that the archive still has this SHA-1.
    Unpack {
        archive: Archive,
        sha1: String,
        members: Vec<UnpackedMember>,
    },
    #[serde(rename = "MakeFolder")]
    MakeDirectory(FileAttributes),
    #[serde(rename = "Set")]
    SetAttributes(FileAttributes),
    /// Removes anything but a directory.
    Remove,
    /// Removes an empty directory.
    #[serde(rename = "RemoveFolder")]
    RemoveDirectory,
    RemoveTree,
}

impl FileAction {
    pub(crate) fn is_touch(&self) -> bool {
        matches!(self, Self::SetAttributes(FileAttributes { modified: Some(DesiredTime::Now), .. }))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct WriteOptions {
    /// A command, split into words, that must accept the new file. `%s` stands for the file's path.
    pub validate: Vec<String>,
    pub backup: bool,
    /// Allows overwriting a file that cannot be replaced by a rename, such as a mount point or a file in a directory
    /// that is not writable.
    pub may_write_in_place: bool,
    /// Whether the task leaves `unsafe_writes` to its environment.
    #[serde(skip)]
    pub follows_environment: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileContent {
    pub data: ContentSource,
    pub size: u64,
    /// The data that arrives on the host is checked against this checksum.
    pub sha1: String,
}

/// Where the bytes of a file come from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum ContentSource {
    Bytes(#[serde(with = "super::stored")] Arc<[u8]>),
    /// A file on the controller, which is streamed to the host.
    #[serde(rename = "Project")]
    Controller(HostPath),
    /// Another file on the same host.
    Host(HostPath),
}

impl ContentSource {
    /// The input that has to be sent to the host.
    pub(super) fn input(&self) -> ScriptInput<'_> {
        match self {
            Self::Bytes(bytes) => ScriptInput::Bytes(bytes),
            Self::Controller(path) => ScriptInput::File(path),
            Self::Host(_) => ScriptInput::Bytes(&[]),
        }
    }
}

impl FileContent {
    pub(crate) fn bytes(&self) -> Option<&[u8]> {
        if let ContentSource::Bytes(bytes) = &self.data { Some(bytes) } else { None }
    }
}

impl From<Vec<u8>> for FileContent {
    fn from(bytes: Vec<u8>) -> Self {
        Self {
            size: bytes.len() as u64,
            sha1: hex::encode(Sha1::digest(&bytes)),
            data: ContentSource::Bytes(bytes.into()),
        }
    }
}

/// The attributes to set on a path. An attribute that is `None` is left unchanged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileAttributes {
    pub mode: Option<u32>,
    pub owner: Option<UserOrGroup>,
    pub group: Option<UserOrGroup>,
    pub accessed: Option<DesiredTime>,
    pub modified: Option<DesiredTime>,
    #[serde(default, skip_serializing_if = "SecurityLabel::is_empty")]
    pub label: SecurityLabel,
}

impl FileAttributes {
    /// The attributes that recreate `node`, apart from its access time and its label, which is an extended attribute.
    pub(crate) fn from_node(node: &FileNode) -> Self {
        Self {
            mode: (!matches!(node.kind, FileKind::Link(_))).then_some(node.mode),
            owner: Some(node.owner.clone()),
            group: Some(node.group.clone()),
            accessed: None,
            modified: Some((&node.modified).into()),
            label: SecurityLabel::default(),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The attributes that restore `node` after `self` has been set on it.
    pub(crate) fn inverse(&self, node: &FileNode) -> Self {
        // Changing the owner or the group clears the setuid and setgid bits.
        let loses_set_id = node.mode & 0o6000 != 0 && (self.owner.is_some() || self.group.is_some());
        Self {
            mode: (self.mode.is_some() || loses_set_id).then_some(node.mode),
            owner: self.owner.as_ref().map(|_| node.owner.clone()),
            group: self.group.as_ref().map(|_| node.group.clone()),
            accessed: self.accessed.as_ref().map(|_| (&node.accessed).into()),
            modified: self.modified.as_ref().map(|_| (&node.modified).into()),
            label: self.label.replaced_in(&node.label),
        }
    }

    pub(super) fn apply_to(&self, node: &mut FileNode) {
        node.mode = self.mode.unwrap_or(node.mode);
        node.owner = self.owner.as_ref().unwrap_or(&node.owner).clone();
        node.group = self.group.as_ref().unwrap_or(&node.group).clone();
        node.label = self.label.applied_to(&node.label);
        for (time, file_time) in [(&self.accessed, &mut node.accessed), (&self.modified, &mut node.modified)] {
            match time {
                Some(DesiredTime::Local(local) | DesiredTime::Exact { local, .. }) => {
                    *file_time = FileTime { local: local.clone(), ..FileTime::default() };
                }
                Some(DesiredTime::Now) => *file_time = FileTime::default(),
                None => {}
            }
        }
    }
}

/// The value to which a file's access or modification time is set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum DesiredTime {
    Now,
    /// A time in the format of [`FileTime::local`].
    Local(String),
    Exact {
        seconds: i64,
        local: String,
    },
}

impl DesiredTime {
    pub(crate) fn matches(&self, time: &FileTime) -> bool {
        match self {
            Self::Now => false,
            Self::Local(local) | Self::Exact { local, .. } => *local == time.local && time.nanoseconds == 0,
        }
    }
}

impl From<&FileTime> for DesiredTime {
    fn from(time: &FileTime) -> Self {
        Self::Exact { seconds: time.seconds, local: time.local.clone() }
    }
}
