//! The one way to say what should be at a path. It works out the changes, their diffs and how each is undone.

mod archive;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::diff;
use super::options::Wanted;
use super::source::Source;
use crate::contract::{Change, Diff, Effect, Plan, Subject};
use crate::modules::host::target::Operation;
use crate::shell::files::{
    DesiredTime, FileAction, FileAttributes, FileEdit, FileKind, FileNode, FileStep, PathState, StatResults,
    WriteOptions,
};
use crate::value::{Map, Result};

pub(super) struct Draft<'a> {
    survey: &'a StatResults,
    changes: Vec<Change<Operation>>,
    new_folders: HashSet<PathBuf>,
}

/// The times of last access and last modification that a path should have.
#[derive(Clone, Default)]
pub(super) struct Times {
    pub accessed: Option<DesiredTime>,
    pub modified: Option<DesiredTime>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(survey: &'a StatResults) -> Self {
        Self { survey, changes: Vec::new(), new_folders: HashSet::new() }
    }

    pub(super) fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    /// A file with this content and these attributes. Says whether the content has to be written.
    pub(super) fn file(
        &mut self,
        spot: &PathState,
        source: &Source,
        wanted: &Wanted,
        care: &WriteOptions,
    ) -> Result<bool> {
        self.file_with_times(spot, source, wanted, &Times::default(), care)
    }

    pub(super) fn file_with_times(
        &mut self,
        spot: &PathState,
        source: &Source,
        wanted: &Wanted,
        times: &Times,
        write_options: &WriteOptions,
    ) -> Result<bool> {
        let old = match &spot.node {
            None | Some(FileNode { kind: FileKind::Link(_), .. }) => None,
            Some(_) => Some(spot.file()?),
        };
        if old.is_some_and(|old| old.sha1.as_ref() == Some(&source.content.sha1)) {
            self.attributes([spot], wanted, times)?;
            return Ok(false);
        }
        self.needs_folder(spot)?;
        let base = old.cloned().unwrap_or_else(|| self.survey.default_node(FileKind::File, spot));
        let mut attributes = self.differences(&base, wanted, &Times::default())?;
        let mut diff = diff::of_content(spot.node.as_ref(), source);
        if let Some(old) = old {
            diff = diff::with_attributes(old, &attributes, diff);
        }
        attributes.mode.get_or_insert(base.mode);
        (attributes.accessed, attributes.modified) = (times.accessed.clone(), times.modified.clone());
        let write_options =
            WriteOptions { backup: write_options.backup && spot.node.is_some(), ..write_options.clone() };
        let previous_ownership = old.map(|old| (old.owner.clone(), old.group.clone()));
        self.replace(
            spot,
            FileAction::Write { content: source.content.clone(), attributes, previous_ownership, write_options },
            diff,
        );
        Ok(true)
    }

    /// A folder, and those above it that are missing. Only the new ones get the attributes.
    pub(super) fn folder(&mut self, spot: &PathState, wanted: &Wanted, times: &Times) -> Result<()> {
        match &spot.node {
            Some(node) if node.kind == FileKind::Directory => Ok(()),
            Some(node) => Err(spot.error(&format!("is {}, not a folder", node.kind))),
            None => {
                self.folders_above(spot, wanted)?;
                self.new_folder(&spot.real_path, spot, wanted, times)
            }
        }
    }

    pub(super) fn folders_above(&mut self, spot: &PathState, wanted: &Wanted) -> Result<()> {
        if let Some(first) = spot.missing_directories().next().filter(|_| spot.is_blocked) {
            return Err(spot.error(&format!("cannot be made, because `{}` is not a folder", first.display())));
        }
        spot.missing_directories().try_for_each(|folder| self.new_folder(folder, spot, wanted, &Times::default()))
    }

    fn new_folder(&mut self, path: &Path, spot: &PathState, wanted: &Wanted, times: &Times) -> Result<()> {
        if self.new_folders.insert(path.to_owned()) {
            let attributes = self.differences(&self.survey.default_node(FileKind::Directory, spot), wanted, times)?;
            let (step, undo) = (
                FileStep::new(path, FileAction::MakeDirectory(attributes)),
                FileStep::new(path, FileAction::RemoveDirectory),
            );
            let (mut steps, mut undo) = (vec![step], vec![undo]);
            // A folder and the new ones above it are one change, and so one round trip.
            if let Some(Change { operation: Operation::File(made), undo: Some(Operation::File(unmade)), .. }) =
                self.changes.pop_if(|last| makes_parent(last, path))
            {
                steps.splice(..0, made.steps);
                undo.extend(unmade.steps);
            }
            self.push(path, diff::of_state(None, Some(&FileKind::Directory)), steps, Some(undo));
        }
        Ok(())
    }

