//! Reading a run's journal.

use std::fs::{File, OpenOptions, TryLockError};

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value as Json;

use super::format::{Correction, Details, FORMAT, Header, Line};
use super::recorder::{append, label};
use super::seal::Key;
use super::store::{Store, fault};
use crate::contract::EntryId;
use crate::engine::TaskOrigin;
use crate::value::{Error, Result};

pub struct Journal {
    store: Store,
    pub header: Header,
    /// In the order in which they were made; those of a loop, in the order of its items.
    pub entries: Vec<Entry>,
    /// None if the run was killed, or is still going.
    pub exit: Option<u8>,
}

pub struct Entry {
    pub ticket: EntryId,
    pub origin: TaskOrigin,
    pub can_be_undone: bool,
    pub state: State,
    turn: Option<usize>,
    sealed: String,
    correction: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// It failed, or the run ended while it was being made.
    Begun,
    Made,
    TakenBack,
}

impl Store {
    /// By its name, or by a part that only its name has.
    pub fn journal(&self, part: &str) -> Result<Journal> {
        let runs = self.runs()?;
        match runs.iter().filter(|run| run.contains(part)).collect::<Vec<_>>()[..] {
            [run] => self.read(run),
            [] => {
                Err(Error::new(format!("there is no run `{part}` from this folder"))
                    .hint("`runbook history` lists them"))
            }
            _ => Err(Error::new(format!("several runs have `{part}` in their name"))),
        }
    }

    /// The last run that changed something and has not been wholly taken back.
    pub fn last_standing(&self) -> Result<Option<Journal>> {
        let journals = self.runs()?.into_iter().rev().map(|run| self.read(&run));
        let stands = |journal: &Journal| journal.entries.iter().any(|entry| entry.state != State::TakenBack);
        { journals }.find(|journal| journal.as_ref().map_or(true, stands)).transpose()
    }

    fn read(&self, run: &str) -> Result<Journal> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let path = self.path(run);
        let bytes = std::fs::read(&path).map_err(|cause| fault("read", &path, &cause))?;
        let mut lines = bytes.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()).peekable();
        let first = lines.next().unwrap_or_default();
        if let Some(Versioned { format }) =
            serde_json::from_slice(first).ok().filter(|it: &Versioned| it.format > FORMAT)
        {
            return Err(fault("read", &path, &format!("its format, {format}, is that of a newer runbook")));
        }
        let header = match serde_json::from_slice(first) {
            // The run was killed before its first change.
            Err(cause) if is_cut_short(first, &cause) && lines.peek().is_none() => {
                Header { run: run.into(), ..Header::default() }
            }
            header => header.map_err(|cause| fault("read", &path, &cause))?,
        };
        let (mut entries, mut exit) = (IndexMap::<EntryId, Entry>::new(), None);
        for (at, line) in lines.enumerate() {
            match serde_json::from_slice(line) {
                Ok(Line::Ahead { change, origin, turn, can_be_undone, sealed }) => {
                    let state = State::Begun;
                    let entry = Entry { ticket: change, origin, can_be_undone, state, turn, sealed, correction: None };
                    entries.insert(change, entry);
                }
                Ok(Line::Made { change, sealed }) => {
                    entries.entry(change).and_modify(|entry| (entry.state, entry.correction) = (State::Made, sealed));
                }
                Ok(Line::TakenBack { change }) => {
                    _ = entries.entry(change).and_modify(|it| it.state = State::TakenBack)
                }
                Ok(Line::Dismissed { change }) => _ = entries.shift_remove(&change),
                Ok(Line::Ended { exit: code }) => exit = Some(code),
                // It was cut short, and so what it announced was never done.
                Err(cause) if is_cut_short(line, &cause) => {}
                Err(cause) => return Err(fault("read", &path, &format!("its entry {} is damaged: {cause}", at + 1))),
            }
        }
        Ok(Journal { store: self.clone(), header, entries: in_turn(entries.into_values().collect()), exit })
    }
}

/// Puts back the writes that passed one another. None moves past a change by another host, which it may depend on.
fn in_turn(mut entries: Vec<Entry>) -> Vec<Entry> {
    let may_swap = |one: &Entry, next: &Entry| one.turn.and(next.turn).is_some() && one.origin.host == next.origin.host;
    entries.chunk_by_mut(may_swap).for_each(|overlapped| overlapped.sort_by_key(|entry| entry.turn));
    entries
}

/// Zeros are what a power cut leaves.
fn is_cut_short(line: &[u8], cause: &serde_json::Error) -> bool {
    cause.is_eof() || line.ends_with(&[0])
}

impl Journal {
    /// One for each entry.
    pub fn details(&self) -> Result<Vec<Details>> {
        if self.entries.is_empty() {
            return Ok(Vec::new());
        }
        let key = self.store.key(&self.header.key)?;
        let damaged = |entry: &Entry| {
            fault("read", &self.store.path(&self.header.run), &format!("change {} is damaged", entry.ticket))
        };
        self.entries.iter().map(|entry| entry.open(&key, &self.header.run).ok_or_else(|| damaged(entry))).collect()
    }

    /// The journal for a rollback to add to. Nobody else can until it is dropped.
    pub(super) fn lock(&self) -> Result<Marker> {
        let path = self.store.path(&self.header.run);
        let file = OpenOptions::new().append(true).open(&path).map_err(|cause| fault("open", &path, &cause))?;
        match file.try_lock() {
            Ok(()) => Ok(Marker(file)),
            Err(TryLockError::WouldBlock) => {
                Err(Error::new(format!("run {} is still going, or being taken back", self.header.run)))
            }
            Err(TryLockError::Error(cause)) => Err(fault("lock", &path, &cause)),
        }
    }
}

pub(super) struct Marker(File);

impl Marker {
    pub fn taken_back(&mut self, change: EntryId) -> Result<()> {
        append(&mut self.0, &Line::TakenBack { change })
            .map_err(|cause| Error::new(format!("cannot write the journal: {cause}")))
    }
}

impl Entry {
    fn open(&self, key: &Key, run: &str) -> Option<Details> {
        let label = label(run, self.ticket);
        let mut details: Details = key.open(&label, &self.sealed)?;
        if let Some(sealed) = &self.correction {
            let Correction { diff, trace, is_final } = key.open(&label, sealed)?;
            details.diff = diff.or(details.diff);
            details.way_back.take_if(|_| is_final);
            if let Some((way_back, Json::Object(fields))) = details.way_back.as_mut().zip(trace) {
                way_back.state.as_object_mut()?.extend(fields);
            }
        }
        Some(details)
    }
}
