//! The journal's format on disk: one line of JSON for the header, and one for each event. Lines are only appended.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Environment;
use crate::contract::{Diff, EntryId, Notification, Subject, UndoRecord};
use crate::engine::TaskOrigin;
use crate::value::{Error, Result};

/// Every later release must read what this release wrote. `tests/it/fixtures` holds a journal of each format version.
pub(super) const FORMAT_VERSION: u32 = 2;

/// The first line of a journal.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct JournalHeader {
    pub format: u32,
    pub run: String,
    /// The start time, in RFC 3339 format.
    pub started: String,
    pub user: String,
    pub commit: Option<String>,
    /// The id of the key that decrypts the journal's `sealed` fields.
    pub key: String,
    /// Format 1 has none.
    pub environment: Option<Environment>,
    pub invocation: RunInvocation,
}

/// The files that a run was given, in which a rollback finds its hosts and their credentials.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunInvocation {
    pub playbooks: Vec<String>,
    pub inventory: Vec<String>,
    pub variable_files: Vec<String>,
    pub vault_ids: Vec<String>,
    /// The files that hold the connection password and the `become` password.
    #[serde(default)]
    pub password_files: [Option<PathBuf>; 2],
}

/// A line of the journal after the header.
#[derive(Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "snake_case")]
pub(super) enum JournalLine {
    /// Written before the change is made. `sealed` holds its encrypted [`EntryDetails`].
    #[serde(rename = "ahead")]
    Begun {
        change: EntryId,
        origin: TaskOrigin,
        /// The number of the change's loop item, if items ran concurrently. It increases throughout the run.
        #[serde(skip_serializing_if = "Option::is_none")]
        turn: Option<usize>,
        can_be_undone: bool,
        /// The name of the host or the cluster, which `history` lists without the key. Format 1 has none.
        target: Option<String>,
        sealed: String,
    },
    /// The change was made. `sealed` holds an encrypted [`EntryCorrection`], if there is one.
    #[serde(rename = "made")]
    Committed {
        change: EntryId,
        sealed: Option<String>,
    },
    /// What these changes notify has become known better. `sealed` holds the new [`Notification`], encrypted under the
    /// label of the first change. Without one they notify nothing.
    Notified {
        changes: Vec<EntryId>,
        sealed: Option<String>,
    },
    /// The entry was for a command that turned out to change nothing.
    #[serde(rename = "dismissed")]
    Discarded {
        change: EntryId,
    },
    /// A rollback has undone the change, or has found nothing that it could undo.
    #[serde(rename = "taken_back")]
    RolledBack {
        change: EntryId,
        /// Whether the change's handlers have yet to run, and its workload to become healthy.
        #[serde(default)]
        needs_recovery: bool,
    },
    RollbackStarted {
        started: String,
        user: String,
        is_automatic: bool,
    },
    RollbackEnded(RollbackEnd),
    Ended {
        exit: u8,
        /// Format 1 has none.
        ended: Option<jiff::Timestamp>,
    },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct RollbackEnd {
    /// Whether every known change is undone, and the services are back.
    pub is_complete: bool,
    /// Whether the handlers have run, and the workloads are healthy.
    pub has_recovered: bool,
}

/// One line of JSON. The line break comes first, so that a truncated line does not corrupt the next one.
pub(super) fn to_line(line: &impl Serialize) -> Result<Vec<u8>> {
    let json = serde_json::to_string(line).map_err(|cause| Error::new(format!("cannot write the journal: {cause}")))?;
    Ok(format!("\n{json}").into_bytes())
}

/// The associated data for an entry's encryption, which ties the ciphertext to its run and its entry.
pub(super) fn entry_label(run: &str, change: EntryId) -> String {
    format!("{run}/{change}")
}

/// The encrypted part of a journal entry.
#[derive(Debug, Serialize, Deserialize)]
pub struct EntryDetails {
    pub subject: Subject,
    /// An excerpt of the diff, with secrets masked.
    pub diff: Option<Diff>,
    #[serde(rename = "way_back")]
    pub undo_record: Option<UndoRecord>,
    pub notification: Option<Arc<Notification>>,
    /// Format 1 does not say.
    pub(super) is_command: Option<bool>,
}

impl EntryDetails {
    /// Whether the change ran something instead of reaching a state, so that nobody expects it to have an undo.
    pub(crate) fn is_command(&self) -> bool {
        self.is_command.unwrap_or(self.diff.is_none())
    }
}

/// Corrections to an entry's details that are known only after the write, such as a new object's uid.
#[derive(Serialize, Deserialize)]
pub(super) struct EntryCorrection {
    pub diff: Option<Diff>,
    /// Fields that replace the fields of the same name in the undo record's state.
    #[serde(rename = "trace")]
    pub undo_state: Option<serde_json::Value>,
    /// Whether the change turned out to have no undo after all.
    #[serde(rename = "is_final")]
    pub is_irreversible: bool,
}
