//! Decides which reads and writes of objects may run out of order without changing their results.

use super::{ApiResource, Json, items, text};

/// Declares that an object is going to be read, and perhaps written. Comparing two claims shows whether the later one
/// must wait for the earlier one.
#[derive(Clone, Debug)]
pub(crate) struct ObjectClaim {
    kind: String,
    namespace: String,
    name: String,
    rank: DependencyRank,
}

/// Orders kinds by dependency: an object may depend on objects of a lower rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum DependencyRank {
    /// A Namespace, or a LimitRange or ResourceQuota that limits its contents.
    Namespace,
    Crd,
    Configuration,
    /// Ranks after service accounts, because a token Secret is deleted if its account does not exist yet.
    Secret,
    Service,
    Workload,
    /// An object that takes a port, an IP address or a host name, which an earlier write may have to free first.
    ExclusiveEndpoint,
    /// An RBAC object or a PersistentVolume. Any later write may depend on an object of this rank or a higher one.
    PermissionOrVolume,
    CustomResource,
    /// An object that may decide how any other object is admitted. A built-in kind that is not listed here gets this
    /// rank, to be safe.
    AdmissionRule,
}

impl ObjectClaim {
    pub(crate) fn of_manifest(manifest: &Json) -> Self {
        let [namespace, name] = ["namespace", "name"].map(|field| text(&manifest["metadata"][field]));
        let (api_version, kind) = (text(&manifest["apiVersion"]).into(), text(&manifest["kind"]).into());
        Self::new(&ApiResource { api_version, kind, ..ApiResource::default() }, namespace, name, manifest)
    }

    pub(crate) fn new(resource: &ApiResource, namespace: &str, name: &str, body: &Json) -> Self {
        Self {
            kind: resource.kind.clone(),
            namespace: namespace.into(),
            name: name.into(),
            rank: dependency_rank(resource, body),
        }
    }

    /// Whether this object must be written before `later` is even read.
    pub(crate) fn blocks_read_of(&self, later: &Self) -> bool {
        self.may_be_same_object(later) || self.governs(later) || later.governs(self)
    }

    /// Whether this object must be written before `later` is written.
    pub(crate) fn blocks_write_of(&self, later: &Self) -> bool {
        self.rank < later.rank
            || self.rank >= DependencyRank::PermissionOrVolume
            || later.rank == DependencyRank::ExclusiveEndpoint
            || self.blocks_read_of(later)
    }

    /// Whether both claims may name the same object. A task also gives its namespace to cluster-scoped objects, so
    /// namespaces are compared only for the ranks whose kinds are certainly namespaced.
    fn may_be_same_object(&self, other: &Self) -> bool {
        let has_namespace = (DependencyRank::Configuration..=DependencyRank::Workload).contains(&self.rank);
        self.kind == other.kind && self.name == other.name && (!has_namespace || self.namespace == other.namespace)
    }

    /// Whether this object may decide if `other` can exist, or how `other` is admitted.
    fn governs(&self, other: &Self) -> bool {
        match self.rank {
            _ if self.kind == other.kind => false,
            DependencyRank::Namespace if self.kind == "Namespace" => self.name == other.namespace,
            DependencyRank::Namespace => self.namespace == other.namespace,
            DependencyRank::Crd => other.rank == DependencyRank::CustomResource,
            rank => rank == DependencyRank::AdmissionRule,
        }
    }
}

