//! What a line of configuration means on a platform.

use std::borrow::Cow;
use std::collections::HashMap;

use itertools::Itertools;
use serde::Deserialize;

use super::arguments::{members, with_prefix_length};
use super::banner::BannerSyntax;
use super::implied::Implied;
use super::memo::Memo;
use super::mode::{Mode, Role};
use super::outline::Statement;
use super::vlans::ListEdit;
use crate::controller::Secrets;
use crate::device::command::LITERAL_QUESTION_MARK;
use crate::device::regexp::Regexp;
use crate::value::{Error, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grammar {
    /// Comments, and what `show` prints around a configuration.
    pub(super) noise: Regexp,
    pub(super) banner: Option<BannerSyntax>,
    /// Commands that leave a section.
    pub(super) leaves: Regexp,
    /// Commands that do something and are not stored as they are.
    actions: Regexp,
    /// The line that empties the configuration of a session.
    pub reset: Option<String>,
    /// What starts a second command on the same line.
    separator: Option<Regexp>,
    /// Keywords after which the text is the user's own.
    free_text: Vec<String>,
    #[serde(default)]
    pub(super) ports: Vec<String>,
    /// The first group of each is the secret.
    secrets: Vec<Regexp>,
    /// Other ways to write a command, and how the device shows it.
    spellings: Vec<(Regexp, String)>,
    /// The first group of each is a mask or a wildcard that the device shows as a prefix length.
    #[serde(default)]
    masks: Vec<Regexp>,
    #[serde(default)]
    ranges: Vec<Range>,
    /// A section may be shown more than once, each time with some of its lines.
    #[serde(default)]
    pub(super) repeats_sections: bool,
    #[serde(default)]
    pub(super) implied: Vec<Implied>,
    /// Sections that a device may store as several.
    #[serde(default)]
    splits: HashMap<String, Vec<String>>,
    #[serde(default)]
    pub(super) doubts: Vec<Doubt>,
    /// Settings whose value is a list of VLANs, which `add`, `remove` and `except` edit.
    #[serde(default)]
    pub(super) vlan_lists: Vec<String>,
    /// By protocol, the ports that an access list shows by name.
    #[serde(default)]
    pub services: HashMap<String, HashMap<u16, String>>,
    /// Entering the first removes the lines of that section that match the second.
    #[serde(default)]
    pub(super) wipes: Vec<(Regexp, Regexp)>,
    /// Lines whose `no` leaves those that start with the same words in place.
    stand_alone: Option<Regexp>,
    /// Lines that cannot be removed. Such a section is emptied instead.
    pub(super) permanent: Option<Regexp>,
    /// Lines that `no` and their name does not remove, and what does.
    #[serde(default)]
    removals: Vec<(Regexp, String)>,
    /// Two lines in which the groups of one of these agree cannot both stand, and neither replaces the other.
    #[serde(default)]
    clashes: Vec<Regexp>,
    /// A new line is merged with an old one of the same name (the first group), so they clash if the second differs.
    pub(super) merges: Option<Regexp>,
    /// The first group of each is a name that the line defines for others to use.
    #[serde(default)]
    pub(super) definitions: Vec<Regexp>,
    /// Lines that stand for an entry (the second group) of a section, whose first words are given, and the first group.
    #[serde(default)]
    pub(super) nests: Vec<(Regexp, String)>,
    /// Lines that the device numbers with `seq`. The groups are `list`, `number` and `rule`.
    pub(super) sequenced: Option<Regexp>,
    /// A port's address and its mask or length, if no two ports may overlap.
    pub(super) subnet: Option<Regexp>,
    /// Sections whose access lists decide who may log in.
    pub(super) management: Option<Regexp>,
    modes: HashMap<String, Mode>,
    #[serde(skip)]
    unknown_mode: Mode,
    /// Where in each line its secret starts and ends.
    #[serde(skip)]
    secret_places: Memo<Option<(usize, usize)>>,
}

/// A line that stands for several. The first group of `line` is their list.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Range {
    line: Regexp,
    each: String,
}

