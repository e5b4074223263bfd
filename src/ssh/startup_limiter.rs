//! Handles many simultaneous logins to one server. OpenSSH starts to drop new connections once ten are logging in
//! (`MaxStartups`).
//!
//! A client cannot learn a server's limit, so all connections start at once and the rejected ones retry with a backoff.

use std::collections::HashMap;
use std::num::NonZero;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::options::Proxy;
use super::route::Hop;

const INITIAL_RETRY_DELAY: Duration = Duration::from_millis(50);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(2);
const MAX_RETRIES: u32 = 40;
/// Starting a proxy command such as `ssh` takes so much CPU time that hundreds at once would all time out.
const MAX_STARTING_COMMANDS_PER_CORE: usize = 16;
/// After this time, a proxy command is assumed to be waiting for its server, and the next one may start.
const COMMAND_START_TIMEOUT: Duration = Duration::from_secs(2);

/// Tracks the logins in progress at each server, and limits how many proxy commands start at once.
pub(super) struct StartupLimiter {
    /// The key is the server's address and port, or the proxy command that reaches it.
    servers: Mutex<HashMap<String, Arc<Mutex<ServerLoad>>>>,
    starting_commands: Semaphore,
}

#[derive(Default)]
struct ServerLoad {
    pending_logins: usize,
    /// When the server last finished a login that it had admitted. That freed room for another.
    last_login_ended: Option<Instant>,
}

/// How a server dropped a connection before it sent its SSH banner.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Rejection {
    /// The server sent nothing.
    Silent,
    /// The server said that it is too busy.
    Busy,
}

/// The retry state of one host's connection to a server that may be busy.
pub(super) struct StartupBackoff {
    load: Arc<Mutex<ServerLoad>>,
    first_attempt: Instant,
    last_attempt: Instant,
    retries: u32,
}

/// Counts as one of the server's logins in progress until it is dropped.
pub(super) struct PendingLogin {
    load: Arc<Mutex<ServerLoad>>,
    pub was_admitted: bool,
}

impl Default for StartupLimiter {
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self { servers: Mutex::default(), starting_commands: Semaphore::new(cores * MAX_STARTING_COMMANDS_PER_CORE) }
    }
}

impl StartupLimiter {
    pub(super) fn backoff_for(&self, hop: &Hop) -> StartupBackoff {
        let server = match hop.options.proxy() {
            // A template may have put the host's name into the command. Hosts behind one proxy must share a key.
            Some(Proxy::Command(command)) => command.replace(&hop.host, "%h"),
            _ => format!("{}:{}", hop.host, hop.port),
        };
        let load = self.servers.lock().entry(server).or_default().clone();
        let now = Instant::now();
        StartupBackoff { load, first_attempt: now, last_attempt: now, retries: 0 }
    }

    /// Runs a connection attempt. If the attempt starts a proxy command, it first waits for a permit to do so.
    pub(super) async fn throttle<T>(&self, hop: &Hop, attempt: impl Future<Output = T>) -> T {
        let mut attempt = pin!(attempt);
        if matches!(hop.options.proxy(), Some(Proxy::Command(_))) {
            let _permit = self.starting_commands.acquire().await;
            if let Ok(outcome) = tokio::time::timeout(COMMAND_START_TIMEOUT, &mut attempt).await {
                return outcome;
            }
        }
        attempt.await
    }
}

impl StartupBackoff {
    pub(super) fn begin_attempt(&mut self) -> PendingLogin {
        self.last_attempt = Instant::now();
        self.load.lock().pending_logins += 1;
        PendingLogin { load: self.load.clone(), was_admitted: false }
    }

    /// Waits until another attempt is worth making. Returns false if the retries are used up, or if there is no sign
    /// that the server was merely busy.
    pub(super) async fn wait_before_retry(&mut self, rejection: Rejection, timeout: Duration) -> bool {
        if self.retries == MAX_RETRIES {
            return false;
        }
        let is_reportedly_busy = rejection == Rejection::Busy && self.first_attempt.elapsed() < timeout;
        loop {
            let ServerLoad { pending_logins, last_login_ended } = *self.load.lock();
            if is_reportedly_busy || last_login_ended > Some(self.last_attempt) {
                break;
            } else if pending_logins == 0 {
                return false;
            }
            tokio::time::sleep(INITIAL_RETRY_DELAY).await;
        }
        let delay = MAX_RETRY_DELAY.min(INITIAL_RETRY_DELAY.saturating_mul(2_u32.saturating_pow(self.retries)));
        self.retries += 1;
        // Without jitter, connections that were rejected together would retry together.
        tokio::time::sleep(delay.mul_f64(rand::random_range(0.5..1.5))).await;
        true
    }
}

impl Drop for PendingLogin {
    fn drop(&mut self) {
        let mut load = self.load.lock();
        load.pending_logins -= 1;
        if self.was_admitted {
            load.last_login_ended = Some(Instant::now());
        }
    }
}
