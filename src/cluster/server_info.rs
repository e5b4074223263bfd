//! Information about the cluster itself: its version, its APIs, and how runbook connects to it.

use futures::future::join_all;
use serde_json::json;

use super::address::api_path;
use super::transport::ApiRequest;
use super::{ApiResource, ClusterReader, Json, items, text};
use crate::value::Result;

impl ClusterReader {
    pub(crate) async fn server_version(&self) -> Result<Json> {
        self.get_json("/version".into()).await
    }

    /// The API groups other than the core group.
    pub(crate) async fn api_groups(&self) -> Result<Vec<Json>> {
        Ok(items(&self.get_json("/apis".into()).await?["groups"]).to_vec())
    }

    /// Finds a kind in whichever version of its group serves it, trying the preferred version first.
    pub(crate) async fn find_in_group(&self, group: &str, kind: &str) -> Result<Option<ApiResource>> {
        if group.is_empty() {
            return self.find_resource("v1", kind).await;
        }
        let groups = self.api_groups().await?;
        for version in
            groups.iter().filter(|listed| listed["name"] == group).flat_map(|listed| items(&listed["versions"]))
        {
            if let Some(found) = self.find_resource(text(&version["groupVersion"]), kind).await? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// The kinds of each API version. An API version that cannot be read is left out, with a warning.
    pub(crate) async fn apis(&self) -> Result<Json> {
        let groups = self.api_groups().await?;
        let versions = groups.iter().flat_map(|group| {
            items(&group["versions"])
                .iter()
                .map(|version| (text(&version["groupVersion"]), *version == group["preferredVersion"]))
        });
        let requests = [("v1", true)].into_iter().chain(versions);
        let requests: Vec<_> = requests.map(|(version, is_preferred)| self.api_kinds(version, is_preferred)).collect();
        let responses = join_all(requests).await.into_iter();
        Ok(responses.filter_map(|response| response.map_err(|error| (self.warn)(error.message.clone())).ok()).collect())
    }

    /// Describes the connection to the cluster, without secrets.
    pub(crate) fn connection_info(&self) -> Json {
        let access = self.client.transport.access();
        let proxy = access.cluster.proxy_url.as_ref().map(|url| match (url.split_once("://"), url.rsplit_once('@')) {
            (Some((scheme, _)), Some((_, host))) => format!("{scheme}://{host}"),
            (_, Some((_, host))) => host.into(),
            _ => url.clone(),
        });
        json!({"host": access.server, "username": access.user.username, "password": null, "proxy": proxy,
            "verify_ssl": access.cluster.insecure_skip_tls_verify != Some(true)})
    }

    async fn api_kinds(&self, version: &str, is_preferred: bool) -> Result<(String, Json)> {
        let list = self.get_json(api_path(version)).await?;
        let kinds = items(&list["resources"]).iter().filter(|resource| !text(&resource["name"]).contains('/')).map(|resource| {
            let details = json!({"categories": items(&resource["categories"]), "name": resource["name"], "namespaced": resource["namespaced"],
                "preferred": is_preferred, "short_names": items(&resource["shortNames"]), "singular_name": resource["singularName"]});
            (text(&resource["kind"]), details)
        });
        Ok((version.into(), kinds.collect()))
    }

    async fn get_json(&self, path: String) -> Result<Json> {
        let response = self.send(&ApiRequest::get(path.clone())).await?.json();
        response.map_err(|error| error.context(format!("cannot read `{path}` at {}", self.server())))
    }
}
