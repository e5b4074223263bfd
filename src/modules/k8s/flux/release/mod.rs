//! HelmReleases, each as a real Helm release.

mod actions;
mod commands;
mod crds;
mod drift;
mod installed;
mod post_render;
mod prerequisites;
mod preview;
mod push;
mod rendering;
mod retention;
mod section;
mod simulation;
mod spec;
mod status;
mod values;

pub(super) use self::installed::InstalledRelease;
pub(super) use self::preview::announce;
use self::push::Push;
use self::spec::ReleaseSpec;
use self::status::Goal;
use super::environment::{FluxEnvironment, premature};
use super::object::FluxObject;
use super::push::Attempt;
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
pub(super) async fn push(environment: &FluxEnvironment<'_>, release: &FluxObject, attempt: Attempt) -> Outcome {
    let mut spec = match ReleaseSpec::parse(release) {
        Ok(spec) => spec,
        Err(failure) => return failure.into(),
    };
    spec.installed = acting_user(environment, &spec.installed);
    let (mut outcome, mut status) =
        (Outcome::default(), status::unknown(&spec.installed, environment.cluster.server()));
    let pushing = Box::pin(async {
        let (chart, values) = (source::chart(environment, release).await?, spec.values.read(environment).await?);
        Push::new(environment, &spec, &chart.path, &values, attempt)?.run(&mut outcome, &mut status).await
    });
    let failure = pushing.await.err().map(|failure| match &spec.installed.user {
        // Another push may yet bind a role to the account.
        Some(user) if outcome.changes.is_empty() && failure.message.contains("is forbidden: User ") => {
            premature(failure, user)
        }
        _ => failure,
    });
    finish(environment, outcome, status, failure)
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

async fn remove(
    environment: &FluxEnvironment<'_>,
    release: &InstalledRelease,
    outcome: &mut Outcome,
    status: &mut AppStatus,
) -> Result<()> {
    let (options, context) = (release.uninstall_options(release.options(environment)?), environment.context);
    let is_status = context.run.mode == RunMode::Status;
    if !is_status {
        release.remove(environment, &[], outcome).await?;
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
