//! The inventory as other programs read it, in the forms of `ansible-inventory`.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;

use super::graph::{ALL, GroupId, PRIORITY};
use super::layers::{VariableFiles, in_order};
use super::{HostId, Inventory};
use crate::controller::{Secrets, config};
use crate::map;
use crate::value::{Error, Map, Result, Value};

/// What reading an inventory defines by itself, and would define again.
const IMPLIED: [&str; 5] =
    ["group_names", "inventory_dir", "inventory_file", "inventory_hostname", "inventory_hostname_short"];

pub struct Export<'a> {
    inventory: &'a Inventory,
    hosts: HashSet<HostId>,
    placement: Placement,
}

/// Where variables are shown.
pub enum Placement {
    /// Each host has all that apply to it, and `extra` on top.
    OnHosts {
        extra: Vec<Arc<Map>>,
    },
    WhereDefined,
}

/// What has been written out, and is only named when it comes again.
#[derive(Default)]
struct Seen {
    groups: HashSet<GroupId>,
    hosts: HashSet<HostId>,
}

impl Inventory {
    /// The one host that a name or a pattern stands for.
    pub fn only(&self, pattern: &str) -> Result<HostId> {
        if let Some(host) = self.find(pattern) {
            return Ok(host);
        }
        let is_pattern = self.graph.find_group(pattern).is_some() || pattern.contains(['*', '?', '[', '~', ':', ',']);
        match if is_pattern { self.select(pattern)? } else { Vec::new() }[..] {
            [host] => Ok(host),
            [] => Err(Error::new(format!("there is no host `{pattern}`")).suggest(pattern, self.graph.listed().keys())),
            ref hosts => Err(Error::new(format!("`{pattern}` stands for {} hosts", hosts.len()))
                .hint(format!("name one, such as `{}`", self.name(hosts[0])))),
        }
    }
}

impl<'a> Export<'a> {
    pub fn new(inventory: &'a Inventory, limit: Option<&str>, placement: Placement) -> Result<Self> {
        let hosts = inventory.select_limit(limit.unwrap_or_default())?.into_iter().collect();
        Ok(Self { inventory, hosts, placement })
    }

    /// What an inventory script prints for `--list`.
    pub fn as_script_output(&self) -> Result<Value> {
        let (graph, mut output, mut hostvars) = (&self.inventory.graph, Map::new(), Map::new());
        for group in graph.groups() {
            let entry = without_empty(map! {
                "hosts" => self.own_hosts(group).map(|host| graph.host_name(host)).collect::<Value>(),
                "children" => graph.group(group).children.iter().map(|it| graph.group_name(*it)).collect::<Value>(),
                "vars" => marked_unsafe(&self.exported(group)?.into()),
            });
            output.insert(graph.group_name(group), entry);
        }
        for host in self.inventory.hosts().into_iter().filter(|host| self.hosts.contains(host)) {
            hostvars.insert(graph.host_name(host), marked_unsafe(&self.host(host)?.into()));
        }
        output.insert("_meta", map! { "hostvars" => without_empty(hostvars), "profile" => "inventory_legacy" });
        Ok(without_empty(output).into())
    }

    /// What a YAML inventory file holds.
    pub fn as_yaml_source(&self) -> Result<Value> {
        Ok(without_empty(map! { "all" => self.branch(ALL, &mut Seen::default())? }).into())
    }

    fn branch(&self, group: GroupId, seen: &mut Seen) -> Result<Map> {
        let (graph, mut children, mut hosts) = (&self.inventory.graph, Map::new(), Map::new());
        for child in graph.group(group).children.iter().copied() {
            let is_new = seen.groups.insert(child);
            let branch = if is_new { self.branch(child, seen)? } else { Map::new() };
            if !is_new || !branch.is_empty() {
                children.insert(graph.group_name(child), branch);
            }
        }
        for host in self.own_hosts(group) {
            hosts.insert(graph.host_name(host), if seen.hosts.insert(host) { self.host(host)? } else { Map::new() });
        }
        Ok(without_empty(map! { "children" => children, "hosts" => hosts, "vars" => self.exported(group)? }))
    }

    pub fn graph(&self, top: &str) -> Result<String> {
        Drawing { export: self, shows_variables: false, text: String::new() }.of(top)
    }

    pub fn graph_with_variables(&self, top: &str) -> Result<String> {
        Drawing { export: self, shows_variables: true, text: String::new() }.of(top)
    }

