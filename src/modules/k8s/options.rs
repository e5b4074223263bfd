//! The options that several Kubernetes modules share, and the functions that read them.

use std::time::Duration;

use crate::cluster::{LabelSelector, StatusCondition, WaitGoal};
use crate::contract::{Args, Param, ParamKind};
use crate::controller::Deadline;
use crate::value::{Result, Value};

/// The action groups under which `module_defaults` can refer to these modules.
pub(super) const ACTION_GROUPS: &[&str] = &["kubernetes.core.k8s", "community.kubernetes.k8s", "k8s"];

pub(super) const API_VERSION: Param = Param::new(
    "api_version",
    ParamKind::Text,
    "The API's group and version. A bare version finds the kind in any group.",
)
.aliases(&["api", "version"])
.default("v1");
pub(super) const KIND: Param = Param::new("kind", ParamKind::Text, "The kind, or its plural or short name.");
pub(super) const NAME: Param = Param::new("name", ParamKind::Text, "The object's name.");
pub(super) const NAMESPACE: Param = Param::new("namespace", ParamKind::Text, "The namespace, for kinds that have one.");
pub(super) const LABEL_SELECTORS: Param =
    Param::new("label_selectors", ParamKind::List(&ParamKind::Text), "Only objects whose labels meet all of these.");
pub(super) const FIELD_SELECTORS: Param =
    Param::new("field_selectors", ParamKind::List(&ParamKind::Text), "Only objects whose fields meet all of these.");
pub(super) const HIDDEN_FIELDS: Param = Param::new(
    "hidden_fields",
    ParamKind::List(&ParamKind::Text),
    "Paths to leave out of the result, such as `spec.containers[0].env` or `metadata.labels[a.b/c]`.",
);
pub(super) const CONTINUE_ON_ERROR: Param =
    Param::new("continue_on_error", ParamKind::Bool, "Report an object's failure in its result, and go on.")
        .default("false");

pub(super) const WAIT_SLEEP: Param =
    Param::new("wait_sleep", ParamKind::Int, "Seconds between polls, if the user may not watch.").default("5");
pub(super) const WAIT_TIMEOUT: Param =
    Param::new("wait_timeout", ParamKind::Int, "Seconds to wait for all objects together.");

pub(super) const WAIT_OPTIONS: &[Param] = &[
    Param::new(
        "wait",
        ParamKind::Bool,
        "Wait until workloads have rolled out, pods are ready, or deleted objects are gone.",
    )
    .default("false"),
    Param::new(
        "wait_condition",
        ParamKind::Options(WAIT_CONDITION),
        "With `wait`, the status condition to wait for instead.",
    ),
    WAIT_TIMEOUT.default("120"),
    WAIT_SLEEP,
];

const WAIT_CONDITION: &[Param] = &[
    Param::new("type", ParamKind::Text, "The condition's type, such as `Ready`."),
    Param::new(
        "status",
        ParamKind::Choice(&["True", "False", "Unknown", "true", "false"]),
        "The status that it must have.",
    )
    .default("True"),
    Param::new("reason", ParamKind::Text, "The reason that it must give."),
];

pub(super) fn label_selector(args: &Args) -> Result<LabelSelector> {
    LabelSelector::parse(&args.texts("label_selectors")).map_err(|error| error.at(args.location("label_selectors")))
}

/// The deadline that `wait_timeout` and `wait_sleep` give, counted from now.
pub(super) fn wait_deadline(args: &Args) -> Deadline {
    let seconds = |name| Duration::from_secs(args.int(name).unwrap_or_default().try_into().unwrap_or_default());
    Deadline::new(seconds("wait_timeout"), seconds("wait_sleep"))
}

/// What to wait for in an object that exists: the task's `wait_condition`, or else readiness.
pub(super) fn wait_goal(args: &Args) -> WaitGoal {
    let part = |name| args.get("wait_condition")?.get(name).filter(|part| part.is_truthy());
    let Some(name) = part("type") else { return WaitGoal::Ready };
    let status =
        part("status").and_then(Value::to_boolean).map_or("Unknown".into(), |flag| Value::from(flag).to_string());
    WaitGoal::StatusCondition(StatusCondition {
        name: name.to_string(),
        status,
        reason: part("reason").map(Value::to_string),
    })
}
