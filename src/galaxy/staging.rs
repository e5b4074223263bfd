//! The place where a role or a collection is put together, and from which it replaces the installed one in one step.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use tempfile::TempDir;
use walkdir::DirEntry;

use super::file_error;
use super::tree::is_same;
use crate::value::{Error, Result};

const PREFIX: &str = ".runbook-staging-";

/// A hidden directory beside the installed ones, and so on their file system. It is created on first use, and removed
/// with all that it holds when it is dropped.
pub(super) struct Staging {
    parent: PathBuf,
    directory: OnceLock<Result<TempDir>>,
    count: AtomicUsize,
}

impl Staging {
    pub(super) fn new(parent: &Path) -> Self {
        Self { parent: parent.to_owned(), directory: OnceLock::new(), count: AtomicUsize::new(0) }
    }

    /// Whether this is the directory that is installed to, or a staging directory. A source that holds one, as `.` may,
    /// must be copied without it, or each installation would contain the one before.
    pub(super) fn holds_installations(&self, entry: &DirEntry) -> bool {
        entry.file_type().is_dir()
            && (entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
                || is_same(entry.path(), &self.parent))
    }

    pub(super) fn new_directory(&self) -> Result<PathBuf> {
        let create = || fs::create_dir_all(&self.parent).and_then(|()| TempDir::with_prefix_in(PREFIX, &self.parent));
        let staging = self.directory.get_or_init(|| create().map_err(file_error("write to", &self.parent)));
        let number = self.count.fetch_add(1, Ordering::Relaxed);
        let directory = staging.as_ref().map_err(Error::clone)?.path().join(number.to_string());
        fs::create_dir(&directory).map_err(file_error("create", &directory))?;
        Ok(directory)
    }

    /// Moves `staged` to `destination`. What was there ends up in the staging directory.
    pub(super) fn put_in_place(&self, staged: &Path, destination: &Path) -> Result<()> {
        let aside = self.new_directory()?.join("earlier");
        let swap = || -> io::Result<()> {
            fs::create_dir_all(destination.parent().unwrap_or(destination))?;
            if destination.symlink_metadata().is_err() {
                return fs::rename(staged, destination);
            }
            if renameat_with(CWD, staged, CWD, destination, RenameFlags::EXCHANGE).is_ok() {
                return Ok(());
            }
            // NFS cannot exchange two names, and overlayfs cannot move a directory out of an image's lower layer.
            match fs::rename(destination, &aside) {
                Err(cause)
                    if cause.kind() == io::ErrorKind::CrossesDevices && is_on_same_device(staged, destination) =>
                {
                    fs::remove_dir_all(destination).and_then(|()| fs::rename(staged, destination))
                }
                moved => {
                    moved?;
                    fs::rename(staged, destination).or_else(|cause| fs::rename(&aside, destination).and(Err(cause)))
                }
            }
        };
        swap().map_err(file_error("replace", destination))
    }
}

/// Whether a move from `staged` to `destination` can succeed, which is tried with a name beside `destination`.
fn is_on_same_device(staged: &Path, destination: &Path) -> bool {
    let beside = destination.with_file_name(format!("{PREFIX}{}", std::process::id()));
    fs::rename(staged, &beside).and_then(|()| fs::rename(&beside, staged)).is_ok()
}
