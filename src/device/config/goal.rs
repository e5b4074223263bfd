//! What a part of a device's configuration is to become, and the commands that are expected to make it so.

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::comparison::Comparison;
use super::edit::{Edit, LinePath, to_statements, with_parents};
use super::grammar::Grammar;
use super::ignored::IgnoredLines;
use super::intent::{Spellings, in_shown_words, with_sequence_numbers, without_reversed};
use super::likeness::may_be_one_setting;
use super::mode::ConfigLineKind;
use super::patterns::LinePattern;
use super::placement::place;
use super::shown::ShownLines;
use super::statement::Statement;
use super::text::{StatementParser, TextLine};
use super::tree::{ConfigNode, DeviceConfig, Subtree, to_node_statements, word_prefixes};
use super::vlan_database::vlan_id;

/// Wanted lines, and the top-level lines under which nothing else may be.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Goal {
    wanted: WantedLines,
    pub(super) owned: BTreeSet<String>,
    ignored: IgnoredLines,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum WantedLines {
    /// An intent. It is read anew after each push, because the device then shows where its flat lines belong.
    Written(Vec<TextLine>),
    /// Lines that the device itself has shown.
    Shown(Vec<Statement>),
}

impl Goal {
    /// The goal of an intent that owns the top-level lines which match `owns`.
    pub fn written(
        intent: &StatementParser,
        running: &DeviceConfig,
        owns: &[LinePattern],
        ignores: &[LinePattern],
    ) -> Self {
        let owns = |line: &str| owns.iter().any(|pattern| pattern.is_match(line));
        let (shown, grammar) = (running.comparable(), &running.platform.grammar);
        let (wanted, renewed) = read_intent(&intent.lines, &shown);
        let is_owned = |node: &&ConfigNode| {
            let line = node.parsed.line();
            // The number of a terminal line is not what the user sees, and `^line vty 1` would match 10 to 15.
            owns(&node.raw_text)
                || (line != node.raw_text && !grammar.is_span(&line) && owns(&line))
                || word_prefixes(&line).any(|start| renewed.contains(start))
                || flat_acl_prefix(grammar, &line).is_some_and(|start| owns(&start) || owns(&format!("{start} ")))
        };
        // No backup of a VTP server has its VLANs, so owning everything by such a text must not delete them all.
        let is_whole_backup = owns("x") && wanted.iter().all(|node| vlan_id(node).is_none());
        let is_in_backup = |node: &&ConfigNode| vlan_id(node).is_none_or(|id| !shown.vlan_database.contains(&id));
        let lines = shown.lines.iter().filter(|node| !is_whole_backup || is_in_backup(node));
        let lines = lines.filter(|node| !shown.vtp_lines.contains(&node.raw_text));
        let owned = lines.chain(&wanted).filter(is_owned).map(|node| node.parsed.line()).collect();
        Self { wanted: WantedLines::Written(intent.lines.clone()), owned, ignored: IgnoredLines::of(&shown, ignores) }
    }

    /// The goal of bringing back `lines`, which the device has shown, in place of the `owned` ones.
    pub(super) fn shown(grammar: &Grammar, lines: &[ConfigNode], owned: BTreeSet<String>) -> Self {
        let wanted = lines.iter().filter(|node| owned.contains(&node.parsed.line())).cloned().collect_vec();
        Self {
            wanted: WantedLines::Shown(to_node_statements(grammar, &wanted)),
            owned,
            ignored: IgnoredLines::default(),
        }
    }

    /// The goal of turning `now` back into `then`.
    pub fn restoring(then: &DeviceConfig, now: &DeviceConfig) -> Self {
        let then = then.comparable();
        Self::shown(&then.platform.grammar, &then.lines, then.differing_sections(&now.comparable()))
    }

    /// Whether the device is known to show each wanted line when it is in effect.
    pub(super) fn is_in_shown_words(&self) -> bool {
        matches!(self.wanted, WantedLines::Shown(_))
    }

    /// The wanted lines, as a device with the configuration `shown` would store them.
    pub(super) fn wanted_on(&self, shown: &DeviceConfig, spellings: &Spellings) -> DeviceConfig {
        let lines = match &self.wanted {
            WantedLines::Shown(statements) => DeviceConfig::from_shown(shown.platform, statements).lines,
            WantedLines::Written(lines) => {
                let lines = with_sequence_numbers(read_intent(lines, shown).0, shown, &self.owned);
                shown.with_default_families(lines)
            }
        };
        let mut wanted = shown.with_lines(in_shown_words(lines, shown, spellings)).comparable();
        if !self.is_in_shown_words() {
            without_reversed(&mut wanted.lines, &ShownLines::top(shown));
        }
        self.ignored.keep_as_shown(wanted, shown)
    }

    /// The commands that reach the goal if they are all sent at once, as far as that can be predicted.
    pub fn statements(&self, running: &DeviceConfig) -> Vec<Statement> {
        let shown = running.comparable();
        let wanted = self.wanted_on(&shown, &Spellings::new());
        Comparison { shown: &shown, wanted: &wanted, owned: &self.owned, rejections: &HashMap::new() }.all_statements()
    }
}

