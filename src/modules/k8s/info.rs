//! `k8s_info`: reads objects.

use super::hidden::Hidden;
use super::login::LOGIN;
use super::manage::homeless;
use super::options::{
    API_VERSION, FIELD_SELECTORS, GROUPS, HIDDEN_FIELDS, KIND, LABEL_SELECTORS, NAME, NAMESPACE, WAIT, filled, goal,
    labels, patience,
};
use super::target::Cluster;
use crate::cluster::{ClusterReader, ObjectAddress, ObjectSelection};
use crate::contract::{Args, Context, Outcome, Param, Query, Spec};
use crate::map;
use crate::value::{Result, Value};

const OPTIONS: &[Param] =
    &[API_VERSION, KIND.required(), NAME, NAMESPACE, LABEL_SELECTORS, FIELD_SELECTORS, HIDDEN_FIELDS];

pub(super) struct Info;

impl Query for Info {
    const SPEC: &'static Spec = &Spec {
        names: &[
            "kubernetes.core.k8s_info",
            "kubernetes.core.k8s_facts",
            "community.kubernetes.k8s_info",
            "community.kubernetes.k8s_facts",
        ],
        summary: "Read Kubernetes objects",
        params: &[OPTIONS, WAIT, LOGIN],
        returns: &[("resources", "The objects."), ("api_found", "Whether the cluster has that kind.")],
        groups: GROUPS,
        ..Spec::BASE
    };
    type Target = Cluster;

    async fn observe(args: &Args, context: &Context, cluster: &ClusterReader) -> Result<Outcome> {
        let (api_version, kind) = (args.required_text("api_version"), args.required_text("kind"));
        let mut result = map! { "changed" => false, "api_found" => true, "resources" => Vec::<Value>::new() };
        let Some(resource) = cluster.find_resource(api_version, kind).await? else {
            result.overlay(
                &map! { "api_found" => false, "msg" => format!("the cluster has no kind `{kind}` in `{api_version}`") },
            );
            return Ok(result.into());
        };
        let selection = ObjectSelection {
            resource,
            namespace: filled(args, "namespace").map(str::to_owned),
            name: filled(args, "name").map(str::to_owned),
            labels: labels(args)?,
            fields: args.texts("field_selectors"),
        };
        if let Some(address) = selection.address().filter(ObjectAddress::lacks_namespace) {
            context.warn(format!("nothing is found: {}", homeless(&address)));
            return Ok(result.into());
        }
        // What check mode only supposes will never happen.
        let waits = args.flag("wait") && !cluster.has_simulated_changes();
        let found = if waits {
            cluster.wait_for_selection(&selection, &goal(args), &patience(args)).await?
        } else {
            cluster.select(&selection).await?
        };
        if waits && found.is_empty() {
            context.warn(format!("the wait ended with no {selection}"));
        }
        let hidden = Hidden::of(args);
        result.insert("resources", found.into_iter().map(|object| hidden.without(object)).collect::<Value>());
        Ok(result.into())
    }
}
