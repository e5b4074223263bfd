//! `k8s_drain`: closes a node to new pods and moves its pods off, or opens it again.

use std::time::Duration;

use serde_json::json;

use super::edit::{existing, survey_of};
use super::login::LOGIN;
use super::options::{GROUPS, NAME, WAIT_SLEEP};
use super::step::Step;
use super::survey::{Finding, Report, Survey};
use super::target::Cluster;
use crate::cluster::{
    ApiResource, ClusterReader, Deadline, Json, LabelSelector, ObjectAddress, ObjectSelection, ObjectWrite, PatchType,
    WaitGoal, WriteAction, items, text,
};
use crate::contract::{Args, Context, Module, Param, ParamKind, Plan, SettleInput, Spec};
use crate::value::{Error, Result, Value};

const OPTIONS: &[Param] = &[
    NAME.required(),
    Param::new("state", ParamKind::Choice(&["drain", "cordon", "uncordon"]), "`cordon` leaves the pods.")
        .default("drain"),
    Param::new("pod_selectors", ParamKind::List(&ParamKind::Text), "Only pods whose labels meet all of these.")
        .aliases(&["label_selectors"]),
    Param::new("delete_options", ParamKind::Options(DELETE_OPTIONS), "Which pods may go, and how."),
];

const DELETE_OPTIONS: &[Param] = &[
    Param::new("force", ParamKind::Bool, "Also remove pods that no controller will make again."),
    Param::new("ignore_daemonsets", ParamKind::Bool, "Leave the pods of DaemonSets, instead of failing."),
    Param::new(
        "delete_emptydir_data",
        ParamKind::Bool,
        "Also remove pods whose `emptyDir` volumes are lost with them.",
    ),
    Param::new("disable_eviction", ParamKind::Bool, "Delete pods, whatever their disruption budgets say."),
    Param::new("terminate_grace_period", ParamKind::Int, "Seconds that a pod gets to stop."),
    Param::new(
        "wait_timeout",
        ParamKind::Int,
        "Seconds to wait until the pods are gone; 0 is no limit. Unset, no wait.",
    ),
    WAIT_SLEEP,
];

pub(super) struct Drain;

impl Module for Drain {
    const SPEC: &'static Spec = &Spec {
        names: &["kubernetes.core.k8s_drain", "community.kubernetes.k8s_drain"],
        summary: "Drain, cordon or uncordon a node",
        params: &[OPTIONS, LOGIN],
        returns: &[("result", "What was done, in words.")],
        groups: GROUPS,
        ..Spec::BASE
    };
    type Target = Cluster;
    /// The node, then the pods that go.
    type Observation = Survey;

    async fn observe(args: &Args, _: &Context, cluster: &ClusterReader) -> Result<Survey> {
        let (resource, state) = (cluster.resource("v1", "Node").await?, args.required_text("state"));
        let address = ObjectAddress { resource, namespace: None, name: args.required_text("name").into() };
        let node = existing(cluster, &address).await?;
        let patch = json!({"spec": {"unschedulable": (state != "uncordon").then_some(true)}});
        let cordon = Step::new(
            ObjectWrite::new(&address, WriteAction::Patch { types: vec![PatchType::Merge], patch }),
            Some(node),
        );
        let pods = if state == "drain" { pods_to_go(args, cluster).await? } else { Vec::new() };
        let grace = option(args, "terminate_grace_period");
        let options = grace.map_or(json!({}), |seconds| json!({"gracePeriodSeconds": seconds.to_json()}));
        let action =
            if is_on(args, "disable_eviction") { WriteAction::Delete(options) } else { WriteAction::Evict(options) };
        let removals =
            pods.into_iter().map(|(address, pod)| Step::new(ObjectWrite::new(&address, action.clone()), Some(pod)));
        Ok(survey_of(cluster, [cordon].into_iter().chain(removals)))
    }

    fn plan(args: &Args, survey: &Survey) -> Result<Plan<ObjectWrite>> {
        let mut plan = survey.plan(args);
        let pods = plan.changes.iter_mut().filter(|change| change.operation.address.resource.is("", "Pod"));
        // A pod's controller makes it again elsewhere.
        pods.for_each(|change| change.undo = None);
        Ok(plan)
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { args, context, target: cluster, observed: survey, applied, result } = input;
        result.insert("result", account(args, &survey.reports(args, applied)?));
        if context.check_mode || args.required_text("state") != "drain" {
            return Ok(());
        }
        let removed = survey.findings.iter().skip(1).filter_map(|finding| match finding {
            Finding::Step(step) => Some((step.address().clone(), step.live.clone()?)),
            _ => None,
        });
        let mut removed: Vec<_> = removed.collect();
        let seconds = |name| option(args, name)?.as_int().map(|count| Duration::from_secs(count.max(0).unsigned_abs()));
        if let Some(limit) = seconds("wait_timeout") {
            let limit = if limit.is_zero() { Duration::MAX } else { limit };
            let patience = Deadline::new(limit, seconds("wait_sleep").unwrap_or_default());
            if let Err(late) = cluster.wait_for_all(&mut removed, &WaitGoal::Deleted, &patience).await {
                context.warn(&late.message);
            }
        }
        for (address, pod) in pods_to_go(args, cluster).await? {
            if !removed.iter().any(|(_, old)| old["metadata"]["uid"] == pod["metadata"]["uid"]) {
                context.warn(format!("{address} came to the node during the drain, and is still there"));
            }
        }
        Ok(())
    }
}

