//! `runbook history`.

use clap::Args;

use super::records::StateFlag;
use super::setup::Setup;
use super::{Exit, finish};
use crate::report::history;

#[derive(Args)]
pub(super) struct History {
    /// Show this run's changes. A part of its name is enough
    run: Option<String>,
    #[command(flatten)]
    state: StateFlag,
}

impl History {
    pub fn run(self) -> Exit {
        finish(Setup::without_vault(&[]), |Setup { controller, console, .. }| {
            let store = self.state.store(controller)?;
            if let Some(run) = &self.run {
                let journal = store.find_journal(run)?;
                return journal.details().map(|details| history::print_run(console, &journal, &details));
            }
            let readable =
                |run: &String| store.find_journal(run).map_err(|error| controller.warn(error.to_string(), None)).ok();
            let journals: Vec<_> = store.runs()?.iter().rev().filter_map(readable).collect();
            match journals[..] {
                [] => console.print("No run from this folder has changed anything."),
                _ => history::print_list(console, &journals),
            }
            Ok(())
        })
    }
}
