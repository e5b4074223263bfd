//! Runs Ansible projects against Kubernetes clusters, network devices and Linux hosts.
//!
//! The library exists for the `runbook` binary, which calls [`run`]. `docs/architecture.md` maps its layers.

mod cli;
mod cluster;
mod contract;
mod controller;
mod device;
mod engine;
mod galaxy;
mod http;
#[doc(hidden)]
pub mod internal;
mod inventory;
mod journal;
mod modules;
mod oci;
mod playbook;
mod python;
mod report;
mod shell;
mod ssh;
mod state;
mod template;
mod terraform;
mod text;
mod value;

pub use cli::run;
