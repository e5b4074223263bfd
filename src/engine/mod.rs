//! Runs plays: which task comes next on which host, with which variables. It tells what happens through events.

mod arguments;
mod attempt;
mod batch;
mod event;
mod explain;
mod foresight;
mod handlers;
mod hosts;
mod include;
mod job;
mod loop_control;
mod magic;
mod masking;
mod meta;
mod play;
mod prompt;
mod record;
mod repeat;
mod revisit;
mod run;
mod selection;
mod shard;
#[cfg(test)]
mod tests;
mod title;
mod validate;
mod variables;
mod walk;

pub use event::{Event, Reporter, Stats, Status, TaskResult, Title};
pub use explain::{Definition, Explanation, Spot, View};
pub use foresight::Foresight;
pub use revisit::Origin;
pub use run::{Engine, Options, Verdict};
pub use selection::is_selected;
pub use shard::Shard;
