//! A Kustomization's `healthChecks`, which may name objects that it does not apply itself.

use futures::future::try_join_all;
use serde_json::json;

use super::environment::FluxEnvironment;
use super::object::{FluxObject, ObjectId};
use crate::cluster::{AwaitedObject, ClusterReader, Json, ObjectAddress, items, text};
use crate::contract::Args;
use crate::controller::Deadline;
use crate::modules::k8s::app::HealthChecks;
use crate::modules::k8s::gitops::fields::reject_unknown_fields;
use crate::modules::k8s::options::wait_deadline;
use crate::value::{Error, Result};

pub(super) struct HealthCheck {
    api_version: String,
    pub id: ObjectId,
}

/// As in Flux, `wait` takes their place.
pub(super) fn health_checks(object: &FluxObject) -> Result<Vec<HealthCheck>> {
    let check = |entry: &Json| {
        reject_unknown_fields(entry, "spec.healthChecks", &["apiVersion", "kind", "name", "namespace"])?;
        let id = object.reference(entry, "spec.healthChecks", "")?;
        Ok(HealthCheck { api_version: entry["apiVersion"].as_str().unwrap_or("apps/v1").into(), id })
    };
    items(&object.spec()["healthChecks"]).iter().filter(|_| object.spec()["wait"] != true).map(check).collect()
}

impl HealthCheck {
    /// Whether it names one of Flux's objects, which are not in the cluster.
    pub(super) fn is_of_flux(&self) -> bool {
        [".toolkit.fluxcd.io/", "fluxcd.controlplane.io/"].iter().any(|group| self.api_version.contains(group))
    }

    async fn find(&self, cluster: &ClusterReader) -> Result<Option<(ObjectAddress, Json)>> {
        let Some(resource) = cluster.find_resource(&self.api_version, &self.id.kind).await? else { return Ok(None) };
        let namespace = resource.namespaced.then_some(&self.id.namespace);
        let address =
            ObjectAddress::of(&resource, &json!({"metadata": {"name": self.id.name, "namespace": namespace}}));
        Ok(cluster.get(&address).await?.map(|object| (address, object)))
    }

    async fn wait_until_it_exists(
        &self,
        cluster: &ClusterReader,
        deadline: &Deadline,
    ) -> Result<(ObjectAddress, Json)> {
        loop {
            if let Some(found) = self.find(cluster).await? {
                return Ok(found);
            } else if !deadline.pause_for_retry().await {
                let seconds = deadline.timeout.as_secs();
                return Err(Error::new(format!("timed out after {seconds} s waiting for the {} to exist", self.id)));
            }
        }
    }
}

/// Waits until the objects exist and are healthy. `options` are those of the Kustomization's app.
pub(super) async fn wait_for_checks(
    environment: &FluxEnvironment<'_>,
    options: &Args,
    checks: &[HealthCheck],
) -> Result<()> {
    let (cluster, context, deadline) = (&environment.cluster, environment.context, wait_deadline(options));
    let rules = HealthChecks::load(options, context)?;
    context.report_activity(|| format!("waiting for the health checks of `{}`", options.required_text("name")));
    let waiting = async {
        let found = try_join_all(checks.iter().map(|check| check.wait_until_it_exists(cluster, &deadline))).await?;
        let awaited = found.into_iter().map(|(address, object)| {
            let rule = rules.rule_for(&address.resource).cloned();
            AwaitedObject { rule, ..(address, object).into() }
        });
        let print_pause = |address: &ObjectAddress, problem: &str| context.warn(format!("{address}: {problem}"));
        cluster.wait_for_health(&mut awaited.collect::<Vec<_>>(), &deadline, &print_pause).await
    };
    context.run.gate.shutdown().cancellable(Box::pin(waiting)).await
}

/// Whether the check names a part of Flux's installation, which is not pushed.
pub(super) fn is_among(check: &HealthCheck, object: &Json) -> bool {
    object["kind"] == *check.id.kind && text(&object["metadata"]["name"]) == check.id.name
}
