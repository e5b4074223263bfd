//! Compresses and encrypts the details of journal entries, and the earlier contents of targets.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::bufread::{GzDecoder, GzEncoder};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::value::{Error, Result};

/// Compressing an entry that is shorter than this costs more time than writing it.
const MIN_COMPRESSED_LENGTH: usize = 8 << 10;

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

    /// Encrypts `content` as text. `label` is the associated data, so the result can be decrypted only under that label.
    pub(super) fn encrypt(&self, label: &str, content: &impl Serialize) -> Result<String> {
        let json = serde_json::to_vec(content).map_err(|cause| Error::new(cause.to_string()))?;
        let sealed = if json.len() < MIN_COMPRESSED_LENGTH {
            self.seal(label, json)
        } else {
            self.compress_and_encrypt(label, &json)
        };
        Ok(BASE64_STANDARD.encode(sealed?))
    }

    pub(super) fn decrypt<T: DeserializeOwned>(&self, label: &str, sealed: &str) -> Option<T> {
        let plain = self.open(label, BASE64_STANDARD.decode(sealed).ok()?)?;
        serde_json::from_slice(&if plain.starts_with(b"{") { plain } else { decompress(&plain)? }).ok()
    }

    pub(super) fn compress_and_encrypt(&self, label: &str, bytes: &[u8]) -> Result<Vec<u8>> {
        let mut compressed = Vec::new();
        GzEncoder::new(bytes, Compression::fast())
            .read_to_end(&mut compressed)
            .map_err(|cause| Error::new(cause.to_string()))?;
        self.seal(label, compressed)
    }

    pub(super) fn decrypt_and_decompress(&self, label: &str, sealed: Vec<u8>) -> Option<Vec<u8>> {
        decompress(&self.open(label, sealed)?)
    }

    fn seal(&self, label: &str, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
        let nonce: [u8; NONCE_LEN] = rand::random();
        let sealed =
            self.cipher.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(label), &mut bytes);
        sealed.map_err(|_| Error::new("it is too large to encrypt"))?;
        Ok([&nonce[..], &bytes].concat())
    }

    fn open(&self, label: &str, mut sealed: Vec<u8>) -> Option<Vec<u8>> {
        let (nonce, rest) = sealed.split_first_chunk_mut()?;
        Some(self.cipher.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(label), rest).ok()?.to_vec())
    }
}

fn decompress(compressed: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    GzDecoder::new(compressed).read_to_end(&mut bytes).ok().map(|_| bytes)
}
