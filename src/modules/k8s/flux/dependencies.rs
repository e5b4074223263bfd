//! The order in which a repository is pushed, from `dependsOn`, `wait` and `healthChecks`.

use std::collections::HashSet;

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::json;

use super::health::health_checks;
use super::object::{FluxObject, HELM_RELEASE, KUSTOMIZATION, ObjectId};
use super::tree::{Node, Tree};
use crate::cluster::{Expression, items};
use crate::modules::k8s::gitops::fields::reject_unknown_fields;
use crate::value::{Error, Result};

/// A Kustomization is applied before what it declares, and may be ready only after that.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Step {
    Push(ObjectId),
    Ready(ObjectId),
}

impl Step {
    pub(super) fn id(&self) -> &ObjectId {
        let (Self::Push(id) | Self::Ready(id)) = self;
        id
    }
}

/// Each step, with the steps that must come before it.
pub(super) type Steps = IndexMap<Step, Vec<Step>>;

pub(super) fn depends_on(object: &FluxObject) -> Result<Vec<ObjectId>> {
    let dependency = |entry| {
        reject_unknown_fields(entry, "spec.dependsOn", &["name", "namespace", "readyExpr"])?;
        object.reference(entry, "spec.dependsOn", &object.id.kind)
    };
    items(&object.spec()["dependsOn"]).iter().map(dependency).collect()
}

/// The Kustomizations and HelmReleases that must be ready before the node is, besides its own children.
fn checked_nodes(object: &FluxObject) -> Result<Vec<ObjectId>> {
    let checks = health_checks(object)?.into_iter().filter(|check| check.is_of_flux());
    Ok(checks.map(|check| check.id).filter(|id| [KUSTOMIZATION, HELM_RELEASE].contains(&id.kind.as_str())).collect())
}

/// All that the node names as something to wait for.
pub(super) fn awaited_nodes(node: &Node) -> Result<Vec<ObjectId>> {
    Ok([depends_on(&node.object)?, checked_nodes(&node.object)?].concat())
}

/// What is not in the tree is left out. It fails if the steps wait for each other.
pub(super) fn order(tree: &Tree) -> Result<Steps> {
    let mut steps = Steps::new();
    for (id, node) in &tree.nodes {
        let ready = |ids: Result<Vec<ObjectId>>| {
            ids.unwrap_or_default().into_iter().filter(|other| tree.nodes.contains_key(other)).map(Step::Ready)
        };
        let parent = node.parent.clone().map(Step::Push);
        steps.insert(Step::Push(id.clone()), parent.into_iter().chain(ready(depends_on(&node.object))).collect());
        let children = tree.nodes.values().filter(|child| child.parent.as_ref() == Some(id));
        let children =
            children.filter(|_| node.object.spec()["wait"] == true).map(|child| Step::Ready(child.id().clone()));
        let awaited = ready(checked_nodes(&node.object)).chain(children).chain([Step::Push(id.clone())]);
        steps.insert(Step::Ready(id.clone()), awaited.collect());
    }
    let mut cleared = HashSet::new();
    match steps.keys().find_map(|step| find_cycle(&steps, step, &mut Vec::new(), &mut cleared)) {
        Some(cycle) => {
            let names = cycle.iter().map(|step| step.id()).dedup().collect_vec();
            let names = if names.len() == 1 { vec![names[0]; 2] } else { names };
            let error = Error::new(format!("there is a cycle of dependencies: {}", names.iter().join(" waits for ")));
            Err(error.at(&tree.nodes[names[0]].object.location))
        }
        None => Ok(steps),
    }
}

/// The cycle starts and ends with the same step.
fn find_cycle<'a>(
    steps: &'a Steps,
    step: &'a Step,
    path: &mut Vec<&'a Step>,
    cleared: &mut HashSet<&'a Step>,
) -> Option<Vec<&'a Step>> {
    if let Some(start) = path.iter().position(|earlier| *earlier == step) {
        return Some([&path[start..], &[step]].concat());
    } else if cleared.contains(step) {
        return None;
    }
    path.push(step);
    let cycle = steps[step].iter().find_map(|earlier| find_cycle(steps, earlier, path, cleared));
    path.pop();
    cleared.insert(step);
    cycle
}

/// Fails if a `readyExpr` would not hold even once its dependency has been pushed and is ready.
pub(super) fn check_ready_expressions(tree: &Tree, node: &Node) -> Result<()> {
    let when_ready = |object: &FluxObject| {
        let mut body = object.body.clone();
        let ready = json!({"type": "Ready", "status": "True", "observedGeneration": 1});
        let state = json!({"metadata": {"generation": 1}, "status": {"observedGeneration": 1, "conditions": [ready]}});
        json_patch::merge(&mut body, &state);
        body
    };
    for (entry, id) in items(&node.object.spec()["dependsOn"]).iter().zip(depends_on(&node.object)?) {
        let Some(source) = entry["readyExpr"].as_str() else { continue };
        let failed = |cause| Error::new(format!("its `readyExpr` for the {id} cannot hold: {cause}"));
        let dependency = tree.nodes.get(&id).ok_or_else(|| failed("that is not in `src`".into()))?;
        let variables = json!({"dep": when_ready(&dependency.object), "self": when_ready(&node.object)});
        if !Expression::parse_test(source).and_then(|test| test.test(&variables)).map_err(failed)? {
            return Err(failed("it is false even when that is ready".into()));
        }
    }
    Ok(())
}
