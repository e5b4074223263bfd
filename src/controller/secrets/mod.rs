//! Hides known secrets in text. Values carry a mark while templates work on them. Once they have left for a module or
//! a target, searching is the only way to recognize them.

mod forms;
mod search;

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use parking_lot::RwLock;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

pub(crate) use self::forms::hide_recognizable_secrets;
use self::search::{MIN_SECRET_LENGTH, PatternSet};
use crate::value::{Value, json, replace_ranges};

/// Anything shorter is hidden only by the task that uses it.
const MIN_SHORT_LENGTH: usize = 4;
/// The characters that are percent-encoded when a secret is part of a URL.
const ENCODED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/');

/// Known secrets, each in all the forms in which it can appear in output: plain, in base64, escaped or quoted.
///
/// The default value is the set of a whole run. It leaves out short secrets, because hiding `80` or `root` everywhere
/// would hide ordinary text too. The set of a task holds the short secrets that this task has used.
#[derive(Default)]
pub struct Secrets {
    /// For a task, the set of its run. For an item of a loop, the set of its task.
    outer: Option<Arc<Secrets>>,
    patterns: RwLock<PatternSet>,
    /// In the set of a run, its short secrets. They are hidden only in what was on a target before a change.
    short_patterns: RwLock<PatternSet>,
    host_names: RwLock<HashSet<Box<str>>>,
}

impl Secrets {
    pub const MASK: &str = "********";
    /// The text that replaces the output of a `no_log` task.
    pub(crate) const NO_LOG: &str = "(hidden by no_log)";

    /// An empty set for one task or one item, which also hides all that `outer` hides.
    pub fn within(outer: &Arc<Self>) -> Self {
        Self { outer: Some(outer.clone()), ..Self::default() }
    }

    /// Keeps the run's set from hiding a host's name, even if a vault holds that name too. A task that has read such a
    /// value still hides it in its own output.
    pub fn add_host_name(&self, name: &str) {
        self.host_names.write().insert(name.into());
    }

    pub fn add(&self, secret: &str) {
        let trimmed = secret.trim();
        let is_run = self.outer.is_none();
        if let Some(outer) = &self.outer {
            self.run().add(secret);
            if outer.find(trimmed) == std::slice::from_ref(&(0..trimmed.len())) && !trimmed.contains('\n') {
                return;
            }
        }
        if !self.patterns.write().mark_as_added(trimmed) {
            return;
        }
        let is_flag = ["true", "false"].iter().any(|flag| flag.eq_ignore_ascii_case(trimmed));
        if is_run && (MIN_SHORT_LENGTH..MIN_SECRET_LENGTH).contains(&trimmed.len()) && !is_flag {
            self.short_patterns.write().add(trimmed);
        }
        // A diff shows a secret of several lines one line at a time.
        let lines = trimmed.lines().map(str::trim).filter(|line| line.contains(char::is_alphanumeric));
        let is_long = |text: &str| text.len() >= MIN_SECRET_LENGTH;
        let is_hidden_by_run = !is_run && is_long(trimmed) && trimmed.contains('\n');
        let mut patterns = self.patterns.write();
        lines.filter(|line| if is_run { is_long(line) } else { !is_long(line) }).for_each(|line| patterns.add(line));
        if !is_hidden_by_run && (!is_run || is_long(trimmed)) {
            for form in &forms_of(secret) {
                patterns.add(form);
            }
        }
    }

    fn run(&self) -> &Self {
        self.outer.as_deref().map_or(self, Self::run)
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

    /// Adds every piece of text and every whole number in a value as a secret, except for the keys of maps.
    pub fn add_all(&self, value: &Value) {
        match value {
            Value::Text(text) => self.add(text),
            Value::Int(number) => self.add(&number.to_string()),
            Value::List(items) => items.iter().for_each(|item| self.add_all(item)),
            Value::Map(map) => map.values().for_each(|item| self.add_all(item)),
            _ => {}
        }
    }

    /// Adds all text in a value, and returns the value marked as secret.
    pub fn add_and_mark(&self, value: Value) -> Value {
        self.add_all(&value);
        value.into_secret()
    }

    /// The byte ranges of `text` that hold a known secret, in order and without overlaps.
    pub fn find(&self, text: &str) -> Vec<Range<usize>> {
        let mut found = self.outer.as_ref().map(|outer| outer.find(text)).unwrap_or_default();
        let mut own = merge(self.patterns.read().find(text));
        own.retain(|range| !self.is_in_host_name(text, range));
        found.extend(own);
        merge(found)
    }

    fn is_in_host_name(&self, text: &str, range: &Range<usize>) -> bool {
        const MAX_NAME_LENGTH: usize = 255;
        let names = self.host_names.read();
        let is_in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b".-_".contains(byte);
        let before = text.as_bytes()[..range.start].iter().rev().take(MAX_NAME_LENGTH).take_while(is_in_name).count();
        let after = text.as_bytes()[range.end..].iter().take(MAX_NAME_LENGTH).take_while(is_in_name).count();
        !names.is_empty() && names.contains(&text[range.start - before..range.end + after])
    }

    /// Replaces each known secret in `text` with [`Self::MASK`].
    pub fn hide<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let found = self.find(text);
        if found.is_empty() { text.into() } else { replace_ranges(text, &found, Self::MASK).into() }
    }

