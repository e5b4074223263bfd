//! HelmReleases, each as a real Helm release.

mod actions;
mod commands;
mod crds;
mod drift;
mod installed;
mod post_render;
mod prerequisites;
mod push;
mod rendering;
mod section;
mod simulation;
mod spec;
mod status;
mod values;

use futures::future::BoxFuture;

pub(super) use self::installed::InstalledRelease;
use self::push::Push;
use self::spec::ReleaseSpec;
use self::status::Goal;
use super::environment::{FluxEnvironment, premature};
use super::object::FluxObject;
use super::source;
use crate::cluster::mentions_denied_read;
use crate::contract::{AppStatus, Outcome, RunMode, Target, TargetAccess};
use crate::modules::k8s::app::HealthChecks;
use crate::modules::k8s::helm::{ReleaseTarget, inspect_without_storage, status_outcome};
use crate::value::{Error, Map, Result};

/// Checks the HelmRelease's fields, without reading anything.
pub(super) fn parse(release: &FluxObject) -> Result<InstalledRelease> {
    Ok(ReleaseSpec::parse(release)?.installed)
}

/// Fetches the chart and reads the values, so that what is wrong with them shows before the first write.
pub(super) async fn prepare(environment: &FluxEnvironment<'_>, release: &FluxObject) -> Result<()> {
    let spec = ReleaseSpec::parse(release)?;
    spec.installed.options(environment)?;
    source::chart(environment, release).await?;
    spec.values.read(environment).await.map(drop)
}

/// Installs or upgrades the release, and waits for it. The outcome holds the release's status as an app.
pub(super) async fn push(environment: &FluxEnvironment<'_>, release: &FluxObject) -> Outcome {
    let mut spec = match ReleaseSpec::parse(release) {
        Ok(spec) => spec,
        Err(failure) => return failure.into(),
    };
    spec.installed = acting_user(environment, &spec.installed);
    let outcome = push_as(environment, release, &spec).await;
    if !may_lack_pending_rights(environment, &spec.installed, &outcome) {
        return outcome;
    }
    spec.installed.user = None;
    push_as(environment, release, &spec).await
}

/// Uninstalls the release, if it exists.
pub(super) async fn uninstall(environment: &FluxEnvironment<'_>, release: &InstalledRelease) -> Outcome {
    let release = acting_user(environment, release);
    let (mut outcome, mut status) = (Outcome::default(), status::unknown(&release, environment.cluster.server()));
    let result = Box::pin(remove(environment, &release, &mut outcome, &mut status)).await;
    finish(environment, outcome, status, result.err())
}

/// `runbook status` only reads, so it does not need the right to impersonate.
fn acting_user(environment: &FluxEnvironment, release: &InstalledRelease) -> InstalledRelease {
    let user = release.user.clone().filter(|_| environment.context.run.mode != RunMode::Status);
    InstalledRelease { user, ..release.clone() }
}

fn is_denial(failure: &Error) -> bool {
    failure.message.contains("is forbidden: User ")
}

/// Whether a check has failed only because the service account's bindings may be among the changes that it simulates.
fn may_lack_pending_rights(environment: &FluxEnvironment, release: &InstalledRelease, outcome: &Outcome) -> bool {
    let is_denied =
        release.user.is_some() && outcome.changes.is_empty() && outcome.failure.as_ref().is_some_and(is_denial);
    let may_pass = is_denied && environment.context.check_mode && environment.cluster.has_simulated_changes();
    if let Some(binding) = environment.context.binding.as_ref().filter(|_| may_pass) {
        binding.bind_by_inputs();
    }
    may_pass
}

fn push_as<'a>(
    environment: &'a FluxEnvironment<'a>,
    release: &'a FluxObject,
    spec: &'a ReleaseSpec,
) -> BoxFuture<'a, Outcome> {
    Box::pin(async move {
        let (mut outcome, mut status) =
            (Outcome::default(), status::unknown(&spec.installed, environment.cluster.server()));
        let pushing = async {
            let (chart, values) = (source::chart(environment, release).await?, spec.values.read(environment).await?);
            Push::new(environment, spec, &chart.path, &values)?.run(&mut outcome, &mut status).await
        };
        let failure = pushing.await.err().map(|failure| match &spec.installed.user {
            // Another push may yet bind a role to the account.
            Some(user) if outcome.changes.is_empty() && is_denial(&failure) => premature(failure, user),
            _ => failure,
        });
        finish(environment, outcome, status, failure)
    })
}

async fn remove(
    environment: &FluxEnvironment<'_>,
    release: &InstalledRelease,
    outcome: &mut Outcome,
    status: &mut AppStatus,
) -> Result<()> {
    let (options, context) = (release.uninstall_options(release.options(environment)?), environment.context);
    let is_status = context.run.mode == RunMode::Status;
    if !is_status {
        release.remove(environment, outcome).await?;
    }
    let target = ReleaseTarget::open(&options, context).await?;
    match release.read(&options, target.reader()).await {
        Err(failure) if is_status && mentions_denied_read(&failure.message) => {
            inspect_without_storage(&options, context, target.reader(), status).await
        }
        stored => status::fill(status, target.reader(), stored?.as_ref(), Goal::Absent, &HealthChecks::default()).await,
    }
}

fn finish(environment: &FluxEnvironment, outcome: Outcome, mut status: AppStatus, failure: Option<Error>) -> Outcome {
    if environment.context.run.mode == RunMode::Status {
        return status_outcome(status, Map::new(), failure);
    }
    status.problems.extend(failure.iter().map(|failure| failure.message.clone()));
    Outcome { failure, access: TargetAccess::Write, apps: vec![status], ..outcome }
}

/// Adds what one session has done to the outcome of the whole push.
fn absorb(outcome: &mut Outcome, part: Outcome) {
    outcome.changes.extend(part.changes);
    outcome.command_entries.extend(part.command_entries);
    outcome.has_unknown_effects |= part.has_unknown_effects;
    outcome.side_effects = outcome.side_effects.max(part.side_effects);
}
