//! The Secrets in which Helm stores the revisions of a release, unless `HELM_DRIVER` names another place.

use std::io::{BufReader, Read};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::processes::STARTED_BY;
use super::release::{StorageDetails, to_manifest};
use super::{HelmCommand, ListedRelease, ReleaseDetails, parse_manifest};
use crate::cluster::{
    ApiResource, ClusterReader, Json, LabelSelector, ObjectAddress, ObjectSelection, ObjectWrite, WriteAction, items,
    text,
};
use crate::value::{Error, Result};

const INPUTS: &str = "runbook/inputs";
const SECRET_VALUES: &str = "runbook/secret-values";

/// One revision of a release, as its Secret holds it.
pub(crate) struct StoredRevision {
    address: ObjectAddress,
    secret: Json,
    release: Json,
}

impl ListedRelease {
    fn storage_namespace(&self) -> &str {
        self.storage.as_ref().map_or(&self.namespace, |storage| &storage.namespace)
    }

    /// The address of the Secret that holds the revision.
    pub(crate) fn storage_address(&self) -> ObjectAddress {
        let name = revision_prefix(&self.name) + &self.revision;
        ObjectAddress { resource: secrets(), namespace: Some(self.storage_namespace().into()), name }
    }

    /// Whether the revision was made by a command that [`HelmCommand::labelled_with_inputs`] gave this digest.
    pub(crate) fn has_inputs(&self, digest: &str) -> bool {
        self.storage.as_ref().is_some_and(|storage| storage.labels[INPUTS] == format!("{digest}-{}", self.revision))
    }

    /// What [`HelmCommand::labelled_with_secret_values`] has given the revision, or else nothing.
    pub(crate) fn secret_values(&self) -> &str {
        self.storage.as_ref().map_or("", |storage| text(&storage.labels[SECRET_VALUES]))
    }

    /// Returns `None` if no Secret that holds the revision can be read.
    pub(crate) async fn read_stored(&self, cluster: &ClusterReader) -> Option<StoredRevision> {
        let address = self.storage_address();
        let secret = cluster.get(&address).await.ok()??;
        StoredRevision::decode(address, secret)
    }

    /// Reads the release from its Secret. Unlike the output of Helm's commands, that includes the chart.
    pub(crate) async fn read_with_chart(&self, cluster: &ClusterReader) -> Option<ReleaseDetails> {
        ReleaseDetails::deserialize(self.read_stored(cluster).await?.release).ok()
    }

    /// The Secrets of all of the release's revisions, each with its address.
    pub(crate) async fn read_history(&self, cluster: &ClusterReader) -> Result<Vec<(ObjectAddress, Json)>> {
        list_storage(cluster, secrets(), &self.name, self.storage_namespace()).await
    }

    /// The number of the newest revision that is in the given state.
    pub(crate) async fn newest_revision(&self, cluster: &ClusterReader, state: &str) -> Result<Option<u64>> {
        let history = self.read_history(cluster).await?;
        let is_in_state = |secret: &&Json| secret["metadata"]["labels"]["status"] == state;
        Ok(history.iter().map(|(_, secret)| secret).filter(is_in_state).filter_map(revision_number).max())
    }
}

impl HelmCommand {
    /// Labels the revision that an install or an upgrade makes with a digest of all that it is rendered from. The number
    /// is a part of the label, because later revisions inherit it.
    pub(crate) fn labelled_with_inputs(self, digest: &str, revision: u64) -> Self {
        self.option("labels", format!("{INPUTS}={digest}-{revision}"))
    }

    /// Labels the revision with a filter that tells which of its values are secret.
    pub(crate) fn labelled_with_secret_values(self, filter: &str) -> Self {
        self.option("labels", format!("{SECRET_VALUES}={filter}"))
    }
}

/// How the names of the Secrets that hold a release's revisions begin.
pub(super) fn revision_prefix(release: &str) -> String {
    format!("sh.helm.release.v1.{release}.v")
}

fn revision_number(secret: &Json) -> Option<u64> {
    text(&secret["metadata"]["labels"]["version"]).parse().ok()
}

async fn list_storage(
    cluster: &ClusterReader,
    resource: ApiResource,
    release: &str,
    namespace: &str,
) -> Result<Vec<(ObjectAddress, Json)>> {
    let labels = LabelSelector::parse(&["owner=helm".into(), format!("name={release}")])?;
    let selection =
        ObjectSelection { resource, namespace: Some(namespace.into()), labels, ..ObjectSelection::default() };
    let found = cluster.select(&selection).await?;
    Ok(found.into_iter().map(|secret| (ObjectAddress::of(&selection.resource, &secret), secret)).collect())
}

impl StoredRevision {
    /// All the revisions of a release, oldest first. They are in Secrets, or else in ConfigMaps.
    pub(crate) async fn read_all(cluster: &ClusterReader, release: &str, namespace: &str) -> Result<Vec<Self>> {
        let mut stored = list_storage(cluster, secrets(), release, namespace).await?;
        if stored.is_empty() {
            stored = list_storage(cluster, ApiResource::core("ConfigMap", "configmaps"), release, namespace).await?;
        }
        let decoded = stored.into_iter().map(|(address, secret)| Self::try_decode(address, secret));
        let mut revisions = decoded.collect::<Result<Vec<_>>>()?;
        revisions.sort_by_key(|revision| revision.release["version"].as_i64());
        Ok(revisions)
    }

