//! The edits that add what a device lacks. An old line is removed here only if it stands in a new one's way.

use std::cell::LazyCell;
use std::collections::HashMap;

use itertools::Itertools;

use super::access_list;
use super::comparison::{Comparison, SectionPair};
use super::edit::{Edit, EditAction, with_parents};
use super::intent::definitions_first;
use super::subnets::{WantedSubnets, exclusive_subnet_lines};
use super::tree::{ConfigNode, DeviceConfig, Subtree, extends, flatten};
use crate::device::regexp::Regexp;

impl Comparison<'_> {
    pub(super) fn additions(&self) -> Vec<Edit<'_>> {
        let mut edits = self.subnet_removals();
        edits.extend(self.rival_removals());
        self.add_section(&self.top(), &mut edits);
        // An earlier edit may wipe a line that is shown now, so the lines are judged in turn.
        let (statements, indexes) = with_parents(self.shown.platform, &edits);
        let effects = self.shown.effects(&statements);
        let needed = edits
            .into_iter()
            .zip(indexes)
            .filter(|(edit, at)| matches!(edit.action, EditAction::EditEntries(_)) || effects[*at]);
        needed.map(|(edit, _)| edit).collect()
    }

    /// Removes the addresses whose subnets are to move to another interface.
    fn subnet_removals(&self) -> Vec<Edit<'_>> {
        let (grammar, top) = (self.grammar(), self.top());
        let wanted_subnets = LazyCell::new(|| WantedSubnets::of(grammar, top.wanted.lines));
        let mut edits = Vec::new();
        for interface in top.shown.lines.iter().rev().filter(|node| self.owns(&top, node)) {
            let inside = self.inside(&top, interface);
            let lines = exclusive_subnet_lines(grammar, interface)
                .filter(|(line, old)| inside.is_extra(line) && wanted_subnets.overlaps(*old, interface));
            edits.extend(lines.collect_vec().into_iter().rev().filter_map(|(line, _)| self.removal(&inside, line)));
        }
        edits
    }

    /// Removes the lines that make the device refuse a wanted line of another section.
    fn rival_removals(&self) -> Vec<Edit<'_>> {
        let has = |config: &DeviceConfig, pattern: &Regexp| {
            flatten(&config.lines).iter().any(|(_, node)| pattern.is_match(&node.parsed.line()))
        };
        let rivals = self.grammar().rivals.iter().filter(|[old, new]| has(self.shown, old) && has(self.wanted, new));
        let unwanted = rivals.map(|[old, _]| old).collect_vec();
        let (mut edits, mut sections) = (Vec::new(), Vec::from_iter((!unwanted.is_empty()).then(|| self.top())));
        while let Some(section) = sections.pop() {
            for node in section.shown.lines.iter().filter(|node| self.owns(&section, node)) {
                if section.is_extra(node) && unwanted.iter().any(|pattern| pattern.is_match(&node.parsed.line())) {
                    edits.extend(self.removal(&section, node));
                } else if !node.children.is_empty() {
                    sections.push(self.inside(&section, node));
                }
            }
        }
        edits
    }

    fn add_section<'a>(&'a self, section: &SectionPair<'a>, edits: &mut Vec<Edit<'a>>) {
        let grammar = self.grammar();
        let has_entry_edits = section.is_owned && !section.shown.lines.is_empty();
        let mut wanted =
            section.wanted.lines.iter().filter(|node| !has_entry_edits || !section.is_acl_entry(node)).collect_vec();
        if section.parents.is_empty() {
            wanted = definitions_first(grammar, &wanted);
        } else {
            wanted.sort_by_cached_key(|node| {
                let line = node.parsed.line();
                // A port must route before it can join a VRF.
                [&grammar.excludes, &grammar.wipes]
                    .map(|rules| !rules.iter().any(|(trigger, _)| trigger.is_match(&line)))
            });
        }
        let mut blockers = self.blockers(section, &wanted);
        let mut remove_blockers = |at: usize, edits: &mut Vec<Edit<'a>>| {
            let lines = blockers.remove(&at).unwrap_or_default();
            edits.extend(lines.iter().filter_map(|line| self.removal(section, line)));
            !lines.is_empty()
        };
        let mut has_removed = remove_blockers(0, edits);
        let add = |node| section.edit(node, EditAction::Add { shown: section.shown.lines });
        for (at, node) in wanted.iter().copied().enumerate() {
            has_removed |= remove_blockers(at, edits);
            let shown = section.shown.get(&node.parsed);
            let is_settled = section.parents.is_empty() && !has_removed && !node.children.is_empty();
            if is_settled && shown.is_some_and(|shown| Subtree(shown) == Subtree(node)) {
                continue;
            }
            edits.push(add(node));
            let inside = self.inside(section, node);
            self.add_section(&inside, edits);
            if let Some(shown) = shown.filter(|_| inside.wanted.mode.numbered && inside.is_owned)
                && !shown.children.is_empty()
                && let entries = access_list::edit_statements(grammar, shown, node)
                && !entries.is_empty()
            {
                edits.push(section.edit(node, EditAction::EditEntries(entries)));
            }
        }
        if !section.is_owned && !section.parents.is_empty() {
            edits.extend(self.wiped_unowned_lines(section).map(add));
        }
    }

    /// The lines that a wanted line wipes, and that nothing asks to change, such as the address of an interface that
    /// joins a VRF.
    fn wiped_unowned_lines<'a>(&'a self, section: &SectionPair<'a>) -> impl Iterator<Item = &'a ConfigNode> {
        let (grammar, wanted) = (self.grammar(), section.wanted.lines);
        let new = wanted.iter().filter(|node| section.shown.get(&node.parsed).is_none()).map(|node| node.parsed.line());
        let wiped = new.flat_map(|line| grammar.wipes.iter().filter(move |(trigger, _)| trigger.is_match(&line)));
        let wiped = wiped.map(|(_, pattern)| pattern).collect_vec();
        section.shown.lines.iter().filter(move |node| {
            wiped.iter().any(|pattern| pattern.is_match(&node.parsed.line()))
                && wanted.iter().all(|other| other.parsed.key() != node.parsed.key())
        })
    }

    /// The shown lines that must be removed, by the index of the first of the `wanted` lines that needs them gone.
    fn blockers<'a>(
        &'a self,
        section: &SectionPair<'a>,
        wanted: &[&ConfigNode],
    ) -> HashMap<usize, Vec<&'a ConfigNode>> {
        let grammar = self.grammar();
        let owned = || section.shown.lines.iter().filter(|node| self.owns(section, node));
        let new_by_conflict_key = LazyCell::new(|| {
            let new = wanted.iter().enumerate().filter(|(_, node)| section.shown.get(&node.parsed).is_none());
            let new = new.filter(|(_, node)| !node.parsed.negated);
            new.flat_map(|(at, node)| grammar.conflict_keys(&node.parsed.text).into_iter().map(move |key| (key, at)))
                .into_group_map()
        });
        let first_in_conflict = |old: &ConfigNode| {
            let keys = grammar.conflict_keys(&old.parsed.text);
            let sharing = keys.iter().filter_map(|key| new_by_conflict_key.get(key)).flatten().copied();
            sharing.filter(|at| grammar.lines_conflict(&old.parsed.text, &wanted[*at].parsed.text)).min()
        };
        let first_wiped = |old: &'a ConfigNode| {
            let removal = self.removal(section, old)?;
            let mut wiped = grammar.wiped_by(removal.command());
            if wiped.any(|pattern| wanted.iter().any(|node| pattern.is_match(&node.parsed.line()))) {
                return Some(0);
            }
            let start = grammar.taken_along(removal.command())?;
            let is_taken = |node: &ConfigNode| extends(&node.parsed.text, &start);
            let is_taken_inside = || flatten(section.wanted.lines).iter().any(|(_, node)| is_taken(node));
            wanted.iter().position(|node| is_taken(node)).or_else(|| is_taken_inside().then_some(0))
        };
        let extras = owned().rev().filter(|node| section.is_extra(node) && !section.is_acl_entry(node));
        let new_by_key = LazyCell::new(|| {
            let new = wanted.iter().enumerate().rev().filter(|(_, node)| section.shown.get(&node.parsed).is_none());
            new.filter(|(_, node)| !node.parsed.negated)
                .map(|(at, node)| (node.parsed.key(), at))
                .collect::<HashMap<_, _>>()
        });
        let blocking = extras.filter_map(|old| {
            let (conflict, replacement) = (first_in_conflict(old), new_by_key.get(&old.parsed.key()).copied());
            let is_replaced_in_place = conflict.is_none() && replacement.is_some() && !old.parsed.negated;
            let wiped = (!is_replaced_in_place).then(|| first_wiped(old)).flatten();
            Some((wiped.or(conflict)?.min(replacement.unwrap_or(usize::MAX)), old))
        });
        let moved = grammar.misplaced_lines(section.opening_line(), &owned().collect_vec(), wanted);
        let moved = moved.into_iter().map(|(at, old)| (first_wiped(old).map_or(at, |first| first.min(at)), old));
        blocking.chain(moved).into_group_map()
    }
}
