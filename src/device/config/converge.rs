//! Computes the statements that make part of a configuration equal to an intended configuration (the intent).
//!
//! New lines are added before old ones are removed, unless an old line blocks a new one. A name is defined before it is
//! used, and is removed after its last use.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};

use ipnet::Ipv4Net;
use itertools::{Either, Itertools};

use super::access_list::{self, AclLine};
use super::conflicts::{IncomingLines, WantedSubnets, exclusive_subnet_lines};
use super::grammar::{Grammar, ParsedLine};
use super::intent::definitions_first;
use super::mode::{ConfigLineKind, ConfigMode};
use super::statement::Statement;
use super::tree::{ConfigNode, DeviceConfig, flatten, word_prefixes};
use crate::device::Platform;

/// Statements that may have to be sent. The flag forces a statement to be sent even if it seems to have no effect.
type CandidateStatements = Vec<(Statement, bool)>;

impl DeviceConfig {
    /// Returns the statements that add what `intent` has and this configuration lacks, and that remove the extra lines
    /// from the top-level lines and sections for which `owns` is true.
    ///
    /// Both configurations must come from [`DeviceConfig::with_acl_sections`].
    pub fn converge(&self, intent: &Self, owns: &dyn Fn(&str) -> bool) -> Vec<Statement> {
        let (builder, grammar) = (StatementBuilder(self.platform), &self.platform.grammar);
        let is_owned = |node: &ConfigNode| owns(&node.raw_text) || owns(&node.parsed.line());
        let wanted = self.as_stored(intent, &is_owned);
        let wanted_index = LinesByKey::of(grammar, grammar.top_mode(), &wanted);

        let mut candidates = self.blocking_removals(&wanted, &wanted_index, &is_owned);
        let removals = candidates.iter().map(|(statement, _)| statement.clone()).collect_vec();
        let cleared = (!removals.is_empty()).then(|| self.after(&removals));
        let owned = cleared.as_ref().unwrap_or(self).lines.iter().filter(|node| is_owned(node)).collect_vec();
        let by_text: HashMap<_, _> = owned.iter().map(|node| (&node.parsed.text, *node)).collect();
        for node in definitions_first(grammar, &wanted.iter().collect_vec()) {
            match by_text.get(&node.parsed.text).filter(|present| present.parsed == node.parsed) {
                Some(present) => candidates.extend(builder.converge_section(present, node)),
                None => candidates.extend(builder.additions(std::slice::from_ref(node), 0)),
            }
        }
        let extras = owned.into_iter().filter(|node| !wanted_index.accounts_for(node)).collect_vec();
        candidates
            .extend(definitions_first(grammar, &extras).into_iter().rev().flat_map(|node| builder.removal(node, 0)));

        let (statements, forced): (Vec<_>, Vec<_>) = candidates.into_iter().unzip();
        let needed = self.effects(&statements).into_iter().zip(forced).map(|(a, b)| a || b).collect_vec();
        self.select_with_parents(&statements, &needed)
    }

    /// The removals that must be sent first, because the old lines would block new ones.
    fn blocking_removals(
        &self,
        wanted: &[ConfigNode],
        wanted_index: &LinesByKey,
        is_owned: &dyn Fn(&ConfigNode) -> bool,
    ) -> CandidateStatements {
        let (builder, grammar) = (StatementBuilder(self.platform), &self.platform.grammar);
        let incoming = LazyCell::new(|| {
            let present = LinesByKey::of(grammar, grammar.top_mode(), &self.lines);
            let is_new = |node: &&ConfigNode| !node.parsed.negated && present.find_equivalent(node).is_none();
            IncomingLines::of(grammar, wanted.iter().filter(is_new).collect())
        });
        let wanted_subnets = LazyCell::new(|| WantedSubnets::of(grammar, wanted));
        let mut candidates = CandidateStatements::new();
        for node in self.lines.iter().rev().filter(|node| is_owned(node)) {
            let kept = wanted_index.find_equivalent(node);
            if kept.is_none() && incoming.is_blocked_by(node) {
                candidates.extend(builder.removal(node, 0));
                continue;
            }
            let staying = LazyCell::new(|| parsed_line_set(kept.map_or(&[][..], |kept| &kept.children)));
            let is_needed_elsewhere = |(line, old): &(&ConfigNode, Ipv4Net)| {
                !staying.contains(&line.parsed) && wanted_subnets.overlaps(*old, node)
            };
            let lines = exclusive_subnet_lines(grammar, node).filter(is_needed_elsewhere).collect_vec();
            candidates.extend(builder.with_parent(
                node,
                0,
                lines.iter().rev().flat_map(|(line, _)| builder.removal(line, 1)).collect(),
            ));
        }
        candidates
    }
}

