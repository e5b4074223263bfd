//! Decides which of the objects that have left the source may be deleted.

use std::cmp::Reverse;

use super::annotations::{deletes_claims, holds_data, kind_rank, sync_wave};
use super::conventions::Conventions;
use super::dry_run::DryRun;
use super::handover::find_handovers;
use super::is_removal;
use super::item::SyncItem;
use super::record::ApplySet;
use super::sync_options::SyncOptions;
use crate::cluster::{self, ClusterReader, Json, ObjectAddress, is_invalid};
use crate::contract::{Args, Context};
use crate::modules::k8s::manifests::Document;
use crate::value::{Error, Result};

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
    /// It stays and leaves the app, so that no later run prunes it. Flux forgets what it does not prune, and a
    /// release that takes an object leaves the app's marks on it.
    Released,
    /// Another app of the run, which is named here, takes it.
    HandedOver(String),
    /// It may have moved to an application that cannot be read. The text tells the user which.
    InDoubt(String),
    /// Something else prevents the deletion. The text tells the user what.
    Blocked(String),
}

impl PruneCandidate {
    pub(super) fn may_be_handed_over(&self) -> bool {
        matches!(self.keep_reason, Some(KeepReason::HandedOver(_) | KeepReason::InDoubt(_)))
    }

    /// Whether it is a namespace or a CRD that cannot be deleted yet.
    pub(super) fn is_blocked_container(&self) -> bool {
        kind_rank(&self.address.resource) == 0 && matches!(self.keep_reason, Some(KeepReason::Blocked(_)))
    }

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
    context: &Context,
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
    let may_prune = args.flag("prune") || is_removal(args);
    let conventions = Conventions::of(args);
    let releases = conventions == Conventions::Flux;
    let candidates = leftovers.iter().filter(|_| may_prune || releases).collect();
    let mut handovers = find_handovers(context, set, cluster, candidates).await.into_iter();
    for PruneCandidate { address, live, keep_reason } in &mut leftovers {
        let handover = handovers.next().flatten();
        let kind = &address.resource.kind;
        let is_needed = || items.iter().any(|item| contains_object(address, item.planned.address()));
        let is_skipped_manifest = |document: &Document| {
            document.kind() == kind && document.name() == address.name && conventions.is_skipped(&document.body)
        };
        let is_kept = SyncOptions::of(args, live).forbids_deletion(is_removal(args));
        *keep_reason = if documents.iter().any(is_skipped_manifest) || (is_kept && !releases) {
            Some(KeepReason::Annotated)
        } else if releases && (is_kept || !may_prune) {
            // The app that takes the object may be writing its own marks at this moment.
            handover.filter(|reason| matches!(reason, KeepReason::HandedOver(_))).or(Some(KeepReason::Released))
        } else if !may_prune {
            Some(KeepReason::Blocked("`prune` is off".into()))
        } else if handover.is_some() {
            handover
        } else if let Some(reason) = data_at_stake(args, address, live) {
            Some(KeepReason::Blocked(reason))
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

/// Why the object may not be deleted, if data would go with it that `also_prune` does not give up.
pub(in crate::modules::k8s) fn data_at_stake(args: &Args, address: &ObjectAddress, live: &Json) -> Option<String> {
    let (kind, allowed) = (&address.resource.kind, args.texts("also_prune"));
    if holds_data(&address.resource) && !allowed.contains(kind) {
        return Some(format!("`also_prune` does not name {kind}"));
    }
    (deletes_claims(live) && !allowed.iter().any(|kind| kind == "PersistentVolumeClaim"))
        .then(|| "its claims would go with it, and `also_prune` does not name PersistentVolumeClaim".into())
}

/// Has an object that is to be pruned deleted just before the item in whose way it is. A Service that is renamed and
/// keeps its node port is an example, and so is an Ingress that a webhook refuses for the old one's host.
pub(super) fn clear_the_way(items: &mut [SyncItem], candidates: &mut Vec<PruneCandidate>) {
    for item in items.iter_mut().filter(|item| item.needs_write && item.hook.is_none()) {
        let (address, wanted) = (item.planned.address(), item.planned.write.body());
        let is_in_the_way = |old: &mut PruneCandidate| {
            let full_name = format!("{}/{}", old.address.namespace.as_deref().unwrap_or_default(), old.address.name);
            let is_named = |message: &str| message.split([' ', '"', '\'', ',']).any(|word| word == full_name);
            old.keep_reason.is_none()
                && old.address.resource.is(address.resource.group(), &address.resource.kind)
                && (shares_allocation(&old.live, wanted)
                    || matches!(&item.dry_run, DryRun::Rejected(rejection) if is_named(&rejection.message)))
        };
        let obstacles: Vec<_> = candidates.extract_if(.., is_in_the_way).map(|old| (old.address, old.live)).collect();
        if !obstacles.is_empty() {
            item.predecessors.extend(obstacles);
            // An object that is invalid for another reason still stops the sync.
            let is_only_obstacle =
                |rejection: &Error| !is_invalid(rejection) || rejection.message.contains("allocated");
            if !matches!(&item.dry_run, DryRun::Rejected(rejection) if !is_only_obstacle(rejection)) {
                item.dry_run = DryRun::Impossible;
            }
        }
    }
}

/// Whether two Services have a node port or a cluster address in common, which only one can have at a time.
pub(super) fn shares_allocation(one: &Json, other: &Json) -> bool {
    let allocations = |service: &Json| -> Vec<Json> {
        let spec = &service["spec"];
        let ports = cluster::items(&spec["ports"]).iter().map(|port| &port["nodePort"]);
        let all = ports.chain([&spec["healthCheckNodePort"], &spec["clusterIP"]]);
        let is_allocated = |value: &&Json| !value.is_null() && **value != 0 && **value != "" && **value != "None";
        all.filter(|_| service["kind"] == "Service").filter(is_allocated).cloned().collect()
    };
    let taken = allocations(one);
    allocations(other).iter().any(|wanted| taken.contains(wanted))
}

/// Whether deleting `parent`, which is a namespace or a CRD, would also delete `object`.
pub(super) fn contains_object(parent: &ObjectAddress, object: &ObjectAddress) -> bool {
    match parent.resource.kind.as_str() {
        "Namespace" => object.namespace.as_ref() == Some(&parent.name),
        _ => parent.name == format!("{}.{}", object.resource.plural, object.resource.group()),
    }
}
