//! The flags for what a run leaves behind: its reports and its journal.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::Exit;
use super::play::Pass;
use super::setup::Setup;
use super::streams::Stream;
use crate::controller::Controller;
use crate::journal::JournalStore;
use crate::report::files::ReportFormat;
use crate::value::Result;

#[derive(Args)]
pub(super) struct ReportFlags {
    /// Write a report, also if the run fails: json, junit, markdown or html
    #[arg(long, value_name = "FORMAT=FILE", value_parser = report, help_heading = "Records")]
    report: Vec<(ReportFormat, Stream)>,
}

fn report(text: &str) -> Result<(ReportFormat, Stream), String> {
    let (format, file) =
        text.split_once('=').filter(|(_, file)| !file.is_empty()).ok_or("write it as `json=report.json`")?;
    let format = ReportFormat::from_str(format, true).map_err(|_| "the formats are json, junit, markdown and html")?;
    Ok((format, OsString::from(file).into()))
}

impl ReportFlags {
    pub fn any(&self) -> bool {
        !self.report.is_empty()
    }

    /// Gives the exit code, which is an error's if a report cannot be written.
    pub fn write(&self, setup: &Setup, mut pass: Pass) -> Exit {
        pass.transcript.exit_code = pass.exit as u8;
        for (format, file) in &self.report {
            if let Err(error) = file.publish(format.render(&pass.transcript).as_bytes()) {
                pass.fail(setup, &error);
            }
        }
        pass.exit
    }
}

#[derive(Args)]
pub(super) struct StateFlag {
    /// The folder of the journals, in place of $XDG_STATE_HOME/runbook
    #[arg(long, value_name = "FOLDER", env = "RUNBOOK_STATE_DIR", help_heading = "Records")]
    state_dir: Option<PathBuf>,
}

impl StateFlag {
    pub fn store(&self, controller: &Controller) -> Result<JournalStore> {
        JournalStore::locate(self.state_dir.as_deref(), controller)
    }
}
