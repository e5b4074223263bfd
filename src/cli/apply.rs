//! `runbook apply`: runs playbooks, optionally bound to a saved plan.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use itertools::Itertools;

use super::listing::{self, ListFlags};
use super::play::{PlayFlags, RunResult};
use super::record_flags::{LockFlags, ReportFlags};
use super::rollback::RollbackOptions;
use super::setup::CommandSetup;
use super::signals::Signals;
use super::{Exit, fail_all, rollback};
use crate::contract::{Approval, ChangeGate, PlanBinder, RunLock, RunMode};
use crate::engine::EngineOptions;
use crate::journal::{JournalRecorder, JournalStore, SavedPlan, plan_differences};
use crate::report::{self, ResultFilter};
use crate::state::StateLock;
use crate::value::{Error, Result};

#[derive(Args)]
#[command(args_override_self = true, infer_long_args = true)]
pub(super) struct ApplyCommand {
    /// Make the changes of this saved plan, or nothing if the pending changes no longer match it
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    #[command(flatten)]
    push: ApplyFlags,
    #[command(flatten)]
    lists: ListFlags,
}

/// The flags that `apply` and `watch` share, for a run that makes changes and records them.
#[derive(Args)]
pub(super) struct ApplyFlags {
    /// If the run fails, roll back everything that it changed
    #[arg(long, conflicts_with = "no_journal")]
    rollback_on_failure: bool,
    #[command(flatten)]
    pub play: PlayFlags,
    #[command(flatten)]
    pub reports: ReportFlags,
    #[command(flatten)]
    lock: LockFlags,
    /// Keep no journal, so that the run cannot be rolled back
    #[arg(long, help_heading = "Records")]
    no_journal: bool,
}

impl ApplyCommand {
    pub(super) async fn run(self) -> Result<Exit> {
        let (setup, mut signals) = match self.push.set_up() {
            Err(error) if !self.lists.is_any_set() => {
                self.push.record_failed_start().await;
                return Err(error);
            }
            set_up => set_up?,
        };
        if self.lists.is_any_set() {
            return Ok(self.list(&setup));
        }
        let run_result = self.push.run(&setup, self.plan.as_deref(), ResultFilter::All, &mut signals).await;
        Ok(self.push.reports.write(&setup, run_result))
    }

    fn list(&self, setup: &CommandSetup) -> Exit {
        let listed =
            self.push.play.load(setup, EngineOptions::default(), Arc::new(Vec::new()), None).and_then(|loaded| {
                listing::print(&self.lists, &loaded.playbooks, &loaded.engine, setup).map_err(|error| vec![error])
            });
        listed.map_or_else(|errors| fail_all(&setup.console, &errors), |()| Exit::Success)
    }
}

/// Where a run is recorded, and what keeps other runs away from its hosts. A check takes no lock.
#[derive(Default)]
struct RunRecords {
    journal: Option<(JournalStore, Arc<JournalRecorder>)>,
    lock: Option<Arc<StateLock>>,
}

impl ApplyFlags {
    pub(super) fn set_up(&self) -> Result<(CommandSetup, Signals)> {
        let setup = CommandSetup::new(&[&self.play, &self.lock], &self.play.project.vault)?;
        Ok((setup, Signals::listen()?))
    }

    fn open_records(&self, setup: &CommandSetup) -> Result<RunRecords> {
        let (inventory, is_check) = (&self.play.project.inventory, self.play.running.check);
        if self.no_journal {
            let lock = if is_check { None } else { setup.lock_without_journal(inventory)? };
            return Ok(RunRecords { journal: None, lock });
        }
        let (store, environment) = (setup.journal_store()?, setup.environment(inventory));
        let lock = (!is_check).then(|| store.lock(&environment, false));
        let invocation = self.play.invocation(&setup.controller);
        let recorder = JournalRecorder::new(store.clone(), environment, invocation, self.rollback_on_failure)?;
        Ok(RunRecords { journal: Some((store, Arc::new(recorder))), lock })
    }

    /// Records a run that has failed before it could even read its passwords, for the sake of a later `rollback`.
    async fn record_failed_start(&self) {
        let records =
            CommandSetup::without_vault(&[&self.play, &self.lock]).and_then(|setup| self.open_records(&setup));
        if let Some((_, recorder)) =
            records.ok().and_then(|records| records.journal).filter(|_| !self.play.running.check)
        {
            // The error that the user must see is the one that ended the run.
            let _ = recorder.finish(Exit::Error.code(), None).await;
        }
    }

    /// Runs the playbooks once under the lock, bound to the saved plan if there is one.
    pub(super) async fn run(
        &self,
        setup: &CommandSetup,
        plan: Option<&Path>,
        filter: ResultFilter,
        signals: &mut Signals,
    ) -> RunResult {
        let records = match self.open_records(setup) {
            Ok(records) => records,
            Err(error) => {
                let mut run_result = RunResult::not_started(setup, "apply");
                run_result.fail(setup, &error);
                return run_result;
            }
        };
        let mut run_result =
            self.run_with(setup, &records, plan, filter, signals).await.unwrap_or_else(|refused| *refused);
        if let Some((store, recorder)) = &records.journal {
            // A check that fails is no failed deployment, and must not stand in the way of a rollback.
            let is_idle_check = self.play.running.check && recorder.is_empty();
            let exit = if is_idle_check { Exit::Success } else { run_result.exit };
            match recorder.finish(exit.code(), records.lock.as_deref()).await {
                Ok(run) => run_result.report.run = run,
                Err(error) => setup.controller.warn(format!("the end of the run is not recorded: {error}"), None),
            }
            if self.rollback_on_failure && !matches!(run_result.exit, Exit::Success | Exit::Interrupted) {
                roll_back_failure(setup, store, recorder, &mut run_result, signals).await;
            }
        }
        if let Some(lock) = records.lock {
            lock.release().await;
        }
        run_result
    }

