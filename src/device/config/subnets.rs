//! The subnets of interfaces. On some platforms they must not overlap, so one that moves is removed first.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use super::grammar::{Grammar, capture_groups};
use super::tree::ConfigNode;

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
