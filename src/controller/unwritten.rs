//! In a plan, the controller's files that earlier tasks would have written, so that later ones do not read stale ones.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::value::{Error, ErrorKind, Result};

/// By their absolute paths, each with its content if that is known.
#[derive(Default)]
pub struct Unwritten(Mutex<BTreeMap<PathBuf, Option<Arc<[u8]>>>>);

impl Unwritten {
    pub fn add(&self, path: &Path, content: Option<&[u8]>) {
        self.0.lock().insert(physical(path), content.map(Arc::from));
    }

    /// With all that is under it.
    pub fn forget(&self, path: &Path) {
        let path = physical(path);
        self.0.lock().retain(|file, _| !file.starts_with(&path));
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }

    /// Whether it is such a file, or a folder that holds one.
    pub fn touches(&self, path: &Path) -> bool {
        let files = self.0.lock();
        let path = (!files.is_empty()).then(|| physical(path));
        path.is_some_and(|path| files.keys().any(|file| file.starts_with(&path)))
    }

    /// For those that can only read what is on the disk.
    pub fn rule_out(&self, path: &Path) -> Result<()> {
        if !self.touches(path) {
            return Ok(());
        }
        Err(Error::of_kind(
            ErrorKind::UnknownInPlan,
            format!("it reads `{}`, which an earlier task writes", path.display()),
        ))
    }

    /// None if the disk has the file as it would be.
    pub(super) fn content(&self, path: &Path) -> Result<Option<Arc<[u8]>>> {
        let Err(unknown) = self.rule_out(path) else { return Ok(None) };
        self.0.lock().get(&physical(path)).cloned().flatten().map(Some).ok_or(unknown)
    }
}

/// With the links followed, as far as it exists.
fn physical(path: &Path) -> PathBuf {
    let through = |above: &Path| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?));
    path.ancestors().find_map(through).unwrap_or_else(|| path.into())
}
