//! `runbook history`: lists the recorded runs, or shows the changes of one run.

use clap::Args;

use super::record_flags::StateFlags;
use super::setup::CommandSetup;
use super::{Exit, fail};
use crate::report::history;
use crate::value::Result;

#[derive(Args)]
pub(super) struct HistoryCommand {
    /// Show this run's changes. A part of its name is enough
    run: Option<String>,
    /// List only the runs with this inventory
    #[arg(short, long, value_name = "SOURCE", conflicts_with = "run")]
    inventory: Vec<String>,
    #[command(flatten)]
    state: StateFlags,
}

impl HistoryCommand {
    pub(super) async fn run(self) -> Result<Exit> {
        let setup = CommandSetup::without_vault(&[&self.state])?;
        Ok(self.print(&setup).await.map_or_else(|error| fail(&setup.console, &error), |()| Exit::Success))
    }

    async fn print(&self, setup: &CommandSetup) -> Result<()> {
        let store = setup.journal_store()?;
        if let Some(run) = &self.run {
            let journal = store.find_journal(run).await?;
            return journal.details().map(|changes| history::print_run(&setup.console, &journal, &changes));
        }
        let environment = setup.named_environment(&self.inventory);
        match (&store.journals(environment.as_ref()).await?[..], environment) {
            ([], None) => setup.console.print("No run of this project has changed anything."),
            ([], Some(environment)) => setup.console.print(&format!("No run has changed anything in {environment}.")),
            (journals, _) => history::print_list(&setup.console, journals),
        }
        Ok(())
    }
}
