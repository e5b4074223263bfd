//! A Kubernetes client: authentication, API discovery, reading, writing and waiting.
//!
//! Objects are plain JSON, so custom resources need no code. Only a [`ClusterWriter`] can change a cluster.

mod access;
mod address;
mod claim;
mod compare;
mod conditions;
mod connect;
mod container_files;
mod contexts;
mod credentials;
mod dependents;
mod diagnostics;
mod discovery;
mod download;
mod errors;
mod health;
pub mod helm;
mod kubeconfig;
mod merge;
mod outage;
mod pending;
mod pod;
mod prefetch;
mod reader;
mod remote;
mod secret;
mod selector;
mod server_info;
mod taint;
mod transport;
mod wait;
mod write;
mod writer;

pub use access::{ClusterAccess, ClusterOptions, Environment, KubeconfigSource};
pub use address::{ApiResource, ObjectAddress};
pub use claim::ObjectClaim;
pub use compare::{LAST_APPLIED, inverse_patch, normalize, owned_fields};
pub use conditions::{StatusCondition, WaitGoal};
pub use container_files::{ContainerFile, ContainerFiles};
pub use contexts::{KubeContext, read_contexts};
pub use dependents::{field_managers, is_bound_pvc, is_system_manager};
pub use download::download;
pub use errors::{is_access_error, is_not_found, is_unknown_field_error};
pub use health::health_problem;
pub use merge::{PatchType, three_way_patch};
pub use pod::{Container, ExecOutput};
pub use prefetch::Prefetch;
pub use reader::{ClusterClient, ClusterReader, WarningHandler};
pub use secret::{fold_string_data, mask_secret};
pub use selector::{LabelSelector, ObjectSelection};
pub use taint::TaintChange;
pub use wait::Deadline;
pub use write::{FieldValidation, ObjectWrite, WriteAction};
pub use writer::{ClusterWriter, WriteResponse};

pub type Json = serde_json::Value;

/// The string in a JSON value, or `""` if the value is not a string.
pub fn text(json: &Json) -> &str {
    json.as_str().unwrap_or_default()
}

/// The items of a JSON array, or no items if the value is not an array.
pub fn items(json: &Json) -> &[Json] {
    json.as_array().map_or(&[], Vec::as_slice)
}
