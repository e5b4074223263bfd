//! Which of the objects that have left the source may be deleted.

use std::cmp::Reverse;

use super::declared::{is_precious, is_skipped, protection, rank, wave};
use super::is_removal;
use super::record::ApplySet;
use super::survey::Item;
use crate::cluster::{ClusterReader, Json, ObjectAddress};
use crate::contract::Args;
use crate::modules::k8s::manifests::Document;
use crate::value::Result;

pub(super) struct Leftover {
    pub address: ObjectAddress,
    pub live: Json,
    pub stays: Option<Reprieve>,
}

pub(super) enum Reprieve {
    /// Its own annotation asks for it, so nothing is amiss.
    Marked,
    Because(String),
}

impl Leftover {
    /// The reverse of the order of their making, with what holds other objects last.
    pub fn order(&self) -> (bool, Reverse<(i64, u8)>) {
        let rank = rank(&self.address.resource);
        (rank == 0, Reverse((wave(&self.live).unwrap_or_default(), rank)))
    }
}

/// `cluster` is a draft, which is told of each deletion.
pub(super) async fn leftovers(
    args: &Args,
    cluster: &ClusterReader,
    set: &ApplySet,
    items: &[Item],
    documents: &[Document],
    members: Vec<(ObjectAddress, Json)>,
) -> Result<Vec<Leftover>> {
    let staying = members.into_iter().filter(|(_, live)| live["metadata"]["deletionTimestamp"].is_null());
    let mut leftovers: Vec<_> = staying.map(|(address, live)| Leftover { address, live, stays: None }).collect();
    leftovers.sort_by_key(Leftover::order);
    if leftovers.iter().any(|it| rank(&it.address.resource) == 0) {
        for step in items.iter().map(|item| &item.step).filter(|step| step.live.is_none()) {
            cluster.record_simulated(step.address(), None, step.forecast.clone());
        }
        if is_removal(args) {
            cluster.record_simulated(&set.parent, None, None);
        }
    }
    for Leftover { address, live, stays } in &mut leftovers {
        let kind = &address.resource.kind;
        let is_needed = || items.iter().any(|item| holds(address, item.step.address()));
        let is_its = |it: &Document| it.kind() == kind && it.name() == address.name && is_skipped(&it.body);
        *stays = if protection(live, is_removal(args)).is_some() || documents.iter().any(is_its) {
            Some(Reprieve::Marked)
        } else if !args.flag("prune") && !is_removal(args) {
            Some(Reprieve::Because("`prune` is off".into()))
        } else if is_precious(&address.resource) && !args.texts("also_prune").contains(kind) {
            Some(Reprieve::Because(format!("`also_prune` does not name {kind}")))
        } else if rank(&address.resource) > 0 {
            None
        } else if is_needed() {
            Some(Reprieve::Because("objects of the source need it".into()))
        } else {
            cluster.deletion_risk(address, live).await?.map(Reprieve::Because)
        };
        if stays.is_none() {
            cluster.record_simulated(address, Some(live), None);
        }
    }
    Ok(leftovers)
}

/// Whether that namespace or definition would take the object along.
pub(super) fn holds(holder: &ObjectAddress, object: &ObjectAddress) -> bool {
    match holder.resource.kind.as_str() {
        "Namespace" => object.namespace.as_ref() == Some(&holder.name),
        _ => holder.name == format!("{}.{}", object.resource.plural, object.resource.group()),
    }
}
