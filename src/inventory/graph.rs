//! The graph of hosts and groups, with the variables that the inventory sources gave them.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use indexmap::{IndexMap, IndexSet};

use super::HostId;
use crate::controller::{Controller, config};
use crate::value::{Error, Map, Result, Text, Value};

const LOCALHOST_NAMES: [&str; 3] = ["localhost", "127.0.0.1", "::1"];
pub(super) const PRIORITY_VARIABLE: &str = "ansible_group_priority";

pub(super) const IMPLICIT_LOCALHOST: HostId = HostId(0);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct GroupId(usize);

pub(super) const ALL: GroupId = GroupId(0);
pub(super) const UNGROUPED: GroupId = GroupId(1);

#[derive(Clone, Default)]
pub(super) struct HostNode {
    /// The implicit localhost takes the name by which it is first requested.
    name: OnceLock<Text>,
    /// Whether a source or a play has added the host. It is false for the implicit localhost, and for a host that a
    /// refresh removed.
    pub is_listed: bool,
    pub layers: Vec<Arc<Map>>,
    pub groups: IndexSet<GroupId>,
}

#[derive(Clone, Default)]
pub(super) struct GroupNode {
    pub layers: Vec<Arc<Map>>,
    /// The hosts in the order in which they were added. A host that has left `ungrouped` stays in this list, so that
    /// leaving takes constant time. [`InventoryGraph::direct_hosts`] filters it out.
    hosts: Vec<HostId>,
    pub children: Vec<GroupId>,
    parents: IndexSet<GroupId>,
    /// The length of the longest path from `all` to this group.
    depth: usize,
    pub priority: i64,
}

#[derive(Clone)]
pub(super) struct InventoryGraph {
    pub controller: Arc<Controller>,
    /// `inventory_file` and `inventory_dir` for the hosts that are added next.
    pub source_variables: Arc<Map>,
    /// The error of the first source that was passed over although it would stop any other run.
    pub failure: Option<Error>,
    hosts: Vec<HostNode>,
    listed: IndexMap<Text, HostId>,
    /// The ids of the hosts that were listed before the sources were read again.
    previous_ids: HashMap<Text, HostId>,
    groups: IndexMap<Text, GroupNode>,
}

impl InventoryGraph {
    pub(super) fn new(controller: Arc<Controller>) -> Self {
        let blank = Self {
            failure: None,
            controller,
            source_variables: Arc::default(),
            hosts: vec![HostNode::default()],
            listed: IndexMap::new(),
            previous_ids: HashMap::new(),
            groups: IndexMap::new(),
        };
        blank.empty_with_same_ids()
    }

    /// Returns a graph with only `all` and `ungrouped`, in which a host that is added again gets the id that it has in
    /// this graph.
    pub(super) fn empty_with_same_ids(&self) -> Self {
        let mut empty = Self {
            failure: None,
            controller: self.controller.clone(),
            source_variables: Arc::default(),
            hosts: self.hosts.iter().map(|host| HostNode { name: host.name.clone(), ..HostNode::default() }).collect(),
            listed: IndexMap::new(),
            previous_ids: self.previous_ids.clone().into_iter().chain(self.listed.clone()).collect(),
            groups: IndexMap::new(),
        };
        let ids = ["all", "ungrouped"].map(|name| empty.add_group(&name.into()));
        debug_assert_eq!(ids, [ALL, UNGROUPED]);
        empty.link_groups(ALL, UNGROUPED);
        empty
    }

    pub(super) fn host(&self, host: HostId) -> &HostNode {
        &self.hosts[host.0]
    }

    /// How many host ids have been assigned, including those of hosts that are not listed.
    pub(super) fn host_count(&self) -> usize {
        self.hosts.len()
    }

    pub(super) fn host_name(&self, host: HostId) -> &Text {
        self.host(host).name.get_or_init(|| LOCALHOST_NAMES[0].into())
    }

    pub(super) fn listed(&self) -> &IndexMap<Text, HostId> {
        &self.listed
    }

    /// Resolves `localhost`, `127.0.0.1` or `::1` when no host has exactly that name: to the first listed host with one
    /// of these names, or else to the implicit localhost.
    pub(super) fn find_localhost(&self, name: &str) -> Option<HostId> {
        LOCALHOST_NAMES.contains(&name).then(|| {
            let first = LOCALHOST_NAMES.iter().filter_map(|name| self.listed.get_index_of(*name)).min();
            first.map_or_else(
                || {
                    self.host(IMPLICIT_LOCALHOST).name.get_or_init(|| name.into());
                    IMPLICIT_LOCALHOST
                },
                |index| self.listed[index],
            )
        })
    }

