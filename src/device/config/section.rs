//! Whether a line holds in a section, and what entering it does there.

use itertools::Itertools;

use super::credentials::{merged_account, stored_starts};
use super::draft::{Draft, Place, Search};
use super::grammar::{Grammar, Meaning};
use super::implied::Unshown;
use super::mode::{Mode, Role};
use super::outline::Statement;
use super::tree::{Node, blocks, extends, starts};
use super::vlans::ListEdit;
use crate::device::regexp::Regexp;

/// The lines of one section, being edited as the device would edit them.
pub(super) struct Section<'a, 'n> {
    pub grammar: &'static Grammar,
    pub mode: &'static Mode,
    pub lines: &'a mut Draft<'n>,
    pub is_new: bool,
    /// The line that opens it.
    pub title: &'a str,
    pub system: &'a [String],
}

impl Section<'_, '_> {
    pub fn enter_all(&mut self, mut statements: &[Statement], mut effects: &mut [bool]) {
        while let Some(block) = blocks(statements).next() {
            let targets = self.targets(&block[0].command.line);
            let list = self.vlan_list(&targets[0], &statements[1..]);
            let count = list.as_ref().map_or(block.len(), |(_, more)| 1 + more);
            let (own, later) = effects.split_at_mut(count);
            (statements, effects) = (&statements[count..], later);
            if let Some((list, _)) = list {
                if !self.holds(&list, &None) {
                    own.fill(true);
                    self.enter(&list, &None, false);
                }
                continue;
            }
            if self.grammar.leaves.is_match(&block[0].command.line) {
                continue;
            }
            let banner = block[0].banner.as_ref().map(|banner| banner.text.clone());
            for meaning in targets {
                let meaning = self.merged(&meaning).unwrap_or(meaning);
                if !self.holds(&meaning, &banner) {
                    own[0] = true;
                    self.enter(&meaning, &banner, block.len() > 1);
                }
                if block.len() == 1 {
                    continue;
                }
                let (mode, place) = (self.grammar.inside(&meaning), self.lines.places_of(&meaning).into_iter().min());
                match place.and_then(|place| self.lines.open(place, mode.numbered)) {
                    Some((lines, is_new)) => {
                        let (grammar, title, system) = (self.grammar, meaning.text.as_str(), self.system);
                        Section { grammar, mode, lines, is_new, title, system }.enter_all(&block[1..], &mut own[1..]);
                    }
                    None => own[1..].fill(true),
                }
            }
        }
    }

    fn targets(&self, line: &str) -> Vec<Meaning> {
        let meanings = self.grammar.read_all(self.mode, line);
        let parts = self.grammar.parts_of(&meanings[0]).filter(|_| self.lines.places_of(&meanings[0]).is_empty());
        parts.map_or(meanings, |parts| parts.iter().map(|part| self.grammar.read(self.mode, part)).collect())
    }

    /// The line that the device makes of this one and the one of that name that it has.
    fn merged(&self, new: &Meaning) -> Option<Meaning> {
        self.grammar.merges.as_ref().filter(|merges| !new.negated && merges.is_match(&new.text))?;
        let old = self.lines.first(new.key(), |node| !node.meaning.negated && node.meaning.key() == new.key());
        let text = merged_account(old.map_or(&new.text, |(_, old)| &old.meaning.text), &new.text)?;
        Some(Meaning { text, ..new.clone() })
    }

    /// The whole list that a line leaves if it edits one, and how many of the `following` lines go on with that list.
    fn vlan_list(&self, first: &Meaning, following: &[Statement]) -> Option<(Meaning, usize)> {
        let settings = &self.grammar.vlan_lists;
        let edit = ListEdit::read(settings, &first.text).filter(|_| !first.negated)?;
        let is_list = |node: &Node| !node.meaning.negated && ListEdit::read(settings, &node.meaning.text).is_some();
        let present = edit.is_relative().then(|| self.lines.first(edit.setting, is_list)).flatten();
        let present = present.and_then(|(_, node)| ListEdit::read(settings, &node.meaning.text));
        let mut list = self.grammar.read(self.mode, &edit.line_after(present.as_ref()));
        let mut count = 0;
        for next in following.iter().take_while(|_| !edit.is_relative()) {
            let Some(longer) =
                self.grammar.continued(self.mode, &list, &self.grammar.read(self.mode, &next.command.line))
            else {
                break;
            };
            (list, count) = (longer, count + 1);
        }
        Some((list, count))
    }

