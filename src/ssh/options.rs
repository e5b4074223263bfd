//! What the inventory, the ssh arguments and `~/.ssh/config` say about one connection.

use std::path::PathBuf;
use std::time::Duration;

use super::arguments::{Arguments, is_among, is_off, unsupported_option};
use super::role::ServerRole;
use super::{Client, config_file, tokens};
use crate::controller::Controller;
use crate::value::{Error, Result};

pub(super) const USUAL_PORT: u16 = 22;
const PROXIES: &str = "ProxyCommand ProxyJump";
/// Without these, a connection could go another way or trust a key that it must not.
const REFUSED_IN_FILES: [&str; 4] = ["BindInterface", "CanonicalizeHostname", "ProxyUseFdpass", "RevokedHostKeys"];
const LEFT_OUT_OF_FILES: [&str; 7] = [
    "DynamicForward",
    "KnownHostsCommand",
    "LocalForward",
    "PKCS11Provider",
    "RemoteCommand",
    "RemoteForward",
    "SetEnv",
];

/// What the inventory says about reaching a server.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Settings {
    pub address: String,
    pub port: Option<u16>,
    pub user: Option<String>,
    pub password: Option<String>,
    /// Text in the server's question for the password, where that is not its first.
    pub password_prompt: Option<String>,
    pub private_key_file: Option<PathBuf>,
    /// The text of a key.
    pub private_key: Option<String>,
    pub passphrase: Option<String>,
    pub host_key_checking: bool,
    /// Words for OpenSSH's client.
    pub arguments: Vec<String>,
    /// For each step of connecting and logging in.
    pub timeout: Duration,
    /// Further attempts to reach a server that does not greet.
    pub retries: u32,
    /// Its command line is what is wanted, and its SSH server may be far from OpenSSH.
    pub is_device: bool,
    pub client: Client,
}

impl Settings {
    /// The arguments that decide which machine the address stands for: two sites may use the same private one.
    pub fn way(&self) -> Vec<String> {
        let Arguments { options, config_file } = Arguments::parse(&self.arguments).unwrap_or_default();
        let proxies = options.into_iter().filter(|(keyword, _)| is_among(PROXIES, keyword));
        proxies.map(|(_, proxy)| proxy).chain(config_file).collect()
    }
}

