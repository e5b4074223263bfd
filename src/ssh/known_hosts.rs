//! Checks a server's host key against the `known_hosts` files.

mod file;

use std::io::Write;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use russh::keys::{Algorithm, Certificate, HashAlg, PublicKey, parse_public_key_base64};

pub(crate) use self::file::KnownHostsFile;
pub use self::file::host_field_matches;
use self::file::{KeyMarker, KnownHostsLine, hash_host_name};
use super::changed_key::ChangedHostKey;
use super::options::DEFAULT_PORT;
use super::pattern;
use super::role::ServerRole;
use super::route::Hop;
use crate::controller::Controller;
use crate::value::{Error, Result};

/// Held while a new key is added to a file, because hosts that share an address connect at the same time.
static APPEND_LOCK: parking_lot::Mutex<()> = parking_lot::Mutex::new(());

/// The values of `StrictHostKeyChecking`. runbook never prompts for a host key, so `ask` means `Strict`.
#[derive(Clone, Copy, Debug, PartialEq)]
enum HostKeyPolicy {
    Strict,
    AcceptNew,
    AcceptAny,
}

/// A key that `known_hosts` has for the server, and the line that it came from.
#[derive(Clone)]
struct KnownKey {
    marker: KeyMarker,
    key: PublicKey,
    file: PathBuf,
    line: usize,
    /// Whether the line names the host without its port. Such a line can confirm a key, but a mismatch with it does not
    /// count as a changed key.
    lacks_port: bool,
}

/// The keys that the `known_hosts` files have for one server, and the policy for checking against them.
#[derive(Clone)]
pub(super) struct KnownHostKeys {
    host: String,
    port: u16,
    policy: HostKeyPolicy,
    role: ServerRole,
    /// The user's own `known_hosts` file, to which a new key is added.
    file: PathBuf,
    hashes_names: bool,
    records: Vec<KnownKey>,
}

impl KnownHostKeys {
    pub(super) fn read(Hop { settings, options, host, port, .. }: &Hop, controller: &Controller) -> Result<Self> {
        let policy = match options.get("StrictHostKeyChecking").unwrap_or("yes").to_ascii_lowercase().as_str() {
            "yes" | "true" | "ask" => HostKeyPolicy::Strict,
            "accept-new" => HostKeyPolicy::AcceptNew,
            "no" | "false" | "off" => HostKeyPolicy::AcceptAny,
            other => {
                return Err(Error::new(format!(
                    "`StrictHostKeyChecking` must be `yes`, `accept-new` or `no`, not `{other}`"
                )));
            }
        };
        let (host, port) = options.get("HostKeyAlias").map_or((host.as_str(), *port), |alias| (alias, DEFAULT_PORT));
        let user_files =
            options.path_list("UserKnownHostsFile", "~/.ssh/known_hosts ~/.ssh/known_hosts2", controller)?;
        let global_files = "/etc/ssh/ssh_known_hosts /etc/ssh/ssh_known_hosts2";
        let global_files = options.path_list("GlobalKnownHostsFile", global_files, controller)?;
        let file = user_files.first().cloned().unwrap_or_else(|| "/dev/null".into());
        let hashes_names = options.has_value("HashKnownHosts", "yes");
        let mut known = Self {
            host: host.to_ascii_lowercase(),
            port,
            policy,
            role: options.role,
            file,
            hashes_names,
            records: Vec::new(),
        };
        for file in user_files.iter().chain(&global_files).filter(|file| file.exists()) {
            known.add(file, &*settings.client.0.known_hosts.get(file, controller, KnownHostsFile::parse)?);
        }
        Ok(known)
    }

    fn entry_name(&self) -> String {
        if self.port == DEFAULT_PORT { self.host.clone() } else { format!("[{}]:{}", self.host, self.port) }
    }

    fn add(&mut self, file: &Path, parsed: &KnownHostsFile) {
        let name = self.entry_name();
        let portless = (self.host != name).then(|| parsed.lines_for(&self.host)).into_iter().flatten();
        let lines = parsed.lines_for(&name).map(|line| (line, false)).chain(portless.map(|line| (line, true)));
        let record = |(line, lacks_port): (&KnownHostsLine, bool)| {
            let key = parse_public_key_base64(&line.key).ok()?;
            Some(KnownKey { marker: line.marker, key, file: file.to_owned(), line: line.number, lacks_port })
        };
        self.records.extend(lines.unique_by(|(line, _)| line.number).filter_map(record));
    }

    fn with_marker(&self, marker: KeyMarker) -> impl Iterator<Item = &KnownKey> {
        self.records.iter().filter(move |record| record.marker == marker)
    }

    pub(super) fn key_types(&self) -> Vec<Algorithm> {
        self.with_marker(KeyMarker::Plain).map(|record| record.key.algorithm()).collect()
    }

