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

const BACKLOG_RETRY_DELAY: Duration = Duration::from_millis(10);

pub(super) struct SshAgent {
    socket: PathBuf,
    /// Requests are sent one at a time, because an agent serves them that way, and slowly if the key is on a token.
    request_lock: Mutex<()>,
    /// When the agent's keys were last listed, and the result.
    cached_identities: Mutex<Option<(Instant, Option<Vec<AgentIdentity>>)>>,
    last_timeout: parking_lot::Mutex<Option<Instant>>,
}

/// Signs the authentication requests of one connection with the agent's keys.
pub(super) struct AgentSigner<'a> {
    pub agent: &'a SshAgent,
    pub binding: Option<AgentSessionBinding>,
    pub timeout: Duration,
    /// True while the login is waiting for the agent rather than for the server.
    pub is_busy: watch::Sender<bool>,
}

impl SshAgent {
    pub(super) fn new(socket: PathBuf) -> Self {
        Self {
            socket,
            request_lock: Mutex::default(),
            cached_identities: Mutex::default(),
            last_timeout: Default::default(),
        }
    }

    /// Lists the agent's keys. A cached list is used if it was made after `since`. Returns `None` if the agent does not
    /// answer.
    pub(super) async fn identities(&self, since: Instant, timeout: Duration) -> Option<Vec<AgentIdentity>> {
        let mut cache = self.cached_identities.lock().await;
        if let Some((_, identities)) = cache.as_ref().filter(|(listed_at, _)| *listed_at > since) {
            return identities.clone();
        }
        let request =
            async { AgentClient::connect(connect(&self.socket, None, false).await?).request_identities().await };
        let identities = self.run_request(timeout, request).await.ok();
        *cache = Some((Instant::now(), identities.clone()));
        identities
    }

    /// Runs one request once the earlier ones have finished. If one of those timed out while this request was queued,
    /// this one fails at once, so that a hung agent costs only one timeout in total.
    async fn run_request<T>(
        &self,
        timeout: Duration,
        request: impl Future<Output = Result<T, keys::Error>>,
    ) -> Result<T, keys::Error> {
        let waiting_since = Instant::now();
        let _guard = self.request_lock.lock().await;
        if *self.last_timeout.lock() < Some(waiting_since) {
            match tokio::time::timeout(timeout, request).await {
                Ok(answer) => return answer,
                Err(_) => *self.last_timeout.lock() = Some(Instant::now()),
            }
        }
        Err(std::io::Error::other(format!("no answer within {timeout:?}")).into())
    }
}

impl Signer for AgentSigner<'_> {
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
        let signed = self.agent.run_request(self.timeout, request).await;
        self.is_busy.send_replace(false);
        Ok(signed?)
    }
}

/// Connects to the agent. `binding` tells the agent which server the connection is for, so that it can enforce the
/// destination constraints of `ssh-add -h`.
pub(super) async fn connect(
    socket: &Path,
    binding: Option<&AgentSessionBinding>,
    is_forwarded: bool,
) -> Result<UnixStream, keys::Error> {
    let mut stream = loop {
        match UnixStream::connect(socket).await {
            Err(cause) if cause.kind() == WouldBlock => tokio::time::sleep(BACKLOG_RETRY_DELAY).await,
            connected => break connected?,
        }
    };
    if let Some(binding) = binding {
        // An agent without support for destination constraints refuses this request, which is harmless.
        let _ = AgentClient::connect(&mut stream).bind_session(binding, is_forwarded).await;
    }
    Ok(stream)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// Otherwise a request's timeout would run while the agent is still working on earlier requests.
    #[tokio::test]
    async fn a_request_starts_when_the_last_has_ended() {
        let agent = SshAgent::new(PathBuf::new());
        let in_flight = Cell::new(0);
        let request = || async {
            in_flight.set(in_flight.get() + 1);
            tokio::task::yield_now().await;
            Ok(in_flight.replace(in_flight.get() - 1))
        };
        let requests = (0..3).map(|_| agent.run_request(Duration::from_secs(60), request()));
        assert_eq!(futures::future::try_join_all(requests).await.unwrap(), [1, 1, 1]);
    }
}
