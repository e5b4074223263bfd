//! The configuration tree: its nodes, how it is built from statements, and queries on it.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use itertools::Itertools;

use super::grammar::{Grammar, ParsedLine};
use super::indexed_lines::IndexedLines;
use super::mode::{ConfigLineKind, ConfigMode};
use super::passwords;
use super::section::SectionEditor;
use super::statement::{self, Statement, StatementParser};
use crate::device::Platform;
use crate::value::Result;

/// A device's configuration, or an intended one, as a tree of lines.
#[derive(Clone)]
pub struct DeviceConfig {
    pub(super) platform: &'static Platform,
    pub(super) lines: Vec<ConfigNode>,
    /// The text that the device printed. It is empty if the configuration did not come from a device.
    printed: String,
    /// The device-wide defaults, such as `system default switchport`, on which the defaults of sections depend.
    system_defaults: Vec<String>,
}

/// One line of a configuration, with the lines under it.
#[derive(Clone, Debug)]
pub(super) struct ConfigNode {
    /// The line as it was printed or written.
    pub raw_text: String,
    pub parsed: ParsedLine,
    pub banner: Option<String>,
    pub children: Vec<ConfigNode>,
}

impl ConfigNode {
    pub(super) fn parse(grammar: &'static Grammar, mode: &'static ConfigMode, line: &str) -> Self {
        Self { raw_text: line.into(), parsed: grammar.parse_line(mode, line), banner: None, children: Vec::new() }
    }

    /// A copy of this line with other children.
    pub(super) fn with_children(&self, children: Vec<Self>) -> Self {
        Self { raw_text: self.raw_text.clone(), parsed: self.parsed.clone(), banner: self.banner.clone(), children }
    }

    /// The text after the line's leading sequence number, if it has one.
    pub(super) fn without_number(&self) -> Option<&str> {
        self.parsed.text.split_once(' ').filter(|(first, _)| first.parse::<u32>().is_ok()).map(|(_, rest)| rest)
    }

    /// The text before and after the line's `seq N`, if it has one.
    pub(super) fn split_at_seq(&self) -> Option<(&str, &str)> {
        let (list, rest) = self.parsed.text.split_once(" seq ")?;
        Some((list, rest.split_once(' ')?.1))
    }

    /// Whether this line is `other` followed by more words.
    pub(super) fn extends(&self, other: &Self) -> bool {
        extends(&self.parsed.text, &other.parsed.text)
    }

    /// Whether the two lines are equal, ignoring their children.
    pub(super) fn is_same_line(&self, other: &Self) -> bool {
        self.parsed == other.parsed && self.banner == other.banner
    }

    /// Whether this line has the same text as `parsed`. A `parsed` line without a sequence number matches an entry with
    /// any number, and a clear-text password matches its stored form.
    pub(super) fn is_equivalent_to(&self, parsed: &ParsedLine, mode: &ConfigMode) -> bool {
        let unsequenced = || {
            let (list, rule) = self.split_at_seq()?;
            Some(parsed.text.strip_prefix(list)?.strip_prefix(' ')? == rule)
        };
        self.parsed.text == parsed.text
            || unsequenced() == Some(true)
            || passwords::is_stored_form(&self.parsed.text, &parsed.text)
            || (mode.numbered && self.without_number() == Some(parsed.text.as_str()))
    }

    pub(super) fn is_removed_by(&self, parsed: &ParsedLine, mode: &ConfigMode) -> bool {
        self.parsed.key() == parsed.key()
            || self.is_equivalent_to(parsed, mode)
            || extends(&self.parsed.text, &parsed.text)
    }
}

impl DeviceConfig {
    pub(super) fn from_lines(platform: &'static Platform, lines: Vec<ConfigNode>) -> Self {
        Self { platform, lines, printed: String::new(), system_defaults: Vec::new() }
    }

    /// A configuration of the same device with other lines.
    pub(super) fn with_lines(&self, lines: Vec<ConfigNode>) -> Self {
        Self { system_defaults: self.system_defaults.clone(), ..Self::from_lines(self.platform, lines) }
    }

    /// Parses what the same device printed at another time, keeping its system defaults.
    pub(in crate::device) fn with_printed(&self, printed: String) -> Self {
        Self { system_defaults: self.system_defaults.clone(), ..Self::from_printed(self.platform, printed) }
    }

    pub(in crate::device) fn set_system_defaults(&mut self, lines: &[String]) {
        self.system_defaults = lines.iter().map(|line| line.trim().to_owned()).collect();
    }

    /// Parses a configuration that a device printed.
    pub fn from_printed(platform: &'static Platform, printed: String) -> Self {
        let lines =
            build_nodes(&platform.grammar, platform.grammar.top_mode(), &statement::parse_printed(platform, &printed));
        Self { printed, ..Self::from_lines(platform, lines) }
    }

