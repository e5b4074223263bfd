//! Locations in the user's files.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Text that was read from a file or a command-line flag. It is kept so that an error can show the offending line.
#[derive(Debug)]
pub struct SourceText {
    /// The file, or a label such as `--extra-vars`.
    pub path: PathBuf,
    pub text: String,
    /// The text was decrypted from a vault, so its lines must never be shown.
    pub is_confidential: bool,
}

impl SourceText {
    pub fn new(path: impl Into<PathBuf>, text: impl Into<String>) -> Arc<Self> {
        Arc::new(Self { path: path.into(), text: text.into(), is_confidential: false })
    }
}

/// A line and column of a [`SourceText`], both counted from 1.
#[derive(Clone)]
pub struct Location {
    pub source: Arc<SourceText>,
    pub line: usize,
    pub column: usize,
}

impl Location {
    pub fn new(source: &Arc<SourceText>, line: usize, column: usize) -> Self {
        Self { source: source.clone(), line, column }
    }

    pub fn path(&self) -> &Path {
        &self.source.path
    }

    /// Whether the text was decrypted from a vault. A flag's text is confidential too, but only some of it is secret.
    pub fn is_in_vault(&self) -> bool {
        self.source.is_confidential && !self.path().as_os_str().as_encoded_bytes().starts_with(b"--")
    }

    /// The text of the line, unless the source is confidential.
    pub fn source_line(&self) -> Option<&str> {
        self.source.text.lines().nth(self.line.checked_sub(1)?).filter(|_| !self.source.is_confidential)
    }
}

impl PartialEq for Location {
    fn eq(&self, other: &Self) -> bool {
        (self.line, self.column, self.path()) == (other.line, other.column, other.path())
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}:{}", self.path().display(), self.line, self.column)
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
