//! The arguments of a command as a device shows them: ports, addresses and ranges.

use std::borrow::Cow;
use std::net::{Ipv4Addr, Ipv6Addr};

use itertools::Itertools;

use super::grammar::{Grammar, groups};
use crate::device::regexp::Regexp;

/// A larger range is taken as a line like any other.
const LARGEST_RANGE: u32 = 4096;

impl Grammar {
    /// Gives ports their full names, and IPv6 addresses one form.
    pub(super) fn spell_arguments(&self, words: &[&str]) -> String {
        let mut spelt = Vec::with_capacity(words.len());
        let mut at = 0;
        while let Some(word) = words.get(at) {
            let follows_interface = at > 0 && words[at - 1].ends_with("interface");
            let spaced =
                words.get(at + 1).filter(|_| follows_interface && !word.contains(|it: char| it.is_ascii_digit()));
            let spaced = spaced.and_then(|number| self.port(&format!("{word}{number}")));
            at += 1 + usize::from(spaced.is_some());
            // Elsewhere `lo1` may be the name of anything.
            let may_be_a_port = follows_interface
                || word.contains('/')
                || words[..at - 1].iter().any(|it| ["route", "source", "update-source"].contains(it));
            let port = || may_be_a_port.then(|| self.port(word)).flatten();
            spelt.push(spaced.or_else(port).or_else(|| ipv6(word)).map_or(Cow::Borrowed(*word), Cow::Owned));
        }
        spelt.join(" ")
    }

    /// The full name of a port.
    pub fn port(&self, word: &str) -> Option<String> {
        let (kind, number) = word.split_at(word.find(|it: char| it.is_ascii_digit()).filter(|at| *at > 0)?);
        let fitting =
            self.ports.iter().filter(|it| it.get(..kind.len()).is_some_and(|it| it.eq_ignore_ascii_case(kind)));
        let is_number = number.chars().all(|it| it.is_ascii_digit() || "/.:".contains(it));
        fitting.exactly_one().ok().filter(|_| is_number).map(|kind| format!("{kind}{number}"))
    }
}

pub(super) fn with_prefix_length(pattern: &Regexp, text: &str) -> Option<String> {
    let found = groups(pattern, text)?.get(1)?;
    let mask: Ipv4Addr = found.as_str().trim().parse().ok()?;
    let length = ipnet::ipv4_mask_to_prefix(mask).or_else(|_| ipnet::ipv4_mask_to_prefix(!mask)).ok()?;
    Some(format!("{}/{length}{}", &text[..found.start()], &text[found.end()..]))
}

fn ipv6(word: &str) -> Option<String> {
    let (address, length) = word.split_at(word.find('/').unwrap_or(word.len()));
    Some(format!("{}{length}", address.parse::<Ipv6Addr>().ok()?))
}

/// `Gi1/0/1 - 2, Gi1/0/8`, `Et1-2,4` or `10,20-22`, one by one.
pub(super) fn members(list: &str) -> Option<Vec<String>> {
    let (mut members, list, mut kind) = (Vec::new(), list.replace(' ', ""), "");
    for span in list.split(',') {
        let is_digit = |it: char| it.is_ascii_digit();
        let (first, last) = span.rsplit_once('-').filter(|(first, _)| first.ends_with(is_digit)).unzip();
        let (first, stem) = (first.unwrap_or(span), first.unwrap_or(span).trim_end_matches(is_digit));
        let low: u32 = first[stem.len()..].parse().ok()?;
        let high: u32 = last.map_or(Ok(low), str::parse).ok()?;
        high.checked_sub(low).filter(|size| *size < LARGEST_RANGE)?;
        let (own_kind, slot) = stem.split_at(stem.find(is_digit).unwrap_or(stem.len()));
        kind = if own_kind.is_empty() { kind } else { own_kind };
        members.extend((low..=high).map(|number| format!("{kind}{slot}{number}")));
    }
    Some(members)
}
