//! `k8s_scale`: sets the number of a workload's replicas.

use serde_json::json;

use super::hidden::Hidden;
use super::login::LOGIN;
use super::manage::homeless;
use super::manifests::{DEFINITION, Document, SRC, documents};
use super::options::{
    API_VERSION, CONTINUE_ON_ERROR, GROUPS, KIND, LABEL_SELECTORS, NAME, NAMESPACE, WAIT_SLEEP, WAIT_TIMEOUT, filled,
    labels,
};
use super::step::Step;
use super::survey::{Finding, Survey, is_tolerated, wait};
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

pub(super) struct Scale;

impl Module for Scale {
    const SPEC: &'static Spec = &Spec {
        names: &["kubernetes.core.k8s_scale", "community.kubernetes.k8s_scale"],
        summary: "Set the number of a workload's replicas",
        params: &[OPTIONS, LOGIN],
        rules: &[Rule::AtMostOne(&["resource_definition", "src"])],
        returns: &[
            ("result", "The object, unless it was left alone."),
            ("results", "For several objects, a result for each."),
            ("warning", "Why it was left alone."),
            ("diff", "In diff mode, the number as `before` and `after`."),
            ("duration", "With `wait`, the seconds that it took."),
        ],
        groups: GROUPS,
        ..Spec::BASE
    };
    type Target = Cluster;
    type Observation = Survey;

    async fn observe(args: &Args, context: &Context, cluster: &ClusterReader) -> Result<Survey> {
        if args.int("replicas").is_some_and(|replicas| i32::try_from(replicas).is_err() || replicas < 0) {
            return Err(Error::new(format!("`replicas` must be from 0 to {}", i32::MAX)).at(args.location("replicas")));
        }
        let mut survey = Survey::new(cluster);
        for document in documents(args, context).await? {
            if !survey.add(args, look_at(args, cluster, &document).await) {
                break;
            }
        }
        Ok(survey)
    }

    fn plan(args: &Args, survey: &Survey) -> Result<Plan<ObjectWrite>> {
        Ok(survey.plan(args))
    }

    fn continues_after(args: &Args, failure: &Error) -> bool {
        is_tolerated(args, failure)
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { args, context, target: cluster, observed: survey, applied, result } = input;
        let mut reports = survey.reports(args, applied)?;
        let mut waited = Ok(());
        if args.flag("wait") {
            reports.iter_mut().for_each(|report| drop(report.fields.insert("duration", 0)));
            let scaled = reports.iter_mut().filter(|report| report.changed).collect();
            waited = wait(args, context, cluster, &WaitGoal::Scaled, scaled).await;
        }
        let mut results: Vec<_> = reports.into_iter().map(|it| it.into_result(context, &Hidden::default())).collect();
        *result = if results.len() == 1 {
            results.remove(0)
        } else {
            map! { "results" => results }
        };
        waited
    }
}

async fn look_at(args: &Args, cluster: &ClusterReader, document: &Document) -> Result<Vec<Finding>> {
    let resource = cluster.resource(document.api_version(), document.kind()).await?;
    if !resource.scalable && !resource.is("batch", "Job") {
        return Err(Error::new(format!("a {} cannot be scaled", resource.kind)));
    }
    let address = ObjectAddress::of(&resource, &document.body);
    let name = Some(address.name.clone()).filter(|name| !name.is_empty());
    let selection = ObjectSelection { name, labels: labels(args)?, ..ObjectSelection::from(&address) };
    if selection.name.is_none() && selection.labels.matches_all() {
        return Err(Error::new(format!("the {} has no name", resource.kind)).hint("give `name` or `label_selectors`"));
    }
    if selection.name.is_some() && address.lacks_namespace() {
        return Err(homeless(&address));
    }
    let found = cluster.select(&selection).await?;
    if found.is_empty() && selection.labels.matches_all() {
        return Err(Error::new(format!("cannot scale {address}: it does not exist")));
    }
    if found.is_empty() {
        return Ok(vec![Finding::Nothing(map! { "msg" => format!("there is no {selection}") })]);
    }
    Ok(found.into_iter().map(|live| finding(args, &resource, live)).collect())
}

pub(super) fn finding(args: &Args, resource: &ApiResource, live: Json) -> Finding {
    let (address, is_job) = (ObjectAddress::of(resource, &live), resource.is("batch", "Job"));
    // One that is only planned may not have the server's default yet.
    let current = live["spec"][if is_job { "parallelism" } else { "replicas" }].as_i64().unwrap_or(1);
    let (version, expected_version) = (text(&live["metadata"]["resourceVersion"]), filled(args, "resource_version"));
    let left_alone = |warning: String| Finding::Nothing(map! { "warning" => format!("{address} {warning}") });
    if let Some(expected) = args.int("current_replicas").filter(|expected| *expected != current) {
        return left_alone(format!("has {current} replicas, which does not match `current_replicas: {expected}`"));
    }
    if let Some(expected) = expected_version.filter(|expected| *expected != version) {
        return left_alone(format!("has version {version}, which does not match `resource_version: {expected}`"));
    }
    let replicas = args.int("replicas").unwrap_or(current);
    let action = if is_job {
        WriteAction::Patch { types: vec![PatchType::Merge], patch: json!({"spec": {"parallelism": replicas}}) }
    } else {
        WriteAction::Scale { replicas, resource_version: expected_version.map(str::to_owned) }
    };
    let mut step = Step::new(ObjectWrite::new(&address, action), Some(live));
    if replicas == current && resource.is_built_in() {
        step.forecast = step.live.clone();
    }
    step.into()
}
