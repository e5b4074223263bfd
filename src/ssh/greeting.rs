//! From no connection to one whose server is known, in as many attempts as are allowed.

use std::sync::Arc;
use std::time::Duration;

use futures::TryFutureExt;
use russh::client::{self, Config, Handle};

use super::crowd::{Rebuff, Visit};
use super::gate::{Gate, Refusal, explain};
use super::route::Stop;
use super::session::within;
use super::wire::{self, Carrier};
use super::{Session, algorithms, watch};
use crate::controller::Controller;
use crate::value::{Error, Result};

/// A jump host has a channel for each host behind it.
const MOST_CHANNELS: usize = 1 << 16;
/// Between attempts to connect. The pause starts at a second and doubles.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const USUAL_ALIVE_INTERVAL: Duration = Duration::from_secs(15);
/// What OpenSSH says in place of a greeting, before and since version 9.8.
const TOO_BUSY: [&str; 2] = ["Exceeded MaxStartups", "Not allowed at this time"];

pub struct Greeting<'a> {
    pub stop: &'a Stop,
    pub via: Option<Arc<Session>>,
    pub gate: Gate,
    pub timeout: Duration,
    pub controller: &'a Controller,
}

impl Greeting<'_> {
    /// The visit is to be kept until the login has ended.
    pub async fn exchange(&self) -> Result<(Handle<Gate>, Carrier, Visit)> {
        let (config, Stop { settings, options, .. }) = (Arc::new(self.config()?), self.stop);
        let attempts = options.number::<u32>("ConnectionAttempts")?.unwrap_or(1);
        let (mut retries, mut pause) = (settings.retries.max(attempts.saturating_sub(1)), Duration::from_secs(1));
        let crowds = &settings.client.0.crowds;
        let mut caller = crowds.join(self.stop);
        loop {
            let mut visit = caller.call();
            let outcome = crowds.in_turn(self.stop, Box::pin(self.attempt(config.clone()))).await;
            visit.was_let_in = outcome.as_ref().err().is_none_or(|refusal| refusal.is_lasting);
            let Refusal { error, is_lasting, rebuff } = match outcome {
                Ok((handle, carrier)) => return Ok((handle, carrier, visit)),
                Err(refusal) => refusal,
            };
            drop(visit);
            tracing::debug!(%error, "the attempt to connect failed");
            if let Some(rebuff) = rebuff
                && caller.wait_for_room(rebuff, self.timeout).await
            {
                continue;
            }
            if is_lasting || retries == 0 {
                return Err(error);
            }
            tokio::time::sleep(pause).await;
            (retries, pause) = (retries - 1, LONGEST_PAUSE.min(pause * 2));
        }
    }

    fn config(&self) -> Result<Config> {
        let Stop { settings, options, .. } = self.stop;
        let mut config = Config::default();
        config.preferred = algorithms::offered(options, &self.gate.known)?;
        config.gex = client::GexParams::new(2048, 3072, 8192).map_err(explain)?;
        config.keepalive_interval = match options.get("ServerAliveInterval") {
            Some(_) => options.time("ServerAliveInterval")?,
            // Some devices never answer a keep-alive, and each of their commands has a time limit.
            None => Some(USUAL_ALIVE_INTERVAL).filter(|_| !settings.is_device),
        };
        config.keepalive_max = options.number("ServerAliveCountMax")?.unwrap_or(config.keepalive_max);
        config.max_channels = MOST_CHANNELS;
        Ok(config)
    }

    async fn attempt(&self, config: Arc<Config>) -> Result<(Handle<Gate>, Carrier), Refusal> {
        let (wire, carrier) = wire::open(self.stop, self.via.clone(), self.timeout, self.controller).await?;
        tracing::debug!("connected, waiting for the key exchange");
        let (wire, watcher) = watch::watch(wire, longest_silence(&config));
        let greeting = client::connect_stream(config, wire, self.gate.clone());
        let greeting = greeting.map_err(|error| error.into_refusal(self.stop.options.role));
        let (error, rebuff) = match within(self.timeout, "no SSH greeting", greeting).await {
            Ok(Ok(handle)) => {
                watcher.keep_wire();
                return Ok((handle, carrier));
            }
            Ok(Err(refusal)) if refusal.is_lasting => return Err(refusal),
            Ok(Err(_)) if TOO_BUSY.contains(&watcher.first_words()) => {
                let error = Error::new(format!("the server said `{}`", watcher.first_words()));
                (error.hint("see `MaxStartups` and `PerSourcePenalties` in its sshd_config"), Some(Rebuff::Busy))
            }
            Ok(Err(refusal)) => (refusal.error, watcher.first_words().is_empty().then_some(Rebuff::Wordless)),
            Err(silence) => (silence, None),
        };
        drop(watcher);
        let (error, has_other_cause) = carrier.explain(error).await;
        Err(Refusal { error, is_lasting: false, rebuff: rebuff.filter(|it| *it == Rebuff::Busy || !has_other_cause) })
    }
}

/// When russh gives up on keep-alives: one interval after the last that it may send.
fn longest_silence(config: &Config) -> Option<Duration> {
    let unanswered = u32::try_from(config.keepalive_max).ok().filter(|count| *count > 0)?;
    config.keepalive_interval?.checked_mul(unanswered.checked_add(1)?)
}
