//! The module families, and the code that chooses among them: the registry, the fallback to Ansible's own modules, and
//! the dispatch of undo records.

mod ansible_fallback;
mod asynchronous;
mod control;
mod execute;
mod fallback_pool;
mod fallback_request;
mod footprint;
mod gather_facts;
mod host;
mod k8s;
mod net;
mod reach;
mod registry;
#[cfg(test)]
pub(crate) mod stored_undo;
mod undo;

pub(crate) use ansible_fallback::entry as fallback_entry;
pub(crate) use execute::{EXECUTOR, execute};
pub(crate) use footprint::{
    Footprint, KnownOptions, Resource, cluster_identity, connection_identity, edits_host_state, is_credential,
    runs_command,
};
pub(crate) use k8s::{K8S_LOOKUP, ProjectIdentity, select_cluster};
pub(crate) use net::ConfirmTimer;
pub(crate) use reach::{ConnectionUse, Obstacle, find_obstacle, loads_variables};
pub(crate) use registry::{FAMILIES, Family, all, find};
#[cfg(test)]
pub(crate) use undo::UNDO_KINDS;
pub(crate) use undo::undo_kind;
