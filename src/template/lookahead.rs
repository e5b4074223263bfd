//! Rendering ahead of time, which is given up if a template asks for something that earlier work may still change.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::value::{Error, Result};

tokio::task_local! {
    static CURRENT: Lookahead;
}

#[derive(Clone, Default)]
pub struct Lookahead(Arc<Mutex<Stage>>);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Open,
    Spoilt,
    Kept,
}

impl Lookahead {
    /// Watches what `work` renders.
    pub async fn watch<T>(&self, work: impl Future<Output = T>) -> T {
        CURRENT.scope(self.clone(), work).await
    }

    /// Spoils the one that watches the caller, if any does.
    pub fn spoil_current() -> Result<()> {
        CURRENT.try_with(Self::spoil).unwrap_or(Ok(()))
    }

    /// Fails unless it is too late for that. A template may swallow the error, so the stage is what counts.
    pub fn spoil(&self) -> Result<()> {
        self.settle(Stage::Spoilt)
    }

    /// From now on what was rendered stands. Fails if it is spoilt.
    pub fn keep(&self) -> Result<()> {
        self.settle(Stage::Kept)
    }

    pub fn is_spoilt(&self) -> bool {
        *self.0.lock() == Stage::Spoilt
    }

    fn settle(&self, wanted: Stage) -> Result<()> {
        let mut stage = self.0.lock();
        if *stage == Stage::Open {
            *stage = wanted;
        }
        if *stage == Stage::Kept { Ok(()) } else { Err(Error::new("the earlier items of the loop must end first")) }
    }
}
