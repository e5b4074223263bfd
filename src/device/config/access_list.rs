//! Edits access lists (ACLs), in which the order of the entries matters.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use similar::{Algorithm, DiffOp};

use super::grammar::Grammar;
use super::mode::ConfigMode;
use super::statement::Statement;
use super::tree::{ConfigNode, DeviceConfig};

/// The gap that a device leaves between sequence numbers when it numbers entries itself.
const SEQUENCE_STEP: u32 = 10;

/// One `permit`, `deny`, `remark` or `evaluate` line of an access list.
#[derive(Clone, Copy)]
pub(super) struct AclLine<'a> {
    pub number: Option<u32>,
    /// The entry as the device shows it, without its sequence number.
    text: &'a str,
}

impl<'a> AclLine<'a> {
    pub(super) fn of(node: &'a ConfigNode) -> Option<Self> {
        let whole = node.parsed.text.as_str();
        let (first, rest) = whole.split_once(' ').unwrap_or((whole, ""));
        let entry = first
            .parse()
            .map_or(Self { number: None, text: whole }, |number| Self { number: Some(number), text: rest });
        let is_entry =
            ["permit ", "deny ", "remark ", "evaluate "].iter().any(|keyword| entry.text.starts_with(keyword));
        (is_entry && !node.parsed.negated).then_some(entry)
    }

    fn is_remark(&self) -> bool {
        self.text.starts_with("remark ")
    }

    fn is_deny(&self) -> bool {
        self.text.starts_with("deny ")
    }
}

type NumberedEntry<'a> = (u32, AclLine<'a>);

/// The statements, from the top level down, that give the list `present` the entries of `wanted`. Lines that are not
/// entries, such as `statistics per-entry`, are left alone.
pub(super) fn edit_statements(grammar: &Grammar, present: &ConfigNode, wanted: &ConfigNode) -> Vec<Statement> {
    let [old, new] = [present, wanted].map(|list| list.children.iter().filter_map(AclLine::of).collect_vec());
    let edits = edit_commands(grammar.child_mode(&present.parsed), &old, &new);
    let opening = (!edits.is_empty()).then(|| Statement::new(0, &wanted.raw_text));
    opening.into_iter().chain(edits.into_iter().map(|line| Statement::new(1, line))).collect()
}

/// Returns the commands that turn the `present` list into the `wanted` one. Entries that stay are not touched.
pub(super) fn edit_commands(mode: &ConfigMode, present: &[AclLine], wanted: &[AclLine]) -> Vec<String> {
    let label = |number: u32| format!("{}{number}", mode.before_number);
    if present.is_empty() {
        let line = |entry: &AclLine| {
            entry.number.map_or(entry.text.into(), |number| format!("{} {}", label(number), entry.text))
        };
        return wanted.iter().map(line).collect();
    }
    let has_own_number = |entry: &&AclLine| !(mode.remarks_share_numbers && entry.is_remark());
    let numbered = present.iter().filter(has_own_number).map(|entry| Some((entry.number?, *entry)));
    let Some(mut old) = numbered.collect::<Option<Vec<_>>>() else { return rewrite_tail(present, wanted) };
    old.sort_by_key(|(number, _)| *number);
    let new = assign_numbers(&old, &wanted.iter().filter(has_own_number).copied().collect_vec());
    let (outgoing, incoming) = (difference(&old, &new), difference(&new, &old));

    let (mut stale, mut fresh) = (Vec::new(), Vec::new());
    if mode.remarks_share_numbers {
        // Removing an entry also removes its remarks.
        let freed: HashSet<_> = outgoing.iter().map(|(number, _)| *number).collect();
        let is_lost = |remark: &NumberedEntry| freed.contains(&remark.0);
        let had = numbered_remarks(present, present.iter().filter(has_own_number).filter_map(|entry| entry.number));
        let (lost, kept): (Vec<_>, Vec<_>) = had.into_iter().partition(is_lost);
        let needed = numbered_remarks(wanted, new.iter().map(|(number, _)| *number));
        stale = [lost, difference(&kept, &needed)].concat();
        fresh = difference(&needed, &kept);
    }
    let remove_remark = |(_, remark): &NumberedEntry| {
        remark.number.map_or(format!("no {}", remark.text), |at| format!("no {at} {}", remark.text))
    };
    let mut lines = stale.iter().map(remove_remark).collect_vec();
    lines.extend(in_safe_order(&outgoing, &incoming).into_iter().map(|step| match step {
        AclEdit::Remove(number) => format!("no {}", label(number)),
        AclEdit::Add((number, entry)) => format!("{} {}", label(number), entry.text),
    }));
    lines.extend(fresh.iter().map(|(number, remark)| format!("{} {}", label(*number), remark.text)));
    lines
}

