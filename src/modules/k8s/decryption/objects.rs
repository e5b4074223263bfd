//! SOPS in one object: decrypting it, the objects that have to stay encrypted, and the check for ciphertext.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Decryptor, IDENTIFYING_FIELDS, unknown_file};
use crate::cluster::{Json, text};
use crate::controller::Secrets;
use crate::value::sops::{MacCheck, has_ciphertext, mac_of};
use crate::value::{Error, Result, SecretOrigin, SourceText, Value};

/// Flux's annotation, with the value `disabled`, for an object that something in the cluster decrypts.
const DECRYPT_ANNOTATION: &str = "kustomize.toolkit.fluxcd.io/decrypt";

/// Several operators have a `SopsSecret`, which they decrypt in the cluster.
fn stays_encrypted(object: &Json) -> bool {
    text(&object["kind"]).ends_with("SopsSecret")
        || text(&object["metadata"]["annotations"][DECRYPT_ANNOTATION]).eq_ignore_ascii_case("disabled")
}

fn is_secret(object: &Json) -> bool {
    object["kind"] == "Secret" && object["apiVersion"] == "v1"
}

/// Whether what names the object is encrypted too. The items of a `List` lose its metadata when they are taken out.
pub(super) fn hides_identity(stored: &Value) -> bool {
    let field = |path: &[&str]| stored.get_path(path).and_then(Value::as_str).unwrap_or_default();
    let is_hidden =
        field(&["kind"]).ends_with("List") || IDENTIFYING_FIELDS.iter().any(|path| has_ciphertext(field(path)));
    is_hidden && stored.get("kind").is_some() && !stays_encrypted(&stored.to_json())
}

/// Registers the values that were encrypted. What names an object stays readable, or a plan could not be reviewed.
pub(super) fn add_secrets(mut restored: Value, secrets: &Secrets) {
    if restored.get("apiVersion").is_some() {
        let encoded = restored.get("data").and_then(Value::as_map).into_iter().flat_map(|data| data.values());
        for value in encoded.filter_map(Value::as_text).filter(|value| value.has_secret()) {
            let decoded = decode(value).and_then(|bytes| String::from_utf8(bytes).ok());
            secrets.add(&decoded.unwrap_or_default());
        }
        if let Some(object) = restored.as_map_mut() {
            for key in ["apiVersion", "kind", "type"] {
                object.remove(key);
            }
            if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_map_mut) {
                metadata.remove("name");
                metadata.remove("namespace");
            }
        }
    }
    add_marked(&restored, false, secrets);
}

fn add_marked(value: &Value, is_under_mark: bool, secrets: &Secrets) {
    match value {
        Value::Map(map) => {
            for (key, value) in map.iter() {
                add_marked(value, SecretOrigin::None.of_entry(key) == SecretOrigin::Mark, secrets);
            }
        }
        Value::List(items) => items.iter().for_each(|item| add_marked(item, is_under_mark, secrets)),
        scalar if is_under_mark || scalar.as_text().is_some_and(|text| text.has_secret()) => secrets.add_all(scalar),
        _ => {}
    }
}

fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(text.replace(char::is_whitespace, "")).ok()
}

impl Decryptor {
    /// Decrypts the object, and the SOPS files in a Secret's values. `mac` is for an object from no known file.
    pub(in crate::modules::k8s) fn decrypt_object(&self, object: &mut Json, mac: MacCheck) -> Result<()> {
        if stays_encrypted(object) {
            return Ok(());
        }
        let stored = object.get("sops").map(|_| Value::from(&*object)).unwrap_or_default();
        if let Some(stored_mac) = stored.as_map().and_then(mac_of) {
            let known = self.files.lock().get(stored_mac).cloned();
            let mac = if known.is_some() { MacCheck::Verify } else { mac };
            let itself = || vec![SourceText::new(unknown_file("the object"), object.to_string())];
            // Copies of one file have the same MAC, and the object may come from any of them.
            for source in known.unwrap_or_else(itself) {
                if let Some(file) = self.open(source.text.as_bytes(), &source.path, mac)? {
                    *object = file.restore(&stored).to_json();
                }
            }
        }
        for (field, is_encoded) in [("data", true), ("stringData", false)] {
            let values = is_secret(object).then(|| object.get_mut(field)?.as_object_mut()).flatten();
            for (key, value) in values.into_iter().flatten() {
                let content = if is_encoded { decode(text(value)).unwrap_or_default() } else { text(value).into() };
                let Some(plain) = self.decrypt_content(&content, Path::new(key))? else { continue };
                let not_text = |_| Error::new(format!("`{key}` is not text, so it belongs in `data`"));
                *value = if is_encoded {
                    BASE64_STANDARD.encode(plain)
                } else {
                    String::from_utf8(plain).map_err(not_text)?
                }
                .into();
            }
        }
        Ok(())
    }
}

pub(super) fn refuse_ciphertext(object: &Json) -> Result<()> {
    // A Kustomization of Flux is not deployed, and its `patches` may hold what is decrypted after its own build.
    if stays_encrypted(object) || text(&object["apiVersion"]).starts_with("kustomize.toolkit.fluxcd.io/") {
        return Ok(());
    }
    let is_encoded = |field: &str| field == "binaryData" || (field == "data" && is_secret(object));
    let mut fields = object.as_object().into_iter().flatten();
    let Some(path) =
        fields.find_map(|(field, value)| Some(format!("{field}{}", find_ciphertext(value, is_encoded(field))?)))
    else {
        return Ok(());
    };
    Err(Error::new(format!(
        "`{path}` holds ciphertext of SOPS, without the metadata to decrypt it or outside a Secret"
    ))
    .hint(format!("if the cluster decrypts it, give the object the annotation `{DECRYPT_ANNOTATION}: disabled`")))
}

/// Returns the path to the first ciphertext.
fn find_ciphertext(value: &Json, is_encoded: bool) -> Option<String> {
    match value {
        Json::String(text) => {
            let decoded = is_encoded.then(|| decode(text)).flatten().unwrap_or_default();
            (has_ciphertext(text) || has_ciphertext(&String::from_utf8_lossy(&decoded))).then(String::new)
        }
        Json::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(index, item)| Some(format!("[{index}]{}", find_ciphertext(item, is_encoded)?))),
        Json::Object(fields) => {
            fields.iter().find_map(|(key, inner)| Some(format!(".{key}{}", find_ciphertext(inner, is_encoded)?)))
        }
        _ => None,
    }
}
