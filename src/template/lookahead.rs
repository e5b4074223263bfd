//! Renders a loop item before the earlier items have finished, and detects when that is unsafe because a template reads
//! something that those items may still change.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::value::{Error, Result};

tokio::task_local! {
    static CURRENT: Lookahead;
}

/// Tracks whether what was rendered early is valid. The first call of `invalidate` or `commit` decides that for good.
#[derive(Clone, Default)]
pub(crate) struct Lookahead(Arc<Mutex<LookaheadState>>);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum LookaheadState {
    #[default]
    Undecided,
    Invalidated,
    Committed,
}

impl Lookahead {
    /// Runs `work` with this lookahead as the current one, so that the templates that `work` renders can invalidate it.
    pub(crate) async fn track<T>(&self, work: impl Future<Output = T>) -> T {
        CURRENT.scope(self.clone(), work).await
    }

    /// Invalidates the lookahead that tracks the caller, if there is one.
    pub(crate) fn invalidate_current() -> Result<()> {
        CURRENT.try_with(Self::invalidate).unwrap_or(Ok(()))
    }

    /// Marks the early rendering as invalid and fails, unless it is already committed. A template may swallow the
    /// error, so callers must check [`Self::is_invalidated`].
    pub(crate) fn invalidate(&self) -> Result<()> {
        self.decide(LookaheadState::Invalidated)
    }

    /// Accepts the early rendering, so that it can no longer be invalidated. Fails if it is already invalid.
    pub(crate) fn commit(&self) -> Result<()> {
        self.decide(LookaheadState::Committed)
    }

    pub(crate) fn is_invalidated(&self) -> bool {
        *self.0.lock() == LookaheadState::Invalidated
    }

    fn decide(&self, wanted: LookaheadState) -> Result<()> {
        let mut state = self.0.lock();
        if *state == LookaheadState::Undecided {
            *state = wanted;
        }
        if *state == LookaheadState::Committed {
            Ok(())
        } else {
            Err(Error::new("the earlier items of the loop must end first"))
        }
    }
}
