//! Finds the secret from which a journal's key is derived: in the environment, or in the local state directory.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::encryption::JournalKey;
use crate::controller::Controller;
use crate::state::{STATE_DIR_HINT, StateStore, store_error};
use crate::value::{Error, Result};

const VARIABLE: &str = "RUNBOOK_STATE_KEY";
const MIN_LENGTH: usize = 32;
const HOW_TO_MAKE: &str = "`openssl rand -hex 32` makes one";

#[derive(Clone)]
pub(super) struct KeySource {
    from_env: Option<String>,
    /// A shared store has no key file, since everyone who can read its journals could then open them.
    file: Option<PathBuf>,
}

impl KeySource {
    pub(super) fn new(store: &StateStore, controller: &Controller) -> Self {
        let from_env = controller.environment.get(VARIABLE).inspect(|key| controller.secrets.add(key)).cloned();
        Self { from_env, file: store.local_root.as_ref().map(|root| root.join("key")) }
    }

    /// Fails if the environment shows that no journal can be written.
    pub(super) fn validate(&self) -> Result<()> {
        let (problem, hint) = match &self.from_env {
            // CI gives a secret that is not set as empty text.
            Some(key) if key.is_empty() => ("is set, but empty".into(), "in CI, check that this job gets the secret"),
            Some(key) if key.trim().len() < MIN_LENGTH => {
                (format!("must have at least {MIN_LENGTH} characters"), HOW_TO_MAKE)
            }
            None if self.file.is_none() => {
                ("must be set, because a shared state store holds no key".into(), HOW_TO_MAKE)
            }
            _ => return Ok(()),
        };
        Err(Error::new(format!("`{VARIABLE}` {problem}")).hint(hint))
    }

    /// The key for a new journal. The key file is created if it is needed and does not exist.
    pub(super) fn for_writing(&self) -> Result<JournalKey> {
        self.validate()?;
        let (None, Some(path)) = (&self.from_env, &self.file) else {
            return Ok(JournalKey::new(self.from_env.as_deref().unwrap_or_default()));
        };
        if !path.exists() {
            create_key_file(path).map_err(|cause| store_error("make", path.display(), &cause).hint(STATE_DIR_HINT))?;
        }
        let secret = std::fs::read_to_string(path).map_err(|cause| store_error("read", path.display(), &cause))?;
        if secret.trim().len() < MIN_LENGTH {
            let error = Error::new(format!("the key in `{}` has fewer than {MIN_LENGTH} characters", path.display()));
            return Err(error.hint("restore the file, or remove it to get a new key"));
        }
        Ok(JournalKey::new(&secret))
    }

    pub(super) fn find(&self, id: &str) -> Result<JournalKey> {
        let in_file = self.file.as_ref().and_then(|path| std::fs::read_to_string(path).ok());
        self.from_env.iter().chain(&in_file).map(|secret| JournalKey::new(secret)).find(|key| key.id == id).ok_or_else(
            || {
                let restore =
                    self.file.as_ref().map(|path| format!(", or restore `{}`", path.display())).unwrap_or_default();
                let problem =
                    if self.from_env.is_some() { "is not the one in `RUNBOOK_STATE_KEY`" } else { "is missing" };
                Error::new(format!("the key of that run's journal {problem}"))
                    .hint(format!("set `{VARIABLE}` as it was for the run{restore}"))
            },
        )
    }
}

fn create_key_file(path: &Path) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    let mut temporary = tempfile::NamedTempFile::new_in(directory)?;
    writeln!(temporary, "{}", hex::encode(rand::random::<[u8; 32]>()))?;
    temporary.as_file().sync_all()?;
    // If two runs create the key at the same time, the first one to finish wins.
    temporary
        .persist_noclobber(path)
        .map(drop)
        .or_else(|failure| if path.exists() { Ok(()) } else { Err(failure.error) })?;
    std::fs::File::open(directory)?.sync_all()
}
