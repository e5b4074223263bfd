//! `k8s_status`: writes an object's status, as an operator does.

use serde_json::json;

use super::edit::{conclude, foreseen, named_kind, named_object, survey_of, surveyed};
use super::login::LOGIN;
use super::options::{API_VERSION, GROUPS, KIND, NAME, NAMESPACE};
use super::survey::Survey;
use crate::cluster::{ClusterReader, Json, WriteAction, inverse_patch, items, text};
use crate::contract::{Args, Context, Module, Param, ParamKind, Rule, Spec};
use crate::value::{Error, Result, Value};

const TRANSITION: &str = "lastTransitionTime";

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

pub(super) struct Status;

impl Module for Status {
    const SPEC: &'static Spec = &Spec {
        names: &["operator_sdk.util.k8s_status"],
        summary: "Set fields and conditions in an object's status",
        params: &[OPTIONS, LOGIN],
        rules: &[Rule::AtLeastOne(&["status", "conditions"])],
        returns: &[("result", "The object.")],
        groups: &[GROUPS[0], GROUPS[1], GROUPS[2], "operator_sdk.util.k8s"],
        filters_group_defaults: true,
        ..Spec::BASE
    };
    surveyed!(conclude);

    async fn observe(args: &Args, _: &Context, cluster: &ClusterReader) -> Result<Survey> {
        let mut resource = named_kind(args, cluster).await?;
        // Cleared, since here the status is what is compared and shown.
        if !std::mem::take(&mut resource.has_status) {
            return Err(Error::new(format!("a {} has no `status` subresource", resource.kind))
                .hint("a CRD gets one with `subresources: {status: {}}`"));
        }
        let (address, live) = named_object(args, cluster, resource).await?;
        let action = WriteAction::Status(patch(args, &live["status"])?);
        Ok(survey_of(cluster, [foreseen(cluster, &address, action, live).await?]))
    }
}

fn patch(args: &Args, old: &Json) -> Result<Json> {
    let mut status = args.get("status").map_or(json!({}), Value::to_json);
    let mut given: Vec<Json> = args.list("conditions").iter().map(Value::to_json).collect();
    if !given.is_empty() && !status["conditions"].is_null() {
        return Err(
            Error::new("conditions are given both in `conditions` and in `status`").at(args.location("conditions"))
        );
    }
    given.extend_from_slice(items(&status["conditions"]));
    // Under `status`, an operator may keep a list of that name in a form of its own.
    let is_own_form = items(&status["conditions"]).iter().any(|it| completed(it.clone(), &[]).is_err());
    if !given.is_empty() && !is_own_form {
        let mut conditions = if args.flag("replace") { Vec::new() } else { items(&old["conditions"]).to_vec() };
        for condition in given {
            let condition = completed(condition, items(&old["conditions"]))?;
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

/// The condition as it is stored. Its time of transition moves only when its status does.
fn completed(mut condition: Json, old: &[Json]) -> Result<Json> {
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
    let standing = old.iter().find(|old| old["type"] == condition["type"] && old["status"] == condition["status"]);
    match standing.map(|old| &old[TRANSITION]) {
        Some(Json::Null) => {}
        Some(since) => condition[TRANSITION] = since.clone(),
        None if condition[TRANSITION].is_null() => {
            condition[TRANSITION] = format!("{:.0}", jiff::Timestamp::now()).into()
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
