//! Reads a run's journal.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value as Json;

use super::contents::StoredContents;
use super::encryption::JournalKey;
use super::format::{
    EntryCorrection, EntryDetails, FORMAT_VERSION, JournalHeader, JournalLine, RollbackEnd, entry_label,
};
use super::project::Environment;
use super::store::{CONTENTS, JOURNAL, JournalStore, StoredRun};
use crate::contract::{EntryId, Notification};
use crate::engine::TaskOrigin;
use crate::state::store_error;
use crate::value::{Error, Result};

/// The journal of one run, as read from its file.
pub struct Journal {
    pub(super) store: JournalStore,
    pub(super) stored: StoredRun,
    /// The file as it was read, to which a rollback appends.
    pub(super) bytes: Vec<u8>,
    pub header: JournalHeader,
    pub environment: Environment,
    /// The changes in the order in which they were made. The changes of a loop are in the order of its items.
    pub entries: Vec<JournalEntry>,
    /// `None` if the run was killed or is still running.
    pub exit: Option<u8>,
    ended: Option<jiff::Timestamp>,
    pub rollbacks: Vec<RecordedRollback>,
    /// The entry that the run's last line is about, if it is about one.
    last_written: Option<EntryId>,
    /// The fields of each [`JournalLine::Notified`].
    revised_notifications: Vec<(Vec<EntryId>, Option<String>)>,
}

/// One attempt to roll the run back.
pub struct RecordedRollback {
    pub started: String,
    pub user: String,
    /// Whether the run started it itself, for `--rollback-on-failure`.
    pub is_automatic: bool,
    /// `None` if it was interrupted or is still running.
    pub end: Option<RollbackEnd>,
}

