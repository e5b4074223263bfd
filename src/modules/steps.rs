//! Taking a module through its steps. Check mode, the plan and the journal live here, so that no module can forget them.

use itertools::Itertools;
use sha2::{Digest, Sha256};

use super::{Applied, Args, Change, Context, Effect, Module, Outcome, Plan, Query, Reach, Target};
use crate::data::Result;
use crate::map;

pub(super) async fn run_module<M: Module>(args: &Args, context: &Context) -> Result<Outcome> {
    let mut outcome = Outcome { reach: reach::<M::Target>(Reach::Changing), ..Outcome::default() };
    outcome.failure = run_steps::<M>(args, context, &mut outcome).await.err();
    if !outcome.result.contains_key("changed") {
        outcome.result.insert("changed", !outcome.changes.is_empty());
    }
    Ok(outcome)
}

pub(super) async fn run_query<Q: Query>(args: &Args, context: &Context) -> Result<Outcome> {
    let observed = async { Q::observe(args, context, Q::Target::open(args, context).await?.reader()).await };
    Ok(Outcome { reach: reach::<Q::Target>(Reach::Reading), ..observed.await.unwrap_or_else(Outcome::from) })
}

pub(super) async fn only_observe<M: Module>(args: &Args, context: &Context) -> Result<()> {
    M::observe(args, context, M::Target::open(args, context).await?.reader()).await.map(drop)
}

fn reach<T: Target>(reach: Reach) -> Reach {
    if T::EXISTS { reach } else { Reach::None }
}

async fn run_steps<M: Module>(args: &Args, context: &Context, outcome: &mut Outcome) -> Result<()> {
    let target = M::Target::open(args, context).await?;
    let seen = M::observe(args, context, target.reader()).await?;
    let Plan { result, changes } = M::plan(args, &seen)?;
    outcome.result = result;
    if context.shared.plans {
        outcome.fingerprints = changes.iter().map(fingerprint::<M::Target>).collect();
    }
    if context.check_mode && !changes.is_empty() && changes.iter().all(|change| change.effect == Effect::Unknown) {
        let message = "Command would have run if not in check mode";
        outcome.result.overlay(&map! { "skipped" => true, "changed" => false, "msg" => message });
        outcome.changes = changes.into_iter().map(|change| (change.subject, change.effect)).collect();
        outcome.is_unforeseen = true;
        return Ok(());
    }
    let oversight = &context.shared.oversight;
    if !context.check_mode {
        changes.iter().try_for_each(|change| oversight.approve(context, &change.subject))?;
    }
    let mut applied = Vec::with_capacity(changes.len());
    context.turn.iter().for_each(|turn| turn.narrow(changes.iter().filter_map(M::Target::claim).collect()));
    for change in changes {
        if let Some(turn) = &context.turn {
            turn.await_write().await;
        }
        let made = match context.check_mode {
            true => target.assume(&change).await.inspect(|it| outcome.is_unforeseen |= !it.is_foreseen),
            false => make(&target, &change, args, context, outcome).await,
        };
        context.turn.iter().for_each(|turn| turn.note_write());
        applied.push(match made {
            Ok(mut done) => {
                outcome.changes.push((change.subject, done.effect.take().unwrap_or(change.effect)));
                if let Some(failure) = done.failure {
                    // As in Ansible, a push that fails does not count as changed. Its diff shows how far it came.
                    outcome.result.insert("changed", outcome.changes.len() > 1);
                    return Err(failure);
                }
                done
            }
            Err(failure) if M::goes_on_after(args, &failure) => {
                Applied { failure: Some(failure), ..Applied::default() }
            }
            Err(failure) => return Err(failure),
        });
    }
    if !outcome.changes.is_empty() {
        context.note(|| format!("waiting for {}", outcome.changes.iter().map(|(it, _)| &it.name).take(8).join(", ")));
    }
    oversight.halt.cuts_short(M::settle(args, context, target.reader(), &seen, &applied, &mut outcome.result)).await
}

pub(super) async fn make<T: Target>(
    target: &T,
    change: &Change<T::Operation>,
    args: &Args,
    context: &Context,
    outcome: &mut Outcome,
) -> Result<Applied> {
    let oversight = &context.shared.oversight;
    let _in_flight = oversight.halt.admit()?;
    context.note(|| change.subject.name.clone());
    let Some(ledger) = &oversight.ledger else { return target.apply(change).await };
    let way_back = target.way_back(change, args, context).await?;
    let ticket = ledger.ahead((args, context), &change.subject, &change.effect, way_back)?;
    outcome.commands.extend((change.effect == Effect::Unknown).then_some(ticket));
    let made = target.apply(change).await?;
    ledger.made(ticket, context, made.effect.as_ref(), T::retrace(change, &made));
    Ok(made)
}

pub(super) fn fingerprint<T: Target>(change: &Change<T::Operation>) -> [u8; 32] {
    let shown = if let Effect::Known(diff) = &change.effect { Some(diff.excerpt(0)) } else { None };
    Sha256::digest(serde_json::json!([change.subject, shown, T::undisclosed(change)]).to_string()).into()
}
