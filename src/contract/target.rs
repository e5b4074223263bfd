//! What a kind of target implements: opening a connection, and applying or simulating a change.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{
    Action, Applied, Args, Change, ChangeDescription, ChangeSummary, Context, Effect, LoopClaim, UndoRecord, WriteKey,
};
use crate::value::Result;

/// How the journal holds a change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Journaling {
    /// It is expected to have an undo, unless its action or its effect shows it to be a command.
    Change,
    /// It is listed like a command, although its effect is known: nobody expects an eviction to be undone.
    Command,
    /// It only writes to the controller, as `fetch` does, so it is left out.
    Omitted,
}

/// Whether the change runs something instead of reaching a state.
pub(super) fn is_command<T: Target>(change: &Change<T::Operation>) -> bool {
    T::journaling(change) == Journaling::Command || T::action(change) == Action::Run || change.effect == Effect::Unknown
}

/// The thing that a module changes. A module gets only the target's reader, so it cannot write past the gate.
pub trait Target: Sized + Send + Sync {
    /// A handle that cannot write.
    type Reader: Sync;
    /// The description of one write, as plain data.
    type Operation: Serialize + DeserializeOwned + Send + Sync;
    /// False only for `()`, the target of a module that needs none.
    const EXISTS: bool = true;

    /// Opens the task's target, over the connection that the run keeps for it.
    fn open(args: &Args, context: &Context) -> impl Future<Output = Result<Self>> + Send;

    fn reader(&self) -> &Self::Reader;

    /// Comes before the gate. If the change can interrupt a service, this acquires the task's [`super::TaskPace`].
    fn keep_pace(
        &self,
        _change: &Change<Self::Operation>,
        _context: &Context,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Writes the change. Only the gate awaits this. After an error of the kind `Outdated`, which says that nothing was
    /// written, the driver starts again with observing.
    fn apply(&self, change: &Change<Self::Operation>) -> impl Future<Output = Result<Applied>> + Send;

    /// Replaces `apply` in check mode. It writes nothing, and remembers the change so that later tasks observe it.
    fn simulate(&self, change: &Change<Self::Operation>) -> impl Future<Output = Result<Applied>> + Send;

    /// What the change touches. Only a target whose modules run loop items concurrently implements this.
    fn claim(_change: &Change<Self::Operation>) -> Option<Arc<dyn LoopClaim>> {
        None
    }

    /// What the change rewrites, if two tasks that do so at the same time would lose one of their changes.
    fn write_keys(&self, _change: &Change<Self::Operation>) -> impl Future<Output = Result<Vec<WriteKey>>> + Send {
        async { Ok(Vec::new()) }
    }

    /// Drops whatever has been read ahead, before the task observes again.
    fn refresh(&self) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Whether the change is how users restart something on this target, although it is no command.
    fn is_restart(_change: &Change<Self::Operation>) -> bool {
        false
    }

    fn journaling(_change: &Change<Self::Operation>) -> Journaling {
        Journaling::Change
    }

    /// What a later run needs to roll the change back, if that is possible. The gate asks before it writes.
    fn undo_record(
        &self,
        _change: &Change<Self::Operation>,
        _args: &Args,
        _context: &Context,
    ) -> impl Future<Output = Result<Option<UndoRecord>>> + Send {
        async { Ok(None) }
    }

    /// Corrections to the undo record's state that are known only after the write, such as a new object's uid.
    /// JSON's null means that the change cannot be undone after all.
    fn amend_undo(_change: &Change<Self::Operation>, applied: &Applied) -> Option<Json> {
        applied.undo.clone()
    }

    /// What a saved plan binds about the target: which machine or cluster it is, and as whom the task acts on it. It
    /// holds no credentials, because a plan may be made with other ones.
    fn identity(&self, context: &Context) -> Result<Json>;

    fn action(change: &Change<Self::Operation>) -> Action;

    /// What a saved plan binds about the change. It must be equal in a plan and in the run that follows it.
    fn describe(&self, change: &Change<Self::Operation>, context: &Context) -> Result<ChangeDescription>;

    /// The entries that reports list for the change. `effect` is the real one if the change has been made.
    fn summarize(&self, change: &Change<Self::Operation>, effect: &Effect) -> Vec<ChangeSummary> {
        let summary = ChangeSummary::new(change.subject.clone(), Self::action(change), effect.clone());
        vec![ChangeSummary { can_be_undone: change.undo.is_some(), ..summary }]
    }
}

/// The target of a module that needs none.
impl Target for () {
    type Reader = ();
    type Operation = Never;
    const EXISTS: bool = false;

    async fn open(_: &Args, _: &Context) -> Result<Self> {
        Ok(())
    }

    fn reader(&self) -> &Self {
        self
    }

    async fn apply(&self, change: &Change<Never>) -> Result<Applied> {
        match change.operation {}
    }

    async fn simulate(&self, change: &Change<Never>) -> Result<Applied> {
        match change.operation {}
    }

    fn identity(&self, _: &Context) -> Result<Json> {
        Ok(Json::Null)
    }

    fn action(change: &Change<Never>) -> Action {
        match change.operation {}
    }

    fn describe(&self, change: &Change<Never>, _: &Context) -> Result<ChangeDescription> {
        match change.operation {}
    }
}

/// The operation of a target that has none. `Infallible` would do, but serde does not implement its traits for it.
#[derive(Serialize, Deserialize)]
pub enum Never {}
