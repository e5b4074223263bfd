//! Writes a run's journal. The file is created at the first change.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;

use super::encryption::JournalKey;
use super::format::{EntryCorrection, EntryDetails, FORMAT_VERSION, JournalHeader, JournalLine, RunInvocation};
use super::store::{JournalStore, file_error};
use crate::contract::{Args, Context, Diff, Effect, EntryId, JournalWriter, Subject, UndoRecord};
use crate::controller::users;
use crate::controller::{Controller, Secrets};
use crate::engine::TaskOrigin;
use crate::value::{Map, Result};

const CONTEXT_LINES: usize = 2;

/// The [`JournalWriter`] that appends to a file in the journal store.
pub(crate) struct JournalRecorder {
    store: JournalStore,
    controller: Arc<Controller>,
    header: JournalHeader,
    state: Mutex<RecorderState>,
}

#[derive(Default)]
struct RecorderState {
    file_and_key: Option<(File, JournalKey)>,
    begun_count: EntryId,
    discarded_count: usize,
    /// For `--rollback-on-failure`, the target options and the context of each change. They hold the task's
    /// credentials, which the journal does not store.
    task_contexts: Option<HashMap<EntryId, (Map, Context)>>,
}

impl JournalRecorder {
    pub(crate) fn new(
        store: JournalStore,
        controller: Arc<Controller>,
        invocation: RunInvocation,
        may_roll_back: bool,
    ) -> Self {
        let now = jiff::Timestamp::now();
        let header = JournalHeader {
            format: FORMAT_VERSION,
            run: now.strftime("%Y%m%d-%H%M%S-%6f").to_string(),
            started: now.strftime("%FT%TZ").to_string(),
            invocation,
            ..JournalHeader::default()
        };
        let state =
            Mutex::new(RecorderState { task_contexts: may_roll_back.then(HashMap::new), ..RecorderState::default() });
        Self { store, controller, header, state }
    }

    /// Closes the journal and returns the run's name. A run that changed nothing leaves no journal, and gives `None`.
    pub(crate) fn finish(&self, exit: u8) -> Result<Option<String>> {
        let mut state = self.state.lock();
        let Some((mut file, _)) = state.file_and_key.take() else { return Ok(None) };
        let path = self.store.path(&self.header.run);
        if state.begun_count == state.discarded_count {
            return std::fs::remove_file(&path).map(|()| None).map_err(|cause| file_error("remove", &path, &cause));
        }
        let closed = append_line(&mut file, &JournalLine::Ended { exit }).and_then(|()| file.sync_data());
        closed.map_err(|cause| file_error("write", &path, &cause))?;
        self.store.prune().map(|()| Some(self.header.run.clone()))
    }

    /// Hands over what a rollback in this process needs to open each change's target again.
    pub(crate) fn take_task_contexts(&self) -> HashMap<EntryId, (Map, Context)> {
        self.state.lock().task_contexts.take().unwrap_or_default()
    }

    fn write_line(
        &self,
        state: &mut RecorderState,
        line: impl FnOnce(&JournalKey) -> Result<JournalLine>,
    ) -> Result<()> {
        let failed = |cause| file_error("write the journal", &self.store.path(&self.header.run), &cause);
        let (file, key) = match &mut state.file_and_key {
            Some(open) => open,
            closed => {
                let key = self.store.key_for_writing()?;
                let commit = self.git_commit();
                let user = self.user_name();
                let header = JournalHeader { key: key.id.clone(), commit, user, ..self.header.clone() };
                let mut file = self.store.create(&header.run)?;
                if let Err(cause) = append_line(&mut file, &header) {
                    let _ = std::fs::remove_file(self.store.path(&header.run));
                    return Err(failed(cause));
                }
                closed.insert((file, key))
            }
        };
        append_line(file, &line(key)?).map_err(failed)
    }

