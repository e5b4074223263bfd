//! The engine of the modules that keep something in a system file and then run a command, such as `sysctl`.
//!
//! The write is an ordinary change to a file, and the command is a change of its own, so a failure between the two
//! leaves a true journal. Plan the command from what the host shows, and not only from the write: the next run then
//! repairs such a failure. A rollback undoes the command first, so its undo must either carry the earlier values, or
//! be made with `ManagedResource::plan_reread`, which waits until the files are back.

use std::path::Path;

use super::edit::file_content;
use super::encoding::Encoding;
use super::mode::FileMode;
use super::options::{self, DesiredAttributes};
use super::planner::{DesiredTimes, FilePlanner};
use super::{MAX_EDIT_SIZE, stat_paths};
use crate::contract::{Applied, Args, Change, Context, Plan};
use crate::modules::host::target::{HostOperation, HostReader};
use crate::shell::files::{FileKind, PathState, StatRequest, StatResults};
use crate::value::{Error, Map, Result, Value};

/// The files that a task may edit. In check mode they include what earlier tasks would have written.
pub(in crate::modules::host) struct SystemFiles(StatResults);

impl SystemFiles {
    /// Reads the files with their contents, and looks up the task's `owner` and `group`, in one round trip.
    pub(in crate::modules::host) async fn read(
        args: &Args,
        context: &Context,
        host: &HostReader,
        requests: impl IntoIterator<Item = StatRequest>,
    ) -> Result<Self> {
        let requests: Vec<_> = requests.into_iter().map(|request| request.with_content(MAX_EDIT_SIZE)).collect();
        stat_paths(args, context, host, &requests).await.map(Self)
    }

    /// What the request with this index leads to, after any links.
    pub(in crate::modules::host) fn file(&self, index: usize) -> &PathState {
        self.0.entries[index].resolved()
    }

    /// The requested path itself, even if it is a link.
    pub(in crate::modules::host) fn link(&self, index: usize) -> &PathState {
        self.0.entries[index].unresolved()
    }

    /// The regular files in a directory whose request asked for a listing, by name.
    pub(in crate::modules::host) fn listed(&self, index: usize) -> impl Iterator<Item = &PathState> {
        let is_file = |state: &&PathState| state.node.as_ref().is_some_and(|node| node.kind == FileKind::File);
        self.0.entries[index].descendants.iter().filter(is_file)
    }

    pub(in crate::modules::host) fn planner<'a>(&'a self, args: &'a Args) -> SystemFilePlanner<'a> {
        SystemFilePlanner { stats: &self.0, args, files: FilePlanner::new(&self.0), changes: Vec::new() }
    }
}

/// The text of a file, or `None` if there is no file. Bytes that are not UTF-8 survive an edit.
pub(in crate::modules::host) fn file_text(file: &PathState) -> Result<Option<String>> {
    file_content(file)?.map(|bytes| Encoding::Utf8.decode(bytes)).transpose()
}

/// Collects writes to files and commands, in the order in which they are to be made. A write honours the task's `mode`,
/// `owner`, `group`, `backup` and `unsafe_writes`, as far as the module has such options.
pub(in crate::modules::host) struct SystemFilePlanner<'a> {
    stats: &'a StatResults,
    args: &'a Args,
    /// The writes since the last command.
    files: FilePlanner<'a>,
    changes: Vec<Change<HostOperation>>,
}

impl SystemFilePlanner<'_> {
    /// Ensures a file with this text. Returns whether its content has to be written.
    pub(in crate::modules::host) fn write(&mut self, file: &PathState, text: &str) -> Result<bool> {
        self.write_with_mode(file, text, None)
    }

    /// Like [`Self::write`]. `default_mode` applies if the task gives no `mode`.
    pub(in crate::modules::host) fn write_with_mode(
        &mut self,
        file: &PathState,
        text: &str,
        default_mode: Option<u32>,
    ) -> Result<bool> {
        self.write_bytes(file, Encoding::Utf8.encode(text)?, default_mode)
    }

    /// Like [`Self::write_with_mode`], for content that need not be text.
    pub(in crate::modules::host) fn write_bytes(
        &mut self,
        file: &PathState,
        bytes: Vec<u8>,
        default_mode: Option<u32>,
    ) -> Result<bool> {
        let mut desired = DesiredAttributes::from_args(self.args)?;
        desired.mode = desired.mode.or(default_mode.map(FileMode::Exact));
        self.files.ensure_file(file, &bytes.into(), &desired, &options::write_options(self.args)?)
    }

    /// Ensures the directories above the file.
    pub(in crate::modules::host) fn create_parents(&mut self, file: &PathState) -> Result<()> {
        self.files.ensure_parents(file, &DesiredAttributes::default())
    }

    /// Like [`Self::create_parents`], for a file that other users must reach whatever the umask.
    pub(in crate::modules::host) fn create_readable_parents(&mut self, file: &PathState) -> Result<()> {
        let readable = DesiredAttributes { mode: Some(FileMode::Exact(0o755)), ..DesiredAttributes::default() };
        self.files.ensure_parents(file, &readable)
    }

    pub(in crate::modules::host) fn create_directory(&mut self, directory: &PathState) -> Result<()> {
        self.files.ensure_directory(directory, &DesiredAttributes::default(), &DesiredTimes::default())
    }

    pub(in crate::modules::host) fn symlink(&mut self, link: &PathState, target: &Path) -> Result<()> {
        self.files.ensure_symlink(link, target, &DesiredAttributes::default(), &DesiredTimes::default())
    }

    /// Ensures that no file or link is at the path.
    pub(in crate::modules::host) fn remove(&mut self, file: &PathState) -> Result<()> {
        if file.is_directory() {
            return Err(file.error("is a directory, not a file"));
        }
        self.files.ensure_absent(file, &[]);
        Ok(())
    }

    /// Adds a command, which runs after the writes so far.
    pub(in crate::modules::host) fn run(&mut self, command: Change<HostOperation>) {
        let writes = std::mem::replace(&mut self.files, FilePlanner::new(self.stats));
        self.changes.extend(writes.finish(Map::new()).changes);
        self.changes.push(command);
    }

    pub(in crate::modules::host) fn finish(mut self, result: Map) -> Plan<HostOperation> {
        self.changes.extend(self.files.finish(Map::new()).changes);
        Plan { result, changes: self.changes }
    }
}

/// The path of the copy that `backup: true` has made.
pub(in crate::modules::host) fn backup_file(applied: &[Applied]) -> Option<&Value> {
    applied.iter().find_map(|change| change.stored.get("backup_file"))
}

/// Refuses text that would end its line in a file, and so could add a line of its own.
pub(in crate::modules::host) fn single_line<'a>(args: &Args, option: &str, text: &'a str) -> Result<&'a str> {
    if text.contains(['\n', '\r', '\0']) {
        return Err(Error::new(format!("`{option}` cannot hold a line break or a NUL")).at(args.location(option)));
    }
    Ok(text)
}
