//! Reads the undo of a file edit from a journal of format 1, which holds the steps of the undo.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{EarlierContent, FileUndo, NodeState, PathUndo, Shape};
use crate::shell::files::{FileAction, FileAttributes, FileEdit, HostPath};

/// What an edit left at one path.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ExpectedPath {
    path: HostPath,
    shape: Shape,
    attributes: FileAttributes,
}

impl FileUndo {
    pub(crate) fn from_format_1(made: &[ExpectedPath], edit: &FileEdit) -> Self {
        let state = |made: &ExpectedPath| NodeState { shape: made.shape.clone(), attributes: made.attributes.clone() };
        let mut after: HashMap<&Path, _> = made.iter().map(|made| (made.path.as_path(), state(made))).collect();
        let mut by_path = HashMap::new();
        for (path, before) in NodeState::after_steps(&edit.steps) {
            by_path
                .insert(path, PathUndo { before, ..PathUndo::created(path, after.remove(path).unwrap_or_default()) });
        }
        let mut new_trees = HashSet::new();
        for step in &edit.steps {
            match (&step.action, by_path.get_mut(step.path.as_path())) {
                (FileAction::Write { content, previous_ownership, .. }, Some(entry)) => {
                    entry.content = content.bytes().map(|bytes| EarlierContent::Inline(bytes.into()));
                    (entry.before.attributes.owner, entry.before.attributes.group) = previous_ownership.clone().unzip();
                }
                (FileAction::RemoveTree, _) => _ = new_trees.insert(step.path.as_path()),
                _ => {}
            }
        }
        // Of a directory that an archive brought, this format names only the members whose attributes were set. The
        // others cannot be told from someone else's files.
        let members = after.into_iter().filter(|(path, _)| path.ancestors().any(|above| new_trees.contains(above)));
        let paths = by_path.into_values().chain(members.map(|(path, after)| PathUndo::created(path, after))).collect();
        let mut undo = Self { paths, ..Self::default() };
        undo.sort();
        undo
    }
}
