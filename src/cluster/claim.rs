//! Which writes may pass one another with no difference to their outcome.

use super::{Json, Resource, items, text};

/// An object that is going to be read, and perhaps written.
#[derive(Clone, Debug)]
pub struct Claim {
    kind: String,
    namespace: String,
    name: String,
    rank: Rank,
}

/// An object may need those of a lower rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// A namespace, or a limit on what it holds.
    Room,
    Definition,
    Configuration,
    /// A token is deleted if its account is not there yet.
    Secret,
    Service,
    Workload,
    /// It takes a port, an address or a host name, which an earlier write may free.
    Contested,
    /// A permission or a volume. From here on, any later write may need it.
    Provision,
    Custom,
    /// It may decide how any other object is admitted. A kind that is not known here counts as one.
    Rule,
}

impl Claim {
    pub fn of_manifest(manifest: &Json) -> Self {
        let [namespace, name] = ["namespace", "name"].map(|field| text(&manifest["metadata"][field]));
        let (api_version, kind) = (text(&manifest["apiVersion"]).into(), text(&manifest["kind"]).into());
        Self::new(&Resource { api_version, kind, ..Resource::default() }, namespace, name, manifest)
    }

    pub fn new(resource: &Resource, namespace: &str, name: &str, body: &Json) -> Self {
        Self { kind: resource.kind.clone(), namespace: namespace.into(), name: name.into(), rank: rank(resource, body) }
    }

    /// Whether it must be written before `later` is so much as read.
    pub fn bears_on(&self, later: &Self) -> bool {
        self.may_be(later) || self.governs(later) || later.governs(self)
    }

    /// Whether it must be written before `later` is.
    pub fn precedes(&self, later: &Self) -> bool {
        self.rank < later.rank || self.rank >= Rank::Provision || later.rank == Rank::Contested || self.bears_on(later)
    }

    /// A task gives its namespace also to objects that have none, so it tells only some kinds apart.
    fn may_be(&self, other: &Self) -> bool {
        let has_namespace = (Rank::Configuration..=Rank::Workload).contains(&self.rank);
        self.kind == other.kind && self.name == other.name && (!has_namespace || self.namespace == other.namespace)
    }

    fn governs(&self, other: &Self) -> bool {
        match self.rank {
            _ if self.kind == other.kind => false,
            Rank::Room if self.kind == "Namespace" => self.name == other.namespace,
            Rank::Room => self.namespace == other.namespace,
            Rank::Definition => other.rank == Rank::Custom,
            rank => rank == Rank::Rule,
        }
    }
}

fn rank(resource: &Resource, body: &Json) -> Rank {
    match resource.kind.as_str() {
        // In lower case it is a short or plural name, under which the same object could be claimed twice.
        kind if !resource.is_built_in() && kind.starts_with(char::is_uppercase) => Rank::Custom,
        "Namespace" | "LimitRange" | "ResourceQuota" => Rank::Room,
        "CustomResourceDefinition" => Rank::Definition,
        "ConfigMap" | "ServiceAccount" | "PersistentVolumeClaim" | "NetworkPolicy" => Rank::Configuration,
        "Secret" => Rank::Secret,
        "Role" | "ClusterRole" | "RoleBinding" | "ClusterRoleBinding" | "PersistentVolume" => Rank::Provision,
        "Service" if takes_port_or_address(&body["spec"]) => Rank::Contested,
        "Service" => Rank::Service,
        "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" | "Job" | "CronJob" | "Pod" => Rank::Workload,
        "HorizontalPodAutoscaler" | "PodDisruptionBudget" => Rank::Workload,
        "Ingress" | "Endpoints" | "EndpointSlice" => Rank::Contested,
        _ => Rank::Rule,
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

    use super::Claim;

    /// From `[group/]Kind namespace name [type]`.
    fn claim(words: &str) -> Claim {
        let words: Vec<_> = words.split(' ').collect();
        let (group, kind) = words[0].split_once('/').unwrap_or(("apps", words[0]));
        Claim::of_manifest(&json!({"apiVersion": format!("{group}/v1"), "kind": kind,
            "metadata": {"namespace": words[1], "name": words[2]}, "spec": {"type": words.get(3)}}))
    }

    #[test]
    fn only_writes_that_cannot_tell_pass_one_another() {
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
            let found = match (first.bears_on(&second), first.precedes(&second)) {
                (true, true) => "reads after",
                (_, true) => "writes after",
                _ => "passes",
            };
            assert_eq!(found, expected, "{earlier}, then {later}");
        }
    }
}
