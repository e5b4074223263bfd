//! Decrypts SOPS files with the keys of the controller: age in this process, and other keys through the `sops` program.

mod age_keys;
mod program;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;

use self::age_keys::AgeKeys;
use super::{Controller, Environment, run_blocking};
use crate::value::sops::{DecryptedFile, EncryptedFile, Format, MacCheck, Metadata, Part};
use crate::value::{Error, Result, Value};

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
    /// Flags for the program, such as `--keyservice`. With any, it decrypts age too.
    pub flags: Vec<String>,
}

type CacheKey = (Vec<u8>, Format, SopsKeys, MacCheck);
/// Its lock is held during the decryption, so that a key which prompts does so once.
type CacheSlot = Arc<Mutex<Option<Arc<DecryptedFile>>>>;

/// The files that the run has decrypted. The keys count too, so that a task does not succeed thanks to an earlier one.
#[derive(Default)]
pub(super) struct SopsCache(Mutex<HashMap<CacheKey, CacheSlot>>);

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
        let in_file = |error: Error| error.context(format!("cannot decrypt the SOPS file `{}`", name.display()));
        let Some(file) = EncryptedFile::parse(content, name).map_err(in_file)? else { return Ok(None) };
        let format = file.format();
        let slot = self.sops_cache.0.lock().entry((content.into(), format, keys.clone(), mac)).or_default().clone();
        run_blocking(|| {
            let mut cached = slot.lock();
            if cached.is_none() {
                let decrypted = file.decrypt(|part, metadata| {
                    let mut environment = self.environment.clone();
                    environment.extend(keys.environment.clone());
                    let request = Request { controller: self, keys, environment, part, metadata, format, mac };
                    let mut age = AgeKeys::new(&request);
                    match age.find_data_key() {
                        Some(key) => part.decrypt(format, metadata, &key, mac),
                        None => Part::read_decrypted(request.run_program_or_fail(&age)?, format),
                    }
                });
                *cached = Some(Arc::new(decrypted.map_err(in_file)?));
            }
            Ok(cached.clone())
        })
    }

    /// Gives the values of a file of variables, if SOPS has encrypted it. `stored` is what was loaded from `content`.
    pub(crate) fn decrypt_variables(
        &self,
        stored: Value,
        content: &str,
        name: &Path,
        keys: &SopsKeys,
    ) -> Result<Value> {
        let Some(file) = self.decrypt_sops(content.as_bytes(), name, keys, MacCheck::Verify)? else {
            return Ok(stored);
        };
        file.secret_values().for_each(|value| self.secrets.add_all(value));
        Ok(file.restore(&stored))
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
            || !self.keys.flags.is_empty()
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
