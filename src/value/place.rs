//! Positions in the user's files.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Text that was read from a file or a flag, kept so that an error can show its line.
#[derive(Debug)]
pub struct Source {
    /// The file, or a label such as `--extra-vars`.
    pub path: PathBuf,
    pub text: String,
    /// Decrypted text, whose lines are never shown.
    pub confidential: bool,
}

impl Source {
    pub fn new(path: impl Into<PathBuf>, text: impl Into<String>) -> Arc<Self> {
        Arc::new(Self { path: path.into(), text: text.into(), confidential: false })
    }
}

/// A line and column of a [`Source`], both counted from 1.
#[derive(Clone)]
pub struct Place {
    pub source: Arc<Source>,
    pub line: usize,
    pub column: usize,
}

impl Place {
    pub fn new(source: &Arc<Source>, line: usize, column: usize) -> Self {
        Self { source: source.clone(), line, column }
    }

    pub fn path(&self) -> &Path {
        &self.source.path
    }

    /// The line itself, unless it must stay secret.
    pub fn excerpt(&self) -> Option<&str> {
        self.source.text.lines().nth(self.line.checked_sub(1)?).filter(|_| !self.source.confidential)
    }
}

impl PartialEq for Place {
    fn eq(&self, other: &Self) -> bool {
        (self.line, self.column, self.path()) == (other.line, other.column, other.path())
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}:{}", self.path().display(), self.line, self.column)
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
