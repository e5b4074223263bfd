//! Items of a loop that run at the same time, and what each must wait for.
//!
//! An item starts when the one before it has said what it will touch. So every earlier claim is known to it, and an item
//! that cannot run early is the only one that has to start again.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio::sync::watch;

use crate::cluster::{Claim, Prefetch};
use crate::data::Result;
use crate::template::Lookahead;

/// The turns of one loop on one host.
pub struct Turns {
    /// Of the items that may still write.
    unfinished: Vec<watch::Receiver<Progress>>,
    prefetch: Arc<Prefetch>,
}

/// One item's place among them.
pub struct Turn {
    /// Higher than that of every earlier item in the run.
    pub number: usize,
    earlier: Vec<watch::Receiver<Progress>>,
    own: watch::Sender<Progress>,
    lookahead: Lookahead,
    pub(super) prefetch: Arc<Prefetch>,
}

/// What an item may yet write, in order. There is none until it has said so.
type Progress = Option<VecDeque<Claim>>;

impl Turns {
    pub fn new(items: usize) -> Self {
        Self { unfinished: Vec::new(), prefetch: Arc::new(Prefetch::for_items(items)) }
    }

    pub fn take(&mut self, number: usize) -> Arc<Turn> {
        self.unfinished.retain(|progress| progress.borrow().as_ref().is_none_or(|left| !left.is_empty()));
        let (earlier, (own, progress)) = (self.unfinished.clone(), watch::channel(None));
        self.unfinished.push(progress);
        Arc::new(Turn { number, earlier, own, lookahead: Lookahead::default(), prefetch: self.prefetch.clone() })
    }
}

impl Turn {
    /// Runs the item. `None` if it has done nothing, and must be run again when the earlier ones have ended.
    pub async fn run<T>(&self, item: impl Future<Output = T>) -> Option<T> {
        let done = self.lookahead.watch(item).await;
        self.own.send_replace(Some(VecDeque::new()));
        (!self.lookahead.is_spoilt()).then_some(done)
    }

    /// Returns when the next item may start, or with false when none may.
    pub async fn lets_next_start(&self) -> bool {
        let _ = self.own.subscribe().wait_for(Option::is_some).await;
        !self.lookahead.is_spoilt()
    }

    /// For work that cannot overlap. Before a claim this fails, and the rest of the loop runs in order.
    pub(super) async fn alone(&self) -> Result<()> {
        self.lookahead.spoil()?;
        self.await_earlier(|_| true).await;
        Ok(())
    }

    /// Says all that the item may write, and returns when that can be read.
    pub(super) async fn claim(&self, claims: VecDeque<Claim>) -> Result<()> {
        self.lookahead.keep()?;
        self.own.send_replace(Some(claims.clone()));
        self.await_earlier(|earlier| claims.iter().any(|own| earlier.bears_on(own))).await;
        Ok(())
    }

    /// Says what of that it does write.
    pub(super) fn narrow(&self, claims: VecDeque<Claim>) {
        self.own.send_replace(Some(claims));
    }

    /// Returns when the first of those writes may be made.
    pub(super) async fn await_write(&self) {
        let next = self.own.borrow().iter().flatten().next().cloned();
        self.await_earlier(|earlier| next.as_ref().is_none_or(|own| earlier.precedes(own))).await;
    }

    /// It has been made, or has failed.
    pub(super) fn note_write(&self) {
        self.own.send_modify(|left| drop(left.as_mut().and_then(VecDeque::pop_front)));
    }

    async fn await_earlier(&self, is_in_the_way: impl Fn(&Claim) -> bool) {
        for progress in &self.earlier {
            let _ = progress.clone().wait_for(|left| !left.iter().flatten().any(&is_in_the_way)).await;
        }
    }
}
