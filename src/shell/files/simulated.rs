//! Check mode's view of a host's files: the changes that would have been made, overlaid on the real files.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::probe::{self, MAX_LINK_HOPS};
use super::{
    Archive, ContentSource, FileAction, FileAttributes, FileContent, FileKind, FileNode, FileStep, HostFiles,
    PathState, StatEntry, StatRequest, UnpackedMember,
};
use crate::shell::Shell;
use crate::value::Result;

/// The changes to one host's files that check mode has simulated so far.
#[derive(Default)]
pub(crate) struct SimulatedFiles(Mutex<SimulatedChanges>);

impl Clone for SimulatedFiles {
    fn clone(&self) -> Self {
        Self(Mutex::new(self.0.lock().clone()))
    }
}

#[derive(Clone, Default)]
struct SimulatedChanges {
    by_path: BTreeMap<PathBuf, SimulatedPath>,
    /// The made-up inode number that was given to the latest new file.
    last_inode: u64,
    /// The archives that would have been unpacked, each with its destination directory.
    archives: Vec<(PathBuf, Archive)>,
}

#[derive(Clone)]
enum SimulatedPath {
    /// The node, or its absence, hides whatever the host has at or under the path. The second field is the source of a
    /// file's content.
    Replaced(Option<Box<FileNode>>, Option<ContentSource>),
    /// The host's own node, with these attributes set on it in order.
    AttributesSet(Vec<FileAttributes>),
}

impl SimulatedFiles {
    /// Adds the effect of one step.
    pub(super) async fn record(&self, files: &HostFiles<'_>, step: &FileStep) -> Result<()> {
        let (kind, attributes, content) = match &step.action {
            FileAction::SetAttributes(attributes) => {
                self.0.lock().set_attributes(&step.path, attributes);
                return Ok(());
            }
            FileAction::Remove | FileAction::RemoveDirectory | FileAction::RemoveTree => {
                self.0.lock().replace(&step.path, None, None);
                return Ok(());
            }
            FileAction::HardLink(original) => {
                let results = files.stat(&[StatRequest::literal(original).with_sha1()], None, None).await?;
                let mut changes = self.0.lock();
                let data = changes.content_source(original).unwrap_or(ContentSource::Host(original.clone()));
                let node =
                    results.entries[0].resolved().node.clone().map(|node| FileNode { links: node.links + 1, ..node });
                changes.replace(&step.path, node, Some(data));
                return Ok(());
            }
            FileAction::Unpack { archive, members, .. } => {
                let results = files.stat(&[StatRequest::literal(&step.path)], None, None).await?;
                let mut changes = self.0.lock();
                changes.archives.push((step.path.to_path_buf(), archive.clone()));
                for UnpackedMember { real_path, kind, mode, size, sha1 } in members.iter().cloned() {
                    changes.last_inode += 1;
                    let default_node = results.default_node(kind, results.entries[0].unresolved());
                    let node = FileNode { mode, size, sha1, inode: changes.last_inode, ..default_node };
                    changes.replace(&real_path, Some(node), None);
                }
                return Ok(());
            }
            FileAction::Write { content, attributes, .. } => (FileKind::File, attributes, Some(content)),
            FileAction::Link { target, attributes } => (FileKind::Link(target.clone()), attributes, None),
            FileAction::MakeDirectory(attributes) => (FileKind::Directory, attributes, None),
        };
        let results = files.stat(&[StatRequest::literal(&step.path).no_follow().with_label()], None, None).await?;
        let old = results.entries[0].unresolved();
        let mut node = results.default_node(kind, old);
        if let FileAction::Write { previous_ownership: Some((owner, group)), .. } = &step.action {
            node.owner = owner.clone();
            node.group = group.clone();
            node.label = old.node.as_ref().map(|old| old.label.clone()).unwrap_or_default();
        }
        attributes.apply_to(&mut node);
        if let Some(content) = content {
            node.size = content.size;
            node.sha1 = Some(content.sha1.clone());
        }
        let mut changes = self.0.lock();
        changes.last_inode += 1;
        node.inode = changes.last_inode;
        let data = content.map(|content| match &content.data {
            ContentSource::Host(source) if let Some(data) = changes.content_source(source) => data,
            data => data.clone(),
        });
        changes.replace(&step.path, Some(node), data);
        Ok(())
    }

    /// Whether what is at the path comes from a simulated change, wholly or in its attributes.
    pub(crate) fn has_changed(&self, real_path: &Path) -> bool {
        let changes = self.0.lock();
        changes.by_path.contains_key(real_path) || changes.replacement(real_path).is_some()
    }

