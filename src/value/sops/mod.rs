//! Files that SOPS has encrypted: recognizing them, decrypting their values with a data key, and verifying their MAC.
//!
//! Finding the data key needs the environment and other programs, so `controller/sops` does that.

mod cipher;
mod flat;
mod json;
mod metadata;
mod tree;
mod yaml_reader;
mod yaml_writer;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use itertools::Itertools;
use regex::Regex;

pub(crate) use self::cipher::{has_ciphertext, mac_error};
pub(crate) use self::metadata::{Metadata, Recipient};
use self::tree::Node;
use super::{Error, Map, Result, SourceText, Value};

pub(crate) const METADATA_KEY: &str = "sops";
/// The key under which a binary file's content is stored.
const BINARY_KEY: &str = "data";

/// The values of SOPS's `--input-type` and `--output-type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    Yaml,
    Json,
    Dotenv,
    Ini,
    Binary,
}

/// The spaces for each level, where the configuration of SOPS sets them.
#[derive(Clone, Copy, Default)]
pub(crate) struct Indentation {
    pub yaml: Option<usize>,
    pub json: Option<usize>,
}

impl Format {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Yaml => "yaml",
            Self::Json => "json",
            Self::Dotenv => "dotenv",
            Self::Ini => "ini",
            Self::Binary => "binary",
        }
    }

    pub(crate) fn from_name(name: &str) -> Option<Self> {
        [Self::Yaml, Self::Json, Self::Dotenv, Self::Ini, Self::Binary].into_iter().find(|format| format.name() == name)
    }

    /// The format that SOPS takes a file of this name to have.
    pub(crate) fn of_path(path: &Path) -> Self {
        match path.to_string_lossy().rsplit_once('.').map(|(_, extension)| extension) {
            Some("yaml" | "yml") => Self::Yaml,
            Some("json" | "dockerconfigjson") => Self::Json,
            Some("env") => Self::Dotenv,
            Some("ini") => Self::Ini,
            _ => Self::Binary,
        }
    }

    /// Whether SOPS can take a file that is `stored` in one format for one of this format.
    pub(crate) fn reads(self, stored: Self) -> bool {
        self == stored || (matches!(stored, Self::Json | Self::Binary) && !matches!(self, Self::Dotenv | Self::Ini))
    }

    fn read(self, text: &str) -> Result<Vec<Node>> {
        match self {
            Self::Yaml => yaml_reader::read(text),
            Self::Json | Self::Binary => json::read(text).map(|document| vec![document]),
            Self::Dotenv => flat::read_dotenv(text).map(|document| vec![document]),
            Self::Ini => flat::read_ini(text).map(|document| vec![document]),
        }
    }

    fn write(self, documents: &[Node], indentation: Indentation) -> Result<Vec<u8>> {
        let first = documents.first().unwrap_or(&Node::Null);
        match self {
            Self::Yaml => {
                Ok(documents.iter().map(|document| yaml_writer::write(document, indentation.yaml)).join("---\n").into())
            }
            Self::Json => json::write(first, indentation.json).map(String::into_bytes),
            Self::Dotenv => flat::write_dotenv(first).map(String::into_bytes),
            Self::Ini => flat::write_ini(first).map(String::into_bytes),
            Self::Binary => match first.get(BINARY_KEY) {
                Some(Node::Text(content)) => Ok(content.clone()),
                _ => Err(Error::new(format!("it is not a binary file, because it has no text under `{BINARY_KEY}`"))),
            },
        }
    }
}

/// Whether a mapping has the metadata of SOPS.
pub(crate) fn is_encrypted(content: &Map) -> bool {
    mac_of(content).is_some()
}

/// A quick test that no SOPS file fails.
pub(crate) fn may_be_encrypted(content: &[u8]) -> bool {
    [cipher::PREFIX, METADATA_KEY].iter().all(|part| memchr::memmem::find(content, part.as_bytes()).is_some())
}

/// Whether any text in the value starts as ciphertext does.
pub(crate) fn may_be_ciphertext(value: &Value) -> bool {
    let mut is_found = false;
    value.for_each_scalar(&mut |scalar| {
        is_found |= scalar.as_str().is_some_and(|text| text.starts_with(cipher::PREFIX));
    });
    is_found
}

/// The encrypted MAC of a mapping, which tells the file that it comes from.
pub(crate) fn mac_of(content: &Map) -> Option<&str> {
    content.get(METADATA_KEY)?.get("mac")?.as_str().filter(|mac| mac.starts_with(cipher::PREFIX))
}

/// Documents that were encrypted together, or one that is not encrypted. People join such files with `---`, and Flux
/// accepts that.
pub(crate) struct Part {
    /// They still have their metadata.
    documents: Vec<Node>,
    pub metadata: Option<Metadata>,
}

/// A file that SOPS has encrypted.
pub struct EncryptedFile {
    format: Format,
    parts: Vec<Part>,
}

