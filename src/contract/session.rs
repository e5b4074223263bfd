//! The changes of one task to one target.

use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Applied, Args, Change, Context, Effect, Outcome, PendingWrite, PlanCheck, Subject, Target, TargetAccess};
use crate::value::Result;

/// An open target, and the outcome of the task so far. It simulates a change in check mode and otherwise hands it to
/// the gate.
///
/// The driver uses one for each ordinary module. A module that must wait between its changes uses one directly.
pub(crate) struct ChangeSession<'a, T> {
    target: T,
    args: &'a Args,
    pub context: &'a Context,
    outcome: Mutex<Outcome>,
}

impl<'a, T: Target> ChangeSession<'a, T> {
    pub(crate) async fn open(args: &'a Args, context: &'a Context) -> Result<Self> {
        let outcome = Mutex::new(Outcome { access: TargetAccess::Write, ..Outcome::default() });
        Ok(Self { target: T::open(args, context).await?, args, context, outcome })
    }

    pub(crate) fn reader(&self) -> &T::Reader {
        self.target.reader()
    }

    /// Adds a change to the plan that is being made, or checks it against the approved one. A task announces all of its
    /// changes before it makes the first, so that it is refused whole.
    pub(crate) fn announce(&self, change: &Change<T::Operation>) -> Result<()> {
        let run = &self.context.run;
        if run.mode.is_plan() {
            self.outcome.lock().fingerprints.push(fingerprint(
                &change.subject,
                &change.effect,
                &T::fingerprint_data(change),
            ));
        }
        if self.context.check_mode { Ok(()) } else { run.gate.approve(self.context, &change.subject) }
    }

    /// Makes the change, or in check mode simulates it. It appears in the task's report only after [`Self::report`].
    pub(crate) async fn apply(&self, change: &Change<T::Operation>) -> Result<Applied> {
        self.apply_as_part_of(change, &change.subject).await
    }

    /// Like [`Self::apply`], for a change that a plan allows wherever it allows a change to `approved`.
    pub(crate) async fn apply_as_part_of(&self, change: &Change<T::Operation>, approved: &Subject) -> Result<Applied> {
        let context = self.context;
        if context.check_mode {
            let simulated = self.target.simulate(change).await?;
            self.outcome.lock().has_unknown_effects |= !simulated.is_fully_simulated;
            return Ok(simulated);
        }
        let write = PendingWrite::of_change(&self.target, change, self.args, context);
        let written = context.run.gate.write(context, write.with_plan_check(PlanCheck::Subject(approved))).await;
        if change.effect == Effect::Unknown {
            self.outcome.lock().command_entries.extend(written.entry);
        }
        written.applied
    }

    /// Lists a change in the task's report, with its real effect.
    pub(crate) fn report(&self, change: &Change<T::Operation>, applied: &Applied) {
        let effect = applied.effect.as_ref().unwrap_or(&change.effect);
        self.outcome.lock().changes.push((change.subject.clone(), effect.clone()));
    }

    /// Lists changes that check mode can neither make nor simulate.
    pub(super) fn report_skipped(&self, changes: &[Change<T::Operation>]) {
        let mut outcome = self.outcome.lock();
        outcome.changes.extend(changes.iter().map(|change| (change.subject.clone(), change.effect.clone())));
        outcome.has_unknown_effects = true;
    }

    /// Awaits work that only reads. A shutdown ends the wait with an error.
    pub(crate) async fn wait(&self, waiting: BoxFuture<'_, Result<()>>) -> Result<()> {
        self.context.run.gate.shutdown().cancellable(waiting).await
    }

    pub(crate) fn finish(self) -> Outcome {
        self.outcome.into_inner()
    }
}

/// The digest by which a saved plan recognizes a change. It is part of the saved plan's format.
fn fingerprint(subject: &Subject, effect: &Effect, data: &serde_json::Value) -> [u8; 32] {
    let shown = if let Effect::Known(diff) = effect { Some(diff.excerpt(0)) } else { None };
    Sha256::digest(json!([subject, shown, data]).to_string()).into()
}