    /// Replaces each short secret of the whole run. This is for text that was on a target before, where another task or
    /// an earlier run may have put one.
    pub fn hide_short<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let found = merge(self.run().short_patterns.read().find(text));
        if found.is_empty() { text.into() } else { replace_ranges(text, &found, Self::MASK).into() }
    }
}

/// The forms that a module or a target may give a secret.
fn forms_of(secret: &str) -> HashSet<String> {
    let trimmed = secret.trim();
    let value = Value::from(trimmed);
    let json = |ensure_ascii| json::dump(&value, &json::JsonStyle { ensure_ascii, ..json::JsonStyle::default() });
    let quoted = [json(false), json(true), value.repr().to_string()].map(|text| text[1..text.len() - 1].to_owned());
    let in_single_quotes = ["''", r"'\''", r#"'"'"'"#].map(|quote| trimmed.replace('\'', quote));
    let mut forms: HashSet<_> = quoted.into_iter().chain(in_single_quotes).chain([trimmed.to_owned()]).collect();
    let in_path = utf8_percent_encode(trimmed, ENCODED_IN_URLS).to_string();
    forms.extend([in_path.replace('/', "%2F"), in_path, form_urlencoded::byte_serialize(trimmed.as_bytes()).collect()]);
    if trimmed.len() < MIN_SECRET_LENGTH {
        forms.extend([secret, trimmed].map(|text| BASE64_STANDARD.encode(text)));
        return forms;
    }
    forms.extend([secret, trimmed].map(|text| BASE64_STANDARD_NO_PAD.encode(text)));
    // Base64 encodes groups of three bytes. Inside a longer text, the secret can start at any of the three offsets.
    let whole_groups = |skipped: usize| trimmed.as_bytes()[skipped..].as_chunks::<3>().0.as_flattened();
    forms.extend((0..3).map(|skipped| BASE64_STANDARD_NO_PAD.encode(whole_groups(skipped))));
    forms
}

/// Sorts the ranges, and joins those that overlap or touch.
fn merge(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let is_joined = next.start <= last.end;
        if is_joined {
            last.end = last.end.max(next.end);
        }
        is_joined
    });
    ranges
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
        secrets.add("s3c+r/et & more");
        assert_eq!(secrets.hide("secret=s3c%2Br%2Fet+%26+more&id=1"), "secret=********&id=1");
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

    #[test]
    fn a_task_hides_its_own_short_secrets_as_whole_words() {
        let run = Arc::new(Secrets::default());
        let task = Secrets::within(&run);
        for secret in ["4711", "a\"b", "first line of a key\nend"] {
            task.add(secret);
        }
        assert_eq!(
            task.hide(r#"pin=4711 47110 "x\n4711" "a\"b" end"#),
            r#"pin=******** 47110 "x\n********" "********" ********"#
        );
        assert_eq!(run.hide("4711 end first line of a key"), "4711 end ********");
    }

    #[test]
    fn only_a_task_that_has_read_it_hides_a_host_name() {
        let run = Arc::new(Secrets::default());
        run.add_host_name("web1.example.com");
        run.add("example.com");
        assert_eq!(run.hide("[web1.example.com] db.example.com"), "[web1.example.com] db.********");
        let task = Secrets::within(&run);
        task.add("web1.example.com");
        assert_eq!(task.hide("PASSWORD=web1.example.com"), "PASSWORD=********");
    }

    #[test]
    fn a_long_secret_is_hidden_whole_and_when_it_is_cut_short() {
        let secret: String = (0..400).map(|number| format!("{number}é")).collect();
        let secrets = Secrets::default();
        secrets.add(&secret);
        assert_eq!(secrets.hide(&format!("a {secret} b")), "a ******** b");
        assert!(secrets.hide(&secret[..secret.floor_char_boundary(700)]).len() < 80);
    }
}
