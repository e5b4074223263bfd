//! The undo of one write to an object: deciding how to make it, making it, and checking its result.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::diff::ObjectDiff;
use super::hidden_fields::HiddenFields;
use super::operation::ObjectOperation;
use super::recovery::{is_terminating, wait_until_gone};
use crate::cluster::{
    ApiResource, CLIENT_SIDE_MANAGER, ClusterReader, ClusterWriter, Json, ObjectAddress, ObjectWrite, OwnershipChange,
    WriteAction, WriteResponse, field_managers, inverse_patch, is_forbidden, is_invalid, is_system_manager, items,
    normalize,
};
use crate::contract::{Applied, Change, UndoPlan};
use crate::controller::Deadline;
use crate::value::{Error, Result};

pub(super) const SCHEMA_DELAY: Duration = Duration::from_secs(1);

/// A write to one object, and the write that undoes it. It is part of the journal's format.
#[derive(Serialize, Deserialize)]
pub(super) struct ObjectUndo {
    #[serde(rename = "made")]
    original: ObjectWrite,
    pub undo: ObjectWrite,
    /// The server's response to the write. It is `None` until the write has been made.
    stored: Option<Json>,
    /// `None` if the write created the object, and in format 1.
    ownership: Option<OwnershipChange>,
}

/// The undo of a creation that turned out to be an update.
#[derive(Serialize, Deserialize)]
pub(super) struct CorrectedUndo {
    #[serde(flatten)]
    pub write: ObjectWrite,
    pub ownership: Option<OwnershipChange>,
}

impl ObjectUndo {
    /// Returns `None` if the change cannot be undone. `applied` is given once the write has been made.
    pub(super) fn of(change: &Change<ObjectOperation>, applied: Option<&Applied>) -> Option<Self> {
        let ObjectOperation { write, live, .. } = &change.operation;
        let mut stored = applied.map(|applied| applied.stored.to_json());
        let CorrectedUndo { write: undo, ownership } = match applied.and_then(|applied| applied.undo.as_ref()) {
            Some(corrected) => CorrectedUndo::deserialize(corrected).ok()?,
            None => {
                let ownership = live.as_ref().map(|live| {
                    let after =
                        stored.as_ref().filter(|stored| !write.action.is_deletion() && stored["kind"] == live["kind"]);
                    OwnershipChange::new(write.action.manager(), live, after)
                });
                CorrectedUndo { write: change.undo.as_ref()?.write.clone(), ownership }
            }
        };
        let entries = stored.as_mut().and_then(|object| object.pointer_mut("/metadata/managedFields")?.as_array_mut());
        entries.into_iter().flatten().for_each(|entry| *entry = json!({"manager": entry["manager"]}));
        Some(Self { original: write.clone(), undo, stored, ownership })
    }

    /// The undo of what another program, as the field manager `manager`, has made of an object. Without `after`, it has
    /// deleted the object.
    pub(super) fn between(address: &ObjectAddress, manager: &str, before: &Json, after: Option<&Json>) -> Self {
        let (old, new) = (normalize(&address.resource, before), after.map(|after| normalize(&address.resource, after)));
        let [original, undo] = match new {
            Some(new) => [inverse_patch(&new, &old), inverse_patch(&old, &new)].map(WriteAction::merge_patch),
            None => [WriteAction::Delete(json!({})), WriteAction::Create(old)],
        };
        Self {
            original: ObjectWrite::new(address, original),
            undo: ObjectWrite::new(address, undo),
            stored: after.cloned(),
            ownership: Some(OwnershipChange::new(Some(manager), before, after)),
        }
    }

    /// The fields of the stored form that the write's result has changed.
    pub(super) fn into_amendment(self) -> Json {
        json!({"undo": self.undo, "stored": self.stored, "ownership": self.ownership})
    }

