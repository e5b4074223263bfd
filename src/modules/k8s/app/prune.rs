//! Decides which of the objects that have left the source may be deleted.

use std::cmp::Reverse;

use super::annotations::{deletion_protection, holds_data, is_skipped, kind_rank, sync_wave};
use super::is_removal;
use super::plan::SyncItem;
use super::record::ApplySet;
use crate::cluster::{ClusterReader, Json, ObjectAddress};
use crate::contract::Args;
use crate::modules::k8s::manifests::Document;
use crate::value::Result;

/// An object that the app owns but that is no longer in its source.
pub(super) struct PruneCandidate {
    pub address: ObjectAddress,
    pub live: Json,
    /// Why the object is kept, or `None` if it is to be deleted.
    pub keep_reason: Option<KeepReason>,
}

pub(super) enum KeepReason {
    /// An annotation on the object or on its manifest asks to keep it, so the app still counts as in sync.
    Annotated,
    /// Something else prevents the deletion. The text tells the user what.
    Blocked(String),
}

impl PruneCandidate {
    /// The sort key for deletion: the reverse of the order of creation, with namespaces and CRDs last.
    pub(super) fn deletion_order(&self) -> (bool, Reverse<(i64, u8)>) {
        let rank = kind_rank(&self.address.resource);
        (rank == 0, Reverse((sync_wave(&self.live).unwrap_or_default(), rank)))
    }
}

/// Sorts the app's `members` that have left the source into deletion order, and decides for each whether it is kept.
///
/// Each planned deletion is recorded in `cluster`, so it must be an overlay that no other task reads.
pub(super) async fn plan_pruning(
    args: &Args,
    cluster: &ClusterReader,
    set: &ApplySet,
    items: &[SyncItem],
    documents: &[Document],
    members: Vec<(ObjectAddress, Json)>,
) -> Result<Vec<PruneCandidate>> {
    let not_terminating = members.into_iter().filter(|(_, live)| live["metadata"]["deletionTimestamp"].is_null());
    let mut leftovers: Vec<_> =
        not_terminating.map(|(address, live)| PruneCandidate { address, live, keep_reason: None }).collect();
    leftovers.sort_by_key(PruneCandidate::deletion_order);
    if leftovers.iter().any(|leftover| kind_rank(&leftover.address.resource) == 0) {
        for planned in items.iter().map(|item| &item.planned).filter(|planned| planned.live.is_none()) {
            cluster.record_simulated(planned.address(), None, planned.predicted.clone());
        }
        if is_removal(args) {
            cluster.record_simulated(&set.parent, None, None);
        }
    }
    for PruneCandidate { address, live, keep_reason } in &mut leftovers {
        let kind = &address.resource.kind;
        let is_needed = || items.iter().any(|item| contains_object(address, item.planned.address()));
        let is_skipped_manifest = |document: &Document| {
            document.kind() == kind && document.name() == address.name && is_skipped(&document.body)
        };
        *keep_reason =
            if deletion_protection(live, is_removal(args)).is_some() || documents.iter().any(is_skipped_manifest) {
                Some(KeepReason::Annotated)
            } else if !args.flag("prune") && !is_removal(args) {
                Some(KeepReason::Blocked("`prune` is off".into()))
            } else if holds_data(&address.resource) && !args.texts("also_prune").contains(kind) {
                Some(KeepReason::Blocked(format!("`also_prune` does not name {kind}")))
            } else if kind_rank(&address.resource) > 0 {
                None
            } else if is_needed() {
                Some(KeepReason::Blocked("objects of the source need it".into()))
            } else {
                cluster.deletion_risk(address, live).await?.map(KeepReason::Blocked)
            };
        if keep_reason.is_none() {
            cluster.record_simulated(address, Some(live), None);
        }
    }
    Ok(leftovers)
}

/// Whether deleting `parent`, which is a namespace or a CRD, would also delete `object`.
pub(super) fn contains_object(parent: &ObjectAddress, object: &ObjectAddress) -> bool {
    match parent.resource.kind.as_str() {
        "Namespace" => object.namespace.as_ref() == Some(&parent.name),
        _ => parent.name == format!("{}.{}", object.resource.plural, object.resource.group()),
    }
}
