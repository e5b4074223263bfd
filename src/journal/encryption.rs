//! Encrypts the details of journal entries, which hold the earlier contents of targets.

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::value::{Error, Result};

/// The key that encrypts a journal. Its `id` is stored in the journal's header.
pub(super) struct JournalKey {
    cipher: LessSafeKey,
    pub id: String,
}

impl JournalKey {
    /// `secret` is long and random, so it needs no slow hash.
    pub(super) fn new(secret: &str) -> Self {
        let derive = |purpose: &str| Sha256::digest(format!("runbook journal {purpose}\n{}", secret.trim()));
        let key = UnboundKey::new(&CHACHA20_POLY1305, &derive("key")).expect("a digest is as long as a key");
        Self { cipher: LessSafeKey::new(key), id: hex::encode(&derive("id")[..8]) }
    }

    /// Encrypts `content`. `label` is the associated data, so the result can be decrypted only under the same label.
    pub(super) fn encrypt(&self, label: &str, content: &impl Serialize) -> Result<String> {
        let nonce: [u8; NONCE_LEN] = rand::random();
        let mut bytes = serde_json::to_vec(content).map_err(|cause| Error::new(cause.to_string()))?;
        let sealed =
            self.cipher.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(label), &mut bytes);
        sealed.map_err(|_| Error::new("it is too large to encrypt"))?;
        Ok(BASE64_STANDARD.encode([&nonce[..], &bytes].concat()))
    }

    pub(super) fn decrypt<T: DeserializeOwned>(&self, label: &str, sealed: &str) -> Option<T> {
        let mut bytes = BASE64_STANDARD.decode(sealed).ok()?;
        let (nonce, rest) = bytes.split_first_chunk_mut()?;
        let plain = self.cipher.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(label), rest).ok()?;
        serde_json::from_slice(plain).ok()
    }
}
