//! Turns the desired state of paths into changes, each with its diff and its undo. All file modules plan this way.

mod archive;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::diff;
use super::options::DesiredAttributes;
use super::source::FileSource;
use crate::contract::{Change, Diff, Effect, Plan, Subject};
use crate::modules::host::target::HostOperation;
use crate::shell::files::{
    DesiredTime, FileAction, FileAttributes, FileEdit, FileKind, FileNode, FileStep, FileUndo, ObservedPath, PathState,
    PriorPath, StatResults, WriteOptions,
};
use crate::value::{Error, Map, Result, Value};

/// The bits of a mode that let someone other than the owner read a file.
const READABLE_BY_OTHERS: u32 = 0o044;

/// Collects the changes that take paths from their observed state to the state that a module asks for.
pub(super) struct FilePlanner<'a> {
    stats: &'a StatResults,
    changes: Vec<Change<HostOperation>>,
    /// The directories that the changes so far create.
    new_directories: HashSet<PathBuf>,
}

/// The times of last access and last modification that a path should have.
#[derive(Clone, Default)]
pub(super) struct DesiredTimes {
    pub accessed: Option<DesiredTime>,
    pub modified: Option<DesiredTime>,
}

impl<'a> FilePlanner<'a> {
    pub(super) fn new(stats: &'a StatResults) -> Self {
        Self { stats, changes: Vec::new(), new_directories: HashSet::new() }
    }

    pub(super) fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    /// Ensures a file with this content and these attributes. Returns whether the content has to be written.
    pub(super) fn ensure_file(
        &mut self,
        path_state: &PathState,
        source: &FileSource,
        desired: &DesiredAttributes,
        write_options: &WriteOptions,
    ) -> Result<bool> {
        self.ensure_file_with_times(path_state, source, desired, &DesiredTimes::default(), write_options)
    }

    pub(super) fn ensure_file_with_times(
        &mut self,
        path_state: &PathState,
        source: &FileSource,
        desired: &DesiredAttributes,
        times: &DesiredTimes,
        write_options: &WriteOptions,
    ) -> Result<bool> {
        let old = match &path_state.node {
            None | Some(FileNode { kind: FileKind::Link(_), .. }) => None,
            Some(_) => Some(path_state.file()?),
        };
        if old.is_some_and(|old| old.sha1.as_ref() == Some(&source.content.sha1)) {
            self.ensure_attributes([path_state], desired, times)?;
            return Ok(false);
        }
        self.require_parent(path_state)?;
        let base = old.cloned().unwrap_or_else(|| self.stats.default_node(FileKind::File, path_state));
        let mut attributes = self.attribute_changes(&base, desired, &DesiredTimes::default())?;
        let diff = diff::of_content(path_state.node.as_ref(), source);
        let is_private = [base.mode].into_iter().chain(attributes.mode).any(|mode| mode & READABLE_BY_OTHERS == 0);
        let texts = [&diff.before, &diff.after].map(Value::from);
        let diff = if is_private { diff.without_unchanged_lines() } else { diff };
        let diff = match old {
            Some(old) => diff::with_attributes(old, &attributes, diff),
            None => diff::with_new_attributes(&self.requested_attributes(&base, desired)?, diff),
        };
        attributes.mode.get_or_insert(base.mode);
        attributes.accessed = times.accessed.clone();
        attributes.modified = times.modified.clone();
        let care = WriteOptions {
            backup: write_options.backup && path_state.node.is_some(),
            may_write_in_place: self.may_write_in_place(write_options)?,
            ..write_options.clone()
        };
        let previous_ownership = old.map(|old| (old.owner.clone(), old.group.clone()));
        self.replace(
            path_state,
            FileAction::Write { content: source.content.clone(), attributes, previous_ownership, write_options: care },
            diff,
        );
        if let Some(Change { operation: HostOperation::File(edit), .. }) = self.changes.last_mut() {
            edit.texts = Some(if is_private { texts.map(Value::into_secret) } else { texts });
        }
        self.require_unchanged(path_state);
        Ok(true)
    }