    pub(super) fn has_authority(&self) -> bool {
        self.with_marker(KeyMarker::Authority).next().is_some()
    }

    /// Checks a host certificate. If the certificate is not valid, the key inside it is checked as a plain host key.
    pub(super) fn check_certificate(&self, certificate: &Certificate) -> Result<Option<ChangedHostKey>> {
        let key = PublicKey::from(certificate.public_key().clone());
        self.ensure_not_revoked(&key, "its host key")?;
        self.ensure_not_revoked(&certificate.signature_key().clone().into(), "the authority of its host certificate")?;
        let Some(problem) = self.certificate_problem(certificate) else { return Ok(None) };
        self.check(&key).map_err(|error| error.context(format!("its host certificate {problem}")))
    }

    /// Says why the certificate is not valid for this host. Returns `None` if it is valid.
    fn certificate_problem(&self, certificate: &Certificate) -> Option<String> {
        let authorities = self.with_marker(KeyMarker::Authority).map(|record| record.key.fingerprint(HashAlg::Sha256));
        let principals = certificate.valid_principals();
        if certificate.validate_at(certificate.valid_after(), &authorities.collect::<Vec<_>>()).is_err() {
            Some("is not signed by a `@cert-authority` for this host".into())
        } else if !(certificate.valid_after()..certificate.valid_before()).contains(&seconds_since_1970()) {
            Some("has expired, or is not valid yet".into())
        } else if !principals.is_empty() && !principals.iter().any(|name| pattern::matches(name, &self.host)) {
            Some(format!("is for `{}`, not `{}`", principals.join(",").escape_debug(), self.host))
        } else if !certificate.cert_type().is_host() || !certificate.critical_options().is_empty() {
            Some("is not a plain host certificate".into())
        } else {
            None
        }
    }

    fn ensure_not_revoked(&self, key: &PublicKey, what: &str) -> Result<()> {
        let record = self.with_marker(KeyMarker::Revoked).find(|record| record.key.key_data() == key.key_data());
        let Some(KnownKey { file, line, .. }) = record else { return Ok(()) };
        Err(Error::new(format!("{what} ({}) is revoked in `{}:{line}`", describe(key), file.display()))
            .hint("give the host a new key"))
    }

    /// Fails unless the policy accepts the key. A key that is accepted although it has changed is returned.
    pub(super) fn check(&self, key: &PublicKey) -> Result<Option<ChangedHostKey>> {
        self.ensure_not_revoked(key, "its host key")?;
        let description = describe(key);
        let for_this_port = self.with_marker(KeyMarker::Plain).find(|record| !record.lacks_port);
        let confirms_key = |record: &KnownKey| {
            record.key.key_data() == key.key_data() && (!record.lacks_port || for_this_port.is_none())
        };
        if self.with_marker(KeyMarker::Plain).any(confirms_key) {
            return Ok(None);
        }
        if let Some(KnownKey { file, line, .. }) = for_this_port {
            let file = file.display().to_string();
            let changed = ChangedHostKey {
                difference: format!("{description} is not the key in `{file}:{line}`"),
                removal: shell_join(&["ssh-keygen", "-f", &file, "-R", &self.entry_name()]),
            };
            return if self.policy == HostKeyPolicy::AcceptAny { Ok(Some(changed)) } else { Err(changed.rejection()) };
        }
        match self.policy {
            HostKeyPolicy::AcceptAny => return Ok(None),
            HostKeyPolicy::AcceptNew => return self.accept_new(key).map(|()| None),
            HostKeyPolicy::Strict => {}
        }
        let scan = shell_join(&["ssh-keyscan", "-p", &self.port.to_string(), &self.host]);
        let file = shell_join(&[&self.file.to_string_lossy()]);
        Err(Error::new(format!("its host key is unknown: {description}"))
            .hint(format!("if that is the right key, add it with `{scan} >> {file}`"))
            .hint(format!(
                "to trust each host's first key, {}",
                self.role.how_to_set("StrictHostKeyChecking=accept-new")
            )))
    }

    /// Adds the key of an unknown host. The file is read again first, because another connection may have just added a
    /// key.
    fn accept_new(&self, key: &PublicKey) -> Result<()> {
        let _guard = APPEND_LOCK.lock();
        let text = std::fs::read(&self.file).unwrap_or_default();
        let mut current = Self { policy: HostKeyPolicy::Strict, records: Vec::new(), ..self.clone() };
        current.add(&self.file, &KnownHostsFile::parse(&String::from_utf8_lossy(&text)));
        if current.with_marker(KeyMarker::Plain).any(|record| !record.lacks_port) {
            return current.check(key).map(drop);
        }
        let unwritable = |cause| Error::new(format!("cannot add its host key to `{}`: {cause}", self.file.display()));
        self.append_key(key, text.last().is_some_and(|last| *last != b'\n')).map_err(unwritable)
    }

