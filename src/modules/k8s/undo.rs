//! Taking a write to a cluster back.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::target::Cluster;
use crate::cluster::{
    Deadline, Json, ObjectWrite, PatchType, WaitGoal, WriteAction, field_managers, is_system_manager, normalize,
};
use crate::contract::{Applied, Change, Target};
use crate::contract::{Reversible, UndoKind, UndoPlan};
use crate::value::{Error, Result};

pub const UNDO: UndoKind = UndoKind::of::<Cluster>("cluster");

/// How long a deleted object gets to go, before it can come back.
const DELETION_TIME_LIMIT: Duration = Duration::from_secs(120);

#[derive(Serialize, Deserialize)]
pub struct Trace {
    server: String,
    made: ObjectWrite,
    undo: ObjectWrite,
    /// The server's answer, once there is one.
    stored: Option<Json>,
}

impl Trace {
    pub fn of(change: &Change<ObjectWrite>, made: Option<&Applied>) -> Option<Self> {
        let undo = match made.and_then(|made| made.undo.as_ref()) {
            Some(real) => ObjectWrite::deserialize(real).ok()?,
            None => change.undo.clone()?,
        };
        let stored = made.map(|made| {
            let mut object = made.stored.to_json();
            let entries = object.pointer_mut("/metadata/managedFields").and_then(Json::as_array_mut);
            entries.into_iter().flatten().for_each(|entry| *entry = json!({"manager": entry["manager"]}));
            object
        });
        Some(Self { server: change.subject.target.clone(), made: change.operation.clone(), undo, stored })
    }

    fn write(&self, action: WriteAction) -> ObjectWrite {
        ObjectWrite::new(&self.undo.address, action)
    }

    fn essence(&self, object: &Json) -> Json {
        normalize(&self.undo.address.resource, object)
    }

    /// Whether the object that the run created has been changed by more than the cluster's controllers.
    fn was_edited(&self, live: &Json) -> bool {
        let is_ours = |manager: &str| match &self.made.action {
            WriteAction::Apply { manager: ours, .. } if ours == manager => true,
            _ => manager == env!("CARGO_PKG_NAME"),
        };
        let has_other_editors = field_managers(live).any(|manager| !is_ours(manager) && !is_system_manager(manager));
        let Some(stored) = &self.stored else { return has_other_editors };
        let content = |object: &Json| {
            let mut content = self.essence(object);
            content["metadata"] = json!({"labels": object["metadata"]["labels"]});
            content
        };
        let (then, now) = (content(stored), content(live));
        let is_filled_in = !has_other_editors
            && field_managers(live).any(is_system_manager)
            && part(&now, &then) == part(&then, &then);
        let is_bound_by_scheduler = live["kind"] == "Pod" && !has_other_editors;
        // One with another uid that only we have written was brought back by a rollback.
        let is_another = stored["metadata"]["uid"] != live["metadata"]["uid"] && has_other_editors;
        is_another || (then != now && !is_filled_in && !is_bound_by_scheduler)
    }

    fn of_update(&self, live: &Json) -> UndoPlan<ObjectWrite> {
        let leaves_as_it_is = |write: &ObjectWrite| {
            write.predict(Some(live)).is_some_and(|after| match write.action {
                WriteAction::Status(_) => after["status"] == live["status"],
                _ => self.essence(&after) == self.essence(live),
            })
        };
        let stands = match (&self.undo.action, &self.stored) {
            (WriteAction::Patch { patch, .. } | WriteAction::Status(patch), Some(stored))
                if stored["kind"] == live["kind"] =>
            {
                part(live, patch) == part(stored, patch)
            }
            _ => leaves_as_it_is(&self.made),
        };
        let mut undo = vec![self.undo.clone()];
        // Otherwise the fields would stay ours, and the next server-side apply would meet a conflict.
        if matches!(self.made.action, WriteAction::Apply { .. }) {
            let patch = json!({"metadata": {"managedFields": live["metadata"]["managedFields"]}});
            undo.push(self.write(WriteAction::Patch { types: vec![PatchType::Merge], patch }));
        }
        match (leaves_as_it_is(&self.undo), stands) {
            (true, _) => UndoPlan::NotNeeded,
            (false, true) => UndoPlan::Clean(undo),
            (false, false) => UndoPlan::changed_since(undo),
        }
    }
}

