//! What the gate needs of a journal and of a lock, and what an undo needs of a journal.

use std::collections::BTreeSet;
use std::io::Read;
use std::ops::Range;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use tempfile::TempPath;

use super::{Args, Context, Effect, Notification, Subject, UndoRecord};
use crate::value::Result;

/// The position of an entry in its run's journal.
pub(crate) type EntryId = usize;

/// A write that is about to be made.
pub struct NewEntry<'a> {
    pub subject: &'a Subject,
    pub effect: &'a Effect,
    /// Whether the write runs something instead of reaching a state, so that nobody expects it to have an undo.
    pub is_command: bool,
    pub undo: Option<(UndoRecord, &'a Args)>,
}

/// Records each write before it is made, and its result afterwards.
pub trait JournalWriter: Send + Sync {
    /// Returns when the entry would survive a power cut. If this fails, the write is not made.
    fn begin<'a>(&'a self, context: &'a Context, entry: NewEntry<'a>) -> BoxFuture<'a, Result<EntryId>>;

    /// Keeps content of any size for an undo, and returns when it would survive a power cut. Reading it may block.
    fn store<'a>(&'a self, content: Box<dyn Read + Send + 'a>) -> BoxFuture<'a, Result<StoredContent>>;

    /// Records that the write was made. `effect` and `amendment` correct what `begin` recorded.
    fn commit(&self, entry: EntryId, context: &Context, effect: Option<&Effect>, amendment: Option<Json>);

    /// Replaces what these entries notify.
    fn revise_notification(&self, entries: &[EntryId], notification: Option<&Notification>);

    /// Records that the write turned out to change nothing, so that history and rollback leave it out.
    fn discard(&self, entry: EntryId);
}

/// Refers to content that a run has stored beside its journal. It is part of the journal's format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredContent {
    pub sha256: String,
    pub chunks: Vec<Range<u64>>,
}

pub(crate) trait ContentReader: Send + Sync {
    /// Writes the content to a temporary file that only the user can read.
    fn load<'a>(&'a self, content: &'a StoredContent) -> BoxFuture<'a, Result<TempPath>>;
}

/// Keeps other runs of the same project and environment away from some hosts.
pub trait RunLock: Send + Sync {
    /// Adds hosts to those that the run holds, and waits for whoever holds one of them.
    fn acquire(&self, hosts: BTreeSet<String>) -> BoxFuture<'_, Result<()>>;

    /// Fails unless the run still holds its lock.
    fn verify(&self) -> BoxFuture<'_, Result<()>>;
}
