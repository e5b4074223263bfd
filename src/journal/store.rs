//! The directory that holds a project's journals, and the key that encrypts them.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use sha2::{Digest, Sha256};

use super::encryption::JournalKey;
use crate::controller::Controller;
use crate::value::{Error, Result};

/// When a run adds a journal, the project's oldest journals beyond this number are removed.
const MAX_KEPT_RUNS: usize = 100;
const EXTENSION: &str = "journal";
const PROJECTS: &str = "projects";
const KEY_VARIABLE: &str = "RUNBOOK_STATE_KEY";
const MIN_KEY_LENGTH: usize = 32;

/// The journals of one project.
#[derive(Clone)]
pub struct JournalStore {
    root: PathBuf,
    /// Where new journals go.
    directory: PathBuf,
    /// Where the journals are that are filed by the project's absolute path. It may equal `directory`.
    directory_by_path: PathBuf,
    pub(super) project: PathBuf,
    key_from_env: Option<String>,
}

impl JournalStore {
    /// The store for runs from the working directory. This creates nothing on disk.
    pub fn locate(chosen: Option<&Path>, controller: &Controller) -> Result<Self> {
        let default_root = || {
            let xdg = controller.env("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
            // If `HOME` is not set, the user database gives the home directory.
            let home = || controller.env("HOME").map(PathBuf::from).or_else(std::env::home_dir);
            Some(xdg.or_else(|| Some(home()?.join(".local/state")))?.join("runbook"))
        };
        let root = chosen.map(|path| controller.absolute(path)).or_else(default_root);
        let root =
            root.ok_or_else(|| Error::new("there is no home directory to keep the journal in").hint(STATE_DIR_HINT))?;
        // CI gives a secret that is not set as empty text. Taking that for no key would put a key file beside the
        // journals that the job uploads.
        let key_from_env = controller.environment.get(KEY_VARIABLE).inspect(|key| controller.secrets.add(key)).cloned();
        if key_from_env.as_ref().is_some_and(String::is_empty) {
            return Err(Error::new(format!("`{KEY_VARIABLE}` is set, but empty")).hint(
                "give it a key, such as `openssl rand -hex 32` makes; in CI, check that this job gets the secret",
            ));
        }
        if key_from_env.as_ref().is_some_and(|key| key.trim().len() < MIN_KEY_LENGTH) {
            return Err(Error::new(format!("`{KEY_VARIABLE}` must have at least {MIN_KEY_LENGTH} characters"))
                .hint("`openssl rand -hex 32` makes one"));
        }
        let project = controller.working_directory.clone();
        let filed_by = |label: &str, path: &Path| {
            let digest = hex::encode(&Sha256::digest(path.as_os_str().as_encoded_bytes())[..8]);
            root.join(PROJECTS).join(format!("{label}-{digest}"))
        };
        let directory_by_path = filed_by(&project.file_name().unwrap_or_default().to_string_lossy(), &project);
        // A state directory inside the project is carried from one checkout to the next, so the checkout's own path
        // must not count. Its path within the project still tells this project from others that use it.
        let within_project = chosen.and_then(|_| root.strip_prefix(&project).ok());
        let directory = within_project.map_or_else(|| directory_by_path.clone(), |path| filed_by("checkout", path));
        Ok(Self { root, directory, directory_by_path, project, key_from_env })
    }

    /// The names of the recorded runs, the oldest first.
    pub fn runs(&self) -> Result<Vec<String>> {
        let paths = [list(&self.directory)?, list(&self.directory_by_path)?].concat();
        let journals = paths.iter().filter(|path| path.extension().is_some_and(|found| found == EXTENSION));
        Ok(journals.filter_map(|path| Some(path.file_stem()?.to_str()?.to_owned())).sorted().dedup().collect())
    }

    /// The store that holds the run with exactly this name, whichever directory the run was started in.
    pub(super) fn of_run(&self, run: &str) -> Result<Option<Self>> {
        let store = |directory: PathBuf| Self { directory_by_path: directory.clone(), directory, ..self.clone() };
        let mut stores = list(&self.root.join(PROJECTS))?.into_iter().map(store);
        Ok(stores.find(|store| store.runs().is_ok_and(|runs| runs.iter().any(|name| name == run))))
    }

    pub(super) fn path(&self, run: &str) -> PathBuf {
        let [path, by_path] =
            [&self.directory, &self.directory_by_path].map(|directory| directory.join(format!("{run}.{EXTENSION}")));
        if by_path.exists() { by_path } else { path }
    }

    /// Creates a new journal file, which stays locked for as long as it is open.
    pub(super) fn create(&self, run: &str) -> Result<File> {
        let path = self.path(run);
        let create = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)?;
            let file = OpenOptions::new().append(true).create_new(true).mode(0o600).open(&path)?;
            file.lock().map(|()| file)
        };
        create().map_err(|cause| file_error("make", &path, &cause).hint(STATE_DIR_HINT))
    }

    pub(super) fn prune(&self) -> Result<()> {
        for path in self.runs()?.iter().rev().skip(MAX_KEPT_RUNS).map(|run| self.path(run)) {
            // Another run may be using the journal, or may be pruning at the same time.
            if File::open(&path).is_ok_and(|file| file.try_lock().is_ok()) {
                let _ = std::fs::remove_file(path);
            }
        }
        Ok(())
    }

    /// The key for a new journal. The key file is created if it is needed and does not exist.
    pub(super) fn key_for_writing(&self) -> Result<JournalKey> {
        let path = self.root.join("key");
        let make = || -> io::Result<()> {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.root)?;
            let mut temporary = tempfile::NamedTempFile::new_in(&self.root)?;
            writeln!(temporary, "{}", hex::encode(rand::random::<[u8; 32]>()))?;
            temporary.as_file().sync_all()?;
            // If two runs create the key at the same time, the first one to finish wins.
            temporary
                .persist_noclobber(&path)
                .map(drop)
                .or_else(|failure| if path.exists() { Ok(()) } else { Err(failure.error) })
        };
        if self.key_from_env.is_none() && !path.exists() {
            make().map_err(|cause| file_error("make", &path, &cause).hint(STATE_DIR_HINT))?;
        }
        let secret = self.key_from_env.clone().map_or_else(|| std::fs::read_to_string(&path), Ok);
        Ok(JournalKey::new(&secret.map_err(|cause| file_error("read", &path, &cause))?))
    }

    pub(super) fn find_key(&self, id: &str) -> Result<JournalKey> {
        let path = self.root.join("key");
        let secrets = self.key_from_env.clone().into_iter().chain(std::fs::read_to_string(&path).ok());
        secrets.map(|secret| JournalKey::new(&secret)).find(|key| key.id == id).ok_or_else(|| {
            Error::new("the key of that run's journal is missing")
                .hint(format!("set `{KEY_VARIABLE}` as it was for the run, or restore `{}`", path.display()))
        })
    }
}

const STATE_DIR_HINT: &str =
    "`--state-dir` names another directory for the journal, and `--no-journal` does without one";

/// What a directory holds. One that does not exist holds nothing.
fn list(directory: &Path) -> Result<Vec<PathBuf>> {
    match std::fs::read_dir(directory) {
        Ok(entries) => Ok(entries.flatten().map(|entry| entry.path()).collect()),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(cause) => Err(file_error("read", directory, &cause)),
    }
}

pub(super) fn file_error(verb: &str, path: &Path, cause: &dyn std::fmt::Display) -> Error {
    Error::new(format!("cannot {verb} `{}`: {cause}", path.display()))
}
