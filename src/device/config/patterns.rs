//! Regular expressions that a task gives for lines of configuration.

use std::sync::{Arc, LazyLock};

use fancy_regex::Regex;
use serde::{Deserialize, Serialize};

use super::cache::TextCache;
use crate::text::pattern::{RegexFlags, compile_regex};

/// Every device of a play has the same patterns, and compiling them takes longer than matching them.
static COMPILED: LazyLock<TextCache<Result<Arc<Regex>, String>>> = LazyLock::new(TextCache::default);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct LinePattern {
    text: String,
    regex: Arc<Regex>,
}

impl LinePattern {
    /// A search that gives up, because it backtracks too much, counts as no match.
    pub fn is_match(&self, line: &str) -> bool {
        self.regex.is_match(line).unwrap_or(false)
    }
}

impl TryFrom<String> for LinePattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let regex = COMPILED.get_or_compute(&text, || compile_regex(&text, RegexFlags::default()).map(Arc::new))?;
        Ok(Self { text, regex })
    }
}

impl From<LinePattern> for String {
    fn from(pattern: LinePattern) -> Self {
        pattern.text
    }
}

impl PartialEq for LinePattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}
