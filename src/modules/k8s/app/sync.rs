//! Carries out a sync plan: writes the app's record, applies each phase wave by wave, and then prunes.

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::annotations::{Hook, SyncPhase, is_runnable};
use super::bookkeeping::{SurroundingWrites, plan_deletion};
use super::conventions::Conventions;
use super::dry_run::{DryRun, dry_run_creations, require_accepted, with_new_containers};
use super::ignore_differences::keep_live_values;
use super::item::SyncItem;
use super::lock::{AppLock, AppName};
use super::new_kinds::{wait_for_kind, wait_for_schema};
use super::plan::SyncPlan;
use super::prune::{KeepReason, contains_object};
use super::sync_options::SyncOptions;
use super::wait::WaveWaiter;
use super::{MAX_CONCURRENT_REQUESTS, is_removal};
use crate::cluster::{Json, Lease, ObjectAddress, WaitGoal, WriteAction, is_invalid, is_not_found};
use crate::contract::ChangeSession;
use crate::contract::{Args, Change};
use crate::controller::Deadline;
use crate::modules::k8s::chart_secrets::ChartSecrets;
use crate::modules::k8s::hidden_fields::HiddenFields;
use crate::modules::k8s::operation::{ObjectOperation, WriteRole};
use crate::modules::k8s::options::wait_deadline;
use crate::modules::k8s::planned_write::PlannedWrite;
use crate::modules::k8s::target::Cluster;
use crate::value::{Error, ErrorKind, Result};

/// The phases of a successful sync, in order.
const PHASES: [SyncPhase; 3] = [SyncPhase::PreSync, SyncPhase::Sync, SyncPhase::PostSync];

/// Applies the changes of one app's sync, and waits for them.
struct AppSyncer<'a> {
    args: &'a Args,
    session: &'a ChangeSession<'a, Cluster>,
    deadline: Deadline,
    waiter: &'a WaveWaiter,
    hidden: HiddenFields,
    runs_hooks: bool,
    /// The CRDs that this sync changes.
    redefined: &'a [ObjectAddress],
    secrets: ChartSecrets,
    lease: Option<&'a Lease>,
}

#[derive(PartialEq)]
pub(super) enum SyncOutcome {
    Synced,
    /// Another run changed the app before this one had its lock. At most the app's namespace has been created.
    OutdatedPlan,
}

/// When in a sync an object is applied. A new namespace or CRD is created before the first object that needs it.
#[derive(Clone, Copy, PartialEq)]
enum ApplyStage {
    BeforeRecord,
    BeforePhases,
    InItsWave,
}

