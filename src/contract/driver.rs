//! Takes a module through its steps: observe, plan, apply, settle.

use std::collections::BTreeSet;

use futures::future::BoxFuture;
use itertools::Itertools;

use super::target::is_command;
use super::write_locks::WriteLocks;
use super::{
    Applied, Args, Change, ChangeSession, Context, Effect, Module, Outcome, Plan, Query, SettleInput, Target,
    TargetAccess,
};
use crate::map;
use crate::value::{Error, ErrorKind, Map, Result};

/// How many subjects the live view names while a task waits.
const MAX_SUBJECTS_SHOWN: usize = 8;
/// How often a task plans its changes before it gives up, if something outside the run keeps changing their subject.
const MAX_ATTEMPTS: usize = 100;

/// Runs a module. After a failure, the outcome still lists the changes that were made.
pub(crate) fn run_module<'a, M: Module + 'static>(
    args: &'a Args,
    context: &'a Context,
) -> BoxFuture<'a, Result<Outcome>> {
    Box::pin(run_in_session::<M::Target>(args, context, |args, session, result| {
        Box::pin(run_steps::<M>(args, session, result))
    }))
}

/// [`run_steps`] without the module's type, so that the code around it is compiled once for each target.
type Steps<T> = for<'a> fn(&'a Args, &'a ChangeSession<'a, T>, &'a mut Map) -> BoxFuture<'a, Result<()>>;

async fn run_in_session<T: Target>(args: &Args, context: &Context, steps: Steps<T>) -> Result<Outcome> {
    let mut result = Map::new();
    let mut outcome = match ChangeSession::open(args, context).await {
        Ok(session) => {
            let failure = steps(args, &session, &mut result).await.err();
            Outcome { failure, ..session.finish() }
        }
        Err(failure) => failure.into(),
    };
    if !result.contains_key("changed") {
        result.insert("changed", !outcome.changes.is_empty());
    }
    outcome.result = result;
    outcome.access = access::<T>(TargetAccess::Write);
    Ok(outcome)
}

pub(super) async fn run_query<Q: Query>(args: &Args, context: &Context) -> Result<Outcome> {
    let observed = async { Q::observe(args, context, Q::Target::open(args, context).await?.reader()).await };
    Ok(Outcome { access: access::<Q::Target>(TargetAccess::Read), ..observed.await.unwrap_or_else(Outcome::from) })
}

pub(super) async fn observe_only<M: Module>(args: &Args, context: &Context) -> Result<()> {
    M::observe(args, context, M::Target::open(args, context).await?.reader()).await.map(drop)
}

fn access<T: Target>(access: TargetAccess) -> TargetAccess {
    if T::EXISTS { access } else { TargetAccess::None }
}

async fn run_steps<M: Module>(args: &Args, session: &ChangeSession<'_, M::Target>, result: &mut Map) -> Result<()> {
    let (context, target) = (session.context, session.reader());
    let continues_after = &|failure: &_| M::continues_after(args, failure);
    let mut attempts = Attempts { locks: WriteLocks::new(context), count: 0 };
    let (observed, applied) = loop {
        attempts.locks.start_observing();
        let observed = M::observe(args, context, target).await?;
        let Plan { result: planned, changes } = M::plan(args, &observed)?;
        *result = planned;
        match attempts.make(session, &changes, continues_after, result).await? {
            Attempt::Made(applied) => break (observed, applied),
            Attempt::Skipped => return Ok(()),
            Attempt::Outdated => session.target().refresh().await,
        }
    };
    drop(attempts);
    let input = SettleInput { args, context, target, observed: &observed, applied: &applied, result };
    session.wait(Box::pin(M::settle(input))).await
}

/// What came of one plan of a task.
enum Attempt {
    Made(Vec<Applied>),
    /// Check mode or a rollback skips the task.
    Skipped,
    /// The target is no longer as it was observed. The changes that were made before that showed stay made.
    Outdated,
}

/// What a task keeps from one plan to the next.
struct Attempts {
    locks: WriteLocks,
    count: usize,
}

