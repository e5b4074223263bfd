//! The SSH client: routing through jump hosts and proxies, checking host keys, logging in, opening channels, and
//! copying files.
//!
//! Every error of a connection is [`ErrorKind::Unreachable`](crate::value::ErrorKind::Unreachable).

mod agent;
mod algorithms;
mod arguments;
mod changed_key;
mod client;
mod config_file;
mod file_cache;
mod handler;
mod handshake;
mod host_key;
mod identity;
mod known_hosts;
mod login;
mod monitor;
mod options;
mod pattern;
mod role;
mod route;
mod session;
mod startup_limiter;
mod tokens;
mod transfer;
mod transport;

pub(crate) use changed_key::ChangedHostKey;
pub(crate) use client::SshClient;
pub(crate) use host_key::HostKey;
#[cfg(fuzzing)]
pub use known_hosts::check_host_key;
pub use known_hosts::host_field_matches;
pub(crate) use options::SshSettings;
pub(crate) use route::describe_route;
pub(crate) use session::{OutputChunk, SshSession};
pub(crate) use transfer::{FileTransfer, RemoteFile, TransferProtocol};