    async fn run_with(
        &self,
        setup: &CommandSetup,
        records: &RunRecords,
        plan: Option<&Path>,
        filter: ResultFilter,
        signals: &mut Signals,
    ) -> Result<RunResult, Box<RunResult>> {
        let lock = || records.lock.clone().map(|lock| lock as _);
        let approval = match plan {
            Some(file) => Some(self.verify_saved_plan(file, setup, lock(), signals).await?),
            None => None,
        };
        let bind = |approval| PlanBinder::new(self.play.project_directory(&setup.controller), Some(approval));
        let journal = records.journal.as_ref().map(|(_, recorder)| recorder.clone() as _);
        let gate = ChangeGate::new(journal, approval.clone().map(bind)).with_lock(lock());
        let options = EngineOptions { gate: Arc::new(gate), ..EngineOptions::default() };
        let mut run_result = self.play.run_playbooks(setup, options, filter, self.reports.is_any_set(), signals).await;
        if let Some(approval) = approval.filter(|_| run_result.exit == Exit::Success && !self.play.running.check)
            && let Err(error) = require_planned_tasks(&approval)
        {
            run_result.fail(setup, &error);
        }
        Ok(run_result)
    }

    /// Plans again before anything is written, and compares the new plan with the saved one. If they differ or the plan
    /// fails, the `Err` is the failed run.
    async fn verify_saved_plan(
        &self,
        file: &Path,
        setup: &CommandSetup,
        lock: Option<Arc<dyn RunLock>>,
        signals: &mut Signals,
    ) -> Result<Arc<Approval>, Box<RunResult>> {
        let refused = |mut run_result: RunResult, error: Error| {
            run_result.fail(setup, &error);
            Box::new(run_result)
        };
        let add_context = |error: Error| error.context(format!("cannot apply the plan `{}`", file.display()));
        let saved =
            SavedPlan::read(file).and_then(|saved| saved.into_approval(&setup.controller.keyring).map_err(add_context));
        let (saved_changes, approval) =
            saved.map_err(|error| refused(RunResult::not_started(setup, "apply"), error))?;
        let approval = Arc::new(approval);
        let play = &self.play;
        let binder = PlanBinder::new(play.project_directory(&setup.controller), Some(approval.clone()));
        let (run_result, bindings) = play
            .plan(
                setup,
                RunMode::ReadOnlyPlan,
                ChangeGate::new(None, Some(binder)).with_lock(lock),
                ResultFilter::Failures,
                signals,
            )
            .await;
        if run_result.exit != Exit::Success {
            return Err(refused(run_result, Error::new("the plan could not be made again, so nothing was changed")));
        }
        let differences =
            plan_differences((&saved_changes, &approval), (&run_result.report.planned_changes(), bindings));
        if differences.is_empty() {
            return Ok(approval);
        }
        report::plan::print_differences(&setup.console, &differences);
        let error = Error::new(format!("the plan `{}` no longer holds, so nothing was changed", file.display()));
        Err(refused(run_result, error.hint("plan again, with the arguments of this run")))
    }
}

/// Rolls back a run that has just failed, if it has changed something. The run keeps its exit code.
async fn roll_back_failure(
    setup: &CommandSetup,
    store: &JournalStore,
    recorder: &JournalRecorder,
    run_result: &mut RunResult,
    signals: &mut Signals,
) {
    let Some((run, loaded)) = run_result.report.run.clone().zip(run_result.loaded.as_ref()) else { return };
    let journal = match store.find_journal(&run).await {
        Ok(journal) => journal,
        Err(error) => return run_result.fail(setup, &error.context("the run was not rolled back")),
    };
    let options = RollbackOptions { task_contexts: Some(recorder.take_task_contexts()), ..RollbackOptions::default() };
    let (report, exit) = rollback::roll_back(setup, &journal, loaded, options, signals).await;
    run_result.report.rollback = Some(report);
    if exit != Exit::Success {
        run_result.fail(setup, &Error::new(format!("run {run} could not be fully rolled back")));
    }
}

/// Fails if the run has skipped a task whose changes the plan was certain of.
fn require_planned_tasks(approval: &Approval) -> Result<()> {
    const MAX_TASKS_SHOWN: usize = 10;
    let skipped = approval.skipped_tasks();
    if skipped.is_empty() {
        return Ok(());
    }
    let names = skipped
        .iter()
        .map(|task| format!("`{}` on {}", task.name, task.host))
        .unique()
        .take(MAX_TASKS_SHOWN)
        .join(", ");
    let error = Error::new(format!("the plan no longer holds: the run has left out the planned changes of {names}"));
    Err(error.hint("something that decides whether these tasks run has changed; plan again"))
}
