//! Orders the additions and removals that turn one access list into another.
//!
//! New entries are added from the top down, and then old ones are removed from the bottom up. The first entry that
//! matches a packet is then always its first match in the old list or in the new one, however the two are interleaved.
//!
//! A device accepts neither a number nor an entry twice. An entry whose number or text is still taken is therefore
//! represented by a stand-in at a free number, until the old entries are gone.

use std::collections::HashSet;
use std::rc::Rc;

use itertools::Itertools;

use super::rule::Rule;
use super::{ListSyntax, numbering};

/// A line that has a sequence number of its own.
#[derive(Clone)]
pub(super) struct Entry {
    pub number: u32,
    /// False if the number only follows from the line's position.
    pub is_number_shown: bool,
    pub rule: Rc<Rule>,
}

impl Entry {
    pub(super) fn at(&self, number: u32) -> Self {
        Self { number, is_number_shown: true, rule: self.rule.clone() }
    }

    fn identity(&self) -> (u32, &str) {
        (self.number, &self.rule.key)
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

pub(super) enum Step {
    Add(Entry),
    Remove(Entry),
}

/// The steps from `old` to `new`, which are both in the order of their numbers.
pub(super) fn between(syntax: &ListSyntax, old: &[Entry], new: &[Entry]) -> Vec<Step> {
    let (interim, is_complete) = interim_list(syntax, old, new);
    if is_complete {
        return through(&[old, &interim, new]);
    }
    // The text that a stand-in needs is taken too. So the entries first get their new text and order under any free
    // numbers, and then their new numbers.
    let (first, last) = (without_unreachable(old), without_unreachable(new));
    let reordered = numbering::fit_between(&first, &last, syntax.is_standard());
    let (before, after) = (interim_list(syntax, &first, &reordered).0, interim_list(syntax, &reordered, &last).0);
    through(&[old, &first, &before, &reordered, &after, &last, new])
}

/// The steps that need no sequence numbers, if the entries that stay are in order and all new ones follow them.
pub(super) fn by_appending(old: &[Entry], new: &[Entry], is_standard: bool) -> Option<Vec<Step>> {
    let mut waiting = new.iter().peekable();
    let leaving =
        old.iter().filter(|had| waiting.next_if(|next| next.rule.key == had.rule.key).is_none()).collect_vec();
    let added = waiting.collect_vec();
    let taken: HashSet<_> = old.iter().map(|entry| &entry.rule.key).collect();
    let is_refused = |entry: &&Entry| {
        taken.contains(&entry.rule.key) || (is_standard && leaving.iter().any(|had| had.rule.may_overlap(&entry.rule)))
    };
    (!added.iter().any(is_refused)).then(|| {
        let removals = leaving.iter().rev().map(|entry| Step::Remove((*entry).clone()));
        added.iter().map(|entry| Step::Add((*entry).clone())).chain(removals).collect()
    })
}

/// The steps from each list to the next.
fn through(lists: &[&[Entry]]) -> Vec<Step> {
    let mut steps = Vec::new();
    // The lines keep the form in which the device has them, since that decides how they are removed.
    let mut current = lists[0].to_vec();
    for next in &lists[1..] {
        let added = missing_from(&current, next).map(|entry| entry.at(entry.number)).collect_vec();
        let staying: HashSet<_> = next.iter().map(Entry::identity).collect();
        let (kept, removed): (Vec<_>, Vec<_>) = current.into_iter().partition(|had| staying.contains(&had.identity()));
        steps.extend(added.iter().cloned().map(Step::Add).chain(removed.into_iter().rev().map(Step::Remove)));
        current = numbering::in_order([kept, added].concat());
    }
    steps
}

fn missing_from<'a>(list: &'a [Entry], entries: &'a [Entry]) -> impl Iterator<Item = &'a Entry> {
    let known: HashSet<_> = list.iter().map(Entry::identity).collect();
    entries.iter().filter(move |entry| !known.contains(&entry.identity()))
}

/// The list without the entries that an earlier twin hides from every packet.
fn without_unreachable(list: &[Entry]) -> Vec<Entry> {
    let mut seen = HashSet::new();
    list.iter().filter(|entry| entry.rule.is_remark() || seen.insert(entry.rule.key_without_log())).cloned().collect()
}

/// A list that treats packets as `new` does, and whose entries can all be added beside `old`. The flag is false if an
/// entry is missing from it for want of a stand-in.
fn interim_list(syntax: &ListSyntax, old: &[Entry], new: &[Entry]) -> (Vec<Entry>, bool) {
    let sparing = build_interim_list(syntax, old, new, true);
    // An empty list permits everything, and one without a permit denies everything.
    let has_permit = |list: &[Entry]| list.iter().any(|entry| entry.rule.may_permit());
    if has_permit(&sparing.0) || (!has_permit(new) && sparing.0.iter().any(|entry| entry.rule.is_deny())) {
        sparing
    } else {
        build_interim_list(syntax, old, new, false)
    }
}

/// With `may_omit`, an entry gets no stand-in if no packet would miss it.
fn build_interim_list(syntax: &ListSyntax, old: &[Entry], new: &[Entry], may_omit: bool) -> (Vec<Entry>, bool) {
    let leaving = missing_from(new, old).collect_vec();
    let leaving_numbers: HashSet<_> = leaving.iter().map(|entry| entry.number).collect();
    let leaving_keys: HashSet<_> = leaving.iter().map(|entry| &entry.rule.key).collect();
    let present: HashSet<_> = old.iter().map(Entry::identity).collect();
    let numbers: HashSet<_> = old.iter().chain(new).map(|entry| entry.number).collect();
    let mut keys: HashSet<_> = old.iter().chain(new).map(|entry| entry.rule.key.clone()).collect();

    let (mut list, mut is_complete, mut last) = (Vec::new(), true, 0);
    for (at, entry) in new.iter().enumerate() {
        let rule = &entry.rule;
        let stays = present.contains(&entry.identity());
        let is_blocked = !stays
            && (leaving_numbers.contains(&entry.number) || (!rule.is_remark() && leaving_keys.contains(&rule.key)));
        if rule.is_remark() {
            list.extend((!is_blocked).then(|| entry.clone()));
            continue;
        }
        if !is_blocked && entry.number > last {
            last = entry.number;
            list.push(entry.clone());
            continue;
        }
        // A permit is missed by packets that pass today, and a deny by packets that a later entry would let pass.
        let others = if rule.is_deny() { &new[at + 1..] } else { old };
        let is_missed = || others.iter().any(|other| other.rule.may_permit() && other.rule.may_overlap(rule));
        if may_omit && !stays && !is_missed() {
            continue;
        }
        // In a standard list, IOS refuses a host after an entry that covers it.
        let covers = |had: &&Entry| !had.rule.is_from_one_host() && had.rule.may_overlap(rule);
        is_complete &= stays || !(syntax.is_standard() && rule.is_from_one_host() && leaving.iter().any(covers));

        let bound = new[at + 1..].iter().find(|next| !next.rule.is_remark()).map_or(u32::MAX, |next| next.number);
        let is_free = |number: &u32| !numbers.contains(number);
        let number = (entry.number.max(last).saturating_add(1)..bound)
            .find(is_free)
            .or_else(|| (last.saturating_add(1)..entry.number).rfind(is_free))
            .or_else(|| (last.saturating_add(1)..u32::MAX).find(is_free));
        if let Some((number, twin)) = number.zip(rule.twin(syntax).filter(|twin| keys.insert(twin.key.clone()))) {
            last = number;
            list.push(Entry { number, is_number_shown: true, rule: twin.into() });
        } else {
            is_complete &= rule.must_stay_in_place();
            list.extend(stays.then(|| entry.clone()));
        }
    }
    (numbering::in_order(list), is_complete)
}