/// A line that may not hold even though nothing shown speaks against it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Doubt {
    pub line: Regexp,
    pub if_shown: Option<Regexp>,
    pub unless_shown: Option<Regexp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Meaning {
    /// As the device would show it, without a leading `no`.
    pub text: String,
    pub negated: bool,
    pub role: Role<'static>,
    pub is_action: bool,
}

impl Meaning {
    pub fn words(&self) -> Vec<&str> {
        self.text.split_whitespace().collect()
    }

    /// Lines with the same key replace each other.
    pub fn key(&self) -> &str {
        let Role::Setting(length) = self.role else { return &self.text };
        self.text.match_indices(' ').nth(length - 1).map_or(&self.text, |(end, _)| &self.text[..end])
    }

    /// The port whose lines it removes.
    pub fn defaulted(&self) -> Option<&str> {
        self.text.strip_prefix("default ").filter(|rest| rest.starts_with("interface "))
    }

    pub fn line(&self) -> String {
        if self.negated { format!("no {}", self.text) } else { self.text.clone() }
    }
}

impl Grammar {
    pub(super) fn top(&self) -> &Mode {
        self.modes.get("top").unwrap_or(&self.unknown_mode)
    }

    /// The mode of the lines under that one.
    pub(super) fn inside(&self, meaning: &Meaning) -> &Mode {
        let Role::Section(name) = meaning.role else { return &self.unknown_mode };
        self.modes.get(name).unwrap_or(&self.unknown_mode)
    }

    pub(super) fn parts_of(&self, section: &Meaning) -> Option<&[String]> {
        self.splits.get(&section.text).filter(|_| !section.negated).map(Vec::as_slice)
    }

    pub(super) fn read(&self, mode: &'static Mode, line: &str) -> Meaning {
        mode.meanings.get(line, || self.read_afresh(mode, line))
    }

    fn read_afresh(&self, mode: &'static Mode, line: &str) -> Meaning {
        let line = line.replace(LITERAL_QUESTION_MARK, "?");
        let typed = line.split_whitespace().collect_vec();
        let negated = typed.len() > 1 && typed[0].eq_ignore_ascii_case("no");
        let typed = &typed[usize::from(negated)..];
        let mut words = typed.to_vec();
        mode.spell_out(&mut words);
        let plain =
            words.iter().position(|word| self.free_text.iter().any(|it| it == word)).map_or(words.len(), |at| at + 1);
        let mut text = self.spell_arguments(&words[..plain]);
        if plain < words.len() {
            let skipped = usize::from(negated) + plain;
            let rest = (0..skipped)
                .fold(line.trim(), |rest, _| rest.trim_start_matches(|it: char| !it.is_whitespace()).trim_start());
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
            text = self.spell_entry(mode, &text);
        } else if let Some(edit) = ListEdit::read(&self.vlan_lists, &text).filter(|edit| !edit.is_relative()) {
            text = edit.line_after(None);
        }
        let role = mode.role(&text.split_whitespace().collect_vec());
        Meaning { is_action: self.actions.is_match(&text), text, negated, role }
    }

    /// The meaning of each line that this one stands for: one, unless it is a range.
    pub(super) fn read_all(&self, mode: &'static Mode, line: &str) -> Vec<Meaning> {
        let meaning = self.read(mode, line);
        let members = self.ranges.iter().find_map(|range| {
            let members = members(groups(&range.line, &meaning.text)?.get(1)?.as_str())?;
            let read =
                |member| Meaning { negated: meaning.negated, ..self.read(mode, &format!("{}{member}", range.each)) };
            Some(members.iter().map(read).collect())
        });
        members.unwrap_or_else(|| vec![meaning])
    }

    /// What the line claims for itself alone. Two lines can clash only if they share one of these.
    pub(super) fn stakes(&self, line: &str) -> Vec<(usize, String)> {
        let merged = self.merges.as_ref().and_then(|it| Some(groups(it, line)?.get(1)?.as_str().to_owned()));
        let stakes = self.clashes.iter().map(|it| stake(it, line)).chain([merged]);
        stakes.enumerate().filter_map(|(at, stake)| Some((at, stake?))).collect()
    }