    /// A write to the same object, after which its fields go back to their earlier managers.
    fn restoring(
        &self,
        action: WriteAction,
        live: Option<&Json>,
        ownership: Option<OwnershipChange>,
    ) -> Vec<ObjectOperation> {
        vec![ObjectOperation { live: live.cloned(), ownership, ..ObjectWrite::new(&self.undo.address, action).into() }]
    }

    fn normalize(&self, object: &Json) -> Json {
        normalize(&self.undo.address.resource, object)
    }

    /// Whether anyone but the cluster's own controllers has changed the object that the run created.
    fn was_edited(&self, live: &Json) -> bool {
        let is_ours = |manager: &str| match &self.original.action {
            WriteAction::Apply { manager: ours, .. } if ours == manager => true,
            _ => [env!("CARGO_PKG_NAME"), CLIENT_SIDE_MANAGER].contains(&manager),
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
            _ if is_no_op(&self.original) => true,
            // The run ended before it recorded the response, and a prediction lacks the server's defaults.
            (WriteAction::Patch { patch, .. }, None) => self
                .original
                .predict(Some(live))
                .is_some_and(|predicted| is_before_or_after(&self.normalize(live), patch, &self.normalize(&predicted))),
            _ => false,
        };
        let undo = |ownership| self.restoring(self.undo.action.clone(), Some(live), ownership);
        // Format 1 does not say who owned the fields. The undo at least must not take them from the manager that applied.
        let unchanged =
            || self.original.action.manager().map(|manager| OwnershipChange::new(Some(manager), live, Some(live)));
        // A prediction takes the fields that a list's items have gained for defaults. The undo has the defaults already.
        let is_undone = match self.undo.action {
            WriteAction::Patch { .. } => self.undo.is_noop(live),
            _ => is_no_op(&self.undo),
        };
        if !is_undone {
            let undo = undo(self.ownership.clone().or_else(unchanged));
            return if is_change_intact { UndoPlan::Clean(undo) } else { UndoPlan::changed_since(undo) };
        }
        // Either the write changed only who owns the fields, or an undo was cut off before it gave them back.
        let has_changed_values = *self.undo.body() != json!({});
        let ownership = self.ownership.clone().filter(|_| self.stored.is_some());
        let ownership =
            ownership.map(|ownership| if has_changed_values { ownership.without_result() } else { ownership });
        match ownership.filter(|ownership| ownership.restored(live, live).is_some()) {
            Some(ownership) => UndoPlan::Clean(undo(Some(ownership))),
            None => UndoPlan::NotNeeded,
        }
    }

    /// Plans the undo of an update to a custom resource, whose CRD the run may have changed too. If the present schema
    /// has no room for the earlier state, that is a conflict, which a rollback tries again after it has undone the rest.
    async fn plan_under_schema(&self, cluster: &ClusterReader, live: &Json) -> UndoPlan<ObjectOperation> {
        let undo = match self.plan_update_undo(live) {
            UndoPlan::Clean(undo) => undo,
            UndoPlan::Conflict { forced: Some(undo), .. } if self.differs_only_by_schema(cluster, live).await => undo,
            other => return other,
        };
        // A changed CRD takes effect a moment after it is stored.
        let deadline = Deadline::new(SCHEMA_DELAY, SCHEMA_DELAY / 4);
        loop {
            let reason = match cluster.dry_run(&self.undo, Some(live)).await {
                Err(rejection) if is_invalid(&rejection) => "its CRD no longer accepts what it was",
                Ok(restored) if lacks_field(&restored, self.undo.body()) => "its CRD lacks a field that it had",
                _ => return UndoPlan::Clean(undo),
            };
            if !deadline.pause_for_retry().await {
                return UndoPlan::Conflict { reason: reason.into(), forced: None };
            }
        }
    }

