//! A state store in a directory.

use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::future::BoxFuture;

use super::{Backend, STATE_DIR_HINT, Update, store_error};
use crate::value::Result;

/// How long an update waits for another process's update, which takes microseconds unless that process is suspended.
const UPDATE_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Directory(pub PathBuf);

impl Directory {
    /// Works on a file in a thread that may block.
    async fn with_path<T: Send + 'static>(
        &self,
        verb: &str,
        name: &str,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let path = self.0.join(name);
        let done = tokio::task::spawn_blocking(move || work(&path)).await.unwrap_or_else(|panic| Err(panic.into()));
        done.map_err(|cause| store_error(verb, self.describe(name), &cause))
    }
}

fn or_empty<T: Default>(result: io::Result<T>) -> io::Result<T> {
    match result {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(T::default()),
        other => other,
    }
}

/// Creates the directories above `path`. Returns those that get a new entry when the file is created.
fn create_parents(path: &Path) -> io::Result<Vec<&Path>> {
    let missing = path.ancestors().skip(1).take_while(|directory| !directory.exists()).count();
    DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
    Ok(path.ancestors().skip(1).take(missing + 1).collect())
}

/// Opens the file beside `path` that updates lock in turn. The file itself cannot serve, since an update replaces it.
fn lock_for_update(path: &Path) -> io::Result<File> {
    create_parents(path)?;
    let guard = OpenOptions::new().append(true).create(true).mode(0o600).open(path.with_added_extension("guard"))?;
    let started = std::time::Instant::now();
    loop {
        match guard.try_lock() {
            Err(TryLockError::WouldBlock) if started.elapsed() < UPDATE_TIMEOUT => {
                std::thread::sleep(Duration::from_millis(1));
            }
            locked => return locked.map(|()| guard).map_err(io::Error::from),
        }
    }
}

impl Backend for Directory {
    fn describe(&self, name: &str) -> String {
        self.0.join(name).display().to_string()
    }

    fn list<'a>(&'a self, directory: &'a str) -> BoxFuture<'a, Result<Vec<String>>> {
        let names = |path: &Path| {
            std::fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
        };
        Box::pin(self.with_path("read", directory, move |path| or_empty(names(path))))
    }

    fn read<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Vec<u8>>> {
        Box::pin(self.with_path("read", name, |path| std::fs::read(path)))
    }

    fn read_ranges<'a>(&'a self, name: &'a str, ranges: &'a [Range<u64>]) -> BoxFuture<'a, Result<Vec<Vec<u8>>>> {
        let ranges = ranges.to_vec();
        Box::pin(self.with_path("read", name, move |path| {
            let file = File::open(path)?;
            let read = |range: Range<u64>| {
                let mut bytes = vec![0; (range.end - range.start) as usize];
                file.read_exact_at(&mut bytes, range.start).map(|()| bytes)
            };
            ranges.into_iter().map(read).collect()
        }))
    }

    fn append<'a>(&'a self, name: &'a str, offset: u64, bytes: Vec<u8>) -> BoxFuture<'a, Result<()>> {
        let append = move |path: &Path| {
            let directories = if offset == 0 { create_parents(path)? } else { Vec::new() };
            let mut file = OpenOptions::new().append(true).create_new(offset == 0).mode(0o600).open(path)?;
            if file.metadata()?.len() != offset {
                return Err(io::Error::other("another process has added to it"));
            }
            file.write_all(&bytes)?;
            file.sync_data()?;
            directories.into_iter().try_for_each(|directory| File::open(directory)?.sync_all())
        };
        Box::pin(async move { self.with_path("write", name, append).await.map_err(|error| error.hint(STATE_DIR_HINT)) })
    }

    fn merge<'a>(&'a self, _: &'a str, _: Vec<u8>, _: bool) -> BoxFuture<'a, Result<()>> {
        Box::pin(async { Ok(()) })
    }

    fn remove<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<()>> {
        Box::pin(self.with_path("remove", name, |path| or_empty(std::fs::remove_file(path))))
    }

    fn get<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Vec<u8>>> {
        Box::pin(self.with_path("read", name, |path| or_empty(std::fs::read(path))))
    }

    fn update<'a>(&'a self, name: &'a str, update: Update<'a>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let open = |path: &Path| Ok((lock_for_update(path)?, or_empty(std::fs::read(path))?));
            let (guard, old) = self.with_path("write", name, open).await.map_err(|error| error.hint(STATE_DIR_HINT))?;
            let Some(new) = update(&old)? else { return Ok(()) };
            let replace = move |path: &Path| {
                let temporary = path.with_added_extension("new");
                std::fs::write(&temporary, new)?;
                std::fs::rename(temporary, path)?;
                // A program that this process is just starting holds a copy of the file, so closing it is not enough.
                guard.unlock()
            };
            self.with_path("write", name, replace).await
        })
    }
}
