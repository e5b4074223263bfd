//! Hosts that stand for a context of a kubeconfig.
//!
//! The context goes into a task's environment, because that is what native modules, Helm, Ansible's own modules and the
//! journal all read.

use crate::contract::{Context, Transport};
use crate::inventory::{KUBE_CONTEXT, KUBECONFIG};
use crate::map;
use crate::template::Scope;
use crate::value::{Map, Result, Value};

/// The controller's variables that name one server or its login, and so cannot be meant for each host of a fleet.
const OF_ONE_CLUSTER: &[&str] = &[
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
pub fn select_cluster(mut context: Context) -> Result<Context> {
    let is_delegated = context.host != context.inventory_hostname;
    for scope in [&context.host_scope].into_iter().chain(is_delegated.then_some(&context.scope)) {
        let Some(mut environment) = environment(scope)? else { continue };
        // Another machine has files of its own, in which the context must be.
        if !matches!(Transport::of(&context)?, Transport::Local | Transport::NetworkCli) {
            environment.remove("KUBECONFIG");
        }
        environment.overlay(&context.environment);
        context.environment = environment;
        break;
    }
    Ok(context)
}

/// The environment variables that lead to the host's context, if it is one.
pub(super) fn environment(scope: &Scope) -> Result<Option<Map>> {
    let Some(context) = scope.variable(KUBE_CONTEXT)?.filter(Value::is_truthy) else { return Ok(None) };
    let mut environment = map! { "K8S_AUTH_CONTEXT" => &context, "HELM_KUBECONTEXT" => &context };
    let kubeconfig = scope.variable(KUBECONFIG)?.filter(Value::is_truthy);
    let overruled = OF_ONE_CLUSTER.iter().copied().chain(kubeconfig.is_some().then_some("K8S_AUTH_KUBECONFIG"));
    for name in overruled.filter(|name| scope.controller().env(name).is_some()) {
        environment.insert(name, "");
    }
    environment.extend(kubeconfig.map(|files| ("KUBECONFIG".into(), files)));
    Ok(Some(environment))
}
