//! Refuses to write what Flux's controllers reconcile, since they would undo it within minutes.

use std::collections::HashSet;

use futures::future::try_join_all;
use itertools::Itertools;

use super::environment::FluxEnvironment;
use super::object::{FluxObject, HELM_RELEASE, KUSTOMIZATION, ObjectId};
use super::release;
use super::tree::{Node, Tree};
use crate::cluster::{
    ClusterReader, Json, ObjectAddress, ObjectSelection, field_managers, is_forbidden, is_not_found, items, text,
};
use crate::modules::k8s::manifests::Document;
use crate::value::{Error, Result};

const MAX_NAMED_OBJECTS: usize = 5;

/// Each kind with its group, its controller, and its name in `flux suspend`.
const CONTROLLED_KINDS: [[&str; 4]; 2] = [
    [KUSTOMIZATION, "kustomize.toolkit.fluxcd.io", "kustomize-controller", "kustomization"],
    [HELM_RELEASE, "helm.toolkit.fluxcd.io", "helm-controller", "helmrelease"],
];

/// `removed` are the Kustomizations and HelmReleases that the run is to prune.
pub(super) async fn require_no_controller(
    environment: &FluxEnvironment<'_>,
    tree: &Tree,
    removed: &[&ObjectId],
) -> Result<()> {
    let cluster = &environment.cluster;
    let pushed = tree.nodes.values().filter(|node| node.is_pushed()).map(AsRef::as_ref).collect_vec();
    let (mut rivals, mut hints) = (Vec::new(), Vec::new());
    for [kind, group, controller, word] in CONTROLLED_KINDS {
        let Some(namespace) = running_in(environment, controller).await? else { continue };
        let found = match list(cluster, group, kind).await? {
            Some(live) => {
                let live = live.into_iter().map(|body| FluxObject::new(body, None, ""));
                let active = live.filter(|it| !it.is_suspended() && it.spec()["kubeConfig"].is_null()).collect_vec();
                // One that has not finished a reconciliation has no inventory yet.
                let lacks_inventory =
                    |it: &FluxObject| kind == KUSTOMIZATION && it.body["status"]["inventory"].is_null();
                let appliers = if active.iter().any(lacks_inventory) {
                    last_appliers(cluster, &pushed).await?
                } else {
                    Vec::new()
                };
                let is_rival =
                    |it: &FluxObject| removed.contains(&&it.id) || appliers.contains(&it.id) || competes(it, &pushed);
                active.into_iter().filter(is_rival).map(|it| it.id).collect()
            }
            None if kind == KUSTOMIZATION => last_appliers(cluster, &pushed).await?,
            None => Vec::new(),
        };
        let namespaces = found.iter().map(|id| &id.namespace).sorted().dedup();
        hints.extend(namespaces.map(|namespace| format!("suspend them: `flux suspend {word} --all -n {namespace}`")));
        if !found.is_empty() {
            hints.push(format!("or stop it: `kubectl scale deployment {controller} --replicas 0 -n {namespace}`"));
        }
        rivals.extend(found);
    }
    if rivals.is_empty() {
        return Ok(());
    }
    let named = rivals.iter().take(MAX_NAMED_OBJECTS).join(", ");
    let more = rivals.len().saturating_sub(MAX_NAMED_OBJECTS);
    let more = if more == 0 { String::new() } else { format!(" and {more} more") };
    let error =
        Error::new(format!("Flux's controllers are running, and reconcile the same objects through {named}{more}"));
    Err(hints.into_iter().fold(error, Error::hint).hint("`plan` and `status` work beside them"))
}

/// The namespace in which the controller, or one of its shards, is to run. If the user may not look, it is taken to run
/// wherever its kind is served.
async fn running_in(environment: &FluxEnvironment<'_>, controller: &str) -> Result<Option<String>> {
    let Some(deployments) = list(&environment.cluster, "apps", "Deployment").await? else {
        let group = format!("{}.toolkit.fluxcd.io", controller.trim_end_matches("-controller"));
        let kind = if controller.starts_with("helm") { HELM_RELEASE } else { KUSTOMIZATION };
        let is_served = environment.cluster.find_in_group(&group, kind).await?.is_some();
        return Ok(is_served.then(|| environment.args.required_text("namespace").into()));
    };
    let is_running = |deployment: &&Json| {
        text(&deployment["metadata"]["name"]).starts_with(controller) && deployment["spec"]["replicas"] != 0
    };
    Ok(deployments.iter().find(is_running).map(|deployment| text(&deployment["metadata"]["namespace"]).into()))
}

/// The objects of all namespaces. It is `None` if the kind is not served or the user may not list it.
async fn list(cluster: &ClusterReader, group: &str, kind: &str) -> Result<Option<Vec<Json>>> {
    let Some(resource) = cluster.find_in_group(group, kind).await? else { return Ok(None) };
    match cluster.select(&ObjectSelection { resource, ..ObjectSelection::default() }).await {
        // Flux may be being uninstalled at this moment.
        Err(error) if is_forbidden(&error) || is_not_found(&error) => Ok(None),
        listed => listed.map(Some),
    }
}

/// Whether the live Kustomization or HelmRelease is one of the nodes, or has an object or the release of one.
fn competes(live: &FluxObject, nodes: &[&Node]) -> bool {
    let entries = items(&live.body["status"]["inventory"]["entries"]);
    let inventory: HashSet<_> = entries.iter().map(|entry| text(&entry["id"])).collect();
    let is_listed = |document: &Document| {
        let [group, kind, namespace, name, _] = document.identity("");
        inventory.contains(format!("{namespace}_{}_{group}_{kind}", name.replace(':', "__")).as_str())
    };
    let release_of = |object: &FluxObject| release::parse(object).ok().filter(|_| object.id.kind == HELM_RELEASE);
    let live_release = release_of(live);
    nodes.iter().any(|node| {
        *node.id() == live.id
            || (live.id.kind == KUSTOMIZATION && node.documents().iter().any(is_listed))
            || live_release
                .as_ref()
                .is_some_and(|one| release_of(&node.object).is_some_and(|it| it.is_same_release(one)))
    })
}

/// The Kustomizations by which Flux has last applied the nodes' objects.
async fn last_appliers(cluster: &ClusterReader, nodes: &[&Node]) -> Result<Vec<ObjectId>> {
    let applier = async |document: &Document| -> Result<Option<ObjectId>> {
        let Some(resource) = cluster.find_resource(document.api_version(), document.kind()).await? else {
            return Ok(None);
        };
        let address = ObjectAddress::of(&resource, &document.body);
        let live = if address.lacks_namespace() { None } else { cluster.get(&address).await? };
        Ok(live.filter(|live| field_managers(live).contains(&"kustomize-controller")).map(|live| {
            let label = |name| text(&live["metadata"]["labels"][format!("kustomize.toolkit.fluxcd.io/{name}")]);
            ObjectId::new(KUSTOMIZATION, label("namespace"), label("name"))
        }))
    };
    let found = try_join_all(nodes.iter().flat_map(|node| node.documents()).map(applier).collect_vec()).await?;
    Ok(found.into_iter().flatten().unique().collect())
}
