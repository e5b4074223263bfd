//! Computes the statements that undo a change.

use std::collections::HashSet;
use std::hash::{Hash, Hasher};

use super::mode::ConfigLineKind;
use super::statement::Statement;
use super::tree::{ConfigNode, DeviceConfig};

impl DeviceConfig {
    /// The statements that restore this configuration after `statements`. Returns `None` if the platform's table cannot
    /// predict what `statements` do.
    pub fn undo_statements(&self, statements: &[Statement]) -> Option<Vec<Statement>> {
        let grammar = &self.platform.grammar;
        let mut modes = vec![grammar.top_mode()];
        let (after, effects) = self.simulate_entering(statements);
        for (statement, has_effect) in statements.iter().zip(effects) {
            modes.truncate(statement.depth + 1);
            let parsed = grammar.parse_expanded(modes.last()?, &statement.command.line).swap_remove(0);
            // A line that the table does not know may replace another line, or may be in effect already.
            if parsed.is_action || (has_effect && parsed.kind == ConfigLineKind::Unknown) {
                return None;
            }
            modes.push(grammar.child_mode(&parsed));
        }
        Some(self.restore_from(&self.with_predicted_acls(statements, self.with_lines(after.finish()))))
    }

    /// The statements that turn `now` back into this configuration.
    pub fn restore_from(&self, now: &Self) -> Vec<Statement> {
        let (then, now) = (self.with_acl_sections(), now.with_acl_sections());
        let differing = then.differing_sections(&now);
        let lost = then.lines.iter().filter(|node| differing.contains(&node.parsed.line())).cloned().collect();
        now.converge(&Self::from_lines(self.platform, lost), &|line| differing.contains(line))
    }

    /// The top-level lines that only one of the two configurations has, or whose children differ.
    pub(super) fn differing_sections(&self, other: &Self) -> HashSet<String> {
        let [ours, theirs] = [self, other].map(|config| config.lines.iter().map(Subtree).collect::<HashSet<_>>());
        ours.symmetric_difference(&theirs).map(|subtree| subtree.0.parsed.line()).collect()
    }
}

/// Compares and hashes a line together with everything under it.
struct Subtree<'a>(&'a ConfigNode);

impl PartialEq for Subtree<'_> {
    fn eq(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.0, other.0);
        ours.is_same_line(theirs) && ours.children.iter().map(Subtree).eq(theirs.children.iter().map(Subtree))
    }
}

impl Eq for Subtree<'_> {}

impl Hash for Subtree<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.parsed.text.hash(state);
        self.0.children.iter().for_each(|node| Subtree(node).hash(state));
    }
}
