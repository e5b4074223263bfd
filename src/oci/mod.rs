//! Reads tags, manifests and layers from OCI registries.

mod client;
mod credentials;
mod reference;
mod response;

pub(crate) use self::client::{RegistryClient, RegistryOptions};
pub(crate) use self::credentials::{RegistryCredentials, RegistryLogin, docker_config_file};
pub(crate) use self::reference::ImageReference;
pub(crate) use self::response::{describe_failure, send_with_retries};
