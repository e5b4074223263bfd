//! The `ansible_host` and `ansible_group` resources of Terraform and OpenTofu.

use std::path::Path;
use std::sync::Arc;

use super::constructed;
use super::graph::{ALL, Graph};
use super::options::Options;
use crate::template::Templar;
use crate::terraform::{TerraformProject, TerraformResource, TerraformState};
use crate::value::{Error, Map, Result, SourceText, Text, Value};

pub(super) const NAME: &str = "cloud.terraform.terraform_provider";

const OPTIONS: [&str; 6] = ["plugin", "project_path", "state_file", "search_child_modules", "binary_path", "workspace"];

/// A state that is given as an inventory itself.
pub(super) fn read_file(graph: &mut Graph, source: &SourceText) -> Result<()> {
    add(graph, &TerraformState::parse(source)?, true, &source.path)
}

pub(super) fn read(graph: &mut Graph, options: &Map, folder: &Path, templar: &Arc<Templar>) -> Result<()> {
    let (controller, scope) = (graph.controller.clone(), constructed::bare_scope(templar, folder));
    let options = Options::exact(options, &OPTIONS, NAME)?;
    let with_children = options.flag("search_child_modules")?.unwrap_or(true);
    let text = |name| options.text(name, &scope);
    let (state_file, binary_path, workspace) = (text("state_file")?, text("binary_path")?, text("workspace")?);
    for path in options.texts("project_path", &scope)?.unwrap_or_else(|| vec![String::new()]) {
        let project = TerraformProject {
            controller: &controller,
            fallback_directory: folder,
            path: &path,
            state_file: state_file.as_deref(),
            binary_path: binary_path.as_deref(),
            workspace: workspace.as_deref(),
        };
        let state = project.state().map_err(|error| error.at(options.0.location()))?;
        add(graph, &state, with_children, &project.directory())?;
    }
    Ok(())
}

fn add(graph: &mut Graph, state: &TerraformState, with_children: bool, origin: &Path) -> Result<()> {
    let mut has_hosts = false;
    for resource in state.resources.iter().filter(|it| with_children || !it.is_in_child_module) {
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

fn add_host(graph: &mut Graph, resource: &TerraformResource) -> Result<()> {
    let (groups, variables) = (names(resource, "groups")?, variables(resource)?);
    let host = graph.add_host(name(resource, "inventory_hostname")?, None);
    graph.give_host(host, &variables);
    graph.join(ALL, host);
    for name in groups {
        let group = graph.add_group(name);
        graph.join(group, host);
    }
    Ok(())
}

fn add_group(graph: &mut Graph, resource: &TerraformResource) -> Result<()> {
    let group = graph.add_group(name(resource, "inventory_group_name")?);
    graph.give_group(group, variables(resource)?)?;
    for name in names(resource, "children")? {
        let child = graph.add_group(name);
        graph.nest(group, child)?;
    }
    Ok(())
}

/// The first of these attributes that is set. The older `nbering/ansible` provider has other names for some.
fn attribute<'a>(resource: &'a TerraformResource, names: &[&str]) -> Option<&'a Value> {
    names.iter().find_map(|name| resource.attributes.get(name).filter(|value| !value.is_null()))
}

fn name<'a>(resource: &'a TerraformResource, older: &str) -> Result<&'a Text> {
    attribute(resource, &["name", older]).and_then(filled).ok_or_else(|| Error::new("it has no `name`"))
}

fn names<'a>(resource: &'a TerraformResource, list: &str) -> Result<Vec<&'a Text>> {
    let names = attribute(resource, &[list]).map_or(&[][..], Value::as_items).iter().map(filled);
    names.collect::<Option<_>>().ok_or_else(|| Error::new(format!("`{list}` must be a list of names")))
}

fn filled(name: &Value) -> Option<&Text> {
    name.as_text().filter(|name| !name.is_empty())
}

fn variables(resource: &TerraformResource) -> Result<Arc<Map>> {
    match attribute(resource, &["variables", "vars"]) {
        None => Ok(Arc::default()),
        Some(Value::Map(variables)) => Ok(variables.clone()),
        Some(other) => Err(Error::new(format!("`variables` must be a mapping, not {}", other.kind()))),
    }
}
