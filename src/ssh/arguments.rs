//! The words of an `ssh` command line, as options.

use super::config_file::split_option;
use crate::value::{Error, Result};

const HONOURED: &str = "AddressFamily BatchMode BindAddress CertificateFile ChallengeResponseAuthentication Ciphers \
    ConnectionAttempts ConnectTimeout ForwardAgent GlobalKnownHostsFile HashKnownHosts HostKeyAlgorithms HostKeyAlias \
    HostName IdentitiesOnly IdentityAgent IdentityFile KbdInteractiveAuthentication KexAlgorithms MACs \
    PasswordAuthentication Port PreferredAuthentications ProxyCommand ProxyJump PubkeyAcceptedAlgorithms \
    PubkeyAcceptedKeyTypes PubkeyAuthentication ServerAliveCountMax ServerAliveInterval StrictHostKeyChecking Tag \
    TCPKeepAlive User UserKnownHostsFile";
/// These only tune OpenSSH's own machinery.
const MACHINERY: &str = "AddKeysToAgent CheckHostIP Compression ControlMaster ControlPath ControlPersist IPQoS LogLevel \
    NumberOfPasswordPrompts RequestTTY UpdateHostKeys UseKeychain VisualHostKey";

#[derive(Default)]
pub struct Arguments {
    pub options: Vec<(String, String)>,
    /// What `-F` names.
    pub config_file: Option<String>,
}

impl Arguments {
    pub fn parse(words: &[String]) -> Result<Self> {
        let mut this = Self::default();
        let mut words = words.iter();
        while let Some(word) = words.next() {
            let unsupported = || Error::new(format!("runbook does not support the ssh argument `{word}`"));
            let mut flags = word.strip_prefix('-').filter(|flags| !flags.is_empty()).ok_or_else(unsupported)?.chars();
            while let Some(flag) = flags.next() {
                let mut value = || match std::mem::replace(&mut flags, "".chars()).as_str() {
                    "" => {
                        let missing = || Error::new(format!("ssh's `-{flag}` needs a value"));
                        words.next().map(String::as_str).ok_or_else(missing)
                    }
                    attached => Ok(attached),
                };
                let (keyword, value) = match flag {
                    'o' => split_option(value()?),
                    'i' => ("IdentityFile", value()?),
                    'J' => ("ProxyJump", value()?),
                    'l' => ("User", value()?),
                    'p' => ("Port", value()?),
                    'c' => ("Ciphers", value()?),
                    'm' => ("MACs", value()?),
                    'b' => ("BindAddress", value()?),
                    'P' => ("Tag", value()?),
                    'A' => ("ForwardAgent", "yes"),
                    'a' => ("ForwardAgent", "no"),
                    '4' => ("AddressFamily", "inet"),
                    '6' => ("AddressFamily", "inet6"),
                    'F' => {
                        this.config_file = Some(value()?.to_owned());
                        continue;
                    }
                    'C' | 'T' | 'q' | 't' | 'v' | 'x' => continue,
                    _ => return Err(unsupported()),
                };
                if !is_off(value) && !is_among(HONOURED, keyword) && !is_among(MACHINERY, keyword) {
                    return Err(unsupported_option(keyword).suggest(keyword, HONOURED.split_whitespace()));
                }
                this.options.push((keyword.into(), value.into()));
            }
        }
        Ok(this)
    }
}

pub fn is_among(keywords: &str, keyword: &str) -> bool {
    keywords.split_whitespace().any(|known| known.eq_ignore_ascii_case(keyword))
}

/// Turning off what runbook never does asks for nothing.
pub fn is_off(value: &str) -> bool {
    is_among("no false none", value)
}

pub fn unsupported_option(keyword: &str) -> Error {
    Error::new(format!("runbook does not support the ssh option `{keyword}`"))
}
