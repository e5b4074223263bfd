//! A Kubernetes client: authentication, API discovery, reading, writing and waiting.
//!
//! Objects are plain JSON, so custom resources need no code. Only a [`ClusterWriter`] can change a cluster.

mod access;
mod address;
mod apply;
mod claim;
mod compare;
mod conditions;
mod connect;
mod container_files;
mod contexts;
mod credentials;
mod denials;
mod dependents;
mod diagnostics;
mod discovery;
mod download;
mod errors;
mod field_ownership;
mod field_transfer;
mod health;
pub(crate) mod helm;
mod identity_provider;
mod job_logs;
mod kubeconfig;
mod kubeconfig_user;
mod lease;
mod managed_fields;
mod merge;
mod oidc;
mod outage;
mod pending;
mod pod;
mod ports;
mod prefetch;
mod reactions;
mod reader;
mod remote;
mod secret;
mod selector;
mod server_info;
mod stored_form;
mod taint;
mod transport;
mod wait;
mod warnings;
mod write;
mod writer;

pub(crate) use access::{ClusterAccess, ClusterOptions, Environment, KubeconfigSource};
pub(crate) use address::{ApiResource, ObjectAddress};
pub(crate) use claim::ObjectClaim;
pub(crate) use compare::{LAST_APPLIED, inverse_patch, normalize, owned_fields};
pub(crate) use conditions::{StatusCondition, WaitGoal};
pub(crate) use container_files::{ContainerFile, ContainerFiles, pack, unpack};
pub(crate) use contexts::{KubeContext, read_contexts};
pub(crate) use denials::mentions_denied_read;
pub(crate) use dependents::{field_managers, is_system_manager};
pub(crate) use download::download;
pub(crate) use errors::{
    is_access_error, is_forbidden, is_invalid, is_not_found, is_refusal_of, is_unauthorized_write,
    is_unknown_field_error,
};
use field_ownership::remove_dropped_fields;
pub(crate) use field_transfer::{CLIENT_SIDE_MANAGER, FieldTransfer, Takeover};
pub(crate) use health::{AwaitedObject, Expression, HealthRule, UnseenChange, Verdict, health_problem, runs_pods};
pub(crate) use lease::Lease;
pub(crate) use managed_fields::OwnershipChange;
pub(crate) use merge::{PatchType, three_way_patch};
pub(crate) use pod::{Container, ExecOutput};
pub(crate) use ports::OtherProtocol;
pub(crate) use prefetch::Prefetch;
pub(crate) use reader::{ClusterClient, ClusterReader, WarningHandler};
pub(crate) use secret::{fold_string_data, mask_secret, secret_values, with_secret_marks};
pub(crate) use selector::{LabelSelector, ObjectSelection};
pub(crate) use stored_form::is_filled_in_if_empty;
pub(crate) use taint::TaintChange;
pub(crate) use warnings::WarningLog;
pub(crate) use write::{FieldValidation, ObjectWrite, WriteAction};
pub(crate) use writer::{ClusterWriter, WriteResponse};

pub(crate) type Json = serde_json::Value;

/// The string in a JSON value, or `""` if the value is not a string.
pub(crate) fn text(json: &Json) -> &str {
    json.as_str().unwrap_or_default()
}

/// The items of a JSON array, or no items if the value is not an array.
pub(crate) fn items(json: &Json) -> &[Json] {
    json.as_array().map_or(&[], Vec::as_slice)
}
