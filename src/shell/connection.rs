//! The connection to one host, with its pool of idle shells.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use super::pipes::ShellPipes;
use super::process::ShellProcess;
use super::{ContainerClient, Escalation, escalation};
use crate::controller::Controller;
use crate::ssh::{self, SshSession};
use crate::value::{Error, ErrorKind, Result};

/// The settings with which a shell is started. An idle shell is reused only for equal settings.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct ShellOptions {
    /// The working directory of a local shell. A shell over SSH starts in the directory that the server chooses.
    pub directory: PathBuf,
    pub escalation: Option<Escalation>,
    /// How long the shell may take to start.
    pub timeout: Duration,
}

/// The connection to one host, which is opened when the first script is run. Scripts that run at the same time each get
/// their own shell.
pub(crate) struct HostConnection {
    /// With neither this nor `container`, the host is the controller itself.
    ssh: Option<ssh::SshSettings>,
    pub(super) container: Option<ContainerClient>,
    /// It is forgotten whenever a shell starts, because another container may have taken the name.
    pub(super) container_id: parking_lot::Mutex<Option<String>>,
    pub(super) controller: Arc<Controller>,
    session: tokio::sync::Mutex<Option<Arc<SshSession>>>,
    idle_shells: parking_lot::Mutex<Vec<(ShellOptions, ShellProcess)>>,
    /// Whether the SSH server has forwarded a TCP connection.
    pub(super) has_forwarded: AtomicBool,
    /// Whether sudo has refused to run without a terminal.
    needs_terminal: AtomicBool,
    /// See [`Shell::change_count`](super::Shell::change_count).
    pub(super) change_count: AtomicU64,
}

impl HostConnection {
    pub(crate) fn new(ssh: Option<ssh::SshSettings>, controller: Arc<Controller>) -> Self {
        let (container, container_id, session, idle_shells, has_forwarded, needs_terminal, change_count) =
            Default::default();
        Self {
            ssh,
            container,
            container_id,
            controller,
            session,
            idle_shells,
            has_forwarded,
            needs_terminal,
            change_count,
        }
    }

    pub(crate) fn to_container(container: ContainerClient, controller: Arc<Controller>) -> Self {
        Self { container: Some(container), ..Self::new(None, controller) }
    }

    /// Closes the idle shells and the SSH session. The next script opens new ones.
    pub(crate) async fn close(&self) {
        self.idle_shells.lock().clear();
        if let Some(session) = self.session.lock().await.take().and_then(Arc::into_inner) {
            session.close().await;
        }
    }

    /// Takes an idle shell with these options from the pool, or starts a new one.
    pub(super) async fn acquire_shell(&self, options: &ShellOptions) -> Result<ShellProcess> {
        if let Some(process) = self.take_idle_shell(options) {
            return Ok(process);
        }
        let has_terminal = self.needs_terminal.load(Ordering::Relaxed);
        match self.start_shell(options, has_terminal).await {
            Err(error) if !has_terminal && escalation::needs_terminal(&error) => {
                self.needs_terminal.store(true, Ordering::Relaxed);
                let hint = "sudo has `requiretty`, so the host needs the program `script` to give it a terminal";
                self.start_shell(options, true).await.map_err(|error| error.hint(hint))
            }
            started => started,
        }
    }

    async fn start_shell(&self, options: &ShellOptions, has_terminal: bool) -> Result<ShellProcess> {
        let mut pipes = match (&self.container, &self.ssh) {
            (Some(container), _) => {
                self.container_id.lock().take();
                container.start_shell(&self.controller).await?
            }
            (None, None) => ShellPipes::local(&options.directory, &self.controller)?,
            (None, Some(_)) => self.with_session(|session| async move { ShellPipes::remote(&session).await }).await?,
        };
        tracing::debug!(
            become_user = options.escalation.as_ref().map(|escalation| &escalation.user),
            "starting a shell"
        );
        let timed_out = || Error::new(format!("no answer from the shell within {:?}", options.timeout));
        if let Some(escalation) = &options.escalation {
            let entered = tokio::time::timeout(options.timeout, escalation.switch_user(&mut pipes, has_terminal)).await;
            let entered = entered.unwrap_or_else(|_| Err(timed_out()));
            entered.map_err(|error| error.context(format!("cannot become `{}`", escalation.user)))?;
        }
        let started = tokio::time::timeout(options.timeout, ShellProcess::start(pipes)).await;
        started.map_err(|_| timed_out().with_kind(ErrorKind::Unreachable))?
    }

    /// The SSH session, if the host has one. A shell is acquired first, because that replaces a session that
    /// has ended.
    pub(super) async fn session(&self, options: &ShellOptions) -> Result<Option<Arc<SshSession>>> {
        if self.ssh.is_none() {
            return Ok(None);
        }
        loop {
            let process = self.acquire_shell(options).await?;
            // If the connection was reset in the meantime, this shell belongs to the old session, and the loop tries
            // again.
            if let Some(session) = self.session.lock().await.clone() {
                self.release_shell(options, process);
                return Ok(Some(session));
            }
        }
    }

    /// Returns a shell to the pool, unless it cannot take another request.
    pub(super) fn release_shell(&self, options: &ShellOptions, mut process: ShellProcess) {
        if process.is_ready() {
            self.idle_shells.lock().push((options.clone(), process));
        }
    }

    /// Ends the idle shells that have become a user, but for those with `kept`.
    pub(super) async fn end_become_shells(&self, kept: &ShellOptions) {
        let is_ended =
            |(options, _): &mut (ShellOptions, ShellProcess)| options.escalation.is_some() && *options != *kept;
        let ended: Vec<_> = self.idle_shells.lock().extract_if(.., is_ended).collect();
        futures::future::join_all(ended.into_iter().map(|(_, process)| process.end())).await;
    }

    fn take_idle_shell(&self, options: &ShellOptions) -> Option<ShellProcess> {
        let mut idle = self.idle_shells.lock();
        loop {
            let index = idle.iter().rposition(|(known, _)| known == options)?;
            let (_, mut process) = idle.swap_remove(index);
            if process.is_ready() {
                return Some(process);
            }
        }
    }

    pub(super) async fn log_in(&self) -> Result<()> {
        if self.ssh.is_some() { self.with_session(|_| async { Ok(()) }).await } else { Ok(()) }
    }

    /// Calls `open` on the current SSH session. If that fails, because the session has ended or the server allows no
    /// more channels on it, this connects again and calls `open` on the new session.
    pub(super) async fn with_session<T, F>(&self, open: impl Fn(Arc<SshSession>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let settings = self.ssh.as_ref().ok_or_else(|| Error::new("the controller is not reached over SSH"))?;
        let mut session = self.session.lock().await;
        if let Some(known) = session.clone()
            && let Ok(opened) = open(known).await
        {
            return Ok(opened);
        }
        *session = None;
        open(session.insert(Arc::new(SshSession::connect(settings, &self.controller).await?)).clone()).await
    }
}
