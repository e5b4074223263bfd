//! In check mode, lets later pushes see the objects that Helm would write and delete.

use crate::cluster::{ClusterReader, Json, ObjectAddress, fold_string_data};
use crate::modules::k8s::app::is_in_app;
use crate::modules::k8s::helm::{Release, find_address, has_object, is_kept, locate_objects};
use crate::value::Result;

/// Records the `new` manifests of a release in `namespace`, and the deletion of the `old` ones that have left it
/// and are not `kept`.
pub(super) async fn record_manifests(
    cluster: &ClusterReader,
    namespace: &str,
    old: Vec<Json>,
    new: &[Json],
    kept: &[(ObjectAddress, Json)],
) -> Result<()> {
    let mut leaving = locate_objects(cluster, old, namespace).await?;
    // A namespace or a CRD that is recorded as new has nothing in it, and a CRD gives other objects their address.
    let is_container =
        |object: &&Json| ["Namespace", "CustomResourceDefinition"].iter().any(|kind| object["kind"] == *kind);
    let (containers, others): (Vec<_>, Vec<_>) = new.iter().partition(is_container);
    for manifest in containers.into_iter().chain(others) {
        let Some(address) = find_address(cluster, manifest, namespace).await? else { continue };
        let earlier = leaving.iter().position(|(other, _)| other.is_same_object(&address));
        if earlier.is_none_or(|index| leaving.swap_remove(index).1 != *manifest) {
            record(cluster, &address, Some(manifest)).await;
        }
    }
    for (address, _) in leaving.iter().filter(|(address, manifest)| !is_kept(manifest) && !has_object(kept, address)) {
        record(cluster, address, None).await;
    }
    Ok(())
}

pub(super) async fn record_removal(
    cluster: &ClusterReader,
    (listed, release): &Release,
    kept: &[(ObjectAddress, Json)],
) -> Result<()> {
    cluster.record_simulated(&listed.storage_address(), None, None);
    record_manifests(cluster, &listed.namespace, release.objects()?, &[], kept).await
}

/// An object that the user may not read is left out, since no later push can read it either.
async fn record(cluster: &ClusterReader, address: &ObjectAddress, manifest: Option<&Json>) {
    let Ok(live) = cluster.get(address).await else { return };
    // The app may be about to give the object up, and a saved plan binds what it finds, whichever push comes first.
    if live.as_ref().is_some_and(is_in_app) {
        return;
    }
    let after = manifest.cloned().map(|mut manifest| {
        if address.resource.is_secret() {
            fold_string_data(&mut manifest);
        }
        manifest["metadata"]["namespace"] = address.namespace.clone().into();
        let mut after = live.clone().unwrap_or_default();
        json_patch::merge(&mut after, &manifest);
        after
    });
    cluster.record_simulated(address, live.as_ref(), after);
}
