//! `k8s_scale`: sets the number of a workload's replicas.

use serde_json::json;

use super::auth::AUTH_OPTIONS;
use super::hidden_fields::HiddenFields;
use super::manifests::{DEFINITION, Document, SRC, load_documents};
use super::object::missing_namespace;
use super::observation::{ClusterObservation, ObjectFinding, can_continue_after, wait_for_objects};
use super::operation::ObjectOperation;
use super::options::{
    ACTION_GROUPS, API_VERSION, CONTINUE_ON_ERROR, KIND, LABEL_SELECTORS, NAME, NAMESPACE, WAIT_SLEEP, WAIT_TIMEOUT,
    label_selector,
};
use super::planned_write::PlannedWrite;
use super::target::Cluster;
use crate::cluster::{
    ApiResource, ClusterReader, Json, ObjectAddress, ObjectSelection, ObjectWrite, PatchType, WaitGoal, WriteAction,
    text,
};
use crate::contract::{Args, Context, Module, Param, ParamKind, Plan, Rule, SettleInput, Spec};
use crate::map;
use crate::value::{Error, Result};

const OPTIONS: &[Param] = &[
    Param::new("replicas", ParamKind::Int, "The number of replicas; for a Job, its parallelism.").required(),
    Param::new("current_replicas", ParamKind::Int, "Leave an object alone unless it has this number now."),
    Param::new("resource_version", ParamKind::Text, "Leave an object alone unless it has this version now."),
    DEFINITION,
    SRC,
    API_VERSION,
    KIND,
    NAME,
    NAMESPACE,
    LABEL_SELECTORS,
    CONTINUE_ON_ERROR,
    Param::new("wait", ParamKind::Bool, "After scaling, wait until that many pods are ready.").default("true"),
    WAIT_TIMEOUT.default("20"),
    WAIT_SLEEP,
];

pub(super) struct K8sScale;

impl Module for K8sScale {
    const SPEC: &'static Spec = &Spec {
        names: &["kubernetes.core.k8s_scale", "community.kubernetes.k8s_scale"],
        summary: "Set the number of a workload's replicas",
        params: &[OPTIONS, AUTH_OPTIONS],
        rules: &[Rule::AtMostOne(&["resource_definition", "src"])],
        returns: &[
            ("result", "The object, unless it was left alone."),
            ("results", "For several objects, a result for each."),
            ("warning", "Why it was left alone."),
            ("diff", "In diff mode, the number as `before` and `after`."),
            ("duration", "With `wait`, the seconds that it took."),
        ],
        groups: ACTION_GROUPS,
        ..Spec::BASE
    };
    type Target = Cluster;
    type Observation = ClusterObservation;

    async fn observe(args: &Args, context: &Context, cluster: &ClusterReader) -> Result<ClusterObservation> {
        if args.int("replicas").is_some_and(|replicas| i32::try_from(replicas).is_err() || replicas < 0) {
            return Err(Error::new(format!("`replicas` must be from 0 to {}", i32::MAX)).at(args.location("replicas")));
        }
        let mut observation = ClusterObservation::new(cluster);
        for document in load_documents(args, context).await? {
            if !observation.add(args, plan_document(args, cluster, &document).await) {
                break;
            }
        }
        Ok(observation)
    }

    fn plan(args: &Args, observation: &ClusterObservation) -> Result<Plan<ObjectOperation>> {
        Ok(observation.plan(args))
    }

    fn continues_after(args: &Args, failure: &Error) -> bool {
        can_continue_after(args, failure)
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { args, context, target: cluster, observed: observation, applied, result } = input;
        let mut reports = observation.reports(args, applied)?;
        let mut waited = Ok(());
        if args.flag("wait") {
            for report in &mut reports {
                drop(report.fields.insert("duration", 0));
            }
            let scaled = reports.iter_mut().filter(|report| report.changed).collect();
            waited = wait_for_objects(args, context, cluster, &WaitGoal::Scaled, scaled).await;
        }
        let mut results: Vec<_> =
            reports.into_iter().map(|report| report.into_result(context, &HiddenFields::default())).collect();
        *result = if results.len() == 1 {
            results.remove(0)
        } else {
            map! { "results" => results }
        };
        waited
    }
}

/// Plans the scaling of each object that the document selects.
async fn plan_document(args: &Args, cluster: &ClusterReader, document: &Document) -> Result<Vec<ObjectFinding>> {
    let resource = cluster.resource(document.api_version(), document.kind()).await?;
    if !resource.scalable && !resource.is("batch", "Job") {
        return Err(Error::new(format!("a {} cannot be scaled", resource.kind)));
    }
    let address = ObjectAddress::of(&resource, &document.body);
    let name = Some(address.name.clone()).filter(|name| !name.is_empty());
    let selection = ObjectSelection { name, labels: label_selector(args)?, ..ObjectSelection::from(&address) };
    if selection.name.is_none() && selection.labels.matches_all() {
        return Err(Error::new(format!("the {} has no name", resource.kind)).hint("give `name` or `label_selectors`"));
    }
    if selection.name.is_some() && address.lacks_namespace() {
        return Err(missing_namespace(&address));
    }
    let found = cluster.select(&selection).await?;
    if found.is_empty() && selection.labels.matches_all() {
        return Err(Error::new(format!("cannot scale {address}: it does not exist")));
    }
    if found.is_empty() {
        return Ok(vec![ObjectFinding::Skipped(map! { "msg" => format!("there is no {selection}") })]);
    }
    Ok(found.into_iter().map(|live| plan_object(args, &resource, live)).collect())
}

/// Plans the scaling of one object, or skips it if `current_replicas` or `resource_version` does not match.
pub(super) fn plan_object(args: &Args, resource: &ApiResource, live: Json) -> ObjectFinding {
    let address = ObjectAddress::of(resource, &live);
    let is_job = resource.is("batch", "Job");
    // An object that exists only in the plan may not have the server's default of 1 yet.
    let current = live["spec"][if is_job { "parallelism" } else { "replicas" }].as_i64().unwrap_or(1);
    let version = text(&live["metadata"]["resourceVersion"]);
    let expected_version = args.non_empty_text("resource_version");
    let skip = |warning: String| ObjectFinding::Skipped(map! { "warning" => format!("{address} {warning}") });
    if let Some(expected) = args.int("current_replicas").filter(|expected| *expected != current) {
        return skip(format!("has {current} replicas, which does not match `current_replicas: {expected}`"));
    }
    if let Some(expected) = expected_version.filter(|expected| *expected != version) {
        return skip(format!("has version {version}, which does not match `resource_version: {expected}`"));
    }
    let replicas = args.int("replicas").unwrap_or(current);
    let action = if is_job {
        WriteAction::Patch { types: vec![PatchType::Merge], patch: json!({"spec": {"parallelism": replicas}}) }
    } else {
        WriteAction::Scale { replicas, resource_version: expected_version.map(str::to_owned) }
    };
    let mut planned = PlannedWrite::new(ObjectWrite::new(&address, action), Some(live));
    if replicas == current && resource.is_built_in() {
        planned.predicted = planned.live.clone();
    }
    planned.into()
}
