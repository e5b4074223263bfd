//! Builds a Kustomization's objects as Flux does.

mod derived_secrets;
mod envsubst;
mod kustomization_file;
mod kustomize;
mod metadata;
mod origin;
mod paths;
mod post_build;
mod spec;

use self::metadata::CommonMetadata;
use self::post_build::PostBuild;
use super::environment::FluxEnvironment;
use super::object::FluxObject;
use super::source::Artifact;
use crate::modules::k8s::manifests::Document;
use crate::value::{Error, Result};

/// The fields of a Kustomization's `spec` that are read here.
pub(super) const FIELDS: &[&str] = &[
    "path",
    "targetNamespace",
    "namePrefix",
    "nameSuffix",
    "patches",
    "patchesStrategicMerge",
    "patchesJson6902",
    "components",
    "ignoreMissingComponents",
    "images",
    "buildMetadata",
    "commonMetadata",
    "decryption",
    "postBuild",
];

/// A Kustomization's objects.
pub(super) struct Built {
    pub documents: Vec<Document>,
    /// Set if an object of `substituteFrom` does not exist yet. The variables that have no value are then left as they
    /// are written, so the documents only tell what the Kustomization declares, and must not be applied.
    pub missing: Option<Error>,
}

/// Builds, decrypts and substitutes, and adds `commonMetadata`. It is cheap to call again with other variables.
pub(super) async fn build(
    environment: &FluxEnvironment<'_>,
    kustomization: &FluxObject,
    artifact: &Artifact,
) -> Result<Built> {
    let post_build = PostBuild::parse(kustomization)?;
    let common_metadata = CommonMetadata::parse(kustomization)?;
    let mut documents = kustomize::build(environment, kustomization, artifact).await?;
    for document in documents.iter_mut().filter(|document| document.location.is_none()) {
        document.location.clone_from(&kustomization.location);
    }
    let missing = post_build.substitute(environment, &mut documents).await?;
    for document in &mut documents {
        common_metadata.add_to(document);
        // Flux never applies a status.
        if let Some(body) = document.body.as_object_mut() {
            body.shift_remove("status");
        }
    }
    Ok(Built { documents, missing })
}
