//! The values that must not appear in output.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::OnceLock;

use aho_corasick::AhoCorasick;
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use parking_lot::RwLock;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::value::{Value, json};

/// Shorter values would hide ordinary words and numbers too.
const SHORTEST: usize = 8;
const IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/');

/// Knows each secret in the forms that output can give it: plain, in base64, and escaped or quoted.
#[derive(Default)]
pub struct Secrets(RwLock<Forms>);

#[derive(Default)]
struct Forms {
    known: HashSet<String>,
    /// Built when it is first needed after a secret was added.
    finder: OnceLock<Option<AhoCorasick>>,
}

impl Secrets {
    pub const MASK: &str = "********";
    /// In place of what a `no_log` task would show.
    pub(crate) const NO_LOG: &str = "(hidden by no_log)";

    pub fn add(&self, secret: &str) {
        let trimmed = secret.trim();
        if trimmed.chars().count() < SHORTEST || self.0.read().known.contains(trimmed) {
            return;
        }
        let value = Value::from(trimmed);
        let json = |ensure_ascii| json::dump(&value, &json::JsonStyle { ensure_ascii, ..json::JsonStyle::default() });
        let quoted = [json(false), json(true), value.repr().to_string()].map(|text| text[1..text.len() - 1].to_owned());
        let in_single_quotes = ["''", r"'\''", r#"'"'"'"#].map(|quote| trimmed.replace('\'', quote));
        let mut forms = self.0.write();
        forms.known.extend(quoted.into_iter().chain(in_single_quotes).chain([trimmed.to_owned()]));
        forms.known.insert(utf8_percent_encode(trimmed, IN_URL).to_string());
        forms.known.extend([secret, trimmed].map(|text| BASE64_STANDARD_NO_PAD.encode(text)));
        // Inside a longer text, it starts at one of three places in a group of base64.
        let whole_groups = |skipped: usize| trimmed.as_bytes()[skipped..].as_chunks::<3>().0.as_flattened();
        forms.known.extend((0..3).map(|skipped| BASE64_STANDARD_NO_PAD.encode(whole_groups(skipped))));
        // A diff shows a secret of several lines one line at a time.
        forms.known.extend(trimmed.lines().map(str::trim).filter(|line| line.len() >= SHORTEST).map(str::to_owned));
        forms.finder.take();
    }

    /// A secret that is too short to hide everywhere is hidden after the word that comes before it in that line.
    pub fn add_within(&self, secret: &str, line: &str) {
        let end = line.rfind(secret).map_or(0, |at| at + secret.len());
        let starts = line[..end].rmatch_indices(' ').map(|(at, _)| at + 1).chain([0]);
        let mut phrases =
            starts.map(|start| &line[start..end]).filter(|phrase| phrase.len() >= secret.len().max(SHORTEST));
        self.add(phrases.next().unwrap_or(secret));
    }

    /// Adds all the text in a value, apart from its keys.
    pub fn add_all(&self, value: &Value) {
        match value {
            Value::Text(text) => self.add(text),
            Value::List(items) => items.iter().for_each(|item| self.add_all(item)),
            Value::Map(map) => map.values().for_each(|item| self.add_all(item)),
            _ => {}
        }
    }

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
        let (mut hidden, mut done) = (String::new(), 0);
        for range in found {
            if range.start >= done {
                hidden.extend([&text[done..range.start], Self::MASK]);
            }
            done = done.max(range.end);
        }
        (hidden + &text[done..]).into()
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
        secrets.add_within("pub", "snmp-server community pub RO");
        assert_eq!(secrets.hide("pub: snmp-server community pub RO"), "pub: snmp-server ******** RO");
    }
}
