//! `k8s_service`: works like `k8s`, for a Service that is given by its ports, selector and type.

use serde_json::json;

use super::auth::AUTH_OPTIONS;
use super::edit::object_module_items;
use super::manifests::{DEFINITION, SRC, load_documents};
use super::object::K8sModule;
use super::observation::ClusterObservation;
use super::options::{ACTION_GROUPS, API_VERSION, NAME, NAMESPACE};
use crate::cluster::ClusterReader;
use crate::contract::{Args, Context, Module, Param, ParamKind, Rule, Spec};
use crate::value::Result;

const OPTIONS: &[Param] = &[
    Param::new("state", ParamKind::Choice(&["present", "absent"]), "Whether the Service exists.").default("present"),
    NAME.required(),
    NAMESPACE.required(),
    Param::new(
        "type",
        ParamKind::Choice(&["ClusterIP", "NodePort", "LoadBalancer", "ExternalName"]),
        "How it is reached.",
    ),
    Param::new("ports", ParamKind::List(&ParamKind::Map), "Its `spec.ports`."),
    Param::new("selector", ParamKind::Map, "The labels of the pods behind it."),
    DEFINITION,
    SRC,
    API_VERSION,
    Param::new("kind", ParamKind::Choice(&["Service"]), "The kind of a manifest that names none.").default("Service"),
    Param::new(
        "merge_type",
        ParamKind::List(&ParamKind::Choice(&["strategic-merge", "merge"])),
        "The types of patch to try.",
    ),
    Param::new("force", ParamKind::Bool, "Replace the Service instead of patching it.").default("false"),
    Param::new("apply", ParamKind::Bool, "Also remove the ports and fields that are no longer declared.")
        .default("false"),
];

pub(super) struct K8sService;

impl Module for K8sService {
    const SPEC: &'static Spec = &Spec {
        names: &["kubernetes.core.k8s_service", "community.kubernetes.k8s_service"],
        summary: "Create, change or delete a Service",
        params: &[OPTIONS, AUTH_OPTIONS],
        rules: &[Rule::AtMostOne(&["resource_definition", "src"]), Rule::AtMostOne(&["merge_type", "apply"])],
        returns: &[("result", "The Service, or the answer to its deletion."), ("method", "As for `k8s`.")],
        groups: ACTION_GROUPS,
        ..Spec::BASE
    };
    object_module_items!(super::object::settle_objects);

    async fn observe(args: &Args, context: &Context, cluster: &ClusterReader) -> Result<ClusterObservation> {
        let mut documents = load_documents(args, context).await?;
        for field in ["type", "ports", "selector"] {
            let Some(value) = args.get(field).filter(|value| value.is_truthy()) else { continue };
            let patch = json!({"spec": {field: value.to_json()}});
            for document in &mut documents {
                json_patch::merge(&mut document.body, &patch);
            }
        }
        K8sModule::observe_documents(args, context, cluster, &documents).await
    }
}
