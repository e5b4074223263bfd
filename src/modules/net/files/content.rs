//! The content of a transferred file. It is kept on the controller's disk, because an image may have gigabytes.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::{NamedTempFile, TempPath};

use crate::controller::{file_checksum, run_blocking};
use crate::value::{Error, Result};

/// What tells one content from another. It is part of the journal's format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ContentDigest {
    pub size: u64,
    pub sha256: String,
}

impl ContentDigest {
    pub(super) fn of_file(path: &Path) -> Result<Self> {
        let unreadable = |cause| read_error(path, &cause);
        let metadata = path.metadata().map_err(unreadable)?;
        if !metadata.is_file() {
            return Err(Error::new(format!("`{}` is not a regular file", path.display())));
        }
        let sha256 = run_blocking(|| file_checksum::<Sha256>(File::open(path)?)).map_err(unreadable)?;
        Ok(Self { size: metadata.len(), sha256 })
    }

    /// The line that stands for the content in a diff. The text itself is not shown, because it may be a configuration
    /// or a key whose secrets runbook does not know.
    pub(super) fn summary(&self) -> String {
        format!("({} bytes, SHA-256 {})\n", self.size, self.sha256)
    }
}

/// A content, and where it is on the controller.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Content {
    pub digest: ContentDigest,
    #[serde(skip)]
    place: Place,
}

#[derive(Clone, Debug, Default)]
enum Place {
    /// Only the digest was needed, as in check mode.
    #[default]
    Nowhere,
    Project(PathBuf),
    Temporary(Arc<TempPath>),
}

impl Content {
    pub(super) fn of_project_file(path: PathBuf) -> Result<Self> {
        Ok(Self { digest: ContentDigest::of_file(&path)?, place: Place::Project(path) })
    }

    pub(super) fn of_bytes(bytes: &[u8]) -> Result<Self> {
        let mut writer = ContentWriter::new(true)?;
        writer.write(bytes).map(|()| writer.finish())
    }

    pub(super) fn new(digest: ContentDigest, file: Option<TempPath>) -> Self {
        Self { digest, place: file.map_or(Place::Nowhere, |file| Place::Temporary(file.into())) }
    }

    pub(super) fn open(&self) -> Result<File> {
        let path: &Path = match &self.place {
            Place::Nowhere => return Err(Error::new("the file's content was not kept")),
            Place::Project(path) => path,
            Place::Temporary(path) => path,
        };
        File::open(path).map_err(|cause| read_error(path, &cause))
    }

    /// Fails if a file of the project is no longer what was compared, and what a plan may have approved.
    pub(super) fn ensure_unchanged(&self) -> Result<()> {
        match &self.place {
            Place::Project(path) if ContentDigest::of_file(path)? != self.digest => {
                Err(Error::new(format!("`{}` changed while it was being sent", path.display())))
            }
            _ => Ok(()),
        }
    }
}

/// Digests a content as it arrives, and may keep it in a temporary file that only the user can read.
pub(super) struct ContentWriter {
    hasher: Sha256,
    size: u64,
    file: Option<NamedTempFile>,
}

impl ContentWriter {
    pub(super) fn new(keeps_content: bool) -> Result<Self> {
        let file = keeps_content.then(NamedTempFile::new).transpose().map_err(|cause| keep_error(&cause))?;
        Ok(Self { hasher: Sha256::new(), size: 0, file })
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.hasher.update(bytes);
        self.size += bytes.len() as u64;
        self.file.as_mut().map_or(Ok(()), |file| file.write_all(bytes)).map_err(|cause| keep_error(&cause))
    }

    pub(super) fn finish(self) -> Content {
        let digest = ContentDigest { size: self.size, sha256: hex::encode(self.hasher.finalize()) };
        Content::new(digest, self.file.map(NamedTempFile::into_temp_path))
    }
}

fn read_error(path: &Path, cause: &io::Error) -> Error {
    Error::new(format!("cannot read `{}`: {cause}", path.display()))
}

fn keep_error(cause: &io::Error) -> Error {
    Error::new(format!("cannot keep the file in `{}`: {cause}", std::env::temp_dir().display()))
        .hint("`TMPDIR` names another directory")
}
