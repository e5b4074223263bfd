//! What a `helm` task does under `runbook status`: it reports its release's sync state and health.

mod objects;
mod without_storage;

use futures::future::BoxFuture;

pub(in crate::modules::k8s) use self::objects::{Expectation, inspect_objects};
pub(in crate::modules::k8s) use self::without_storage::inspect as inspect_without_storage;
use super::deployment::{ReleasePrediction, plan_deployment};
use super::release::{HelmModule, is_removal, reject_conflicting_options, release_status};
use super::summary::is_kept;
use super::target::{HelmReader, Release, ReleaseTarget};
use crate::cluster::helm::{ListedRelease, RELEASE_STATES};
use crate::cluster::{Json, mentions_denied_read};
use crate::contract::{
    AppKind, AppStatus, Args, Context, Health, Module, ModuleEntry, Outcome, RunMode, SideEffects, SyncState, Target,
    TargetAccess, run_module,
};
use crate::map;
use crate::modules::k8s::app::HealthChecks;
use crate::modules::k8s::findings::Findings;
use crate::value::{Error, ErrorKind, Map, Result};

pub(super) const HELM_ENTRY: ModuleEntry = ModuleEntry::composite(HelmModule::SPEC, run);

fn run<'a>(args: &'a Args, context: &'a Context) -> BoxFuture<'a, Result<Outcome>> {
    if context.run.mode == RunMode::Status {
        Box::pin(async { Ok(report(args, context).await) })
    } else {
        run_module::<HelmModule>(args, context)
    }
}

async fn report(args: &Args, context: &Context) -> Outcome {
    let [name, namespace] = ["release_name", "release_namespace"].map(|option| args.required_text(option).to_owned());
    let mut status = AppStatus { name, namespace, ..AppStatus::default() };
    status.details.kind = AppKind::HelmRelease;
    let mut result = Map::new();
    let failure = inspect(args, context, &mut status, &mut result).await.err();
    status_outcome(status, result, failure)
}

/// What a task that deploys a release returns under `runbook status`.
pub(in crate::modules::k8s) fn status_outcome(
    mut status: AppStatus,
    mut result: Map,
    mut failure: Option<Error>,
) -> Outcome {
    if let Some(failure) = &mut failure {
        status.problems.push(failure.message.clone());
        // Ansible's own module would take over, and it reports no status.
        if failure.kind == ErrorKind::Unsupported {
            failure.kind = ErrorKind::UnknownInPlan;
        }
    }
    let would_change = status.details.sync == SyncState::OutOfSync;
    result.overlay(&map! { "changed" => would_change });
    Outcome {
        result,
        failure,
        access: TargetAccess::Write,
        side_effects: if would_change { SideEffects::Target } else { SideEffects::None },
        has_unknown_effects: would_change,
        is_incomplete: true,
        apps: vec![status],
        ..Outcome::default()
    }
}

/// Fills in `status`, and what is known of the task's `result`.
async fn inspect(args: &Args, context: &Context, status: &mut AppStatus, result: &mut Map) -> Result<()> {
    reject_conflicting_options(args)?;
    let target = ReleaseTarget::open(args, context).await?;
    let helm = target.reader();
    let cluster = helm.required_cluster()?;
    status.cluster = cluster.server().into();
    let mut findings = Findings::default();
    let stored = match helm.release(args, RELEASE_STATES).await {
        Err(failure) if mentions_denied_read(&failure.message) => {
            return inspect_without_storage(args, context, helm, status).await;
        }
        latest => latest?.filter(|(listed, _)| listed.status != "uninstalled"),
    };
    if let Some((listed, release)) = &stored {
        status.revision = Some(listed.revision.clone());
        status.details.chart = Some(listed.chart.clone());
        result.insert("status", release_status(listed, release.values()));
    }
    let (expected, compared) = match expect_objects(args, context, helm, stored.as_ref(), &mut findings).await {
        Ok(expected) => (expected, Ok(())),
        // The release has a health even if the task's chart cannot be rendered.
        Err(failure) => {
            findings.lack_source();
            let objects = stored.map_or(Ok(Vec::new()), |(_, release)| release.objects())?;
            (all(objects, Expectation::Stored), Err(failure))
        }
    };
    inspect_objects(cluster, &status.namespace, expected, &HealthChecks::default(), &mut findings).await?;
    findings.fill(status);
    compared
}

