//! Loads the user's private keys and certificates.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use russh::keys::{self, Certificate, PrivateKey, PublicKey};

use super::SshClient;
use super::algorithms::SECURITY_KEY_TYPES;
use super::route::Hop;
use crate::controller::Controller;
use crate::value::{Error, Result};

const DEFAULT_KEY_FILES: [&str; 3] = ["~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"];
const MAX_PASSPHRASE_ATTEMPTS: usize = 3;

pub(super) type UnlockResult = Result<Arc<PrivateKey>>;

/// The keys and certificates that are available for logging in to one server, apart from those in the agent.
#[derive(Default)]
pub(super) struct Identities {
    pub keys: Vec<IdentityKey>,
    /// Whether the keys were configured for this host. If not, they are the default files in `~/.ssh`.
    pub are_configured: bool,
    pub certificates: Vec<Certificate>,
    /// The public halves of the keys, which identify the same keys in the agent.
    pub public_keys: Vec<PublicKey>,
    /// A message for each key or certificate that could not be read.
    pub read_errors: Vec<String>,
}

/// A private key from a file or a variable.
pub(super) struct IdentityKey {
    pub name: String,
    text: String,
    /// The key, or `None` if it needs a passphrase.
    pub unencrypted: Option<Arc<PrivateKey>>,
}

/// A parsed key file. It holds a private key, a certificate, or the public half of a key that is in the agent.
#[derive(Default)]
pub(super) struct KeyFile {
    text: String,
    public: Option<PublicKey>,
    certificate: Option<Certificate>,
    /// `None` if the file has no private key to use, `Ok(None)` if the key needs a passphrase, and `Err` if it is
    /// unreadable.
    private: Option<Result<Option<Arc<PrivateKey>>, String>>,
}

impl KeyFile {
    fn parse(text: &str) -> Self {
        if let Ok(certificate) = Certificate::from_openssh(text.trim()) {
            let public = Some(certificate.public_key().clone().into());
            return Self { public, certificate: Some(certificate), ..Self::default() };
        }
        if let Ok(public) = PublicKey::from_openssh(text.trim()) {
            return Self { public: Some(public), ..Self::default() };
        }
        // In OpenSSH's format, the public half can be read without the passphrase.
        let public = PrivateKey::from_openssh(text).ok().map(|key| key.public_key().clone());
        if public.as_ref().is_some_and(|key| SECURITY_KEY_TYPES.contains(&key.algorithm())) {
            return Self { public, ..Self::default() };
        }
        let private = match keys::decode_secret_key(text, None) {
            Ok(key) => Ok(Some(Arc::new(key))),
            Err(cause) if matches!(cause, keys::Error::KeyIsEncrypted) || text.contains("ENCRYPTED") => Ok(None),
            Err(cause) => Err(cause.to_string()),
        };
        Self { text: text.into(), public, certificate: None, private: Some(private) }
    }
}

impl Identities {
    pub(super) fn load(Hop { settings, options, .. }: &Hop, controller: &Controller) -> Result<Self> {
        let mut files: Vec<PathBuf> = settings.private_key_file.iter().cloned().collect();
        files.extend(options.repeated_paths("IdentityFile", controller)?);
        let are_configured =
            settings.private_key.is_some() || !files.is_empty() || options.has_value("IdentityFile", "none");
        if !are_configured {
            files.extend(DEFAULT_KEY_FILES.iter().map(|path| controller.absolute(path)).filter(|path| path.exists()));
        }
        let mut identities = Self { are_configured, ..Self::default() };
        if let Some(text) = &settings.private_key {
            let mut inline_keys = settings.client.0.inline_keys.lock();
            identities.add(
                "ansible_private_key",
                inline_keys.entry(text.clone()).or_insert_with(|| KeyFile::parse(text).into()),
            );
        }
        for file in options.repeated_paths("CertificateFile", controller)?.iter().unique() {
            match keys::load_openssh_certificate(file) {
                Ok(certificate) => identities.certificates.push(certificate),
                Err(cause) => {
                    identities.read_errors.push(format!("cannot read the certificate `{}`: {cause}", file.display()));
                }
            }
        }
        files.iter().unique().for_each(|file| identities.add_file(file, &settings.client, controller));
        Ok(identities)
    }

    fn add_file(&mut self, file: &Path, client: &SshClient, controller: &Controller) {
        let name = file.display().to_string();
        let read =
            |suffix: &str| client.0.key_files.get(Path::new(&format!("{name}{suffix}")), controller, KeyFile::parse);
        self.certificates.extend(read("-cert.pub").ok().and_then(|file| file.certificate.clone()));
        self.public_keys.extend(read(".pub").ok().and_then(|file| file.public.clone()));
        match read("") {
            Ok(file) => self.add(&name, &file),
            Err(error) => self.read_errors.push(error.message.clone()),
        }
    }

    fn add(&mut self, name: &str, file: &KeyFile) {
        self.public_keys.extend(file.public.clone());
        self.certificates.extend(file.certificate.clone());
        match &file.private {
            Some(Ok(key)) => {
                self.keys.push(IdentityKey { name: name.into(), text: file.text.clone(), unencrypted: key.clone() });
            }
            Some(Err(cause)) => self.read_errors.push(format!("cannot read the key `{name}`: {cause}")),
            None => {}
        }
    }

    pub(super) fn certificates_of(&self, key: &PublicKey) -> Vec<Certificate> {
        self.certificates.iter().filter(|certificate| certificate.public_key() == key.key_data()).cloned().collect()
    }
}

impl IdentityKey {
    /// Decrypts the key. The result is cached for the run, because decryption is slow by design and may prompt the
    /// user.
    pub(super) async fn unlock(&self, hop: &Hop) -> UnlockResult {
        let mut unlocked = hop.settings.client.0.unlocked_keys.lock().await;
        let cache_key = (self.text.clone(), hop.settings.passphrase.clone());
        if let Some(cached) = unlocked.get(&cache_key) {
            return cached.clone();
        }
        let key = self.try_passphrases(hop).await;
        unlocked.entry(cache_key).or_insert(key).clone()
    }

    async fn try_passphrases(&self, Hop { settings, options, .. }: &Hop) -> UnlockResult {
        let name = &self.name;
        if let Some(passphrase) = &settings.passphrase {
            let wrong = || Error::new(format!("`ansible_private_key_passphrase` does not unlock `{name}`"));
            return self.decrypt(passphrase.clone()).await.ok_or_else(wrong);
        }
        for _ in 0..MAX_PASSPHRASE_ATTEMPTS {
            let answer = settings.client.prompt_user(format!("Passphrase for {name}: "), false, options).await?;
            let Some(passphrase) = answer.filter(|answer| !answer.is_empty()) else { break };
            if let Some(key) = self.decrypt(passphrase).await {
                return Ok(key);
            }
        }
        Err(Error::new(format!(
            "`{name}` has a passphrase: set `ansible_private_key_passphrase`, or give the key to ssh-agent with `ssh-add`"
        )))
    }

    async fn decrypt(&self, passphrase: String) -> Option<Arc<PrivateKey>> {
        let text = self.text.clone();
        let key = tokio::task::spawn_blocking(move || keys::decode_secret_key(&text, Some(&passphrase))).await;
        key.ok()?.ok().map(Arc::new)
    }
}
