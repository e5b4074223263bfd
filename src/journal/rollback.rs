//! Rolls back a run's changes, in reverse order.

use std::collections::{HashMap, HashSet};

use futures::future::join_all;
use itertools::Itertools;
use parking_lot::Mutex;

use super::{EntryDetails, EntryState, Journal, JournalEntry};
use crate::contract::{ChangeGate, Context, EntryId, Subject, UndoKind, UndoOutcome, UndoRequest};
use crate::engine::Engine;
use crate::modules::undo_kind;
use crate::playbook::Playbook;
use crate::value::{Error, Map, Result};

const MAX_CONCURRENT_TARGETS: usize = 32;

/// What a rollback did with one journal entry.
pub(crate) enum UndoResult {
    Finished(UndoOutcome),
    NoUndo,
    Failed(Error),
}

/// Everything that is needed to roll back a journal.
pub(crate) struct Rollback<'a> {
    pub engine: &'a Engine,
    pub playbooks: &'a [Playbook],
    /// Filled only if the run has just ended in this process. See [`super::JournalRecorder::take_task_contexts`].
    pub task_contexts: HashMap<EntryId, (Map, Context)>,
    pub gate: &'a ChangeGate,
    pub is_check: bool,
    pub is_forced: bool,
    pub on_result: &'a (dyn Fn(&JournalEntry, &EntryDetails, &UndoResult) + Sync),
}

impl UndoResult {
    /// Whether the change remains although it has an undo.
    pub(crate) fn is_unresolved(&self) -> bool {
        matches!(self, Self::Finished(UndoOutcome::Conflict(_)) | Self::Failed(_))
    }
}

impl Rollback<'_> {
    pub(crate) async fn run(&self, journal: &Journal) -> Result<Vec<UndoResult>> {
        let locked_journal = Mutex::new(journal.lock()?);
        let details = journal.details()?;
        details
            .iter()
            .flat_map(|details| &details.undo_record)
            .try_for_each(|record| undo_kind(record)?.validate(record))?;
        let mut changes = journal
            .entries
            .iter()
            .zip(&details)
            .rev()
            .filter(|(entry, _)| entry.state != EntryState::RolledBack)
            .collect_vec();
        changes.sort_by_key(|(_, details)| undo_kind_of(details).is_some_and(|kind| kind.is_snapshot));
        let results = Mutex::new(Vec::new());
        let blocked_subjects = Mutex::new(HashSet::<&Subject>::new());
        let mut unresolved_targets = HashSet::new();
        // One task changed its targets concurrently, so those targets are also rolled back concurrently.
        for of_task in changes.chunk_by(|one, next| one.0.origin.locations == next.0.origin.locations) {
            let by_target = of_task.iter().copied().into_group_map_by(|(entry, details)| ordering_key(entry, details));
            for targets in
                by_target.into_iter().sorted_by_key(|(target, _)| *target).collect_vec().chunks(MAX_CONCURRENT_TARGETS)
            {
                let mut undos = Vec::new();
                for (target, changes) in targets {
                    let (locked_journal, results, blocked_subjects) = (&locked_journal, &results, &blocked_subjects);
                    let has_unresolved_changes = unresolved_targets.contains(target);
                    undos.push(async move {
                        let mut is_unresolved = false;
                        for (entry, details) in changes {
                            if self.gate.shutdown().is_requested() {
                                break;
                            }
                            let is_blocked = blocked_subjects.lock().contains(&details.subject);
                            let result = self.undo_entry(entry, details, is_blocked, has_unresolved_changes).await;
                            (self.on_result)(entry, details, &result);
                            if result.is_unresolved() {
                                is_unresolved = true;
                                let shares_subject = undo_kind_of(details).is_some_and(|kind| kind.shares_subject);
                                blocked_subjects.lock().extend((!shares_subject).then_some(&details.subject));
                            } else if !self.is_check {
                                locked_journal.lock().mark_rolled_back(entry.id)?;
                            }
                            results.lock().push(result);
                        }
                        Ok::<_, Error>(is_unresolved.then_some(*target))
                    });
                }
                for unresolved in join_all(undos).await {
                    unresolved_targets.extend(unresolved?);
                }
            }
        }
        Ok(results.into_inner())
    }

    /// Undoes one change. `is_blocked` means that a later change to the same subject could not be undone.
    /// `has_unresolved_changes` means that some change to the same target could not be undone.
    async fn undo_entry(
        &self,
        entry: &JournalEntry,
        details: &EntryDetails,
        is_blocked: bool,
        has_unresolved_changes: bool,
    ) -> UndoResult {
        let Some((record, kind)) = details.undo_record.as_ref().zip(undo_kind_of(details)) else {
            return UndoResult::NoUndo;
        };
        if is_blocked {
            return UndoResult::Finished(UndoOutcome::Conflict("a later change to it stays".into()));
        } else if has_unresolved_changes && kind.is_snapshot {
            return UndoResult::Finished(UndoOutcome::Conflict(
                "the running configuration is not wholly restored".into(),
            ));
        }
        let undone = async {
            let rebuild = || self.engine.rebuild_context(self.playbooks, &entry.origin, &record.target);
            let (options, context) = self.task_contexts.get(&entry.id).cloned().map_or_else(rebuild, Ok)?;
            let subject = &details.subject;
            let is_committed = entry.state == EntryState::Committed;
            let is_forced = self.is_forced;
            let gate = self.gate;
            kind.undo(&UndoRequest { record, subject, is_committed, is_forced, options, context, gate }).await
        };
        undone.await.map_or_else(UndoResult::Failed, UndoResult::Finished)
    }
}

/// Changes with the same key are undone one after another. All hosts with a local connection share one key, because
/// they are all the controller.
fn ordering_key<'a>(entry: &'a JournalEntry, details: &'a EntryDetails) -> &'a str {
    let is_controller = undo_kind_of(details).is_some_and(|kind| kind.local_means_controller);
    match &details.undo_record {
        Some(record) if is_controller && record.target.is_local() => "",
        Some(_) => &details.subject.target,
        None => &entry.origin.delegate,
    }
}

/// `None` if the change has no undo. An unknown kind stops the rollback before this function is called.
fn undo_kind_of(details: &EntryDetails) -> Option<&'static UndoKind> {
    undo_kind(details.undo_record.as_ref()?).ok()
}
