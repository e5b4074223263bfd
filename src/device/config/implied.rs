//! Defaults that depend on a line's section, such as whether an NX-OS interface is shut down.

use serde::Deserialize;

use super::grammar::ParsedLine;
use super::section::SectionEditor;
use crate::device::regexp::Regexp;

/// A line that is in effect in a matching section which shows neither the line nor its opposite. The first rule that
/// matches applies.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ImpliedDefault {
    line: String,
    section: Regexp,
    /// The rule applies only if this other line is in effect in the section.
    if_holds: Option<String>,
    /// The rule applies only if the device has this system default.
    if_system: Option<String>,
}

/// Which form of a line is in effect while the device shows neither the line nor its opposite.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum DefaultForm {
    ThisForm,
    Opposite,
    Unknown,
}

impl SectionEditor<'_, '_> {
    /// Which form of the line is in effect by default. Returns `None` for a line whose default is the same everywhere.
    pub(super) fn default_form(&self, parsed: &ParsedLine) -> Option<DefaultForm> {
        let is_for_line = |rule: &&ImpliedDefault| rule.line.strip_prefix("no ").unwrap_or(&rule.line) == parsed.text;
        let mut rules = self.grammar.implied.iter().filter(is_for_line).peekable();
        rules.peek().filter(|_| self.mode.is_default(&parsed.words()))?;
        let applies = |rule: &&ImpliedDefault| {
            rule.section.is_match(self.opening_line)
                && rule.if_system.as_ref().is_none_or(|line| self.system_defaults.contains(line))
                && rule
                    .if_holds
                    .as_ref()
                    .is_none_or(|line| self.is_in_effect(&self.grammar.parse_line(self.mode, line)))
        };
        Some(match rules.find(applies) {
            Some(rule) if rule.line == parsed.line() => DefaultForm::ThisForm,
            Some(_) => DefaultForm::Opposite,
            None => DefaultForm::Unknown,
        })
    }

    pub(super) fn is_in_effect(&self, parsed: &ParsedLine) -> bool {
        match self.lines.find_first(&parsed.text, |node| node.parsed.text == parsed.text) {
            Some((_, shown)) => shown.parsed.negated == parsed.negated,
            None => self.default_form(parsed) == Some(DefaultForm::ThisForm),
        }
    }
}
