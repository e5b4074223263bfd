//! How to connect to a host. Each option comes from the host's variables, or else from the task's keywords, or else
//! from the controller's settings.

mod container;
mod escalation;
mod plugins;
mod ssh_settings;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value as Json, json};

pub(crate) use self::container::{Container, ContainerKind};
pub(crate) use self::escalation::Become;
pub(crate) use self::plugins::{AnsiblePlugin, ConnectionNames};
use super::Context;
use crate::controller::Controller;
use crate::controller::config::{self, Setting};
use crate::value::{Error, Map, Result, Value};
use crate::{map, ssh};

/// The rendered task keywords that affect the connection.
#[derive(Clone, Debug, Default)]
pub struct ConnectionKeywords {
    pub connection: Option<Value>,
    pub remote_user: Option<Value>,
    pub port: Option<Value>,
    /// The `become` keyword, whose name is reserved in Rust.
    pub should_become: Option<Value>,
    pub become_method: Option<Value>,
    pub become_user: Option<Value>,
    pub become_exe: Option<Value>,
    pub become_flags: Option<Value>,
    /// Whether the task has `delegate_to`, even if that names its own host.
    pub is_delegated: bool,
}

/// Passwords that were prompted for or read from a file. They apply to hosts whose variables give none.
#[derive(Clone, Default)]
pub struct Passwords {
    pub connection_password: Option<String>,
    pub become_password: Option<String>,
}

/// The kind of connection that `ansible_connection` selects.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Transport {
    Local,
    Ssh,
    NetworkCli,
    Container(ContainerKind),
    /// A connection plugin that runbook does not have.
    Other(String),
}

/// The resolved connection options of one task on one host.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Connection {
    pub transport: Transport,
    pub address: String,
    pub port: Option<u16>,
    pub user: Option<String>,
    pub password: Option<String>,
    pub private_key_file: Option<PathBuf>,
    pub host_key_checking: bool,
    /// The settings that only SSH has. They leave out the fields above, which [`Self::ssh_settings`] adds.
    ssh_only_settings: ssh::SshSettings,
    pub connect_timeout: Duration,
    /// How long a network device may stay silent before a command fails.
    pub command_timeout: Duration,
    pub network_os: Option<String>,
    pub escalation: Option<Become>,
    /// Set if the transport is a container.
    pub container: Option<Container>,
    /// The plugin for whose sake the task must run through Ansible's own connection, if there is one.
    pub needed_plugin: Option<AnsiblePlugin>,
    /// The variables of a connection plugin that is not native, apart from its credentials.
    plugin_variables: Vec<(String, String)>,
}

impl Transport {
    pub fn of(context: &Context) -> Result<Self> {
        Ok(Self::named(&ConnectionVariables(context).plugin_name()?, context.controller()))
    }
}

impl Context {
    /// The shell that runs a `shell` task which names none.
    pub fn shell_executable(&self) -> Result<String> {
        let chosen =
            ConnectionVariables(self).text(&["ansible_shell_executable"], &None, config::DEFAULT_EXECUTABLE)?;
        Ok(chosen.unwrap_or_else(|| config::DEFAULT_EXECUTABLE.default.into()))
    }

    /// The task's connection plugin, as the user has named it.
    pub fn connection_name(&self) -> Result<String> {
        ConnectionVariables(self).plugin_name()
    }
}

impl Connection {
    pub fn ssh_settings(&self) -> ssh::SshSettings {
        ssh::SshSettings {
            address: self.address.clone(),
            port: self.port,
            user: self.user.clone(),
            password: self.password.clone(),
            private_key_file: self.private_key_file.clone(),
            host_key_checking: self.host_key_checking,
            timeout: self.connect_timeout,
            ..self.ssh_only_settings.clone()
        }
    }

    /// What a saved plan binds about the connection: where it leads once the SSH configuration is applied, and as whom
    /// the task runs there. Every controller counts as the same, because a plan is applied on another runner.
    pub fn identity(&self, controller: &Arc<Controller>) -> Result<Json> {
        let route = match &self.transport {
            Transport::Local => json!("local"),
            Transport::Container(_) => {
                json!(self.container.as_ref().map(|container| container.identity(controller)).transpose()?)
            }
            Transport::Other(name) => json!([name, self.address, self.port, self.user, self.plugin_variables]),
            Transport::Ssh | Transport::NetworkCli => json!(ssh::describe_route(&self.ssh_settings(), controller)?),
        };
        let escalation = self.escalation.as_ref().map(|escalation| {
            json!({"method": escalation.method, "user": escalation.user, "exe": escalation.exe, "flags": escalation.flags})
        });
        Ok(json!({"route": route, "become": escalation, "network_os": self.network_os}))
    }

