//! Inventories that a program prints as JSON.

use std::path::Path;
use std::sync::Arc;

use indexmap::IndexSet;

use super::graph::Graph;
use super::tree;
use crate::controller::Controller;
use crate::map;
use crate::value::{Error, Map, Result, SourceText, Text, Value, yaml};

pub(super) fn read(graph: &mut Graph, program: &Path) -> Result<()> {
    let controller = graph.controller.clone();
    let mut listing = ask(&controller, program, &["--list"])?;
    let meta = listing.remove("_meta");
    let mut names = IndexSet::new();
    for (name, body) in &listing {
        names.extend(group(graph, tree::host_name(name)?, body)?);
    }
    for name in names {
        let variables = match meta.as_ref().and_then(|meta| meta.get("hostvars")) {
            Some(known) => tree::host_variables(&name, known.get(&name).unwrap_or(&Value::Null))?,
            None => ask(&controller, program, &["--host", &name])?.into(),
        };
        let host = graph.add_host(&name, None);
        graph.give_host(host, &variables);
    }
    Ok(())
}

/// Adds one group, and gives the names of its hosts.
fn group(graph: &mut Graph, name: &Text, body: &Value) -> Result<Vec<Text>> {
    let body = match body {
        Value::Map(_) if ["hosts", "vars", "children"].iter().any(|key| body.get(key).is_some()) => body.clone(),
        // The short form for a group with one host of the same name.
        Value::Map(_) => map! { "hosts" => vec![name], "vars" => body }.into(),
        hosts => map! { "hosts" => hosts }.into(),
    };
    let wrong = |key, kind| Error::syntax(format!("`{key}` of the group `{name}` must be {kind}")).at(name.location());
    let names = |key| match body.get(key) {
        Some(Value::List(names)) => names.iter().map(|name| tree::host_name(name).cloned()).collect(),
        None => Ok(Vec::new()),
        Some(_) => Err(wrong(key, "a list")),
    };
    let id = graph.add_group(name);
    let hosts = names("hosts")?;
    for name in &hosts {
        let host = graph.add_host(name, None);
        graph.join(id, host);
    }
    match body.get("vars") {
        Some(Value::Map(variables)) => graph.give_group(id, variables.clone())?,
        Some(_) => return Err(wrong("vars", "a mapping")),
        None => {}
    }
    for name in names("children")? {
        let child = graph.add_group(&name);
        graph.nest(id, child)?;
    }
    Ok(hosts)
}

/// The program is one of the project's files, so what it prints may hold templates, unless marked as unsafe.
fn ask(controller: &Controller, program: &Path, arguments: &[&str]) -> Result<Map> {
    let call = format!("`{} {}`", program.display(), arguments.join(" "));
    let output = controller.program(program).args(arguments).output_blocking();
    let output = output.map_err(|cause| Error::new(format!("cannot run {call}: {cause}")))?;
    let complaint = output.stderr.trim();
    if !output.status.success() {
        let error = Error::new(format!("{call} failed ({})", output.status));
        return Err(if complaint.is_empty() { error } else { Error::new(format!("{error}: {complaint}")) });
    }
    if !complaint.is_empty() {
        controller.warn(format!("{call} says: {complaint}"), None);
    }
    if output.stdout.trim_ascii().is_empty() && arguments[0] == "--host" {
        return Ok(Map::new());
    }
    let not_json =
        |cause: &dyn std::fmt::Display| Error::syntax(format!("{call} did not print a JSON object: {cause}"));
    let text = String::from_utf8(output.stdout).map_err(|cause| not_json(&cause))?;
    serde_json::from_str::<serde::de::IgnoredAny>(&text).map_err(|cause| not_json(&cause))?;
    // It is often one long line with passwords in it, which no error should show.
    let source = Arc::new(SourceText { path: program.to_owned(), text, is_confidential: true });
    let printed = yaml::load_project(&source, &|message, place| controller.warn(message, place))?;
    let kind = printed.kind();
    printed.into_map().ok_or_else(|| not_json(&format_args!("it is {kind}")))
}
