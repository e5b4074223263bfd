//! Jinja as Ansible has it.

mod cache;
mod compile;
mod condition;
mod fault;
mod file;
mod filters;
mod foreign;
mod limits;
mod lookahead;
mod lookups;
mod plugin;
mod python;
mod registry;
mod runtime;
mod scope;
mod site;
mod templar;
mod tests;

pub use file::FileOptions;
pub use filters::kubernetes::content_hash;
pub use lookahead::Lookahead;
pub use plugin::{Call, Function, Lookup};
pub use registry::Kind as PluginKind;
pub use scope::{Hosts, Scope, Variable, Variables};
pub use templar::{Finding, Templar};
