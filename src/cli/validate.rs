//! `runbook validate`: lists the errors in playbooks without contacting any host.

use std::sync::Arc;

use clap::Args;

use super::flags::{NoHostPasswords, ProjectFlags};
use super::setup::CommandSetup;
use super::{Exit, fail, fail_to_start};
use crate::engine::EngineOptions;
use crate::report::Callbacks;
use crate::value::Result;

#[derive(Args)]
pub(super) struct ValidateCommand {
    /// The playbooks to check
    #[arg(required = true, value_name = "PLAYBOOK")]
    playbooks: Vec<String>,
    #[command(flatten)]
    project: ProjectFlags,
}

impl ValidateCommand {
    pub(super) fn run(self) -> Exit {
        match CommandSetup::new(&[&self.project, &NoHostPasswords], &self.project.vault) {
            Ok(setup) => self.run_with(&setup).unwrap_or_else(|error| fail(&setup.console, &error)),
            Err(error) => fail_to_start(error),
        }
    }

    fn run_with(&self, setup: &CommandSetup) -> Result<Exit> {
        let reporter = Arc::new(Vec::new());
        setup.add_plugins_beside(&self.playbooks);
        let engine = setup.engine(&self.project, EngineOptions::default(), reporter)?;
        let mut errors = engine.validate(&self.playbooks);
        errors.extend(Callbacks::check_stdout(&engine, &setup.controller).err());
        for error in &errors {
            setup.console.error(error);
        }
        setup.console.print(&match errors.len() {
            0 => "no errors found".to_owned(),
            1 => "1 error found".to_owned(),
            count => format!("{count} errors found"),
        });
        Ok(if errors.is_empty() { Exit::Success } else { Exit::Error })
    }
}
