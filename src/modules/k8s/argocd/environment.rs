//! The repositories and clusters that a task declares, in place of those that would be registered in Argo CD.

use std::path::PathBuf;

use itertools::Itertools;
use serde_json::json;

use crate::cluster::{ClusterReader, Json, text};
use crate::contract::{Args, Context, RunMode, Target};
use crate::modules::k8s::app::{self, ALSO_PRUNE, APP_WAIT_OPTIONS, checkout};
use crate::modules::k8s::auth::AUTH_OPTIONS;
use crate::modules::k8s::gitops::fields::name_of;
use crate::modules::k8s::gitops::repos::{is_same_repository, local_checkout};
use crate::modules::k8s::target::Cluster;
use crate::value::{Error, Map, Result, Value};

const IN_CLUSTER_SERVER: &str = "https://kubernetes.default.svc";
pub(super) const IN_CLUSTER_NAME: &str = "in-cluster";

/// Resolves the repositories and the destinations of Applications, from the task's `repos` and `clusters`.
pub(super) struct ArgoEnvironment<'a> {
    pub args: &'a Args,
    pub context: &'a Context,
}

impl ArgoEnvironment<'_> {
    /// The local directory that `repos` gives for a repository's URL, if any.
    pub(super) fn local_checkout(&self, url: &str) -> Result<Option<PathBuf>> {
        local_checkout(self.args, self.context, |known| is_same_repository(known, url))
    }

    /// The root directory of the repository: its local checkout, or else a fetched one.
    pub(super) async fn repository_root(&self, url: &str, revision: &str) -> Result<PathBuf> {
        let revision = if revision.is_empty() { "HEAD" } else { revision };
        match self.local_checkout(url)? {
            Some(directory) => Ok(directory),
            None => Ok(checkout(url, revision, self.context).await?.directory.clone()),
        }
    }

    /// The name by which Argo CD tells an Application from those of other namespaces.
    pub(super) fn instance_name(&self, application: &Json) -> String {
        match (text(&application["metadata"]["namespace"]), self.args.text("argocd_namespace")) {
            (own, Some(argocd)) if !own.is_empty() && own != argocd => format!("{own}_{}", name_of(application)),
            _ => name_of(application).into(),
        }
    }

    /// The entries of `clusters`. One with a `context` and no `server` gets a `context://` URL, which only identifies
    /// it.
    pub(super) fn listed_clusters(&self) -> Vec<Json> {
        let mut clusters = self.args.list("clusters").iter().map(Value::to_json).collect_vec();
        for cluster in
            clusters.iter_mut().filter(|cluster| cluster["server"].is_null() && !cluster["context"].is_null())
        {
            cluster["server"] = format!("context://{}", text(&cluster["context"])).into();
        }
        clusters
    }

    /// The listed clusters, and the task's own cluster as `in-cluster` unless a listed one has its URL.
    pub(super) fn clusters(&self) -> Vec<Json> {
        let mut clusters = self.listed_clusters();
        if !clusters.iter().any(|cluster| cluster["server"] == IN_CLUSTER_SERVER) {
            clusters.push(json!({"name": IN_CLUSTER_NAME, "server": IN_CLUSTER_SERVER}));
        }
        clusters
    }

    /// The one of [`Self::clusters`] that an Application's destination names.
    pub(super) fn find_cluster(&self, destination: &Json) -> Result<Json> {
        let (key, wanted) = match (text(&destination["server"]), text(&destination["name"])) {
            ("", "") => return Err(Error::new("its destination has no `server` and no `name`")),
            (server, "") => ("server", server),
            ("", name) => ("name", name),
            _ => return Err(Error::new("its destination has both a `server` and a `name`")),
        };
        let clusters = self.clusters();
        let is_destination =
            |cluster: &&Json| text(&cluster[key]).trim_end_matches('/') == wanted.trim_end_matches('/');
        let cluster = clusters.iter().filter(is_destination).at_most_one();
        let cluster = cluster.map_err(|_| Error::new(format!("several of `clusters` have the {key} `{wanted}`")))?;
        cluster.cloned().ok_or_else(|| {
            Error::new(format!("the destination `{wanted}` is not a known cluster"))
                .suggest(wanted, clusters.iter().map(|cluster| text(&cluster[key])))
                .hint("add it to `clusters`, with the `context` that reaches it")
        })
    }

    /// The connection options with which `k8s_app` reaches one of [`Self::clusters`].
    pub(super) fn auth_options(&self, cluster: &Json) -> Result<Map> {
        let wanted = text(&cluster["name"]);
        let given = AUTH_OPTIONS.iter().filter_map(|param| Some((param.name, self.args.get(param.name)?.clone())));
        let mut options = Map::from_iter(given);
        match (cluster["context"].as_str(), cluster["server"].as_str()) {
            (None, Some(IN_CLUSTER_SERVER)) => {}
            (Some(context), _) => {
                // These options describe the task's own cluster, and would override the context.
                for name in ["host", "api_key", "username", "password", "client_cert", "client_key", "ca_cert"] {
                    options.shift_remove(name);
                }
                if self.context.env("K8S_AUTH_HOST").is_some() {
                    return Err(Error::new(format!("`K8S_AUTH_HOST` would lead `{wanted}` to another cluster")));
                }
                options.insert("context", context);
            }
            (None, Some(server)) => drop(options.insert("host", server)),
            (None, None) => return Err(Error::new(format!("the cluster `{wanted}` needs a `context` or a `server`"))),
        }
        Ok(options)
    }

    pub(super) async fn reader(&self, cluster: &Json) -> Result<ClusterReader> {
        let reader = Cluster::open(&Args::unchecked(self.auth_options(cluster)?), self.context).await?.reader().clone();
        if self.context.run.mode == RunMode::Status {
            reader.tolerate_denials();
        }
        Ok(reader)
    }

    /// The options of `k8s_app` for an app in `cluster`: `own`, and those that the task gives for all its apps.
    pub(super) fn app_options(&self, cluster: &Json, own: Json) -> Result<Args> {
        let mut options = self.auth_options(cluster)?;
        for param in APP_WAIT_OPTIONS.iter().chain([&ALSO_PRUNE]) {
            options.extend(self.args.get(param.name).map(|value| (param.name.into(), value.clone())));
        }
        options.overlay(&Value::from(own).into_map().unwrap_or_default());
        Args::new(app::SPEC, &options)
    }
}