/// Announces all of the plan's changes, and then makes them. It takes the app's `lock` first, unless it has that.
pub(super) async fn sync(
    args: &Args,
    session: &ChangeSession<'_, Cluster>,
    plan: &mut SyncPlan,
    waiter: &WaveWaiter,
    secrets: ChartSecrets,
    lock: &mut Option<AppLock>,
) -> Result<SyncOutcome> {
    let (runs_hooks, check_mode) = (plan.needs_sync(), session.context.check_mode);
    require_accepted(args, &plan.items, check_mode)?;
    let is_redefined =
        |item: &&SyncItem| item.needs_write && item.planned.live.is_some() && item.planned.address().resource.is_crd();
    let redefined = plan.items.iter().filter(is_redefined).map(|item| item.planned.address().clone()).collect_vec();
    let mut sync = AppSyncer {
        args,
        session,
        deadline: wait_deadline(args),
        waiter,
        hidden: HiddenFields::from_args(args),
        runs_hooks,
        redefined: &redefined,
        secrets,
        lease: None,
    };
    let surrounding = SurroundingWrites::plan(args, plan);
    let [namespace, opening] = [&plan.namespace, &surrounding.opening].map(|planned| sync.changes(planned).pop());
    let pruning = surrounding.pruning.iter().map(|group| sync.changes(group)).collect_vec();
    let closing = sync.changes(&surrounding.closing);
    namespace.iter().try_for_each(|change| session.announce(change))?;
    match &surrounding.revision_update {
        Some(update) => {
            session.declare_unlisted(&update.to_possible_change(session.reader().server(), &sync.hidden))?;
        }
        None => opening.iter().try_for_each(|change| session.announce(change))?,
    }
    plan.items.iter_mut().try_for_each(|item| sync.announce(item))?;
    pruning.iter().flatten().chain(&closing).try_for_each(|change| session.announce(change))?;

    let stages = plan.items.iter().map(|item| apply_stage(item, plan)).collect_vec();
    sync.apply_items(items_in_stage(&mut plan.items, &stages, ApplyStage::BeforeRecord)).await?;
    // The lock is in the namespace, so it cannot be taken earlier.
    if let Some(change) = &namespace {
        sync.apply_change(change).await?;
    }
    // The server tries nothing in a namespace that does not exist, so that is the one write before these dry runs.
    if runs_hooks && !check_mode {
        let overlay = with_new_containers(session.reader(), &plan.items, None);
        dry_run_creations(session.reader(), &overlay, &mut plan.items).await?;
        require_accepted(args, &plan.items, check_mode)?;
    }
    let has_writes = runs_hooks || opening.is_some() || !closing.is_empty();
    if has_writes && lock.is_none() && !check_mode {
        let locking = async {
            *lock = Some(AppName::from_args(args).lock(session.target(), session.context).await?);
            Ok(())
        };
        session.wait(Box::pin(locking)).await?;
        if !plan.is_current(session.reader()).await? {
            return Ok(SyncOutcome::OutdatedPlan);
        }
        sync.deadline = wait_deadline(args);
    }
    sync.lease = lock.as_ref().and_then(|lock| lock.lease.as_deref());
    if let Some(change) = &opening {
        let add_namespace_hint =
            |error: Error| if is_not_found(&error) { error.hint("set `create_namespace: true`") } else { error };
        sync.apply_change(change).await.map_err(add_namespace_hint)?;
    }
    sync.apply_items(items_in_stage(&mut plan.items, &stages, ApplyStage::BeforePhases)).await?;
    if let Err(failure) = sync.run_phases(&mut plan.items).await {
        let unretired = |failure: Error, release| {
            failure.hint(format!("the Helm release `{release}` is not retired yet, so do not uninstall it"))
        };
        let failure = plan.releases.names.iter().fold(failure, unretired);
        return Err(sync.run_sync_fail_hooks(&mut plan.items, failure).await);
    }
    for group in &pruning {
        sync.prune(group).await?;
    }
    for change in &closing {
        sync.apply_change(change).await?;
    }
    for leftover in plan.prune_candidates.iter().filter(|_| args.flag("prune") || is_removal(args)) {
        if let Some(KeepReason::Blocked(reason) | KeepReason::InDoubt(reason)) = &leftover.keep_reason
            && !(leftover.is_blocked_container() && Conventions::has_later_sync(args))
        {
            session.context.warn(format!("{} is not deleted: {reason}", leftover.address));
        }
    }
    Ok(SyncOutcome::Synced)
}

fn apply_stage(item: &SyncItem, plan: &SyncPlan) -> ApplyStage {
    let address = item.planned.address();
    if item.apply_order().1 > 0 || item.planned.live.is_some() || !item.needs_write {
        return ApplyStage::InItsWave;
    }
    let mut earlier = plan.items.iter().filter(|other| other.hook.is_some() || other.wave < item.wave);
    if address.resource.is("", "Namespace") && contains_object(address, &plan.apply_set.parent) {
        ApplyStage::BeforeRecord
    } else if item.hook.is_none() && earlier.any(|other| contains_object(address, other.planned.address())) {
        ApplyStage::BeforePhases
    } else {
        ApplyStage::InItsWave
    }
}

/// The deletion of an object that is in the item's way.
fn plan_replacement(item: &SyncItem, address: &ObjectAddress, live: &Json) -> PlannedWrite {
    let mut planned = plan_deletion(address, live);
    planned.hints.role = if item.hook.is_some() { WriteRole::Hook } else { WriteRole::Ordinary };
    planned.write.user.clone_from(&item.planned.write.user);
    planned
}

fn items_in_stage<'a>(items: &'a mut [SyncItem], stages: &[ApplyStage], wanted: ApplyStage) -> Vec<&'a mut SyncItem> {
    items.iter_mut().zip(stages).filter(|(_, stage)| **stage == wanted).map(|(item, _)| item).collect()
}