pub(super) enum Proxy<'a> {
    Command(&'a str),
    Jump(&'a str),
}

/// OpenSSH's options by keyword. As there, the first value of each is the one that counts.
pub(super) struct Options {
    /// The host as it was named, before `HostName`.
    pub alias: String,
    pub config_file: Option<String>,
    pub role: ServerRole,
    entries: Vec<(String, String)>,
}

impl Options {
    pub fn gather(settings: &Settings, role: ServerRole, controller: &Controller) -> Result<Self> {
        let Arguments { options: given, config_file } = Arguments::parse(&settings.arguments)?;
        let mut options = Self { alias: settings.address.clone(), config_file, role, entries: Vec::new() };
        settings.port.iter().for_each(|port| options.add("Port", &port.to_string()));
        settings.user.iter().for_each(|user| options.add("User", user));
        given.iter().for_each(|(keyword, value)| options.add(keyword, value));
        if !settings.host_key_checking {
            options.add("StrictHostKeyChecking", "no");
        }
        config_file::apply(&mut options, &settings.client, controller)?;
        let is_on = |keyword: &&str| options.all(keyword).next().is_some_and(|value| !is_off(value));
        if let Some(keyword) = REFUSED_IN_FILES.into_iter().find(is_on) {
            let hint = format!("to connect without it, {}", role.how_to_set(&format!("{keyword}=no")));
            return Err(unsupported_option(keyword).hint(hint));
        }
        for keyword in LEFT_OUT_OF_FILES.into_iter().filter(is_on) {
            controller.warn(format!("runbook leaves out `{keyword}` of the ssh configuration"), None);
        }
        Ok(options)
    }

    pub fn add(&mut self, keyword: &str, value: &str) {
        let keyword = match keyword.to_ascii_lowercase().as_str() {
            "challengeresponseauthentication" => "KbdInteractiveAuthentication",
            "pubkeyacceptedkeytypes" => "PubkeyAcceptedAlgorithms",
            _ => keyword,
        };
        self.entries.push((keyword.into(), value.into()));
    }

    fn all(&self, keyword: &str) -> impl Iterator<Item = &str> {
        let entries = self.entries.iter().filter(move |(known, _)| known.eq_ignore_ascii_case(keyword));
        entries.map(|(_, value)| value.as_str())
    }

    pub fn get(&self, keyword: &'static str) -> Option<&str> {
        self.all(keyword).next().map(unquoted)
    }

    pub fn is(&self, keyword: &'static str, value: &str) -> bool {
        self.get(keyword).is_some_and(|given| given.eq_ignore_ascii_case(value))
    }

    pub fn number<N: std::str::FromStr>(&self, keyword: &'static str) -> Result<Option<N>> {
        let fault = |value| Error::new(format!("the ssh option `{keyword}` must be a number, not `{value}`"));
        self.get(keyword).map(|value| value.parse().map_err(|_| fault(value))).transpose()
    }

    /// A time such as `90` or `1m30s`. Zero is none.
    pub fn time(&self, keyword: &'static str) -> Result<Option<Duration>> {
        let Some(value) = self.get(keyword).filter(|value| *value != "none") else { return Ok(None) };
        let seconds = |part: &str| {
            let units = [('s', 1), ('m', 60), ('h', 3600)];
            let split = units.into_iter().find_map(|(letter, unit)| Some((part.strip_suffix(letter)?, unit)));
            let (count, unit) = split.unwrap_or((part, 1));
            Some(u64::from(count.parse::<u32>().ok()?) * unit)
        };
        let total: Option<u64> = value.to_ascii_lowercase().split_inclusive(char::is_alphabetic).map(seconds).sum();
        let fault = || Error::new(format!("the ssh option `{keyword}` must be a time in seconds, not `{value}`"));
        Ok(Some(Duration::from_secs(total.ok_or_else(fault)?)).filter(|time| !time.is_zero()))
    }

    pub fn host(&self) -> String {
        let name = self.get("HostName").unwrap_or("%h");
        name.split("%%").map(|part| part.replace("%h", &self.alias)).collect::<Vec<_>>().join("%")
    }

    pub fn port(&self) -> Result<u16> {
        Ok(self.number("Port")?.unwrap_or(USUAL_PORT))
    }

    pub fn user<'a>(&'a self, controller: &'a Controller) -> Result<&'a str> {
        let user = self.get("User").or(tokens::local_user(controller));
        user.ok_or_else(|| {
            self.role.hint_at_variables(Error::new("there is no user to log in as"), "set `ansible_user`")
        })
    }

    /// The two kinds compete: whichever comes first counts.
    pub fn proxy(&self) -> Option<Proxy<'_>> {
        let (keyword, value) = self.entries.iter().find(|(keyword, _)| is_among(PROXIES, keyword))?;
        match unquoted(value) {
            value if value.eq_ignore_ascii_case("none") => None,
            value if keyword.eq_ignore_ascii_case("ProxyJump") => Some(Proxy::Jump(value)),
            value => Some(Proxy::Command(value)),
        }
    }

    /// The files of an option that may be repeated.
    pub fn each_file(&self, keyword: &str, controller: &Controller) -> Result<Vec<PathBuf>> {
        self.paths(self.all(keyword).map(unquoted), controller)
    }

    /// The files of an option that takes several.
    pub fn files(&self, keyword: &str, default: &str, controller: &Controller) -> Result<Vec<PathBuf>> {
        let names = shlex::split(self.all(keyword).next().unwrap_or(default)).unwrap_or_default();
        self.paths(names.iter().map(String::as_str), controller)
    }

    fn paths<'a>(&self, names: impl Iterator<Item = &'a str>, controller: &Controller) -> Result<Vec<PathBuf>> {
        names.filter(|name| *name != "none").map(|name| tokens::path(name, self, controller)).collect()
    }

    /// The socket of the ssh-agent.
    pub fn agent(&self, controller: &Controller) -> Result<Option<PathBuf>> {
        self.socket(self.get("IdentityAgent").unwrap_or("SSH_AUTH_SOCK"), controller)
    }

    pub fn forwarded_agent(&self, controller: &Controller) -> Result<Option<PathBuf>> {
        match self.get("ForwardAgent").filter(|value| !is_off(value)) {
            Some(value) if is_among("yes true", value) => self.agent(controller),
            Some(socket) => self.socket(socket, controller),
            None => Ok(None),
        }
    }

    fn socket(&self, name: &str, controller: &Controller) -> Result<Option<PathBuf>> {
        let variable = name.strip_prefix('$').filter(|name| !name.starts_with('{'));
        match variable.or(Some(name).filter(|name| *name == "SSH_AUTH_SOCK")) {
            Some(variable) => Ok(controller.env(variable).map(|path| controller.absolute(path))),
            None => Ok(self.paths([name].into_iter(), controller)?.pop()),
        }
    }
}

fn unquoted(value: &str) -> &str {
    value.strip_prefix('"').and_then(|it| it.strip_suffix('"')).filter(|it| !it.contains('"')).unwrap_or(value)
}

#[cfg(test)]
mod tests;
