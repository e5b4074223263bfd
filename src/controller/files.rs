//! Listing and replacing the controller's files.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use walkdir::{DirEntry, WalkDir};

use crate::value::{Error, Result};

/// The files under `folder`, at most `depth` levels down, in the order of their names. Hidden ones are left out.
pub fn files_under(folder: &Path, depth: usize) -> Vec<PathBuf> {
    walk(folder, depth).flatten().collect()
}

/// As [`files_under`], where a part that cannot be read must not pass for an empty one.
pub fn all_files_under(folder: &Path, depth: usize) -> Result<Vec<PathBuf>> {
    let found: Result<_, _> = walk(folder, depth).collect();
    found.map_err(|cause| Error::new(format!("cannot read all of `{}`: {cause}", folder.display())))
}

fn walk(folder: &Path, depth: usize) -> impl Iterator<Item = Result<PathBuf, walkdir::Error>> {
    let is_visible = |entry: &DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
    let walk = WalkDir::new(folder).min_depth(1).max_depth(depth).follow_links(true).sort_by_file_name();
    let files =
        walk.into_iter().filter_entry(is_visible).filter(|it| it.as_ref().map_or(true, |it| it.file_type().is_file()));
    files.map(|entry| entry.map(DirEntry::into_path))
}

/// Replaces a file in one step. It keeps its mode, and a new one is private. `finish` gets the draft once it is written.
pub fn replace_file(path: &Path, bytes: &[u8], finish: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    // A link stays a link, and what it points to is replaced.
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    std::fs::create_dir_all(folder)?;
    let mut draft = NamedTempFile::new_in(folder)?;
    draft.write_all(bytes)?;
    finish(draft.as_file())?;
    if let Ok(old) = path.metadata() {
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.persist(&path)?;
    Ok(())
}
