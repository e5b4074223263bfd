//! `k8s_json_patch`: edits an object by path.

use serde::Deserialize;

use super::edit::{conclude, foreseen, named_kind, named_object, survey_of, surveyed};
use super::login::LOGIN;
use super::options::{API_VERSION, GROUPS, HIDDEN_FIELDS, KIND, NAME, NAMESPACE, WAIT};
use super::survey::Survey;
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

pub(super) struct JsonPatch;

impl Module for JsonPatch {
    const SPEC: &'static Spec = &Spec {
        names: &["kubernetes.core.k8s_json_patch", "community.kubernetes.k8s_json_patch"],
        summary: "Apply a JSON patch to a Kubernetes object",
        params: &[OPTIONS, WAIT, LOGIN],
        returns: &[
            ("result", "The object."),
            ("diff", "In diff mode, the fields that changed, as `before` and `after`."),
            ("duration", "With `wait`, the seconds that it took."),
        ],
        groups: GROUPS,
        filters_group_defaults: true,
        ..Spec::BASE
    };
    surveyed!(conclude);

    async fn observe(args: &Args, _: &Context, cluster: &ClusterReader) -> Result<Survey> {
        let operations: Vec<Json> = args.list("patch").iter().map(Value::to_json).collect();
        for (number, operation) in (1..).zip(&operations) {
            json_patch::PatchOperation::deserialize(operation).map_err(|cause| {
                Error::new(format!("operation {number} of `patch` is not valid: {cause}")).at(args.location("patch"))
            })?;
        }
        let (address, live) = named_object(args, cluster, named_kind(args, cluster).await?).await?;
        let step = foreseen(cluster, &address, WriteAction::JsonPatch(operations.into()), live).await;
        // The server does not say which operation it could not carry out.
        let explained = |error: Error| {
            let is_vague = error.message.contains("rejected our request");
            if is_vague { error.hint("a `test` does not hold, or a path is missing") } else { error }
        };
        Ok(survey_of(cluster, [step.map_err(explained)?]))
    }
}
