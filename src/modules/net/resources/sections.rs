//! The model of a resource that is a list of sections, such as ports or VLANs, each with a table of settings.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::setting::{self, Edit, Setting};
use super::{Line, Model, Shown, State, blocks, ports, statements, syntax, text};
use crate::device::config::{DiffOptions, VlanSet};
use crate::map;
use crate::value::{Error, Map, Result, Value};

pub struct Sections {
    /// The words before a section's name.
    pub opens: &'static str,
    pub names: Names,
    /// In the order of the commands.
    pub settings: &'static [Setting],
    /// Completes what was read from a section's lines.
    pub complete: fn(&mut Map),
    /// Brings what is wanted and what is there to one form.
    pub prepare: fn(want: &mut Map, have: &mut Map, &Shown) -> Result<()>,
    /// What `deleted` leaves of a section. `None` removes it.
    pub cleared: Option<fn(have: &Map, &Shown) -> Map>,
    /// `gathered` is sorted by name.
    pub is_sorted: bool,
    /// The commands follow the task's order, but for `overridden` the device's. Otherwise it is nearly the reverse.
    pub follows_task: bool,
}

#[derive(Clone, Copy)]
pub enum Names {
    Ports(ports::Kinds),
    /// With the VLANs that cannot be removed.
    Vlans(&'static [i64]),
}

/// By name: a section's data and its lines.
pub type Present<'a> = IndexMap<String, (Map, Vec<&'a str>)>;

impl Sections {
    pub const fn ports(kinds: ports::Kinds, settings: &'static [Setting]) -> Self {
        Self {
            opens: "interface",
            names: Names::Ports(kinds),
            settings,
            complete: |_| {},
            prepare: |_, _, _| Ok(()),
            cleared: Some(|_, _| Map::new()),
            is_sorted: false,
            follows_task: false,
        }
    }

    pub const fn vlans(built_in: &'static [i64], settings: &'static [Setting]) -> Self {
        Self { opens: "vlan", names: Names::Vlans(built_in), cleared: None, ..Self::ports(&[], settings) }
    }

