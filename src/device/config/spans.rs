//! Ranges of terminal lines, such as `line vty 0 4`. Each line has its own settings, and the device regroups them.

use itertools::Itertools;

use super::grammar::{Grammar, capture_groups};
use super::statement::{Statement, blocks};
use super::tree::{ConfigNode, Subtree};

/// No device has more terminal lines. A larger range is treated as an ordinary line.
const MAX_SIZE: u32 = 2048;

impl Grammar {
    /// The words before the numbers, and the first and the last number.
    fn span<'a>(&self, line: &'a str) -> Option<(&'a str, u32, u32)> {
        let found = capture_groups(&self.spans, line)?;
        let (first, last) = (found.get(2)?, found.get(3).or(found.get(2))?);
        Some((found.get(1)?.as_str(), first.as_str().parse().ok()?, last.as_str().parse().ok()?))
    }

    pub(super) fn is_span(&self, line: &str) -> bool {
        self.spans.is_match(line)
    }

    /// The single lines of a range.
    pub(super) fn span_members(&self, line: &str) -> Option<Vec<String>> {
        let (name, first, last) = self.span(line)?;
        last.checked_sub(first).filter(|size| (1..MAX_SIZE).contains(size))?;
        Some((first..=last).map(|number| format!("{name} {number}")).collect())
    }

    fn is_next_member(&self, line: &str, next: &str) -> bool {
        let expected = self.span(line).and_then(|(name, _, last)| last.checked_add(1).map(|next| (name, next, next)));
        expected.is_some() && expected == self.span(next)
    }

    fn span_over(&self, first: &str, last: &str) -> String {
        match self.span(last) {
            Some((_, _, number)) if first != last => format!("{first} {number}"),
            _ => first.into(),
        }
    }

    /// Joins the statements for neighbouring lines that are to get the same commands.
    pub(super) fn join_span_statements(&self, statements: &[Statement]) -> Vec<Statement> {
        let line = |block: &[Statement]| block[0].command.line.clone();
        let mut blocks = blocks(statements).collect_vec();
        for run in blocks.chunk_by_mut(|a, b| self.is_span(&line(a)) && self.is_span(&line(b))) {
            run.sort_by_key(|block| self.span(&block[0].command.line));
        }
        let runs = blocks.chunk_by(|a, b| self.is_next_member(&line(a), &line(b)) && a[1..] == b[1..]);
        let join = |run: &[&[Statement]]| {
            let mut joined = run[0].to_vec();
            joined[0].command.line = self.span_over(&line(run[0]), &line(run[run.len() - 1]));
            joined
        };
        runs.flat_map(join).collect()
    }

    /// Joins neighbouring lines with equal settings, as far as the device had them in one range.
    pub(super) fn join_span_nodes<'a>(&self, lines: &'a [ConfigNode]) -> Vec<(String, &'a ConfigNode)> {
        let is_single = |node: &ConfigNode| node.raw_text == node.parsed.text;
        let belong_together = |a: &ConfigNode, b: &ConfigNode| {
            self.is_next_member(&a.parsed.text, &b.parsed.text)
                && (a.raw_text == b.raw_text || (is_single(a) && is_single(b)))
                && a.children.iter().map(Subtree).eq(b.children.iter().map(Subtree))
        };
        let join = |run: &'a [ConfigNode]| match run {
            [first, .., last] => (self.span_over(&first.parsed.text, &last.parsed.text), first),
            _ => (self.command_for(&run[0]), &run[0]),
        };
        lines.chunk_by(belong_together).map(join).collect()
    }

    /// The line to type for a node. The text of a terminal line is that of the whole range which it came in.
    pub(super) fn command_for(&self, node: &ConfigNode) -> String {
        if self.is_span(&node.parsed.text) { node.parsed.line() } else { node.raw_text.clone() }
    }
}
