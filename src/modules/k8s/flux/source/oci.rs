//! OCIRepository, and the charts of a HelmRepository that is a registry.

use std::sync::Arc;

use regex::Regex;
use serde_json::json;

use super::OCI_REPOSITORY;
use super::access::Access;
use super::artifact::{Artifact, list_files, without_ignored};
use super::cache::{Download, download};
use super::declaration::{Source, suspended};
use super::schema::given;
use super::scratch::Scratch;
use super::verify::Verification;
use crate::cluster::{Json, items, text};
use crate::contract::Context;
use crate::http::{HttpRequest, RedirectPolicy};
use crate::modules::k8s::flux::environment::FluxEnvironment;
use crate::oci::{ImageReference, RegistryClient, RegistryOptions};
use crate::text::{VersionRanges, parse_whole_version};
use crate::value::{Error, Result};

/// The media type of a chart's layer, and the one that Helm used before 3.7.
const CHART_LAYERS: [&str; 2] = ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];

/// Which layer of which artifact is wanted.
#[derive(serde::Serialize)]
struct Pull<'a> {
    url: &'a str,
    /// In the form of an OCIRepository's `ref`.
    reference: &'a Json,
    /// The first layer is taken if this is empty.
    media_types: &'a [&'a str],
    verification: Option<Verification>,
}

pub(super) async fn fetch(environment: &FluxEnvironment<'_>, source: &Source) -> Result<Arc<Artifact>> {
    let (spec, layer) = (source.spec(), fetch_layer(environment, source).await?);
    let is_copied = spec["layerSelector"]["operation"] == "copy";
    let unpack = async {
        if is_copied {
            return Artifact::unpacked(&layer.path, layer.revision.clone());
        }
        let unpacked = Scratch::unpacked(&layer.path)?;
        Artifact::assemble(&without_ignored(list_files(&unpacked.path)?, spec)?.0, layer.revision.clone(), false)
    };
    let key = json!(["oci", layer.path.to_string_lossy(), is_copied, spec["ignore"]]);
    environment.sources.artifacts.get(&key, unpack).await
}

async fn fetch_layer(environment: &FluxEnvironment<'_>, source: &Source) -> Result<Arc<Download>> {
    let spec = source.spec();
    if source.object.is_suspended() && given(&spec["ref"]["digest"]).is_none() {
        return Err(suspended("pin it with `ref.digest`"));
    }
    let verification = Verification::read(environment, source, &spec["verify"]).await?;
    let media_type = given(&spec["layerSelector"]["mediaType"]);
    let pull = Pull { url: source.url(), reference: &spec["ref"], media_types: media_type.as_slice(), verification };
    pull.run(environment, source).await
}

/// The chart at `url`, in a version or in the highest of a range, with the credentials of the HelmRepository `source`.
pub(super) async fn fetch_chart(
    environment: &FluxEnvironment<'_>,
    source: &Source,
    (url, version): (&str, &str),
    verify: &Json,
) -> Result<Arc<Download>> {
    // A tag cannot contain `+`, so Helm writes `_` instead.
    let is_exact = parse_whole_version(version).is_some();
    let reference = if is_exact { json!({"tag": version.replace('+', "_")}) } else { json!({"semver": version}) };
    let verification = Verification::read(environment, source, verify).await?;
    Pull { url, reference: &reference, media_types: &CHART_LAYERS, verification }.run(environment, source).await
}

