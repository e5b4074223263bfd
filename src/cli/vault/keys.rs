//! Which password opens a vault, and which one seals it.

use std::io::IsTerminal;

use clap::Args;
use itertools::Itertools;

use crate::cli::flags::VaultFlags;
use crate::cli::passwords::{vault_password, vault_sources};
use crate::cli::streams::Stream;
use crate::cli::terminal::read_line;
use crate::controller::{Controller, config};
use crate::value::vault::{self, DEFAULT_ID, Keyring};
use crate::value::{Error, Result};

/// A vault id, and the file, the script or the word `prompt` that gives its password.
type Source<'a> = (&'a str, &'a str);

const PROMPT: Source = (DEFAULT_ID, "prompt");

#[derive(Args)]
pub(super) struct SealFlags {
    /// Which of several vault ids to encrypt with
    #[arg(long, value_name = "LABEL", help_heading = "Vault")]
    pub encrypt_vault_id: Option<String>,
    #[command(flatten)]
    pub vault: VaultFlags,
}

/// The passwords on offer. Each is fetched only when it is needed.
pub(super) struct Keys<'a> {
    controller: &'a Controller,
    sources: Vec<Source<'a>>,
    input_is_taken: bool,
}

#[derive(PartialEq, Eq)]
pub(super) struct Key {
    id: String,
    password: Vec<u8>,
}

pub(super) struct Ring {
    keys: Vec<Key>,
    match_ids: bool,
}

impl<'a> Keys<'a> {
    /// `inputs` are what the command reads: a password cannot share standard input with one of them.
    pub fn new(flags: &'a VaultFlags, controller: &'a Controller, inputs: &[Stream]) -> Self {
        let mut sources = vault_sources(flags, controller).into_iter().unique().collect_vec();
        if sources.is_empty() {
            sources.push(PROMPT);
        }
        let input_is_taken = inputs.contains(&Stream::Standard) && !std::io::stdin().is_terminal();
        Self { controller, sources, input_is_taken }
    }

    pub fn for_opening(&self) -> Result<Ring> {
        let keys = self.sources.iter().map(|source| self.fetch(*source, &["Vault password"])).try_collect()?;
        Ok(Ring { keys, match_ids: self.controller.config.flag(config::DEFAULT_VAULT_ID_MATCH) })
    }

    pub fn for_sealing(&self, flags: &SealFlags) -> Result<Key> {
        self.choose(&self.sources, self.wanted_id(flags))
    }

    pub fn for_rekeying(&self, new: Option<Source>, flags: &SealFlags) -> Result<Key> {
        match (new, self.wanted_id(flags)) {
            (Some(new), _) => self.choose(&[new], flags.encrypt_vault_id.as_deref()),
            (None, None) => self.choose(&[PROMPT], None),
            (None, id) => self.choose(&self.sources, id),
        }
    }

    fn wanted_id<'f>(&'f self, flags: &'f SealFlags) -> Option<&'f str> {
        flags.encrypt_vault_id.as_deref().or(self.controller.config.text(config::DEFAULT_VAULT_ENCRYPT_IDENTITY))
    }

    fn choose(&self, sources: &[Source], id: Option<&str>) -> Result<Key> {
        let ids = || sources.iter().map(|(id, _)| *id);
        let source = match (id, sources) {
            (None, [only]) => only,
            (Some(id), _) => sources.iter().find(|(known, _)| *known == id).ok_or_else(|| unknown_id(id, ids()))?,
            (None, _) => {
                let error = Error::new(format!("there are several passwords to encrypt with: {}", quoted(ids())));
                return Err(error.hint("choose one with `--encrypt-vault-id`"));
            }
        };
        if source.0.contains(|letter: char| letter == ';' || letter.is_control()) {
            return Err(Error::new(format!("`{}` cannot be a vault id, since it would break the header", source.0)));
        }
        self.fetch(*source, &["New vault password", "Confirm new vault password"])
    }

    /// If the password is typed, each of the `questions` must get the same answer.
    fn fetch(&self, (id, source): Source, questions: &[&str]) -> Result<Key> {
        if source != PROMPT.1 {
            return Ok(Key { id: id.into(), password: vault_password(id, source, self.controller)? });
        }
        let label = if id == DEFAULT_ID { String::new() } else { format!(" ({id})") };
        let answers: Vec<_> = questions.iter().map(|it| self.ask(&format!("{it}{label}: "))).try_collect()?;
        match answers.iter().map(|answer| answer.trim()).all_equal_value() {
            Ok("") => Err(Error::new("the vault password is empty")),
            Ok(password) => Ok(Key { id: id.into(), password: password.into() }),
            Err(_) => Err(Error::new("the passwords do not match")),
        }
    }

    fn ask(&self, question: &str) -> Result<String> {
        if !self.input_is_taken {
            return read_line(question, false);
        }
        rpassword::prompt_password(question).map_err(|cause| {
            Error::new(format!("cannot ask for the vault password on a terminal: {cause}"))
                .hint("give it with `--vault-password-file` or `--vault-id`")
        })
    }
}

impl Ring {
    pub fn named(&self, id: &str) -> Result<&Key> {
        let ids = self.keys.iter().map(|key| key.id.as_str());
        self.keys.iter().find(|key| key.id == id).ok_or_else(|| unknown_id(id, ids))
    }

    /// The content, and the key that seals it as it was: the password that opened it, with the vault's own id.
    pub fn open(&self, file: &Stream, vault: &[u8]) -> Result<(Vec<u8>, Key)> {
        let decrypt = |keys: &[Key]| {
            let mut keyring = Keyring::default();
            keyring.match_ids = self.match_ids;
            keys.iter().for_each(|key| keyring.add(&key.id, key.password.clone()));
            keyring.decrypt(vault).map_err(|error| error.context(file))
        };
        let plain = decrypt(&self.keys)?;
        let opener = self.keys.iter().find_or_last(|key| decrypt(std::slice::from_ref(key)).is_ok());
        let password = opener.map(|key| key.password.clone()).unwrap_or_default();
        let text = String::from_utf8_lossy(vault);
        let id = text.trim_start().lines().next().and_then(|header| header.split(';').nth(3)).unwrap_or(DEFAULT_ID);
        Ok((plain, Key { id: id.trim().into(), password }))
    }
}

impl Key {
    pub fn seal(&self, plain: &[u8], controller: &Controller) -> String {
        match controller.config.text(config::VAULT_ENCRYPT_SALT) {
            Some(salt) => vault::encrypt_with_salt(plain, &self.password, Some(&self.id), salt.as_bytes()),
            None => vault::encrypt(plain, &self.password, Some(&self.id)),
        }
    }
}

fn unknown_id<'a>(id: &str, known: impl Iterator<Item = &'a str>) -> Error {
    Error::new(format!("no password to encrypt with has the vault id `{id}`"))
        .hint(format!("the ids on offer are {}", quoted(known)))
}

fn quoted<'a>(ids: impl Iterator<Item = &'a str>) -> String {
    ids.map(|id| format!("`{id}`")).join(", ")
}
