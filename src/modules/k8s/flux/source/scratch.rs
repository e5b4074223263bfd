//! A private temporary directory for a source's files or credentials.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::controller::archive;
use crate::modules::k8s::app::{create_scratch_directory, temporary_file_error};
use crate::value::Result;

/// It is deleted when this value is dropped.
pub(super) struct Scratch {
    /// A real path.
    pub path: PathBuf,
    _directory: TempDir,
}

impl Scratch {
    pub(super) fn new() -> Result<Self> {
        Self::adopt(create_scratch_directory()?)
    }

    pub(super) fn adopt(directory: TempDir) -> Result<Self> {
        Ok(Self { path: directory.path().canonicalize().map_err(temporary_file_error)?, _directory: directory })
    }

    pub(super) fn unpacked(archive: &Path) -> Result<Self> {
        let scratch = Self::new()?;
        archive::unpack(archive, &scratch.path).map(|()| scratch)
    }

    /// Writes a file that only the current user can read, and returns its path.
    pub(super) fn write(&self, name: impl AsRef<Path>, content: &[u8]) -> Result<PathBuf> {
        let path = self.path.join(name);
        let write = || {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&path)?.write_all(content)
        };
        write().map_err(temporary_file_error)?;
        Ok(path)
    }

    /// Like [`Self::write`], with the path as an argument of a program needs it.
    pub(super) fn write_for_program(&self, name: &str, content: &[u8]) -> Result<String> {
        self.write(name, content).map(|path| path.display().to_string())
    }
}
