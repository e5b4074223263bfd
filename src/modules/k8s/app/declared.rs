//! What an object's kind and annotations say about when it is applied, and whether it may be deleted.

use crate::cluster::{ApiResource, Json, text};
use crate::value::{Error, Result};

/// Deleting one of these takes data or other objects along.
pub(super) const PRECIOUS_KINDS: &[&str] =
    &["Namespace", "CustomResourceDefinition", "PersistentVolumeClaim", "PersistentVolume"];

const HOOK: &str = "argocd.argoproj.io/hook";
const HELM_HOOK: &str = "helm.sh/hook";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    PreSync,
    Sync,
    PostSync,
    SyncFail,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Role {
    Plain,
    Hook(Hook),
    /// It is not applied: a chart's test, for one.
    Skipped,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Hook {
    pub phases: Vec<Phase>,
    pub goes_before_creation: bool,
    pub goes_after_success: bool,
    pub goes_after_failure: bool,
}

fn words<'a>(object: &'a Json, annotation: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    text(&object["metadata"]["annotations"][annotation]).split(',').map(str::trim).filter(|word| !word.is_empty())
}

pub(super) fn has_sync_option(object: &Json, option: &str) -> bool {
    words(object, "argocd.argoproj.io/sync-options").any(|word| word == option)
}

/// As in Argo CD, its own annotation puts Helm's aside.
pub(super) fn role(object: &Json) -> Result<Role> {
    let annotation = if words(object, HOOK).next().is_some() { HOOK } else { HELM_HOOK };
    let (mut hook, mut is_hook) = (Hook::default(), false);
    for word in words(object, annotation).filter(|word| *word != "crd-install") {
        is_hook = true;
        hook.phases.extend(match word {
            "PreSync" | "pre-install" | "pre-upgrade" => Some(Phase::PreSync),
            "Sync" => Some(Phase::Sync),
            "PostSync" | "post-install" | "post-upgrade" => Some(Phase::PostSync),
            "SyncFail" => Some(Phase::SyncFail),
            "Skip" | "PreDelete" | "PostDelete" | "pre-delete" | "post-delete" | "pre-rollback" | "post-rollback" => {
                None
            }
            "test" | "test-success" | "test-failure" => None,
            _ => return Err(Error::new(format!("`{word}` in `{annotation}` is no kind of hook"))),
        });
    }
    hook.phases.sort();
    hook.phases.dedup();
    if hook.phases.is_empty() {
        return Ok(if is_hook { Role::Skipped } else { Role::Plain });
    }
    for word in
        words(object, "argocd.argoproj.io/hook-delete-policy").chain(words(object, "helm.sh/hook-delete-policy"))
    {
        match word {
            "BeforeHookCreation" | "before-hook-creation" => hook.goes_before_creation = true,
            "HookSucceeded" | "hook-succeeded" => hook.goes_after_success = true,
            "HookFailed" | "hook-failed" => hook.goes_after_failure = true,
            _ => return Err(Error::new(format!("`{word}` is no policy for deleting a hook"))),
        }
    }
    hook.goes_before_creation |= !hook.goes_after_success && !hook.goes_after_failure;
    Ok(Role::Hook(hook))
}

pub(super) fn is_skipped(object: &Json) -> bool {
    matches!(role(object), Ok(Role::Skipped))
}

pub(in crate::modules::k8s) fn wave(object: &Json) -> Result<i64> {
    let annotations = &object["metadata"]["annotations"];
    let Some(given) = annotations.get("argocd.argoproj.io/sync-wave").or(annotations.get("helm.sh/hook-weight")) else {
        return Ok(0);
    };
    let fault = |_| Error::new(format!("the wave {given} is not a whole number in quotes")).hint(r#"write it as "-1""#);
    text(given).trim().parse().map_err(fault)
}

/// Within a wave, what others depend on comes first. Objects of one rank are applied together.
pub(super) fn rank(resource: &ApiResource) -> u8 {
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
        // These send requests to a server of the app's, which may not be up yet.
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" | "APIService" => 5,
        _ => 1,
    }
}

pub(super) fn is_precious(resource: &ApiResource) -> bool {
    resource.is_built_in() && PRECIOUS_KINDS.contains(&resource.kind.as_str())
}

/// The mark on the object that forbids its deletion.
pub(super) fn protection(object: &Json, is_removal: bool) -> Option<&'static str> {
    let marks = ["Prune=false", "Prune=confirm"].into_iter().chain(is_removal.then_some("Delete=false"));
    let is_kept = words(object, "helm.sh/resource-policy").any(|word| word == "keep");
    marks.into_iter().find(|mark| has_sync_option(object, mark)).or(is_kept.then_some("helm.sh/resource-policy: keep"))
}

/// Whether it may be deleted to make way for its successor.
pub(super) fn is_replaceable(resource: &ApiResource, object: &Json) -> bool {
    !is_precious(resource) && protection(object, false).is_none()
}