fn all(objects: Vec<Json>, expectation: Expectation) -> Vec<(Json, Expectation)> {
    objects.into_iter().map(|object| (object, expectation)).collect()
}

/// Compares the release with the task. Returns the manifest of each object, with what to expect of it in the cluster.
async fn expect_objects(
    args: &Args,
    context: &Context,
    helm: &HelmReader,
    stored: Option<&Release>,
    findings: &mut Findings,
) -> Result<Vec<(Json, Expectation)>> {
    if let Some(expected) = expect_by_state(stored, is_removal(args), findings)? {
        return Ok(expected);
    }
    let (_, prediction) = plan_deployment(args, context, helm, stored).await?;
    expect_by_prediction(stored, &prediction, findings)
}

/// Compares the state of the release with the task. Returns `None` if only the chart can tell what to expect.
pub(in crate::modules::k8s) fn expect_by_state(
    stored: Option<&Release>,
    is_removal: bool,
    findings: &mut Findings,
) -> Result<Option<Vec<(Json, Expectation)>>> {
    let Some((listed, release)) = stored else {
        // The release is missing even if its chart needs something that is missing too.
        if !is_removal {
            findings.add_difference("the release is not installed");
            findings.add_health(Health::Missing);
        }
        return Ok(is_removal.then(Vec::new));
    };
    if is_removal {
        findings.add_difference("the release is to be uninstalled");
        let mut objects = release.objects()?;
        objects.retain(|object| !is_kept(object));
        return Ok(Some(all(objects, Expectation::Deleted)));
    }
    let ListedRelease { revision, status, .. } = listed;
    if status == "deployed" {
        return Ok(None);
    }
    findings.add_difference(format!("revision {revision} is {status}: {}", release.description()));
    findings.add_health(if status == "failed" { Health::Degraded } else { Health::Progressing });
    Ok(Some(all(release.objects()?, Expectation::Stored)))
}

/// Compares a release that is deployed, or not installed, with what its chart renders.
pub(in crate::modules::k8s) fn expect_by_prediction(
    stored: Option<&Release>,
    prediction: &ReleasePrediction,
    findings: &mut Findings,
) -> Result<Vec<(Json, Expectation)>> {
    let Some((listed, release)) = stored else {
        return Ok(match prediction {
            ReleasePrediction::Changed(update) => all(update.release.objects()?, Expectation::Changed),
            _ => Vec::new(),
        });
    };
    let objects = release.objects()?;
    let update = match prediction {
        ReleasePrediction::Changed(update) if update.drift.is_empty() => update,
        ReleasePrediction::Unknown => {
            findings.lack_source();
            return Ok(all(objects, Expectation::Stored));
        }
        _ => return Ok(all(objects, Expectation::Stored)),
    };
    findings.add_difference(match update.release.chart() {
        (chart, _) if chart != listed.chart => format!("its chart is to change to {chart}"),
        _ if update.before.values != update.after.values => "its values differ from the task's".into(),
        _ => "its chart now renders other manifests".into(),
    });
    let rendered = update.release.objects()?;
    let is_same_object = |one: &Json, other: &Json| {
        one["kind"] == other["kind"]
            && ["namespace", "name"].iter().all(|key| one["metadata"][key] == other["metadata"][key])
    };
    let is_deleted = |old: &&Json| !is_kept(old) && !rendered.iter().any(|new| is_same_object(old, new));
    let deleted = objects.iter().filter(is_deleted).map(|old| (old.clone(), Expectation::Deleted));
    let expect =
        |new: &Json| (new.clone(), if objects.contains(new) { Expectation::Stored } else { Expectation::Changed });
    Ok(rendered.iter().map(expect).chain(deleted).collect())
}