impl Reversible for Cluster {
    type UndoState = Trace;

    async fn plan_undo(&self, trace: Trace, _: bool) -> Result<UndoPlan<ObjectWrite>> {
        let (cluster, address) = (self.reader(), &trace.undo.address);
        if cluster.server() != trace.server {
            return Err(Error::new(format!("the login now leads to another cluster, {}", cluster.server()))
                .hint("set `KUBECONFIG` and its context as they were for the run"));
        }
        let is_served = cluster.find_resource(&address.resource.api_version, &address.resource.kind).await?.is_some();
        let live = if is_served { cluster.get(address).await? } else { None };
        let is_going = |live: &Json| !live["metadata"]["deletionTimestamp"].is_null();
        Ok(match (&trace.undo.action, live) {
            (WriteAction::Delete(_), None) => UndoPlan::NotNeeded,
            (WriteAction::Delete(_), Some(live)) if is_going(&live) => UndoPlan::NotNeeded,
            (WriteAction::Delete(_), Some(live)) => {
                let options =
                    json!({"propagationPolicy": "Background", "preconditions": {"uid": live["metadata"]["uid"]}});
                let deletion = vec![trace.write(WriteAction::Delete(options))];
                match cluster.deletion_risk(address, &live).await? {
                    Some(why) => UndoPlan::Conflict { reason: why, forced: Some(deletion) },
                    None if trace.was_edited(&live) => UndoPlan::changed_since(deletion),
                    None => UndoPlan::Clean(deletion),
                }
            }
            (WriteAction::Create(before), Some(live)) if !is_going(&live) => {
                let before = revived(before);
                match part(&live, &before) == part(&before, &before) {
                    true => UndoPlan::NotNeeded,
                    false => UndoPlan::Conflict {
                        reason: "someone has made another of that name".into(),
                        forced: Some(vec![trace.write(WriteAction::Replace(before))]),
                    },
                }
            }
            (WriteAction::Create(before), live) => {
                let patience = Deadline::new(DELETION_TIME_LIMIT, Duration::from_secs(1));
                let mut going = Vec::from_iter(live.map(|live| (address.clone(), live)));
                cluster.wait_for_all(&mut going, &WaitGoal::Deleted, &patience).await?;
                UndoPlan::Clean(vec![trace.write(WriteAction::Create(revived(before)))])
            }
            (_, Some(live)) => trace.of_update(&live),
            (_, None) => UndoPlan::Conflict { reason: "someone has deleted it since".into(), forced: None },
        })
    }
}

/// What the object has where `shape` has something, down to the lists and scalars of that.
fn part(object: &Json, shape: &Json) -> Json {
    match shape.as_object() {
        Some(fields) => fields.iter().map(|(key, inner)| (key.clone(), part(&object[key], inner))).collect(),
        None => object.clone(),
    }
}

/// A deleted object without what tied it to its first life.
fn revived(object: &Json) -> Json {
    let labels = json!({"controller-uid": null, "batch.kubernetes.io/controller-uid": null});
    let ties = match object["kind"].as_str() {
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
    json_patch::merge(&mut object, &ties);
    object
}

/// What does not come back with a deleted object of that kind.
pub fn lost_for_good(change: &Change<ObjectWrite>) -> Option<&'static str> {
    let resource = &change.operation.address.resource;
    match resource.kind.as_str() {
        _ if !matches!(change.operation.action, WriteAction::Delete(_)) || !resource.is_built_in() => None,
        "PersistentVolumeClaim" | "PersistentVolume" => Some("the data of its volume"),
        "Namespace" | "CustomResourceDefinition" => Some("the objects that it held"),
        _ => None,
    }
}
