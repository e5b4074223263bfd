//! Finds out which paths of an edit can be restored without losing a later change.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::{FileUndo, PathUndo, Shape};
use crate::shell::files::{FileKind, FileNode, HostFiles, StatRequest};
use crate::value::Result;

/// The most paths that one round trip reads.
const BATCH_SIZE: usize = 512;

/// What has become of one path since the edit.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum PathStatus {
    /// It is as it was before the edit.
    Restored,
    /// It is as the edit left it.
    InEffect,
    /// Something else has changed the path itself, or has put the `foreign` entries in a directory that has to go.
    Conflict { is_changed: bool, foreign: Vec<PathBuf> },
    /// The directory in which it has to be restored is gone.
    Orphaned,
    /// It is to be restored, whatever is there now.
    Overridden,
}

/// What is at one path of an undo now.
#[derive(Default)]
pub(super) struct Found {
    pub node: Option<FileNode>,
    pub has_parent: bool,
    /// Whether the path is in a directory that the user may not enter.
    pub is_denied: bool,
    /// The entries of a directory, if they were requested.
    entries: Vec<PathBuf>,
}

impl Found {
    pub(super) fn is_directory(&self) -> bool {
        self.node.as_ref().is_some_and(|node| node.kind == FileKind::Directory)
    }
}

impl HostFiles<'_> {
    /// Reads each path of the undo. Nothing counts as being under a path that is no directory, not even under a link to
    /// one, so that an undo never reaches through a link that someone has put there.
    pub(super) async fn read_paths(
        &self,
        undo: &FileUndo,
        refine: impl Fn(&PathUndo, StatRequest) -> StatRequest,
    ) -> Result<Vec<Found>> {
        let files = HostFiles { prefetch: None, ..*self };
        let mut all = Vec::with_capacity(undo.paths.len());
        let mut dead_end: Option<&Path> = None;
        for batch in undo.paths.chunks(BATCH_SIZE) {
            let skipped =
                batch.iter().take_while(|entry| dead_end.is_some_and(|end| entry.path.starts_with(end))).count();
            all.extend((0..skipped).map(|_| Found::default()));
            let request = |entry: &PathUndo| {
                let wants_label = !entry.after.attributes.label.is_empty();
                let request = StatRequest { wants_label, ..StatRequest::literal(&entry.path).no_follow() };
                // Restoring the mode of a directory may be what allows entering it again.
                refine(entry, if entry.before.shape == Shape::Anything { request.ignore_denied() } else { request })
            };
            let requests = batch[skipped..].iter().map(request).collect_vec();
            if requests.is_empty() {
                continue;
            }
            for (entry, result) in batch[skipped..].iter().zip(files.stat(&requests, None, None).await?.entries) {
                if dead_end.is_some_and(|end| entry.path.starts_with(end)) {
                    all.push(Found::default());
                    continue;
                }
                let names = result.descendants.iter().filter_map(|state| state.real_path.file_name());
                let state = result.unresolved;
                let has_parent = state.missing_directories().next().is_none();
                let found = Found {
                    entries: names.map(|name| entry.path.join(name)).collect(),
                    has_parent,
                    is_denied: state.existing_ancestor.as_os_str().is_empty(),
                    node: state.node,
                };
                dead_end = (!found.is_directory() && !found.is_denied).then_some(&entry.path);
                all.push(found);
            }
        }
        Ok(all)
    }

    /// What is at each of the paths, as far as the user may see it.
    pub(super) async fn read_nodes(&self, paths: &[&Path], wants_sha1: bool) -> Result<Vec<Option<FileNode>>> {
        let files = HostFiles { prefetch: None, ..*self };
        let mut nodes = Vec::new();
        for batch in paths.chunks(BATCH_SIZE) {
            let request =
                |path: &&Path| StatRequest { wants_sha1, ..StatRequest::literal(path).no_follow().ignore_denied() };
            let results = files.stat(&batch.iter().map(request).collect_vec(), None, None).await?;
            nodes.extend(results.entries.into_iter().map(|entry| entry.unresolved.node));
        }
        Ok(nodes)
    }

    /// The status of each of [`FileUndo::paths`]. The edit may have been interrupted, unless `is_committed` is set, and
    /// so may an earlier attempt to undo it.
    pub(crate) async fn undo_status(&self, undo: &FileUndo, is_committed: bool) -> Result<Vec<PathStatus>> {
        let refine = |entry: &PathUndo, request: StatRequest| {
            let wants_sha1 =
                [&entry.before, &entry.after].iter().any(|state| matches!(state.shape, Shape::File { .. }));
            let is_listed = entry.removes_directory() && !entry.is_removed_whole;
            StatRequest { wants_sha1, ..if is_listed { request.with_shallow_listing() } else { request } }
        };
        let mut statuses = Vec::new();
        for (entry, found) in undo.paths.iter().zip(self.read_paths(undo, refine).await?) {
            let is_in_effect = match (&entry.after.shape, &found.node) {
                (Shape::SameFile(original), Some(node)) => {
                    self.read_nodes(&[original], false).await?.iter().flatten().any(|other| other.is_same_file(node))
                }
                (_, node) => found.is_denied || entry.after.matches(node.as_ref()),
            };
            statuses.push(undo.path_status(entry, found, is_in_effect, is_committed));
        }
        Ok(statuses)
    }
}

