//! The members of an archive, as one change.

use std::path::Path;

use super::{Draft, Times, restoring};
use crate::contract::{Diff, Effect};
use crate::modules::host::files::diff;
use crate::modules::host::files::options::Wanted;
use crate::shell::files::{
    Archive, ArchiveMember, FileAction, FileAttributes, FileKind, FileNode, FileStep, PathState, UnpackedMember,
};
use crate::value::Result;

/// The most members that a diff names.
const MOST_SHOWN: usize = 200;

impl Draft<'_> {
    /// Each member in `dest`, with its attributes. A folder comes before what it holds.
    pub(in crate::modules::host::files) fn archive(
        &mut self,
        dest: &PathState,
        archive: &Archive,
        sha1: &str,
        members: &[(&ArchiveMember, Wanted)],
    ) -> Result<()> {
        let (mut unpacked, mut setting, mut undo, mut diffs) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut new_folder: Option<&Path> = None;
        for (member, wanted) in members {
            let (spot, node) = (&member.destination, &member.node);
            let path = spot.real_path.as_path();
            let attributes = match &spot.node {
                Some(old) if !member.content_differs() => {
                    let attributes = self.differences(old, wanted, &Times::default())?;
                    if !attributes.is_empty() {
                        undo.push(Some(FileStep::new(path, FileAction::SetAttributes(attributes.inverse(old)))));
                        diffs.push((path, diff::with_attributes(old, &attributes, Diff::default())));
                    }
                    attributes
                }
                _ if spot.is_directory() => {
                    return Err(spot.error(&format!("is a folder, and {} in the archive", node.kind)));
                }
                old => {
                    let is_folder = node.kind == FileKind::Directory;
                    if !new_folder.is_some_and(|folder| path.starts_with(folder)) {
                        new_folder = is_folder.then_some(path);
                        undo.extend(is_folder.then(|| Some(FileStep::new(path, FileAction::RemoveTree))));
                        undo.push(restoring(spot).map(|action| FileStep::new(path, action)));
                    }
                    unpacked.push(UnpackedMember::from(*member));
                    let before = old.as_ref().map(diff::summary).unwrap_or_default();
                    diffs.push((path, Diff { before, after: diff::summary(node), ..Diff::default() }));
                    // A folder is opened to its owner for the move.
                    let moved = FileNode { mode: node.mode | if is_folder { 0o700 } else { 0 }, ..node.clone() };
                    let mut attributes = self.differences(&moved, wanted, &Times::default())?;
                    // The trial's group says nothing of the one that `dest` hands on.
                    if let Some(name) =
                        &wanted.group.as_ref().filter(|_| attributes.group.is_none() && hands_on_group(dest))
                    {
                        let mode = attributes.mode.or((moved.mode & 0o6000 != 0).then_some(moved.mode));
                        attributes = FileAttributes { group: Some(self.survey.group(name)?), mode, ..attributes };
                    }
                    attributes
                }
            };
            setting
                .extend((!attributes.is_empty()).then(|| FileStep::new(path, FileAction::SetAttributes(attributes))));
        }
        let unpack = (!unpacked.is_empty()).then(|| unpacking(dest, archive, sha1, unpacked));
        // The inside comes first, while the folder can still be entered.
        let steps: Vec<_> = unpack.into_iter().chain(setting.into_iter().rev()).collect();
        if !steps.is_empty() {
            self.push(&dest.real_path, joined(&diffs), steps, undo.into_iter().collect());
        }
        Ok(())
    }

    /// For check mode: an archive that is not there yet.
    pub(in crate::modules::host::files) fn unknown_archive(&mut self, dest: &PathState, archive: &Archive) {
        self.push(&dest.real_path, Diff::default(), vec![unpacking(dest, archive, "", Vec::new())], None);
        self.changes.iter_mut().for_each(|change| change.effect = Effect::Opaque);
    }
}

fn hands_on_group(folder: &PathState) -> bool {
    folder.node.as_ref().is_some_and(|node| node.mode & 0o2000 != 0)
}

fn unpacking(dest: &PathState, archive: &Archive, sha1: &str, members: Vec<UnpackedMember>) -> FileStep {
    FileStep::new(&dest.real_path, FileAction::Unpack { archive: archive.clone(), sha1: sha1.into(), members })
}

fn joined(diffs: &[(&Path, Diff)]) -> Diff {
    let mut all = Diff::default();
    for (path, diff) in diffs.iter().take(MOST_SHOWN) {
        for (side, text) in [(&mut all.before, &diff.before), (&mut all.after, &diff.after)] {
            side.extend((!text.is_empty()).then(|| format!("{} {text}", path.display())));
        }
    }
    all.after.extend((diffs.len() > MOST_SHOWN).then(|| format!("(and {} more)\n", diffs.len() - MOST_SHOWN)));
    all
}
