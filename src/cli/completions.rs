//! `runbook completions`: prints a shell's completion script.

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::streams::FileOrStdio;
use super::{Cli, Exit, fail};
use crate::report::Console;

#[derive(Args)]
pub(super) struct CompletionsCommand {
    /// The shell to write the script for
    shell: Shell,
}

impl CompletionsCommand {
    pub(super) fn run(self) -> Exit {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "runbook", &mut script);
        FileOrStdio::Stdio.write(&script).map_or_else(|error| fail(&Console::default(), &error), |()| Exit::Success)
    }
}
