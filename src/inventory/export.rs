//! Exports the inventory in the formats of `ansible-inventory`.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;

use super::graph::{ALL, GroupId, PRIORITY_VARIABLE};
use super::layers::{LayerSource, combine};
use super::vars_plugins::{Owner, Stage};
use super::{HostId, Inventory};
use crate::controller::Secrets;
use crate::map;
use crate::template::TaskSecrets;
use crate::value::{Error, Map, Result, Value};

/// The variables that Ansible defines itself when it reads an inventory. An export leaves them out.
const MAGIC_VARIABLES: [&str; 5] =
    ["group_names", "inventory_dir", "inventory_file", "inventory_hostname", "inventory_hostname_short"];

/// An inventory to export, limited to the hosts that `--limit` selects.
pub struct InventoryExport<'a> {
    inventory: &'a Inventory,
    hosts: HashSet<HostId>,
    placement: VariablePlacement,
}

/// Where an export shows the variables.
pub enum VariablePlacement {
    /// Each host shows all variables that apply to it, overridden by the `extra` variables.
    OnHosts { extra: Vec<Arc<Map>> },
    /// Each variable is shown on the host or group that defines it.
    WhereDefined,
}

/// The groups and hosts that the YAML export already holds in full. When one appears again, only its name is written.
#[derive(Default)]
struct AlreadyExported {
    groups: HashSet<GroupId>,
    hosts: HashSet<HostId>,
}

impl Inventory {
    /// Returns the host that a name or a pattern selects. Fails unless there is exactly one.
    pub fn select_one(&self, pattern: &str) -> Result<HostId> {
        if let Some(host) = self.find(pattern) {
            return Ok(host);
        }
        let is_pattern = self.graph.find_group(pattern).is_some() || pattern.contains(['*', '?', '[', '~', ':', ',']);
        match if is_pattern { self.select(pattern)? } else { Vec::new() }[..] {
            [host] => Ok(host),
            [] => Err(Error::new(format!("there is no host `{pattern}`")).suggest(pattern, self.graph.listed().keys())),
            ref hosts => Err(Error::new(format!("`{pattern}` matches {} hosts", hosts.len()))
                .hint(format!("name one, such as `{}`", self.name(hosts[0])))),
        }
    }
}

impl<'a> InventoryExport<'a> {
    pub fn new(inventory: &'a Inventory, limit: Option<&str>, placement: VariablePlacement) -> Result<Self> {
        inventory.check_vars_plugins()?;
        let hosts = inventory.select_limit(limit.unwrap_or_default())?.into_iter().collect();
        Ok(Self { inventory, hosts, placement })
    }

    /// The inventory in the format that an inventory script prints for `--list`.
    pub fn as_script_output(&self) -> Result<Value> {
        let graph = &self.inventory.graph;
        let mut output = Map::new();
        let mut hostvars = Map::new();
        self.prefetch()?;
        for group in graph.groups() {
            let entry = without_empty(map! {
                "hosts" => self.direct_hosts(group).map(|host| graph.host_name(host)).collect::<Value>(),
                "children" => graph.group(group).children.iter().map(|child| graph.group_name(*child)).collect::<Value>(),
                "vars" => mark_unsafe(&self.exported_group_variables(group)?.into()),
            });
            output.insert(graph.group_name(group), entry);
        }
        for host in self.inventory.hosts().into_iter().filter(|host| self.hosts.contains(host)) {
            hostvars.insert(graph.host_name(host), mark_unsafe(&self.host_variables(host)?.into()));
        }
        output.insert("_meta", map! { "hostvars" => without_empty(hostvars), "profile" => "inventory_legacy" });
        Ok(without_empty(output).into())
    }

    /// The inventory in the format of a YAML inventory file.
    pub fn as_yaml_source(&self) -> Result<Value> {
        self.prefetch()?;
        Ok(without_empty(map! { "all" => self.yaml_group(ALL, &mut AlreadyExported::default())? }).into())
    }

    fn yaml_group(&self, group: GroupId, seen: &mut AlreadyExported) -> Result<Map> {
        let graph = &self.inventory.graph;
        let mut children = Map::new();
        let mut hosts = Map::new();
        for child in graph.group(group).children.iter().copied() {
            let is_new = seen.groups.insert(child);
            let branch = if is_new { self.yaml_group(child, seen)? } else { Map::new() };
            if !is_new || !branch.is_empty() {
                children.insert(graph.group_name(child), branch);
            }
        }
        for host in self.direct_hosts(group) {
            hosts.insert(
                graph.host_name(host),
                if seen.hosts.insert(host) { self.host_variables(host)? } else { Map::new() },
            );
        }
        Ok(without_empty(
            map! { "children" => children, "hosts" => hosts, "vars" => self.exported_group_variables(group)? },
        ))
    }

    pub fn graph(&self, root: &str) -> Result<String> {
        GraphPrinter { export: self, shows_variables: false, text: String::new() }.print_from(root)
    }

    pub fn graph_with_variables(&self, root: &str) -> Result<String> {
        self.prefetch()?;
        GraphPrinter { export: self, shows_variables: true, text: String::new() }.print_from(root)
    }

    /// A host's variables, unrendered.
    pub fn host_variables(&self, host: HostId) -> Result<Map> {
        self.read(&self.host_parts(host))
    }

