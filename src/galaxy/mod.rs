//! Installs and lists roles and collections, as `ansible-galaxy` does.
//!
//! Everything is fetched, unpacked and checked in a staging directory, and only then takes the place of what was there.

mod api;
pub(crate) mod collections;
mod git;
mod requirements;
pub(crate) mod roles;
mod servers;
mod staging;
mod transfer;
mod tree;
mod versions;

use futures::{StreamExt, stream};

pub(crate) use self::requirements::{CollectionRequirement, Requirements, RoleRequirement, is_collection_name};
pub(crate) use self::servers::{ServerFlags, ServerSections, Servers};
use crate::controller::{Controller, file_error};
use crate::value::{Error, ErrorKind, Result};

const CONCURRENT_REQUESTS: usize = 8;

/// What the installation of roles and that of collections share.
pub(crate) struct Installer<'a> {
    pub controller: &'a Controller,
    pub servers: Servers,
    /// Shows a line of progress. Playbooks search these lines in `changed_when`, so they have Ansible's key words.
    pub print: &'a (dyn Fn(&str) + Sync),
    pub reinstall: Reinstall,
    pub follows_dependencies: bool,
    pub ignores_errors: bool,
}

/// What is installed again although it is there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reinstall {
    Nothing,
    Requested,
    WithDependencies,
}

impl Installer<'_> {
    fn is_forced(&self, is_requested: bool) -> bool {
        self.reinstall == Reinstall::WithDependencies || (self.reinstall == Reinstall::Requested && is_requested)
    }

    /// Returns `None` after a warning if the user has asked to go on after errors.
    fn unless_ignored<T>(&self, name: &str, result: Result<T>) -> Result<Option<T>> {
        match result.map_err(|error| error.context(format!("`{name}` was NOT installed successfully"))) {
            Err(error) if self.ignores_errors && error.kind != ErrorKind::Unsupported => {
                self.controller.warn(&error.message, error.location.as_ref());
                Ok(None)
            }
            result => result.map(Some),
        }
    }
}

/// Runs a few of the futures at a time, and returns their results in order.
async fn concurrently<F: Future>(futures: Vec<F>) -> Vec<F::Output> {
    stream::iter(futures).buffered(CONCURRENT_REQUESTS).collect().await
}

fn unsupported(what: &str) -> Error {
    Error::of_kind(ErrorKind::Unsupported, format!("runbook does not support {what}"))
}
