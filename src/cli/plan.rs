//! `runbook plan`: shows what playbooks would change, and can save that plan.

use std::sync::Arc;

use clap::Args;

use super::Exit;
use super::play::{PlayFlags, RunResult};
use super::record_flags::{LockFlags, ReportFlags};
use super::setup::CommandSetup;
use super::signals::Signals;
use super::streams::FileOrStdio;
use crate::contract::{Bindings, ChangeGate, PlanBinder, RunMode};
use crate::engine::EngineOptions;
use crate::journal::SavedPlan;
use crate::report::plan::Incomplete;
use crate::report::{self, ResultFilter};
use crate::value::Result;

#[derive(Args)]
#[command(args_override_self = true, infer_long_args = true)]
pub(super) struct PlanCommand {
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
    /// A plan keeps no journal and takes no lock. It accepts these flags so that it can be given the same arguments as `apply`.
    #[command(flatten)]
    _lock: LockFlags,
}

impl PlanCommand {
    pub(super) async fn run(self) -> Result<Exit> {
        let (setup, mut signals) = self.play.set_up()?;
        let is_verbose = self.play.project.verbose > 0;
        let filter = if is_verbose { ResultFilter::All } else { ResultFilter::Failures };
        let binder = self.out.as_ref().map(|_| PlanBinder::new(self.play.project_directory(&setup.controller), None));
        let (mut run_result, bindings) =
            self.play.plan(&setup, RunMode::Plan, ChangeGate::new(None, binder), filter, &mut signals).await;
        let incomplete = match run_result.exit {
            Exit::Success => None,
            Exit::Interrupted => Some(Incomplete::Interrupted),
            Exit::HostFailed | Exit::UnreachableOrUnparsable if run_result.report.errors.is_empty() => {
                Some(Incomplete::HostsFailed(&run_result.report))
            }
            _ => Some(Incomplete::Error),
        };
        // What a run found before it was ended is no plan, and would only bury the error.
        let has_ended_early = matches!(incomplete, Some(Incomplete::Error | Incomplete::Interrupted));
        let changes = if has_ended_early { Vec::new() } else { run_result.report.planned_changes() };
        report::plan::print(&setup.console, &changes, is_verbose, incomplete);
        if let Some(file) = self.out.filter(|_| run_result.exit == Exit::Success) {
            let text = SavedPlan::new(&run_result.report, bindings, &setup.controller.keyring).to_json();
            if let Err(error) = text.and_then(|text| FileOrStdio::from(file).write_public(text.as_bytes())) {
                run_result.fail(&setup, &error);
            }
        }
        if self.exit_code && run_result.exit == Exit::Success && run_result.report.has_known_change() {
            run_result.exit = Exit::ChangesPending;
        }
        Ok(self.reports.write(&setup, run_result))
    }
}

impl PlayFlags {
    /// Makes a plan. It binds something only if the gate has a binder.
    pub(super) async fn plan(
        &self,
        setup: &CommandSetup,
        mode: RunMode,
        gate: ChangeGate,
        filter: ResultFilter,
        signals: &mut Signals,
    ) -> (RunResult, Bindings) {
        let gate = Arc::new(gate);
        let options = EngineOptions { mode, gate: gate.clone(), ..EngineOptions::default() };
        let run_result = self.run_playbooks(setup, options, filter, true, signals).await;
        let mut bindings = gate.binder().map(PlanBinder::take_bindings).unwrap_or_default();
        for task in &mut bindings.tasks {
            task.name = setup.controller.secrets.hide(task.name.trim()).into_owned();
        }
        (run_result, bindings)
    }
}
