//! Serializes paths and file contents, which need not be UTF-8, in a form that JSON can hold.

use std::ffi::OsString;
use std::ops::Deref;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum StoredBytes {
    Text(String),
    Binary { base64: String },
}

pub(super) fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    match str::from_utf8(bytes) {
        Ok(text) => text.serialize(serializer),
        Err(_) => StoredBytes::Binary { base64: BASE64_STANDARD.encode(bytes) }.serialize(serializer),
    }
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<[u8]>, D::Error> {
    match StoredBytes::deserialize(deserializer)? {
        StoredBytes::Text(text) => Ok(text.into_bytes().into()),
        StoredBytes::Binary { base64 } => BASE64_STANDARD.decode(base64).map(Arc::from).map_err(D::Error::custom),
    }
}

/// A path that can be serialized whatever its bytes are. Unlike with `Path`, two are equal only if all their bytes are.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct HostPath(OsString);

impl HostPath {
    pub(crate) fn as_path(&self) -> &Path {
        self
    }
}

impl Deref for HostPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        Path::new(&self.0)
    }
}

impl From<&Path> for HostPath {
    fn from(path: &Path) -> Self {
        Self(path.into())
    }
}

impl Serialize for HostPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize(self.0.as_bytes(), serializer)
    }
}

impl<'de> Deserialize<'de> for HostPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(path_from_bytes(&deserialize(deserializer)?).into()))
    }
}

pub(super) fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    OsString::from_vec(bytes.to_vec()).into()
}
