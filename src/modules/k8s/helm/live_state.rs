//! Reads, for a saved plan, what a change to a release would overwrite or delete in the cluster.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::drift::{MAX_CONCURRENT_CHECKS, find_address, without_empty_fields};
use super::summary::is_kept;
use super::target::HelmReader;
use crate::cluster::{ClusterReader, Json, ObjectAddress, fold_string_data, items};
use crate::contract::{Args, TaskBinding};
use crate::modules::k8s::description::without_controlled_fields;
use crate::value::Result;

/// One object of a release, in its stored revision and in the next one.
struct ReleaseObject {
    address: ObjectAddress,
    manifests: Vec<Json>,
    /// Whether Helm deletes or replaces the object, so that the fields of others go too.
    is_lost: bool,
}

/// The state of each object that exists, and is in the `old` or the `new` manifest.
pub(super) async fn describe_live_objects(
    args: &Args,
    binding: &TaskBinding,
    helm: &HelmReader,
    cluster: &ClusterReader,
    [old, new]: [Vec<Json>; 2],
) -> Result<Json> {
    let mut objects = BTreeMap::new();
    let old = old.into_iter().map(|manifest| (!is_kept(&manifest), manifest));
    let manifests: Vec<_> = old.chain(new.into_iter().map(|manifest| (args.flag("force"), manifest))).collect();
    for (is_lost, mut manifest) in manifests {
        // A Job can hardly be edited, and it may be cleaned up at any time once it has finished.
        let address = find_address(cluster, &manifest, args.required_text("release_namespace")).await?;
        let Some(address) = address.filter(|address| !address.resource.is("batch", "Job")) else { continue };
        if address.resource.is_secret() {
            fold_string_data(&mut manifest);
        }
        // The run will find what an earlier task has made of the object, which Helm cannot see in a plan.
        if helm.is_changed_by_earlier_task(&address) {
            binding.bind_by_inputs();
        }
        let key = format!("{} {address}", address.resource.group());
        let object = objects.entry(key).or_insert(ReleaseObject { address, manifests: Vec::new(), is_lost });
        object.is_lost = is_lost;
        object.manifests.extend(without_empty_fields(&manifest));
    }
    let reads: Vec<_> = objects.into_iter().map(|(key, object)| describe_object(cluster, key, object)).collect();
    let states: Vec<_> = stream::iter(reads).buffered(MAX_CONCURRENT_CHECKS).try_collect().await?;
    Ok(states.into_iter().flatten().collect())
}

async fn describe_object(
    cluster: &ClusterReader,
    key: String,
    object: ReleaseObject,
) -> Result<Option<(String, Json)>> {
    let Some(mut live) = cluster.get(&object.address).await? else { return Ok(None) };
    let resource = &object.address.resource;
    if resource.has_status {
        live["status"] = Json::Null;
    }
    let declared = declared_part(&live, &object.manifests.iter().collect::<Vec<_>>(), resource.is_built_in());
    // Controllers add labels, annotations and finalizers of their own.
    live["metadata"] = Json::Null;
    Ok(Some((key, json!([declared, object.is_lost.then(|| without_controlled_fields(resource, &live))]))))
}

/// The fields of `live` that one of the `manifests` sets. Without `merges_lists`, a list is overwritten as a whole.
fn declared_part(live: &Json, manifests: &[&Json], merges_lists: bool) -> Json {
    let part = |live, inner: Vec<&Json>| (!inner.is_empty()).then(|| declared_part(live, &inner, merges_lists));
    match live {
        Json::Object(fields) => {
            let declared = |key| manifests.iter().filter_map(|manifest| manifest.get(key)).collect();
            fields.iter().filter_map(|(key, value)| Some((key, part(value, declared(key))?))).collect()
        }
        Json::Array(list) if merges_lists => {
            let declared = |name: &Json| {
                let all = manifests.iter().flat_map(|manifest| items(manifest));
                all.filter(|item| name.is_string() && item["name"] == *name).collect()
            };
            list.iter().map(|item| part(item, declared(&item["name"])).unwrap_or_else(|| item.clone())).collect()
        }
        other => other.clone(),
    }
}