    fn host_parts(&self, host: HostId) -> Vec<LayerSource<'a>> {
        let Inventory { graph, variables, .. } = self.inventory;
        match &self.placement {
            VariablePlacement::OnHosts { extra } => {
                variables.of_host(graph, host).into_iter().chain([LayerSource::Given(extra.clone())]).collect()
            }
            VariablePlacement::WhereDefined => {
                variables.of_owner(graph.host(host).layers.clone(), &Owner::Host(graph.host_name(host).clone()))
            }
        }
    }

    /// Asks the vars plugins about all exported hosts at once.
    fn prefetch(&self) -> Result<()> {
        let hosts = self.inventory.hosts().into_iter().filter(|host| self.hosts.contains(host));
        self.inventory.variables.prefetch(
            &self.inventory.graph,
            hosts.flat_map(|host| self.host_parts(host)),
            Stage::All,
        )
    }

    fn group_variables(&self, id: GroupId) -> Result<Map> {
        let Inventory { graph, variables, .. } = self.inventory;
        let group = graph.group(id);
        let mut parts = variables.of_owner(group.layers.clone(), &Owner::Groups(vec![graph.group_name(id).clone()]));
        if group.priority != 1 {
            parts.push(LayerSource::Given(vec![Arc::new(map! { PRIORITY_VARIABLE => group.priority })]));
        }
        self.read(&parts)
    }

    /// A group's variables, or none if the export shows variables on the hosts.
    fn exported_group_variables(&self, group: GroupId) -> Result<Map> {
        if matches!(self.placement, VariablePlacement::WhereDefined) {
            self.group_variables(group)
        } else {
            Ok(Map::new())
        }
    }

    fn read(&self, parts: &[LayerSource]) -> Result<Map> {
        let graph = &self.inventory.graph;
        let mut variables = combine(&self.inventory.variables.read(graph, parts, Some(Stage::All))?, &graph.controller);
        variables.retain(|name, _| name.as_str().is_none_or(|name| !MAGIC_VARIABLES.contains(&name)));
        Ok(variables)
    }

    /// The group's direct hosts within the limit. `all` has none, since its hosts are shown under their other groups or
    /// under `ungrouped`.
    fn direct_hosts(&self, group: GroupId) -> impl Iterator<Item = HostId> {
        self.inventory.graph.direct_hosts(group).filter(move |host| group != ALL && self.hosts.contains(host))
    }
}

/// Prints the tree of groups and hosts, as `ansible-inventory --graph` does.
struct GraphPrinter<'a> {
    export: &'a InventoryExport<'a>,
    shows_variables: bool,
    text: String,
}

impl GraphPrinter<'_> {
    fn print_from(mut self, root: &str) -> Result<String> {
        let graph = &self.export.inventory.graph;
        let names = graph.groups().map(|group| graph.group_name(group));
        let unknown = || Error::new(format!("there is no group `{root}`")).suggest(root, names);
        self.print_group(graph.find_group(root).ok_or_else(unknown)?, 0)?;
        Ok(self.text)
    }

    fn print_group(&mut self, group: GroupId, depth: usize) -> Result<()> {
        let export = self.export;
        let graph = &export.inventory.graph;
        self.print_line(&format!("@{}:", graph.group_name(group)), depth);
        graph.group(group).children.iter().try_for_each(|child| self.print_group(*child, depth + 1))?;
        for host in export.direct_hosts(group) {
            self.print_line(graph.host_name(host), depth + 1);
            self.print_variables(|| export.host_variables(host), depth + 2)?;
        }
        self.print_variables(|| export.group_variables(group), depth + 1)
    }

    fn print_variables(&mut self, read: impl FnOnce() -> Result<Map>, depth: usize) -> Result<()> {
        let variables = if self.shows_variables { read()? } else { Map::new() };
        let secrets = TaskSecrets::new(&self.export.inventory.graph.controller.secrets);
        let variables = secrets.mask(&variables.into()).into_map().unwrap_or_default();
        let masked =
            |leaf: &Value| if matches!(leaf, Value::Encrypted(_)) { Secrets::MASK.into() } else { leaf.clone() };
        for (name, value) in variables.iter().sorted_by_key(|(name, _)| name.to_string()) {
            self.print_line(&format!("{{{name} = {}}}", map_leaves(value, &masked)), depth);
        }
        Ok(())
    }

    fn print_line(&mut self, text: &str, depth: usize) {
        self.text += &format!("{}{}{text}\n", "  |".repeat(depth), if depth > 0 { "--" } else { "" });
    }
}

fn without_empty(mut entries: Map) -> Map {
    entries.retain(|_, value| value.is_truthy());
    entries
}

/// Wraps untrusted text in `__ansible_unsafe`, so that it is still not templated when the output is read as an
/// inventory.
fn mark_unsafe(value: &Value) -> Value {
    map_leaves(value, &|leaf| match leaf {
        Value::Text(text) if !text.is_trusted() => map! { "__ansible_unsafe" => text }.into(),
        other => other.clone(),
    })
}

fn map_leaves(value: &Value, change: &dyn Fn(&Value) -> Value) -> Value {
    match value {
        Value::List(items) => items.iter().map(|item| map_leaves(item, change)).collect(),
        Value::Map(map) => map.iter().map(|(key, item)| (key, map_leaves(item, change))).collect::<Map>().into(),
        leaf => change(leaf),
    }
}
