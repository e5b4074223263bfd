//! Detects edits that were made to a release's objects outside Helm.

use futures::{FutureExt, StreamExt, TryStreamExt};

use crate::cluster::helm::ReleaseDetails;
use crate::cluster::{
    ClusterReader, Json, ObjectAddress, ObjectWrite, OtherProtocol, PatchType, WriteAction, is_filled_in_if_empty,
    items, normalize, runs_pods, text,
};
use crate::value::Result;

pub(in crate::modules::k8s) const MAX_CONCURRENT_CHECKS: usize = 8;

/// Finds the objects that an upgrade would repair. Each comes as it is now (`None` if it is gone) and as it would be.
pub(super) async fn find_drift(
    cluster: &ClusterReader,
    stored: &ReleaseDetails,
    namespace: &str,
    types: &[PatchType],
) -> Result<Vec<(Option<Json>, Json)>> {
    let checks = stored.objects()?.into_iter().map(|object| object_drift(cluster, object, namespace, types));
    let found: Vec<_> = futures::stream::iter(checks).buffered(MAX_CONCURRENT_CHECKS).collect().await;
    Ok(found.into_iter().flatten().collect())
}

/// Returns `None` if the object has not drifted. It also does if the object cannot be read or cannot be patched with
/// `types`, because then Helm could not repair it either.
async fn object_drift(
    cluster: &ClusterReader,
    object: Json,
    namespace: &str,
    types: &[PatchType],
) -> Option<(Option<Json>, Json)> {
    let address = find_address(cluster, &object, namespace).await.ok()??;
    let Some(live) = cluster.get(&address).await.ok()? else {
        // A finished Job may have been cleaned up, which is no reason to run it again.
        return (object["kind"] != "Job").then_some((None, object));
    };
    let write = repair_write(&address, &object, &live, types)?;
    if write.is_noop(&live) {
        return None;
    }
    let repaired = cluster.dry_run(&write, Some(&live)).await.ok()?;
    let version = |object: &Json| object["metadata"]["resourceVersion"].clone();
    let has_concurrent_write = version(&repaired) != version(&live);
    let live = normalize(&address.resource, &live);
    let repaired = normalize(&address.resource, &repaired);
    (live != repaired && !has_concurrent_write).then_some((Some(live), repaired))
}

/// The patch that gives an object the values of its manifest. Charts leave fields empty for controllers to fill in, so
/// such a field counts only if it was set with kubectl. In a Secret, a hook may have done that.
pub(super) fn repair_write(
    address: &ObjectAddress,
    manifest: &Json,
    live: &Json,
    types: &[PatchType],
) -> Option<ObjectWrite> {
    let is_edited = |path: &[&str]| {
        let owns =
            |entry: &Json| !path.iter().fold(&entry["fieldsV1"], |owned, key| &owned[format!("f:{key}")]).is_null();
        let mut entries = items(&live["metadata"]["managedFields"]).iter();
        !address.resource.is_secret()
            && entries.any(|entry| text(&entry["manager"]).starts_with("kubectl") && owns(entry))
    };
    restoring_write(address, manifest, live, types, &is_edited)
}

/// Like [`repair_write`], but as in Flux an empty field counts whoever has set it.
pub(in crate::modules::k8s) fn correction_write(
    address: &ObjectAddress,
    manifest: &Json,
    live: &Json,
) -> Option<ObjectWrite> {
    restoring_write(address, manifest, live, &[PatchType::Strategic, PatchType::Merge], &|_| true)
}

/// `counts` is asked about the path of each empty field that has a value in `live`, unless the cluster fills that in.
fn restoring_write(
    address: &ObjectAddress,
    manifest: &Json,
    live: &Json,
    types: &[PatchType],
    counts: &dyn Fn(&[&str]) -> bool,
) -> Option<ObjectWrite> {
    let mut patch = without_empty_fields(manifest)?;
    let is_drift = |path: &[&str]| {
        let is_filled_in = match path {
            ["status", ..] => true,
            ["rules"] => !live["aggregationRule"].is_null(),
            [.., parent, name] => address.resource.is_built_in() && is_filled_in_if_empty(parent, name),
            _ => false,
        };
        !is_filled_in && counts(path)
    };
    if let Some(emptied) = filled_fields(manifest, live, &[], &is_drift) {
        json_patch::merge(&mut patch, &emptied);
    }
    if let Some(Json::Object(labels)) = patch.pointer_mut("/metadata/labels") {
        // Helm sets this label, whatever the chart says.
        labels.shift_remove("app.kubernetes.io/managed-by");
    }
    let action =
        WriteAction::patch_keeping_ports_apart(&address.resource, types.to_vec(), patch, live, OtherProtocol::Replaces);
    Some(ObjectWrite::new(address, action))
}

