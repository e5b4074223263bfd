//! Graceful shutdown: no new write starts, and the writes in flight finish.

use std::time::Duration;

use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::value::{Error, ErrorKind, Result};

/// How long tasks get to report their finished changes once no write is in flight.
const GRACE_PERIOD: Duration = Duration::from_millis(300);

/// Tracks whether the run has been asked to stop, and which writes are still in flight.
#[derive(Default)]
pub struct Shutdown {
    requested: CancellationToken,
    writes: TaskTracker,
}

impl Shutdown {
    pub fn request(&self) {
        self.requested.cancel();
        self.writes.close();
    }

    pub fn is_requested(&self) -> bool {
        self.requested.is_cancelled()
    }

    /// Returns once a shutdown has been requested and no write is in flight.
    pub async fn drained(&self) {
        self.writes.wait().await;
    }

    /// Like [`Self::drained`], but a little later. The tasks that have not ended by then only wait, and may be dropped.
    pub async fn settled(&self) {
        self.drained().await;
        tokio::time::sleep(GRACE_PERIOD).await;
    }

    /// Runs `work` until it ends or a shutdown is requested. The work may be dropped, so it must not write.
    pub(crate) async fn cancellable<T>(&self, work: BoxFuture<'_, Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            done = work => done,
            () = self.requested.cancelled() => Err(Self::error()),
        }
    }

    /// Keeps a shutdown from ending the process until the token is dropped.
    pub fn delay(&self) -> TaskTrackerToken {
        self.writes.token()
    }

    /// Counts a write as in flight until the token is dropped, or fails if a shutdown has been requested.
    pub(super) fn begin_write(&self) -> Result<TaskTrackerToken> {
        // The token is taken first, so that `drained` cannot return between the test and the write.
        let token = self.writes.token();
        if self.is_requested() { Err(Self::error()) } else { Ok(token) }
    }

    /// The failure of a task that a shutdown has ended.
    pub(crate) fn error() -> Error {
        Error::of_kind(ErrorKind::Interrupted, "the run was stopped before the task had ended")
    }
}
