//! What a run did or would do, as data: its transcript, a saved plan, the journal of its changes, and their rollback.

#[cfg(test)]
mod fixture_tests;
mod format;
mod plan;
mod reader;
mod recorder;
mod rollback;
mod seal;
mod store;
#[cfg(test)]
mod tests;
pub mod transcript;

pub use format::{Details, Header, Invocation};
pub use plan::{Difference, Planned, SavedPlan};
pub use reader::{Entry, Journal, State};
pub use recorder::Recorder;
pub use rollback::{Rollback, Verdict};
pub use store::Store;
