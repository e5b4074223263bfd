//! What a rollback did, as the `rollback` field of a run's report.

use std::sync::Arc;

use serde::Serialize;

use super::UndoResult;
use crate::contract::UndoOutcome;
use crate::controller::Secrets;
use crate::journal::{EntryDetails, EntryState, JournalEntry};
use crate::value::Error;

#[derive(Clone, Serialize)]
pub struct RollbackReport {
    pub run: String,
    pub outcome: RollbackOutcome,
    pub changes: Vec<ReportedUndo>,
    /// Why handlers failed or workloads are not healthy, or why the rollback ended early.
    pub errors: Vec<String>,
    #[serde(skip)]
    secrets: Arc<Secrets>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RollbackOutcome {
    /// Every known change is undone, and the services are back.
    Complete,
    Incomplete,
    Interrupted,
}

#[derive(Clone, Serialize)]
pub struct ReportedUndo {
    pub task: String,
    pub target: String,
    pub subject: String,
    pub status: UndoStatus,
    /// What keeps the change from being undone in full. It is `None` for a command, whose effect nobody knows.
    pub problem: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum UndoStatus {
    RolledBack,
    AsItWas,
    NoUndo,
    LeftAlone,
    Failed,
}

impl RollbackReport {
    /// The report of a rollback that has not ended yet.
    pub(crate) fn new(run: &str, secrets: &Arc<Secrets>) -> Self {
        let (changes, errors) = (Vec::new(), Vec::new());
        Self { run: run.into(), outcome: RollbackOutcome::Interrupted, changes, errors, secrets: secrets.clone() }
    }

    pub(super) fn add(&mut self, entry: &JournalEntry, details: &EntryDetails, result: &UndoResult) {
        let lost = details.undo_record.as_ref().and_then(|record| record.lost.as_ref());
        let (status, problem) = match result {
            UndoResult::Finished(UndoOutcome::RolledBack) => {
                (UndoStatus::RolledBack, lost.map(|lost| format!("no undo for {lost}")))
            }
            UndoResult::Finished(UndoOutcome::NotNeeded) => (UndoStatus::AsItWas, None),
            UndoResult::Finished(UndoOutcome::Conflict(reason)) => (UndoStatus::LeftAlone, Some(reason.clone())),
            UndoResult::Finished(UndoOutcome::Differs(_)) => {
                (UndoStatus::Failed, Some("it differs after its undo".into()))
            }
            UndoResult::Failed(error) => (UndoStatus::Failed, Some(error.to_string())),
            UndoResult::NoUndo if details.is_command() => (UndoStatus::NoUndo, None),
            UndoResult::NoUndo if entry.state == EntryState::Begun => {
                (UndoStatus::NoUndo, Some("it may have been made, and has no undo".into()))
            }
            UndoResult::NoUndo => (UndoStatus::NoUndo, Some("it has no undo".into())),
        };
        let problem = problem.map(|problem| self.secrets.hide(&problem).into_owned());
        let (target, subject) = (details.subject.target.clone(), details.subject.name.clone());
        self.changes.push(ReportedUndo { task: entry.origin.task.clone(), target, subject, status, problem });
    }

    pub(crate) fn add_error(&mut self, error: &Error) {
        self.errors.push(self.secrets.hide(&error.to_string()).into_owned());
    }

    pub(crate) fn finish(&mut self) -> RollbackOutcome {
        self.outcome = if self.problems().is_empty() { RollbackOutcome::Complete } else { RollbackOutcome::Incomplete };
        self.outcome
    }

    pub(crate) fn count(&self, status: UndoStatus) -> usize {
        self.changes.iter().filter(|change| change.status == status).count()
    }

    /// One line for each thing that is not as it was before the run.
    pub(crate) fn problems(&self) -> Vec<String> {
        let describe = |change: &ReportedUndo| {
            Some(format!("[{}] {}: {}", change.target, change.subject, change.problem.as_ref()?))
        };
        self.changes.iter().filter_map(describe).chain(self.errors.iter().cloned()).collect()
    }

    /// One sentence that says how the rollback ended.
    pub(crate) fn headline(&self) -> String {
        let ending = match self.outcome {
            RollbackOutcome::Complete => "was rolled back",
            RollbackOutcome::Incomplete => "could not be fully rolled back",
            RollbackOutcome::Interrupted => "was being rolled back, and that was interrupted",
        };
        if self.changes.is_empty() {
            return format!("Run {} {ending}.", self.run);
        }
        format!(
            "Run {} {ending}: {} of {} changes undone.",
            self.run,
            self.count(UndoStatus::RolledBack),
            self.changes.len()
        )
    }
}
