//! A platform's configuration grammar, which normalizes and classifies lines and finds their secrets.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use itertools::Itertools;
use serde::Deserialize;

use super::arguments::{expand_range, with_prefix_length};
use super::banner::BannerSyntax;
use super::cache::TextCache;
use super::implied::ImpliedDefault;
use super::mode::{ConfigLineKind, ConfigMode};
use super::secret_words::{secret_inside, secret_words};
use super::statement::Statement;
use super::vlans::VlanListEdit;
use crate::controller::Secrets;
use crate::device::command::LITERAL_QUESTION_MARK;
use crate::device::regexp::Regexp;
use crate::value::{Error, Result};

/// A platform's table in `grammars/`.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grammar {
    /// Lines to ignore: comments, and what `show` prints around a configuration.
    pub(super) noise: Regexp,
    pub(super) banner: Option<BannerSyntax>,
    /// Commands that leave a section.
    #[serde(rename = "leaves")]
    pub(super) exit_commands: Regexp,
    /// Commands that perform an action, and are not stored in the configuration as typed.
    actions: Regexp,
    /// The line that empties the configuration of a session.
    pub reset: Option<String>,
    /// Matches the separator that starts a second command on the same line.
    separator: Option<Regexp>,
    /// Keywords, such as `description`, after which the rest of the line is free text.
    free_text: Vec<String>,
    /// The full names of the interface types, for expanding abbreviations.
    #[serde(default)]
    #[serde(rename = "ports")]
    pub(super) interface_types: Vec<String>,
    /// Pairs of a pattern for another way to write a command, and the replacement that gives the form which the device
    /// shows.
    spellings: Vec<(Regexp, String)>,
    /// The first group of each is a mask or a wildcard that the device shows as a prefix length.
    #[serde(default)]
    masks: Vec<Regexp>,
    #[serde(default)]
    ranges: Vec<RangeSyntax>,
    /// Whether the device may show a section more than once, each time with some of its lines.
    #[serde(default)]
    pub(super) repeats_sections: bool,
    #[serde(default)]
    pub(super) implied: Vec<ImpliedDefault>,
    /// Sections that a device may store as several sections, such as `line vty 0 15`.
    #[serde(default)]
    splits: HashMap<String, Vec<String>>,
    #[serde(default)]
    #[serde(rename = "doubts")]
    pub(super) uncertain_lines: Vec<UncertainLine>,
    /// Settings whose value is a list of VLANs, which `add`, `remove` and `except` edit.
    #[serde(default)]
    pub(super) vlan_lists: Vec<String>,
    /// By protocol, the TCP and UDP ports that an access list shows by name.
    #[serde(default)]
    pub services: HashMap<String, HashMap<u16, String>>,
    /// Pairs of patterns. Entering a line that matches the first removes the lines of its section that match the
    /// second.
    #[serde(default)]
    pub(super) wipes: Vec<(Regexp, Regexp)>,
    /// Lines whose `no` form does not remove the longer lines that start with the same words.
    stand_alone: Option<Regexp>,
    /// Lines that cannot be removed. Such a section is emptied instead.
    pub(super) permanent: Option<Regexp>,
    /// Pairs of a pattern for a line that `no` and its name does not remove, and the command that does remove it.
    #[serde(default)]
    removals: Vec<(Regexp, String)>,
    /// Two different lines conflict if one of these patterns matches both with equal groups. The device cannot have
    /// both lines, and neither replaces the other.
    #[serde(default)]
    clashes: Vec<Regexp>,
    /// Lines that the device merges with an existing line of the same name (the first group). Two such lines conflict
    /// if their second groups differ.
    pub(super) merges: Option<Regexp>,
    /// The first group of each is a name that the line defines for others to use.
    #[serde(default)]
    pub(super) definitions: Vec<Regexp>,
    /// Single lines that stand for an entry of a section, such as `access-list 10 permit any`. Each pair is a pattern
    /// and the first words of the section. The pattern's first group is the section's name, and its second is the
    /// entry.
    #[serde(default)]
    pub(super) nests: Vec<(Regexp, String)>,
    /// Lines that the device numbers with `seq`. The groups are `list`, `number` and `rule`.
    pub(super) sequenced: Option<Regexp>,
    /// Matches an interface's address and its mask or prefix length, on a platform where the subnets of two interfaces
    /// must not overlap.
    pub(super) subnet: Option<Regexp>,
    /// Sections whose access lists decide who may log in.
    pub(super) management: Option<Regexp>,
    modes: HashMap<String, ConfigMode>,
    #[serde(skip)]
    unknown_mode: ConfigMode,
    /// A cache of the byte ranges of each line's secrets.
    #[serde(skip)]
    secret_ranges: TextCache<Vec<Range<usize>>>,
}

