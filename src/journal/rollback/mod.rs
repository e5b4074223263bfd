//! Rolls a run back: undoes its changes in reverse order, runs the handlers that they notified, and waits for health.

mod recovery;
mod report;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, stream};
use itertools::Itertools;
use parking_lot::Mutex;

pub(crate) use self::report::{RollbackOutcome, RollbackReport, UndoStatus};
use super::contents::StoredContents;
use super::format::{JournalLine, RollbackEnd, to_line};
use super::store::JOURNAL;
use super::{EntryDetails, EntryState, Journal, JournalEntry};
use crate::contract::{Context, EntryId, Subject, UndoKind, UndoOutcome, UndoRecord, UndoRequest};
use crate::engine::Engine;
use crate::modules::undo_kind;
use crate::playbook::Playbook;
use crate::state::AppendLog;
use crate::value::{Error, Map, Result, Value};

const MAX_CONCURRENT_TARGETS: usize = 32;

/// What a rollback did with one journal entry.
pub(crate) enum UndoResult {
    Finished(UndoOutcome),
    NoUndo,
    Failed(Error),
}

impl UndoResult {
    /// Whether the change remains although it has an undo.
    fn is_unresolved(&self) -> bool {
        matches!(self, Self::Finished(UndoOutcome::Conflict(_) | UndoOutcome::Differs(_)) | Self::Failed(_))
    }
}

/// Shows a rollback's progress.
pub(crate) trait RollbackReporter: Sync {
    fn undo_finished(&self, entry: &JournalEntry, details: &EntryDetails, result: &UndoResult);

    /// Something did not come back after its change was undone.
    fn recovery_failed(&self, error: &Error);
}

/// Everything that is needed to roll back a journal. The engine's gate must have started its rollback.
pub(crate) struct Rollback<'a> {
    pub engine: &'a Engine,
    pub playbooks: &'a [Playbook],
    /// Set if the run has just failed in this process. See [`super::JournalRecorder::take_task_contexts`].
    pub task_contexts: Option<HashMap<EntryId, (Map, Context)>>,
    pub is_check: bool,
    pub is_forced: bool,
    pub skips_handlers: bool,
    pub reporter: &'a dyn RollbackReporter,
    /// It grows as the rollback goes on, so that an interrupted one has a report too.
    pub report: &'a Mutex<RollbackReport>,
}

type Change<'a> = &'a (&'a JournalEntry, EntryDetails);

/// A rollback while it runs.
struct RunningRollback<'a> {
    rollback: &'a Rollback<'a>,
    contents: StoredContents,
    /// The undo records of each target, in the order of the run.
    records: HashMap<&'a str, Vec<&'a UndoRecord>>,
    /// It is `None` in check mode.
    log: Option<Arc<AppendLog>>,
    /// Whether an earlier attempt may have undone a change without recording that.
    follows_interruption: bool,
    progress: Mutex<Progress<'a>>,
}

#[derive(Default)]
struct Progress<'a> {
    /// The subjects of which a change stays, so that their earlier changes cannot be undone.
    blocked_subjects: HashSet<&'a Subject>,
    /// The targets on which a change stays.
    unresolved_targets: HashSet<&'a str>,
    /// The changes that have been undone, and whose services have yet to come back.
    to_recover: Vec<Change<'a>>,
}

impl Rollback<'_> {
    pub(crate) async fn run(&self, journal: &Journal) -> Result<()> {
        let changes = journal.details()?;
        let records =
            || changes.iter().filter_map(|change| Some((ordering_key(change), change.1.undo_record.as_ref()?)));
        records().try_for_each(|(_, record)| undo_kind(record)?.validate(record))?;
        let (store, run) = (&journal.store, &journal.stored);
        let backend = &store.state.backend;
        let running = RunningRollback {
            rollback: self,
            contents: journal.contents()?,
            records: records().into_group_map(),
            log: (!self.is_check)
                .then(|| AppendLog::with_content(backend.clone(), run.file(JOURNAL), journal.bytes.clone())),
            follows_interruption: journal.rollbacks.last().is_some_and(|earlier| earlier.end.is_none()),
            progress: Mutex::default(),
        };
        running.progress.lock().to_recover = changes.iter().filter(|(entry, _)| entry.needs_recovery).collect();
        let started = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
        let (user, is_automatic) = (store.controller.user_name(), self.task_contexts.is_some());
        running.record(&JournalLine::RollbackStarted { started, user, is_automatic }).await?;
        running
            .undo_all(changes.iter().rev().filter(|(entry, _)| entry.state != EntryState::RolledBack).collect())
            .await?;
        let has_recovered = running.recover().await;
        if !self.is_check {
            self.engine.forget_cached_facts(journal.hosts())?;
        }
        if self.engine.gate().shutdown().is_requested() {
            return Ok(());
        }
        let is_complete = self.report.lock().finish() == RollbackOutcome::Complete;
        running.record(&JournalLine::RollbackEnded(RollbackEnd { is_complete, has_recovered })).await?;
        match &running.log {
            Some(log) => log.close().await,
            None => Ok(()),
        }
    }
}

