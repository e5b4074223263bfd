//! Edits that were made to a release's objects behind Helm's back.

use futures::StreamExt;

use crate::cluster::helm::ReleaseDetails;
use crate::cluster::{ClusterReader, Json, ObjectAddress, ObjectWrite, PatchType, WriteAction, normalize, text};
use crate::value::Result;

const AT_ONCE: usize = 8;

/// Each object that an upgrade would put right: as it is, unless it is gone, and as it would be.
pub(super) async fn drift(
    cluster: &ClusterReader,
    stored: &ReleaseDetails,
    namespace: &str,
    types: &[PatchType],
) -> Result<Vec<(Option<Json>, Json)>> {
    let checks = stored.objects()?.into_iter().map(|object| drift_of(cluster, object, namespace, types));
    let found: Vec<_> = futures::stream::iter(checks).buffered(AT_ONCE).collect().await;
    Ok(found.into_iter().flatten().collect())
}

/// What may not be read, or cannot be patched in this way, Helm could not put right either.
async fn drift_of(
    cluster: &ClusterReader,
    object: Json,
    namespace: &str,
    types: &[PatchType],
) -> Option<(Option<Json>, Json)> {
    let resource = cluster.find_resource(text(&object["apiVersion"]), text(&object["kind"])).await.ok()??;
    let mut address = ObjectAddress::of(&resource, &object);
    if address.lacks_namespace() {
        address.namespace = Some(namespace.into());
    }
    let Some(live) = cluster.get(&address).await.ok()? else {
        // A finished Job may be cleared away, and must not run again for that.
        return (object["kind"] != "Job").then_some((None, object));
    };
    let mut patch = declared(&object)?;
    if let Some(Json::Object(labels)) = patch.pointer_mut("/metadata/labels") {
        // Helm sets this one, whatever the chart says.
        labels.shift_remove("app.kubernetes.io/managed-by");
    }
    let write = ObjectWrite::new(&address, WriteAction::Patch { types: types.to_vec(), patch });
    if write.is_noop(&live) {
        return None;
    }
    let repaired = cluster.dry_run(&write, Some(&live)).await.ok()?;
    let version = |object: &Json| object["metadata"]["resourceVersion"].clone();
    let is_overtaken = version(&repaired) != version(&live);
    let (live, repaired) = (normalize(&resource, &live), normalize(&resource, &repaired));
    (live != repaired && !is_overtaken).then_some((Some(live), repaired))
}

/// Without the empty fields, which charts leave for controllers to fill. Lists stay whole, as some are replaced whole.
fn declared(json: &Json) -> Option<Json> {
    match json {
        Json::Object(fields) => {
            let kept = fields.iter().filter_map(|(key, value)| Some((key.clone(), declared(value)?)));
            Some(kept.collect::<serde_json::Map<_, _>>()).filter(|kept| !kept.is_empty()).map(Json::from)
        }
        Json::Array(items) if !items.is_empty() => Some(items.iter().map(without_placeholder).collect()),
        Json::Null | Json::Array(_) => None,
        other => (other != "").then(|| other.clone()),
    }
}

/// A webhook's certificate is put in later.
fn without_placeholder(item: &Json) -> Json {
    let mut item = item.clone();
    if let Some(Json::Object(client)) = item.get_mut("clientConfig") {
        client.retain(|_, value| declared(value).is_some());
    }
    item
}
