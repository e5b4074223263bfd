//! `runbook plan`.

use std::sync::Arc;

use clap::Args;

use super::Exit;
use super::play::{Pass, PlayFlags};
use super::records::{ReportFlags, StateFlag};
use super::setup::Setup;
use super::signals::Signals;
use super::streams::Stream;
use crate::contract::{ChangeGate, RunMode};
use crate::engine::EngineOptions;
use crate::journal::SavedPlan;
use crate::report::{self, ResultFilter};
use crate::value::Result;

#[derive(Args)]
#[command(args_override_self = true, infer_long_args = true)]
pub(super) struct Plan {
    /// Save the plan, for `apply --plan`
    #[arg(short, long, value_name = "FILE")]
    out: Option<std::ffi::OsString>,
    /// Exit with 10 if a known change is pending
    #[arg(long)]
    exit_code: bool,
    #[command(flatten)]
    play: PlayFlags,
    #[command(flatten)]
    reports: ReportFlags,
    /// A plan keeps no journal. It takes the flag so that it can be given the arguments of `apply`.
    #[command(flatten)]
    _state: StateFlag,
}

impl Plan {
    pub async fn run(self) -> Result<Exit> {
        let (setup, mut signals) = self.play.start()?;
        let detail = if self.play.project.verbose > 0 { ResultFilter::All } else { ResultFilter::Failures };
        let mut pass = self.play.plan(&setup, detail, &mut signals).await;
        if pass.transcript.errors.is_empty() && pass.exit != Exit::Interrupted {
            report::plan::print(&setup.console, &pass.transcript);
        }
        if let Some(file) = self.out.filter(|_| pass.exit == Exit::Success)
            && let Err(error) = Stream::from(file).publish(SavedPlan::of(&pass.transcript).to_json().as_bytes())
        {
            pass.fail(&setup, &error);
        }
        if self.exit_code && pass.exit == Exit::Success && pass.transcript.has_known_change() {
            pass.exit = Exit::ChangesPending;
        }
        Ok(self.reports.write(&setup, pass))
    }
}

impl PlayFlags {
    pub async fn plan(&self, setup: &Setup, detail: ResultFilter, signals: &mut Signals) -> Pass {
        let gate = Arc::new(ChangeGate::default());
        let options = EngineOptions { mode: RunMode::Plan, gate: gate.clone(), ..EngineOptions::default() };
        let mut pass = self.pass(setup, options, detail, true, signals).await;
        pass.transcript.approval.merge(gate.take_unlisted());
        pass
    }
}
