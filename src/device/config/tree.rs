//! The tree itself.

use std::collections::HashMap;
use std::fmt::Write;

use super::credentials;
use super::draft::Draft;
use super::grammar::{Grammar, Meaning};
use super::mode::{Mode, Role};
use super::outline::{self, Outline, Statement};
use super::section::Section;
use crate::device::Platform;
use crate::value::Result;

#[derive(Clone)]
pub struct Config {
    pub(super) platform: &'static Platform,
    pub(super) lines: Vec<Node>,
    /// What the device printed. Empty for a configuration that no device has shown.
    printed: String,
    /// The defaults of the whole device on which those of its sections depend.
    system: Vec<String>,
}

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub shown: String,
    pub meaning: Meaning,
    pub banner: Option<String>,
    pub children: Vec<Node>,
}

impl Node {
    pub fn of(grammar: &'static Grammar, mode: &'static Mode, line: &str) -> Self {
        Self { shown: line.into(), meaning: grammar.read(mode, line), banner: None, children: Vec::new() }
    }

    /// The same line over other ones.
    pub fn over(&self, children: Vec<Self>) -> Self {
        Self { shown: self.shown.clone(), meaning: self.meaning.clone(), banner: self.banner.clone(), children }
    }

    /// What follows the number that it starts with.
    pub fn unnumbered(&self) -> Option<&str> {
        self.meaning.text.split_once(' ').filter(|(first, _)| first.parse::<u32>().is_ok()).map(|(_, rest)| rest)
    }

    /// What is before and after its `seq` and number.
    pub fn unsequenced(&self) -> Option<(&str, &str)> {
        let (list, rest) = self.meaning.text.split_once(" seq ")?;
        Some((list, rest.split_once(' ')?.1))
    }

    /// Whether it is the other line and more words.
    pub fn extends(&self, other: &Self) -> bool {
        extends(&self.meaning.text, &other.meaning.text)
    }

    pub fn is_like(&self, other: &Self) -> bool {
        self.meaning == other.meaning && self.banner == other.banner
    }

    /// An entry without a sequence number is the same as one with any.
    pub fn says(&self, meaning: &Meaning, mode: &Mode) -> bool {
        let unsequenced = || {
            let (list, rule) = self.unsequenced()?;
            Some(meaning.text.strip_prefix(list)?.strip_prefix(' ')? == rule)
        };
        self.meaning.text == meaning.text
            || unsequenced() == Some(true)
            || credentials::is_stored_form(&self.meaning.text, &meaning.text)
            || (mode.numbered && self.unnumbered() == Some(meaning.text.as_str()))
    }

    pub fn is_removed_by(&self, meaning: &Meaning, mode: &Mode) -> bool {
        self.meaning.key() == meaning.key() || self.says(meaning, mode) || extends(&self.meaning.text, &meaning.text)
    }
}

impl Config {
    pub(super) fn of(platform: &'static Platform, lines: Vec<Node>) -> Self {
        Self { platform, lines, printed: String::new(), system: Vec::new() }
    }

    /// Other lines on the same device.
    pub(super) fn with(&self, lines: Vec<Node>) -> Self {
        Self { system: self.system.clone(), ..Self::of(self.platform, lines) }
    }

    /// What the same device printed at another time.
    pub(in crate::device) fn showing(&self, printed: String) -> Self {
        Self { system: self.system.clone(), ..Self::shown(self.platform, printed) }
    }

    pub(in crate::device) fn learn_system_defaults(&mut self, lines: &[String]) {
        self.system = lines.iter().map(|line| line.trim().to_owned()).collect();
    }

    /// What a device printed.
    pub fn shown(platform: &'static Platform, printed: String) -> Self {
        let lines = grow(&platform.grammar, platform.grammar.top(), &outline::as_shown(platform, &printed));
        Self { printed, ..Self::of(platform, lines) }
    }

    /// What a person wrote or pasted.
    pub fn written(platform: &'static Platform, text: &str) -> Result<Self> {
        let mut outline = Outline::new(platform);
        outline.text(text)?;
        let lines = grow(&platform.grammar, platform.grammar.top(), &outline.finish());
        Ok(Self::of(platform, lines))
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

    /// Whether there is a line that starts with the first of these, one under it that starts with the second, and so on.
    pub fn has(&self, path: &[String]) -> bool {
        fn has(lines: &[Node], path: &[String]) -> bool {
            let Some((start, rest)) = path.split_first() else { return true };
            lines.iter().any(|node| node.meaning.line().starts_with(start) && has(&node.children, rest))
        }
        has(&self.lines, path)
    }

    /// The lines directly under these, each of which is under the last.
    pub fn under<'a>(&'a self, parents: &[&str]) -> impl Iterator<Item = &'a str> + use<'a> {
        self.nodes_under(parents).iter().map(|node| node.shown.as_str())
    }

