//! What a cluster says about itself: its version and all its APIs.

use futures::future::join_all;
use serde_json::json;

use super::address::api_path;
use super::transport::Request;
use super::{Json, Reader, Resource, items, text};
use crate::value::Result;

impl Reader {
    pub async fn version(&self) -> Result<Json> {
        self.about("/version".into()).await
    }

    /// The API groups besides the core one.
    pub async fn groups(&self) -> Result<Vec<Json>> {
        Ok(items(&self.about("/apis".into()).await?["groups"]).to_vec())
    }

    /// The kind in whichever version of its group has it, the preferred one first.
    pub async fn find_in_group(&self, group: &str, kind: &str) -> Result<Option<Resource>> {
        if group.is_empty() {
            return self.find_resource("v1", kind).await;
        }
        let groups = self.groups().await?;
        for version in groups.iter().filter(|it| it["name"] == group).flat_map(|it| items(&it["versions"])) {
            if let Some(found) = self.find_resource(text(&version["groupVersion"]), kind).await? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// The kinds of each API version. An API that fails is left out, with a warning.
    pub async fn apis(&self) -> Result<Json> {
        let groups = self.groups().await?;
        let versions = groups.iter().flat_map(|group| {
            items(&group["versions"]).iter().map(|it| (text(&it["groupVersion"]), *it == group["preferredVersion"]))
        });
        let asked = [("v1", true)].into_iter().chain(versions);
        let asked: Vec<_> = asked.map(|(version, is_preferred)| self.kinds(version, is_preferred)).collect();
        let answers = join_all(asked).await.into_iter();
        Ok(answers.filter_map(|answer| answer.map_err(|error| (self.warn)(error.message.clone())).ok()).collect())
    }

    /// How the cluster is reached, without credentials.
    pub fn connection(&self) -> Json {
        let access = self.client.transport.access();
        let proxy = access.cluster.proxy_url.as_ref().map(|url| match (url.split_once("://"), url.rsplit_once('@')) {
            (Some((scheme, _)), Some((_, host))) => format!("{scheme}://{host}"),
            (_, Some((_, host))) => host.into(),
            _ => url.clone(),
        });
        json!({"host": access.server, "username": access.user.username, "password": null, "proxy": proxy,
            "verify_ssl": access.cluster.insecure_skip_tls_verify != Some(true)})
    }

    async fn kinds(&self, version: &str, is_preferred: bool) -> Result<(String, Json)> {
        let list = self.about(api_path(version)).await?;
        let kinds = items(&list["resources"]).iter().filter(|it| !text(&it["name"]).contains('/')).map(|it| {
            let about = json!({"categories": items(&it["categories"]), "name": it["name"], "namespaced": it["namespaced"],
                "preferred": is_preferred, "short_names": items(&it["shortNames"]), "singular_name": it["singularName"]});
            (text(&it["kind"]), about)
        });
        Ok((version.into(), kinds.collect()))
    }

    async fn about(&self, path: String) -> Result<Json> {
        let answer = self.send(&Request::get(path.clone())).await?.json();
        answer.map_err(|error| error.context(format!("cannot read `{path}` at {}", self.server())))
    }
}
