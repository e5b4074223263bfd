//! How a host is reached: its variables, else the task's keywords, else the settings.

mod over_ssh;

use std::path::PathBuf;
use std::time::Duration;

use super::Context;
use super::spec::short;
use crate::controller::config::{self, Setting};
use crate::value::{Error, Map, Result, Value};
use crate::{map, ssh};

/// The keywords of a task that bear on its connection, rendered.
#[derive(Clone, Debug, Default)]
pub struct ConnectionKeywords {
    pub connection: Option<Value>,
    pub remote_user: Option<Value>,
    pub port: Option<Value>,
    pub escalate: Option<Value>,
    pub become_method: Option<Value>,
    pub become_user: Option<Value>,
    pub become_exe: Option<Value>,
    pub become_flags: Option<Value>,
}

/// Passwords that were typed in or read from a file, for hosts whose variables give none.
#[derive(Clone, Default)]
pub struct Passwords {
    pub login: Option<String>,
    pub escalation: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Transport {
    Local,
    Ssh,
    NetworkCli,
    /// A connection plugin that runbook does not have.
    Other(String),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Connection {
    pub transport: Transport,
    pub address: String,
    pub port: Option<u16>,
    pub user: Option<String>,
    pub password: Option<String>,
    pub private_key_file: Option<PathBuf>,
    pub host_key_checking: bool,
    /// What only SSH has. It lacks what the fields above say.
    ssh: ssh::SshSettings,
    pub connect_timeout: Duration,
    /// How long a device may stay silent.
    pub command_timeout: Duration,
    pub network_os: Option<String>,
    pub escalation: Option<Become>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Become {
    /// Its short name: `sudo`, `su`, `enable`.
    pub method: String,
    pub user: String,
    pub password: Option<String>,
    pub exe: Option<String>,
    pub flags: Option<String>,
}

impl Transport {
    pub fn of(context: &Context) -> Result<Self> {
        let name = ConnectionVariables(context).plugin()?;
        Ok(match short(&name) {
            "local" => Self::Local,
            "ssh" | "smart" | "paramiko" | "paramiko_ssh" | "libssh" => Self::Ssh,
            "network_cli" => Self::NetworkCli,
            _ => Self::Other(name),
        })
    }
}

impl Connection {
    pub fn ssh(&self) -> ssh::SshSettings {
        ssh::SshSettings {
            address: self.address.clone(),
            port: self.port,
            user: self.user.clone(),
            password: self.password.clone(),
            private_key_file: self.private_key_file.clone(),
            host_key_checking: self.host_key_checking,
            timeout: self.connect_timeout,
            ..self.ssh.clone()
        }
    }

    /// The variables that lead to the same connection, but for its passwords and keys.
    pub(super) fn as_variables(&self) -> Map {
        let plugin = match &self.transport {
            Transport::Local => "local",
            Transport::Ssh => "ssh",
            Transport::NetworkCli => "network_cli",
            Transport::Other(name) => name,
        };
        let escalation = self.escalation.as_ref();
        map! {
            "ansible_connection" => plugin,
            "ansible_ssh_host" => &self.address,
            "ansible_ssh_port" => self.port.map(u32::from),
            "ansible_ssh_user" => self.user.as_ref(),
            "ansible_ssh_private_key_file" => self.private_key_file.as_deref(),
            "ansible_ssh_host_key_checking" => self.host_key_checking,
            "ansible_ssh_args" => shlex::try_join(self.ssh.arguments.iter().map(String::as_str)).ok(),
            "ansible_ssh_common_args" => "",
            "ansible_ssh_extra_args" => "",
            "ansible_network_os" => self.network_os.as_ref(),
            "ansible_become" => escalation.is_some(),
            "ansible_become_method" => escalation.map(|it| &it.method),
            "ansible_become_user" => escalation.map(|it| &it.user),
            "ansible_become_exe" => escalation.and_then(|it| it.exe.as_ref()),
            "ansible_become_flags" => escalation.and_then(|it| it.flags.as_ref()),
        }
    }

    pub(super) fn resolve(context: &Context) -> Result<Self> {
        let (sources, keywords) = (ConnectionVariables(context), &context.keywords);
        let transport = Transport::of(context)?;
        let connect_timeout = if transport == Transport::NetworkCli {
            sources.seconds(&["ansible_connect_timeout"], config::PERSISTENT_CONNECT_TIMEOUT)?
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
        let checking_names = &checking_names[if sources.is_for_library(&transport)? { 0 } else { 2 }..];
        let host_key_checking = sources.flag(checking_names, &None, config::HOST_KEY_CHECKING)?;
        let password_names = ["ansible_ssh_password", "ansible_ssh_pass", "ansible_password"];
        let port = |value: &Value| value.to_integer()?.try_into().ok();
        Ok(Self {
            ssh: sources.over_ssh(&transport, host_key_checking)?,
            transport,
            address: sources.variable(&["ansible_ssh_host", "ansible_host"])?.unwrap_or(context.host.to_string()),
            port: sources.typed(
                &["ansible_ssh_port", "ansible_port"],
                &keywords.port,
                config::DEFAULT_REMOTE_PORT,
                "a port number",
                port,
            )?,
            user: sources.text(
                &["ansible_ssh_user", "ansible_user"],
                &keywords.remote_user,
                config::DEFAULT_REMOTE_USER,
            )?,
            password: sources.password(&password_names, &context.run.passwords.login)?,
            private_key_file: sources
                .text(&key_names, &None, config::DEFAULT_PRIVATE_KEY_FILE)?
                .map(|path| context.controller().absolute(path)),
            host_key_checking,
            connect_timeout,
            command_timeout: sources.seconds(&["ansible_command_timeout"], config::PERSISTENT_COMMAND_TIMEOUT)?,
            network_os: sources.variable(&["ansible_network_os"])?,
            escalation: sources.escalation()?,
        })
    }
}

/// Reads a connection option from the host's variables, or else the task's keywords, or else the settings.
pub struct ConnectionVariables<'a>(pub &'a Context);

impl ConnectionVariables<'_> {
    /// The first of these variables that the host has, with its name.
    pub fn first<'n>(&self, names: &[&'n str]) -> Result<Option<(&'n str, Value)>> {
        for name in names {
            if let Some(value) = self.0.host_scope.variable(name)?.filter(|value| !value.is_null()) {
                return Ok(Some((name, value)));
            }
        }
        Ok(None)
    }

