//! `runbook show`: prints a saved plan.

use std::path::PathBuf;

use clap::{ArgAction, Args};

use super::setup::CommandSetup;
use super::{Exit, run_with_setup};
use crate::journal::SavedPlan;
use crate::report;

#[derive(Args)]
pub(super) struct ShowCommand {
    /// A plan that `plan --out` has saved
    file: PathBuf,
    /// Unfold long diffs, and list the tasks that change nothing
    #[arg(short, long, action = ArgAction::Count)]
    verbose: u8,
    /// Print the Markdown report, for a comment on a pull request
    #[arg(long)]
    markdown: bool,
}

impl ShowCommand {
    pub(super) fn run(self) -> Exit {
        run_with_setup(CommandSetup::without_vault(&[]), |CommandSetup { console, .. }| {
            let (changes, is_verbose) = (SavedPlan::read(&self.file)?.changes, self.verbose > 0);
            if self.markdown {
                console.print(report::files::render_saved_plan(&changes, is_verbose).trim_end());
            } else {
                report::plan::print(console, &changes, is_verbose, None);
            }
            Ok(())
        })
    }
}
