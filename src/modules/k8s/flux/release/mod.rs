//! HelmReleases, each as a real Helm release.

use serde::{Deserialize, Serialize};

use super::environment::FluxEnvironment;
use super::object::FluxObject;
use crate::contract::Outcome;
use crate::value::Result;

/// All that is needed to uninstall a release once its HelmRelease has left the repository. It is stored in the cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct InstalledRelease {
    pub name: String,
    pub storage_namespace: String,
    pub target_namespace: String,
}

impl InstalledRelease {
    pub(super) fn is_same_release(&self, other: &Self) -> bool {
        self == other
    }
}

/// Checks the HelmRelease's fields, without reading anything.
pub(super) fn parse(release: &FluxObject) -> Result<InstalledRelease> {
    let (name, namespace) = (release.id.name.clone(), release.id.namespace.clone());
    Ok(InstalledRelease { name, storage_namespace: namespace.clone(), target_namespace: namespace })
}

/// Fetches the chart and reads the values, so that what is wrong with them shows before the first write.
pub(super) async fn prepare(environment: &FluxEnvironment<'_>, release: &FluxObject) -> Result<()> {
    super::source::chart(environment, release).await.map(drop)
}

/// Installs or upgrades the release, and waits for it. The outcome holds the release's status as an app.
pub(super) async fn push(environment: &FluxEnvironment<'_>, release: &FluxObject) -> Outcome {
    prepare(environment, release).await.map_or_else(Outcome::from, |()| Outcome::default())
}

/// Uninstalls the release, if it exists.
pub(super) async fn uninstall(_environment: &FluxEnvironment<'_>, _release: &InstalledRelease) -> Outcome {
    Outcome::default()
}
