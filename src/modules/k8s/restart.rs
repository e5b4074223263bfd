//! `k8s_restart`: replaces a workload's pods with a rollout.

use serde_json::json;

use super::auth::AUTH_OPTIONS;
use super::edit::{object_module_items, observation_of, settle_edits};
use super::observation::ClusterObservation;
use super::options::{ACTION_GROUPS, API_VERSION, KIND, LABEL_SELECTORS, NAME, NAMESPACE, WAIT_SLEEP, WAIT_TIMEOUT};
use super::planned_write::PlannedWrite;
use super::rollback::select_workloads;
use crate::cluster::{ClusterReader, ObjectAddress, ObjectWrite, PatchType, WriteAction};
use crate::contract::{Args, Context, Module, Param, ParamKind, Spec};
use crate::value::{Error, Result};

const OPTIONS: &[Param] = &[
    API_VERSION.default("apps/v1"),
    KIND.default("Deployment"),
    NAME,
    NAMESPACE.required(),
    LABEL_SELECTORS,
    Param::new("wait", ParamKind::Bool, "Wait until the new pods have taken over.").default("true"),
    WAIT_TIMEOUT.default("120"),
    WAIT_SLEEP,
];

/// The field whose change starts a rollout.
pub(super) const RESTARTED_AT: &[&str] =
    &["spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt"];

pub(super) struct K8sRestart;

impl Module for K8sRestart {
    const SPEC: &'static Spec = &Spec {
        names: &["k8s_restart"],
        summary: "Restart a Deployment, DaemonSet or StatefulSet by a rollout",
        params: &[OPTIONS, AUTH_OPTIONS],
        returns: &[
            ("result", "The workload."),
            ("results", "For several workloads or none, a result for each."),
            ("duration", "With `wait`, the seconds that it took."),
        ],
        groups: ACTION_GROUPS,
        filters_group_defaults: true,
        ..Spec::BASE
    };
    object_module_items!(settle_edits);

    async fn observe(args: &Args, context: &Context, cluster: &ClusterReader) -> Result<ClusterObservation> {
        let workloads = select_workloads(args, cluster).await?;
        let found = cluster.select(&workloads).await?;
        if found.is_empty() && workloads.name.is_some() {
            return Err(Error::new(format!("there is no {workloads}")));
        } else if found.is_empty() {
            context.warn(format!("nothing is restarted: there is no {workloads}"));
        }
        // The timestamp has fractions of a second, so that two restarts within one second cause two rollouts.
        let now = json!(jiff::Timestamp::now().to_string());
        let patch = RESTARTED_AT.iter().rfold(now, |inner, key| json!({*key: inner}));
        let writes = found.into_iter().map(|live| {
            let address = ObjectAddress::of(&workloads.resource, &live);
            if live["spec"]["paused"] == true {
                return Err(Error::new(format!("cannot restart {address}: it is paused")));
            }
            if live["spec"]["updateStrategy"]["type"] == "OnDelete" {
                context.warn(format!("{address} has the strategy `OnDelete`, so its pods stay until they are deleted"));
            }
            let action = WriteAction::Patch { types: vec![PatchType::Merge], patch: patch.clone() };
            let mut planned = PlannedWrite::new(ObjectWrite::new(&address, action), Some(live));
            planned.hints.volatile.add(RESTARTED_AT);
            Ok(planned)
        });
        Ok(observation_of(cluster, writes.collect::<Result<Vec<_>>>()?))
    }
}
