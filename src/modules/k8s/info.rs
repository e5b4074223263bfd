//! `k8s_info`: reads objects.

use super::auth::AUTH_OPTIONS;
use super::hidden_fields::HiddenFields;
use super::object::missing_namespace;
use super::options::{
    ACTION_GROUPS, API_VERSION, FIELD_SELECTORS, HIDDEN_FIELDS, KIND, LABEL_SELECTORS, NAME, NAMESPACE, WAIT_OPTIONS,
    label_selector, wait_deadline, wait_goal,
};
use super::target::Cluster;
use crate::cluster::{ClusterReader, ObjectAddress, ObjectSelection};
use crate::contract::{Args, Context, Outcome, Param, Query, Spec};
use crate::map;
use crate::value::{Result, Value};

const OPTIONS: &[Param] =
    &[API_VERSION, KIND.required(), NAME, NAMESPACE, LABEL_SELECTORS, FIELD_SELECTORS, HIDDEN_FIELDS];

pub(super) struct K8sInfo;

impl Query for K8sInfo {
    const SPEC: &'static Spec = &Spec {
        names: &[
            "kubernetes.core.k8s_info",
            "kubernetes.core.k8s_facts",
            "community.kubernetes.k8s_info",
            "community.kubernetes.k8s_facts",
        ],
        summary: "Read Kubernetes objects",
        params: &[OPTIONS, WAIT_OPTIONS, AUTH_OPTIONS],
        returns: &[("resources", "The objects."), ("api_found", "Whether the cluster has that kind.")],
        groups: ACTION_GROUPS,
        ..Spec::BASE
    };
    type Target = Cluster;

    async fn observe(args: &Args, context: &Context, cluster: &ClusterReader) -> Result<Outcome> {
        let api_version = args.required_text("api_version");
        let kind = args.required_text("kind");
        let mut result = map! { "changed" => false, "api_found" => true, "resources" => Vec::<Value>::new() };
        let Some(resource) = cluster.find_resource(api_version, kind).await? else {
            result.overlay(
                &map! { "api_found" => false, "msg" => format!("the cluster has no kind `{kind}` in `{api_version}`") },
            );
            return Ok(result.into());
        };
        let selection = ObjectSelection {
            resource,
            namespace: args.non_empty_text("namespace").map(str::to_owned),
            name: args.non_empty_text("name").map(str::to_owned),
            labels: label_selector(args)?,
            fields: args.texts("field_selectors"),
        };
        if let Some(address) = selection.address().filter(ObjectAddress::lacks_namespace) {
            context.warn(format!("nothing is found: {}", missing_namespace(&address)));
            return Ok(result.into());
        }
        // Changes that check mode only simulated will never happen, so there is no point in waiting for them.
        let should_wait = args.flag("wait") && !cluster.has_simulated_changes();
        let found = if should_wait {
            cluster.wait_for_selection(&selection, &wait_goal(args), &wait_deadline(args)).await?
        } else {
            cluster.select(&selection).await?
        };
        if should_wait && found.is_empty() {
            context.warn(format!("the wait ended with no {selection}"));
        }
        let hidden = HiddenFields::from_args(args);
        result.insert("resources", found.into_iter().map(|object| hidden.to_result(object)).collect::<Value>());
        Ok(result.into())
    }
}
