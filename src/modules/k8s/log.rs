//! `k8s_log`: reads a pod's log.

use super::auth::AUTH_OPTIONS;
use super::edit::{get_existing, resource_from_args, selection_from_args};
use super::options::{ACTION_GROUPS, API_VERSION, KIND, LABEL_SELECTORS, NAME, NAMESPACE};
use super::target::Cluster;
use crate::cluster::{
    ApiResource, ClusterReader, LabelSelector, ObjectAddress, ObjectSelection, is_not_found, items, text,
};
use crate::contract::{Args, Context, Outcome, Param, ParamKind, Query, Rule, Spec};
use crate::map;
use crate::value::{Error, Result, Value};

const OPTIONS: &[Param] = &[
    API_VERSION,
    KIND.default("Pod"),
    NAME,
    NAMESPACE,
    LABEL_SELECTORS,
    Param::new("container", ParamKind::Text, "The container, if the pod has several."),
    Param::new("all_containers", ParamKind::Bool, "Join the logs of all the pod's containers."),
    Param::new("previous", ParamKind::Bool, "Read the log from before the container's last restart.").default("false"),
    Param::new("since_seconds", ParamKind::Int, "Only lines that are at most this old."),
    Param::new("tail_lines", ParamKind::Int, "Only this many of the last lines."),
];

pub(super) struct K8sLog;

impl Query for K8sLog {
    const SPEC: &'static Spec = &Spec {
        names: &["kubernetes.core.k8s_log", "community.kubernetes.k8s_log"],
        summary: "Read the log of a pod, or of the first pod of a workload or selector",
        params: &[OPTIONS, AUTH_OPTIONS],
        rules: &[Rule::AtMostOne(&["container", "all_containers"])],
        returns: &[("log", "The log."), ("log_lines", "The log, split at each line end.")],
        groups: ACTION_GROUPS,
        ..Spec::BASE
    };
    type Target = Cluster;

    async fn observe(args: &Args, context: &Context, cluster: &ClusterReader) -> Result<Outcome> {
        let log = match read_log(args, cluster).await {
            // In check mode, the pod may be one that an earlier task would have started.
            Err(error) if cluster.has_simulated_changes_in(args.required_text("namespace")) && is_not_found(&error) => {
                context.warn(format!("the log counts as empty in check mode: {}", error.message));
                String::new()
            }
            log => log?,
        };
        let lines: Value = log.split('\n').collect();
        Ok(map! { "changed" => false, "log" => log, "log_lines" => lines }.into())
    }
}

async fn read_log(args: &Args, cluster: &ClusterReader) -> Result<String> {
    let address = find_pod(args, cluster).await?;
    // The pod is read only when necessary, because reading it needs another permission than reading its log.
    let containers = if args.flag("all_containers") {
        let pod = get_existing(cluster, &address).await?;
        items(&pod["spec"]["containers"]).iter().map(|container| text(&container["name"]).to_owned()).collect()
    } else {
        vec![args.required_text("container").to_owned()]
    };
    let number = |name| args.int(name).map(|number| number.to_string()).unwrap_or_default();
    let options = [
        ("previous", args.flag("previous").to_string()),
        ("sinceSeconds", number("since_seconds")),
        ("tailLines", number("tail_lines")),
    ];
    let mut log = String::new();
    for container in containers {
        log += &cluster.log(&address, &container, &options).await?;
    }
    Ok(log)
}

/// The pod that the task names, or else the first pod of its workload or label selectors.
async fn find_pod(args: &Args, cluster: &ClusterReader) -> Result<ObjectAddress> {
    let resource = ApiResource::core("Pod", "pods");
    let selected = selection_from_args(
        args,
        if args.non_empty_text("name").is_some() { resource_from_args(args, cluster).await? } else { resource.clone() },
    )?;
    let pods = match (selected.address(), selected.labels.matches_all()) {
        (None, false) => selected,
        (Some(address), true) if address.resource.is("", "Pod") => return Ok(address),
        (Some(address), true) => {
            let labels = LabelSelector::of_workload(&get_existing(cluster, &address).await?);
            let labels = labels.ok_or_else(|| Error::new(format!("{address} selects no pods")))?;
            ObjectSelection { resource, namespace: address.namespace, labels, ..ObjectSelection::default() }
        }
        _ => return Err(Error::new("give either `name` or `label_selectors`")),
    };
    let first = cluster.select(&pods).await?.first().map(|pod| ObjectAddress::of(&pods.resource, pod));
    first.ok_or_else(|| Error::new(format!("there is no {pods}")).field("status", 404))
}
