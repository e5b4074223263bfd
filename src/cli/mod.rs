//! The command line: flags, `ansible.cfg` and the environment become settings, and each command has a file.

mod apply;
mod completions;
mod config_file;
mod doc;
mod flags;
mod history;
mod init;
mod inventory;
mod listing;
mod logging;
mod man;
mod open_files;
mod passwords;
mod plan;
mod play;
mod records;
mod rollback;
mod run;
mod setup;
mod signals;
mod status;
mod streams;
mod terminal;
mod validate;
mod vars;
mod vault;
mod watch;

use std::ffi::OsString;
use std::path::Path;

use clap::{Parser, Subcommand};

use self::setup::Setup;
use crate::controller::terminate_programs;
use crate::engine::RunOutcome;
use crate::report::Console;
use crate::value::{Error, ErrorKind, Result};

/// Deep includes and templates recurse, and each stops at a stated limit that this much stack holds.
const STACK_BYTES: usize = 32 << 20;

#[derive(Parser)]
#[command(name = "runbook", version, about, propagate_version = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show what playbooks would change, and change nothing
    Plan(Box<plan::Plan>),
    /// Run playbooks
    Apply(Box<apply::Apply>),
    /// Take a run's changes back
    Rollback(Box<rollback::Rollback>),
    /// Show whether each app is in sync and healthy, and change nothing
    Status(Box<status::Status>),
    /// List the runs from this folder, or show one's changes
    History(history::History),
    /// Run playbooks again and again, and show what had drifted
    Watch(Box<watch::Watch>),
    /// Run one module on some hosts, without a playbook
    Run(Box<run::Run>),
    /// Show a host's variables, where each was set and what it overrode
    Vars(Box<vars::Vars>),
    /// Show the groups, hosts and variables of the inventory
    Inventory(Box<inventory::Inventory>),
    /// Encrypt, decrypt and edit secrets
    #[command(subcommand)]
    Vault(Box<vault::Vault>),
    /// List the modules, or show one's options and results
    Doc(doc::Doc),
    /// Print the script with which a shell completes commands and flags
    Completions(completions::Completions),
    /// Write the manual pages
    Man(man::Man),
    /// Write a small working project, with a CI file
    Init(init::Init),
    /// List every fault in playbooks, and contact nothing
    Validate(Box<validate::Validate>),
}

/// Ansible's exit codes, and one for `--exit-code`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    Error = 1,
    HostFailed = 2,
    UnreachableOrUnparsable = 4,
    ChangesPending = 10,
    Interrupted = 99,
}

/// Runs the command that the process was given.
pub fn run() -> Exit {
    let cli = Cli::parse_from(arguments());
    if let Err(error) = logging::init() {
        return fail_to_start(error);
    }
    let finished = tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build().map(
        |runtime| {
            let exit = runtime.block_on(runtime.spawn(cli.command.run()));
            terminate_programs();
            // A prompt may still be waiting for a line that will never come.
            runtime.shutdown_background();
            exit.unwrap_or(Exit::Error)
        },
    );
    finished.unwrap_or_else(|cause| fail_to_start(Error::new(format!("cannot start: {cause}"))))
}

impl Command {
    async fn run(self) -> Exit {
        match self {
            Self::Plan(plan) => plan.run().await.unwrap_or_else(fail_to_start),
            Self::Apply(apply) => apply.run().await.unwrap_or_else(fail_to_start),
            Self::Rollback(rollback) => rollback.run().await,
            Self::Status(status) => status.run().await.unwrap_or_else(fail_to_start),
            Self::History(history) => history.run(),
            Self::Watch(watch) => watch.run().await.unwrap_or_else(fail_to_start),
            Self::Run(run) => run.run().await,
            Self::Vars(vars) => vars.run(),
            Self::Inventory(inventory) => inventory.run(),
            Self::Vault(vault) => vault.run().await,
            Self::Doc(doc) => doc.run(),
            Self::Completions(completions) => completions.run(),
            Self::Man(man) => man.run(),
            Self::Init(init) => init.run(),
            Self::Validate(validate) => validate.run(),
        }
    }
}

/// Called through a link named `ansible-playbook`, the program is `runbook apply`.
fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    if arguments.first().is_some_and(|program| Path::new(program).ends_with("ansible-playbook")) {
        arguments.insert(1, "apply".into());
    }
    arguments
}

/// Does the work of a command that either succeeds or ends in an error.
fn finish(setup: Result<Setup>, work: impl FnOnce(&Setup) -> Result<()>) -> Exit {
    match setup {
        Ok(setup) => work(&setup).map_or_else(|error| fail(&setup.console, &error), |()| Exit::Success),
        Err(error) => fail_to_start(error),
    }
}

/// Shows the error that ends the program, and gives its exit code.
fn fail(console: &Console, error: &Error) -> Exit {
    console.error(error);
    match error.kind {
        ErrorKind::Syntax | ErrorKind::Unreachable => Exit::UnreachableOrUnparsable,
        ErrorKind::Interrupted => Exit::Interrupted,
        _ => Exit::Error,
    }
}

/// As [`fail`], where the first of them decides.
fn fail_all(console: &Console, faults: &[Error]) -> Exit {
    faults.iter().map(|fault| fail(console, fault)).reduce(|first, _| first).unwrap_or(Exit::Error)
}

/// As [`fail`], before the settings that shape the console are known.
fn fail_to_start(error: Error) -> Exit {
    fail(&Console::default(), &error)
}

impl From<RunOutcome> for Exit {
    fn from(verdict: RunOutcome) -> Self {
        match verdict {
            RunOutcome::Succeeded => Self::Success,
            RunOutcome::HostsFailed => Self::HostFailed,
            RunOutcome::HostsUnreachable => Self::UnreachableOrUnparsable,
        }
    }
}

impl From<Exit> for std::process::ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}
