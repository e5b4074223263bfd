//! Brings services back once the changes are undone: runs the handlers that those changes notified, and waits for what
//! they restored to become healthy.

use futures::{StreamExt, stream};
use itertools::Itertools;

use super::{Change, MAX_CONCURRENT_TARGETS, RunningRollback, undo_kind_of};
use crate::engine::RunOutcome;
use crate::value::{Error, Result};

impl<'a> RunningRollback<'a> {
    /// Returns whether everything came back.
    pub(super) async fn recover(&self) -> bool {
        let mut changes = std::mem::take(&mut self.progress.lock().to_recover);
        changes.sort_by_key(|(entry, _)| entry.id);
        let shutdown = self.rollback.engine.gate().shutdown();
        let mut errors = Vec::new();
        if !shutdown.is_requested() && !self.rollback.skips_handlers {
            errors.extend(self.run_handlers(&changes).await.err());
        }
        if !shutdown.is_requested() && !self.rollback.is_check {
            // The earliest change to a subject is the one whose state has been restored.
            let restored = changes.into_iter().unique_by(|(_, details)| &details.subject);
            let waits = restored.map(|change| self.wait_until_healthy(change)).collect_vec();
            let results: Vec<_> = stream::iter(waits).buffered(MAX_CONCURRENT_TARGETS).collect().await;
            errors.extend(results.into_iter().filter_map(Result::err));
        }
        for error in errors.iter().filter(|_| !shutdown.is_requested()) {
            self.rollback.reporter.recovery_failed(error);
            self.rollback.report.lock().add_error(error);
        }
        errors.is_empty()
    }

    async fn run_handlers(&self, changes: &[Change<'a>]) -> Result<()> {
        let notifying = changes.iter().filter(|(_, details)| details.notification.is_some());
        let checks = notifying.map(|change| self.if_still_in_use(change)).collect_vec();
        let in_use: Vec<_> = stream::iter(checks).buffered(MAX_CONCURRENT_TARGETS).collect().await;
        let notified = in_use
            .into_iter()
            .flatten()
            .filter_map(|(entry, details)| Some((&entry.origin, details.notification.as_deref()?)));
        let notified = notified.collect_vec();
        if notified.is_empty() {
            return Ok(());
        }
        let outcome = self.rollback.engine.run_handlers(self.rollback.playbooks, &notified).await;
        match outcome.map_err(|error| error.context("cannot run the handlers"))? {
            RunOutcome::Succeeded => Ok(()),
            _ => Err(Error::new("a handler failed after the changes were undone")),
        }
    }

    /// If the target cannot tell, the handler runs, and reports the cause itself.
    async fn if_still_in_use(&self, change: Change<'a>) -> Option<Change<'a>> {
        let kind = undo_kind_of(&change.1)?;
        let is_in_use = async { kind.is_still_in_use(&self.request(change)?).await };
        is_in_use.await.unwrap_or(true).then_some(change)
    }

    async fn wait_until_healthy(&self, change: Change<'a>) -> Result<()> {
        let Some(kind) = undo_kind_of(&change.1) else { return Ok(()) };
        let subject = &change.1.subject;
        let waited = async { kind.wait_until_healthy(&self.request(change)?).await };
        waited
            .await
            .map_err(|error| error.context(format!("`{}` on {} did not come back", subject.name, subject.target)))
    }
}
