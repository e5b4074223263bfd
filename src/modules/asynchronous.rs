//! The `async` keyword for a module that cannot start a job on its host.
//!
//! A native module runs inside runbook, so that its changes have a plan and an undo. With `poll: 0` it runs there in
//! the background, and the run does not end before it does.

use std::pin::pin;
use std::time::Duration;

use futures::future::BoxFuture;

use super::execute::{execute, run_or_fall_back};
use super::footprint::family_of;
use super::host::{JobFile, finished_job_fields};
use crate::contract::{
    Args, AsyncKeywords, Context, LoopItem, ModuleEntry, Outcome, TargetAccess, TaskPace, Transport,
};
use crate::map;
use crate::value::{Error, Map, Result};

pub(super) async fn run(
    entry: &ModuleEntry,
    given: &Map,
    context: &Context,
    keywords: AsyncKeywords,
) -> Result<Outcome> {
    let is_detached = keywords.poll.is_zero();
    let family = family_of(entry);
    if is_detached && family == Some("Control") {
        return Err(Error::new(format!("This action ({}) does not support async.", entry.spec.short_name())));
    }
    let starts_own_job = match family {
        _ if context.check_mode => entry.spec.starts_async_job,
        None => Transport::of(context)? != Transport::NetworkCli,
        Some("Host") => entry.spec.starts_async_job || context.connection()?.needed_plugin.is_some(),
        Some(_) => false,
    };
    if starts_own_job {
        return run_or_fall_back(entry, given, context).await;
    }
    let context = Context { asynchronous: None, ..context.clone() };
    if is_detached && !context.check_mode {
        return start(entry, given, context, keywords.limit).await;
    }
    let timed = context.pace.timeout(keywords.limit, run_or_fall_back(entry, given, &context)).await;
    let mut outcome = timed.unwrap_or_else(|| Err(timed_out(keywords.limit))).unwrap_or_else(Outcome::from);
    if is_detached && !outcome.result.is_true("skipped") {
        outcome.result.insert("changed", true);
    }
    if context.run.mode.is_plan() && context.check_mode {
        // Only a real run has the job's id.
        outcome.is_incomplete = true;
        outcome.result.overlay(&map! { "started" => true, "finished" => true });
    } else {
        outcome.result.overlay(&finished_job_fields(&context)?);
    }
    Ok(outcome)
}

fn timed_out(limit: Duration) -> Error {
    Error::new(format!(
        "Timeout exceeded: async task did not complete within the requested time - {}s",
        limit.as_secs()
    ))
}

async fn start(entry: &ModuleEntry, given: &Map, context: Context, limit: Duration) -> Result<Outcome> {
    // Nobody may ever ask for the job's result, so a mistake in the task is reported now.
    if !Args::has_unsupported_option(entry.spec, given) {
        Args::new(entry.spec, given)?;
    }
    context.loop_item.run_exclusively().await?;
    let loop_item = LoopItem { variables: context.loop_item.variables.clone(), ..LoopItem::default() };
    let file = JobFile::create(&context).await?;
    let mut result = file.result_fields();
    result.insert("changed", true);
    let run = context.run.clone();
    run.jobs.start(carry_out(
        *entry,
        given.clone(),
        Context { loop_item, pace: TaskPace::of_job().into(), ..context },
        limit,
        file,
    ));
    Ok(Outcome { access: TargetAccess::Write, ..result.into() })
}

fn carry_out(
    entry: ModuleEntry,
    given: Map,
    context: Context,
    limit: Duration,
    file: JobFile,
) -> BoxFuture<'static, ()> {
    Box::pin(async move {
        let mut outcome = {
            let timed = tokio::time::timeout(limit, execute(&entry, &given, &context));
            let mut module = pin!(async { timed.await.unwrap_or_else(|_| timed_out(limit).into()) });
            tokio::select! {
                biased;
                outcome = &mut module => outcome,
                () = context.run.jobs.run_ended() => if entry.may_change() {
                    context.warn("the run waits for this job, because runbook itself makes its changes");
                    module.await
                } else {
                    Error::new("the run that started the job ended before the job did").into()
                },
            }
        };
        if !outcome.result.is_true("changed") {
            context.run.gate.discard(outcome.command_entries.drain(..));
        }
        outcome.copy_failure_to_result();
        if let Err(error) = file.finish(outcome.result).await {
            context.warn(format!("the job's result cannot be stored on `{}`: {error}", context.host));
        }
    })
}
