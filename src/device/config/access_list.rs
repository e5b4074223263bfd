//! Access lists, in which the order of the entries is their meaning.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use similar::{Algorithm, DiffOp};

use super::grammar::Grammar;
use super::mode::Mode;
use super::outline::Statement;
use super::tree::{Config, Node};

/// The distance at which a device numbers entries itself.
const STEP: u32 = 10;

#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub number: Option<u32>,
    /// As the device shows it, without its number.
    text: &'a str,
}

impl<'a> Entry<'a> {
    pub fn of(node: &'a Node) -> Option<Self> {
        let whole = node.meaning.text.as_str();
        let (first, rest) = whole.split_once(' ').unwrap_or((whole, ""));
        let entry =
            first.parse().map_or(Self { number: None, text: whole }, |it| Self { number: Some(it), text: rest });
        let is_entry = ["permit ", "deny ", "remark ", "evaluate "].iter().any(|it| entry.text.starts_with(it));
        (is_entry && !node.meaning.negated).then_some(entry)
    }

    fn is_remark(&self) -> bool {
        self.text.starts_with("remark ")
    }

    fn denies(&self) -> bool {
        self.text.starts_with("deny ")
    }
}

type Numbered<'a> = (u32, Entry<'a>);

/// The lines that turn one list into the other. Entries that stay are not touched.
pub(super) fn edit(mode: &Mode, present: &[Entry], wanted: &[Entry]) -> Vec<String> {
    let label = |number: u32| format!("{}{number}", mode.before_number);
    if present.is_empty() {
        let line = |it: &Entry| it.number.map_or(it.text.into(), |number| format!("{} {}", label(number), it.text));
        return wanted.iter().map(line).collect();
    }
    let has_own_number = |entry: &&Entry| !(mode.remarks_share_numbers && entry.is_remark());
    let numbered = present.iter().filter(has_own_number).map(|entry| Some((entry.number?, *entry)));
    let Some(mut old) = numbered.collect::<Option<Vec<_>>>() else { return rewrite_tail(present, wanted) };
    old.sort_by_key(|(number, _)| *number);
    let new = number(&old, &wanted.iter().filter(has_own_number).copied().collect_vec());
    let (outgoing, incoming) = (lacking(&old, &new), lacking(&new, &old));

    let (mut stale, mut fresh) = (Vec::new(), Vec::new());
    if mode.remarks_share_numbers {
        // Removing an entry takes its remarks along.
        let freed: HashSet<_> = outgoing.iter().map(|(number, _)| *number).collect();
        let is_lost = |remark: &Numbered| freed.contains(&remark.0);
        let had = remarks(present, present.iter().filter(has_own_number).flat_map(|entry| entry.number));
        let (lost, kept): (Vec<_>, Vec<_>) = had.into_iter().partition(is_lost);
        let needed = remarks(wanted, new.iter().map(|(number, _)| *number));
        (stale, fresh) = ([lost, lacking(&kept, &needed)].concat(), lacking(&needed, &kept));
    }
    let unremark =
        |(_, it): &Numbered| it.number.map_or(format!("no {}", it.text), |at| format!("no {at} {}", it.text));
    let mut lines = stale.iter().map(unremark).collect_vec();
    lines.extend(in_safe_order(&outgoing, &incoming).into_iter().map(|step| match step {
        Step::Remove(number) => format!("no {}", label(number)),
        Step::Add((number, entry)) => format!("{} {}", label(number), entry.text),
    }));
    lines.extend(fresh.iter().map(|(number, remark)| format!("{} {}", label(*number), remark.text)));
    lines
}

/// For a device that does not show the numbers, and so can only be told to remove and to append.
fn rewrite_tail(present: &[Entry], wanted: &[Entry]) -> Vec<String> {
    let same = present.iter().zip(wanted).take_while(|(a, b)| a.text == b.text).count();
    let removals = present[same..].iter().rev().map(|entry| format!("no {}", entry.text));
    removals.chain(wanted[same..].iter().map(|entry| entry.text.to_owned())).collect()
}

/// Those of `these` that `others` lack.
fn lacking<'a>(these: &[Numbered<'a>], others: &[Numbered]) -> Vec<Numbered<'a>> {
    let known: HashSet<_> = others.iter().map(|(number, entry)| (*number, entry.text)).collect();
    these.iter().filter(|(number, entry)| !known.contains(&(*number, entry.text))).copied().collect()
}

/// Each remark, with its own number or else that of the entry after it.
fn remarks<'a>(list: &[Entry<'a>], mut numbers: impl Iterator<Item = u32>) -> Vec<Numbered<'a>> {
    let (mut found, mut last) = (Vec::new(), 0);
    for group in list.split_inclusive(|entry| !entry.is_remark()) {
        last = numbers.next().unwrap_or(last + STEP);
        found.extend(group.iter().filter(|it| it.is_remark()).map(|it| (it.number.unwrap_or(last), *it)));
    }
    found
}

