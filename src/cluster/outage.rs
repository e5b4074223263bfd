//! Waits out the restart of an API server that has responded before.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Tracks the outages of one API server, for all of the requests to it.
#[derive(Default)]
pub(super) struct OutageTracker {
    /// Only a server that has responded is waited for. One that never did is more likely a wrong address, and one that
    /// did not come back is not waited for again.
    has_responded: AtomicBool,
    ended_count: AtomicUsize,
    /// Held while polling, so that one request polls on behalf of all.
    poll_lock: Mutex<()>,
}

impl OutageTracker {
    pub(super) fn record_response(&self) {
        self.has_responded.store(true, Ordering::Relaxed);
    }

    /// The number of outages that have been waited out so far, successfully or not.
    pub(super) fn count(&self) -> usize {
        self.ended_count.load(Ordering::Relaxed)
    }

    /// Waits until the server is ready. Returns whether it has had an outage since [`OutageTracker::count`] returned
    /// `earlier_count`, and has recovered.
    pub(super) async fn wait_for_recovery<F>(
        &self,
        earlier_count: usize,
        limit: Duration,
        is_ready: impl Fn() -> F,
    ) -> bool
    where
        F: Future<Output = bool>,
    {
        let _polling = self.poll_lock.lock().await;
        if self.count() == earlier_count && self.has_responded.load(Ordering::Relaxed) && !is_ready().await {
            let deadline = Instant::now() + limit;
            let mut is_back = false;
            while !is_back && Instant::now() < deadline {
                sleep(POLL_INTERVAL).await;
                is_back = is_ready().await;
            }
            self.has_responded.store(is_back, Ordering::Relaxed);
            self.ended_count.fetch_add(1, Ordering::Relaxed);
        }
        self.count() != earlier_count && self.has_responded.load(Ordering::Relaxed)
    }
}
