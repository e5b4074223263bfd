//! Makes the tasks of a run take turns at something that each of them reads and then rewrites, such as one file.
//!
//! A task learns what it writes only from its plan, so it observes without a lock. That keeps a task with nothing to
//! change from waiting. With the lock it finds out whether another task has had a turn since, and then observes again.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::future::BoxFuture;
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::{Context, Pool};
use crate::value::Result;

/// A hash of what is written. If two things share one, they only take turns without need.
pub(crate) type WriteKey = u64;

#[derive(Default)]
struct RunLocks {
    /// Each lock holds the time on `clock` at which its last writer let go of it.
    locks: parking_lot::Mutex<HashMap<WriteKey, Arc<Mutex<u64>>>>,
    clock: AtomicU64,
}

impl Pool for RunLocks {
    fn reset<'a>(&'a self, _: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(async {})
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }
}

/// The locks that one task holds.
pub(super) struct WriteLocks {
    run: Arc<RunLocks>,
    held: BTreeMap<WriteKey, OwnedMutexGuard<u64>>,
    observed_at: u64,
    has_written: bool,
}

impl WriteLocks {
    pub(super) fn new(context: &Context) -> Self {
        Self { run: context.run.pool(), held: BTreeMap::new(), observed_at: 0, has_written: false }
    }

    pub(super) fn start_observing(&mut self) {
        self.observed_at = self.run.clock.load(Ordering::SeqCst);
    }

    /// Waits for the locks. Returns whether the task may write, because no other has written since it began to observe.
    pub(super) async fn acquire(&mut self, keys: BTreeSet<WriteKey>, context: &Context) -> Result<bool> {
        if !keys.iter().all(|key| self.held.contains_key(key)) {
            // All tasks start with no lock and take theirs in the same order, so no two can wait for each other.
            self.release();
            let acquire_all = async {
                for key in keys {
                    let lock = self.run.locks.lock().entry(key).or_default().clone();
                    self.held.insert(key, lock.lock_owned().await);
                }
                Ok(())
            };
            context.run.gate.shutdown().cancellable(Box::pin(acquire_all)).await?;
        }
        let is_current = self.held.values().all(|written_at| **written_at <= self.observed_at);
        self.has_written |= is_current;
        Ok(is_current)
    }

    pub(super) fn release(&mut self) {
        if std::mem::take(&mut self.has_written) {
            let now = self.run.clock.fetch_add(1, Ordering::SeqCst) + 1;
            for written_at in self.held.values_mut() {
                **written_at = now;
            }
        }
        self.held.clear();
    }
}

impl Drop for WriteLocks {
    fn drop(&mut self) {
        self.release();
    }
}
