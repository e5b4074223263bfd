//! Which connection, become and shell plugins are native, and which one makes a task run through Ansible's.

use std::fmt;

use super::{Become, ConnectionVariables, ContainerKind, Transport};
use crate::controller::Controller;
use crate::controller::config::DEFAULT_BECOME_METHOD;
use crate::text::names::strip_collection;
use crate::value::{Error, Result, is_secret_name};

/// A native plugin's short name, and the collections that have or had it.
type NativeName = (&'static str, &'static [&'static str]);

const NETCOMMON: &[&str] = &["ansible.netcommon"];
const TRANSPORTS: [(NativeName, Transport); 10] = [
    (("ssh", &[]), Transport::Ssh),
    (("local", &[]), Transport::Local),
    (("network_cli", NETCOMMON), Transport::NetworkCli),
    (("smart", &[]), Transport::Ssh),
    (("paramiko", &[]), Transport::Ssh),
    (("paramiko_ssh", &[]), Transport::Ssh),
    (("libssh", NETCOMMON), Transport::Ssh),
    (("docker", &["community.docker", "community.general"]), Transport::Container(ContainerKind::Docker)),
    (("podman", &["containers.podman"]), Transport::Container(ContainerKind::Podman)),
    (
        ("kubectl", &["kubernetes.core", "community.kubernetes", "community.general"]),
        Transport::Container(ContainerKind::Kubectl),
    ),
];
const BECOME_METHODS: [NativeName; 3] = [("sudo", &[]), ("su", &[]), ("enable", NETCOMMON)];

/// The login shells that can start `/bin/sh`, which is all that runbook asks of one.
const SHELL_TYPES: [&str; 3] = ["sh", "csh", "fish"];

/// The connections that Ansible keeps in a process of their own, which the Python worker does not have.
const PERSISTENT_CONNECTIONS: [&str; 4] = ["grpc", "httpapi", "netconf", "persistent"];

fn is_native(kind: &'static str, written: &str, (name, collections): NativeName, controller: &Controller) -> bool {
    match written.rsplit_once('.').unwrap_or(("ansible.legacy", written)) {
        (_, short) if short != name => false,
        ("ansible.legacy", _) => !controller.has_own_plugin(kind, name),
        (collection, _) => collection == "ansible.builtin" || collections.contains(&collection),
    }
}

pub(super) fn native_become_method(written: &str, controller: &Controller) -> Option<&'static str> {
    BECOME_METHODS.into_iter().find(|native| is_native("become", written, *native, controller)).map(|(name, _)| name)
}

impl Transport {
    pub(crate) fn named(written: &str, controller: &Controller) -> Self {
        let found = TRANSPORTS.into_iter().find(|(native, _)| is_native("connection", written, *native, controller));
        found.map_or_else(|| Self::Other(written.into()), |(_, transport)| transport)
    }

    /// A value of `ansible_connection` that selects this transport.
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Local => "local",
            Self::Ssh => "ssh",
            Self::NetworkCli => "network_cli",
            Self::Container(kind) => kind.plugin_name(),
            Self::Other(name) => name,
        }
    }

    /// Fails for a connection that neither runbook nor the Python worker can open.
    pub(crate) fn check_supported(&self) -> Result<()> {
        match self {
            Self::Other(name) if PERSISTENT_CONNECTIONS.contains(&strip_collection(name)) => {
                Err(Error::new(format!("runbook does not support the connection `{name}`"))
                    .hint("network devices are reached by `network_cli`"))
            }
            _ => Ok(()),
        }
    }
}

/// One of Ansible's plugins that a task's connection needs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AnsiblePlugin {
    /// `connection`, `become` or `shell`.
    pub kind: &'static str,
    pub name: String,
}

impl fmt::Display for AnsiblePlugin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the {} plugin `{}`", self.kind, self.name)
    }
}

/// The names that decide whether runbook can reach a host itself.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct ConnectionNames {
    pub transport: Transport,
    /// Set only if the task has `become`.
    pub become_method: Option<String>,
    pub shell_type: Option<String>,
}

impl ConnectionNames {
    /// The plugins that are not native.
    pub(crate) fn needed_plugins(&self, controller: &Controller) -> impl Iterator<Item = AnsiblePlugin> {
        let connection = if let Transport::Other(name) = &self.transport { Some(name) } else { None };
        let method = self.become_method.as_ref().filter(|name| native_become_method(name, controller).is_none());
        let shell = self.shell_type.as_ref().filter(|name| !SHELL_TYPES.contains(&strip_collection(name)));
        // A network device has no shell, and only one way to become another user.
        let plugins = [("connection", connection), ("become", method), ("shell", shell)].into_iter();
        let plugins = plugins.filter(|_| self.transport != Transport::NetworkCli);
        plugins.filter_map(|(kind, name)| Some(AnsiblePlugin { kind, name: name?.clone() }))
    }
}

impl ConnectionVariables<'_> {
    pub(super) fn needed_plugin(
        &self,
        transport: &Transport,
        escalation: Option<&Become>,
    ) -> Result<Option<AnsiblePlugin>> {
        let controller = self.0.controller();
        // The method has its short name by now, which a plugin of the project's may have too.
        let written = || self.text(&["ansible_become_method"], &self.0.keywords.become_method, DEFAULT_BECOME_METHOD);
        let names = ConnectionNames {
            transport: transport.clone(),
            become_method: escalation.map(|_| written().map(Option::unwrap_or_default)).transpose()?,
            shell_type: self.text_variable(&["ansible_shell_type"])?.filter(|name| !name.is_empty()),
        };
        if let Some(plugin) = names.needed_plugins(controller).next() {
            return Ok(Some(plugin));
        }
        let needs_openssh = *transport == Transport::Ssh && self.needs_openssh()?;
        Ok(needs_openssh.then(|| AnsiblePlugin { kind: "connection", name: "ssh".into() }))
    }

    /// The variables that are named after a connection plugin that is not native. Its credentials are left out, and
    /// become known secrets.
    pub(super) fn plugin_variables(&self, transport: &Transport) -> Result<Vec<(String, String)>> {
        let Transport::Other(plugin) = transport else { return Ok(Vec::new()) };
        let prefix = format!("ansible_{}_", strip_collection(plugin));
        let mut variables = Vec::new();
        for name in self.0.host_scope.variables().names().iter().filter(|name| name.starts_with(&prefix)) {
            match self.text_variable(&[name.as_str()])? {
                Some(secret) if is_secret_name(name) => self.0.controller().secrets.add(&secret),
                value => variables.extend(value.map(|value| (name.to_string(), value))),
            }
        }
        variables.sort();
        Ok(variables)
    }
}