    /// A symbolic link with that text, in place of a file, a link or an empty folder. `wanted` is for the link itself.
    pub(super) fn link(&mut self, spot: &PathState, target: &Path, wanted: &Wanted, times: &Times) -> Result<()> {
        let kind = FileKind::Link(target.into());
        let old = spot.node.as_ref().map(|node| &node.kind);
        if old == Some(&kind) {
            return self.attributes([spot], wanted, times);
        }
        self.needs_folder(spot)?;
        let diff = diff::of_state(old, Some(&kind));
        let attributes = self.differences(&self.survey.default_node(kind, spot), wanted, times)?;
        self.replace(spot, FileAction::Link { target: target.into(), attributes }, diff);
        Ok(())
    }

    pub(super) fn hard_link(&mut self, spot: &PathState, original: &PathState) -> Result<()> {
        self.needs_folder(spot)?;
        let mut diff = diff::of_state(spot.node.as_ref().map(|node| &node.kind), None);
        diff.after = format!("(hard link to {})\n", original.real_path.display());
        self.replace(spot, FileAction::HardLink(original.real_path.as_path().into()), diff);
        Ok(())
    }

    /// These attributes on each of the paths that exists, as one change that is named for the first.
    pub(super) fn attributes<'s>(
        &mut self,
        spots: impl IntoIterator<Item = &'s PathState>,
        wanted: &Wanted,
        times: &Times,
    ) -> Result<()> {
        let (mut steps, mut undo, mut diff, mut first) = (Vec::new(), Vec::new(), Diff::default(), None);
        for (spot, node) in spots.into_iter().filter_map(|spot| Some((spot, spot.node.as_ref()?))) {
            let subject = *first.get_or_insert(&spot.real_path);
            let attributes = self.differences(node, wanted, times)?;
            if attributes.is_empty() {
                continue;
            }
            let name =
                if *subject == spot.real_path { String::new() } else { format!("{}\n", spot.real_path.display()) };
            let own = diff::with_attributes(node, &attributes, Diff::default());
            diff.before.extend([name.as_str(), &own.before]);
            diff.after.extend([name, own.after]);
            undo.push(FileStep::new(&spot.real_path, FileAction::SetAttributes(attributes.inverse(node))));
            steps.push(FileStep::new(&spot.real_path, FileAction::SetAttributes(attributes)));
        }
        // The inside comes first, while the folder can still be entered.
        steps.reverse();
        if let Some(subject) = first.filter(|_| !steps.is_empty()) {
            self.push(subject, diff, steps, Some(undo));
        }
        Ok(())
    }

    /// Nothing at the path. `inside` is what a folder there holds.
    pub(super) fn absent(&mut self, spot: &PathState, inside: &[PathState]) {
        let Some(node) = &spot.node else { return };
        let mut diff = diff::of_state(Some(&node.kind), None);
        diff.before.extend(inside.iter().map(|each| format!("{}\n", each.real_path.display())));
        let all = || std::iter::once(spot).chain(inside);
        // A folder gets its mode last, since that may forbid writing in it.
        let closing = all().rev().filter_map(|each| {
            let folder = each.node.as_ref().filter(|node| node.kind == FileKind::Directory)?;
            Some(Some(FileStep::new(&each.real_path, FileAction::SetAttributes(FileAttributes::from_node(folder)))))
        });
        let opening = all().map(|each| match restoring(each)? {
            FileAction::MakeDirectory(_) => {
                let private = FileAttributes { mode: Some(0o700), ..FileAttributes::default() };
                Some(FileStep::new(&each.real_path, FileAction::MakeDirectory(private)))
            }
            action => Some(FileStep::new(&each.real_path, action)),
        });
        let step = FileStep::new(
            &spot.real_path,
            if node.kind == FileKind::Directory { FileAction::RemoveTree } else { FileAction::Remove },
        );
        self.push(&spot.real_path, diff, vec![step], opening.chain(closing).collect());
    }

    /// The plan, whose result also describes what is at `spot` when all is done.
    pub(super) fn describing(mut self, spot: &PathState, mut result: Map) -> Plan<Operation> {
        if let Some(Change { operation: Operation::File(edit), .. }) = self.changes.last_mut() {
            edit.describe = Some(spot.real_path.as_path().into());
        } else if let Some(node) = &spot.node {
            result.overlay(&node.result_fields());
        }
        self.finish(result)
    }

    pub(super) fn finish(self, result: Map) -> Plan<Operation> {
        Plan { result, changes: self.changes }
    }

    /// Whether `wanted` is other than what the file has, or would have if it were made.
    pub(super) fn changes_attributes(&self, spot: &PathState, wanted: &Wanted) -> Result<bool> {
        let node = spot.node.clone().unwrap_or_else(|| self.survey.default_node(FileKind::File, spot));
        Ok(!self.differences(&node, wanted, &Times::default())?.is_empty())
    }

    /// Those of the wanted attributes that the node does not have yet.
    fn differences(&self, node: &FileNode, wanted: &Wanted, times: &Times) -> Result<FileAttributes> {
        let owner = wanted.owner.as_ref().map(|name| self.survey.user(name)).transpose()?;
        let group = wanted.group.as_ref().map(|name| self.survey.group(name)).transpose()?;
        let (owner, group) = (owner.filter(|it| !it.is_same(&node.owner)), group.filter(|it| !it.is_same(&node.group)));
        let mode = wanted.mode.as_ref().filter(|_| !matches!(node.kind, FileKind::Link(_)));
        let mode = mode.map(|mode| mode.applied_to(node.mode, node.kind == FileKind::Directory, self.survey.umask));
        // A change of owner clears the set-id bits.
        let is_cleared = |mode: u32| mode & 0o6000 != 0 && (owner.is_some() || group.is_some());
        Ok(FileAttributes {
            mode: mode.filter(|mode| *mode != node.mode || is_cleared(*mode)),
            accessed: times.accessed.clone().filter(|time| !time.matches(&node.accessed)),
            modified: times.modified.clone().filter(|time| !time.matches(&node.modified)),
            owner,
            group,
        })
    }

    fn needs_folder(&self, spot: &PathState) -> Result<()> {
        match spot.missing_directories().last() {
            Some(folder) if !self.new_folders.contains(folder) && !self.survey.is_check_mode => {
                Err(spot.error(&format!("cannot be made, because the folder `{}` does not exist", folder.display())))
            }
            _ => Ok(()),
        }
    }

    fn replace(&mut self, spot: &PathState, action: FileAction, diff: Diff) {
        let is_folder = spot.node.as_ref().is_some_and(|node| node.kind == FileKind::Directory);
        let steps = |first: FileAction, last| {
            let actions = is_folder.then_some(first).into_iter().chain([last]);
            actions.map(|action| FileStep::new(&spot.real_path, action)).collect()
        };
        let undo = restoring(spot).map(|action| steps(FileAction::Remove, action));
        self.push(&spot.real_path, diff, steps(FileAction::RemoveDirectory, action), undo);
    }

    fn push(&mut self, path: &Path, diff: Diff, steps: Vec<FileStep>, undo: Option<Vec<FileStep>>) {
        let operation = |steps| Operation::File(FileEdit { steps, describe: None });
        self.changes.push(Change {
            subject: Subject { target: self.survey.host.clone(), name: path.display().to_string() },
            effect: Effect::Known(diff),
            operation: operation(steps),
            undo: undo.map(operation),
        });
    }
}

fn makes_parent(change: &Change<Operation>, path: &Path) -> bool {
    let Operation::File(edit) = &change.operation else { return false };
    edit.steps
        .last()
        .is_some_and(|it| matches!(it.action, FileAction::MakeDirectory(_)) && path.parent() == Some(&it.path))
}

/// What puts back that which is at the spot now. `None` for a file that was too large to read, or a device.
fn restoring(spot: &PathState) -> Option<FileAction> {
    let Some(node) = &spot.node else { return Some(FileAction::Remove) };
    let attributes = FileAttributes::from_node(node);
    match &node.kind {
        FileKind::File => Some(FileAction::Write {
            content: node.content()?,
            attributes: FileAttributes { owner: None, group: None, ..attributes },
            previous_ownership: Some((node.owner.clone(), node.group.clone())),
            write_options: WriteOptions::default(),
        }),
        FileKind::Directory => Some(FileAction::MakeDirectory(attributes)),
        FileKind::Link(target) => Some(FileAction::Link { target: target.clone(), attributes }),
        _ => None,
    }
}
