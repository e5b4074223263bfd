//! Records which cluster a change was made to, and finds that cluster again for a rollback.

use serde::{Deserialize, Serialize};

use crate::cluster::{ClusterReader, is_access_error};
use crate::contract::{Args, Target, UndoRequest};
use crate::value::{Error, Map, Result};

/// It is part of the journal's format. Format 1 has only the server.
#[derive(Serialize, Deserialize)]
pub(super) struct ClusterIdentity {
    server: String,
    /// The uid of the namespace `kube-system`, if the run could read it.
    cluster_uid: Option<String>,
    /// The kubeconfig's context that the run used, even if only as the current one.
    context: Option<String>,
}

impl ClusterIdentity {
    pub(super) async fn of(cluster: &ClusterReader, context: Option<&str>) -> Result<Self> {
        let cluster_uid = cluster.cluster_uid().await?.map(String::from);
        Ok(Self { server: cluster.server().into(), cluster_uid, context: context.map(String::from) })
    }

    /// Opens the target through the run's context. Another runner may not have that context, or may have given its name to
    /// another cluster, so the current one is tried next.
    pub(super) async fn reopen<T: Target>(
        &self,
        request: &UndoRequest<'_>,
        cluster_of: fn(&T) -> Result<&ClusterReader>,
    ) -> Result<T> {
        let open = async |options: Map| {
            let target = T::open(&Args::unchecked(options), &request.context).await?;
            let cluster = cluster_of(&target)?;
            let uid = if self.cluster_uid.is_some() { cluster.cluster_uid().await? } else { None };
            self.require_same(cluster.server(), uid).map(|()| target)
        };
        if let Some(context) = self.context.as_ref().filter(|_| !request.options.contains_key("context")) {
            let mut options = request.options.clone();
            options.insert("context", context);
            match open(options).await {
                Err(error) if !is_access_error(&error) => {}
                opened => return opened,
            }
        }
        open(request.options.clone()).await
    }

    /// The uid decides if both sides have one, because a cluster may have several addresses, and an address may be reused.
    fn require_same(&self, server: &str, uid: Option<&str>) -> Result<()> {
        let is_same_server = server == self.server;
        if self.cluster_uid.as_deref().zip(uid).map_or(is_same_server, |(recorded, found)| recorded == found) {
            return Ok(());
        }
        let error = Error::new(format!("the credentials now lead to another cluster, {server}"));
        Err(error.hint(match &self.context {
            _ if is_same_server => {
                "the cluster that the run found at this address had another uid for `kube-system`".into()
            }
            Some(context) => {
                format!("the run used the context `{context}`, at {}; set `KUBECONFIG` as it was", self.server)
            }
            None => format!("the run used {}; set the credentials as they were", self.server),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::ClusterIdentity;

    #[test]
    fn the_uid_decides_and_without_one_the_address() {
        for (recorded, server, found, is_same) in [
            (Some("u1"), "https://tunnel", Some("u1"), true),
            (Some("u1"), "https://a", Some("u2"), false),
            (Some("u1"), "https://a", None, true),
            (Some("u1"), "https://b", None, false),
            (None, "https://a", Some("u2"), true),
            (None, "https://b", None, false),
        ] {
            let identity =
                ClusterIdentity { server: "https://a".into(), cluster_uid: recorded.map(String::from), context: None };
            assert_eq!(identity.require_same(server, found).is_ok(), is_same, "{recorded:?} {server} {found:?}");
        }
    }
}
