//! Sends a server-side apply that takes fields from other managers first, and that accepts what kubectl accepts.

use http::{Method, StatusCode};
use serde_json::json;

use super::field_transfer::CLIENT_SIDE_MANAGER;
use super::merge::ServerDefaults;
use super::transport::{ApiRequest, ApiResponse, ApiTransport, WriteMode};
use super::write::{JSON, MERGE_PATCH};
use super::{FieldTransfer, FieldValidation, Json, ObjectWrite, inverse_patch, normalize, text};
use crate::value::Result;

impl ObjectWrite {
    /// `apply` is the request for the server-side apply itself.
    pub(super) async fn send_with_transfer(
        &self,
        transport: &ApiTransport,
        mode: WriteMode,
        apply: &ApiRequest,
        transfer: &FieldTransfer,
    ) -> Result<ApiResponse> {
        let is_dry_run = matches!(mode, WriteMode::DryRun);
        let mut earlier = None;
        if !is_dry_run && !transfer.is_empty() {
            let found = transport.send(&ApiRequest::get(self.address.path())).await?;
            if !found.is_missing_object() {
                let live = found.json()?;
                let transferred = transfer.applied_to(&live, self.action.manager().unwrap_or_default());
                let reply = self.set_managers(transport, mode, &live, &transferred).await?;
                earlier = Some((reply.json(), live));
                if !reply.status.is_success() {
                    return Ok(reply);
                }
            }
        }
        let mut reply = transport.send(apply).await?;
        // The server cannot try a transfer and an apply together, so the dry run is of a patch with their result.
        let lacks_transfer = is_dry_run
            && !transfer.is_empty()
            && (reply.status.is_success() || reply.status == StatusCode::UNPROCESSABLE_ENTITY);
        if lacks_transfer || self.needs_client_side(&reply) {
            reply = self.send_client_side(transport, mode, reply.json().ok()).await?;
        }
        if let Some((Ok(current), before)) = earlier.filter(|_| !reply.status.is_success()) {
            // The refusal is what the user must see. If the managers cannot go back, the next run finds its own.
            drop(self.set_managers(transport, mode, &current, &before).await);
        }
        Ok(reply)
    }

    /// Gives the object the managers of `wanted`, unless it has changed since it was `current`.
    async fn set_managers(
        &self,
        transport: &ApiTransport,
        mode: WriteMode,
        current: &Json,
        wanted: &Json,
    ) -> Result<ApiResponse> {
        let patch = json!({"metadata": {
            "resourceVersion": current["metadata"]["resourceVersion"],
            "managedFields": wanted["metadata"].get("managedFields").unwrap_or(&json!([{}])),
        }});
        let request = ApiRequest::write(mode, Method::PATCH, self.address.path(), MERGE_PATCH, &patch);
        transport.send(&request.impersonating(self.user.clone())).await
    }

    /// Whether the server has refused the object only because server-side apply is stricter than other writes. A
    /// variable or a port that is listed twice is an example.
    fn needs_client_side(&self, reply: &ApiResponse) -> bool {
        let status_object = reply.status_object();
        let message = text(&status_object["message"]);
        let has_unknown_field = message.contains("field not declared in schema");
        if has_unknown_field {
            self.validation == FieldValidation::Ignore
        } else {
            // The server turns a mapping into null when an apply removes the last field in it.
            message.contains("duplicate entries for key") || message.contains(r#"Invalid value: "null""#)
        }
    }

    /// Works out the apply's result here, and sends that. `merged` is the server's result without the transfer.
    async fn send_client_side(
        &self,
        transport: &ApiTransport,
        mode: WriteMode,
        merged: Option<Json>,
    ) -> Result<ApiResponse> {
        let (address, resource) = (&self.address, &self.address.resource);
        let found = transport.send(&ApiRequest::get(address.path())).await?;
        let request = if found.is_missing_object() {
            let object = self.apply_locally(&Json::Null, ServerDefaults::Unknown).unwrap_or_default();
            self.request(mode, Method::POST, resource.path(address.namespace.as_deref()), JSON, &object)
        } else {
            let live = found.json()?;
            let wanted = match merged {
                Some(merged) => self.without_dropped_fields(merged, &live),
                None => self.apply_locally(&live, ServerDefaults::Unknown).unwrap_or_default(),
            };
            let mut patch = inverse_patch(&normalize(resource, &wanted), &normalize(resource, &live));
            // The patch replaces whole lists, which would undo a write that came after the read.
            if let WriteMode::Commit(_) = mode {
                patch["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
            }
            self.request(mode, Method::PATCH, address.path(), MERGE_PATCH, &patch)
        };
        transport.send(&request.with_query("fieldManager", CLIENT_SIDE_MANAGER)).await
    }
}
