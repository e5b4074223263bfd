//! A file that a command was told to read or write, where `-` means the standard streams.

use std::fmt;
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use crate::controller::replace_file;
use crate::value::{Error, Result};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Stream {
    Standard,
    File(PathBuf),
}

impl From<std::ffi::OsString> for Stream {
    fn from(name: std::ffi::OsString) -> Self {
        let is_standard = matches!(name.to_str(), Some("-" | "/dev/stdin" | "/dev/stdout"));
        if is_standard { Self::Standard } else { Self::File(name.into()) }
    }
}

impl Stream {
    pub fn read(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = match self {
            Self::Standard => io::stdin().read_to_end(&mut bytes),
            Self::File(path) => std::fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes)),
        };
        read.map(|_| bytes).map_err(|cause| Error::new(format!("cannot read {self}: {cause}")))
    }

    /// Writes what holds no secret, for others to read. Its folder is made if need be.
    pub fn publish(&self, bytes: &[u8]) -> Result<()> {
        let Self::File(path) = self else { return self.write(bytes) };
        let written = std::fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| std::fs::write(path, bytes));
        written.map_err(|cause| Error::new(format!("cannot write {self}: {cause}")))
    }

    /// Writes the bytes as they are. A file is replaced in one step and keeps its mode; a new one is private.
    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        let written = match self {
            Self::Standard => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
            Self::File(path) if path.exists() && !path.is_file() => std::fs::write(path, bytes),
            Self::File(path) => replace(path, bytes),
        };
        match written {
            Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
                Err(Error::new(format!("cannot write {self}: {cause}")))
            }
            _ => Ok(()),
        }
    }
}

/// Also keeps the file's owner, and waits for the disk.
fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace_file(path, bytes, |draft| {
        if let Ok(old) = path.metadata() {
            // Only root may give a file away, but anyone may keep its group if they are in it.
            let _ = fchown(draft, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(draft, None, Some(old.gid())));
        }
        draft.sync_all()
    })
}

impl fmt::Display for Stream {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Standard => f.write_str("`-`"),
            Self::File(path) => write!(f, "`{}`", path.display()),
        }
    }
}
