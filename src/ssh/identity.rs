//! The user's keys and certificates.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use russh::keys::{self, Certificate, PrivateKey, PublicKey};

use super::Client;
use super::algorithms::ON_TOKENS;
use super::route::Stop;
use crate::controller::Controller;
use crate::value::{Error, Result};

const USUAL_FILES: [&str; 3] = ["~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"];
const PASSPHRASE_ATTEMPTS: usize = 3;

pub type Unlocked = Result<Arc<PrivateKey>>;

#[derive(Default)]
pub struct Identities {
    pub keys: Vec<Key>,
    /// The keys were named for this host, and are not just the user's usual ones.
    pub are_named: bool,
    pub certificates: Vec<Certificate>,
    /// By these, the same keys are found in the agent.
    pub public: Vec<PublicKey>,
    /// What could not be read.
    pub faults: Vec<String>,
}

pub struct Key {
    pub name: String,
    text: String,
    /// `None` while it needs a passphrase.
    pub open: Option<Arc<PrivateKey>>,
}

/// It may hold a private key, a certificate, or the public half of a key in the agent.
#[derive(Default)]
pub struct KeyFile {
    text: String,
    public: Option<PublicKey>,
    certificate: Option<Certificate>,
    /// The key, unless it needs a passphrase, or else why it cannot be read.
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
        // A passphrase does not hide the public half.
        let public = PrivateKey::from_openssh(text).ok().map(|key| key.public_key().clone());
        if public.as_ref().is_some_and(|key| ON_TOKENS.contains(&key.algorithm())) {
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
    pub fn gather(Stop { settings, options, .. }: &Stop, controller: &Controller) -> Result<Self> {
        let mut files: Vec<PathBuf> = settings.private_key_file.iter().cloned().collect();
        files.extend(options.each_file("IdentityFile", controller)?);
        let are_named = settings.private_key.is_some() || !files.is_empty() || options.is("IdentityFile", "none");
        if !are_named {
            files.extend(USUAL_FILES.iter().map(|path| controller.absolute(path)).filter(|path| path.exists()));
        }
        let mut this = Self { are_named, ..Self::default() };
        if let Some(text) = &settings.private_key {
            let mut given = settings.client.0.given_keys.lock();
            this.add("ansible_private_key", given.entry(text.clone()).or_insert_with(|| KeyFile::parse(text).into()));
        }
        for file in options.each_file("CertificateFile", controller)?.iter().unique() {
            match keys::load_openssh_certificate(file) {
                Ok(certificate) => this.certificates.push(certificate),
                Err(cause) => this.faults.push(format!("cannot read the certificate `{}`: {cause}", file.display())),
            }
        }
        files.iter().unique().for_each(|file| this.add_file(file, &settings.client, controller));
        Ok(this)
    }

    fn add_file(&mut self, file: &Path, client: &Client, controller: &Controller) {
        let name = file.display().to_string();
        let read =
            |ending: &str| client.0.key_files.get(Path::new(&format!("{name}{ending}")), controller, KeyFile::parse);
        self.certificates.extend(read("-cert.pub").ok().and_then(|file| file.certificate.clone()));
        self.public.extend(read(".pub").ok().and_then(|file| file.public.clone()));
        match read("") {
            Ok(file) => self.add(&name, &file),
            Err(error) => self.faults.push(error.message.clone()),
        }
    }

    fn add(&mut self, name: &str, file: &KeyFile) {
        self.public.extend(file.public.clone());
        self.certificates.extend(file.certificate.clone());
        match &file.private {
            Some(Ok(open)) => self.keys.push(Key { name: name.into(), text: file.text.clone(), open: open.clone() }),
            Some(Err(cause)) => self.faults.push(format!("cannot read the key `{name}`: {cause}")),
            None => {}
        }
    }

    pub fn certificates_of(&self, key: &PublicKey) -> Vec<Certificate> {
        self.certificates.iter().filter(|certificate| certificate.public_key() == key.key_data()).cloned().collect()
    }
}

impl Key {
    /// Once in a run, since it is slow by design and may need a person.
    pub async fn unlock(&self, stop: &Stop) -> Unlocked {
        let mut unlocked = stop.settings.client.0.unlocked.lock().await;
        let name = (self.text.clone(), stop.settings.passphrase.clone());
        if let Some(known) = unlocked.get(&name) {
            return known.clone();
        }
        let key = self.try_passphrases(stop).await;
        unlocked.entry(name).or_insert(key).clone()
    }

    async fn try_passphrases(&self, Stop { settings, options, .. }: &Stop) -> Unlocked {
        let name = &self.name;
        if let Some(passphrase) = &settings.passphrase {
            let wrong = || Error::new(format!("`ansible_private_key_passphrase` does not unlock `{name}`"));
            return self.decrypt(passphrase.clone()).await.ok_or_else(wrong);
        }
        for _ in 0..PASSPHRASE_ATTEMPTS {
            let answer = settings.client.ask(format!("Passphrase for {name}: "), false, options).await?;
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