    fn append_key(&self, key: &PublicKey, lacks_final_newline: bool) -> std::io::Result<()> {
        self.file.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        let key = key.to_openssh().map_err(std::io::Error::other)?;
        let name = if self.hashes_names {
            hash_host_name(&self.entry_name(), &rand::random::<[u8; 20]>())
        } else {
            self.entry_name()
        };
        let line = format!("{}{name} {key}\n", if lacks_final_newline { "\n" } else { "" });
        // The line is written in one call, so that it cannot interleave with a line from another program.
        std::fs::File::options().create(true).append(true).open(&self.file)?.write_all(line.as_bytes())
    }
}

/// Checks a key strictly, with `text` as the only `known_hosts` file.
#[cfg(fuzzing)]
pub fn check_host_key(text: &str, host: &str, port: u16, key: &PublicKey) -> Result<()> {
    let (file, hashes_names, records) = Default::default();
    let mut known = KnownHostKeys {
        host: host.into(),
        port,
        policy: HostKeyPolicy::Strict,
        role: ServerRole::Destination,
        file,
        hashes_names,
        records,
    };
    known.add(Path::new("known_hosts"), &KnownHostsFile::parse(text));
    known.check(key).map(drop)
}

fn describe(key: &PublicKey) -> String {
    format!("{} {}", key.algorithm(), key.fingerprint(HashAlg::Sha256))
}

fn seconds_since_1970() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

fn shell_join(words: &[&str]) -> String {
    shlex::try_join(words.iter().copied()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use russh::keys::ssh_key::public::{Ed25519PublicKey, KeyData};

    use super::*;

    fn key(byte: u8) -> PublicKey {
        KeyData::Ed25519(Ed25519PublicKey([byte; 32])).into()
    }

    fn known(text: &str, policy: HostKeyPolicy) -> KnownHostKeys {
        let text = text.replace("OURS", &key(1).to_openssh().unwrap()).replace("OTHER", &key(2).to_openssh().unwrap());
        let mut known = KnownHostKeys {
            host: "sw1.lab".into(),
            port: 2222,
            policy,
            role: ServerRole::Destination,
            file: "hosts".into(),
            hashes_names: true,
            records: vec![],
        };
        known.add(Path::new("hosts"), &KnownHostsFile::parse(&text));
        known
    }

    fn check_result(text: &str, policy: HostKeyPolicy) -> String {
        match known(text, policy).check(&key(1)) {
            Ok(None) => "accepted".into(),
            Ok(Some(_)) => "restricted".into(),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn matches_names_as_openssh_does() {
        for (text, expected) in [
            ("other,[SW1.lab]:2222 OURS a comment\r\n", "accepted"),
            ("[sw?.*]:2222 OURS", "accepted"),
            ("|1|MZYbo8prjaFpDu4EQYH+WhJH2d8=|LldSlmoWwVk93JJXMitrEzOgNY8= OURS", "accepted"),
            ("broken\n[sw1.lab]:2222 OTHER\n* OURS", "accepted"),
            ("sw1.lab OURS", "accepted"),
            ("sw1.lab OTHER", "is unknown"),
            ("sw1.lab OURS\n[sw1.lab]:2222 OTHER", "has changed"),
            ("[*]:*,![sw1.lab]:* OURS", "is unknown"),
            ("#,* OURS", "is unknown"),
            ("@cert-authority * OURS", "is unknown"),
            ("\n[sw1.lab]:2222 OTHER", "is not the key in `hosts:2`"),
            ("* OURS\n@revoked * OURS", "is revoked in `hosts:2`"),
        ] {
            let message = check_result(text, HostKeyPolicy::Strict);
            assert!(message.contains(expected), "{text}: {message}");
        }
    }

    #[test]
    fn accept_new_refuses_a_changed_key_and_no_policy_accepts_a_revoked_one() {
        assert!(check_result("* OTHER", HostKeyPolicy::AcceptNew).contains("has changed"));
        assert_eq!(check_result("* OTHER", HostKeyPolicy::AcceptAny), "restricted");
        for unchanged in ["", "* OTHER\n* OURS", "sw1.lab OTHER"] {
            assert_eq!(check_result(unchanged, HostKeyPolicy::AcceptAny), "accepted");
        }
        assert!(check_result("@revoked * OURS", HostKeyPolicy::AcceptAny).contains("revoked"));
    }

    #[test]
    fn the_first_key_gets_one_line_of_its_own() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "# no final newline").unwrap();
        let known = KnownHostKeys { file: file.path().into(), ..known("", HostKeyPolicy::AcceptNew) };
        assert_eq!([1, 1, 2].map(|byte| known.check(&key(byte)).is_ok()), [true, true, false]);
        let text = std::fs::read_to_string(&file).unwrap();
        assert_eq!((check_result(&text, HostKeyPolicy::Strict).as_str(), text.lines().count()), ("accepted", 2));
    }
}
