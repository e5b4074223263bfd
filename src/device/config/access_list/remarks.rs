//! Edits the remarks of an IPv4 access list on IOS, where a remark belongs to the entry after it.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;

use super::numbering::SEQUENCE_STEP;
use super::rule::Rule;
use super::steps::{Entry, Step};
use super::{AclLine, ListSyntax};

/// The lines of a list, and its entries in the same order.
type List<'a> = (&'a [AclLine<'a>], &'a [Entry]);

/// For a list that shows numbers, returns the commands that go before `steps` and those that go after them.
pub(super) fn edit_numbered(present: List, wanted: List, steps: &[Step]) -> (Vec<String>, Vec<String>) {
    let [old, new] = [present, wanted].map(|(lines, _)| lines.iter().filter(|line| line.is_remark()).collect_vec());
    let only_removes = !steps.is_empty() && steps.iter().all(|step| matches!(step, Step::Remove(_)));
    if only_removes && old.iter().all(|remark| remark.number.is_none()) && texts(&old).eq(texts(&new)) {
        return Default::default();
    }
    let freed: HashSet<_> = steps
        .iter()
        .filter_map(|step| if let Step::Remove(entry) = step { Some(entry.number) } else { None })
        .collect();
    let counts = texts(&old).counts();
    let (had, needed) = (by_number(present), by_number(wanted));
    let (mut stale, mut fresh) = (Vec::new(), Vec::new());
    for number in had.keys().merge(needed.keys()).dedup() {
        let [had, needed] = [&had, &needed].map(|remarks| remarks.get(number).map_or(&[][..], Vec::as_slice));
        // A remark is removed by its text and added at the end, so those stay that are already in their final order.
        let mut waiting = texts(needed).unique().peekable();
        let kept: HashSet<_> = texts(had).unique().filter(|text| waiting.next_if_eq(text).is_some()).collect();
        stale.extend(had.iter().filter(|remark| !kept.contains(remark.text)).map(|remark| {
            if remark.number.is_none() && counts[remark.text] == 1 {
                format!("no {}", remark.text)
            } else {
                format!("no {number} {}", remark.text)
            }
        }));
        // Removing an entry also removes its remarks.
        let missing = texts(needed).filter(|text| freed.contains(number) || !kept.contains(text));
        fresh.extend(missing.map(|text| format!("{number} {text}")));
    }
    (stale, fresh)
}

fn texts<'a>(remarks: &[&AclLine<'a>]) -> impl Iterator<Item = &'a str> {
    remarks.iter().map(|remark| remark.text)
}

/// The remarks by their own sequence number, or else by that of the entry after them.
fn by_number<'a>((lines, entries): List<'a>) -> BTreeMap<u32, Vec<&'a AclLine<'a>>> {
    let end = entries.iter().map(|entry| entry.number).max().unwrap_or_default().saturating_add(SEQUENCE_STEP);
    let numbers = entries.iter().map(|entry| entry.number).chain([end]);
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for (remarks, number) in lines.split(|line| !line.is_remark()).zip(numbers) {
        for remark in remarks {
            found.entry(remark.number.unwrap_or(number)).or_default().push(remark);
        }
    }
    found
}

/// For a list that shows no numbers, returns the commands of `steps` together with those for the remarks.
///
/// Such a device cannot put a remark before an entry that it already has, nor tell equal remarks apart. No entry is
/// removed for the sake of a remark, so that one goes to the end, and a repeated one stays while any copy is wanted.
pub(super) fn around_unnumbered(
    syntax: &ListSyntax,
    present: &[AclLine],
    wanted: &[AclLine],
    steps: &[Step],
    command: &dyn Fn(&Step) -> String,
) -> Vec<String> {
    let [old, new] = [present, wanted].map(|lines| lines.iter().filter(|line| line.is_remark()).collect_vec());
    let (mut counts, needed) = (texts(&old).counts(), texts(&new).counts());
    let mut commands =
        texts(&old).filter(|text| !needed.contains_key(text)).map(|text| format!("no {text}")).collect_vec();
    let mut before_entry: HashMap<_, _> = wanted
        .split_inclusive(|line| !line.is_remark())
        .filter_map(<[_]>::split_last)
        .map(|(entry, remarks)| (Rule::parse(syntax, entry.text).key, remarks))
        .collect();
    for step in steps {
        if let Step::Add(entry) = step {
            for remark in before_entry.remove(&entry.rule.key).unwrap_or_default() {
                let count = counts.entry(remark.text).or_default();
                commands.extend((*count < needed[remark.text]).then(|| remark.text.to_owned()));
                *count += 1;
            }
        }
        commands.push(command(step));
    }
    commands.extend(texts(&new).filter(|text| !counts.contains_key(text)).map(str::to_owned));
    commands
}
