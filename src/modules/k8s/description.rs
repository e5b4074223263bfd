//! Describes a write to an object for a saved plan.
//!
//! Nothing here uses the result of a dry run, because a plan cannot always make one: its credentials may only read, or
//! the object's namespace may not exist yet.

use json_patch::jsonptr::Pointer;
use serde_json::json;

use super::operation::ObjectOperation;
use super::restart::RESTARTED_AT;
use crate::cluster::{ApiResource, Json, WriteAction, inverse_patch, items, normalize, text};
use crate::contract::ChangeDescription;

/// The fields that change with nobody editing the object, besides those that [`normalize`] removes.
const SELF_CHANGING_FIELDS: &[&[&str]] = &[
    RESTARTED_AT,
    super::app::REVISION_FIELD,
    &["metadata", "annotations", "autoscaling.alpha.kubernetes.io/conditions"],
    &["metadata", "annotations", "autoscaling.alpha.kubernetes.io/current-metrics"],
    &["metadata", "annotations", "control-plane.alpha.kubernetes.io/leader"],
    &["metadata", "annotations", "endpoints.kubernetes.io/last-change-trigger-time"],
];
/// The fields that autoscalers and controllers write. They count only if the write changes them.
const SHARED_FIELDS: &[&[&str]] = &[&["spec", "replicas"], &["status"]];
const CONDITION_TIMES: &[&str] = &["lastTransitionTime", "lastUpdateTime", "lastHeartbeatTime", "lastProbeTime"];

/// With `is_simulated`, the live object is the prediction of an earlier write. That write is bound already, and its
/// result may hold values that the server makes up for each dry run, so it is left out.
pub(super) fn describe_write(operation: &ObjectOperation, is_simulated: bool) -> ChangeDescription {
    let ObjectOperation { write, live, hints, .. } = operation;
    let mut before = match live {
        Some(_) if is_simulated => "the result of an earlier write".into(),
        Some(live) => stable_state(operation, live),
        None => Json::Null,
    };
    let mut request = stable_request(operation);
    let mut dropped = Json::Null;
    match (&mut request, live) {
        (WriteAction::Status(patch), Some(live)) => {
            let old = narrow_status(patch, &live["status"]);
            before = json!({"object": before, "status": (!is_simulated).then_some(old)});
        }
        // What an apply removes depends on who owns each field, which `before` does not say.
        (WriteAction::Apply { .. }, Some(live)) => {
            dropped = inverse_patch(&before, &write.without_dropped_fields(before.clone(), live));
        }
        _ => {}
    }
    let mut described = json!({
        "api_version": write.address.resource.api_version,
        "request": request,
        "validation": write.validation,
        "dropped": dropped,
        "source": hints.volatile.source,
    });
    if let Some(user) = &write.user {
        described["user"] = user.as_str().into();
    }
    ChangeDescription { before, write: described }
}

/// The live object, without what others change by themselves.
fn stable_state(ObjectOperation { write, hints, .. }: &ObjectOperation, live: &Json) -> Json {
    let resource = &write.address.resource;
    let mut state = normalize(resource, live);
    let after = write.predict(Some(live)).filter(|_| !matches!(write.action, WriteAction::Status(_)));
    let is_untouched = |path: &&&[&str]| {
        let field = |object| path.iter().fold(object, |parent: &Json, key| &parent[key]);
        after.as_ref().is_none_or(|after| field(after) == field(live))
    };
    for path in SHARED_FIELDS.iter().filter(is_untouched).chain(SELF_CHANGING_FIELDS) {
        remove_field(&mut state, path);
    }
    for pointer in &hints.ignored {
        remove_pointer(&mut state, pointer);
    }
    // The node controller mirrors a node's conditions in these taints.
    if resource.is("", "Node") && state["spec"].is_object() {
        let is_manual = |taint: &&Json| !text(&taint["key"]).starts_with("node.kubernetes.io/");
        state["spec"]["taints"] = items(&live["spec"]["taints"]).iter().filter(is_manual).cloned().collect();
    }
    state
}

