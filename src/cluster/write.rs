//! One write to one object, as plain data, and the requests that carry it out.

use http::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::merge::{PatchMerger, ServerDefaults};
use super::secret::redact_message;
use super::transport::{ApiRequest, ApiResponse, ApiTransport, MAX_ATTEMPTS, WriteMode, backoff};
use super::{
    FieldTransfer, Json, ObjectAddress, PatchType, TaintChange, items, normalize, remove_dropped_fields, text,
};
use crate::value::{Error, Result};

/// The server names the field manager after the client's user agent, unless the request names one.
pub(super) const DEFAULT_FIELD_MANAGER: &str = "runbook";
pub(super) const JSON: &str = "application/json";
pub(super) const MERGE_PATCH: &str = "application/merge-patch+json";

/// A write to one object. It can be sent, tried as a dry run, or applied locally to predict its result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ObjectWrite {
    pub address: ObjectAddress,
    pub action: WriteAction,
    pub validation: FieldValidation,
    /// Set for the apply of an app's object. The journal does not need it, because it stores the managers themselves.
    #[serde(skip)]
    pub transfer: Option<FieldTransfer>,
    /// The user to impersonate for this write alone. Its undo is made by the user of the rollback.
    #[serde(skip)]
    pub user: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum WriteAction {
    Create(Json),
    /// The patch is sent as each of `types` in turn, until the server accepts the type and the resulting object.
    Patch {
        types: Vec<PatchType>,
        patch: Json,
    },
    Replace(Json),
    /// Server-side apply.
    Apply {
        object: Json,
        manager: String,
        force: bool,
    },
    Scale {
        replicas: i64,
        resource_version: Option<String>,
    },
    /// Holds the fields of the API's `DeleteOptions`.
    Delete(Json),
    /// Deletes a pod while respecting disruption budgets. Holds the fields of `DeleteOptions`.
    Evict(Json),
    /// Holds the operations of a JSON patch (RFC 6902).
    JsonPatch(Json),
    /// A merge patch of the `status` subresource.
    Status(Json),
    #[serde(rename = "Retaint")]
    ChangeTaints(TaintChange),
}

impl WriteAction {
    pub(crate) fn merge_patch(patch: Json) -> Self {
        Self::Patch { types: vec![PatchType::Merge], patch }
    }

    /// The field manager that the request names.
    pub(crate) fn manager(&self) -> Option<&str> {
        if let Self::Apply { manager, .. } = self { Some(manager) } else { None }
    }

    pub(crate) fn is_deletion(&self) -> bool {
        matches!(self, Self::Delete(_) | Self::Evict(_))
    }
}

/// What the server does about an unknown field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum FieldValidation {
    Ignore,
    #[default]
    Warn,
    Strict,
}

impl ObjectWrite {
    pub(crate) fn new(address: &ObjectAddress, action: WriteAction) -> Self {
        Self { address: address.clone(), action, validation: FieldValidation::default(), transfer: None, user: None }
    }

    /// Deletes exactly this object, by its uid, because another object with its name may be someone else's.
    pub(crate) fn deletion(address: &ObjectAddress, live: &Json) -> Self {
        let mut options = json!({"propagationPolicy": "Background"});
        if let Some(uid) = live["metadata"].get("uid") {
            options["preconditions"] = json!({"uid": uid});
        }
        Self::new(address, WriteAction::Delete(options))
    }

    /// Whether it is certain, without asking the server, that this write leaves `live` unchanged.
    pub(crate) fn is_noop(&self, live: &Json) -> bool {
        let resource = &self.address.resource;
        // Only the server can work out which fields a manager owns, and so which fields an apply would take over or
        // drop.
        !matches!(self.action, WriteAction::Apply { .. })
            && self
                .apply_locally(live, ServerDefaults::Unknown)
                .is_some_and(|after| normalize(resource, &after) == normalize(resource, live))
    }

