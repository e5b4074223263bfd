//! The model of a resource that is a list of configuration sections, such as interfaces or VLANs.

use std::collections::HashSet;

use indexmap::IndexMap;
use ipnet::Ipv4Net;
use itertools::Itertools;

use super::setting::{self, SectionEdit, SectionSetting};
use super::{
    DeviceSnapshot, ResourceCommand, ResourceModel, ResourceState, interface_names, listed_and_sent, option_text,
    statements, syntax, top_level_blocks,
};
use crate::device::config::{DiffOptions, VlanSet};
use crate::map;
use crate::value::{Error, Map, Result, Value};

/// Describes one kind of section: how its header is written, and which settings it has.
pub(super) struct SectionModel {
    /// The words before a section's name, such as `interface`.
    pub header_prefix: &'static str,
    pub kind: SectionType,
    /// The section's settings, in the order in which their commands are sent.
    pub settings: &'static [SectionSetting],
    /// Completes the data that was parsed from a section's lines, for example with defaults that have no line.
    pub after_parse: fn(&mut Map),
    /// Brings the wanted data and the device's data into the same form before they are compared.
    pub normalize: fn(want: &mut Map, have: &mut Map, &DeviceSnapshot) -> Result<()>,
    /// The data that a section has after `state: deleted`. `None` means that the whole section is removed.
    pub after_delete: Option<fn(have: &Map, &DeviceSnapshot) -> Map>,
    /// Whether `gathered` is sorted by name.
    pub is_sorted: bool,
    /// Whether commands follow the task's order of sections, except for `overridden`, where they follow the device's.
    /// If false, it is nearly the opposite: see `edit_all`.
    pub follows_task_order: bool,
}

/// What a section's name identifies.
#[derive(Clone, Copy)]
pub(super) enum SectionType {
    Interfaces(interface_names::InterfaceTypes),
    /// VLANs, with the ids of the built-in ones, which cannot be removed.
    Vlans(&'static [i64]),
}

/// Each section's data and its lines, by the section's name.
pub(super) type ParsedSections<'a> = IndexMap<String, (Map, Vec<&'a str>)>;

impl SectionModel {
    pub(super) const fn interfaces(
        kinds: interface_names::InterfaceTypes,
        settings: &'static [SectionSetting],
    ) -> Self {
        Self {
            header_prefix: "interface",
            kind: SectionType::Interfaces(kinds),
            settings,
            after_parse: |_| {},
            normalize: |_, _, _| Ok(()),
            after_delete: Some(|_, _| Map::new()),
            is_sorted: false,
            follows_task_order: false,
        }
    }

    pub(super) const fn vlans(built_in: &'static [i64], settings: &'static [SectionSetting]) -> Self {
        Self {
            header_prefix: "vlan",
            kind: SectionType::Vlans(built_in),
            after_delete: None,
            ..Self::interfaces(&[], settings)
        }
    }

