//! The status of a Helm release for a user who may not read the Secrets in which Helm stores it. The task's chart is
//! rendered, and compared with the objects themselves.

use futures::future::try_join_all;
use itertools::Itertools;

use super::objects::{ReleaseObject, read_release_objects};
use crate::cluster::helm::{HelmCommand, parse_manifest};
use crate::cluster::{ClusterReader, Json, LabelSelector, ObjectAddress, ObjectSelection, items, text};
use crate::contract::{AppStatus, Args, Context, Health};
use crate::modules::k8s::app::HealthChecks;
use crate::modules::k8s::findings::{COMMON_KINDS, Findings, object_health};
use crate::modules::k8s::helm::deployment::rendering_command;
use crate::modules::k8s::helm::options::with_values;
use crate::modules::k8s::helm::release::is_removal;
use crate::modules::k8s::helm::summary::is_kept;
use crate::modules::k8s::helm::target::HelmReader;
use crate::modules::k8s::random_fields::random_fields;
use crate::value::Result;

pub(in crate::modules::k8s) async fn inspect(
    args: &Args,
    context: &Context,
    helm: &HelmReader,
    status: &mut AppStatus,
) -> Result<()> {
    let cluster = helm.required_cluster()?;
    cluster.tolerate_denials();
    let mut findings = Findings::default();
    findings.add_unchecked("its revision, state, hooks and stored values, as Helm keeps a release in Secrets");
    let members = find_members(cluster, status).await?;
    // The chart may render other objects with the values that the release has.
    let reuses_values = args.flag("reset_then_reuse_values") || args.flag("reuse_values") && !args.flag("reset_values");
    if reuses_values && !is_removal(args) {
        for (address, live) in &members {
            findings.add_uncompared(address, object_health(cluster, address, live, true).await);
        }
        findings.add_health(if members.is_empty() { Health::Unknown } else { Health::Healthy });
        findings.lack_source();
        findings.fill(status);
        status.problems.insert(0, "the task reuses the release's values, which cannot be read".into());
        return Ok(());
    }
    let [manifests, again] =
        if is_removal(args) { Default::default() } else { render_twice(args, context, helm, &mut findings).await? };
    let objects = read_release_objects(cluster, &status.namespace, manifests, &HealthChecks::default()).await?;
    for (object, again) in objects.iter().zip(again.iter().chain(std::iter::repeat(&Json::Null))) {
        inspect_object(cluster, object, again, status, &mut findings).await?;
    }
    for (address, live) in members {
        if !is_kept(&live) && !objects.iter().any(|object| object.address.is_same_object(&address)) {
            let (health, _) = object_health(cluster, &address, &live, false).await;
            findings.add_leftover(&address, "is to be deleted", health);
        }
    }
    findings.require_lists(cluster);
    findings.fill(status);
    Ok(())
}

/// `again` is the object's manifest in a second rendering, which shows its random values.
async fn inspect_object(
    cluster: &ClusterReader,
    object: &ReleaseObject,
    again: &Json,
    release: &AppStatus,
    findings: &mut Findings,
) -> Result<()> {
    let ReleaseObject { address, manifest, live } = object;
    match live {
        None if cluster.is_denied(address) => findings.add_unreadable(address),
        None if address.resource.is("batch", "Job") => findings.add_absent_job(address),
        None => findings.add_missing(address),
        Some((live, health)) if !is_of_release(live, release) => {
            findings.add_present(address, Some("does not belong to the release"), health.clone());
        }
        Some((_, health)) => {
            let random = random_fields(manifest, again);
            if !random.is_empty() {
                findings.add_unchecked(format!("the random values of {address}"));
            }
            let differs = object.differs(cluster, &random).await?;
            findings.add_present(address, differs.then_some("differs from the source"), health.clone());
        }
    }
    Ok(())
}

fn is_of_release(object: &Json, release: &AppStatus) -> bool {
    let annotations = &object["metadata"]["annotations"];
    annotations["meta.helm.sh/release-name"] == release.name
        && annotations["meta.helm.sh/release-namespace"] == release.namespace
}

/// The objects of the common kinds that Helm has marked as the release's. Controllers copy those marks to what they own.
async fn find_members(cluster: &ClusterReader, release: &AppStatus) -> Result<Vec<(ObjectAddress, Json)>> {
    let list = async |api_version: &str, kind: &str| -> Result<Vec<_>> {
        let Some(resource) = cluster.find_resource(api_version, kind).await? else { return Ok(Vec::new()) };
        let labels = LabelSelector::parse(&["app.kubernetes.io/managed-by=Helm".into()])?;
        let namespace = Some(release.namespace.clone());
        let selection = ObjectSelection { resource, namespace, labels, ..ObjectSelection::default() };
        let mut found = cluster.select(&selection).await?;
        found.retain(|live| is_of_release(live, release) && items(&live["metadata"]["ownerReferences"]).is_empty());
        Ok(found.into_iter().map(|live| (ObjectAddress::of(&selection.resource, &live), live)).collect())
    };
    let lists = COMMON_KINDS.iter().map(|(api_version, kind)| list(api_version, kind)).collect_vec();
    Ok(try_join_all(lists).await?.concat())
}

/// Renders the chart as nearly as possible as an upgrade would. Its `lookup` may be refused too, and a chart may refuse
/// an upgrade in which it does not find its password.
async fn render_twice(
    args: &Args,
    context: &Context,
    helm: &HelmReader,
    findings: &mut Findings,
) -> Result<[Vec<Json>; 2]> {
    let cluster = helm.required_cluster()?;
    let (version, apis) = tokio::try_join!(cluster.server_version(), cluster.apis())?;
    let mut served = Vec::new();
    for (api_version, kinds) in apis.as_object().into_iter().flatten() {
        served.push(api_version.clone());
        served.extend(kinds.as_object().into_iter().flatten().map(|(kind, _)| format!("{api_version}/{kind}")));
    }
    let install = with_values(rendering_command("template", args, helm), args, context, helm.directory())?
        .switch("no-hooks", true)
        .option("kube-version", text(&version["gitVersion"]))
        .option("api-versions", served.join(","));
    let upgrade = install.clone().switch("is-upgrade", true);
    let twice = async |call: HelmCommand| -> Result<[Vec<Json>; 2]> {
        let (one, other) = tokio::try_join!(helm.template(|_| Ok(call.clone())), helm.template(|_| Ok(call.clone())))?;
        Ok([parse_manifest(&one.stdout)?, parse_manifest(&other.stdout)?])
    };
    if let Ok(rendered) = twice(upgrade.clone().option("dry-run", "server")).await {
        return Ok(rendered);
    }
    findings.add_unchecked("what the chart's `lookup` would find");
    match twice(upgrade).await {
        Err(_) => twice(install).await,
        rendered => rendered,
    }
}
