//! Runs scripts on a host through a long-lived POSIX shell, locally or over SSH.
//!
//! A [`HostConnection`] keeps a host's shell processes for the whole run. A [`Shell`] is one task's handle to them.

mod connection;
mod escalation;
mod expand;
pub mod files;
mod handle;
mod login_shell;
mod pipes;
mod process;
mod read;
mod reply;
mod script;
mod socket;
#[cfg(test)]
mod tests;

pub use connection::{HostConnection, ShellOptions};
pub use escalation::{BecomeMethod, Escalation};
pub use handle::Shell;
pub use process::{ScriptInput, ScriptOutput};
pub use script::Script;
pub use socket::HostSocket;
