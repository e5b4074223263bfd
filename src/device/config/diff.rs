//! Decides which of the wanted statements have to be sent.

use super::mode::{ConfigLineKind, ConfigMode};
use super::statement::{Statement, blocks};
use super::tree::{DeviceConfig, flatten};
use crate::device::Platform;

/// How wanted lines are compared with the configuration. This is the `match` option of Ansible's config modules.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum MatchMode {
    /// A line may be anywhere in its section.
    #[default]
    Line,
    /// A line must be at the same position.
    Strict,
    /// Unless the section consists of exactly these lines, all lines are sent.
    Exact,
    /// Nothing is compared, and all lines are sent.
    None,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct DiffOptions {
    pub matching: MatchMode,
    /// If any line of a top-level section must be sent, the whole section is sent.
    pub whole_blocks: bool,
    /// The number of leading statements that are parents. Positions are counted within the innermost parent.
    pub parents: usize,
}

impl DeviceConfig {
    /// Returns the statements that are not in effect yet, each after the parents that lead to it.
    pub fn missing_statements(&self, wanted: &[Statement], options: DiffOptions) -> Vec<Statement> {
        let mut needed = match options.matching {
            MatchMode::Line => self.effects(wanted),
            MatchMode::Strict | MatchMode::Exact => self.find_misplaced(wanted, options),
            MatchMode::None => vec![true; wanted.len()],
        };
        if options.whole_blocks {
            let mut rest = &mut needed[..];
            for block in blocks(wanted) {
                let (own, later) = rest.split_at_mut(block.len());
                own.fill(own.contains(&true));
                rest = later;
            }
        }
        self.select_with_parents(wanted, &needed)
    }

    /// Returns the statements that are marked in `needed`, with their parents and the `exit`s between them.
    fn select_with_parents(&self, statements: &[Statement], needed: &[bool]) -> Vec<Statement> {
        let mut sent = Vec::new();
        select(self.platform, statements, needed, &mut sent);
        with_exits(self.platform, sent)
    }

    /// Marks the statements that are not at the same position in the configuration, for strict and exact matching.
    fn find_misplaced(&self, wanted: &[Statement], options: DiffOptions) -> Vec<bool> {
        let grammar = &self.platform.grammar;
        let (mut lines, mut modes) = (&self.lines, vec![grammar.top_mode()]);
        for parent in wanted.iter().take(options.parents) {
            let parsed = grammar.parse_expanded(modes[parent.depth], &parent.command.line).swap_remove(0);
            let Some(node) = lines.iter().find(|node| node.parsed == parsed) else { return vec![true; wanted.len()] };
            lines = &node.children;
            modes.push(grammar.child_mode(&parsed));
        }
        let mut shown = flatten(lines).into_iter();
        let mut needed = vec![false; wanted.len()];
        for (statement, needed) in wanted.iter().zip(&mut needed).skip(options.parents) {
            if grammar.exit_commands.is_match(&statement.command.line) {
                continue;
            }
            modes.truncate(statement.depth + 1);
            let mode = modes[modes.len() - 1];
            let parsed = grammar.parse_line(mode, &statement.command.line);
            *needed = !shown.next().is_some_and(|(depth, node)| {
                depth + options.parents == statement.depth
                    && node.parsed.negated == parsed.negated
                    && (node.raw_text == statement.command.line || node.is_equivalent_to(&parsed, mode))
                    && node.has_text(statement.banner.as_ref())
            });
            modes.push(grammar.child_mode(&parsed));
        }
        if options.matching == MatchMode::Exact && (needed.contains(&true) || shown.next().is_some()) {
            needed.fill(true);
        }
        needed
    }
}

/// Adds the needed statements and their parents to `sent`. A section's own `exit` is sent whenever the section is
/// entered.
fn select(platform: &Platform, wanted: &[Statement], mut needed: &[bool], sent: &mut Vec<Statement>) {
    for block in blocks(wanted) {
        let (own, later) = needed.split_at(block.len());
        needed = later;
        if own.contains(&true) || platform.grammar.exit_commands.is_match(&block[0].command.line) {
            sent.push(block[0].clone());
            select(platform, &block[1..], &own[1..], sent);
        }
    }
}

/// Inserts `exit` where it is needed. A device leaves a section by itself for a line that is not valid there, so `exit`
/// is needed only before a line that the open section could also accept.
pub(super) fn with_exits(platform: &'static Platform, statements: Vec<Statement>) -> Vec<Statement> {
    let grammar = &platform.grammar;
    let mut sent = Vec::with_capacity(statements.len());
    // One item for the last statement and for each of its parents: the mode that the line opens, and whether the device
    // is known to have entered that mode.
    let mut open: Vec<(&ConfigMode, bool)> = Vec::new();
    for statement in statements {
        let (depth, line) = (statement.depth.min(open.len()), &statement.command.line);
        let is_exit = grammar.exit_commands.is_match(line);
        let would_accept = |(mode, entered): &(&'static ConfigMode, bool)| {
            *entered && (is_exit || mode.knows_command(&grammar.parse_line(mode, line).words()))
        };
        if open[depth..].iter().any(would_accept) {
            let entered = (depth..open.len()).rev().filter(|at| open[*at].1);
            sent.extend(entered.map(|at| Statement::new(at + 1, "exit")));
        }
        open.truncate(depth);
        if is_exit {
            open.pop();
        } else {
            let mode = open.last_mut().map_or(grammar.top_mode(), |(mode, entered)| {
                *entered = true;
                mode
            });
            let parsed = grammar.parse_expanded(mode, line).swap_remove(0);
            open.push((
                grammar.child_mode(&parsed),
                !parsed.negated && matches!(parsed.kind, ConfigLineKind::Section(_)),
            ));
        }
        sent.push(statement);
    }
    sent
}
