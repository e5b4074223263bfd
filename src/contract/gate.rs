//! The gate that every write passes: the approved plan, then shutdown, then the lock and the journal, then the write.

use std::collections::BTreeSet;
use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::future::BoxFuture;
use serde_json::Value as Json;

use super::target::is_command;
use super::{
    Applied, Args, Change, Context, DescribedWrite, Effect, EntryId, JournalWriter, Journaling, NewEntry, Notification,
    PlanBinder, RunLock, Shutdown, StoredContent, Subject, Target, UndoRecord,
};
use crate::controller::Secrets;
use crate::value::{Error, ErrorKind, Result};

/// The one way to write to a target or to the user's files. The default gate has no plan, no lock and no journal.
#[derive(Default)]
pub struct ChangeGate {
    journal: Option<Arc<dyn JournalWriter>>,
    binder: Option<PlanBinder>,
    lock: Option<Arc<dyn RunLock>>,
    is_rolling_back: AtomicBool,
    /// That of the run, and that of its rollback, which must go on although the run has been stopped.
    shutdowns: [Shutdown; 2],
}

/// A write that has not passed the gate yet. Its futures do nothing until the gate awaits them.
pub struct PendingWrite<'a> {
    subject: &'a Subject,
    effect: &'a Effect,
    plan_check: PlanCheck<'a>,
    undo: Option<PendingUndo<'a>>,
    is_journaled: bool,
    is_command: bool,
    apply: BoxFuture<'a, Result<Applied>>,
}

