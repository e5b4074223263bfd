//! The repositories and clusters that a task tells of, in place of those that Argo CD would know.

use std::path::PathBuf;

use itertools::Itertools;
use serde_json::json;

use crate::cluster::{Json, text};
use crate::contract::{Args, Context};
use crate::modules::k8s::app::checkout;
use crate::modules::k8s::login::LOGIN;
use crate::value::{Error, Map, Result, Value};

const OWN_SERVER: &str = "https://kubernetes.default.svc";
const OWN_NAME: &str = "in-cluster";

pub(super) struct World<'a> {
    pub args: &'a Args,
    pub context: &'a Context,
}

impl World<'_> {
    pub fn local_checkout(&self, url: &str) -> Result<Option<PathBuf>> {
        let bare = |url: &str| url.trim_end_matches('/').trim_end_matches(".git").to_lowercase();
        let found =
            self.args.map("repos").into_iter().flatten().find(|(known, _)| bare(&known.to_string()) == bare(url));
        let folder = found.map(|(_, folder)| self.context.scope.find_file("files", &folder.to_string()));
        folder.transpose().map_err(|error| error.at(self.args.location("repos")))
    }

    /// The top folder of the repository.
    pub async fn repository(&self, url: &str, revision: &str) -> Result<PathBuf> {
        let revision = if revision.is_empty() { "HEAD" } else { revision };
        match self.local_checkout(url)? {
            Some(folder) => Ok(folder),
            None => Ok(checkout(url, revision, self.context).await?.folder.clone()),
        }
    }

    /// Those of `clusters`. One without a `server` is given a URL that only names it.
    pub fn listed_clusters(&self) -> Vec<Json> {
        let mut clusters = self.args.list("clusters").iter().map(Value::to_json).collect_vec();
        for cluster in clusters.iter_mut().filter(|it| it["server"].is_null() && !it["context"].is_null()) {
            cluster["server"] = format!("context://{}", text(&cluster["context"])).into();
        }
        clusters
    }

    /// With the task's own, unless one of them is that.
    pub fn clusters(&self) -> Vec<Json> {
        let mut clusters = self.listed_clusters();
        if !clusters.iter().any(|it| it["server"] == OWN_SERVER) {
            clusters.push(json!({"name": OWN_NAME, "server": OWN_SERVER}));
        }
        clusters
    }

    /// The login options that reach a destination.
    pub fn login(&self, destination: &Json) -> Result<Map> {
        let (key, wanted) = match (text(&destination["server"]), text(&destination["name"])) {
            ("", "") => return Err(Error::new("its destination has no `server` and no `name`")),
            (server, "") => ("server", server),
            ("", name) => ("name", name),
            _ => return Err(Error::new("its destination has both a `server` and a `name`")),
        };
        let clusters = self.clusters();
        let is_it = |cluster: &&Json| text(&cluster[key]).trim_end_matches('/') == wanted.trim_end_matches('/');
        let cluster = clusters.iter().filter(is_it).at_most_one();
        let cluster = cluster.map_err(|_| Error::new(format!("several of `clusters` have the {key} `{wanted}`")))?;
        let cluster = cluster.ok_or_else(|| {
            Error::new(format!("the destination `{wanted}` is not a known cluster"))
                .suggest(wanted, clusters.iter().map(|it| text(&it[key])))
                .hint("add it to `clusters`, with the `context` that reaches it")
        })?;
        let given = LOGIN.iter().filter_map(|param| Some((param.name, self.args.get(param.name)?.clone())));
        let mut login = Map::from_iter(given);
        match (cluster["context"].as_str(), cluster["server"].as_str()) {
            (None, Some(OWN_SERVER)) => {}
            (Some(context), _) => {
                // These are about the task's own cluster, and would beat the context.
                for name in ["host", "api_key", "username", "password", "client_cert", "client_key", "ca_cert"] {
                    login.shift_remove(name);
                }
                if self.context.env("K8S_AUTH_HOST").is_some() {
                    return Err(Error::new(format!("`K8S_AUTH_HOST` would lead `{wanted}` to another cluster")));
                }
                login.insert("context", context);
            }
            (None, Some(server)) => drop(login.insert("host", server)),
            (None, None) => return Err(Error::new(format!("the cluster `{wanted}` needs a `context` or a `server`"))),
        }
        Ok(login)
    }
}
