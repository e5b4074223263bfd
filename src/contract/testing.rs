//! A fake target, module and journal, for the unit tests of the driver, the gate and the layers above them.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use tokio::sync::Semaphore;

use super::{
    Action, Certainty, ChangeDescription, ContentReader, Digest, DigestKey, NewEntry, PlanBinder, StoredContent,
    TaskBinding, TaskInputs,
};
use super::{
    Applied, Approval, Args, Change, ChangeGate, ConnectionKeywords, Context, Diff, Effect, EntryId, FreeForm,
    JournalWriter, LoopItem, Module, ModuleExecutor, Outcome, Plan, Pool, Reversible, RunContext, RunMode, SettleInput,
    Spec, Subject, Target, TargetRef, UndoKind, UndoPlan, UndoRecord, UndoRequest, run_module,
};
use crate::template::{Scope, Templar};
use crate::value::{Error, Location, Map, Result, SourceText};

pub(crate) const UNDO: UndoKind = UndoKind::of::<FakeTarget>("fake");

/// A run with one task on the host `web`, and everything that the task does to the fake target and the journal.
pub(crate) struct FakeRun {
    pub context: Context,
    pub store: Arc<FakeStore>,
}

impl FakeRun {
    pub(crate) fn new(mode: RunMode, binder: Option<PlanBinder>) -> Self {
        let journal = Arc::new(FakeJournal);
        Self::with_gate(mode, ChangeGate::new(Some(journal), binder))
    }

    /// A run that makes a plan to be saved.
    pub(crate) fn planning() -> Self {
        Self::new(RunMode::Plan, Some(PlanBinder::new("/project".into(), None))).with_input("planned")
    }

    /// Ends the plan, and starts a run that is bound to it.
    pub(crate) fn into_bound_run(self, certainty: Certainty, is_include: bool) -> Self {
        let (binder, binding) = self.gate().binder().zip(self.context.binding.as_ref()).expect("the run is a plan");
        binder.record_task("set keys", "web", binding, certainty, is_include);
        let mut bindings = binder.take_bindings();
        let (key, _) = DigestKey::generate(None, 100_000);
        bindings.map_digests(&mut |digest| key.apply(digest));
        let binder = PlanBinder::new("/project".into(), Some(Arc::new(Approval::new(key, bindings))));
        Self::new(RunMode::Apply, Some(binder)).with_input("planned")
    }

    /// Gives the task's only input this value.
    pub(crate) fn with_input(mut self, value: &'static str) -> Self {
        self.context.binding = Some(Arc::new(TaskBinding::new(FakeInput(value))));
        self
    }

    pub(crate) fn with_gate(mode: RunMode, gate: ChangeGate) -> Self {
        let no_modules =
            ModuleExecutor { find: |_| None, execute: |_, _, _| unreachable!("no fake module runs another") };
        let run = Arc::new(RunContext::new(mode, Arc::new(gate), no_modules, None));
        let scope = Scope::new(Templar::new(Arc::default(), &[]), Arc::new(Map::new()), Arc::new([]));
        let context = Context {
            task: "set keys".into(),
            inventory_hostname: "web".into(),
            included_by: Arc::new([]),
            host: "web".into(),
            host_scope: scope.clone(),
            scope,
            keywords: ConnectionKeywords::default(),
            environment: Map::new(),
            loop_item: LoopItem::default(),
            asynchronous: None,
            check_mode: mode.checks_task(None),
            keeps_simulated_changes: true,
            diff_mode: false,
            returns_diff: false,
            hides_diff: false,
            no_log: false,
            location: Some(task_location(1)),
            binding: None,
            play_calls: None,
            modules: None,
            is_handler: false,
            pace: Arc::default(),
            notification: None,
            run,
        };
        Self { store: context.run.pool(), context }
    }

    pub(crate) fn gate(&self) -> &ChangeGate {
        &self.context.run.gate
    }

    /// Runs [`SetKeys`].
    pub(crate) async fn set(&self, keys: Map) -> Outcome {
        let args = Args::new(SetKeys::SPEC, &keys).expect("the module takes any option");
        run_module::<SetKeys>(&args, &self.context).await.expect("the driver reports a failure in the outcome")
    }

    /// The calls to the target and the journal since the last time that this was called.
    pub(crate) fn take_events(&self) -> Vec<String> {
        std::mem::take(&mut self.store.events.lock())
    }
}

