//! Connecting to an SSH server: the way there, its host key, the login, and channels.
//!
//! Every error from here is [`ErrorKind::Unreachable`](crate::value::ErrorKind::Unreachable).

mod agent;
mod algorithms;
mod arguments;
mod client;
mod config_file;
mod crowd;
mod gate;
mod greeting;
mod identity;
mod known_hosts;
mod login;
mod options;
mod parsed;
mod pattern;
mod role;
mod route;
mod session;
mod tokens;
mod watch;
mod wire;

pub use client::Client;
#[cfg(fuzzing)]
pub use known_hosts::check_against as check_host_key;
pub use known_hosts::names as names_host;
pub use options::Settings;
pub use session::{Printed, Session};
