//! The edits that remove the owned lines which are not wanted.

use itertools::Itertools;

use super::comparison::{Comparison, SectionPair};
use super::edit::{Edit, EditAction, path_of};
use super::grammar::is_address_family;
use super::intent::definitions_first;
use super::mode::ConfigLineKind;
use super::tree::{ConfigNode, Subtree, extends};

impl Comparison<'_> {
    /// A line is removed before the top-level definition that it uses.
    pub(super) fn removals(&self) -> Vec<Edit<'_>> {
        let (top, mut edits) = (self.top(), Vec::new());
        let owned = top.shown.lines.iter().filter(|node| self.owns(&top, node));
        let (extras, kept): (Vec<_>, Vec<_>) = owned.partition(|node| top.is_extra(node));
        for node in kept {
            if top.wanted.get(&node.parsed).is_some_and(|wanted| Subtree(wanted) != Subtree(node)) {
                self.remove_inside(&self.inside(&top, node), &[], &mut edits);
            }
        }
        for node in definitions_first(self.grammar(), &extras).into_iter().rev() {
            self.remove_line(&top, node, &[], &mut edits);
        }
        edits
    }

    /// Removes a section's extra lines in reverse order, because a line may depend on those before it. `gone` holds the
    /// first words of lines that the removals in the enclosing section take along.
    fn remove_inside<'a>(&'a self, section: &SectionPair<'a>, gone: &[String], edits: &mut Vec<Edit<'a>>) {
        let grammar = self.grammar();
        // A peer goes in one piece. Line by line, it would be up for a moment without its filters.
        let extras = section.shown.lines.iter().rev().filter(|node| section.is_extra(node));
        let whole = extras.filter_map(|node| self.removal(section, node));
        let whole = whole.filter_map(|edit| Some((grammar.taken_along(edit.command())?, edit))).collect_vec();
        let (starts, whole): (Vec<_>, Vec<_>) =
            whole.into_iter().rev().unique_by(|(start, _)| start.clone()).collect_vec().into_iter().rev().unzip();
        edits.extend(whole);
        let gone = [if is_address_family(section.opening_line()) { gone } else { &[] }, &starts].concat();
        // An interface comes up only when it is fully configured.
        let lines = section.shown.lines.iter().rev().sorted_by_key(|node| node.parsed.line() == "shutdown");
        for node in lines.filter(|node| !gone.iter().any(|start| extends(&node.parsed.text, start))) {
            if section.is_acl_entry(node) {
                continue;
            }
            if section.is_extra(node) {
                self.remove_line(section, node, &gone, edits);
            } else if !node.children.is_empty() {
                self.remove_inside(&self.inside(section, node), &gone, edits);
            }
        }
    }

    fn remove_line<'a>(
        &'a self,
        section: &SectionPair<'a>,
        node: &'a ConfigNode,
        gone: &[String],
        edits: &mut Vec<Edit<'a>>,
    ) {
        if self.grammar().is_permanent(section.parents.len(), &node.parsed) {
            self.remove_inside(&self.inside(section, node), gone, edits);
        } else {
            edits.extend(self.removal(section, node));
        }
    }

    /// The edit that removes one line. Returns `None` if there is nothing to remove, or no way to.
    pub(super) fn removal<'a>(&self, section: &SectionPair<'a>, node: &'a ConfigNode) -> Option<Edit<'a>> {
        let (grammar, parsed) = (self.grammar(), &node.parsed);
        let is_default_value =
            parsed.kind.is_setting() && !parsed.negated && section.shown.mode.is_default(&parsed.words());
        if is_default_value || grammar.is_permanent(section.parents.len(), parsed) {
            return None;
        }
        let was_rejected = !self.rejections.is_empty()
            && self.rejections.contains_key(&path_of(&[&section.parents[..], &[node]].concat()));
        let command = if parsed.negated {
            self.reset_of_negation(node, was_rejected)?
        } else if let Some((name, values)) = grammar.word_list(&parsed.text) {
            let [shown, mut kept] = [&section.shown, &section.wanted].map(|it| grammar.list_values(it.lines, name));
            if grammar.ordered_list(section.opening_line(), node).is_some() {
                let mut later = shown.iter();
                kept = kept.into_iter().take_while(|value| later.contains(value)).collect();
            }
            let extra = values.iter().filter(|value| !kept.contains(value)).join(" ");
            Some(format!("no {name} {extra}")).filter(|_| !extra.is_empty())?
        } else {
            let shares_name =
                || section.shown.lines.iter().filter(|other| other.parsed.key() == parsed.key()).count() > 1;
            match grammar.special_removal(parsed).filter(|_| !was_rejected) {
                Some(command) => command,
                // The setting's name is enough to remove it, and leaving out the value keeps a secret out of the command.
                None if matches!(parsed.kind, ConfigLineKind::Setting(_)) && !was_rejected && !shares_name() => {
                    format!("no {}", parsed.key())
                }
                None => format!("no {}", grammar.command_for(node)),
            }
        };
        Some(section.edit(node, EditAction::Remove(command)))
    }

    /// The command that removes a line which starts with `no`.
    fn reset_of_negation(&self, node: &ConfigNode, was_rejected: bool) -> Option<String> {
        let (grammar, parsed) = (self.grammar(), &node.parsed);
        let typed = node.raw_text.split_once(' ').map_or("", |(_, rest)| rest.trim());
        let special = grammar.special_removal(parsed).filter(|_| !was_rejected);
        match parsed.kind {
            _ if special.is_some() => special,
            ConfigLineKind::OnByDefault => Some(typed.into()),
            // The device may show `no` for a default, which the line without it would turn on.
            ConfigLineKind::Unknown if grammar.has_default_command && !was_rejected => Some(format!("default {typed}")),
            ConfigLineKind::Unknown => Some(typed.into()),
            // Any other line, such as `no ip address`, only states that nothing is set.
            _ => None,
        }
    }
}
