//! Works out which lines an intent owns, and checks that removing the extra ones did not also remove wanted lines.

use std::collections::{HashMap, HashSet};

use itertools::{Either, Itertools};

use super::access_list::AclLine;
use super::grammar::Grammar;
use super::mode::ConfigLineKind;
use super::statement::Statement;
use super::tree::{ConfigNode, DeviceConfig, word_prefixes};

impl DeviceConfig {
    /// Like [`DeviceConfig::converge`], but accepts an intent and ownership patterns in the forms that people write.
    pub fn converge_written(&self, intent: &Self, owns: &dyn Fn(&str) -> bool) -> Vec<Statement> {
        let grammar = &self.platform.grammar;
        let cleared = intent.lines.iter().map(|node| cleared_name(grammar, node)).collect_vec();
        let mut last_added: HashMap<_, _> = cleared.iter().flatten().map(|name| (*name, 0)).collect();
        for (at, node) in intent.lines.iter().enumerate().filter(|(_, node)| !node.parsed.negated) {
            for start in word_prefixes(&node.parsed.text) {
                last_added.entry(start).and_modify(|last| *last = at);
            }
        }
        // A template that clears something and then defines it again means to own it. The clearing line is dropped, and
        // its subject counts as owned.
        let (lines, renewed): (Vec<_>, HashSet<_>) = intent.lines.iter().enumerate().partition_map(|(at, node)| {
            cleared[at].filter(|name| last_added[name] > at).map_or_else(|| Either::Left(node.clone()), Either::Right)
        });
        // A pattern may match the intent's spelling of a line but not the device's, so the normalized form is owned
        // too.
        let mut named = HashSet::new();
        for node in lines.iter().filter(|node| owns(&node.raw_text)) {
            named.insert(node.parsed.line());
            named.extend(self.split_parts(&node.parsed).into_iter().flatten().cloned());
        }
        let is_owned = |line: &str| {
            owns(line)
                || named.contains(line)
                || word_prefixes(line).any(|start| renewed.contains(start))
                || flat_acl_prefix(grammar, line).is_some_and(|start| owns(&start) || owns(&format!("{start} ")))
        };
        self.converge(&intent.with_lines(lines), &is_owned)
    }

    /// Returns the statements that resend what `statements` added and `now` lacks, if `statements` also removed
    /// something.
    ///
    /// A device may show a wanted line in a spelling that the table does not know. The line then looks extra, and
    /// removing it removes the wanted line.
    pub fn statements_to_resend(&self, statements: &[Statement], now: &Self) -> Vec<Statement> {
        if !statements.iter().any(|statement| statement.command.line.starts_with("no ")) {
            return Vec::new();
        }
        let (sent, expected) =
            (self.with_lines(Vec::new()).after(statements), self.with_acl_sections().after(statements));
        let now = now.with_acl_sections();
        now.converge(&self.with_lines(resendable_lines(&sent.lines, &expected.lines, &now.lines)), &|_| false)
    }
}

/// The name of the section or definition that `node` clears as a whole, if it clears one.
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

/// The lines that were sent and were meant to stay. An access list entry is included only if its sequence number is
/// free.
fn resendable_lines(sent: &[ConfigNode], expected: &[ConfigNode], now: &[ConfigNode]) -> Vec<ConfigNode> {
    if sent.is_empty() {
        return Vec::new();
    }
    let taken: HashSet<_> = now.iter().filter_map(AclLine::of).map(|entry| entry.number).collect();
    let is_free = |number| !taken.contains(&None) && !taken.contains(&Some(number));
    let has_free_number = |node: &&ConfigNode| AclLine::of(node).is_none_or(|entry| entry.number.is_some_and(is_free));
    let [expected, now] = [expected, now].map(|lines| {
        lines.iter().rev().map(|node| ((&node.parsed, &node.banner), &node.children[..])).collect::<HashMap<_, _>>()
    });
    let staying = |node: &ConfigNode| {
        let [expected, now] = [&expected, &now].map(|lines| lines.get(&(&node.parsed, &node.banner)).copied());
        Some(node.with_children(resendable_lines(&node.children, expected?, now.unwrap_or_default())))
    };
    sent.iter().filter(|node| !node.parsed.negated).filter(has_free_number).filter_map(staying).collect()
}