    /// Predicts what the server would store, for when a dry run is not possible. Returns `None` for a deletion, and for
    /// a JSON patch that does not apply.
    pub(crate) fn predict(&self, live: Option<&Json>) -> Option<Json> {
        self.apply_locally(live.unwrap_or(&Json::Null), ServerDefaults::Presumed)
    }

    /// `object` without the fields that this write removes from `live` because its manager no longer declares them.
    pub(crate) fn without_dropped_fields(&self, mut object: Json, live: &Json) -> Json {
        if let WriteAction::Apply { object: applied, manager, .. } = &self.action {
            let transferred = self.transfer.as_ref().map(|transfer| transfer.applied_to(live, manager));
            remove_dropped_fields(&mut object, transferred.as_ref().unwrap_or(live), manager, applied);
        }
        object
    }

    pub(super) fn apply_locally(&self, live: &Json, defaults: ServerDefaults) -> Option<Json> {
        let merge = |patch_type, base: &Json, patch: &Json| {
            PatchMerger { resource: &self.address.resource, patch_type, defaults }.apply_patch(base, patch)
        };
        Some(match &self.action {
            WriteAction::Create(object) | WriteAction::Replace(object) => merge(PatchType::Merge, &Json::Null, object),
            WriteAction::Patch { types, patch } => {
                merge(types.first().copied().unwrap_or(PatchType::Merge), live, patch)
            }
            WriteAction::Apply { object, .. } => {
                merge(PatchType::Strategic, &self.without_dropped_fields(live.clone(), live), object)
            }
            WriteAction::Scale { replicas, .. } => {
                merge(PatchType::Merge, live, &json!({"spec": {"replicas": replicas}}))
            }
            WriteAction::Delete(_) | WriteAction::Evict(_) => return None,
            WriteAction::JsonPatch(operations) => {
                let mut object = live.clone();
                json_patch::patch(&mut object, &json_patch::Patch::deserialize(operations).ok()?).ok()?;
                object
            }
            WriteAction::Status(patch) => with_merge_patch(live, patch),
            WriteAction::ChangeTaints(retaint) => with_merge_patch(live, &retaint.patch(live)),
        })
    }

    pub(super) async fn send(&self, transport: &ApiTransport, mode: WriteMode) -> Result<ApiResponse> {
        let mut attempt = 1;
        loop {
            let reply = self.send_once(transport, mode).await?;
            if attempt == MAX_ATTEMPTS || !self.is_retryable_conflict(&reply) {
                return Ok(reply);
            }
            tokio::time::sleep(backoff(attempt)).await;
            attempt += 1;
        }
    }

