//! Completes an undo just before its edit, with what the planner has not read: contents, extended attributes and the
//! other names of files.

use std::collections::HashMap;
use std::io::{self, Read, Seek};
use std::path::PathBuf;

use parking_lot::Mutex;

use super::pack::{Pack, PackRequest, temporary_file_error};
use super::{EarlierContent, FileUndo, NodeState, PathUndo, Shape};
use crate::controller::run_blocking;
use crate::shell::files::{FileKind, HostFiles};
use crate::value::Result;

/// Contents of up to this size in all stay in the undo itself, because storing them would cost another sync.
const MAX_INLINE_SIZE: u64 = 8 << 10;

/// The files that a run has created on one machine, each with what the run last wrote to it. A rollback ends by removing
/// them, so it needs only the content of their earlier states.
#[derive(Default)]
pub(crate) struct CreatedFiles(Mutex<HashMap<PathBuf, Shape>>);

impl CreatedFiles {
    /// Notes what an edit leaves at the path. Returns whether it replaces a file of the run, whose content has been read.
    fn add(&self, entry: &PathUndo) -> bool {
        let (mut files, path) = (self.0.lock(), entry.path.as_path());
        let is_own = files.remove(path).is_some_and(|written| written == entry.before.shape);
        if (is_own || entry.before.shape == Shape::Nothing) && matches!(entry.after.shape, Shape::File { .. }) {
            files.insert(path.into(), entry.after.shape.clone());
        }
        is_own && entry.node.as_ref().is_some_and(|node| node.bytes.is_some())
    }
}

impl HostFiles<'_> {
    /// Returns the contents that have to be stored beside the undo, if any. An edit that replaces or removes nothing
    /// but files of the run costs no round trip.
    pub(crate) async fn keep(
        &self,
        undo: &mut FileUndo,
        created: &CreatedFiles,
    ) -> Result<Option<impl Read + Send + use<>>> {
        let own_count = undo.paths.iter().filter(|entry| created.add(entry)).count();
        if !undo.paths.iter().any(|entry| entry.is_recreated() || entry.may_lose_capabilities()) {
            return Ok(None);
        }
        let mut pack = if own_count == undo.paths.len() {
            Pack::empty()
        } else {
            Pack::read(self.shell, &undo.pack_request()).await?
        };
        let is_stored = run_blocking(|| undo.take_from(&mut pack)).map_err(temporary_file_error)?;
        self.find_hard_links(undo).await?;
        Ok(is_stored.then_some(pack.data))
    }
}

impl PathUndo {
    /// The system takes a program's capabilities away when it gets another owner or group.
    fn may_lose_capabilities(&self) -> bool {
        let attributes = &self.after.attributes;
        self.before.shape == Shape::Anything
            && (attributes.owner.is_some() || attributes.group.is_some())
            && self.node.as_ref().is_some_and(|node| node.kind == FileKind::File && node.mode & 0o111 != 0)
    }
}

impl FileUndo {
    fn pack_request(&self) -> PackRequest<'_> {
        let mut request = PackRequest::default();
        let mut first_names = HashMap::new();
        for entry in &self.paths {
            let (Some(node), path) = (&entry.node, entry.path.as_path()) else { continue };
            if entry.may_lose_capabilities() {
                request.capabilities.push(path);
            } else if entry.is_recreated() && node.kind == FileKind::File && node.bytes.is_none() {
                let is_first = node.links < 2 || first_names.insert((node.device, node.inode), path).is_none();
                request.contents.extend(is_first.then_some((path, node.size)));
            } else if entry.is_recreated() {
                request.attributes.push(path);
            }
        }
        request
    }

    /// Returns whether the undo refers to the pack's data.
    fn take_from(&mut self, pack: &mut Pack) -> io::Result<bool> {
        self.has_read_extended_attributes = pack.has_read_attributes;
        if pack.has_unread_attributes {
            self.lost.push("ACLs and extended attributes (the host lacks GNU tar)".into());
        }
        let mut first_names = HashMap::<_, PathUndo>::new();
        let mut size = 0;
        for mut entry in std::mem::take(&mut self.paths) {
            let inode = entry.node.as_ref().filter(|node| node.links > 1).map(|node| (node.device, node.inode));
            let member = pack.members.remove(entry.path.as_path());
            let is_further_name = member.is_none() && entry.is_recreated();
            let member = member.unwrap_or_default();
            if entry.may_lose_capabilities()
                && member.extended_attributes.has_capabilities()
                && let Some(node) = &entry.node
            {
                entry.before = NodeState::of(node);
            }
            if entry.is_recreated() {
                entry.extended_attributes = member.extended_attributes;
            }
            let is_kept = match (&entry.before.shape, inode.and_then(|inode| first_names.get(&inode))) {
                (Shape::File { .. }, Some(first)) if is_further_name => {
                    entry.before.shape = first.before.shape.clone();
                    entry.extended_attributes = first.extended_attributes.clone();
                    entry.content.clone_from(&first.content);
                    true
                }
                (Shape::File { .. }, _) => {
                    let bytes = entry.node.as_ref().and_then(|node| node.bytes.as_deref());
                    if let Some(range) = bytes.map(|bytes| pack.append(bytes)).transpose()?.or(member.content) {
                        entry.before.shape = Shape::File { sha1: pack.sha1(&range)? };
                        entry.content = Some(EarlierContent::Stored(range));
                        first_names.extend(inode.map(|inode| (inode, entry.clone())));
                    }
                    entry.content.is_some()
                }
                _ => true,
            };
            if let Some(EarlierContent::Stored(range)) = &entry.content {
                size += range.end - range.start;
                if entry.after.shape == Shape::Anything {
                    entry.after.shape = entry.before.shape.clone();
                }
            }
            if is_kept {
                self.paths.push(entry);
            } else {
                self.lost.push(format!("`{}`", entry.path.display()));
            }
        }
        if size > MAX_INLINE_SIZE {
            return pack.data.rewind().map(|()| true);
        }
        for entry in &mut self.paths {
            if let Some(EarlierContent::Stored(range)) = &entry.content {
                let mut bytes = Vec::new();
                pack.part(range)?.read_to_end(&mut bytes)?;
                entry.content = Some(EarlierContent::Inline(bytes.into()));
            }
        }
        Ok(false)
    }
}
