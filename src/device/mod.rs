//! Network devices: the command-line session with each, the platforms' tables, and the configuration tree.

mod checkpoint;
mod command;
pub(crate) mod config;
mod connection;
mod conversation;
mod dialect;
mod guard;
mod platform;
mod regexp;
mod screen;
mod state;
mod steps;
mod transaction;

pub use command::{DeviceCommand, PromptAnswer};
pub(crate) use connection::DeviceAccess;
pub use conversation::Conversation;
pub(crate) use dialect::{CliDialect, OnFailure};
pub(crate) use guard::{GuardedPush, OutputCheck, PushGuard};
pub use platform::Platform;
pub(crate) use state::{ConfigStore, Device, RevertTimer};
