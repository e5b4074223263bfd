//! `runbook watch`.

use std::time::Duration;

use clap::Args;

use super::Exit;
use super::apply::Push;
use crate::controller::Controller;
use crate::report::ResultFilter;
use crate::value::{Error, Result};

/// After failures the interval doubles, up to this.
const LONGEST_BACK_OFF: Duration = Duration::from_secs(600);
const PULL_TIME_LIMIT: Duration = Duration::from_secs(300);

#[derive(Args)]
#[command(args_override_self = true)]
pub(super) struct Watch {
    /// The pause between two runs, such as 30s, 5m or 1h
    #[arg(long, default_value = "5m", value_parser = interval)]
    interval: Duration,
    /// Fast-forward the Git checkout before each run
    #[arg(long)]
    pull: bool,
    #[command(flatten)]
    push: Push,
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse::<jiff::SignedDuration>().ok().and_then(|time| Duration::try_from(time).ok());
    time.filter(|time| !time.is_zero()).ok_or("write a time such as 30s, 5m or 1h")
}

impl Watch {
    pub async fn run(self) -> Result<Exit> {
        let (setup, mut signals) = self.push.play.start()?;
        let mut pause = self.interval;
        loop {
            let pulled = tokio::select! {
                pulled = pull(&setup.controller), if self.pull => pulled,
                () = std::future::ready(()), if !self.pull => Ok(()),
                () = signals.next() => return Ok(Exit::Success),
            };
            // What is checked out is still the last word that is known, so it is applied all the same.
            if let Err(error) = &pulled {
                setup.console.error(error);
            }
            let pass = self.push.run(&setup, None, ResultFilter::Changes, &mut signals).await;
            pause = match self.push.reports.write(&setup, pass) {
                Exit::Interrupted => return Ok(Exit::Success),
                Exit::Success => self.interval,
                _ => {
                    let longer = pause.saturating_mul(2).min(LONGEST_BACK_OFF.max(self.interval));
                    setup.console.print(&format!("The run failed. The next is in {longer:?}."));
                    longer
                }
            };
            tokio::select! {
                () = tokio::time::sleep(pause) => {}
                () = signals.next() => return Ok(Exit::Success),
            }
        }
    }
}

async fn pull(controller: &Controller) -> Result<()> {
    let fault = |cause: &dyn std::fmt::Display| Error::new(format!("`git pull` failed: {cause}"));
    let git = controller.program("git").args(["pull", "--ff-only", "--quiet"]).envs([("GIT_TERMINAL_PROMPT", "0")]);
    let output = git.time_limit(Some(PULL_TIME_LIMIT)).output().await.map_err(|cause| fault(&cause))?;
    if output.status.success() { Ok(()) } else { Err(fault(&output.stderr.trim())) }
}
