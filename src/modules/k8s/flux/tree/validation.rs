//! Finds what is wrong with each Kustomization and HelmRelease that is to be pushed, before any of them is.

use std::sync::Arc;

use futures::{FutureExt, StreamExt, stream};
use indexmap::IndexMap;
use itertools::Itertools;

use super::{Node, NodeState};
use crate::modules::k8s::flux::components::installs_flux;
use crate::modules::k8s::flux::environment::FluxEnvironment;
use crate::modules::k8s::flux::object::{HELM_RELEASE, KUSTOMIZATION, ObjectId};
use crate::modules::k8s::flux::prerequisite::may_be_created;
use crate::modules::k8s::flux::tenancy::confine;
use crate::modules::k8s::flux::{kustomization, release};
use crate::modules::k8s::gitops::fields::unsupported;
use crate::modules::k8s::manifests::Document;
use crate::value::Result;

const MAX_CONCURRENT_CHARTS: usize = 8;

pub(super) async fn validate(
    environment: &FluxEnvironment<'_>,
    nodes: &mut IndexMap<ObjectId, Node>,
    components: &[Document],
) {
    let flux_namespace = environment.args.required_text("namespace");
    for node in nodes.values_mut().filter(|node| !node.is_made_up) {
        if installs_flux(&node.object, &environment.declared) {
            node.state = NodeState::Component;
        }
        let confined = confine(Arc::make_mut(&mut node.object), flux_namespace, components, &environment.declared);
        node.problem = confined.and_then(|()| validate_fields(environment, node)).err().or(node.problem.take());
    }
    let is_due = |node: &Node| node.id().kind == HELM_RELEASE && node.is_pushed() && node.problem.is_none();
    let releases = nodes
        .values_mut()
        .filter(|node| is_due(node) && !node.is_provisional)
        .map(|node| async { node.problem = release::prepare(environment, &node.object).await.err() }.boxed());
    stream::iter(releases.collect_vec()).buffer_unordered(MAX_CONCURRENT_CHARTS).collect::<()>().await;

    let hopeless = nodes.values().positions(|node| node.is_waiting() && !may_be_created(node, nodes)).collect_vec();
    for index in hopeless {
        if let Some(problem) = &mut nodes[index].problem {
            problem.fields.clear();
            problem.hints.push("if a controller creates it, put what installs that controller in `dependsOn`".into());
        }
    }
}

fn validate_fields(environment: &FluxEnvironment<'_>, node: &Node) -> Result<()> {
    match node.id().kind.as_str() {
        KUSTOMIZATION => kustomization::validate(environment, &node.object),
        HELM_RELEASE => release::parse(&node.object).map(drop),
        other => Err(unsupported(other).hint(format!("to push the rest, put `{}` in `skip`", node.id().name))),
    }
}
