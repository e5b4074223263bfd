//! Whether a server's key is the one on record.

mod listing;

use std::io::Write;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use russh::keys::{Algorithm, Certificate, HashAlg, PublicKey, parse_public_key_base64};

use self::listing::{Line, Marker, hashed};
pub use self::listing::{Listing, names};
use super::options::USUAL_PORT;
use super::pattern;
use super::role::ServerRole;
use super::route::Stop;
use crate::controller::Controller;
use crate::value::{Error, Result};

/// Held while a first key is added: hosts that share an address connect at the same time.
static ADDING: parking_lot::Mutex<()> = parking_lot::Mutex::new(());

/// The values of `StrictHostKeyChecking`. Nobody is asked, so `ask` is `Strict`.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Policy {
    Strict,
    AcceptNew,
    AcceptAny,
}

#[derive(Clone)]
struct Record {
    marker: Marker,
    key: PublicKey,
    file: PathBuf,
    line: usize,
    /// It names the host but not its port, so it can vouch for a key but not speak against one.
    lacks_port: bool,
}

/// What the `known_hosts` files say about one server.
#[derive(Clone)]
pub struct KnownHosts {
    host: String,
    port: u16,
    policy: Policy,
    role: ServerRole,
    /// The user's own file, to which a new key belongs.
    file: PathBuf,
    hashes_names: bool,
    records: Vec<Record>,
}

impl KnownHosts {
    pub fn read(Stop { settings, options, host, port, .. }: &Stop, controller: &Controller) -> Result<Self> {
        let policy = match options.get("StrictHostKeyChecking").unwrap_or("yes").to_ascii_lowercase().as_str() {
            "yes" | "true" | "ask" => Policy::Strict,
            "accept-new" => Policy::AcceptNew,
            "no" | "false" | "off" => Policy::AcceptAny,
            other => {
                return Err(Error::new(format!(
                    "`StrictHostKeyChecking` must be `yes`, `accept-new` or `no`, not `{other}`"
                )));
            }
        };
        let (host, port) = options.get("HostKeyAlias").map_or((host.as_str(), *port), |alias| (alias, USUAL_PORT));
        let own = options.files("UserKnownHostsFile", "~/.ssh/known_hosts ~/.ssh/known_hosts2", controller)?;
        let global = "/etc/ssh/ssh_known_hosts /etc/ssh/ssh_known_hosts2";
        let global = options.files("GlobalKnownHostsFile", global, controller)?;
        let file = own.first().cloned().unwrap_or_else(|| "/dev/null".into());
        let hashes_names = options.is("HashKnownHosts", "yes");
        let mut known = Self {
            host: host.to_ascii_lowercase(),
            port,
            policy,
            role: options.role,
            file,
            hashes_names,
            records: Vec::new(),
        };
        for file in own.iter().chain(&global).filter(|file| file.exists()) {
            known.add(file, &*settings.client.0.known_hosts.get(file, controller, Listing::parse)?);
        }
        Ok(known)
    }

    fn name(&self) -> String {
        if self.port == USUAL_PORT { self.host.clone() } else { format!("[{}]:{}", self.host, self.port) }
    }

    fn add(&mut self, file: &Path, listing: &Listing) {
        let name = self.name();
        let portless = (self.host != name).then(|| listing.naming(&self.host)).into_iter().flatten();
        let lines = listing.naming(&name).map(|line| (line, false)).chain(portless.map(|line| (line, true)));
        let record = |(line, lacks_port): (&Line, bool)| {
            let key = parse_public_key_base64(&line.key).ok()?;
            Some(Record { marker: line.marker, key, file: file.to_owned(), line: line.number, lacks_port })
        };
        self.records.extend(lines.unique_by(|(line, _)| line.number).filter_map(record));
    }

    fn marked(&self, marker: Marker) -> impl Iterator<Item = &Record> {
        self.records.iter().filter(move |record| record.marker == marker)
    }

    pub fn key_types(&self) -> Vec<Algorithm> {
        self.marked(Marker::Plain).map(|record| record.key.algorithm()).collect()
    }

    pub fn has_authority(&self) -> bool {
        self.marked(Marker::Authority).next().is_some()
    }

    /// Where no authority vouches for it, the key within may still be on record.
    pub fn check_certificate(&self, certificate: &Certificate) -> Result<()> {
        let key = PublicKey::from(certificate.public_key().clone());
        self.refuse_revoked(&key, "its host key")?;
        self.refuse_revoked(&certificate.signature_key().clone().into(), "the authority of its host certificate")?;
        let Some(flaw) = self.flaw(certificate) else { return Ok(()) };
        self.check(&key).map_err(|error| error.context(format!("its host certificate {flaw}")))
    }