    /// The latest revision of a release that is stored in Secrets.
    pub(crate) async fn read_latest(cluster: &ClusterReader, release: &str, namespace: &str) -> Result<Option<Self>> {
        let stored = list_storage(cluster, secrets(), release, namespace).await?;
        let latest = stored.into_iter().max_by_key(|(_, secret)| revision_number(secret));
        latest.map(|(address, secret)| Self::try_decode(address, secret)).transpose()
    }

    /// The revision as `helm list` and `helm status` would give it, and with its chart.
    pub(crate) fn into_release(self) -> (ListedRelease, ReleaseDetails) {
        let release = ReleaseDetails(self.release);
        let (stored, (chart, app_version)) = (&release.0, release.chart());
        let (namespace, labels) =
            (self.address.namespace.unwrap_or_default(), self.secret["metadata"]["labels"].clone());
        let listed = ListedRelease {
            name: text(&stored["name"]).into(),
            namespace: text(&stored["namespace"]).into(),
            revision: stored["version"].to_string(),
            updated: text(&stored["info"]["last_deployed"]).into(),
            status: text(&stored["info"]["status"]).into(),
            chart,
            app_version: app_version.into(),
            storage: Some(StorageDetails { namespace, labels }),
        };
        (listed, release)
    }

    pub(crate) fn try_decode(address: ObjectAddress, secret: Json) -> Result<Self> {
        let unreadable = Error::new(format!("{address} does not hold a Helm release"));
        Self::decode(address, secret).ok_or(unreadable)
    }

    fn decode(address: ObjectAddress, secret: Json) -> Option<Self> {
        let mut packed = BASE64_STANDARD.decode(text(&secret["data"]["release"])).ok()?;
        if address.resource.is_secret() {
            packed = BASE64_STANDARD.decode(packed).ok()?;
        }
        let release = serde_json::from_reader(BufReader::new(GzDecoder::new(packed.as_slice()))).ok()?;
        Some(Self { address, secret, release })
    }

    /// The Secret or ConfigMap that holds the revision.
    pub(crate) fn storage(&self) -> (&ObjectAddress, &Json) {
        (&self.address, &self.secret)
    }

    pub(crate) fn is_deployed(&self) -> bool {
        self.release["info"]["status"] == "deployed"
    }

    /// The namespace of the objects that name none.
    pub(crate) fn namespace(&self) -> &str {
        text(&self.release["namespace"])
    }

    pub(crate) fn objects(&self) -> Result<Vec<Json>> {
        parse_manifest(text(&self.release["manifest"]))
    }

    pub(crate) fn status(&self) -> &str {
        text(&self.secret["metadata"]["labels"]["status"])
    }

    pub(crate) fn started_by(&self) -> &str {
        text(&self.secret["metadata"]["labels"][STARTED_BY])
    }

    fn hook_times(&self) -> impl Iterator<Item = Timestamp> {
        let runs = items(&self.release["hooks"]).iter().map(|hook| &hook["last_run"]);
        let times = runs.flat_map(|run| [&run["started_at"], &run["completed_at"]]);
        // A rollback copies the hooks of an earlier revision, with their times.
        times.filter_map(|time| text(time).parse().ok()).filter(|time| *time >= self.start())
    }

    fn start(&self) -> Timestamp {
        let times = [&self.release["info"]["last_deployed"], &self.secret["metadata"]["creationTimestamp"]];
        times.iter().find_map(|time| text(time).parse().ok()).unwrap_or_default()
    }

    pub(crate) fn has_run_hook(&self) -> bool {
        self.hook_times().next().is_some()
    }

    /// The latest time that Helm has recorded for this revision.
    pub(crate) fn last_activity(&self) -> Timestamp {
        self.hook_times().max().unwrap_or_else(|| self.start())
    }

    /// The write that marks the revision as failed.
    pub(crate) fn failure_write(mut self, description: &str) -> Option<ObjectWrite> {
        json_patch::merge(&mut self.release, &json!({"info": {"status": "failed", "description": description}}));
        self.into_write(json!({"labels": {"status": "failed"}}))
    }

    /// Whether the object was there before Helm stored this revision, which it does before it creates any object.
    pub(crate) fn is_younger_than(&self, object: &Json) -> bool {
        // The server writes both times, in one format that sorts as text.
        text(&object["metadata"]["creationTimestamp"]) < text(&self.secret["metadata"]["creationTimestamp"])
    }

    /// The write that makes Helm take `objects` for the revision's manifest. Helm deletes and patches by that manifest.
    pub(crate) fn manifest_write(mut self, objects: &[Json]) -> Option<ObjectWrite> {
        self.release.as_object_mut()?.insert("manifest".into(), to_manifest(objects).into());
        self.into_write(json!({}))
    }

    /// Stores the release and adds `metadata` to its Secret, unless that has changed since it was read.
    fn into_write(self, mut metadata: Json) -> Option<ObjectWrite> {
        metadata["resourceVersion"] = self.secret["metadata"]["resourceVersion"].clone();
        let mut packed = Vec::new();
        GzEncoder::new(self.release.to_string().as_bytes(), Compression::default()).read_to_end(&mut packed).ok()?;
        let mut encoded = BASE64_STANDARD.encode(packed);
        if self.address.resource.is_secret() {
            encoded = BASE64_STANDARD.encode(encoded);
        }
        let patch = json!({"metadata": metadata, "data": {"release": encoded}        });
        Some(ObjectWrite::new(&self.address, WriteAction::merge_patch(patch)))
    }
}

fn secrets() -> ApiResource {
    ApiResource::core("Secret", "secrets")
}
