//! Defaults that depend on where a line is, as whether an NX-OS port is shut does.

use serde::Deserialize;

use super::grammar::Meaning;
use super::section::Section;
use crate::device::regexp::Regexp;

/// A line that holds in a section which shows neither it nor its opposite. The first that fits counts.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Implied {
    line: String,
    section: Regexp,
    /// Another line of that section.
    if_holds: Option<String>,
    /// One of the device's system defaults.
    if_system: Option<String>,
}

/// What is in force while neither form of a line is shown.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unshown {
    ThisForm,
    TheOpposite,
    NotKnown,
}

impl Section<'_, '_> {
    /// `None` for a line whose default is the same everywhere.
    pub(super) fn unshown(&self, meaning: &Meaning) -> Option<Unshown> {
        let about = |it: &&Implied| it.line.strip_prefix("no ").unwrap_or(&it.line) == meaning.text;
        let mut rules = self.grammar.implied.iter().filter(about).peekable();
        rules.peek().filter(|_| self.mode.is_default(&meaning.words()))?;
        let fits = |rule: &&Implied| {
            rule.section.is_match(self.title)
                && rule.if_system.as_ref().is_none_or(|line| self.system.contains(line))
                && rule.if_holds.as_ref().is_none_or(|line| self.is_in_force(&self.grammar.read(self.mode, line)))
        };
        Some(match rules.find(fits) {
            Some(rule) if rule.line == meaning.line() => Unshown::ThisForm,
            Some(_) => Unshown::TheOpposite,
            None => Unshown::NotKnown,
        })
    }

    pub(super) fn is_in_force(&self, meaning: &Meaning) -> bool {
        match self.lines.first(&meaning.text, |node| node.meaning.text == meaning.text) {
            Some((_, shown)) => shown.meaning.negated == meaning.negated,
            None => self.unshown(meaning) == Some(Unshown::ThisForm),
        }
    }
}
