//! Flux's own objects, and the references between them.

use std::fmt;
use std::time::Duration;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use crate::cluster::{Json, text};
use crate::modules::k8s::gitops::fields::scalar_text;
use crate::value::{Error, Location, Result};

pub(super) const KUSTOMIZATION: &str = "Kustomization";
pub(super) const HELM_RELEASE: &str = "HelmRelease";

/// Names one of Flux's objects, or a ConfigMap or a Secret that one reads.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct ObjectId {
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl ObjectId {
    pub(super) fn new(kind: &str, namespace: &str, name: &str) -> Self {
        Self { kind: kind.into(), namespace: namespace.into(), name: name.into() }
    }

    /// The name of the app that has its record. A HelmRelease often has the name of its Kustomization.
    pub(super) fn app_name(&self) -> String {
        if self.kind == HELM_RELEASE { format!("{}.helmrelease", self.name) } else { self.name.clone() }
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

/// An object as Flux would store it: built, decrypted and with its variables substituted.
#[derive(Clone)]
pub(super) struct FluxObject {
    pub id: ObjectId,
    pub body: Json,
    pub location: Option<Location>,
}

impl FluxObject {
    /// `namespace` is for an object that names none.
    pub(super) fn new(mut body: Json, location: Option<Location>, namespace: &str) -> Self {
        if text(&body["metadata"]["namespace"]).is_empty() {
            json_patch::merge(&mut body, &serde_json::json!({"metadata": {"namespace": namespace}}));
        }
        let metadata = &body["metadata"];
        let id = ObjectId::new(text(&body["kind"]), text(&metadata["namespace"]), text(&metadata["name"]));
        Self { id, body, location }
    }

    pub(super) fn service_account(&self) -> Option<&str> {
        self.spec()["serviceAccountName"].as_str().filter(|name| !name.is_empty())
    }

    pub(super) fn spec(&self) -> &Json {
        &self.body["spec"]
    }

    pub(super) fn is_suspended(&self) -> bool {
        self.spec()["suspend"] == true
    }

    /// What a field such as `sourceRef` refers to. `kind` is for a reference that names none, and `field` for errors.
    pub(super) fn reference(&self, given: &Json, field: &str, kind: &str) -> Result<ObjectId> {
        let or = |key: &str, default| Some(text(&given[key])).filter(|own| !own.is_empty()).unwrap_or(default);
        match (or("kind", kind), or("name", "")) {
            ("", _) => Err(Error::new(format!("`{field}` has no `kind`"))),
            (_, "") => Err(Error::new(format!("`{field}` has no `name`"))),
            (kind, name) => Ok(ObjectId::new(kind, or("namespace", &self.id.namespace), name)),
        }
    }

    /// Says that the error is about this object.
    pub(super) fn locate(&self, error: Error) -> Error {
        error.context(format!("in the {}", self.id)).at(&self.location)
    }
}

/// Reads a time such as `1m30s`. `field` names it in the error.
pub(super) fn parse_duration(given: &Json, field: &str) -> Result<Option<Duration>> {
    if given.is_null() {
        return Ok(None);
    }
    let written = scalar_text(given);
    let parsed = written.parse::<SignedDuration>().ok().and_then(|duration| duration.try_into().ok());
    parsed.map(Some).ok_or_else(|| Error::new(format!("`{field}` must be a time such as `5m`, not `{written}`")))
}
