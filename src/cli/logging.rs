//! `RUNBOOK_LOG`: a log on standard error. Secrets are masked in it, as in all other output.

use std::io::{self, Write};

use parking_lot::RwLock;
use tracing::Level;
use tracing_subscriber::EnvFilter;

use crate::report::Console;
use crate::value::{Error, Result};

const VARIABLE: &str = "RUNBOOK_LOG";

/// The console of the current run, which knows that run's secrets.
static CONSOLE: RwLock<Option<Console>> = RwLock::new(None);

pub(super) fn init() -> Result<()> {
    let Some(value) = std::env::var(VARIABLE).ok().filter(|value| !value.is_empty()) else { return Ok(()) };
    // A plain level excludes the libraries, whose logs are long and may reveal secrets.
    let directives = value.parse::<Level>().map_or(value, |level| format!("runbook={level}"));
    let filter = EnvFilter::try_new(directives).map_err(|cause| {
        Error::new(format!("`{VARIABLE}` is not a valid filter: {cause}")).hint("set it to a level, such as `debug`")
    })?;
    tracing_subscriber::fmt().with_env_filter(filter).with_ansi(false).with_writer(|| ConsoleWriter).init();
    Ok(())
}

pub(super) fn write_to(console: &Console) {
    *CONSOLE.write() = Some(console.clone());
}

/// The subscriber writes each event in one call, so a secret is never split between two calls.
struct ConsoleWriter;

impl Write for ConsoleWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let console = CONSOLE.read().clone().unwrap_or_default();
        console.print_stderr(String::from_utf8_lossy(event).trim_end());
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
