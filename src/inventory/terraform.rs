//! Reads an inventory from the `ansible_host` and `ansible_group` resources in a Terraform or OpenTofu state.

use std::path::Path;
use std::sync::Arc;

use super::constructed;
use super::graph::{ALL, InventoryGraph};
use super::options::InventoryPluginOptions;
use crate::template::Templar;
use crate::terraform::{TerraformProject, TerraformResource, TerraformState};
use crate::value::{Error, Map, Result, SourceText, Text, Value};

pub(super) const NAME: &str = "cloud.terraform.terraform_provider";

const OPTIONS: [&str; 6] = ["plugin", "project_path", "state_file", "search_child_modules", "binary_path", "workspace"];

/// Reads a state file that is itself given as an inventory source.
pub(super) fn read_file(graph: &mut InventoryGraph, source: &SourceText) -> Result<()> {
    add_resources(graph, &TerraformState::parse(source)?, true, &source.path)
}

pub(super) fn read(graph: &mut InventoryGraph, options: &Map, directory: &Path, templar: &Arc<Templar>) -> Result<()> {
    let controller = graph.controller.clone();
    let scope = constructed::scope_without_variables(templar, directory);
    let options = InventoryPluginOptions::strict(options, &OPTIONS, NAME)?;
    let includes_child_modules = options.flag("search_child_modules")?.unwrap_or(true);
    let text = |name| options.text(name, &scope);
    let (state_file, binary_path, workspace) = (text("state_file")?, text("binary_path")?, text("workspace")?);
    for path in options.text_list("project_path", &scope)?.unwrap_or_else(|| vec![String::new()]) {
        let project = TerraformProject {
            controller: &controller,
            fallback_directory: directory,
            path: &path,
            state_file: state_file.as_deref(),
            binary_path: binary_path.as_deref(),
            workspace: workspace.as_deref(),
        };
        let state = project.state().map_err(|error| error.at(options.0.location()))?;
        add_resources(graph, &state, includes_child_modules, &project.directory())?;
    }
    Ok(())
}

fn add_resources(
    graph: &mut InventoryGraph,
    state: &TerraformState,
    includes_child_modules: bool,
    origin: &Path,
) -> Result<()> {
    let mut has_hosts = false;
    for resource in state.resources.iter().filter(|resource| includes_child_modules || !resource.is_in_child_module) {
        let add_one = match resource.kind.as_str() {
            "ansible_host" => add_host,
            "ansible_group" => add_group,
            _ => continue,
        };
        has_hosts |= resource.kind == "ansible_host";
        resource.sensitive.iter().for_each(|value| graph.controller.secrets.add_all(value));
        add_one(graph, resource).map_err(|error| error.context(format!("`{}`", resource.address)))?;
    }
    if !has_hosts {
        graph.controller.warn(format!("the state of `{}` has no `ansible_host`", origin.display()), None);
    }
    Ok(())
}

fn add_host(graph: &mut InventoryGraph, resource: &TerraformResource) -> Result<()> {
    let groups = name_list(resource, "groups")?;
    let variables = resource_variables(resource)?;
    let host = graph.add_host(resource_name(resource, "inventory_hostname")?, None);
    graph.add_host_variables(host, &variables);
    graph.add_to_group(ALL, host);
    for name in groups {
        let group = graph.add_group(name);
        graph.add_to_group(group, host);
    }
    Ok(())
}

fn add_group(graph: &mut InventoryGraph, resource: &TerraformResource) -> Result<()> {
    let group = graph.add_group(resource_name(resource, "inventory_group_name")?);
    graph.add_group_variables(group, resource_variables(resource)?)?;
    for name in name_list(resource, "children")? {
        let child = graph.add_group(name);
        graph.add_child_group(group, child)?;
    }
    Ok(())
}

/// Returns the first of the attributes `names` that is set. The older `nbering/ansible` provider names some attributes
/// differently.
fn attribute<'a>(resource: &'a TerraformResource, names: &[&str]) -> Option<&'a Value> {
    names.iter().find_map(|name| resource.attributes.get(name).filter(|value| !value.is_null()))
}

fn resource_name<'a>(resource: &'a TerraformResource, legacy_attribute: &str) -> Result<&'a Text> {
    attribute(resource, &["name", legacy_attribute])
        .and_then(non_empty_text)
        .ok_or_else(|| Error::new("it has no `name`"))
}

fn name_list<'a>(resource: &'a TerraformResource, list: &str) -> Result<Vec<&'a Text>> {
    let names = attribute(resource, &[list]).map_or(&[][..], Value::as_items).iter().map(non_empty_text);
    names.collect::<Option<_>>().ok_or_else(|| Error::new(format!("`{list}` must be a list of names")))
}

fn non_empty_text(name: &Value) -> Option<&Text> {
    name.as_text().filter(|name| !name.is_empty())
}

fn resource_variables(resource: &TerraformResource) -> Result<Arc<Map>> {
    match attribute(resource, &["variables", "vars"]) {
        None => Ok(Arc::default()),
        Some(whole @ Value::Map(variables)) => {
            let mark = |(name, value): (&Value, &Value)| {
                let is_sensitive = resource.sensitive.iter().any(|sensitive| sensitive == value || sensitive == whole);
                let entry = Value::from(Map::from_iter([(name, value)]));
                if is_sensitive { entry.into_secret() } else { entry }.into_map().unwrap_or_default()
            };
            Ok(Arc::new(variables.iter().flat_map(mark).collect()))
        }
        Some(other) => Err(Error::new(format!("`variables` must be a mapping, not {}", other.kind()))),
    }
}
