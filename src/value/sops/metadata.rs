//! What SOPS stores beside the values: the encrypted data keys, the MAC, and which values it has encrypted.

use std::collections::BTreeMap;

use regex::Regex;

use super::tree::Node;
use super::{Format, METADATA_KEY, cipher};
use crate::value::{Error, Result};

/// Each kind of master key, with the field that identifies one.
const KEY_KINDS: [(&str, &str); 7] = [
    ("age", "recipient"),
    ("pgp", "fp"),
    ("kms", "arn"),
    ("gcp_kms", "resource_id"),
    ("azure_kv", "name"),
    ("hc_vault", "key_name"),
    ("hckms", "key_id"),
];

/// A key that the data key was encrypted for.
pub(crate) struct Recipient {
    pub kind: &'static str,
    pub name: String,
    pub encrypted_key: String,
    /// It then opens only a share of the data key.
    pub is_in_group: bool,
}

pub(crate) struct Metadata {
    pub recipients: Vec<Recipient>,
    pub(super) mac: String,
    pub(super) last_modified: String,
    pub(super) mac_only_encrypted: bool,
    /// The pattern for a key on a value's path, and whether a match means that the value is encrypted.
    rule: Option<(Regex, bool)>,
}

impl PartialEq for Metadata {
    fn eq(&self, other: &Self) -> bool {
        self.mac == other.mac
    }
}

impl Metadata {
    /// Returns `None` if the document has none.
    pub(super) fn read(document: &Node, format: Format) -> Result<Option<Self>> {
        let mut fields = BTreeMap::new();
        for (key, value) in document.entries() {
            if let Some(name) = flat_name(key, format) {
                flatten(name.into(), value, &mut fields);
            } else if key == METADATA_KEY {
                value.entries().iter().for_each(|(name, value)| flatten(name.clone(), value, &mut fields));
            }
        }
        let field = |name: &str| fields.get(name).map(String::as_str).filter(|value| !value.is_empty());
        let Some(mac) = field("mac").filter(|mac| mac.starts_with(cipher::PREFIX)) else { return Ok(None) };
        let mut recipients = Vec::new();
        for (path, encrypted_key) in &fields {
            let Some(entry) = path.strip_suffix("__map_enc") else { continue };
            let list = entry.rsplit("__map_").next().unwrap_or(entry);
            let kind = KEY_KINDS.iter().find(|(kind, _)| list.split("__").next() == Some(kind));
            let (kind, naming_field) = kind.copied().unwrap_or(("other", ""));
            recipients.push(Recipient {
                kind,
                name: field(&format!("{entry}__map_{naming_field}")).unwrap_or_default().into(),
                encrypted_key: encrypted_key.replace("\\n", "\n"),
                is_in_group: entry.starts_with("key_groups"),
            });
        }
        let rules = [("encrypted", true), ("unencrypted", false)].into_iter().filter_map(|(name, encrypts)| {
            let suffix = field(&format!("{name}_suffix")).map(|suffix| regex::escape(suffix) + "$");
            Some((suffix.or_else(|| field(&format!("{name}_regex")).map(String::from))?, encrypts))
        });
        let is_by_comment =
            ["encrypted_comment_regex", "unencrypted_comment_regex"].into_iter().any(|name| field(name).is_some());
        // Without a rule, the values themselves still show which of them are encrypted.
        let rule = rules
            .filter(|_| !is_by_comment)
            .find_map(|(pattern, encrypts)| Some((Regex::new(&pattern).ok()?, encrypts)));
        Ok(Some(Self {
            recipients,
            mac: mac.into(),
            last_modified: field("lastmodified")
                .ok_or_else(|| Error::new("its metadata has no `lastmodified`"))?
                .into(),
            mac_only_encrypted: field("mac_only_encrypted").is_some_and(|flag| flag.eq_ignore_ascii_case("true")),
            rule,
        }))
    }

    /// Whether SOPS encrypts the value at this path, if the path decides that.
    pub(super) fn encrypts(&self, path: &[String]) -> Option<bool> {
        let (pattern, encrypts) = self.rule.as_ref()?;
        Some(path.iter().any(|key| pattern.is_match(key)) == *encrypts)
    }
}

/// The name of the field of the metadata that a key of a dotenv file stands for.
pub(super) fn flat_name(key: &str, format: Format) -> Option<&str> {
    key.strip_prefix("sops_").filter(|_| format == Format::Dotenv)
}

/// Gives nested metadata the names that it has in dotenv and INI files, so that one reader serves all formats.
fn flatten(name: String, node: &Node, fields: &mut BTreeMap<String, String>) {
    match node {
        Node::Map(entries) => {
            for (key, value) in entries {
                flatten(format!("{name}__map_{key}"), value, fields);
            }
        }
        Node::List(items) => {
            items.iter().enumerate().for_each(|(index, item)| flatten(format!("{name}__list_{index}"), item, fields));
        }
        scalar => drop(fields.insert(name, String::from_utf8_lossy(&scalar.to_bytes()).into_owned())),
    }
}