    /// The host variables that select this connection again. They leave out passwords and the contents of keys.
    pub(super) fn as_variables(&self) -> Map {
        let escalation = self.escalation.as_ref();
        let mut variables = map! {
            "ansible_connection" => self.transport.name(),
            "ansible_ssh_host" => &self.address,
            "ansible_ssh_port" => self.port.map(u32::from),
            "ansible_ssh_user" => self.user.as_ref(),
            "ansible_ssh_private_key_file" => self.private_key_file.as_deref(),
            "ansible_ssh_host_key_checking" => self.host_key_checking,
            "ansible_ssh_args" => shlex::try_join(self.ssh_only_settings.arguments.iter().map(String::as_str)).ok(),
            "ansible_ssh_common_args" => "",
            "ansible_ssh_extra_args" => "",
            "ansible_network_os" => self.network_os.as_ref(),
            "ansible_become" => escalation.is_some(),
            "ansible_become_method" => escalation.map(|escalation| &escalation.method),
            "ansible_become_user" => escalation.map(|escalation| &escalation.user),
            "ansible_become_exe" => escalation.and_then(|escalation| escalation.exe.as_ref()),
            "ansible_become_flags" => escalation.and_then(|escalation| escalation.flags.as_ref()),
        };
        variables.extend(self.container.iter().flat_map(Container::as_variables));
        variables
    }

    pub(super) fn resolve(context: &Context) -> Result<Self> {
        let sources = ConnectionVariables(context);
        let keywords = &context.keywords;
        let transport = Transport::of(context)?;
        let connect_timeout = if transport == Transport::NetworkCli {
            sources.seconds(&["ansible_connect_timeout"], config::PERSISTENT_CONNECT_TIMEOUT)?
        } else if transport == Transport::Container(ContainerKind::Docker) {
            let setting = sources.specific_or(config::DOCKER_TIMEOUT, config::DEFAULT_TIMEOUT);
            sources.seconds(&["ansible_docker_timeout", "ansible_timeout"], setting)?
        } else {
            sources.seconds(&["ansible_ssh_timeout", "ansible_timeout"], config::DEFAULT_TIMEOUT)?
        };
        let key_names = ["ansible_ssh_private_key_file", "ansible_private_key_file"];
        let checking_names = [
            "ansible_libssh_host_key_checking",
            "ansible_paramiko_host_key_checking",
            "ansible_ssh_host_key_checking",
            "ansible_host_key_checking",
        ];
        // The first two names apply only to libssh and paramiko.
        let uses_library = sources.uses_ssh_library(&transport)?;
        let checking_names = &checking_names[if uses_library { 0 } else { 2 }..];
        let setting = |of_library, shared| if uses_library { sources.specific_or(of_library, shared) } else { shared };
        let checking_setting = setting(config::LIBRARY_HOST_KEY_CHECKING, config::HOST_KEY_CHECKING);
        let host_key_checking = sources.flag(checking_names, &None, checking_setting)?;
        let password_names = ["ansible_ssh_password", "ansible_ssh_pass", "ansible_password"];
        let port = |value: &Value| value.to_integer()?.try_into().ok();
        let address = sources.text_variable(&["ansible_ssh_host", "ansible_host"])?.unwrap_or(context.host.to_string());
        let user_setting = setting(config::LIBRARY_REMOTE_USER, config::DEFAULT_REMOTE_USER);
        let user = sources.text(&["ansible_ssh_user", "ansible_user"], &keywords.remote_user, user_setting)?;
        let escalation = sources.escalation()?;
        Ok(Self {
            container: match transport {
                Transport::Container(kind) => Some(sources.container(kind, &address, user.as_deref())?),
                _ => None,
            },
            needed_plugin: sources.needed_plugin(&transport, escalation.as_ref())?,
            plugin_variables: sources.plugin_variables(&transport)?,
            ssh_only_settings: sources.ssh_settings(&transport, host_key_checking)?,
            transport,
            address,
            port: sources.converted_option(
                &["ansible_ssh_port", "ansible_port"],
                &keywords.port,
                setting(config::LIBRARY_REMOTE_PORT, config::DEFAULT_REMOTE_PORT),
                "a port number",
                port,
            )?,
            user,
            password: sources.password(&password_names, &context.run.passwords.connection_password)?,
            private_key_file: sources
                .text(&key_names, &None, setting(config::LIBRARY_PRIVATE_KEY_FILE, config::DEFAULT_PRIVATE_KEY_FILE))?
                .map(|path| context.controller().absolute(path)),
            host_key_checking,
            connect_timeout,
            command_timeout: sources.seconds(&["ansible_command_timeout"], config::PERSISTENT_COMMAND_TIMEOUT)?,
            network_os: sources.text_variable(&["ansible_network_os"])?,
            escalation,
        })
    }
}

