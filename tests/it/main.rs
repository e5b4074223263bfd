//! The one test binary: each module runs the real program.

mod bad_input;
mod cluster;
mod cluster_login;
mod cluster_server;
mod commands;
mod device;
mod device_session;
mod docs;
mod files;
mod filters;
mod init;
mod journal;
mod output;
mod overlap;
mod preview;
mod python;
mod registry;
mod reports;
mod shards;
mod ssh_login;
mod ssh_server;
mod support;
mod templates;
mod validate;
mod vars;
mod vault;
