//! Gives Helm the fields that Flux's controller has written. A server-side apply removes only its own manager's fields,
//! so without this, whatever leaves the chart would stay in the cluster.

use serde_json::json;

use super::drift::{locate_objects, read_objects};
use super::earlier_state::EarlierState;
use super::target::HelmReader;
use crate::cluster::{ClusterWriter, FieldTransfer, ObjectWrite, WriteAction, field_managers};
use crate::value::{Result, Value};

const FLUX_MANAGER: &str = "helm-controller";
/// A controller may write an object's status between the read and the write.
const MAX_ATTEMPTS: usize = 5;

pub(super) async fn take_fields_from_flux(
    helm: &HelmReader,
    writer: &ClusterWriter,
    earlier: &EarlierState,
) -> Result<()> {
    let cluster = helm.required_cluster()?;
    let Some((_, release)) = &earlier.latest else { return Ok(()) };
    let mut remaining = locate_objects(cluster, release.objects()?, &earlier.namespace).await?;
    for attempt in 1..=MAX_ATTEMPTS {
        for (address, live) in read_objects(cluster, std::mem::take(&mut remaining)).await? {
            if !field_managers(&live).any(|manager| manager == FLUX_MANAGER) {
                continue;
            }
            let after = FieldTransfer::of_manager(FLUX_MANAGER).applied_to(&live, &helm.field_manager());
            let [version, fields] = ["resourceVersion", "managedFields"].map(|key| &after["metadata"][key]);
            let patch = json!({"metadata": {"resourceVersion": version, "managedFields": fields}});
            match writer.write(&ObjectWrite::new(&address, WriteAction::merge_patch(patch))).await {
                Err(failure)
                    if attempt < MAX_ATTEMPTS && failure.fields.get("status").and_then(Value::as_int) == Some(409) =>
                {
                    remaining.push((address, live));
                }
                written => drop(written?),
            }
        }
    }
    Ok(())
}
