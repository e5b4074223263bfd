//! Decrypts SOPS files with the keys of the controller: age in this process, and other keys through the `sops` program.

mod age_keys;
mod options;
mod program;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;

use self::age_keys::AgeKeys;
pub(crate) use self::options::SopsOptions;
use super::{Controller, Environment, run_blocking};
use crate::value::sops::{
    DecryptedFile, EncryptedFile, Format, MacCheck, Metadata, Part, is_encrypted, may_be_encrypted,
};
use crate::value::{Error, Map, Result};

/// The field by which an error says that no key fits, as opposed to a file being damaged.
const RECIPIENTS: &str = "sops_recipients";

/// Where keys are looked for, beyond the places that SOPS itself knows.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct SopsKeys {
    /// Variables that are set on top of the controller's.
    pub environment: Environment,
    /// The contents of further files of age identities.
    pub age_identities: Vec<String>,
    /// OpenPGP keyrings, which are tried before the user's own.
    pub pgp_keyrings: Vec<Vec<u8>>,
    /// Variables that name a file, each with that file's content.
    pub credential_files: Vec<(String, Vec<u8>)>,
    /// The program in place of `sops`.
    pub program: Option<String>,
    /// Flags for the program, such as `--keyservice`. With a key service, it decrypts age too.
    pub flags: Vec<String>,
}

impl SopsKeys {
    fn uses_key_service(&self) -> bool {
        self.flags.iter().any(|flag| flag.starts_with("--keyservice") || flag.starts_with("--enable-local-keyservice"))
    }
}

type CacheKey = (Vec<u8>, Format, SopsKeys, MacCheck);
/// Its lock is held during the decryption, so that a key which prompts does so once.
type StoredAndDecrypted = [Arc<Map>; 2];
type CacheSlot = Arc<Mutex<Option<Arc<DecryptedFile>>>>;

/// The files that the run has decrypted. The keys count too, so that a task does not succeed thanks to an earlier one.
#[derive(Default)]
pub(super) struct SopsCache {
    files: Mutex<HashMap<CacheKey, CacheSlot>>,
    /// Stored and decrypted variables, by the address of the former, so that all hosts share one copy.
    variables: Mutex<HashMap<(usize, SopsKeys), StoredAndDecrypted>>,
}

pub(crate) fn is_missing_key(error: &Error) -> bool {
    error.fields.contains_key(RECIPIENTS)
}

impl Controller {
    /// Returns `None` if SOPS has not encrypted the content. The caller has to register the values as secrets.
    pub(crate) fn decrypt_sops(
        &self,
        content: &[u8],
        name: &Path,
        keys: &SopsKeys,
        mac: MacCheck,
    ) -> Result<Option<Arc<DecryptedFile>>> {
        if !may_be_encrypted(content) {
            return Ok(None);
        }
        let key = (content.into(), Format::of_path(name), keys.clone(), mac);
        let slot = self.sops_cache.files.lock().entry(key).or_default().clone();
        let decrypted = run_blocking(|| {
            let mut cached = slot.lock();
            if cached.is_none()
                && let Some(file) = EncryptedFile::parse(content, name)?
            {
                *cached = Some(Arc::new(self.decrypt_file(&file, keys, mac)?));
            }
            Ok(cached.clone())
        });
        decrypted.map_err(|error: Error| {
            error.context(format!("`{}` is encrypted with SOPS and cannot be decrypted", name.display()))
        })
    }

    fn decrypt_file(&self, file: &EncryptedFile, keys: &SopsKeys, mac: MacCheck) -> Result<DecryptedFile> {
        let format = file.format();
        file.decrypt(|part, metadata| {
            let environment = self.environment.clone().into_iter().chain(keys.environment.clone()).collect();
            let request = Request { controller: self, keys, environment, part, metadata, format, mac };
            let mut age = AgeKeys::new(&request);
            match age.find_data_key() {
                Some(key) => part.decrypt(format, metadata, &key, mac),
                None => Part::read_decrypted(request.run_program_or_fail(&age)?, format),
            }
        })
    }

    /// Returns variables as they are, unless they were loaded from a SOPS file.
    pub(crate) fn decrypt_variables(&self, stored: Arc<Map>, keys: &SopsKeys) -> Result<Arc<Map>> {
        if !is_encrypted(&stored) {
            return Ok(stored);
        }
        let key = (Arc::as_ptr(&stored).addr(), keys.clone());
        if let Some([_, decrypted]) = self.sops_cache.variables.lock().get(&key) {
            return Ok(decrypted.clone());
        }
        let source = stored.location().map(|location| location.source.clone());
        let decrypted =
            source.map(|source| self.decrypt_sops(source.text.as_bytes(), &source.path, keys, MacCheck::Verify));
        let file = decrypted.transpose()?.flatten().ok_or_else(|| {
            Error::new("this is encrypted with SOPS, but is not a whole file as SOPS writes it").at(stored.location())
        })?;
        file.secret_values().for_each(|value| self.secrets.add_all(value));
        let decrypted = Arc::new(file.restore(&stored.clone().into()).into_map().unwrap_or_default());
        self.sops_cache.variables.lock().insert(key, [stored, decrypted.clone()]);
        Ok(decrypted)
    }
}

/// One part of a file that is to be decrypted.
struct Request<'a> {
    controller: &'a Controller,
    keys: &'a SopsKeys,
    environment: Environment,
    part: &'a Part,
    metadata: &'a Metadata,
    format: Format,
    mac: MacCheck,
}

impl Request<'_> {
    fn run_program_or_fail(&self, age: &AgeKeys) -> Result<Vec<u8>> {
        let recipients = &self.metadata.recipients;
        let needs_program = age.needs_program
            || self.keys.program.is_some()
            || self.keys.uses_key_service()
            || recipients.iter().any(|recipient| recipient.kind != "age" || recipient.is_in_group);
        let mut hints = age.problems.clone();
        if needs_program {
            match program::decrypt(self)? {
                program::Attempt::Decrypted(printed) => return Ok(printed),
                program::Attempt::NoKey(reason) => hints.push(reason),
            }
        }
        if recipients.iter().any(|recipient| recipient.kind == "age") {
            hints
                .push("give an age key in `SOPS_AGE_KEY`, `SOPS_AGE_KEY_FILE` or `~/.config/sops/age/keys.txt`".into());
        }
        let names = recipients.iter().map(|recipient| format!("{} `{}`", recipient.kind, recipient.name)).join(", ");
        let error = match recipients.len() {
            0 => Error::new("it names no recipient"),
            1 => Error::new(format!("there is no key for its recipient, {names}")),
            _ => Error::new(format!("there is no key for its recipients, {names}")),
        };
        Err(hints.into_iter().fold(error.field(RECIPIENTS, names), Error::hint))
    }
}
