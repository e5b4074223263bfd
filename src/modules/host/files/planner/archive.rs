//! Plans the unpacking of an archive's members as one change.

use std::path::Path;

use super::{DesiredTimes, FilePlanner};
use crate::contract::{Diff, Effect};
use crate::modules::host::files::diff;
use crate::modules::host::files::options::DesiredAttributes;
use crate::shell::files::{
    Archive, ArchiveMember, FileAction, FileAttributes, FileKind, FileNode, FileStep, PathState, PriorPath,
    UnpackedMember,
};
use crate::value::Result;

/// The most members that a diff names.
const MAX_DIFF_MEMBERS: usize = 200;

impl FilePlanner<'_> {
    /// Ensures that each member is in `dest`, with its attributes. `members` lists a directory before its contents.
    pub(in crate::modules::host::files) fn ensure_unpacked(
        &mut self,
        dest: &PathState,
        archive: &Archive,
        sha1: &str,
        members: &[(&ArchiveMember, DesiredAttributes)],
    ) -> Result<()> {
        let mut unpacked = Vec::new();
        let mut attribute_steps = Vec::new();
        let mut changed = Vec::new();
        let mut diffs = Vec::new();
        let mut before = Vec::new();
        for (member, desired) in members {
            let path_state = &member.destination;
            let node = &member.node;
            let path = path_state.real_path.as_path();
            let attributes = match &path_state.node {
                Some(old) if !member.content_differs() => {
                    let attributes = self.attribute_changes(old, desired, &DesiredTimes::default())?;
                    if !attributes.is_empty() {
                        diffs.push((path, diff::with_attributes(old, &attributes, Diff::default())));
                    }
                    attributes
                }
                _ if path_state.is_directory() => {
                    return Err(path_state.error(&format!("is a directory, and {} in the archive", node.kind)));
                }
                old => {
                    let is_directory = node.kind == FileKind::Directory;
                    unpacked.push(UnpackedMember::from(*member));
                    // Unpacking gives the owner full access to a directory, so that the directory can be moved into
                    // place.
                    let moved = FileNode { mode: node.mode | if is_directory { 0o700 } else { 0 }, ..node.clone() };
                    let mut attributes = self.attribute_changes(&moved, desired, &DesiredTimes::default())?;
                    let before = old.as_ref().map(diff::summary).unwrap_or_default();
                    let diff = Diff { before, after: diff::summary(node), ..Diff::default() };
                    diffs.push((path, diff::with_new_attributes(&attributes, diff)));
                    // A set-group-id `dest` passes its group on to new files. The trial unpacking does not show that,
                    // so the desired group is always set.
                    if let Some(name) =
                        &desired.group.as_ref().filter(|_| attributes.group.is_none() && is_setgid(dest))
                    {
                        let mode = attributes.mode.or((moved.mode & 0o6000 != 0).then_some(moved.mode));
                        attributes = FileAttributes { group: Some(self.stats.group(name)?), mode, ..attributes };
                    }
                    attributes
                }
            };
            if member.content_differs() || !attributes.is_empty() {
                before.push(PriorPath::of(path_state, self.stats));
                changed.push(path_state);
            }
            attribute_steps
                .extend((!attributes.is_empty()).then(|| FileStep::new(path, FileAction::SetAttributes(attributes))));
        }
        let unpack = (!unpacked.is_empty()).then(|| unpack_step(dest, archive, sha1, unpacked));
        // A directory's contents get their attributes first, while the directory can still be entered.
        let steps: Vec<_> = unpack.into_iter().chain(attribute_steps.into_iter().rev()).collect();
        if !steps.is_empty() {
            self.push_change(&dest.real_path, join_diffs(&diffs), before, steps, &changed);
        }
        Ok(())
    }

    /// Plans a change without a diff. This is for check mode, when the archive does not exist yet.
    pub(in crate::modules::host::files) fn unpack_unknown_archive(&mut self, dest: &PathState, archive: &Archive) {
        let before = vec![PriorPath::of(dest, self.stats)];
        self.push_change(
            &dest.real_path,
            Diff::default(),
            before,
            vec![unpack_step(dest, archive, "", Vec::new())],
            &[],
        );
        self.changes.iter_mut().for_each(|change| change.effect = Effect::Opaque);
    }
}

fn is_setgid(directory: &PathState) -> bool {
    directory.node.as_ref().is_some_and(|node| node.mode & 0o2000 != 0)
}

fn unpack_step(dest: &PathState, archive: &Archive, sha1: &str, members: Vec<UnpackedMember>) -> FileStep {
    FileStep::new(&dest.real_path, FileAction::Unpack { archive: archive.clone(), sha1: sha1.into(), members })
}

fn join_diffs(diffs: &[(&Path, Diff)]) -> Diff {
    let mut joined = Diff::default();
    for (path, diff) in diffs.iter().take(MAX_DIFF_MEMBERS) {
        for (side, text) in [(&mut joined.before, &diff.before), (&mut joined.after, &diff.after)] {
            side.extend((!text.is_empty()).then(|| format!("{} {text}", path.display())));
        }
    }
    joined
        .after
        .extend((diffs.len() > MAX_DIFF_MEMBERS).then(|| format!("(and {} more)\n", diffs.len() - MAX_DIFF_MEMBERS)));
    joined
}
