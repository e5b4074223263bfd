//! The SSH handshake: connecting, exchanging keys and checking the host key, with retries.

use std::sync::Arc;
use std::time::Duration;

use futures::TryFutureExt;
use russh::client::{self, Config, Handle};

use super::handler::{HandshakeError, SshHandler, describe_error};
use super::route::Hop;
use super::session::with_timeout;
use super::startup_limiter::{PendingLogin, Rejection};
use super::transport::{self, TransportOwner};
use super::{SshSession, algorithms, monitor};
use crate::controller::Controller;
use crate::value::{Error, Result};

/// The limit is high because a jump host has one channel for each host behind it.
const MAX_CHANNELS: usize = 1 << 16;
/// The longest delay between attempts to connect. The delay starts at one second and doubles.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(30);
const DEFAULT_ALIVE_INTERVAL: Duration = Duration::from_secs(15);
/// What OpenSSH sends instead of its banner when it is too busy, before version 9.8 and since then.
const BUSY_MESSAGES: [&str; 2] = ["Exceeded MaxStartups", "Not allowed at this time"];

/// Everything that is needed to connect to one server, up to but not including the login.
pub(super) struct Handshake<'a> {
    pub hop: &'a Hop,
    /// The connection to the jump host, if there is one.
    pub via: Option<Arc<SshSession>>,
    pub handler: SshHandler,
    pub timeout: Duration,
    pub controller: &'a Controller,
}

impl Handshake<'_> {
    /// Connects, and retries as the options allow. Keep the returned [`PendingLogin`] until the login has ended.
    pub(super) async fn run(&self) -> Result<(Handle<SshHandler>, TransportOwner, PendingLogin)> {
        let config = Arc::new(self.config()?);
        let Hop { settings, options, .. } = self.hop;
        let attempts = options.number::<u32>("ConnectionAttempts")?.unwrap_or(1);
        let mut retries = settings.retries.max(attempts.saturating_sub(1));
        let mut delay = Duration::from_secs(1);
        let limiter = &settings.client.0.startup_limiter;
        let mut backoff = limiter.backoff_for(self.hop);
        loop {
            let mut pending_login = backoff.begin_attempt();
            let outcome = limiter.throttle(self.hop, Box::pin(self.attempt(config.clone()))).await;
            pending_login.was_admitted = outcome.as_ref().err().is_none_or(|failure| failure.is_permanent);
            let HandshakeError { error, is_permanent, rejection: rebuff } = match outcome {
                Ok((handle, owner)) => return Ok((handle, owner, pending_login)),
                Err(failure) => failure,
            };
            drop(pending_login);
            tracing::debug!(%error, "the attempt to connect failed");
            if let Some(rejection) = rebuff
                && backoff.wait_before_retry(rejection, self.timeout).await
            {
                continue;
            }
            if is_permanent || retries == 0 {
                return Err(error);
            }
            tokio::time::sleep(delay).await;
            retries -= 1;
            delay = MAX_RETRY_DELAY.min(delay * 2);
        }
    }

    fn config(&self) -> Result<Config> {
        let Hop { settings, options, .. } = self.hop;
        let mut config = Config::default();
        config.preferred = algorithms::preferred(options, &self.handler.host_keys)?;
        config.gex = client::GexParams::new(2048, 3072, 8192).map_err(describe_error)?;
        config.keepalive_interval = match options.get("ServerAliveInterval") {
            Some(_) => options.duration("ServerAliveInterval")?,
            // Some devices never answer a keep-alive. They need none, because each of their commands has a timeout.
            None => Some(DEFAULT_ALIVE_INTERVAL).filter(|_| !settings.is_device),
        };
        config.keepalive_max = options.number("ServerAliveCountMax")?.unwrap_or(config.keepalive_max);
        config.max_channels = MAX_CHANNELS;
        Ok(config)
    }

    async fn attempt(&self, config: Arc<Config>) -> Result<(Handle<SshHandler>, TransportOwner), HandshakeError> {
        let (transport, owner) = transport::open(self.hop, self.via.clone(), self.timeout, self.controller).await?;
        tracing::debug!("connected, waiting for the key exchange");
        let (transport, guard) = monitor::wrap(transport, keepalive_timeout(&config));
        let handshake = client::connect_stream(config, transport, self.handler.clone());
        let handshake = handshake.map_err(|error| error.into_handshake_error(self.hop.options.role));
        let (error, rejection) = match with_timeout(self.timeout, "no SSH greeting", handshake).await {
            Ok(Ok(handle)) => {
                guard.disarm();
                return Ok((handle, owner));
            }
            Ok(Err(failure)) if failure.is_permanent => return Err(failure),
            Ok(Err(_)) if BUSY_MESSAGES.contains(&guard.first_data()) => {
                let error = Error::new(format!("the server said `{}`", guard.first_data()));
                (error.hint("see `MaxStartups` and `PerSourcePenalties` in its sshd_config"), Some(Rejection::Busy))
            }
            Ok(Err(failure)) => (failure.error, guard.first_data().is_empty().then_some(Rejection::Silent)),
            Err(timed_out) => (timed_out, None),
        };
        drop(guard);
        let (error, has_other_cause) = owner.add_error_context(error).await;
        Err(HandshakeError {
            error,
            is_permanent: false,
            rejection: rejection.filter(|kind| *kind == Rejection::Busy || !has_other_cause),
        })
    }
}

/// How long a server may be silent before russh gives up: until one interval after the last keep-alive that it sends.
fn keepalive_timeout(config: &Config) -> Option<Duration> {
    let unanswered = u32::try_from(config.keepalive_max).ok().filter(|count| *count > 0)?;
    config.keepalive_interval?.checked_mul(unanswered.checked_add(1)?)
}
