//! Tells the run what the tree's HelmReleases render, so that an object which moves into a chart is not deleted.

use std::sync::Arc;

use futures::{FutureExt, StreamExt, stream};
use itertools::Itertools;

use super::push::Push;
use super::spec::ReleaseSpec;
use crate::cluster::Json;
use crate::cluster::helm::StoredRevision;
use crate::modules::k8s::app::{Doubt, RunApps};
use crate::modules::k8s::flux::environment::FluxEnvironment;
use crate::modules::k8s::flux::object::HELM_RELEASE;
use crate::modules::k8s::flux::push::Attempt;
use crate::modules::k8s::flux::source;
use crate::modules::k8s::flux::tree::{Node, NodeState, Tree};
use crate::value::Result;

const MAX_CONCURRENT_RENDERS: usize = 8;

/// Returns the first HelmRelease that is to be pushed and cannot be rendered.
pub(in crate::modules::k8s::flux) async fn announce(environment: &FluxEnvironment<'_>, tree: &Tree) -> Doubt {
    let environment = &environment.with_declared(tree.declared.clone());
    let is_release = |node: &&Arc<Node>| node.id().kind == HELM_RELEASE && node.state != NodeState::Component;
    let previews = tree.nodes.values().filter(is_release).map(|node| announce_one(environment, node).boxed());
    let doubts: Vec<_> = stream::iter(previews.collect_vec()).buffered(MAX_CONCURRENT_RENDERS).collect().await;
    doubts.into_iter().flatten().next()
}

async fn announce_one(environment: &FluxEnvironment<'_>, node: &Node) -> Doubt {
    let (id, spec) = (node.id(), ReleaseSpec::parse(&node.object).ok()?);
    let (cluster, installed) = (&environment.cluster, &spec.installed);
    let rendered = if node.state == NodeState::Suspended { None } else { render(environment, node, &spec).await.ok() };
    let doubt = (node.is_pushed() && rendered.is_none()).then(|| format!("the {id}"));
    let mut objects = rendered.unwrap_or_default();
    // A release that the run does not change keeps what it has.
    if (doubt.is_some() || !node.is_pushed())
        && let Ok(Some(latest)) =
            StoredRevision::read_latest(cluster, &installed.name, &installed.storage_namespace).await
        && latest.status() != "uninstalled"
    {
        objects.extend(latest.objects().unwrap_or_default());
    }
    let release = [cluster.server(), &id.namespace, &id.name];
    RunApps::of(environment.context).expect_release(release, &installed.target_namespace, objects);
    doubt
}

async fn render(environment: &FluxEnvironment<'_>, node: &Node, spec: &ReleaseSpec) -> Result<Vec<Json>> {
    let (chart, values) = (source::chart(environment, &node.object).await?, spec.values.read(environment).await?);
    Push::new(environment, spec, &chart.path, &values, Attempt::Strict)?.future_objects().await
}
