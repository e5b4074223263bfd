//! `k8s_taint`: adds taints to a node, or removes them.

use super::auth::AUTH_OPTIONS;
use super::edit::{get_named_object, object_module_items, observation_of, settle_edits};
use super::observation::ClusterObservation;
use super::options::{ACTION_GROUPS, NAME};
use super::planned_write::PlannedWrite;
use crate::cluster::{ClusterReader, Json, ObjectWrite, TaintChange, WriteAction, items, text};
use crate::contract::{Args, Context, Module, Param, ParamKind, Spec};
use crate::value::{Error, Result, Value};

const OPTIONS: &[Param] = &[
    NAME.required(),
    Param::new("state", ParamKind::Choice(&["present", "absent"]), "Whether the node has the taints.")
        .default("present"),
    Param::new("taints", ParamKind::List(&ParamKind::Options(TAINT)), "The taints.").required(),
    Param::new("replace", ParamKind::Bool, "With `state: present`, take all other taints off.").default("false"),
];

const TAINT: &[Param] = &[
    Param::new("key", ParamKind::Text, "Its key.").required(),
    Param::new("value", ParamKind::Text, "Its value."),
    Param::new(
        "effect",
        ParamKind::Choice(&["NoSchedule", "NoExecute", "PreferNoSchedule"]),
        "What it does to pods. Without one, `state: absent` takes off every taint with the key.",
    ),
];

pub(super) struct K8sTaint;

impl Module for K8sTaint {
    const SPEC: &'static Spec = &Spec {
        names: &["kubernetes.core.k8s_taint", "community.kubernetes.k8s_taint"],
        summary: "Put taints on a node, or take them off",
        params: &[OPTIONS, AUTH_OPTIONS],
        returns: &[("result", "The node.")],
        groups: ACTION_GROUPS,
        filters_group_defaults: true,
        ..Spec::BASE
    };
    object_module_items!(settle_edits);

    async fn observe(args: &Args, _: &Context, cluster: &ClusterReader) -> Result<ClusterObservation> {
        let (address, node) = get_named_object(args, cluster, cluster.resource("v1", "Node").await?).await?;
        let write = ObjectWrite::new(&address, WriteAction::ChangeTaints(taint_changes(args, &node)?));
        Ok(observation_of(cluster, [PlannedWrite::new(write, Some(node))]))
    }
}

/// The taints that the task adds to the node and removes from it.
fn taint_changes(args: &Args, node: &Json) -> Result<TaintChange> {
    let taints: Vec<Json> = args.list("taints").iter().map(Value::to_json).collect();
    if args.required_text("state") == "absent" {
        return Ok(TaintChange { remove: taints, ..TaintChange::default() });
    }
    if let Some(taint) = taints.iter().find(|taint| taint["effect"].is_null()) {
        return Err(
            Error::new(format!("the taint `{}` needs an `effect`", text(&taint["key"]))).at(args.location("taints"))
        );
    }
    let remove = if args.flag("replace") { items(&node["spec"]["taints"]).to_vec() } else { Vec::new() };
    Ok(TaintChange { put: taints, remove })
}
