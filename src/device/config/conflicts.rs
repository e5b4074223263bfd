//! Finds the present lines that block new ones, and so must be removed first.

use std::collections::{BTreeMap, HashMap};
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use itertools::Itertools;

use super::grammar::{Grammar, capture_groups};
use super::mode::ConfigLineKind;
use super::tree::{ConfigNode, first_word, word_prefixes};

/// The top-level lines that are to be added, indexed in each way in which one could conflict with a present line.
pub(super) struct IncomingLines<'a> {
    grammar: &'a Grammar,
    by_text: HashMap<&'a str, Vec<&'a ConfigNode>>,
    by_prefix: HashMap<&'a str, Vec<&'a ConfigNode>>,
    by_conflict_key: HashMap<(usize, String), Vec<&'a ConfigNode>>,
}

impl<'a> IncomingLines<'a> {
    pub(super) fn of(grammar: &'a Grammar, lines: Vec<&'a ConfigNode>) -> Self {
        let lines = || lines.iter().map(|node| (node.parsed.text.as_str(), *node));
        let starts = lines().flat_map(|(text, node)| word_prefixes(text).map(move |prefix| (prefix, node)));
        let conflict_keys =
            lines().flat_map(|(text, node)| grammar.conflict_keys(text).into_iter().map(move |key| (key, node)));
        let (by_prefix, by_conflict_key) = (starts.into_group_map(), conflict_keys.into_group_map());
        Self { grammar, by_text: lines().into_group_map(), by_prefix, by_conflict_key }
    }

    pub(super) fn is_blocked_by(&self, old: &ConfigNode) -> bool {
        let text = old.parsed.text.as_str();
        // The platform's grammar does not know this line, so its `no` form might also remove the new line that replaces it.
        let is_unknown = old.parsed.kind == ConfigLineKind::Unknown && old.children.is_empty();
        let longer = self.by_prefix.get(if is_unknown { first_word(text) } else { text });
        let shorter = word_prefixes(text).filter_map(|start| self.by_text.get(start));
        let mut conflicting =
            self.grammar.conflict_keys(text).into_iter().filter_map(|key| self.by_conflict_key.get(&key)).flatten();
        shorter
            .chain(longer)
            .flatten()
            .any(|new| new.parsed.key() != old.parsed.key() && (is_unknown || new.extends(old) || old.extends(new)))
            || conflicting.any(|new| self.grammar.lines_conflict(text, &new.parsed.text))
    }
}

/// The subnets that interfaces are to have, by network address. Each comes with its interface's line.
pub(super) struct WantedSubnets<'a>(BTreeMap<Ipv4Addr, Vec<(Ipv4Net, &'a str)>>);

impl<'a> WantedSubnets<'a> {
    pub(super) fn of(grammar: &'a Grammar, interfaces: &'a [ConfigNode]) -> Self {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for interface in interfaces {
            for (_, subnet) in exclusive_subnet_lines(grammar, interface) {
                all.entry(subnet.network()).or_default().push((subnet, interface.parsed.text.as_str()));
            }
        }
        Self(all)
    }

    /// Whether a wanted subnet of an interface other than `interface` overlaps `old`.
    pub(super) fn overlaps(&self, old: Ipv4Net, interface: &ConfigNode) -> bool {
        let inside = self.0.range(old.network()..=old.broadcast()).map(|(_, subnets)| subnets);
        let around = std::iter::successors(old.supernet(), Ipv4Net::supernet)
            .filter_map(|supernet| self.0.get(&supernet.network()));
        let mut near = inside.chain(around).flatten();
        near.any(|(new, other)| *other != interface.parsed.text && (new.contains(&old) || old.contains(new)))
    }
}

/// The lines of a section that assign a subnet which no other interface may overlap, each with that subnet.
pub(super) fn exclusive_subnet_lines<'a>(
    grammar: &'a Grammar,
    section: &'a ConfigNode,
) -> impl Iterator<Item = (&'a ConfigNode, Ipv4Net)> {
    section.children.iter().filter(|node| !node.parsed.negated).filter_map(|node| {
        let (_, [address, size]) = capture_groups(grammar.subnet.as_ref()?, &node.parsed.text)?.extract();
        let length = size.parse().ok().or_else(|| ipnet::ipv4_mask_to_prefix(size.parse().ok()?).ok())?;
        Some((node, Ipv4Net::new(address.parse().ok()?, length).ok()?))
    })
}