    fn may_write_in_place(&self, write_options: &WriteOptions) -> Result<bool> {
        let setting = &self.stats.unsafe_writes;
        if !write_options.follows_environment || setting.is_empty() {
            return Ok(write_options.may_write_in_place);
        }
        let invalid = || Error::new(format!("`ANSIBLE_UNSAFE_WRITES` on the host must be a boolean, not `{setting}`"));
        Value::from(setting).to_boolean().ok_or_else(invalid)
    }

    /// Makes the last change depend on the path still being as it was observed.
    fn require_unchanged(&mut self, path_state: &PathState) {
        if let Some(Change { operation: HostOperation::File(edit), .. }) = self.changes.last_mut() {
            edit.observed = Some(ObservedPath(path_state.node.clone().map(Box::new)));
        }
    }

    /// Ensures a directory and its missing parents. Only the directories that are created get the attributes.
    pub(super) fn ensure_directory(
        &mut self,
        path_state: &PathState,
        desired: &DesiredAttributes,
        times: &DesiredTimes,
    ) -> Result<()> {
        match &path_state.node {
            Some(node) if node.kind == FileKind::Directory => Ok(()),
            Some(node) => Err(path_state
                .error(&format!("already exists as a {}, not a directory", node.kind.state()))
                .field("state", node.kind.state())),
            None => {
                self.ensure_parents(path_state, desired)?;
                self.create_directory(&path_state.real_path, path_state, desired, times)
            }
        }
    }

    pub(super) fn ensure_parents(&mut self, path_state: &PathState, desired: &DesiredAttributes) -> Result<()> {
        if let Some(first) = path_state.missing_directories().next().filter(|_| path_state.is_blocked) {
            return Err(path_state.error(&format!("cannot be made, because `{}` is not a directory", first.display())));
        }
        path_state
            .missing_directories()
            .try_for_each(|directory| self.create_directory(directory, path_state, desired, &DesiredTimes::default()))
    }

    fn create_directory(
        &mut self,
        path: &Path,
        path_state: &PathState,
        desired: &DesiredAttributes,
        times: &DesiredTimes,
    ) -> Result<()> {
        if self.new_directories.insert(path.to_owned()) {
            let base = self.stats.default_node(FileKind::Directory, path_state);
            let attributes = self.attribute_changes(&base, desired, times)?;
            let mut steps = vec![FileStep::new(path, FileAction::MakeDirectory(attributes))];
            let mut before = vec![PriorPath::absent(path.into())];
            // A directory and its new parents are merged into one change, so that they take one round trip.
            if let Some(Change { operation: HostOperation::File(parent_edit), .. }) =
                self.changes.pop_if(|last| creates_parent_of(last, path))
            {
                steps.splice(..0, parent_edit.steps);
                before.splice(..0, parent_edit.before);
            }
            let diff = diff::of_state(None, Some(&FileKind::Directory));
            let diff = diff::with_new_attributes(&self.requested_attributes(&base, desired)?, diff);
            self.push_change(path, diff, before, steps, &[]);
        }
        Ok(())
    }

    /// Ensures a symbolic link to `target`, which replaces a file, a link or an empty directory. The attributes are
    /// those of the link itself.
    pub(super) fn ensure_symlink(
        &mut self,
        path_state: &PathState,
        target: &Path,
        desired: &DesiredAttributes,
        times: &DesiredTimes,
    ) -> Result<()> {
        let kind = FileKind::Link(target.into());
        let old = path_state.node.as_ref().map(|node| &node.kind);
        if old == Some(&kind) {
            return self.ensure_attributes([path_state], desired, times);
        }
        self.require_parent(path_state)?;
        let base = self.stats.default_node(kind.clone(), path_state);
        let diff =
            diff::with_new_attributes(&self.requested_attributes(&base, desired)?, diff::of_state(old, Some(&kind)));
        let attributes = self.attribute_changes(&base, desired, times)?;
        self.replace(path_state, FileAction::Link { target: target.into(), attributes }, diff);
        Ok(())
    }