/// A line that stands for several, such as `vlan 10-12`. The first group of `line` is the range, and `each` is the text
/// that goes before each member.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RangeSyntax {
    line: Regexp,
    each: String,
}

/// A line that may not be in effect even though the shown configuration suggests that it is, so it is sent anyway.
/// `if_shown` and `unless_shown` limit the rule to sections that have, or lack, a matching line.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct UncertainLine {
    pub line: Regexp,
    pub if_shown: Option<Regexp>,
    pub unless_shown: Option<Regexp>,
}

/// A configuration line in normalized form, with its classification. Different spellings of a line parse to equal
/// values.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct ParsedLine {
    /// The line as the device would show it, without a leading `no`.
    pub text: String,
    pub negated: bool,
    pub kind: ConfigLineKind<'static>,
    pub is_action: bool,
}

impl ParsedLine {
    pub(super) fn words(&self) -> Vec<&str> {
        self.text.split_whitespace().collect()
    }

    /// The part of the line that identifies it: a setting's name, or otherwise the whole text. Lines with the same key
    /// replace each other.
    pub(super) fn key(&self) -> &str {
        let ConfigLineKind::Setting(length) = self.kind else { return &self.text };
        self.text.match_indices(' ').nth(length - 1).map_or(&self.text, |(end, _)| &self.text[..end])
    }

    /// For a `default interface ...` command, the `interface ...` line whose section it resets.
    pub(super) fn defaulted_interface(&self) -> Option<&str> {
        self.text.strip_prefix("default ").filter(|rest| rest.starts_with("interface "))
    }

    /// The whole normalized line, with its `no`.
    pub(super) fn line(&self) -> String {
        if self.negated { format!("no {}", self.text) } else { self.text.clone() }
    }
}

impl Grammar {
    pub(super) fn top_mode(&self) -> &ConfigMode {
        self.modes.get("top").unwrap_or(&self.unknown_mode)
    }

    /// The mode of the lines under `parsed`.
    pub(super) fn child_mode(&self, parsed: &ParsedLine) -> &ConfigMode {
        let ConfigLineKind::Section(name) = parsed.kind else { return &self.unknown_mode };
        self.modes.get(name).unwrap_or(&self.unknown_mode)
    }

    /// The sections into which the device may split `section`.
    pub(super) fn split_parts(&self, section: &ParsedLine) -> Option<&[String]> {
        self.splits.get(&section.text).filter(|_| !section.negated).map(Vec::as_slice)
    }

    pub(super) fn parse_line(&self, mode: &'static ConfigMode, line: &str) -> ParsedLine {
        mode.parse_cache.get_or_compute(line, || self.parse_uncached(mode, line))
    }

    fn parse_uncached(&self, mode: &'static ConfigMode, line: &str) -> ParsedLine {
        let line = line.replace(LITERAL_QUESTION_MARK, "?");
        let typed = line.split_whitespace().collect_vec();
        let negated = typed.len() > 1 && typed[0].eq_ignore_ascii_case("no");
        let typed = &typed[usize::from(negated)..];
        let mut words = typed.to_vec();
        mode.expand_abbreviations(&mut words);
        let free_text_start = words
            .iter()
            .position(|word| self.free_text.iter().any(|keyword| keyword == word))
            .map_or(words.len(), |at| at + 1);
        let mut text = self.normalize_arguments(&words[..free_text_start]);
        if free_text_start < words.len() {
            let skipped = usize::from(negated) + free_text_start;
            let rest = (0..skipped).fold(line.trim(), |rest, _| {
                rest.trim_start_matches(|character: char| !character.is_whitespace()).trim_start()
            });
            text = format!("{text} {rest}");
        }
        for (spelling, shown) in &self.spellings {
            if spelling.is_match(&text) {
                text = spelling.replace(&text, shown).into_owned();
            }
        }
        while let Some(shorter) = self.masks.iter().find_map(|mask| with_prefix_length(mask, &text)) {
            text = shorter;
        }
        if mode.numbered {
            text = self.normalize_acl_entry(mode, &text);
        } else if let Some(edit) = VlanListEdit::parse(&self.vlan_lists, &text).filter(|edit| !edit.is_relative()) {
            text = edit.line_after(None);
        }
        let kind = mode.classify(&text.split_whitespace().collect_vec());
        ParsedLine { is_action: self.actions.is_match(&text), text, negated, kind }
    }

