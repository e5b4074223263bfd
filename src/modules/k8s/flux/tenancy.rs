//! Keeps a tenant within what Flux would let it do: its service account, and the lockdown of Flux's controllers.

use serde_json::json;

use super::components::controller_flag;
use super::environment::{Declared, FluxEnvironment};
use super::object::{FluxObject, HELM_RELEASE, ObjectId};
use crate::cluster::{ObjectAddress, ObjectWrite, WriteAction, text};
use crate::modules::k8s::manifests::Document;
use crate::value::{Error, Result};

/// These accounts come with Flux's components and may do anything. The task's own user stands in for them.
const CONTROLLER_ACCOUNTS: &[&str] = &["kustomize-controller", "helm-controller", "flux-operator"];

/// Gives the object the account that Flux would impersonate for it, and checks its references to sources.
pub(super) fn confine(
    object: &mut FluxObject,
    flux_namespace: &str,
    components: &[Document],
    declared: &Declared,
) -> Result<()> {
    let controller = if object.id.kind == HELM_RELEASE { "helm-controller" } else { "kustomize-controller" };
    let mut default_account = controller_flag(components, controller, "default-service-account");
    let mut forbids_others = controller_flag(components, controller, "no-cross-namespace-refs") == Some("true");
    let instances = declared.values().filter(|found| found.id.kind == "FluxInstance");
    if let Some(cluster) =
        instances.map(|found| &found.spec()["cluster"]).find(|cluster| cluster["multitenant"] == true)
    {
        default_account = Some(cluster["tenantDefaultServiceAccount"].as_str().unwrap_or("default"));
        forbids_others = true;
    }
    let account = object.service_account().or(default_account).map(String::from);
    let is_controller =
        |name: &String| object.id.namespace == flux_namespace && CONTROLLER_ACCOUNTS.contains(&name.as_str());
    let account = account.filter(|name| !is_controller(name));
    json_patch::merge(&mut object.body, &json!({"spec": {"serviceAccountName": account}}));

    let spec = object.spec();
    let references = [&spec["sourceRef"], &spec["chartRef"], &spec["chart"]["spec"]["sourceRef"]];
    let mut namespaces = references.into_iter().map(|reference| text(&reference["namespace"]));
    match namespaces.find(|namespace| forbids_others && !["", &object.id.namespace].contains(namespace)) {
        Some(other) => {
            Err(Error::new(format!("its source is in `{other}`, and Flux is set to forbid such references")))
        }
        None => Ok(()),
    }
}

pub(super) fn user_name(namespace: &str, account: &str) -> String {
    format!("system:serviceaccount:{namespace}:{account}")
}

/// Flux's objects are not stored, so no write shows that an account may not create one. Without this check, a tenant
/// could declare a Kustomization in another namespace, and have it pushed with the rights of an account there.
pub(super) async fn require_permission(
    environment: &FluxEnvironment<'_>,
    user: &str,
    object: &FluxObject,
) -> Result<()> {
    let ObjectId { kind, namespace, .. } = &object.id;
    let group = text(&object.body["apiVersion"]).split('/').next();
    let plural = format!("{}s", kind.to_lowercase()).replace("orys", "ories");
    let review = json!({
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SelfSubjectAccessReview",
        "spec": {"resourceAttributes": {"group": group, "resource": plural, "namespace": namespace, "verb": "create"}},
    });
    let resource = environment.cluster.resource(text(&review["apiVersion"]), text(&review["kind"])).await?;
    let write = ObjectWrite::new(&ObjectAddress::of(&resource, &review), WriteAction::Create(review));
    let answer = environment.cluster.dry_run(&ObjectWrite { user: Some(user.into()), ..write }, None).await?;
    // A check may have a token that cannot impersonate, and then gets no answer.
    if answer["status"]["allowed"].as_bool().unwrap_or(environment.context.check_mode) {
        return Ok(());
    }
    Err(Error::new(format!("User \"{user}\" cannot create the {}", object.id))
        .field("status", 403)
        .at(&object.location))
}
