//! Reads the paths of an undo again, and describes how they differ from what they were before the edit.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::pack::{Pack, PackRequest};
use super::{ExtendedAttributes, FileUndo, PathUndo, Shape};
use crate::shell::files::{FileAttributes, FileKind, FileNode, HostFiles, StatRequest, UserOrGroup};
use crate::value::Result;

/// A path that is not as it was, as the two sides of a diff.
pub(crate) struct PathDifference {
    pub path: PathBuf,
    pub expected: String,
    pub found: String,
    /// Whether the directory above the path is gone.
    pub is_orphaned: bool,
}

impl HostFiles<'_> {
    /// Compares the kind, the content, the mode, the ownership, the extended attributes and the hard links of each
    /// path.
    pub(crate) async fn differences(&self, undo: &FileUndo) -> Result<Vec<PathDifference>> {
        let refine = |entry: &PathUndo, request| StatRequest {
            wants_sha1: matches!(entry.before.shape, Shape::File { .. }),
            ..request
        };
        let found = self.read_paths(undo, refine).await?;
        let entries = || undo.paths.iter().zip(&found);
        let has_attributes = |entry: &PathUndo| undo.has_read_extended_attributes && entry.is_recreated();
        let attributes = entries().filter(|(entry, found)| has_attributes(entry) && found.node.is_some());
        let request = PackRequest {
            attributes: attributes.map(|(entry, _)| entry.path.as_path()).collect(),
            ..Default::default()
        };
        let mut members = if request.attributes.is_empty() {
            Default::default()
        } else {
            Pack::read(self.shell, &request).await?.members
        };
        let other_names = undo.paths.iter().filter_map(|entry| entry.hard_link.as_deref()).collect_vec();
        let mut others = self.read_nodes(&other_names, true).await?.into_iter();
        let mut differences = Vec::new();
        for (entry, found) in entries() {
            let node = found.node.as_ref();
            // Another name that has been changed or removed since is no longer the file that this one was.
            let link = entry.hard_link.as_deref().and_then(|name| Some((name, others.next()??)));
            let link = link.filter(|(_, other)| entry.before.matches(Some(other)));
            let is_linked = |other: &FileNode| node.is_some_and(|node| node.is_same_file(other));
            let extended = members.remove(entry.path.as_path()).unwrap_or_default().extended_attributes;
            let is_as_before = entry.before.matches_bits(node, 0o7777)
                && extended == entry.extended_attributes
                && link.as_ref().is_none_or(|(_, other)| is_linked(other));
            if is_as_before || (entry.before.shape == Shape::Anything && node.is_none() && !found.is_denied) {
                continue;
            }
            let wanted = &entry.before.attributes;
            let shape =
                if entry.before.shape == Shape::Anything && node.is_some() { Shape::Anything } else { Shape::of(node) };
            let attributes = node.map(|node| attributes_like(wanted, node)).unwrap_or_default();
            let name = link.as_ref().map(|(name, _)| *name);
            let found_name = name.filter(|_| link.as_ref().is_some_and(|(_, other)| is_linked(other)));
            differences.push(PathDifference {
                path: entry.path.to_path_buf(),
                expected: describe(&entry.path, &entry.before.shape, wanted, &entry.extended_attributes, name),
                found: describe(&entry.path, &shape, &attributes, &extended, found_name),
                is_orphaned: node.is_none() && !found.has_parent,
            });
        }
        Ok(differences)
    }
}

/// The node's values for the attributes that `wanted` has. An account with the right id keeps its recorded name.
fn attributes_like(wanted: &FileAttributes, node: &FileNode) -> FileAttributes {
    let account = |wanted: &Option<UserOrGroup>, found: &UserOrGroup| {
        wanted.as_ref().map(|wanted| if wanted.is_same(found) { wanted } else { found }.clone())
    };
    FileAttributes {
        mode: wanted.mode.map(|_| node.mode).filter(|_| !matches!(node.kind, FileKind::Link(_))),
        owner: account(&wanted.owner, &node.owner),
        group: account(&wanted.group, &node.group),
        label: wanted.label.replaced_in(&node.label),
        ..FileAttributes::default()
    }
}

fn describe(
    path: &Path,
    shape: &Shape,
    attributes: &FileAttributes,
    extended: &ExtendedAttributes,
    hard_link: Option<&Path>,
) -> String {
    let kind = match shape {
        Shape::Nothing => Some("absent".into()),
        Shape::Anything | Shape::SameFile(_) => None,
        Shape::File { sha1 } if sha1.is_empty() => Some("a file".into()),
        Shape::File { sha1 } => Some(format!("a file with the SHA-1 {sha1}")),
        Shape::Link(target) => Some(format!("a link to {}", target.display())),
        Shape::Directory => Some("a directory".into()),
        Shape::Special { kind, device: Some(device @ 1..) } => Some(format!("{kind} with the number {device:#x}")),
        Shape::Special { kind, .. } => Some(kind.to_string()),
    };
    let account = |role, account: &UserOrGroup| format!("{role} {} ({})", account.name, account.chown_arg());
    let lines = [
        kind,
        attributes.mode.map(|mode| format!("mode 0{mode:03o}")),
        attributes.owner.as_ref().map(|owner| account("owner", owner)),
        attributes.group.as_ref().map(|group| account("group", group)),
        hard_link.map(|other| format!("a hard link to {}", other.display())),
    ];
    let label = attributes.label.fields().map(|(name, part)| format!("{name} {part}"));
    lines
        .into_iter()
        .flatten()
        .chain(label)
        .chain(extended.lines())
        .map(|line| format!("{}: {line}\n", path.display()))
        .collect()
}
