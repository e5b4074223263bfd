//! `k8s_json_patch`: applies a JSON patch (RFC 6902) to an object.

use serde::Deserialize;

use super::auth::AUTH_OPTIONS;
use super::edit::{
    get_named_object, object_module_items, observation_of, plan_with_dry_run, resource_from_args, settle_edits,
};
use super::observation::ClusterObservation;
use super::options::{ACTION_GROUPS, API_VERSION, HIDDEN_FIELDS, KIND, NAME, NAMESPACE, WAIT_OPTIONS};
use crate::cluster::{ClusterReader, Json, WriteAction};
use crate::contract::{Args, Context, Module, Param, ParamKind, Spec};
use crate::value::{Error, Result, Value};

const OPTIONS: &[Param] = &[
    API_VERSION,
    KIND.required(),
    NAME.required(),
    NAMESPACE,
    Param::new("patch", ParamKind::List(&ParamKind::Map), "Operations as in RFC 6902, each with `op` and `path`.")
        .required(),
    HIDDEN_FIELDS,
];

pub(super) struct K8sJsonPatch;

impl Module for K8sJsonPatch {
    const SPEC: &'static Spec = &Spec {
        names: &["kubernetes.core.k8s_json_patch", "community.kubernetes.k8s_json_patch"],
        summary: "Apply a JSON patch to a Kubernetes object",
        params: &[OPTIONS, WAIT_OPTIONS, AUTH_OPTIONS],
        returns: &[
            ("result", "The object."),
            ("diff", "In diff mode, the fields that changed, as `before` and `after`."),
            ("duration", "With `wait`, the seconds that it took."),
        ],
        groups: ACTION_GROUPS,
        filters_group_defaults: true,
        ..Spec::BASE
    };
    object_module_items!(settle_edits);

    async fn observe(args: &Args, _: &Context, cluster: &ClusterReader) -> Result<ClusterObservation> {
        let operations: Vec<Json> = args.list("patch").iter().map(Value::to_json).collect();
        for (number, operation) in (1..).zip(&operations) {
            json_patch::PatchOperation::deserialize(operation).map_err(|cause| {
                Error::new(format!("operation {number} of `patch` is not valid: {cause}")).at(args.location("patch"))
            })?;
        }
        let (address, live) = get_named_object(args, cluster, resource_from_args(args, cluster).await?).await?;
        let planned = plan_with_dry_run(cluster, &address, WriteAction::JsonPatch(operations.into()), live).await;
        // The server's error does not say which operation failed.
        let add_hint = |error: Error| {
            let is_vague = error.message.contains("rejected our request");
            if is_vague { error.hint("a `test` does not hold, or a path is missing") } else { error }
        };
        Ok(observation_of(cluster, [planned.map_err(add_hint)?]))
    }
}