    /// Whether `live` is what the present schema leaves of the write's result.
    async fn differs_only_by_schema(&self, cluster: &ClusterReader, live: &Json) -> bool {
        let Some(stored) = &self.stored else { return false };
        let changed = self.undo.body();
        let redo = ObjectWrite::new(&self.undo.address, WriteAction::merge_patch(select_fields(stored, changed)));
        match cluster.dry_run(&redo, Some(live)).await {
            Ok(redone) => select_fields(&redone, changed) == select_fields(live, changed),
            Err(_) => false,
        }
    }

    /// Moves the undo to another version of the object's API, if the rollback has removed the one that was written.
    pub(super) async fn use_served_version(&mut self, cluster: &ClusterReader) -> Result<()> {
        let resource = &self.undo.address.resource;
        if matches!(self.undo.action, WriteAction::Patch { .. })
            && cluster.find_resource(&resource.api_version, &resource.kind).await?.is_none()
            && let Some(served) = cluster.find_in_group(resource.group(), &resource.kind).await?
        {
            self.undo.address.resource = served;
        }
        Ok(())
    }

    pub(super) async fn plan(&self, cluster: &ClusterReader, live: Option<Json>) -> Result<UndoPlan<ObjectOperation>> {
        let address = &self.undo.address;
        Ok(match (&self.undo.action, live) {
            (WriteAction::Delete(_), None) => UndoPlan::NotNeeded,
            (WriteAction::Delete(_), Some(live)) if is_terminating(&live) => UndoPlan::NotNeeded,
            (WriteAction::Delete(_), Some(live)) => {
                let deletion = vec![ObjectWrite::deletion(address, &live).into()];
                match cluster.deletion_risk(address, &live).await? {
                    Some(loss) => UndoPlan::Conflict { reason: loss, forced: Some(deletion) },
                    None if self.was_edited(&live) => UndoPlan::changed_since(deletion),
                    None => UndoPlan::Clean(deletion),
                }
            }
            // Its controller has replaced the pod, and would delete a second one.
            (WriteAction::Create(before), _) if is_controlled_pod(before) => UndoPlan::NotNeeded,
            (WriteAction::Create(before), Some(live)) if !is_terminating(&live) => {
                if self.difference(Some(&live)).is_none() {
                    UndoPlan::NotNeeded
                } else {
                    let replacement = WriteAction::Replace(prepare_for_recreation(before));
                    UndoPlan::Conflict {
                        reason: "someone has created another object with that name".into(),
                        forced: Some(self.restoring(replacement, Some(&live), self.ownership.clone())),
                    }
                }
            }
            (WriteAction::Create(before), live) => {
                wait_until_gone(cluster, address, live).await?;
                let creation = WriteAction::Create(prepare_for_recreation(before));
                UndoPlan::Clean(self.restoring(creation, None, self.ownership.clone()))
            }
            (WriteAction::Patch { .. }, Some(live)) if !address.resource.is_built_in() => {
                self.plan_under_schema(cluster, &live).await
            }
            (_, Some(live)) => self.plan_update_undo(&live),
            (_, None) => UndoPlan::Conflict { reason: "someone has deleted it since".into(), forced: None },
        })
    }

    /// How the object differs from what it was before the write, in the fields that the write changed.
    pub(super) fn difference(&self, live: Option<&Json>) -> Option<ObjectDiff> {
        let mut resource = self.undo.address.resource.clone();
        let [recorded, found] = match (&self.undo.action, live) {
            (WriteAction::Delete(_), _) => [None, live.filter(|live| !is_terminating(live)).cloned()],
            // What the server adds to a new object is no difference.
            (WriteAction::Create(before), _) => {
                let before = prepare_for_recreation(before);
                [Some(&before), live].map(|side| side.map(|object| select_fields(object, &before)))
            }
            (WriteAction::Status(_), Some(live)) => {
                resource = ApiResource { has_status: false, ..resource };
                [self.undo.predict(Some(live)), Some(live.clone())]
            }
            (_, Some(live)) => [self.undo.predict(Some(live)), Some(live.clone())],
            (_, None) => [Some(json!({"metadata": {"name": self.undo.address.name}})), None],
        }
        .map(|side| side.map(|object| normalize(&resource, &object)));
        (recorded != found)
            .then(|| ObjectDiff::between(&resource, recorded.as_ref(), found.as_ref(), &HiddenFields::default()))
    }
}

