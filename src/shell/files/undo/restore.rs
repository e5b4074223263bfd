//! Makes the paths of an undo what they were.
//!
//! What has to be made again goes to the host as one tar archive, which is quick for a large tree and is the only way
//! to set extended attributes on a minimal host. Where that fails, the paths are written one by one.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use tar::{Builder, EntryType, Header};
use tempfile::NamedTempFile;

use super::pack::temporary_file_error;
use super::{EarlierContent, FileUndo, PathUndo, Shape};
use crate::controller::run_blocking;
use crate::shell::files::{
    ContentSource, DesiredTime, FileAction, FileAttributes, FileContent, FileEdit, FileKind, FileNode, FileStep,
    HostFiles, StatRequest, UserOrGroup, WriteOptions,
};
use crate::shell::{Script, ScriptInput};
use crate::value::Result;

/// What the owner needs to change the entries of a directory, or to move it.
const FULL_ACCESS: u32 = 0o700;

/// The work of an undo, given what is at its paths now.
#[derive(Default)]
struct Restoration<'a> {
    preparation: Vec<FileStep>,
    recreated: Vec<&'a PathUndo>,
    completion: Vec<FileStep>,
}

impl FileUndo {
    pub(crate) async fn apply(&self, files: &HostFiles<'_>) -> Result<()> {
        let Restoration { preparation, recreated, completion } = self.restoration(files).await?;
        FileEdit::from(preparation).apply(files.shell).await?;
        // The undo may not know the file's extended attributes. The edit has kept them, and so does a plain write.
        let is_rewrite = |entry: &PathUndo| {
            [&entry.before, &entry.after].iter().all(|state| matches!(state.shape, Shape::File { .. }))
        };
        let is_written_alone =
            !self.has_read_extended_attributes && matches!(recreated[..], [only] if is_rewrite(only));
        if !recreated.is_empty() && (is_written_alone || !self.unpack(files, &recreated).await?) {
            for entry in &recreated {
                self.write_alone(files, entry).await?;
            }
            let directories = recreated.iter().rev().filter(|entry| entry.before.shape == Shape::Directory);
            FileEdit::from(directories.map(|entry| entry.set_attributes()).collect_vec()).apply(files.shell).await?;
        }
        FileEdit::from(completion).apply(files.shell).await.map(drop)
    }

    /// The counterpart of [`Self::apply`] in check mode. Later undos compare only checksums, so it needs no contents.
    pub(crate) async fn simulate(&self, files: &HostFiles<'_>) -> Result<()> {
        let Restoration { preparation, recreated, completion } = self.restoration(files).await?;
        let creations = recreated.iter().flat_map(|entry| {
            self.creation(entry, ContentSource::Bytes([].into())).into_iter().chain([entry.set_attributes()])
        });
        files.simulate(&preparation.into_iter().chain(creations).chain(completion).collect_vec().into()).await.map(drop)
    }

