//! Rolling back a write to a cluster.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::operation::ObjectOperation;
use super::target::Cluster;
use crate::cluster::{
    ApiResource, Json, ObjectWrite, PatchType, WaitGoal, WriteAction, field_managers, is_system_manager, normalize,
};
use crate::contract::{Applied, Change, Target};
use crate::contract::{Reversible, UndoKind, UndoPlan, UndoRequest};
use crate::controller::Deadline;
use crate::value::{Error, Result};

pub(crate) const UNDO: UndoKind = UndoKind::of::<Cluster>("cluster");

/// How long a rollback waits for a deleted object to disappear before creating it again.
const DELETION_TIMEOUT: Duration = Duration::from_secs(120);

/// What the journal stores about one write to a cluster, in order to undo it.
#[derive(Serialize, Deserialize)]
pub(crate) struct ClusterUndo {
    server: String,
    #[serde(rename = "made")]
    original: ObjectWrite,
    undo: ObjectWrite,
    /// The server's response to the write. It is `None` until the write has been made.
    stored: Option<Json>,
}

impl ClusterUndo {
    /// Returns `None` if the change cannot be undone. `applied` is given once the write has been made.
    pub(crate) fn of(change: &Change<ObjectOperation>, applied: Option<&Applied>) -> Option<Self> {
        let undo = match applied.and_then(|applied| applied.undo.as_ref()) {
            Some(corrected) => ObjectWrite::deserialize(corrected).ok()?,
            None => change.undo.as_ref()?.write.clone(),
        };
        let stored = applied.map(|applied| {
            let mut object = applied.stored.to_json();
            let entries = object.pointer_mut("/metadata/managedFields").and_then(Json::as_array_mut);
            entries.into_iter().flatten().for_each(|entry| *entry = json!({"manager": entry["manager"]}));
            object
        });
        Some(Self { server: change.subject.target.clone(), original: change.operation.write.clone(), undo, stored })
    }

    /// A write with another action to the same object.
    fn write_with(&self, action: WriteAction) -> ObjectOperation {
        ObjectWrite::new(&self.undo.address, action).into()
    }

    fn normalize(&self, object: &Json) -> Json {
        normalize(&self.undo.address.resource, object)
    }

    /// Whether anyone but the cluster's own controllers has changed the object that the run created.
    fn was_edited(&self, live: &Json) -> bool {
        let is_ours = |manager: &str| match &self.original.action {
            WriteAction::Apply { manager: ours, .. } if ours == manager => true,
            _ => manager == env!("CARGO_PKG_NAME"),
        };
        let has_other_editors = field_managers(live).any(|manager| !is_ours(manager) && !is_system_manager(manager));
        let Some(stored) = &self.stored else { return has_other_editors };
        let content = |object: &Json| {
            let mut content = self.normalize(object);
            content["metadata"] = json!({"labels": object["metadata"]["labels"]});
            content
        };
        let created = content(stored);
        let current = content(live);
        let is_filled_in = !has_other_editors
            && field_managers(live).any(is_system_manager)
            && select_fields(&current, &created) == select_fields(&created, &created);
        let is_bound_by_scheduler = live["kind"] == "Pod" && !has_other_editors;
        // An object with another uid that only we have written to was recreated by a rollback, so it still counts as
        // ours.
        let is_replaced = stored["metadata"]["uid"] != live["metadata"]["uid"] && has_other_editors;
        is_replaced || (created != current && !is_filled_in && !is_bound_by_scheduler)
    }

    fn plan_update_undo(&self, live: &Json) -> UndoPlan<ObjectOperation> {
        let is_no_op = |write: &ObjectWrite| {
            write.predict(Some(live)).is_some_and(|after| match write.action {
                WriteAction::Status(_) => after["status"] == live["status"],
                _ => self.normalize(&after) == self.normalize(live),
            })
        };
        let is_change_intact = match (&self.undo.action, &self.stored) {
            (WriteAction::Patch { patch, .. } | WriteAction::Status(patch), Some(stored))
                if stored["kind"] == live["kind"] =>
            {
                select_fields(live, patch) == select_fields(stored, patch)
            }
            _ => is_no_op(&self.original),
        };
        let mut undo = vec![self.undo.clone().into()];
        // Restore the field managers too. Otherwise the fields would stay ours, and the next server-side apply would
        // report a conflict.
        if matches!(self.original.action, WriteAction::Apply { .. }) {
            let patch = json!({"metadata": {"managedFields": live["metadata"]["managedFields"]}});
            undo.push(self.write_with(WriteAction::Patch { types: vec![PatchType::Merge], patch }));
        }
        match (is_no_op(&self.undo), is_change_intact) {
            (true, _) => UndoPlan::NotNeeded,
            (false, true) => UndoPlan::Clean(undo),
            (false, false) => UndoPlan::changed_since(undo),
        }
    }
}

