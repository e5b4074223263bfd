//! The statements that make a part of a configuration equal to an intent.
//!
//! What is new is made before what is old is removed, unless the old stands in its way. A name is defined before it is
//! used, and is removed after its last use.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};

use ipnet::Ipv4Net;
use itertools::{Either, Itertools};

use super::access_list::{self, Entry};
use super::grammar::{Grammar, Meaning};
use super::intent::definitions_first;
use super::mode::{Mode, Role};
use super::obstacles::{Incoming, Subnets, subnets};
use super::outline::Statement;
use super::tree::{Config, Node, flatten, starts};
use crate::device::Platform;

/// Statements, each with whether it is sent even if it seems to hold.
type Script = Vec<(Statement, bool)>;

impl Config {
    /// Adds what `intent` has and this lacks, and removes what is extra in the top-level lines that `owns` picks.
    /// Both are [`Config::in_sections`].
    pub fn converge(&self, intent: &Self, owns: &dyn Fn(&str) -> bool) -> Vec<Statement> {
        let (editor, grammar) = (Editor(self.platform), &self.platform.grammar);
        let is_owned = |node: &Node| owns(&node.shown) || owns(&node.meaning.line());
        let wanted = self.as_held(intent, &is_owned);
        let claims = Claims::of(grammar, grammar.top(), &wanted);

        let mut script = self.obstacles(&wanted, &claims, &is_owned);
        let removals = script.iter().map(|(statement, _)| statement.clone()).collect_vec();
        let cleared = (!removals.is_empty()).then(|| self.after(&removals));
        let owned = cleared.as_ref().unwrap_or(self).lines.iter().filter(|node| is_owned(node)).collect_vec();
        let by_text: HashMap<_, _> = owned.iter().map(|node| (&node.meaning.text, *node)).collect();
        for node in definitions_first(grammar, &wanted.iter().collect_vec()) {
            match by_text.get(&node.meaning.text).filter(|present| present.meaning == node.meaning) {
                Some(present) => script.extend(editor.section(present, node)),
                None => script.extend(editor.additions(std::slice::from_ref(node), 0)),
            }
        }
        let extras = owned.into_iter().filter(|node| !claims.cover(node)).collect_vec();
        script.extend(definitions_first(grammar, &extras).into_iter().rev().flat_map(|node| editor.removal(node, 0)));

        let (statements, forced): (Vec<_>, Vec<_>) = script.into_iter().unzip();
        let needed = self.effects(&statements).into_iter().zip(forced).map(|(a, b)| a || b).collect_vec();
        self.selected(&statements, &needed)
    }

    /// The removals that have to come first.
    fn obstacles(&self, wanted: &[Node], claims: &Claims, is_owned: &dyn Fn(&Node) -> bool) -> Script {
        let (editor, grammar) = (Editor(self.platform), &self.platform.grammar);
        let incoming = LazyCell::new(|| {
            let present = Claims::of(grammar, grammar.top(), &self.lines);
            let is_new = |node: &&Node| !node.meaning.negated && present.same(node).is_none();
            Incoming::of(grammar, wanted.iter().filter(is_new).collect())
        });
        let moving_in = LazyCell::new(|| Subnets::of(grammar, wanted));
        let mut script = Script::new();
        for node in self.lines.iter().rev().filter(|node| is_owned(node)) {
            let kept = claims.same(node);
            if kept.is_none() && incoming.is_hindered_by(node) {
                script.extend(editor.removal(node, 0));
                continue;
            }
            let staying = LazyCell::new(|| meanings(kept.map_or(&[][..], |kept| &kept.children)));
            let is_needed_elsewhere =
                |(line, old): &(&Node, Ipv4Net)| !staying.contains(&line.meaning) && moving_in.overlap(*old, node);
            let lines = subnets(grammar, node).filter(is_needed_elsewhere).collect_vec();
            script.extend(editor.under(
                node,
                0,
                lines.iter().rev().flat_map(|(line, _)| editor.removal(line, 1)).collect(),
            ));
        }
        script
    }
}

fn meanings(lines: &[Node]) -> HashSet<&Meaning> {
    lines.iter().map(|node| &node.meaning).collect()
}

/// The wanted lines of one section, for telling which of the present ones are extra.
struct Claims<'a> {
    grammar: &'a Grammar,
    mode: &'a Mode,
    by_key: HashMap<&'a str, Vec<&'a Node>>,
    negations: HashSet<&'a str>,
}

impl<'a> Claims<'a> {
    fn of(grammar: &'a Grammar, mode: &'a Mode, wanted: &'a [Node]) -> Self {
        let negations = wanted.iter().filter(|node| node.meaning.negated && !grammar.stands_alone(&node.meaning));
        let negations = negations.map(|node| node.meaning.text.as_str()).collect();
        Self { grammar, mode, by_key: wanted.iter().into_group_map_by(|node| node.meaning.key()), negations }
    }

