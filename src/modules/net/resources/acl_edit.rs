//! Computes the commands that turn one IOS access list into another, as Ansible's `ios_acls` writes them.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use crate::value::{Error, Result};

/// The step between the sequence numbers that a device assigns itself.
const SEQUENCE_STEP: i64 = 10;

/// A rule or a remark of an access list. A remark has the sequence number of the rule that it describes.
#[derive(Clone)]
pub(super) struct AclEntry {
    /// The sequence number, if the entry has one.
    pub number: Option<i64>,
    /// The entry's text without its sequence number.
    pub text: String,
    /// A form of `text` that is equal for all spellings of the same entry, without `unread`.
    pub canonical: String,
    /// The end of `text` that no option can express, such as `reflect NAME`.
    pub unread: String,
}

/// Formats an entry as a command with the given sequence number.
pub(super) type EntryFormatter<'a> = &'a dyn Fn(&AclEntry, Option<i64>) -> String;

impl AclEntry {
    pub(super) fn is_remark(&self) -> bool {
        self.text.starts_with("remark ")
    }

    /// Whether two entries are the same. Sequence numbers are compared only if both entries have one.
    fn is_same_as(&self, other: &Self) -> bool {
        self.has_text_of(other) && self.number.zip(other.number).is_none_or(|(ours, theirs)| ours == theirs)
    }

    pub(super) fn has_text_of(&self, other: &Self) -> bool {
        self.text_key() == other.text_key()
    }

    pub(super) fn text_key(&self) -> (&str, &str) {
        (&self.canonical, &self.unread)
    }
}

/// Gives back to the wanted entries what `gathered` had to leave out of them. Without that, a list that is written back
/// would turn `permit icmp any any nd-ns` into `permit icmp any any`.
pub(super) fn restore_unread(have: &[AclEntry], want: &mut [AclEntry]) {
    for canonical in have.iter().filter(|entry| !entry.unread.is_empty()).map(|entry| &entry.canonical).unique() {
        let mut old = have.iter().filter(|entry| entry.canonical == *canonical).collect_vec();
        let mut new = want.iter_mut().filter(|entry| entry.canonical == *canonical).collect_vec();
        // If some of the entries that look alike are dropped, the one that is just as the task says is among the rest.
        if new.len() < old.len() {
            old.sort_by_key(|entry| !entry.unread.is_empty());
        }
        new.sort_by_key(|entry| entry.number.is_none());
        for entry in new {
            let fits = |had: &&AclEntry| had.number.zip(entry.number).is_none_or(|(ours, theirs)| ours == theirs);
            if let Some(at) = old.iter().position(fits) {
                *entry = AclEntry { number: entry.number, ..old.remove(at).clone() };
            }
        }
    }
}

/// The entries that `state: merged` adds. It never changes a rule.
pub(super) fn merge<'a>(have: &[AclEntry], want: &'a [AclEntry]) -> Result<Vec<&'a AclEntry>> {
    let taken: HashSet<_> = have.iter().filter(|entry| !entry.is_remark()).filter_map(|entry| entry.number).collect();
    let by_canonical = have.iter().into_group_map_by(|entry| &entry.canonical);
    let exists = |new: &&AclEntry| {
        let is_it = |entry: &&AclEntry| entry.is_same_as(new) || (entry.number.is_some() && entry.number == new.number);
        by_canonical.get(&new.canonical).is_some_and(|old| old.iter().any(is_it))
    };
    let add = |new: &'a AclEntry| match new.number.filter(|number| !new.is_remark() && taken.contains(number)) {
        Some(number) => {
            Err(Error::new(format!("`merged` cannot change the entry that has the sequence number {number}"))
                .hint("use `replaced` or `overridden`"))
        }
        None => Ok(new),
    };
    want.iter().filter(|entry| !exists(entry)).map(add).collect()
}

/// The commands that make the list equal to `want`. A device accepts neither a sequence number nor a rule twice, so all
/// removals come before the first addition.
pub(super) fn replace(have: &[AclEntry], want: &[AclEntry], format_entry: EntryFormatter) -> Vec<String> {
    let sequences = effective_sequences(want);
    let in_order =
        want.iter().zip(&sequences).sorted_by_key(|(_, sequence)| **sequence).map(|(entry, _)| entry).collect_vec();
    let are_equal = |remarks: bool| {
        let old = have.iter().filter(|entry| entry.is_remark() == remarks);
        let pairs = old.zip_longest(in_order.iter().filter(|entry| entry.is_remark() == remarks));
        pairs.into_iter().all(|pair| pair.both().is_some_and(|(old, new)| old.is_same_as(new)))
    };
    if are_equal(false) && are_equal(true) {
        return Vec::new();
    }

    let (old, new) = (canonical_by_sequence(have), canonical_by_sequence(want));
    let agree = |number, is_remark| old.get(&(number, is_remark)) == new.get(&(number, is_remark));
    // Removing a rule also removes its remarks.
    let stays =
        |entry: &&AclEntry| entry.number.is_some_and(|number| agree(number, false) && agree(number, entry.is_remark()));
    let wanted_positions: HashMap<_, _> =
        want.iter().enumerate().filter_map(|(index, entry)| Some((entry.number?, index))).collect();
    let position = |entry: &&AclEntry| {
        entry.number.and_then(|number| wanted_positions.get(&number).copied()).unwrap_or(usize::MAX)
    };
    let mut lines = Vec::new();
    for entry in have.iter().sorted_by_key(position) {
        let loses_remarks = |number: &i64| !agree(*number, true) || (entry.is_remark() && !stays(&entry));
        lines.extend(entry.number.filter(loses_remarks).map(|number| format!("no {number} remark")));
        let has_own_removal = !entry.is_remark() || entry.number.is_none();
        if has_own_removal && !stays(&entry) {
            lines.push(format!("no {}", format_entry(entry, entry.number)));
        }
    }
    lines.dedup();

    let rules = have.iter().filter(|entry| stays(entry) && !entry.is_remark());
    let mut highest = rules.filter_map(|entry| entry.number).max().unwrap_or_default();
    for (entry, sequence) in want.iter().zip(sequences).filter(|(entry, _)| !stays(entry)) {
        // An entry without a number is appended after the highest one, so it needs a number if it belongs elsewhere.
        let lands_elsewhere = highest.saturating_add(SEQUENCE_STEP) != sequence;
        lines.push(format_entry(entry, entry.number.or(lands_elsewhere.then_some(sequence))));
        highest = if entry.is_remark() { highest } else { highest.max(sequence) };
    }
    lines
}

/// The sequence number that each entry would get if the entries were added to an empty list.
pub(super) fn effective_sequences(entries: &[AclEntry]) -> Vec<i64> {
    let mut highest = 0_i64;
    let assign = |entry: &AclEntry| {
        let sequence = entry.number.unwrap_or(highest.saturating_add(SEQUENCE_STEP));
        highest = if entry.is_remark() { highest } else { highest.max(sequence) };
        sequence
    };
    entries.iter().map(assign).collect()
}

/// The canonical texts of the numbered entries, keyed by sequence number and by whether they are remarks.
fn canonical_by_sequence(entries: &[AclEntry]) -> HashMap<(i64, bool), Vec<(&str, &str)>> {
    entries.iter().filter_map(|entry| Some(((entry.number?, entry.is_remark()), entry.text_key()))).into_group_map()
}