impl Reversible for Cluster {
    type UndoState = ClusterUndo;

    async fn plan_undo(&self, state: ClusterUndo, _: &UndoRequest<'_>) -> Result<UndoPlan<ObjectOperation>> {
        let cluster = self.reader();
        let address = &state.undo.address;
        if cluster.server() != state.server {
            return Err(Error::new(format!("the credentials now lead to another cluster, {}", cluster.server()))
                .hint("set `KUBECONFIG` and its context as they were for the run"));
        }
        let is_served = cluster.find_resource(&address.resource.api_version, &address.resource.kind).await?.is_some();
        let live = if is_served { cluster.get(address).await? } else { None };
        let is_terminating = |live: &Json| !live["metadata"]["deletionTimestamp"].is_null();
        Ok(match (&state.undo.action, live) {
            (WriteAction::Delete(_), None) => UndoPlan::NotNeeded,
            (WriteAction::Delete(_), Some(live)) if is_terminating(&live) => UndoPlan::NotNeeded,
            (WriteAction::Delete(_), Some(live)) => {
                let options =
                    json!({"propagationPolicy": "Background", "preconditions": {"uid": live["metadata"]["uid"]}});
                let deletion = vec![state.write_with(WriteAction::Delete(options))];
                match cluster.deletion_risk(address, &live).await? {
                    Some(loss) => UndoPlan::Conflict { reason: loss, forced: Some(deletion) },
                    None if state.was_edited(&live) => UndoPlan::changed_since(deletion),
                    None => UndoPlan::Clean(deletion),
                }
            }
            (WriteAction::Create(before), Some(live)) if !is_terminating(&live) => {
                let before = prepare_for_recreation(before);
                if select_fields(&live, &before) == select_fields(&before, &before) {
                    UndoPlan::NotNeeded
                } else {
                    UndoPlan::Conflict {
                        reason: "someone has created another object with that name".into(),
                        forced: Some(vec![state.write_with(WriteAction::Replace(before))]),
                    }
                }
            }
            (WriteAction::Create(before), live) => {
                let deadline = Deadline::new(DELETION_TIMEOUT, Duration::from_secs(1));
                let mut terminating = Vec::from_iter(live.map(|live| (address.clone(), live)));
                cluster.wait_for_all(&mut terminating, &WaitGoal::Deleted, &deadline).await?;
                UndoPlan::Clean(vec![state.write_with(WriteAction::Create(prepare_for_recreation(before)))])
            }
            (_, Some(live)) => state.plan_update_undo(&live),
            (_, None) => UndoPlan::Conflict { reason: "someone has deleted it since".into(), forced: None },
        })
    }
}

/// Returns the values that `object` has at the fields of `shape`. A list or a scalar in `shape` selects the whole
/// value.
fn select_fields(object: &Json, shape: &Json) -> Json {
    match shape.as_object() {
        Some(fields) => fields.iter().map(|(key, inner)| (key.clone(), select_fields(&object[key], inner))).collect(),
        None => object.clone(),
    }
}

/// Removes the fields that tie a deleted object to its old uid or volume, so that it can be created again.
fn prepare_for_recreation(object: &Json) -> Json {
    let labels = json!({"controller-uid": null, "batch.kubernetes.io/controller-uid": null});
    let removals = match object["kind"].as_str() {
        Some("Job") if object["spec"]["manualSelector"] != true => {
            json!({"metadata": {"labels": labels}, "spec": {"selector": null, "template": {"metadata": {"labels": labels}}}})
        }
        Some("PersistentVolumeClaim") => json!({
            "metadata": {"annotations": {"pv.kubernetes.io/bind-completed": null, "pv.kubernetes.io/bound-by-controller": null}},
            "spec": {"volumeName": null},
        }),
        _ => json!({}),
    };
    let mut object = object.clone();
    json_patch::merge(&mut object, &removals);
    object
}

/// If the change deletes an object, describes what creating the object again does not restore.
pub(super) fn unrecoverable_loss(change: &Change<ObjectOperation>) -> Option<&'static str> {
    let write = &change.operation.write;
    loss_on_deletion(&write.address.resource).filter(|_| matches!(write.action, WriteAction::Delete(_)))
}

/// What is lost for good when an object of this kind is deleted.
pub(super) fn loss_on_deletion(resource: &ApiResource) -> Option<&'static str> {
    match resource.kind.as_str() {
        _ if !resource.is_built_in() => None,
        "PersistentVolumeClaim" | "PersistentVolume" => Some("the data of its volume"),
        "Namespace" | "CustomResourceDefinition" => Some("the objects that it held"),
        _ => None,
    }
}
