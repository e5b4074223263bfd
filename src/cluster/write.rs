//! One write to one object, as plain data, and the requests that carry it out.

use http::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::merge::{Defaults, Merger};
use super::secret::scrub;
use super::transport::{ATTEMPTS, Mode, Reply, Request, Transport, pause_after};
use super::{Address, Json, PatchType, Retaint, essence, items, text};
use crate::value::{Error, Result};

/// The server names a manager after the client, unless the client names one.
const USUAL_MANAGER: &str = "runbook";
const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Write {
    pub address: Address,
    pub action: Action,
    pub validation: Validation,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    Create(Json),
    /// The first of `types` that gives a valid object is used.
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
    /// With the fields of the API's `DeleteOptions`.
    Delete(Json),
    /// A pod's deletion that respects disruption budgets, with the same options.
    Evict(Json),
    /// The operations of RFC 6902.
    JsonPatch(Json),
    /// A merge patch of the `status` subresource.
    Status(Json),
    Retaint(Retaint),
}

impl Action {
    pub(super) fn is_removal(&self) -> bool {
        matches!(self, Self::Delete(_) | Self::Evict(_))
    }
}

/// What the server does about a field that it does not know.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Validation {
    Ignore,
    #[default]
    Warn,
    Strict,
}

impl Write {
    pub fn new(address: &Address, action: Action) -> Self {
        Self { address: address.clone(), action, validation: Validation::default() }
    }

    /// Whether it is certain, without asking the server, that this leaves `live` as it is.
    pub fn is_idle(&self, live: &Json) -> bool {
        let resource = &self.address.resource;
        // Which fields a manager owns, and so which an apply would take or drop, is the server's to work out.
        !matches!(self.action, Action::Apply { .. })
            && self
                .outcome(live, Defaults::Unknown)
                .is_some_and(|after| essence(resource, &after) == essence(resource, live))
    }

    /// What the server would probably store, for when it cannot be asked. `None` after a deletion, and for
    /// a JSON patch that does not apply.
    pub fn guess(&self, live: Option<&Json>) -> Option<Json> {
        self.outcome(live.unwrap_or(&Json::Null), Defaults::Presumed)
    }

    fn outcome(&self, live: &Json, defaults: Defaults) -> Option<Json> {
        let merge = |patch_type, base: &Json, patch: &Json| {
            Merger { resource: &self.address.resource, patch_type, defaults }.patched(base, patch)
        };
        Some(match &self.action {
            Action::Create(object) | Action::Replace(object) => merge(PatchType::Merge, &Json::Null, object),
            Action::Patch { types, patch } => merge(types.first().copied().unwrap_or(PatchType::Merge), live, patch),
            Action::Apply { object, .. } => merge(PatchType::Strategic, live, object),
            Action::Scale { replicas, .. } => merge(PatchType::Merge, live, &json!({"spec": {"replicas": replicas}})),
            Action::Delete(_) | Action::Evict(_) => return None,
            Action::JsonPatch(operations) => {
                let mut object = live.clone();
                json_patch::patch(&mut object, &json_patch::Patch::deserialize(operations).ok()?).ok()?;
                object
            }
            Action::Status(patch) => merged(live, patch),
            Action::Retaint(retaint) => merged(live, &retaint.patch(live)),
        })
    }

    pub(super) async fn send(&self, transport: &Transport, mode: Mode) -> Result<Reply> {
        let mut attempt = 1;
        loop {
            let reply = self.attempt(transport, mode).await?;
            if attempt == ATTEMPTS || !self.lost_a_race(&reply) {
                return Ok(reply);
            }
            tokio::time::sleep(pause_after(attempt)).await;
            attempt += 1;
        }
    }

    async fn attempt(&self, transport: &Transport, mode: Mode) -> Result<Reply> {
        let Address { resource, namespace, .. } = &self.address;
        let path = || self.address.path();
        let request = match &self.action {
            Action::Create(object) => {
                let request = self.request(mode, Method::POST, resource.path(namespace.as_deref()), JSON, object);
                let reply = transport.send(&request).await?;
                let is_generated = !object["metadata"]["generateName"].is_null();
                if reply.report()["reason"] != "AlreadyExists" || (is_generated && !reply.repeated) {
                    return Ok(reply);
                }
                // Our own first attempt made it, or a controller did just now, as with a namespace's default account.
                let met = match is_generated {
                    true => None,
                    false => Some(transport.send(&Request::get(path())).await?.json().unwrap_or_default()),
                };
                let met = met.filter(|met| !(reply.repeated && is_made_by(USUAL_MANAGER, met)));
                let reply = self.patch(transport, mode, &[PatchType::Strategic, PatchType::Merge], object).await?;
                return Ok(Reply { met, ..reply });
            }
            Action::Patch { types, patch } => return self.patch(transport, mode, types, patch).await,
            Action::Replace(object) => {
                let mut object = object.clone();
                // Custom resources cannot be replaced without it.
                if object["metadata"]["resourceVersion"].is_null() {
                    let live = transport.send(&Request::get(path())).await?.json()?;
                    json_patch::merge(
                        &mut object,
                        &json!({"metadata": {"resourceVersion": live["metadata"]["resourceVersion"]}}),
                    );
                }
                self.request(mode, Method::PUT, path(), JSON, &object)
            }
            Action::Apply { object, manager, force } => self
                .request(mode, Method::PATCH, path(), "application/apply-patch+yaml", object)
                .with("fieldManager", manager)
                .with("force", &force.to_string()),
            Action::Scale { replicas, resource_version } => {
                let mut patch = json!({"spec": {"replicas": replicas}});
                if let Some(version) = resource_version {
                    patch["metadata"] = json!({"resourceVersion": version});
                }
                self.request(mode, Method::PATCH, path() + "/scale", MERGE_PATCH, &patch)
            }
            Action::Delete(options) => {
                let mut body = json!({"apiVersion": "v1", "kind": "DeleteOptions"});
                json_patch::merge(&mut body, options);
                // When a deletion has a body, the server takes no options from the query.
                if let Mode::DryRun = mode {
                    body["dryRun"] = json!(["All"]);
                }
                Request::write(mode, Method::DELETE, path(), JSON, &body)
            }
            Action::Evict(options) => {
                let body = json!({"apiVersion": "policy/v1", "kind": "Eviction", "deleteOptions": options,
                    "metadata": {"name": self.address.name, "namespace": namespace}});
                Request::write(mode, Method::POST, path() + "/eviction", JSON, &body)
            }
            Action::JsonPatch(operations) => {
                self.request(mode, Method::PATCH, path(), "application/json-patch+json", operations).once()
            }
            Action::Status(patch) => self.request(mode, Method::PATCH, path() + "/status", MERGE_PATCH, patch),
            Action::Retaint(retaint) => {
                let live = transport.send(&Request::get(path())).await?.json()?;
                self.request(mode, Method::PATCH, path(), MERGE_PATCH, &retaint.patch(&live))
            }
        };
        transport.send(&request).await
    }

