//! Simulates a device's editing of one section: whether a line is already in effect, and what entering it changes.

use itertools::Itertools;

use super::grammar::{Grammar, ParsedLine};
use super::implied::DefaultForm;
use super::indexed_lines::{IndexedLines, LinePosition, LineSearch};
use super::mode::{ConfigLineKind, ConfigMode};
use super::passwords::{merge_username_lines, stored_prefixes};
use super::statement::Statement;
use super::tree::{ConfigNode, blocks, extends, word_prefixes};
use super::vlans::VlanListEdit;
use crate::device::regexp::Regexp;

/// The lines of one section, being edited as the device would edit them.
pub(super) struct SectionEditor<'a, 'n> {
    pub grammar: &'static Grammar,
    pub mode: &'static ConfigMode,
    pub lines: &'a mut IndexedLines<'n>,
    /// The current change creates this section, so its defaults are not known.
    pub is_new: bool,
    /// The line that opens the section.
    pub opening_line: &'a str,
    /// The device's system defaults, on which the defaults of a section may depend.
    pub system_defaults: &'a [String],
}

impl SectionEditor<'_, '_> {
    /// Enters the statements in turn, and sets the flag in `effects` of each one that changes something.
    pub(super) fn enter_all(&mut self, mut statements: &[Statement], mut effects: &mut [bool]) {
        while let Some(block) = blocks(statements).next() {
            let targets = self.expand_line(&block[0].command.line);
            let list = self.vlan_list(&targets[0], &statements[1..]);
            let count = list.as_ref().map_or(block.len(), |(_, more)| 1 + more);
            let (own, later) = effects.split_at_mut(count);
            statements = &statements[count..];
            effects = later;
            if let Some((list, _)) = list {
                if !self.is_satisfied(&list, &None) {
                    own.fill(true);
                    self.enter(&list, &None, false);
                }
                continue;
            }
            if self.grammar.exit_commands.is_match(&block[0].command.line) {
                continue;
            }
            let banner = block[0].banner.as_ref().map(|banner| banner.text.clone());
            for parsed in targets {
                let parsed = self.merge_with_existing(&parsed).unwrap_or(parsed);
                if !self.is_satisfied(&parsed, &banner) {
                    own[0] = true;
                    self.enter(&parsed, &banner, block.len() > 1);
                }
                if block.len() == 1 {
                    continue;
                }
                let (mode, position) =
                    (self.grammar.child_mode(&parsed), self.lines.positions_of(&parsed).into_iter().min());
                match position.and_then(|position| self.lines.open(position, mode.numbered)) {
                    Some((lines, is_new)) => {
                        let (grammar, opening_line, system_defaults) =
                            (self.grammar, parsed.text.as_str(), self.system_defaults);
                        SectionEditor { grammar, mode, lines, is_new, opening_line, system_defaults }
                            .enter_all(&block[1..], &mut own[1..]);
                    }
                    None => own[1..].fill(true),
                }
            }
        }
    }

    /// The lines that `line` stands for: the members of a range, the parts of a split section, or else just the line.
    fn expand_line(&self, line: &str) -> Vec<ParsedLine> {
        let lines = self.grammar.parse_expanded(self.mode, line);
        let parts = self.grammar.split_parts(&lines[0]).filter(|_| self.lines.positions_of(&lines[0]).is_empty());
        parts.map_or(lines, |parts| parts.iter().map(|part| self.grammar.parse_line(self.mode, part)).collect())
    }

    /// The line that results when the device merges `new` with its existing line of the same name.
    fn merge_with_existing(&self, new: &ParsedLine) -> Option<ParsedLine> {
        self.grammar.merges.as_ref().filter(|merges| !new.negated && merges.is_match(&new.text))?;
        let old = self.lines.find_first(new.key(), |node| !node.parsed.negated && node.parsed.key() == new.key());
        let text = merge_username_lines(old.map_or(&new.text, |(_, old)| &old.parsed.text), &new.text)?;
        Some(ParsedLine { text, ..new.clone() })
    }

    /// If `first` edits a VLAN list, returns the line that sets the resulting list, and how many of the `following`
    /// lines continue that list.
    fn vlan_list(&self, first: &ParsedLine, following: &[Statement]) -> Option<(ParsedLine, usize)> {
        let settings = &self.grammar.vlan_lists;
        let edit = VlanListEdit::parse(settings, &first.text).filter(|_| !first.negated)?;
        let is_list =
            |node: &ConfigNode| !node.parsed.negated && VlanListEdit::parse(settings, &node.parsed.text).is_some();
        let present = edit.is_relative().then(|| self.lines.find_first(edit.setting, is_list)).flatten();
        let present = present.and_then(|(_, node)| VlanListEdit::parse(settings, &node.parsed.text));
        let mut list = self.grammar.parse_line(self.mode, &edit.line_after(present.as_ref()));
        let mut count = 0;
        for next in following.iter().take_while(|_| !edit.is_relative()) {
            let Some(longer) =
                self.grammar.join_vlan_lines(self.mode, &list, &self.grammar.parse_line(self.mode, &next.command.line))
            else {
                break;
            };
            list = longer;
            count += 1;
        }
        Some((list, count))
    }

