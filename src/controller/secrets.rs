//! Hides known secrets in output.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::OnceLock;

use aho_corasick::AhoCorasick;
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use parking_lot::RwLock;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::value::{Value, json};

/// A shorter secret is not hidden, because that would hide ordinary words and numbers too.
const MIN_SECRET_LENGTH: usize = 8;
/// The characters that are percent-encoded when a secret is part of a URL.
const ENCODED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/');

/// The known secrets, each in all the forms in which it can appear in output: plain, in base64, escaped or quoted.
#[derive(Default)]
pub struct Secrets(RwLock<SecretForms>);

#[derive(Default)]
struct SecretForms {
    known: HashSet<String>,
    /// Searches for all forms at once. Adding a secret clears it, and the next search builds it again.
    finder: OnceLock<Option<AhoCorasick>>,
}

impl Secrets {
    pub const MASK: &str = "********";
    /// The text that replaces the output of a `no_log` task.
    pub(crate) const NO_LOG: &str = "(hidden by no_log)";

    pub fn add(&self, secret: &str) {
        let trimmed = secret.trim();
        if trimmed.chars().count() < MIN_SECRET_LENGTH || self.0.read().known.contains(trimmed) {
            return;
        }
        let value = Value::from(trimmed);
        let json = |ensure_ascii| json::dump(&value, &json::JsonStyle { ensure_ascii, ..json::JsonStyle::default() });
        let quoted = [json(false), json(true), value.repr().to_string()].map(|text| text[1..text.len() - 1].to_owned());
        let in_single_quotes = ["''", r"'\''", r#"'"'"'"#].map(|quote| trimmed.replace('\'', quote));
        let mut forms = self.0.write();
        forms.known.extend(quoted.into_iter().chain(in_single_quotes).chain([trimmed.to_owned()]));
        forms.known.insert(utf8_percent_encode(trimmed, ENCODED_IN_URLS).to_string());
        forms.known.extend([secret, trimmed].map(|text| BASE64_STANDARD_NO_PAD.encode(text)));
        // Base64 encodes groups of three bytes. Inside a longer text, the secret can start at any of the three offsets.
        let whole_groups = |skipped: usize| trimmed.as_bytes()[skipped..].as_chunks::<3>().0.as_flattened();
        forms.known.extend((0..3).map(|skipped| BASE64_STANDARD_NO_PAD.encode(whole_groups(skipped))));
        // A diff shows a secret of several lines one line at a time.
        forms
            .known
            .extend(trimmed.lines().map(str::trim).filter(|line| line.len() >= MIN_SECRET_LENGTH).map(str::to_owned));
        forms.finder.take();
    }

    /// Adds a secret that appears in `line`. If the secret is too short to hide everywhere, the words before it in the
    /// line are added with it, so that it is hidden in that context.
    pub fn add_in_context(&self, secret: &str, line: &str) {
        let end = line.rfind(secret).map_or(0, |at| at + secret.len());
        let starts = line[..end].rmatch_indices(' ').map(|(at, _)| at + 1).chain([0]);
        let mut phrases =
            starts.map(|start| &line[start..end]).filter(|phrase| phrase.len() >= secret.len().max(MIN_SECRET_LENGTH));
        self.add(phrases.next().unwrap_or(secret));
    }

    /// Adds every piece of text in a value as a secret, except for the keys of maps.
    pub fn add_all(&self, value: &Value) {
        match value {
            Value::Text(text) => self.add(text),
            Value::List(items) => items.iter().for_each(|item| self.add_all(item)),
            Value::Map(map) => map.values().for_each(|item| self.add_all(item)),
            _ => {}
        }
    }

    /// Replaces each known secret in `text` with [`Self::MASK`].
    pub fn hide<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let forms = self.0.read();
        if forms.known.is_empty() {
            return text.into();
        }
        let Some(finder) = forms.finder.get_or_init(|| AhoCorasick::new(&forms.known).ok()) else {
            return Self::MASK.into();
        };
        let mut found: Vec<_> = finder.find_overlapping_iter(text).map(|found| found.range()).collect();
        if found.is_empty() {
            return text.into();
        }
        found.sort_by_key(|range| range.start);
        let mut hidden = String::new();
        let mut copied_to = 0;
        for range in found {
            if range.start >= copied_to {
                hidden.extend([&text[copied_to..range.start], Self::MASK]);
            }
            copied_to = copied_to.max(range.end);
        }
        (hidden + &text[copied_to..]).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hides_plain_encoded_and_overlapping_forms() {
        let secrets = Secrets::default();
        for secret in ["walnut-old-11", "old-11-and-more", "say \"please\"", "short"] {
            secrets.add(secret);
        }
        assert_eq!(secrets.hide("a walnut-old-11-and-more b"), "a ******** b");
        assert_eq!(secrets.hide("d2FsbnV0LW9sZC0xMQ== short"), "********== short");
        assert_eq!(secrets.hide(r#"{"msg": "say \"please\""}"#), r#"{"msg": "********"}"#);
    }

    #[test]
    fn hides_a_secret_inside_longer_base64_and_a_short_one_in_its_line() {
        let secrets = Secrets::default();
        secrets.add("tangerine-otter");
        for user in ["a", "ab", "abc"] {
            let hidden = secrets.hide(&BASE64_STANDARD_NO_PAD.encode(format!("{user}:tangerine-otter\n"))).into_owned();
            assert!(hidden.contains(Secrets::MASK) && hidden.len() < 21, "{hidden}");
        }
        secrets.add_in_context("pub", "snmp-server community pub RO");
        assert_eq!(secrets.hide("pub: snmp-server community pub RO"), "pub: snmp-server ******** RO");
    }
}
