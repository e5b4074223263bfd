//! Derives an app's sync state and health from its sync plan.

use super::plan::SyncPlan;
use super::prune::KeepReason;
use super::record::UNFINISHED;
use crate::cluster::{ClusterReader, ObjectAddress};
use crate::contract::AppStatus;
use crate::modules::k8s::findings::{Findings, object_health_by};

/// Fills in `status`. With `is_synced` it describes the app after the plan's changes, and otherwise before them.
pub(super) async fn fill_status(plan: &SyncPlan, cluster: &ClusterReader, is_synced: bool, status: &mut AppStatus) {
    let record = plan.stored.as_ref().map(|(_, record)| record);
    status.revision = if is_synced && plan.records_revision {
        Some(plan.revision.clone())
    } else {
        record.map(|record| record.revision.clone())
    };
    let mut findings = Findings::default();
    let rule = |address: &ObjectAddress| plan.health_checks.rule_for(&address.resource).map(AsRef::as_ref);
    for item in plan.items.iter().filter(|item| item.hook.is_none()) {
        let address = item.planned.address();
        match &item.current {
            Some(object) => {
                let difference = (item.needs_write && !is_synced).then_some("differs from the source");
                let health = object_health_by(rule(address), cluster, address, object, !is_synced).await;
                findings.add_present(address, difference, health);
            }
            None if cluster.is_denied(address) => findings.add_unreadable(address),
            None => findings.add_missing(address),
        }
    }
    if let Some(namespace) = plan.namespace.as_ref().filter(|planned| planned.live.is_some() && !is_synced) {
        findings.add_difference(format!("{} differs from `namespace_metadata`", namespace.address()));
    }
    for leftover in &plan.prune_candidates {
        let difference = match &leftover.keep_reason {
            None if !is_synced => "is to be deleted".into(),
            Some(KeepReason::Blocked(reason) | KeepReason::InDoubt(reason)) => {
                format!("has left the source, and stays: {reason}")
            }
            Some(KeepReason::Released) if !is_synced => "has left the source, and is to leave the app".into(),
            Some(KeepReason::HandedOver(owner)) if !is_synced => format!("goes to the app `{owner}`"),
            _ => continue,
        };
        let (health, _) =
            object_health_by(rule(&leftover.address), cluster, &leftover.address, &leftover.live, false).await;
        findings.add_leftover(&leftover.address, &difference, health);
    }
    if cluster.is_denied(&plan.apply_set.parent) {
        plan.cleared_jobs.iter().for_each(|job| findings.add_absent_job(job.planned.address()));
        findings.require_lists(cluster);
        findings.add_unchecked("its revision, its hooks and the rarer kinds to prune, as its record is a Secret");
    } else if !is_synced {
        match record.map(|record| record.hooks_digest.as_str()) {
            Some(UNFINISHED) => findings.add_difference("the last sync did not finish"),
            Some(digest) if digest != plan.hooks_digest => findings.add_difference("its hooks have changed"),
            None if !findings.has_differences() && plan.needs_sync() => {
                findings.add_difference("its hooks have not run");
            }
            _ => {}
        }
        let kinds = cluster.unlisted_kinds().join(", ");
        if !kinds.is_empty() {
            findings.add_unchecked(format!("what is to be pruned of the kinds that this user may not list: {kinds}"));
        }
    }
    findings.fill(status);
}
