//! A Kubernetes client: logging in, discovery, reading, writing and waiting.
//!
//! Objects are plain JSON, so custom resources need no code. Only a [`Writer`] can change a cluster.

mod address;
mod catalogue;
mod claim;
mod compare;
mod connect;
mod contexts;
mod credential;
mod discovery;
mod download;
mod explain;
mod fault;
mod files;
mod health;
pub mod helm;
mod kubeconfig;
mod login;
mod merge;
mod occupants;
mod outage;
mod pending;
mod pod;
mod prefetch;
mod reader;
mod remote;
mod secret;
mod selector;
mod taint;
mod transport;
mod verdict;
mod wait;
mod write;
mod writer;

pub use address::{Address, Resource};
pub use claim::Claim;
pub use compare::{LAST_APPLIED, essence, owned_fields, reversal};
pub use contexts::{KubeContext, contexts};
pub use download::download;
pub use fault::{is_about_access, is_not_found, is_strict_validation};
pub use files::{File, Tree};
pub use health::{Condition, Goal};
pub use login::{Access, Environment, KubeconfigSource, Login};
pub use merge::{PatchType, three_way};
pub use occupants::{is_bound_claim, is_controller, managers};
pub use pod::{Container, Output};
pub use prefetch::Prefetch;
pub use reader::{Client, Reader, Warn};
pub use secret::{fold_string_data, mask_secret};
pub use selector::{Labels, Selection};
pub use taint::Retaint;
pub use verdict::ailment;
pub use wait::Patience;
pub use write::{Action, Validation, Write};
pub use writer::{Writer, Written};

pub type Json = serde_json::Value;

/// The text in a JSON value, or none at all.
pub fn text(json: &Json) -> &str {
    json.as_str().unwrap_or_default()
}

/// The items of a JSON list, or none at all.
pub fn items(json: &Json) -> &[Json] {
    json.as_array().map_or(&[], Vec::as_slice)
}
