//! Limits how many hosts do something that can interrupt a service at the same time.
//!
//! Playbooks are written for Ansible's five forks, so a restart leaves most of a fleet serving. runbook has many more
//! forks, and keeps those five for such work only.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use super::Context;
use crate::controller::config::{self, Config};
use crate::value::Result;

const ANSIBLE_FORKS: usize = 5;

/// How many hosts may do what can interrupt a service at the same time.
pub(crate) fn paced_forks(config: &Config) -> usize {
    if config.is_set(config::DEFAULT_FORKS) { config.number(config::DEFAULT_FORKS) } else { ANSIBLE_FORKS }
}

/// The permits that the tasks of a run compete for.
#[derive(Default)]
pub(super) struct RunPace(OnceLock<Arc<Semaphore>>);

impl RunPace {
    fn semaphore(&self, config: &Config) -> Arc<Semaphore> {
        self.0.get_or_init(|| Arc::new(Semaphore::new(paced_forks(config)))).clone()
    }
}

/// One task's permit on one host. It is taken only when the task has something to do, and then kept for all items and
/// retries, because a loop may stop a service in one item and start it in another.
#[derive(Default)]
pub struct TaskPace {
    /// Whether the task has `changed_when: false`, by which its author says that its command only reads.
    pub is_marked_unchanged: bool,
    is_job: bool,
    permit: tokio::sync::Mutex<Option<OwnedSemaphorePermit>>,
    wait: Mutex<Option<Wait>>,
}

#[derive(Clone, Copy)]
struct Wait {
    start: Instant,
    end: Option<Instant>,
}

impl TaskPace {
    pub fn new(is_marked_unchanged: bool) -> Self {
        Self { is_marked_unchanged, ..Self::default() }
    }

    /// A job that is left running with `poll: 0` needs no permit, as in Ansible it holds no fork.
    pub fn of_job() -> Self {
        Self { is_job: true, ..Self::default() }
    }

    /// Waits until the task has its permit. A shutdown ends the wait with an error.
    pub async fn acquire(&self, context: &Context) -> Result<()> {
        let semaphore = context.run.pace.semaphore(&context.controller().config);
        let mut permit = self.permit.lock().await;
        if permit.is_none() && !self.is_job {
            let start = Instant::now();
            *self.wait.lock() = Some(Wait { start, end: None });
            let acquired = Box::pin(async { Ok(semaphore.acquire_owned().await.ok()) });
            *permit = context.run.gate.shutdown().cancellable(acquired).await?;
            *self.wait.lock() = Some(Wait { start, end: Some(Instant::now()) });
        }
        Ok(())
    }

    pub async fn release(&self) {
        self.permit.lock().await.take();
    }

    /// Awaits `work` for at most `limit`. The wait for the permit does not count, just as a wait for a fork does not.
    pub async fn timeout<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        let (start, waited_before) = (Instant::now(), self.waited());
        let mut work = std::pin::pin!(work);
        loop {
            let used = start.elapsed().saturating_sub(self.waited().saturating_sub(waited_before));
            if let Ok(output) = tokio::time::timeout(limit.checked_sub(used)?, &mut work).await {
                return Some(output);
            }
        }
    }

    fn waited(&self) -> Duration {
        self.wait.lock().map_or(Duration::ZERO, |wait| wait.end.unwrap_or_else(Instant::now) - wait.start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_wait_for_a_permit_is_not_part_of_a_timeout() {
        let (pace, limit) = (TaskPace::default(), Duration::from_millis(200));
        let queued = async {
            *pace.wait.lock() = Some(Wait { start: Instant::now(), end: None });
            tokio::time::sleep(limit * 2).await;
        };
        assert_eq!(pace.timeout(limit, queued).await, Some(()));
        assert_eq!(TaskPace::default().timeout(Duration::from_millis(1), std::future::pending::<()>()).await, None);
    }
}
