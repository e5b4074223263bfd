//! The gate that every write passes: the approved plan, then shutdown, then the journal, then the write itself.

use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value as Json;

use super::{Applied, Approval, Args, Change, Context, Effect, Shutdown, Subject, Target, UndoRecord};
use crate::value::{Error, Result};

/// The one way to write to a target or to the user's files. The default gate has no plan and no journal.
#[derive(Default)]
pub struct ChangeGate {
    journal: Option<Arc<dyn JournalWriter>>,
    approval: Option<Approval>,
    shutdown: Shutdown,
    /// While a plan is made, the writes that tasks have declared but do not list as changes.
    unlisted: Mutex<Approval>,
}

/// Records each write before it is made, and its result afterwards.
pub trait JournalWriter: Send + Sync {
    /// Records that a write is about to be made. If this fails, the write is not made.
    fn begin(
        &self,
        context: &Context,
        subject: &Subject,
        effect: &Effect,
        undo: Option<(UndoRecord, &Args)>,
    ) -> Result<EntryId>;

    /// Records that the write was made. `effect` and `amendment` correct what `begin` recorded.
    fn commit(&self, entry: EntryId, context: &Context, effect: Option<&Effect>, amendment: Option<Json>);

    /// Records that the write turned out to change nothing, so that history and rollback leave it out.
    fn discard(&self, entry: EntryId);
}

/// The position of an entry in its run's journal.
pub(crate) type EntryId = usize;

/// A write that has not passed the gate yet. Its futures do nothing until the gate awaits them.
pub struct PendingWrite<'a> {
    subject: &'a Subject,
    effect: &'a Effect,
    plan_check: PlanCheck<'a>,
    undo: Option<PendingUndo<'a>>,
    is_journaled: bool,
    apply: BoxFuture<'a, Result<Applied>>,
}

/// How the gate decides whether an approved plan allows a write.
pub enum PlanCheck<'a> {
    /// The plan must allow the task to change this subject.
    Subject(&'a Subject),
    /// The write's subjects are known only by running it in check mode, which this future does. The gate awaits it
    /// only if the plan expects no change of the task, and refuses the write if it then finds one.
    DryRun(BoxFuture<'a, Result<Vec<Subject>>>),
}

struct PendingUndo<'a> {
    args: &'a Args,
    record: BoxFuture<'a, Result<Option<UndoRecord>>>,
    amend: AmendUndo<'a>,
}

type AmendUndo<'a> = Box<dyn FnOnce(&Applied) -> Option<Json> + Send + 'a>;

/// What came of a write.
pub struct WriteResult {
    /// The write's journal entry. There is one for a failed write too, if the failure came after it was recorded.
    pub entry: Option<EntryId>,
    pub applied: Result<Applied>,
}

impl<'a> PendingWrite<'a> {
    /// A write that cannot be undone.
    pub fn new(
        subject: &'a Subject,
        effect: &'a Effect,
        apply: impl Future<Output = Result<Applied>> + Send + 'a,
    ) -> Self {
        Self {
            subject,
            effect,
            plan_check: PlanCheck::Subject(subject),
            undo: None,
            is_journaled: true,
            apply: Box::pin(apply),
        }
    }

    /// A change to a target, with the target's undo record.
    pub(super) fn of_change<T: Target>(
        target: &'a T,
        change: &'a Change<T::Operation>,
        args: &'a Args,
        context: &'a Context,
    ) -> Self {
        let undo = PendingUndo {
            args,
            record: Box::pin(target.undo_record(change, args, context)),
            amend: Box::new(|applied| T::amend_undo(change, applied)),
        };
        Self { undo: Some(undo), ..Self::new(&change.subject, &change.effect, target.apply(change)) }
    }

    /// For a download to the controller. It changes no target, so it must not make the run one that `rollback` picks.
    pub fn unjournaled(self) -> Self {
        Self { is_journaled: false, ..self }
    }

    pub fn with_plan_check(self, plan_check: PlanCheck<'a>) -> Self {
        Self { plan_check, ..self }
    }
}

impl ChangeGate {
    pub fn new(journal: Option<Arc<dyn JournalWriter>>, approval: Option<Approval>) -> Self {
        Self { journal, approval, ..Self::default() }
    }

    pub fn shutdown(&self) -> &Shutdown {
        &self.shutdown
    }

    /// Makes the write, unless the plan does not allow it, the run is stopping, or the journal cannot record it.
    pub async fn write(&self, context: &Context, write: PendingWrite<'_>) -> WriteResult {
        let mut entry = None;
        let applied = self.pass(context, write, &mut entry).await;
        WriteResult { entry, applied }
    }

    async fn pass(&self, context: &Context, write: PendingWrite<'_>, entry: &mut Option<EntryId>) -> Result<Applied> {
        let PendingWrite { subject, effect, plan_check, undo, is_journaled, apply } = write;
        if context.check_mode {
            return Err(Error::new(format!("`{}` cannot be changed in check mode", subject.name)));
        }
        self.check_plan(context, plan_check).await?;
        let _in_flight = self.shutdown.begin_write()?;
        context.report_activity(|| subject.name.clone());
        let Some(journal) = self.journal.as_ref().filter(|_| is_journaled) else { return apply.await };
        let (record, amend) = match undo {
            Some(PendingUndo { args, record, amend }) => (record.await?.map(|record| (record, args)), Some(amend)),
            None => (None, None),
        };
        let id = *entry.insert(journal.begin(context, subject, effect, record)?);
        let applied = apply.await?;
        journal.commit(id, context, applied.effect.as_ref(), amend.and_then(|amend| amend(&applied)));
        Ok(applied)
    }

    async fn check_plan(&self, context: &Context, plan_check: PlanCheck<'_>) -> Result<()> {
        match (plan_check, &self.approval) {
            (PlanCheck::Subject(subject), _) => self.approve(context, subject),
            (PlanCheck::DryRun(subjects), Some(approval)) if !approval.expects_changes(context) => {
                subjects.await?.iter().try_for_each(|subject| self.approve(context, subject))
            }
            (PlanCheck::DryRun(_), _) => Ok(()),
        }
    }

    /// Stops the whole run if there is a plan and it does not allow the change.
    ///
    /// `write` does this too. Asking first for all of a task's changes keeps a refused task from being half done.
    pub(super) fn approve(&self, context: &Context, subject: &Subject) -> Result<()> {
        if self.approval.as_ref().is_none_or(|approval| approval.allows(context, subject)) {
            return Ok(());
        }
        self.shutdown.request();
        Err(Error::new(format!("the plan does not hold this change to `{}`, so the run stops", subject.name))
            .hint("an earlier task or someone else has changed it since the run began; plan again"))
    }

    /// Declares a write that the task may need but does not list as a change, such as refreshing an index or running a
    /// hook after a failure. A plan allows such a write only if the task declared it while the plan was made.
    pub fn declare_unlisted(&self, context: &Context, subject: &Subject) {
        if context.run.mode.is_plan() {
            self.unlisted.lock().allow_unlisted(context, subject);
        }
    }

    /// The writes that were declared with [`Self::declare_unlisted`].
    pub fn take_unlisted(&self) -> Approval {
        std::mem::take(&mut self.unlisted.lock())
    }

    /// Takes entries out of the journal, because their writes turned out to change nothing.
    pub fn discard(&self, entries: impl IntoIterator<Item = EntryId>) {
        if let Some(journal) = &self.journal {
            entries.into_iter().for_each(|entry| journal.discard(entry));
        }
    }
}

#[cfg(test)]
mod tests;