fn dependency_rank(resource: &ApiResource, body: &Json) -> DependencyRank {
    match resource.kind.as_str() {
        // A kind in lower case is a short or plural name, under which the same object could be claimed twice.
        kind if !resource.is_built_in() && kind.starts_with(char::is_uppercase) => DependencyRank::CustomResource,
        "Namespace" | "LimitRange" | "ResourceQuota" => DependencyRank::Namespace,
        "CustomResourceDefinition" => DependencyRank::Crd,
        "ConfigMap" | "ServiceAccount" | "PersistentVolumeClaim" | "NetworkPolicy" => DependencyRank::Configuration,
        "Secret" => DependencyRank::Secret,
        "Role" | "ClusterRole" | "RoleBinding" | "ClusterRoleBinding" | "PersistentVolume" => {
            DependencyRank::PermissionOrVolume
        }
        "Service" if takes_port_or_address(&body["spec"]) => DependencyRank::ExclusiveEndpoint,
        "Service" => DependencyRank::Service,
        "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" | "Job" | "CronJob" | "Pod" => {
            DependencyRank::Workload
        }
        "HorizontalPodAutoscaler" | "PodDisruptionBudget" => DependencyRank::Workload,
        "Ingress" | "Endpoints" | "EndpointSlice" => DependencyRank::ExclusiveEndpoint,
        _ => DependencyRank::AdmissionRule,
    }
}

fn takes_port_or_address(service: &Json) -> bool {
    matches!(text(&service["type"]), "NodePort" | "LoadBalancer")
        || !matches!(text(&service["clusterIP"]), "" | "None")
        || items(&service["ports"]).iter().any(|port| !port["nodePort"].is_null())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::ObjectClaim;

    /// Parses `[group/]Kind namespace name [type]`.
    fn claim(words: &str) -> ObjectClaim {
        let words: Vec<_> = words.split(' ').collect();
        let (group, kind) = words[0].split_once('/').unwrap_or(("apps", words[0]));
        ObjectClaim::of_manifest(&json!({"apiVersion": format!("{group}/v1"), "kind": kind,
            "metadata": {"namespace": words[1], "name": words[2]}, "spec": {"type": words.get(3)}}))
    }

    #[test]
    fn only_independent_writes_may_be_reordered() {
        for (earlier, later, expected) in [
            ("ConfigMap shop a", "ConfigMap shop b", "passes"),
            ("ConfigMap shop a", "ConfigMap bank a", "passes"),
            ("Deployment shop a", "ConfigMap shop b", "passes"),
            ("Namespace - shop", "Namespace - bank", "passes"),
            ("x.io/Db shop a", "x.io/Db shop b", "writes after"),
            ("x.io/Project - shop", "ConfigMap shop a", "writes after"),
            ("RoleBinding shop a", "ConfigMap shop a", "writes after"),
            ("PersistentVolume - a", "PersistentVolumeClaim shop a", "writes after"),
            ("ServiceAccount shop a", "Secret shop a", "writes after"),
            ("ServiceAccount shop a", "Pod shop b", "writes after"),
            ("Role shop a", "RoleBinding shop a", "writes after"),
            ("Namespace - bank", "Secret shop a", "writes after"),
            ("x.io/Db shop a", "x.io/User shop b", "writes after"),
            ("Ingress shop a", "Ingress shop b", "writes after"),
            ("Service shop a NodePort", "Service shop b NodePort", "writes after"),
            ("ConfigMap shop a", "ConfigMap shop a", "reads after"),
            ("Service shop a NodePort", "Service shop a", "reads after"),
            ("ClusterRole shop a", "ClusterRole bank a", "reads after"),
            ("ConfigMap shop a", "cm shop a", "reads after"),
            ("Namespace - shop", "Secret shop a", "reads after"),
            ("Pod shop a", "LimitRange shop b", "reads after"),
            ("CustomResourceDefinition - dbs.x.io", "x.io/Db shop a", "reads after"),
            ("MutatingWebhookConfiguration - a", "Pod shop a", "reads after"),
            ("Pod shop a", "MutatingWebhookConfiguration - a", "reads after"),
        ] {
            let (first, second) = (claim(earlier), claim(later));
            let found = match (first.blocks_read_of(&second), first.blocks_write_of(&second)) {
                (true, true) => "reads after",
                (_, true) => "writes after",
                _ => "passes",
            };
            assert_eq!(found, expected, "{earlier}, then {later}");
        }
    }
}