impl EncryptedFile {
    /// Returns `None` for any other content. The format is told from the content, because names such as `key.enc` are
    /// common. The name only decides whether JSON with nothing but `data` is a binary file.
    pub fn parse(content: &[u8], name: &Path) -> Result<Option<Self>> {
        let text = may_be_encrypted(content).then(|| std::str::from_utf8(content).ok()).flatten();
        let Some(text) = text.map(|text| text.trim_start_matches('\u{feff}')) else { return Ok(None) };
        let has_line = |start: &str| text.lines().any(|line| line.starts_with(start));
        let mut format = if has_line("sops_mac=ENC[") {
            Format::Dotenv
        } else if has_line("[sops]") {
            Format::Ini
        } else if serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok() {
            Format::Json
        } else {
            Format::Yaml
        };
        let documents = match format.read(text) {
            Ok(documents) => documents,
            // This may be a script or a template that mentions SOPS.
            Err(_) if matches!(format, Format::Yaml | Format::Json) && !has_line("sops:") => return Ok(None),
            Err(error) => return Err(error),
        };
        let mut parts: Vec<Part> = Vec::new();
        for document in documents {
            let metadata = Metadata::read(&document, format)?;
            match parts.last_mut() {
                Some(last) if last.metadata == metadata => last.documents.push(document),
                _ => parts.push(Part { documents: vec![document], metadata }),
            }
        }
        let Some(first) = parts.iter().find(|part| part.metadata.is_some()) else { return Ok(None) };
        let is_binary =
            |document: &Node| document.entries().len() == 2 && matches!(document.get(BINARY_KEY), Some(Node::Text(_)));
        if format == Format::Json && Format::of_path(name) != Format::Json && first.documents.iter().all(is_binary) {
            format = Format::Binary;
        }
        Ok(Some(Self { format, parts }))
    }

    pub(crate) fn format(&self) -> Format {
        self.format
    }

    /// The encrypted documents as they are stored.
    pub(crate) fn stored_documents(&self) -> Vec<Value> {
        let encrypted = self.parts.iter().filter(|part| part.metadata.is_some());
        encrypted.flat_map(|part| &part.documents).map(Node::to_value).collect()
    }

    /// Has `decrypt_part` decrypt each part that is encrypted.
    pub(crate) fn decrypt(
        &self,
        mut decrypt_part: impl FnMut(&Part, &Metadata) -> Result<Vec<Node>>,
    ) -> Result<DecryptedFile> {
        let mut file =
            DecryptedFile { format: self.format, documents: Vec::new(), stored: Vec::new(), values: HashMap::new() };
        for part in &self.parts {
            let Some(metadata) = &part.metadata else {
                file.documents.extend_from_slice(&part.documents);
                continue;
            };
            let plain = decrypt_part(part, metadata)?;
            for (stored, plain) in part.contents(self.format).zip(&plain) {
                pair_values(&stored, plain, &mut file.values);
                file.stored.push(stored.to_value());
            }
            file.documents.extend(plain);
        }
        Ok(file)
    }

    /// Decrypts the file with the data key itself.
    pub fn decrypt_with_key(&self, key: &[u8], mac: MacCheck) -> Result<DecryptedFile> {
        self.decrypt(|part, metadata| part.decrypt(self.format, metadata, key, mac))
    }
}

/// Each value is authenticated with its path in any case. The MAC also covers their order, and what is not encrypted.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum MacCheck {
    Verify,
    /// For an object that Kustomize has rewritten, and whose file is out of reach.
    Skip,
}

impl Part {
    /// The documents without their metadata.
    fn contents(&self, format: Format) -> impl Iterator<Item = Node> {
        self.documents.iter().map(move |document| {
            let is_content =
                |(key, _): &&(String, Node)| metadata::flat_name(key, format).is_none() && key != METADATA_KEY;
            Node::Map(document.entries().iter().filter(is_content).cloned().collect())
        })
    }

    pub(crate) fn decrypt(&self, format: Format, metadata: &Metadata, key: &[u8], mac: MacCheck) -> Result<Vec<Node>> {
        cipher::decrypt_documents(self.contents(format).collect(), metadata, key, mac)
    }

    /// The part as a file of its own, for the `sops` program.
    pub(crate) fn to_file(&self, format: Format) -> Result<Vec<u8>> {
        (if format == Format::Binary { Format::Json } else { format }).write(&self.documents, Indentation::default())
    }

    /// Reads what the `sops` program has printed for [`Self::to_file`].
    pub(crate) fn read_decrypted(printed: Vec<u8>, format: Format) -> Result<Vec<Node>> {
        if format == Format::Binary {
            return Ok(vec![Node::Map(vec![(BINARY_KEY.into(), Node::Text(printed))])]);
        }
        format.read(&String::from_utf8_lossy(&printed))
    }
}

