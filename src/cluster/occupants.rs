//! What would be lost with an object, beyond the object itself.

use futures::future::join_all;

use super::{Address, Json, Reader, Resource, Selection, items, text};
use crate::value::Result;

impl Reader {
    /// Why deleting it would take data or someone's objects along, if it would.
    pub async fn loss_with(&self, address: &Address, live: &Json) -> Result<Option<String>> {
        let (resources, namespace) = match &address.resource {
            _ if is_bound_claim(live) => return Ok(Some("it is bound to a volume".into())),
            it if it.is_definition() => (Resource::defined_by(live).take(1).collect(), None),
            it if it.is("", "Namespace") => (self.namespaced_resources().await?, Some(address.name.clone())),
            _ => return Ok(None),
        };
        // The server warns of each deprecated kind that is listed.
        let quiet = &self.without_warnings();
        let lists = resources.into_iter().map(async |resource: Resource| {
            let selection = Selection { resource, namespace: namespace.clone(), ..Selection::default() };
            match quiet.select(&selection).await {
                Ok(found) => found
                    .iter()
                    .find(|it| is_someones(it))
                    .map(|it| format!("it holds {}", Address::of(&selection.resource, it))),
                Err(error) => Some(format!("what it holds cannot be told: {error}")),
            }
        });
        Ok(join_all(lists).await.into_iter().flatten().next())
    }

    async fn namespaced_resources(&self) -> Result<Vec<Resource>> {
        let mut resources = Vec::new();
        for (version, kinds) in self.apis().await?.as_object().into_iter().flatten() {
            for (kind, about) in kinds.as_object().into_iter().flatten() {
                if about["namespaced"] == true && about["preferred"] == true && kind != "Event" {
                    resources.extend(self.find_resource(version, kind).await?.filter(|it| !it.write_only));
                }
            }
        }
        Ok(resources)
    }
}

pub fn is_bound_claim(object: &Json) -> bool {
    object["kind"] == "PersistentVolumeClaim" && !text(&object["spec"]["volumeName"]).is_empty()
}

/// Who has written to the object, apart from its status.
pub fn managers(object: &Json) -> impl Iterator<Item = &str> {
    let entries = items(&object["metadata"]["managedFields"]).iter();
    entries.filter(|entry| entry["subresource"] != "status").map(|entry| text(&entry["manager"]))
}

/// Whether that manager is a part of the cluster itself.
pub fn is_controller(manager: &str) -> bool {
    manager.starts_with("kube-") || ["kubelet", "k3s", "openshift-controller-manager"].contains(&manager)
}

fn is_someones(object: &Json) -> bool {
    let metadata = &object["metadata"];
    let is_default_account = object["kind"] == "ServiceAccount" && metadata["name"] == "default";
    let is_made_by_controllers =
        managers(object).all(is_controller) && (managers(object).count() > 0 || is_default_account);
    // What has no uid is not stored, but computed: metrics, for one.
    let is_passing = metadata["uid"].is_null() || !metadata["deletionTimestamp"].is_null();
    !is_passing
        && (is_bound_claim(object) || (items(&metadata["ownerReferences"]).is_empty() && !is_made_by_controllers))
}
