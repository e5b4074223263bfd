//! The `k8s` lookup: reads objects from within a template.

use std::convert::identity;
use std::sync::Arc;

use serde_json::json;
use tokio::runtime::Handle;

use super::auth::{AUTH_OPTIONS, auth_settings_in_scope};
use super::options::{API_VERSION, KIND, NAMESPACE};
use super::target::ClientPool;
use crate::cluster::{ClusterReader, Json, LabelSelector, ObjectAddress, ObjectSelection, with_secret_marks};
use crate::contract::{Args, Param, ParamKind, Rule, Spec};
use crate::modules::k8s::fleet;
use crate::template::{Lookup, PluginCall, Scope};
use crate::template::{Read, Variable};
use crate::value::{Error, Result, Value};

pub(crate) const LOOKUP: Lookup = Lookup::new(SPEC.names, &["**"], run);

const OPTIONS: &[Param] = &[
    Param::new("cluster_info", ParamKind::Choice(&["version", "api_groups"]), "Read this instead of objects."),
    API_VERSION,
    KIND,
    NAMESPACE,
    Param::new("resource_name", ParamKind::Text, "The object's name."),
    Param::new("label_selector", ParamKind::Text, "Without a name, only objects with these labels."),
    Param::new("field_selector", ParamKind::Text, "Without a name, only objects with these fields."),
    Param::new("resource_definition", ParamKind::Map, "A manifest that names the object."),
    Param::new("src", ParamKind::Text, "A file with such a manifest."),
];

const SPEC: &Spec = &Spec {
    names: &["kubernetes.core.k8s", "community.kubernetes.k8s"],
    params: &[OPTIONS, AUTH_OPTIONS],
    rules: &[Rule::AtMostOne(&["resource_definition", "src"])],
    ..Spec::BASE
};

fn run(call: &PluginCall) -> Result<Vec<Value>> {
    let mut given = call.named.clone();
    let controller = call.scope.controller().clone();
    // Ansible silently ignores unknown options, so working playbooks may have them.
    for name in call.named.keys().filter(|name| SPEC.param(&name.to_string()).is_none()) {
        controller.warn(format!("the `k8s` lookup has no option `{name}`, and goes on without it"), None);
        given.shift_remove(name);
    }
    let args = Args::new(SPEC, &given)?;
    let mut environment = controller.environment.clone();
    let host_environment = fleet::context_environment(call.scope)?.unwrap_or_default();
    environment.extend(host_environment.iter().map(|(name, value)| (name.to_string(), value.to_string())));
    let access = auth_settings_in_scope(&args, call.scope, environment)?.resolve(&controller)?;
    call.scope.reads().record(Read::Cluster);
    let is_check_mode =
        matches!(call.scope.variables().get("ansible_check_mode"), Some(Variable::Value(flag)) if flag.is_truthy());
    let reader = if is_check_mode { ClusterReader::for_check_mode } else { ClusterReader::live };
    let cluster = reader(&ClientPool.get(access), Arc::new(move |message| controller.warn(message, None)));
    let runtime = Handle::try_current().map_err(|_| Error::new("a cluster can only be read while a play runs"))?;
    let found = tokio::task::block_in_place(|| runtime.block_on(read(&args, call.scope, &cluster)))?;
    Ok(found.into_iter().map(|object| with_secret_marks(object, identity)).collect())
}

async fn read(args: &Args, scope: &Scope, cluster: &ClusterReader) -> Result<Vec<Json>> {
    match args.text("cluster_info") {
        Some("version") => return Ok(vec![json!({"kubernetes": cluster.server_version().await?})]),
        Some(_) => return Ok(vec![cluster.api_groups().await?.iter().map(|group| group["name"].clone()).collect()]),
        None => {}
    }
    let manifest = match args.non_empty_text("src") {
        Some(src) => scope.controller().load(&scope.find_file_or_pending("files", src)?)?,
        None => args.get("resource_definition").cloned().unwrap_or_default(),
    };
    let given = |path: &[&str], option| manifest.get_path(path).and_then(Value::as_str).or(args.non_empty_text(option));
    let kind = given(&["kind"], "kind").ok_or_else(|| Error::new("the argument `kind` is missing"))?;
    let mut selection = ObjectSelection {
        resource: cluster.resource(given(&["apiVersion"], "api_version").unwrap_or("v1"), kind).await?,
        namespace: given(&["metadata", "namespace"], "namespace").map(str::to_owned),
        name: given(&["metadata", "name"], "resource_name").map(str::to_owned),
        ..ObjectSelection::default()
    };
    if selection.name.is_none() {
        selection.labels = LabelSelector::parse(&args.texts("label_selector"))?;
        selection.fields = args.texts("field_selector");
    }
    if let Some(address) = selection.address().filter(ObjectAddress::lacks_namespace) {
        scope.controller().warn(format!("the `k8s` lookup finds nothing: {address} has no `namespace`"), None);
        return Ok(Vec::new());
    }
    cluster.select(&selection).await
}
