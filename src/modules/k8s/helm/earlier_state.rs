//! Reads, before a change to a release, what Helm's own history will not tell its undo.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::deployment::ReleaseUpdate;
use super::drift::{locate_objects, read_objects};
use super::pending::{AbandonedRevision, read_newest};
use super::release::release_status;
use super::target::{HelmReader, Release};
use crate::cluster::helm::{ListedRelease, RELEASE_STATES, ReleaseDetails};
use crate::cluster::{Json, ObjectAddress};
use crate::contract::Args;
use crate::modules::k8s::object_undo::ObjectUndo;
use crate::modules::k8s::recovery::is_terminating;
use crate::value::Result;

/// A release, and the objects around it, before a change.
#[derive(Clone)]
pub(super) struct EarlierState {
    pub name: String,
    pub namespace: String,
    /// The latest revision, even if it is uninstalled.
    pub latest: Option<(ListedRelease, ReleaseDetails)>,
    /// Set if the latest revision is pending, and no Helm works at it.
    pub abandoned: Option<AbandonedRevision>,
    /// The revision to which the undo returns, if that is not the latest.
    pub restored: Option<Release>,
    pub overwritten: Vec<OverwrittenObject>,
    /// The label that tells which of the next revision's values are secret.
    pub secret_values: String,
}

/// An object whose state is in no revision: one that the release takes over, or an edited one that it repairs. It is part
/// of the journal's format.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct OverwrittenObject {
    pub address: ObjectAddress,
    pub before: Json,
    /// `None` until Helm has succeeded.
    after: Option<Json>,
}

impl EarlierState {
    /// `update` is `None` if the chart has not been rendered.
    pub(super) async fn read(
        args: &Args,
        helm: &HelmReader,
        latest: Option<(ListedRelease, ReleaseDetails)>,
        update: Option<&ReleaseUpdate>,
    ) -> Result<Self> {
        let [name, namespace] =
            ["release_name", "release_namespace"].map(|option| args.required_text(option).to_owned());
        let cluster = helm.required_cluster()?;
        let candidates = match update {
            None => Vec::new(),
            Some(update) if !update.drift.is_empty() => {
                locate_objects(cluster, update.after.objects.clone(), &namespace).await?
            }
            Some(update) => {
                let old = locate_objects(cluster, update.before.objects.clone(), &namespace).await?;
                let mut new = locate_objects(cluster, update.release.objects()?, &namespace).await?;
                new.retain(|(address, _)| !has_object(&old, address));
                new
            }
        };
        let existing = read_objects(cluster, candidates).await?.into_iter().filter(|(_, live)| !is_terminating(live));
        let overwritten =
            existing.map(|(address, before)| OverwrittenObject { address, before, after: None }).collect();
        Ok(Self { name, namespace, latest, abandoned: None, restored: None, overwritten, secret_values: String::new() })
    }

    /// The number of the revision that an install or an upgrade makes.
    pub(super) fn next_revision(&self) -> u64 {
        self.latest.as_ref().and_then(|(listed, _)| listed.revision.parse().ok()).unwrap_or(0) + 1
    }

    /// The result field `status`, after the change.
    pub(super) async fn read_status(&self, helm: &HelmReader) -> Option<Json> {
        let (listed, release) = helm.read_latest(&self.name, &self.namespace, RELEASE_STATES).await.ok()??;
        Some(release_status(&listed, release.values()))
    }

    /// Adds to the undo record what the change has made of the overwritten objects.
    pub(super) async fn amendment(&self, helm: &HelmReader) -> Option<Json> {
        let mut overwritten = Some(self.overwritten.clone()).filter(|objects| !objects.is_empty())?;
        for object in &mut overwritten {
            object.after = helm.cluster()?.get(&object.address).await.ok()?;
        }
        Some(json!({"overwritten": overwritten}))
    }
}

impl OverwrittenObject {
    /// Returns `None` if someone has deleted the object since, so that there is nothing to hand back.
    pub(super) fn undo(&self, helm: &HelmReader, live: Option<&Json>) -> Option<ObjectUndo> {
        // With `atomic`, Helm deletes what a failed install has taken over, and then there is neither state.
        (live.is_some() || self.after.is_none()).then(|| {
            ObjectUndo::between(&self.address, &helm.field_manager(), &self.before, self.after.as_ref().or(live))
        })
    }
}

/// The last revision that has worked. If it has failed only after Helm's own wait, the one before it is superseded.
pub(in crate::modules::k8s) async fn read_last_deployed(
    helm: &HelmReader,
    latest: &ListedRelease,
) -> Result<Option<Release>> {
    match read_newest(helm, latest, "deployed").await? {
        None => read_newest(helm, latest, "superseded").await,
        deployed => Ok(deployed),
    }
}

pub(super) fn has_object(objects: &[(ObjectAddress, Json)], address: &ObjectAddress) -> bool {
    objects.iter().any(|(other, _)| other.is_same_object(address))
}