impl<'a> RunningRollback<'a> {
    async fn record(&self, line: &JournalLine) -> Result<()> {
        let Some(log) = &self.log else { return Ok(()) };
        log.append(&to_line(line)?);
        log.sync().await
    }

    async fn undo_all(&self, changes: Vec<Change<'a>>) -> Result<()> {
        let is_late = |(_, details): &Change| {
            let is_deferred = details.undo_record.as_ref().is_some_and(|record| record.is_deferred);
            (undo_kind_of(details).is_some_and(|kind| kind.is_snapshot), is_deferred)
        };
        let (mut late, early): (Vec<_>, Vec<_>) =
            changes.into_iter().partition(|change| is_late(change) != (false, false));
        late.sort_by_key(is_late);
        // What stands in the way of an undo may go with a later one, as a daemon's files go with its package.
        let postponed = self.undo_in_order(&early, true).await?;
        self.undo_in_order(&postponed, false).await?;
        self.undo_in_order(&late, false).await.map(drop)
    }

    /// With `may_postpone`, the changes that are in conflict are returned and not reported.
    async fn undo_in_order(&self, changes: &[Change<'a>], may_postpone: bool) -> Result<Vec<Change<'a>>> {
        let (mut postponed, mut postponed_subjects) = (Vec::new(), HashSet::new());
        // One task changed its targets concurrently, so those targets are also rolled back concurrently.
        for of_task in changes.chunk_by(|one, next| one.0.origin.locations == next.0.origin.locations) {
            let shared = shared_addresses(of_task);
            let by_target = of_task.iter().copied().into_group_map_by(|change| {
                let address = host_address(change).filter(|address| shared.contains(address));
                address.unwrap_or_else(|| (ordering_key(change), None))
            });
            let waiting = may_postpone.then_some(&postponed_subjects);
            let undos = by_target
                .into_iter()
                .sorted_by_key(|(target, _)| *target)
                .map(|(_, changes)| self.undo_on_target(changes, waiting));
            // Every target's undo runs to its end, also if the journal cannot be written for one of them.
            let results: Vec<_> = stream::iter(undos.collect_vec()).buffered(MAX_CONCURRENT_TARGETS).collect().await;
            for change in results.into_iter().flatten_ok() {
                let change = change?;
                postponed_subjects.extend(exclusive_subject(change));
                postponed.push(change);
            }
        }
        Ok(postponed)
    }

    /// `postponed_subjects` is given if conflicts may still be postponed. Returns the changes that are.
    async fn undo_on_target(
        &self,
        changes: Vec<Change<'a>>,
        postponed_subjects: Option<&HashSet<&'a Subject>>,
    ) -> Result<Vec<Change<'a>>> {
        let mut postponed: Vec<Change> = Vec::new();
        for change in changes {
            if self.rollback.engine.gate().shutdown().is_requested() {
                break;
            }
            let must_wait = exclusive_subject(change).zip(postponed_subjects).is_some_and(|(subject, earlier)| {
                earlier.contains(subject) || postponed.iter().any(|(_, details)| details.subject == *subject)
            });
            match if must_wait { None } else { Some(self.undo(change).await) } {
                Some(UndoResult::Finished(UndoOutcome::Conflict(_))) if postponed_subjects.is_some() => {
                    postponed.push(change);
                }
                Some(result) => self.finish_undo(change, &result).await?,
                None => postponed.push(change),
            }
        }
        Ok(postponed)
    }

    async fn finish_undo(&self, change: Change<'a>, result: &UndoResult) -> Result<()> {
        let (entry, details) = change;
        self.rollback.reporter.undo_finished(entry, details, result);
        self.rollback.report.lock().add(entry, details, result);
        if result.is_unresolved() {
            let mut progress = self.progress.lock();
            progress.blocked_subjects.extend(exclusive_subject(change));
            progress.unresolved_targets.insert(ordering_key(change));
            return Ok(());
        }
        let needs_recovery = match result {
            UndoResult::Finished(UndoOutcome::NotNeeded) => {
                self.follows_interruption && entry.state == EntryState::Committed
            }
            other => matches!(other, UndoResult::Finished(_)),
        };
        self.progress.lock().to_recover.extend(needs_recovery.then_some(change));
        // If this line were lost, the next attempt would find the subject in a state that it cannot explain.
        let _in_flight = self.rollback.engine.gate().shutdown().delay();
        self.record(&JournalLine::RolledBack { change: entry.id, needs_recovery }).await
    }

    async fn undo(&self, change: Change<'a>) -> UndoResult {
        let Some(kind) = undo_kind_of(&change.1) else { return UndoResult::NoUndo };
        let obstacle = {
            let progress = self.progress.lock();
            let is_blocked = progress.blocked_subjects.contains(&change.1.subject);
            let is_partial = kind.is_snapshot && progress.unresolved_targets.contains(ordering_key(change));
            is_blocked
                .then_some("a later change to it stays")
                .or(is_partial.then_some("the running configuration is not wholly restored"))
        };
        if let Some(reason) = obstacle {
            return UndoResult::Finished(UndoOutcome::Conflict(reason.into()));
        }
        let undone = async { kind.undo(&self.request(change)?).await };
        undone.await.map_or_else(UndoResult::Failed, UndoResult::Finished)
    }

    fn request(&self, change: Change<'a>) -> Result<UndoRequest<'_>> {
        let (Rollback { engine, playbooks, task_contexts, is_forced, .. }, (entry, details)) = (self.rollback, change);
        let record = details.undo_record.as_ref().ok_or_else(|| Error::new("the change has no undo"))?;
        let kept = task_contexts.as_ref().and_then(|contexts| contexts.get(&entry.id)).cloned();
        let (options, context) =
            kept.map_or_else(|| engine.rebuild_context(playbooks, &entry.origin, &record.target), Ok)?;
        Ok(UndoRequest {
            record,
            subject: &details.subject,
            is_committed: entry.state != EntryState::Begun,
            is_forced: *is_forced,
            is_from_handler: entry.origin.is_handler,
            records_of_target: self.records.get(ordering_key(change)).map_or(&[], Vec::as_slice),
            contents: &self.contents,
            options,
            context,
        })
    }
}

/// Changes with the same key are undone one after another. All hosts with a local connection share one key, because
/// they are all the controller.
fn ordering_key((entry, details): Change<'_>) -> &str {
    let is_controller = undo_kind_of(details).is_some_and(|kind| kind.local_means_controller);
    match &details.undo_record {
        Some(record) if is_controller && record.target.is_local() => "",
        Some(_) => &details.subject.target,
        None => &entry.origin.delegate,
    }
}

/// The address and the port of the remote host that the change was made to.
fn host_address((_, details): Change<'_>) -> Option<(&str, Option<i64>)> {
    let is_host = undo_kind_of(details)?.local_means_controller;
    let target = &details.undo_record.as_ref().filter(|record| is_host && !record.target.is_local())?.target;
    let port = target.variables.get("ansible_ssh_port").and_then(Value::as_int);
    Some((target.variables.get("ansible_ssh_host")?.as_str()?, port))
}

/// The addresses at which several inventory hosts have changed the same thing, each on top of another's change.
fn shared_addresses<'a>(changes: &[Change<'a>]) -> HashSet<(&'a str, Option<i64>)> {
    let subjects = changes.iter().filter_map(|change| Some((host_address(change)?, &change.1.subject))).unique();
    subjects.duplicates_by(|(address, subject)| (*address, &subject.name)).map(|(address, _)| address).collect()
}

/// The change's subject, if earlier changes to that subject can be undone only after this one.
fn exclusive_subject((_, details): Change<'_>) -> Option<&Subject> {
    undo_kind_of(details).is_some_and(|kind| !kind.shares_subject).then_some(&details.subject)
}

/// `None` if the change has no undo. An unknown kind stops the rollback before this function is called.
fn undo_kind_of(details: &EntryDetails) -> Option<&'static UndoKind> {
    undo_kind(details.undo_record.as_ref()?).ok()
}