/// Reads an object whose kind may have gone with its CRD.
pub(super) async fn find_object(cluster: &ClusterReader, address: &ObjectAddress) -> Result<Option<Json>> {
    let is_served = cluster.find_resource(&address.resource.api_version, &address.resource.kind).await?.is_some();
    if is_served { cluster.get(address).await } else { Ok(None) }
}

impl ObjectOperation {
    /// Makes the write. An undo then restores the field managers in a second write, because the server gives each field
    /// that a write changes to its writer, whatever the write says about managers.
    pub(super) async fn send(&self, writer: &ClusterWriter) -> Result<WriteResponse> {
        let written = writer.write(&self.write).await?;
        let (address, object) = (&self.write.address, &written.response);
        let Some(ownership) = self.ownership.as_ref().filter(|_| object["kind"] == *address.resource.kind) else {
            return Ok(written);
        };
        let Some(entries) = ownership.restored(self.live.as_ref().unwrap_or(&Json::Null), object) else {
            return Ok(written);
        };
        let patch = WriteAction::merge_patch(json!({"metadata": {"managedFields": entries}}));
        match writer.write(&ObjectWrite::new(address, patch)).await {
            Ok(WriteResponse { response, .. }) if ownership.restored(&response, &response).is_some() => {
                Err(Error::new(format!("the server has not given the fields of {address} back to their managers")))
            }
            // Someone who may only scale an object can still undo that.
            Err(error) if is_forbidden(&error) => {
                writer.warn(format!("the fields of {address} do not go back to their managers: {}", error.message));
                Ok(written)
            }
            other => other,
        }
    }
}

fn is_controlled_pod(object: &Json) -> bool {
    object["kind"] == "Pod"
        && items(&object["metadata"]["ownerReferences"]).iter().any(|owner| owner["controller"] == true)
}

/// Returns the values that `object` has at the fields of `shape`. A list or a scalar in `shape` selects the whole
/// value.
fn select_fields(object: &Json, shape: &Json) -> Json {
    match shape.as_object() {
        Some(fields) => fields.iter().map(|(key, inner)| (key.clone(), select_fields(&object[key], inner))).collect(),
        None => object.clone(),
    }
}

/// Whether `object` lacks one of the fields to which the merge patch gives a value.
pub(super) fn lacks_field(object: &Json, patch: &Json) -> bool {
    match patch {
        Json::Object(fields) => fields.iter().any(|(key, inner)| lacks_field(&object[key], inner)),
        Json::Array(list) => list.iter().enumerate().any(|(index, item)| lacks_field(&object[index], item)),
        value => !value.is_null() && object.is_null(),
    }
}

/// Whether each field that the merge patch `undo` sets has the value that it had before a write, or the value after it.
fn is_before_or_after(live: &Json, undo: &Json, after: &Json) -> bool {
    match undo.as_object() {
        Some(fields) => fields.iter().all(|(key, inner)| is_before_or_after(&live[key], inner, &after[key])),
        None => live == undo || live == after || (live.is_array() && is_with_defaults(live, after)),
    }
}

/// Whether `live` is `written` with at most some fields added.
fn is_with_defaults(live: &Json, written: &Json) -> bool {
    match (live, written) {
        (Json::Object(_), Json::Object(fields)) => {
            fields.iter().all(|(key, inner)| is_with_defaults(&live[key], inner))
        }
        (Json::Array(found), Json::Array(items)) => {
            found.len() == items.len() && found.iter().zip(items).all(|(found, item)| is_with_defaults(found, item))
        }
        _ => live == written,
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
