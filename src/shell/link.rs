//! The way to one host, and the shells that wait there for the next task.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use super::Escalation;
use super::pipes::Pipes;
use super::process::Process;
use crate::controller::Controller;
use crate::ssh::{self, SshSession};
use crate::value::{Error, ErrorKind, Result};

/// What one shell of a host differs in from another.
#[derive(Clone, PartialEq, Eq)]
pub struct Login {
    /// Where a local shell starts. One over SSH starts where the server puts it.
    pub folder: PathBuf,
    pub escalation: Option<Escalation>,
    /// How long the shell may take to start.
    pub timeout: Duration,
}

/// It connects when the first script is run. Scripts that run at the same time get a shell each.
pub struct Link {
    /// None for the controller itself.
    ssh: Option<ssh::SshSettings>,
    controller: Arc<Controller>,
    session: tokio::sync::Mutex<Option<Arc<SshSession>>>,
    idle: parking_lot::Mutex<Vec<(Login, Process)>>,
    pub(super) has_forwarded: AtomicBool,
    pub(super) disturbances: AtomicU64,
}

impl Link {
    pub fn new(ssh: Option<ssh::SshSettings>, controller: Arc<Controller>) -> Self {
        let (session, idle, has_forwarded, disturbances) = Default::default();
        Self { ssh, controller, session, idle, has_forwarded, disturbances }
    }

    /// Ends the shells and the connection. The next script starts them anew.
    pub async fn close(&self) {
        self.idle.lock().clear();
        if let Some(session) = self.session.lock().await.take().and_then(Arc::into_inner) {
            session.close().await;
        }
    }

    pub(super) async fn take(&self, login: &Login) -> Result<Process> {
        if let Some(process) = self.take_idle(login) {
            return Ok(process);
        }
        let mut pipes = match &self.ssh {
            None => Pipes::local(&login.folder, &self.controller)?,
            Some(_) => self.on_connection(|session| async move { Pipes::remote(&session).await }).await?,
        };
        tracing::debug!(become_user = login.escalation.as_ref().map(|escalation| &escalation.user), "starting a shell");
        let silent = || Error::new(format!("no answer from the shell within {:?}", login.timeout));
        if let Some(escalation) = &login.escalation {
            let entered = tokio::time::timeout(login.timeout, escalation.enter(&mut pipes)).await;
            let entered = entered.unwrap_or_else(|_| Err(silent()));
            entered.map_err(|error| error.context(format!("cannot become `{}`", escalation.user)))?;
        }
        let started = tokio::time::timeout(login.timeout, Process::start(pipes)).await;
        started.map_err(|_| silent().with_kind(ErrorKind::Unreachable))?
    }

    /// The connection, unless this is the controller. Taking a shell first replaces one that has ended.
    pub(super) async fn session(&self, login: &Login) -> Result<Option<Arc<SshSession>>> {
        if self.ssh.is_none() {
            return Ok(None);
        }
        loop {
            let process = self.take(login).await?;
            // If the connection was reset meanwhile, that shell is on the old one.
            if let Some(session) = self.session.lock().await.clone() {
                self.put_back(login, process);
                return Ok(Some(session));
            }
        }
    }

    pub(super) fn put_back(&self, login: &Login, mut process: Process) {
        if process.is_ready() {
            self.idle.lock().push((login.clone(), process));
        }
    }

    fn take_idle(&self, login: &Login) -> Option<Process> {
        let mut idle = self.idle.lock();
        loop {
            let at = idle.iter().rposition(|(known, _)| known == login)?;
            let (_, mut process) = idle.swap_remove(at);
            if process.is_ready() {
                return Some(process);
            }
        }
    }

    /// A connection that has ended, or on which the server allows no more channels, gives way to a new one.
    pub(super) async fn on_connection<T, F>(&self, open: impl Fn(Arc<SshSession>) -> F) -> Result<T>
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