    /// Among these are all the lines that say it.
    fn saying<'s>(&'s self, meaning: &'s Meaning) -> impl Iterator<Item = (Place, &'s Node)> {
        let stored = stored_starts(&meaning.text).flat_map(move |start| self.lines.named(start.into(), true));
        self.lines.named(meaning.text.as_str().into(), false).chain(stored)
    }

    /// Among these are all the lines that it replaces or removes.
    fn rivals<'s>(&'s self, meaning: &'s Meaning) -> impl Iterator<Item = (Place, &'s Node)> {
        self.lines.named(meaning.key().into(), true).chain(self.saying(meaning))
    }

    fn holds(&self, meaning: &Meaning, banner: &Option<String>) -> bool {
        let is_it = |node: &Node| node.meaning.negated == meaning.negated && node.says(meaning, self.mode);
        if self.saying(meaning).any(|(_, node)| is_it(node) && node.banner == *banner) {
            return true;
        }
        if self.is_new || meaning.is_action || self.is_doubtful(meaning) {
            return false;
        }
        if self.unshown(meaning).is_some() {
            return self.is_in_force(meaning);
        }
        if !meaning.negated {
            return self.mode.is_default(&meaning.words())
                && self.rivals(meaning).all(|(_, it)| it.meaning.key() != meaning.key());
        }
        let is_touched =
            |node: &Node| node.is_removed_by(meaning, self.mode) || extends(&meaning.text, &node.meaning.text);
        let shorter = starts(&meaning.text).flat_map(|start| self.lines.named(start.into(), false));
        self.is_shown_when_set(meaning)
            && !self.rivals(meaning).chain(shorter).any(|(_, node)| !node.meaning.negated && is_touched(node))
    }

    fn is_shown_when_set(&self, meaning: &Meaning) -> bool {
        match meaning.role {
            Role::OnByDefault => false,
            Role::Unknown => self.mode.names_a_family(&meaning.words()),
            _ => true,
        }
    }

    fn is_doubtful(&self, meaning: &Meaning) -> bool {
        let line = meaning.line();
        let shows = |pattern: &'static Regexp| self.lines.search(Search { pattern, as_shown: true }).is_some();
        self.grammar
            .doubts
            .iter()
            .filter(|doubt| doubt.line.is_match(&line))
            .any(|doubt| doubt.if_shown.as_ref().is_none_or(shows) && !doubt.unless_shown.as_ref().is_some_and(shows))
    }

    fn enter(&mut self, meaning: &Meaning, banner: &Option<String>, has_children: bool) {
        let (grammar, mode, line) = (self.grammar, self.mode, meaning.line());
        if grammar.reset.as_ref() == Some(&meaning.text) {
            self.reset();
        }
        for port in meaning.defaulted().into_iter().flat_map(|ports| grammar.read_all(mode, ports)) {
            for place in self.lines.places_of(&port) {
                self.lines.empty(place, grammar.inside(&port).numbered, true);
            }
        }
        if meaning.is_action {
            return;
        }
        for (_, pattern) in grammar.wipes.iter().filter(|(by, _)| by.is_match(&line)) {
            while let Some(place) = self.lines.search(Search { pattern, as_shown: false }) {
                self.lines.remove(place);
            }
        }
        let stands_alone = self.grammar.stands_alone(meaning);
        let is_replaced = |node: &Node| match meaning.negated {
            true if !stands_alone => node.is_removed_by(meaning, mode),
            _ => node.meaning.key() == meaning.key(),
        };
        let replaced = self.rivals(meaning).filter(|(_, node)| is_replaced(node)).map(|(place, _)| place).collect_vec();
        replaced.iter().for_each(|place| self.lines.remove(*place));
        let unshown = self.unshown(meaning);
        let is_stored = match meaning.negated {
            _ if unshown.is_some() => unshown != Some(Unshown::ThisForm),
            true => meaning.role == Role::OnByDefault || (replaced.is_empty() && !self.is_shown_when_set(meaning)),
            false => has_children || !mode.is_default(&meaning.words()),
        };
        if is_stored {
            let node = Node { shown: line, meaning: meaning.clone(), banner: banner.clone(), children: Vec::new() };
            self.lines.insert(node, replaced.into_iter().min());
        }
    }

    /// Leaves only the lines that cannot be removed, with nothing under them.
    fn reset(&mut self) {
        let grammar = self.grammar;
        let kept = |node: &Node| {
            let is_permanent = grammar.permanent.as_ref().is_some_and(|it| it.is_match(&node.meaning.text));
            is_permanent.then(|| grammar.inside(&node.meaning))
        };
        for (place, kept) in self.lines.all().map(|(place, node)| (place, kept(node))).collect_vec() {
            match kept {
                Some(mode) => self.lines.empty(place, mode.numbered, false),
                None => self.lines.remove(place),
            }
        }
    }
}
