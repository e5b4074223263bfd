//! While a plan is made, tracks the controller's files that earlier tasks would have written, so that later tasks do
//! not read stale content from the disk.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::value::{Error, ErrorKind, Result};

/// The files that a real run would have written by now. It maps each absolute path to the content, if that is known.
#[derive(Default)]
pub struct PendingFiles(Mutex<BTreeMap<PathBuf, Option<Arc<[u8]>>>>);

impl PendingFiles {
    pub fn add(&self, path: &Path, content: Option<&[u8]>) {
        self.0.lock().insert(resolve_symlinks(path), content.map(Arc::from));
    }

    /// Removes `path`, and everything under it, from the pending files.
    pub fn remove_tree(&self, path: &Path) {
        let path = resolve_symlinks(path);
        self.0.lock().retain(|file, _| !file.starts_with(&path));
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }

    /// Whether `path` is a pending file, or a directory that contains one.
    pub fn affects(&self, path: &Path) -> bool {
        let files = self.0.lock();
        let path = (!files.is_empty()).then(|| resolve_symlinks(path));
        path.is_some_and(|path| files.keys().any(|file| file.starts_with(&path)))
    }

    /// Fails if `path` is or contains a pending file. It is for callers that can read only what is on the disk.
    pub fn ensure_not_pending(&self, path: &Path) -> Result<()> {
        if !self.affects(path) {
            return Ok(());
        }
        Err(Error::of_kind(
            ErrorKind::UnknownInPlan,
            format!("it reads `{}`, which an earlier task writes", path.display()),
        ))
    }

    /// Returns the content of a pending file, or `None` if the file on the disk is up to date. Fails if the content is
    /// not known.
    pub(super) fn content(&self, path: &Path) -> Result<Option<Arc<[u8]>>> {
        let Err(unknown) = self.ensure_not_pending(path) else { return Ok(None) };
        self.0.lock().get(&resolve_symlinks(path)).cloned().flatten().map(Some).ok_or(unknown)
    }
}

/// Resolves the symlinks in the part of `path` that exists, and keeps the rest as it is.
fn resolve_symlinks(path: &Path) -> PathBuf {
    let resolve_from = |ancestor: &Path| Some(ancestor.canonicalize().ok()?.join(path.strip_prefix(ancestor).ok()?));
    path.ancestors().find_map(resolve_from).unwrap_or_else(|| path.into())
}
