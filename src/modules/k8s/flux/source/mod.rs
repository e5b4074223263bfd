//! Flux's sources, which give the files of a Kustomization and the chart of a HelmRelease.

mod access;
mod artifact;
mod cache;
mod chart;
mod chart_files;
mod declaration;
mod generator;
mod git;
mod helm_repository;
mod ignore_rules;
mod oci;
mod schema;
mod scratch;
mod verify;

use std::sync::Arc;

use futures::future::BoxFuture;
use itertools::Itertools;

pub(super) use self::artifact::Artifact;
pub(super) use self::cache::SourceCache;
pub(super) use self::chart::chart;
use self::declaration::Source;
use super::environment::FluxEnvironment;
use super::object::ObjectId;
use crate::cluster::text;
use crate::modules::k8s::gitops::fields::unsupported;
use crate::value::{Error, Result};

const GIT_REPOSITORY: &str = "GitRepository";
const OCI_REPOSITORY: &str = "OCIRepository";
const HELM_REPOSITORY: &str = "HelmRepository";
const HELM_CHART: &str = "HelmChart";
const EXTERNAL_ARTIFACT: &str = "ExternalArtifact";
const BUCKET: &str = "Bucket";

/// A run fetches each source only once.
pub(super) async fn fetch(environment: &FluxEnvironment<'_>, source: &ObjectId) -> Result<Arc<Artifact>> {
    fetch_for(environment, source, &[]).await
}

/// Whether `repos` has a checkout for the source.
pub(super) fn is_local(environment: &FluxEnvironment<'_>, id: &ObjectId) -> bool {
    Source::resolve(environment, id).is_ok_and(|source| source.local.is_some())
}

/// The URL that the repository declares for a source.
fn url(environment: &FluxEnvironment<'_>, id: &ObjectId) -> Option<String> {
    let declared = declaration::find(environment, id)?;
    Some(text(&declared.spec()["url"]).to_owned()).filter(|url| !url.is_empty())
}

/// `users` are the sources that are being made from this one, the outermost first.
fn fetch_for<'a>(
    environment: &'a FluxEnvironment<'_>,
    id: &'a ObjectId,
    users: &'a [ObjectId],
) -> BoxFuture<'a, Result<Arc<Artifact>>> {
    Box::pin(async move {
        let chain = [users, std::slice::from_ref(id)].concat();
        if users.contains(id) {
            return Err(Error::new(format!("the sources are made from each other: {}", chain.iter().join(" -> "))));
        }
        let source = Source::resolve(environment, id)?;
        let fetched = match (id.kind.as_str(), &source.local) {
            (HELM_REPOSITORY, _) => Err(Error::new("it holds charts, which only `chart` of a HelmRelease can name")),
            (GIT_REPOSITORY, _) => git::fetch(environment, &source, &chain).await,
            (_, Some(path)) => Artifact::checkout(environment, path, source.spec()).await,
            (OCI_REPOSITORY, None) => oci::fetch(environment, &source).await,
            (HELM_CHART, None) => chart::fetch(environment, &source, &chain).await,
            (EXTERNAL_ARTIFACT, None) => return generator::generate(environment, id, &chain).await,
            _ => Err(unsupported(&id.kind).hint("give a local copy of its files in `repos`")),
        };
        fetched.map_err(|error| source.locate(error))
    })
}