    /// As [`Config::under`], each with the lines directly under it.
    pub fn sections_under<'a>(&'a self, parents: &[&str]) -> Vec<(&'a str, Vec<&'a str>)> {
        let section =
            |node: &'a Node| (node.shown.as_str(), node.children.iter().map(|it| it.shown.as_str()).collect());
        self.nodes_under(parents).iter().map(section).collect()
    }

    fn nodes_under<'a>(&'a self, parents: &[&str]) -> &'a [Node] {
        let inside = |lines: &'a [Node], parent: &&str| {
            lines.iter().find(|node| node.shown == *parent).map_or(&[][..], |node| &node.children)
        };
        parents.iter().fold(&self.lines[..], inside)
    }

    /// The sections as which the device has stored this one, unless it has stored it whole.
    pub(super) fn parts_of(&self, section: &Meaning) -> Option<&'static [String]> {
        self.platform.grammar.parts_of(section).filter(|_| !self.lines.iter().any(|node| node.meaning == *section))
    }

    /// The configuration that these statements are expected to leave.
    pub fn after(&self, statements: &[Statement]) -> Self {
        self.with(self.entered(statements).0.finish())
    }

    /// For each statement, whether it changes anything when they are entered in turn.
    pub(in crate::device) fn effects(&self, statements: &[Statement]) -> Vec<bool> {
        if statements.is_empty() { Vec::new() } else { self.entered(statements).1 }
    }

    /// What [`Config::after`] and [`Config::effects`] are made of.
    pub(super) fn entered(&self, statements: &[Statement]) -> (Draft<'_>, Vec<bool>) {
        let (grammar, mode) = (&self.platform.grammar, self.platform.grammar.top());
        let (mut lines, mut effects) = (Draft::of(&self.lines, mode.numbered), vec![false; statements.len()]);
        Section { grammar, mode, lines: &mut lines, is_new: false, title: "", system: &self.system }
            .enter_all(statements, &mut effects);
        (lines, effects)
    }

    /// Without the lines that `is_ignored`, and those under them.
    pub fn without(&self, is_ignored: &dyn Fn(&str) -> bool) -> Self {
        fn prune(lines: &mut Vec<Node>, is_ignored: &dyn Fn(&str) -> bool) {
            lines.retain(|node| !is_ignored(&node.shown));
            lines.iter_mut().for_each(|node| prune(&mut node.children, is_ignored));
        }
        let mut pruned = self.clone();
        prune(&mut pruned.lines, is_ignored);
        pruned
    }

    /// Text for people, with secrets hidden.
    pub fn display(&self) -> String {
        let mut text = String::new();
        for (depth, node) in flatten(&self.lines) {
            let line = self.platform.grammar.hide_secrets(&node.shown);
            let (start, end) = self.platform.grammar.banner_last_line().map_or((" ^C", "^C"), |last| ("", last));
            let banner = node.banner.as_ref().map(|text| format!("{start}\n{text}\n{end}")).unwrap_or_default();
            let _ = writeln!(text, "{:depth$}{line}{banner}", "");
        }
        text
    }
}

impl PartialEq for Config {
    fn eq(&self, other: &Self) -> bool {
        let (ours, theirs) = (flatten(&self.lines), flatten(&other.lines));
        ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| a.0 == b.0 && a.1.is_like(b.1))
    }
}

/// Each line with its depth, in the order in which they are shown.
pub(super) fn flatten(lines: &[Node]) -> Vec<(usize, &Node)> {
    fn walk<'a>(lines: &'a [Node], depth: usize, flat: &mut Vec<(usize, &'a Node)>) {
        for node in lines {
            flat.push((depth, node));
            walk(&node.children, depth + 1, flat);
        }
    }
    let mut flat = Vec::with_capacity(lines.len());
    walk(lines, 0, &mut flat);
    flat
}

/// Each of the outermost statements, with those under it.
pub(super) fn blocks(statements: &[Statement]) -> impl Iterator<Item = &[Statement]> {
    let depth = statements.first().map_or(0, |first| first.depth);
    statements.chunk_by(move |_, next| next.depth > depth)
}

pub(super) fn grow(grammar: &'static Grammar, mode: &'static Mode, statements: &[Statement]) -> Vec<Node> {
    let mut lines: Vec<Node> = Vec::new();
    for block in blocks(statements).filter(|block| !grammar.leaves.is_match(&block[0].command.line)) {
        let meanings = grammar.read_all(mode, &block[0].command.line);
        if let Some(last) = lines.last_mut()
            && let Some(longer) = grammar.continued(mode, &last.meaning, &meanings[0])
        {
            (last.shown, last.meaning) = (longer.line(), longer);
            continue;
        }
        let is_range = meanings.len() > 1;
        lines.extend(meanings.into_iter().map(|meaning| Node {
            shown: if is_range { meaning.line() } else { block[0].command.line.clone() },
            banner: block[0].banner.as_ref().map(|banner| banner.text.clone()),
            children: grow(grammar, grammar.inside(&meaning), &block[1..]),
            meaning,
        }));
    }
    if grammar.repeats_sections { without_repeats(lines) } else { lines }
}

/// Each section once, where it first stood. A `no` line may have removed it, so what follows one starts afresh.
fn without_repeats(lines: Vec<Node>) -> Vec<Node> {
    let (mut single, mut places) = (Vec::<Node>::new(), HashMap::new());
    for node in lines {
        if node.meaning.negated {
            places.remove(&node.meaning.text);
        } else if matches!(node.meaning.role, Role::Section(_)) {
            let place = *places.entry(node.meaning.text.clone()).or_insert(single.len());
            if let Some(first) = single.get_mut(place) {
                first.children.extend(node.children);
                continue;
            }
        }
        single.push(node);
    }
    single
}

pub(super) fn first_word(text: &str) -> &str {
    text.split(' ').next().unwrap_or_default()
}

/// The first word, the first two, and so on up to the whole text.
pub(super) fn starts(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices(' ').map(move |(end, _)| &text[..end]).chain([text])
}

/// Whether `longer` is `start` and more words.
pub(super) fn extends(longer: &str, start: &str) -> bool {
    longer.split_at_checked(start.len()).is_some_and(|(head, rest)| rest.starts_with(' ') && head == start)
}