    /// A host's variables as they were written.
    pub fn host(&self, host: HostId) -> Result<Map> {
        let graph = &self.inventory.graph;
        let layers = match &self.placement {
            Placement::OnHosts { extra } => [&self.inventory.layers(host)?[..], &extra[..]].concat(),
            Placement::WhereDefined => {
                let mut layers = graph.host(host).layers.clone();
                for files in self.files() {
                    layers.extend_from_slice(files.hosts.layers(graph.host_name(host), &graph.controller)?);
                }
                layers
            }
        };
        Ok(self.combined(&layers))
    }

    fn group(&self, id: GroupId) -> Result<Map> {
        let graph = &self.inventory.graph;
        let group = graph.group(id);
        let mut layers = group.layers.clone();
        for files in self.files() {
            layers.extend_from_slice(files.groups.layers(graph.group_name(id), &graph.controller)?);
        }
        layers.extend((group.priority != 1).then(|| Arc::new(map! { PRIORITY => group.priority })));
        Ok(self.combined(&layers))
    }

    /// A group's variables, unless its hosts show them.
    fn exported(&self, group: GroupId) -> Result<Map> {
        if matches!(self.placement, Placement::WhereDefined) { self.group(group) } else { Ok(Map::new()) }
    }

    fn files(&self) -> Vec<&'a VariableFiles> {
        in_order(&self.inventory.beside_sources, self.inventory.beside_playbook.as_ref())
    }

    fn combined(&self, layers: &[Arc<Map>]) -> Map {
        let merges = self.inventory.graph.controller.config.text(config::DEFAULT_HASH_BEHAVIOUR) == Some("merge");
        let combine = if merges { Map::merge } else { Map::overlay };
        let mut variables = Map::new();
        layers.iter().for_each(|layer| combine(&mut variables, layer));
        variables.retain(|name, _| name.as_str().is_none_or(|name| !IMPLIED.contains(&name)));
        variables
    }

    /// Those of `all` are shown under their other groups, or under `ungrouped`.
    fn own_hosts(&self, group: GroupId) -> impl Iterator<Item = HostId> {
        self.inventory.graph.own_hosts(group).filter(move |host| group != ALL && self.hosts.contains(host))
    }
}

struct Drawing<'a> {
    export: &'a Export<'a>,
    shows_variables: bool,
    text: String,
}

impl Drawing<'_> {
    fn of(mut self, top: &str) -> Result<String> {
        let graph = &self.export.inventory.graph;
        let names = graph.groups().map(|group| graph.group_name(group));
        let unknown = || Error::new(format!("there is no group `{top}`")).suggest(top, names);
        self.group(graph.find_group(top).ok_or_else(unknown)?, 0)?;
        Ok(self.text)
    }

    fn group(&mut self, group: GroupId, depth: usize) -> Result<()> {
        let export = self.export;
        let graph = &export.inventory.graph;
        self.line(&format!("@{}:", graph.group_name(group)), depth);
        graph.group(group).children.iter().try_for_each(|child| self.group(*child, depth + 1))?;
        for host in export.own_hosts(group) {
            self.line(graph.host_name(host), depth + 1);
            self.variables(|| export.host(host), depth + 2)?;
        }
        self.variables(|| export.group(group), depth + 1)
    }

    fn variables(&mut self, read: impl FnOnce() -> Result<Map>, depth: usize) -> Result<()> {
        let variables = if self.shows_variables { read()? } else { Map::new() };
        let masked =
            |leaf: &Value| if matches!(leaf, Value::Encrypted(_)) { Secrets::MASK.into() } else { leaf.clone() };
        for (name, value) in variables.iter().sorted_by_key(|(name, _)| name.to_string()) {
            self.line(&format!("{{{name} = {}}}", with_leaves(value, &masked)), depth);
        }
        Ok(())
    }

    fn line(&mut self, text: &str, depth: usize) {
        self.text += &format!("{}{}{text}\n", "  |".repeat(depth), if depth > 0 { "--" } else { "" });
    }
}

fn without_empty(mut entries: Map) -> Map {
    entries.retain(|_, value| value.is_truthy());
    entries
}

/// Marks the text that must not be templated, so that it stays so for whoever reads the output as an inventory.
fn marked_unsafe(value: &Value) -> Value {
    with_leaves(value, &|leaf| match leaf {
        Value::Text(text) if !text.is_trusted() => map! { "__ansible_unsafe" => text }.into(),
        other => other.clone(),
    })
}

fn with_leaves(value: &Value, change: &dyn Fn(&Value) -> Value) -> Value {
    match value {
        Value::List(items) => items.iter().map(|item| with_leaves(item, change)).collect(),
        Value::Map(map) => map.iter().map(|(key, item)| (key, with_leaves(item, change))).collect::<Map>().into(),
        leaf => change(leaf),
    }
}
