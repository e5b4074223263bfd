//! The user's ssh-agent, which all logins of a run share.

use std::io::ErrorKind::WouldBlock;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use russh::keys::agent::client::AgentClient;
use russh::keys::agent::{AgentIdentity, AgentSessionBinding};
use russh::keys::{self, HashAlg};
use russh::{AgentAuthError, Signer};
use tokio::net::UnixStream;
use tokio::sync::{Mutex, watch};

const BACKLOG_PAUSE: Duration = Duration::from_millis(10);

pub struct Agent {
    socket: PathBuf,
    /// An agent answers one request at a time, and slowly if the key is on a token.
    turn: Mutex<()>,
    listing: Mutex<Option<(Instant, Option<Vec<AgentIdentity>>)>>,
    last_silence: parking_lot::Mutex<Option<Instant>>,
}

/// Signs for one connection.
pub struct Signing<'a> {
    pub agent: &'a Agent,
    pub binding: Option<AgentSessionBinding>,
    pub timeout: Duration,
    /// True while it is the agent that the login waits for, and not the server.
    pub is_busy: watch::Sender<bool>,
}

impl Agent {
    pub fn new(socket: PathBuf) -> Self {
        Self { socket, turn: Mutex::default(), listing: Mutex::default(), last_silence: Default::default() }
    }

    /// Its keys, as they were at some time after `since`. None if it does not answer.
    pub async fn identities(&self, since: Instant, timeout: Duration) -> Option<Vec<AgentIdentity>> {
        let mut listing = self.listing.lock().await;
        if let Some((_, held)) = listing.as_ref().filter(|(at, _)| *at > since) {
            return held.clone();
        }
        let request =
            async { AgentClient::connect(connect(&self.socket, None, false).await?).request_identities().await };
        let held = self.ask(timeout, request).await.ok();
        *listing = Some((Instant::now(), held.clone()));
        held
    }

    /// Those who waited for their turn share a silence, so that an agent that hangs costs one time limit.
    async fn ask<T>(
        &self,
        timeout: Duration,
        request: impl Future<Output = Result<T, keys::Error>>,
    ) -> Result<T, keys::Error> {
        let waiting_since = Instant::now();
        let _turn = self.turn.lock().await;
        if *self.last_silence.lock() < Some(waiting_since) {
            match tokio::time::timeout(timeout, request).await {
                Ok(answer) => return answer,
                Err(_) => *self.last_silence.lock() = Some(Instant::now()),
            }
        }
        Err(std::io::Error::other(format!("no answer within {timeout:?}")).into())
    }
}

impl Signer for Signing<'_> {
    type Error = AgentAuthError;

    async fn auth_sign(
        &mut self,
        key: &AgentIdentity,
        hash: Option<HashAlg>,
        data: Vec<u8>,
    ) -> Result<Vec<u8>, AgentAuthError> {
        let request = async {
            let stream = connect(&self.agent.socket, self.binding.as_ref(), false).await?;
            AgentClient::connect(stream).sign_request(key, hash, data).await
        };
        self.is_busy.send_replace(true);
        let signed = self.agent.ask(self.timeout, request).await;
        self.is_busy.send_replace(false);
        Ok(signed?)
    }
}

/// The binding tells the agent which server it is for, by which it keeps the limits of `ssh-add -h`.
pub async fn connect(
    socket: &Path,
    binding: Option<&AgentSessionBinding>,
    is_forwarded: bool,
) -> Result<UnixStream, keys::Error> {
    let mut stream = loop {
        match UnixStream::connect(socket).await {
            Err(cause) if cause.kind() == WouldBlock => tokio::time::sleep(BACKLOG_PAUSE).await,
            connected => break connected?,
        }
    };
    if let Some(binding) = binding {
        // An agent that has no such limits refuses it.
        let _ = AgentClient::connect(&mut stream).bind_session(binding, is_forwarded).await;
    }
    Ok(stream)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// A request's time limit would otherwise run while the agent still works on those before it.
    #[tokio::test]
    async fn a_request_starts_when_the_last_has_ended() {
        let (agent, under_way) = (Agent::new(PathBuf::new()), Cell::new(0));
        let request = || async {
            under_way.set(under_way.get() + 1);
            tokio::task::yield_now().await;
            Ok(under_way.replace(under_way.get() - 1))
        };
        let asked = (0..3).map(|_| agent.ask(Duration::from_secs(60), request()));
        assert_eq!(futures::future::try_join_all(asked).await.unwrap(), [1, 1, 1]);
    }
}