    pub(super) fn content_source(&self, real_path: &Path) -> Option<ContentSource> {
        self.0.lock().content_source(real_path)
    }

    pub(super) fn overlay_path(&self, state: &mut PathState) {
        self.0.lock().overlay_path(state);
    }

    /// Changes `entry` to what it would be after the simulated changes. Following links costs extra round trips only
    /// where a link is simulated.
    pub(super) async fn overlay_entry(
        &self,
        shell: &Shell,
        request: &StatRequest,
        entry: &mut StatEntry,
    ) -> Result<()> {
        let stat_real = async |path: PathBuf| -> Result<StatEntry> {
            let request = StatRequest {
                unexpanded_prefix: String::new(),
                literal_suffix: path,
                is_in_home: false,
                ignores_denied: true,
                ..request.clone()
            };
            Ok(probe::stat(shell, &[request], None, None).await?.entries.remove(0))
        };
        let mut real = entry.clone();
        let mut chain = Vec::new();
        for _ in 0..MAX_LINK_HOPS {
            let redirected = self.0.lock().resolve_simulated_link(&real.unresolved.real_path);
            if let Some(path) = redirected {
                real = stat_real(path).await?;
                continue;
            }
            let mut state = real.unresolved.clone();
            self.0.lock().overlay_path(&mut state);
            let target = state.link_target().filter(|_| !request.stops_at_link).map(Path::to_owned);
            match &target {
                Some(target) if real.unresolved.link_target() == Some(target) && !real.link_hops.is_empty() => {
                    real.unresolved = real.link_hops.remove(0);
                }
                Some(target) => real = stat_real(state.real_path.with_file_name(target)).await?,
                None => {}
            }
            chain.push(state);
            if target.is_none() {
                break;
            }
        }
        let mut chain = chain.into_iter();
        let Some(start) = chain.next() else { return Ok(()) };
        *entry = StatEntry {
            unresolved: PathState { path: entry.unresolved.path.clone(), ..start },
            link_hops: chain.collect(),
            descendants: Vec::new(),
            unreadable: real.unreadable,
        };
        if request.depth > 0 && entry.resolved().is_directory() {
            entry.descendants =
                self.0.lock().overlay_listing(&entry.resolved().real_path, request.depth, real.descendants);
        }
        for state in [&mut entry.unresolved].into_iter().chain(&mut entry.link_hops).chain(&mut entry.descendants) {
            self.fill_content(shell, request, state).await?;
        }
        self.fill_content_from_archive(shell, request, entry.link_hops.last_mut().unwrap_or(&mut entry.unresolved))
            .await
    }

    /// Fills in the content of a file that a simulated unpacking created. This needs the archive to be unpacked again.
    async fn fill_content_from_archive(
        &self,
        shell: &Shell,
        request: &StatRequest,
        state: &mut PathState,
    ) -> Result<()> {
        let is_wanted = |node: &&mut FileNode| {
            let is_unread = node.bytes.is_none() && node.sha1.as_ref().is_some_and(|sha1| *sha1 != request.known_sha1);
            is_unread && request.read_limit.is_some_and(|limit| node.size <= limit)
        };
        let Some(node) = state.node.as_mut().filter(is_wanted) else { return Ok(()) };
        let archives = self.0.lock().archives.clone();
        for (dest, archive) in archives.iter().rev() {
            let Ok(name) = state.real_path.strip_prefix(dest) else { continue };
            let content = FileContent::from(archive.read_member(shell, dest, name).await?);
            if node.sha1.as_ref() == Some(&content.sha1) {
                node.bytes = content.bytes().map(Into::into);
                break;
            }
        }
        Ok(())
    }

    /// Fills in the content of a simulated file, if the request asks for it.
    async fn fill_content(&self, shell: &Shell, request: &StatRequest, state: &mut PathState) -> Result<()> {
        let (Some(node), Some(limit)) = (&mut state.node, request.read_limit) else { return Ok(()) };
        let data = self.0.lock().content_source(&state.real_path).filter(|_| node.size <= limit);
        match data {
            Some(ContentSource::Bytes(bytes)) => node.bytes = Some(bytes),
            Some(ContentSource::Controller(path)) => node.bytes = tokio::fs::read(&*path).await.ok().map(Into::into),
            Some(ContentSource::Host(path)) => {
                let results =
                    probe::stat(shell, &[StatRequest::literal(&path).with_content(limit)], None, None).await?;
                node.bytes = results.entries[0].resolved().node.as_ref().and_then(|source| source.bytes.clone());
            }
            None => {}
        }
        Ok(())
    }
}

