//! Gives an object that several Kustomizations declare to the first of them.
//!
//! Flux lets them all apply it, and repositories rely on that for namespaces. An object belongs to only one app.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde_json::json;

use super::{Node, NodeState};
use crate::contract::Context;
use crate::modules::k8s::flux::object::ObjectId;
use crate::modules::k8s::manifests::Document;
use crate::value::Error;

pub(super) fn assign_shared_objects(nodes: &mut IndexMap<ObjectId, Node>, context: &Context) {
    let mut owners = HashMap::<[String; 5], (ObjectId, Document)>::new();
    for (id, node) in nodes.iter_mut().filter(|(_, node)| node.state != NodeState::Suspended) {
        let is_checked = node.is_pushed() && node.is_rendered();
        let Some(contents) = &mut node.contents else { continue };
        contents.documents.retain(|document| {
            let key = document.identity("").map(String::from);
            let (owner, first) = owners.entry(key).or_insert_with(|| (id.clone(), document.clone()));
            if owner == id {
                return true;
            }
            let differs_without = |ignored| {
                let [mut one, mut other] = [first.body.clone(), document.body.clone()];
                json_patch::merge(&mut one, &ignored);
                json_patch::merge(&mut other, &ignored);
                is_checked && one != other
            };
            let subject = format!("the {} `{}` is declared by the {owner} too", document.kind(), document.name());
            let owner_labels =
                json!({"kustomize.toolkit.fluxcd.io/name": null, "kustomize.toolkit.fluxcd.io/namespace": null});
            if differs_without(json!({"metadata": null})) {
                let error = Error::new(format!("{subject}, and differently")).at(&document.location);
                node.problem.get_or_insert(error.with_related_location("first declared here", &first.location));
            } else if differs_without(json!({"metadata": {"labels": owner_labels}})) {
                context.warn(format!("{subject}, whose labels and annotations it gets in place of those of the {id}"));
            }
            false
        });
    }
}
