//! Vault and SOPS in manifests and in what they are made of. Decrypted values are secrets, and ciphertext never
//! reaches the cluster.

mod objects;
mod vault;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

pub(super) use self::vault::{add_file_secrets, decrypt_values};
use super::manifests::Document;
use crate::contract::Context;
use crate::controller::{SopsKeys, is_missing_key};
use crate::value::sops::{DecryptedFile, EncryptedFile, Format, MacCheck, mac_of};
use crate::value::{Error, Result, SourceText, Value};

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
        Self {
            context: context.clone(),
            keys: context.sops_keys(),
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
        match &opened {
            Some(file) if file.format() == Format::Binary => {
                add_file_secrets(&file.to_bytes(Format::Binary)?, self.context.secrets());
            }
            Some(file) => {
                file.restored_documents().for_each(|document| objects::add_secrets(document, self.context.secrets()));
            }
            None => {}
        }
        Ok(opened)
    }

    /// Like [`Self::open`], but leaves a file of objects that are decrypted in the cluster.
    fn open_file(&self, content: &[u8], name: &Path) -> Result<Option<Arc<DecryptedFile>>> {
        if is_sops_file(content, name) { self.open(content, name, MacCheck::Verify) } else { Ok(None) }
    }

    /// Decrypts content that SOPS has encrypted, to the bytes that `sops decrypt` prints.
    fn decrypt_content(&self, content: &[u8], name: &Path) -> Result<Option<Vec<u8>>> {
        self.open_file(content, name)?.map(|file| file.to_bytes(file.format())).transpose()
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
        self.open_file(source.text.as_bytes(), &source.path)?
            .map_or(Ok(source.clone()), |file| file.to_source(&source.path))
    }

    /// Takes note of a file of manifests. Returns whether it has to be decrypted before its objects can be told apart.
    pub(super) fn note_source(&self, source: &Arc<SourceText>) -> bool {
        // A damaged file is reported by its reader, or by the check for ciphertext.
        let Ok(Some(file)) = EncryptedFile::parse(source.text.as_bytes(), &source.path) else { return false };
        let documents = file.stored_documents();
        for mac in documents.iter().filter_map(|document| mac_of(document.as_map()?)) {
            let mut files = self.files.lock();
            let known = files.entry(mac.into()).or_default();
            known.extend(known.iter().all(|known| known.text != source.text).then(|| source.clone()));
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
            let decrypted =
                self.decrypt_fully(&mut document.body).and_then(|()| decrypt_values(&mut document.body, &self.context));
            decrypted.map_err(|error| document.locate(error))?;
        }
        Ok(documents)
    }
}

/// Whether SOPS has encrypted the file, and it is not for the cluster to decrypt. That takes no key to tell.
pub(super) fn is_sops_file(content: &[u8], name: &Path) -> bool {
    let stays_encrypted = |document: &Value| objects::stays_encrypted(&document.to_json());
    let file = EncryptedFile::parse(content, name).transpose();
    file.is_some_and(|file| !file.is_ok_and(|file| file.stored_documents().iter().all(stays_encrypted)))
}
