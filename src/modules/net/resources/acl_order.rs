//! The commands that `ios_acls` sends to replace a list, in an order that keeps its traffic flowing.

use std::collections::HashMap;

use itertools::Itertools;

use super::ResourceCommand;
use super::acl_edit::{AclEntry, effective_sequences};
use crate::device::Platform;
use crate::value::Result;

/// The commands, from the top level down, that give the list which `header` opens the entries `want`.
pub(super) fn safe_commands(header: &str, have: &[AclEntry], want: &[AclEntry]) -> Result<Vec<ResourceCommand>> {
    let mut remaining = have.iter().filter(|entry| !entry.is_remark());
    let mut rules = want.iter().filter(|entry| !entry.is_remark());
    let only_drops = rules.all(|entry| remaining.any(|had| had.has_text_of(entry)));
    let [shows_numbers, gives_numbers] = [have, want].map(|list| list.iter().any(|entry| entry.number.is_some()));
    // Ansible numbers a list without `sequence` anew, but that is not worth moving every entry after one that goes.
    let renumbers = gives_numbers || (shows_numbers && !only_drops);
    // In an IPv6 list a remark takes a number too, so the numbers are not known before the remarks are in place.
    let is_ipv6 = header.starts_with("ipv6 ");
    let numbers = (renumbers && !is_ipv6).then(|| effective_sequences(want));
    let spelling: HashMap<_, _> = have.iter().map(|entry| (entry.text_key(), &entry.text)).collect();
    let wanted = want.iter().enumerate().map(|(at, entry)| AclEntry {
        number: numbers.as_ref().map(|numbers| numbers[at]).or(entry.number),
        text: spelling.get(&entry.text_key()).copied().unwrap_or(&entry.text).clone(),
        ..entry.clone()
    });
    let wanted = with_remarks_in_place(have, wanted.collect());

    let label = if is_ipv6 { "sequence " } else { "" };
    let line = |entry: &AclEntry| {
        entry.number.map_or_else(|| entry.text.clone(), |number| format!("{label}{number} {}", entry.text))
    };
    let [present, wanted] = [have, &wanted[..]].map(|list| list.iter().map(line).collect_vec());
    let statements = Platform::named("ios")?.grammar.edit_access_list(header, &present, &wanted).into_iter();
    Ok(statements
        .map(|sent| ResourceCommand { depth: sent.depth, ..ResourceCommand::top_level(sent.command.line) })
        .collect())
}

/// `gathered` reports the remarks that have no number as one last entry. If the task gives them back in that way, they
/// return to their places before the entries that they describe.
fn with_remarks_in_place(have: &[AclEntry], want: Vec<AclEntry>) -> Vec<AclEntry> {
    let (rules, remarks) = want.split_at(want.iter().take_while(|entry| !entry.is_remark()).count());
    let loose = have.iter().filter(|entry| entry.is_remark() && entry.number.is_none());
    if !loose.map(|remark| &remark.text).eq(remarks.iter().map(|remark| &remark.text)) || remarks.is_empty() {
        return want;
    }
    let positions: HashMap<_, _> = rules.iter().enumerate().map(|(at, rule)| (rule.text_key(), at)).collect();
    let mut placed = rules.iter().enumerate().map(|(at, rule)| ((at, true), rule)).collect_vec();
    let mut next = rules.len();
    for entry in have.iter().rev() {
        if entry.is_remark() && entry.number.is_none() {
            placed.push(((next, false), entry));
        }
        next = positions.get(&entry.text_key()).copied().unwrap_or(next);
    }
    placed.into_iter().rev().sorted_by_key(|(place, _)| *place).map(|(_, entry)| entry.clone()).collect()
}
