//! Finds edits to the access lists that decide who may log in.

use itertools::Itertools;

use crate::device::config::{DeviceConfig, Statement};

impl DeviceConfig {
    /// The names of the management access lists (those that decide who may log in) that `statements` edit.
    pub fn edited_management_acls(&self, statements: &[Statement]) -> Vec<&str> {
        let grammar = &self.platform.grammar;
        let Some(management) = &grammar.management else { return Vec::new() };
        let is_edited = |name: &&str| {
            let lines =
                statements.iter().filter(|statement| statement.depth == 0 && statement.command.line.contains(name));
            lines
                .map(|statement| grammar.parse_line(grammar.top_mode(), &statement.command.line))
                .any(|meaning| meaning.words().iter().skip_while(|word| **word != "access-list").take(3).contains(name))
        };
        let lines =
            self.lines.iter().filter(|node| management.is_match(&node.parsed.text)).flat_map(|node| &node.children);
        let words = lines.flat_map(|node| node.parsed.words().into_iter().tuple_windows());
        let names = words.filter(|(word, _)| ["access-class", "access-group"].contains(word)).map(|(_, name)| name);
        names.unique().filter(is_edited).collect()
    }
}
