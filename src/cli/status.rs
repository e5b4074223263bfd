//! `runbook status`.

use std::sync::Arc;

use clap::Args;

use super::play::PlayFlags;
use super::records::StateFlag;
use super::{Exit, fail, fail_all};
use crate::contract::RunMode;
use crate::engine::EngineOptions;
use crate::report::StatusReport;
use crate::value::Result;

#[derive(Args)]
#[command(args_override_self = true, infer_long_args = true)]
pub(super) struct Status {
    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,
    /// Exit with 10 if an app is out of sync or not healthy
    #[arg(long)]
    exit_code: bool,
    #[command(flatten)]
    play: PlayFlags,
    /// It keeps no journal. It takes the flag so that it can be given the arguments of `apply`.
    #[command(flatten)]
    _state: StateFlag,
}

impl Status {
    pub async fn run(self) -> Result<Exit> {
        let (setup, mut signals) = self.play.start()?;
        let (console, roll) = (&setup.console, Arc::new(StatusReport::default()));
        let options = EngineOptions { mode: RunMode::Status, ..EngineOptions::default() };
        let staged = match self.play.stage(&setup, options, roll.clone(), None) {
            Ok(staged) => staged,
            Err(faults) => return Ok(fail_all(console, &faults)),
        };
        let ended = signals.oversee(&staged.engine, &staged.playbooks, console).await;
        roll.print(console, self.json);
        Ok(match ended.unwrap_or_else(|error| fail(console, &error)) {
            Exit::Success if self.exit_code && !roll.is_all_synced_and_healthy() => Exit::ChangesPending,
            exit => exit,
        })
    }
}