    pub(super) fn clash(&self, one: &str, other: &str) -> bool {
        let agree = |it: &Regexp| stake(it, one).is_some_and(|one| stake(it, other) == Some(one));
        let parts = |line| Some(groups(self.merges.as_ref()?, line)?.extract::<2>().1);
        let would_merge = parts(one).zip(parts(other)).is_some_and(|(old, new)| old[0] == new[0] && old[1] != new[1]);
        would_merge || (one != other && self.clashes.iter().any(agree))
    }

    pub(super) fn stands_alone(&self, meaning: &Meaning) -> bool {
        self.stand_alone.as_ref().is_some_and(|it| it.is_match(&meaning.text))
    }

    pub(super) fn special_removal(&self, meaning: &Meaning) -> Option<String> {
        let line = meaning.line();
        self.removals.iter().find(|(it, _)| it.is_match(&line)).map(|(it, removal)| it.replace(&line, removal).into())
    }

    /// Whether the device would carry it out even in a session that is never committed.
    pub(in crate::device) fn acts_at_once(&self, statement: &Statement) -> bool {
        let line = statement.command.line.to_ascii_lowercase();
        let only_edits = self.reset.as_ref() == Some(&line) || line.starts_with("default ");
        line.contains(';') || (self.actions.is_match(&line) && !only_edits)
    }

    /// The commands that the device finds in one line.
    pub(in crate::device) fn commands_in<'a>(&self, line: &'a str) -> Vec<&'a str> {
        self.separator.as_ref().map_or_else(|| vec![line], |separator| separator.split(line).map(str::trim).collect())
    }

    /// Fails if the device would take a part of the user's own text for a second command.
    pub fn check_free_text(&self, line: &str) -> Result<()> {
        let Some(found) = self.separator.as_ref().and_then(|separator| separator.find(line)) else { return Ok(()) };
        if line[..found.start()].split(' ').any(|word| self.free_text.iter().any(|it| it == word)) {
            return Err(Error::new(format!("`{}` in its text would start a second command", found.as_str().trim())));
        }
        Ok(())
    }

    /// Where a line's secret is. It is looked for as typed and with the keywords spelt out.
    pub fn secret_in<'a>(&self, line: &'a str) -> Option<&'a str> {
        let line = line.trim();
        let place = |secret: &str| (offset(line, secret), offset(line, secret) + secret.len());
        self.secret_places.get(line, || self.find_secret(line).map(place)).map(|(start, end)| &line[start..end])
    }

    fn find_secret<'a>(&self, line: &'a str) -> Option<&'a str> {
        let is_free_text = line.split(' ').next().is_some_and(|first| self.free_text.iter().any(|it| it == first));
        let find = |line| self.secrets.iter().find_map(|secret| Some(groups(secret, line)?.get(1)?.as_str()));
        let abbreviated = || {
            let mut words = line.split_whitespace().collect_vec();
            self.top().spell_out(&mut words);
            let spelt = Some(words.join(" ")).filter(|spelt| spelt != line)?;
            let secret = self.secrets.iter().find_map(|secret| groups(secret, &spelt)?.get(1))?.as_str();
            line.rfind(secret).map(|at| &line[at..at + secret.len()])
        };
        if is_free_text { None } else { find(line).or_else(abbreviated) }
    }

    pub fn hide_secrets<'a>(&self, line: &'a str) -> Cow<'a, str> {
        let Some(secret) = self.secret_in(line) else { return line.into() };
        let start = offset(line, secret);
        [&line[..start], Secrets::MASK, &line[start + secret.len()..]].concat().into()
    }
}

/// Few lines match, and telling that is far quicker than looking for the groups.
pub(super) fn groups<'a>(pattern: &Regexp, line: &'a str) -> Option<regex::Captures<'a>> {
    pattern.is_match(line).then(|| pattern.captures(line)).flatten()
}

fn stake(pattern: &Regexp, line: &str) -> Option<String> {
    Some(groups(pattern, line)?.iter().skip(1).flatten().map(|it| it.as_str()).join("\n"))
}

fn offset(line: &str, part: &str) -> usize {
    part.as_ptr().addr() - line.as_ptr().addr()
}
