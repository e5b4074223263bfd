//! Applies a chart's CRDs by the HelmRelease's policy. Each is a change of its own, since Helm neither updates nor
//! deletes them.

use std::time::Duration;

use serde_json::json;

use super::actions::CrdPolicy;
use super::commands::Commands;
use crate::cluster::{ClusterReader, Json, ObjectAddress, ObjectWrite, WaitGoal, WriteAction, normalize, text};
use crate::controller::Deadline;
use crate::modules::k8s::planned_write::PlannedWrite;
use crate::value::Result;

/// As long as Flux waits.
const ESTABLISHMENT_TIMEOUT: Duration = Duration::from_mins(1);
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The writes to the CRDs that are missing or, if the policy replaces them, differ.
pub(super) async fn plan(commands: &Commands<'_>, cluster: &ClusterReader) -> Result<Vec<PlannedWrite>> {
    let policy = commands.settings.crds;
    let mut writes: Vec<PlannedWrite> = Vec::new();
    if policy == CrdPolicy::Skip {
        return Ok(writes);
    }
    for mut object in commands.definitions(cluster).await? {
        let resource = cluster.resource(text(&object["apiVersion"]), text(&object["kind"])).await?;
        let address = ObjectAddress::of(&resource, &object);
        let live = cluster.get(&address).await?;
        // Two of a chart's dependencies may bring the same CRD.
        if (live.is_some() && policy == CrdPolicy::Create) || writes.iter().any(|other| *other.address() == address) {
            continue;
        }
        json_patch::merge(&mut object, &json!({"metadata": {"labels": commands.spec.post_rendering.origin}}));
        let object = normalize(&resource, &object);
        let action = WriteAction::Apply { object, manager: commands.helm.field_manager(), force: true };
        let propose = |live| Ok(PlannedWrite::new(ObjectWrite::new(&address, action.clone()), live));
        let (planned, rejection) = PlannedWrite::with_dry_run(cluster, live, propose, |_| true).await?;
        rejection.map_or(Ok(()), Err)?;
        let [before, after] =
            [&planned.live, &planned.predicted].map(|side| side.as_ref().map(|crd| normalize(&resource, crd)));
        if before != after {
            writes.push(planned);
        }
    }
    Ok(writes)
}

pub(super) fn manifests(writes: &[PlannedWrite]) -> Vec<Json> {
    writes.iter().map(|planned| planned.write.body().clone()).collect()
}

pub(super) async fn wait_until_established(cluster: &ClusterReader, writes: &[PlannedWrite]) -> Result<()> {
    let mut objects = Vec::new();
    for planned in writes {
        objects.extend(cluster.get(planned.address()).await?.map(|live| (planned.address().clone(), live)));
    }
    cluster.wait_for_all(&mut objects, &WaitGoal::Ready, &Deadline::new(ESTABLISHMENT_TIMEOUT, POLL_INTERVAL)).await
}
