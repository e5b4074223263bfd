//! Network devices: one CLI conversation with each, the platforms' tables, and the configuration tree.

mod command;
pub mod config;
mod conversation;
mod dialect;
mod guard;
mod link;
mod platform;
mod regexp;
mod screen;
mod state;
mod transaction;

pub use command::{Answer, Command};
#[cfg(fuzzing)]
pub use conversation::Conversation;
pub use dialect::{Dialect, OnFailure};
pub use guard::{Check, Guard};
pub use link::Access;
pub use platform::Platform;
pub use state::{Device, RevertTimer, Store};
