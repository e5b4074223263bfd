//! Removes the Kustomizations and HelmReleases that have left the repository, as Flux's garbage collection would.
//!
//! This comes before the pushes. A release that was renamed would otherwise delete its successor's objects.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::future::BoxFuture;
use itertools::Itertools;
use parking_lot::Mutex;
use serde_json::json;

use super::environment::FluxEnvironment;
use super::kustomization::as_account;
use super::object::{HELM_RELEASE, ObjectId};
use super::origin::{Origin, Recorded};
use super::release::{self, InstalledRelease};
use super::tree::{NodeState, Tree};
use crate::contract::{Args, Context, Outcome, Pool};
use crate::modules::k8s::app::deploy_built;
use crate::modules::k8s::gitops::selection::Selection;
use crate::value::{Result, Value};

/// A Kustomization or a HelmRelease that has left the repository.
pub(super) struct Removal {
    pub origin: Origin,
    /// The names by which `only` and `skip` know it.
    pub lineage: Vec<String>,
    /// Otherwise its objects stay, and only its record goes.
    pub deletes: bool,
}

/// What has left the tree, each after all that depends on it or that it has declared.
pub(super) fn find_removals(tree: &Tree, recorded: &Recorded) -> Vec<Removal> {
    let mut left = recorded.values().filter_map(|origin| removal_of(tree, recorded, origin)).collect_vec();
    left.sort_by(|one, other| one.origin.id.cmp(&other.origin.id));
    let lineage_of = |origin: &'_ Origin| ancestors(recorded, origin).map(|it| it.id.clone()).collect_vec();
    let goes_before = |one: &Origin, other: &Origin| {
        let depends = ancestors(recorded, one).flat_map(|it| &it.depends_on).any(|id| lineage_of(other).contains(id));
        one.id != other.id && (lineage_of(one).contains(&other.id) || (depends && !lineage_of(other).contains(&one.id)))
    };
    let mut ordered = Vec::new();
    while !left.is_empty() {
        let is_free = |next: &Removal| !left.iter().any(|other| goes_before(&other.origin, &next.origin));
        ordered.push(left.remove(left.iter().position(is_free).unwrap_or_default()));
    }
    ordered
}

/// The origin itself, and then its parents as they are recorded.
fn ancestors<'a>(recorded: &'a Recorded, origin: &'a Origin) -> impl Iterator<Item = &'a Origin> {
    std::iter::successors(Some(origin), |it| recorded.get(it.parent.as_ref()?)).take(recorded.len())
}

fn removal_of(tree: &Tree, recorded: &Recorded, origin: &Origin) -> Option<Removal> {
    let gone = ancestors(recorded, origin).take_while(|it| !tree.nodes.contains_key(&it.id)).collect_vec();
    // The nearest ancestor that is still declared has lost the next one down. If there is none, it is another task's.
    let parent = match &gone.last()?.parent {
        Some(id) => tree.nodes.get(id)?,
        None => &tree.nodes[0],
    };
    if !parent.is_rendered() || parent.state == NodeState::Suspended {
        return None;
    }
    let names = gone.iter().rev().filter(|it| !it.is_src).map(|it| it.id.name.clone());
    Some(Removal {
        origin: origin.clone(),
        lineage: parent.lineage.iter().cloned().chain(names).collect(),
        deletes: parent.object.spec()["prune"] == true && gone.iter().all(|it| !it.is_protected && !it.keeps_objects),
    })
}

impl Removal {
    pub(super) fn is_selected(&self, selection: &Selection) -> bool {
        selection.includes(&self.lineage)
    }

    pub(super) async fn carry_out(&self, environment: &FluxEnvironment<'_>, tree: &Tree) -> Result<Vec<Outcome>> {
        let Origin { id, release, service_account, waits_for_termination, .. } = &self.origin;
        let mut outcomes = Vec::new();
        if let Some(release) = release.as_ref().filter(|release| self.deletes && !is_declared(tree, release)) {
            outcomes.push(release::uninstall(environment, release).await);
        }
        if outcomes.iter().all(|outcome| outcome.failure.is_none()) {
            let options = json!({
                "state": "absent",
                "wait": *waits_for_termination && environment.args.flag("wait"),
                "sync_options": Vec::from_iter((!self.deletes).then_some("Prune=false")),
            });
            let options = as_account(environment.app_options(id, options)?, service_account.as_deref());
            let (mut outcome, _) = deploy_built(&options, environment.context, Vec::new(), String::new()).await;
            outcome.apps.retain(|_| id.kind != HELM_RELEASE);
            outcomes.push(outcome);
        }
        Ok(outcomes)
    }
}

/// Whether a HelmRelease of the tree has this Helm release, as it does after only the object was renamed.
fn is_declared(tree: &Tree, release: &InstalledRelease) -> bool {
    let releases = tree.nodes.values().filter(|node| node.id().kind == HELM_RELEASE);
    releases.filter_map(|node| release::parse(&node.object).ok()).any(|other| other.is_same_release(release))
}

/// The releases whose HelmRelease now names another one. Flux uninstalls such a release first.
pub(super) fn replaced_releases<'a>(tree: &Tree, recorded: &'a Recorded) -> Vec<(&'a ObjectId, &'a InstalledRelease)> {
    let pushed = tree.nodes.values().filter(|node| node.is_pushed() && node.problem.is_none() && !node.is_provisional);
    let earlier =
        pushed.filter_map(|node| recorded.get(node.id())).filter_map(|it| Some((&it.id, it.release.as_ref()?)));
    earlier.filter(|(_, release)| !is_declared(tree, release)).collect()
}

/// What the run's other `flux_app` tasks declare, so that what moves to a later task is not removed on the way.
#[derive(Default)]
pub(super) struct OtherTasks {
    /// By a task's options, each with the server of its cluster.
    declared: Mutex<HashMap<String, Vec<(String, ObjectId)>>>,
    started: Mutex<HashSet<String>>,
}

fn task_key(args: &Args) -> String {
    json!(["src", "repos"].map(|option| args.get(option).map(Value::to_json))).to_string()
}

impl OtherTasks {
    pub(super) fn of(context: &Context) -> Arc<Self> {
        context.run.pool()
    }

    pub(super) fn start(&self, args: &Args) {
        self.started.lock().insert(task_key(args));
    }

    pub(super) fn record(&self, args: &Args, server: &str, tree: &Tree) {
        self.declared.lock().insert(task_key(args), tree.nodes.keys().map(|id| (server.into(), id.clone())).collect());
    }

    /// A task that has run already has put itself in the records of what it declares.
    pub(super) fn will_push(&self, server: &str, id: &ObjectId) -> bool {
        let (declared, started) = (self.declared.lock(), self.started.lock());
        declared.iter().any(|(task, ids)| !started.contains(task) && ids.contains(&(server.into(), id.clone())))
    }
}

impl Pool for OtherTasks {
    fn reset<'a>(&'a self, _host: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(async {})
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.declared.lock().clear();
        self.started.lock().clear();
        Box::pin(async {})
    }
}
