//! Compares the objects of a Helm release with their manifests, and finds their health.

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use json_patch::jsonptr::PointerBuf;

use crate::cluster::{
    ApiResource, ClusterReader, Json, ObjectAddress, PatchType, fold_string_data, is_access_error, normalize, text,
};
use crate::modules::k8s::app::HealthChecks;
use crate::modules::k8s::findings::{Findings, ObjectHealth, object_health_by};
use crate::modules::k8s::helm::drift::{MAX_CONCURRENT_CHECKS, find_address, repair_write};
use crate::value::Result;

/// What a manifest is to the release.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::modules::k8s) enum Expectation {
    /// The release has it, so an object that differs has drifted.
    Stored,
    /// The release has it, and it is known whether it has drifted.
    Compared { has_drifted: bool },
    /// The task would add or change it.
    Changed,
    /// The task would delete it.
    Deleted,
}

/// A manifest, with its object in the cluster.
pub(super) struct ReleaseObject {
    pub address: ObjectAddress,
    pub manifest: Json,
    pub live: Option<(Json, ObjectHealth)>,
}

/// Reads the object of each manifest. One that the user may not read is absent, and `cluster` knows it as denied.
pub(super) async fn read_release_objects(
    cluster: &ClusterReader,
    namespace: &str,
    manifests: Vec<Json>,
    rules: &HealthChecks,
) -> Result<Vec<ReleaseObject>> {
    cluster.tolerate_denials();
    let read = async |manifest: Json| {
        let Some(address) = find_address(cluster, &manifest, namespace).await? else {
            let resource = ApiResource { kind: text(&manifest["kind"]).into(), ..ApiResource::default() };
            return Ok(ReleaseObject { address: ObjectAddress::of(&resource, &manifest), manifest, live: None });
        };
        let mut live = None;
        if let Some(object) = cluster.get(&address).await? {
            let rule = rules.rule_for(&address.resource).map(|rule| &**rule);
            let health = object_health_by(rule, cluster, &address, &object, true).await;
            live = Some((object, health));
        }
        Ok(ReleaseObject { address, manifest, live })
    };
    let reads: Vec<_> = manifests.into_iter().map(|manifest| read(manifest).boxed()).collect();
    stream::iter(reads).buffered(MAX_CONCURRENT_CHECKS).try_collect().await
}

pub(in crate::modules::k8s) async fn inspect_objects(
    cluster: &ClusterReader,
    namespace: &str,
    expected: Vec<(Json, Expectation)>,
    rules: &HealthChecks,
    findings: &mut Findings,
) -> Result<()> {
    let (manifests, expectations): (Vec<_>, Vec<_>) = expected.into_iter().unzip();
    let objects = read_release_objects(cluster, namespace, manifests, rules).await?;
    let checks = objects.iter().zip(&expectations).map(|(object, expectation)| {
        async move {
            match *expectation {
                Expectation::Stored => object.differs(cluster, &[]).await,
                Expectation::Compared { has_drifted } => Ok(has_drifted),
                Expectation::Changed | Expectation::Deleted => Ok(false),
            }
        }
        .boxed()
    });
    let checks: Vec<_> = checks.collect();
    let drift: Result<Vec<_>> = stream::iter(checks).buffered(MAX_CONCURRENT_CHECKS).try_collect().await;
    for (ReleaseObject { address, live, .. }, expectation, has_drifted) in
        itertools::izip!(objects, expectations, drift?)
    {
        match (live, expectation) {
            (None, _) if cluster.is_denied(&address) => findings.add_unreadable(&address),
            (None, Expectation::Deleted) => {}
            // A finished Job may have been cleaned up.
            (None, Expectation::Stored | Expectation::Compared { .. }) if address.resource.is("batch", "Job") => {}
            (None, _) => findings.add_missing(&address),
            (Some((_, (health, _))), Expectation::Deleted) => {
                findings.add_leftover(&address, "is to be deleted", health);
            }
            (Some((_, health)), Expectation::Changed) => {
                findings.add_present(&address, Some("differs from the source"), health);
            }
            (Some((_, health)), Expectation::Stored | Expectation::Compared { .. }) => {
                findings.add_present(&address, has_drifted.then_some("has drifted"), health);
            }
        }
    }
    Ok(())
}

impl ReleaseObject {
    /// Whether the object exists, and has another value than the manifest in a field that is not `ignored`.
    pub(super) async fn differs(&self, cluster: &ClusterReader, ignored: &[PointerBuf]) -> Result<bool> {
        let Some((live, _)) = &self.live else { return Ok(false) };
        let (resource, mut manifest) = (&self.address.resource, self.manifest.clone());
        for pointer in ignored {
            if let Some(field) = manifest.pointer_mut(pointer.as_str()) {
                *field = live.pointer(pointer.as_str()).cloned().unwrap_or_default();
            }
        }
        if resource.is_secret() {
            fold_string_data(&mut manifest);
        }
        let write = repair_write(&self.address, &manifest, live, &[PatchType::Strategic, PatchType::Merge]);
        let Some(write) = write.filter(|write| !write.is_noop(live)) else { return Ok(false) };
        let version = &live["metadata"]["resourceVersion"];
        let repaired = match cluster.dry_run(&write, Some(live)).await {
            Ok(repaired) if repaired["metadata"]["resourceVersion"] == *version => Some(repaired),
            Err(failure) if is_access_error(&failure) => return Err(failure),
            // The server refuses the repair, as for an immutable field, or it answers for a newer object.
            _ => write.presume(live),
        };
        Ok(repaired.is_none_or(|repaired| normalize(resource, &repaired) != normalize(resource, live)))
    }
}
