//! Runs a task's module, or Ansible's module of the same name if the native one lacks what the task asks for.

use std::time::Instant;

use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use super::ansible_fallback;
use super::registry::find;
use crate::contract::{Args, Context, ModuleEntry, ModuleExecutor, Outcome};
use crate::map;
use crate::value::{Error, ErrorKind, Map, Result};

/// Runs a task's module. Everything that it logs names the task and the host.
#[tracing::instrument(name = "task", level = "debug", skip_all, fields(host = %context.host, name = %context.task))]
pub(crate) async fn execute(entry: &ModuleEntry, given: &Map, context: &Context) -> Outcome {
    tracing::debug!("started");
    let started = Instant::now();
    let run = execute_within_async_limit(entry, given, context);
    // The requests of a `no_log` task may hold secrets that are not known as such, so they are not logged.
    let outcome = if context.no_log { Box::pin(run.with_subscriber(NoSubscriber::new())).await } else { run.await };
    tracing::debug!(changes = outcome.changes.len(), failed = outcome.failure.is_some(), elapsed = ?started.elapsed(), "ended");
    outcome
}

/// If the module cannot start a job on its host, the `async` limit is enforced here.
async fn execute_within_async_limit(entry: &ModuleEntry, given: &Map, context: &Context) -> Outcome {
    let run = async { run_or_fall_back(entry, given, context).await.unwrap_or_else(Outcome::from) };
    let Some(keywords) = context.asynchronous.filter(|_| !entry.spec.starts_async_job) else { return run.await };
    if keywords.poll.is_zero() {
        let refusal = Error::new(format!("runbook does not support `poll: 0` with `{}`", entry.spec.short_name()));
        return refusal.hint("only commands can be left running").into();
    }
    let timed_out = |_| Error::new(format!("the task did not end within its `async` of {:?}", keywords.limit)).into();
    let mut outcome = tokio::time::timeout(keywords.limit, run).await.unwrap_or_else(timed_out);
    outcome.result.overlay(&map! { "started" => true, "finished" => true });
    outcome
}

/// Lets a module run another native module, with the same fallback to Ansible as a task has.
pub(crate) const EXECUTOR: ModuleExecutor =
    ModuleExecutor { find, execute: |entry, given, context| Box::pin(run_or_fall_back(entry, given, context)) };

async fn run_or_fall_back(entry: &ModuleEntry, given: &Map, context: &Context) -> Result<Outcome> {
    let is_unsupported = |error: &Error| error.kind == ErrorKind::Unsupported;
    let refusal = match Args::new(entry.spec, given) {
        Err(error) if Args::has_unsupported_option(entry.spec, given) => error,
        args => match entry.run(&args?, context).await {
            Ok(Outcome { failure: Some(failure), changes, .. }) if is_unsupported(&failure) && changes.is_empty() => {
                failure
            }
            Err(failure) if is_unsupported(&failure) => failure,
            outcome => return outcome,
        },
    };
    context.loop_item.run_exclusively().await?;
    Box::pin(ansible_fallback::run_instead(entry.spec, given, refusal, context)).await
}
