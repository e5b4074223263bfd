//! Whether an edit still stands, so that it can be undone without loss.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Action, Attributes, Edit, Entry, Files, HostPath, Kind, Look, Node, Step};
use crate::value::Result;

/// What an edit leaves at a path, as far as it says.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Left {
    path: HostPath,
    shape: Shape,
    attributes: Attributes,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Shape {
    Nothing,
    Anything,
    File { sha1: String },
    Link(HostPath),
    Folder,
}

pub enum Standing {
    Gone,
    /// With the steps that are still to be taken.
    Stands(Edit),
    Changed,
    /// A folder that the edit made holds this, which it did not.
    Occupied(String),
}

impl Edit {
    pub fn leaves(&self) -> Vec<Left> {
        let mut left = IndexMap::<&Path, Left>::new();
        for Step { path, action } in &self.steps {
            let (shape, attributes) = match action {
                Action::Write { content, attributes, .. } => {
                    (Shape::File { sha1: content.sha1.clone() }, Some(attributes))
                }
                Action::Link { target, attributes } => (Shape::Link(target.clone()), Some(attributes)),
                Action::MakeFolder(attributes) => (Shape::Folder, Some(attributes)),
                Action::Set(attributes) => {
                    (left.get(path.as_path()).map_or(Shape::Anything, |it| it.shape.clone()), Some(attributes))
                }
                Action::Remove | Action::RemoveFolder | Action::RemoveTree => (Shape::Nothing, None),
                _ => (Shape::Anything, None),
            };
            left.insert(path, Left { path: path.clone(), shape, attributes: attributes.cloned().unwrap_or_default() });
        }
        left.into_values().collect()
    }

    /// The checksums of the files that it writes.
    pub fn sums(&self) -> Vec<String> {
        self.leaves()
            .into_iter()
            .filter_map(|it| if let Shape::File { sha1 } = it.shape { Some(sha1) } else { None })
            .collect()
    }

    /// The same, but that a folder goes with all that it holds.
    pub fn forced(mut self) -> Self {
        self.steps
            .iter_mut()
            .filter(|it| it.action == Action::RemoveFolder)
            .for_each(|it| it.action = Action::RemoveTree);
        self
    }
}

impl Left {
    fn has_shape_of(&self, node: Option<&Node>) -> bool {
        match (&self.shape, node.map(|node| (&node.kind, &node.sha1))) {
            (Shape::Nothing, None) | (Shape::Anything, Some(_)) | (Shape::Folder, Some((Kind::Folder, _))) => true,
            (Shape::File { sha1 }, Some((Kind::File, found))) => found.as_ref() == Some(sha1),
            (Shape::Link(target), Some((Kind::Link(found), _))) => target == found,
            _ => false,
        }
    }

    fn is(&self, node: Option<&Node>) -> bool {
        let Attributes { mode, owner, group, .. } = &self.attributes;
        // The system may hand a set-id bit on, or clear it.
        let has_attributes = |node: &Node| {
            mode.is_none_or(|mode| (mode ^ node.mode) & 0o777 == 0 || matches!(node.kind, Kind::Link(_)))
                && owner.as_ref().is_none_or(|owner| owner.is(&node.owner))
                && group.as_ref().is_none_or(|group| group.is(&node.group))
        };
        self.has_shape_of(node) && node.is_none_or(has_attributes)
    }
}

impl Files<'_> {
    /// How the edit that left `made` stands. It, or an earlier try at `undo`, may have been cut short.
    pub async fn standing(&self, made: &[Left], undo: &Edit, is_sure: bool) -> Result<Standing> {
        let restored = undo.leaves();
        let emptied =
            |left: &Left| undo.steps.iter().any(|it| it.path == left.path && it.action == Action::RemoveFolder);
        let look = |left: &Left| {
            let look = Look::exactly(&left.path).not_following().summing();
            if matches!(left.shape, Shape::Nothing) && emptied(left) { look.listing_one_level() } else { look }
        };
        let survey = self.survey(&restored.iter().map(look).collect_vec(), None, None).await?;
        let made: HashMap<_, _> = made.iter().map(|left| (left.path.as_path(), left)).collect();
        let mut pending = HashSet::new();
        for (before, entry) in restored.iter().zip(&survey.entries) {
            let (node, after) = (entry.start().node.as_ref(), made.get(before.path.as_path()));
            // A folder gets its attributes in a step of its own.
            let is_half_done = |left: &Left| matches!(left.shape, Shape::Folder) && left.has_shape_of(node);
            let stands = after.map_or(node.is_none(), |after| after.is(node) || (!is_sure && is_half_done(after)));
            if let Some(stranger) = occupant(entry, &made).filter(|_| stands) {
                return Ok(Standing::Occupied(stranger));
            } else if stands || (is_half_done(before) && !before.is(node)) {
                pending.insert(before.path.as_path());
            } else if !before.is(node) {
                return Ok(Standing::Changed);
            }
        }
        let steps = undo.steps.iter().filter(|step| pending.contains(step.path.as_path())).cloned().collect_vec();
        Ok(if steps.is_empty() { Standing::Gone } else { Standing::Stands(Edit { steps, describe: None }) })
    }
}

fn occupant(entry: &Entry, made: &HashMap<&Path, &Left>) -> Option<String> {
    let stranger = entry.inside.iter().find(|spot| spot.node.is_some() && !made.contains_key(spot.location.as_path()));
    stranger.map(|spot| spot.location.display().to_string())
}
