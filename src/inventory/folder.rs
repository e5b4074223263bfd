//! The files of an inventory's folders.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use crate::value::{Error, Result};

pub(super) const YAML_EXTENSIONS: [&str; 3] = ["yml", "yaml", "json"];

pub(super) fn name(path: &Path) -> Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

pub(super) fn may_be_yaml(path: &Path) -> bool {
    path.extension().is_none_or(|extension| YAML_EXTENSIONS.iter().any(|known| extension == *known))
}

/// What a folder holds, apart from hidden entries, by name.
pub(super) fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths = folder.read_dir().and_then(|entries| entries.map_ok(|entry| entry.path()).collect());
    let mut paths: Vec<_> = paths.map_err(|cause| unreadable(folder, &cause))?;
    paths.retain(|path| !name(path).starts_with('.'));
    paths.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok(paths)
}

/// The file itself, or the `wanted` files in a folder and in its `wanted` folders, by name.
pub(super) fn files(path: &Path, wanted: &dyn Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let (mut files, mut seen, mut waiting) = (Vec::new(), Vec::new(), vec![path.to_owned()]);
    while let Some(path) = waiting.pop() {
        if !path.is_dir() {
            files.push(path);
            continue;
        }
        // A link may lead back to a folder above it.
        let real = path.canonicalize().map_err(|cause| unreadable(&path, &cause))?;
        if !seen.contains(&real) {
            seen.push(real);
            waiting.extend(entries(&path)?.into_iter().rev().filter(|path| wanted(path)));
        }
    }
    Ok(files)
}

fn unreadable(folder: &Path, cause: &std::io::Error) -> Error {
    Error::new(format!("cannot list `{}`: {cause}", folder.display()))
}
