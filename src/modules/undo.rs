//! Finds the family that can read an undo record.

use super::{host, k8s, net};
use crate::contract::{UndoKind, UndoRecord};
use crate::value::{Error, Result};

/// Every kind of undo record that a journal can hold.
pub(crate) const UNDO_KINDS: &[&UndoKind] = &[
    &host::UNDO,
    &k8s::UNDO,
    &k8s::COPY_UNDO,
    &k8s::helm::UNDO,
    &net::RUNNING_CONFIG_UNDO,
    &net::STARTUP_CONFIG_UNDO,
    &net::FILE_UNDO,
];

pub(crate) fn undo_kind(record: &UndoRecord) -> Result<&'static UndoKind> {
    let found = UNDO_KINDS.iter().copied().find(|kind| kind.name == record.kind);
    found.ok_or_else(|| Error::new(format!("an entry of the journal has the unknown kind `{}`", record.kind)))
}
