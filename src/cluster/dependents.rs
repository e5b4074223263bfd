//! Finds the data and the other objects that would be lost if an object were deleted.

use futures::future::join_all;
use serde_json::json;

use super::lease::is_lock;
use super::{ApiResource, ClusterReader, Json, ObjectAddress, ObjectSelection, items, text};
use crate::value::Result;

impl ClusterReader {
    /// Says why deleting the object would also destroy data or users' objects. Returns `None` if it would not.
    pub(crate) async fn deletion_risk(&self, address: &ObjectAddress, live: &Json) -> Result<Option<String>> {
        let (resources, namespace) = match &address.resource {
            _ if is_bound_pvc(live) => return Ok(Some("it is bound to a volume".into())),
            resource if resource.is("", "PersistentVolume") && live["status"]["phase"] == "Bound" => {
                let claim = ObjectAddress::of(
                    &ApiResource::core("PersistentVolumeClaim", "persistentvolumeclaims"),
                    &json!({"metadata": live["spec"]["claimRef"]}),
                );
                let is_in_use =
                    self.get(&claim).await?.is_some_and(|claim| claim["metadata"]["deletionTimestamp"].is_null());
                return Ok(is_in_use.then(|| format!("it is bound to {claim}")));
            }
            resource if resource.is_crd() => (ApiResource::from_crd(live).take(1).collect(), None),
            resource if resource.is("", "Namespace") => {
                (self.namespaced_resources().await?, Some(address.name.clone()))
            }
            _ => return Ok(None),
        };
        // The server sends a warning for each deprecated kind that is listed, and these lists were not asked for by the
        // user.
        let quiet = &self.without_warnings();
        let lists = resources.into_iter().map(async |resource: ApiResource| {
            let selection = ObjectSelection { resource, namespace: namespace.clone(), ..ObjectSelection::default() };
            match quiet.select(&selection).await {
                Ok(found) => found
                    .iter()
                    .find(|object| is_user_object(object))
                    .map(|object| format!("it holds {}", ObjectAddress::of(&selection.resource, object))),
                Err(error) => Some(format!("its contents cannot be listed: {error}")),
            }
        });
        Ok(join_all(lists).await.into_iter().flatten().next())
    }

    async fn namespaced_resources(&self) -> Result<Vec<ApiResource>> {
        let mut resources = Vec::new();
        for (version, kinds) in self.apis().await?.as_object().into_iter().flatten() {
            for (kind, details) in kinds.as_object().into_iter().flatten() {
                if details["namespaced"] == true && details["preferred"] == true && kind != "Event" {
                    resources.extend(self.find_resource(version, kind).await?.filter(|resource| !resource.write_only));
                }
            }
        }
        Ok(resources)
    }
}

fn is_bound_pvc(object: &Json) -> bool {
    object["kind"] == "PersistentVolumeClaim" && !text(&object["spec"]["volumeName"]).is_empty()
}

/// The field managers that have written to the object, other than to its status.
pub(crate) fn field_managers(object: &Json) -> impl Iterator<Item = &str> {
    let entries = items(&object["metadata"]["managedFields"]).iter();
    entries.filter(|entry| entry["subresource"] != "status").map(|entry| text(&entry["manager"]))
}

/// Whether the field manager is a component of the cluster itself.
pub(crate) fn is_system_manager(manager: &str) -> bool {
    manager.starts_with("kube-") || ["kubelet", "k3s", "openshift-controller-manager"].contains(&manager)
}

/// Whether losing the object would matter: it is a bound PersistentVolumeClaim, or it has no owner and the cluster did
/// not create it by itself.
fn is_user_object(object: &Json) -> bool {
    let metadata = &object["metadata"];
    let is_default_account = object["kind"] == "ServiceAccount" && metadata["name"] == "default";
    let is_made_by_controllers =
        field_managers(object).all(is_system_manager) && (field_managers(object).count() > 0 || is_default_account);
    // An object without a uid is computed rather than stored, as metrics are.
    let is_ephemeral = metadata["uid"].is_null() || !metadata["deletionTimestamp"].is_null() || is_lock(object);
    !is_ephemeral
        && (is_bound_pvc(object) || (items(&metadata["ownerReferences"]).is_empty() && !is_made_by_controllers))
}
