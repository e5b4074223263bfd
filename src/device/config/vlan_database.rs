//! The VLANs that a VTP server or client keeps in its VLAN database, and leaves out of the configuration that it shows.
//!
//! They are added to the tree as the sections that would make them, so they compare and roll back like any others.

use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;

use super::VlanSet;
use super::statement::Statement;
use super::tree::{ConfigNode, DeviceConfig};
use super::vlan_table::ListedVlan;

/// The VLANs that every version of VTP keeps in the database, apart from the built-in ones.
const NORMAL_RANGE: RangeInclusive<u16> = 2..=1001;
const BUILT_IN: [u16; 5] = [1, 1002, 1003, 1004, 1005];
const DEFAULT_MTU: u32 = 1500;

impl DeviceConfig {
    /// Whether the text proves that the device shows its VLANs in it. A server or a client does not show its mode.
    pub(in crate::device) fn shows_its_vlans(&self) -> bool {
        self.lines.iter().any(|node| {
            matches!(node.raw_text.as_str(), "vtp mode transparent" | "vtp mode off")
                || vlan_id(node).is_some_and(|id| NORMAL_RANGE.contains(&id))
        })
    }

    /// Adds a section for each listed VLAN that the text lacks, at the place where a device would show it.
    pub(in crate::device) fn add_vlan_database(&mut self, listed: &BTreeMap<u16, ListedVlan>) {
        let known: HashSet<_> = self.lines.iter().filter_map(vlan_id).chain(BUILT_IN).collect();
        let statements: Vec<_> =
            listed.iter().filter(|(id, _)| !known.contains(id)).flat_map(|(id, vlan)| section(*id, vlan)).collect();
        let sections = Self::from_shown(self.platform, &statements).lines;
        self.vlan_database = sections.iter().filter_map(vlan_id).collect();
        let first_port = self.lines.iter().position(|node| node.raw_text.starts_with("interface "));
        let at = first_port.unwrap_or(self.lines.len());
        self.lines.splice(at..at, sections);
    }

    /// Adds the mode and the domain of a server or a client, from the output of `show vtp status`.
    pub(in crate::device) fn add_vtp_status(&mut self, status: &[String]) {
        let field = |name: &str| {
            let (_, value) = status.iter().find(|row| row.trim_start().starts_with(name))?.split_once(':')?;
            value.split_whitespace().next_back()
        };
        let mode = field("VTP Operating Mode").or_else(|| field("Operating Mode")).map(str::to_ascii_lowercase);
        let Some(mode) = mode.filter(|mode| mode == "server" || mode == "client") else { return };
        let lines = field("VTP Domain Name")
            .map(|name| format!("vtp domain {name}"))
            .into_iter()
            .chain([format!("vtp mode {mode}")]);
        self.vtp_lines = lines.filter(|line| self.lines.iter().all(|node| node.raw_text != *line)).collect();
        let statements: Vec<_> = self.vtp_lines.iter().map(|line| Statement::new(0, line)).collect();
        self.lines.splice(0..0, Self::from_shown(self.platform, &statements).lines);
    }

    /// The first of the statements that changes a VLAN which only the database of a VTP server has.
    pub(in crate::device) fn first_database_edit<'a>(&self, statements: &'a [Statement]) -> Option<&'a Statement> {
        let grammar = &self.platform.grammar;
        statements.iter().filter(|statement| statement.depth == 0 && !self.vtp_lines.is_empty()).find(|statement| {
            let lines = grammar.parse_expanded(grammar.top_mode(), &statement.command.line);
            let mut ids = lines.iter().filter_map(|line| line.text.strip_prefix("vlan ")?.parse().ok());
            ids.any(|id| self.vlan_database.contains(&id))
        })
    }

    /// The configuration without the VLANs that came from the database, which no saved or backed-up text has either.
    pub fn without_vlan_database(&self) -> Self {
        let mut shown = self.clone();
        let database = std::mem::take(&mut shown.vlan_database);
        shown.lines.retain(|node| {
            !vlan_id(node).is_some_and(|id| database.contains(&id)) && !self.vtp_lines.contains(&node.raw_text)
        });
        shown
    }
}

pub(super) fn vlan_id(node: &ConfigNode) -> Option<u16> {
    node.raw_text.strip_prefix("vlan ")?.parse().ok()
}

fn section(id: u16, vlan: &ListedVlan) -> impl Iterator<Item = Statement> + use<> {
    let has_own_name = !vlan.name.is_empty() && vlan.name != format!("VLAN{id:04}");
    let settings = [
        has_own_name.then(|| format!("name {}", vlan.name)),
        vlan.is_suspended().then(|| "state suspend".into()),
        vlan.mtu.filter(|mtu| *mtu != DEFAULT_MTU).map(|mtu| format!("mtu {mtu}")),
        vlan.is_remote_span.then(|| "remote-span".into()),
        vlan.status.ends_with("/lshut").then(|| "shutdown".into()),
        vlan.private_type.as_ref().map(|kind| format!("private-vlan {kind}")),
        (!vlan.associated.is_empty()).then(|| {
            format!("private-vlan association {}", VlanSet(vlan.associated.iter().copied().collect()).spans().join(","))
        }),
    ];
    let settings = settings.into_iter().flatten().map(|line| Statement::new(1, line));
    [Statement::new(0, format!("vlan {id}"))].into_iter().chain(settings)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::Platform;

    fn printed(text: &str) -> DeviceConfig {
        DeviceConfig::from_printed(Platform::named("ios").unwrap(), text.into())
    }

    #[test]
    fn listed_vlans_become_sections_that_a_saved_text_lacks() {
        let text = "vlan 2000\n name shown\ninterface Vlan1\n";
        let table = "VLAN Name Status Ports\n1 default active Gi1\n20 the staff active Gi2\n30 VLAN0030 sus/lshut\n\
                     1002 fddi-default act/unsup\n2000 shown active\n\
                     VLAN Type SAID MTU\n20 enet 100020 1500\n30 enet 100030 1400\nRemote SPAN VLANs\n---\n20\n";
        let mut config = printed(text);
        config.add_vlan_database(&ListedVlan::parse_all(table));
        let added = "vlan 20\n name the staff\n remote-span\nvlan 30\n state suspend\n mtu 1400\n shutdown\n";
        assert_eq!(config.to_text(), format!("vlan 2000\n name shown\n{added}interface Vlan1\n"));
        assert_eq!(config.printed(), text);
        let renamed = config.after(&[Statement::new(0, "vlan 20"), Statement::new(1, "name other")]);
        assert!(renamed.without_vlan_database() == printed(text));
    }

    #[test]
    fn only_the_mode_or_a_vlan_of_the_normal_range_proves_that_vlans_are_shown() {
        for (text, proves) in [
            ("vtp mode transparent", true),
            ("vlan 10,20", true),
            ("vlan 2000", false),
            ("vlan internal allocation policy ascending\nvlan configuration 10", false),
        ] {
            assert_eq!(printed(text).shows_its_vlans(), proves, "{text}");
        }
    }
}
