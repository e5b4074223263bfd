//! Finds and hides the secrets in lines of configuration.

use std::borrow::Cow;
use std::ops::Range;

use itertools::Itertools;

use super::grammar::{Grammar, ParsedLine};
use super::passwords::decode_type_7;
use super::secret_words::{secret_inside, secret_words};
use crate::controller::Secrets;

impl Grammar {
    pub(super) fn has_secret(&self, parsed: &ParsedLine) -> bool {
        !self.secret_ranges(&parsed.text).is_empty()
    }

    /// The number that says how the line's first secret is encrypted, the secret, and the words around the two.
    fn split_at_secret<'a>(&self, text: &'a str) -> Option<(Option<&'a str>, &'a str, [String; 2])> {
        let secret = self.secret_ranges(text).into_iter().next()?;
        let mut before = text[..secret.start].split_whitespace().collect_vec();
        let kind = before.pop_if(|word| word.len() == 1 && word.parse::<u8>().is_ok()).filter(|kind| *kind != "0");
        Some((kind, &text[secret.clone()], [before.join(" "), text[secret.end..].to_owned()]))
    }

    pub(super) fn differ_only_in_secret(&self, one: &ParsedLine, other: &ParsedLine) -> bool {
        self.split_at_secret(&one.text).zip(self.split_at_secret(&other.text)).is_some_and(|(a, b)| a.2 == b.2)
    }

    /// Whether `shown` is `sent` with its secret encrypted, in a way that cannot be checked.
    pub(super) fn may_be_encrypted_form(&self, shown: &ParsedLine, sent: &ParsedLine) -> bool {
        let is_opaque = |(kind, secret, _): (Option<&str>, &str, _)| {
            kind.is_some_and(|kind| kind != "7" || decode_type_7(secret).is_none())
        };
        self.differ_only_in_secret(shown, sent)
            && self.split_at_secret(&shown.text).is_some_and(is_opaque)
            && self.split_at_secret(&sent.text).is_some_and(|(kind, ..)| kind.is_none())
    }

    /// The byte ranges of the line's secrets, in order.
    fn secret_ranges(&self, line: &str) -> Vec<Range<usize>> {
        self.secret_ranges.get_or_compute(line, || {
            let commands = line.split(['\n', '\r']).flat_map(|part| self.split_commands(part));
            commands.flat_map(|command| self.find_secrets(line, command)).collect()
        })
    }

    /// The secrets of one command, as byte ranges of the line that it is part of.
    fn find_secrets(&self, line: &str, command: &str) -> Vec<Range<usize>> {
        let mut typed = command.split_whitespace().peekable();
        typed.next_if(|word| ["no", "default", "do"].iter().any(|prefix| word.eq_ignore_ascii_case(prefix)));
        let typed = typed.collect_vec();
        let lowered = typed.iter().map(|word| word.to_ascii_lowercase()).collect_vec();
        let mut words = lowered.iter().map(String::as_str).collect_vec();
        self.top_mode().expand_abbreviations(&mut words);
        let secrets = secret_words(&words);
        let start = |at: usize| offset(line, typed[at]);
        let inside_words = (0..typed.len())
            .filter(|at| !secrets.iter().any(|secret| secret.contains(at)))
            .filter_map(|at| secret_inside(typed[at]).map(|part| start(at) + part.start..start(at) + part.end));
        let whole_words =
            secrets.iter().map(|words| start(words.start)..start(words.end - 1) + typed[words.end - 1].len());
        whole_words.chain(inside_words).sorted_by_key(|range| range.start).collect()
    }

    pub fn hide_secrets<'a>(&self, line: &'a str) -> Cow<'a, str> {
        let mut hidden = Cow::from(line);
        for range in self.secret_ranges(line).into_iter().rev() {
            hidden.to_mut().replace_range(range, Secrets::MASK);
        }
        hidden
    }

    /// Hides the secrets of `line` in the device's reply to it, which may quote them or only their first word.
    pub(in crate::device) fn hide_quoted_secrets(&self, line: &str, reply: String) -> String {
        let secrets = self.secret_ranges(line).into_iter().map(|range| &line[range]);
        let quotes = secrets.flat_map(|secret| std::iter::once(secret).chain(secret.split_whitespace().next()));
        quotes.fold(reply, |reply, quote| reply.replace(quote, Secrets::MASK))
    }

    /// Adds the line's secrets to those that are hidden in all output.
    pub(crate) fn register_secrets(&self, line: &str, secrets: &Secrets) {
        let is_ordinary = |word: &str| word.bytes().all(|byte| byte.is_ascii_lowercase());
        for range in self.secret_ranges(line) {
            let (secret, context) = (&line[range.clone()], &line[..range.end]);
            if is_ordinary(secret) {
                // It may be a keyword that was taken for a secret, so it is hidden only with the word before it.
                let before = line[..range.start].split_whitespace().next_back();
                secrets.add_in_context(&context[before.map_or(range.start, |word| offset(line, word))..], context);
                continue;
            }
            secrets.add_in_context(secret, context);
            // The words after the first may be options, which the device can show in another form.
            if let Some((first, _)) = secret.split_once(' ').filter(|(first, _)| !first.split('-').all(is_ordinary)) {
                secrets.add_in_context(first, &line[..range.start + first.len()]);
            }
        }
    }
}

fn offset(line: &str, part: &str) -> usize {
    part.as_ptr().addr() - line.as_ptr().addr()
}