impl Comparison<'_> {
    /// The additions, then the removals, and then again what the removals may have taken along.
    pub(super) fn all_statements(&self) -> Vec<Statement> {
        let (platform, additions) = (self.shown.platform, self.additions());
        let added = self.after(&additions);
        let next = Comparison { shown: added.as_ref().unwrap_or(self.shown), ..*self };
        let removals = next.removals();
        let Some(removed) = next.after(&removals) else { return to_statements(platform, &additions) };

        let by_section = removals.iter().into_group_map_by(|edit| edit.section());
        let is_at_risk = |edit: &&Edit| {
            let mut near = by_section.get(&edit.section()).into_iter().flatten();
            edit.is_addition()
                && platform.grammar.word_list(&edit.node.parsed.text).is_none()
                && near.any(|old| may_be_one_setting(&old.node.parsed, &edit.node.parsed))
        };
        let at_risk = additions.iter().filter(is_at_risk).filter(|edit| edit.node.children.is_empty());
        let last = Comparison { shown: &removed, ..*self };
        let paths = |edits: &[Edit]| edits.iter().map(Edit::path).collect::<HashSet<LinePath>>();
        let never_shown = paths(&next.additions());
        let wiped =
            last.additions().into_iter().filter(|edit| edit.is_addition() && !never_shown.contains(&edit.path()));
        let again = wiped.chain(at_risk.cloned()).unique_by(Edit::path).collect_vec();
        to_statements(platform, &[additions.clone(), removals.clone(), again].concat())
    }

    /// The removals and then the additions, for a push in which nothing takes effect before its end.
    pub(super) fn all_statements_removals_first(&self) -> Vec<Statement> {
        let removals = self.removals();
        let removed = self.after(&removals);
        let next = Comparison { shown: removed.as_ref().unwrap_or(self.shown), ..*self };
        to_statements(self.shown.platform, &[removals.clone(), next.additions()].concat())
    }

    /// The predicted configuration after the edits, if there are any.
    fn after(&self, edits: &[Edit]) -> Option<DeviceConfig> {
        (!edits.is_empty()).then(|| self.shown.after(&with_parents(self.shown.platform, edits).0))
    }
}

impl DeviceConfig {
    /// The statements that turn `now` back into this configuration.
    pub fn restore_from(&self, now: &Self) -> Vec<Statement> {
        Goal::restoring(self, now).statements(now)
    }

    /// Like `==`, but the order of top-level lines counts only where it does on the device.
    pub(crate) fn has_same_lines(&self, other: &Self) -> bool {
        self == other || self.comparable().differing_sections(&other.comparable()).is_empty()
    }

    /// The top-level lines that only one of the two configurations has, or whose children differ, and all entries of
    /// an ordered list that differs.
    pub(super) fn differing_sections(&self, other: &Self) -> BTreeSet<String> {
        let [ours, theirs] = [self, other].map(|config| config.lines.iter().map(Subtree).collect::<HashSet<_>>());
        let lines = ours.symmetric_difference(&theirs).map(|subtree| subtree.0.parsed.line());
        let [ours, theirs] = [self, other].map(|config| self.platform.grammar.ordered_lists(&config.lines));
        let lists = ours.iter().chain(&theirs).filter(|(name, _)| ours.get(*name) != theirs.get(*name));
        lines.chain(lists.flat_map(|(_, entries)| entries).cloned()).collect()
    }
}

/// The lines of an intent, and the names of what it renews.
///
/// A template that clears something and then defines it again means to own it, so the clearing line is left out.
fn read_intent(text: &[TextLine], shown: &DeviceConfig) -> (Vec<ConfigNode>, HashSet<String>) {
    let grammar = &shown.platform.grammar;
    let lines = shown.read_statements(&place(text, shown)).with_acl_sections().lines;
    let cleared = lines.iter().map(|node| cleared_name(grammar, node)).collect_vec();
    let mut last_added: HashMap<_, _> = cleared.iter().flatten().map(|name| (*name, 0)).collect();
    for (at, node) in lines.iter().enumerate().filter(|(_, node)| !node.parsed.negated) {
        for start in word_prefixes(&node.parsed.text) {
            last_added.entry(start).and_modify(|last| *last = at);
        }
    }
    let is_shown = |node: &ConfigNode| shown.lines.iter().any(|other| other.parsed == node.parsed);
    let renewed = |(at, name): (usize, Option<&str>)| {
        name.filter(|name| last_added[name] > at && !is_shown(&lines[at])).map(str::to_owned)
    };
    let renewed = cleared.iter().copied().enumerate().map(renewed).collect_vec();
    let kept = lines.into_iter().zip(&renewed).filter(|(_, name)| name.is_none()).map(|(node, _)| node).collect();
    (kept, renewed.into_iter().flatten().collect())
}

/// The name of the section, definition or list that `node` clears as a whole, if it clears one.
fn cleared_name<'a>(grammar: &Grammar, node: &'a ConfigNode) -> Option<&'a str> {
    let text = node.parsed.text.as_str();
    let is_whole = || {
        matches!(node.parsed.kind, ConfigLineKind::Section(_))
            || grammar.definitions.iter().any(|pattern| pattern.is_match(text))
    };
    if node.parsed.negated { is_whole().then_some(text) } else { node.parsed.defaulted_interface() }
}

/// The `access-list N` prefix of the single lines that [`DeviceConfig::with_acl_sections`] turns into `section`.
fn flat_acl_prefix(grammar: &Grammar, section: &str) -> Option<String> {
    grammar.nests.iter().find_map(|(line, opening)| {
        Some(format!("access-list{}", section.strip_prefix(opening)?)).filter(|start| line.is_match(start))
    })
}
