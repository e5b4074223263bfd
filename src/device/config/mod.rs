//! A device's configuration as a tree: which lines it has, which wanted lines it lacks, and how commands would change
//! it.
//!
//! If a platform's table cannot prove that a line is already in effect, the line is sent.

mod access_list;
mod arguments;
mod banner;
mod cache;
mod conflicts;
mod converge;
mod diff;
mod grammar;
mod implied;
mod indexed_lines;
mod intent;
mod mode;
mod ownership;
mod passwords;
mod revision;
mod secret_words;
mod section;
mod statement;
mod tree;
mod undo;
mod vlans;

pub(crate) use access_list::without_log_notes;
pub(crate) use cache::TextCache;
pub use diff::{DiffOptions, MatchMode};
pub(crate) use grammar::Grammar;
pub(crate) use revision::ConfigRevision;
pub use revision::RevisionStatus;
pub use statement::{Statement, StatementParser};
pub use tree::DeviceConfig;
pub use vlans::VlanSet;

#[cfg(test)]
mod converge_tests;
#[cfg(test)]
mod scale_tests;
#[cfg(test)]
mod secret_tests;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod vendor_tests;
