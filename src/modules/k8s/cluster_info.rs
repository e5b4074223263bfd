//! `k8s_cluster_info`: reads a cluster's version, APIs and connection settings.

use serde_json::json;

use super::auth::{AUTH_OPTIONS, auth_settings};
use super::options::ACTION_GROUPS;
use super::target::Cluster;
use crate::cluster::ClusterReader;
use crate::contract::{Args, Context, Outcome, Param, ParamKind, Query, Spec};
use crate::map;
use crate::value::Result;

const OPTIONS: &[Param] =
    &[Param::new("invalidate_cache", ParamKind::Bool, "There is no cache: the answer is always fresh.")
        .default("true")];

pub(super) struct K8sClusterInfo;

impl Query for K8sClusterInfo {
    const SPEC: &'static Spec = &Spec {
        names: &["kubernetes.core.k8s_cluster_info", "community.kubernetes.k8s_cluster_info"],
        summary: "Read a cluster's version and APIs",
        params: &[OPTIONS, AUTH_OPTIONS],
        returns: &[
            ("apis", "The kinds of each API version."),
            ("connection", "How the cluster is reached."),
            ("version", "Of the `server`, and of runbook as the `client`."),
        ],
        groups: ACTION_GROUPS,
        filters_group_defaults: true,
        ..Spec::BASE
    };
    type Target = Cluster;

    async fn observe(args: &Args, context: &Context, cluster: &ClusterReader) -> Result<Outcome> {
        let (server, apis) = tokio::try_join!(cluster.server_version(), cluster.apis())?;
        let settings = auth_settings(args, context)?;
        let mut connection = cluster.connection_info();
        for (name, path) in [("cert_file", settings.client_cert), ("ssl_ca_cert", settings.ca_cert)] {
            connection[name] = path.map(|path| path.display().to_string()).into();
        }
        let version = json!({"client": env!("CARGO_PKG_VERSION"), "server": {"kubernetes": server}});
        Ok(map! { "changed" => false, "apis" => apis, "connection" => connection, "version" => version }.into())
    }
}
