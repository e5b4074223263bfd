//! The options of one SSH connection, merged from the inventory, the ssh arguments and `~/.ssh/config`.

use std::path::PathBuf;
use std::time::Duration;

use super::arguments::{SshArguments, contains_word, is_off, unsupported_option};
use super::role::ServerRole;
use super::{SshClient, config_file, tokens};
use crate::controller::Controller;
use crate::value::{Error, Result};

pub(super) const DEFAULT_PORT: u16 = 22;
const PROXY_OPTIONS: &str = "ProxyCommand ProxyJump";
/// Unsupported options that stop the connection, because ignoring them could take another route or trust a wrong key.
const REFUSED_IN_FILES: [&str; 4] = ["BindInterface", "CanonicalizeHostname", "ProxyUseFdpass", "RevokedHostKeys"];
/// Unsupported options that are ignored with a warning.
const IGNORED_IN_FILES: [&str; 7] = [
    "DynamicForward",
    "KnownHostsCommand",
    "LocalForward",
    "PKCS11Provider",
    "RemoteCommand",
    "RemoteForward",
    "SetEnv",
];

/// The inventory's settings for connecting to a server.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct SshSettings {
    pub address: String,
    pub port: Option<u16>,
    pub user: Option<String>,
    pub password: Option<String>,
    /// Text that identifies the server's prompt for the password. Without it, the first prompt without echo gets the
    /// password.
    pub password_prompt: Option<String>,
    pub private_key_file: Option<PathBuf>,
    /// The text of a private key.
    pub private_key: Option<String>,
    pub passphrase: Option<String>,
    pub host_key_checking: bool,
    /// Extra arguments, as they would be given to OpenSSH's `ssh`.
    pub arguments: Vec<String>,
    /// The timeout for each step of connecting and logging in.
    pub timeout: Duration,
    /// How many times to retry when the handshake fails.
    pub retries: u32,
    /// Whether the server is a network device. runbook uses its command line, and its SSH server may differ widely from
    /// OpenSSH.
    pub is_device: bool,
    pub client: SshClient,
}

impl SshSettings {
    /// The proxies and the configuration file that the arguments name. Together with the address they identify the
    /// machine, because two sites may use the same private address.
    pub fn route_arguments(&self) -> Vec<String> {
        let SshArguments { options, config_file } = SshArguments::parse(&self.arguments).unwrap_or_default();
        let proxies = options.into_iter().filter(|(keyword, _)| contains_word(PROXY_OPTIONS, keyword));
        proxies.map(|(_, proxy)| proxy).chain(config_file).collect()
    }
}