impl AppSyncer<'_> {
    fn change(&self, planned: &PlannedWrite) -> Option<Change<ObjectOperation>> {
        let mut change = planned.to_change(self.session.reader().server(), &self.hidden)?;
        if planned.hints.role == WriteRole::Hook && planned.write.action.is_deletion() {
            change.undo.take_if(|_| is_runnable(&planned.address().resource));
        }
        self.secrets.hide_in(&mut change.effect);
        change.operation.hints.app = Some(AppName::from_args(self.args));
        change.operation.hints.health_rule = self.waiter.checks.rule_for(&planned.address().resource).cloned();
        change.operation.hints.has_chart_secrets = self.secrets != ChartSecrets::Absent;
        Some(change)
    }

    fn changes<'p>(&self, planned: impl IntoIterator<Item = &'p PlannedWrite>) -> Vec<Change<ObjectOperation>> {
        planned.into_iter().filter_map(|planned| self.change(planned)).collect()
    }

    fn announce(&self, item: &mut SyncItem) -> Result<()> {
        if !item.needs_write {
            return Ok(());
        }
        let context = self.session.context;
        if let Some(binding) = context.binding.as_ref().filter(|_| item.postponed.is_some()) {
            binding.bind_by_inputs();
        }
        item.planned.hints.simulated = match &item.dry_run {
            _ if !context.check_mode => None,
            DryRun::Accepted(Some(stored)) => Some(stored.clone()),
            DryRun::Accepted(None) | DryRun::Impossible => item.planned.predicted.clone(),
            DryRun::Rejected(rejection) if is_invalid(rejection) => item.planned.predicted.clone(),
            DryRun::Untried | DryRun::Rejected(_) => None,
        };
        if let Some(hook) = self.change(&item.planned).filter(|_| item.hook.is_some() && self.runs_hooks) {
            // A SyncFail hook is in no plan's list of changes, because it runs only after a failure.
            self.session.declare_unlisted(&hook)?;
        }
        if !PHASES.iter().any(|phase| self.is_in_phase(item, *phase)) {
            return Ok(());
        }
        item.announced = self.change(&item.planned);
        let replaced = item.predecessors.iter().filter(|_| item.hook.is_none());
        let deletions =
            replaced.filter_map(|(address, live)| self.change(&plan_replacement(item, address, live))).collect_vec();
        deletions.iter().chain(&item.announced).try_for_each(|change| self.session.announce(change))
    }

    /// Whether this sync applies the item in `phase`.
    fn is_in_phase(&self, item: &SyncItem, phase: SyncPhase) -> bool {
        item.hook.as_ref().map_or(phase == SyncPhase::Sync, |hook| self.runs_hooks && hook.phases.contains(&phase))
    }

    async fn verify_lock(&self) -> Result<()> {
        let Some(lease) = self.lease else { return Ok(()) };
        lease.verify().await
    }

    async fn apply_change(&self, change: &Change<ObjectOperation>) -> Result<()> {
        self.apply_changes(&[change]).await.into_iter().try_for_each(|written| written.map(drop))
    }

    /// Applies the changes concurrently. Each is awaited even if another fails, so that the report lists all that were
    /// made.
    async fn apply_changes(&self, changes: &[&Change<ObjectOperation>]) -> Vec<Result<Json>> {
        if !changes.is_empty()
            && let Err(error) = self.verify_lock().await
        {
            return vec![Err(error)];
        }
        let apply = |change| async move {
            if let Some(lease) = self.lease {
                lease.verify_unexpired().await?;
            }
            self.session.apply(change).await
        };
        let writes = changes.iter().map(|change| apply(*change).boxed()).collect_vec();
        let results: Vec<_> = stream::iter(writes).buffered(MAX_CONCURRENT_REQUESTS).collect().await;
        let reported = changes
            .iter()
            .zip(results)
            .map(|(change, result)| result.inspect(|applied| self.session.report(change, applied)));
        reported.map_ok(|applied| applied.stored.to_json()).collect()
    }

    async fn prune(&self, deletions: &[Change<ObjectOperation>]) -> Result<()> {
        self.apply_changes(&deletions.iter().collect_vec())
            .await
            .into_iter()
            .try_for_each(|written| written.map(drop))?;
        let deleted = deletions.iter().map(|change| &change.operation).filter(|_| self.args.flag("wait"));
        let deleted = deleted.filter_map(|deletion| Some((deletion.write.address.clone(), deletion.live.clone()?)));
        self.wait_until_gone(deleted.collect()).await
    }

    async fn wait_until_gone(&self, mut objects: Vec<(ObjectAddress, Json)>) -> Result<()> {
        if self.session.context.check_mode {
            return Ok(());
        }
        self.session
            .wait(Box::pin(self.session.reader().wait_for_all(&mut objects, &WaitGoal::Deleted, &self.deadline)))
            .await
    }

    /// Deletes the objects that are in an item's way. For a hook these are its earlier runs.
    ///
    /// A hook's deletions are not reported, and a plan that allows the hook allows them too. They cannot be planned by
    /// name, because a generated name differs on each run.
    async fn delete_predecessors(&self, item: &mut SyncItem) -> Result<Vec<(ObjectAddress, Json)>> {
        let objects = std::mem::take(&mut item.predecessors);
        let deletions = objects.iter().map(|(address, live)| plan_replacement(item, address, live));
        for change in self.changes(&deletions.collect_vec()) {
            if item.hook.is_some() {
                self.verify_lock().await?;
                let hook = self.change(&item.planned);
                self.session.apply_as_part_of(&change, hook.as_ref().unwrap_or(&change)).await?;
            } else {
                self.apply_change(&change).await?;
            }
        }
        Ok(objects)
    }

    /// Reads the item's ignored fields again. An earlier wave may have taken minutes, during which an autoscaler may
    /// have changed them.
    async fn refresh_ignored_fields(&self, item: &mut SyncItem) -> Result<()> {
        if let Some(live) = self.session.reader().get(item.planned.address()).await? {
            let PlannedWrite { write, hints, .. } = &mut item.planned;
            if let WriteAction::Apply { object, .. } = &mut write.action {
                keep_live_values(&hints.ignored, object, &live);
            }
            item.announced = None;
        }
        Ok(())
    }

    /// Waits until the server knows the item's kind as the source has it.
    async fn wait_for_definition(&self, item: &mut SyncItem) -> Result<()> {
        let cluster = self.session.reader();
        if item.postponed.is_some() {
            self.session.context.report_activity(|| format!("waiting for the kind of {}", item.planned.address()));
            self.session.wait(Box::pin(wait_for_kind(self.args, cluster, item, &self.deadline))).await
        } else if self.redefined.iter().any(|definition| contains_object(definition, item.planned.address())) {
            self.session.wait(Box::pin(wait_for_schema(cluster, item))).await
        } else {
            Ok(())
        }
    }

    /// Writes those of the items that differ. One whose dry run was refused comes last, as it may need what the others
    /// give up.
    async fn apply_items(&self, items: Vec<&mut SyncItem>) -> Result<()> {
        let differing = items.into_iter().filter(|item| item.needs_write);
        let (last, first) = differing.partition(|item| matches!(item.dry_run, DryRun::Rejected(_)));
        self.apply_concurrently(first).await?;
        self.apply_concurrently(last).await
    }

    /// Writes the items, after deleting their predecessors.
    async fn apply_concurrently(&self, mut items: Vec<&mut SyncItem>) -> Result<()> {
        for item in items.iter_mut().filter(|_| !self.session.context.check_mode) {
            self.wait_for_definition(item).await?;
        }
        items.retain(|item| item.needs_write);
        for item in &mut items {
            self.wait_until_gone(self.delete_predecessors(item).await?).await?;
        }
        let with_ignored_fields =
            items.iter_mut().filter(|item| item.planned.live.is_some() && !item.planned.hints.ignored.is_empty());
        let reads = with_ignored_fields.map(|item| self.refresh_ignored_fields(item).boxed()).collect_vec();
        stream::iter(reads).buffered(MAX_CONCURRENT_REQUESTS).try_collect::<()>().await?;
        let (items, changes): (Vec<_>, Vec<_>) = items
            .into_iter()
            .filter_map(|item| {
                item.announced.take().or_else(|| self.change(&item.planned)).map(|change| (item, change))
            })
            .unzip();
        let results = self.apply_changes(&changes.iter().collect_vec()).await;
        let mut first_failure = Ok(());
        for (item, stored) in items.into_iter().zip(results) {
            let address = item.planned.address().clone();
            match stored {
                // A hook may run again in another phase, so this run becomes its predecessor.
                Ok(stored)
                    if item.hook.is_some() && SyncOptions::of(self.args, &stored).is_replaceable(&address.resource) =>
                {
                    item.has_run = true;
                    item.predecessors = vec![(address, stored.clone())];
                    item.current = Some(stored);
                }
                Ok(stored) => {
                    item.needs_write = false;
                    item.current = Some(stored);
                }
                Err(failure) => first_failure = first_failure.and(Err(failure)),
            }
        }
        first_failure
    }

    async fn run_phases(&self, items: &mut [SyncItem]) -> Result<()> {
        let waits_for_last_wave =
            self.args.flag("wait") || items.iter().any(|item| self.is_in_phase(item, SyncPhase::PostSync));
        for phase in PHASES {
            self.run_phase(items, phase, waits_for_last_wave).await?;
        }
        self.delete_finished_hooks(items, |hook| hook.delete_on_success).await
    }

    async fn run_phase(&self, items: &mut [SyncItem], phase: SyncPhase, waits_for_last_wave: bool) -> Result<()> {
        let mut items = items.iter_mut().filter(|item| self.is_in_phase(item, phase)).collect_vec();
        let last_wave = items.last().map(|item| item.wave);
        for wave in items.chunk_by_mut(|one, next| one.wave == next.wave) {
            self.run_wave(wave, waits_for_last_wave || Some(wave[0].wave) != last_wave).await?;
        }
        Ok(())
    }

    /// Applies one wave rank by rank. Then waits until its hooks, or with `waits_for_all` all its items, are healthy.
    async fn run_wave(&self, items: &mut [&mut SyncItem], waits_for_all: bool) -> Result<()> {
        for rank in items.chunk_by_mut(|one, next| one.apply_order() == next.apply_order()) {
            self.apply_items(rank.iter_mut().map(|item| &mut **item).collect()).await?;
        }
        if self.session.context.check_mode {
            return Ok(());
        }
        self.waiter.wait(self.session, &self.deadline, items, waits_for_all).await
    }

    /// Deletes the hooks that have run and that `should_delete` selects. This happens only at the end of a sync,
    /// because one hook may be the service account or the configuration of another.
    async fn delete_finished_hooks(&self, items: &mut [SyncItem], should_delete: impl Fn(&Hook) -> bool) -> Result<()> {
        let finished = items.iter_mut().filter(|item| item.has_run && item.hook.as_ref().is_some_and(&should_delete));
        let mut deleted = Vec::new();
        for item in finished.collect_vec() {
            deleted.extend(self.delete_predecessors(item).await?);
        }
        self.wait_until_gone(deleted).await
    }

    /// Runs the SyncFail hooks, with a new deadline. Returns `failure`, with a hint if those hooks fail too.
    async fn run_sync_fail_hooks(&self, items: &mut [SyncItem], failure: Error) -> Error {
        if failure.kind == ErrorKind::Interrupted || self.session.context.check_mode {
            return failure;
        }
        let syncer =
            AppSyncer { deadline: wait_deadline(self.args), hidden: HiddenFields::from_args(self.args), ..*self };
        let hooks_result = syncer.run_phase(items, SyncPhase::SyncFail, true).await;
        let should_delete = |hook: &Hook| {
            if hook.phases == [SyncPhase::SyncFail] && hooks_result.is_ok() {
                hook.delete_on_success
            } else {
                hook.delete_on_failure
            }
        };
        let deleted = syncer.delete_finished_hooks(items, should_delete).await;
        match hooks_result.and(deleted) {
            Ok(()) => failure,
            Err(second) => failure.hint(format!("a SyncFail hook failed too: {second}")),
        }
    }
}