impl SimulatedChanges {
    fn replace(&mut self, real_path: &Path, node: Option<FileNode>, data: Option<ContentSource>) {
        let under: Vec<_> = self.descendants(real_path).map(|(path, _)| path.clone()).collect();
        for path in &under {
            drop(self.by_path.remove(path));
        }
        self.by_path.insert(real_path.into(), SimulatedPath::Replaced(node.map(Box::new), data));
    }

    fn set_attributes(&mut self, real_path: &Path, attributes: &FileAttributes) {
        match self.by_path.entry(real_path.into()).or_insert(SimulatedPath::AttributesSet(Vec::new())) {
            SimulatedPath::Replaced(Some(node), _) => attributes.apply_to(node),
            SimulatedPath::Replaced(None, _) => {}
            SimulatedPath::AttributesSet(all) => all.push(attributes.clone()),
        }
    }

    fn descendants<'a>(&'a self, directory: &'a Path) -> impl Iterator<Item = (&'a PathBuf, &'a SimulatedPath)> {
        let later = self.by_path.range::<Path, _>((Bound::Excluded(directory), Bound::Unbounded));
        later.take_while(move |(path, _)| path.starts_with(directory))
    }

    fn content_source(&self, real_path: &Path) -> Option<ContentSource> {
        if let SimulatedPath::Replaced(_, data) = self.by_path.get(real_path)? { data.clone() } else { None }
    }

    /// The simulated node at the path, if the path or a directory above it is replaced. `Some(None)` means that nothing
    /// would be there, and `None` that the host's own node applies.
    fn replacement(&self, real_path: &Path) -> Option<Option<&FileNode>> {
        real_path.ancestors().find_map(|path| match self.by_path.get(path)? {
            SimulatedPath::Replaced(node, _) => Some(node.as_deref().filter(|_| path == real_path)),
            SimulatedPath::AttributesSet(_) => None,
        })
    }

    /// The path that `real_path` resolves to, if a directory above it is a simulated link.
    fn resolve_simulated_link(&self, real_path: &Path) -> Option<PathBuf> {
        real_path.ancestors().skip(1).find_map(|directory| match &self.replacement(directory)??.kind {
            FileKind::Link(target) => {
                Some(directory.with_file_name(&**target).join(real_path.strip_prefix(directory).ok()?))
            }
            _ => None,
        })
    }

    fn overlay_path(&self, state: &mut PathState) {
        if let Some(node) = self.replacement(&state.real_path) {
            state.node = node.cloned();
        } else if let (Some(SimulatedPath::AttributesSet(all)), Some(node)) =
            (self.by_path.get(&state.real_path), &mut state.node)
        {
            for attributes in all {
                attributes.apply_to(node);
            }
        }
        let mut is_blocked = state.is_blocked;
        for directory in state.real_path.ancestors().skip(1) {
            match self.replacement(directory) {
                Some(Some(node)) if node.kind == FileKind::Directory => {
                    state.inherited_group = (node.mode & 0o2000 != 0).then(|| node.group.clone());
                    is_blocked &= state.real_path.ancestors().skip(1).any(|above| {
                        above.parent() == Some(directory) && matches!(self.replacement(above), Some(Some(_)))
                    });
                }
                Some(node) => {
                    is_blocked = node.is_some();
                    continue;
                }
                None if state.existing_ancestor.starts_with(directory) => {}
                None => continue,
            }
            state.existing_ancestor = directory.to_owned();
            state.is_blocked = is_blocked;
            return;
        }
    }

    /// Merges the simulated changes under the directory into the host's listing of it.
    fn overlay_listing(&self, directory: &Path, depth: u32, mut states: Vec<PathState>) -> Vec<PathState> {
        states.retain(|state| self.replacement(&state.real_path).is_none());
        for state in &mut states {
            self.overlay_path(state);
        }
        let deepest = directory.components().count() + depth as usize;
        for (path, simulated) in self.descendants(directory).filter(|(path, _)| path.components().count() <= deepest) {
            if let SimulatedPath::Replaced(Some(node), _) = simulated {
                states.push(PathState::existing(path.clone(), FileNode::clone(node)));
            }
        }
        states.sort_by(|one, other| one.real_path.cmp(&other.real_path));
        states
    }
}
