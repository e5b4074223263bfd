//! The handlers that a change notifies, which a rollback runs again after it has undone the change.
//!
//! These types are part of the journal's format. They may hold secrets, so they are only ever stored encrypted.

mod stored_map;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use self::stored_map::StoredMap;
use super::EntryId;

/// What a task has notified on one host, and what its handlers need that is not in the project's files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notification {
    pub topics: Vec<String>,
    pub play: SourcePosition,
    /// Identifies the batch of the play's hosts. Later batches have higher numbers.
    pub batch: usize,
    /// The place of the notifying host in its batch, which decides the order of hosts and who runs a `run_once` handler.
    pub host_order: usize,
    /// The run's working directory, to which the arguments of an include may refer.
    pub directory: PathBuf,
    /// The includes that brought the handlers, or variables that they read, into the play.
    pub includes: Vec<RecordedInclude>,
    /// All hosts of the play, if a handler asks for them.
    pub play_hosts: Option<Vec<String>>,
    pub extra_vars: StoredMap,
    pub prompt_answers: StoredMap,
    /// What the handlers read of the notifying host and of others.
    pub hosts: BTreeMap<String, RecordedHost>,
    /// Whether the run had gathered the facts of the notifying host.
    pub has_facts: bool,
}

/// Finds a play or a task again, in a project that may have been edited or moved.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SourcePosition {
    pub file: PathBuf,
    pub line: usize,
    /// The name as it was written.
    pub name: String,
    /// How many tasks were loaded before it. This tells two imports of one file apart.
    pub index: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordedInclude {
    /// Its place among the includes of its batch, which decides the order of their handlers.
    pub order: usize,
    /// The roles whose handlers it has added.
    pub roles: Vec<String>,
    /// The include and those that led to it, the outermost first.
    pub calls: Vec<RecordedIncludeCall>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordedIncludeCall {
    pub task: SourcePosition,
    pub arguments: StoredMap,
    pub loop_variables: StoredMap,
}

/// What the run has given one host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RecordedHost {
    /// From `set_fact` and `register`.
    pub stored_vars: StoredMap,
    pub included_vars: StoredMap,
    pub facts: StoredMap,
    /// The variables from `add_host`, if that has named the host.
    pub added_vars: Option<StoredMap>,
    /// The groups from `add_host` and `group_by`, each with its parents.
    pub groups: BTreeMap<String, Vec<String>>,
}

/// Gives the notification for a task's journal entry, unless it reaches no handler. Only a task that changes something
/// needs one, so it is computed on demand.
pub(crate) type NotificationSource = Arc<dyn Fn(EntryId) -> Option<Notification> + Send + Sync>;
