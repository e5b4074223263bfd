//! The undo of a file edit: each path as it was before, and as the edit left it.
//!
//! A planner makes a [`FileUndo`] from what it has observed. `keep` completes it just before the edit. In a rollback,
//! `status` finds the paths that can be restored without losing a later change, `restore` restores them, and `verify`
//! reads them again.

mod extended;
mod format_1;
mod hard_links;
mod keep;
mod pack;
mod restore;
mod state;
mod status;
mod verify;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tempfile::TempPath;

use self::extended::ExtendedAttributes;
pub(crate) use self::format_1::ExpectedPath;
pub(crate) use self::keep::CreatedFiles;
use self::state::{NodeState, Shape};
pub(crate) use self::status::PathStatus;
use super::{FileAction, FileAttributes, FileKind, FileNode, FileStep, HostPath, PathState, StatResults, UserOrGroup};

/// The paths that one edit changes. As an operation, it makes each of them what it was before.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileUndo {
    /// In the order of their paths, so that a directory is followed by all that is in it.
    paths: Vec<PathUndo>,
    /// Whether the host had a way to read extended attributes.
    #[serde(default)]
    has_read_extended_attributes: bool,
    /// The edit's `unsafe_writes`.
    #[serde(default)]
    may_write_in_place: bool,
    /// What cannot be restored, in words for the user.
    #[serde(skip)]
    lost: Vec<String>,
    #[serde(skip)]
    contents: Option<LoadedContents>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct PathUndo {
    path: HostPath,
    before: NodeState,
    after: NodeState,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    content: Option<EarlierContent>,
    #[serde(default, skip_serializing_if = "ExtendedAttributes::is_empty")]
    extended_attributes: ExtendedAttributes,
    /// Another name that the file had.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    hard_link: Option<HostPath>,
    /// What the planner saw at the path.
    #[serde(skip)]
    node: Option<Box<FileNode>>,
    /// Whether a directory that is in the way is removed along with whatever it holds.
    #[serde(skip)]
    is_removed_whole: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum EarlierContent {
    Inline(#[serde(with = "super::stored")] Arc<[u8]>),
    /// A part of the contents that are stored for the whole edit.
    Stored(Range<u64>),
}

/// A temporary file on the controller, into which [`EarlierContent::Stored`] points.
#[derive(Clone, Debug)]
struct LoadedContents(Arc<TempPath>);

impl PartialEq for LoadedContents {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl FileUndo {
    /// The undo of `steps`. `earlier` is what they change, with all that is in a tree that they remove. A path that it
    /// does not list did not exist.
    pub(crate) fn new(steps: &[FileStep], earlier: &[&PathState], stats: &StatResults) -> Self {
        let may_write_in_place = steps.iter().any(
            |step| matches!(&step.action, FileAction::Write { write_options, .. } if write_options.may_write_in_place),
        );
        let mut undo = Self { may_write_in_place, ..Self::default() };
        let mut after = NodeState::after_steps(steps);
        let inherited_group = earlier.first().and_then(|state| state.inherited_group.as_ref());
        for state in earlier {
            let Some(node) = &state.node else { continue };
            let path = state.real_path.as_path();
            let mut entry = PathUndo::created(path, after.remove(path).unwrap_or_default());
            entry.node = Some(node.clone().into());
            if entry.after.shape == Shape::Anything {
                entry.before = NodeState { shape: Shape::Anything, attributes: entry.after.attributes.inverse(node) };
                undo.paths.push(entry);
                continue;
            }
            if !stats.can_recreate(node) {
                undo.lost.push(format!("`{}`", path.display()));
                continue;
            }
            entry.before = NodeState::of(node);
            let FileAttributes { owner, group, .. } = &mut entry.before.attributes;
            let lost_owner = owner.take_if(|owner| !stats.is_root() && !owner.is_same(&stats.current_user));
            let lost_group = group
                .take_if(|group| !stats.is_root() && !stats.is_in_group(group))
                .filter(|group| !inherited_group.is_some_and(|inherited| inherited.is_same(group)));
            if lost_owner.or(lost_group).is_some() {
                undo.lost.push(format!("the ownership of `{}`", path.display()));
            }
            undo.paths.push(entry);
        }
        undo.paths.extend(after.into_iter().map(|(path, after)| PathUndo::created(path, after)));
        undo.sort();
        undo
    }

    /// The undo of a program that fills the directory, and creates it and its parents if they are missing. What it puts
    /// there is unknown, and is added by [`Self::claim`].
    pub(crate) fn of_filled_directory(directory: &PathState) -> Self {
        let mut paths: Vec<_> =
            directory.missing_directories().map(|path| PathUndo::created(path, Shape::Directory.into())).collect();
        let mut last = PathUndo::created(&directory.real_path, Shape::Directory.into());
        last.before.shape = if directory.node.is_some() { Shape::Anything } else { Shape::Nothing };
        paths.push(last);
        Self { paths, ..Self::default() }
    }

    /// Adds paths that the change is known to have created, with all that is in them.
    pub(crate) fn claim<'a>(&mut self, paths: impl IntoIterator<Item = &'a Path>) {
        let whole = |path| PathUndo { is_removed_whole: true, ..PathUndo::created(path, Shape::Anything.into()) };
        self.paths.extend(paths.into_iter().map(whole));
        self.sort();
    }

    /// Adds the backup that the edit made of the file that it replaced.
    pub(crate) fn add_backup(&mut self, backup: &Path) {
        let replaced = self.paths.iter().find(|entry| matches!(entry.before.shape, Shape::File { .. }));
        let Some(shape) = replaced.map(|entry| entry.before.shape.clone()) else { return };
        self.paths.push(PathUndo::created(backup, shape.into()));
        self.sort();
    }

    /// Provides the contents that [`HostFiles::keep`](super::HostFiles::keep) returned.
    pub(crate) fn with_contents(self, contents: Option<Arc<TempPath>>) -> Self {
        Self { contents: contents.map(LoadedContents), ..self }
    }

    pub(crate) fn needs_contents(&self) -> bool {
        self.paths.iter().any(|entry| matches!(entry.content, Some(EarlierContent::Stored(_))))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.paths.iter().map(|entry| entry.path.as_path())
    }

    /// The files to which the edit gave their content.
    pub(crate) fn written_files(&self) -> impl Iterator<Item = &Path> {
        let written = self.paths.iter().filter(|entry| matches!(entry.after.shape, Shape::File { .. }));
        written.map(|entry| entry.path.as_path())
    }

    /// Whether the edit put something at the path, where nothing was.
    pub(crate) fn has_created(&self, path: &Path) -> bool {
        self.entry(path).is_some_and(|entry| entry.before.shape == Shape::Nothing)
    }

    /// What the undo cannot restore, in words for the user.
    pub(crate) fn lost(&self) -> Option<String> {
        match &self.lost[..] {
            [] => None,
            [only] => Some(only.clone()),
            [first, rest @ ..] => Some(format!("{first} and {} more", rest.len())),
        }
    }

    fn entry(&self, path: &Path) -> Option<&PathUndo> {
        self.paths.get(self.paths.binary_search_by(|entry| entry.path.as_path().cmp(path)).ok()?)
    }

    fn sort(&mut self) {
        self.paths.sort_by(|one, other| one.path.as_path().cmp(&other.path));
    }
}

impl PathUndo {
    fn created(path: &Path, after: NodeState) -> Self {
        Self { path: path.into(), after, ..Self::default() }
    }

    /// Whether the undo has to put something at the path, as opposed to removing it or setting its attributes.
    fn is_recreated(&self) -> bool {
        !matches!(self.before.shape, Shape::Nothing | Shape::Anything)
    }

    /// Whether a directory at the path has to go.
    fn removes_directory(&self) -> bool {
        !matches!(self.before.shape, Shape::Directory | Shape::Anything)
    }
}

impl StatResults {
    fn is_root(&self) -> bool {
        self.current_user.id == Some(0)
    }

    fn is_in_group(&self, group: &UserOrGroup) -> bool {
        group.is_same(&self.current_group) || group.id.is_some_and(|id| self.supplementary_groups.contains(&id))
    }

    /// Whether the current user can read the node now, and make it again later.
    fn can_recreate(&self, node: &FileNode) -> bool {
        let read_bit = match node {
            _ if node.owner.is_same(&self.current_user) => 0o400,
            _ if self.is_in_group(&node.group) => 0o040,
            _ => 0o004,
        };
        match node.kind {
            FileKind::File => self.is_root() || node.sha1.is_some() || node.mode & read_bit != 0,
            FileKind::BlockDevice | FileKind::CharacterDevice => self.is_root(),
            // Only the program that listens on a socket can make it.
            FileKind::Socket => false,
            FileKind::Directory | FileKind::Link(_) | FileKind::Pipe => true,
        }
    }
}
