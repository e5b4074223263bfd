//! One project's journals and locks in a state store: their names, which run is meant, and which are kept.
//!
//! A run has up to three files in `projects/PROJECT/`: `RUN.ENVIRONMENT.journal`, its earlier `.contents`, and a
//! `.no-undo` mark. Listing the directory is therefore enough to choose a run or to prune.

use std::collections::HashSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use jiff::Timestamp;

use super::Journal;
use super::keys::KeySource;
use super::project::{self, Environment};
use crate::controller::Controller;
use crate::state::{LockRecord, StateLock, StateStore};
use crate::value::{Error, Result};

/// How many runs with something to undo are kept for each environment, and also how many others.
const MAX_KEPT_RUNS: usize = 100;
const MAX_CONCURRENT_READS: usize = 16;
const PROJECTS: &str = "projects";

/// The journals of one project.
#[derive(Clone)]
pub struct JournalStore {
    pub(super) state: StateStore,
    pub(super) controller: Arc<Controller>,
    pub(super) keys: KeySource,
    /// The project's directory in the store.
    project: String,
}

/// A run as the names of its files show it.
#[derive(Clone, Debug)]
pub struct StoredRun {
    pub name: String,
    project: String,
    /// `None` for a journal of format 1.
    environment_id: Option<String>,
    has_nothing_to_undo: bool,
}

impl StoredRun {
    pub(super) fn file(&self, extension: &str) -> String {
        let parts = [Some(self.name.as_str()), self.environment_id.as_deref(), Some(extension)];
        format!("{PROJECTS}/{}/{}", self.project, parts.into_iter().flatten().join("."))
    }
}

pub(super) const JOURNAL: &str = "journal";
pub(super) const CONTENTS: &str = "contents";
pub(super) const NO_UNDO: &str = "no-undo";

/// The name of a run that starts at this time. Names sort by time.
pub(super) fn run_name(time: Timestamp) -> String {
    time.strftime("%Y%m%d-%H%M%S-%6f").to_string()
}

impl JournalStore {
    /// The store of the working directory's project. This creates nothing.
    pub fn new(state: StateStore, controller: &Arc<Controller>) -> Result<Self> {
        let project = project::directory(controller, state.local_root.as_deref())?;
        Ok(Self { keys: KeySource::new(&state, controller), state, controller: controller.clone(), project })
    }

    pub(super) fn new_run(&self, environment: &Environment) -> StoredRun {
        let (name, project) = (run_name(Timestamp::now()), self.project.clone());
        StoredRun { name, project, environment_id: Some(environment.id()), has_nothing_to_undo: false }
    }

    fn lock_name(&self) -> String {
        format!("locks/{}.lock", self.project)
    }

    /// The environment's lock, not yet acquired. With `is_optional`, a run may write without it if the local state
    /// directory cannot be written.
    pub(crate) fn lock(&self, environment: &Environment, is_optional: bool) -> Arc<StateLock> {
        StateLock::new(&self.state, self.lock_name(), &environment.to_string(), &self.controller, is_optional)
    }

    pub(crate) fn lock_record(&self) -> LockRecord {
        LockRecord::new(&self.state, self.lock_name())
    }

    async fn runs_in(&self, project: &str) -> Result<Vec<StoredRun>> {
        let files: HashSet<_> = self.state.backend.list(&format!("{PROJECTS}/{project}")).await?.into_iter().collect();
        let run = |file: &String| {
            let stem = file.strip_suffix(JOURNAL)?.strip_suffix('.')?;
            let (name, environment_id) =
                stem.split_once('.').map_or((stem, None), |(name, id)| (name, Some(id.into())));
            let has_nothing_to_undo = files.contains(&format!("{stem}.{NO_UNDO}"));
            Some(StoredRun { name: name.into(), project: project.into(), environment_id, has_nothing_to_undo })
        };
        Ok(files.iter().filter_map(run).collect())
    }

    /// The project's runs, the newest first.
    pub async fn runs(&self) -> Result<Vec<StoredRun>> {
        let mut runs = self.runs_in(&self.project).await?;
        let by_path = project::directory_by_path(&self.controller.working_directory);
        if self.state.local_root.is_some() && by_path != self.project {
            runs.extend(self.runs_in(&by_path).await?);
        }
        runs.sort_by(|one, other| other.name.cmp(&one.name));
        Ok(runs)
    }

    /// Finds a journal by its run's name, or by a part of the name that no other run has. Another project's run needs
    /// its whole name, so that it is not picked by accident.
    pub async fn find_journal(&self, part: &str) -> Result<Journal> {
        match self.runs().await?.iter().filter(|run| run.name.contains(part)).collect_vec()[..] {
            [run] => return self.read(run).await,
            [] => {}
            _ => return Err(Error::new(format!("several runs have `{part}` in their name"))),
        }
        for project in self.state.backend.list(PROJECTS).await? {
            if let Some(run) = self.runs_in(&project).await.unwrap_or_default().iter().find(|run| run.name == part) {
                return self.read(run).await;
            }
        }
        Err(Error::new(format!("this project has no run `{part}`")).hint("`runbook history` lists its runs"))
    }