/// The empty texts and lists of `manifest` that have a value in `live`, and whose path `is_wanted`.
fn filled_fields(manifest: &Json, live: &Json, path: &[&str], is_wanted: &dyn Fn(&[&str]) -> bool) -> Option<Json> {
    let Json::Object(fields) = manifest else {
        let is_empty = manifest == "" || manifest.as_array().is_some_and(Vec::is_empty);
        return (is_empty && !live.is_null() && live != manifest && is_wanted(path)).then(|| manifest.clone());
    };
    let filled = fields.iter().filter_map(|(key, inner)| {
        Some((key.clone(), filled_fields(inner, &live[key], &[path, &[key.as_str()]].concat(), is_wanted)?))
    });
    Some(filled.collect::<serde_json::Map<_, _>>()).filter(|filled| !filled.is_empty()).map(Json::from)
}

/// The address of an object of a release in `namespace`, or `None` if the cluster does not have its kind.
pub(in crate::modules::k8s) async fn find_address(
    cluster: &ClusterReader,
    object: &Json,
    namespace: &str,
) -> Result<Option<ObjectAddress>> {
    let resource = cluster.find_resource(text(&object["apiVersion"]), text(&object["kind"])).await?;
    Ok(resource.map(|resource| {
        let mut address = ObjectAddress::of(&resource, object);
        if address.lacks_namespace() {
            address.namespace = Some(namespace.into());
        }
        address
    }))
}

/// Pairs each manifest of a release with its address. Those of kinds that the cluster does not have are left out.
pub(in crate::modules::k8s) async fn locate_objects(
    cluster: &ClusterReader,
    manifests: Vec<Json>,
    namespace: &str,
) -> Result<Vec<(ObjectAddress, Json)>> {
    let mut located = Vec::new();
    for manifest in manifests {
        located.extend(find_address(cluster, &manifest, namespace).await?.map(|address| (address, manifest)));
    }
    Ok(located)
}

/// Replaces each manifest with its live object, and leaves out those that have none.
pub(in crate::modules::k8s) async fn read_objects(
    cluster: &ClusterReader,
    located: Vec<(ObjectAddress, Json)>,
) -> Result<Vec<(ObjectAddress, Json)>> {
    let reads: Vec<_> = located.iter().map(|(address, _)| cluster.get(address).boxed()).collect();
    let found: Vec<_> = futures::stream::iter(reads).buffered(MAX_CONCURRENT_CHECKS).try_collect().await?;
    Ok(located.into_iter().zip(found).filter_map(|((address, _), live)| Some((address, live?))).collect())
}

/// The live workloads of a release.
pub(super) async fn read_workloads(
    cluster: &ClusterReader,
    release: &ReleaseDetails,
    namespace: &str,
) -> Result<Vec<(ObjectAddress, Json)>> {
    let manifests = release.objects()?.into_iter().filter(runs_pods).collect();
    read_objects(cluster, locate_objects(cluster, manifests, namespace).await?).await
}

/// Removes the empty fields, which charts leave for controllers to fill in. List items keep theirs, because some lists
/// are replaced as a whole.
pub(super) fn without_empty_fields(json: &Json) -> Option<Json> {
    match json {
        Json::Object(fields) => {
            let kept = fields.iter().filter_map(|(key, value)| Some((key.clone(), without_empty_fields(value)?)));
            Some(kept.collect::<serde_json::Map<_, _>>()).filter(|kept| !kept.is_empty()).map(Json::from)
        }
        Json::Array(items) if !items.is_empty() => Some(items.iter().map(without_empty_client_config).collect()),
        Json::Null | Json::Array(_) => None,
        other => (other != "").then(|| other.clone()),
    }
}

/// Removes the empty fields of a webhook's `clientConfig`, because its certificate is injected later.
fn without_empty_client_config(item: &Json) -> Json {
    let mut item = item.clone();
    if let Some(Json::Object(client)) = item.get_mut("clientConfig") {
        client.retain(|_, value| without_empty_fields(value).is_some());
    }
    item
}