/// Removes every entry from the first difference on, and appends the wanted ones. This is for a device that does not
/// show sequence numbers, where an entry cannot be inserted.
fn rewrite_tail(present: &[AclLine], wanted: &[AclLine]) -> Vec<String> {
    let same = present.iter().zip(wanted).take_while(|(a, b)| a.text == b.text).count();
    let removals = present[same..].iter().rev().map(|entry| format!("no {}", entry.text));
    removals.chain(wanted[same..].iter().map(|entry| entry.text.to_owned())).collect()
}

/// The entries of `entries` that are not in `others`.
fn difference<'a>(entries: &[NumberedEntry<'a>], others: &[NumberedEntry]) -> Vec<NumberedEntry<'a>> {
    let known: HashSet<_> = others.iter().map(|(number, entry)| (*number, entry.text)).collect();
    entries.iter().filter(|(number, entry)| !known.contains(&(*number, entry.text))).copied().collect()
}

/// Returns each remark with its own sequence number, or else with the number of the entry after it.
fn numbered_remarks<'a>(list: &[AclLine<'a>], mut numbers: impl Iterator<Item = u32>) -> Vec<NumberedEntry<'a>> {
    let (mut found, mut last) = (Vec::new(), 0);
    for group in list.split_inclusive(|entry| !entry.is_remark()) {
        last = numbers.next().unwrap_or(last + SEQUENCE_STEP);
        found.extend(
            group.iter().filter(|entry| entry.is_remark()).map(|remark| (remark.number.unwrap_or(last), *remark)),
        );
    }
    found
}

/// Gives each wanted entry a sequence number. If any wanted entry has one, the rest are numbered as a device would
/// number them. Otherwise as many entries as possible keep the number that they have in `old`.
fn assign_numbers<'a>(old: &[NumberedEntry], wanted: &[AclLine<'a>]) -> Vec<NumberedEntry<'a>> {
    let mut last = 0_u32;
    if wanted.iter().any(|entry| entry.number.is_some()) {
        let next = |entry: &AclLine<'a>| {
            let number = entry.number.unwrap_or(last.saturating_add(SEQUENCE_STEP));
            last = last.max(number);
            (number, *entry)
        };
        return wanted.iter().map(next).collect();
    }
    let texts =
        (old.iter().map(|(_, entry)| entry.text).collect_vec(), wanted.iter().map(|entry| entry.text).collect_vec());
    let mut kept = vec![None; wanted.len()];
    for run in similar::capture_diff_slices(Algorithm::Myers, &texts.0, &texts.1) {
        if let DiffOp::Equal { old_index, new_index, len } = run {
            (0..len).for_each(|at| kept[new_index + at] = Some(old[old_index + at].0));
        }
    }
    // Maps each number that is in use to the next free number.
    let mut free_after = HashMap::new();
    for (number, _) in old.iter().rev() {
        let next = number.saturating_add(1);
        free_after.insert(*number, free_after.get(&next).copied().unwrap_or(next));
    }
    let mut staying = (0_u32..).zip(kept).filter_map(|(at, number)| Some((at, number?))).peekable();
    let next = |(at, entry): (u32, &AclLine<'a>)| {
        // An existing entry must be renumbered if its number leaves no room for the entries before it.
        while staying
            .next_if(|(position, number)| *position < at || *number <= last.saturating_add(position - at))
            .is_some()
        {}
        last = match staying.peek().map_or((1, u32::MAX), |(position, number)| (position - at, *number)) {
            (0, own) => own,
            (before, bound) => {
                let even = last + SEQUENCE_STEP.min((bound - last) / (before + 1));
                free_after.get(&even).copied().filter(|free| *free <= bound - before).unwrap_or(even)
            }
        };
        (last, *entry)
    };
    (0..).zip(wanted).map(next).collect()
}

