//! The flags for what a run records: its report files, its journal and its lock.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::Exit;
use super::flags::SettingOverrides;
use super::play::RunResult;
use super::setup::CommandSetup;
use super::streams::FileOrStdio;
use crate::controller::Controller;
use crate::controller::config::{self, Setting};
use crate::report::files::ReportFormat;
use crate::value::{Result, Value};

#[derive(Args)]
pub(super) struct ReportFlags {
    /// Write a report, also if the run fails: json, junit, markdown or html
    #[arg(long, value_name = "FORMAT=FILE", value_parser = parse_report, help_heading = "Records")]
    report: Vec<(ReportFormat, FileOrStdio)>,
}

fn parse_report(text: &str) -> Result<(ReportFormat, FileOrStdio), String> {
    parse_format_and_file(text, "the formats are json, junit, markdown and html")
}

/// Parses `FORMAT=FILE`. `choices` is the error for an unknown format.
pub(super) fn parse_format_and_file<F: ValueEnum>(text: &str, choices: &str) -> Result<(F, FileOrStdio), String> {
    let (format, file) =
        text.split_once('=').filter(|(_, file)| !file.is_empty()).ok_or("write it as `json=report.json`")?;
    Ok((F::from_str(format, true).map_err(|_| choices)?, OsString::from(file).into()))
}

impl ReportFlags {
    pub(super) fn is_any_set(&self) -> bool {
        !self.report.is_empty()
    }

    /// Writes the reports and returns the run's exit code. A report that cannot be written makes a successful run fail.
    pub(super) fn write(&self, setup: &CommandSetup, mut run_result: RunResult) -> Exit {
        run_result.report.exit_code = run_result.exit.code();
        for (format, file) in &self.report {
            if let Err(error) = file.write_public(format.render(&run_result.report).as_bytes()) {
                run_result.fail(setup, &error);
            }
        }
        run_result.exit
    }
}

/// The flag that names the state store.
#[derive(Args)]
pub(super) struct StateFlags {
    /// Where journals and locks are kept: s3://, gs://, az:// or file:// [env: RUNBOOK_STATE]
    #[arg(long, value_name = "URL", help_heading = "Records")]
    state: Option<String>,
    /// The directory of journals and locks, instead of $XDG_STATE_HOME/runbook [env: RUNBOOK_STATE_DIR]
    #[arg(long, value_name = "DIRECTORY", conflicts_with = "state", help_heading = "Records")]
    state_dir: Option<PathBuf>,
}

impl SettingOverrides for StateFlags {
    fn settings(&self, controller: &Controller) -> Vec<(&'static Setting, Value)> {
        let directory = self.state_dir.as_ref().map(|path| controller.absolute(path).display().to_string());
        vec![(config::STATE, self.state.clone().or(directory).into())]
    }
}

/// The flags of a command that takes a lock in the state store.
#[derive(Args)]
pub(super) struct LockFlags {
    #[command(flatten)]
    state: StateFlags,
    /// How long to wait for another run that holds one of the hosts, such as 30s or 1h [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = parse_seconds, help_heading = "Records")]
    lock_timeout: Option<u32>,
}

fn parse_seconds(text: &str) -> Result<u32, &'static str> {
    config::parse_seconds(text).ok_or("write a time such as 30s, 5m or 1h")
}

impl SettingOverrides for LockFlags {
    fn settings(&self, controller: &Controller) -> Vec<(&'static Setting, Value)> {
        [self.state.settings(controller), vec![(config::LOCK_TIMEOUT, self.lock_timeout.into())]].concat()
    }
}
