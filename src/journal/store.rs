//! Where the journals of a project are kept, and their key.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use sha2::{Digest, Sha256};

use super::seal::Key;
use crate::controller::Controller;
use crate::value::{Error, Result};

/// When a project gets a further journal, those before its newest so many are removed.
const KEPT_RUNS: usize = 100;
const EXTENSION: &str = "journal";
const KEY_VARIABLE: &str = "RUNBOOK_STATE_KEY";
const SHORTEST_KEY: usize = 32;

#[derive(Clone)]
pub struct Store {
    root: PathBuf,
    folder: PathBuf,
    given_key: Option<String>,
}

impl Store {
    /// The journals of the runs from the working folder. Nothing is made yet.
    pub fn locate(chosen: Option<&Path>, controller: &Controller) -> Result<Self> {
        let usual = || {
            let xdg = controller.env("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
            // Without `HOME`, the user database says where it is.
            let home = || controller.env("HOME").map(PathBuf::from).or_else(std::env::home_dir);
            Some(xdg.or_else(|| Some(home()?.join(".local/state")))?.join("runbook"))
        };
        let root = chosen.map(|path| controller.absolute(path)).or_else(usual);
        let root = root.ok_or_else(|| Error::new("there is no home folder to keep the journal in").hint(ELSEWHERE))?;
        let given_key = controller.env(KEY_VARIABLE).inspect(|key| controller.secrets.add(key)).map(String::from);
        if given_key.as_ref().is_some_and(|key| key.trim().len() < SHORTEST_KEY) {
            return Err(Error::new(format!("`{KEY_VARIABLE}` must have at least {SHORTEST_KEY} characters"))
                .hint("`openssl rand -hex 32` makes one"));
        }
        let project = &controller.working_directory;
        let digest = hex::encode(&Sha256::digest(project.as_os_str().as_encoded_bytes())[..8]);
        let name = format!("{}-{digest}", project.file_name().unwrap_or_default().to_string_lossy());
        Ok(Self { folder: root.join("projects").join(name), root, given_key })
    }

    /// The oldest first.
    pub fn runs(&self) -> Result<Vec<String>> {
        let entries = match std::fs::read_dir(&self.folder) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(|cause| fault("read", &self.folder, &cause))?,
        };
        let journals =
            entries.flatten().map(|entry| entry.path()).filter(|it| it.extension().is_some_and(|it| it == EXTENSION));
        Ok(journals.filter_map(|path| Some(path.file_stem()?.to_str()?.to_owned())).sorted().collect())
    }

    pub(super) fn path(&self, run: &str) -> PathBuf {
        self.folder.join(format!("{run}.{EXTENSION}"))
    }

    /// A new journal, locked for as long as the file is open.
    pub(super) fn create(&self, run: &str) -> Result<File> {
        let path = self.path(run);
        let create = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            let file = OpenOptions::new().append(true).create_new(true).mode(0o600).open(&path)?;
            file.lock().map(|()| file)
        };
        create().map_err(|cause| fault("make", &path, &cause).hint(ELSEWHERE))
    }

    pub(super) fn prune(&self) -> Result<()> {
        for path in self.runs()?.iter().rev().skip(KEPT_RUNS).map(|run| self.path(run)) {
            // Another run may be using it, or pruning too.
            if File::open(&path).is_ok_and(|file| file.try_lock().is_ok()) {
                let _ = std::fs::remove_file(path);
            }
        }
        Ok(())
    }

    /// The key for a new journal. Its file is made if there is none.
    pub(super) fn writing_key(&self) -> Result<Key> {
        let path = self.root.join("key");
        let make = || -> io::Result<()> {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.root)?;
            let mut draft = tempfile::NamedTempFile::new_in(&self.root)?;
            writeln!(draft, "{}", hex::encode(rand::random::<[u8; 32]>()))?;
            draft.as_file().sync_all()?;
            // Of two first runs, the key of the quicker one stands.
            draft.persist_noclobber(&path).map(drop).or_else(|it| if path.exists() { Ok(()) } else { Err(it.error) })
        };
        if self.given_key.is_none() && !path.exists() {
            make().map_err(|cause| fault("make", &path, &cause).hint(ELSEWHERE))?;
        }
        let secret = self.given_key.clone().map_or_else(|| std::fs::read_to_string(&path), Ok);
        Ok(Key::new(&secret.map_err(|cause| fault("read", &path, &cause))?))
    }

    pub(super) fn key(&self, id: &str) -> Result<Key> {
        let path = self.root.join("key");
        let secrets = self.given_key.clone().into_iter().chain(std::fs::read_to_string(&path).ok());
        secrets.map(|secret| Key::new(&secret)).find(|key| key.id == id).ok_or_else(|| {
            Error::new("the key of that run's journal is missing")
                .hint(format!("set `{KEY_VARIABLE}` as it was for the run, or restore `{}`", path.display()))
        })
    }
}

const ELSEWHERE: &str = "`--state-dir` names another folder for the journal, and `--no-journal` does without one";

pub(super) fn fault(verb: &str, path: &Path, cause: &dyn std::fmt::Display) -> Error {
    Error::new(format!("cannot {verb} `{}`: {cause}", path.display()))
}
