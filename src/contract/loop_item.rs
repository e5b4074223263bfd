//! What an item of a loop knows about the loop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use http::Extensions;
use parking_lot::Mutex;

use super::LoopTurn;
use crate::value::{Map, Result};

/// The loop state of one item. A task without a loop has the default value.
#[derive(Clone, Default)]
pub struct LoopItem {
    /// The loop's variables for this item, such as `item`.
    pub variables: Arc<Map>,
    /// The item's position in the order of writes, if the items run concurrently.
    pub turn: Option<Arc<LoopTurn>>,
    /// The reads that the item shares with other items.
    pub read_ahead: Option<Arc<ReadAhead>>,
}

impl LoopItem {
    /// Call this before work that cannot run beside other items. See [`LoopTurn::run_exclusively`].
    pub async fn run_exclusively(&self) -> Result<()> {
        match &self.turn {
            Some(turn) => turn.run_exclusively().await,
            None => Ok(()),
        }
    }
}

/// Lets the items of a loop share one batched read. Each kind of target stores its own type of cache here.
pub struct ReadAhead {
    items: usize,
    is_collecting: AtomicBool,
    caches: Mutex<Extensions>,
}

impl ReadAhead {
    /// For items that fill the caches as they run.
    pub fn new(items: usize) -> Self {
        Self { items, is_collecting: AtomicBool::new(false), caches: Mutex::default() }
    }

    /// For items that are first run only to collect their reads, until [`Self::finish_collecting`].
    pub fn collecting(items: usize) -> Self {
        Self { is_collecting: AtomicBool::new(true), ..Self::new(items) }
    }

    pub fn is_collecting(&self) -> bool {
        self.is_collecting.load(Ordering::Relaxed)
    }

    pub fn finish_collecting(&self) {
        self.is_collecting.store(false, Ordering::Relaxed);
    }

    /// The cache of type `T`. On first use, `create` makes it from the number of items.
    pub fn cache<T: Send + Sync + 'static>(&self, create: impl FnOnce(usize) -> T) -> Arc<T> {
        self.caches.lock().get_or_insert_with(|| Arc::new(create(self.items))).clone()
    }
}