/// Reads a connection option from the host's variables, or else the task's keywords, or else the settings.
pub(crate) struct ConnectionVariables<'a>(pub &'a Context);

impl ConnectionVariables<'_> {
    /// The name and value of the first of these variables that the host sets to something other than null.
    pub(crate) fn first_defined<'n>(&self, names: &[&'n str]) -> Result<Option<(&'n str, Value)>> {
        for name in names {
            if let Some(value) = self.0.host_scope.variable(name)?.filter(|value| !value.is_null()) {
                return Ok(Some((name, value)));
            }
        }
        Ok(None)
    }

    fn plugin_name(&self) -> Result<String> {
        let name = self.text(&["ansible_connection"], &self.0.keywords.connection, config::DEFAULT_TRANSPORT)?;
        Ok(name.unwrap_or_default())
    }

    /// A plugin's own setting if it is set, and otherwise the one that all plugins share.
    fn specific_or<'s>(&self, specific: &'s Setting, shared: &'s Setting) -> &'s Setting {
        if self.0.controller().config.value(specific).is_null() { shared } else { specific }
    }

    fn text_variable(&self, names: &[&str]) -> Result<Option<String>> {
        Ok(self.first_defined(names)?.map(|(_, value)| value.to_string()))
    }

    /// Looks an option up in the variables `names`, then in `keyword`, then in `setting`, and converts it. `expected`
    /// describes the type for the error message.
    fn converted_option<T>(
        &self,
        names: &[&str],
        keyword: &Option<Value>,
        setting: &Setting,
        expected: &str,
        convert: impl Fn(&Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let fallback = || keyword.as_ref().unwrap_or(self.0.controller().config.value(setting)).clone();
        let (name, value) = self.first_defined(names)?.unwrap_or_else(|| (names[names.len() - 1], fallback()));
        if value.is_null() {
            return Ok(None);
        }
        let invalid = || Error::new(format!("`{name}` must be {expected}, not `{value}`")).at(value.location());
        convert(&value).map(Some).ok_or_else(invalid)
    }

    fn text(&self, names: &[&str], keyword: &Option<Value>, setting: &Setting) -> Result<Option<String>> {
        Ok(self
            .converted_option(names, keyword, setting, "text", |value| Some(value.to_string()))?
            .filter(|text| !text.is_empty()))
    }

    fn flag(&self, names: &[&str], keyword: &Option<Value>, setting: &Setting) -> Result<bool> {
        Ok(self.converted_option(names, keyword, setting, "true or false", Value::to_boolean)?.unwrap_or_default())
    }

    /// A boolean that only a variable can set: it has no keyword and no setting.
    pub(crate) fn flag_variable(&self, name: &str) -> Result<Option<bool>> {
        let Some((_, value)) = self.first_defined(&[name])? else { return Ok(None) };
        let invalid = || Error::new(format!("`{name}` must be true or false, not `{value}`")).at(value.location());
        value.to_boolean().map(Some).ok_or_else(invalid)
    }

    pub(crate) fn seconds(&self, names: &[&str], setting: &Setting) -> Result<Duration> {
        let duration = |value: &Value| Duration::try_from_secs_f64(value.to_number()?).ok();
        Ok(self.converted_option(names, &None, setting, "a number of seconds", duration)?.unwrap_or_default())
    }

    /// The password from the host's variables, or else `fallback`. The password is registered as a secret.
    fn password(&self, names: &[&str], fallback: &Option<String>) -> Result<Option<String>> {
        let password = self.text_variable(names)?.or_else(|| fallback.clone());
        Ok(password.inspect(|password| self.0.controller().secrets.add(password)))
    }
}
