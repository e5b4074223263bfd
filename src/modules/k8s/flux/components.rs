//! Tells Flux's own objects and components from the objects that are applied to the cluster.

use super::environment::Declared;
use super::object::{FluxObject, HELM_RELEASE, KUSTOMIZATION};
use crate::cluster::{items, text};
use crate::modules::k8s::manifests::Document;

/// The kinds that `flux install` makes.
const INSTALLED_KINDS: &[&str] = &[
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "Deployment",
    "Namespace",
    "NetworkPolicy",
    "ResourceQuota",
    "Service",
    "ServiceAccount",
];
/// The charts that install Flux or point it at a repository.
const FLUX_CHARTS: &[&str] = &["flux-operator", "flux-instance", "flux2", "flux2-sync"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ObjectRole {
    Applied,
    /// It is pushed in its own right, as a Kustomization is. A kind that cannot be pushed fails by its name.
    Node,
    Source,
    /// It serves only Flux's controllers, as an Alert does.
    Unneeded,
    /// It is a part of Flux's installation.
    Component,
}

impl ObjectRole {
    pub(super) fn of(document: &Document) -> Self {
        let is_flux_group = |group: &str| group.ends_with(".fluxcd.io") && !group.ends_with(".contrib.fluxcd.io");
        let labels = &document.body["metadata"]["labels"];
        match (document.group(), document.kind()) {
            ("kustomize.toolkit.fluxcd.io", KUSTOMIZATION) | ("helm.toolkit.fluxcd.io", HELM_RELEASE) => Self::Node,
            ("source.toolkit.fluxcd.io" | "source.extensions.fluxcd.io", _) | (OPERATOR_GROUP, "FluxInstance") => {
                Self::Source
            }
            ("notification.toolkit.fluxcd.io" | "image.toolkit.fluxcd.io", _)
            | (OPERATOR_GROUP, "FluxReport" | "ResourceSetInputProvider") => Self::Unneeded,
            (group, _) if group == OPERATOR_GROUP || is_flux_group(group) => Self::Node,
            (_, "CustomResourceDefinition") if is_flux_group(text(&document.body["spec"]["group"])) => Self::Component,
            (_, kind) if labels["app.kubernetes.io/part-of"] == "flux" && INSTALLED_KINDS.contains(&kind) => {
                Self::Component
            }
            _ => Self::Applied,
        }
    }
}

const OPERATOR_GROUP: &str = "fluxcd.controlplane.io";

/// Whether the object is a HelmRelease that would install Flux, which would then compete for all other objects.
pub(super) fn installs_flux(object: &FluxObject, declared: &Declared) -> bool {
    let referred = object.reference(&object.spec()["chartRef"], "chartRef", "").ok();
    let source = referred.and_then(|id| declared.get(&id));
    let names = source.into_iter().flat_map(|source| [&source.spec()["url"], &source.spec()["chart"]]);
    let is_flux = |name| text(name).rsplit('/').next().is_some_and(|chart| FLUX_CHARTS.contains(&chart));
    object.id.kind == HELM_RELEASE && names.chain([&object.spec()["chart"]["spec"]["chart"]]).any(is_flux)
}

/// The value of a flag with which the repository starts one of Flux's controllers.
pub(super) fn controller_flag<'a>(components: &'a [Document], controller: &str, flag: &str) -> Option<&'a str> {
    let deployment = components.iter().find(|found| found.kind() == "Deployment" && found.name() == controller)?;
    let containers = items(&deployment.body["spec"]["template"]["spec"]["containers"]);
    let arguments = containers.iter().flat_map(|container| items(&container["args"]));
    let value = |argument| match text(argument).strip_prefix("--")?.strip_prefix(flag)? {
        "" => Some("true"),
        rest => rest.strip_prefix('='),
    };
    arguments.filter_map(value).next_back()
}
