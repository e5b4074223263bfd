//! Vault and SOPS in manifests and in what they are made of. Decrypted values are secrets, and ciphertext never
//! reaches the cluster.

mod objects;
mod vault;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

pub(super) use self::vault::{add_file_secrets, decrypt_values};
use super::manifests::Document;
use crate::contract::Context;
use crate::controller::{SopsKeys, is_missing_key};
use crate::value::sops::{DecryptedFile, EncryptedFile, Format, MacCheck, mac_of};
use crate::value::{Error, Result, SourceText, Value};

/// The fields without which an object cannot be told from other data, or from another object.
const IDENTIFYING_FIELDS: [&[&str]; 4] =
    [&["apiVersion"], &["kind"], &["metadata", "name"], &["metadata", "namespace"]];

/// Decrypts the files and the objects of one source.
///
/// An object is decrypted only once it is built, as Flux does it, so one that an overlay removes needs no key. By then
/// its MAC no longer fits, so the decryptor keeps the files that it has been told of, and verifies those.
#[derive(Clone)]
pub(super) struct Decryptor {
    context: Context,
    pub keys: SopsKeys,
    /// Why there may be more keys later. Its message and its fields are added to the error about a missing key.
    pub pending_keys: Option<Error>,
    /// Flux decrypts no file of a `configMapGenerator`.
    pub decrypts_config_maps: bool,
    /// The SOPS files of objects, by their MAC.
    files: Arc<Mutex<HashMap<String, Vec<Arc<SourceText>>>>>,
}

impl Decryptor {
    pub(super) fn new(context: &Context) -> Self {
        let environment = context.environment.iter().map(|(name, value)| (name.to_string(), value.to_string()));
        Self {
            context: context.clone(),
            keys: SopsKeys { environment: environment.collect(), ..SopsKeys::default() },
            pending_keys: None,
            decrypts_config_maps: true,
            files: Arc::default(),
        }
    }

    pub(super) fn context(&self) -> &Context {
        &self.context
    }

    /// Decrypts content if SOPS has encrypted it, and registers its secrets.
    fn open(&self, content: &[u8], name: &Path, mac: MacCheck) -> Result<Option<Arc<DecryptedFile>>> {
        let opened = self.context.controller().decrypt_sops(content, name, &self.keys, mac).map_err(|mut error| {
            if let Some(pending) = self.pending_keys.as_ref().filter(|_| is_missing_key(&error)) {
                error.fields.overlay(&pending.fields);
                error.hints.push(pending.message.clone());
            }
            error
        })?;
        if let Some(file) = &opened {
            let stored = EncryptedFile::parse(content, name)?.map(|file| file.stored_documents()).unwrap_or_default();
            self.add_secrets(file, &stored)?;
        }
        Ok(opened)
    }

    fn add_secrets(&self, file: &DecryptedFile, stored: &[Value]) -> Result<()> {
        let secrets = self.context.secrets();
        if file.format() == Format::Binary {
            add_file_secrets(&file.to_bytes(Format::Binary)?, secrets);
            return Ok(());
        }
        for document in stored {
            objects::add_secrets(file.restore(document), secrets);
        }
        Ok(())
    }

    /// Decrypts content that SOPS has encrypted, to the bytes that `sops decrypt` prints.
    pub(super) fn decrypt_content(&self, content: &[u8], name: &Path) -> Result<Option<Vec<u8>>> {
        self.open(content, name, MacCheck::Verify)?.map(|file| file.to_bytes(file.format())).transpose()
    }

    /// Reads a file, and decrypts it if it is a vault or a SOPS file.
    pub(super) fn read(&self, path: &Path) -> Result<Vec<u8>> {
        let (content, is_vault) = self.context.controller().read(path)?;
        if is_vault {
            add_file_secrets(&content, self.context.secrets());
        }
        Ok(self.decrypt_content(&content, path)?.unwrap_or(content))
    }

    /// Returns the source itself unless SOPS has encrypted it.
    pub(super) fn decrypt_source(&self, source: Arc<SourceText>) -> Result<Arc<SourceText>> {
        let Some(plain) = self.decrypt_content(source.text.as_bytes(), &source.path)? else { return Ok(source) };
        let text = String::from_utf8_lossy(&plain).into_owned();
        Ok(Arc::new(SourceText { path: source.path.clone(), text, is_confidential: true }))
    }

    /// Takes note of a file of manifests. Returns whether it has to be decrypted before its objects can be told apart.
    fn note_source(&self, source: &Arc<SourceText>) -> bool {
        // A damaged file is reported by its reader, or by the check for ciphertext.
        let Ok(Some(file)) = EncryptedFile::parse(source.text.as_bytes(), &source.path) else { return false };
        let documents = file.stored_documents();
        for mac in documents.iter().filter_map(|document| mac_of(document.as_map()?)) {
            let mut files = self.files.lock();
            let known = files.entry(mac.into()).or_default();
            known.extend(known.iter().all(|known| known.path != source.path).then(|| source.clone()));
        }
        let has_manifest_name = matches!(Format::of_path(&source.path), Format::Yaml);
        (file.format() == Format::Binary && has_manifest_name) || documents.iter().any(objects::hides_identity)
    }

    /// Like [`Self::note_source`], for a file that another program will read.
    pub(super) fn note_file(&self, path: &Path) -> bool {
        path.is_file() && self.context.controller().read_source(path).is_ok_and(|source| self.note_source(&source))
    }

    /// Makes a file of manifests fit to be parsed. Its objects still have to pass [`Self::decrypt_documents`].
    pub(super) fn prepare_manifests(&self, source: Arc<SourceText>) -> Result<Arc<SourceText>> {
        if self.note_source(&source) { self.decrypt_source(source) } else { Ok(source) }
    }

    /// Decrypts objects that SOPS has encrypted, SOPS files in a Secret's values, and vaults. Any other ciphertext is
    /// an error.
    pub(super) fn decrypt_documents(&self, mut documents: Vec<Document>) -> Result<Vec<Document>> {
        for document in &mut documents {
            let body = &mut document.body;
            let decrypted = self.decrypt_object(body, MacCheck::Skip).and_then(|()| objects::refuse_ciphertext(body));
            if let Err(error) = decrypted.and_then(|()| decrypt_values(body, &self.context)) {
                return Err(error
                    .context(format!("the {} `{}`", document.kind(), document.name()))
                    .at(&document.location));
            }
        }
        Ok(documents)
    }
}

/// Whether SOPS has encrypted the file, which does not take a key to tell.
pub(super) fn is_sops_file(content: &[u8], name: &Path) -> bool {
    !matches!(EncryptedFile::parse(content, name), Ok(None))
}

fn unknown_file(what: &str) -> PathBuf {
    format!("({what})").into()
}
