//! Files that every login needs, read and parsed again only when they change: a task may write a key or `known_hosts`.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::controller::Controller;
use crate::value::Result;

/// A file's inode, size and time of change.
type Version = (u64, u64, i64, i64);

pub struct Parsed<T>(Mutex<HashMap<PathBuf, (Version, Arc<T>)>>);

impl<T> Default for Parsed<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Parsed<T> {
    pub fn get(&self, path: &Path, controller: &Controller, parse: impl FnOnce(&str) -> T) -> Result<Arc<T>> {
        let read = || controller.read(path).map(|(bytes, _)| Arc::new(parse(&String::from_utf8_lossy(&bytes))));
        let full = controller.working_directory.join(path);
        let Some(file) = full.metadata().ok().filter(|_| !controller.pending_files.affects(&full)) else {
            return read();
        };
        let version = (file.ino(), file.len(), file.ctime(), file.ctime_nsec());
        // Held while parsing, or the logins that start together would each do it.
        let mut known = self.0.lock();
        if let Some((_, parsed)) = known.get(&full).filter(|(known, _)| *known == version) {
            return Ok(parsed.clone());
        }
        let parsed = read()?;
        known.insert(full, (version, parsed.clone()));
        Ok(parsed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_parsed_once_until_it_changes() {
        let (file, parsed) = (tempfile::NamedTempFile::new().unwrap(), Parsed::default());
        let get = |turn: u8| *parsed.get(file.path(), &Controller::default(), |_| turn).unwrap();
        assert_eq!([get(1), get(2)], [1, 1]);
        std::fs::write(&file, "more").unwrap();
        assert_eq!(get(3), 3);
    }
}
