//! `runbook apply`: runs playbooks, optionally bound to a saved plan.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use itertools::Itertools;

use super::listing::{self, ListFlags};
use super::play::{PlayFlags, RunResult};
use super::record_flags::{ReportFlags, StateDirFlag};
use super::setup::CommandSetup;
use super::signals::Signals;
use super::{Exit, fail_all, rollback};
use crate::contract::{Approval, ChangeGate, PlanBinder, RunMode};
use crate::engine::EngineOptions;
use crate::journal::{JournalRecorder, SavedPlan, plan_differences};
use crate::report::{self, ResultFilter};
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
    state: StateDirFlag,
    /// Keep no journal, so that the run cannot be rolled back
    #[arg(long, help_heading = "Records")]
    no_journal: bool,
}

impl ApplyCommand {
    pub(super) async fn run(self) -> Result<Exit> {
        let (setup, mut signals) = self.push.play.set_up()?;
        if self.lists.is_any_set() {
            return Ok(self.list(&setup));
        }
        let approval = match &self.plan {
            Some(file) => self.verify_saved_plan(file, &setup, &mut signals).await.map(Some),
            None => Ok(None),
        };
        let run_result = match approval {
            Ok(approval) => self.push.run(&setup, approval, ResultFilter::All, &mut signals).await,
            Err(refused) => *refused,
        };
        Ok(self.push.reports.write(&setup, run_result))
    }

    fn list(&self, setup: &CommandSetup) -> Exit {
        let listed =
            self.push.play.load(setup, EngineOptions::default(), Arc::new(Vec::new()), None).and_then(|loaded| {
                listing::print(&self.lists, &loaded.playbooks, &loaded.engine, setup).map_err(|error| vec![error])
            });
        listed.map_or_else(|errors| fail_all(&setup.console, &errors), |()| Exit::Success)
    }

    /// Plans again before anything is written, and compares the new plan with the saved one. If they differ or the plan
    /// fails, the `Err` is the failed run.
    async fn verify_saved_plan(
        &self,
        file: &Path,
        setup: &CommandSetup,
        signals: &mut Signals,
    ) -> Result<Arc<Approval>, Box<RunResult>> {
        let refused = |mut run_result: RunResult, error: Error| {
            run_result.fail(setup, &error);
            Box::new(run_result)
        };
        let add_context = |error: Error| error.context(format!("cannot apply the plan `{}`", file.display()));
        let saved =
            SavedPlan::read(file).and_then(|saved| saved.into_approval(&setup.controller.keyring).map_err(add_context));
        let (saved_changes, approval) = saved.map_err(|error| refused(RunResult::not_started(setup), error))?;
        let approval = Arc::new(approval);
        let play = &self.push.play;
        let binder = PlanBinder::new(play.project_directory(&setup.controller), Some(approval.clone()));
        let (run_result, bindings) =
            play.plan(setup, RunMode::ReadOnlyPlan, Some(binder), ResultFilter::Failures, signals).await;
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

impl ApplyFlags {
    pub(super) async fn run(
        &self,
        setup: &CommandSetup,
        approval: Option<Arc<Approval>>,
        filter: ResultFilter,
        signals: &mut Signals,
    ) -> RunResult {
        let store = match (!self.no_journal).then(|| self.state.store(&setup.controller)).transpose() {
            Ok(store) => store,
            Err(error) => {
                let mut run_result = RunResult::not_started(setup);
                run_result.fail(setup, &error);
                return run_result;
            }
        };
        let record = |store| {
            Arc::new(JournalRecorder::new(
                store,
                setup.controller.clone(),
                self.play.invocation(),
                self.rollback_on_failure,
            ))
        };
        let recorder = store.clone().map(record);
        let bind = |approval| PlanBinder::new(self.play.project_directory(&setup.controller), Some(approval));
        let gate = ChangeGate::new(recorder.clone().map(|recorder| recorder as _), approval.clone().map(bind));
        let options = EngineOptions { gate: Arc::new(gate), ..EngineOptions::default() };
        let mut run_result = self.play.run_playbooks(setup, options, filter, self.reports.is_any_set(), signals).await;
        if let Some(approval) = approval.filter(|_| run_result.exit == Exit::Success && !self.play.running.check)
            && let Err(error) = require_planned_tasks(&approval)
        {
            run_result.fail(setup, &error);
        }
        let Some((store, recorder)) = store.zip(recorder) else { return run_result };
        match recorder.finish(run_result.exit as u8) {
            Ok(run) => run_result.report.run = run,
            Err(error) => setup.controller.warn(error.to_string(), None),
        }
        let task_contexts = recorder.take_task_contexts();
        let has_failed = self.rollback_on_failure && !matches!(run_result.exit, Exit::Success | Exit::Interrupted);
        if let Some((run, loaded)) =
            run_result.report.run.as_ref().zip(run_result.loaded.as_ref()).filter(|_| has_failed)
        {
            let undone = async {
                let journal = store.find_journal(run)?;
                rollback::roll_back(
                    setup,
                    &journal,
                    loaded,
                    task_contexts,
                    rollback::RollbackOptions::default(),
                    signals,
                )
                .await
            };
            match undone.await {
                Ok(Exit::Success) => {}
                Ok(_) => run_result.fail(setup, &Error::new(format!("run {run} could not be fully rolled back"))),
                Err(error) => run_result.fail(setup, &error),
            }
        }
        run_result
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
