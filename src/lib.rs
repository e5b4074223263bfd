//! Runs Ansible projects against Kubernetes clusters, network devices and Linux hosts.
//!
//! `docs/architecture.md` maps the modules and says what each must not know.

pub mod cli;
pub mod cluster;
pub mod contract;
pub mod controller;
pub mod device;
pub mod engine;
pub mod http;
pub mod inventory;
pub mod journal;
pub mod modules;
pub mod playbook;
pub mod python;
pub mod report;
pub mod shell;
pub mod ssh;
pub mod template;
pub mod terraform;
pub mod text;
pub mod value;