/// If any entry has a number, all are numbered as a device would. Otherwise as many as possible keep theirs.
fn number<'a>(old: &[Numbered], wanted: &[Entry<'a>]) -> Vec<Numbered<'a>> {
    let mut last = 0_u32;
    if wanted.iter().any(|entry| entry.number.is_some()) {
        let next = |entry: &Entry<'a>| {
            let number = entry.number.unwrap_or(last.saturating_add(STEP));
            last = last.max(number);
            (number, *entry)
        };
        return wanted.iter().map(next).collect();
    }
    let texts = (old.iter().map(|(_, it)| it.text).collect_vec(), wanted.iter().map(|it| it.text).collect_vec());
    let mut kept = vec![None; wanted.len()];
    for run in similar::capture_diff_slices(Algorithm::Myers, &texts.0, &texts.1) {
        if let DiffOp::Equal { old_index, new_index, len } = run {
            (0..len).for_each(|at| kept[new_index + at] = Some(old[old_index + at].0));
        }
    }
    // For each number that is taken, the next that is not.
    let mut free_after = HashMap::new();
    for (number, _) in old.iter().rev() {
        let next = number.saturating_add(1);
        free_after.insert(*number, free_after.get(&next).copied().unwrap_or(next));
    }
    let mut staying = (0_u32..).zip(kept).filter_map(|(at, number)| Some((at, number?))).peekable();
    let next = |(at, entry): (u32, &Entry<'a>)| {
        // An entry that leaves no room for those before it has to move.
        while staying.next_if(|(place, number)| *place < at || *number <= last.saturating_add(place - at)).is_some() {}
        last = match staying.peek().map_or((1, u32::MAX), |(place, number)| (place - at, *number)) {
            (0, own) => own,
            (before, bound) => {
                let even = last + STEP.min((bound - last) / (before + 1));
                free_after.get(&even).copied().filter(|free| *free <= bound - before).unwrap_or(even)
            }
        };
        (last, *entry)
    };
    (0..).zip(wanted).map(next).collect()
}

enum Step<'a> {
    Remove(u32),
    Add(Numbered<'a>),
}

/// What opens the list comes before what closes it, so that traffic which both lists permit passes throughout.
/// A device takes neither a number nor an entry twice, so one that moves is missing for the length of one line.
fn in_safe_order<'a>(outgoing: &[Numbered<'a>], incoming: &[Numbered<'a>]) -> Vec<Step<'a>> {
    let mut leaving: HashMap<_, _> = outgoing.iter().map(|(number, entry)| (*number, entry.text)).collect();
    let old_place: HashMap<_, _> = outgoing.iter().map(|(number, entry)| (entry.text, *number)).collect();
    let new_place: HashMap<_, _> = incoming.iter().map(|it| (it.1.text, *it)).collect();
    let (mut steps, mut placed) = (Vec::new(), HashSet::new());
    for denying in [false, true] {
        for first in incoming.iter().filter(|(_, entry)| entry.denies() == denying) {
            // The entry that holds this number moves first, and so on.
            let holder = |(number, _): &Numbered| new_place.get(leaving.get(number)?).copied();
            let chain = std::iter::successors(Some(*first), holder).take_while(|it| placed.insert(it.0)).collect_vec();
            for (number, entry) in chain.into_iter().rev() {
                let in_the_way = old_place.get(entry.text).copied().into_iter().chain([number]);
                steps.extend(in_the_way.filter(|it| leaving.remove(it).is_some()).map(Step::Remove));
                steps.push(Step::Add((number, entry)));
            }
        }
        let rest = outgoing.iter().filter(|(_, entry)| denying || entry.denies()).map(|(number, _)| *number);
        steps.extend(rest.filter(|number| leaving.remove(number).is_some()).map(Step::Remove));
    }
    steps
}

impl Grammar {
    /// An entry as the device shows it: well-known ports by name.
    pub(super) fn spell_entry(&self, mode: &Mode, text: &str) -> String {
        let words = text.strip_prefix(&mode.before_number).unwrap_or(text).split(' ').collect_vec();
        let protocol =
            words.iter().take(2).position(|it| ["permit", "deny"].contains(it)).and_then(|at| words.get(at + 1));
        let names = protocol.and_then(|protocol| self.services.get(*protocol));
        let mut is_port = false;
        let spell = |word: &&str| {
            let name = names.filter(|_| is_port).and_then(|names| names.get(&word.parse().ok()?));
            is_port = ["eq", "neq", "gt", "lt", "range"].contains(word) || (is_port && !word.contains(['.', ':']));
            is_port &= !["any", "host", "dscp", "precedence", "tos", "ttl", "sequence"].contains(word);
            name.map_or(*word, String::as_str).to_owned()
        };
        words.iter().map(spell).join(" ")
    }
}

impl Config {
    /// Of the lists that decide who may log in, the names of those that these statements edit.
    pub fn management_lists_in(&self, statements: &[Statement]) -> Vec<&str> {
        let grammar = &self.platform.grammar;
        let Some(management) = &grammar.management else { return Vec::new() };
        let is_edited = |name: &&str| {
            let lines = statements.iter().filter(|it| it.depth == 0 && it.command.line.contains(name));
            lines
                .map(|it| grammar.read(grammar.top(), &it.command.line))
                .any(|meaning| meaning.words().iter().skip_while(|word| **word != "access-list").take(3).contains(name))
        };
        let lines = self.lines.iter().filter(|it| management.is_match(&it.meaning.text)).flat_map(|it| &it.children);
        let words = lines.flat_map(|node| node.meaning.words().into_iter().tuple_windows());
        let names = words.filter(|(word, _)| ["access-class", "access-group"].contains(word)).map(|(_, name)| name);
        names.unique().filter(is_edited).collect()
    }
}