    pub(super) fn parse<'a>(&self, config: &'a str) -> ParsedSections<'a> {
        let mut present = ParsedSections::new();
        for (first, lines) in top_level_blocks(config) {
            let Some(name) = first.strip_prefix(self.header_prefix).and_then(|rest| rest.strip_prefix(' ')) else {
                continue;
            };
            let named = match self.kind {
                SectionType::Interfaces(_) => vec![map! { "name" => name.split(' ').next() }],
                SectionType::Vlans(_) => {
                    VlanSet::parse(name).unwrap_or_default().0.into_iter().map(|id| map! { "vlan_id" => id }).collect()
                }
            };
            for named in named {
                let (data, section_lines) = present.entry(self.name(&named)).or_insert((named, Vec::new()));
                let found = lines.iter().filter_map(|line| self.settings.iter().find_map(|setting| setting.read(line)));
                found.for_each(|more| syntax::merge_appending(data, more));
                section_lines.extend(&lines);
            }
        }
        present.values_mut().for_each(|(data, _)| (self.after_parse)(data));
        if self.is_sorted {
            present.sort_by_cached_key(|_, (data, _)| option_text(data, "name"));
        }
        present
    }

    /// The commands that apply `wanted` to the sections in `present`.
    pub(super) fn edit_all(
        &self,
        state: ResourceState,
        wanted: &[Map],
        present: &ParsedSections,
        snapshot: &DeviceSnapshot,
    ) -> Result<Vec<ResourceCommand>> {
        let mut named = IndexMap::<_, Map>::new();
        for want in wanted {
            self.check_name(want)?;
            named.entry(self.name(want)).or_default().merge(want);
        }
        let existing = present.keys();
        let requested = named.keys();
        let is_requested = |name: &&String| named.contains_key(*name);
        let exists = |name: &&String| present.contains_key(*name);
        let order: Vec<_> = match (state, self.follows_task_order) {
            (ResourceState::Deleted, _) if named.is_empty() => {
                existing.filter(|name| !self.is_built_in(name)).collect()
            }
            (ResourceState::Deleted | ResourceState::Purged, true) => requested.filter(exists).collect(),
            (ResourceState::Deleted | ResourceState::Purged, false) => existing.filter(is_requested).collect(),
            (ResourceState::Merged, false) => {
                existing.filter(is_requested).chain(requested.filter(|name| !exists(name))).collect()
            }
            (ResourceState::Merged | ResourceState::Replaced, _) => requested.collect(),
            (ResourceState::Overridden, true) => existing.chain(requested.filter(|name| !exists(name))).collect(),
            (ResourceState::Overridden, false) => {
                existing.filter(|name| !is_requested(name)).chain(requested).collect()
            }
        };
        let mut edits = Vec::new();
        for name in order {
            let header = format!("{} {name}", self.header_prefix);
            let have = present.get(name);
            let cleared = self
                .after_delete
                .filter(|_| matches!(self.kind, SectionType::Interfaces(_)) || state == ResourceState::Deleted);
            let lines = match (named.get(name), have, cleared) {
                (Some(want), ..) if !matches!(state, ResourceState::Deleted | ResourceState::Purged) => self
                    .edit_section(state, want.clone(), have, snapshot)
                    .map_err(|error| error.context(format!("`{header}`")))?,
                (_, Some(have), Some(cleared)) if state != ResourceState::Purged => {
                    self.edit_section(ResourceState::Deleted, cleared(&have.0, snapshot), Some(have), snapshot)?
                }
                _ if state == ResourceState::Overridden && self.is_built_in(name) => continue,
                _ => {
                    edits.push(vec![ResourceCommand::top_level(format!("no {header}"))]);
                    continue;
                }
            };
            let is_new_vlan = have.is_none() && self.header_prefix == "vlan";
            if !lines.is_empty() || is_new_vlan {
                edits.push([ResourceCommand::top_level(header)].into_iter().chain(lines).collect());
            }
        }
        let edits = self.without_redundant_edits(edits, snapshot);
        if !matches!(self.kind, SectionType::Interfaces(_)) {
            return Ok(edits.concat());
        }
        // The ports that the task names get their settings before the others lose theirs. Only a port that gives up a
        // subnet to another goes first, because IOS refuses two addresses that overlap.
        let taken = edits.iter().flat_map(|lines| subnets(lines, "ip address ")).collect_vec();
        let turn = |lines: &Vec<ResourceCommand>| {
            let is_taken = |freed: Ipv4Net| taken.iter().any(|new| new.contains(&freed) || freed.contains(new));
            let name = lines[0].text.rsplit(' ').next().unwrap_or_default();
            let makes_way = subnets(lines, "no ip address ").any(is_taken);
            (!makes_way, named.contains_key(name) == makes_way)
        };
        Ok(listed_and_sent(edits.concat(), edits.into_iter().sorted_by_cached_key(turn).flatten()))
    }

    /// The commands inside one section, without its header.
    fn edit_section(
        &self,
        state: ResourceState,
        mut want: Map,
        have: Option<&(Map, Vec<&str>)>,
        snapshot: &DeviceSnapshot,
    ) -> Result<Vec<ResourceCommand>> {
        let (mut have, device_lines) = have.cloned().unwrap_or_default();
        (self.normalize)(&mut want, &mut have, snapshot)?;
        setting::check_all_options_written(self.settings, &want)?;
        let mut goal = if state == ResourceState::Merged { have.clone() } else { Map::new() };
        goal.merge(&want);
        let edit = SectionEdit { state, want: &want, have: &have, goal: &goal, device_lines: &device_lines };
        let mut lines = Vec::new();
        let mut is_needed = false;
        for setting in self.settings {
            let commands = setting.edit(&edit)?;
            is_needed |= !commands.is_empty();
            lines.extend(commands);
            lines.extend(setting.redundant_reset(&have).filter(|_| state == ResourceState::Deleted));
        }
        Ok(if is_needed { lines } else { Vec::new() })
    }

    /// Leaves out each interface whose commands all restate a default that the configuration hides.
    fn without_redundant_edits(
        &self,
        mut edits: Vec<Vec<ResourceCommand>>,
        snapshot: &DeviceSnapshot,
    ) -> Vec<Vec<ResourceCommand>> {
        if let (SectionType::Interfaces(_), Some(tree)) = (self.kind, &snapshot.parsed_config) {
            let missing = tree.missing_statements(&statements(edits.iter().flatten()), DiffOptions::default());
            let needed: HashSet<_> = missing
                .iter()
                .filter(|statement| statement.depth == 0)
                .map(|statement| &statement.command.line)
                .collect();
            edits.retain(|lines| lines.len() == 1 || needed.contains(&lines[0].text));
        }
        edits
    }

    fn name(&self, data: &Map) -> String {
        match self.kind {
            SectionType::Interfaces(kinds) => interface_names::full_name(kinds, &option_text(data, "name")),
            SectionType::Vlans(_) => option_text(data, "vlan_id"),
        }
    }

    fn check_name(&self, want: &Map) -> Result<()> {
        let name = self.name(want);
        let expected = match self.kind {
            SectionType::Interfaces(_) if name.is_empty() || name.contains([' ', ',']) => "the name of one port",
            SectionType::Vlans(_) if VlanSet::parse(&name).is_none() => "a VLAN from 1 to 4094",
            _ => return Ok(()),
        };
        Err(Error::new(format!("`{name}` is not {expected}")).at(want.location()))
    }

    fn is_built_in(&self, name: &str) -> bool {
        matches!(self.kind, SectionType::Vlans(ids) if name.parse().is_ok_and(|id| ids.contains(&id)))
    }
}

/// The subnets of the commands that start with `prefix`.
fn subnets<'a>(lines: &'a [ResourceCommand], prefix: &'a str) -> impl Iterator<Item = Ipv4Net> + 'a {
    let subnet = move |line: &ResourceCommand| {
        syntax::parse_ipv4_network(line.text.strip_prefix(prefix)?.trim_end_matches(" secondary"))
    };
    lines.iter().filter_map(subnet)
}

pub(super) fn to_list(present: ParsedSections) -> Value {
    present.into_values().map(|(data, _)| data).collect()
}

impl ResourceModel for SectionModel {
    fn gather(&self, snapshot: &DeviceSnapshot) -> Value {
        to_list(self.parse(&snapshot.config))
    }

    fn commands(
        &self,
        state: ResourceState,
        wanted: &[Map],
        snapshot: &DeviceSnapshot,
    ) -> Result<Vec<ResourceCommand>> {
        self.edit_all(state, wanted, &self.parse(&snapshot.config), snapshot)
    }
}

/// Adds each of the `defaults` that `data` lacks.
pub(super) fn fill_defaults(data: &mut Map, defaults: Map) {
    for (name, value) in defaults {
        data.entry(name).or_insert(value);
    }
}
