//! A cache for the files that every login needs. A file is parsed again when it changes, because a task may write a key
//! or `known_hosts`.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::controller::Controller;
use crate::value::Result;

/// A file's inode, size and status change time (seconds and nanoseconds).
type FileStamp = (u64, u64, i64, i64);

pub(super) struct FileCache<T>(Mutex<HashMap<PathBuf, (FileStamp, Arc<T>)>>);

impl<T> Default for FileCache<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> FileCache<T> {
    pub(super) fn get(&self, path: &Path, controller: &Controller, parse: impl FnOnce(&str) -> T) -> Result<Arc<T>> {
        let read = || controller.read(path).map(|(bytes, _)| Arc::new(parse(&String::from_utf8_lossy(&bytes))));
        let full = controller.working_directory.join(path);
        let Some(file) = full.metadata().ok().filter(|_| !controller.pending_files.affects(&full)) else {
            return read();
        };
        let version = (file.ino(), file.len(), file.ctime(), file.ctime_nsec());
        // The lock is held while parsing, so that logins that start together do not each parse the file.
        let mut cache = self.0.lock();
        if let Some((_, parsed)) = cache.get(&full).filter(|(cached, _)| *cached == version) {
            return Ok(parsed.clone());
        }
        let parsed = read()?;
        cache.insert(full, (version, parsed.clone()));
        Ok(parsed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_parsed_once_until_it_changes() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let cache = FileCache::default();
        let get = |call_number: u8| *cache.get(file.path(), &Controller::default(), |_| call_number).unwrap();
        assert_eq!([get(1), get(2)], [1, 1]);
        std::fs::write(&file, "more").unwrap();
        assert_eq!(get(3), 3);
    }
}
