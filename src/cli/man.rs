//! `runbook man`: writes the manual pages.

use std::path::PathBuf;

use clap::{Args, CommandFactory};

use super::{Cli, Exit, fail};
use crate::report::Console;
use crate::value::Error;

#[derive(Args)]
pub(super) struct ManCommand {
    /// The directory to write the pages to, such as ~/.local/share/man/man1
    directory: PathBuf,
}

impl ManCommand {
    pub(super) fn run(self) -> Exit {
        match std::fs::create_dir_all(&self.directory)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &self.directory))
        {
            Ok(()) => Exit::Success,
            Err(cause) => fail(
                &Console::default(),
                &Error::new(format!("cannot write to `{}`: {cause}", self.directory.display())),
            ),
        }
    }
}
