//! Taking a run's changes back, the last first.

use std::collections::{HashMap, HashSet};

use futures::future::join_all;
use itertools::Itertools;
use parking_lot::Mutex;

use super::{Details, Entry, Journal, State};
use crate::contract::{ChangeGate, Context, EntryId, Subject, UndoKind, UndoOutcome, UndoRequest};
use crate::engine::Engine;
use crate::modules::undo_kind;
use crate::playbook::Playbook;
use crate::value::{Error, Map, Result};

/// How many targets are worked on at once.
const MOST_AT_ONCE: usize = 32;

pub enum Verdict {
    Met(UndoOutcome),
    NoUndo,
    Failed(Error),
}

pub struct Rollback<'a> {
    pub engine: &'a Engine,
    pub playbooks: &'a [Playbook],
    /// From a run that has just ended. See [`super::Recorder::take_at_hand`].
    pub at_hand: HashMap<EntryId, (Map, Context)>,
    pub gate: &'a ChangeGate,
    pub is_check: bool,
    pub is_forced: bool,
    pub report: &'a (dyn Fn(&Entry, &Details, &Verdict) + Sync),
}

impl Verdict {
    /// Whether the change is still there, though it has an undo.
    pub fn is_open(&self) -> bool {
        matches!(self, Self::Met(UndoOutcome::Conflict(_)) | Self::Failed(_))
    }
}

impl Rollback<'_> {
    pub async fn run(&self, journal: &Journal) -> Result<Vec<Verdict>> {
        let marker = Mutex::new(journal.lock()?);
        let details = journal.details()?;
        details
            .iter()
            .flat_map(|details| &details.way_back)
            .try_for_each(|record| undo_kind(record)?.validate(record))?;
        let mut changes =
            journal.entries.iter().zip(&details).rev().filter(|(it, _)| it.state != State::TakenBack).collect_vec();
        changes.sort_by_key(|(_, details)| kind_of(details).is_some_and(|kind| kind.is_snapshot));
        let (verdicts, stuck) = (Mutex::new(Vec::new()), Mutex::new(HashSet::<&Subject>::new()));
        let mut has_open = HashSet::new();
        // What one task did to different targets was done side by side, and is undone so.
        for of_task in changes.chunk_by(|one, next| one.0.origin.locations == next.0.origin.locations) {
            let by_target = of_task.iter().copied().into_group_map_by(|(entry, details)| place_of(entry, details));
            for targets in by_target.into_iter().sorted_by_key(|(target, _)| *target).collect_vec().chunks(MOST_AT_ONCE)
            {
                let mut turns = Vec::new();
                for (target, changes) in targets {
                    let (marker, verdicts, stuck, is_unsettled) =
                        (&marker, &verdicts, &stuck, has_open.contains(target));
                    turns.push(async move {
                        let mut is_open = false;
                        for (entry, details) in changes {
                            if self.gate.shutdown().is_requested() {
                                break;
                            }
                            let is_stuck = stuck.lock().contains(&details.subject);
                            let verdict = self.take_back(entry, details, is_stuck, is_unsettled).await;
                            (self.report)(entry, details, &verdict);
                            if verdict.is_open() {
                                is_open = true;
                                let shares_subject = kind_of(details).is_some_and(|kind| kind.shares_subject);
                                stuck.lock().extend((!shares_subject).then_some(&details.subject));
                            } else if !self.is_check {
                                marker.lock().taken_back(entry.ticket)?;
                            }
                            verdicts.lock().push(verdict);
                        }
                        Ok::<_, Error>(is_open.then_some(*target))
                    });
                }
                for open in join_all(turns).await {
                    has_open.extend(open?);
                }
            }
        }
        Ok(verdicts.into_inner())
    }

    /// It `is_stuck` if a later change to the same thing stays, and its target `is_unsettled` if any change to it does.
    async fn take_back(&self, entry: &Entry, details: &Details, is_stuck: bool, is_unsettled: bool) -> Verdict {
        let Some((record, kind)) = details.way_back.as_ref().zip(kind_of(details)) else { return Verdict::NoUndo };
        if is_stuck {
            return Verdict::Met(UndoOutcome::Conflict("a later change to it stays".into()));
        } else if is_unsettled && kind.is_snapshot {
            return Verdict::Met(UndoOutcome::Conflict("the running configuration is not wholly restored".into()));
        }
        let undone = async {
            let found = || self.engine.rebuild_context(self.playbooks, &entry.origin, &record.target);
            let (options, context) = self.at_hand.get(&entry.ticket).cloned().map_or_else(found, Ok)?;
            let (subject, is_committed) = (&details.subject, entry.state == State::Made);
            let (is_forced, gate) = (self.is_forced, self.gate);
            kind.undo(&UndoRequest { record, subject, is_committed, is_forced, options, context, gate }).await
        };
        undone.await.map_or_else(Verdict::Failed, Verdict::Met)
    }
}

/// Changes in one place are undone in order. Hosts with a local connection are all this machine.
fn place_of<'a>(entry: &'a Entry, details: &'a Details) -> &'a str {
    let is_controller = kind_of(details).is_some_and(|kind| kind.local_means_controller);
    match &details.way_back {
        Some(record) if is_controller && record.target.is_local() => "",
        Some(_) => &details.subject.target,
        None => &entry.origin.delegate,
    }
}

/// `None` if the change has no undo. An unknown kind has stopped the rollback before this is asked.
fn kind_of(details: &Details) -> Option<&'static UndoKind> {
    undo_kind(details.way_back.as_ref()?).ok()
}
