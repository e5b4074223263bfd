//! The one way to say what should be at a path. It works out the changes, their diffs and how each is undone.

mod archive;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::diff;
use super::options::Wanted;
use super::source::Source;
use crate::contract::{Change, Diff, Effect, Plan, Subject};
use crate::modules::host::target::Operation;
use crate::shell::files::{Action, Attributes, Care, Edit, Kind, Node, Spot, Step, Survey, Time};
use crate::value::{Map, Result};

pub(super) struct Draft<'a> {
    survey: &'a Survey,
    changes: Vec<Change<Operation>>,
    new_folders: HashSet<PathBuf>,
}

/// The times of last access and last modification that a path should have.
#[derive(Clone, Default)]
pub(super) struct Times {
    pub accessed: Option<Time>,
    pub modified: Option<Time>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(survey: &'a Survey) -> Self {
        Self { survey, changes: Vec::new(), new_folders: HashSet::new() }
    }

    pub(super) fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    /// A file with this content and these attributes. Says whether the content has to be written.
    pub(super) fn file(&mut self, spot: &Spot, source: &Source, wanted: &Wanted, care: &Care) -> Result<bool> {
        self.file_with_times(spot, source, wanted, &Times::default(), care)
    }

    pub(super) fn file_with_times(
        &mut self,
        spot: &Spot,
        source: &Source,
        wanted: &Wanted,
        times: &Times,
        care: &Care,
    ) -> Result<bool> {
        let old = match &spot.node {
            None | Some(Node { kind: Kind::Link(_), .. }) => None,
            Some(_) => Some(spot.file()?),
        };
        if old.is_some_and(|old| old.sha1.as_ref() == Some(&source.content.sha1)) {
            self.attributes([spot], wanted, times)?;
            return Ok(false);
        }
        self.needs_folder(spot)?;
        let base = old.cloned().unwrap_or_else(|| self.survey.fresh(Kind::File, spot));
        let mut attributes = self.differences(&base, wanted, &Times::default())?;
        let mut diff = diff::of_content(spot.node.as_ref(), source);
        if let Some(old) = old {
            diff = diff::with_attributes(old, &attributes, diff);
        }
        attributes.mode.get_or_insert(base.mode);
        (attributes.accessed, attributes.modified) = (times.accessed.clone(), times.modified.clone());
        let care = Care { backup: care.backup && spot.node.is_some(), ..care.clone() };
        let kept = old.map(|old| (old.owner.clone(), old.group.clone()));
        self.replace(spot, Action::Write { content: source.content.clone(), attributes, kept, care }, diff);
        Ok(true)
    }

    /// A folder, and those above it that are missing. Only the new ones get the attributes.
    pub(super) fn folder(&mut self, spot: &Spot, wanted: &Wanted, times: &Times) -> Result<()> {
        match &spot.node {
            Some(node) if node.kind == Kind::Folder => Ok(()),
            Some(node) => Err(spot.fault(&format!("is {}, not a folder", node.kind))),
            None => {
                self.folders_above(spot, wanted)?;
                self.new_folder(&spot.location, spot, wanted, times)
            }
        }
    }

    pub(super) fn folders_above(&mut self, spot: &Spot, wanted: &Wanted) -> Result<()> {
        if let Some(first) = spot.missing_folders().next().filter(|_| spot.is_blocked) {
            return Err(spot.fault(&format!("cannot be made, because `{}` is not a folder", first.display())));
        }
        spot.missing_folders().try_for_each(|folder| self.new_folder(folder, spot, wanted, &Times::default()))
    }

    fn new_folder(&mut self, path: &Path, spot: &Spot, wanted: &Wanted, times: &Times) -> Result<()> {
        if self.new_folders.insert(path.to_owned()) {
            let attributes = self.differences(&self.survey.fresh(Kind::Folder, spot), wanted, times)?;
            let (step, undo) = (Step::new(path, Action::MakeFolder(attributes)), Step::new(path, Action::RemoveFolder));
            let (mut steps, mut undo) = (vec![step], vec![undo]);
            // A folder and the new ones above it are one change, and so one round trip.
            if let Some(Change { operation: Operation::File(made), undo: Some(Operation::File(unmade)), .. }) =
                self.changes.pop_if(|last| makes_parent(last, path))
            {
                steps.splice(..0, made.steps);
                undo.extend(unmade.steps);
            }
            self.push(path, diff::of_state(None, Some(&Kind::Folder)), steps, Some(undo));
        }
        Ok(())
    }

