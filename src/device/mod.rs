//! Network devices: the command-line session with each, the platforms' tables, and the configuration tree.

mod command;
pub mod config;
mod connection;
mod conversation;
mod dialect;
mod guard;
mod platform;
mod regexp;
mod screen;
mod state;
mod transaction;

pub use command::{DeviceCommand, PromptAnswer};
pub use connection::DeviceAccess;
#[cfg(fuzzing)]
pub use conversation::Conversation;
pub use dialect::{CliDialect, OnFailure};
pub use guard::{OutputCheck, PushGuard};
pub use platform::Platform;
pub use state::{ConfigStore, Device, RevertTimer};
