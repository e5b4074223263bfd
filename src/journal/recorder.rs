//! Writes a run's journal. It is created at the first change, or at the end of a run that has failed.

use std::collections::HashMap;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::contents::ContentWriter;
use super::encryption::JournalKey;
use super::format::{
    EntryCorrection, EntryDetails, FORMAT_VERSION, JournalHeader, JournalLine, RunInvocation, entry_label, to_line,
};
use super::project::Environment;
use super::store::{CONTENTS, JOURNAL, JournalStore, NO_UNDO, StoredRun};
use crate::contract::{Context, Diff, Effect, EntryId, JournalWriter, NewEntry, Notification, StoredContent, Subject};
use crate::controller::{Secrets, run_blocking};
use crate::engine::TaskOrigin;
use crate::state::{AppendLog, StateLock};
use crate::value::{Map, Result};

const CONTEXT_LINES: usize = 2;

/// The [`JournalWriter`] that appends to a file in the state store.
pub(crate) struct JournalRecorder {
    store: JournalStore,
    environment: Environment,
    invocation: RunInvocation,
    started: String,
    open: OnceCell<OpenJournal>,
    state: Mutex<RecorderState>,
}

struct OpenJournal {
    run: StoredRun,
    key: Arc<JournalKey>,
    log: Arc<AppendLog>,
    contents: ContentWriter,
}

#[derive(Default)]
struct RecorderState {
    /// For each entry so far, whether it has an undo. It is `None` once the entry is discarded.
    entries: Vec<Option<bool>>,
    /// For `--rollback-on-failure`, the target options and the context of each change. They hold the task's
    /// credentials, which the journal does not store.
    task_contexts: Option<HashMap<EntryId, (Map, Context)>>,
}

impl JournalRecorder {
    pub(crate) fn new(
        store: JournalStore,
        environment: Environment,
        invocation: RunInvocation,
        may_roll_back: bool,
    ) -> Result<Self> {
        store.keys.validate()?;
        let state = RecorderState { entries: Vec::new(), task_contexts: may_roll_back.then(HashMap::new) }.into();
        let started = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
        Ok(Self { store, environment, invocation, started, open: OnceCell::new(), state })
    }

    /// The run gets its name only now, when it holds its lock, so that names are in the order of the changes.
    async fn open(&self) -> Result<&OpenJournal> {
        let create = async || {
            let key = Arc::new(run_blocking(|| self.store.keys.for_writing())?);
            let run = self.store.new_run(&self.environment);
            let header = JournalHeader {
                format: FORMAT_VERSION,
                run: run.name.clone(),
                started: self.started.clone(),
                user: self.store.controller.user_name(),
                commit: self.git_commit().await,
                key: key.id.clone(),
                environment: Some(self.environment.clone()),
                invocation: self.invocation.clone(),
            };
            let backend = &self.store.state.backend;
            let log = AppendLog::with_content(backend.clone(), run.file(JOURNAL), Vec::new());
            log.append(&to_line(&header)?);
            let contents = AppendLog::for_ranges(backend.clone(), run.file(CONTENTS));
            Ok(OpenJournal { contents: ContentWriter::new(contents, key.clone(), &run.name), run, key, log })
        };
        self.open.get_or_try_init(create).await
    }

    /// Closes the journal, and returns the run's name if it has changed something.
    ///
    /// A run that succeeded without a change leaves no journal. One that failed does, so that `rollback` does not take
    /// the run before it for the last.
    pub(crate) async fn finish(&self, exit: u8, lock: Option<&StateLock>) -> Result<Option<String>> {
        let entries: Vec<_> = self.state.lock().entries.iter().flatten().copied().collect();
        if entries.is_empty() && exit == 0 {
            let Some(OpenJournal { run, log, .. }) = self.open.get() else { return Ok(None) };
            log.sync().await?;
            return self.store.remove(run).await.map(|()| None);
        }
        let OpenJournal { run, log, .. } = self.open().await?;
        log.append(&to_line(&JournalLine::Ended { exit, ended: Some(jiff::Timestamp::now()) })?);
        log.close().await?;
        let tidied = async {
            if !entries.contains(&true) {
                self.store.state.backend.append(&run.file(NO_UNDO), 0, Vec::new()).await?;
            }
            let busy_since = match lock {
                Some(lock) => lock.oldest_other_holder().await?,
                None => None,
            };
            self.store.prune(run, busy_since).await
        };
        if let Err(error) = tidied.await {
            self.store.controller.warn(format!("old journals were not removed: {error}"), None);
        }
        Ok((!entries.is_empty()).then(|| run.name.clone()))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.state.lock().entries.iter().all(Option::is_none)
    }

    /// Hands over what a rollback in this process needs to open each change's target again.
    pub(crate) fn take_task_contexts(&self) -> HashMap<EntryId, (Map, Context)> {
        self.state.lock().task_contexts.take().unwrap_or_default()
    }

