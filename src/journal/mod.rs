//! What a run did or would do, as data: the run report, a saved plan, the journal of changes, and their rollback.

mod encryption;
#[cfg(test)]
mod fixture_tests;
mod format;
mod plan;
mod reader;
mod recorder;
mod rollback;
pub mod run_report;
mod store;
#[cfg(test)]
mod tests;

pub use format::{EntryDetails, JournalHeader, RunInvocation};
pub use plan::{PlanDifference, PlannedChange, SavedPlan};
pub use reader::{EntryState, Journal, JournalEntry};
pub use recorder::JournalRecorder;
pub use rollback::{Rollback, UndoResult};
pub use store::JournalStore;
