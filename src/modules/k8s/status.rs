//! `k8s_status`: writes an object's status, as an operator does.

use serde_json::json;

use super::auth::AUTH_OPTIONS;
use super::edit::{
    get_named_object, object_module_items, observation_of, plan_with_dry_run, resource_from_args, settle_edits,
};
use super::observation::ClusterObservation;
use super::options::{ACTION_GROUPS, API_VERSION, KIND, NAME, NAMESPACE};
use crate::cluster::{ClusterReader, Json, WriteAction, inverse_patch, items, text};
use crate::contract::{Args, Context, Module, Param, ParamKind, Rule, Spec};
use crate::value::{Error, Result, Value};

const LAST_TRANSITION_TIME: &str = "lastTransitionTime";

const OPTIONS: &[Param] = &[
    API_VERSION,
    KIND.required(),
    NAME.required(),
    NAMESPACE,
    Param::new("status", ParamKind::Map, "Fields to set in the status."),
    Param::new(
        "conditions",
        ParamKind::List(&ParamKind::Map),
        "Conditions, each of which replaces the one of its `type`.",
    ),
    Param::new("replace", ParamKind::Bool, "Remove what is not given from the status.")
        .aliases(&["force"])
        .default("false"),
    Param::new("replace_lists", ParamKind::Bool, "Write a list even if the present one has all its items.")
        .default("false"),
];

pub(super) struct K8sStatus;

impl Module for K8sStatus {
    const SPEC: &'static Spec = &Spec {
        names: &["operator_sdk.util.k8s_status"],
        summary: "Set fields and conditions in an object's status",
        params: &[OPTIONS, AUTH_OPTIONS],
        rules: &[Rule::AtLeastOne(&["status", "conditions"])],
        returns: &[("result", "The object.")],
        groups: &[ACTION_GROUPS[0], ACTION_GROUPS[1], ACTION_GROUPS[2], "operator_sdk.util.k8s"],
        filters_group_defaults: true,
        ..Spec::BASE
    };
    object_module_items!(settle_edits);

    async fn observe(args: &Args, _: &Context, cluster: &ClusterReader) -> Result<ClusterObservation> {
        let mut resource = resource_from_args(args, cluster).await?;
        // `has_status` is cleared, because comparisons and diffs would otherwise leave out the status, which is what
        // this module changes.
        if !std::mem::take(&mut resource.has_status) {
            return Err(Error::new(format!("a {} has no `status` subresource", resource.kind))
                .hint("a CRD gets one with `subresources: {status: {}}`"));
        }
        let (address, live) = get_named_object(args, cluster, resource).await?;
        let action = WriteAction::Status(status_patch(args, &live["status"])?);
        Ok(observation_of(cluster, [plan_with_dry_run(cluster, &address, action, live).await?]))
    }
}

/// The merge patch that the task asks for. `old` is the object's current status.
fn status_patch(args: &Args, old: &Json) -> Result<Json> {
    let mut status = args.get("status").map_or(json!({}), Value::to_json);
    let mut given: Vec<Json> = args.list("conditions").iter().map(Value::to_json).collect();
    if !given.is_empty() && !status["conditions"].is_null() {
        return Err(
            Error::new("conditions are given both in `conditions` and in `status`").at(args.location("conditions"))
        );
    }
    given.extend_from_slice(items(&status["conditions"]));
    // An operator may keep a `status.conditions` list in a format of its own. Such a list is not merged by `type`.
    let has_custom_format =
        items(&status["conditions"]).iter().any(|condition| complete_condition(condition.clone(), &[]).is_err());
    if !given.is_empty() && !has_custom_format {
        let mut conditions = if args.flag("replace") { Vec::new() } else { items(&old["conditions"]).to_vec() };
        for condition in given {
            let condition = complete_condition(condition, items(&old["conditions"]))?;
            match conditions.iter_mut().find(|other| other["type"] == condition["type"]) {
                Some(other) => *other = condition,
                None => conditions.push(condition),
            }
        }
        status["conditions"] = conditions.into();
    }
    let keeps_conditions = status["conditions"].is_null() || status["conditions"] == old["conditions"];
    Ok(if args.flag("replace") {
        json!({"status": inverse_patch(&status, old)})
    } else if !args.flag("replace_lists") && keeps_conditions && contains(old, &status) {
        json!({})
    } else {
        json!({"status": status})
    })
}

/// Validates a condition and returns it as it is stored. Its `lastTransitionTime` changes only when its status does.
fn complete_condition(mut condition: Json, old: &[Json]) -> Result<Json> {
    if text(&condition["type"]).is_empty() {
        return Err(Error::new("a condition needs a `type`"));
    }
    if let Some(flag) = condition["status"].as_bool() {
        condition["status"] = Value::from(flag).to_string().into();
    }
    if !matches!(text(&condition["status"]), "True" | "False" | "Unknown") {
        let name = text(&condition["type"]);
        return Err(Error::new(format!("the `status` of the condition `{name}` must be `True`, `False` or `Unknown`")));
    }
    let unchanged = old.iter().find(|old| old["type"] == condition["type"] && old["status"] == condition["status"]);
    match unchanged.map(|old| &old[LAST_TRANSITION_TIME]) {
        Some(Json::Null) => {}
        Some(since) => condition[LAST_TRANSITION_TIME] = since.clone(),
        None if condition[LAST_TRANSITION_TIME].is_null() => {
            condition[LAST_TRANSITION_TIME] = format!("{:.0}", jiff::Timestamp::now()).into();
        }
        None => {}
    }
    Ok(condition)
}

fn contains(whole: &Json, part: &Json) -> bool {
    match (whole, part) {
        (Json::Object(_), Json::Object(fields)) => fields.iter().all(|(key, value)| contains(&whole[key], value)),
        (Json::Array(all), Json::Array(some)) => some.iter().all(|item| all.contains(item)),
        _ => whole == part,
    }
}
