//! `runbook validate`.

use std::sync::Arc;

use clap::Args;

use super::flags::{Offline, ProjectFlags};
use super::setup::Setup;
use super::{Exit, fail, fail_to_start};
use crate::engine::EngineOptions;
use crate::value::Result;

#[derive(Args)]
pub(super) struct Validate {
    /// The playbooks to check
    #[arg(required = true, value_name = "PLAYBOOK")]
    playbooks: Vec<String>,
    #[command(flatten)]
    project: ProjectFlags,
}

impl Validate {
    pub fn run(self) -> Exit {
        match Setup::new(&[&self.project, &Offline], &self.project.vault) {
            Ok(setup) => self.run_with(&setup).unwrap_or_else(|error| fail(&setup.console, &error)),
            Err(error) => fail_to_start(error),
        }
    }

    fn run_with(&self, setup: &Setup) -> Result<Exit> {
        let reporter = Arc::new(Vec::new());
        let faults = setup.engine(&self.project, EngineOptions::default(), reporter)?.validate(&self.playbooks);
        faults.iter().for_each(|fault| setup.console.error(fault));
        setup.console.print(&match faults.len() {
            0 => "no faults found".to_owned(),
            1 => "1 fault found".to_owned(),
            count => format!("{count} faults found"),
        });
        Ok(if faults.is_empty() { Exit::Success } else { Exit::Error })
    }
}
