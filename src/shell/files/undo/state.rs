//! What is expected at a path, before an edit or after it.

use std::collections::HashMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::shell::files::{FileAction, FileAttributes, FileKind, FileNode, FileStep, HostPath};

/// An attribute that is `None` may have any value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct NodeState {
    pub shape: Shape,
    #[serde(default, skip_serializing_if = "FileAttributes::is_empty")]
    pub attributes: FileAttributes,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Shape {
    #[default]
    Nothing,
    Anything,
    File {
        sha1: String,
    },
    Link(HostPath),
    #[serde(rename = "Folder")]
    Directory,
    /// A pipe or a device.
    Special {
        kind: FileKind,
        device: Option<u64>,
    },
    /// A hard link to that path.
    SameFile(HostPath),
}

impl From<Shape> for NodeState {
    fn from(shape: Shape) -> Self {
        Self { shape, ..Self::default() }
    }
}

impl Shape {
    fn new(kind: &FileKind, sha1: Option<&String>, device: Option<u64>) -> Self {
        match kind {
            FileKind::File => Self::File { sha1: sha1.cloned().unwrap_or_default() },
            FileKind::Directory => Self::Directory,
            FileKind::Link(target) => Self::Link(target.clone()),
            kind => Self::Special { kind: kind.clone(), device },
        }
    }

    pub(super) fn of(node: Option<&FileNode>) -> Self {
        node.map_or(Self::Nothing, |node| Self::new(&node.kind, node.sha1.as_ref(), Some(node.special_device)))
    }

    /// One node does not tell whether it is a hard link to another, so [`Self::SameFile`] never matches.
    pub(super) fn matches(&self, node: Option<&FileNode>) -> bool {
        match (self, node) {
            (Self::Anything, node) => node.is_some(),
            (Self::File { sha1 }, Some(node)) => node.kind == FileKind::File && node.sha1.as_ref() == Some(sha1),
            (Self::Special { kind, device: None }, Some(node)) => node.kind == *kind,
            (shape, node) => *shape == Self::of(node),
        }
    }
}

impl NodeState {
    pub(super) fn of(node: &FileNode) -> Self {
        Self { shape: Shape::of(Some(node)), attributes: FileAttributes::from_node(node) }
    }

    /// What the steps leave at each path that they name.
    pub(super) fn after_steps(steps: &[FileStep]) -> HashMap<&Path, Self> {
        let mut by_path = HashMap::<&Path, Self>::new();
        for FileStep { path, action } in steps {
            let (shape, attributes) = match action {
                FileAction::Write { content, attributes, .. } => {
                    (Shape::File { sha1: content.sha1.clone() }, Some(attributes))
                }
                FileAction::Link { target, attributes } => (Shape::Link(target.clone()), Some(attributes)),
                FileAction::HardLink(original) => (Shape::SameFile(original.clone()), None),
                FileAction::MakeDirectory(attributes) => (Shape::Directory, Some(attributes)),
                FileAction::SetAttributes(attributes) => {
                    (by_path.remove(path.as_path()).map_or(Shape::Anything, |earlier| earlier.shape), Some(attributes))
                }
                FileAction::Remove | FileAction::RemoveDirectory | FileAction::RemoveTree => (Shape::Nothing, None),
                FileAction::Unpack { members, .. } => {
                    by_path.extend(members.iter().map(|member| {
                        (member.real_path.as_path(), Shape::new(&member.kind, member.sha1.as_ref(), None).into())
                    }));
                    continue;
                }
            };
            by_path.insert(path, Self { shape, attributes: attributes.cloned().unwrap_or_default() });
        }
        by_path
    }

    /// Only the permission bits of the mode are compared, because the system may pass on or clear a setuid or setgid
    /// bit.
    pub(super) fn matches(&self, node: Option<&FileNode>) -> bool {
        self.matches_bits(node, 0o777)
    }

    /// Like [`Self::matches`], comparing these bits of the mode.
    pub(super) fn matches_bits(&self, node: Option<&FileNode>, bits: u32) -> bool {
        let FileAttributes { mode, owner, group, label, .. } = &self.attributes;
        let has_attributes = |node: &FileNode| {
            mode.is_none_or(|mode| (mode ^ node.mode) & bits == 0 && !matches!(node.kind, FileKind::Link(_)))
                && owner.as_ref().is_none_or(|owner| owner.is_same(&node.owner))
                && group.as_ref().is_none_or(|group| group.is_same(&node.group))
                && label.missing_from(&node.label).is_empty()
        };
        self.shape.matches(node) && node.is_none_or(has_attributes)
    }
}
