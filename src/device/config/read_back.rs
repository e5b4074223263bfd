//! What a configuration proves about statements that it does not show.

use super::grammar::ParsedLine;
use super::likeness::common_word_count;
use super::shown::ShownLines;
use super::statement::{Statement, blocks};
use super::tree::{ConfigNode, DeviceConfig};
use crate::value::{Error, Result};

impl DeviceConfig {
    /// Whether the statements may all be in effect already, because each is a default or removes nothing that is shown.
    pub fn may_hide(&self, statements: &[Statement]) -> bool {
        self.all_leaves(statements, &|section, line| {
            let is_contradicted = section.lines.iter().any(|node| node.is_removed_by(line, section.mode));
            is_hidden_when_in_effect(section, line) && !is_contradicted
        })
    }

    /// Whether the configuration shows each of the statements in so many words.
    pub fn shows(&self, statements: &[Statement]) -> bool {
        self.all_leaves(statements, &|section, line| section.get(line).is_some())
    }

    /// Whether the configuration shows none of the statements.
    pub fn lacks(&self, statements: &[Statement]) -> bool {
        self.all_leaves(statements, &|section, line| section.get(line).is_none())
    }

    /// Whether the statements can do nothing but change this configuration. A line that it does not show may also be
    /// kept elsewhere, unless it is a default or a removal.
    pub fn would_reflect(&self, statements: &[Statement]) -> bool {
        self.all_leaves(statements, &is_hidden_when_in_effect)
    }

    /// Whether a statement is known to do something that no configuration shows.
    pub fn acts_outside(&self, statements: &[Statement]) -> bool {
        !self.all_leaves(statements, &|section, line| !line.is_action && !section.grammar.is_unshown(line))
    }

    fn all_leaves(&self, statements: &[Statement], holds: &dyn Fn(&ShownLines, &ParsedLine) -> bool) -> bool {
        fn all(
            section: &ShownLines,
            statements: &[Statement],
            holds: &dyn Fn(&ShownLines, &ParsedLine) -> bool,
        ) -> bool {
            let mut blocks =
                blocks(statements).filter(|block| !section.grammar.exit_commands.is_match(&block[0].command.line));
            blocks.all(|block| {
                section.read(&block[0].command.line).iter().all(|line| match block {
                    [_] => holds(section, line),
                    _ => all(&section.under(line), &block[1..], holds),
                })
            })
        }
        all(&ShownLines::top(self), statements, holds)
    }

    /// Fails if `statements` have removed a line, and `now` lacks the line that they were to put in its place.
    pub(in crate::device) fn require_replacements(&self, statements: &[Statement], now: &Self) -> Result<()> {
        let configs = [self.comparable(), self.after(statements).comparable(), now.comparable()];
        let [before, expected, now] = configs.each_ref().map(ShownLines::top);
        let Some(node) = first_missing_replacement(&before, &expected, &now) else { return Ok(()) };
        let line = self.platform.grammar.hide_secrets(&node.raw_text);
        Err(Error::new(format!(
            "the device accepts `{line}` but does not show it, and the line that it replaces is gone"
        )))
    }
}

fn is_hidden_when_in_effect(section: &ShownLines, line: &ParsedLine) -> bool {
    (line.negated || section.mode.is_default(&line.words())) && !line.is_action && !section.grammar.is_unshown(line)
}

fn first_missing_replacement<'a>(
    before: &ShownLines,
    expected: &ShownLines<'a>,
    now: &ShownLines,
) -> Option<&'a ConfigNode> {
    expected.lines.iter().filter(|node| !node.parsed.negated).find_map(|node| {
        if before.get(&node.parsed).is_some() {
            let (before, now) = (before.under(&node.parsed), now.under(&node.parsed));
            return first_missing_replacement(&before, &expected.under(&node.parsed), &now);
        }
        let is_alike = |other: &&ConfigNode| {
            !other.parsed.negated && (now.mode.numbered || common_word_count(&other.parsed.text, &node.parsed.text) > 1)
        };
        let count = |section: &ShownLines| section.lines.iter().filter(is_alike).count();
        let is_missing = now.get(&node.parsed).is_none()
            && before.lines.iter().filter(is_alike).any(|old| now.get(&old.parsed).is_none())
            && count(now) < count(expected)
            && now.grammar.is_refuted(node, now.lines);
        is_missing.then_some(node)
    })
}
