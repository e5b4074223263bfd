//! The handlers that a change notifies, which a rollback runs again after it has undone the change.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// It is part of the journal's format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notification {
    pub topics: Vec<String>,
}

/// Only a task that changes something needs its notification, so it is computed on demand.
pub(crate) type NotificationSource = Arc<dyn Fn() -> Notification + Send + Sync>;
