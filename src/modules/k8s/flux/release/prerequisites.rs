//! Finds, before a release's first change, that the cluster lacks a kind or a namespace which another push may create.

use std::collections::BTreeSet;

use super::commands::Commands;
use crate::cluster::helm::ReleaseDetails;
use crate::cluster::{ApiResource, ClusterReader, Json, ObjectAddress, text};
use crate::modules::k8s::flux::environment::premature;
use crate::modules::k8s::helm::find_address;
use crate::value::{Error, Result};

/// `definitions` are the CRDs that are applied before the release.
pub(super) async fn require(
    commands: &Commands<'_>,
    cluster: &ClusterReader,
    release: &ReleaseDetails,
    definitions: &[Json],
) -> Result<()> {
    let installed = &commands.spec.installed;
    let (objects, hooks) = (release.objects()?, release.hooks()?);
    let defined: Vec<_> = definitions.iter().flat_map(ApiResource::from_crd).collect();
    let mut namespaces = BTreeSet::from([installed.storage_namespace.clone()]);
    for object in &objects {
        let (api_version, kind) = (text(&object["apiVersion"]), text(&object["kind"]));
        match find_address(cluster, object, &installed.target_namespace).await? {
            Some(address) => namespaces.extend(address.namespace),
            None if defined.iter().any(|own| own.api_version == api_version && own.kind == kind) => {}
            None => {
                return Err(premature(
                    Error::new(format!("the cluster has no kind `{kind}` in `{api_version}`")),
                    kind,
                ));
            }
        }
    }
    for own in objects.iter().chain(&hooks).filter(|object| object["kind"] == "Namespace") {
        namespaces.remove(text(&own["metadata"]["name"]));
    }
    if commands.settings.creates_namespace {
        namespaces.remove(&installed.target_namespace);
    }
    for name in namespaces {
        // A namespace that the user may not read is not taken to be missing.
        if matches!(cluster.get(&ObjectAddress::of_namespace(&name)).await, Ok(None)) {
            let mut error = Error::new(format!("namespaces \"{name}\" not found"));
            if name == installed.target_namespace {
                error = error.hint("add it to a Kustomization, or set `install.createNamespace`");
            }
            return Err(premature(error, &name));
        }
    }
    Ok(())
}
