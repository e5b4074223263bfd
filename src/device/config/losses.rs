//! Finds lines that a push has lost though it did not own them.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use itertools::Itertools;

use super::goal::Goal;
use super::intent::Spellings;
use super::likeness::{common_word_count, may_be_one_setting};
use super::mode::ConfigLineKind;
use super::prerequisites::require_prerequisites;
use super::shown::ShownLines;
use super::statement::Statement;
use super::tree::{ConfigNode, DeviceConfig, flatten, to_node_statements};
use crate::value::{Error, Result};

impl Goal {
    /// Fails if `statements` are bound to remove a line that the goal does not own, or one that another needs.
    pub fn require_no_predicted_loss(&self, running: &DeviceConfig, statements: &[Statement]) -> Result<()> {
        let before = running.comparable();
        let wanted = self.wanted_on(&before, &Spellings::new());
        let after = before.after(statements);
        require_prerequisites(&before, &after, &self.owned)?;
        // For other commands the prediction is a guess, which is no reason to refuse them.
        let is_known = statements.iter().any(|it| running.platform.grammar.taken_along(&it.command.line).is_some());
        if is_known { require_no_loss(&before, &after, &wanted, &self.owned) } else { Ok(()) }
    }
}

pub(super) fn require_no_loss(
    start: &DeviceConfig,
    now: &DeviceConfig,
    wanted: &DeviceConfig,
    owned: &BTreeSet<String>,
) -> Result<()> {
    let mut gone = Vec::new();
    collect_gone(&start.lines, &ShownLines::top(now), &mut Vec::new(), &mut gone);
    gone.retain(|path| !owned.contains(&path[0].parsed.line()));
    if start.platform.grammar.has_independent_sections {
        // What has gone elsewhere is somebody else's change.
        let entered = ShownLines::top(wanted);
        gone.retain(|path| entered.get(&path[0].parsed).is_some());
    }
    let Some(path) = first_unexplained(gone, start, now, wanted) else { return Ok(()) };
    let lines = path.iter().rev().map(|node| start.platform.grammar.hide_secrets(&node.raw_text)).join("` under `");
    Err(Error::new(format!("the change also removes `{lines}`, which it does not own")))
}

/// The first of the lines that are `gone` which no wanted line has replaced. Each comes after its parents.
fn first_unexplained<'a>(
    gone: Vec<Vec<&'a ConfigNode>>,
    start: &DeviceConfig,
    now: &DeviceConfig,
    wanted: &DeviceConfig,
) -> Option<Vec<&'a ConfigNode>> {
    let expected = LazyCell::new(|| start.after(&to_node_statements(&start.platform.grammar, &wanted.lines)));
    gone.into_iter().find(|path| {
        let Some((line, parents)) = path.split_last() else { return false };
        let section = |config| ShownLines::at(config, parents);
        let (had, wanted, has) = (section(start), section(wanted), section(now));
        let is_replacement = |new: &ConfigNode| {
            let is_known_apart = line.parsed.kind != ConfigLineKind::Unknown && new.parsed.key() != line.parsed.key();
            let may_remove = new.parsed.negated && common_word_count(&new.parsed.text, &line.parsed.text) > 1;
            had.get(&new.parsed).is_none()
                && (may_remove || (!is_known_apart && may_be_one_setting(&line.parsed, &new.parsed)))
        };
        let has_moved = || {
            let top = parents
                .first()
                .map(|top| (ShownLines::top(start).under(&top.parsed), ShownLines::top(now).under(&top.parsed)));
            let count =
                |lines: &ShownLines| flatten(lines.lines).iter().filter(|(_, it)| it.raw_text == line.raw_text).count();
            top.is_some_and(|(before, after)| count(&before) == count(&after))
        };
        let is_renumbered = || has.mode.numbered && has.lines.iter().map(rule).contains(&rule(line));
        section(&expected).get(&line.parsed).is_some()
            && !wanted.lines.iter().chain(has.lines).any(is_replacement)
            && !has_moved()
            && !is_renumbered()
    })
}

fn rule(entry: &ConfigNode) -> &str {
    entry.without_number().unwrap_or(&entry.parsed.text)
}

fn collect_gone<'a>(
    lines: &'a [ConfigNode],
    now: &ShownLines,
    parents: &mut Vec<&'a ConfigNode>,
    gone: &mut Vec<Vec<&'a ConfigNode>>,
) {
    // A `no` line often only says that nothing is set, and goes when something is.
    for node in lines.iter().filter(|node| !node.parsed.negated) {
        parents.push(node);
        // A device may hide a section that has become empty.
        if now.get(&node.parsed).is_none() && node.children.is_empty() {
            gone.push(parents.clone());
        }
        if !node.children.is_empty() {
            collect_gone(&node.children, &now.under(&node.parsed), parents, gone);
        }
        parents.pop();
    }
}
