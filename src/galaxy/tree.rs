//! Copies and checks the files of a role or a collection.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::file_error;
use super::staging::Staging;
use crate::controller::archive::write_file;
use crate::value::{Error, Result};

/// As many as Linux follows.
const MAX_LINKS_FOLLOWED: usize = 40;

/// Copies a file, or the file that a link leads to.
pub(super) fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    let metadata = from.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a file, a directory or a link"));
    }
    write_file(to, &mut File::open(from)?, metadata.permissions().mode())
}

/// Everything under `root` that `is_wanted`, by its path from there. A directory comes before its content, and links are
/// not followed.
pub(super) fn list(root: &Path, is_wanted: impl Fn(&Path, &DirEntry) -> bool) -> Result<Vec<(PathBuf, DirEntry)>> {
    let inner = |entry: &DirEntry| entry.path().strip_prefix(root).unwrap_or(entry.path()).to_owned();
    let walk = WalkDir::new(root).min_depth(1).sort_by_file_name().into_iter();
    let found = walk.filter_entry(|entry| is_wanted(&inner(entry), entry));
    found.map(|entry| entry.map(|entry| (inner(&entry), entry)).map_err(file_error("read", root))).collect()
}

/// Copies one result of [`list`] as what it is.
pub(super) fn copy_entry(entry: &DirEntry, to: &Path) -> Result<()> {
    let copied = match entry.file_type() {
        kind if kind.is_dir() => fs::create_dir(to),
        kind if kind.is_symlink() => fs::read_link(entry.path()).and_then(|target| symlink(target, to)),
        _ => copy_file(entry.path(), to),
    };
    copied.map_err(file_error("copy", entry.path()))
}

/// Copies a directory into an empty one, without Git's own files.
pub(super) fn copy_work_tree(from: &Path, to: &Path, staging: &Staging) -> Result<()> {
    let entries = list(from, |_, entry| entry.file_name() != ".git" && !staging.holds_installations(entry))?;
    entries.iter().try_for_each(|(inner, entry)| copy_entry(entry, &to.join(inner)))
}

/// Whether both paths exist and lead to the same place.
pub(super) fn is_same(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}

/// Fails if `destination` has one of the `marks` of somebody's own work, such as `.git`, which may exist nowhere else. What
/// was installed has the file `record`. A link can be replaced, since what it leads to stays.
pub(super) fn refuse_own_work(destination: &Path, marks: &[&str], record: &str) -> Result<()> {
    let is_replaceable = destination.is_symlink() || destination.join(record).exists();
    let Some(mark) = marks.iter().find(|mark| !is_replaceable && destination.join(mark).exists()) else {
        return Ok(());
    };
    let error = Error::new(format!("`{}` has a `{mark}`, and was not installed from Galaxy", destination.display()));
    Err(error.hint("move it away, or install to another directory with `-p`"))
}

/// Fails if a link under `root` leads out of it.
pub(super) fn check_links(root: &Path) -> Result<()> {
    let mut links = list(root, |_, _| true)?.into_iter().filter(|(_, entry)| entry.path_is_symlink());
    links.find(|(inner, _)| !stays_inside(root, inner)).map_or(Ok(()), |(inner, _)| {
        Err(Error::new(format!("the link `{}` leads outside its directory", inner.display())))
    })
}

/// Whether following `inner` from `root` never leaves `root`. To leave and come back does not count, because the
/// directory is about to be moved.
pub(super) fn stays_inside(root: &Path, inner: &Path) -> bool {
    let (mut here, mut rest, mut followed) = (PathBuf::new(), inner.to_owned(), 0);
    loop {
        let mut parts = rest.components();
        let Some(part) = parts.next() else { return true };
        let mut after = parts.as_path().to_owned();
        match part {
            Component::CurDir => {}
            Component::ParentDir if here.pop() => {}
            Component::Normal(name) => match fs::read_link(root.join(&here).join(name)) {
                Ok(_) if followed == MAX_LINKS_FOLLOWED => return false,
                Ok(target) => (after, followed) = (target.join(after), followed + 1),
                Err(_) => here.push(name),
            },
            _ => return false,
        }
        rest = after;
    }
}