    fn rivals(&self, node: &Node) -> impl Iterator<Item = &'a Node> {
        self.by_key.get(node.meaning.key()).into_iter().flatten().copied()
    }

    /// The line that says the same.
    fn same(&self, node: &Node) -> Option<&'a Node> {
        let either_says = |it: &Node| node.says(&it.meaning, self.mode) || it.says(&node.meaning, self.mode);
        self.rivals(node).find(|it| it.meaning.negated == node.meaning.negated && either_says(it))
    }

    /// Whether a wanted line keeps, replaces or removes this one.
    fn cover(&self, node: &Node) -> bool {
        self.same(node).is_some()
            || self.rivals(node).any(|it| !self.grammar.clash(&node.meaning.text, &it.meaning.text))
            || starts(&node.meaning.text).any(|start| start != node.meaning.text && self.negations.contains(start))
    }
}

#[derive(Clone, Copy)]
struct Editor(&'static Platform);

impl Editor {
    fn statement(self, depth: usize, line: String) -> Statement {
        Statement { depth, command: self.0.command(line), banner: None }
    }

    fn opening(self, node: &Node, depth: usize) -> Statement {
        Statement {
            banner: node.banner.as_deref().map(|text| self.0.grammar.banner(text)),
            ..self.statement(depth, node.shown.clone())
        }
    }

    fn under(self, node: &Node, depth: usize, inner: Script) -> Script {
        if inner.is_empty() { inner } else { [(self.opening(node, depth), false)].into_iter().chain(inner).collect() }
    }

    fn additions(self, lines: &[Node], depth: usize) -> Script {
        flatten(lines).into_iter().map(|(under, node)| (self.opening(node, depth + under), false)).collect()
    }

    /// An owned top-level section that stays.
    fn section(self, present: &Node, wanted: &Node) -> Script {
        let mode = self.0.grammar.inside(&present.meaning);
        let [(old_entries, old), (new_entries, new)] = [present, wanted].map(|section| {
            let sort = |node| {
                Entry::of(node).filter(|_| mode.numbered).map_or_else(|| Either::Right(node.clone()), Either::Left)
            };
            section.children.iter().partition_map::<Vec<_>, Vec<_>, _, _, _>(sort)
        });
        // A port comes up only when it is set up.
        let (last, first): (Script, Script) = self
            .removals(mode, &old, &new, 1)
            .into_iter()
            .partition(|(it, _)| it.depth == 1 && it.command.line == "no shutdown");
        // What was wiped is back at its default, which `no shutdown` could override.
        let had = meanings(&old);
        let is_new = |node: &&Node| !had.contains(&node.meaning);
        let changed = first
            .iter()
            .map(|(it, _)| it.command.line.clone())
            .chain(new.iter().filter(is_new).map(|it| it.meaning.line()));
        let wipes_it = |line: String| {
            self.0.grammar.wipes.iter().any(|(by, what)| by.is_match(&line) && what.is_match("shutdown"))
        };
        let last = if last.is_empty() || { changed }.any(wipes_it) { Script::new() } else { last };
        let edits =
            access_list::edit(mode, &old_entries, &new_entries).into_iter().map(|it| (self.statement(1, it), true));
        itertools::chain!([(self.opening(wanted, 0), false)], first, edits, self.additions(&new, 1), last).collect()
    }

    /// The latest first, since a line may depend on those before it.
    fn removals(self, mode: &Mode, present: &[Node], wanted: &[Node], depth: usize) -> Script {
        let grammar = &self.0.grammar;
        let claims = Claims::of(grammar, mode, wanted);
        let remove = |node: &Node| match claims.same(node) {
            Some(kept) => {
                let inner = self.removals(grammar.inside(&node.meaning), &node.children, &kept.children, depth + 1);
                self.under(node, depth, inner)
            }
            None if claims.cover(node) => Script::new(),
            None => self.removal(node, depth),
        };
        present.iter().rev().flat_map(remove).collect()
    }

    fn removal(self, node: &Node, depth: usize) -> Script {
        let (grammar, meaning) = (&self.0.grammar, &node.meaning);
        if grammar.permanent.as_ref().is_some_and(|it| it.is_match(&meaning.text)) {
            return self.under(node, depth, self.removals(grammar.inside(meaning), &node.children, &[], depth + 1));
        }
        let line = match (meaning.role, grammar.special_removal(meaning)) {
            (_, Some(line)) => line,
            (Role::OnByDefault | Role::Unknown, _) if meaning.negated => meaning.text.clone(),
            // As `no ip address` does, it only says that there is nothing.
            _ if meaning.negated => return Script::new(),
            // The name is enough, and keeps a secret value out of the line.
            _ => format!("no {}", meaning.key()),
        };
        vec![(self.statement(depth, line), true)]
    }
}