    /// Parses a configuration that a person wrote or pasted.
    pub fn from_written(platform: &'static Platform, text: &str) -> Result<Self> {
        let mut parser = StatementParser::new(platform);
        parser.add_text(text)?;
        let lines = build_nodes(&platform.grammar, platform.grammar.top_mode(), &parser.finish());
        Ok(Self::from_lines(platform, lines))
    }

    pub fn platform(&self) -> &'static Platform {
        self.platform
    }

    pub fn printed(&self) -> &str {
        &self.printed
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// Whether a top-level line starts with the first item of `path`, a line under it starts with the second, and so
    /// on.
    pub fn has_path(&self, path: &[String]) -> bool {
        fn has(lines: &[ConfigNode], path: &[String]) -> bool {
            let Some((start, rest)) = path.split_first() else { return true };
            lines.iter().any(|node| node.parsed.line().starts_with(start) && has(&node.children, rest))
        }
        has(&self.lines, path)
    }

    /// The lines directly under `parents`, which is a path of nested section lines.
    pub fn lines_under<'a>(&'a self, parents: &[&str]) -> impl Iterator<Item = &'a str> + use<'a> {
        self.nodes_under(parents).iter().map(|node| node.raw_text.as_str())
    }

    /// Like [`DeviceConfig::lines_under`], but each line comes with the lines directly under it.
    pub fn sections_under<'a>(&'a self, parents: &[&str]) -> Vec<(&'a str, Vec<&'a str>)> {
        let section = |node: &'a ConfigNode| {
            (node.raw_text.as_str(), node.children.iter().map(|child| child.raw_text.as_str()).collect())
        };
        self.nodes_under(parents).iter().map(section).collect()
    }

    fn nodes_under<'a>(&'a self, parents: &[&str]) -> &'a [ConfigNode] {
        let inside = |lines: &'a [ConfigNode], parent: &&str| {
            lines.iter().find(|node| node.raw_text == *parent).map_or(&[][..], |node| &node.children)
        };
        parents.iter().fold(&self.lines[..], inside)
    }

    /// The sections into which the device has split `section`. Returns `None` if the device stores it whole.
    pub(super) fn split_parts(&self, section: &ParsedLine) -> Option<&'static [String]> {
        self.platform.grammar.split_parts(section).filter(|_| !self.lines.iter().any(|node| node.parsed == *section))
    }

    /// The configuration that is expected after `statements` are entered.
    pub fn after(&self, statements: &[Statement]) -> Self {
        self.with_predicted_acls(statements, self.with_lines(self.simulate_entering(statements).0.finish()))
    }

    /// For each statement, whether it changes anything when the statements are entered in order.
    pub(in crate::device) fn effects(&self, statements: &[Statement]) -> Vec<bool> {
        if statements.is_empty() { Vec::new() } else { self.simulate_entering(statements).1 }
    }

    /// Simulates entering the statements. Returns the resulting lines, and whether each statement changed anything.
    pub(super) fn simulate_entering(&self, statements: &[Statement]) -> (IndexedLines<'_>, Vec<bool>) {
        let (grammar, mode) = (&self.platform.grammar, self.platform.grammar.top_mode());
        let (mut lines, mut effects) = (IndexedLines::of(&self.lines, mode.numbered), vec![false; statements.len()]);
        SectionEditor {
            grammar,
            mode,
            lines: &mut lines,
            is_new: false,
            opening_line: "",
            system_defaults: &self.system_defaults,
        }
        .enter_all(statements, &mut effects);
        (lines, effects)
    }

    /// A copy without the lines for which `is_ignored` is true, and without their children.
    pub fn without(&self, is_ignored: &dyn Fn(&str) -> bool) -> Self {
        fn prune(lines: &mut Vec<ConfigNode>, is_ignored: &dyn Fn(&str) -> bool) {
            lines.retain(|node| !is_ignored(&node.raw_text));
            for node in lines.iter_mut() {
                prune(&mut node.children, is_ignored);
            }
        }
        let mut pruned = self.clone();
        prune(&mut pruned.lines, is_ignored);
        pruned
    }

    /// The configuration as text for the user, with secrets hidden.
    pub fn display(&self) -> String {
        self.write_lines(|_, line| self.platform.grammar.hide_secrets(line))
    }

    /// Like [`Self::display`], for the old side of a diff. A line whose secret differs in `after` is marked, because
    /// the two lines would otherwise look the same and drop out of the diff.
    pub fn display_before(&self, after: &Self) -> String {
        let grammar = &self.platform.grammar;
        let place = |parents: &[&str], line: &str| {
            parents.iter().chain([&line]).flat_map(|line| line.split_whitespace()).join(" ")
        };
        let mut secret_lines = HashMap::<String, HashSet<String>>::new();
        after.visit_lines(|parents, node| {
            if let Cow::Owned(hidden) = grammar.hide_secrets(&node.raw_text) {
                secret_lines.entry(place(parents, &hidden)).or_default().insert(place(&[], &node.raw_text));
            }
        });
        let is_replaced = |parents: &[&str], hidden: &str, line: &str| {
            secret_lines.get(&place(parents, hidden)).is_some_and(|lines| !lines.contains(&place(&[], line)))
        };
        self.write_lines(|parents, line| match grammar.hide_secrets(line) {
            Cow::Owned(hidden) if is_replaced(parents, &hidden, line) => format!("{hidden} (old)").into(),
            shown => shown,
        })
    }

    /// The configuration as text for a parser, with its secrets.
    pub(crate) fn to_text(&self) -> String {
        self.write_lines(|_, line| line.into())
    }

    /// Calls `visit` for each line, with the lines of the sections around it.
    fn visit_lines<'a>(&'a self, mut visit: impl FnMut(&[&str], &'a ConfigNode)) {
        let mut parents = Vec::new();
        for (depth, node) in flatten(&self.lines) {
            parents.truncate(depth);
            visit(&parents, node);
            parents.push(&node.raw_text);
        }
    }

    fn write_lines<'a>(&'a self, show: impl Fn(&[&str], &'a str) -> Cow<'a, str>) -> String {
        let mut text = String::new();
        self.visit_lines(|parents, node| {
            let (depth, line) = (parents.len(), show(parents, &node.raw_text));
            let (start, end) = self.platform.grammar.banner_last_line().map_or((" ^C", "^C"), |last| ("", last));
            let banner = node.banner.as_ref().map(|text| format!("{start}\n{text}\n{end}")).unwrap_or_default();
            let _ = writeln!(text, "{:depth$}{line}{banner}", "");
        });
        text
    }
}

