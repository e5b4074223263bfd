//! The flags for what a run records: its report files and its journal.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::Exit;
use super::play::RunResult;
use super::setup::CommandSetup;
use super::streams::FileOrStdio;
use crate::controller::Controller;
use crate::journal::JournalStore;
use crate::report::files::ReportFormat;
use crate::value::Result;

#[derive(Args)]
pub(super) struct ReportFlags {
    /// Write a report, also if the run fails: json, junit, markdown or html
    #[arg(long, value_name = "FORMAT=FILE", value_parser = parse_report, help_heading = "Records")]
    report: Vec<(ReportFormat, FileOrStdio)>,
}

fn parse_report(text: &str) -> Result<(ReportFormat, FileOrStdio), String> {
    let (format, file) =
        text.split_once('=').filter(|(_, file)| !file.is_empty()).ok_or("write it as `json=report.json`")?;
    let format = ReportFormat::from_str(format, true).map_err(|_| "the formats are json, junit, markdown and html")?;
    Ok((format, OsString::from(file).into()))
}

impl ReportFlags {
    pub(super) fn is_any_set(&self) -> bool {
        !self.report.is_empty()
    }

    /// Writes the reports and returns the run's exit code. A report that cannot be written makes a successful run fail.
    pub(super) fn write(&self, setup: &CommandSetup, mut run_result: RunResult) -> Exit {
        run_result.report.exit_code = run_result.exit as u8;
        for (format, file) in &self.report {
            if let Err(error) = file.write_public(format.render(&run_result.report).as_bytes()) {
                run_result.fail(setup, &error);
            }
        }
        run_result.exit
    }
}

#[derive(Args)]
pub(super) struct StateDirFlag {
    /// The directory of the journals, instead of $XDG_STATE_HOME/runbook
    #[arg(long, value_name = "DIRECTORY", env = "RUNBOOK_STATE_DIR", help_heading = "Records")]
    state_dir: Option<PathBuf>,
}

impl StateDirFlag {
    pub(super) fn store(&self, controller: &Controller) -> Result<JournalStore> {
        JournalStore::locate(self.state_dir.as_deref(), controller)
    }
}
