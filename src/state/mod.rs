//! The place that runs share: a directory or a bucket that holds append-only files and locks. It does not know what the
//! files say.

mod bucket;
mod directory;
mod lock;
mod log;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::future::BoxFuture;

use self::bucket::Bucket;
use self::directory::Directory;
pub(crate) use self::lock::{LockHolder, LockRecord, StateLock};
pub(crate) use self::log::AppendLog;
use crate::controller::{Controller, config};
use crate::value::{Error, Result};

pub(crate) const STATE_DIR_HINT: &str =
    "`--state-dir` names another directory for the journal, and `--no-journal` does without one";

/// Computes a file's new content from its current one, which is empty if there is no such file. `None` leaves the file
/// as it is. It may be called several times, if others update the file too.
type Update<'a> = &'a mut (dyn FnMut(&[u8]) -> Result<Option<Vec<u8>>> + Send);

/// What a kind of store implements. A name is a path below the store's root, with `/` between its parts.
pub(crate) trait Backend: Send + Sync {
    /// The file's path or URL, for messages.
    fn describe(&self, name: &str) -> String;

    /// The names of the files and directories in a directory, without its own name before them.
    fn list<'a>(&'a self, directory: &'a str) -> BoxFuture<'a, Result<Vec<String>>>;

    /// All that has been appended to a file.
    fn read<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Vec<u8>>>;

    /// Parts of a file. No range may span two calls of `append`.
    fn read_ranges<'a>(&'a self, name: &'a str, ranges: &'a [Range<u64>]) -> BoxFuture<'a, Result<Vec<Vec<u8>>>>;

    /// Adds to a file that has `offset` bytes so far, and returns when they would survive a power cut.
    fn append<'a>(&'a self, name: &'a str, offset: u64, bytes: Vec<u8>) -> BoxFuture<'a, Result<()>>;

    /// Makes a file quick to read, once nothing more is appended. `whole` is its content. With `is_new`, this process
    /// has written all of it.
    fn merge<'a>(&'a self, name: &'a str, whole: Vec<u8>, is_new: bool) -> BoxFuture<'a, Result<()>>;

    fn remove<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<()>>;

    /// The content of a file that `update` writes. It is empty if there is no such file.
    fn get<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Vec<u8>>>;

    /// Replaces a small file's content, so that of two processes each sees what the other wrote.
    fn update<'a>(&'a self, name: &'a str, update: Update<'a>) -> BoxFuture<'a, Result<()>>;
}

/// A directory or a bucket.
#[derive(Clone)]
pub struct StateStore {
    pub(crate) backend: Arc<dyn Backend>,
    /// The store's directory, if it is this machine's own. It is `None` for a store that was named by a URL.
    pub(crate) local_root: Option<PathBuf>,
}

impl StateStore {
    /// The store that the settings name. This creates nothing, and contacts no server.
    pub fn open(controller: &Controller) -> Result<Self> {
        let Some(location) = controller.config.text(config::STATE) else {
            let xdg = controller.env("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
            // If `HOME` is not set, the user database gives the home directory.
            let home = || controller.env("HOME").map(PathBuf::from).or_else(std::env::home_dir);
            let root = xdg.or_else(|| Some(home()?.join(".local/state"))).map(|states| states.join("runbook"));
            let homeless = || Error::new("there is no home directory to keep the journal in").hint(STATE_DIR_HINT);
            return Ok(Self::local(&root.ok_or_else(homeless)?));
        };
        if !location.contains("://") {
            return Ok(Self::local(&controller.absolute(location)));
        }
        // The URL is not quoted, since it may hold a password.
        let invalid = |cause: &dyn std::fmt::Display| {
            Error::new(format!("the URL of the state store is not valid: {cause}"))
                .hint("write s3://BUCKET/PREFIX, gs://BUCKET/PREFIX, az://CONTAINER/PREFIX or file:///DIRECTORY")
        };
        let url = url::Url::parse(location).map_err(|cause| invalid(&cause))?;
        if url.password().is_some() || url.query().is_some() || url.fragment().is_some() {
            return Err(invalid(&"credentials and options come from the environment, and not from the URL"));
        }
        let backend: Arc<dyn Backend> = match url.scheme() {
            "file" => Arc::new(Directory(url.to_file_path().map_err(|()| invalid(&"its path is not absolute"))?)),
            "s3" | "gs" | "az" => Arc::new(Bucket::open(&url, controller)?),
            other => return Err(invalid(&format!("runbook knows no store of the kind `{other}`"))),
        };
        Ok(Self { backend, local_root: None })
    }

    pub fn local(root: &Path) -> Self {
        Self { backend: Arc::new(Directory(root.into())), local_root: Some(root.into()) }
    }
}

pub(crate) fn store_error(verb: &str, place: impl std::fmt::Display, cause: &dyn std::fmt::Display) -> Error {
    Error::new(format!("cannot {verb} `{place}`: {cause}"))
}
