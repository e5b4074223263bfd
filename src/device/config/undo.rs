//! The statements that take a change back.

use std::collections::HashSet;
use std::hash::{Hash, Hasher};

use super::mode::Role;
use super::outline::Statement;
use super::tree::{Config, Node};

impl Config {
    /// What restores this configuration after `statements`. `None` if the platform's table cannot tell what they do.
    pub fn undo(&self, statements: &[Statement]) -> Option<Vec<Statement>> {
        let grammar = &self.platform.grammar;
        let mut modes = vec![grammar.top()];
        let (after, effects) = self.entered(statements);
        for (statement, has_effect) in statements.iter().zip(effects) {
            modes.truncate(statement.depth + 1);
            let meaning = grammar.read_all(modes.last()?, &statement.command.line).swap_remove(0);
            // An unknown line may replace another, or be in force already.
            if meaning.is_action || (has_effect && meaning.role == Role::Unknown) {
                return None;
            }
            modes.push(grammar.inside(&meaning));
        }
        Some(self.restoring(&self.with(after.finish())))
    }

    /// What turns `now` back into this configuration.
    pub fn restoring(&self, now: &Self) -> Vec<Statement> {
        let (then, now) = (self.in_sections(), now.in_sections());
        let differing = then.differing(&now);
        let lost = then.lines.iter().filter(|node| differing.contains(&node.meaning.line())).cloned().collect();
        now.converge(&Self::of(self.platform, lost), &|line| differing.contains(line))
    }

    /// The top-level lines that only one of the two has, or under which they differ.
    pub(super) fn differing(&self, other: &Self) -> HashSet<String> {
        let [ours, theirs] = [self, other].map(|it| it.lines.iter().map(Whole).collect::<HashSet<_>>());
        ours.symmetric_difference(&theirs).map(|whole| whole.0.meaning.line()).collect()
    }
}

/// A line with all that is under it.
struct Whole<'a>(&'a Node);

impl PartialEq for Whole<'_> {
    fn eq(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.0, other.0);
        ours.is_like(theirs) && ours.children.iter().map(Whole).eq(theirs.children.iter().map(Whole))
    }
}

impl Eq for Whole<'_> {}

impl Hash for Whole<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.meaning.text.hash(state);
        self.0.children.iter().for_each(|node| Whole(node).hash(state));
    }
}
