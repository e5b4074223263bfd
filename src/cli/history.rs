//! `runbook history`: lists the recorded runs, or shows the changes of one run.

use clap::Args;

use super::record_flags::StateDirFlag;
use super::setup::CommandSetup;
use super::{Exit, run_with_setup};
use crate::report::history;

#[derive(Args)]
pub(super) struct HistoryCommand {
    /// Show this run's changes. A part of its name is enough
    run: Option<String>,
    #[command(flatten)]
    state: StateDirFlag,
}

impl HistoryCommand {
    pub(super) fn run(self) -> Exit {
        run_with_setup(CommandSetup::without_vault(&[]), |CommandSetup { controller, console, .. }| {
            let store = self.state.store(controller)?;
            if let Some(run) = &self.run {
                let journal = store.find_journal(run)?;
                return journal.details().map(|details| history::print_run(console, &journal, &details));
            }
            let readable =
                |run: &String| store.find_journal(run).map_err(|error| controller.warn(error.to_string(), None)).ok();
            let journals: Vec<_> = store.runs()?.iter().rev().filter_map(readable).collect();
            match journals[..] {
                [] => console.print("No run from this directory has changed anything."),
                _ => history::print_list(console, &journals),
            }
            Ok(())
        })
    }
}
