//! Tells a failure that may pass from one that would only come again.

use crate::contract::Outcome;
use crate::value::{ErrorKind, Value};

/// Whether another try may end differently. An invalid object, a lack of permission, and an error that runbook itself
/// finds before it writes would only come again.
pub(in crate::modules::k8s) fn may_pass_later(outcome: &Outcome) -> bool {
    let Some(failure) = outcome.failure.as_ref().filter(|failure| failure.kind != ErrorKind::Interrupted) else {
        return false;
    };
    match failure.fields.get("status").and_then(Value::as_int) {
        Some(400 | 401 | 405 | 413 | 415 | 422) => false,
        // A full quota and a missing service account are forbidden too.
        Some(403) => !failure.message.contains("\" cannot "),
        Some(_) => true,
        None => !outcome.changes.is_empty() || failure.message.contains("the cluster has no kind"),
    }
}
