//! Orders the items of a loop that run concurrently.
//!
//! An item starts once the item before it has claimed what it will touch. So each item knows every earlier claim, and
//! if an item cannot run early, it is the only one that has to start again.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;

use tokio::sync::watch;

use crate::template::Lookahead;
use crate::value::Result;

/// Something that a loop item will read and may write. The target decides which claims conflict.
pub trait Claim: Any + Send + Sync {
    /// Whether this must be written before a later item may even read what it has claimed.
    fn blocks_read(&self, later: &dyn Claim) -> bool;

    /// Whether this must be written before a later item may write what it has claimed.
    fn blocks_write(&self, later: &dyn Claim) -> bool;
}

/// Hands out the turns of one loop on one host.
#[derive(Default)]
pub struct Turns {
    /// The claims of the items that may still write.
    unfinished: Vec<watch::Receiver<RemainingClaims>>,
}

/// One item's position among the items that run concurrently.
pub struct Turn {
    /// Higher than the number of every earlier item in the run.
    pub number: usize,
    earlier: Vec<watch::Receiver<RemainingClaims>>,
    own: watch::Sender<RemainingClaims>,
    lookahead: Lookahead,
}

/// What an item may still write, in order. It is `None` until the item has made its claim.
type RemainingClaims = Option<VecDeque<Arc<dyn Claim>>>;

impl Turns {
    pub fn take(&mut self, number: usize) -> Arc<Turn> {
        self.unfinished.retain(|claims| claims.borrow().as_ref().is_none_or(|left| !left.is_empty()));
        let earlier = self.unfinished.clone();
        let (own, claims) = watch::channel(None);
        self.unfinished.push(claims);
        Arc::new(Turn { number, earlier, own, lookahead: Lookahead::default() })
    }
}

impl Turn {
    /// Runs the item. Returns `None` if the item did nothing and must run again after the earlier ones have ended.
    pub async fn run<T>(&self, item: impl Future<Output = T>) -> Option<T> {
        let done = self.lookahead.track(item).await;
        self.own.send_replace(Some(VecDeque::new()));
        (!self.lookahead.is_invalidated()).then_some(done)
    }

    /// Waits until the next item may start. Returns false if no further item may start early.
    pub async fn lets_next_start(&self) -> bool {
        let _ = self.own.subscribe().wait_for(Option::is_some).await;
        !self.lookahead.is_invalidated()
    }

    /// Waits until all earlier items have written. If the item has not made its claim yet, this fails instead, and the
    /// rest of the loop runs one item at a time.
    pub async fn run_exclusively(&self) -> Result<()> {
        self.lookahead.invalidate()?;
        self.wait_for_earlier(|_| true).await;
        Ok(())
    }

    /// Claims everything that the item may write, and waits until those things can be read.
    pub async fn claim(&self, claims: VecDeque<Arc<dyn Claim>>) -> Result<()> {
        self.lookahead.commit()?;
        self.own.send_replace(Some(claims.clone()));
        self.wait_for_earlier(|earlier| claims.iter().any(|own| earlier.blocks_read(&**own))).await;
        Ok(())
    }

    /// Narrows the item's claim to what it will really write.
    pub(super) fn narrow(&self, claims: VecDeque<Arc<dyn Claim>>) {
        self.own.send_replace(Some(claims));
    }

    /// Waits until the item's next write may be made.
    pub(super) async fn wait_to_write(&self) {
        let next = self.own.borrow().iter().flatten().next().cloned();
        self.wait_for_earlier(|earlier| next.as_ref().is_none_or(|own| earlier.blocks_write(&**own))).await;
    }

    /// Releases the claim of the write that has just been made, or has failed.
    pub(super) fn finish_write(&self) {
        self.own.send_modify(|left| drop(left.as_mut().and_then(VecDeque::pop_front)));
    }

    async fn wait_for_earlier(&self, blocks: impl Fn(&dyn Claim) -> bool) {
        for claims in &self.earlier {
            let _ = claims.clone().wait_for(|left| !left.iter().flatten().any(|claim| blocks(&**claim))).await;
        }
    }
}