impl FileUndo {
    fn path_status(&self, entry: &PathUndo, found: Found, is_in_effect: bool, is_committed: bool) -> PathStatus {
        let PathUndo { path, before, after, .. } = entry;
        let node = found.node.as_ref();
        let restores_parent = || {
            path.parent().and_then(|parent| self.entry(parent)).is_some_and(|it| it.before.shape == Shape::Directory)
        };
        if node.is_none() && entry.is_recreated() && !found.has_parent && !restores_parent() {
            return PathStatus::Orphaned;
        }
        // Attributes that were set on something have gone with it.
        if !is_in_effect && (before.matches(node) || (node.is_none() && before.shape == Shape::Anything)) {
            return PathStatus::Restored;
        }
        // Some paths get their attributes in a separate step, both in an edit and in its undo. An undo also gives the
        // owner full access to a directory that it is going to empty.
        let is_half_done = (!is_committed && after.shape != Shape::Anything && after.shape.matches(node))
            || (found.is_directory() && before.shape == Shape::Directory)
            || (found.is_directory() && entry.removes_directory() && after.matches_bits(node, 0o077));
        let is_changed = !is_in_effect && !is_half_done;
        let foreign = found.entries.into_iter().filter(|path| self.entry(path).is_none()).collect_vec();
        if is_changed || !foreign.is_empty() {
            PathStatus::Conflict { is_changed, foreign }
        } else {
            PathStatus::InEffect
        }
    }

    /// The part of the undo that the statuses allow. A path that stays keeps the directories above it, and what would
    /// be restored in it has no place.
    pub(crate) fn allowed_by(&self, statuses: &[PathStatus]) -> Self {
        let entries = || self.paths.iter().zip(statuses);
        let staying: HashSet<_> = entries()
            .filter(|(_, status)| matches!(status, PathStatus::Conflict { .. } | PathStatus::Orphaned))
            .map(|(entry, _)| entry.path.as_path())
            .collect();
        let occupied: HashSet<_> = staying.iter().flat_map(|path| path.ancestors()).collect();
        let is_allowed = |entry: &PathUndo| {
            let is_homeless = entry.is_recreated() && entry.path.ancestors().any(|above| staying.contains(above));
            !(is_homeless || (entry.removes_directory() && occupied.contains(entry.path.as_path())))
        };
        let paths = entries().filter(|(entry, _)| is_allowed(entry)).filter_map(|(entry, status)| match status {
            PathStatus::InEffect => Some(entry.clone()),
            PathStatus::Overridden => Some(PathUndo { is_removed_whole: true, ..entry.clone() }),
            _ => None,
        });
        Self { paths: paths.collect(), lost: Vec::new(), contents: self.contents.clone(), ..*self }
    }
}
