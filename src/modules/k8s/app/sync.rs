//! Carries a survey out: the record, then each phase wave by wave, then the pruning.

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde_json::json;

use super::declared::{Hook, Phase, is_replaceable};
use super::ignored::leave_to_others;
use super::is_removal;
use super::prune::{Reprieve, holds};
use super::record::{ApplySet, Record, UNFINISHED};
use super::survey::{Item, REQUESTS_AT_ONCE, Survey};
use crate::cluster::{Deadline, Json, ObjectAddress, ObjectWrite, WaitGoal, WriteAction, health_problem, is_not_found};
use crate::contract::ChangeSession;
use crate::contract::{Args, Change, Subject};
use crate::modules::k8s::hidden::Hidden;
use crate::modules::k8s::options::patience;
use crate::modules::k8s::step::Step;
use crate::modules::k8s::target::Cluster;
use crate::value::{Error, ErrorKind, Result};

/// The phases of a sync that goes well.
const PHASES: [Phase; 3] = [Phase::PreSync, Phase::Sync, Phase::PostSync];

struct Sync<'a> {
    args: &'a Args,
    session: &'a ChangeSession<'a, Cluster>,
    patience: Deadline,
    hidden: Hidden,
    runs_hooks: bool,
}

/// The changes around those to the source's own objects.
#[derive(Default)]
struct Frame {
    opening: Option<Change<ObjectWrite>>,
    /// Groups of deletions, each of which can be made together.
    pruning: Vec<Vec<(Change<ObjectWrite>, Json)>>,
    closing: Vec<Change<ObjectWrite>>,
}

/// When an object is made. A new namespace or definition comes before the first thing that needs it.
#[derive(Clone, Copy, PartialEq)]
enum Turn {
    BeforeRecord,
    BeforePhases,
    InItsWave,
}

pub(super) async fn sync(args: &Args, session: &ChangeSession<'_, Cluster>, survey: &mut Survey) -> Result<()> {
    let runs_hooks = survey.needs_sync();
    let sync = Sync { args, session, patience: patience(args), hidden: Hidden::of(args), runs_hooks };
    let frame = sync.frame(survey);
    let namespace = survey.namespace.as_ref().and_then(|step| sync.change(step));
    namespace.iter().chain(&frame.opening).try_for_each(|change| session.announce(change))?;
    survey.items.iter_mut().try_for_each(|item| sync.announce(item))?;
    let pruning = frame.pruning.iter().flatten().map(|(change, _)| change);
    pruning.chain(&frame.closing).try_for_each(|change| session.announce(change))?;

    let turns = survey.items.iter().map(|item| turn(item, survey)).collect_vec();
    sync.apply(in_turn(&mut survey.items, &turns, Turn::BeforeRecord)).await?;
    for change in namespace.iter().chain(&frame.opening) {
        let homeless =
            |error: Error| if is_not_found(&error) { error.hint("set `create_namespace: true`") } else { error };
        sync.make(change).await.map_err(homeless)?;
    }
    sync.apply(in_turn(&mut survey.items, &turns, Turn::BeforePhases)).await?;
    if let Err(failure) = sync.phases(&mut survey.items).await {
        return Err(sync.after_failure(&mut survey.items, failure).await);
    }
    for group in &frame.pruning {
        sync.make_all(&group.iter().map(|(change, _)| change).collect_vec())
            .await
            .into_iter()
            .try_for_each(|it| it.map(drop))?;
        if args.flag("wait") {
            let going = group.iter().map(|(change, live)| (change.operation.address.clone(), live.clone()));
            sync.wait_until_gone(going.collect()).await?;
        }
    }
    for change in &frame.closing {
        sync.make(change).await?;
    }
    for leftover in survey.leftovers.iter().filter(|_| args.flag("prune") || is_removal(args)) {
        if let Some(Reprieve::Because(why)) = &leftover.stays {
            session.context.warn(format!("{} is not deleted: {why}", leftover.address));
        }
    }
    Ok(())
}