impl Attempts {
    /// This is generic over the target and not the module, so that it is compiled a few times and not once for each.
    async fn make<T: Target>(
        &mut self,
        session: &ChangeSession<'_, T>,
        changes: &[Change<T::Operation>],
        continues_after: &(dyn Fn(&Error) -> bool + Sync),
        result: &mut Map,
    ) -> Result<Attempt> {
        let (context, target) = (session.context, session.target());
        let (mut keys, mut locked_count) = (BTreeSet::new(), 0);
        for (index, change) in changes.iter().enumerate() {
            let own = target.write_keys(change).await?;
            locked_count = if own.is_empty() { locked_count } else { index + 1 };
            keys.extend(own);
        }
        // A task never waits for the pace while it holds a lock, since those that have the pace may need that lock.
        for change in changes.iter().take(locked_count).filter(|_| !context.check_mode) {
            target.keep_pace(change, context).await?;
        }
        if !self.locks.acquire(keys, context).await? {
            return Ok(Attempt::Outdated);
        }
        self.count += 1;
        let before_change = |index| {
            if index == locked_count {
                self.locks.release();
            }
        };
        match apply_all(session, changes, continues_after, before_change, result).await {
            Err(failure) if failure.kind == ErrorKind::Outdated && self.count < MAX_ATTEMPTS => Ok(Attempt::Outdated),
            applied => Ok(applied?.map_or(Attempt::Skipped, Attempt::Made)),
        }
    }
}

/// Makes the changes in order, and gives `before_change` the index of each. Returns `None` if the task is skipped.
async fn apply_all<T: Target>(
    session: &ChangeSession<'_, T>,
    changes: &[Change<T::Operation>],
    continues_after: &(dyn Fn(&Error) -> bool + Sync),
    mut before_change: impl FnMut(usize) + Send,
    result: &mut Map,
) -> Result<Option<Vec<Applied>>> {
    let context = session.context;
    // The state that a handler asks for is what the run wanted. If the run reached it, the rollback has just undone that.
    let runs_something = |change| is_command::<T>(change) || T::is_restart(change);
    if context.run.gate.is_rolling_back() && !changes.is_empty() && !changes.iter().any(runs_something) {
        let message = "a rollback's handlers only run commands and restarts";
        result.overlay(&map! { "skipped" => true, "changed" => false, "msg" => message });
        return Ok(None);
    }
    changes.iter().try_for_each(|change| session.announce(change))?;
    if context.check_mode && !changes.is_empty() && changes.iter().all(|change| change.effect == Effect::Unknown) {
        let message = "Command would have run if not in check mode";
        result.overlay(&map! { "skipped" => true, "changed" => false, "msg" => message });
        session.report_skipped(changes);
        return Ok(None);
    }
    let turn = context.loop_item.turn.as_deref();
    if let Some(turn) = turn {
        turn.narrow_claim(changes.iter().filter_map(T::claim).collect());
    }
    let mut applied = Vec::with_capacity(changes.len());
    let mut made = Vec::new();
    for (index, change) in changes.iter().enumerate() {
        before_change(index);
        if let Some(turn) = turn {
            turn.wait_to_write().await;
        }
        let written = session.apply(change).await;
        if let Some(turn) = turn {
            turn.finish_write();
        }
        match written {
            Ok(written) => {
                session.report(change, &written);
                if let Some(failure) = written.failure {
                    // As in Ansible, a change that fails part way does not count as changed. Its diff shows how far it
                    // came.
                    result.insert("changed", !made.is_empty());
                    return Err(failure);
                }
                made.push(&change.subject.name);
                applied.push(written);
            }
            Err(failure) if failure.kind != ErrorKind::Outdated && continues_after(&failure) => {
                applied.push(Applied { failure: Some(failure), ..Applied::default() });
            }
            Err(failure) => return Err(failure),
        }
    }
    if !made.is_empty() {
        context.report_activity(|| format!("waiting for {}", made.iter().take(MAX_SUBJECTS_SHOWN).join(", ")));
    }
    Ok(Some(applied))
}

#[cfg(test)]
mod tests;
