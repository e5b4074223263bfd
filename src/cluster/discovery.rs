//! Which kinds a cluster serves. Each API version is asked about when it is first needed, and again on a miss.

use std::collections::HashMap;

use futures::future::join_all;
use http::StatusCode;
use itertools::Itertools;
use tokio::sync::Mutex;

use super::address::api_path;
use super::transport::{Request, Transport};
use super::{Json, Resource, items, text};
use crate::value::{Error, Result};

#[derive(Default)]
pub(super) struct Discovery(Mutex<Known>);

#[derive(Default)]
struct Known {
    by_version: HashMap<String, Vec<Served>>,
    /// The API versions that a bare version and a kind were found in.
    elsewhere: HashMap<(String, String), String>,
}

struct Served {
    resource: Resource,
    /// Plural, singular and short names.
    other_names: Vec<String>,
}

impl Discovery {
    /// The resource that has `kind` as one of its names. A bare version such as `v1` means the core group, or else
    /// whichever group has the kind in that version.
    pub async fn find(&self, transport: &Transport, api_version: &str, kind: &str) -> Result<Option<Resource>> {
        let mut known = self.0.lock().await;
        let asked = (api_version.to_owned(), kind.to_owned());
        if let Some(found) = known.find(known.elsewhere.get(&asked).map_or(api_version, String::as_str), kind) {
            return Ok(Some(found));
        }
        known.by_version.insert(api_version.into(), served(transport, api_version).await?);
        if let Some(found) = known.find(api_version, kind) {
            return Ok(Some(found));
        }
        // Asked even when the group is given: it shows that a 404 came from a cluster.
        let groups = transport.send(&Request::get("/apis".into())).await?.json()?;
        if groups["kind"] != "APIGroupList" {
            return Err(Error::new("the answer is not from a Kubernetes API"));
        }
        let versions = items(&groups["groups"]).iter().flat_map(|group| items(&group["versions"]));
        let candidates = versions.filter(|it| it["version"] == api_version).map(|it| text(&it["groupVersion"]));
        let answers = join_all(candidates.map(|version| async move { (version, served(transport, version).await) }));
        let (mut found, mut failure) = (Vec::new(), None);
        for (version, answer) in answers.await {
            match answer {
                Ok(served) => {
                    known.by_version.insert(version.into(), served);
                    found.extend(known.find(version, kind));
                }
                Err(error) => failure = Some(error.context(format!("the API `{version}`, which may have it, fails"))),
            }
        }
        match found.as_slice() {
            [] => failure.map_or(Ok(None), Err),
            [only] => {
                known.elsewhere.insert(asked, only.api_version.clone());
                Ok(found.pop())
            }
            several => {
                let versions = several.iter().map(|resource| format!("`{}`", resource.api_version)).join(" and ");
                Err(Error::new(format!("it is in {versions}")).hint("give the group too in `apiVersion`"))
            }
        }
    }

    /// The error for a kind that [`Discovery::find`] did not find.
    pub async fn unknown(&self, api_version: &str, kind: &str) -> Error {
        let known = self.0.lock().await;
        let error = Error::new(format!("the cluster has no kind `{kind}` in `{api_version}`"));
        match known.by_version.get(api_version).filter(|served| !served.is_empty()) {
            Some(served) => error.suggest(kind, served.iter().map(|served| &served.resource.kind)),
            None => {
                error.hint(format!("it does not serve `{api_version}`: the API may be removed, or its CRD missing"))
            }
        }
    }

    /// Takes note of a CustomResourceDefinition that was written, or of its deletion. The server's own list lags.
    pub async fn learn(&self, name: &str, definition: Option<&Json>) {
        let mut known = self.0.lock().await;
        let is_other = |it: &Served| name.split_once('.') != Some((&it.resource.plural, it.resource.group()));
        known.by_version.values_mut().for_each(|served| served.retain(is_other));
        for resource in definition.into_iter().flat_map(Resource::defined_by) {
            let served = known.by_version.entry(resource.api_version.clone()).or_default();
            served.push(Served { resource, other_names: Vec::new() });
        }
    }
}

impl Known {
    fn find(&self, api_version: &str, kind: &str) -> Option<Resource> {
        let served = self.by_version.get(api_version)?;
        let by_other_name = || served.iter().find(|it| it.other_names.iter().any(|name| name == kind));
        served.iter().find(|it| it.resource.kind == kind).or_else(by_other_name).map(|it| it.resource.clone())
    }
}

async fn served(transport: &Transport, api_version: &str) -> Result<Vec<Served>> {
    let reply = transport.send(&Request::get(api_path(api_version))).await?;
    if reply.status == StatusCode::NOT_FOUND {
        return Ok(Vec::new());
    }
    let list = reply.json()?;
    let entries = items(&list["resources"]);
    let describe = |entry: &Json| {
        let (kind, plural) = (text(&entry["kind"]), text(&entry["name"]));
        let has = |part: &str| entries.iter().any(|other| text(&other["name"]).split_once('/') == Some((plural, part)));
        let resource = Resource {
            api_version: api_version.into(),
            kind: kind.into(),
            plural: plural.into(),
            namespaced: entry["namespaced"] == true,
            write_only: !items(&entry["verbs"]).iter().any(|verb| verb == "get"),
            scalable: has("scale"),
            has_status: has("status"),
        };
        let short_names = items(&entry["shortNames"]).iter().map(|name| text(name).to_owned());
        Served { resource, other_names: short_names.chain([plural.into(), kind.to_lowercase()]).collect() }
    };
    Ok(entries.iter().filter(|entry| !text(&entry["name"]).contains('/')).map(describe).collect())
}