/// One change in a journal. Its details stay encrypted until [`Journal::details`] is called.
pub struct JournalEntry {
    pub id: EntryId,
    pub origin: TaskOrigin,
    pub target: String,
    pub can_be_undone: bool,
    pub state: EntryState,
    /// Whether the change has been undone, but its handlers have yet to run and its workload to become healthy.
    pub(super) needs_recovery: bool,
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
    pub(crate) async fn read(&self, run: &StoredRun) -> Result<Journal> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let bytes = self.state.backend.read(&run.file(JOURNAL)).await?;
        let mut lines = bytes.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()).peekable();
        let first = lines.next().unwrap_or_default();
        if let Some(Versioned { format }) =
            serde_json::from_slice(first).ok().filter(|header: &Versioned| header.format > FORMAT_VERSION)
        {
            return Err(self.unreadable(run, &format!("its format, {format}, is that of a newer runbook")));
        }
        let header = match serde_json::from_slice(first) {
            // The run was killed before its first change.
            Err(_) if lines.peek().is_none() => JournalHeader { run: run.name.clone(), ..JournalHeader::default() },
            header => header.map_err(|cause| self.unreadable(run, &cause))?,
        };
        let lines = self.parse_lines(run, lines)?;
        // Format 1 holds only the inventory that was named on the command line.
        let sources = || self.controller.inventory_sources(&header.invocation.inventory);
        let environment = header.environment.clone().unwrap_or_else(|| Environment::of(&sources(), &self.controller));
        let (store, stored, entries, rollbacks) = (self.clone(), run.clone(), Vec::new(), Vec::new());
        let mut journal = Journal {
            store,
            stored,
            bytes,
            header,
            environment,
            entries,
            exit: None,
            ended: None,
            rollbacks,
            last_written: None,
            revised_notifications: Vec::new(),
        };
        journal.replay(lines);
        Ok(journal)
    }

    /// Parses the lines after the header. What a process wrote last may be damaged, and is then left out: if it announced
    /// a change, that change was not made, since a change waits until its line is durable.
    fn parse_lines<'a>(&self, run: &StoredRun, lines: impl Iterator<Item = &'a [u8]>) -> Result<Vec<JournalLine>> {
        let (mut parsed, mut damage) = (Vec::new(), None);
        for (index, line) in lines.enumerate() {
            match (serde_json::from_slice(line), &damage) {
                (Ok(line @ JournalLine::RollbackStarted { .. }), _) | (Ok(line), None) => {
                    damage = None;
                    parsed.push(line);
                }
                (Ok(_), Some(damage)) => return Err(self.unreadable(run, damage)),
                // In format 1, a rollback appends after a line that was cut, without announcing itself.
                (Err(cause), _) if cause.is_eof() || line.ends_with(&[0]) => {}
                (Err(cause), _) => damage = damage.or(Some(format!("its line {} is damaged: {cause}", index + 2))),
            }
        }
        if let Some(damage) = damage {
            self.controller.warn(format!("the end of the journal of run {} is left out, as {damage}", run.name), None);
        }
        Ok(parsed)
    }

    fn unreadable(&self, run: &StoredRun, cause: &dyn std::fmt::Display) -> Error {
        store_error("read", self.state.backend.describe(&run.file(JOURNAL)), cause)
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

impl Journal {
    fn replay(&mut self, lines: Vec<JournalLine>) {
        let mut entries = IndexMap::<EntryId, JournalEntry>::new();
        for line in lines {
            match line {
                JournalLine::Begun { change, mut origin, turn, can_be_undone, target, sealed } => {
                    let target = target.unwrap_or_else(|| origin.delegate.clone());
                    for directory in &mut origin.search_path {
                        *directory = self.store.controller.working_directory.join(&directory).components().collect();
                    }
                    let (state, needs_recovery) = (EntryState::Begun, false);
                    let entry = JournalEntry {
                        id: change,
                        origin,
                        target,
                        can_be_undone,
                        state,
                        needs_recovery,
                        turn,
                        sealed,
                        correction: None,
                    };
                    entries.insert(change, entry);
                    self.last_written = Some(change);
                }
                JournalLine::Committed { change, sealed } => {
                    entries
                        .entry(change)
                        .and_modify(|entry| (entry.state, entry.correction) = (EntryState::Committed, sealed));
                    self.last_written = Some(change);
                }
                JournalLine::Notified { changes, sealed } => {
                    self.revised_notifications.push((changes, sealed));
                    self.last_written = None;
                }
                JournalLine::Discarded { change } => _ = entries.shift_remove(&change),
                JournalLine::Ended { exit, ended } => {
                    (self.exit, self.ended, self.last_written) = (Some(exit), ended, None);
                }
                JournalLine::RollbackStarted { started, user, is_automatic } => {
                    self.rollbacks.push(RecordedRollback { started, user, is_automatic, end: None });
                }
                JournalLine::RolledBack { change, needs_recovery } => {
                    let mark = |entry: &mut JournalEntry| {
                        (entry.state, entry.needs_recovery) = (EntryState::RolledBack, needs_recovery);
                    };
                    entries.entry(change).and_modify(mark);
                }
                JournalLine::RollbackEnded(end) => {
                    entries.values_mut().for_each(|entry| entry.needs_recovery &= !end.has_recovered);
                    self.rollbacks.last_mut().into_iter().for_each(|rollback| rollback.end = Some(end));
                }
            }
        }
        self.entries = sort_loop_items(entries.into_values().collect());
    }

    /// Reads the journal again, since it may have grown.
    pub(crate) async fn reload(&self) -> Result<Self> {
        self.store.read(&self.stored).await
    }

    /// The hosts of the play for which the run has changed something.
    pub(crate) fn hosts(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|entry| entry.origin.host.as_str()).unique()
    }

    pub(crate) fn has_work_left(&self) -> bool {
        self.entries.iter().any(|entry| entry.state != EntryState::RolledBack || entry.needs_recovery)
    }

    /// Whether the run failed, and either changed nothing or rolled itself back.
    pub(super) fn has_failed_without_trace(&self) -> bool {
        let has_rolled_itself_back = self.rollbacks.last().is_some_and(|rollback| rollback.is_automatic);
        self.exit != Some(0) && (self.entries.is_empty() || has_rolled_itself_back) && !self.has_work_left()
    }

    /// Whether this run failed after the other had ended, as when the other gave up waiting for its lock.
    pub(super) fn has_failed_after(&self, other: &Self) -> bool {
        self.exit != Some(0) && self.ended.zip(other.ended).is_some_and(|(own, others)| own > others)
    }

    pub(super) fn contents(&self) -> Result<StoredContents> {
        let (backend, key) = (self.store.state.backend.clone(), self.store.keys.find(&self.header.key)?);
        Ok(StoredContents { backend, file: self.stored.file(CONTENTS), key, run: self.header.run.clone() })
    }

    /// Each entry with its decrypted details.
    pub fn details(&self) -> Result<Vec<(&JournalEntry, EntryDetails)>> {
        if self.entries.is_empty() {
            return Ok(Vec::new());
        }
        let (key, run) = (self.store.keys.find(&self.header.key)?, &self.header.run);
        let mut found = Vec::new();
        for entry in &self.entries {
            match entry.decrypt(&key, run, entry.correction.as_deref()) {
                Some(details) => found.push((entry, details)),
                None if self.last_written == Some(entry.id) => {
                    self.store.controller.warn(format!("the last line of the journal of run {run} is damaged"), None);
                    found.extend(entry.decrypt(&key, run, None).map(|details| (entry, details)));
                }
                None => return Err(self.store.unreadable(&self.stored, &format!("change {} is damaged", entry.id))),
            }
        }
        let mut revised = self.decrypt_revised_notifications(&key);
        for (entry, details) in &mut found {
            details.notification = revised.remove(&entry.id).unwrap_or(details.notification.take());
        }
        Ok(found)
    }

    /// The last notification of each entry that has more than one. A damaged revision leaves the one before it in force.
    fn decrypt_revised_notifications(&self, key: &JournalKey) -> HashMap<EntryId, Option<Arc<Notification>>> {
        let (run, mut revised) = (&self.header.run, HashMap::new());
        for (changes, sealed) in &self.revised_notifications {
            let decrypt = |sealed: &String| key.decrypt::<Notification>(&entry_label(run, *changes.first()?), sealed);
            match sealed.as_ref().map(decrypt) {
                Some(None) => {
                    self.store.controller.warn(format!("a line of the journal of run {run} is damaged"), None);
                }
                notification => {
                    let notification = notification.flatten().map(Arc::new);
                    revised.extend(changes.iter().map(|change| (*change, notification.clone())));
                }
            }
        }
        revised
    }
}

impl JournalEntry {
    fn decrypt(&self, key: &JournalKey, run: &str, correction: Option<&str>) -> Option<EntryDetails> {
        let label = entry_label(run, self.id);
        let mut details: EntryDetails = key.decrypt(&label, &self.sealed)?;
        if let Some(sealed) = correction {
            let EntryCorrection { diff, undo_state, is_irreversible } = key.decrypt(&label, sealed)?;
            details.diff = diff.or(details.diff);
            details.undo_record.take_if(|_| is_irreversible);
            if let Some((record, Json::Object(fields))) = details.undo_record.as_mut().zip(undo_state) {
                record.state.as_object_mut()?.extend(fields);
            }
        }
        Some(details)
    }
}
