//! `k8s_drain`: cordons a node and evicts its pods, or uncordons it.

use std::time::Duration;

use serde_json::json;

use super::auth::AUTH_OPTIONS;
use super::edit::{get_existing, observation_of};
use super::observation::{ClusterObservation, ObjectFinding, ObjectReport};
use super::operation::ObjectOperation;
use super::options::{ACTION_GROUPS, NAME, WAIT_SLEEP};
use super::planned_write::PlannedWrite;
use super::target::Cluster;
use crate::cluster::{
    ApiResource, ClusterReader, Json, LabelSelector, ObjectAddress, ObjectSelection, ObjectWrite, PatchType, WaitGoal,
    WriteAction, items, text,
};
use crate::contract::{Args, Context, Module, Param, ParamKind, Plan, SettleInput, Spec};
use crate::controller::Deadline;
use crate::value::{Error, Result, Value};

const OPTIONS: &[Param] = &[
    NAME.required(),
    Param::new("state", ParamKind::Choice(&["drain", "cordon", "uncordon"]), "`cordon` leaves the pods.")
        .default("drain"),
    Param::new("pod_selectors", ParamKind::List(&ParamKind::Text), "Only pods whose labels meet all of these.")
        .aliases(&["label_selectors"]),
    Param::new("delete_options", ParamKind::Options(DELETE_OPTIONS), "Which pods may be removed, and how."),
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

pub(super) struct K8sDrain;

impl Module for K8sDrain {
    const SPEC: &'static Spec = &Spec {
        names: &["kubernetes.core.k8s_drain", "community.kubernetes.k8s_drain"],
        summary: "Drain, cordon or uncordon a node",
        params: &[OPTIONS, AUTH_OPTIONS],
        returns: &[("result", "What was done, in words.")],
        groups: ACTION_GROUPS,
        ..Spec::BASE
    };
    type Target = Cluster;
    /// The first finding is for the node, and the others are for the pods to remove.
    type Observation = ClusterObservation;

    async fn observe(args: &Args, context: &Context, cluster: &ClusterReader) -> Result<ClusterObservation> {
        let resource = cluster.resource("v1", "Node").await?;
        let state = args.required_text("state");
        let address = ObjectAddress { resource, namespace: None, name: args.required_text("name").into() };
        let node = get_existing(cluster, &address).await?;
        let patch = json!({"spec": {"unschedulable": (state != "uncordon").then_some(true)}});
        let cordon = PlannedWrite::new(
            ObjectWrite::new(&address, WriteAction::Patch { types: vec![PatchType::Merge], patch }),
            Some(node),
        );
        let pods = if state == "drain" { pods_to_remove(args, cluster).await? } else { Vec::new() };
        // Earlier changes may bring pods to the node, as the drain of another node does, and no plan can name those.
        if let Some(binding) = context.binding.as_ref().filter(|_| state == "drain" && cluster.has_simulated_changes())
        {
            binding.bind_by_inputs();
        }
        let grace = delete_option(args, "terminate_grace_period");
        let options = grace.map_or(json!({}), |seconds| json!({"gracePeriodSeconds": seconds.to_json()}));
        let action = if delete_flag(args, "disable_eviction") {
            WriteAction::Delete(options)
        } else {
            WriteAction::Evict(options)
        };
        let removals = pods
            .into_iter()
            .map(|(address, pod)| PlannedWrite::new(ObjectWrite::new(&address, action.clone()), Some(pod)));
        Ok(observation_of(cluster, [cordon].into_iter().chain(removals)))
    }

    fn plan(args: &Args, observation: &ClusterObservation) -> Result<Plan<ObjectOperation>> {
        let mut plan = observation.plan(args);
        let pods = plan.changes.iter_mut().filter(|change| change.operation.write.address.resource.is("", "Pod"));
        // A removal needs no undo, because the pod's controller creates it again on another node.
        pods.for_each(|change| change.undo = None);
        Ok(plan)
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { args, context, target: cluster, observed: observation, applied, result } = input;
        result.insert("result", summarize(args, &observation.reports(args, applied)?));
        if context.check_mode || args.required_text("state") != "drain" {
            return Ok(());
        }
        let removed = observation.findings.iter().skip(1).filter_map(|finding| match finding {
            ObjectFinding::Planned(planned) => Some((planned.address().clone(), planned.live.clone()?)),
            _ => None,
        });
        let mut removed: Vec<_> = removed.collect();
        let seconds =
            |name| delete_option(args, name)?.as_int().map(|count| Duration::from_secs(count.max(0).unsigned_abs()));
        if let Some(limit) = seconds("wait_timeout") {
            let limit = if limit.is_zero() { Duration::MAX } else { limit };
            let deadline = Deadline::new(limit, seconds("wait_sleep").unwrap_or_default());
            if let Err(error) = cluster.wait_for_all(&mut removed, &WaitGoal::Deleted, &deadline).await {
                context.warn(&error.message);
            }
        }
        for (address, pod) in pods_to_remove(args, cluster).await? {
            if !removed.iter().any(|(_, old)| old["metadata"]["uid"] == pod["metadata"]["uid"]) {
                context.warn(format!("{address} came to the node during the drain, and is still there"));
            }
        }
        Ok(())
    }
}

