//! [`Shell`], the handle through which one task runs scripts on a host.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use super::process::{OutputListener, OutputSink, write_output};
use super::script::quote;
use super::{HostConnection, Script, ScriptInput, ScriptOutput, ShellOptions};
use crate::ssh::HostKey;
use crate::value::{Error, Result};

/// Sets up the environment that runbook's own scripts rely on, whatever the task's environment contains. Relative
/// entries are removed from `PATH`, because the scripts enter directories that belong to other users.
const SCRIPT_PRELUDE: &str = r#"rb_left=$PATH: PATH=
while [ "$rb_left" ]; do
  case $rb_left in /*) PATH=$PATH${rb_left%%:*}: ;; esac
  rb_left=${rb_left#*:}
done
export LC_ALL=C PATH="$PATH/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin""#;

/// Runs scripts on one host, as one user and with one task's environment.
#[derive(Clone)]
pub(crate) struct Shell {
    pub(super) connection: Arc<HostConnection>,
    pub(super) options: ShellOptions,
    task_environment: BTreeMap<String, String>,
}

impl PartialEq for Shell {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.connection, &other.connection)
            && self.options == other.options
            && self.task_environment == other.task_environment
    }
}

impl Shell {
    /// `task_environment` is added to the environment that the shell starts with.
    pub(crate) fn new(
        connection: Arc<HostConnection>,
        options: ShellOptions,
        task_environment: BTreeMap<String, String>,
    ) -> Result<Self> {
        match task_environment.keys().find(|name| !super::expand::is_variable_name(name)) {
            Some(name) => Err(Error::new(format!("`{name}` cannot be the name of an environment variable"))),
            None => Ok(Self { connection, options, task_environment }),
        }
    }

    /// Runs a script with no input, in one round trip.
    pub(crate) async fn run(&self, script: &Script) -> Result<ScriptOutput> {
        self.run_with_input(script, ScriptInput::Bytes(&[])).await
    }

    /// Runs a script in one round trip. The script need not read all of its input.
    pub(crate) async fn run_with_input(&self, script: &Script, input: ScriptInput<'_>) -> Result<ScriptOutput> {
        self.run_streaming(script, input, None).await
    }

    /// Like [`Shell::run_with_input`]. If the script runs for long, `listener` receives its output as it arrives, in
    /// whole lines.
    pub(crate) async fn run_streaming(
        &self,
        script: &Script,
        input: ScriptInput<'_>,
        listener: Option<OutputListener<'_>>,
    ) -> Result<ScriptOutput> {
        self.connection.change_count.fetch_add(1, Ordering::SeqCst);
        let output = self.execute(script, input, OutputSink::Collected(listener)).await;
        self.connection.change_count.fetch_add(1, Ordering::SeqCst);
        output
    }

    /// A counter that increases whenever a script that may change the host starts or ends.
    pub(super) fn change_count(&self) -> u64 {
        self.connection.change_count.load(Ordering::SeqCst)
    }

    /// Like [`Shell::run`], for a script that is known to change nothing.
    pub(super) async fn run_read_only(&self, script: &Script) -> Result<ScriptOutput> {
        self.execute(script, ScriptInput::Bytes(&[]), OutputSink::Collected(None)).await
    }

    /// Runs a script that changes nothing, and passes its output to `writer` as it arrives. Returns its standard error.
    pub(super) async fn read_into(&self, script: &Script, writer: &mut (dyn Write + Send)) -> Result<String> {
        let output = self.execute(script, ScriptInput::Bytes(&[]), OutputSink::Writer(writer)).await?;
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        write_output(writer, &output.into_stdout()?).map(|()| stderr)
    }

    /// Opens the SSH session, if the host needs one. This starts no shell, because a host for `raw` may have none.
    pub(crate) async fn log_in(&self) -> Result<()> {
        self.connection.log_in().await
    }

    /// The key that the host's SSH server has presented, if it is reached over SSH.
    pub(crate) async fn host_key(&self) -> Result<Option<HostKey>> {
        Ok(self.connection.session(&self.options).await?.and_then(|session| session.host_key().cloned()))
    }

    /// Call this before an account changes. A shell that `become` has left would keep its user from being removed or
    /// renamed, and would keep that user's old groups.
    pub(crate) async fn end_other_become_shells(&self) {
        self.connection.end_become_shells(&self.options).await;
    }

    /// The id of the container or the pod, or `None` if the host is neither. It is empty if the client does not tell.
    pub(crate) async fn container_id(&self) -> Result<Option<String>> {
        let Some(container) = &self.connection.container else { return Ok(None) };
        self.environment().await?;
        let known = self.connection.container_id.lock().clone();
        let id = match known {
            Some(id) => id,
            None => container.id(&self.connection.controller).await?,
        };
        *self.connection.container_id.lock() = Some(id.clone());
        Ok(Some(id))
    }

    /// The content of the host's `/etc/machine-id`, or else nothing. This costs no round trip once a shell is running.
    pub(crate) async fn machine_id(&self) -> Result<String> {
        let process = self.connection.acquire_shell(&self.options).await?;
        let id = process.machine_id.clone();
        self.connection.release_shell(&self.options, process);
        Ok(id)
    }

    /// The kernel's boot id and the host's name. They are the same however a machine is reached, and tell it from its
    /// clones and its containers. This costs no round trip once a shell is running.
    pub(crate) async fn instance(&self) -> Result<String> {
        let process = self.connection.acquire_shell(&self.options).await?;
        let instance = process.instance.clone();
        self.connection.release_shell(&self.options, process);
        Ok(instance)
    }

    async fn execute(&self, script: &Script, input: ScriptInput<'_>, sink: OutputSink<'_>) -> Result<ScriptOutput> {
        let exports: String =
            self.task_environment.iter().map(|(name, value)| format!("export {name}={}\n", quote(value))).collect();
        let prelude = if script.is_supervised { "" } else { SCRIPT_PRELUDE };
        let pieces: Vec<_> = [(exports.as_str(), prelude)].into_iter().chain(script.pieces()).collect();
        if pieces.iter().any(|(values, _)| values.contains('\0')) {
            return Err(Error::new("a name, argument or environment variable cannot hold a NUL character"));
        }
        // If this future is dropped, the process is dropped too, and the shell on the host sees the end of its input.
        let mut process = self.connection.acquire_shell(&self.options).await?;
        tracing::debug!(script = script.caller.map(tracing::field::display), "running");
        let started = Instant::now();
        let output = process.run(&pieces, script.is_supervised, input, sink).await;
        tracing::debug!(code = output.as_ref().ok().map(|output| output.code), elapsed = ?started.elapsed(), "ended");
        self.connection.release_shell(&self.options, process);
        output
    }

    /// The environment that the task's programs get. This costs no round trip once a shell is running.
    pub(crate) async fn environment(&self) -> Result<BTreeMap<String, String>> {
        let process = self.connection.acquire_shell(&self.options).await?;
        let mut environment = BTreeMap::clone(&process.environment);
        self.connection.release_shell(&self.options, process);
        environment.extend(self.task_environment.clone());
        Ok(environment)
    }
}