    pub(super) fn create_hard_link(&mut self, path_state: &PathState, original: &PathState) -> Result<()> {
        self.require_parent(path_state)?;
        let mut diff = diff::of_state(path_state.node.as_ref().map(|node| &node.kind), None);
        diff.after = format!("(hard link to {})\n", original.real_path.display());
        self.replace(path_state, FileAction::HardLink(original.real_path.as_path().into()), diff);
        if let Some(Change { operation: HostOperation::File(edit), .. }) = self.changes.last_mut() {
            edit.before.push(PriorPath::of(original, self.stats));
        }
        Ok(())
    }

    /// Ensures these attributes on each of the paths that exists. This is one change, whose subject is the first path.
    pub(super) fn ensure_attributes<'s>(
        &mut self,
        path_states: impl IntoIterator<Item = &'s PathState>,
        desired: &DesiredAttributes,
        times: &DesiredTimes,
    ) -> Result<()> {
        let mut steps = Vec::new();
        let mut changed = Vec::new();
        let mut before = Vec::new();
        let mut diff = Diff::default();
        let mut first = None;
        for (path_state, node) in
            path_states.into_iter().filter_map(|path_state| Some((path_state, path_state.node.as_ref()?)))
        {
            let subject = *first.get_or_insert(&path_state.real_path);
            let attributes = self.attribute_changes(node, desired, times)?;
            if attributes.is_empty() {
                continue;
            }
            let name = if *subject == path_state.real_path {
                String::new()
            } else {
                format!("{}\n", path_state.real_path.display())
            };
            let path_diff = diff::with_attributes(node, &attributes, Diff::default());
            diff.before.extend([name.as_str(), &path_diff.before]);
            diff.after.extend([name, path_diff.after]);
            // A log that each run touches grows all the time, and its new times have nothing to do with its content.
            let sets_only_times = FileAttributes { accessed: None, modified: None, ..attributes.clone() }.is_empty();
            let prior = PriorPath::of(path_state, self.stats);
            before.push(if sets_only_times { prior.without_content() } else { prior });
            changed.push(path_state);
            steps.push(FileStep::new(&path_state.real_path, FileAction::SetAttributes(attributes)));
        }
        // A directory's contents are changed first, while the directory can still be entered.
        steps.reverse();
        if let Some(subject) = first.filter(|_| !steps.is_empty()) {
            self.push_change(subject, diff, before, steps, &changed);
        }
        Ok(())
    }

    /// Ensures that nothing is at the path. If a directory is there, `inside` lists its contents.
    pub(super) fn ensure_absent(&mut self, path_state: &PathState, inside: &[PathState]) {
        let Some(node) = &path_state.node else { return };
        let mut diff = diff::of_state(Some(&node.kind), None);
        diff.before.extend(inside.iter().map(|item| format!("{}\n", item.real_path.display())));
        let all: Vec<_> = std::iter::once(path_state).chain(inside).collect();
        let step = FileStep::new(
            &path_state.real_path,
            if node.kind == FileKind::Directory { FileAction::RemoveTree } else { FileAction::Remove },
        );
        let before = all.iter().map(|item| PriorPath::of(item, self.stats)).collect();
        self.push_change(&path_state.real_path, diff, before, vec![step], &all);
        // A module that has read a file removes it because of what it holds, such as nothing but the task's line.
        if node.bytes.is_some() {
            self.require_unchanged(path_state);
        }
    }

    /// Returns the plan. The task's result also gets the attributes that the path has after all changes.
    pub(super) fn finish_describing(mut self, path_state: &PathState, mut result: Map) -> Plan<HostOperation> {
        if let Some(Change { operation: HostOperation::File(edit), .. }) = self.changes.last_mut() {
            edit.describe = Some(path_state.real_path.as_path().into());
        } else if let Some(node) = &path_state.node {
            result.overlay(&node.result_fields());
        }
        self.finish(result)
    }

    pub(super) fn finish(self, result: Map) -> Plan<HostOperation> {
        Plan { result, changes: self.changes }
    }

    /// Whether the desired attributes differ from those that the file has, or would have if it were created.
    pub(super) fn changes_attributes(&self, path_state: &PathState, desired: &DesiredAttributes) -> Result<bool> {
        let node = path_state.node.clone().unwrap_or_else(|| self.stats.default_node(FileKind::File, path_state));
        Ok(!self.attribute_changes(&node, desired, &DesiredTimes::default())?.is_empty())
    }

    /// The mode, the ownership and the label that the task sets on the node, whether or not it has them already.
    fn requested_attributes(&self, node: &FileNode, desired: &DesiredAttributes) -> Result<FileAttributes> {
        let mode = desired.mode.as_ref().filter(|_| !matches!(node.kind, FileKind::Link(_)));
        Ok(FileAttributes {
            mode: mode.map(|mode| mode.apply(node.mode, node.kind == FileKind::Directory, self.stats.umask)),
            owner: desired.owner.as_ref().map(|name| self.stats.user(name)).transpose()?,
            group: desired.group.as_ref().map(|name| self.stats.group(name)).transpose()?,
            label: Some(&desired.label).filter(|_| self.stats.has_labels()).cloned().unwrap_or_default(),
            ..FileAttributes::default()
        })
    }

    /// The desired attributes that the node does not have yet.
    fn attribute_changes(
        &self,
        node: &FileNode,
        desired: &DesiredAttributes,
        times: &DesiredTimes,
    ) -> Result<FileAttributes> {
        let FileAttributes { mode, owner, group, label, .. } = self.requested_attributes(node, desired)?;
        let (owner, group) =
            (owner.filter(|owner| !owner.is_same(&node.owner)), group.filter(|group| !group.is_same(&node.group)));
        // A change of owner clears the set-id bits.
        let is_cleared = |mode: u32| mode & 0o6000 != 0 && (owner.is_some() || group.is_some());
        Ok(FileAttributes {
            mode: mode.filter(|mode| *mode != node.mode || is_cleared(*mode)),
            accessed: times.accessed.clone().filter(|time| !time.matches(&node.accessed)),
            modified: times.modified.clone().filter(|time| !time.matches(&node.modified)),
            owner,
            group,
            label: label.missing_from(&node.label),
        })
    }

    /// Fails if the parent directory neither exists nor is planned. Check mode allows that, because an earlier task may
    /// create the directory.
    fn require_parent(&self, path_state: &PathState) -> Result<()> {
        match path_state.missing_directories().last() {
            Some(directory) if !self.new_directories.contains(directory) && !self.stats.is_check_mode => {
                Err(path_state
                    .error(&format!("cannot be made: Destination directory {} does not exist", directory.display())))
            }
            _ => Ok(()),
        }
    }

    fn replace(&mut self, path_state: &PathState, action: FileAction, diff: Diff) {
        let actions = path_state.is_directory().then_some(FileAction::RemoveDirectory).into_iter().chain([action]);
        let steps = actions.map(|action| FileStep::new(&path_state.real_path, action)).collect();
        let before = vec![PriorPath::of(path_state, self.stats)];
        self.push_change(&path_state.real_path, diff, before, steps, &[path_state]);
    }

    /// `earlier` is the observed state of the paths that the steps change. The undo is made from it.
    fn push_change(
        &mut self,
        path: &Path,
        diff: Diff,
        before: Vec<PriorPath>,
        steps: Vec<FileStep>,
        earlier: &[&PathState],
    ) {
        let undo = FileUndo::new(&steps, earlier, self.stats);
        self.changes.push(Change {
            subject: Subject { target: self.stats.host.clone(), name: path.display().to_string() },
            effect: Effect::Known(diff),
            operation: HostOperation::File(FileEdit { before, ..steps.into() }),
            undo: (!undo.is_empty()).then_some(HostOperation::Restore(undo)),
        });
    }
}

fn creates_parent_of(change: &Change<HostOperation>, path: &Path) -> bool {
    let HostOperation::File(edit) = &change.operation else { return false };
    edit.steps
        .last()
        .is_some_and(|step| matches!(step.action, FileAction::MakeDirectory(_)) && path.parent() == Some(&step.path))
}
