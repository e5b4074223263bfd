//! A journal on disk: a line of JSON for its header, and one for each thing that happened. Lines are only ever added.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::contract::{Diff, EntryId, Subject, UndoRecord};
use crate::engine::TaskOrigin;

/// Every later release must open what this one wrote. `tests/it/fixtures` holds a journal of each format.
pub(super) const FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Header {
    pub format: u32,
    pub run: String,
    /// RFC 3339.
    pub started: String,
    pub user: String,
    pub commit: Option<String>,
    /// Tells which key the sealed parts need.
    pub key: String,
    pub invocation: Invocation,
}

/// The files that a run was given, in which a rollback finds its hosts and their credentials.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Invocation {
    pub playbooks: Vec<String>,
    pub inventory: Vec<String>,
    pub variable_files: Vec<String>,
    pub vault_ids: Vec<String>,
    /// For the login, and for `become`.
    #[serde(default)]
    pub password_files: [Option<PathBuf>; 2],
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "snake_case")]
pub(super) enum Line {
    /// Written before the change is made. `sealed` holds its [`Details`].
    Ahead {
        change: EntryId,
        origin: TaskOrigin,
        /// The number of its loop item, if items overlapped. It rises throughout the run.
        #[serde(skip_serializing_if = "Option::is_none")]
        turn: Option<usize>,
        can_be_undone: bool,
        sealed: String,
    },
    /// `sealed` holds a [`Correction`].
    Made {
        change: EntryId,
        sealed: Option<String>,
    },
    /// A command that changed nothing.
    Dismissed {
        change: EntryId,
    },
    /// A rollback has dealt with it.
    TakenBack {
        change: EntryId,
    },
    Ended {
        exit: u8,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Details {
    pub subject: Subject,
    /// An excerpt, without secrets.
    pub diff: Option<Diff>,
    pub way_back: Option<UndoRecord>,
}

/// What turned out otherwise than it was written ahead.
#[derive(Serialize, Deserialize)]
pub(super) struct Correction {
    pub diff: Option<Diff>,
    /// Fields that replace those of the trace.
    pub trace: Option<serde_json::Value>,
    /// There is no way back after all.
    pub is_final: bool,
}
