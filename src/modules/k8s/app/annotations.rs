//! Reads from an object's kind and annotations when it is applied.

use crate::cluster::{ApiResource, Json, items, text};
use crate::value::{Error, Result};

/// Deleting an object of one of these kinds also deletes data or other objects.
pub(super) const DATA_HOLDING_KINDS: &[&str] =
    &["Namespace", "CustomResourceDefinition", "PersistentVolumeClaim", "PersistentVolume"];

const HOOK: &str = "argocd.argoproj.io/hook";
const HELM_HOOK: &str = "helm.sh/hook";

/// A phase of a sync, as in Argo CD.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum SyncPhase {
    PreSync,
    Sync,
    PostSync,
    SyncFail,
}

/// How a sync treats an object, according to its hook annotations.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum SyncRole {
    Regular,
    Hook(Hook),
    /// The object is never applied. A chart's test is an example.
    Skipped,
}

/// What a sync is to a chart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum HelmAction {
    Install,
    Upgrade,
}

/// The phases in which a hook runs, and its deletion policy.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Hook {
    /// Empty for an install hook in an upgrade, and the other way round. Such a hook is neither run nor pruned.
    pub phases: Vec<SyncPhase>,
    pub delete_before_creation: bool,
    pub delete_on_success: bool,
    pub delete_on_failure: bool,
}

/// The comma-separated values of an annotation.
pub(super) fn annotation_values<'a>(object: &'a Json, annotation: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    text(&object["metadata"]["annotations"][annotation]).split(',').map(str::trim).filter(|word| !word.is_empty())
}

/// Reads the object's hook annotations. As in Argo CD, Helm's hook annotation is ignored if Argo CD's is present.
///
/// Without an `action`, Helm's hooks for an install and for an upgrade all run, as they do in Argo CD.
pub(super) fn sync_role(object: &Json, action: Option<HelmAction>) -> Result<SyncRole> {
    let annotation = if annotation_values(object, HOOK).next().is_some() { HOOK } else { HELM_HOOK };
    let mut hook = Hook::default();
    let (mut is_hook, mut is_for_other_action) = (false, false);
    for word in annotation_values(object, annotation).filter(|word| *word != "crd-install") {
        is_hook = true;
        hook.phases.extend(match word {
            "pre-install" | "post-install" if action == Some(HelmAction::Upgrade) => {
                is_for_other_action = true;
                None
            }
            "pre-upgrade" | "post-upgrade" if action == Some(HelmAction::Install) => {
                is_for_other_action = true;
                None
            }
            "PreSync" | "pre-install" | "pre-upgrade" => Some(SyncPhase::PreSync),
            "Sync" => Some(SyncPhase::Sync),
            "PostSync" | "post-install" | "post-upgrade" => Some(SyncPhase::PostSync),
            "SyncFail" => Some(SyncPhase::SyncFail),
            "Skip" | "PreDelete" | "PostDelete" | "pre-delete" | "post-delete" | "pre-rollback" | "post-rollback" => {
                None
            }
            "test" | "test-success" | "test-failure" => None,
            _ => return Err(Error::new(format!("`{word}` in `{annotation}` is not a type of hook"))),
        });
    }
    hook.phases.sort();
    hook.phases.dedup();
    if hook.phases.is_empty() && !is_for_other_action {
        return Ok(if is_hook { SyncRole::Skipped } else { SyncRole::Regular });
    }
    for word in annotation_values(object, "argocd.argoproj.io/hook-delete-policy")
        .chain(annotation_values(object, "helm.sh/hook-delete-policy"))
    {
        match word {
            "BeforeHookCreation" | "before-hook-creation" => hook.delete_before_creation = true,
            "HookSucceeded" | "hook-succeeded" => hook.delete_on_success = true,
            "HookFailed" | "hook-failed" => hook.delete_on_failure = true,
            _ => return Err(Error::new(format!("`{word}` is not a hook deletion policy"))),
        }
    }
    hook.delete_before_creation |= !hook.delete_on_success && !hook.delete_on_failure;
    Ok(SyncRole::Hook(hook))
}

pub(super) fn is_hook(object: &Json) -> bool {
    matches!(sync_role(object, None), Ok(SyncRole::Hook(_)))
}

/// The object's sync wave, or else its Helm hook weight, or else 0.
pub(in crate::modules::k8s) fn sync_wave(object: &Json) -> Result<i64> {
    let annotations = &object["metadata"]["annotations"];
    let Some(given) = annotations.get("argocd.argoproj.io/sync-wave").or(annotations.get("helm.sh/hook-weight")) else {
        return Ok(0);
    };
    let invalid =
        |_| Error::new(format!("the wave {given} is not a whole number in quotes")).hint(r#"write it as "-1""#);
    text(given).trim().parse().map_err(invalid)
}

/// The position of a kind within a wave. Kinds that others depend on come first, and objects of the same rank are
/// applied concurrently. Rank 0 is for the kinds that contain other objects.
pub(super) fn kind_rank(resource: &ApiResource) -> u8 {
    match resource.kind.as_str() {
        _ if !resource.is_built_in() => 4,
        "Namespace" | "CustomResourceDefinition" => 0,
        // The server lets a user bind only a role that exists.
        "RoleBinding" | "ClusterRoleBinding" | "PersistentVolumeClaim" => 2,
        "Pod"
        | "Deployment"
        | "StatefulSet"
        | "DaemonSet"
        | "ReplicaSet"
        | "ReplicationController"
        | "Job"
        | "CronJob"
        | "HorizontalPodAutoscaler"
        | "Ingress" => 3,
        // These make the API server send requests to one of the app's own servers, which may not be up yet.
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" | "APIService" => 5,
        _ => 1,
    }
}

/// Whether creating a hook of this kind runs it. A rollback does not restore one.
pub(super) fn is_runnable(resource: &ApiResource) -> bool {
    matches!(resource.kind.as_str(), "Job" | "Pod" | "Workflow")
}

/// Whether the object is a StatefulSet whose claims are deleted with it.
pub(super) fn deletes_claims(object: &Json) -> bool {
    let spec = &object["spec"];
    spec["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
        && !items(&spec["volumeClaimTemplates"]).is_empty()
}

pub(super) fn holds_data(resource: &ApiResource) -> bool {
    resource.is_built_in() && DATA_HOLDING_KINDS.contains(&resource.kind.as_str())
}
