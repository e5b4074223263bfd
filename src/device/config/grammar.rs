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
use super::intent::DefaultFamily;
use super::mode::{ConfigLineKind, ConfigMode};
use super::order::OrderedList;
use super::prerequisites::Prerequisite;
use super::statement::Statement;
use super::tree::ConfigNode;
use super::vlans::VlanListEdit;
use crate::device::command::LITERAL_QUESTION_MARK;
use crate::device::regexp::Regexp;
use crate::value::{Error, Result};

/// A platform's table in `grammars/`.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grammar {
    /// Lines to ignore: comments, and what `show` prints around a configuration.
    pub(super) noise: Regexp,
    /// Lines that change by themselves, and so are no difference.
    #[serde(default)]
    pub(super) volatile: Regexp,
    /// Commands that the device keeps, or may keep, outside the configuration that it shows.
    #[serde(default)]
    unshown: Regexp,
    /// Text that the device takes with no prompt, such as a banner.
    #[serde(default)]
    pub(super) blocks: Vec<BannerSyntax>,
    /// Matches what the device prints when it is ready for such text.
    pub(super) invitation: Option<Regexp>,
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
    /// Matches a terminal line or a range of them. The groups are the words, the first number and the last.
    #[serde(default)]
    pub(super) spans: Regexp,
    /// Pairs of a pattern for a command, and the lines that the device shows for it.
    #[serde(default)]
    expansions: Vec<(Regexp, Vec<String>)>,
    /// Lines to which each further command adds its values. The first group is the name, and the rest are the values.
    #[serde(default)]
    word_lists: Regexp,
    #[serde(default)]
    pub(super) ordered: Vec<OrderedList>,
    pub(super) default_family: Option<DefaultFamily>,
    /// Whether no command removes lines from another top-level line or section than its own.
    #[serde(default)]
    pub(super) has_independent_sections: bool,
    /// Pairs of patterns. An extra line that matches the first goes before a new line that matches the second is sent,
    /// even if the two are in different sections.
    #[serde(default)]
    pub(super) rivals: Vec<[Regexp; 2]>,
    /// Whether `default` before a command returns it to its default.
    #[serde(default)]
    pub(super) has_default_command: bool,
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
    /// second, which can then be entered again.
    #[serde(default)]
    pub(super) wipes: Vec<(Regexp, Regexp)>,
    /// Like `wipes`, for lines that may no longer be valid afterwards.
    #[serde(default)]
    pub(super) excludes: Vec<(Regexp, Regexp)>,
    /// Pairs of a pattern for a `no` command, and the first words of all the lines that go with the one that it names,
    /// in its section and in the address families under that.
    #[serde(default)]
    takes_along: Vec<(Regexp, String)>,
    #[serde(default)]
    pub(super) prerequisites: Vec<Prerequisite>,
    /// Lines whose `no` form does not remove the longer lines that start with the same words.
    stand_alone: Option<Regexp>,
    /// Lines that cannot be removed. Such a section is emptied instead. A line inside a section is matched with a space
    /// before it.
    #[serde(default)]
    permanent: Regexp,
    /// Pairs of a pattern for a line that `no` and its name does not remove, or turns off, and the command that does
    /// remove it.
    #[serde(default)]
    removals: Vec<(Regexp, String)>,
    /// Two different lines conflict if one of these patterns matches both with equal groups. The device cannot have
    /// both lines, and neither replaces the other.
    #[serde(default)]
    clashes: Vec<Regexp>,
    /// Like `clashes`, for lines of which the new one replaces the old, though their names are not their first words.
    #[serde(default)]
    pub(super) replaces: Vec<Regexp>,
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
    pub(super) secret_ranges: TextCache<Vec<Range<usize>>>,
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

    /// The words that every value of a setting starts with. For any other line it is the whole text.
    pub(super) fn name(&self) -> &str {
        let (ConfigLineKind::Setting(length) | ConfigLineKind::Binding(length)) = self.kind else { return &self.text };
        self.text.match_indices(' ').nth(length - 1).map_or(&self.text, |(end, _)| &self.text[..end])
    }

    /// The part of the line that identifies it. Lines with the same key replace each other.
    pub(super) fn key(&self) -> Cow<'_, str> {
        let is_direction = |word: &&str| ["in", "out", "input", "output"].contains(word);
        let direction = || self.text[self.name().len()..].split(' ').rfind(is_direction);
        match matches!(self.kind, ConfigLineKind::Binding(_)).then(direction).flatten() {
            Some(direction) => format!("{} {direction}", self.name()).into(),
            None => self.name().into(),
        }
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

    /// Parses a line that a person may have abbreviated.
    pub(super) fn parse_line(&self, mode: &'static ConfigMode, line: &str) -> ParsedLine {
        mode.typed_cache.get_or_compute(line, || self.parse_uncached(mode, line, true))
    }

    fn parse_literal(&self, mode: &'static ConfigMode, line: &str) -> ParsedLine {
        mode.shown_cache.get_or_compute(line, || self.parse_uncached(mode, line, false))
    }

    fn parse_uncached(&self, mode: &'static ConfigMode, line: &str, may_be_abbreviated: bool) -> ParsedLine {
        let line = line.replace(LITERAL_QUESTION_MARK, "?");
        let typed = line.split_whitespace().collect_vec();
        let negated = typed.len() > 1 && typed[0].eq_ignore_ascii_case("no");
        let typed = &typed[usize::from(negated)..];
        let mut words = typed.to_vec();
        if may_be_abbreviated {
            mode.expand_abbreviations(&mut words);
        }
        let free_text_start =
            words.iter().position(|word| self.is_free_text_keyword(word)).map_or(words.len(), |at| at + 1);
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

    /// Parses a typed line into the lines that it stands for. There is exactly one, unless the line is a range.
    pub(super) fn parse_expanded(&self, mode: &'static ConfigMode, line: &str) -> Vec<ParsedLine> {
        self.members(mode, self.parse_line(mode, line))
    }

    /// Like [`Self::parse_expanded`], for a line that a device printed. None of its words is an abbreviation.
    pub(super) fn parse_shown(&self, mode: &'static ConfigMode, line: &str) -> Vec<ParsedLine> {
        self.members(mode, self.parse_literal(mode, line))
    }

    /// Like [`Self::parse_expanded`], but takes the line literally if the device shows it that way.
    pub(super) fn parse_typed(
        &self,
        mode: &'static ConfigMode,
        line: &str,
        is_shown: impl Fn(&ParsedLine) -> bool,
    ) -> Vec<ParsedLine> {
        let literal = self.parse_shown(mode, line);
        if is_shown(&literal[0]) { literal } else { self.parse_expanded(mode, line) }
    }

    fn members(&self, mode: &'static ConfigMode, parsed: ParsedLine) -> Vec<ParsedLine> {
        let text = &parsed.text;
        let in_range = |range: &RangeSyntax| {
            let members = expand_range(capture_groups(&range.line, text)?.get(1)?.as_str())?;
            Some(members.iter().map(|member| format!("{}{member}", range.each)).collect())
        };
        let expanded = || {
            let (pattern, lines) = self.expansions.iter().find(|(pattern, _)| pattern.is_match(text))?;
            Some(lines.iter().map(|line| pattern.replace(text, line).into_owned()).collect())
        };
        let members = self.ranges.iter().find_map(in_range).or_else(|| self.span_members(text)).or_else(expanded);
        let Some(members) = members else { return vec![parsed] };
        members
            .iter()
            .map(|member| ParsedLine { negated: parsed.negated, ..self.parse_literal(mode, member) })
            .collect()
    }

    pub(super) fn is_free_text_keyword(&self, word: &str) -> bool {
        self.free_text.iter().any(|keyword| keyword == word)
    }

    pub(super) fn is_unshown(&self, parsed: &ParsedLine) -> bool {
        self.unshown.is_match(&parsed.text)
    }

    pub(super) fn is_permanent(&self, depth: usize, parsed: &ParsedLine) -> bool {
        let line = if depth == 0 { parsed.line() } else { format!(" {}", parsed.line()) };
        self.permanent.is_match(&line)
    }

    /// The name and the values of a line to which further commands add values.
    pub(super) fn word_list<'a>(&self, text: &'a str) -> Option<(&'a str, Vec<&'a str>)> {
        let name = capture_groups(&self.word_lists, text)?.get(1)?;
        Some((name.as_str(), text[name.end()..].split_whitespace().collect()))
    }

    /// The values that `lines` give to the word list `name`, in order.
    pub(super) fn list_values<'a>(&self, lines: &'a [ConfigNode], name: &str) -> Vec<&'a str> {
        let lists =
            lines.iter().filter(|node| !node.parsed.negated).filter_map(|node| self.word_list(&node.parsed.text));
        lists.filter(|list| list.0 == name).flat_map(|(_, values)| values).collect()
    }

    /// Patterns for the lines of its section that a command removes.
    pub(super) fn wiped_by(&self, command: &str) -> impl Iterator<Item = &Regexp> {
        let rules = self.wipes.iter().chain(&self.excludes);
        rules.filter(move |(trigger, _)| trigger.is_match(command)).map(|(_, removed)| removed)
    }

    /// The first words of the lines that a `no` command takes along.
    pub(super) fn taken_along(&self, command: &str) -> Option<String> {
        self.takes_along.iter().find_map(|(pattern, template)| {
            let mut start = String::new();
            capture_groups(pattern, command)?.expand(template, &mut start);
            Some(start)
        })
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

    /// Whether `new` is expected to replace `old`, though the two have different keys.
    pub(super) fn replaces_line(&self, new: &ParsedLine, old: &ParsedLine) -> bool {
        let agree =
            |pattern| conflict_key(pattern, &new.text).is_some_and(|key| conflict_key(pattern, &old.text) == Some(key));
        self.replaces.iter().any(agree) || (new.kind == ConfigLineKind::Unknown && self.differ_only_in_secret(new, old))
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
        if line[..found.start()].split(' ').any(|word| self.is_free_text_keyword(word)) {
            return Err(Error::new(format!("`{}` in its text would start a second command", found.as_str().trim())));
        }
        Ok(())
    }
}

/// Whether the section holds more settings for the peers of the section around it. A VRF has peers of its own.
pub(super) fn is_address_family(section: &str) -> bool {
    section.starts_with("address-family ") && !section.contains(" vrf ")
}

/// Like `Regex::captures`, but tests for a match first. Few lines match, and that test is far quicker than capturing.
pub(super) fn capture_groups<'a>(pattern: &Regexp, line: &'a str) -> Option<regex::Captures<'a>> {
    pattern.is_match(line).then(|| pattern.captures(line)).flatten()
}

fn conflict_key(pattern: &Regexp, line: &str) -> Option<String> {
    Some(capture_groups(pattern, line)?.iter().skip(1).flatten().map(|group| group.as_str()).join("\n"))
}