enum AclEdit<'a> {
    Remove(u32),
    Add(NumberedEntry<'a>),
}

/// Orders the edits so that those which permit more traffic come before those which permit less. Traffic that both
/// lists permit then passes throughout.
///
/// A device accepts neither the same number nor the same entry twice, so an entry that moves is missing between its
/// removal and the next command.
fn in_safe_order<'a>(outgoing: &[NumberedEntry<'a>], incoming: &[NumberedEntry<'a>]) -> Vec<AclEdit<'a>> {
    let mut leaving: HashMap<_, _> = outgoing.iter().map(|(number, entry)| (*number, entry.text)).collect();
    let old_numbers: HashMap<_, _> = outgoing.iter().map(|(number, entry)| (entry.text, *number)).collect();
    let incoming_by_text: HashMap<_, _> = incoming.iter().map(|numbered| (numbered.1.text, *numbered)).collect();
    let (mut steps, mut placed) = (Vec::new(), HashSet::new());
    for denying in [false, true] {
        for first in incoming.iter().filter(|(_, entry)| entry.is_deny() == denying) {
            // If another entry has this number, that entry moves first, and so on along the chain.
            let holder = |(number, _): &NumberedEntry| incoming_by_text.get(leaving.get(number)?).copied();
            let chain = std::iter::successors(Some(*first), holder)
                .take_while(|numbered| placed.insert(numbered.0))
                .collect_vec();
            for (number, entry) in chain.into_iter().rev() {
                let in_the_way = old_numbers.get(entry.text).copied().into_iter().chain([number]);
                steps.extend(in_the_way.filter(|taken| leaving.remove(taken).is_some()).map(AclEdit::Remove));
                steps.push(AclEdit::Add((number, entry)));
            }
        }
        let rest = outgoing.iter().filter(|(_, entry)| denying || entry.is_deny()).map(|(number, _)| *number);
        steps.extend(rest.filter(|number| leaving.remove(number).is_some()).map(AclEdit::Remove));
    }
    steps
}

impl Grammar {
    /// Rewrites an entry as the device shows it, with well-known TCP and UDP ports by name.
    pub(super) fn normalize_acl_entry(&self, mode: &ConfigMode, text: &str) -> String {
        let words = text.strip_prefix(&mode.before_number).unwrap_or(text).split(' ').collect_vec();
        let protocol =
            words.iter().take(2).position(|word| ["permit", "deny"].contains(word)).and_then(|at| words.get(at + 1));
        let names = protocol.and_then(|protocol| self.services.get(*protocol));
        let mut is_port = false;
        let normalize_word = |word: &&str| {
            let name = names.filter(|_| is_port).and_then(|names| names.get(&word.parse().ok()?));
            is_port = ["eq", "neq", "gt", "lt", "range"].contains(word) || (is_port && !word.contains(['.', ':']));
            is_port &= !["any", "host", "dscp", "precedence", "tos", "ttl", "sequence"].contains(word);
            name.map_or(*word, String::as_str).to_owned()
        };
        words.iter().map(normalize_word).join(" ")
    }
}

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
