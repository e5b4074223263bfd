//! A file that a command was told to read or write, where `-` means the standard streams.

use std::fmt;
use std::fs::Permissions;
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use crate::controller::replace_file;
use crate::value::{Error, Result};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum FileOrStdio {
    Stdio,
    File(PathBuf),
}

impl From<std::ffi::OsString> for FileOrStdio {
    fn from(name: std::ffi::OsString) -> Self {
        let is_standard = matches!(name.to_str(), Some("-" | "/dev/stdin" | "/dev/stdout"));
        if is_standard { Self::Stdio } else { Self::File(name.into()) }
    }
}

impl FileOrStdio {
    pub(super) fn read(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = match self {
            Self::Stdio => io::stdin().read_to_end(&mut bytes),
            Self::File(path) => std::fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes)),
        };
        read.map(|_| bytes).map_err(|cause| Error::new(format!("cannot read {self}: {cause}")))
    }

    /// Writes content that holds no secret, with default permissions. Missing parent directories are created.
    pub(super) fn write_public(&self, bytes: &[u8]) -> Result<()> {
        let Self::File(path) = self else { return self.write(bytes) };
        let written = std::fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| std::fs::write(path, bytes));
        written.map_err(|cause| Error::new(format!("cannot write {self}: {cause}")))
    }

    /// Writes the bytes unmasked. An existing file is replaced atomically and keeps its mode. A new file is private.
    pub(super) fn write(&self, bytes: &[u8]) -> Result<()> {
        self.write_with_mode(bytes, None)
    }

    /// Like [`Self::write`], but only its owner can read the file afterwards, whoever could before.
    pub(super) fn write_private(&self, bytes: &[u8]) -> Result<()> {
        self.write_with_mode(bytes, Some(0o600))
    }

    fn write_with_mode(&self, bytes: &[u8], mode: Option<u32>) -> Result<()> {
        let written = match self {
            Self::Stdio => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
            Self::File(path) if path.exists() && !path.is_file() => std::fs::write(path, bytes),
            Self::File(path) => replace(path, bytes, mode),
        };
        match written {
            Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
                Err(Error::new(format!("cannot write {self}: {cause}")))
            }
            _ => Ok(()),
        }
    }
}

/// Replaces a file atomically, keeps its owner if possible, and syncs the new content to disk.
fn replace(path: &Path, bytes: &[u8], mode: Option<u32>) -> io::Result<()> {
    replace_file(path, bytes, |temporary| {
        if let Ok(old) = path.metadata() {
            // Only root may change a file's owner, but any member of the file's group may keep that group.
            let _ = fchown(temporary, Some(old.uid()), Some(old.gid()))
                .or_else(|_| fchown(temporary, None, Some(old.gid())));
        }
        if let Some(mode) = mode {
            temporary.set_permissions(Permissions::from_mode(mode))?;
        }
        temporary.sync_all()
    })
}

impl fmt::Display for FileOrStdio {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Stdio => f.write_str("`-`"),
            Self::File(path) => write!(f, "`{}`", path.display()),
        }
    }
}
