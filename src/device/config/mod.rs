//! A device's configuration as a tree: which lines it has, which wanted lines it lacks, and how commands would change
//! it.
//!
//! If a platform's table cannot prove that a line is already in effect, the line is sent.

mod access_list;
mod additions;
mod arguments;
mod attribution;
mod banner;
mod cache;
mod comparison;
mod convergence;
mod diff;
mod display;
mod edit;
mod goal;
mod grammar;
mod ignored;
mod implied;
mod indexed_lines;
mod intent;
mod likeness;
mod losses;
mod mode;
mod order;
mod passwords;
mod patterns;
mod placement;
mod prerequisites;
mod read_back;
mod removals;
mod revision;
mod secret_words;
mod secrets;
mod section;
mod shown;
mod spans;
mod spelling;
mod statement;
mod subnets;
mod text;
mod tree;
mod vlan_database;
mod vlan_table;
mod vlans;

pub(crate) use access_list::without_log_notes;
pub use convergence::Convergence;
pub use diff::{DiffOptions, MatchMode};
pub use goal::Goal;
pub(crate) use grammar::Grammar;
pub(crate) use patterns::LinePattern;
pub(crate) use revision::ConfigRevision;
pub use revision::RevisionStatus;
pub use statement::Statement;
pub use text::StatementParser;
pub use tree::DeviceConfig;
pub(crate) use vlan_table::ListedVlan;
pub use vlans::VlanSet;

#[cfg(test)]
mod converge_tests;
#[cfg(test)]
mod convergence_tests;
#[cfg(test)]
mod scale_tests;
#[cfg(test)]
mod secret_tests;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod vendor_tests;
