//! The types for plays, blocks, tasks and roles, and the loader that builds them from YAML.

mod action;
mod catalog;
mod inherited;
mod keywords;
mod loader;
mod locate;
mod play;
mod role;
mod steps;
mod task;

pub use action::{ActionKind, Meta, TaskAction, TaskArguments};
pub use inherited::{InheritedContext, PlayHeader};
pub use loader::{LoadedInclude, PlaybookLoader, ScopeProvider};
pub use play::{Play, Playbook};
pub use role::Role;
pub use steps::{Block, PlayStep, tasks_in};
pub use task::{Task, TaskLoop};