    /// Parses a line into the lines that it stands for. There is exactly one, unless the line is a range.
    pub(super) fn parse_expanded(&self, mode: &'static ConfigMode, line: &str) -> Vec<ParsedLine> {
        let parsed = self.parse_line(mode, line);
        let members = self.ranges.iter().find_map(|range| {
            let members = expand_range(capture_groups(&range.line, &parsed.text)?.get(1)?.as_str())?;
            let read = |member| ParsedLine {
                negated: parsed.negated,
                ..self.parse_line(mode, &format!("{}{member}", range.each))
            };
            Some(members.iter().map(read).collect())
        });
        members.unwrap_or_else(|| vec![parsed])
    }

    /// The keys that the line claims exclusively, each with the index of the rule that produced it. Two lines can
    /// conflict only if they share a key.
    pub(super) fn conflict_keys(&self, line: &str) -> Vec<(usize, String)> {
        let merged =
            self.merges.as_ref().and_then(|pattern| Some(capture_groups(pattern, line)?.get(1)?.as_str().to_owned()));
        let keys = self.clashes.iter().map(|pattern| conflict_key(pattern, line)).chain([merged]);
        keys.enumerate().filter_map(|(at, key)| Some((at, key?))).collect()
    }

    /// Whether the device cannot have both lines, so that the old one must be removed before the new one is sent.
    pub(super) fn lines_conflict(&self, one: &str, other: &str) -> bool {
        let agree =
            |pattern: &Regexp| conflict_key(pattern, one).is_some_and(|one| conflict_key(pattern, other) == Some(one));
        let parts = |line| Some(capture_groups(self.merges.as_ref()?, line)?.extract::<2>().1);
        let would_merge = parts(one).zip(parts(other)).is_some_and(|(old, new)| old[0] == new[0] && old[1] != new[1]);
        would_merge || (one != other && self.clashes.iter().any(agree))
    }

    pub(super) fn is_standalone(&self, parsed: &ParsedLine) -> bool {
        self.stand_alone.as_ref().is_some_and(|pattern| pattern.is_match(&parsed.text))
    }

    pub(super) fn special_removal(&self, parsed: &ParsedLine) -> Option<String> {
        let line = parsed.line();
        self.removals
            .iter()
            .find(|(pattern, _)| pattern.is_match(&line))
            .map(|(pattern, removal)| pattern.replace(&line, removal).into())
    }

    /// Whether the device would carry out the statement immediately, even in a session that is never committed.
    pub(in crate::device) fn takes_effect_immediately(&self, statement: &Statement) -> bool {
        let line = statement.command.line.to_ascii_lowercase();
        let only_edits = self.reset.as_ref() == Some(&line) || line.starts_with("default ");
        line.contains(';') || (self.actions.is_match(&line) && !only_edits)
    }

    /// Splits a line into the commands that the device would see in it.
    pub(in crate::device) fn split_commands<'a>(&self, line: &'a str) -> Vec<&'a str> {
        self.separator.as_ref().map_or_else(|| vec![line], |separator| separator.split(line).map(str::trim).collect())
    }

    /// Fails if the device would take part of a line's free text, such as a description, for a second command.
    pub fn check_free_text(&self, line: &str) -> Result<()> {
        let Some(found) = self.separator.as_ref().and_then(|separator| separator.find(line)) else { return Ok(()) };
        if line[..found.start()].split(' ').any(|word| self.free_text.iter().any(|keyword| keyword == word)) {
            return Err(Error::new(format!("`{}` in its text would start a second command", found.as_str().trim())));
        }
        Ok(())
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

/// Like `Regex::captures`, but tests for a match first. Few lines match, and that test is far quicker than capturing.
pub(super) fn capture_groups<'a>(pattern: &Regexp, line: &'a str) -> Option<regex::Captures<'a>> {
    pattern.is_match(line).then(|| pattern.captures(line)).flatten()
}

fn conflict_key(pattern: &Regexp, line: &str) -> Option<String> {
    Some(capture_groups(pattern, line)?.iter().skip(1).flatten().map(|group| group.as_str()).join("\n"))
}

fn offset(line: &str, part: &str) -> usize {
    part.as_ptr().addr() - line.as_ptr().addr()
}
