//! Ansible Vault in an app's source.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use regex::Regex;

use crate::cluster::Json;
use crate::contract::Context;
use crate::controller::Secrets;
use crate::value::{Error, Result, SourceText, vault, yaml};

/// Parts of `$ANSIBLE_VAULT;` as it is, and in base64 at each of the three offsets.
const HEADER_FRAGMENTS: [&str; 4] = ["$ANSIBLE_VAULT;", "JEFOU0lCTEVfVkFVTFQ7", "QU5TSUJMRV9WQVVM", "TlNJQkxFX1ZBVUxU"];

/// Adds the content of a decrypted file to `secrets`: its values if it is YAML, and else its text and what follows each
/// `=`.
pub(in crate::modules::k8s) fn add_file_secrets(plain: &[u8], secrets: &Secrets) {
    let Ok(text) = std::str::from_utf8(plain) else { return secrets.add(&BASE64_STANDARD.encode(plain)) };
    let documents = yaml::load_as_kubectl(&SourceText::new("", text)).unwrap_or_default();
    let is_manifest = documents.iter().any(|document| document.get("kind").is_some());
    if !is_manifest {
        secrets.add(text);
    }
    for document in &documents {
        add_values(&document.to_json(), is_manifest, secrets);
    }
    if documents.iter().all(|document| document.as_map().is_none()) {
        for (_, value) in
            text.lines().filter_map(|line| line.split_once('=')).filter(|(_, value)| !value.starts_with('='))
        {
            secrets.add(value.trim().trim_matches(['"', '\'']));
        }
    }
}

/// What names an object or an item stays readable, because a plan that hides it cannot be reviewed.
fn add_values(value: &Json, is_manifest: bool, secrets: &Secrets) {
    const NAMING_KEYS: &[&str] = &["apiVersion", "kind", "metadata", "name", "type", "selector", "op", "path"];
    match value {
        Json::String(text) => secrets.add(text),
        Json::Array(items) => items.iter().for_each(|item| add_values(item, is_manifest, secrets)),
        Json::Object(fields) => {
            for (_, inner) in fields.iter().filter(|(key, _)| !is_manifest || !NAMING_KEYS.contains(&key.as_str())) {
                add_values(inner, is_manifest, secrets);
            }
        }
        _ => {}
    }
}

/// Decrypts each value that is a vault, as it is or in base64, and returns whether there was one. Cipher text within
/// other text is an error.
pub(in crate::modules::k8s) fn decrypt_values(value: &mut Json, context: &Context) -> Result<bool> {
    // This is the form that a `!vault` value has in JSON.
    if let Some(envelope) = value.get("__ansible_vault") {
        *value = envelope.clone();
    }
    match value {
        Json::String(text) if HEADER_FRAGMENTS.iter().any(|fragment| text.contains(fragment)) => {
            let decoded = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).ok();
            let content = decoded.as_deref().map_or(text.as_str().into(), String::from_utf8_lossy);
            let Some(plain) = decrypt(&content, context)? else { return Ok(false) };
            *text = match decoded {
                Some(_) => BASE64_STANDARD.encode(plain),
                None => String::from_utf8(plain).map_err(|_| Error::new("a vault in it does not hold text"))?,
            };
            Ok(true)
        }
        Json::Array(items) => items.iter_mut().try_fold(false, |any, item| Ok(decrypt_values(item, context)? || any)),
        Json::Object(fields) => {
            fields.values_mut().try_fold(false, |any, inner| Ok(decrypt_values(inner, context)? || any))
        }
        _ => Ok(false),
    }
}

/// Returns `None` if the text only mentions the header of a vault.
fn decrypt(text: &str, context: &Context) -> Result<Option<Vec<u8>>> {
    static CIPHER_TEXT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\$ANSIBLE_VAULT;[0-9.]+;AES256\S*?(\s|\\[rn])+[0-9a-fA-F]{32}").expect("a valid pattern")
    });
    if !CIPHER_TEXT.is_match(text) {
        return Ok(None);
    }
    let is_whole = text.split_whitespace().skip(1).all(|line| line.chars().all(|digit| digit.is_ascii_hexdigit()));
    if !is_whole || !vault::is_encrypted(text.trim().as_bytes()) {
        return Err(Error::new("it holds the cipher text of a vault within other text")
            .hint("encrypt the whole file, or give the value in the task"));
    }
    let plain = context.controller().keyring.decrypt(text.split_whitespace().join("\n").as_bytes())?;
    add_file_secrets(&plain, context.secrets());
    Ok(Some(plain))
}