pub(super) enum Proxy<'a> {
    Command(&'a str),
    Jump(&'a str),
}

/// OpenSSH's options by keyword. As in OpenSSH, the first value that is given for a keyword wins.
pub(super) struct SshOptions {
    /// The host's name as it was given, before `HostName` is applied.
    pub alias: String,
    pub config_file: Option<String>,
    pub role: ServerRole,
    entries: Vec<(String, String)>,
}

impl SshOptions {
    pub(super) fn resolve(settings: &SshSettings, role: ServerRole, controller: &Controller) -> Result<Self> {
        let SshArguments { options: given, config_file } = SshArguments::parse(&settings.arguments)?;
        let mut options = Self { alias: settings.address.clone(), config_file, role, entries: Vec::new() };
        if let Some(port) = settings.port {
            options.add("Port", &port.to_string());
        }
        if let Some(user) = &settings.user {
            options.add("User", user);
        }
        for (keyword, value) in &given {
            options.add(keyword, value);
        }
        if !settings.host_key_checking {
            options.add("StrictHostKeyChecking", "no");
        }
        config_file::apply(&mut options, &settings.client, controller)?;
        let is_on = |keyword: &&str| options.values(keyword).next().is_some_and(|value| !is_off(value));
        if let Some(keyword) = REFUSED_IN_FILES.into_iter().find(is_on) {
            let hint = format!("to connect without it, {}", role.how_to_set(&format!("{keyword}=no")));
            return Err(unsupported_option(keyword).hint(hint));
        }
        for keyword in IGNORED_IN_FILES.into_iter().filter(is_on) {
            controller.warn(format!("runbook ignores `{keyword}` in the ssh configuration"), None);
        }
        Ok(options)
    }

    pub(super) fn add(&mut self, keyword: &str, value: &str) {
        let keyword = match keyword.to_ascii_lowercase().as_str() {
            "challengeresponseauthentication" => "KbdInteractiveAuthentication",
            "pubkeyacceptedkeytypes" => "PubkeyAcceptedAlgorithms",
            _ => keyword,
        };
        self.entries.push((keyword.into(), value.into()));
    }

    fn values(&self, keyword: &str) -> impl Iterator<Item = &str> {
        let entries = self.entries.iter().filter(move |(known, _)| known.eq_ignore_ascii_case(keyword));
        entries.map(|(_, value)| value.as_str())
    }

    pub(super) fn get(&self, keyword: &'static str) -> Option<&str> {
        self.values(keyword).next().map(unquoted)
    }

    pub(super) fn has_value(&self, keyword: &'static str, value: &str) -> bool {
        self.get(keyword).is_some_and(|given| given.eq_ignore_ascii_case(value))
    }

    pub(super) fn number<N: std::str::FromStr>(&self, keyword: &'static str) -> Result<Option<N>> {
        let invalid = |value| Error::new(format!("the ssh option `{keyword}` must be a number, not `{value}`"));
        self.get(keyword).map(|value| value.parse().map_err(|_| invalid(value))).transpose()
    }

    /// Parses a duration such as `90` or `1m30s`. Zero and `none` give `None`.
    pub(super) fn duration(&self, keyword: &'static str) -> Result<Option<Duration>> {
        let Some(value) = self.get(keyword).filter(|value| *value != "none") else { return Ok(None) };
        let seconds = |part: &str| {
            let units = [('s', 1), ('m', 60), ('h', 3600)];
            let split = units.into_iter().find_map(|(letter, unit)| Some((part.strip_suffix(letter)?, unit)));
            let (count, unit) = split.unwrap_or((part, 1));
            Some(u64::from(count.parse::<u32>().ok()?) * unit)
        };
        let total: Option<u64> = value.to_ascii_lowercase().split_inclusive(char::is_alphabetic).map(seconds).sum();
        let invalid = || Error::new(format!("the ssh option `{keyword}` must be a time in seconds, not `{value}`"));
        Ok(Some(Duration::from_secs(total.ok_or_else(invalid)?)).filter(|time| !time.is_zero()))
    }

    pub(super) fn host(&self) -> String {
        let name = self.get("HostName").unwrap_or("%h");
        name.split("%%").map(|part| part.replace("%h", &self.alias)).collect::<Vec<_>>().join("%")
    }

    pub(super) fn port(&self) -> Result<u16> {
        Ok(self.number("Port")?.unwrap_or(DEFAULT_PORT))
    }

    pub(super) fn user<'a>(&'a self, controller: &'a Controller) -> Result<&'a str> {
        let user = self.get("User").or(tokens::local_user(controller));
        user.ok_or_else(|| {
            self.role.add_inventory_hint(Error::new("there is no user to log in as"), "set `ansible_user`")
        })
    }

    /// The proxy, from whichever of `ProxyCommand` and `ProxyJump` was given first.
    pub(super) fn proxy(&self) -> Option<Proxy<'_>> {
        let (keyword, value) = self.entries.iter().find(|(keyword, _)| contains_word(PROXY_OPTIONS, keyword))?;
        match unquoted(value) {
            value if value.eq_ignore_ascii_case("none") => None,
            value if keyword.eq_ignore_ascii_case("ProxyJump") => Some(Proxy::Jump(value)),
            value => Some(Proxy::Command(value)),
        }
    }

    /// The paths from an option that may be repeated, such as `IdentityFile`.
    pub(super) fn repeated_paths(&self, keyword: &str, controller: &Controller) -> Result<Vec<PathBuf>> {
        self.expand_paths(self.values(keyword).map(unquoted), controller)
    }

    /// The paths from an option whose value is a list, such as `UserKnownHostsFile`.
    pub(super) fn path_list(&self, keyword: &str, default: &str, controller: &Controller) -> Result<Vec<PathBuf>> {
        let names = shlex::split(self.values(keyword).next().unwrap_or(default)).unwrap_or_default();
        self.expand_paths(names.iter().map(String::as_str), controller)
    }

    fn expand_paths<'a>(&self, names: impl Iterator<Item = &'a str>, controller: &Controller) -> Result<Vec<PathBuf>> {
        names.filter(|name| *name != "none").map(|name| tokens::expand_path(name, self, controller)).collect()
    }

    pub(super) fn agent_socket(&self, controller: &Controller) -> Result<Option<PathBuf>> {
        self.resolve_socket(self.get("IdentityAgent").unwrap_or("SSH_AUTH_SOCK"), controller)
    }

    pub(super) fn forwarded_agent(&self, controller: &Controller) -> Result<Option<PathBuf>> {
        match self.get("ForwardAgent").filter(|value| !is_off(value)) {
            Some(value) if contains_word("yes true", value) => self.agent_socket(controller),
            Some(socket) => self.resolve_socket(socket, controller),
            None => Ok(None),
        }
    }

    fn resolve_socket(&self, name: &str, controller: &Controller) -> Result<Option<PathBuf>> {
        let variable = name.strip_prefix('$').filter(|name| !name.starts_with('{'));
        match variable.or(Some(name).filter(|name| *name == "SSH_AUTH_SOCK")) {
            Some(variable) => Ok(controller.env(variable).map(|path| controller.absolute(path))),
            None => Ok(self.expand_paths([name].into_iter(), controller)?.pop()),
        }
    }
}

fn unquoted(value: &str) -> &str {
    value
        .strip_prefix('"')
        .and_then(|inner| inner.strip_suffix('"'))
        .filter(|inner| !inner.contains('"'))
        .unwrap_or(value)
}

#[cfg(test)]
mod tests;
