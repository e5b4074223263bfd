//! Many logins at one server. OpenSSH hangs up on some callers once ten are logging in (`MaxStartups`).
//!
//! How many a server takes cannot be known, so all go at once and those that it turns away come again.

use std::collections::HashMap;
use std::num::NonZero;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::options::Proxy;
use super::route::Stop;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const MOST_RETURNS: u32 = 40;
/// An `ssh` takes so much processor time to start that hundreds at once would all miss their time limit.
const COMMANDS_PER_CORE: usize = 16;
/// After this, a proxy command is taken to be waiting for its server, and makes room for the next.
const COMMAND_START: Duration = Duration::from_secs(2);

pub struct Crowds {
    /// By address and port, or by proxy command.
    crowds: Mutex<HashMap<String, Arc<Mutex<Crowd>>>>,
    starting_commands: Semaphore,
}

#[derive(Default)]
struct Crowd {
    logging_in: usize,
    /// When a login last ended that the server had let in, and so made room.
    last_served: Option<Instant>,
}

/// How a server hung up before its greeting.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rebuff {
    Wordless,
    Busy,
}

/// One host's attempts to get in.
pub struct Caller {
    crowd: Arc<Mutex<Crowd>>,
    first_call: Instant,
    last_call: Instant,
    returns: u32,
}

/// Counts as a login in progress until it is dropped.
pub struct Visit {
    crowd: Arc<Mutex<Crowd>>,
    pub was_let_in: bool,
}

impl Default for Crowds {
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self { crowds: Mutex::default(), starting_commands: Semaphore::new(cores * COMMANDS_PER_CORE) }
    }
}

impl Crowds {
    pub fn join(&self, stop: &Stop) -> Caller {
        let entrance = match stop.options.proxy() {
            // A template may have put the host's name in.
            Some(Proxy::Command(command)) => command.replace(&stop.host, "%h"),
            _ => format!("{}:{}", stop.host, stop.port),
        };
        let (crowd, now) = (self.crowds.lock().entry(entrance).or_default().clone(), Instant::now());
        Caller { crowd, first_call: now, last_call: now, returns: 0 }
    }

    pub async fn in_turn<T>(&self, stop: &Stop, attempt: impl Future<Output = T>) -> T {
        let mut attempt = pin!(attempt);
        if matches!(stop.options.proxy(), Some(Proxy::Command(_))) {
            let _turn = self.starting_commands.acquire().await;
            if let Ok(outcome) = tokio::time::timeout(COMMAND_START, &mut attempt).await {
                return outcome;
            }
        }
        attempt.await
    }
}

impl Caller {
    pub fn call(&mut self) -> Visit {
        self.last_call = Instant::now();
        self.crowd.lock().logging_in += 1;
        Visit { crowd: self.crowd.clone(), was_let_in: false }
    }

    /// Waits until another call is worth making. False if nothing shows that the server was only busy.
    pub async fn wait_for_room(&mut self, rebuff: Rebuff, limit: Duration) -> bool {
        if self.returns == MOST_RETURNS {
            return false;
        }
        let is_expected = rebuff == Rebuff::Busy && self.first_call.elapsed() < limit;
        loop {
            let Crowd { logging_in, last_served } = *self.crowd.lock();
            if is_expected || last_served > Some(self.last_call) {
                break;
            } else if logging_in == 0 {
                return false;
            }
            tokio::time::sleep(FIRST_PAUSE).await;
        }
        let pause = LONGEST_PAUSE.min(FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(self.returns)));
        self.returns += 1;
        // At random, or those that were turned away together would come back together.
        tokio::time::sleep(pause.mul_f64(rand::random_range(0.5..1.5))).await;
        true
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        let mut crowd = self.crowd.lock();
        crowd.logging_in -= 1;
        if self.was_let_in {
            crowd.last_served = Some(Instant::now());
        }
    }
}