impl PartialEq for DeviceConfig {
    fn eq(&self, other: &Self) -> bool {
        let (ours, theirs) = (flatten(&self.lines), flatten(&other.lines));
        ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| a.0 == b.0 && a.1.is_same_line(b.1))
    }
}

/// Lists each line with its depth, in the order in which a device shows them.
pub(super) fn flatten(lines: &[ConfigNode]) -> Vec<(usize, &ConfigNode)> {
    fn walk<'a>(lines: &'a [ConfigNode], depth: usize, flat: &mut Vec<(usize, &'a ConfigNode)>) {
        for node in lines {
            flat.push((depth, node));
            walk(&node.children, depth + 1, flat);
        }
    }
    let mut flat = Vec::with_capacity(lines.len());
    walk(lines, 0, &mut flat);
    flat
}

/// Splits statements into blocks, each of which is an outermost statement and the statements under it.
pub(super) fn blocks(statements: &[Statement]) -> impl Iterator<Item = &[Statement]> {
    let depth = statements.first().map_or(0, |first| first.depth);
    statements.chunk_by(move |_, next| next.depth > depth)
}

pub(super) fn build_nodes(
    grammar: &'static Grammar,
    mode: &'static ConfigMode,
    statements: &[Statement],
) -> Vec<ConfigNode> {
    let mut lines: Vec<ConfigNode> = Vec::new();
    for block in blocks(statements).filter(|block| !grammar.exit_commands.is_match(&block[0].command.line)) {
        let parsed_lines = grammar.parse_expanded(mode, &block[0].command.line);
        if let Some(last) = lines.last_mut()
            && let Some(longer) = grammar.join_vlan_lines(mode, &last.parsed, &parsed_lines[0])
        {
            last.raw_text = longer.line();
            last.parsed = longer;
            continue;
        }
        let is_range = parsed_lines.len() > 1;
        lines.extend(parsed_lines.into_iter().map(|parsed| ConfigNode {
            raw_text: if is_range { parsed.line() } else { block[0].command.line.clone() },
            banner: block[0].banner.as_ref().map(|banner| banner.text.clone()),
            children: build_nodes(grammar, grammar.child_mode(&parsed), &block[1..]),
            parsed,
        }));
    }
    if grammar.repeats_sections { merge_repeated_sections(lines) } else { lines }
}

/// Merges each repeated section into its first occurrence. A `no` line may have removed the section, so an occurrence
/// after one starts a new section.
fn merge_repeated_sections(lines: Vec<ConfigNode>) -> Vec<ConfigNode> {
    let (mut merged, mut positions) = (Vec::<ConfigNode>::new(), HashMap::new());
    for node in lines {
        if node.parsed.negated {
            positions.remove(&node.parsed.text);
        } else if matches!(node.parsed.kind, ConfigLineKind::Section(_)) {
            let position = *positions.entry(node.parsed.text.clone()).or_insert(merged.len());
            if let Some(first) = merged.get_mut(position) {
                first.children.extend(node.children);
                continue;
            }
        }
        merged.push(node);
    }
    merged
}

pub(super) fn first_word(text: &str) -> &str {
    text.split(' ').next().unwrap_or_default()
}

/// The first word, the first two, and so on up to the whole text.
pub(super) fn word_prefixes(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices(' ').map(move |(end, _)| &text[..end]).chain([text])
}

/// Whether `longer` is `prefix` followed by more words.
pub(super) fn extends(longer: &str, prefix: &str) -> bool {
    longer.split_at_checked(prefix.len()).is_some_and(|(head, rest)| rest.starts_with(' ') && head == prefix)
}
