//! The regular expression type of the platforms' tables.

use serde::{Deserialize, Deserializer};

/// A regular expression that is compiled as it is deserialized, with `\w`, `\d` and `\b` limited to ASCII.
pub(super) struct Regexp(regex::Regex);

impl std::ops::Deref for Regexp {
    type Target = regex::Regex;

    fn deref(&self) -> &regex::Regex {
        &self.0
    }
}

/// The default matches nothing, so a table may leave out a pattern that it has no use for.
impl Default for Regexp {
    fn default() -> Self {
        Self(regex::Regex::new("[a&&b]").expect("valid"))
    }
}

impl<'de> Deserialize<'de> for Regexp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Keywords are ASCII, and Unicode character classes would take most of the time needed to compile a table.
        let pattern = String::deserialize(deserializer)?;
        let pattern = pattern.replace(r"\w", "[[:word:]]").replace(r"\d", "[0-9]").replace(r"\b", r"(?-u:\b)");
        regex::Regex::new(&pattern).map(Self).map_err(serde::de::Error::custom)
    }
}
