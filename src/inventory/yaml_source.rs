//! Reads inventories in YAML or JSON format: groups with their `hosts`, `vars` and `children`.

use std::sync::Arc;

use super::address;
use super::graph::{GroupId, InventoryGraph};
use crate::value::{Error, Map, Result, Text, Value, closest_match};

const GROUP_KEYS: [&str; 3] = ["hosts", "vars", "children"];

pub(super) fn read(graph: &mut InventoryGraph, groups: &Map) -> Result<()> {
    groups.iter().try_for_each(|(name, body)| read_group(graph, name, body).map(drop))
}

fn read_group(graph: &mut InventoryGraph, name: &Value, body: &Value) -> Result<Option<GroupId>> {
    let place = name.location().or(body.location());
    let (Some(name), Value::Map(_) | Value::Null) = (name.as_text(), body) else {
        let message = format!("`{name}` is skipped: a group has text for its name, and holds a mapping or nothing");
        graph.controller.warn(message, place);
        return Ok(None);
    };
    let id = graph.add_group(name);
    for (key, section) in body.as_map().into_iter().flatten() {
        let description = format_args!("`{key}` of the group `{name}`");
        match key.as_str() {
            Some("hosts") => read_hosts(graph, id, &*section_entries(section, key, &description)?)?,
            Some("vars") => graph.add_group_variables(id, section_entries(section, key, &description)?)?,
            Some("children") => {
                for (name, body) in section_entries(section, key, &description)?.iter() {
                    if let Some(child) = read_group(graph, name, body)? {
                        graph.add_child_group(id, child).map_err(|error| error.at(name.location()))?;
                    }
                }
            }
            _ => {
                let hint = match closest_match(&key.to_string(), GROUP_KEYS) {
                    Some(known) => format!("did you mean `{known}`?"),
                    None => "a group holds only `hosts`, `vars` and `children`".to_owned(),
                };
                graph.controller.warn(format!("{description} is skipped; {hint}"), key.location().or(place));
            }
        }
    }
    Ok(Some(id))
}

/// Reads a group's `hosts`, `vars` or `children` as a mapping. A single name counts as a mapping with that one key.
fn section_entries(section: &Value, key: &Value, description: &dyn std::fmt::Display) -> Result<Arc<Map>> {
    match section {
        Value::Map(entries) => Ok(entries.clone()),
        Value::Null => Ok(Arc::default()),
        Value::Text(name) => Ok(Arc::new(Map::from_iter([(name, Value::Null)]))),
        other => Err(Error::syntax(format!("{description} must be a mapping, not {}", other.kind()))
            .at(key.location())
            .hint("write each entry as `name:`, without a `-` before it")),
    }
}

fn read_hosts(graph: &mut InventoryGraph, group: GroupId, hosts: &Map) -> Result<()> {
    for (name, body) in hosts {
        let name = host_name(name).map_err(|error| error.at(body.location().or(hosts.location())))?;
        let variables = host_variables(name, body)?;
        for host in address::add_hosts(graph, name)? {
            graph.add_to_group(group, host);
            graph.add_host_variables(host, &variables);
        }
    }
    Ok(())
}

pub(super) fn host_name(name: &Value) -> Result<&Text> {
    name.as_text().filter(|name| !name.is_empty()).ok_or_else(|| {
        Error::syntax(format!("`{}` is not the name of a host", name.repr()))
            .at(name.location())
            .hint("put quotes around a name that looks like a number or a boolean")
    })
}

pub(super) fn host_variables(name: &Text, body: &Value) -> Result<Arc<Map>> {
    match body {
        Value::Map(variables) => Ok(variables.clone()),
        _ if !body.is_truthy() => Ok(Arc::default()),
        _ => Err(Error::syntax(format!("the variables of `{name}` must be a mapping, not {}", body.kind()))
            .at(name.location())),
    }
}
