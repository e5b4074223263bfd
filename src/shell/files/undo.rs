//! Checks whether a file edit is still in effect, so that it can be undone without losing a later change.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{
    FileAction, FileAttributes, FileEdit, FileKind, FileNode, FileStep, HostFiles, HostPath, StatEntry, StatRequest,
};
use crate::value::Result;

/// What an edit leaves at one path. Attributes that the edit does not set are unspecified.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ExpectedPath {
    path: HostPath,
    shape: ExpectedShape,
    attributes: FileAttributes,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum ExpectedShape {
    Nothing,
    Anything,
    File {
        sha1: String,
    },
    Link(HostPath),
    #[serde(rename = "Folder")]
    Directory,
}

/// The current state of an edit that is to be undone.
pub(crate) enum FileEditStatus {
    /// The paths are as they were before the edit, so there is nothing to undo.
    NotInEffect,
    /// The edit is still in effect, wholly or in part. This holds the undo steps that remain to be run.
    InEffect(FileEdit),
    /// Something else has changed one of the paths since the edit.
    ChangedSince(PathBuf),
    /// A directory that the edit created contains this path, which the edit did not create.
    Occupied(PathBuf),
}

impl FileEdit {
    /// What each path is expected to be after the edit.
    pub(crate) fn expected_paths(&self) -> Vec<ExpectedPath> {
        let mut by_path = IndexMap::<&Path, ExpectedPath>::new();
        for FileStep { path, action } in &self.steps {
            let (shape, attributes) = match action {
                FileAction::Write { content, attributes, .. } => {
                    (ExpectedShape::File { sha1: content.sha1.clone() }, Some(attributes))
                }
                FileAction::Link { target, attributes } => (ExpectedShape::Link(target.clone()), Some(attributes)),
                FileAction::MakeDirectory(attributes) => (ExpectedShape::Directory, Some(attributes)),
                FileAction::SetAttributes(attributes) => (
                    by_path.get(path.as_path()).map_or(ExpectedShape::Anything, |earlier| earlier.shape.clone()),
                    Some(attributes),
                ),
                FileAction::Remove | FileAction::RemoveDirectory | FileAction::RemoveTree => {
                    (ExpectedShape::Nothing, None)
                }
                _ => (ExpectedShape::Anything, None),
            };
            by_path.insert(
                path,
                ExpectedPath { path: path.clone(), shape, attributes: attributes.cloned().unwrap_or_default() },
            );
        }
        by_path.into_values().collect()
    }

    /// The same edit, except that it removes directories along with their contents.
    pub(crate) fn forced(mut self) -> Self {
        self.steps
            .iter_mut()
            .filter(|step| step.action == FileAction::RemoveDirectory)
            .for_each(|step| step.action = FileAction::RemoveTree);
        self
    }
}

impl ExpectedPath {
    fn matches_shape(&self, node: Option<&FileNode>) -> bool {
        match (&self.shape, node.map(|node| (&node.kind, &node.sha1))) {
            (ExpectedShape::Nothing, None)
            | (ExpectedShape::Anything, Some(_))
            | (ExpectedShape::Directory, Some((FileKind::Directory, _))) => true,
            (ExpectedShape::File { sha1 }, Some((FileKind::File, found))) => found.as_ref() == Some(sha1),
            (ExpectedShape::Link(target), Some((FileKind::Link(found), _))) => target == found,
            _ => false,
        }
    }

    fn matches(&self, node: Option<&FileNode>) -> bool {
        let FileAttributes { mode, owner, group, .. } = &self.attributes;
        // Only the permission bits are compared, because the system may pass on or clear a setuid or setgid bit.
        let has_attributes = |node: &FileNode| {
            mode.is_none_or(|mode| (mode ^ node.mode) & 0o777 == 0 || matches!(node.kind, FileKind::Link(_)))
                && owner.as_ref().is_none_or(|owner| owner.is_same(&node.owner))
                && group.as_ref().is_none_or(|group| group.is_same(&node.group))
        };
        self.matches_shape(node) && node.is_none_or(has_attributes)
    }
}

impl HostFiles<'_> {
    /// Whether the directory above the path exists.
    pub(crate) async fn has_parent(&self, path: &Path) -> Result<bool> {
        let results = self.stat(&[StatRequest::literal(path).no_follow()], None, None).await?;
        Ok(results.entries[0].unresolved().missing_directories().next().is_none())
    }

    /// Compares the host with `after_edit`, the paths as the edit left them. The edit may have been interrupted, unless
    /// `is_committed` is set, and so may an earlier attempt to run `undo`.
    pub(crate) async fn edit_status(
        &self,
        after_edit: &[ExpectedPath],
        undo: &FileEdit,
        is_committed: bool,
    ) -> Result<FileEditStatus> {
        let restored = undo.expected_paths();
        let is_removed_by_undo = |expected: &ExpectedPath| {
            undo.steps.iter().any(|step| step.path == expected.path && step.action == FileAction::RemoveDirectory)
        };
        let request = |expected: &ExpectedPath| {
            let request = StatRequest::literal(&expected.path).no_follow().with_sha1();
            if matches!(expected.shape, ExpectedShape::Nothing) && is_removed_by_undo(expected) {
                request.with_shallow_listing()
            } else {
                request
            }
        };
        let results = self.stat(&restored.iter().map(request).collect_vec(), None, None).await?;
        let after_edit: HashMap<_, _> = after_edit.iter().map(|expected| (expected.path.as_path(), expected)).collect();
        let mut to_undo = HashSet::new();
        for (before, entry) in restored.iter().zip(&results.entries) {
            let node = entry.unresolved().node.as_ref();
            let after = after_edit.get(before.path.as_path());
            // A directory gets its attributes in a separate step, so an interrupted edit may leave it with the wrong
            // ones.
            let is_half_done = |expected: &ExpectedPath| {
                matches!(expected.shape, ExpectedShape::Directory) && expected.matches_shape(node)
            };
            let is_in_effect =
                after.map_or(node.is_none(), |after| after.matches(node) || (!is_committed && is_half_done(after)));
            if let Some(foreign_path) = find_foreign_path(entry, &after_edit).filter(|_| is_in_effect) {
                return Ok(FileEditStatus::Occupied(foreign_path));
            } else if is_in_effect || (is_half_done(before) && !before.matches(node)) {
                to_undo.insert(before.path.as_path());
            } else if !before.matches(node) {
                return Ok(FileEditStatus::ChangedSince(before.path.to_path_buf()));
            }
        }
        let steps = undo.steps.iter().filter(|step| to_undo.contains(step.path.as_path())).cloned().collect_vec();
        Ok(if steps.is_empty() { FileEditStatus::NotInEffect } else { FileEditStatus::InEffect(steps.into()) })
    }
}

/// A path inside the entry's directory that the edit did not create.
fn find_foreign_path(entry: &StatEntry, after_edit: &HashMap<&Path, &ExpectedPath>) -> Option<PathBuf> {
    let foreign_path = entry
        .descendants
        .iter()
        .find(|state| state.node.is_some() && !after_edit.contains_key(state.real_path.as_path()));
    foreign_path.map(|state| state.real_path.clone())
}
