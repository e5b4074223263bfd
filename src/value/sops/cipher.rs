//! Decrypts the values of documents with their data key, and verifies the MAC.

use std::sync::LazyLock;

use aes_gcm::aead::consts::U32;
use aes_gcm::aead::{Aead, Payload};
use aes_gcm::aes::Aes256;
use aes_gcm::{AesGcm, KeyInit, Nonce};
use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use regex::Regex;
use sha2::{Digest, Sha256, Sha512};

use super::tree::Node;
use super::{MacCheck, Metadata};
use crate::value::{Error, Result};

pub(super) const PREFIX: &str = "ENC[";

static CIPHERTEXT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"ENC\[AES256_GCM,data:([A-Za-z0-9+/=]*),iv:([A-Za-z0-9+/=]+),tag:([A-Za-z0-9+/=]+),type:([a-z]+)\]";
    Regex::new(pattern).expect("a valid pattern")
});

/// Whether an encrypted value is anywhere in the text. An encrypted comment does not count.
pub(crate) fn has_ciphertext(text: &str) -> bool {
    text.contains(PREFIX) && CIPHERTEXT.find_iter(text).any(|found| !is_comment(found.as_str()))
}

pub(super) fn is_comment(text: &str) -> bool {
    text.starts_with(PREFIX) && text.ends_with(",type:comment]")
}

pub(crate) fn mac_error() -> Error {
    Error::new("its MAC does not match, so the file was altered after SOPS had encrypted it")
        .hint("if the edit was yours, save the file once more with `sops edit --ignore-mac`")
}

/// SOPS uses nonces of 32 bytes.
struct Cipher(AesGcm<Aes256, U32>);

impl Cipher {
    /// `place` is the additional data, which binds a value to its path.
    fn decrypt(&self, text: &str, place: &str) -> Option<Node> {
        let (whole, [data, nonce, tag, kind]) = CIPHERTEXT.captures(text)?.extract();
        let decode = |part| BASE64_STANDARD.decode(part).ok().filter(|_| whole == text);
        let nonce = Nonce::<U32>::try_from(decode(nonce)?.as_slice()).ok()?;
        let message = [decode(data)?, decode(tag)?].concat();
        let plain = self.0.decrypt(&nonce, Payload { msg: &message, aad: place.as_bytes() }).ok()?;
        if matches!(kind, "str" | "bytes") {
            return Some(Node::Text(plain));
        }
        let plain = String::from_utf8(plain).ok()?;
        match kind {
            "int" => plain.parse().ok().map(Node::Int),
            "float" => plain.parse().ok().map(Node::Float),
            "bool" => plain.to_lowercase().parse().ok().map(Node::Bool),
            "time" => Some(Node::Time(plain)),
            "comment" => Some(Node::Comment(plain)),
            _ => None,
        }
    }
}

/// The state of the one pass over a file's values.
struct Decryption<'a> {
    cipher: Cipher,
    metadata: &'a Metadata,
    hash: Sha512,
    path: Vec<String>,
}

impl Decryption<'_> {
    fn place(&self) -> String {
        self.path.iter().join(":") + ":"
    }

    fn altered_error(&self, problem: &str) -> Error {
        Error::new(format!("the value of `{}` {problem}, so the file was altered", self.path.iter().join(".")))
    }

    fn visit(&mut self, node: &mut Node) -> Result<()> {
        match node {
            Node::Null => {}
            Node::List(items) => items.iter_mut().try_for_each(|item| self.visit(item))?,
            Node::Map(entries) => {
                for (key, value) in entries {
                    let depth = self.path.len();
                    if !matches!(value, Node::Comment(_)) {
                        self.path.push(key.clone());
                    }
                    self.visit(value)?;
                    self.path.truncate(depth);
                }
            }
            // The MAC does not cover comments, and SOPS leaves one that it cannot decrypt as it is.
            Node::Comment(text) => {
                if let Some(plain @ Node::Comment(_)) = self.cipher.decrypt(text, &self.place()) {
                    *node = plain;
                }
            }
            scalar => self.visit_scalar(scalar)?,
        }
        Ok(())
    }

    fn visit_scalar(&mut self, scalar: &mut Node) -> Result<()> {
        let is_due = self.metadata.encrypts(&self.path);
        let ciphertext = scalar.as_str().filter(|text| text.starts_with("ENC[AES256_GCM,") && is_due != Some(false));
        let is_encrypted = ciphertext.is_some();
        if let Some(text) = ciphertext {
            let plain = self.cipher.decrypt(text, &self.place());
            *scalar = plain.ok_or_else(|| self.altered_error("cannot be decrypted"))?;
        } else if is_due == Some(true) && self.metadata.mac_only_encrypted && scalar.as_str() != Some("") {
            // The MAC would not notice this value.
            return Err(self.altered_error("is not encrypted"));
        }
        if (is_encrypted || !self.metadata.mac_only_encrypted) && !matches!(scalar, Node::Comment(_)) {
            self.hash.update(scalar.to_bytes());
        }
        Ok(())
    }
}

pub(super) fn decrypt_documents(
    mut documents: Vec<Node>,
    metadata: &Metadata,
    key: &[u8],
    mac: MacCheck,
) -> Result<Vec<Node>> {
    let cipher = AesGcm::new_from_slice(key).map_err(|_| Error::new("its data key has the wrong length"))?;
    let mut decryption = Decryption { cipher: Cipher(cipher), metadata, hash: Sha512::new(), path: Vec::new() };
    if metadata.mac_only_encrypted {
        decryption.hash.update(Sha256::digest("sops"));
    }
    documents.iter_mut().try_for_each(|document| decryption.visit(document))?;
    let computed = Node::Text(hex::encode_upper(decryption.hash.finalize()).into());
    if mac == MacCheck::Verify && decryption.cipher.decrypt(&metadata.mac, &metadata.last_modified) != Some(computed) {
        return Err(mac_error());
    }
    Ok(documents)
}