    async fn patch(&self, transport: &Transport, mode: Mode, types: &[PatchType], patch: &Json) -> Result<Reply> {
        let mut refusal = Err(Error::new("no type of patch is given"));
        for patch_type in types {
            let content_type = match patch_type {
                PatchType::Strategic => "application/strategic-merge-patch+json",
                PatchType::Merge => MERGE_PATCH,
            };
            let reply =
                transport.send(&self.request(mode, Method::PATCH, self.address.path(), content_type, patch)).await?;
            // Not on any failure: after a passing fault, a merge would replace a list that was to be joined.
            let is_unfit =
                matches!(reply.status.as_u16(), 415 | 422) || text(&reply.report()["message"]).contains("merge key");
            if !is_unfit {
                return Ok(reply);
            }
            if !refusal.as_ref().is_ok_and(|first: &Reply| first.status != StatusCode::UNSUPPORTED_MEDIA_TYPE) {
                refusal = Ok(reply);
            }
        }
        refusal
    }

    fn request(&self, mode: Mode, method: Method, path: String, content_type: &'static str, body: &Json) -> Request {
        let validation = match self.validation {
            Validation::Ignore => "Ignore",
            Validation::Warn => "",
            Validation::Strict => "Strict",
        };
        Request::write(mode, method, path, content_type, body).with("fieldValidation", validation)
    }

    /// Whether the reply is a conflict that no condition of ours caused, so that another try may pass.
    fn lost_a_race(&self, reply: &Reply) -> bool {
        let is_conditional = match &self.action {
            Action::Scale { resource_version, .. } => resource_version.is_some(),
            Action::Delete(options) | Action::Evict(options) => !options["preconditions"].is_null(),
            _ => !self.body()["metadata"]["resourceVersion"].is_null(),
        };
        let report = reply.report();
        report["reason"] == "Conflict" && report["details"]["causes"].is_null() && !is_conditional
    }

    /// What the server answered, with its warnings passed on. A deletion of what has gone already is a success.
    pub(super) fn answer(&self, reply: &Reply, warn: &dyn Fn(String)) -> Result<Json> {
        reply.warnings().for_each(|warning| warn(format!("{}: {}", self.address, self.scrubbed(warning))));
        if self.action.is_removal() && reply.is_missing_object() {
            return Ok(self.deletion_report());
        }
        reply.json().map_err(|error| self.failure(error))
    }

    pub(super) fn deletion_report(&self) -> Json {
        let details = json!({"name": self.address.name, "kind": self.address.resource.plural});
        json!({"apiVersion": "v1", "kind": "Status", "status": "Success", "details": details})
    }

    pub(super) fn failure(&self, mut error: Error) -> Error {
        let verb = match self.action {
            Action::Create(_) => "create",
            Action::Patch { .. } | Action::JsonPatch(_) | Action::Retaint(_) => "patch",
            Action::Status(_) => "set the status of",
            Action::Evict(_) => "evict",
            Action::Replace(_) => "replace",
            Action::Apply { .. } => "apply",
            Action::Scale { .. } => "scale",
            Action::Delete(_) => "delete",
        };
        error.message = self.scrubbed(std::mem::take(&mut error.message));
        error.context(format!("cannot {verb} {}", self.address))
    }

    fn scrubbed(&self, message: String) -> String {
        match (&self.action, message.split_once("Invalid value")) {
            _ if !self.address.resource.is_secret() => message,
            // The server quotes the whole patched object.
            (Action::JsonPatch(_), Some((start, _))) => format!("{start}Invalid value: (hidden)"),
            _ => scrub(&message, self.body()),
        }
    }

    pub fn body(&self) -> &Json {
        match &self.action {
            Action::Create(body) | Action::Replace(body) => body,
            Action::Patch { patch: body, .. } | Action::Apply { object: body, .. } => body,
            Action::JsonPatch(body) | Action::Status(body) => body,
            Action::Scale { .. } | Action::Delete(_) | Action::Evict(_) | Action::Retaint(_) => &Json::Null,
        }
    }
}

pub(super) fn is_made_by(manager: &str, object: &Json) -> bool {
    let writers = items(&object["metadata"]["managedFields"]).iter().filter(|entry| entry["subresource"].is_null());
    writers
        .min_by_key(|entry| (text(&entry["time"]), entry["manager"] != manager))
        .is_some_and(|it| it["manager"] == manager)
}

fn merged(object: &Json, patch: &Json) -> Json {
    let mut object = object.clone();
    json_patch::merge(&mut object, patch);
    object
}
