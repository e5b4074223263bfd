//! Plans the writes that a sync makes before and after it applies the source's own objects.

use super::annotations::{HelmAction, is_runnable};
use super::conventions::Conventions;
use super::helm_release::adoption_write;
use super::is_removal;
use super::origin::OWNER_FIELD;
use super::plan::SyncPlan;
use super::prune::{KeepReason, PruneCandidate};
use super::record::{AppRecord, ApplySet, REVISION_FIELD, UNFINISHED};
use super::sync_options::SyncOptions;
use crate::cluster::{Json, ObjectAddress, ObjectWrite, WriteAction};
use crate::contract::Args;
use crate::modules::k8s::operation::WriteRole;
use crate::modules::k8s::planned_write::PlannedWrite;

#[derive(Default)]
pub(super) struct SurroundingWrites {
    /// Updates the record to cover both the old objects and the new ones.
    pub opening: Option<PlannedWrite>,
    /// The opening write, if it can change only the revision. Whether it does depends on the commit that is checked
    /// out, so a plan allows it either way and does not count it.
    pub revision_update: Option<PlannedWrite>,
    /// The deletions. Those of one group can be made concurrently.
    pub pruning: Vec<Vec<PlannedWrite>>,
    /// Finishes the takeover of Helm releases, and updates the record to its final state. With `state: absent`,
    /// releases the kept objects and deletes the record.
    pub closing: Vec<PlannedWrite>,
}

pub(super) fn plan_deletion(address: &ObjectAddress, live: &Json) -> PlannedWrite {
    PlannedWrite::new(ObjectWrite::deletion(address, live), Some(live.clone()))
}

impl SurroundingWrites {
    pub(super) fn plan(args: &Args, plan: &SyncPlan) -> Self {
        let (pruned, kept): (Vec<_>, Vec<_>) =
            plan.prune_candidates.iter().partition(|leftover| leftover.keep_reason.is_none());
        let groups = pruned.chunk_by(|one, next| one.deletion_order() == next.deletion_order());
        let pruning = groups.map(|group| group.iter().map(|leftover| plan_prune(args, leftover)).collect()).collect();
        let mut writes = Self { pruning, ..Self::default() };
        let update = |write, leftover: &PruneCandidate| PlannedWrite::new(write, Some(leftover.live.clone()));
        // The app that gets an object changes its marks itself.
        let staying = kept.iter().filter(|leftover| !leftover.may_be_handed_over());
        if is_removal(args) {
            let released = staying.map(|leftover| update(ApplySet::release_write(&leftover.address), leftover));
            let record = plan
                .stored
                .iter()
                .filter(|_| !plan.keeps_record)
                .map(|(secret, _)| plan_deletion(&plan.apply_set.parent, secret));
            writes.closing = released.chain(record.map(|planned| as_record(planned, plan))).collect();
            return writes;
        }
        let from_helm = staying.filter(|leftover| !plan.apply_set.owns(&leftover.address, &leftover.live));
        let adopted = from_helm.map(|leftover| update(adoption_write(&plan.apply_set, &leftover.address), leftover));
        let released = kept.iter().filter(|leftover| matches!(leftover.keep_reason, Some(KeepReason::Released)));
        let released = released.map(|leftover| update(ApplySet::release_write(&leftover.address), leftover));
        writes.closing = adopted.chain(released).chain(plan.releases.writes.iter().cloned()).collect();
        writes.plan_record(plan, &kept);
        writes
    }

    fn plan_record(&mut self, plan: &SyncPlan, kept: &[&PruneCandidate]) {
        let (secret, before) = plan.stored.clone().unzip();
        let syncs = plan.needs_sync();
        let mut closing = AppRecord {
            revision: before.as_ref().filter(|_| !syncs).map_or(&plan.revision, |record| &record.revision).clone(),
            namespaces: [plan.apply_set.namespace.clone()].into(),
            hooks_digest: plan.hooks_digest.clone(),
            jobs: plan.job_digests(),
            origin: plan.apply_set.origin.clone(),
            ..AppRecord::default()
        };
        for address in plan.source_addresses().chain(kept.iter().map(|leftover| &leftover.address)) {
            closing.include(address);
        }
        // A kind or a namespace that is listed without need does no harm, so that alone is not worth a change.
        if let Some(before) = before.as_ref().filter(|_| !syncs) {
            closing.kinds.extend(before.kinds.iter().cloned());
            closing.namespaces.extend(before.namespaces.iter().cloned());
        }
        let mut opening = AppRecord { releases: plan.releases.names.clone(), ..closing.clone() };
        let replaced = plan.items.iter().flat_map(|item| &item.predecessors).map(|(address, _)| address);
        for address in plan.prune_candidates.iter().map(|leftover| &leftover.address).chain(replaced) {
            opening.include(address);
        }
        if syncs {
            opening.jobs.retain(|digest| before.as_ref().is_some_and(|before| before.jobs.contains(digest)));
        }
        if syncs && !closing.hooks_digest.is_empty() {
            opening.hooks_digest = UNFINISHED.into();
            opening.is_installing = plan.action == Some(HelmAction::Install);
        }
        let write = |record, secret| as_record(PlannedWrite::new(plan.apply_set.record_write(record), secret), plan);
        let opening_write = write(&opening, secret);
        if closing != opening {
            let mut last = write(&closing, opening_write.predicted.clone());
            // The prediction lacks the managers, which would tell that the apply removes the optional keys.
            if let Some(predicted) = &mut last.predicted {
                predicted["data"] = last.write.body()["data"].clone();
            }
            self.closing.push(last);
        }
        let revision = opening.revision.clone();
        if syncs && before.clone().is_some_and(|before| AppRecord { revision, ..before } == opening) {
            self.revision_update = Some(opening_write.clone());
        }
        self.opening = (before.as_ref() != Some(&opening)).then_some(opening_write);
    }
}

fn plan_prune(args: &Args, PruneCandidate { address, live, .. }: &PruneCandidate) -> PlannedWrite {
    let mut planned = plan_deletion(address, live);
    planned.write.user = Conventions::writer(args);
    if Conventions::of(args).is_hook(live) && is_runnable(&address.resource) {
        planned.hints.role = WriteRole::Hook;
    }
    if let WriteAction::Delete(options) = &mut planned.write.action {
        options["propagationPolicy"] = SyncOptions::of(args, live).propagation_policy().into();
    }
    planned
}

/// Marks a write as one to the app's record.
fn as_record(mut planned: PlannedWrite, plan: &SyncPlan) -> PlannedWrite {
    planned.hints.role = WriteRole::Record;
    planned.hints.volatile.add(REVISION_FIELD);
    planned.hints.volatile.add(OWNER_FIELD);
    // The digest of the hooks is as random as any of their fields.
    if plan.items.iter().any(|item| item.hook.is_some() && !item.planned.hints.volatile.pointers.is_empty()) {
        planned.hints.volatile.add(&["data", "hooks"]);
    }
    planned
}
