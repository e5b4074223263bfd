//! Orders the items of a loop that run concurrently.
//!
//! An item starts once the item before it has claimed what it will touch. Each item therefore knows every earlier
//! claim, and an item that turns out to be unable to run early is the only one that has to start again.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;

use tokio::sync::watch;

use crate::template::Lookahead;
use crate::value::Result;

/// Something that a loop item will read and may write. The target decides which claims conflict.
pub trait LoopClaim: Any + Send + Sync {
    /// Whether this claim's write must finish before a later item may even read the subject of `later`.
    fn blocks_read(&self, later: &dyn LoopClaim) -> bool;

    /// Whether this claim's write must finish before a later item may write the subject of `later`.
    fn blocks_write(&self, later: &dyn LoopClaim) -> bool;
}

/// Hands out a [`LoopTurn`] to each item of one loop on one host.
#[derive(Default)]
pub(crate) struct LoopTurns {
    /// The claims of the items that may still write.
    unfinished: Vec<watch::Receiver<RemainingClaims>>,
}

/// One item's position among the items that run concurrently.
pub struct LoopTurn {
    /// A number that is higher than that of every earlier item in the run.
    pub number: usize,
    /// The claims of the earlier items that were unfinished when this item started.
    earlier: Vec<watch::Receiver<RemainingClaims>>,
    /// Publishes this item's claims to the later items.
    own: watch::Sender<RemainingClaims>,
    /// Detects that the item has asked for something that an earlier item may still change.
    lookahead: Lookahead,
}

/// What an item may still write, in order. It is `None` until the item has made its claim.
type RemainingClaims = Option<VecDeque<Arc<dyn LoopClaim>>>;

impl LoopTurns {
    pub(crate) fn next_turn(&mut self, number: usize) -> Arc<LoopTurn> {
        self.unfinished.retain(|claims| claims.borrow().as_ref().is_none_or(|remaining| !remaining.is_empty()));
        let earlier = self.unfinished.clone();
        let (own, claims) = watch::channel(None);
        self.unfinished.push(claims);
        Arc::new(LoopTurn { number, earlier, own, lookahead: Lookahead::default() })
    }
}

impl LoopTurn {
    /// Runs the item. Returns `None` if the item did nothing and must run again after the earlier ones have ended.
    pub async fn run<T>(&self, item: impl Future<Output = T>) -> Option<T> {
        let output = self.lookahead.track(item).await;
        self.own.send_replace(Some(VecDeque::new()));
        (!self.lookahead.is_invalidated()).then_some(output)
    }

    /// Waits until the next item may start. Returns false if no further item may start early.
    pub async fn wait_until_next_may_start(&self) -> bool {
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
    pub async fn claim(&self, claims: VecDeque<Arc<dyn LoopClaim>>) -> Result<()> {
        self.lookahead.commit()?;
        self.own.send_replace(Some(claims.clone()));
        self.wait_for_earlier(|earlier| claims.iter().any(|own| earlier.blocks_read(&**own))).await;
        Ok(())
    }

    /// Narrows the item's claim to what it will really write.
    pub(super) fn narrow_claim(&self, claims: VecDeque<Arc<dyn LoopClaim>>) {
        self.own.send_replace(Some(claims));
    }

    /// Waits until the item's next write may be made.
    pub(super) async fn wait_to_write(&self) {
        let next = self.own.borrow().iter().flatten().next().cloned();
        self.wait_for_earlier(|earlier| next.as_ref().is_none_or(|own| earlier.blocks_write(&**own))).await;
    }

    /// Releases the claim of the write that has just been made, or has failed.
    pub(super) fn finish_write(&self) {
        self.own.send_modify(|remaining| drop(remaining.as_mut().and_then(VecDeque::pop_front)));
    }

    async fn wait_for_earlier(&self, blocks: impl Fn(&dyn LoopClaim) -> bool) {
        for claims in &self.earlier {
            let _ =
                claims.clone().wait_for(|remaining| !remaining.iter().flatten().any(|claim| blocks(&**claim))).await;
        }
    }
}
