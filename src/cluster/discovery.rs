//! API discovery: which kinds a cluster serves.
//!
//! An API version is fetched when it is first needed, and again whenever a kind is not found in the cached copy.

use std::collections::HashMap;

use futures::future::join_all;
use http::StatusCode;
use itertools::Itertools;
use tokio::sync::Mutex;

use super::address::api_path;
use super::transport::{ApiRequest, ApiTransport};
use super::{ApiResource, Json, items, text};
use crate::value::{Error, Result};

#[derive(Default)]
pub(super) struct Discovery(Mutex<DiscoveryCache>);

#[derive(Default)]
struct DiscoveryCache {
    by_version: HashMap<String, Vec<ServedResource>>,
    /// Maps a version without a group, and a kind, to the full API version in which the kind was found.
    resolved_versions: HashMap<(String, String), String>,
}

struct ServedResource {
    resource: ApiResource,
    /// Plural, singular and short names.
    aliases: Vec<String>,
}

impl Discovery {
    /// Finds the resource that has `kind` as one of its names. A version without a group, such as `v1`, means the core
    /// group, or else whichever group has the kind in that version.
    pub(super) async fn find(
        &self,
        transport: &ApiTransport,
        api_version: &str,
        kind: &str,
    ) -> Result<Option<ApiResource>> {
        let mut cache = self.0.lock().await;
        let key = (api_version.to_owned(), kind.to_owned());
        if let Some(found) = cache.find(cache.resolved_versions.get(&key).map_or(api_version, String::as_str), kind) {
            return Ok(Some(found));
        }
        cache.by_version.insert(api_version.into(), fetch_served_resources(transport, api_version).await?);
        if let Some(found) = cache.find(api_version, kind) {
            return Ok(Some(found));
        }
        // This request is made even when the group is given, because it proves that a 404 came from a cluster.
        let groups = transport.send(&ApiRequest::get("/apis".into())).await?.json()?;
        if groups["kind"] != "APIGroupList" {
            return Err(Error::new("the answer is not from a Kubernetes API"));
        }
        let versions = items(&groups["groups"]).iter().flat_map(|group| items(&group["versions"]));
        let candidates =
            versions.filter(|version| version["version"] == api_version).map(|version| text(&version["groupVersion"]));
        let responses = join_all(
            candidates.map(|version| async move { (version, fetch_served_resources(transport, version).await) }),
        );
        let mut found = Vec::new();
        let mut failure = None;
        for (version, response) in responses.await {
            match response {
                Ok(served) => {
                    cache.by_version.insert(version.into(), served);
                    found.extend(cache.find(version, kind));
                }
                Err(error) => failure = Some(error.context(format!("the API `{version}`, which may have it, fails"))),
            }
        }
        match found.as_slice() {
            [] => failure.map_or(Ok(None), Err),
            [only] => {
                cache.resolved_versions.insert(key, only.api_version.clone());
                Ok(found.pop())
            }
            several => {
                let versions = several.iter().map(|resource| format!("`{}`", resource.api_version)).join(" and ");
                Err(Error::new(format!("it is in {versions}")).hint("give the group too in `apiVersion`"))
            }
        }
    }

    /// The error for a kind that [`Discovery::find`] did not find.
    pub(super) async fn unknown_kind_error(&self, api_version: &str, kind: &str) -> Error {
        let cache = self.0.lock().await;
        let error = Error::new(format!("the cluster has no kind `{kind}` in `{api_version}`"));
        match cache.by_version.get(api_version).filter(|served| !served.is_empty()) {
            Some(served) => error.suggest(kind, served.iter().map(|served| &served.resource.kind)),
            None => {
                error.hint(format!("it does not serve `{api_version}`: the API may be removed, or its CRD missing"))
            }
        }
    }

    /// Updates the cache after a CustomResourceDefinition was written, or deleted (`None`). The server's own discovery
    /// data lags behind such a change.
    pub(super) async fn record_crd_change(&self, name: &str, definition: Option<&Json>) {
        let mut cache = self.0.lock().await;
        let is_other =
            |served: &ServedResource| name.split_once('.') != Some((&served.resource.plural, served.resource.group()));
        cache.by_version.values_mut().for_each(|served| served.retain(is_other));
        for resource in definition.into_iter().flat_map(ApiResource::from_crd) {
            let served = cache.by_version.entry(resource.api_version.clone()).or_default();
            served.push(ServedResource { resource, aliases: Vec::new() });
        }
    }
}

impl DiscoveryCache {
    fn find(&self, api_version: &str, kind: &str) -> Option<ApiResource> {
        let served = self.by_version.get(api_version)?;
        let by_other_name = || served.iter().find(|entry| entry.aliases.iter().any(|name| name == kind));
        served
            .iter()
            .find(|entry| entry.resource.kind == kind)
            .or_else(by_other_name)
            .map(|entry| entry.resource.clone())
    }
}

async fn fetch_served_resources(transport: &ApiTransport, api_version: &str) -> Result<Vec<ServedResource>> {
    let reply = transport.send(&ApiRequest::get(api_path(api_version))).await?;
    if reply.status == StatusCode::NOT_FOUND {
        return Ok(Vec::new());
    }
    let list = reply.json()?;
    let entries = items(&list["resources"]);
    let describe = |entry: &Json| {
        let (kind, plural) = (text(&entry["kind"]), text(&entry["name"]));
        let has = |part: &str| entries.iter().any(|other| text(&other["name"]).split_once('/') == Some((plural, part)));
        let resource = ApiResource {
            api_version: api_version.into(),
            kind: kind.into(),
            plural: plural.into(),
            namespaced: entry["namespaced"] == true,
            write_only: !items(&entry["verbs"]).iter().any(|verb| verb == "get"),
            scalable: has("scale"),
            has_status: has("status"),
        };
        let short_names = items(&entry["shortNames"]).iter().map(|name| text(name).to_owned());
        ServedResource { resource, aliases: short_names.chain([plural.into(), kind.to_lowercase()]).collect() }
    };
    Ok(entries.iter().filter(|entry| !text(&entry["name"]).contains('/')).map(describe).collect())
}
