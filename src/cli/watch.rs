//! `runbook watch`: runs playbooks repeatedly, to correct drift.

use std::time::Duration;

use clap::Args;

use super::Exit;
use super::apply::ApplyFlags;
use crate::controller::Controller;
use crate::report::ResultFilter;
use crate::value::{Error, Result};

/// After each failed run the pause doubles, up to this limit.
const MAX_BACKOFF: Duration = Duration::from_secs(600);
const PULL_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Args)]
#[command(args_override_self = true)]
pub(super) struct WatchCommand {
    /// The pause between two runs, such as 30s, 5m or 1h
    #[arg(long, default_value = "5m", value_parser = parse_interval)]
    interval: Duration,
    /// Fast-forward the Git checkout before each run
    #[arg(long)]
    pull: bool,
    #[command(flatten)]
    push: ApplyFlags,
}

fn parse_interval(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse::<jiff::SignedDuration>().ok().and_then(|time| Duration::try_from(time).ok());
    time.filter(|time| !time.is_zero()).ok_or("write a time such as 30s, 5m or 1h")
}

impl WatchCommand {
    pub(super) async fn run(self) -> Result<Exit> {
        let (setup, mut signals) = self.push.set_up()?;
        let mut pause = self.interval;
        // The settings are read only once, but their warnings hold for every run.
        let warnings_of_settings = setup.controller.reset_warnings();
        loop {
            let pulled = tokio::select! {
                pulled = pull(&setup.controller), if self.pull => pulled,
                () = std::future::ready(()), if !self.pull => Ok(()),
                () = signals.next() => return Ok(Exit::Success),
            };
            // If the pull fails, the checkout is still the latest known state, so it is applied anyway.
            if let Err(error) = &pulled {
                setup.console.error(error);
            }
            let run_result = self.push.run(&setup, None, ResultFilter::Changes, &mut signals).await;
            pause = match self.push.reports.write(&setup, run_result) {
                Exit::Interrupted => return Ok(Exit::Success),
                Exit::Success => self.interval,
                _ => {
                    let longer = pause.saturating_mul(2).min(MAX_BACKOFF.max(self.interval));
                    setup.console.print(&format!("The run failed. The next is in {longer:?}."));
                    longer
                }
            };
            tokio::select! {
                () = tokio::time::sleep(pause) => {}
                () = signals.next() => return Ok(Exit::Success),
            }
            setup.controller.reset_warnings();
            for warning in &warnings_of_settings {
                setup.controller.warn(&warning.message, warning.location.as_ref());
            }
        }
    }
}

async fn pull(controller: &Controller) -> Result<()> {
    let pull_error = |cause: &dyn std::fmt::Display| Error::new(format!("`git pull` failed: {cause}"));
    let git = controller.program("git").args(["pull", "--ff-only", "--quiet"]).envs([("GIT_TERMINAL_PROMPT", "0")]);
    let output = git.time_limit(Some(PULL_TIMEOUT)).output().await.map_err(|cause| pull_error(&cause))?;
    if output.status.success() { Ok(()) } else { Err(pull_error(&output.stderr.trim())) }
}