fn parsed_line_set(lines: &[ConfigNode]) -> HashSet<&ParsedLine> {
    lines.iter().map(|node| &node.parsed).collect()
}

/// The lines of one section, indexed by key. An index of the wanted lines shows which present lines are extra.
struct LinesByKey<'a> {
    grammar: &'a Grammar,
    mode: &'a ConfigMode,
    by_key: HashMap<&'a str, Vec<&'a ConfigNode>>,
    negations: HashSet<&'a str>,
}

impl<'a> LinesByKey<'a> {
    fn of(grammar: &'a Grammar, mode: &'a ConfigMode, wanted: &'a [ConfigNode]) -> Self {
        let negations = wanted.iter().filter(|node| node.parsed.negated && !grammar.is_standalone(&node.parsed));
        let negations = negations.map(|node| node.parsed.text.as_str()).collect();
        Self { grammar, mode, by_key: wanted.iter().into_group_map_by(|node| node.parsed.key()), negations }
    }

    fn with_same_key(&self, node: &ConfigNode) -> impl Iterator<Item = &'a ConfigNode> {
        self.by_key.get(node.parsed.key()).into_iter().flatten().copied()
    }

    /// Finds the indexed line that is equivalent to `node`.
    fn find_equivalent(&self, node: &ConfigNode) -> Option<&'a ConfigNode> {
        let is_equivalent = |other: &ConfigNode| {
            node.is_equivalent_to(&other.parsed, self.mode) || other.is_equivalent_to(&node.parsed, self.mode)
        };
        self.with_same_key(node).find(|other| other.parsed.negated == node.parsed.negated && is_equivalent(other))
    }

    /// Whether a wanted line keeps, replaces or removes `node`, so that `node` needs no removal of its own.
    fn accounts_for(&self, node: &ConfigNode) -> bool {
        self.find_equivalent(node).is_some()
            || self
                .with_same_key(node)
                .any(|wanted| !self.grammar.lines_conflict(&node.parsed.text, &wanted.parsed.text))
            || word_prefixes(&node.parsed.text).any(|start| start != node.parsed.text && self.negations.contains(start))
    }
}

