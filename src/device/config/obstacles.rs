//! Which of the present lines stand in the way of new ones.

use std::collections::{BTreeMap, HashMap};
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use itertools::Itertools;

use super::grammar::{Grammar, groups};
use super::mode::Role;
use super::tree::{Node, first_word, starts};

/// The top-level lines that are to be made, by all that could set one against a present line.
pub(super) struct Incoming<'a> {
    grammar: &'a Grammar,
    by_text: HashMap<&'a str, Vec<&'a Node>>,
    by_start: HashMap<&'a str, Vec<&'a Node>>,
    by_stake: HashMap<(usize, String), Vec<&'a Node>>,
}

impl<'a> Incoming<'a> {
    pub fn of(grammar: &'a Grammar, lines: Vec<&'a Node>) -> Self {
        let lines = || lines.iter().map(|node| (node.meaning.text.as_str(), *node));
        let starts = lines().flat_map(|(text, node)| starts(text).map(move |start| (start, node)));
        let stakes = lines().flat_map(|(text, node)| grammar.stakes(text).into_iter().map(move |it| (it, node)));
        let (by_start, by_stake) = (starts.into_group_map(), stakes.into_group_map());
        Self { grammar, by_text: lines().into_group_map(), by_start, by_stake }
    }

    pub fn is_hindered_by(&self, old: &Node) -> bool {
        let text = old.meaning.text.as_str();
        // Nothing is known of such a line: `no` before it may as well remove the one that took its place.
        let is_doubtful = old.meaning.role == Role::Unknown && old.children.is_empty();
        let longer = self.by_start.get(if is_doubtful { first_word(text) } else { text });
        let shorter = starts(text).filter_map(|start| self.by_text.get(start));
        let mut rivals = self.grammar.stakes(text).into_iter().filter_map(|stake| self.by_stake.get(&stake)).flatten();
        shorter
            .chain(longer)
            .flatten()
            .any(|new| new.meaning.key() != old.meaning.key() && (is_doubtful || new.extends(old) || old.extends(new)))
            || rivals.any(|new| self.grammar.clash(text, &new.meaning.text))
    }
}

/// The subnets that ports are to have, each with its port, by their first address.
pub(super) struct Subnets<'a>(BTreeMap<Ipv4Addr, Vec<(Ipv4Net, &'a str)>>);

impl<'a> Subnets<'a> {
    pub fn of(grammar: &'a Grammar, ports: &'a [Node]) -> Self {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for port in ports {
            for (_, subnet) in subnets(grammar, port) {
                all.entry(subnet.network()).or_default().push((subnet, port.meaning.text.as_str()));
            }
        }
        Self(all)
    }

    /// Whether one of another port overlaps that one.
    pub fn overlap(&self, old: Ipv4Net, port: &Node) -> bool {
        let inside = self.0.range(old.network()..=old.broadcast()).map(|(_, subnets)| subnets);
        let around =
            std::iter::successors(old.supernet(), Ipv4Net::supernet).filter_map(|it| self.0.get(&it.network()));
        let mut near = inside.chain(around).flatten();
        near.any(|(new, other)| *other != port.meaning.text && (new.contains(&old) || old.contains(new)))
    }
}

/// The lines of a section that claim a subnet which no other port may overlap.
pub(super) fn subnets<'a>(grammar: &'a Grammar, section: &'a Node) -> impl Iterator<Item = (&'a Node, Ipv4Net)> {
    section.children.iter().filter(|node| !node.meaning.negated).filter_map(|node| {
        let (_, [address, size]) = groups(grammar.subnet.as_ref()?, &node.meaning.text)?.extract();
        let length = size.parse().ok().or_else(|| ipnet::ipv4_mask_to_prefix(size.parse().ok()?).ok())?;
        Some((node, Ipv4Net::new(address.parse().ok()?, length).ok()?))
    })
}
