//! `runbook apply`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;

use super::listing::{self, ListFlags};
use super::play::{Pass, PlayFlags};
use super::records::{ReportFlags, StateFlag};
use super::setup::Setup;
use super::signals::Signals;
use super::{Exit, fail_all, rollback};
use crate::contract::{Approval, ChangeGate};
use crate::engine::EngineOptions;
use crate::journal::{JournalRecorder, SavedPlan};
use crate::report::{self, ResultFilter};
use crate::value::{Error, Result};

#[derive(Args)]
#[command(args_override_self = true, infer_long_args = true)]
pub(super) struct Apply {
    /// Make the changes of this saved plan, or none if they are no longer the ones that are pending
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    #[command(flatten)]
    push: Push,
    #[command(flatten)]
    lists: ListFlags,
}

/// A run that is recorded.
#[derive(Args)]
pub(super) struct Push {
    /// If the run fails, take back all that it changed
    #[arg(long, conflicts_with = "no_journal")]
    rollback_on_failure: bool,
    #[command(flatten)]
    pub play: PlayFlags,
    #[command(flatten)]
    pub reports: ReportFlags,
    #[command(flatten)]
    state: StateFlag,
    /// Keep no journal, so that the run cannot be taken back
    #[arg(long, help_heading = "Records")]
    no_journal: bool,
}

impl Apply {
    pub async fn run(self) -> Result<Exit> {
        let (setup, mut signals) = self.push.play.start()?;
        if self.lists.any() {
            return Ok(self.list(&setup));
        }
        let approval = match &self.plan {
            Some(file) => self.approval(file, &setup, &mut signals).await.map(Some),
            None => Ok(None),
        };
        let pass = match approval {
            Ok(approval) => self.push.run(&setup, approval, ResultFilter::All, &mut signals).await,
            Err(refused) => *refused,
        };
        Ok(self.push.reports.write(&setup, pass))
    }

    fn list(&self, setup: &Setup) -> Exit {
        let listed =
            self.push.play.stage(setup, EngineOptions::default(), Arc::new(Vec::new()), None).and_then(|staged| {
                listing::print(&self.lists, &staged.playbooks, &staged.engine, setup).map_err(|error| vec![error])
            });
        listed.map_or_else(|faults| fail_all(&setup.console, &faults), |()| Exit::Success)
    }

    /// Plans again, before anything is written.
    async fn approval(&self, file: &Path, setup: &Setup, signals: &mut Signals) -> Result<Approval, Box<Pass>> {
        let refused = |mut pass: Pass, error: Error| {
            pass.fail(setup, &error);
            Box::new(pass)
        };
        let saved = SavedPlan::read(file).map_err(|error| refused(Pass::unstarted(setup), error))?;
        let pass = self.push.play.plan(setup, ResultFilter::Failures, signals).await;
        if pass.exit != Exit::Success {
            return Err(refused(pass, Error::new("the plan could not be made again, so nothing was changed")));
        }
        let differences = saved.differences(&pass.transcript);
        if differences.is_empty() {
            return Ok(pass.transcript.approval);
        }
        report::plan::print_differences(&setup.console, &differences);
        let error = Error::new(format!("the plan `{}` no longer holds, so nothing was changed", file.display()));
        Err(refused(pass, error.hint("plan again, with the arguments of this run")))
    }
}

impl Push {
    pub async fn run(
        &self,
        setup: &Setup,
        approval: Option<Approval>,
        detail: ResultFilter,
        signals: &mut Signals,
    ) -> Pass {
        let store = match (!self.no_journal).then(|| self.state.store(&setup.controller)).transpose() {
            Ok(store) => store,
            Err(error) => {
                let mut pass = Pass::unstarted(setup);
                pass.fail(setup, &error);
                return pass;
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
        let gate = ChangeGate::new(recorder.clone().map(|recorder| recorder as _), approval);
        let options = EngineOptions { gate: Arc::new(gate), ..EngineOptions::default() };
        let mut pass = self.play.pass(setup, options, detail, self.reports.any(), signals).await;
        let Some((store, recorder)) = store.zip(recorder) else { return pass };
        match recorder.finish(pass.exit as u8) {
            Ok(run) => pass.transcript.run = run,
            Err(error) => setup.controller.warn(error.to_string(), None),
        }
        let at_hand = recorder.take_task_contexts();
        let has_failed = self.rollback_on_failure && !matches!(pass.exit, Exit::Success | Exit::Interrupted);
        if let Some((run, staged)) = pass.transcript.run.as_ref().zip(pass.staged.as_ref()).filter(|_| has_failed) {
            let undone = async {
                let journal = store.find_journal(run)?;
                rollback::take_back(setup, &journal, staged, at_hand, rollback::Manner::default(), signals).await
            };
            match undone.await {
                Ok(Exit::Success) => {}
                Ok(_) => pass.fail(setup, &Error::new(format!("run {run} could not be wholly taken back"))),
                Err(error) => pass.fail(setup, &error),
            }
        }
        pass
    }
}
