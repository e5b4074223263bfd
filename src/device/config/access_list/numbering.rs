//! Chooses sequence numbers for the entries of an access list.

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;
use similar::{Algorithm, DiffOp};

use super::steps::Entry;

/// The gap that a device leaves between sequence numbers when it numbers entries itself.
pub(super) const SEQUENCE_STEP: u32 = 10;

pub(super) fn in_order(mut entries: Vec<Entry>) -> Vec<Entry> {
    entries.sort_by_key(|entry| entry.number);
    entries
}

/// The first number and the step, if the numbers are evenly spaced.
pub(super) fn even_spacing(entries: &[Entry]) -> Option<(u32, u32)> {
    let steps = entries.iter().tuple_windows().map(|(one, next)| next.number - one.number);
    let step = steps.dedup().at_most_one().ok()?.unwrap_or(SEQUENCE_STEP);
    Some((entries.first()?.number, step))
}

/// For each entry of `new`, the number of the entry of `old` that it continues, if any.
fn kept_numbers(old: &[Entry], new: &[Entry]) -> Vec<Option<u32>> {
    let [old_keys, new_keys] = [old, new].map(|list| list.iter().map(|entry| &entry.rule.key).collect_vec());
    let mut kept = vec![None; new.len()];
    for run in similar::capture_diff_slices(Algorithm::Myers, &old_keys, &new_keys) {
        if let DiffOp::Equal { old_index, new_index, len } = run {
            (0..len).for_each(|at| kept[new_index + at] = Some(old[old_index + at].number));
        }
    }
    kept
}

/// Numbers `old` evenly, with room for all that `new` puts between two entries. Returns the step.
pub(super) fn spread_out(old: &mut [Entry], new: &[Entry]) -> u32 {
    let longest = kept_numbers(old, new).split(Option::is_some).map(<[_]>::len).max().unwrap_or_default();
    // An entry that moves needs a second number for its stand-in.
    let needed = u32::try_from(2 * longest + 1).unwrap_or(u32::MAX);
    let step = needed.div_ceil(SEQUENCE_STEP).saturating_mul(SEQUENCE_STEP);
    for (position, entry) in (1_u32..).zip(old) {
        entry.number = position.saturating_mul(step);
    }
    step
}

/// Numbers `new` so that as many entries as possible keep their number in `old`, and the rest get free ones. With
/// `is_standard`, a new entry goes before those that leave if there is room, since IOS refuses a host that an earlier
/// entry covers.
pub(super) fn fit_between(old: &[Entry], new: &[Entry], is_standard: bool) -> Vec<Entry> {
    let taken: BTreeSet<_> = old.iter().map(|entry| entry.number).collect();
    // Maps each number that is in use to the next free number.
    let mut free_after = HashMap::new();
    for number in taken.iter().rev() {
        let next = number.saturating_add(1);
        free_after.insert(*number, free_after.get(&next).copied().unwrap_or(next));
    }
    let count = u32::try_from(new.len()).unwrap_or(u32::MAX);
    let mut staying = (0_u32..).zip(kept_numbers(old, new)).filter_map(|(at, number)| Some((at, number?))).peekable();
    let mut last = 0_u32;
    let next = |(at, entry): (u32, &Entry)| {
        // An existing entry must be renumbered if its number leaves no room for the entries before it.
        while staying
            .next_if(|(position, number)| *position < at || *number <= last.saturating_add(position - at))
            .is_some()
        {}
        last = match staying.peek().map_or((count - at, u32::MAX), |(position, number)| (position - at, *number)) {
            (0, own) => own,
            (before, bound) => {
                let nearest = taken.range(last.saturating_add(1)..).next().copied();
                let bound = nearest.filter(|nearest| is_standard && nearest - last > before).unwrap_or(bound);
                let even = last + SEQUENCE_STEP.min((bound - last) / (before + 1));
                free_after.get(&even).copied().filter(|free| *free <= bound - before).unwrap_or(even)
            }
        };
        entry.at(last)
    };
    (0..).zip(new).map(next).collect()
}

/// IOS shows the hosts of a standard list in an order of its own. Returns `new` with the entries that stay in the order
/// of `old`, if that moves only hosts and no packet can tell the difference.
pub(super) fn in_shown_order(old: &[Entry], new: &[Entry]) -> Option<Vec<Entry>> {
    let positions: HashMap<_, _> = new.iter().enumerate().map(|(at, entry)| (&entry.rule.key, at)).collect();
    let mut order = old.iter().filter_map(|entry| positions.get(&entry.rule.key).copied()).unique().collect_vec();
    if order.is_sorted() {
        return None;
    }
    let staying: HashSet<_> = order.iter().copied().collect();
    for added in (0..new.len()).filter(|at| !staying.contains(at)) {
        order.insert(order.iter().rposition(|at| *at < added).map_or(0, |before| before + 1), added);
    }
    let may_swap = |[one, other]: [&usize; 2]| {
        let (first, second) = (&new[*one].rule, &new[*other].rule);
        one < other
            || ((first.is_from_one_host() || second.is_from_one_host())
                && (first.is_deny() == second.is_deny() || !first.may_overlap(second)))
    };
    order.iter().array_combinations().all(may_swap).then(|| order.iter().map(|at| new[*at].clone()).collect())
}
