//! Whether a module can run over a connection, as far as the names in the host's variables tell.

use super::footprint::family_of;
use crate::contract::{ConnectionNames, ModuleEntry, Transport};
use crate::device::Platform;
use crate::map;
use crate::python::INSTALL_ANSIBLE_HINT;
use crate::template::Scope;
use crate::value::{Error, Result};

/// What a module needs of its host's connection.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum ConnectionUse {
    /// A shell on the host. On a network device, that is the controller's.
    Shell,
    /// A shell, unless the task runs on the controller.
    Cluster,
    /// The command line of a network device, or else a shell.
    Device,
}

impl ConnectionUse {
    /// `None` for a module that does not use the connection.
    pub(crate) fn of(entry: &ModuleEntry) -> Option<Self> {
        match (family_of(entry), entry.spec.short_name()) {
            (_, "gather_facts") => Some(Self::Device),
            (Some("Control"), _) => None,
            (Some("Kubernetes" | "Helm"), _) => Some(Self::Cluster),
            // `cli_parse` may be given its text.
            (Some("Network"), name) if name != "cli_parse" => Some(Self::Device),
            _ => Some(Self::Shell),
        }
    }

    /// Like [`Self::of`]. A module of Ansible's talks to the device if it is named after the platform.
    pub(crate) fn on_platform(self, module: &str, network_os: Option<&str>) -> Self {
        let prefix = module.split('_').next();
        if network_os.is_some_and(|name| name.rsplit('.').next() == prefix) { Self::Device } else { self }
    }
}

/// Whether the module sets variables that its task does not name.
pub(crate) fn loads_variables(entry: &ModuleEntry) -> bool {
    matches!(entry.spec.short_name(), "include_vars" | "load_vars" | "group_by")
}

/// Why a task may not run.
#[derive(Clone)]
pub(crate) enum Obstacle {
    Certain(Error),
    /// Something is missing on the controller, which an earlier task could install.
    Missing(Error),
    /// Nothing is wrong, but the task needs this plugin of Ansible's.
    NeedsPython(String),
}

pub(crate) fn find_obstacle(
    usage: ConnectionUse,
    names: &ConnectionNames,
    network_os: Option<&str>,
    scope: &Scope,
) -> Option<Obstacle> {
    check(usage, names, network_os, scope).unwrap_or_else(|error| Some(Obstacle::Certain(error)))
}

fn check(
    usage: ConnectionUse,
    names: &ConnectionNames,
    network_os: Option<&str>,
    scope: &Scope,
) -> Result<Option<Obstacle>> {
    names.transport.check_supported()?;
    match (usage, &names.transport) {
        (ConnectionUse::Cluster, Transport::Local) => return Ok(None),
        (ConnectionUse::Device, Transport::NetworkCli) => {
            Platform::named(network_os.ok_or_else(|| Error::new("`network_cli` needs `ansible_network_os`"))?)?;
        }
        _ => {}
    }
    let python = scope.python();
    let mut obstacle = None;
    for plugin in names.needed_plugins(scope.controller()) {
        if !python.is_installed() {
            return Err(Error::new(format!("{plugin} is not native to runbook")).hint(INSTALL_ANSIBLE_HINT));
        }
        let request = map! { "request" => "check_connection", "kind" => plugin.kind, "name" => &plugin.name };
        let missing = python.ask(request)?;
        obstacle = match missing.as_str() {
            Some(package) => {
                Some(Obstacle::Missing(Error::new(format!("{plugin} needs the Python package `{package}`"))))
            }
            None => obstacle.or(Some(Obstacle::NeedsPython(plugin.to_string()))),
        };
    }
    Ok(obstacle)
}
