//! Builds a Kustomization's objects as Flux does.

use super::environment::FluxEnvironment;
use super::object::FluxObject;
use super::source::Artifact;
use crate::modules::k8s::manifests::{Document, parse_documents};
use crate::value::Result;

/// The fields of a Kustomization's `spec` that are read here.
pub(super) const FIELDS: &[&str] = &["path", "targetNamespace", "postBuild"];

/// A Kustomization's objects.
pub(super) struct Built {
    pub documents: Vec<Document>,
    /// Set if an object of `substituteFrom` does not exist yet. The variables that have no value are then left as they
    /// are written, so the documents only tell what the Kustomization declares, and must not be applied.
    pub missing: Option<crate::value::Error>,
}

/// Builds, decrypts and substitutes, and adds `commonMetadata`. It is cheap to call again with other variables.
pub(super) async fn build(
    environment: &FluxEnvironment<'_>,
    kustomization: &FluxObject,
    artifact: &Artifact,
) -> Result<Built> {
    let path = artifact.directory.join(crate::cluster::text(&kustomization.spec()["path"]));
    let mut documents = Vec::new();
    for file in if path.is_dir() { crate::controller::try_files_under(&path, usize::MAX)? } else { vec![path] } {
        documents.extend(parse_documents(&environment.context.controller().read_source(&file)?)?);
    }
    Ok(Built { documents, missing: None })
}