    fn flaw(&self, certificate: &Certificate) -> Option<String> {
        let authorities = self.marked(Marker::Authority).map(|record| record.key.fingerprint(HashAlg::Sha256));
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

    fn refuse_revoked(&self, key: &PublicKey, what: &str) -> Result<()> {
        let record = self.marked(Marker::Revoked).find(|record| record.key.key_data() == key.key_data());
        let Some(Record { file, line, .. }) = record else { return Ok(()) };
        Err(Error::new(format!("{what} ({}) is revoked in `{}:{line}`", describe(key), file.display()))
            .hint("give the host a new key"))
    }

    pub fn check(&self, key: &PublicKey) -> Result<()> {
        self.refuse_revoked(key, "its host key")?;
        let shown = describe(key);
        let for_this_port = self.marked(Marker::Plain).find(|record| !record.lacks_port);
        let vouches = |record: &Record| {
            record.key.key_data() == key.key_data() && (!record.lacks_port || for_this_port.is_none())
        };
        if self.policy == Policy::AcceptAny || self.marked(Marker::Plain).any(vouches) {
            return Ok(());
        }
        if let Some(Record { file, line, .. }) = for_this_port {
            let file = file.display().to_string();
            let remove = shell(&["ssh-keygen", "-f", &file, "-R", &self.name()]);
            return Err(Error::new(format!("its host key has changed: {shown} is not the key in `{file}:{line}`"))
                .hint("someone may be intercepting the connection, so no password was sent")
                .hint(format!("if the host was given a new key, remove the old one with `{remove}`")));
        }
        if self.policy == Policy::AcceptNew {
            return self.accept_first(key);
        }
        let scan = shell(&["ssh-keyscan", "-p", &self.port.to_string(), &self.host]);
        let file = shell(&[&self.file.to_string_lossy()]);
        Err(Error::new(format!("its host key is unknown: {shown}"))
            .hint(format!("if that is the right key, add it with `{scan} >> {file}`"))
            .hint(format!(
                "to trust each host's first key, {}",
                self.role.how_to_set("StrictHostKeyChecking=accept-new")
            )))
    }

    fn accept_first(&self, key: &PublicKey) -> Result<()> {
        let _alone = ADDING.lock();
        let text = std::fs::read(&self.file).unwrap_or_default();
        let mut now = Self { policy: Policy::Strict, records: Vec::new(), ..self.clone() };
        now.add(&self.file, &Listing::parse(&String::from_utf8_lossy(&text)));
        if now.marked(Marker::Plain).any(|record| !record.lacks_port) {
            return now.check(key);
        }
        let unwritable = |cause| Error::new(format!("cannot add its host key to `{}`: {cause}", self.file.display()));
        self.remember(key, text.last().is_some_and(|last| *last != b'\n')).map_err(unwritable)
    }

    fn remember(&self, key: &PublicKey, unfinished: bool) -> std::io::Result<()> {
        self.file.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        let key = key.to_openssh().map_err(std::io::Error::other)?;
        let name = if self.hashes_names { hashed(&self.name(), &rand::random::<[u8; 20]>()) } else { self.name() };
        let line = format!("{}{name} {key}\n", if unfinished { "\n" } else { "" });
        // One write, so that it does not mix with the line of another program.
        std::fs::File::options().create(true).append(true).open(&self.file)?.write_all(line.as_bytes())
    }
}

/// The strict verdict on a key, if `text` is the only file.
#[cfg(fuzzing)]
pub fn check_against(text: &str, host: &str, port: u16, key: &PublicKey) -> Result<()> {
    let (file, hashes_names, records) = Default::default();
    let mut known = KnownHosts {
        host: host.into(),
        port,
        policy: Policy::Strict,
        role: ServerRole::Destination,
        file,
        hashes_names,
        records,
    };
    known.add(Path::new("known_hosts"), &Listing::parse(text));
    known.check(key)
}

fn describe(key: &PublicKey) -> String {
    format!("{} {}", key.algorithm(), key.fingerprint(HashAlg::Sha256))
}

fn seconds_since_1970() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

fn shell(words: &[&str]) -> String {
    shlex::try_join(words.iter().copied()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use russh::keys::ssh_key::public::{Ed25519PublicKey, KeyData};

    use super::*;

    fn key(byte: u8) -> PublicKey {
        KeyData::Ed25519(Ed25519PublicKey([byte; 32])).into()
    }

    fn known(text: &str, policy: Policy) -> KnownHosts {
        let text = text.replace("OURS", &key(1).to_openssh().unwrap()).replace("OTHER", &key(2).to_openssh().unwrap());
        let mut known = KnownHosts {
            host: "sw1.lab".into(),
            port: 2222,
            policy,
            role: ServerRole::Destination,
            file: "hosts".into(),
            hashes_names: true,
            records: vec![],
        };
        known.add(Path::new("hosts"), &Listing::parse(&text));
        known
    }

    fn verdict(text: &str, policy: Policy) -> String {
        known(text, policy).check(&key(1)).map_or_else(|error| error.to_string(), |()| "accepted".into())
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
            let verdict = verdict(text, Policy::Strict);
            assert!(verdict.contains(expected), "{text}: {verdict}");
        }
    }

    #[test]
    fn a_lenient_policy_has_its_limits() {
        assert!(verdict("* OTHER", Policy::AcceptNew).contains("has changed"));
        assert_eq!(verdict("* OTHER", Policy::AcceptAny), "accepted");
        assert!(verdict("@revoked * OURS", Policy::AcceptAny).contains("revoked"));
    }

    #[test]
    fn the_first_key_gets_one_line_of_its_own() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "# no final newline").unwrap();
        let known = KnownHosts { file: file.path().into(), ..known("", Policy::AcceptNew) };
        assert_eq!([1, 1, 2].map(|byte| known.check(&key(byte)).is_ok()), [true, true, false]);
        let text = std::fs::read_to_string(&file).unwrap();
        assert_eq!((verdict(&text, Policy::Strict).as_str(), text.lines().count()), ("accepted", 2));
    }
}