    async fn send_once(&self, transport: &ApiTransport, mode: WriteMode) -> Result<ApiResponse> {
        let ObjectAddress { resource, namespace, .. } = &self.address;
        let path = || self.address.path();
        let request = match &self.action {
            WriteAction::Create(object) => {
                let request = self.request(mode, Method::POST, resource.path(namespace.as_deref()), JSON, object);
                let reply = transport.send(&request).await?;
                let is_generated = !object["metadata"]["generateName"].is_null();
                if reply.status_object()["reason"] != "AlreadyExists" || (is_generated && !reply.may_be_duplicate) {
                    return Ok(reply);
                }
                // The object exists. Either our own earlier attempt created it, or a controller just did, as happens
                // with a namespace's default service account.
                let found = if is_generated {
                    None
                } else {
                    Some(transport.send(&ApiRequest::get(path())).await?.json().unwrap_or_default())
                };
                let existing =
                    found.filter(|found| !(reply.may_be_duplicate && is_created_by(DEFAULT_FIELD_MANAGER, found)));
                let reply = self.send_patch(transport, mode, &[PatchType::Strategic, PatchType::Merge], object).await?;
                return Ok(ApiResponse { existing, ..reply });
            }
            WriteAction::Patch { types, patch } => return self.send_patch(transport, mode, types, patch).await,
            WriteAction::Replace(object) => {
                let mut object = object.clone();
                // A custom resource cannot be replaced without its `resourceVersion`.
                if object["metadata"]["resourceVersion"].is_null() {
                    let live = transport.send(&ApiRequest::get(path())).await?.json()?;
                    json_patch::merge(
                        &mut object,
                        &json!({"metadata": {"resourceVersion": live["metadata"]["resourceVersion"]}}),
                    );
                }
                self.request(mode, Method::PUT, path(), JSON, &object)
            }
            WriteAction::Apply { object, manager, force } => {
                let apply = self
                    .request(mode, Method::PATCH, path(), "application/apply-patch+yaml", object)
                    .with_query("fieldManager", manager)
                    .with_query("force", &force.to_string());
                let Some(transfer) = &self.transfer else { return transport.send(&apply).await };
                return Box::pin(self.send_with_transfer(transport, mode, &apply, transfer)).await;
            }
            WriteAction::Scale { replicas, resource_version } => {
                let mut patch = json!({"spec": {"replicas": replicas}});
                if let Some(version) = resource_version {
                    patch["metadata"] = json!({"resourceVersion": version});
                }
                self.request(mode, Method::PATCH, path() + "/scale", MERGE_PATCH, &patch)
            }
            WriteAction::Delete(options) => {
                let mut body = json!({"apiVersion": "v1", "kind": "DeleteOptions"});
                json_patch::merge(&mut body, options);
                // When a deletion has a body, the server takes no options from the query.
                if let WriteMode::DryRun = mode {
                    body["dryRun"] = json!(["All"]);
                }
                ApiRequest::write(mode, Method::DELETE, path(), JSON, &body).impersonating(self.user.clone())
            }
            WriteAction::Evict(options) => {
                let body = json!({"apiVersion": "policy/v1", "kind": "Eviction", "deleteOptions": options,
                    "metadata": {"name": self.address.name, "namespace": namespace}});
                ApiRequest::write(mode, Method::POST, path() + "/eviction", JSON, &body)
            }
            WriteAction::JsonPatch(operations) => {
                self.request(mode, Method::PATCH, path(), "application/json-patch+json", operations).non_idempotent()
            }
            WriteAction::Status(patch) => self.request(mode, Method::PATCH, path() + "/status", MERGE_PATCH, patch),
            WriteAction::ChangeTaints(retaint) => {
                let live = transport.send(&ApiRequest::get(path())).await?.json()?;
                self.request(mode, Method::PATCH, path(), MERGE_PATCH, &retaint.patch(&live))
            }
        };
        transport.send(&request).await
    }

    async fn send_patch(
        &self,
        transport: &ApiTransport,
        mode: WriteMode,
        types: &[PatchType],
        patch: &Json,
    ) -> Result<ApiResponse> {
        let mut refusal = Err(Error::new("no type of patch is given"));
        for patch_type in types {
            let content_type = match patch_type {
                PatchType::Strategic => "application/strategic-merge-patch+json",
                PatchType::Merge => MERGE_PATCH,
            };
            let reply =
                transport.send(&self.request(mode, Method::PATCH, self.address.path(), content_type, patch)).await?;
            // The next type is tried only if this one is unsuitable. After a transient error, falling back to a merge
            // patch would replace a list that should have been merged.
            let is_unsuitable = matches!(reply.status.as_u16(), 415 | 422)
                || text(&reply.status_object()["message"]).contains("merge key");
            if !is_unsuitable {
                return Ok(reply);
            }
            if !refusal.as_ref().is_ok_and(|first: &ApiResponse| first.status != StatusCode::UNSUPPORTED_MEDIA_TYPE) {
                refusal = Ok(reply);
            }
        }
        refusal
    }