    /// Appends a line that nothing waits for. The line that `begin` wrote is enough for a rollback.
    fn append_later(&self, line: impl FnOnce(&OpenJournal) -> Result<JournalLine>) {
        let Some(open) = self.open.get() else { return };
        match line(open).and_then(|line| to_line(&line)) {
            Ok(bytes) => _ = open.log.append(&bytes),
            Err(error) => self.store.controller.warn(error.to_string(), None),
        }
        open.log.sync_soon();
    }

    async fn git_commit(&self) -> Option<String> {
        let git = self.store.controller.program("git").args(["rev-parse", "--verify", "--quiet", "HEAD"]);
        let output = git.output().await.ok().filter(|output| output.status.success())?;
        Some(output.stdout_text().trim().to_owned())
    }

    fn diff_excerpt(effect: &Effect, context: &Context) -> Option<Diff> {
        let Effect::Known(diff) = effect else { return None };
        (!context.no_log && !context.hides_diff).then(|| diff.masked(context.secrets()).excerpt(CONTEXT_LINES))
    }

    fn origin(&self, context: &Context) -> TaskOrigin {
        let controller = &self.store.controller;
        let mut origin = TaskOrigin { task: controller.secrets.hide(&context.task).into(), ..TaskOrigin::of(context) };
        // A rollback in another checkout must read the variables of that checkout.
        for directory in &mut origin.search_path {
            if let Ok(within_project) = directory.strip_prefix(&controller.working_directory) {
                *directory = Path::new(".").join(within_project);
            }
        }
        origin
    }

    /// Appends the entry in memory.
    fn append_entry(&self, open: &OpenJournal, context: &Context, entry: NewEntry) -> Result<EntryId> {
        let NewEntry { subject, effect, is_command, undo } = entry;
        let (undo_record, args) = undo.unzip();
        let name = if context.no_log { Secrets::NO_LOG.into() } else { subject.masked_name(effect, context.secrets()) };
        let can_be_undone = undo_record.is_some();
        let change = {
            let mut state = self.state.lock();
            state.entries.push(Some(can_be_undone));
            state.entries.len() - 1
        };
        let details = EntryDetails {
            subject: Subject { target: self.store.controller.secrets.hide(&subject.target).into(), name },
            diff: Self::diff_excerpt(effect, context),
            is_command: Some(is_command),
            notification: context
                .notification
                .as_ref()
                .filter(|_| can_be_undone)
                .and_then(|describe| describe(change))
                .map(Arc::new),
            undo_record,
        };
        open.log.append(&to_line(&JournalLine::Begun {
            change,
            origin: self.origin(context),
            turn: context.loop_item.turn.as_ref().map(|turn| turn.number),
            can_be_undone,
            target: Some(details.subject.target.clone()),
            sealed: open.key.encrypt(&entry_label(&open.run.name, change), &details)?,
        })?);
        if let Some((task_contexts, record)) = self.state.lock().task_contexts.as_mut().zip(details.undo_record) {
            let mut options = record.target.options;
            options
                .extend(record.target.withheld.iter().filter_map(|name| Some((name.into(), args?.get(name)?.clone()))));
            task_contexts.insert(change, (options, context.clone()));
        }
        Ok(change)
    }
}

impl JournalWriter for JournalRecorder {
    fn begin<'a>(&'a self, context: &'a Context, entry: NewEntry<'a>) -> BoxFuture<'a, Result<EntryId>> {
        let begin = async move {
            let open = self.open().await?;
            let change = self.append_entry(open, context, entry)?;
            open.log.sync().await.inspect_err(|_| self.discard(change)).map(|()| change)
        };
        Box::pin(async { begin.await.map_err(|error| error.context("the change was not made")) })
    }

    fn store<'a>(&'a self, content: Box<dyn Read + Send + 'a>) -> BoxFuture<'a, Result<StoredContent>> {
        Box::pin(async move {
            let open = self.open().await?;
            // Contents are only ever removed with their journal, so the journal must exist first.
            open.log.sync().await?;
            open.contents.store(content).await
        })
    }

    fn commit(
        &self,
        change: EntryId,
        context: &Context,
        effect: Option<&Effect>,
        undo_state: Option<serde_json::Value>,
    ) {
        let diff = effect.and_then(|effect| Self::diff_excerpt(effect, context));
        let is_irreversible = undo_state.as_ref().is_some_and(serde_json::Value::is_null);
        let correction =
            (diff.is_some() || undo_state.is_some()).then_some(EntryCorrection { diff, undo_state, is_irreversible });
        self.append_later(|OpenJournal { key, run, .. }| {
            let sealed = correction.map(|fields| key.encrypt(&entry_label(&run.name, change), &fields)).transpose()?;
            Ok(JournalLine::Committed { change, sealed })
        });
    }

    fn revise_notification(&self, changes: &[EntryId], notification: Option<&Notification>) {
        let Some(first) = changes.first() else { return };
        self.append_later(|OpenJournal { key, run, .. }| {
            let sealed =
                notification.map(|revised| key.encrypt(&entry_label(&run.name, *first), revised)).transpose()?;
            Ok(JournalLine::Notified { changes: changes.to_vec(), sealed })
        });
    }

    fn discard(&self, change: EntryId) {
        self.append_later(|_| Ok(JournalLine::Discarded { change }));
        self.state.lock().entries[change] = None;
    }
}
