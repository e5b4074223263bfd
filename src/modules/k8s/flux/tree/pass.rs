//! One pass through the repository, level by level.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::join_all;
use indexmap::IndexMap;
use itertools::Itertools;

use super::{Contents, Node, NodeState};
use crate::modules::k8s::flux::build::{Built, build};
use crate::modules::k8s::flux::components::ObjectRole;
use crate::modules::k8s::flux::environment::{Declared, FluxEnvironment};
use crate::modules::k8s::flux::object::{FluxObject, KUSTOMIZATION, ObjectId};
use crate::modules::k8s::flux::root::Root;
use crate::modules::k8s::flux::source;
use crate::modules::k8s::gitops::selection::Selection;
use crate::modules::k8s::manifests::Document;
use crate::value::{Error, Result};

pub(super) struct Pass {
    pub nodes: IndexMap<ObjectId, Node>,
    pub declared: Declared,
    pub skipped: Vec<Document>,
    /// The root as its own build has it, where it may be patched.
    pub root: Arc<FluxObject>,
}

impl Pass {
    pub(super) async fn render(
        environment: &FluxEnvironment<'_>,
        root: &Root,
        kustomization: Arc<FluxObject>,
        selection: &Selection,
    ) -> Self {
        let mut first = new_node(kustomization.clone(), None, selection);
        if root.artifact.is_some() {
            first.is_made_up = true;
            first.lineage.clear();
            first.state = if selection.includes(&first.lineage) { NodeState::Pushed } else { NodeState::LeftOut };
        }
        let nodes = IndexMap::from([(first.id().clone(), first)]);
        let mut pass = Self { nodes, declared: Declared::new(), skipped: Vec::new(), root: kustomization };
        let mut rendered = 0;
        while rendered < pass.nodes.len() {
            let known = environment.declared.iter().chain(&pass.declared);
            let environment = environment.with_declared(known.map(|(id, found)| (id.clone(), found.clone())).collect());
            let level = (rendered..pass.nodes.len()).filter(|index| pass.nodes[*index].id().kind == KUSTOMIZATION);
            let level = level.collect_vec();
            rendered = pass.nodes.len();
            let builds = level.iter().map(|index| build_node(&environment, root, &pass.nodes[*index]).boxed());
            let builds = join_all(builds.collect_vec()).await;
            for (index, built) in level.into_iter().zip(builds) {
                match built {
                    Ok((built, revision)) => pass.add_contents(index, built, revision, selection),
                    Err(error) => pass.nodes[index].problem = Some(error),
                }
            }
        }
        pass
    }

    pub(super) fn has_same_objects(&self, other: &Self) -> bool {
        let is_same =
            |(id, own): (&ObjectId, &Arc<FluxObject>)| other.declared.get(id).is_some_and(|it| it.body == own.body);
        self.root.body == other.root.body
            && self.declared.len() == other.declared.len()
            && self.declared.iter().all(is_same)
    }

    fn add_contents(&mut self, index: usize, built: Built, revision: String, selection: &Selection) {
        self.nodes[index].problem = built.missing;
        let parent = self.nodes[index].clone();
        let mut contents = Contents { revision, ..Contents::default() };
        for document in built.documents {
            let object =
                || Arc::new(FluxObject::new(document.body.clone(), document.location.clone(), &parent.id().namespace));
            match ObjectRole::of(&document) {
                ObjectRole::Applied => {
                    let is_data = document.group().is_empty() && matches!(document.kind(), "ConfigMap" | "Secret");
                    let is_certain = || parent.is_certain() || !document.body.to_string().contains("${");
                    if is_data && parent.is_pushed() && is_certain() {
                        let object = object();
                        self.declared.entry(object.id.clone()).or_insert(object);
                    }
                    contents.documents.push(document);
                }
                ObjectRole::Unneeded | ObjectRole::Component => self.skipped.push(document),
                role => {
                    let object = object();
                    contents.flux_objects.push(object.clone());
                    let added = if role == ObjectRole::Source {
                        require_same(self.declared.entry(object.id.clone()).or_insert(object.clone()), &object)
                    } else {
                        self.add_child(object, &parent, selection)
                    };
                    let problem = &mut self.nodes[index].problem;
                    *problem = problem.take().or(added.err());
                }
            }
        }
        self.nodes[index].contents = Some(contents);
    }

    fn add_child(&mut self, object: Arc<FluxObject>, parent: &Node, selection: &Selection) -> Result<()> {
        // A Kustomization often contains itself, or the one that has declared it.
        if object.id == *parent.id() && parent.parent.is_none() {
            self.root = object;
            return Ok(());
        }
        let mut ancestors = std::iter::successors(Some(parent), |node| self.nodes.get(node.parent.as_ref()?));
        match self.nodes.get(&object.id) {
            Some(_) if ancestors.any(|ancestor| *ancestor.id() == object.id) => Ok(()),
            Some(first) => require_same(&first.object, &object),
            None => {
                self.nodes.insert(object.id.clone(), new_node(object, Some(parent), selection));
                Ok(())
            }
        }
    }
}

impl Node {
    fn is_certain(&self) -> bool {
        !self.is_waiting() && !self.is_provisional
    }
}

fn new_node(object: Arc<FluxObject>, parent: Option<&Node>, selection: &Selection) -> Node {
    let mut lineage = parent.map(|parent| parent.lineage.clone()).unwrap_or_default();
    lineage.push(object.id.name.clone());
    // Flux would go on with the child as it was last applied, which the repository no longer tells.
    let is_held =
        parent.is_some_and(|parent| parent.state == NodeState::Suspended) && !selection.names(&object.id.name);
    let state = if object.is_suspended() || is_held {
        NodeState::Suspended
    } else if selection.includes(&lineage) {
        NodeState::Pushed
    } else {
        NodeState::LeftOut
    };
    Node {
        object,
        parent: parent.map(|parent| parent.id().clone()),
        lineage,
        state,
        is_made_up: false,
        contents: None,
        problem: None,
        is_provisional: parent.is_some_and(|parent| !parent.is_certain()),
    }
}

async fn build_node(environment: &FluxEnvironment<'_>, root: &Root, node: &Node) -> Result<(Built, String)> {
    let object = &node.object;
    let artifact = match root.artifact.clone().filter(|_| node.is_made_up) {
        Some(artifact) => artifact,
        None => source::fetch(environment, &object.reference(&object.spec()["sourceRef"], "sourceRef", "")?).await?,
    };
    Ok((build(environment, object, &artifact).await?, artifact.revision.clone()))
}

/// Under Flux, two Kustomizations that declare an object differently would overwrite each other for ever.
fn require_same(first: &FluxObject, second: &FluxObject) -> Result<()> {
    if first.spec() == second.spec() {
        return Ok(());
    }
    let error = Error::new(format!("the {} is declared twice, and differently", second.id)).at(&second.location);
    Err(error.with_related_location("first declared here", &first.location))
}