    pub(super) fn request(
        &self,
        mode: WriteMode,
        method: Method,
        path: String,
        content_type: &'static str,
        body: &Json,
    ) -> ApiRequest {
        let validation = match self.validation {
            FieldValidation::Ignore => "Ignore",
            FieldValidation::Warn => "",
            FieldValidation::Strict => "Strict",
        };
        let request = ApiRequest::write(mode, method, path, content_type, body);
        request.with_query("fieldValidation", validation).impersonating(self.user.clone())
    }

    /// Whether the reply is a conflict that no precondition of ours caused, so that a retry may succeed.
    fn is_retryable_conflict(&self, reply: &ApiResponse) -> bool {
        let is_conditional = match &self.action {
            WriteAction::Scale { resource_version, .. } => resource_version.is_some(),
            WriteAction::Delete(options) | WriteAction::Evict(options) => !options["preconditions"].is_null(),
            _ => !self.body()["metadata"]["resourceVersion"].is_null(),
        };
        let status_object = reply.status_object();
        status_object["reason"] == "Conflict" && status_object["details"]["causes"].is_null() && !is_conditional
    }

    /// Returns the body of the server's response, and passes its warnings to `warn`. Deleting an object that is already
    /// gone counts as a success.
    pub(super) fn parse_response(&self, reply: &ApiResponse, warn: &dyn Fn(String)) -> Result<Json> {
        reply.warnings().for_each(|warning| warn(format!("{}: {}", self.address, self.redact(warning))));
        if self.action.is_deletion() && reply.is_missing_object() {
            return Ok(self.deletion_status());
        }
        reply.json().map_err(|error| self.error_with_context(error))
    }

    pub(super) fn deletion_status(&self) -> Json {
        let details = json!({"name": self.address.name, "kind": self.address.resource.plural});
        json!({"apiVersion": "v1", "kind": "Status", "status": "Success", "details": details})
    }

    pub(super) fn error_with_context(&self, mut error: Error) -> Error {
        let verb = match self.action {
            WriteAction::Create(_) => "create",
            WriteAction::Patch { .. } | WriteAction::JsonPatch(_) | WriteAction::ChangeTaints(_) => "patch",
            WriteAction::Status(_) => "set the status of",
            WriteAction::Evict(_) => "evict",
            WriteAction::Replace(_) => "replace",
            WriteAction::Apply { .. } => "apply",
            WriteAction::Scale { .. } => "scale",
            WriteAction::Delete(_) => "delete",
        };
        error.message = self.redact(std::mem::take(&mut error.message));
        error.context(format!("cannot {verb} {}", self.address))
    }

    fn redact(&self, message: String) -> String {
        match (&self.action, message.split_once("Invalid value")) {
            _ if !self.address.resource.is_secret() => message,
            // The server quotes the whole patched object.
            (WriteAction::JsonPatch(_), Some((start, _))) => format!("{start}Invalid value: (hidden)"),
            _ => redact_message(&message, self.body()),
        }
    }

    pub(crate) fn body(&self) -> &Json {
        match &self.action {
            WriteAction::Create(body) | WriteAction::Replace(body) => body,
            WriteAction::Patch { patch: body, .. } | WriteAction::Apply { object: body, .. } => body,
            WriteAction::JsonPatch(body) | WriteAction::Status(body) => body,
            WriteAction::Scale { .. }
            | WriteAction::Delete(_)
            | WriteAction::Evict(_)
            | WriteAction::ChangeTaints(_) => &Json::Null,
        }
    }
}

/// Whether `manager` is the object's earliest field manager, and so presumably created it.
pub(super) fn is_created_by(manager: &str, object: &Json) -> bool {
    let writers = items(&object["metadata"]["managedFields"]).iter().filter(|entry| entry["subresource"].is_null());
    writers
        .min_by_key(|entry| (text(&entry["time"]), entry["manager"] != manager))
        .is_some_and(|entry| entry["manager"] == manager)
}

fn with_merge_patch(object: &Json, patch: &Json) -> Json {
    let mut object = object.clone();
    json_patch::merge(&mut object, patch);
    object
}