    pub fn present<'a>(&self, config: &'a str) -> Present<'a> {
        let mut present = Present::new();
        for (first, lines) in blocks(config) {
            let Some(name) = first.strip_prefix(self.opens).and_then(|it| it.strip_prefix(' ')) else { continue };
            let named = match self.names {
                Names::Ports(_) => vec![map! { "name" => name.split(' ').next() }],
                Names::Vlans(_) => {
                    VlanSet::parse(name).unwrap_or_default().0.into_iter().map(|id| map! { "vlan_id" => id }).collect()
                }
            };
            for named in named {
                let (data, shown) = present.entry(self.name(&named)).or_insert((named, Vec::new()));
                let found = lines.iter().filter_map(|line| self.settings.iter().find_map(|it| it.read(line)));
                found.for_each(|more| syntax::absorb(data, more));
                shown.extend(&lines);
            }
        }
        present.values_mut().for_each(|(data, _)| (self.complete)(data));
        if self.is_sorted {
            present.sort_by_cached_key(|_, (data, _)| text(data, "name"));
        }
        present
    }

    pub fn edit_all(&self, state: State, wanted: &[Map], present: &Present, shown: &Shown) -> Result<Vec<Line>> {
        let mut named = IndexMap::<_, Map>::new();
        for want in wanted {
            self.check_name(want)?;
            named.entry(self.name(want)).or_default().merge(want);
        }
        let (there, asked) = (present.keys(), named.keys());
        let is_asked = |name: &&String| named.contains_key(*name);
        let is_there = |name: &&String| present.contains_key(*name);
        let order: Vec<_> = match (state, self.follows_task) {
            (State::Deleted, _) if named.is_empty() => there.filter(|it| !self.is_built_in(it)).collect(),
            (State::Deleted | State::Purged, true) => asked.filter(is_there).collect(),
            (State::Deleted | State::Purged, false) => there.filter(is_asked).collect(),
            (State::Merged, false) => there.filter(is_asked).chain(asked.filter(|it| !is_there(it))).collect(),
            (State::Merged | State::Replaced, _) => asked.collect(),
            (State::Overridden, true) => there.chain(asked.filter(|it| !is_there(it))).collect(),
            (State::Overridden, false) => there.filter(|it| !is_asked(it)).chain(asked).collect(),
        };
        let mut edits = Vec::new();
        for name in order {
            let (header, have) = (format!("{} {name}", self.opens), present.get(name));
            let cleared = self.cleared.filter(|_| matches!(self.names, Names::Ports(_)) || state == State::Deleted);
            let lines = match (named.get(name), have, cleared) {
                (Some(want), ..) if !matches!(state, State::Deleted | State::Purged) => {
                    self.edit_one(state, want.clone(), have, shown).map_err(|it| it.context(format!("`{header}`")))?
                }
                (_, Some(have), Some(cleared)) if state != State::Purged => {
                    self.edit_one(State::Deleted, cleared(&have.0, shown), Some(have), shown)?
                }
                _ if state == State::Overridden && self.is_built_in(name) => continue,
                _ => {
                    edits.push(vec![Line::top(format!("no {header}"))]);
                    continue;
                }
            };
            let is_new_vlan = have.is_none() && self.opens == "vlan";
            if !lines.is_empty() || is_new_vlan {
                edits.push([Line::top(header)].into_iter().chain(lines).collect());
            }
        }
        Ok(self.without_idle(edits, shown))
    }

    fn edit_one(
        &self,
        state: State,
        mut want: Map,
        have: Option<&(Map, Vec<&str>)>,
        device: &Shown,
    ) -> Result<Vec<Line>> {
        let (mut have, shown) = have.cloned().unwrap_or_default();
        (self.prepare)(&mut want, &mut have, device)?;
        setting::check(self.settings, &want)?;
        let mut goal = if state == State::Merged { have.clone() } else { Map::new() };
        goal.merge(&want);
        let edit = Edit { state, want: &want, have: &have, goal: &goal, shown: &shown };
        let (mut lines, mut is_needed) = (Vec::new(), false);
        for setting in self.settings {
            let own = setting.edit(&edit)?;
            is_needed |= !own.is_empty();
            lines.extend(own);
            lines.extend(setting.idle_reset(&have).filter(|_| state == State::Deleted));
        }
        Ok(if is_needed { lines } else { Vec::new() })
    }

    /// Leaves out the ports for which each line only restates a default that the configuration hides.
    fn without_idle(&self, mut edits: Vec<Vec<Line>>, shown: &Shown) -> Vec<Line> {
        if let (Names::Ports(_), Some(tree)) = (self.names, &shown.tree) {
            let missing = tree.missing_statements(&statements(edits.iter().flatten()), DiffOptions::default());
            let needed: HashSet<_> = missing.iter().filter(|it| it.depth == 0).map(|it| &it.command.line).collect();
            edits.retain(|lines| lines.len() == 1 || needed.contains(&lines[0].text));
        }
        edits.into_iter().flatten().collect()
    }

    fn name(&self, data: &Map) -> String {
        match self.names {
            Names::Ports(kinds) => ports::full_name(kinds, &text(data, "name")),
            Names::Vlans(_) => text(data, "vlan_id"),
        }
    }

    fn check_name(&self, want: &Map) -> Result<()> {
        let name = self.name(want);
        let fault = match self.names {
            Names::Ports(_) if name.is_empty() || name.contains([' ', ',']) => "the name of one port",
            Names::Vlans(_) if VlanSet::parse(&name).is_none() => "a VLAN from 1 to 4094",
            _ => return Ok(()),
        };
        Err(Error::new(format!("`{name}` is not {fault}")).at(want.location()))
    }

    fn is_built_in(&self, name: &str) -> bool {
        matches!(self.names, Names::Vlans(ids) if name.parse().is_ok_and(|id| ids.contains(&id)))
    }
}

pub fn data(present: Present) -> Value {
    present.into_values().map(|(data, _)| data).collect()
}

impl Model for Sections {
    fn read(&self, shown: &Shown) -> Value {
        data(self.present(&shown.config))
    }

    fn edit(&self, state: State, wanted: &[Map], shown: &Shown) -> Result<Vec<Line>> {
        self.edit_all(state, wanted, &self.present(&shown.config), shown)
    }
}

/// Gives the data those of these values that it lacks.
pub fn fill_in(data: &mut Map, defaults: Map) {
    for (name, value) in defaults {
        data.entry(name).or_insert(value);
    }
}