    /// A symbolic link with that text, in place of a file, a link or an empty folder. `wanted` is for the link itself.
    pub(super) fn link(&mut self, spot: &Spot, target: &Path, wanted: &Wanted, times: &Times) -> Result<()> {
        let kind = Kind::Link(target.into());
        let old = spot.node.as_ref().map(|node| &node.kind);
        if old == Some(&kind) {
            return self.attributes([spot], wanted, times);
        }
        self.needs_folder(spot)?;
        let diff = diff::of_state(old, Some(&kind));
        let attributes = self.differences(&self.survey.fresh(kind, spot), wanted, times)?;
        self.replace(spot, Action::Link { target: target.into(), attributes }, diff);
        Ok(())
    }

    pub(super) fn hard_link(&mut self, spot: &Spot, original: &Spot) -> Result<()> {
        self.needs_folder(spot)?;
        let mut diff = diff::of_state(spot.node.as_ref().map(|node| &node.kind), None);
        diff.after = format!("(hard link to {})\n", original.location.display());
        self.replace(spot, Action::HardLink(original.location.as_path().into()), diff);
        Ok(())
    }

    /// These attributes on each of the paths that exists, as one change that is named for the first.
    pub(super) fn attributes<'s>(
        &mut self,
        spots: impl IntoIterator<Item = &'s Spot>,
        wanted: &Wanted,
        times: &Times,
    ) -> Result<()> {
        let (mut steps, mut undo, mut diff, mut first) = (Vec::new(), Vec::new(), Diff::default(), None);
        for (spot, node) in spots.into_iter().filter_map(|spot| Some((spot, spot.node.as_ref()?))) {
            let subject = *first.get_or_insert(&spot.location);
            let attributes = self.differences(node, wanted, times)?;
            if attributes.is_empty() {
                continue;
            }
            let name = if *subject == spot.location { String::new() } else { format!("{}\n", spot.location.display()) };
            let own = diff::with_attributes(node, &attributes, Diff::default());
            diff.before.extend([name.as_str(), &own.before]);
            diff.after.extend([name, own.after]);
            undo.push(Step::new(&spot.location, Action::Set(attributes.taken_back(node))));
            steps.push(Step::new(&spot.location, Action::Set(attributes)));
        }
        // The inside comes first, while the folder can still be entered.
        steps.reverse();
        if let Some(subject) = first.filter(|_| !steps.is_empty()) {
            self.push(subject, diff, steps, Some(undo));
        }
        Ok(())
    }

    /// Nothing at the path. `inside` is what a folder there holds.
    pub(super) fn absent(&mut self, spot: &Spot, inside: &[Spot]) {
        let Some(node) = &spot.node else { return };
        let mut diff = diff::of_state(Some(&node.kind), None);
        diff.before.extend(inside.iter().map(|each| format!("{}\n", each.location.display())));
        let all = || std::iter::once(spot).chain(inside);
        // A folder gets its mode last, since that may forbid writing in it.
        let closing = all().rev().filter_map(|each| {
            let folder = each.node.as_ref().filter(|node| node.kind == Kind::Folder)?;
            Some(Some(Step::new(&each.location, Action::Set(Attributes::of(folder)))))
        });
        let opening = all().map(|each| match restoring(each)? {
            Action::MakeFolder(_) => {
                let private = Attributes { mode: Some(0o700), ..Attributes::default() };
                Some(Step::new(&each.location, Action::MakeFolder(private)))
            }
            action => Some(Step::new(&each.location, action)),
        });
        let step =
            Step::new(&spot.location, if node.kind == Kind::Folder { Action::RemoveTree } else { Action::Remove });
        self.push(&spot.location, diff, vec![step], opening.chain(closing).collect());
    }

    /// The plan, whose result also describes what is at `spot` when all is done.
    pub(super) fn describing(mut self, spot: &Spot, mut result: Map) -> Plan<Operation> {
        if let Some(Change { operation: Operation::File(edit), .. }) = self.changes.last_mut() {
            edit.describe = Some(spot.location.as_path().into());
        } else if let Some(node) = &spot.node {
            result.overlay(&node.fields());
        }
        self.finish(result)
    }

    pub(super) fn finish(self, result: Map) -> Plan<Operation> {
        Plan { result, changes: self.changes }
    }

    /// Whether `wanted` is other than what the file has, or would have if it were made.
    pub(super) fn changes_attributes(&self, spot: &Spot, wanted: &Wanted) -> Result<bool> {
        let node = spot.node.clone().unwrap_or_else(|| self.survey.fresh(Kind::File, spot));
        Ok(!self.differences(&node, wanted, &Times::default())?.is_empty())
    }

    /// Those of the wanted attributes that the node does not have yet.
    fn differences(&self, node: &Node, wanted: &Wanted, times: &Times) -> Result<Attributes> {
        let owner = wanted.owner.as_ref().map(|name| self.survey.user(name)).transpose()?;
        let group = wanted.group.as_ref().map(|name| self.survey.group(name)).transpose()?;
        let (owner, group) = (owner.filter(|it| !it.is(&node.owner)), group.filter(|it| !it.is(&node.group)));
        let mode = wanted.mode.as_ref().filter(|_| !matches!(node.kind, Kind::Link(_)));
        let mode = mode.map(|mode| mode.applied_to(node.mode, node.kind == Kind::Folder, self.survey.umask));
        // A change of owner clears the set-id bits.
        let is_cleared = |mode: u32| mode & 0o6000 != 0 && (owner.is_some() || group.is_some());
        Ok(Attributes {
            mode: mode.filter(|mode| *mode != node.mode || is_cleared(*mode)),
            accessed: times.accessed.clone().filter(|time| !time.is(&node.accessed)),
            modified: times.modified.clone().filter(|time| !time.is(&node.modified)),
            owner,
            group,
        })
    }

    fn needs_folder(&self, spot: &Spot) -> Result<()> {
        match spot.missing_folders().last() {
            Some(folder) if !self.new_folders.contains(folder) && !self.survey.is_rehearsal => {
                Err(spot.fault(&format!("cannot be made, because the folder `{}` does not exist", folder.display())))
            }
            _ => Ok(()),
        }
    }

    fn replace(&mut self, spot: &Spot, action: Action, diff: Diff) {
        let is_folder = spot.node.as_ref().is_some_and(|node| node.kind == Kind::Folder);
        let steps = |first: Action, last| {
            let actions = is_folder.then_some(first).into_iter().chain([last]);
            actions.map(|action| Step::new(&spot.location, action)).collect()
        };
        let undo = restoring(spot).map(|action| steps(Action::Remove, action));
        self.push(&spot.location, diff, steps(Action::RemoveFolder, action), undo);
    }

    fn push(&mut self, path: &Path, diff: Diff, steps: Vec<Step>, undo: Option<Vec<Step>>) {
        let operation = |steps| Operation::File(Edit { steps, describe: None });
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
    edit.steps.last().is_some_and(|it| matches!(it.action, Action::MakeFolder(_)) && path.parent() == Some(&it.path))
}

/// What puts back that which is at the spot now. `None` for a file that was too large to read, or a device.
fn restoring(spot: &Spot) -> Option<Action> {
    let Some(node) = &spot.node else { return Some(Action::Remove) };
    let attributes = Attributes::of(node);
    match &node.kind {
        Kind::File => Some(Action::Write {
            content: node.content()?,
            attributes: Attributes { owner: None, group: None, ..attributes },
            kept: Some((node.owner.clone(), node.group.clone())),
            care: Care::default(),
        }),
        Kind::Folder => Some(Action::MakeFolder(attributes)),
        Kind::Link(target) => Some(Action::Link { target: target.clone(), attributes }),
        _ => None,
    }
}
