//! Takes a module through its steps: observe, plan, apply, settle.

use futures::future::BoxFuture;
use itertools::Itertools;

use super::target::is_command;
use super::{
    Applied, Args, Change, ChangeSession, Context, Effect, Module, Outcome, Plan, Query, SettleInput, Target,
    TargetAccess,
};
use crate::map;
use crate::value::{Error, Map, Result};

/// How many subjects the live view names while a task waits.
const MAX_SUBJECTS_SHOWN: usize = 8;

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
    let observed = M::observe(args, context, target).await?;
    let Plan { result: planned, changes } = M::plan(args, &observed)?;
    *result = planned;
    let continues_after = &|failure: &_| M::continues_after(args, failure);
    let Some(applied) = apply_all(session, &changes, continues_after, result).await? else { return Ok(()) };
    let input = SettleInput { args, context, target, observed: &observed, applied: &applied, result };
    session.wait(Box::pin(M::settle(input))).await
}

/// Makes the changes in order. Returns `None` if check mode or a rollback skips the task.
///
/// This is generic over the target and not the module, so that it is compiled a few times and not once for each module.
async fn apply_all<T: Target>(
    session: &ChangeSession<'_, T>,
    changes: &[Change<T::Operation>],
    continues_after: &(dyn Fn(&Error) -> bool + Sync),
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
    for change in changes {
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
            Err(failure) if continues_after(&failure) => {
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
