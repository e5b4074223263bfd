//! Writing a run's journal. Its file is made at the first change.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;

use super::format::{Correction, Details, FORMAT, Header, Invocation, Line};
use super::seal::Key;
use super::store::{Store, fault};
use crate::contract::{Args, Context, Diff, Effect, EntryId, JournalWriter, Subject, UndoRecord};
use crate::controller::users;
use crate::controller::{Controller, Secrets};
use crate::engine::TaskOrigin;
use crate::value::{Map, Result};

const CONTEXT_LINES: usize = 2;

pub struct Recorder {
    store: Store,
    controller: Arc<Controller>,
    header: Header,
    state: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    open: Option<(File, Key)>,
    written: EntryId,
    dismissed: usize,
    /// For a rollback within the run, what each task had at hand: its credentials are in no file.
    at_hand: Option<HashMap<EntryId, (Map, Context)>>,
}

impl Recorder {
    pub fn new(store: Store, controller: Arc<Controller>, invocation: Invocation, may_roll_back: bool) -> Self {
        let now = jiff::Timestamp::now();
        let header = Header {
            format: FORMAT,
            run: now.strftime("%Y%m%d-%H%M%S-%6f").to_string(),
            started: now.strftime("%FT%TZ").to_string(),
            invocation,
            ..Header::default()
        };
        let state = Mutex::new(Progress { at_hand: may_roll_back.then(HashMap::new), ..Progress::default() });
        Self { store, controller, header, state }
    }

    /// Closes the journal. Gives the run's name, unless it changed nothing and so leaves no journal.
    pub fn finish(&self, exit: u8) -> Result<Option<String>> {
        let mut state = self.state.lock();
        let Some((mut file, _)) = state.open.take() else { return Ok(None) };
        let path = self.store.path(&self.header.run);
        if state.written == state.dismissed {
            return std::fs::remove_file(&path).map(|()| None).map_err(|cause| fault("remove", &path, &cause));
        }
        let closed = append(&mut file, &Line::Ended { exit }).and_then(|()| file.sync_data());
        closed.map_err(|cause| fault("write", &path, &cause))?;
        self.store.prune().map(|()| Some(self.header.run.clone()))
    }

    pub fn take_at_hand(&self) -> HashMap<EntryId, (Map, Context)> {
        self.state.lock().at_hand.take().unwrap_or_default()
    }

    fn write(&self, state: &mut Progress, line: impl FnOnce(&Key) -> Result<Line>) -> Result<()> {
        let failed = |cause| fault("write the journal", &self.store.path(&self.header.run), &cause);
        let (file, key) = match &mut state.open {
            Some(open) => open,
            closed => {
                let key = self.store.writing_key()?;
                let (commit, user) = (self.git_commit(), self.user());
                let header = Header { key: key.id.clone(), commit, user, ..self.header.clone() };
                let mut file = self.store.create(&header.run)?;
                if let Err(cause) = append(&mut file, &header) {
                    let _ = std::fs::remove_file(self.store.path(&header.run));
                    return Err(failed(cause));
                }
                closed.insert((file, key))
            }
        };
        append(file, &line(key)?).map_err(failed)
    }

    /// What was written ahead is enough for a rollback, so a failure here does not fail the task.
    fn add(&self, line: impl FnOnce(&Key) -> Result<Line>) {
        if let Err(error) = self.write(&mut self.state.lock(), line) {
            self.controller.warn(error.to_string(), None);
        }
    }

    /// In CI, the person behind the job.
    fn user(&self) -> String {
        let named =
            ["GITHUB_ACTOR", "GITLAB_USER_LOGIN", "SUDO_USER", "USER"].iter().find_map(|it| self.controller.env(it));
        named.map(String::from).or_else(users::current_name).unwrap_or_else(|| "unknown".into())
    }

    fn git_commit(&self) -> Option<String> {
        let git = self.controller.program("git").args(["rev-parse", "--verify", "--quiet", "HEAD"]);
        let output = git.output_blocking().ok().filter(|output| output.status.success())?;
        Some(output.stdout_text().trim().to_owned())
    }

    fn excerpt(&self, effect: &Effect, context: &Context) -> Option<Diff> {
        let Effect::Known(diff) = effect else { return None };
        (!context.no_log).then(|| diff.excerpt(CONTEXT_LINES).masked(&self.controller.secrets))
    }
}

impl JournalWriter for Recorder {
    fn begin(
        &self,
        context: &Context,
        subject: &Subject,
        effect: &Effect,
        undo: Option<(UndoRecord, &Args)>,
    ) -> Result<EntryId> {
        let (way_back, args) = undo.unzip();
        let hide = |text: &str| self.controller.secrets.hide(text).into_owned();
        let name = if context.no_log { Secrets::NO_LOG.into() } else { hide(&subject.name) };
        let origin = TaskOrigin { task: hide(&context.task), ..TaskOrigin::of(context) };
        let can_be_undone = way_back.is_some();
        let details = Details {
            subject: Subject { target: hide(&subject.target), name },
            diff: self.excerpt(effect, context),
            way_back,
        };
        let mut state = self.state.lock();
        let change = state.written;
        let line = |key: &Key| {
            Ok(Line::Ahead {
                change,
                origin,
                turn: context.loop_item.turn.as_ref().map(|turn| turn.number),
                can_be_undone,
                sealed: key.seal(&label(&self.header.run, change), &details)?,
            })
        };
        self.write(&mut state, line).map_err(|error| error.context("the change was not made"))?;
        state.written += 1;
        if let Some((at_hand, way_back)) = state.at_hand.as_mut().zip(details.way_back) {
            let mut options = way_back.target.options;
            options.extend(
                way_back.target.withheld.iter().filter_map(|name| Some((name.into(), args?.get(name)?.clone()))),
            );
            at_hand.insert(change, (options, context.clone()));
        }
        Ok(change)
    }

    fn commit(&self, change: EntryId, context: &Context, effect: Option<&Effect>, trace: Option<serde_json::Value>) {
        let diff = effect.and_then(|effect| self.excerpt(effect, context));
        let is_final = trace.as_ref().is_some_and(serde_json::Value::is_null);
        let correction = (diff.is_some() || trace.is_some()).then_some(Correction { diff, trace, is_final });
        let label = label(&self.header.run, change);
        self.add(|key| Ok(Line::Made { change, sealed: correction.map(|it| key.seal(&label, &it)).transpose()? }));
    }

    fn discard(&self, change: EntryId) {
        self.add(|_| Ok(Line::Dismissed { change }));
        self.state.lock().dismissed += 1;
    }
}

pub(super) fn label(run: &str, change: EntryId) -> String {
    format!("{run}/{change}")
}

/// The line break comes first, so that a line which was cut short does not take the next one with it.
pub(super) fn append(file: &mut File, line: &impl Serialize) -> std::io::Result<()> {
    file.write_all(format!("\n{}", serde_json::to_string(line)?).as_bytes())
}
