//! Changes that were simulated but not made. Reads see them as an overlay on the server's objects.

use std::collections::{BTreeMap, BTreeSet};

use super::{ApiResource, Json, ObjectAddress, ObjectSelection};

/// Identifies an object, whichever version of its API is used.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct PendingKey {
    /// The resource in the form of a CustomResourceDefinition's name, such as `deployments.apps`.
    resource: String,
    namespace: Option<String>,
    name: String,
}

const NAMESPACES: &str = "namespaces.";
const CRDS: &str = "customresourcedefinitions.apiextensions.k8s.io";

impl PendingKey {
    fn of(address: &ObjectAddress) -> Self {
        Self {
            resource: qualified_name(&address.resource),
            namespace: address.namespace.clone(),
            name: address.name.clone(),
        }
    }

    /// Whether this is a Namespace or a CRD whose deletion also deletes the objects of `resource` in `namespace`.
    fn contains(&self, resource: &str, namespace: Option<&str>) -> bool {
        match self.resource.as_str() {
            NAMESPACES => namespace == Some(&self.name),
            CRDS => resource == self.name,
            _ => false,
        }
    }
}

fn qualified_name(resource: &ApiResource) -> String {
    format!("{}.{}", resource.plural, resource.group())
}

#[derive(Clone, Default)]
pub(super) struct PendingObjects {
    /// The state of each changed object, which is `None` after a deletion.
    objects: BTreeMap<PendingKey, Option<Json>>,
    /// The Namespaces and CRDs that were created or deleted. None of the server's objects in them is visible.
    emptied: BTreeSet<PendingKey>,
    /// The names of the existing CRDs whose `spec` was changed.
    redefined: BTreeSet<String>,
}

impl PendingObjects {
    pub(super) fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    pub(super) fn touches_namespace(&self, namespace: &str) -> bool {
        self.objects.keys().any(|key| key.namespace.as_deref() == Some(namespace) || key.contains("", Some(namespace)))
    }

    pub(super) fn touches_group(&self, group: &str) -> bool {
        self.objects.keys().any(|key| key.resource.split_once('.').is_some_and(|(_, own)| own == group))
    }

    pub(super) fn record(&mut self, address: &ObjectAddress, before: Option<&Json>, after: Option<Json>) {
        let key = PendingKey::of(address);
        if matches!(key.resource.as_str(), NAMESPACES | CRDS) && (before.is_none() || after.is_none()) {
            self.objects.retain(|inner, _| !key.contains(&inner.resource, inner.namespace.as_deref()));
            self.emptied.insert(key.clone());
        }
        if key.resource == CRDS && before.zip(after.as_ref()).is_some_and(|(old, new)| old["spec"] != new["spec"]) {
            self.redefined.insert(key.name.clone());
        }
        self.objects.insert(key, after);
    }

    /// Whether the server checks the objects of `resource` against another schema than it would after these changes.
    pub(super) fn redefines(&self, resource: &ApiResource) -> bool {
        self.redefined.contains(&qualified_name(resource))
    }

    /// Drops the simulated state of an object that has now really been written.
    pub(super) fn forget(&mut self, address: &ObjectAddress) {
        let key = PendingKey::of(address);
        self.objects.remove(&key);
        self.emptied.remove(&key);
    }

    /// Returns the simulated state of an object, or `Some(None)` if it would not exist. Returns `None` if no simulated
    /// change affects the object, so that the server must be asked.
    pub(super) fn object(&self, address: &ObjectAddress) -> Option<Option<Json>> {
        let is_gone = || self.hides_live_objects(&address.resource, address.namespace.as_deref()).then_some(None);
        self.objects.get(&PendingKey::of(address)).cloned().or_else(is_gone)
    }

    /// Whether these changes leave none of the server's objects of `resource` in `namespace`.
    pub(super) fn hides_live_objects(&self, resource: &ApiResource, namespace: Option<&str>) -> bool {
        self.emptied
            .iter()
            .any(|key| key.contains(&qualified_name(resource), namespace.filter(|_| resource.namespaced)))
    }

    /// Updates a list from the server to what it would be after these changes.
    pub(super) fn overlay(&self, selection: &ObjectSelection, listed: &mut Vec<Json>) {
        if self.is_empty() {
            return;
        }
        let resource = qualified_name(&selection.resource);
        listed.retain(|object| self.object(&ObjectAddress::of(&selection.resource, object)).is_none());
        let simulated =
            self.objects.iter().filter(|(key, _)| key.resource == resource).filter_map(|(_, object)| object.as_ref());
        listed.extend(simulated.filter(|object| selection.matches(object)).cloned());
        listed.sort_by_cached_key(|object| PendingKey::of(&ObjectAddress::of(&selection.resource, object)));
    }

    /// The resources that the simulated CRDs define.
    pub(super) fn resources(&self) -> impl Iterator<Item = ApiResource> {
        let definitions = self.objects.iter().filter(|(key, _)| key.resource == CRDS);
        definitions.filter_map(|(_, object)| object.as_ref()).flat_map(ApiResource::from_crd)
    }

    /// Finds a resource that a simulated CRD defines.
    pub(super) fn resource(&self, api_version: &str, kind: &str) -> Option<ApiResource> {
        self.resources().find(|resource| {
            (resource.kind.eq_ignore_ascii_case(kind) || resource.plural == kind)
                && (resource.api_version == api_version || resource.api_version.ends_with(&format!("/{api_version}")))
        })
    }

    /// Whether the server's error `message` is about a missing object that these changes would create, such as a pod's
    /// service account.
    pub(super) fn creates_missing_object(&self, message: &str) -> bool {
        let is_reported_missing = |name: &str| {
            message.contains(&format!("\"{name}\" not found"))
                || message.contains(&format!("with name {name} was found"))
        };
        self.objects.iter().any(|(key, object)| object.is_some() && is_reported_missing(&key.name))
    }

    /// Whether one of these changes deletes the namespace of the object at `address`.
    pub(super) fn deletes_namespace(&self, address: &ObjectAddress) -> bool {
        let key = |name: &String| PendingKey { resource: NAMESPACES.into(), namespace: None, name: name.clone() };
        address.namespace.as_ref().is_some_and(|name| self.objects.get(&key(name)) == Some(&None))
    }
}
