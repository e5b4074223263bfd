//! What a push may lack at first, and get from another push or from a controller.
//!
//! Flux tries everything again and again, so repositories leave out many a `dependsOn`.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::dependencies::depends_on;
use super::environment::{is_missing, missing_name};
use super::object::{HELM_RELEASE, ObjectId};
use super::tree::Node;
use crate::cluster::{ApiResource, Json, is_not_found, is_unauthorized_write};
use crate::modules::k8s::manifests::Document;
use crate::value::{Error, ErrorKind};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Prerequisite {
    /// A ConfigMap or a Secret, which a controller may create.
    Object,
    /// An operator may define it once it runs.
    Kind,
    /// An admission webhook that answers.
    Webhook,
    Namespace,
    /// A binding for the service account that is impersonated.
    Permission,
}

impl Prerequisite {
    /// What the failed push lacks, if another try may end differently.
    pub(super) fn of(failure: &Error) -> Option<Self> {
        let mentions = |words: &str| failure.message.contains(words);
        let lacks = if mentions("the cluster has no kind") || mentions("no matches for kind") {
            Self::Kind
        } else if (mentions("namespaces \"") && is_not_found(failure))
            || (mentions("the namespace `") && is_missing(failure))
        {
            Self::Namespace
        } else if mentions("User \"system:serviceaccount:") && (is_unauthorized_write(failure) || is_missing(failure)) {
            Self::Permission
        } else if is_missing(failure) {
            Self::Object
        } else if mentions("failed calling webhook") && failure.fields.contains_key("status") {
            Self::Webhook
        } else {
            return None;
        };
        (failure.kind != ErrorKind::Interrupted).then_some(lacks)
    }

    /// Whether it may come some time after the push that brings it about.
    pub(super) fn may_come_late(self) -> bool {
        matches!(self, Self::Object | Self::Kind | Self::Webhook)
    }
}

/// Whether pushing the node may start a program, or give a controller something to do.
pub(super) fn may_cause_more(node: &Node) -> bool {
    node.id().kind == HELM_RELEASE || node.documents().iter().any(is_acted_on)
}

fn is_acted_on(document: &Document) -> bool {
    let resource = ApiResource { api_version: document.api_version().into(), ..ApiResource::default() };
    !resource.is_built_in() || matches!(document.kind(), "Deployment" | "StatefulSet" | "DaemonSet" | "Job" | "Pod")
}

/// Whether anything in the repository suggests that the object which the node lacks will come, as an ExternalSecret of
/// that name does. If nothing does, it is better to fail before the first write than to wait after it.
pub(super) fn may_be_created(node: &Node, nodes: &IndexMap<ObjectId, Node>) -> bool {
    let Some(name) = node.problem.as_ref().and_then(missing_name) else { return true };
    let is_below = |other: &Node| {
        std::iter::successors(Some(other), |it| nodes.get(it.parent.as_ref()?)).any(|it| it.id() == node.id())
    };
    let is_named_after =
        |other: &str| name.strip_prefix(other).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'));
    let suggests_it = |document: &Document| {
        let is_custom = !document.group().is_empty() && is_acted_on(document) && document.group() != "apps";
        (is_custom && (is_named_after(document.name()) || mentions(&document.body, name)))
            || (matches!(document.kind(), "ConfigMap" | "Secret") && document.name() == name)
    };
    let others = nodes.values().filter(|other| other.is_pushed() && !is_below(other));
    let is_suggested = others.clone().any(|other| {
        other.documents().iter().any(suggests_it)
            || (other.id().kind == HELM_RELEASE
                && (is_named_after(&other.id().name) || mentions(&other.object.spec()["values"], name)))
    });
    let earlier = predecessors(node, nodes);
    let follows =
        |other: &Node| earlier.contains(other.id()) || other.parent.as_ref().is_some_and(|id| earlier.contains(id));
    is_suggested || others.into_iter().any(|other| follows(other) && may_cause_more(other))
}

/// What the node and its ancestors depend on, directly or not.
fn predecessors(node: &Node, nodes: &IndexMap<ObjectId, Node>) -> HashSet<ObjectId> {
    let mut pending: Vec<_> = std::iter::successors(Some(node), |it| nodes.get(it.parent.as_ref()?)).collect();
    let mut found = HashSet::new();
    while let Some(next) = pending.pop() {
        for id in depends_on(&next.object).unwrap_or_default() {
            if found.insert(id.clone()) {
                pending.extend(nodes.get(&id));
            }
        }
    }
    found
}

fn mentions(value: &Json, name: &str) -> bool {
    match value {
        Json::Object(fields) => fields.values().any(|inner| mentions(inner, name)),
        Json::Array(items) => items.iter().any(|item| mentions(item, name)),
        scalar => scalar == name,
    }
}
