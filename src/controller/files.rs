//! Listing and replacing the controller's files.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use walkdir::{DirEntry, WalkDir};

use crate::value::{Error, Result};

/// Lists the files under `directory`, at most `depth` levels down, sorted by name. Hidden files and directories are
/// skipped, and so is anything that cannot be read.
pub fn files_under(directory: &Path, depth: usize) -> Vec<PathBuf> {
    walk(directory, depth).flatten().collect()
}

/// Like [`files_under`], but fails if anything cannot be read, so that an unreadable directory does not look empty.
pub fn try_files_under(directory: &Path, depth: usize) -> Result<Vec<PathBuf>> {
    let found: Result<_, _> = walk(directory, depth).collect();
    found.map_err(|cause| Error::new(format!("cannot read all of `{}`: {cause}", directory.display())))
}

fn walk(directory: &Path, depth: usize) -> impl Iterator<Item = Result<PathBuf, walkdir::Error>> {
    let is_visible = |entry: &DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
    let walk = WalkDir::new(directory).min_depth(1).max_depth(depth).follow_links(true).sort_by_file_name();
    let files = walk
        .into_iter()
        .filter_entry(is_visible)
        .filter(|found| found.as_ref().map_or(true, |entry| entry.file_type().is_file()));
    files.map(|entry| entry.map(DirEntry::into_path))
}

/// Replaces a file atomically. An existing file keeps its mode, and a new file is readable only by its owner. `finish`
/// is called with the temporary file after it is written and before it is renamed.
pub(crate) fn replace_file(
    path: &Path,
    mut bytes: &[u8],
    finish: impl FnOnce(&File) -> io::Result<()>,
) -> io::Result<()> {
    replace_file_from(path, &mut bytes, finish)
}

/// Like [`replace_file`], for content of any size.
pub(crate) fn replace_file_from(
    path: &Path,
    content: &mut impl io::Read,
    finish: impl FnOnce(&File) -> io::Result<()>,
) -> io::Result<()> {
    // If the path is a symlink, the link is kept and its target is replaced.
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let directory = path.parent().unwrap_or(&path);
    std::fs::create_dir_all(directory)?;
    let mut temporary = NamedTempFile::new_in(directory)?;
    io::copy(content, temporary.as_file_mut())?;
    if let Ok(old) = path.metadata() {
        temporary.as_file().set_permissions(old.permissions())?;
    }
    finish(temporary.as_file())?;
    temporary.persist(&path)?;
    Ok(())
}

/// The name of a file about one host. The name of a chroot is a path, which must not lead out of the directory.
pub(crate) fn host_file_name(host: &str) -> String {
    host.replace('/', "%2F")
}

/// The hash of all that `reader` gives, in hexadecimal.
pub(crate) fn file_checksum<D: sha2::Digest>(mut reader: impl io::Read) -> io::Result<String> {
    let mut hasher = D::new();
    let mut buffer = vec![0; 1 << 16];
    loop {
        match reader.read(&mut buffer)? {
            0 => return Ok(hex::encode(hasher.finalize())),
            length => hasher.update(&buffer[..length]),
        }
    }
}

pub(crate) fn file_error<'a, E: std::fmt::Display>(verb: &'a str, path: &'a Path) -> impl Fn(E) -> Error + 'a {
    move |cause| Error::new(format!("cannot {verb} `{}`: {cause}", path.display()))
}
