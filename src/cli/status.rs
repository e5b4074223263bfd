//! `runbook status`: shows whether each application is in sync and healthy.

use std::sync::Arc;

use clap::Args;

use super::play::PlayFlags;
use super::record_flags::LockFlags;
use super::{Exit, fail, fail_all};
use crate::contract::RunMode;
use crate::engine::EngineOptions;
use crate::report::StatusReport;
use crate::value::Result;

#[derive(Args)]
#[command(args_override_self = true, infer_long_args = true)]
pub(super) struct StatusCommand {
    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,
    /// Exit with 10 if an app is out of sync or not healthy
    #[arg(long)]
    exit_code: bool,
    #[command(flatten)]
    play: PlayFlags,
    /// `status` keeps no journal and takes no lock. It accepts these flags so that it can be given the same arguments as `apply`.
    #[command(flatten)]
    _lock: LockFlags,
}

impl StatusCommand {
    pub(super) async fn run(self) -> Result<Exit> {
        let (setup, mut signals) = self.play.set_up()?;
        let console = &setup.console;
        let status_report = Arc::new(StatusReport::default());
        let options = EngineOptions { mode: RunMode::ReadOnlyPlan, ..EngineOptions::default() };
        let loaded = match self.play.load(&setup, options, status_report.clone(), None) {
            Ok(loaded) => loaded,
            Err(errors) => return Ok(fail_all(console, &errors)),
        };
        let result = signals.run_playbooks(&loaded.engine, &loaded.playbooks, console).await;
        status_report.print(console, self.json);
        Ok(match result.unwrap_or_else(|error| fail(console, &error)) {
            Exit::Success if self.exit_code && !status_report.is_all_synced_and_healthy() => Exit::ChangesPending,
            exit => exit,
        })
    }
}
