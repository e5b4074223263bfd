//! What tasks do: the contract that every module keeps, and the modules themselves.

mod args;
mod change;
mod change_text;
mod changer;
mod connection;
mod context;
mod contract;
mod outcome;
mod oversight;
mod registry;
mod spec;
mod standing;
mod steps;
#[cfg(test)]
pub(crate) mod stored_undo;
mod turn;
mod way_back;

mod control;
mod fleet;
mod foreign;
mod gather_facts;
mod helm;
mod host;
mod k8s;
mod net;

pub use args::Args;
pub use change::{Applied, Change, Diff, Effect, Subject};
pub use connection::{Become, Connection, ConnectionKeywords, Passwords, Transport};
pub use context::{Context, Job, Pool, Shared, Terminal};
pub use contract::{Module, Plan, Query, Target};
pub use foreign::entry as foreign;
pub use k8s::K8S_LOOKUP;
pub use outcome::{Directive, Outcome, Printed, Reach};
pub use oversight::{Approval, Halt, Ledger, Oversight, Ticket};
pub use registry::{Entry, all, find};
pub(crate) use registry::{FAMILIES, Family};
pub use spec::{FileUse, FreeForm, Kind, Param, Rule, Spec, short};
pub use standing::{Health, Standing};
pub use turn::{Turn, Turns};

pub use crate::shell::files::Preview;
pub use way_back::{Fate, Route, TargetKind, Undoing, WayBack};
