//! Translates a Kustomization into the options of `k8s_app`.

use serde_json::json;

use super::build;
use super::environment::FluxEnvironment;
use super::object::{FluxObject, parse_duration};
use super::tenancy::user_name;
use crate::cluster::{Json, text};
use crate::contract::Args;
use crate::modules::k8s::app::{Conventions, HealthChecks};
use crate::modules::k8s::gitops::fields::{reject_unknown_fields, unsupported};
use crate::value::{Error, Result};

const FIELDS: &[&str] = &[
    "sourceRef",
    "dependsOn",
    "prune",
    "deletionPolicy",
    "wait",
    "timeout",
    "healthChecks",
    "healthCheckExprs",
    "force",
    "suspend",
    "serviceAccountName",
    // These pace a controller's loop, and Flux itself has long ignored the last.
    "interval",
    "retryInterval",
    "validation",
];

const VERSIONS: &[&str] = &["v1", "v1beta2", "v1beta1"];
const DELETION_POLICIES: &[&str] = &["MirrorPrune", "Delete", "WaitForTermination", "Orphan"];

/// Fields, the name of their type, and its test.
type FieldType = (&'static [&'static str], &'static str, fn(&Json) -> bool);

/// Makes the checks that Flux's CRD would make.
pub(super) fn validate(environment: &FluxEnvironment<'_>, kustomization: &FluxObject) -> Result<()> {
    let (spec, api_version) = (kustomization.spec(), text(&kustomization.body["apiVersion"]));
    if !api_version.rsplit('/').next().is_some_and(|version| VERSIONS.contains(&version)) {
        return Err(unsupported(api_version));
    }
    reject_unknown_fields(spec, "spec", &[FIELDS, build::FIELDS].concat())?;
    reject_unknown_fields(&spec["sourceRef"], "spec.sourceRef", &["apiVersion", "kind", "name", "namespace"])?;
    let types: [FieldType; 3] = [
        (&["prune", "wait", "force", "suspend"], "true or false", Json::is_boolean),
        (&["dependsOn", "healthChecks", "healthCheckExprs"], "a list", Json::is_array),
        (&["serviceAccountName", "deletionPolicy"], "text", Json::is_string),
    ];
    for (fields, wanted, fits) in types {
        if let Some(field) = fields.iter().find(|field| !spec[field].is_null() && !fits(&spec[field])) {
            return Err(Error::new(format!("`spec.{field}` must be {wanted}")));
        }
    }
    if spec["deletionPolicy"].as_str().is_some_and(|policy| !DELETION_POLICIES.contains(&policy)) {
        return Err(Error::new(format!("`spec.deletionPolicy` must be one of {}", DELETION_POLICIES.join(", "))));
    }
    HealthChecks::load(&app_options(environment, kustomization)?, environment.context).map(drop)
}

/// The sync itself does not wait, because an object may become healthy only through a HelmRelease beside it.
pub(super) fn app_options(environment: &FluxEnvironment<'_>, kustomization: &FluxObject) -> Result<Args> {
    let spec = kustomization.spec();
    let mut own = json!({
        "path": ".",
        "allow_empty": true,
        "wait": false,
        "prune": spec["prune"] == true,
        "sync_options": Vec::from_iter((spec["force"] == true).then_some("Force=true")),
        "health_check_exprs": spec["healthCheckExprs"],
    });
    if let Some(timeout) = parse_duration(&spec["timeout"], "spec.timeout")? {
        own["wait_timeout"] = timeout.as_secs().into();
    }
    let options = environment.app_options(&kustomization.id, own)?;
    Ok(as_account(options, kustomization.service_account()))
}

pub(super) fn as_account(options: Args, account: Option<&str>) -> Args {
    match account.map(|account| user_name(options.required_text("namespace"), account)) {
        Some(user) => Conventions::with_writer(options, &user),
        None => options,
    }
}