    fn plugin(&self) -> Result<String> {
        let name = self.text(&["ansible_connection"], &self.0.keywords.connection, config::DEFAULT_TRANSPORT)?;
        Ok(name.unwrap_or_default())
    }

    fn variable(&self, names: &[&str]) -> Result<Option<String>> {
        Ok(self.first(names)?.map(|(_, value)| value.to_string()))
    }

    fn typed<T>(
        &self,
        names: &[&str],
        keyword: &Option<Value>,
        setting: &Setting,
        wanted: &str,
        convert: impl Fn(&Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let fallback = || keyword.as_ref().unwrap_or(self.0.controller().config.value(setting)).clone();
        let (name, value) = self.first(names)?.unwrap_or_else(|| (names[names.len() - 1], fallback()));
        if value.is_null() {
            return Ok(None);
        }
        let fault = || Error::new(format!("`{name}` must be {wanted}, not `{value}`")).at(value.location());
        convert(&value).map(Some).ok_or_else(fault)
    }

    fn text(&self, names: &[&str], keyword: &Option<Value>, setting: &Setting) -> Result<Option<String>> {
        Ok(self
            .typed(names, keyword, setting, "text", |value| Some(value.to_string()))?
            .filter(|text| !text.is_empty()))
    }

    fn flag(&self, names: &[&str], keyword: &Option<Value>, setting: &Setting) -> Result<bool> {
        Ok(self.typed(names, keyword, setting, "true or false", Value::to_boolean)?.unwrap_or_default())
    }

    /// A flag that only a variable gives.
    pub fn switch(&self, name: &str) -> Result<Option<bool>> {
        let Some((_, value)) = self.first(&[name])? else { return Ok(None) };
        let fault = || Error::new(format!("`{name}` must be true or false, not `{value}`")).at(value.location());
        value.to_boolean().map(Some).ok_or_else(fault)
    }

    pub fn seconds(&self, names: &[&str], setting: &Setting) -> Result<Duration> {
        let duration = |value: &Value| Duration::try_from_secs_f64(value.to_number()?).ok();
        Ok(self.typed(names, &None, setting, "a number of seconds", duration)?.unwrap_or_default())
    }

    fn password(&self, names: &[&str], typed_in: &Option<String>) -> Result<Option<String>> {
        let password = self.variable(names)?.or_else(|| typed_in.clone());
        Ok(password.inspect(|password| self.0.controller().secrets.add(password)))
    }

    fn escalation(&self) -> Result<Option<Become>> {
        let keywords = &self.0.keywords;
        if !self.flag(&["ansible_become"], &keywords.escalate, config::DEFAULT_BECOME)? {
            return Ok(None);
        }
        let method = self.text(&["ansible_become_method"], &keywords.become_method, config::DEFAULT_BECOME_METHOD)?;
        let user = self.text(&["ansible_become_user"], &keywords.become_user, config::DEFAULT_BECOME_USER)?;
        let password_names =
            ["ansible_become_pass", "ansible_become_password", "ansible_sudo_pass", "ansible_enable_pass"];
        Ok(Some(Become {
            method: short(&method.unwrap_or_default()).to_owned(),
            user: user.unwrap_or_else(|| "root".into()),
            password: self.password(&password_names, &self.0.run.passwords.escalation)?,
            exe: self.text(&["ansible_become_exe"], &keywords.become_exe, config::DEFAULT_BECOME_EXE)?,
            flags: self.text(&["ansible_become_flags"], &keywords.become_flags, config::DEFAULT_BECOME_FLAGS)?,
        }))
    }
}