/// Builds the statements that add and remove lines on one platform.
#[derive(Clone, Copy)]
struct StatementBuilder(&'static Platform);

impl StatementBuilder {
    fn statement(self, depth: usize, line: String) -> Statement {
        Statement { depth, command: self.0.command(line), banner: None }
    }

    fn statement_for(self, node: &ConfigNode, depth: usize) -> Statement {
        Statement {
            banner: node.banner.as_deref().map(|text| self.0.grammar.new_banner(text)),
            ..self.statement(depth, node.raw_text.clone())
        }
    }

    /// Puts the line that opens the section `node` before `inner`, unless `inner` is empty.
    fn with_parent(self, node: &ConfigNode, depth: usize, inner: CandidateStatements) -> CandidateStatements {
        if inner.is_empty() {
            inner
        } else {
            [(self.statement_for(node, depth), false)].into_iter().chain(inner).collect()
        }
    }

    fn additions(self, lines: &[ConfigNode], depth: usize) -> CandidateStatements {
        flatten(lines)
            .into_iter()
            .map(|(relative_depth, node)| (self.statement_for(node, depth + relative_depth), false))
            .collect()
    }

    /// The statements that update an owned top-level section which both configurations have.
    fn converge_section(self, present: &ConfigNode, wanted: &ConfigNode) -> CandidateStatements {
        let mode = self.0.grammar.child_mode(&present.parsed);
        let [(_, old), (_, new)] = [present, wanted].map(|section| {
            let sort = |node| {
                AclLine::of(node).filter(|_| mode.numbered).map_or_else(|| Either::Right(node.clone()), Either::Left)
            };
            section.children.iter().partition_map::<Vec<_>, Vec<_>, _, _, _>(sort)
        });
        // `no shutdown` goes last, so that an interface comes up only when it is fully configured.
        let (last, first): (CandidateStatements, CandidateStatements) = self
            .removals(mode, &old, &new, 1)
            .into_iter()
            .partition(|(statement, _)| statement.depth == 1 && statement.command.line == "no shutdown");
        // If another change resets `shutdown` to its default, `no shutdown` is left out, because it could override that
        // default.
        let had = parsed_line_set(&old);
        let is_new = |node: &&ConfigNode| !had.contains(&node.parsed);
        let changed = first
            .iter()
            .map(|(statement, _)| statement.command.line.clone())
            .chain(new.iter().filter(is_new).map(|node| node.parsed.line()));
        let resets_shutdown = |line: String| {
            self.0
                .grammar
                .wipes
                .iter()
                .any(|(trigger, removed)| trigger.is_match(&line) && removed.is_match("shutdown"))
        };
        let last = if last.is_empty() || { changed }.any(resets_shutdown) { CandidateStatements::new() } else { last };
        let edits = access_list::edit_statements(&self.0.grammar, present, wanted).into_iter();
        let edits = edits.filter(|_| mode.numbered).map(|statement| (statement, true));
        itertools::chain!([(self.statement_for(wanted, 0), false)], first, self.additions(&new, 1), last, edits)
            .collect()
    }

    /// Removes the extra lines of a section in reverse order, because a line may depend on those before it.
    fn removals(
        self,
        mode: &ConfigMode,
        present: &[ConfigNode],
        wanted: &[ConfigNode],
        depth: usize,
    ) -> CandidateStatements {
        let grammar = &self.0.grammar;
        let claims = LinesByKey::of(grammar, mode, wanted);
        let remove = |node: &ConfigNode| match claims.find_equivalent(node) {
            Some(kept) => {
                let inner = self.removals(grammar.child_mode(&node.parsed), &node.children, &kept.children, depth + 1);
                self.with_parent(node, depth, inner)
            }
            None if claims.accounts_for(node) => CandidateStatements::new(),
            None => self.removal(node, depth),
        };
        present.iter().rev().flat_map(remove).collect()
    }

    fn removal(self, node: &ConfigNode, depth: usize) -> CandidateStatements {
        let (grammar, meaning) = (&self.0.grammar, &node.parsed);
        if grammar.permanent.as_ref().is_some_and(|pattern| pattern.is_match(&meaning.text)) {
            return self.with_parent(
                node,
                depth,
                self.removals(grammar.child_mode(meaning), &node.children, &[], depth + 1),
            );
        }
        let line = match (meaning.kind, grammar.special_removal(meaning)) {
            (_, Some(line)) => line,
            (ConfigLineKind::OnByDefault | ConfigLineKind::Unknown, _) if meaning.negated => meaning.text.clone(),
            // A line such as `no ip address` only states that nothing is set, so there is nothing to remove.
            _ if meaning.negated => return CandidateStatements::new(),
            // The setting's name is enough to remove it, and leaving out the value keeps a secret out of the command.
            _ => format!("no {}", meaning.key()),
        };
        vec![(self.statement(depth, line), true)]
    }
}