/// How the gate decides whether an approved plan allows a write.
pub enum PlanCheck<'a> {
    /// The plan must hold the write that this function describes. It is called only if there is a plan.
    Write(WriteDescriber<'a>),
    /// The write cannot be described, so the plan must allow its task. Otherwise the gate awaits this future, which
    /// runs the task in check mode, and refuses the write if that returns true because it found a change.
    DryRun(BoxFuture<'a, Result<bool>>),
}

pub(super) type WriteDescriber<'a> = Box<dyn Fn() -> Result<DescribedWrite> + Send + Sync + 'a>;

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
    /// A write that cannot be undone. Unless it gets another plan check, a plan binds it as a download.
    pub fn new(
        subject: &'a Subject,
        effect: &'a Effect,
        apply: impl Future<Output = Result<Applied>> + Send + 'a,
    ) -> Self {
        Self {
            subject,
            effect,
            plan_check: PlanCheck::Write(Box::new(|| Ok(DescribedWrite::download(&subject.name)))),
            undo: None,
            is_journaled: true,
            is_command: true,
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
        let is_journaled = T::journaling(change) != Journaling::Omitted;
        let is_command = is_command::<T>(change);
        Self {
            undo: Some(undo),
            is_journaled,
            is_command,
            ..Self::new(&change.subject, &change.effect, target.apply(change))
        }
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
    pub fn new(journal: Option<Arc<dyn JournalWriter>>, binder: Option<PlanBinder>) -> Self {
        Self { journal, binder, ..Self::default() }
    }

    pub fn with_lock(self, lock: Option<Arc<dyn RunLock>>) -> Self {
        Self { lock, ..self }
    }

    /// There is a binder only if the run saves a plan or is bound to one.
    pub fn binder(&self) -> Option<&PlanBinder> {
        self.binder.as_ref().filter(|_| !self.is_rolling_back())
    }

    fn journal(&self) -> Option<&dyn JournalWriter> {
        self.journal.as_deref().filter(|_| !self.is_rolling_back())
    }

    pub fn shutdown(&self) -> &Shutdown {
        &self.shutdowns[usize::from(self.is_rolling_back())]
    }

    /// From now on, writes are undos and their handlers. They need the lock, but no plan binds them and no journal holds
    /// them.
    pub fn start_rollback(&self) {
        self.is_rolling_back.store(true, Ordering::Relaxed);
    }

    pub fn is_rolling_back(&self) -> bool {
        self.is_rolling_back.load(Ordering::Relaxed)
    }

    /// Waits until no other run holds any of the hosts, if this run takes a lock at all.
    pub async fn acquire_lock(&self, hosts: impl FnOnce() -> BTreeSet<String>) -> Result<()> {
        let Some(lock) = &self.lock else { return Ok(()) };
        self.shutdown().cancellable(lock.acquire(hosts())).await
    }

    async fn verify_lock(&self) -> Result<()> {
        let Some(lock) = &self.lock else { return Ok(()) };
        lock.verify().await.inspect_err(|_| self.shutdown().request())
    }

    /// Keeps content for the undo record that a target is building. See [`JournalWriter::store`].
    pub async fn store_content(&self, content: impl Read + Send) -> Result<StoredContent> {
        self.journal().ok_or_else(|| Error::new("the run keeps no journal"))?.store(Box::new(content)).await
    }

    /// Makes the write, unless the plan does not allow it, the run is stopping, or the journal cannot record it.
    pub async fn write(&self, context: &Context, write: PendingWrite<'_>) -> WriteResult {
        let mut entry = None;
        let applied = self.pass(context, write, &mut entry).await;
        WriteResult { entry, applied }
    }

    async fn pass(&self, context: &Context, write: PendingWrite<'_>, entry: &mut Option<EntryId>) -> Result<Applied> {
        let PendingWrite { subject, effect, plan_check, undo, is_journaled, is_command, apply } = write;
        if context.check_mode {
            return Err(Error::new(format!("`{}` cannot be changed in check mode", subject.name)));
        }
        self.check_plan(context, subject, plan_check).await?;
        let _in_flight = self.shutdown().begin_write()?;
        context.report_activity(|| subject.name.clone());
        let Some(journal) = self.journal().filter(|_| is_journaled) else {
            self.verify_lock().await?;
            return apply.await;
        };
        let (undo, amend) = match undo {
            Some(PendingUndo { args, record, amend }) => (record.await?.map(|record| (record, args)), Some(amend)),
            None => (None, None),
        };
        if !is_command {
            warn_of_loss(context, subject, undo.as_ref().map(|(record, _)| record));
        }
        // Each may take a round trip to the state store.
        let begin = journal.begin(context, NewEntry { subject, effect, is_command, undo });
        let (begun, verified) = tokio::join!(begin, self.verify_lock());
        let id = begun?;
        verified.inspect_err(|_| journal.discard(id))?;
        *entry = Some(id);
        let applied = apply.await.inspect_err(|error| {
            if error.kind == ErrorKind::Outdated {
                journal.discard(id);
                *entry = None;
            }
        })?;
        if applied.is_unchanged {
            journal.discard(id);
            *entry = None;
        } else {
            journal.commit(id, context, applied.effect.as_ref(), amend.and_then(|amend| amend(&applied)));
        }
        Ok(applied)
    }

    async fn check_plan(&self, context: &Context, subject: &Subject, plan_check: PlanCheck<'_>) -> Result<()> {
        let Some(binder) = self.binder().filter(|binder| binder.is_enforcing()) else { return Ok(()) };
        let is_allowed = match plan_check {
            PlanCheck::Write(describe) => binder.allows_write(context, &describe()?),
            PlanCheck::DryRun(would_change) => binder.allows_task(context) || !would_change.await?,
        };
        if is_allowed { Ok(()) } else { Err(self.refuse(&subject.name)) }
    }

    /// Adds a write to the plan that is being made, or stops the whole run if the approved plan does not allow it.
    ///
    /// `write` checks the plan too. Asking first for all of a task's changes keeps a refused task from being half done.
    pub fn announce(&self, context: &Context, describe: impl FnOnce() -> Result<DescribedWrite>) -> Result<()> {
        let Some((binder, binding)) = self.binder().zip(context.binding.as_ref()) else { return Ok(()) };
        if context.run.mode.is_plan() {
            binder.record_write(binding, &describe()?, false);
        } else if !context.check_mode {
            let write = describe()?;
            if !binder.allows_write(context, &write) {
                return Err(self.refuse(&write.subject));
            }
        }
        Ok(())
    }

    /// Declares a write that the task may need but does not list as a change, such as refreshing an index or running a
    /// hook after a failure. A plan allows such a write only if the task declared it while the plan was made.
    pub fn declare_unlisted(&self, context: &Context, describe: impl FnOnce() -> Result<DescribedWrite>) -> Result<()> {
        if let Some((binder, binding)) = self.binder().zip(context.binding.as_ref())
            && context.run.mode.is_plan()
        {
            binder.record_write(binding, &describe()?, true);
        }
        Ok(())
    }

    fn refuse(&self, subject: &str) -> Error {
        self.shutdown().request();
        Error::new(format!("the plan does not hold this change to `{subject}`, so the run stops"))
            .hint("the task, what it reads or its target has changed since the plan was made; plan again")
    }

    /// See [`JournalWriter::revise_notification`].
    pub fn revise_notification(&self, entries: &[EntryId], notification: Option<&Notification>) {
        if let Some(journal) = self.journal() {
            journal.revise_notification(entries, notification);
        }
    }

    /// Takes entries out of the journal, because their writes turned out to change nothing.
    pub fn discard(&self, entries: impl IntoIterator<Item = EntryId>) {
        if let Some(journal) = self.journal() {
            entries.into_iter().for_each(|entry| journal.discard(entry));
        }
    }
}

/// Says before a change is made that a rollback will not undo all of it.
fn warn_of_loss(context: &Context, subject: &Subject, record: Option<&UndoRecord>) {
    let name = if context.no_log { Secrets::NO_LOG } else { &subject.name };
    match record {
        None => context.warn(format!("the change to `{name}` has no undo")),
        Some(UndoRecord { lost: Some(lost), .. }) => {
            context.warn(format!("the change to `{name}` has no undo for {lost}"));
        }
        Some(_) => {}
    }
}

#[cfg(test)]
mod tests;
