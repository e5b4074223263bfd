//! Parses the arguments of an `ssh` command line into options.

use super::config_file::split_option;
use crate::value::{Error, Result};

const SUPPORTED_OPTIONS: &str = "AddressFamily BatchMode BindAddress CertificateFile ChallengeResponseAuthentication Ciphers \
    ConnectionAttempts ConnectTimeout ForwardAgent GlobalKnownHostsFile HashKnownHosts HostKeyAlgorithms HostKeyAlias \
    HostName IdentitiesOnly IdentityAgent IdentityFile KbdInteractiveAuthentication KexAlgorithms MACs \
    PasswordAuthentication Port PreferredAuthentications ProxyCommand ProxyJump PubkeyAcceptedAlgorithms \
    PubkeyAcceptedKeyTypes PubkeyAuthentication ServerAliveCountMax ServerAliveInterval StrictHostKeyChecking Tag \
    TCPKeepAlive User UserKnownHostsFile";
/// These options are accepted and ignored, because they only tune the internals of OpenSSH's own client.
const IGNORED_OPTIONS: &str = "AddKeysToAgent CheckHostIP Compression ControlMaster ControlPath ControlPersist IPQoS LogLevel \
    NumberOfPasswordPrompts RequestTTY UpdateHostKeys UseKeychain VisualHostKey";

#[derive(Default)]
pub(super) struct SshArguments {
    pub options: Vec<(String, String)>,
    /// The file that `-F` names.
    pub config_file: Option<String>,
}

impl SshArguments {
    pub(super) fn parse(words: &[String]) -> Result<Self> {
        let mut parsed = Self::default();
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
                        parsed.config_file = Some(value()?.to_owned());
                        continue;
                    }
                    'C' | 'T' | 'q' | 't' | 'v' | 'x' => continue,
                    _ => return Err(unsupported()),
                };
                if !is_off(value)
                    && !contains_word(SUPPORTED_OPTIONS, keyword)
                    && !contains_word(IGNORED_OPTIONS, keyword)
                {
                    return Err(unsupported_option(keyword).suggest(keyword, SUPPORTED_OPTIONS.split_whitespace()));
                }
                parsed.options.push((keyword.into(), value.into()));
            }
        }
        Ok(parsed)
    }
}

/// Whether the space-separated list `keywords` contains `keyword`, ignoring case.
pub(super) fn contains_word(keywords: &str, keyword: &str) -> bool {
    keywords.split_whitespace().any(|known| known.eq_ignore_ascii_case(keyword))
}

/// Whether a value turns its option off. Turning off an unsupported feature is accepted, because it changes nothing.
pub(super) fn is_off(value: &str) -> bool {
    contains_word("no false none", value)
}

pub(super) fn unsupported_option(keyword: &str) -> Error {
    Error::new(format!("runbook does not support the ssh option `{keyword}`"))
}