fn turn(item: &Item, survey: &Survey) -> Turn {
    let room = item.step.address();
    if item.order().1 > 0 || item.step.live.is_some() {
        return Turn::InItsWave;
    }
    let mut earlier = survey.items.iter().filter(|other| other.hook.is_some() || other.wave < item.wave);
    if room.resource.is("", "Namespace") && holds(room, &survey.set.parent) {
        Turn::BeforeRecord
    } else if item.hook.is_none() && earlier.any(|other| holds(room, other.step.address())) {
        Turn::BeforePhases
    } else {
        Turn::InItsWave
    }
}

fn in_turn<'a>(items: &'a mut [Item], turns: &[Turn], now: Turn) -> Vec<&'a mut Item> {
    items.iter_mut().zip(turns).filter(|(_, turn)| **turn == now).map(|(item, _)| item).collect()
}

/// Only that very object: another of its name may be a stranger's.
fn deletion(address: &ObjectAddress, live: &Json) -> Step {
    let mut options = json!({"propagationPolicy": "Background"});
    if let Some(uid) = live["metadata"].get("uid") {
        options["preconditions"] = json!({"uid": uid});
    }
    Step::new(ObjectWrite::new(address, WriteAction::Delete(options)), Some(live.clone()))
}

impl Sync<'_> {
    fn change(&self, step: &Step) -> Option<Change<ObjectWrite>> {
        step.change(self.session.reader().server(), &self.hidden)
    }

    fn subject(&self, item: &Item) -> Subject {
        item.step.subject(self.session.reader().server())
    }

    fn announce(&self, item: &mut Item) -> Result<()> {
        if item.hook.is_some() && self.runs_hooks {
            // A SyncFail hook is in no plan's list of changes, because it runs only after a failure.
            let context = self.session.context;
            context.run.gate.declare_unlisted(context, &self.subject(item));
        }
        if !item.differs || !PHASES.iter().any(|phase| self.is_in(item, *phase)) {
            return Ok(());
        }
        item.announced = self.change(&item.step);
        let replaced = item.predecessors.iter().filter(|_| item.hook.is_none());
        let deletions = replaced.filter_map(|(address, live)| self.change(&deletion(address, live))).collect_vec();
        deletions.iter().chain(&item.announced).try_for_each(|change| self.session.announce(change))
    }

    fn is_in(&self, item: &Item, phase: Phase) -> bool {
        item.hook.as_ref().map_or(phase == Phase::Sync, |hook| self.runs_hooks && hook.phases.contains(&phase))
    }

    fn frame(&self, survey: &Survey) -> Frame {
        let Survey { set, stored, leftovers, .. } = survey;
        let (going, staying): (Vec<_>, Vec<_>) = leftovers.iter().partition(|it| it.stays.is_none());
        let groups = going.chunk_by(|one, next| one.order() == next.order()).map(|group| {
            group
                .iter()
                .filter_map(|it| Some((self.change(&deletion(&it.address, &it.live))?, it.live.clone())))
                .collect()
        });
        let mut frame = Frame { pruning: groups.collect(), ..Frame::default() };
        if is_removal(self.args) {
            let released = staying.iter().map(|it| Step::new(ApplySet::release(&it.address), Some(it.live.clone())));
            let parent = stored.iter().map(|(secret, _)| deletion(&set.parent, secret));
            frame.closing = released.chain(parent).filter_map(|step| self.change(&step)).collect();
            return frame;
        }
        let (mut secret, before) = stored.clone().unzip();
        let revision = before.as_ref().filter(|_| !self.runs_hooks).map_or(&survey.revision, |it| &it.revision).clone();
        let namespaces = [set.namespace.clone()].into();
        let mut last = Record { revision, namespaces, hooks: survey.hooks_digest.clone(), ..Record::default() };
        let own = survey.items.iter().map(|it| it.step.address());
        own.chain(staying.iter().map(|it| &it.address)).for_each(|it| last.cover(it));
        let mut first = last.clone();
        leftovers.iter().for_each(|it| first.cover(&it.address));
        if self.runs_hooks && !last.hooks.is_empty() {
            first.hooks = UNFINISHED.into();
        }
        let mut record = |from: Option<&Record>, to: &Record| {
            let step = (from != Some(to)).then(|| Step::new(set.write(to), secret.take()))?;
            secret.clone_from(&step.forecast);
            self.change(&step)
        };
        frame.opening = record(before.as_ref(), &first);
        frame.closing.extend(record(Some(&first), &last));
        frame
    }

    async fn make(&self, change: &Change<ObjectWrite>) -> Result<()> {
        self.make_all(&[change]).await.into_iter().try_for_each(|made| made.map(drop))
    }

    /// Each is seen to its end, so that the report lacks none that was made.
    async fn make_all(&self, changes: &[&Change<ObjectWrite>]) -> Vec<Result<Json>> {
        let writes = changes.iter().map(|change| self.session.apply(change).boxed()).collect_vec();
        let made: Vec<_> = stream::iter(writes).buffered(REQUESTS_AT_ONCE).collect().await;
        let listed = changes.iter().zip(made).map(|(change, made)| made.inspect(|it| self.session.report(change, it)));
        listed.map_ok(|made| made.stored.to_json()).collect()
    }

    async fn wait_until_gone(&self, mut objects: Vec<(ObjectAddress, Json)>) -> Result<()> {
        if self.session.context.check_mode {
            return Ok(());
        }
        self.session.wait(self.session.reader().wait_for_all(&mut objects, &WaitGoal::Deleted, &self.patience)).await
    }

    /// Deletes the objects that are in an item's way. For a hook these are its earlier runs.
    ///
    /// A hook's deletions are not reported, and a plan that allows the hook allows them too. They cannot be planned by
    /// name, because a generated name differs on each run.
    async fn delete_predecessors(&self, item: &mut Item) -> Result<Vec<(ObjectAddress, Json)>> {
        let objects = std::mem::take(&mut item.predecessors);
        for change in objects.iter().filter_map(|(address, live)| self.change(&deletion(address, live))) {
            if item.hook.is_some() {
                // Restoring one of these kinds would run the hook again.
                let runs = matches!(change.operation.address.resource.kind.as_str(), "Job" | "Pod" | "Workflow");
                let change = Change { undo: change.undo.clone().filter(|_| !runs), ..change };
                self.session.apply_as_part_of(&change, &self.subject(item)).await?;
            } else {
                self.make(&change).await?;
            }
        }
        Ok(objects)
    }

    /// Reads the ignored fields again: an earlier wave may have taken minutes, in which an autoscaler went on.
    async fn catch_up(&self, item: &mut Item) -> Result<()> {
        if let ObjectWrite { address, action: WriteAction::Apply { object, .. }, .. } = &mut item.step.write
            && let Some(live) = self.session.reader().get(address).await?
        {
            leave_to_others(&item.ignored, object, &live);
            item.announced = None;
        }
        Ok(())
    }

    async fn apply(&self, mut items: Vec<&mut Item>) -> Result<()> {
        items.retain(|item| item.differs);
        for item in &mut items {
            self.wait_until_gone(self.delete_predecessors(item).await?).await?;
        }
        let shared = items.iter_mut().filter(|item| item.step.live.is_some() && !item.ignored.is_empty());
        let reads = shared.map(|item| self.catch_up(item).boxed()).collect_vec();
        stream::iter(reads).buffered(REQUESTS_AT_ONCE).try_collect::<()>().await?;
        let (items, changes): (Vec<_>, Vec<_>) = items
            .into_iter()
            .filter_map(|item| item.announced.take().or_else(|| self.change(&item.step)).map(|change| (item, change)))
            .unzip();
        let made = self.make_all(&changes.iter().collect_vec()).await;
        let mut first_failure = Ok(());
        for (item, stored) in items.into_iter().zip(made) {
            let address = item.step.address().clone();
            match stored {
                // In another phase, it runs again.
                Ok(stored) if item.hook.is_some() && is_replaceable(&address.resource, &stored) => {
                    item.has_run = true;
                    (item.predecessors, item.current) = (vec![(address, stored.clone())], Some(stored));
                }
                Ok(stored) => (item.differs, item.current) = (false, Some(stored)),
                Err(failure) => first_failure = first_failure.and(Err(failure)),
            }
        }
        first_failure
    }

    async fn phases(&self, items: &mut [Item]) -> Result<()> {
        let waits_to_the_end = self.args.flag("wait") || items.iter().any(|item| self.is_in(item, Phase::PostSync));
        for phase in PHASES {
            self.phase(items, phase, waits_to_the_end).await?;
        }
        self.clear_spent_hooks(items, |hook| hook.goes_after_success).await
    }

    async fn phase(&self, items: &mut [Item], phase: Phase, waits_to_the_end: bool) -> Result<()> {
        let mut items = items.iter_mut().filter(|item| self.is_in(item, phase)).collect_vec();
        let last_wave = items.last().map(|item| item.wave);
        for wave in items.chunk_by_mut(|one, next| one.wave == next.wave) {
            self.wave(wave, waits_to_the_end || Some(wave[0].wave) != last_wave).await?;
        }
        Ok(())
    }

    async fn wave(&self, items: &mut [&mut Item], waits_for_all: bool) -> Result<()> {
        for rank in items.chunk_by_mut(|one, next| one.order() == next.order()) {
            self.apply(rank.iter_mut().map(|item| &mut **item).collect()).await?;
        }
        if self.session.context.check_mode {
            return Ok(());
        }
        let mut awaited = items.iter_mut().filter(|item| waits_for_all || item.hook.is_some()).collect_vec();
        let seen = awaited.iter().map(|item| (item.step.address().clone(), item.current.clone().unwrap_or_default()));
        let mut seen = seen.collect_vec();
        let ailing = seen.iter().filter(|(address, object)| health_problem(&address.resource, object).is_some());
        self.session
            .context
            .report_activity(|| format!("waiting for {}", ailing.clone().map(|(it, _)| it).take(8).join(", ")));
        let waited = self.session.wait(self.session.reader().wait_for_health(&mut seen, &self.patience)).await;
        awaited.iter_mut().zip(seen).for_each(|(item, (_, object))| item.current = Some(object));
        waited
    }

    /// Not before the sync ends: one hook may be the account or the settings of another.
    async fn clear_spent_hooks(&self, items: &mut [Item], is_spent: impl Fn(&Hook) -> bool) -> Result<()> {
        let spent = items.iter_mut().filter(|item| item.has_run && item.hook.as_ref().is_some_and(&is_spent));
        let mut deleted = Vec::new();
        for item in spent.collect_vec() {
            deleted.extend(self.delete_predecessors(item).await?);
        }
        self.wait_until_gone(deleted).await
    }

    /// Runs the SyncFail hooks, with a time limit of their own.
    async fn after_failure(&self, items: &mut [Item], failure: Error) -> Error {
        if failure.kind == ErrorKind::Interrupted || self.session.context.check_mode {
            return failure;
        }
        let afresh = Sync { patience: patience(self.args), hidden: Hidden::of(self.args), ..*self };
        let ended = afresh.phase(items, Phase::SyncFail, true).await;
        let is_spent = |hook: &Hook| match hook.phases == [Phase::SyncFail] && ended.is_ok() {
            true => hook.goes_after_success,
            false => hook.goes_after_failure,
        };
        let cleared = afresh.clear_spent_hooks(items, is_spent).await;
        match ended.and(cleared) {
            Ok(()) => failure,
            Err(second) => failure.hint(format!("a SyncFail hook failed too: {second}")),
        }
    }
}
