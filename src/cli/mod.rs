//! The command line. It turns flags, `ansible.cfg` and the environment into settings. Each command has its own file.

mod apply;
mod completions;
mod config_file;
mod doc;
mod flags;
mod galaxy;
mod hand_over;
mod history;
mod init;
mod inventory;
mod link_names;
mod listing;
mod logging;
mod man;
mod open_files;
mod other_settings;
mod passwords;
mod pause_keys;
mod plan;
mod play;
mod record_flags;
mod rollback;
mod run;
mod setup;
mod show;
mod signals;
mod status;
mod streams;
mod terminal;
mod unlock;
mod validate;
mod vars;
mod vault;
mod version;
mod watch;

use clap::{Parser, Subcommand};

use self::setup::CommandSetup;
use crate::controller::terminate_programs;
use crate::engine::RunOutcome;
use crate::report::Console;
use crate::value::{Error, ErrorKind, Result};

/// Nested includes and templates recurse. Each has a depth limit, and this stack size is enough to reach it.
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
    Plan(Box<plan::PlanCommand>),
    /// Print a saved plan
    Show(show::ShowCommand),
    /// Run playbooks
    Apply(Box<apply::ApplyCommand>),
    /// Roll back a run's changes
    Rollback(Box<rollback::RollbackCommand>),
    /// Show whether each app is in sync and healthy, and change nothing
    Status(Box<status::StatusCommand>),
    /// List the project's runs, or show the changes of one run
    History(history::HistoryCommand),
    /// Clear the lock of a run that has died
    Unlock(unlock::UnlockCommand),
    /// Run playbooks repeatedly, and show what had drifted
    Watch(Box<watch::WatchCommand>),
    /// Run one module on some hosts, without a playbook
    Run(Box<run::RunCommand>),
    /// Show a host's variables, where each was set and what it overrode
    Vars(Box<vars::VarsCommand>),
    /// Show the groups, hosts and variables of the inventory
    Inventory(Box<inventory::InventoryCommand>),
    /// Encrypt, decrypt and edit secrets
    Vault(Box<vault::VaultCommand>),
    /// Install and list roles and collections
    Galaxy(Box<galaxy::GalaxyCommand>),
    /// List the modules, or show one's options and results
    Doc(doc::DocCommand),
    #[command(skip)]
    AnsibleDoc(doc::AnsibleDocCommand),
    /// Print the script with which a shell completes commands and flags
    Completions(completions::CompletionsCommand),
    /// Write the manual pages
    Man(man::ManCommand),
    /// Write a small working project, with a CI file
    Init(init::InitCommand),
    /// List every error in playbooks, without contacting any host
    Validate(Box<validate::ValidateCommand>),
}

/// Ansible's exit codes, and one for `--exit-code`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success,
    Error,
    HostFailed,
    UnreachableOrUnparsable,
    /// Only under the name of one of Ansible's programs. `runbook` itself gives `Error`.
    BadOptions,
    ChangesPending,
    Interrupted,
    /// The code that a plugin has chosen, if that is not 0.
    ByPlugin(u8),
}

impl Exit {
    /// A command line that does not parse has the same code as a host that failed.
    const USAGE: Self = Self::HostFailed;

    fn code(self) -> u8 {
        match self {
            Self::Success => 0,
            Self::Error => 1,
            Self::HostFailed => 2,
            Self::UnreachableOrUnparsable => 4,
            Self::BadOptions => 5,
            Self::ChangesPending => 10,
            Self::Interrupted => 99,
            Self::ByPlugin(code) => code,
        }
    }
}

/// Runs the command that the process was given.
pub fn run() -> std::process::ExitCode {
    run_command().into()
}

fn run_command() -> Exit {
    let command = match link_names::parse_command() {
        Ok(command) => command,
        Err(exit) => return exit,
    };
    if let Err(error) = logging::init() {
        return fail_to_start(error);
    }
    let finished = tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build().map(
        |runtime| {
            let exit = match command {
                // `vault` leaves Ctrl-C to its editor, and has plain text to remove before it ends.
                command @ Command::Vault(_) => runtime.block_on(runtime.spawn(command.run())),
                command => signals::forward_during(|| runtime.spawn(command.run()))
                    .unwrap_or_else(|error| Ok(fail_to_start(error))),
            };
            terminate_programs();
            // Do not wait for blocked threads, because a prompt may still be waiting for input that will never come.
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
            Self::Show(show) => show.run(),
            Self::Apply(apply) => apply.run().await.unwrap_or_else(fail_to_start),
            Self::Rollback(rollback) => rollback.run().await.unwrap_or_else(fail_to_start),
            Self::Status(status) => status.run().await.unwrap_or_else(fail_to_start),
            Self::History(history) => history.run().await.unwrap_or_else(fail_to_start),
            Self::Unlock(unlock) => unlock.run().await.unwrap_or_else(fail_to_start),
            Self::Watch(watch) => watch.run().await.unwrap_or_else(fail_to_start),
            Self::Run(run) => run.run().await,
            Self::Vars(vars) => vars.run(),
            Self::Inventory(inventory) => inventory.run(),
            Self::Vault(vault) => vault.run().await,
            Self::Galaxy(galaxy) => galaxy.run().await,
            Self::Doc(doc) => doc.run(),
            Self::AnsibleDoc(doc) => doc.run(),
            Self::Completions(completions) => completions.run(),
            Self::Man(man) => man.run(),
            Self::Init(init) => init.run(),
            Self::Validate(validate) => validate.run(),
        }
    }
}

/// Runs a command that either succeeds or ends with one error, and returns its exit code.
fn run_with_setup(setup: Result<CommandSetup>, work: impl FnOnce(&CommandSetup) -> Result<()>) -> Exit {
    match setup {
        Ok(setup) => work(&setup).map_or_else(|error| fail(&setup.console, &error), |()| Exit::Success),
        Err(error) => fail_to_start(error),
    }
}

/// Prints the error that ends the program, and returns its exit code.
fn fail(console: &Console, error: &Error) -> Exit {
    console.error(error);
    match error.kind {
        ErrorKind::Syntax | ErrorKind::Unreachable => Exit::UnreachableOrUnparsable,
        ErrorKind::Interrupted => Exit::Interrupted,
        ErrorKind::BadOptions if link_names::called_as().is_some() => Exit::BadOptions,
        ErrorKind::Exit(0) => Exit::Success,
        ErrorKind::Exit(code) => Exit::ByPlugin(code),
        _ => Exit::Error,
    }
}

/// Like [`fail`], for several errors. The first error decides the exit code.
fn fail_all(console: &Console, errors: &[Error]) -> Exit {
    errors.iter().map(|error| fail(console, error)).reduce(|first, _| first).unwrap_or(Exit::Error)
}

/// Like [`fail`], for an error that occurs before the console's settings are known.
fn fail_to_start(error: Error) -> Exit {
    fail(&Console::default(), &error)
}

impl From<RunOutcome> for Exit {
    fn from(outcome: RunOutcome) -> Self {
        match outcome {
            RunOutcome::Succeeded => Self::Success,
            RunOutcome::HostsFailed => Self::HostFailed,
            RunOutcome::HostsUnreachable => Self::UnreachableOrUnparsable,
        }
    }
}

impl From<Exit> for std::process::ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit.code())
    }
}
