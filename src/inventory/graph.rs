//! Which hosts and groups there are, who belongs to what, and the variables that the sources gave them.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use indexmap::{IndexMap, IndexSet};

use super::HostId;
use crate::controller::{Controller, config};
use crate::value::{Error, Map, Result, Text, Value};

const LOCAL_NAMES: [&str; 3] = ["localhost", "127.0.0.1", "::1"];
pub(super) const PRIORITY: &str = "ansible_group_priority";

pub(super) const IMPLICIT_LOCALHOST: HostId = HostId(0);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct GroupId(usize);

pub(super) const ALL: GroupId = GroupId(0);
pub(super) const UNGROUPED: GroupId = GroupId(1);

#[derive(Clone, Default)]
pub(super) struct Host {
    /// The implicit localhost takes the name by which it is first asked for.
    name: OnceLock<Text>,
    pub is_listed: bool,
    pub layers: Vec<Arc<Map>>,
    groups: IndexSet<GroupId>,
}

#[derive(Clone, Default)]
pub(super) struct Group {
    pub layers: Vec<Arc<Map>>,
    /// In order of joining. Those that have left `ungrouped` stay here, so that leaving costs nothing.
    hosts: Vec<HostId>,
    pub children: Vec<GroupId>,
    parents: IndexSet<GroupId>,
    /// The longest way down from `all`.
    depth: usize,
    pub priority: i64,
}

#[derive(Clone)]
pub(super) struct Graph {
    pub controller: Arc<Controller>,
    /// `inventory_file` and `inventory_dir` for the hosts that are added next.
    pub origin: Arc<Map>,
    hosts: Vec<Host>,
    listed: IndexMap<Text, HostId>,
    /// The numbers of hosts that were listed before the sources were read again.
    former: HashMap<Text, HostId>,
    groups: IndexMap<Text, Group>,
}

impl Graph {
    pub fn new(controller: Arc<Controller>) -> Self {
        let (origin, listed, former, groups) = Default::default();
        Self { controller, origin, hosts: vec![Host::default()], listed, former, groups }.emptied()
    }

    /// A graph with nothing in it, in which hosts will get the numbers that they have in this one.
    pub fn emptied(&self) -> Self {
        let mut empty = Self {
            controller: self.controller.clone(),
            origin: Arc::default(),
            hosts: self.hosts.iter().map(|host| Host { name: host.name.clone(), ..Host::default() }).collect(),
            listed: IndexMap::new(),
            former: self.former.clone().into_iter().chain(self.listed.clone()).collect(),
            groups: IndexMap::new(),
        };
        let ids = ["all", "ungrouped"].map(|name| empty.add_group(&name.into()));
        debug_assert_eq!(ids, [ALL, UNGROUPED]);
        empty.attach(ALL, UNGROUPED);
        empty
    }

    pub fn host(&self, host: HostId) -> &Host {
        &self.hosts[host.0]
    }

    /// How many numbers have been given to hosts.
    pub fn host_count(&self) -> usize {
        self.hosts.len()
    }

    pub fn host_name(&self, host: HostId) -> &Text {
        self.host(host).name.get_or_init(|| LOCAL_NAMES[0].into())
    }

    pub fn listed(&self) -> &IndexMap<Text, HostId> {
        &self.listed
    }

    /// The host that a name for this machine stands for, when no host has that very name.
    pub fn local(&self, name: &str) -> Option<HostId> {
        LOCAL_NAMES.contains(&name).then(|| {
            let first = LOCAL_NAMES.iter().filter_map(|name| self.listed.get_index_of(*name)).min();
            first.map(|at| self.listed[at]).unwrap_or_else(|| {
                self.host(IMPLICIT_LOCALHOST).name.get_or_init(|| name.into());
                IMPLICIT_LOCALHOST
            })
        })
    }

    pub fn group(&self, group: GroupId) -> &Group {
        &self.groups[group.0]
    }

    pub fn group_name(&self, group: GroupId) -> &Text {
        self.groups.get_index(group.0).expect("groups are never removed").0
    }

    pub fn groups(&self) -> impl ExactSizeIterator<Item = GroupId> + use<> {
        (0..self.groups.len()).map(GroupId)
    }

    pub fn find_group(&self, name: &str) -> Option<GroupId> {
        self.groups.get_index_of(name).map(GroupId)
    }

    /// The host of that name, which is made if it is new. Only a new host takes the port.
    pub fn add_host(&mut self, name: &Text, port: Option<u16>) -> HostId {
        if let Some(known) = self.listed.get(name) {
            return *known;
        }
        let implicit = (self.host(IMPLICIT_LOCALHOST).name.get() == Some(name)).then_some(IMPLICIT_LOCALHOST);
        let id = self.former.get(name).copied().or(implicit).unwrap_or_else(|| {
            self.hosts.push(Host { name: Text::from(name.to_shared()).into(), ..Host::default() });
            HostId(self.hosts.len() - 1)
        });
        self.listed.insert(self.host_name(id).clone(), id);
        let host = &mut self.hosts[id.0];
        host.is_listed = true;
        host.layers.push(self.origin.clone());
        host.layers.extend(port.map(|port| Arc::new(Map::from_iter([(name.derive("ansible_port"), port)]))));
        id
    }

    /// The group of that name, which is made if it is new.
    pub fn add_group(&mut self, name: &Text) -> GroupId {
        let valid = self.valid_group_name(name);
        self.find_group(&valid).unwrap_or_else(|| {
            if valid != *name && self.controller.config.text(config::TRANSFORM_INVALID_GROUP_CHARS) == Some("always") {
                self.controller.warn(format!("the group `{name}` is renamed to `{valid}`"), name.location());
            }
            GroupId(self.groups.insert_full(valid, Group { priority: 1, ..Group::default() }).0)
        })
    }

