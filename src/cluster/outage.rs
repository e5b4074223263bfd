//! Riding out the restart of a server that has answered before.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

const PAUSE_BETWEEN_LOOKS: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Outages {
    /// One that never has is more likely a wrong address, and one that stayed away is not waited for again.
    has_answered: AtomicBool,
    ended: AtomicUsize,
    /// One request looks for all.
    looking: Mutex<()>,
}

impl Outages {
    pub fn note_answer(&self) {
        self.has_answered.store(true, Ordering::Relaxed);
    }

    /// How many there have been.
    pub fn count(&self) -> usize {
        self.ended.load(Ordering::Relaxed)
    }

    /// Waits until the server is ready. Says whether it has been away since [`Outages::count`] gave `known`, and is back.
    pub async fn wait<F>(&self, known: usize, limit: Duration, is_ready: impl Fn() -> F) -> bool
    where
        F: Future<Output = bool>,
    {
        let _looking = self.looking.lock().await;
        if self.count() == known && self.has_answered.load(Ordering::Relaxed) && !is_ready().await {
            let deadline = Instant::now() + limit;
            let mut is_back = false;
            while !is_back && Instant::now() < deadline {
                sleep(PAUSE_BETWEEN_LOOKS).await;
                is_back = is_ready().await;
            }
            self.has_answered.store(is_back, Ordering::Relaxed);
            self.ended.fetch_add(1, Ordering::Relaxed);
        }
        self.count() != known && self.has_answered.load(Ordering::Relaxed)
    }
}
