//! Shows the output of a long-running command while the command runs.

use std::sync::Arc;

use crate::contract::{Context, RunContext};
use crate::controller::Secrets;
use crate::controller::config;
use crate::shell::{Script, ScriptInput, ScriptOutput, Shell};
use crate::ssh::OutputChunk;
use crate::value::Result;

/// Prints a command's output line by line, with the host's name, in a verbose run and unless the task has `no_log`.
pub(crate) struct LiveOutput {
    host: String,
    /// The run to print to, or `None` if the output is not to be shown.
    run: Option<Arc<RunContext>>,
    secrets: Arc<Secrets>,
}

impl LiveOutput {
    pub(crate) fn for_task(context: &Context) -> Self {
        let is_wanted = !context.no_log && context.controller().config.number(config::DEFAULT_VERBOSITY) > 0;
        Self {
            host: context.host.to_string(),
            run: is_wanted.then(|| context.run.clone()),
            secrets: context.secrets().clone(),
        }
    }

    /// Runs a script that prints a marker byte and then starts the user's program. The marker is not shown.
    pub(crate) async fn launch(&self, shell: &Shell, script: &Script, input: ScriptInput<'_>) -> Result<ScriptOutput> {
        shell.run_streaming(script, input, self.listener(1).as_mut().map(|show| show as _)).await
    }

    /// Runs a command line as `ssh` would: in the login shell, and without the task's environment.
    pub(crate) async fn run_bare(&self, shell: &Shell, line: &str, on_terminal: bool) -> Result<ScriptOutput> {
        shell.run_in_login_shell(line, on_terminal, self.listener(0).as_mut().map(|show| show as _)).await
    }

    fn listener(&self, mut marker_length: usize) -> Option<impl FnMut(OutputChunk) + Send> {
        let run = self.run.as_ref()?;
        Some(move |chunk: OutputChunk| {
            let lines = match chunk {
                OutputChunk::Stdout(lines) => lines.slice(std::mem::take(&mut marker_length)..),
                OutputChunk::Stderr(lines) => lines,
            };
            String::from_utf8_lossy(&lines)
                .lines()
                .for_each(|line| run.print(&format!("[{}] {}", self.host, self.secrets.hide(line))));
        })
    }
}
