//! Simulates a device's editing of one section: whether a line is already in effect, and what entering it changes.

use itertools::Itertools;

use super::banner::Banner;
use super::grammar::{Grammar, ParsedLine, is_address_family};
use super::implied::DefaultForm;
use super::indexed_lines::{IndexedLines, LinePosition, LineSearch};
use super::likeness::{addresses, common_word_count};
use super::mode::{ConfigLineKind, ConfigMode};
use super::passwords::merge_username_lines;
use super::statement::{Statement, blocks};
use super::tree::{ConfigNode, extends, first_word, word_prefixes};
use super::vlans::VlanListEdit;
use crate::device::regexp::Regexp;

/// The lines of one section, being edited as the device would edit them.
pub(super) struct SectionEditor<'a, 'n> {
    pub grammar: &'static Grammar,
    pub mode: &'static ConfigMode,
    pub lines: &'a mut IndexedLines<'n>,
    /// The current change creates this section, so its defaults are not known.
    pub is_new: bool,
    /// A line that the table does not know has been entered, and may have opened a section of its own.
    pub may_have_left: bool,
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
                if !self.is_satisfied(&list, None) {
                    own.fill(true);
                    self.enter(&list, None, false);
                }
                continue;
            }
            if self.grammar.exit_commands.is_match(&block[0].command.line) {
                continue;
            }
            let banner = block[0].banner.as_ref();
            for parsed in targets {
                let parsed = self.merge_with_existing(&parsed).unwrap_or(parsed);
                let is_unknown_leaf = parsed.kind == ConfigLineKind::Unknown && block.len() == 1;
                if !self.is_satisfied(&parsed, banner) {
                    own[0] = true;
                    self.enter(&parsed, banner, block.len() > 1);
                    self.may_have_left |=
                        is_unknown_leaf && !parsed.negated && !self.mode.knows_command(&parsed.words());
                } else if is_unknown_leaf && self.may_have_left && self.lines.has_entered(&parsed) {
                    // The line may be meant for another section than it was the first time.
                    own[0] = true;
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
                        SectionEditor {
                            grammar,
                            mode,
                            lines,
                            is_new,
                            may_have_left: false,
                            opening_line,
                            system_defaults,
                        }
                        .enter_all(&block[1..], &mut own[1..]);
                    }
                    None => own[1..].fill(true),
                }
            }
        }
    }

    /// The lines that `line` stands for: the members of a range, or else just the line.
    fn expand_line(&self, line: &str) -> Vec<ParsedLine> {
        let is_shown =
            |literal: &ParsedLine| self.lines.with_text(literal.text.as_str().into(), false).next().is_some();
        self.grammar.parse_typed(self.mode, line, is_shown)
    }

    /// The line that results when the device merges `new` with its existing line of the same name.
    fn merge_with_existing(&self, new: &ParsedLine) -> Option<ParsedLine> {
        self.grammar.merges.as_ref().filter(|merges| !new.negated && merges.is_match(&new.text))?;
        let old = self.lines.find_first(new.name(), |node| !node.parsed.negated && node.parsed.key() == new.key());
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

    /// Returns a superset of the lines that `parsed` replaces or removes.
    fn possibly_replaced<'s>(&'s self, parsed: &'s ParsedLine) -> impl Iterator<Item = (LinePosition, &'s ConfigNode)> {
        self.lines.with_text(parsed.name().into(), true).chain(self.lines.possible_equivalents(parsed))
    }

    /// Whether the line is certainly in effect already, so that it need not be sent.
    fn is_satisfied(&self, parsed: &ParsedLine, banner: Option<&Banner>) -> bool {
        if self.lines.equivalents(parsed, self.mode).any(|node| node.has_text(banner)) {
            return true;
        }
        if let Some((name, values)) = self.grammar.word_list(&parsed.text).filter(|_| !parsed.negated) {
            let mut shown = self.list_values(name).into_iter();
            return values.iter().all(|value| shown.any(|other| other == *value));
        }
        if self.grammar.volatile.is_match(&parsed.text) && !parsed.negated {
            return true;
        }
        if self.is_new || self.may_have_left || parsed.is_action || self.is_uncertain(parsed) {
            return false;
        }
        if self.default_form(parsed).is_some() {
            return self.is_in_effect(parsed);
        }
        if !parsed.negated {
            return self.mode.is_certain_default(&parsed.words())
                && self.possibly_replaced(parsed).all(|(_, node)| node.parsed.key() != parsed.key());
        }
        self.is_shown_when_set(parsed) && !self.grammar.is_unshown(parsed) && !self.may_remove_a_line(parsed)
    }

    /// Whether a `no` line could remove one that is shown. Its words need not be the start of that line.
    fn may_remove_a_line(&self, parsed: &ParsedLine) -> bool {
        let is_touched =
            |node: &ConfigNode| node.is_removed_by(parsed, self.mode) || extends(&parsed.text, &node.parsed.text);
        let shorter = word_prefixes(&parsed.text).flat_map(|start| self.lines.with_text(start.into(), false));
        let (family_length, named) = (self.mode.family_length(&parsed.words()), addresses(&parsed.text));
        let is_related = |node: &ConfigNode| {
            let is_other_direction = matches!(parsed.kind, ConfigLineKind::Binding(_)) && parsed.key() != parsed.name();
            common_word_count(&node.parsed.text, &parsed.text) >= family_length
                && !is_other_direction
                && named.iter().all(|address| addresses(&node.parsed.text).contains(address))
        };
        let mut family = self.lines.with_text(first_word(&parsed.text).into(), true);
        self.possibly_replaced(parsed).chain(shorter).any(|(_, node)| !node.parsed.negated && is_touched(node))
            || family.any(|(_, node)| !node.parsed.negated && is_related(node))
    }

    /// The lines that hold the values of the word list `name`, in order.
    fn list_lines(&self, name: &str) -> Vec<(LinePosition, &ConfigNode)> {
        let is_part = |node: &ConfigNode| self.grammar.word_list(&node.parsed.text).is_some_and(|list| list.0 == name);
        let lines = self.lines.with_text(name.to_owned().into(), true);
        let lines = lines.filter(|(_, node)| !node.parsed.negated && is_part(node));
        lines.sorted_by_key(|(position, _)| *position).collect()
    }

    fn list_values(&self, name: &str) -> Vec<&str> {
        self.list_lines(name)
            .into_iter()
            .flat_map(|(_, node)| node.parsed.text[name.len()..].split_whitespace())
            .collect()
    }

    /// Adds the values to a word list, or removes them.
    fn edit_list(&mut self, name: &str, values: &[&str], removes: bool) {
        let all = self.list_values(name).into_iter().chain(values.iter().copied()).unique();
        let left = all.filter(|value| !removes || !values.contains(value)).join(" ");
        let positions = self.list_lines(name).into_iter().map(|(position, _)| position).collect_vec();
        for position in &positions {
            self.lines.remove(*position);
        }
        if !left.is_empty() {
            let node = ConfigNode::parse(self.grammar, self.mode, &format!("{name} {left}"));
            self.lines.insert(node, positions.first().copied());
        }
    }

    /// Removes the lines that start with `start`, here and in the address families. If that names a peer group, its
    /// members go too.
    fn remove_starting_with(&mut self, start: &str) {
        if let Some(group) = start.strip_prefix("neighbor ") {
            let suffix = format!(" peer-group {group}");
            let peers = self.lines.with_text("neighbor".into(), true);
            let members = peers
                .filter_map(|(position, node)| Some((position, node.parsed.text.strip_suffix(&suffix)?.to_owned())));
            for (position, member) in members.collect_vec() {
                self.lines.remove(position);
                self.remove_starting_with(&member);
            }
        }
        let remove = |lines: &mut IndexedLines| {
            for position in lines.with_text(start.into(), true).map(|(position, _)| position).collect_vec() {
                lines.remove(position);
            }
        };
        remove(self.lines);
        let families = self.lines.with_text("address-family".into(), true);
        let families = families.filter(|(_, node)| is_address_family(&node.parsed.text));
        for position in families.map(|(position, _)| position).collect_vec() {
            if let Some((lines, _)) = self.lines.open(position, false) {
                remove(lines);
            }
        }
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

    fn enter(&mut self, parsed: &ParsedLine, banner: Option<&Banner>, has_children: bool) {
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
        if let Some(reset) = parsed.text.strip_prefix("default ").filter(|_| parsed.defaulted_interface().is_none()) {
            let reset = grammar.parse_line(mode, reset);
            let lines = self.possibly_replaced(&reset).filter(|(_, node)| node.is_removed_by(&reset, mode));
            lines.map(|(position, _)| position).collect_vec().into_iter().for_each(|it| self.lines.remove(it));
        }
        if parsed.is_action {
            return;
        }
        if let Some((name, values)) = grammar.word_list(&parsed.text) {
            return self.edit_list(name, &values, parsed.negated);
        }
        if let Some(start) = grammar.taken_along(&line) {
            return self.remove_starting_with(&start);
        }
        for pattern in grammar.wiped_by(&line) {
            while let Some(position) = self.lines.search(LineSearch { pattern, in_raw_text: false }) {
                self.lines.remove(position);
            }
        }
        if !parsed.negated
            && (grammar.replaces.iter().any(|it| it.is_match(&line))
                || (parsed.kind == ConfigLineKind::Unknown && grammar.has_secret(parsed)))
        {
            let is_earlier_value = |node: &ConfigNode| grammar.replaces_line(parsed, &node.parsed);
            while let Some((position, _)) = self.lines.find_first(first_word(&parsed.text), is_earlier_value) {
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
        // Such a `no` is kept as "off", without the value.
        if parsed.negated && parsed.kind.is_setting() && grammar.special_removal(parsed).is_some() {
            let node = ConfigNode::parse(grammar, mode, &format!("no {}", parsed.name()));
            return self.lines.insert(node, replaced.into_iter().min());
        }
        let unshown = self.default_form(parsed);
        let is_stored = match parsed.negated {
            // The opposite was shown, so it is not the default.
            _ if unshown == Some(DefaultForm::Unknown) => replaced.is_empty(),
            _ if unshown.is_some() => unshown != Some(DefaultForm::ThisForm),
            true => {
                parsed.kind == ConfigLineKind::OnByDefault || (replaced.is_empty() && !self.is_shown_when_set(parsed))
            }
            false => has_children || !mode.is_default(&parsed.words()),
        };
        if is_stored {
            let node =
                ConfigNode { raw_text: line, parsed: parsed.clone(), banner: banner.cloned(), children: Vec::new() };
            self.lines.insert(node, replaced.into_iter().min());
        }
    }

    /// Removes every line that can be removed, and empties the sections that cannot.
    fn reset(&mut self) {
        let grammar = self.grammar;
        let kept = |node: &ConfigNode| grammar.is_permanent(0, &node.parsed).then(|| grammar.child_mode(&node.parsed));
        for (position, kept) in self.lines.all().map(|(position, node)| (position, kept(node))).collect_vec() {
            match kept {
                Some(mode) => self.lines.clear_children(position, mode.numbered, false),
                None => self.lines.remove(position),
            }
        }
    }
}