    /// The journals of one environment or of all, the newest first. One that cannot be read is left out with a warning.
    pub(crate) async fn journals(&self, environment: Option<&Environment>) -> Result<Vec<Journal>> {
        let id = environment.map(Environment::id);
        let may_belong = |run: &StoredRun| id.is_none() || run.environment_id.is_none() || run.environment_id == id;
        let read =
            async |run| self.read(&run).await.map_err(|error| self.controller.warn(error.to_string(), None)).ok();
        let runs = stream::iter(self.runs().await?.into_iter().filter(may_belong).collect_vec());
        let journals: Vec<_> = runs.map(read).buffered(MAX_CONCURRENT_READS).collect().await;
        let belongs = |journal: &Journal| environment.is_none_or(|wanted| journal.environment == *wanted);
        Ok(journals.into_iter().flatten().filter(belongs).collect())
    }

    /// The runs with the id of each one's environment.
    async fn runs_with_environments(&self) -> Result<Vec<(StoredRun, String)>> {
        let mut found = Vec::new();
        for run in self.runs().await? {
            let id = match &run.environment_id {
                Some(id) => id.clone(),
                None => match self.read(&run).await? {
                    // The run was killed before it had written its header.
                    journal if journal.entries.is_empty() => continue,
                    journal => journal.environment.id(),
                },
            };
            found.push((run, id));
        }
        Ok(found)
    }

    /// The environment that a rollback means if it names none. It is `None` if the project has no runs.
    pub(crate) async fn only_environment(&self) -> Result<Option<Environment>> {
        let runs = self.runs_with_environments().await?;
        // A mistyped inventory leaves a failed run, which must not make every later rollback ambiguous.
        let relevant = runs.iter().enumerate().filter(|(index, (run, _))| *index == 0 || !run.has_nothing_to_undo);
        let mut last_runs = Vec::new();
        for (run, _) in relevant.map(|(_, found)| found).unique_by(|(_, id)| id).collect_vec() {
            last_runs.push((self.read(run).await?.environment, &run.name));
        }
        if last_runs.len() > 1 {
            let listed =
                last_runs.iter().map(|(environment, run)| format!("{environment} (last run {run})")).join(", ");
            let error = Error::new(format!("this project has runs in several environments: {listed}"));
            return Err(error.hint("name the inventory with `-i`, or name the run; nothing was changed"));
        }
        Ok(last_runs.pop().map(|(environment, _)| environment))
    }

    /// The environment's last run that has something left to roll back. If its very last run failed and has left nothing
    /// behind, that run is returned instead, so that `apply || rollback` cannot undo the good run before it.
    pub(crate) async fn last_to_roll_back(&self, environment: &Environment) -> Result<Option<Journal>> {
        let id = environment.id();
        let runs = self.runs_with_environments().await?.into_iter().filter(|(_, of_run)| *of_run == id).collect_vec();
        let mut failed_last = None;
        for (index, (run, _)) in runs.iter().enumerate() {
            let journal = self.read(run).await?;
            if journal.has_work_left() {
                return Ok(Some(failed_last.filter(|last| !journal.has_failed_after(last)).unwrap_or(journal)));
            }
            if index == 0 && journal.has_failed_without_trace() {
                failed_last = Some(journal);
            }
        }
        Ok(failed_last)
    }

    /// Removes the oldest runs of the environment of `new_run`. Those since `busy_since` may still be going, and stay.
    pub(super) async fn prune(&self, new_run: &StoredRun, busy_since: Option<Timestamp>) -> Result<()> {
        let runs =
            self.runs_in(&self.project).await?.into_iter().filter(|run| run.environment_id == new_run.environment_id);
        let newest_first = runs.sorted_by(|one, other| other.name.cmp(&one.name));
        let kinds = newest_first.into_group_map_by(|run| run.has_nothing_to_undo);
        let surplus = kinds.into_values().flat_map(|runs| runs.into_iter().skip(MAX_KEPT_RUNS));
        let ended = surplus.filter(|run| busy_since.is_none_or(|since| run.name < run_name(since))).collect_vec();
        stream::iter(ended)
            .map(Ok)
            .try_for_each_concurrent(MAX_CONCURRENT_READS, async |run| self.remove(&run).await)
            .await
    }

    pub(super) async fn remove(&self, run: &StoredRun) -> Result<()> {
        // Only the journal makes a run visible, so it goes last. Otherwise a kill could leave the others for ever.
        for extension in [CONTENTS, NO_UNDO, JOURNAL] {
            self.state.backend.remove(&run.file(extension)).await?;
        }
        Ok(())
    }
}