impl Pull<'_> {
    async fn run(&self, environment: &FluxEnvironment<'_>, source: &Source) -> Result<Arc<Download>> {
        let image = ImageReference::parse(self.url)?;
        if !self.url.starts_with("oci://") || image.tag.is_some() {
            return Err(Error::new(format!("`{}` must start with `oci://`, and have no tag", self.url)));
        }
        let work = |access: Access| async move {
            let pulled = self.pull(&image, source, &access, environment.context).await;
            pulled.map_err(|error| error.context(format!("cannot pull {}", self.url)))
        };
        download(environment, source, json!(self), work).await
    }

    async fn pull(
        &self,
        image: &ImageReference<'_>,
        source: &Source,
        access: &Access,
        context: &Context,
    ) -> Result<Download> {
        let client = access.http_client(context);
        let mut is_plain_http = source.spec()["insecure"] == true;
        // For an OCIRepository, `insecure` only allows plain HTTP.
        if is_plain_http && source.object.id.kind == OCI_REPOSITORY {
            let url = format!("https://{}/v2/", image.host);
            let probe = HttpRequest { url, redirects: RedirectPolicy::None, ..HttpRequest::default() };
            is_plain_http = client.send(&probe).await.is_err();
        }
        let options = RegistryOptions {
            is_plain_http,
            login: access.registry_login(image.host, context)?,
            connection_hint: "a private CA needs `certSecretRef`, and a registry without TLS needs `insecure`",
            login_hint: "give the source a `secretRef` for this registry, or else run `docker login`",
        };
        let mut registry = RegistryClient::new(image, client, options, context.controller());
        let selected = self.select(&mut registry).await?;
        let (mut manifest, digest) =
            registry.manifest(&selected).await.map_err(|error| error.context(format!("`{selected}`")))?;
        // Everything after this is found by digests, so it is what was signed even if the tag moves.
        if let Some(verification) = &self.verification {
            verification.check_oci((image, &digest), is_plain_http, access, context).await?;
        }
        // Of an index, Flux takes the image for the default platform.
        let is_default = |entry: &&Json| {
            let platform = &entry["platform"];
            platform.is_null() || (platform["os"] == "linux" && platform["architecture"] == "amd64")
        };
        if let Some(entry) = items(&manifest["manifests"]).iter().find(is_default) {
            manifest = registry.manifest_by_digest(text(&entry["digest"])).await?;
        }
        let content = registry.blob(text(&self.layer(&manifest)?["digest"])).await?;
        Download::archive(&content, if selected == digest { digest } else { format!("{selected}@{digest}") })
    }

    /// The digest or the tag that the reference selects.
    async fn select(&self, registry: &mut RegistryClient<'_>) -> Result<String> {
        let [digest, range, filter, tag] =
            ["digest", "semver", "semverFilter", "tag"].map(|field| given(&self.reference[field]));
        match (digest, range) {
            (Some(digest), _) if digest.contains(':') => Ok(digest.into()),
            (Some(digest), _) => {
                Err(Error::new(format!("`spec.ref.digest` must start with `sha256:`, not `{digest}`")))
            }
            (None, Some(range)) => {
                let invalid =
                    |cause| Error::new(format!("`spec.ref.semverFilter` is not a regular expression: {cause}"));
                let (ranges, filter) =
                    (VersionRanges::parse(range)?, Regex::new(filter.unwrap_or("")).map_err(invalid)?);
                let tags = registry.tags().await?.into_iter().filter(|tag| filter.is_match(tag));
                let is_chart = self.media_types.contains(&CHART_LAYERS[0]);
                let versions = tags.map(|tag| (if is_chart { tag.replace('_', "+") } else { tag.clone() }, tag));
                ranges.highest(versions).ok_or_else(|| Error::new(format!("it has no tag in the range `{range}`")))
            }
            (None, None) => Ok(tag.unwrap_or("latest").into()),
        }
    }

    fn layer<'m>(&self, manifest: &'m Json) -> Result<&'m Json> {
        let is_wanted =
            |layer: &&Json| self.media_types.is_empty() || self.media_types.contains(&text(&layer["mediaType"]));
        items(&manifest["layers"]).iter().find(is_wanted).ok_or_else(|| match self.media_types.first() {
            Some(media_type) => Error::new(format!("it has no layer of the type `{media_type}`")),
            None => Error::new("it has no layers"),
        })
    }
}