    /// Unless asked to rename it, `web-eu` gets no warning: it works everywhere but after a dot, where it fails loudly.
    pub fn valid_group_name(&self, name: &Text) -> Text {
        match self.controller.config.text(config::TRANSFORM_INVALID_GROUP_CHARS) {
            Some("always" | "silently") => identifier(name).into(),
            _ => name.to_shared().into(),
        }
    }

    pub fn give_host(&mut self, host: HostId, variables: &Arc<Map>) {
        if !variables.is_empty() {
            self.hosts[host.0].layers.push(variables.clone());
        }
    }

    pub fn give_group(&mut self, group: GroupId, mut variables: Arc<Map>) -> Result<()> {
        let group = &mut self.groups[group.0];
        if let Some(priority) = variables.get(PRIORITY) {
            let wrong = || Error::syntax(format!("`{PRIORITY}` must be a whole number"));
            group.priority = priority.to_integer().ok_or_else(|| wrong().at(variables.location_of(PRIORITY)))?;
            Arc::make_mut(&mut variables).remove(PRIORITY);
        }
        if !variables.is_empty() {
            group.layers.push(variables);
        }
        Ok(())
    }

    /// Returns whether the host is new to the group.
    pub fn join(&mut self, group: GroupId, host: HostId) -> bool {
        let is_new = self.hosts[host.0].groups.insert(group);
        if is_new {
            self.groups[group.0].hosts.push(host);
        }
        is_new
    }

    /// Makes one group the child of another, and returns whether it was not yet.
    pub fn nest(&mut self, parent: GroupId, child: GroupId) -> Result<bool> {
        if self.group(child).parents.contains(&parent) {
            return Ok(false);
        }
        if child == ALL || self.with_ancestors([parent]).contains(&child) {
            let (child, parent) = (self.group_name(child), self.group_name(parent));
            return Err(Error::syntax(format!("`{child}` cannot be a child of `{parent}`: it would contain itself")));
        }
        self.attach(parent, child);
        Ok(true)
    }

    fn attach(&mut self, parent: GroupId, child: GroupId) {
        self.groups[parent.0].children.push(child);
        self.groups[child.0].parents.insert(parent);
        // Every group but `all` ends up below it, so the first level is taken for granted.
        let mut deeper = vec![(child, self.group(parent).depth.max(usize::from(parent != ALL)) + 1)];
        while let Some((group, depth)) = deeper.pop() {
            let group = &mut self.groups[group.0];
            if group.depth < depth {
                group.depth = depth;
                deeper.extend(group.children.iter().map(|child| (*child, depth + 1)));
            }
        }
    }

    /// Puts a group without a parent below `all`.
    pub fn settle_group(&mut self, group: GroupId) {
        if group != ALL && self.group(group).parents.is_empty() {
            self.attach(ALL, group);
        }
    }

    /// Leaves a listed host in `ungrouped` exactly if it has no other group.
    pub fn settle_host(&mut self, id: HostId) {
        let host = &mut self.hosts[id.0];
        if host.groups.iter().any(|group| ![ALL, UNGROUPED].contains(group)) {
            host.groups.swap_remove(&UNGROUPED);
        } else if host.is_listed {
            self.join(UNGROUPED, id);
        }
    }

    pub fn is_empty(&self, group: GroupId) -> bool {
        self.group(group).hosts.is_empty() && self.group(group).children.is_empty()
    }

    /// The group's own hosts, then those of its children, level by level.
    pub fn members(&self, top: GroupId) -> IndexSet<HostId> {
        let groups = closure([top], |group| self.group(group).children.iter().copied());
        let hosts = groups.into_iter().flat_map(|group| self.own_hosts(group));
        hosts.filter(|host| top != ALL || self.host(*host).is_listed).collect()
    }

    pub fn own_hosts(&self, group: GroupId) -> impl Iterator<Item = HostId> {
        self.group(group).hosts.iter().copied().filter(move |host| self.host(*host).groups.contains(&group))
    }

    /// The host's groups and their ancestors, apart from `all`. Those whose variables are weakest come first.
    pub fn groups_of(&self, host: HostId) -> Vec<GroupId> {
        let mut groups = Vec::from_iter(self.with_ancestors(self.host(host).groups.iter().copied()));
        groups.retain(|group| *group != ALL);
        groups.sort_by_key(|id| (self.group(*id).depth.max(1), self.group(*id).priority, self.group_name(*id)));
        groups
    }

    fn with_ancestors(&self, groups: impl IntoIterator<Item = GroupId>) -> IndexSet<GroupId> {
        closure(groups, |group| self.group(group).parents.iter().copied())
    }

    /// Each group's name, with the names of its members.
    pub fn to_value(&self) -> Value {
        let names = |group| self.members(group).into_iter().map(|host| self.host_name(host)).collect::<Value>();
        self.groups().map(|group| (self.group_name(group), names(group))).collect::<Map>().into()
    }
}

/// The groups that `next` leads to from `start`, nearest first.
fn closure<Next: Iterator<Item = GroupId>>(
    start: impl IntoIterator<Item = GroupId>,
    next: impl Fn(GroupId) -> Next,
) -> IndexSet<GroupId> {
    let (mut found, mut done) = (IndexSet::from_iter(start), 0);
    while let Some(group) = found.get_index(done).copied() {
        found.extend(next(group));
        done += 1;
    }
    found
}

/// The name with `_` for each character that a variable's name cannot have there.
pub(super) fn identifier(name: &str) -> String {
    let fits = |at, c: char| c.is_alphanumeric() && !(at == 0 && c.is_numeric());
    name.char_indices().map(|(at, c)| if fits(at, c) { c } else { '_' }).collect()
}
