//! Renders a whole repository before anything is written: each Kustomization, and all that it declares in turn.
//!
//! A Kustomization may need a source or a variable that any other declares. So the tree is rendered again with what
//! the last pass has found, until a pass finds nothing new.

mod pass;
mod shared;
mod validation;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;

use self::pass::Pass;
use super::dependencies::depends_on;
use super::environment::{Declared, FluxEnvironment, is_missing};
use super::object::{FluxObject, KUSTOMIZATION, ObjectId};
use super::root::{Root, require_flux_objects};
use crate::contract::Args;
use crate::map;
use crate::modules::k8s::app::{Conventions, RunApps};
use crate::modules::k8s::gitops::fields::is_unsupported;
use crate::modules::k8s::gitops::selection::Selection;
use crate::modules::k8s::manifests::Document;
use crate::value::{Error, Result};

const MAX_PASSES: usize = 10;

/// A Kustomization or a HelmRelease.
#[derive(Clone)]
pub(super) struct Node {
    pub object: Arc<FluxObject>,
    pub parent: Option<ObjectId>,
    /// The names by which `only` and `skip` know it: those of its ancestors, and its own.
    pub lineage: Vec<String>,
    pub state: NodeState,
    /// Whether it stands for a `src` that no Kustomization applies.
    pub is_made_up: bool,
    /// A Kustomization's objects. It is `None` if they could not be built.
    pub contents: Option<Contents>,
    /// Why it cannot be pushed, or cannot be yet.
    pub problem: Option<Error>,
    /// Whether an ancestor lacks variables, so that the object may not be what it will be.
    pub is_provisional: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum NodeState {
    Pushed,
    /// By `only` or `skip`.
    LeftOut,
    /// By its own `suspend`, or by an ancestor's.
    Suspended,
    /// It would install Flux.
    Component,
}

#[derive(Clone, Default)]
pub(super) struct Contents {
    /// What is applied to the cluster.
    pub documents: Vec<Document>,
    /// The sources, Kustomizations and HelmReleases that it declares.
    pub flux_objects: Vec<Arc<FluxObject>>,
    pub revision: String,
}

pub(super) struct Tree {
    /// Each comes after its parent.
    pub nodes: IndexMap<ObjectId, Arc<Node>>,
    pub declared: Declared,
    /// The objects that are not applied because only Flux needs them.
    pub skipped: Vec<Document>,
}

impl Node {
    pub(super) fn id(&self) -> &ObjectId {
        &self.object.id
    }

    pub(super) fn is_pushed(&self) -> bool {
        self.state == NodeState::Pushed
    }

    pub(super) fn documents(&self) -> &[Document] {
        self.contents.as_ref().map_or(&[], |contents| &contents.documents)
    }

    /// Whether it needs an object that does not exist yet.
    pub(super) fn is_waiting(&self) -> bool {
        self.problem.as_ref().is_some_and(is_missing)
    }

    /// Whether all that it declares is known for certain.
    pub(super) fn is_rendered(&self) -> bool {
        self.contents.is_some() && !self.is_waiting() && !self.is_provisional
    }

    /// Says that the error is about this node.
    pub(super) fn locate(&self, error: Error) -> Error {
        if self.is_made_up { error.at(&self.object.location) } else { self.object.locate(error) }
    }
}

impl Tree {
    pub(super) async fn render(environment: &FluxEnvironment<'_>, root: &Root, selection: &Selection) -> Result<Self> {
        let environment = environment.with_declared(root.sources.clone()).with_fresh_reads();
        let mut pass = Pass::render(&environment, root, root.kustomization.clone(), selection).await;
        for count in 1.. {
            let environment = environment.with_declared(pass.declared.clone());
            let next = Pass::render(&environment, root, pass.root.clone(), selection).await;
            let is_stable = next.has_same_objects(&pass);
            pass = next;
            if is_stable {
                break;
            } else if count == MAX_PASSES {
                return Err(Error::new("the repository's variables change each time that they are substituted")
                    .hint("a ConfigMap or a Secret in `substituteFrom` may refer to its own variable"));
            }
        }
        let Pass { mut nodes, declared, skipped, .. } = pass;
        let has_any = nodes.len() > 1 || nodes.values().any(|node| !node.is_made_up || node.problem.is_some());
        require_flux_objects(environment.args, has_any)?;
        shared::assign_shared_objects(&mut nodes, environment.context);
        validation::validate(&environment.with_declared(declared.clone()), &mut nodes, &skipped).await;
        Ok(Self { nodes: nodes.into_iter().map(|(id, node)| (id, Arc::new(node))).collect(), declared, skipped })
    }

    /// Whether `node` can be pushed only after `earlier`, because of its ancestors and of what they depend on.
    pub(super) fn follows(&self, node: &Node, earlier: &Node) -> bool {
        let (mut pending, mut seen) = (vec![node], HashSet::new());
        while let Some(next) = pending.pop() {
            let before = depends_on(&next.object).unwrap_or_default().into_iter().chain(next.parent.clone());
            pending.extend(
                before.filter(|id| seen.insert(id.clone())).filter_map(|id| self.nodes.get(&id)).map(AsRef::as_ref),
            );
        }
        seen.contains(earlier.id())
    }

    /// A Kustomization to which an object may have moved unseen. One that is suspended or refused gets none.
    pub(super) fn doubt(&self) -> Option<&ObjectId> {
        let is_unread = |node: &&Arc<Node>| {
            node.id().kind == KUSTOMIZATION
                && node.contents.is_none()
                && node.state != NodeState::Suspended
                && !node.problem.as_ref().is_some_and(is_unsupported)
        };
        self.nodes.values().find(is_unread).map(|node| node.id())
    }

    /// Tells the run which app declares which object, so that one that moves is handed over and not deleted.
    pub(super) fn announce(&self, environment: &FluxEnvironment<'_>, is_preview: bool) {
        for node in self.nodes.values().filter(|node| node.contents.is_some()) {
            let ObjectId { namespace, name, .. } = node.id();
            let app = Args::unchecked(map! { "namespace" => namespace.as_str(), "name" => name.as_str() });
            let app = Conventions::Flux.add_to(app);
            RunApps::of(environment.context).expect(&environment.cluster, &app, node.documents(), is_preview);
        }
    }

    /// The one note about what is not pushed because only Flux needs it.
    pub(super) fn skipped_note(&self) -> Option<String> {
        let is_flux_kind = |document: &&Document| document.group().contains("fluxcd.");
        let mut counts = BTreeMap::<&str, usize>::new();
        for document in self.skipped.iter().filter(is_flux_kind) {
            *counts.entry(document.kind()).or_default() += 1;
        }
        let has_components = self.skipped.iter().any(|document| !is_flux_kind(&document));
        let releases = self.nodes.values().filter(|node| node.state == NodeState::Component);
        let listed = (has_components.then(|| "Flux's own components".to_owned()).into_iter())
            .chain(releases.map(|node| format!("the {}", node.id())))
            .chain(counts.iter().map(|(kind, count)| format!("{kind} ({count})")))
            .join(", ");
        (!listed.is_empty()).then(|| format!("skipped, as only Flux's controllers need them: {listed}"))
    }
}