/// An object that is about to be deleted or replaced, without the fields that controllers and autoscalers write.
pub(super) fn without_controlled_fields(resource: &ApiResource, live: &Json) -> Json {
    let mut state = normalize(resource, live);
    for path in SHARED_FIELDS.iter().chain(SELF_CHANGING_FIELDS) {
        remove_field(&mut state, path);
    }
    state
}

/// The request, without its preconditions and the fields that differ from run to run.
fn stable_request(ObjectOperation { write, live, hints, .. }: &ObjectOperation) -> WriteAction {
    let mut request = write.action.clone();
    match &mut request {
        WriteAction::Create(body)
        | WriteAction::Replace(body)
        | WriteAction::Patch { patch: body, .. }
        | WriteAction::Apply { object: body, .. } => {
            remove_field(body, &["metadata", "resourceVersion"]);
            remove_field(body, &["metadata", "uid"]);
            // An update sends the live values of the ignored fields. A value that is not from there is the manifest's.
            let is_from_live = |pointer: &&_| {
                let is_in = |object: &Json| object.pointer(Pointer::as_str(pointer)).is_some();
                live.as_ref().is_some_and(|live| is_in(live) || !is_in(write.body()))
            };
            for pointer in hints.ignored.iter().map(|pointer| &**pointer).filter(is_from_live) {
                remove_pointer(body, pointer);
            }
            for pointer in &hints.volatile.pointers {
                remove_pointer(body, pointer);
            }
        }
        WriteAction::Scale { resource_version, .. } => *resource_version = None,
        WriteAction::Delete(options) | WriteAction::Evict(options) => remove_field(options, &["preconditions"]),
        WriteAction::JsonPatch(_) | WriteAction::Status(_) | WriteAction::ChangeTaints(_) => {}
    }
    request
}

/// Reduces a patch of the status to what it changes, and returns that part of the `live` status. The patch repeats
/// the conditions of other writers, because a merge patch replaces the whole list.
fn narrow_status(patch: &mut Json, live: &Json) -> Json {
    let Some(Json::Object(status)) = patch.get_mut("status") else { return Json::Null };
    let mut before: Json = status.keys().map(|key| (key.clone(), live[key].clone())).collect();
    if let Some(conditions) = status.get_mut("conditions").filter(|conditions| conditions.is_array()) {
        let [old, new] = [&live["conditions"], conditions].map(|list| {
            let mut list = items(list).to_vec();
            for condition in list.iter_mut().filter_map(Json::as_object_mut) {
                condition.retain(|key, _| !CONDITION_TIMES.contains(&key.as_str()));
            }
            list
        });
        let only_in = |one: &[Json], other: &[Json]| one.iter().filter(|item| !other.contains(item)).cloned().collect();
        before["conditions"] = only_in(&old, &new);
        *conditions = only_in(&new, &old);
    }
    before
}

pub(super) fn remove_pointer(object: &mut Json, pointer: &Pointer) {
    let keys: Vec<_> = pointer.tokens().map(|token| token.decoded().into_owned()).collect();
    remove_field(object, &keys.iter().map(String::as_str).collect::<Vec<_>>());
}

/// Removes a field, and the empty mappings on the way to it, so that the result does not tell whether it was there. An
/// item of a list becomes null, so that the others keep their positions.
fn remove_field(parent: &mut Json, path: &[&str]) {
    let Some((key, rest)) = path.split_first() else { return *parent = Json::Null };
    match parent {
        Json::Object(fields) => {
            let Some(inner) = fields.get_mut(*key) else { return };
            remove_field(inner, rest);
            if rest.is_empty() || *inner == json!({}) {
                fields.shift_remove(*key);
            }
        }
        Json::Array(list) => {
            if let Some(item) = key.parse().ok().and_then(|index: usize| list.get_mut(index)) {
                remove_field(item, rest);
            }
        }
        _ => {}
    }
}
