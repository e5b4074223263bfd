//! Tries an app's writes as dry runs before the first is made, and decides which refusals stop the sync.

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::MAX_CONCURRENT_REQUESTS;
use super::annotations::SyncPhase;
use super::conventions::Conventions;
use super::item::SyncItem;
use super::prune::shares_allocation;
use super::sync_options::SyncOptions;
use crate::cluster::{
    ClusterReader, Json, is_access_error, is_invalid, is_not_found, is_refusal_of, is_unauthorized_write,
};
use crate::contract::Args;
use crate::modules::k8s::planned_write::PlannedWrite;
use crate::value::{Error, Result};

/// What the server has said to an item's write.
pub(super) enum DryRun {
    Untried,
    /// Holds what the server would store, if it has told that.
    Accepted(Option<Json>),
    Rejected(Error),
    /// The server cannot judge the write before the sync has made others.
    Impossible,
}

/// A reader that sees the namespaces and CRDs as they are once the `items` and `namespace` are written.
pub(super) fn with_new_containers(
    cluster: &ClusterReader,
    items: &[SyncItem],
    namespace: Option<&PlannedWrite>,
) -> ClusterReader {
    let overlay = cluster.fork();
    let containers = items.iter().filter(|item| item.needs_write && item.apply_order().1 == 0);
    for planned in containers.map(|item| &item.planned).chain(namespace) {
        overlay.record_simulated(planned.address(), planned.live.as_ref(), planned.predicted.clone());
    }
    overlay
}

/// Tries the creations that have not been tried. Those in a namespace or of a kind that `overlay` only simulates stay
/// untried.
pub(super) async fn dry_run_creations(
    cluster: &ClusterReader,
    overlay: &ClusterReader,
    items: &mut [SyncItem],
) -> Result<()> {
    let untried = items.iter_mut().filter(|item| item.needs_write && matches!(item.dry_run, DryRun::Untried));
    let dry_runs = untried.filter_map(|item| {
        // The overlay has the namespaces and CRDs themselves too.
        let reader = if item.apply_order().1 == 0 { cluster } else { overlay };
        (!reader.is_simulated(item.planned.address())).then(|| dry_run_creation(reader, item).boxed())
    });
    stream::iter(dry_runs.collect_vec()).buffered(MAX_CONCURRENT_REQUESTS).try_collect().await
}

async fn dry_run_creation(cluster: &ClusterReader, item: &mut SyncItem) -> Result<()> {
    let write = &item.planned.write;
    let is_replacement = item.predecessors.iter().any(|(address, _)| *address == write.address);
    item.dry_run = match cluster.dry_run_creation(write, is_replacement).await {
        Ok(stored) => DryRun::Accepted(stored),
        Err(failure) if is_access_error(&failure) => return Err(failure),
        Err(rejection) => DryRun::Rejected(rejection),
    };
    Ok(())
}

/// Fails with the first refusal that no earlier write of the sync can mend. A check may have a token that only reads.
pub(super) fn require_accepted(args: &Args, items: &[SyncItem], check_mode: bool) -> Result<()> {
    let writes = items.iter().filter(|item| item.needs_write).collect_vec();
    for item in &writes {
        let DryRun::Rejected(rejection) = &item.dry_run else { continue };
        let earlier = writes.iter().copied().filter(|other| position(other) < position(item)).collect_vec();
        let may_pass = if is_unauthorized_write(rejection) {
            // An impersonated user has the same rights in a check as in the run.
            let is_writer_refused = item.planned.write.user.as_ref().is_some_and(|user| is_refusal_of(rejection, user));
            (check_mode && !is_writer_refused)
                || earlier.iter().any(|other| other.planned.address().resource.kind.ends_with("RoleBinding"))
        } else if is_invalid(rejection) {
            rejection.message.contains("already allocated") && writes.iter().any(|other| frees_port(other, item))
        } else {
            SyncOptions::of(args, item.planned.write.body()).may_skip_dry_run()
                || may_be_admitted_later(item, rejection, &earlier)
        };
        if !may_pass {
            return Err(with_hint(args, item, rejection.clone()).at(&item.location));
        }
    }
    Ok(())
}

/// The item's place in the sync: its first phase, its wave and its rank.
fn position(item: &SyncItem) -> (SyncPhase, i64, u8) {
    let phase = item.hook.as_ref().and_then(|hook| hook.phases.first().copied()).unwrap_or(SyncPhase::Sync);
    let (wave, rank) = item.apply_order();
    (phase, wave, rank)
}

/// Whether `other` is a Service that has a port or an address which `item` wants, and gives that up in time.
fn frees_port(other: &SyncItem, item: &SyncItem) -> bool {
    let wanted = item.planned.write.body();
    let has_it = other.current.as_ref().is_some_and(|live| shares_allocation(live, wanted));
    let is_replaced = std::ptr::eq(other, item) && !item.predecessors.is_empty();
    let gives_it_up = position(other) <= position(item) && !shares_allocation(other.planned.write.body(), wanted);
    has_it && (is_replaced || gives_it_up)
}

/// Whether a webhook, a policy or a quota may accept the object once the `earlier` items are written.
fn may_be_admitted_later(item: &SyncItem, rejection: &Error, earlier: &[&SyncItem]) -> bool {
    let mentions = |words: &str| rejection.message.contains(words);
    let (phase, wave, _) = position(item);
    let may_matter = |other: &&SyncItem| {
        let (address, (other_phase, other_wave, _)) = (other.planned.address(), position(other));
        let governs_admission = address.resource.group() == "admissionregistration.k8s.io"
            || matches!(address.resource.kind.as_str(), "Namespace" | "ResourceQuota" | "LimitRange");
        let is_named = mentions(&address.name)
            && (address.name != item.planned.address().name || mentions("not found") || mentions("not exist"));
        // An earlier wave may run any program, and the sync may be the one that starts a webhook's server.
        (other_phase, other_wave) < (phase, wave) || governs_admission || is_named || mentions("failed calling webhook")
    };
    // What is replaced counts against a quota only until it is deleted.
    mentions("does not support dry run") || !item.predecessors.is_empty() || earlier.iter().any(may_matter)
}

fn with_hint(args: &Args, item: &SyncItem, rejection: Error) -> Error {
    let mentions = |words: &str| rejection.message.contains(words);
    let is_in_app_namespace = item.planned.address().namespace.as_deref() == args.text("namespace");
    let is_immutable = (mentions("immutable") || mentions("Forbidden: updates to")) && item.planned.live.is_some();
    let is_replaceable = |live| SyncOptions::of(args, live).is_replaceable(&item.planned.address().resource);
    let is_replaceable = item.planned.live.as_ref().is_some_and(is_replaceable);
    if Conventions::of(args) == Conventions::Flux {
        let hint =
            "to have it deleted and created again, annotate it with `kustomize.toolkit.fluxcd.io/force: enabled`";
        if is_immutable && is_replaceable { rejection.hint(hint) } else { rejection }
    } else if is_not_found(&rejection) && is_in_app_namespace && mentions("namespaces \"") {
        rejection.hint("set `create_namespace: true`")
    } else if mentions("field not declared in schema") {
        rejection.hint("to have the server drop unknown fields, use the sync option `Validate=false`")
    } else if is_immutable {
        rejection.hint(if is_replaceable {
            "to have the object deleted and created again, give it the sync option `Force=true`"
        } else {
            "it holds data or must not be pruned, so not even `Force=true` deletes it"
        })
    } else {
        rejection
    }
}
