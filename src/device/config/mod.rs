//! A device's configuration as a tree: what it holds, what it lacks, and what commands would make of it.
//!
//! Where a platform's table cannot prove that a line holds, the line is sent.

mod access_list;
mod arguments;
mod banner;
mod converge;
mod credentials;
mod diff;
mod draft;
mod grammar;
mod implied;
mod intent;
mod memo;
mod mode;
mod obstacles;
mod outline;
mod ownership;
mod reversal;
mod section;
mod tree;
mod undo;
mod vlans;

pub use diff::{Comparison, Matching};
pub use grammar::Grammar;
pub(crate) use memo::Memo;
pub use outline::{Outline, Statement};
pub use reversal::{Revision, Standing};
pub use tree::Config;
pub use vlans::Vlans;

#[cfg(test)]
mod converge_tests;
#[cfg(test)]
mod scale_tests;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod vendor_tests;
