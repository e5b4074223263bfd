//! What a collection says of itself in `MANIFEST.json` or `galaxy.yml`, and the checksums of its files.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use semver::Version;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use crate::controller::archive::inner_path;
use crate::controller::{Controller, file_checksum};
use crate::galaxy::requirements::is_collection_name;
use crate::galaxy::{file_error, tree};
use crate::value::{Error, Result, Value};

pub(super) const MANIFEST: &str = "MANIFEST.json";
pub(super) const FILE_LIST: &str = "FILES.json";
pub(super) const GALAXY_YML: &str = "galaxy.yml";

#[derive(Clone)]
pub(crate) struct Metadata {
    /// `namespace.name`.
    pub name: String,
    /// A collection that is under development may have none.
    pub(super) version: Option<Version>,
    /// A range for each name, or a revision for each repository.
    pub(super) dependencies: IndexMap<String, String>,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Manifest {
    pub collection_info: serde_json::Value,
    pub file_manifest_file: FileEntry,
    #[serde(default)]
    pub format: u32,
}

#[derive(Deserialize, Serialize)]
pub(super) struct FileList {
    pub files: Vec<FileEntry>,
    #[serde(default)]
    pub format: u32,
}

#[derive(Deserialize, Serialize)]
pub(super) struct FileEntry {
    name: String,
    ftype: String,
    chksum_type: Option<String>,
    chksum_sha256: Option<String>,
    #[serde(default)]
    format: u32,
}

impl FileEntry {
    /// The entry for what is at `path`, or for what the link there leads to.
    pub(super) fn of(name: &str, path: &Path) -> Result<Self> {
        let checksum = (!path.is_dir()).then(|| sha256(path)).transpose()?;
        Ok(Self {
            name: name.into(),
            ftype: if checksum.is_some() { "file" } else { "dir" }.into(),
            chksum_type: checksum.as_ref().map(|_| "sha256".into()),
            chksum_sha256: checksum,
            format: 1,
        })
    }

    fn check(&self, path: &Path, listed_in: &str) -> Result<()> {
        let problem = match &self.chksum_sha256 {
            _ if !path.is_file() => "is missing, though it is listed",
            None => "has no checksum",
            Some(expected) if !expected.eq_ignore_ascii_case(&sha256(path)?) => "does not match its checksum",
            Some(_) => return Ok(()),
        };
        Err(Error::new(format!("`{}` {problem} in `{listed_in}`", self.name)))
    }
}

impl Metadata {
    pub(super) fn is_in(directory: &Path) -> bool {
        [MANIFEST, GALAXY_YML].iter().any(|name| directory.join(name).is_file())
    }

    pub(super) fn read(directory: &Path, controller: &Controller) -> Result<Self> {
        if !directory.join(MANIFEST).is_file() {
            return Self::from_fields(&controller.load(&directory.join(GALAXY_YML))?, GALAXY_YML);
        }
        let manifest: serde_json::Value = read_json(directory, MANIFEST, controller)?;
        Self::from_fields(&Value::from(manifest["collection_info"].clone()), MANIFEST)
    }

    pub(super) fn from_fields(fields: &Value, file: &str) -> Result<Self> {
        let text = |key| fields.get(key).filter(|value| value.is_truthy()).map(Value::to_string).unwrap_or_default();
        let wrong = |message: String| Error::new(format!("`{file}`: {message}"));
        let name = format!("{}.{}", text("namespace"), text("name"));
        if !is_collection_name(&name) {
            return Err(wrong(format!("its `namespace` and `name` give `{name}`, which cannot name a collection")));
        }
        let version = match text("version").as_str() {
            "" | "*" => None,
            written => Some(written.parse().map_err(|_| wrong(format!("`{written}` is not a version such as 1.2.0")))?),
        };
        let range = |range: &Value| if range.is_null() { "*".into() } else { range.to_string() };
        let dependencies = match fields.get("dependencies").filter(|listed| listed.is_truthy()) {
            None => IndexMap::new(),
            Some(Value::Map(listed)) => listed.iter().map(|(name, value)| (name.to_string(), range(value))).collect(),
            Some(other) => return Err(wrong(format!("`dependencies` must be a mapping, not {}", other.kind()))),
        };
        Ok(Self { name, version, dependencies })
    }

    pub(crate) fn version_text(&self) -> String {
        self.version.as_ref().map_or_else(|| "*".into(), Version::to_string)
    }

    pub(super) fn label(&self) -> String {
        format!("{}:{}", self.name, self.version_text())
    }
}

pub(super) fn sha256(path: &Path) -> Result<String> {
    File::open(path).and_then(file_checksum::<Sha256>).map_err(file_error("read", path))
}

fn read_json<T: DeserializeOwned>(directory: &Path, name: &str, controller: &Controller) -> Result<T> {
    let path = directory.join(name);
    if !path.is_file() {
        return Err(
            Error::new(format!("it has no `{name}`")).hint("`ansible-galaxy collection build` makes the archive")
        );
    }
    serde_json::from_slice(&controller.read(&path)?.0)
        .map_err(|cause| Error::new(format!("`{name}` is damaged: {cause}")))
}

/// Checks an unpacked collection against its checksums, and removes the files that it does not list.
pub(super) fn verify(directory: &Path, controller: &Controller) -> Result<Metadata> {
    tree::check_links(directory)?;
    let manifest: Manifest = read_json(directory, MANIFEST, controller)?;
    manifest.file_manifest_file.check(&directory.join(FILE_LIST), MANIFEST)?;
    let list: FileList = read_json(directory, FILE_LIST, controller)?;
    let mut kept = HashSet::from([MANIFEST, FILE_LIST].map(PathBuf::from));
    let mut listed = Vec::new();
    for entry in &list.files {
        let inner = inner_path(Path::new(&entry.name))
            .ok_or_else(|| Error::new(format!("`{FILE_LIST}` lists `{}`, which is outside it", entry.name)))?;
        kept.extend(inner.ancestors().map(Path::to_owned));
        listed.push((directory.join(inner), entry));
    }
    for (_, entry) in tree::list(directory, |_, _| true)?.iter().rev().filter(|(inner, _)| !kept.contains(inner)) {
        let path = entry.path();
        let removed = if entry.file_type().is_dir() { fs::remove_dir(path) } else { fs::remove_file(path) };
        removed.map_err(file_error("remove", path))?;
    }
    // Where a link leads may have changed with what was removed.
    tree::check_links(directory)?;
    for (path, entry) in listed {
        if entry.ftype == "file" {
            entry.check(&path, FILE_LIST)?;
        } else if !path.is_symlink() {
            fs::create_dir_all(&path).map_err(file_error("create", &path))?;
        }
    }
    Metadata::read(directory, controller)
}
