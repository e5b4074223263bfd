//! The lines that turn one IOS access list into another, as `ios_acls` writes them.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use crate::value::{Error, Result};

/// The distance at which a device numbers entries itself.
const STEP: i64 = 10;

/// A rule or a remark. A remark has the number of the rule that it is about.
#[derive(Clone)]
pub struct Entry {
    pub number: Option<i64>,
    /// Without its number.
    pub text: String,
    /// The same for all the ways to write it.
    pub meaning: String,
}

/// Writes an entry with that number.
pub type Numbering<'a> = &'a dyn Fn(&Entry, Option<i64>) -> String;

impl Entry {
    pub fn is_remark(&self) -> bool {
        self.text.starts_with("remark ")
    }

    fn fits(&self, other: &Self) -> bool {
        self.meaning == other.meaning && self.number.zip(other.number).is_none_or(|(ours, theirs)| ours == theirs)
    }
}

/// Adds what the list lacks, and never changes a rule.
pub fn merge(have: &[Entry], want: &[Entry], line: Numbering) -> Result<Vec<String>> {
    let taken: HashSet<_> = have.iter().filter(|it| !it.is_remark()).filter_map(|it| it.number).collect();
    let alike = have.iter().into_group_map_by(|it| &it.meaning);
    let is_there = |new: &&Entry| alike.get(&new.meaning).is_some_and(|old| old.iter().any(|it| it.fits(new)));
    let add = |new: &Entry| match new.number.filter(|number| !new.is_remark() && taken.contains(number)) {
        Some(number) => {
            Err(Error::new(format!("`merged` cannot change the entry that has the sequence number {number}"))
                .hint("use `replaced` or `overridden`"))
        }
        None => Ok(line(new, new.number)),
    };
    want.iter().filter(|it| !is_there(it)).map(add).collect()
}

/// A device takes neither a number nor a rule twice, so all that goes is removed before anything is added.
pub fn replace(have: &[Entry], want: &[Entry], line: Numbering) -> Vec<String> {
    let places = places(want);
    let in_order = want.iter().zip(&places).sorted_by_key(|(_, place)| **place).map(|(entry, _)| entry).collect_vec();
    let are_equal = |remarks: bool| {
        let old = have.iter().filter(|it| it.is_remark() == remarks);
        let pairs = old.zip_longest(in_order.iter().filter(|it| it.is_remark() == remarks));
        pairs.into_iter().all(|pair| pair.both().is_some_and(|(old, new)| old.fits(new)))
    };
    if are_equal(false) && are_equal(true) {
        return Vec::new();
    }

    let (old, new) = (by_number(have), by_number(want));
    let agree = |number, is_remark| old.get(&(number, is_remark)) == new.get(&(number, is_remark));
    // Removing a rule takes its remarks along.
    let stays = |entry: &&Entry| entry.number.is_some_and(|it| agree(it, false) && agree(it, entry.is_remark()));
    let asked: HashMap<_, _> = want.iter().enumerate().filter_map(|(at, it)| Some((it.number?, at))).collect();
    let position = |entry: &&Entry| entry.number.and_then(|it| asked.get(&it).copied()).unwrap_or(usize::MAX);
    let mut lines = Vec::new();
    for entry in have.iter().sorted_by_key(position) {
        let loses_remarks = |number: &i64| !agree(*number, true) || (entry.is_remark() && !stays(&entry));
        lines.extend(entry.number.filter(loses_remarks).map(|number| format!("no {number} remark")));
        let has_own_removal = !entry.is_remark() || entry.number.is_none();
        if has_own_removal && !stays(&entry) {
            lines.push(format!("no {}", line(entry, entry.number)));
        }
    }
    lines.dedup();

    let rules = have.iter().filter(|it| stays(it) && !it.is_remark());
    let mut highest = rules.filter_map(|it| it.number).max().unwrap_or_default();
    for (entry, place) in want.iter().zip(places).filter(|(entry, _)| !stays(entry)) {
        // Without a number it would land after the entries that stayed.
        let lands_elsewhere = highest.saturating_add(STEP) != place;
        lines.push(line(entry, entry.number.or(lands_elsewhere.then_some(place))));
        highest = if entry.is_remark() { highest } else { highest.max(place) };
    }
    lines
}

/// The number that each entry would get in an empty list.
pub fn places(entries: &[Entry]) -> Vec<i64> {
    let mut highest = 0_i64;
    let place = |entry: &Entry| {
        let place = entry.number.unwrap_or(highest.saturating_add(STEP));
        highest = if entry.is_remark() { highest } else { highest.max(place) };
        place
    };
    entries.iter().map(place).collect()
}

/// By number, and by whether they are remarks: the meanings.
fn by_number(entries: &[Entry]) -> HashMap<(i64, bool), Vec<&str>> {
    entries.iter().filter_map(|it| Some(((it.number?, it.is_remark()), it.meaning.as_str()))).into_group_map()
}
