//! Normalizes the arguments of a command to the form that a device shows: interface names, addresses and ranges.

use std::borrow::Cow;
use std::net::{Ipv4Addr, Ipv6Addr};

use itertools::Itertools;

use super::grammar::{Grammar, capture_groups};
use crate::device::regexp::Regexp;

/// A larger range is not expanded, and is treated as an ordinary line.
const MAX_RANGE_SIZE: u32 = 4096;

impl Grammar {
    /// Expands abbreviated interface names, and writes IPv6 addresses in their canonical form.
    pub(super) fn normalize_arguments(&self, words: &[&str]) -> String {
        let mut normalized = Vec::with_capacity(words.len());
        let mut at = 0;
        while let Some(word) = words.get(at) {
            let follows_interface = at > 0 && words[at - 1].ends_with("interface");
            let follows_keyword =
                words[..at].iter().any(|earlier| ["route", "source", "update-source"].contains(earlier));
            let is_whole_type =
                || follows_keyword && self.interface_types.iter().any(|name| name.eq_ignore_ascii_case(word));
            let spaced = words.get(at + 1).filter(|_| {
                (follows_interface || is_whole_type()) && !word.contains(|character: char| character.is_ascii_digit())
            });
            let spaced = spaced.and_then(|number| self.full_interface_name(&format!("{word}{number}")));
            at += 1 + usize::from(spaced.is_some());
            // In any other position, a word such as `lo1` may be the name of something else.
            let may_be_interface = follows_interface || follows_keyword || word.contains('/');
            let interface = || may_be_interface.then(|| self.full_interface_name(word)).flatten();
            normalized.push(
                spaced.or_else(interface).or_else(|| normalize_ipv6(word)).map_or(Cow::Borrowed(*word), Cow::Owned),
            );
        }
        normalized.join(" ")
    }

    /// Expands an interface name such as `Gi1/0/1`. Returns `None` unless `word` matches exactly one type of interface.
    pub fn full_interface_name(&self, word: &str) -> Option<String> {
        let (kind, number) =
            word.split_at(word.find(|character: char| character.is_ascii_digit()).filter(|at| *at > 0)?);
        let fitting = self
            .interface_types
            .iter()
            .filter(|name| name.get(..kind.len()).is_some_and(|prefix| prefix.eq_ignore_ascii_case(kind)));
        let is_number = number.chars().all(|character| character.is_ascii_digit() || "/.:".contains(character));
        fitting.exactly_one().ok().filter(|_| is_number).map(|kind| format!("{kind}{number}"))
    }
}

/// Replaces the mask or wildcard that the first group of `pattern` matches with a prefix length, such as `/24`.
pub(super) fn with_prefix_length(pattern: &Regexp, text: &str) -> Option<String> {
    let found = capture_groups(pattern, text)?.get(1)?;
    let mask: Ipv4Addr = found.as_str().trim().parse().ok()?;
    let length = ipnet::ipv4_mask_to_prefix(mask).or_else(|_| ipnet::ipv4_mask_to_prefix(!mask)).ok()?;
    Some(format!("{}/{length}{}", &text[..found.start()], &text[found.end()..]))
}

fn normalize_ipv6(word: &str) -> Option<String> {
    let (address, length) = word.split_at(word.find('/').unwrap_or(word.len()));
    Some(format!("{}{length}", address.parse::<Ipv6Addr>().ok()?))
}

/// Expands a range such as `Gi1/0/1 - 2, Gi1/0/8`, `Et1-2,4` or `10,20-22` into its members.
pub(super) fn expand_range(list: &str) -> Option<Vec<String>> {
    let (mut members, list, mut kind) = (Vec::new(), list.replace(' ', ""), "");
    for span in list.split(',') {
        let is_digit = |character: char| character.is_ascii_digit();
        let (first, last) = span.rsplit_once('-').filter(|(first, _)| first.ends_with(is_digit)).unzip();
        let (first, stem) = (first.unwrap_or(span), first.unwrap_or(span).trim_end_matches(is_digit));
        let low: u32 = first[stem.len()..].parse().ok()?;
        let high: u32 = last.map_or(Ok(low), str::parse).ok()?;
        high.checked_sub(low).filter(|size| *size < MAX_RANGE_SIZE)?;
        let (own_kind, slot) = stem.split_at(stem.find(is_digit).unwrap_or(stem.len()));
        kind = if own_kind.is_empty() { kind } else { own_kind };
        members.extend((low..=high).map(|number| format!("{kind}{slot}{number}")));
    }
    Some(members)
}