fn account(args: &Args, reports: &[Report]) -> String {
    let node = match (args.required_text("state"), reports.first().is_some_and(|node| node.changed)) {
        ("uncordon", true) => "uncordoned",
        ("uncordon", false) => "already marked schedulable",
        ("cordon", true) => "cordoned",
        (_, true) => "marked unschedulable",
        (_, false) => "already marked unschedulable",
    };
    let removed = reports.iter().skip(1).filter(|pod| pod.changed).count();
    let pods = if removed == 0 { String::new() } else { format!(" {removed} Pod(s) deleted from node.") };
    format!("node {} {node}.{pods}", args.required_text("name"))
}

fn option<'a>(args: &'a Args, name: &str) -> Option<&'a Value> {
    args.get("delete_options")?.get(name)
}

fn is_on(args: &Args, name: &str) -> bool {
    option(args, name).is_some_and(Value::is_truthy)
}

/// An error if any of them may not go.
async fn pods_to_go(args: &Args, cluster: &ClusterReader) -> Result<Vec<(ObjectAddress, Json)>> {
    let node = args.required_text("name");
    let labels =
        LabelSelector::parse(&args.texts("pod_selectors")).map_err(|error| error.at(args.location("pod_selectors")))?;
    let fields = vec![format!("spec.nodeName={node}")];
    let selection =
        ObjectSelection { resource: ApiResource::core("Pod", "pods"), labels, fields, ..ObjectSelection::default() };
    let (mut pods, mut obstacles) = (Vec::new(), Vec::new());
    for pod in cluster.select(&selection).await? {
        let address = ObjectAddress::of(&selection.resource, &pod);
        let owner = items(&pod["metadata"]["ownerReferences"]).iter().find(|owner| owner["controller"] == true);
        let is_running = !matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed");
        let is_daemon = is_running && owner.is_some_and(|owner| owner["kind"] == "DaemonSet");
        let is_mirror = !pod["metadata"]["annotations"]["kubernetes.io/config.mirror"].is_null();
        if is_mirror || (is_daemon && is_on(args, "ignore_daemonsets")) {
            continue;
        }
        let has_data = items(&pod["spec"]["volumes"]).iter().any(|volume| volume["emptyDir"].is_object());
        let objections = [
            (is_daemon, "belongs to a DaemonSet", "ignore_daemonsets"),
            (owner.is_none(), "has no controller", "force"),
            (has_data && !is_daemon, "has an `emptyDir` volume", "delete_emptydir_data"),
        ];
        let standing = objections.iter().filter(|(holds, _, waiver)| is_running && *holds && !is_on(args, waiver));
        obstacles.extend(standing.map(|(_, why, waiver)| format!("{address} {why} (`{waiver}`)")));
        pods.push((address, pod));
    }
    if obstacles.is_empty() {
        return Ok(pods);
    }
    Err(Error::new(format!("cannot drain the node `{node}`: {}", obstacles.join("; ")))
        .hint("to go on, set the options in brackets under `delete_options`"))
}