    async fn restoration(&self, files: &HostFiles<'_>) -> Result<Restoration<'_>> {
        let found = files.read_paths(self, |_, request| request).await?;
        let link_targets = self.link_targets(files).await?;
        let mut work = Restoration::default();
        let (mut removals, mut directory_removals, mut attributes) = (Vec::new(), Vec::new(), Vec::new());
        let mut touched_directories = HashSet::new();
        for (entry, found) in self.paths.iter().zip(&found) {
            let step = |action| FileStep::new(&entry.path, action);
            match (&entry.before.shape, &found.node) {
                // `chmod` would follow a link that has taken the place of what had the mode.
                (Shape::Anything, Some(FileNode { kind: FileKind::Link(_), .. }))
                    if entry.before.attributes.mode.is_some() => {}
                (Shape::Anything, _) => attributes.push(entry.set_attributes()),
                (Shape::Directory, _) if found.is_directory() => _ = touched_directories.insert(entry.path.as_path()),
                (_, Some(node)) if found.is_directory() => {
                    let opened = FileAttributes { mode: Some(node.mode | FULL_ACCESS), ..FileAttributes::default() };
                    work.preparation
                        .extend(is_closed(Some(node.mode)).then(|| step(FileAction::SetAttributes(opened))));
                    directory_removals.push(step(if entry.is_removed_whole {
                        FileAction::RemoveTree
                    } else {
                        FileAction::RemoveDirectory
                    }));
                }
                (Shape::Nothing | Shape::Directory, Some(_)) => removals.push(step(FileAction::Remove)),
                _ => {}
            }
            if !entry.is_recreated() || touched_directories.contains(entry.path.as_path()) {
                continue;
            }
            if !found.has_parent && entry.path.parent().is_some_and(|parent| self.entry(parent).is_none()) {
                let results = files.stat(&[StatRequest::literal(&entry.path).no_follow()], None, None).await?;
                let create = |path| FileStep::new(path, FileAction::MakeDirectory(FileAttributes::default()));
                work.preparation.extend(results.entries[0].unresolved().missing_directories().map(create));
            }
            match entry.hard_link.as_ref().and_then(|other| Some((other, link_targets.get(other.as_path())?))) {
                Some((_, Some(target))) if found.node.as_ref().is_some_and(|node| node.is_same_file(target)) => {}
                Some((other, _)) => {
                    work.completion.push(step(FileAction::HardLink(other.clone())));
                    touched_directories.extend(entry.path.parent());
                }
                None => work.recreated.push(entry),
            }
        }
        work.preparation.extend(removals.into_iter().chain(directory_removals.into_iter().rev()));
        // BusyBox's `tar` does not give a link its owner.
        let links = work.recreated.iter().filter(|entry| matches!(entry.before.shape, Shape::Link(_)));
        work.completion.extend(links.map(|entry| {
            let ownership = FileAttributes { modified: None, ..entry.before.attributes.clone() };
            FileStep::new(&entry.path, FileAction::SetAttributes(ownership))
        }));
        // A directory gets its mode after its contents, because that mode may forbid writing in it.
        let directories = self.paths.iter().rev().filter(|entry| {
            entry.before.shape == Shape::Directory
                && (is_closed(entry.before.attributes.mode) || touched_directories.contains(entry.path.as_path()))
        });
        work.completion.extend(attributes.into_iter().chain(directories.map(PathUndo::set_attributes)));
        Ok(work)
    }

    /// The other names to which files can be linked again, because they are what those files were. One that this undo
    /// restores has no node yet.
    async fn link_targets(&self, files: &HostFiles<'_>) -> Result<HashMap<&Path, Option<FileNode>>> {
        let links = self.paths.iter().filter_map(|entry| Some((entry.hard_link.as_deref()?, &entry.before)));
        let (restored, outside): (Vec<_>, Vec<_>) = links.partition(|(other, _)| self.entry(other).is_some());
        let nodes = files.read_nodes(&outside.iter().map(|(other, _)| *other).collect_vec(), true).await?;
        let unchanged = outside.iter().zip(nodes).filter(|((_, before), node)| before.matches(node.as_ref()));
        let restored = restored.iter().map(|(other, _)| (*other, None));
        Ok(unchanged.map(|((other, _), node)| (*other, node)).chain(restored).collect())
    }

    /// Returns false if the host could not do it this way, for example because it has no `tar`, or because a file is a
    /// mount point.
    async fn unpack(&self, files: &HostFiles<'_>, entries: &[&PathUndo]) -> Result<bool> {
        let (archive, tops) = run_blocking(|| self.build_archive(entries)).map_err(temporary_file_error)?;
        let script = Script::new(include_str!("../write.sh"))
            .then(Script::new(include_str!("restore.sh")))
            .then(Script::new(r#"unpack "$1""#).paths(tops.first().and_then(|top| top.parent())))
            .then(Script::new(r#"move_to "$@""#).paths(tops));
        let unpacked = files.shell.run_with_input(&script, ScriptInput::File(archive.path())).await?.into_stdout();
        Ok(unpacked.inspect_err(|error| tracing::debug!(%error, "restoring the files one by one")).is_ok())
    }

    /// Also returns the paths of the members at the top of the archive.
    fn build_archive<'a>(&self, entries: &[&'a PathUndo]) -> io::Result<(NamedTempFile, Vec<&'a Path>)> {
        let file = NamedTempFile::new()?;
        let mut builder = Builder::new(BufWriter::new(file.reopen()?));
        let mut tops: Vec<&Path> = Vec::new();
        for entry in entries {
            if !tops.last().is_some_and(|top| entry.path.starts_with(top)) {
                tops.push(&entry.path);
            }
            let mut name = PathBuf::from((tops.len() - 1).to_string());
            name.extend(entry.path.components().skip(tops[tops.len() - 1].components().count()));
            let records = entry.extended_attributes.pax_records();
            builder.append_pax_extensions(records.iter().map(|(key, value)| (key.as_str(), *value)))?;
            let mut header = entry.tar_header()?;
            if let Shape::Link(target) = &entry.before.shape {
                set_link_target(&mut builder, &mut header, target)?;
            }
            builder.append_data(&mut header, name, self.open_content(entry)?)?;
        }
        builder.append_data(&mut PathUndo::default().tar_header()?, "end", io::empty())?;
        builder.into_inner()?.flush()?;
        Ok((file, tops))
    }

    fn open_content<'a>(&self, entry: &'a PathUndo) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match &entry.content {
            None => Box::new(io::empty()),
            Some(EarlierContent::Inline(bytes)) => Box::new(&**bytes),
            Some(EarlierContent::Stored(range)) => {
                let mut file = File::open(&*self.contents.as_ref().ok_or(io::ErrorKind::NotFound)?.0)?;
                file.seek(SeekFrom::Start(range.start))?;
                Box::new(file.take(entry.size()))
            }
        })
    }