    /// Appends a line, and only warns if that fails. The line that `begin` wrote is enough for a rollback.
    fn write_or_warn(&self, line: impl FnOnce(&JournalKey) -> Result<JournalLine>) {
        if let Err(error) = self.write_line(&mut self.state.lock(), line) {
            self.controller.warn(error.to_string(), None);
        }
    }

    /// The user who started the run. In CI, this is the person who triggered the job.
    fn user_name(&self) -> String {
        let named = ["GITHUB_ACTOR", "GITLAB_USER_LOGIN", "SUDO_USER", "USER"]
            .iter()
            .find_map(|name| self.controller.env(name));
        named.map(String::from).or_else(users::current_name).unwrap_or_else(|| "unknown".into())
    }

    fn git_commit(&self) -> Option<String> {
        let git = self.controller.program("git").args(["rev-parse", "--verify", "--quiet", "HEAD"]);
        let output = git.output_blocking().ok().filter(|output| output.status.success())?;
        Some(output.stdout_text().trim().to_owned())
    }

    fn diff_excerpt(effect: &Effect, context: &Context) -> Option<Diff> {
        let Effect::Known(diff) = effect else { return None };
        (!context.no_log && !context.hides_diff).then(|| diff.masked(context.secrets()).excerpt(CONTEXT_LINES))
    }
}

impl JournalWriter for JournalRecorder {
    fn begin(
        &self,
        context: &Context,
        subject: &Subject,
        effect: &Effect,
        undo: Option<(UndoRecord, &Args)>,
    ) -> Result<EntryId> {
        let (undo_record, args) = undo.unzip();
        let hide = |text: &str| self.controller.secrets.hide(text).into_owned();
        let name = if context.no_log { Secrets::NO_LOG.into() } else { subject.masked_name(effect, context.secrets()) };
        let mut origin = TaskOrigin { task: hide(&context.task), ..TaskOrigin::of(context) };
        // A rollback in another checkout must read the variables of that checkout.
        for directory in &mut origin.search_path {
            if let Ok(within_project) = directory.strip_prefix(&self.store.project) {
                *directory = Path::new(".").join(within_project);
            }
        }
        let can_be_undone = undo_record.is_some();
        let details = EntryDetails {
            subject: Subject { target: hide(&subject.target), name },
            diff: Self::diff_excerpt(effect, context),
            undo_record,
        };
        let mut state = self.state.lock();
        let change = state.begun_count;
        let line = |key: &JournalKey| {
            Ok(JournalLine::Begun {
                change,
                origin,
                turn: context.loop_item.turn.as_ref().map(|turn| turn.number),
                can_be_undone,
                sealed: key.encrypt(&entry_label(&self.header.run, change), &details)?,
            })
        };
        self.write_line(&mut state, line).map_err(|error| error.context("the change was not made"))?;
        state.begun_count += 1;
        if let Some((task_contexts, record)) = state.task_contexts.as_mut().zip(details.undo_record) {
            let mut options = record.target.options;
            options
                .extend(record.target.withheld.iter().filter_map(|name| Some((name.into(), args?.get(name)?.clone()))));
            task_contexts.insert(change, (options, context.clone()));
        }
        Ok(change)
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
        let label = entry_label(&self.header.run, change);
        self.write_or_warn(|key| {
            Ok(JournalLine::Committed {
                change,
                sealed: correction.map(|fields| key.encrypt(&label, &fields)).transpose()?,
            })
        });
    }

    fn discard(&self, change: EntryId) {
        self.write_or_warn(|_| Ok(JournalLine::Discarded { change }));
        self.state.lock().discarded_count += 1;
    }
}

/// The associated data for an entry's encryption, which ties the ciphertext to its run and its entry.
pub(super) fn entry_label(run: &str, change: EntryId) -> String {
    format!("{run}/{change}")
}

/// Appends one line of JSON. The line break comes first, so that a truncated line does not corrupt the next one.
pub(super) fn append_line(file: &mut File, line: &impl Serialize) -> std::io::Result<()> {
    file.write_all(format!("\n{}", serde_json::to_string(line)?).as_bytes())
}
