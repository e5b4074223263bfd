//! Showing a long command's output as it comes.

use std::sync::Arc;

use crate::contract::{Context, RunContext};
use crate::controller::config;
use crate::shell::{Script, ScriptInput, ScriptOutput, Shell};
use crate::ssh::OutputChunk;
use crate::value::Result;

pub struct Echo {
    host: String,
    /// None if nothing is to be shown.
    shared: Option<Arc<RunContext>>,
}

impl Echo {
    pub fn of(context: &Context) -> Self {
        let is_wanted = !context.no_log && context.controller().config.number(config::DEFAULT_VERBOSITY) > 0;
        Self { host: context.host.to_string(), shared: is_wanted.then(|| context.run.clone()) }
    }

    /// Runs a script that prints one byte of its own and then starts the user's program.
    pub async fn launch(&self, shell: &Shell, script: &Script, input: ScriptInput<'_>) -> Result<ScriptOutput> {
        shell.run_streaming(script, input, self.listener(1).as_mut().map(|show| show as _)).await
    }

    /// As [`Shell::run_bare`].
    pub async fn run_bare(&self, shell: &Shell, line: &str, on_terminal: bool) -> Result<ScriptOutput> {
        shell.run_in_login_shell(line, on_terminal, self.listener(0).as_mut().map(|show| show as _)).await
    }

    fn listener(&self, mut own_bytes: usize) -> Option<impl FnMut(OutputChunk) + Send> {
        let shared = self.shared.as_ref()?;
        Some(move |printed: OutputChunk| {
            let lines = match printed {
                OutputChunk::Stdout(lines) => lines.slice(std::mem::take(&mut own_bytes)..),
                OutputChunk::Stderr(lines) => lines,
            };
            String::from_utf8_lossy(&lines).lines().for_each(|line| shared.print(&format!("[{}] {line}", self.host)));
        })
    }
}