    async fn write_alone(&self, files: &HostFiles<'_>, entry: &PathUndo) -> Result<()> {
        if let Shape::Special { kind, device } = &entry.before.shape {
            files
                .shell
                .run(&special_file_script(&entry.path, kind, device.unwrap_or_default()))
                .await?
                .into_stdout()?;
            return FileEdit::from(vec![entry.set_attributes()]).apply(files.shell).await.map(drop);
        }
        let copy_content = || {
            let mut file = NamedTempFile::new()?;
            io::copy(&mut self.open_content(entry)?, &mut file).map(|_| file)
        };
        let file = run_blocking(copy_content).map_err(temporary_file_error)?;
        let step = self.creation(entry, ContentSource::Controller(file.path().into()));
        FileEdit::from(Vec::from_iter(step)).apply(files.shell).await.map(drop)
    }

    /// The step that makes the path again, unless it was a special file. A directory is private at first.
    fn creation(&self, entry: &PathUndo, data: ContentSource) -> Option<FileStep> {
        let attributes = entry.before.attributes.clone();
        let action = match &entry.before.shape {
            Shape::File { sha1 } => {
                let previous_ownership = attributes.owner.clone().zip(attributes.group.clone());
                let group = attributes.group.clone().filter(|_| previous_ownership.is_none());
                FileAction::Write {
                    content: FileContent { data, size: entry.size(), sha1: sha1.clone() },
                    attributes: FileAttributes { owner: None, group, ..attributes },
                    previous_ownership,
                    write_options: WriteOptions { may_write_in_place: self.may_write_in_place, ..Default::default() },
                }
            }
            Shape::Link(target) => FileAction::Link { target: target.clone(), attributes },
            Shape::Directory => {
                FileAction::MakeDirectory(FileAttributes { mode: Some(FULL_ACCESS), ..FileAttributes::default() })
            }
            _ => return None,
        };
        Some(FileStep::new(&entry.path, action))
    }
}

fn is_closed(mode: Option<u32>) -> bool {
    mode.is_some_and(|mode| mode & FULL_ACCESS != FULL_ACCESS)
}

/// `Builder::append_link` would tidy the target, which must stay as it was spelled. A long one takes an entry of its
/// own.
fn set_link_target(builder: &mut Builder<impl Write>, header: &mut Header, target: &Path) -> io::Result<()> {
    let target = target.as_os_str().as_encoded_bytes();
    if header.set_link_name_literal(target).is_ok() {
        return Ok(());
    }
    let mut long_link = PathUndo::default().tar_header()?;
    long_link.set_entry_type(EntryType::GNULongLink);
    long_link.set_size(target.len() as u64 + 1);
    builder.append_data(&mut long_link, "@LongLink", target.chain(&b"\0"[..]))
}

/// The major and the minor number of a device, in the encoding of Linux, whatever the controller runs.
fn device_numbers(device: u64) -> [u32; 2] {
    [(device >> 8) & 0xfff, (device & 0xff) | ((device >> 12) & !0xff)].map(|number| number as u32)
}

/// Makes a pipe or a device, which only its owner can use at first.
fn special_file_script(path: &Path, kind: &FileKind, device: u64) -> Script {
    let [major, minor] = device_numbers(device);
    let type_and_numbers = match kind {
        FileKind::BlockDevice => format!("b {major} {minor}"),
        FileKind::CharacterDevice => format!("c {major} {minor}"),
        _ => "p".into(),
    };
    Script::new(r#"rm -f "$1" && mknod -m 600 "$1" $type"#).with_var("type", type_and_numbers).paths([path])
}

impl PathUndo {
    fn set_attributes(&self) -> FileStep {
        FileStep::new(&self.path, FileAction::SetAttributes(self.before.attributes.clone()))
    }

    fn size(&self) -> u64 {
        match &self.content {
            None => 0,
            Some(EarlierContent::Inline(bytes)) => bytes.len() as u64,
            Some(EarlierContent::Stored(range)) => range.end.saturating_sub(range.start),
        }
    }

    fn tar_header(&self) -> io::Result<Header> {
        let FileAttributes { mode, owner, group, modified, .. } = &self.before.attributes;
        // `chown` takes the largest id for "leave it as it is".
        let id = |account: &Option<UserOrGroup>| account.as_ref().and_then(|it| it.id).unwrap_or(u32::MAX).into();
        let mut header = Header::new_gnu();
        header.set_uid(id(owner));
        header.set_gid(id(group));
        header.set_size(self.size());
        header.set_mode(mode.unwrap_or(0o777) | if self.before.shape == Shape::Directory { FULL_ACCESS } else { 0 });
        header.set_mtime(match modified {
            Some(DesiredTime::Exact { seconds, .. }) => u64::try_from(*seconds).unwrap_or_default(),
            _ => 0,
        });
        header.set_entry_type(match &self.before.shape {
            Shape::Directory => EntryType::Directory,
            Shape::Link(_) => EntryType::Symlink,
            Shape::Special { kind: FileKind::BlockDevice, .. } => EntryType::Block,
            Shape::Special { kind: FileKind::CharacterDevice, .. } => EntryType::Char,
            Shape::Special { .. } => EntryType::Fifo,
            _ => EntryType::Regular,
        });
        if let Shape::Special { device: Some(device), .. } = self.before.shape {
            let [major, minor] = device_numbers(device);
            header.set_device_major(major)?;
            header.set_device_minor(minor)?;
        }
        Ok(header)
    }
}
