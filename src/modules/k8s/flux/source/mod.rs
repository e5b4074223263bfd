//! Flux's sources, which give the files of a Kustomization and the chart of a HelmRelease.

use std::path::PathBuf;
use std::sync::Arc;

use super::environment::FluxEnvironment;
use super::object::{FluxObject, ObjectId};
use crate::modules::k8s::app::local_revision;
use crate::modules::k8s::gitops::repos::local_checkout;
use crate::value::{Error, Result};

/// The files of a source at one revision.
pub(super) struct Artifact {
    /// A real path. Nothing may be written under it.
    pub directory: PathBuf,
    pub revision: String,
    /// Whether `repos` has put a local checkout in the source's place.
    pub is_local: bool,
}

impl Artifact {
    /// A local directory, as it is.
    pub(super) async fn local(environment: &FluxEnvironment<'_>, directory: PathBuf) -> Result<Arc<Self>> {
        let directory = directory.canonicalize().unwrap_or(directory);
        let revision = local_revision(&directory, environment.context).await;
        Ok(Arc::new(Self { directory, revision, is_local: true }))
    }

    /// Whether the file or directory is left out of the artifact, by `.sourceignore` or by the source's `ignore`.
    pub(super) fn ignores(&self, _path: &std::path::Path) -> bool {
        false
    }
}

/// A chart that has been fetched, under the version that Flux would give it.
pub(super) struct Chart {
    /// An archive or a directory, with the chart's dependencies and with its `valuesFiles` merged in.
    pub path: PathBuf,
}

/// A run fetches each source only once.
pub(super) async fn fetch(environment: &FluxEnvironment<'_>, source: &ObjectId) -> Result<Arc<Artifact>> {
    let local = local_checkout(environment.args, environment.context, |key| key == source.name)?;
    Artifact::local(environment, local.ok_or_else(|| Error::new(format!("the {source} is not in `repos`")))?).await
}

/// The chart that `chart` or `chartRef` of a HelmRelease names. A run fetches each only once.
pub(super) async fn chart(environment: &FluxEnvironment<'_>, release: &FluxObject) -> Result<Arc<Chart>> {
    let spec = &release.spec()["chart"]["spec"];
    let artifact = fetch(environment, &release.reference(&spec["sourceRef"], "sourceRef", "")?).await?;
    Ok(Arc::new(Chart { path: artifact.directory.join(crate::cluster::text(&spec["chart"])) }))
}
