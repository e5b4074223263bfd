//! The time limit of a task that waits for something.

use std::time::Duration;

use tokio::time::{Instant, sleep};

/// Longer than anyone waits, and short enough to add to an `Instant` without overflow.
const MAX_TIMEOUT: Duration = Duration::from_hours(100 * 365 * 24);
/// Keeps a `sleep` option of zero from turning the wait into a busy loop.
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A time limit for repeated attempts, and the pause between two attempts.
pub(crate) struct Deadline {
    started: Instant,
    pub timeout: Duration,
    pub poll_interval: Duration,
}

impl Deadline {
    pub(crate) fn new(timeout: Duration, poll_interval: Duration) -> Self {
        Self {
            started: Instant::now(),
            timeout: timeout.min(MAX_TIMEOUT),
            poll_interval: poll_interval.max(MIN_POLL_INTERVAL),
        }
    }

    pub(crate) fn end(&self) -> Instant {
        self.started + self.timeout
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub(crate) fn remaining(&self) -> Duration {
        self.timeout.saturating_sub(self.elapsed())
    }

    /// Sleeps for the poll interval, and then returns whether there is time left for another attempt.
    pub(crate) async fn pause_for_retry(&self) -> bool {
        sleep(self.poll_interval.min(self.remaining())).await;
        !self.remaining().is_zero()
    }
}
