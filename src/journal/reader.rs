//! Reads a run's journal.

use std::fs::{File, OpenOptions, TryLockError};

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value as Json;

use super::encryption::JournalKey;
use super::format::{EntryCorrection, EntryDetails, FORMAT_VERSION, JournalHeader, JournalLine};
use super::recorder::{append_line, entry_label};
use super::store::{JournalStore, file_error};
use crate::contract::EntryId;
use crate::engine::TaskOrigin;
use crate::value::{Error, Result};

/// The journal of one run, as read from its file.
pub struct Journal {
    store: JournalStore,
    pub header: JournalHeader,
    /// The changes in the order in which they were made. The changes of a loop are in the order of its items.
    pub entries: Vec<JournalEntry>,
    /// `None` if the run was killed or is still running.
    pub exit: Option<u8>,
}

/// One change in a journal. Its details stay encrypted until [`Journal::details`] is called.
pub struct JournalEntry {
    pub id: EntryId,
    pub origin: TaskOrigin,
    pub can_be_undone: bool,
    pub state: EntryState,
    turn: Option<usize>,
    sealed: String,
    correction: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryState {
    /// The write failed, or the run ended during the write.
    Begun,
    Committed,
    RolledBack,
}

impl JournalStore {
    /// Finds a journal by its run's name, or by a part of the name that no other run has. A run from another
    /// directory needs its whole name, so that no other project's run is picked by accident.
    pub fn find_journal(&self, part: &str) -> Result<Journal> {
        let runs = self.runs()?;
        match runs.iter().filter(|run| run.contains(part)).collect::<Vec<_>>()[..] {
            [run] => self.read(run),
            [] => match self.of_run(part)? {
                Some(store) => store.read(part),
                None => Err(Error::new(format!("there is no run `{part}` from this directory"))
                    .hint("`runbook history` lists them")),
            },
            _ => Err(Error::new(format!("several runs have `{part}` in their name"))),
        }
    }

    /// The last run that changed something and has not been completely rolled back.
    pub fn last_not_rolled_back(&self) -> Result<Option<Journal>> {
        let journals = self.runs()?.into_iter().rev().map(|run| self.read(&run));
        let has_remaining_changes =
            |journal: &Journal| journal.entries.iter().any(|entry| entry.state != EntryState::RolledBack);
        { journals }.find(|journal| journal.as_ref().map_or(true, has_remaining_changes)).transpose()
    }

    fn read(&self, run: &str) -> Result<Journal> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let path = self.path(run);
        let bytes = std::fs::read(&path).map_err(|cause| file_error("read", &path, &cause))?;
        let mut lines = bytes.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()).peekable();
        let first = lines.next().unwrap_or_default();
        if let Some(Versioned { format }) =
            serde_json::from_slice(first).ok().filter(|header: &Versioned| header.format > FORMAT_VERSION)
        {
            return Err(file_error("read", &path, &format!("its format, {format}, is that of a newer runbook")));
        }
        let header = match serde_json::from_slice(first) {
            // The run was killed before its first change.
            Err(cause) if is_truncated(first, &cause) && lines.peek().is_none() => {
                JournalHeader { run: run.into(), ..JournalHeader::default() }
            }
            header => header.map_err(|cause| file_error("read", &path, &cause))?,
        };
        let mut entries = IndexMap::<EntryId, JournalEntry>::new();
        let mut exit = None;
        for (index, line) in lines.enumerate() {
            match serde_json::from_slice(line) {
                Ok(JournalLine::Begun { change, mut origin, turn, can_be_undone, sealed }) => {
                    for directory in &mut origin.search_path {
                        *directory = self.project.join(&directory).components().collect();
                    }
                    let state = EntryState::Begun;
                    let entry =
                        JournalEntry { id: change, origin, can_be_undone, state, turn, sealed, correction: None };
                    entries.insert(change, entry);
                }
                Ok(JournalLine::Committed { change, sealed }) => {
                    entries
                        .entry(change)
                        .and_modify(|entry| (entry.state, entry.correction) = (EntryState::Committed, sealed));
                }
                Ok(JournalLine::RolledBack { change }) => {
                    _ = entries.entry(change).and_modify(|entry| entry.state = EntryState::RolledBack);
                }
                Ok(JournalLine::Discarded { change }) => _ = entries.shift_remove(&change),
                Ok(JournalLine::Ended { exit: code }) => exit = Some(code),
                // The line was truncated while it was being written, so the change that it announced was never made.
                Err(cause) if is_truncated(line, &cause) => {}
                Err(cause) => {
                    return Err(file_error("read", &path, &format!("its entry {} is damaged: {cause}", index + 1)));
                }
            }
        }
        Ok(Journal { store: self.clone(), header, entries: sort_loop_items(entries.into_values().collect()), exit })
    }
}