/// Describes what was done, for the `result` field.
fn summarize(args: &Args, reports: &[ObjectReport]) -> String {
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

fn delete_option<'a>(args: &'a Args, name: &str) -> Option<&'a Value> {
    args.get("delete_options")?.get(name)
}

fn delete_flag(args: &Args, name: &str) -> bool {
    delete_option(args, name).is_some_and(Value::is_truthy)
}

/// Lists the pods that the drain removes from the node. Fails if `delete_options` does not allow removing one of them.
async fn pods_to_remove(args: &Args, cluster: &ClusterReader) -> Result<Vec<(ObjectAddress, Json)>> {
    let node = args.required_text("name");
    let labels =
        LabelSelector::parse(&args.texts("pod_selectors")).map_err(|error| error.at(args.location("pod_selectors")))?;
    let fields = vec![format!("spec.nodeName={node}")];
    let selection =
        ObjectSelection { resource: ApiResource::core("Pod", "pods"), labels, fields, ..ObjectSelection::default() };
    let mut pods = Vec::new();
    let mut obstacles = Vec::new();
    for pod in cluster.select(&selection).await? {
        let address = ObjectAddress::of(&selection.resource, &pod);
        let owner = items(&pod["metadata"]["ownerReferences"]).iter().find(|owner| owner["controller"] == true);
        let is_running = !matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed");
        let is_daemon = is_running && owner.is_some_and(|owner| owner["kind"] == "DaemonSet");
        let is_mirror = !pod["metadata"]["annotations"]["kubernetes.io/config.mirror"].is_null();
        if is_mirror || (is_daemon && delete_flag(args, "ignore_daemonsets")) {
            continue;
        }
        let has_data = items(&pod["spec"]["volumes"]).iter().any(|volume| volume["emptyDir"].is_object());
        let checks = [
            (is_daemon, "belongs to a DaemonSet", "ignore_daemonsets"),
            (owner.is_none(), "has no controller", "force"),
            (has_data && !is_daemon, "has an `emptyDir` volume", "delete_emptydir_data"),
        ];
        let blocking = checks
            .iter()
            .filter(|(applies, _, allowing_option)| is_running && *applies && !delete_flag(args, allowing_option));
        obstacles
            .extend(blocking.map(|(_, reason, allowing_option)| format!("{address} {reason} (`{allowing_option}`)")));
        pods.push((address, pod));
    }
    if obstacles.is_empty() {
        return Ok(pods);
    }
    Err(Error::new(format!("cannot drain the node `{node}`: {}", obstacles.join("; ")))
        .hint("to go on, set the options in brackets under `delete_options`"))
}
