//! Keeps the undo of a release from losing fields of its custom resources, which the server drops without an error if
//! their CRD lacks them.

use itertools::Itertools;
use serde::Deserialize;

use super::drift::{find_address, without_empty_fields};
use super::target::{HelmReader, Release};
use super::undo::{HelmUndo, read_other};
use crate::cluster::{Json, ObjectAddress, ObjectWrite, WriteAction, is_invalid, is_not_found, text};
use crate::contract::UndoRequest;
use crate::controller::Deadline;
use crate::modules::k8s::object_undo::{SCHEMA_DELAY, lacks_field};
use crate::modules::k8s::undo::UNDO;
use crate::value::Result;

/// The CRDs that a run has updated before it changed a release.
pub(super) struct ChangedSchemas<'a> {
    helm: &'a HelmReader,
    state: &'a HelmUndo,
    /// The write that restores each.
    undos: Vec<ObjectWrite>,
}

impl<'a> ChangedSchemas<'a> {
    pub(super) fn of_run(helm: &'a HelmReader, state: &'a HelmUndo, request: &UndoRequest) -> Self {
        let earlier = request.records_of_target.iter().take_while(|record| !std::ptr::eq(**record, request.record));
        let undos = earlier
            .filter(|record| record.kind == UNDO.name)
            .map(|record| &record.state["undo"])
            .filter(|undo| ObjectAddress::deserialize(&undo["address"]).is_ok_and(|address| address.resource.is_crd()))
            .filter_map(|undo| ObjectWrite::deserialize(undo).ok())
            .unique_by(|undo| undo.address.name.clone())
            .filter(|undo| matches!(undo.action, WriteAction::Patch { .. }));
        Self { helm, state, undos: undos.collect() }
    }

    /// A CRD that is yet to be restored, and that would not store one of the manifests whole.
    pub(super) async fn find_obstacle(&self, manifests: &[Json]) -> Result<Option<ObjectAddress>> {
        // Check mode has restored these, although the server does not know that.
        for undo in self.undos.iter().filter(|undo| !self.helm.is_changed_by_earlier_task(&undo.address)) {
            let Some(definition) = self.helm.required_cluster()?.get(&undo.address).await? else { continue };
            // A restored CRD takes effect a moment after it is stored. A field that it still lacks was never stored.
            let deadline = Deadline::new(SCHEMA_DELAY, SCHEMA_DELAY / 4);
            for manifest in manifests.iter().filter(|manifest| defines(&definition, manifest)) {
                while !self.has_room_for(manifest).await? {
                    if !undo.is_noop(&definition) {
                        return Ok(Some(undo.address.clone()));
                    }
                    if !deadline.pause_for_retry().await {
                        break;
                    }
                }
            }
        }
        Ok(None)
    }

    async fn has_room_for(&self, manifest: &Json) -> Result<bool> {
        let cluster = self.helm.required_cluster()?;
        let Some(address) = find_address(cluster, manifest, &self.state.namespace).await? else { return Ok(false) };
        let (live, content) = (cluster.get(&address).await?, content_of(manifest));
        let action = if live.is_some() {
            WriteAction::merge_patch(content.clone())
        } else {
            WriteAction::Create(manifest.clone())
        };
        Ok(match cluster.dry_run(&ObjectWrite::new(&address, action), live.as_ref()).await {
            Ok(stored) => !lacks_field(&stored, &content),
            Err(rejection) => !is_invalid(&rejection) && !is_not_found(&rejection),
        })
    }

    /// The writes that give the restored release's custom resources the fields that they lost under another schema. That
    /// may also be one of the release's own, since Helm does not wait for a CRD that it has rolled back.
    pub(super) async fn plan_lost_fields(&self, (listed, release): &Release) -> Result<Vec<ObjectWrite>> {
        let (cluster, manifests) = (self.helm.required_cluster()?, release.objects()?);
        let mut definitions =
            manifests.iter().filter(|object| object["kind"] == "CustomResourceDefinition").cloned().collect_vec();
        if !definitions.is_empty() {
            let made = read_other(self.helm, listed, self.state.last_revision() + 1).await;
            let made = made.map(|made| made.objects()).transpose()?;
            definitions.retain(|definition| made.as_ref().is_some_and(|made| !made.contains(definition)));
        }
        for undo in &self.undos {
            definitions.extend(cluster.get(&undo.address).await?);
        }
        let mut writes = Vec::new();
        for manifest in manifests.iter().filter(|object| definitions.iter().any(|crd| defines(crd, object))) {
            let Some(address) = find_address(cluster, manifest, &self.state.namespace).await? else { continue };
            let Some(live) = cluster.get(&address).await? else { continue };
            let Some(lost) = missing_fields(&live, &content_of(manifest)) else { continue };
            let write = ObjectWrite::new(&address, WriteAction::merge_patch(lost.clone()));
            let stored = cluster.dry_run(&write, Some(&live)).await;
            if stored.is_ok_and(|stored| missing_fields(&stored, &lost).as_ref() != Some(&lost)) {
                writes.push(write);
            }
        }
        Ok(writes)
    }
}

fn defines(definition: &Json, object: &Json) -> bool {
    let group = text(&object["apiVersion"]).split('/').next().unwrap_or_default();
    definition["spec"]["group"] == group && definition["spec"]["names"]["kind"] == object["kind"]
}

/// The fields of a manifest that its CRD decides on.
fn content_of(manifest: &Json) -> Json {
    let fields = manifest.as_object().into_iter().flatten();
    let content = fields.filter(|(key, _)| !["apiVersion", "kind", "metadata", "status"].contains(&key.as_str()));
    content.filter_map(|(key, value)| Some((key, without_empty_fields(value)?))).collect()
}

/// The merge patch that adds what `live` lacks of `wanted`.
fn missing_fields(live: &Json, wanted: &Json) -> Option<Json> {
    lacks_field(live, wanted).then(|| match wanted {
        Json::Object(fields) => {
            fields.iter().filter_map(|(key, inner)| Some((key, missing_fields(&live[key], inner)?))).collect()
        }
        other => other.clone(),
    })
}