/// Sorts the entries of concurrent loop items back into item order. No entry moves past a change by another host,
/// because it may depend on that change.
fn sort_loop_items(mut entries: Vec<JournalEntry>) -> Vec<JournalEntry> {
    let may_swap = |one: &JournalEntry, next: &JournalEntry| {
        one.turn.and(next.turn).is_some() && one.origin.host == next.origin.host
    };
    entries.chunk_by_mut(may_swap).for_each(|concurrent| concurrent.sort_by_key(|entry| entry.turn));
    entries
}

/// Whether the line was not written completely. A power cut can leave zero bytes in place of its end.
fn is_truncated(line: &[u8], cause: &serde_json::Error) -> bool {
    cause.is_eof() || line.ends_with(&[0])
}

impl Journal {
    /// The decrypted details of each entry, in the order of `entries`.
    pub fn details(&self) -> Result<Vec<EntryDetails>> {
        if self.entries.is_empty() {
            return Ok(Vec::new());
        }
        let key = self.store.find_key(&self.header.key)?;
        let damaged = |entry: &JournalEntry| {
            file_error("read", &self.store.path(&self.header.run), &format!("change {} is damaged", entry.id))
        };
        self.entries.iter().map(|entry| entry.decrypt(&key, &self.header.run).ok_or_else(|| damaged(entry))).collect()
    }

    /// Opens the journal so that a rollback can append to it. No other process can do so until the lock is dropped.
    pub(super) fn lock(&self) -> Result<LockedJournal> {
        let path = self.store.path(&self.header.run);
        let file = OpenOptions::new().append(true).open(&path).map_err(|cause| file_error("open", &path, &cause))?;
        match file.try_lock() {
            Ok(()) => Ok(LockedJournal(file)),
            Err(TryLockError::WouldBlock) => {
                Err(Error::new(format!("run {} is still going, or is being rolled back", self.header.run)))
            }
            Err(TryLockError::Error(cause)) => Err(file_error("lock", &path, &cause)),
        }
    }
}

/// A journal file that is locked for a rollback.
pub(super) struct LockedJournal(File);

impl LockedJournal {
    pub(super) fn mark_rolled_back(&mut self, change: EntryId) -> Result<()> {
        append_line(&mut self.0, &JournalLine::RolledBack { change })
            .map_err(|cause| Error::new(format!("cannot write the journal: {cause}")))
    }
}

impl JournalEntry {
    fn decrypt(&self, key: &JournalKey, run: &str) -> Option<EntryDetails> {
        let label = entry_label(run, self.id);
        let mut details: EntryDetails = key.decrypt(&label, &self.sealed)?;
        if let Some(sealed) = &self.correction {
            let EntryCorrection { diff, undo_state, is_irreversible } = key.decrypt(&label, sealed)?;
            details.diff = diff.or(details.diff);
            details.undo_record.take_if(|_| is_irreversible);
            if let Some((way_back, Json::Object(fields))) = details.undo_record.as_mut().zip(undo_state) {
                way_back.state.as_object_mut()?.extend(fields);
            }
        }
        Some(details)
    }
}