/// Adds each ciphertext in `stored` to `values`, with what stands in its place in `plain`.
fn pair_values(stored: &Node, plain: &Node, values: &mut HashMap<String, Value>) {
    match (stored, plain) {
        (Node::Map(entries), Node::Map(decrypted)) => {
            let decrypted: HashMap<_, _> = decrypted.iter().map(|(key, value)| (key, value)).collect();
            for (stored, plain) in entries.iter().filter_map(|(key, stored)| Some((stored, decrypted.get(key)?))) {
                pair_values(stored, plain, values);
            }
        }
        (Node::List(items), Node::List(decrypted)) => {
            let [items, decrypted] = [items, decrypted].map(|list| list.iter().filter(|item| !item.is_comment()));
            items.zip(decrypted).for_each(|(stored, plain)| pair_values(stored, plain, values));
        }
        (Node::Text(text), _) if stored != plain && !stored.is_comment() => {
            values.insert(String::from_utf8_lossy(text).into_owned(), plain.to_value());
        }
        _ => {}
    }
}

/// The content of a file that SOPS had encrypted.
pub struct DecryptedFile {
    format: Format,
    documents: Vec<Node>,
    /// The documents that were encrypted, with their ciphertext and without their metadata.
    stored: Vec<Value>,
    /// The value of each ciphertext.
    values: HashMap<String, Value>,
}

impl DecryptedFile {
    pub(crate) fn format(&self) -> Format {
        self.format
    }

    /// The bytes that `sops decrypt` prints. A Secret that is made of them has to be the one that Flux makes.
    pub fn to_bytes(&self, format: Format) -> Result<Vec<u8>> {
        format.write(&self.documents, Indentation::default())
    }

    /// Like [`Self::to_bytes`], for the part that a path such as `["key"][0]` leads to. Text is given as it is.
    pub(crate) fn extract(&self, path: &str, format: Format, indentation: Indentation) -> Result<Vec<u8>> {
        static STEP: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"\[(?:"(.*?)"|'(.*?)'|([0-9]+))\]"#).expect("a valid pattern"));
        if path.is_empty() {
            return format.write(&self.documents, indentation);
        } else if !STEP.replace_all(path, "").is_empty() {
            return Err(Error::new(format!(r#"`extract` must be like `["key"][0]`, not `{path}`"#)));
        }
        let mut node = self.documents.first().unwrap_or(&Node::Null);
        for step in STEP.captures_iter(path) {
            let found = match (node, step.get(1).or(step.get(2))) {
                (_, Some(key)) => node.get(key.as_str()),
                (Node::List(items), None) => step[3].parse().ok().and_then(|index: usize| items.get(index)),
                _ => None,
            };
            node = found.ok_or_else(|| Error::new(format!("`extract` finds nothing at `{}`", &step[0])))?;
        }
        match node {
            Node::Text(text) => Ok(text.clone()),
            other => format.write(std::slice::from_ref(other), indentation),
        }
    }

    /// The decrypted text, whose lines no error shows.
    pub(crate) fn to_source(&self, path: &Path) -> Result<Arc<SourceText>> {
        let text = String::from_utf8_lossy(&self.to_bytes(self.format)?).into_owned();
        Ok(Arc::new(SourceText { path: path.into(), text, is_confidential: true }))
    }

    /// The documents that were encrypted, as [`Self::restore`] gives them.
    pub(crate) fn restored_documents(&self) -> impl Iterator<Item = Value> {
        self.stored.iter().map(|document| self.restore(document))
    }

    /// The values that were encrypted.
    pub(crate) fn secret_values(&self) -> impl Iterator<Item = &Value> {
        self.values.values()
    }

    /// Decrypts a document that another reader has loaded from the file, and marks the values that were encrypted.
    /// Text keeps its trust and its location, where an error can show only ciphertext.
    pub(crate) fn restore(&self, stored: &Value) -> Value {
        let mut content = stored.clone();
        if let Some(map) = content.as_map_mut().filter(|map| is_encrypted(map)) {
            map.remove(METADATA_KEY);
        }
        self.restore_value(&content)
    }

    fn restore_value(&self, stored: &Value) -> Value {
        let plain_of = |value: &Value| self.values.get(value.as_str()?);
        match stored {
            Value::Text(text) => match plain_of(stored) {
                Some(Value::Text(plain)) => text.derive(plain.to_shared()).into_secret().into(),
                plain => plain.unwrap_or(stored).clone(),
            },
            Value::List(items) => {
                let values = items.iter().filter(|item| !item.as_str().is_some_and(cipher::is_comment));
                values.map(|item| self.restore_value(item)).collect()
            }
            Value::Map(map) => {
                let needs_mark = |value: &Value| plain_of(value).is_some_and(|plain| plain.as_text().is_none());
                let entries = map.iter().map(|(key, value)| match key.as_text() {
                    Some(name) if value.as_items().iter().any(needs_mark) => {
                        (name.clone().into_secret_key().into(), self.restore_value(value))
                    }
                    _ => (key.clone(), self.restore_value(value)),
                });
                entries.collect::<Map>().into()
            }
            other => other.clone(),
        }
    }
}