    /// Returns a superset of the lines that are equivalent to `parsed`.
    fn possible_equivalents<'s>(
        &'s self,
        parsed: &'s ParsedLine,
    ) -> impl Iterator<Item = (LinePosition, &'s ConfigNode)> {
        let stored = stored_prefixes(&parsed.text).flat_map(move |start| self.lines.with_text(start.into(), true));
        self.lines.with_text(parsed.text.as_str().into(), false).chain(stored)
    }

    /// Returns a superset of the lines that `parsed` replaces or removes.
    fn possibly_replaced<'s>(&'s self, parsed: &'s ParsedLine) -> impl Iterator<Item = (LinePosition, &'s ConfigNode)> {
        self.lines.with_text(parsed.key().into(), true).chain(self.possible_equivalents(parsed))
    }

    /// Whether the line is certainly in effect already, so that it need not be sent.
    fn is_satisfied(&self, parsed: &ParsedLine, banner: &Option<String>) -> bool {
        let is_equivalent =
            |node: &ConfigNode| node.parsed.negated == parsed.negated && node.is_equivalent_to(parsed, self.mode);
        if self.possible_equivalents(parsed).any(|(_, node)| is_equivalent(node) && node.banner == *banner) {
            return true;
        }
        if self.is_new || parsed.is_action || self.is_uncertain(parsed) {
            return false;
        }
        if self.default_form(parsed).is_some() {
            return self.is_in_effect(parsed);
        }
        if !parsed.negated {
            return self.mode.is_default(&parsed.words())
                && self.possibly_replaced(parsed).all(|(_, node)| node.parsed.key() != parsed.key());
        }
        let is_touched =
            |node: &ConfigNode| node.is_removed_by(parsed, self.mode) || extends(&parsed.text, &node.parsed.text);
        let shorter = word_prefixes(&parsed.text).flat_map(|start| self.lines.with_text(start.into(), false));
        self.is_shown_when_set(parsed)
            && !self.possibly_replaced(parsed).chain(shorter).any(|(_, node)| !node.parsed.negated && is_touched(node))
    }

    fn is_shown_when_set(&self, parsed: &ParsedLine) -> bool {
        match parsed.kind {
            ConfigLineKind::OnByDefault => false,
            ConfigLineKind::Unknown => self.mode.names_a_family(&parsed.words()),
            _ => true,
        }
    }

    fn is_uncertain(&self, parsed: &ParsedLine) -> bool {
        let line = parsed.line();
        let shows = |pattern: &'static Regexp| self.lines.search(LineSearch { pattern, in_raw_text: true }).is_some();
        self.grammar
            .uncertain_lines
            .iter()
            .filter(|rule| rule.line.is_match(&line))
            .any(|rule| rule.if_shown.as_ref().is_none_or(shows) && !rule.unless_shown.as_ref().is_some_and(shows))
    }

    fn enter(&mut self, parsed: &ParsedLine, banner: &Option<String>, has_children: bool) {
        let (grammar, mode, line) = (self.grammar, self.mode, parsed.line());
        if grammar.reset.as_ref() == Some(&parsed.text) {
            self.reset();
        }
        for interface in
            parsed.defaulted_interface().into_iter().flat_map(|interfaces| grammar.parse_expanded(mode, interfaces))
        {
            for position in self.lines.positions_of(&interface) {
                self.lines.clear_children(position, grammar.child_mode(&interface).numbered, true);
            }
        }
        if parsed.is_action {
            return;
        }
        for (_, pattern) in grammar.wipes.iter().filter(|(trigger, _)| trigger.is_match(&line)) {
            while let Some(position) = self.lines.search(LineSearch { pattern, in_raw_text: false }) {
                self.lines.remove(position);
            }
        }
        let stands_alone = self.grammar.is_standalone(parsed);
        let is_replaced = |node: &ConfigNode| {
            if parsed.negated && !stands_alone {
                node.is_removed_by(parsed, mode)
            } else {
                node.parsed.key() == parsed.key()
            }
        };
        let replaced = self
            .possibly_replaced(parsed)
            .filter(|(_, node)| is_replaced(node))
            .map(|(position, _)| position)
            .collect_vec();
        for position in &replaced {
            self.lines.remove(*position);
        }
        let unshown = self.default_form(parsed);
        let is_stored = match parsed.negated {
            _ if unshown.is_some() => unshown != Some(DefaultForm::ThisForm),
            true => {
                parsed.kind == ConfigLineKind::OnByDefault || (replaced.is_empty() && !self.is_shown_when_set(parsed))
            }
            false => has_children || !mode.is_default(&parsed.words()),
        };
        if is_stored {
            let node =
                ConfigNode { raw_text: line, parsed: parsed.clone(), banner: banner.clone(), children: Vec::new() };
            self.lines.insert(node, replaced.into_iter().min());
        }
    }

    /// Removes every line that can be removed, and empties the sections that cannot.
    fn reset(&mut self) {
        let grammar = self.grammar;
        let kept = |node: &ConfigNode| {
            let is_permanent = grammar.permanent.as_ref().is_some_and(|pattern| pattern.is_match(&node.parsed.text));
            is_permanent.then(|| grammar.child_mode(&node.parsed))
        };
        for (position, kept) in self.lines.all().map(|(position, node)| (position, kept(node))).collect_vec() {
            match kept {
                Some(mode) => self.lines.clear_children(position, mode.numbered, false),
                None => self.lines.remove(position),
            }
        }
    }
}
