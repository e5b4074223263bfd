//! Inventory hosts that represent a kubeconfig context.
//!
//! The context is passed in the task's environment, because native modules, Helm, Ansible's own modules and the journal
//! all read it from there.

use crate::contract::{Context, Transport};
use crate::inventory::{KUBE_CONTEXT, KUBECONFIG};
use crate::map;
use crate::template::Scope;
use crate::value::{Map, Result, Value};

/// The variables that name one API server or its credentials. A value in the controller's environment cannot be meant
/// for every cluster of a fleet, so it is cleared.
const SINGLE_CLUSTER_VARIABLES: &[&str] = &[
    "K8S_AUTH_HOST",
    "K8S_AUTH_API_KEY",
    "K8S_AUTH_USERNAME",
    "K8S_AUTH_PASSWORD",
    "K8S_AUTH_CLIENT_CERT",
    "K8S_AUTH_CERT_FILE",
    "K8S_AUTH_CLIENT_KEY",
    "K8S_AUTH_KEY_FILE",
    "K8S_AUTH_CA_CERT",
    "K8S_AUTH_SSL_CA_CERT",
    "HELM_KUBEAPISERVER",
    "HELM_KUBETOKEN",
    "HELM_KUBECAFILE",
];

/// Points the task at its delegate's kubeconfig context, or else at its own host's. The task's `environment` wins.
pub(crate) fn select_cluster(mut context: Context) -> Result<Context> {
    let is_delegated = context.host != context.inventory_hostname;
    for scope in [&context.host_scope].into_iter().chain(is_delegated.then_some(&context.scope)) {
        let Some(mut environment) = context_environment(scope)? else { continue };
        // A remote machine has its own kubeconfig files, and the context must be in those.
        if !matches!(Transport::of(&context)?, Transport::Local | Transport::NetworkCli) {
            environment.remove("KUBECONFIG");
        }
        environment.overlay(&context.environment);
        context.environment = environment;
        break;
    }
    Ok(context)
}

/// The environment variables that select the host's kubeconfig context, or `None` if the host has no context.
pub(super) fn context_environment(scope: &Scope) -> Result<Option<Map>> {
    let Some(context) = scope.variable(KUBE_CONTEXT)?.filter(Value::is_truthy) else { return Ok(None) };
    let mut environment = map! { "K8S_AUTH_CONTEXT" => &context, "HELM_KUBECONTEXT" => &context };
    let kubeconfig = scope.variable(KUBECONFIG)?.filter(Value::is_truthy);
    let overridden =
        SINGLE_CLUSTER_VARIABLES.iter().copied().chain(kubeconfig.is_some().then_some("K8S_AUTH_KUBECONFIG"));
    for name in overridden.filter(|name| scope.controller().env(name).is_some()) {
        environment.insert(name, "");
    }
    environment.extend(kubeconfig.map(|files| ("KUBECONFIG".into(), files)));
    Ok(Some(environment))
}
