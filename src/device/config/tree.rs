//! The configuration tree: its nodes, how it is built from statements, and queries on it.

use std::collections::{HashMap, HashSet};
use std::hash::{Hash, Hasher};

use super::banner::Banner;
use super::grammar::{Grammar, ParsedLine};
use super::indexed_lines::IndexedLines;
use super::mode::{ConfigLineKind, ConfigMode};
use super::passwords;
use super::section::SectionEditor;
use super::shown::ShownLines;
use super::statement::{Statement, blocks};
use super::text::{StatementParser, parse_printed};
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
    /// The numbers of the `vlan` sections that are not in the printed text, but came from the VLAN database.
    pub(super) vlan_database: HashSet<u16>,
    /// The `vtp` lines that came from there too. There are some only if the device is known to be a server or a client.
    pub(super) vtp_lines: Vec<String>,
}

/// One line of a configuration, with the lines under it.
#[derive(Clone, Debug)]
pub(super) struct ConfigNode {
    /// The line as it was printed or written.
    pub raw_text: String,
    pub parsed: ParsedLine,
    pub banner: Option<Banner>,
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

    /// Whether the two lines are equal, ignoring their children.
    pub(super) fn is_same_line(&self, other: &Self) -> bool {
        self.parsed == other.parsed && self.has_text(other.banner.as_ref())
    }

    /// Whether the line has this banner's text. A certificate that is kept in a file has no text, and matches any.
    pub(super) fn has_text(&self, banner: Option<&Banner>) -> bool {
        self.banner.as_ref().zip(banner).is_none_or(|(ours, theirs)| ours.text == theirs.text)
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
        Self {
            platform,
            lines,
            printed: String::new(),
            system_defaults: Vec::new(),
            vlan_database: HashSet::new(),
            vtp_lines: Vec::new(),
        }
    }

    /// A configuration of the same device with other lines.
    pub(super) fn with_lines(&self, lines: Vec<ConfigNode>) -> Self {
        Self {
            system_defaults: self.system_defaults.clone(),
            vlan_database: self.vlan_database.clone(),
            vtp_lines: self.vtp_lines.clone(),
            ..Self::from_lines(self.platform, lines)
        }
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
        let config = Self::from_shown(platform, &parse_printed(platform, &printed));
        Self { printed, ..config }
    }

    pub(super) fn from_shown(platform: &'static Platform, statements: &[Statement]) -> Self {
        let grammar = &platform.grammar;
        Self::from_lines(platform, build_nodes(grammar, grammar.top_mode(), None, statements))
    }

    /// Parses a configuration that a person wrote or pasted for the device that has this one.
    pub fn read_written(&self, text: &str) -> Result<Self> {
        let mut parser = StatementParser::new(self.platform);
        parser.add_text(text)?;
        Ok(self.read_statements(&parser.statements_for(self)))
    }

    pub(super) fn read_statements(&self, typed: &[Statement]) -> Self {
        let top = ShownLines::top(self);
        self.with_lines(build_nodes(top.grammar, top.mode, Some(&top), typed))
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
            may_have_left: false,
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

    /// Every line but those that change by themselves.
    pub(crate) fn stable_statements(&self) -> Vec<Statement> {
        let grammar = &self.platform.grammar;
        let mut statements = to_node_statements(grammar, &self.lines);
        statements.retain(|statement| !grammar.volatile.is_match(&statement.command.line));
        statements
    }
}

impl PartialEq for DeviceConfig {
    fn eq(&self, other: &Self) -> bool {
        let is_stable = |node: &&ConfigNode| !self.platform.grammar.volatile.is_match(&node.parsed.text);
        let [ours, theirs] = [self, other].map(|config| config.lines.iter().filter(is_stable).map(Subtree));
        ours.eq(theirs)
    }
}

/// Compares and hashes a line together with everything under it.
pub(super) struct Subtree<'a>(pub &'a ConfigNode);

impl PartialEq for Subtree<'_> {
    fn eq(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.0, other.0);
        ours.is_same_line(theirs) && ours.children.iter().map(Subtree).eq(theirs.children.iter().map(Subtree))
    }
}

impl Eq for Subtree<'_> {}

impl Hash for Subtree<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.parsed.text.hash(state);
        self.0.children.iter().for_each(|node| Subtree(node).hash(state));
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

/// The statements that enter the lines.
pub(super) fn to_node_statements(grammar: &Grammar, lines: &[ConfigNode]) -> Vec<Statement> {
    let statement = |(depth, node): (usize, &ConfigNode)| Statement {
        banner: node.banner.clone(),
        ..Statement::new(depth, grammar.command_for(node))
    };
    flatten(lines).into_iter().map(statement).collect()
}

/// Builds the tree of statements that were typed for a device with the lines `shown`, or else that a device printed.
fn build_nodes(
    grammar: &'static Grammar,
    mode: &'static ConfigMode,
    shown: Option<&ShownLines>,
    statements: &[Statement],
) -> Vec<ConfigNode> {
    let mut lines: Vec<ConfigNode> = Vec::new();
    for block in blocks(statements).filter(|block| !grammar.exit_commands.is_match(&block[0].command.line)) {
        let line = &block[0].command.line;
        let parsed_lines = shown.map_or_else(|| grammar.parse_shown(mode, line), |shown| shown.read(line));
        if let Some(last) = lines.last_mut()
            && let Some(longer) = grammar.join_vlan_lines(mode, &last.parsed, &parsed_lines[0])
        {
            last.raw_text = longer.line();
            last.parsed = longer;
            continue;
        }
        let is_range = parsed_lines.len() > 1 && !grammar.is_span(&parsed_lines[0].text);
        lines.extend(parsed_lines.into_iter().map(|parsed| ConfigNode {
            raw_text: if is_range { parsed.line() } else { line.clone() },
            banner: block[0].banner.clone(),
            children: match block {
                [_] => Vec::new(),
                _ => build_nodes(
                    grammar,
                    grammar.child_mode(&parsed),
                    shown.map(|it| it.under(&parsed)).as_ref(),
                    &block[1..],
                ),
            },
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
