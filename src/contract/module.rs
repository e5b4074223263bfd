//! What a module implements: observe, plan and settle. The driver applies the plan between the last two.

use super::{Applied, Args, Change, Context, Outcome, Spec, Target};
use crate::value::{Error, Map, Result};

type ReaderOf<T> = <T as Target>::Reader;

/// A module that may change its target.
pub trait Module: Sized {
    const SPEC: &'static Spec;
    type Target: Target;
    type Observation: Send + Sync;

    /// Reads everything that `plan` needs, from the target and from the project's files.
    fn observe(
        args: &Args,
        context: &Context,
        target: &ReaderOf<Self::Target>,
    ) -> impl Future<Output = Result<Self::Observation>> + Send;

    /// Decides what to change. This is a pure function.
    fn plan(args: &Args, observed: &Self::Observation) -> Result<Plan<<Self::Target as Target>::Operation>>;

    /// Whether the remaining changes are still made after one fails with this error. `settle` then sees the failure.
    fn continues_after(_args: &Args, _failure: &Error) -> bool {
        false
    }

    /// Waits for the target, verifies it and completes the result. It also runs when there was nothing to change, and
    /// in check mode, where there is nothing to wait for.
    fn settle(_input: SettleInput<'_, Self>) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

/// The input of [`Module::settle`].
pub struct SettleInput<'a, M: Module> {
    pub args: &'a Args,
    pub context: &'a Context,
    pub target: &'a ReaderOf<M::Target>,
    pub observed: &'a M::Observation,
    /// One entry for each planned change, in the plan's order.
    pub applied: &'a [Applied],
    /// The task's result as `plan` left it.
    pub result: &'a mut Map,
}

/// A module that only reads.
pub trait Query {
    const SPEC: &'static Spec;
    type Target: Target;

    fn observe(
        args: &Args,
        context: &Context,
        target: &ReaderOf<Self::Target>,
    ) -> impl Future<Output = Result<Outcome>> + Send;
}

/// What a module has decided to do.
#[derive(Debug)]
pub struct Plan<Operation> {
    /// The task's result so far. `changed` follows from the changes, unless it is set here or by `settle`.
    pub result: Map,
    /// The changes, in the order in which they must be made.
    pub changes: Vec<Change<Operation>>,
}