    pub(super) fn group(&self, group: GroupId) -> &GroupNode {
        &self.groups[group.0]
    }

    pub(super) fn group_name(&self, group: GroupId) -> &Text {
        self.groups.get_index(group.0).expect("groups are never removed").0
    }

    pub(super) fn groups(&self) -> impl ExactSizeIterator<Item = GroupId> + use<> {
        (0..self.groups.len()).map(GroupId)
    }

    pub(super) fn find_group(&self, name: &str) -> Option<GroupId> {
        self.groups.get_index_of(name).map(GroupId)
    }

    /// Returns the host of that name, and creates it if it is new. `port` applies only to a new host.
    pub(super) fn add_host(&mut self, name: &Text, port: Option<u16>) -> HostId {
        if let Some(known) = self.listed.get(name) {
            return *known;
        }
        let implicit = (self.host(IMPLICIT_LOCALHOST).name.get() == Some(name)).then_some(IMPLICIT_LOCALHOST);
        let id = self.previous_ids.get(name).copied().or(implicit).unwrap_or_else(|| {
            self.hosts.push(HostNode { name: Text::from(name.to_shared()).into(), ..HostNode::default() });
            HostId(self.hosts.len() - 1)
        });
        self.listed.insert(self.host_name(id).clone(), id);
        let host = &mut self.hosts[id.0];
        host.is_listed = true;
        host.layers.push(self.source_variables.clone());
        host.layers.extend(port.map(|port| Arc::new(Map::from_iter([(name.derive("ansible_port"), port)]))));
        id
    }

    /// Returns the group of that name, and creates it if it is new.
    pub(super) fn add_group(&mut self, name: &Text) -> GroupId {
        let valid = self.valid_group_name(name);
        self.find_group(&valid).unwrap_or_else(|| {
            if valid != *name && self.controller.config.text(config::TRANSFORM_INVALID_GROUP_CHARS) == Some("always") {
                self.controller.warn(format!("the group `{name}` is renamed to `{valid}`"), name.location());
            }
            GroupId(self.groups.insert_full(valid, GroupNode { priority: 1, ..GroupNode::default() }).0)
        })
    }

    /// Replaces the invalid characters of a group's name if the configuration asks for that. Otherwise a name such as
    /// `web-eu` is kept without a warning: it works everywhere except after a dot in a template, where it causes a
    /// clear error.
    pub(super) fn valid_group_name(&self, name: &Text) -> Text {
        match self.controller.config.text(config::TRANSFORM_INVALID_GROUP_CHARS) {
            Some("always" | "silently") => to_identifier(name).into(),
            _ => name.to_shared().into(),
        }
    }

    pub(super) fn add_host_variables(&mut self, host: HostId, variables: &Arc<Map>) {
        if !variables.is_empty() {
            self.hosts[host.0].layers.push(variables.clone());
        }
    }

    pub(super) fn add_group_variables(&mut self, group: GroupId, mut variables: Arc<Map>) -> Result<()> {
        let group = &mut self.groups[group.0];
        if let Some(priority) = variables.get(PRIORITY_VARIABLE) {
            let type_error = || Error::syntax(format!("`{PRIORITY_VARIABLE}` must be a whole number"));
            group.priority =
                priority.to_integer().ok_or_else(|| type_error().at(variables.location_of(PRIORITY_VARIABLE)))?;
            Arc::make_mut(&mut variables).remove(PRIORITY_VARIABLE);
        }
        if !variables.is_empty() {
            group.layers.push(variables);
        }
        Ok(())
    }

    /// Returns whether the host is new to the group.
    pub(super) fn add_to_group(&mut self, group: GroupId, host: HostId) -> bool {
        let is_new = self.hosts[host.0].groups.insert(group);
        if is_new {
            self.groups[group.0].hosts.push(host);
        }
        is_new
    }

