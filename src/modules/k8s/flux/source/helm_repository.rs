//! HelmRepository: finds a chart's version in the index, and downloads its archive.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::json;

use super::access::Access;
use super::cache::{Download, download};
use super::declaration::{Source, suspended};
use super::oci;
use crate::cluster::Json;
use crate::contract::Context;
use crate::controller::{files_under, run_blocking};
use crate::http::url::{join, parse, split_credentials, without_query};
use crate::http::{HttpRequest, may_receive_credentials};
use crate::modules::k8s::app::hide_url_credentials;
use crate::modules::k8s::flux::environment::FluxEnvironment;
use crate::oci::{describe_failure, send_with_retries};
use crate::text::{VersionRanges, parse_whole_version};
use crate::value::{Error, Result};

#[derive(Deserialize)]
struct Index {
    entries: HashMap<String, Option<Vec<Option<IndexEntry>>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct IndexEntry {
    version: String,
    urls: Option<Vec<String>>,
    created: Option<String>,
}

/// The archive of a chart, in a version or in the highest of a range. It may be a directory if `repos` gives it.
pub(super) async fn fetch_chart(
    environment: &FluxEnvironment<'_>,
    source: &Source,
    (name, version): (&str, &str),
    verify: &Json,
) -> Result<PathBuf> {
    let version = if version.is_empty() { "*" } else { version };
    let found = match &source.local {
        Some(directory) => find_locally(directory, name, version),
        None if source.spec()["type"] == "oci" => {
            let url = format!("{}/{name}", source.url().trim_end_matches('/'));
            oci::fetch_chart(environment, source, (&url, version), verify).await.map(|chart| chart.path.clone())
        }
        None if !verify.is_null() => Err(Error::new("`verify` needs a HelmRepository of the type `oci`")),
        None => fetch_listed(environment, source, name, version).await.map(|chart| chart.path.clone()),
    };
    found.map_err(|error| source.locate(error))
}

/// Finds a chart among the archives that `helm pull` has left in a directory, or else as its subdirectory.
fn find_locally(directory: &Path, name: &str, version: &str) -> Result<PathBuf> {
    let archives = files_under(directory, 1).into_iter().filter_map(|file| {
        let own = file.file_name()?.to_str()?.strip_prefix(name)?.strip_prefix('-')?.strip_suffix(".tgz")?.to_owned();
        Some((own, file))
    });
    let unpacked = Some(directory.join(name)).filter(|chart| chart.join("Chart.yaml").is_file());
    VersionRanges::parse(version)?.highest(archives).or(unpacked).ok_or_else(|| {
        Error::new(format!("`{}` in `repos` has no chart `{name}` in the version `{version}`", directory.display()))
            .hint(format!("it needs `{name}-VERSION.tgz` or `{name}/Chart.yaml`"))
            .hint("if the entry is for another source with the same name, name that by its URL")
    })
}

async fn fetch_listed(
    environment: &FluxEnvironment<'_>,
    source: &Source,
    name: &str,
    version: &str,
) -> Result<Arc<Download>> {
    let (context, shown) = (environment.context, hide_url_credentials(source.url(), environment.context));
    if shown.starts_with("oci://") {
        return Err(Error::new("a URL with `oci://` needs `type: oci`"));
    }
    if source.object.is_suspended() && parse_whole_version(version).is_none() {
        return Err(suspended("give the chart an exact `version`"));
    }
    let index_url = &resolve(&shown, "index.yaml")?;
    let read_index = |access: Access| async move {
        let content = get(index_url, source, &access, context).await?;
        let invalid = |cause| Error::new(format!("`{}` is not an index of charts: {cause}", without_query(index_url)));
        run_blocking(|| serde_yaml::from_str::<Index>(&encoding_rs::UTF_8.decode(&content).0)).map_err(invalid)
    };
    let index = download(environment, source, json!("index"), read_index).await?;
    let entry = index.find(name, version)?;
    let no_url = || Error::new(format!("its index has no URL for `{name}` {}", entry.version));
    let url = entry.urls.iter().flatten().next().ok_or_else(no_url)?;
    if url.starts_with("oci://") {
        // The repository's password is not for the registry.
        let url = url.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(url.as_str(), |(url, _)| url);
        let registry = Source::for_dependency(
            environment,
            url.rsplit_once('/').map_or(url, |(all, _)| all),
            &source.object.id.namespace,
        )?;
        return oci::fetch_chart(environment, &registry, (url, &entry.version), &Json::Null).await;
    }
    let url = &resolve(&shown, url)?;
    let read_chart = |access: Access| async move {
        Download::archive(&get(url, source, &access, context).await?, entry.version.clone())
    };
    download(environment, source, json!(["chart", url]), read_chart).await
}

impl Index {
    fn find(&self, name: &str, version: &str) -> Result<&IndexEntry> {
        let unknown = || Error::new(format!("it has no chart `{name}`")).suggest(name, self.entries.keys());
        let entries = self.entries.get(name).ok_or_else(unknown)?.iter().flatten().flatten().collect_vec();
        if let Some(exact) = entries.iter().find(|entry| entry.version == version) {
            return Ok(exact);
        }
        // Of versions that differ only in their build metadata, the newest wins.
        let by_age = entries.iter().sorted_by_key(|entry| &entry.created).map(|entry| (&entry.version, *entry));
        VersionRanges::parse(version)?.highest(by_age).ok_or_else(|| {
            let first = entries.iter().take(5).map(|entry| &entry.version).join(", ");
            Error::new(format!("it has no chart `{name}` in the version `{version}`")).hint(format!("it has {first}"))
        })
    }
}

/// Resolves a link against the repository's URL, which is a directory. A relative link keeps that URL's query.
fn resolve(repository: &str, link: &str) -> Result<String> {
    let base = without_query(repository);
    let query = if link.contains("://") || link.contains('?') { "" } else { &repository[base.len()..] };
    let joined = join(&format!("{}/", base.trim_end_matches('/')), link);
    joined.map(|url| url + query).ok_or_else(|| Error::new(format!("`{base}` is not a valid URL")))
}

async fn get(url: &str, source: &Source, access: &Access, context: &Context) -> Result<Vec<u8>> {
    let failed = |error: Error| error.context(format!("cannot download {}", without_query(url)));
    let (repository, in_url) = split_credentials(source.url());
    let is_trusted = source.spec()["passCredentials"] == true
        || may_receive_credentials(&parse(&repository).map_err(failed)?, &parse(url).map_err(failed)?);
    let credentials = access.password()?.map(|given| format!("{}:{}", given.username, given.password)).or(in_url);
    // Some servers declare an archive's own compression as its encoding, so only the index is asked for compressed.
    let is_index = without_query(url).ends_with("/index.yaml");
    let headers = [("User-Agent", "runbook"), ("Accept-Encoding", if is_index { "gzip" } else { "identity" })];
    let request = HttpRequest {
        url: url.into(),
        headers: headers.map(|(name, value)| (name.into(), value.into())).into(),
        credentials: credentials.filter(|_| is_trusted),
        force_basic_auth: true,
        decompress: is_index,
        ..HttpRequest::default()
    };
    let response = send_with_retries(&access.http_client(context), &request).await.map_err(failed)?;
    let refusal = || failed(Error::new(format!("the server answered {}", describe_failure(&response))));
    match response.status().as_u16() {
        200 => Ok(response.into_body()),
        401 | 403 if !is_trusted => Err(refusal().hint("credentials go to another server only with `passCredentials`")),
        401 | 403 => Err(refusal().hint("check `username` and `password` in the Secret of `secretRef`")),
        _ => Err(refusal()),
    }
}