struct FakeInput(&'static str);

impl TaskInputs for FakeInput {
    fn definition(&self) -> Digest {
        Digest([1; 32])
    }

    fn evaluate(&self, _: &dyn Fn(&str) -> bool) -> BTreeMap<String, Json> {
        [("the input".into(), self.0.into())].into()
    }

    fn evaluate_keywords(&self) -> BTreeMap<String, Json> {
        BTreeMap::new()
    }
}

pub(crate) fn task_location(line: usize) -> Location {
    Location::new(&SourceText::new("play.yml", ""), line, 3)
}

pub(crate) fn subject(key: &str) -> Subject {
    Subject { target: "web".into(), name: key.into() }
}

/// The fake target's keys and values. As a [`Pool`], it lasts for the whole run.
pub(crate) struct FakeStore {
    pub written: Mutex<BTreeMap<String, String>>,
    /// A write of the value `slow` waits for a permit.
    pub slow_writes: Semaphore,
    simulated: Mutex<BTreeMap<String, Option<String>>>,
    events: Mutex<Vec<String>>,
    journal_length: Mutex<EntryId>,
}

impl FakeStore {
    fn get(&self, key: &str) -> Option<String> {
        self.simulated.lock().get(key).cloned().unwrap_or_else(|| self.written.lock().get(key).cloned())
    }

    fn log(&self, event: String) {
        self.events.lock().push(event);
    }
}

impl Default for FakeStore {
    fn default() -> Self {
        Self {
            written: Mutex::default(),
            slow_writes: Semaphore::new(0),
            simulated: Mutex::default(),
            events: Mutex::default(),
            journal_length: Mutex::default(),
        }
    }
}

impl Pool for FakeStore {
    fn reset<'a>(&'a self, _: &'a str) -> BoxFuture<'a, ()> {
        self.close()
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }
}

/// A key-value store. Some values make a write misbehave: `refused`, `tolerated`, `partial` and `slow`.
pub(crate) struct FakeTarget(Arc<FakeStore>);

/// Sets a key, or removes it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SetKey {
    key: String,
    value: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct FakeUndoState {
    written: Option<String>,
    undo: SetKey,
}

impl Target for FakeTarget {
    type Reader = FakeStore;
    type Operation = SetKey;

    async fn open(_: &Args, context: &Context) -> Result<Self> {
        Ok(Self(context.run.pool()))
    }

    fn reader(&self) -> &FakeStore {
        &self.0
    }

    async fn apply(&self, change: &Change<SetKey>) -> Result<Applied> {
        let SetKey { key, value } = &change.operation;
        self.0.log(format!("apply {key}"));
        let mut applied = Applied::default();
        match value.as_deref() {
            Some(reason @ ("refused" | "tolerated")) => return Err(Error::new(reason)),
            Some("partial") => applied.failure = Some(Error::new("partial")),
            Some("slow") => self.0.slow_writes.acquire().await.expect("the semaphore stays open").forget(),
            Some("amended") => applied.undo = Some(json!({"uid": 7})),
            _ => {}
        }
        match value {
            Some(value) => self.0.written.lock().insert(key.clone(), value.clone()),
            None => self.0.written.lock().remove(key),
        };
        Ok(applied)
    }

    async fn simulate(&self, change: &Change<SetKey>) -> Result<Applied> {
        let SetKey { key, value } = &change.operation;
        self.0.log(format!("simulate {key}"));
        self.0.simulated.lock().insert(key.clone(), value.clone());
        Ok(Applied { is_fully_simulated: true, ..Applied::default() })
    }

    fn identity(&self, context: &Context) -> Result<Json> {
        Ok(context.host.as_str().into())
    }

    fn action(change: &Change<SetKey>) -> Action {
        if change.effect == Effect::Unknown { Action::Run } else { Action::Update }
    }

    fn describe(&self, change: &Change<SetKey>, _: &Context) -> Result<ChangeDescription> {
        Ok(ChangeDescription { before: json!(change.undo), write: json!(change.operation) })
    }

    async fn undo_record(&self, change: &Change<SetKey>, args: &Args, context: &Context) -> Result<Option<UndoRecord>> {
        let target = TargetRef::of_connection(args, context)?;
        let state = |undo| json!({"written": change.operation.value, "undo": undo});
        Ok(change.undo.as_ref().map(|undo| UNDO.record(target, state(undo))))
    }
}

impl Reversible for FakeTarget {
    type UndoState = FakeUndoState;

    async fn plan_undo(&self, state: FakeUndoState, _: &UndoRequest<'_>) -> Result<UndoPlan<SetKey>> {
        Ok(match self.0.get(&state.undo.key) {
            now if now == state.undo.value => UndoPlan::NotNeeded,
            now if now == state.written => UndoPlan::Clean(vec![state.undo]),
            _ => UndoPlan::changed_since(vec![state.undo]),
        })
    }

    async fn verify_undo(&self, state: FakeUndoState, _: &UndoRequest<'_>) -> Result<Option<Diff>> {
        let (before, after) = (state.undo.value.unwrap_or_default(), self.0.get(&state.undo.key).unwrap_or_default());
        Ok((before != after).then(|| Diff { before, after, ..Diff::default() }))
    }
}

/// Sets each of its options as a key. The value `command` has an unknown effect and no undo.
pub(crate) struct SetKeys;

impl Module for SetKeys {
    const SPEC: &'static Spec = &Spec { names: &["set_keys"], free_form: FreeForm::AnyOption, ..Spec::BASE };
    type Target = FakeTarget;
    type Observation = Vec<Option<String>>;

    async fn observe(args: &Args, _: &Context, store: &FakeStore) -> Result<Self::Observation> {
        Ok(args.undeclared().keys().map(|key| store.get(&key.to_string())).collect())
    }

    fn plan(args: &Args, observed: &Self::Observation) -> Result<Plan<SetKey>> {
        let mut changes = Vec::new();
        for ((key, wanted), current) in args.undeclared().iter().zip(observed) {
            let (key, wanted) = (key.to_string(), wanted.to_string());
            if current.as_ref() == Some(&wanted) {
                continue;
            }
            let is_command = wanted == "command";
            let diff = Diff { before: current.clone().unwrap_or_default(), after: wanted.clone(), ..Diff::default() };
            changes.push(Change {
                subject: subject(&key),
                effect: if is_command { Effect::Unknown } else { Effect::Known(diff) },
                undo: (!is_command).then(|| SetKey { key: key.clone(), value: current.clone() }),
                operation: SetKey { key, value: Some(wanted) },
            });
        }
        Ok(Plan { result: Map::new(), changes })
    }

    fn continues_after(_: &Args, failure: &Error) -> bool {
        failure.message == "tolerated"
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let failures = input.applied.iter().filter(|applied| applied.failure.is_some()).count();
        input.target.log(format!("settle {} changes, {failures} failed", input.applied.len()));
        Ok(())
    }
}

/// Logs its calls among those of the target, so that a test sees their order. It cannot record the key `unrecordable`.
pub(crate) struct FakeJournal;

impl ContentReader for FakeJournal {
    fn load<'a>(&'a self, _: &'a StoredContent) -> BoxFuture<'a, Result<tempfile::TempPath>> {
        unreachable!("the fake target stores no content");
    }
}

impl JournalWriter for FakeJournal {
    fn begin<'a>(
        &'a self,
        context: &'a Context,
        NewEntry { subject, undo, .. }: NewEntry<'a>,
    ) -> BoxFuture<'a, Result<EntryId>> {
        Box::pin(async move {
            if subject.name == "unrecordable" {
                return Err(Error::new("the disk is full"));
            }
            let store = context.run.pool::<FakeStore>();
            store.log(format!("begin {}{}", subject.name, if undo.is_some() { " with undo" } else { "" }));
            let mut length = store.journal_length.lock();
            *length += 1;
            Ok(*length - 1)
        })
    }

    fn store<'a>(&'a self, _: Box<dyn std::io::Read + Send + 'a>) -> BoxFuture<'a, Result<StoredContent>> {
        unreachable!("the fake target stores no content");
    }

    fn revise_notification(&self, _: &[EntryId], _: Option<&super::Notification>) {
        unreachable!("only the engine notifies");
    }

    fn commit(&self, entry: EntryId, context: &Context, _: Option<&Effect>, amendment: Option<Json>) {
        let amendment = amendment.map(|amendment| format!(" {amendment}")).unwrap_or_default();
        context.run.pool::<FakeStore>().log(format!("commit {entry}{amendment}"));
    }

    fn discard(&self, entry: EntryId) {
        unreachable!("only the engine discards an entry, and not entry {entry}");
    }
}
