//! The contract: observe, plan, apply, settle.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

use super::{Applied, Args, Change, Context, Outcome, Spec, WayBack};
use crate::cluster::Claim;
use crate::data::{Error, Map, Result};

/// A cluster, a device or a host. Modules are given only its reader; the writing is done here.
pub trait Target: Sized + Send + Sync {
    /// A handle that cannot write.
    type Reader: Sync;
    type Operation: Serialize + DeserializeOwned + Send + Sync;
    const EXISTS: bool = true;

    /// The target that the task is aimed at, over the connection that the run keeps for it.
    fn open(args: &Args, context: &Context) -> impl Future<Output = Result<Self>> + Send;

    fn reader(&self) -> &Self::Reader;

    fn apply(&self, change: &Change<Self::Operation>) -> impl Future<Output = Result<Applied>> + Send;

    /// Check mode's `apply`: writes nothing, and keeps the change for later observations in check mode to see.
    fn assume(&self, change: &Change<Self::Operation>) -> impl Future<Output = Result<Applied>> + Send;

    /// What the change touches, for a module whose loop items overlap.
    fn claim(_change: &Change<Self::Operation>) -> Option<Claim> {
        None
    }

    /// What a later run needs to take the change back, if that can be done. It is asked before the change is made.
    fn way_back(
        &self,
        _change: &Change<Self::Operation>,
        _args: &Args,
        _context: &Context,
    ) -> impl Future<Output = Result<Option<WayBack>>> + Send {
        async { Ok(None) }
    }

    /// The fields of that way back's trace that the change as it was made corrects. Null if there is none after all.
    fn retrace(_change: &Change<Self::Operation>, made: &Applied) -> Option<Json> {
        made.undo.clone()
    }

    /// What a saved plan binds of the change besides its diff, which may hide something. It is the same on each run.
    fn undisclosed(change: &Change<Self::Operation>) -> Json {
        json!(change.operation)
    }
}

type Reader<T> = <T as Target>::Reader;

/// A module that may change its target.
pub trait Module {
    const SPEC: &'static Spec;
    type Target: Target;
    type Observation: Send + Sync;

    /// Reads all that `plan` needs, from the target and from the project's files.
    fn observe(
        args: &Args,
        context: &Context,
        target: &Reader<Self::Target>,
    ) -> impl Future<Output = Result<Self::Observation>> + Send;

    /// Decides what to do. A pure function.
    fn plan(args: &Args, seen: &Self::Observation) -> Result<Plan<<Self::Target as Target>::Operation>>;

    /// Whether the later changes are still made when one fails in this way. `settle` then finds the failure.
    fn goes_on_after(_args: &Args, _failure: &Error) -> bool {
        false
    }

    /// Waits, verifies and completes the result, also when there was nothing to change.
    /// `applied` has an entry for each planned change. In check mode there is nothing to wait for.
    fn settle(
        _args: &Args,
        _context: &Context,
        _target: &Reader<Self::Target>,
        _seen: &Self::Observation,
        _applied: &[Applied],
        _result: &mut Map,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

/// A module that only reads.
pub trait Query {
    const SPEC: &'static Spec;
    type Target: Target;

    fn observe(
        args: &Args,
        context: &Context,
        target: &Reader<Self::Target>,
    ) -> impl Future<Output = Result<Outcome>> + Send;
}

#[derive(Debug)]
pub struct Plan<Operation> {
    /// The task's result so far. `changed` follows from the changes, unless it is set here or by `settle`.
    pub result: Map,
    /// In the order in which they must be made.
    pub changes: Vec<Change<Operation>>,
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

    async fn assume(&self, change: &Change<Never>) -> Result<Applied> {
        match change.operation {}
    }
}

#[derive(Serialize, serde::Deserialize)]
pub enum Never {}
