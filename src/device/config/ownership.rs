//! What an intent owns, and that removing the rest takes none of the intent along.

use std::collections::{HashMap, HashSet};

use itertools::{Either, Itertools};

use super::access_list::Entry;
use super::grammar::Grammar;
use super::mode::Role;
use super::outline::Statement;
use super::tree::{Config, Node, starts};

impl Config {
    /// As [`Config::converge`], for an intent and patterns as people write them.
    pub fn pursue(&self, intent: &Self, owns: &dyn Fn(&str) -> bool) -> Vec<Statement> {
        let grammar = &self.platform.grammar;
        let cleared = intent.lines.iter().map(|node| cleared(grammar, node)).collect_vec();
        let mut last_made: HashMap<_, _> = cleared.iter().flatten().map(|name| (*name, 0)).collect();
        for (at, node) in intent.lines.iter().enumerate().filter(|(_, node)| !node.meaning.negated) {
            for start in starts(&node.meaning.text) {
                last_made.entry(start).and_modify(|last| *last = at);
            }
        }
        // To clear something only for later lines to make it anew is a template's way to own it.
        let (lines, renewed): (Vec<_>, HashSet<_>) = intent.lines.iter().enumerate().partition_map(|(at, node)| {
            cleared[at].filter(|name| last_made[name] > at).map_or_else(|| Either::Left(node.clone()), Either::Right)
        });
        // A pattern may fit the intent's spelling of a line and not the device's.
        let mut named = HashSet::new();
        for node in lines.iter().filter(|node| owns(&node.shown)) {
            named.insert(node.meaning.line());
            named.extend(self.parts_of(&node.meaning).into_iter().flatten().cloned());
        }
        let is_owned = |line: &str| {
            owns(line)
                || named.contains(line)
                || starts(line).any(|start| renewed.contains(start))
                || unnested(grammar, line).is_some_and(|start| owns(&start) || owns(&format!("{start} ")))
        };
        self.converge(&intent.with(lines), &is_owned)
    }

    /// What `statements` added and `now` lacks, if they removed something too. A device may show a wanted line in
    /// words that the table does not know, and then what looked extra was that very line.
    pub fn lost(&self, statements: &[Statement], now: &Self) -> Vec<Statement> {
        if !statements.iter().any(|it| it.command.line.starts_with("no ")) {
            return Vec::new();
        }
        let (sent, expected) = (self.with(Vec::new()).after(statements), self.in_sections().after(statements));
        let now = now.in_sections();
        now.converge(&self.with(resendable(&sent.lines, &expected.lines, &now.lines)), &|_| false)
    }
}

/// The name of what this line clears as a whole.
fn cleared<'a>(grammar: &Grammar, node: &'a Node) -> Option<&'a str> {
    let text = node.meaning.text.as_str();
    let is_whole =
        || matches!(node.meaning.role, Role::Section(_)) || grammar.definitions.iter().any(|it| it.is_match(text));
    if node.meaning.negated { is_whole().then_some(text) } else { node.meaning.defaulted() }
}

/// How the lines start for which [`Config::in_sections`] has this section.
fn unnested(grammar: &Grammar, section: &str) -> Option<String> {
    grammar.nests.iter().find_map(|(line, opening)| {
        Some(format!("access-list{}", section.strip_prefix(opening)?)).filter(|start| line.is_match(start))
    })
}

/// The lines that were sent and meant to stay. An entry of an access list can come back only to a number that is free.
fn resendable(sent: &[Node], expected: &[Node], now: &[Node]) -> Vec<Node> {
    if sent.is_empty() {
        return Vec::new();
    }
    let taken: HashSet<_> = now.iter().filter_map(Entry::of).map(|entry| entry.number).collect();
    let is_free = |number| !taken.contains(&None) && !taken.contains(&Some(number));
    let has_place = |node: &&Node| Entry::of(node).is_none_or(|entry| entry.number.is_some_and(is_free));
    let [expected, now] = [expected, now].map(|lines| {
        lines.iter().rev().map(|it| ((&it.meaning, &it.banner), &it.children[..])).collect::<HashMap<_, _>>()
    });
    let staying = |node: &Node| {
        let [expected, now] = [&expected, &now].map(|lines| lines.get(&(&node.meaning, &node.banner)).copied());
        Some(node.over(resendable(&node.children, expected?, now.unwrap_or_default())))
    };
    sent.iter().filter(|node| !node.meaning.negated).filter(has_place).filter_map(staying).collect()
}