    /// Makes one group the child of another, and returns whether that link is new. Fails if it would create a cycle.
    pub(super) fn add_child_group(&mut self, parent: GroupId, child: GroupId) -> Result<bool> {
        if self.group(child).parents.contains(&parent) {
            return Ok(false);
        }
        if child == ALL || self.with_ancestors([parent]).contains(&child) {
            let (child, parent) = (self.group_name(child), self.group_name(parent));
            return Err(Error::syntax(format!("`{child}` cannot be a child of `{parent}`: it would contain itself")));
        }
        self.link_groups(parent, child);
        Ok(true)
    }

    fn link_groups(&mut self, parent: GroupId, child: GroupId) {
        self.groups[parent.0].children.push(child);
        self.groups[child.0].parents.insert(parent);
        // Every other group ends up below `all`, so a parent counts as at least one level deep even before it is
        // linked.
        let mut pending = vec![(child, self.group(parent).depth.max(usize::from(parent != ALL)) + 1)];
        while let Some((group, depth)) = pending.pop() {
            let group = &mut self.groups[group.0];
            if group.depth < depth {
                group.depth = depth;
                pending.extend(group.children.iter().map(|child| (*child, depth + 1)));
            }
        }
    }

    /// Makes a group that has no parent a child of `all`.
    pub(super) fn ensure_parent(&mut self, group: GroupId) {
        if group != ALL && self.group(group).parents.is_empty() {
            self.link_groups(ALL, group);
        }
    }

    /// Puts a listed host in `ungrouped` if it has no other group than `all`, and takes it out otherwise.
    pub(super) fn update_ungrouped(&mut self, id: HostId) {
        let host = &mut self.hosts[id.0];
        if host.groups.iter().any(|group| ![ALL, UNGROUPED].contains(group)) {
            host.groups.swap_remove(&UNGROUPED);
        } else if host.is_listed {
            self.add_to_group(UNGROUPED, id);
        }
    }

    pub(super) fn is_group_empty(&self, group: GroupId) -> bool {
        self.group(group).hosts.is_empty() && self.group(group).children.is_empty()
    }

    /// The group's own hosts, then those of its children, level by level.
    pub(super) fn members(&self, top: GroupId) -> IndexSet<HostId> {
        let groups = reachable_groups([top], |group| self.group(group).children.iter().copied());
        let hosts = groups.into_iter().flat_map(|group| self.direct_hosts(group));
        hosts.filter(|host| top != ALL || self.host(*host).is_listed).collect()
    }

    pub(super) fn direct_hosts(&self, group: GroupId) -> impl Iterator<Item = HostId> {
        self.group(group).hosts.iter().copied().filter(move |host| self.host(*host).groups.contains(&group))
    }

    /// The host's groups and their ancestors, apart from `all`, from lowest to highest variable precedence.
    pub(super) fn groups_of(&self, host: HostId) -> Vec<GroupId> {
        let mut groups = Vec::from_iter(self.with_ancestors(self.host(host).groups.iter().copied()));
        groups.retain(|group| *group != ALL);
        groups.sort_by_key(|id| (self.group(*id).depth.max(1), self.group(*id).priority, self.group_name(*id)));
        groups
    }

    fn with_ancestors(&self, groups: impl IntoIterator<Item = GroupId>) -> IndexSet<GroupId> {
        reachable_groups(groups, |group| self.group(group).parents.iter().copied())
    }

    /// Builds the `groups` variable: each group's name, with the names of its members.
    pub(super) fn to_value(&self) -> Value {
        let names = |group| self.members(group).into_iter().map(|host| self.host_name(host)).collect::<Value>();
        self.groups().map(|group| (self.group_name(group), names(group))).collect::<Map>().into()
    }
}

/// The `start` groups and all that are reachable from them through `next`, in breadth-first order.
fn reachable_groups<Next: Iterator<Item = GroupId>>(
    start: impl IntoIterator<Item = GroupId>,
    next: impl Fn(GroupId) -> Next,
) -> IndexSet<GroupId> {
    let mut found = IndexSet::from_iter(start);
    let mut visited = 0;
    while let Some(group) = found.get_index(visited).copied() {
        found.extend(next(group));
        visited += 1;
    }
    found
}

/// Replaces each character that is not valid at its position in a variable's name with `_`.
pub(super) fn to_identifier(name: &str) -> String {
    let is_valid = |index, c: char| c.is_alphanumeric() && !(index == 0 && c.is_numeric());
    name.char_indices().map(|(index, c)| if is_valid(index, c) { c } else { '_' }).collect()
}
