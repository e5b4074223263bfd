//! Keeps Helm from deleting objects that must stay, by taking them out of the manifests that it has stored.
//!
//! That is a part of the release's change and not one of its own, because Helm rewrites the same Secrets afterwards.

use super::drift::find_address;
use super::earlier_state::has_object;
use super::target::HelmReader;
use crate::cluster::{ClusterWriter, Json, ObjectAddress, ObjectWrite};
use crate::value::{Error, Result};

type Objects = Vec<(ObjectAddress, Json)>;

/// The live objects that a change to a release must not delete.
#[derive(Clone, Default)]
pub(in crate::modules::k8s) struct Retention {
    /// They leave the release, and stay in the cluster.
    pub kept: Objects,
    /// They are there before the release has them, so they outlast the remediation of a failure.
    pub adopted: Objects,
}

/// Takes `objects` out of the latest revision, and out of the earlier ones from the last that has worked. Returns the
/// manifest that each shortened revision had, by the address of its Secret.
pub(super) async fn withhold(
    helm: &HelmReader,
    writer: &ClusterWriter,
    objects: &[(ObjectAddress, Json)],
    only_latest: bool,
) -> Result<Vec<(ObjectAddress, String)>> {
    let mut shortened = Vec::new();
    if objects.is_empty() {
        return Ok(shortened);
    }
    for revision in helm.read_all_revisions().await?.into_iter().rev() {
        let is_last = only_latest || matches!(revision.status(), "deployed" | "superseded");
        let (all, mut rest) = (revision.objects()?, Vec::new());
        for manifest in &all {
            let address = find_address(helm.required_cluster()?, manifest, revision.namespace()).await?;
            rest.extend((!address.is_some_and(|address| has_object(objects, &address))).then(|| manifest.clone()));
        }
        if rest.len() < all.len() {
            shortened.push((revision.storage().0.clone(), revision.manifest().into()));
            store(writer, revision.manifest_write(&rest)).await?;
        }
        if is_last {
            break;
        }
    }
    Ok(shortened)
}

/// Makes the history true again, so that a rollback gives the objects back to the release.
pub(super) async fn restore(
    helm: &HelmReader,
    writer: &ClusterWriter,
    shortened: &[(ObjectAddress, String)],
) -> Result<()> {
    if shortened.is_empty() {
        return Ok(());
    }
    for revision in helm.read_all_revisions().await? {
        if let Some((_, manifest)) = shortened.iter().find(|(address, _)| address == revision.storage().0) {
            store(writer, revision.manifest_text_write(manifest)).await?;
        }
    }
    Ok(())
}

async fn store(writer: &ClusterWriter, write: Option<ObjectWrite>) -> Result<()> {
    writer.write(&write.ok_or_else(|| Error::new("cannot change the release's stored manifest"))?).await.map(drop)
}
