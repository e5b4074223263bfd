//! The two forms of a state: the file, and what `show -json` prints. No error quotes either, since they hold secrets.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value as Json, json};

use crate::value::{Error, Map, Result, SourceText, Value};

pub struct State {
    /// By name, each with `sensitive`, `type` and `value`, as `output -json` prints them.
    pub outputs: Map,
    pub resources: Vec<Resource>,
}

/// One instance of a managed resource.
pub struct Resource {
    pub address: String,
    pub kind: String,
    pub is_in_child_module: bool,
    pub attributes: Value,
    /// The parts of `attributes` that are marked as sensitive.
    pub sensitive: Vec<Value>,
}

impl State {
    /// Told by its start, so that a broken one is not shown by another parser's complaint.
    pub fn is_in(source: &SourceText) -> bool {
        static START: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"^\s*\{\s*"(format_version|terraform_version|version|serial)"\s*:\s*["\d]"#).expect("valid")
        });
        source.path.extension().is_some_and(|extension| extension == "tfstate") || START.is_match(&source.text)
    }

    pub fn parse(source: &SourceText) -> Result<Self> {
        Self::of(&source.text).map_err(|error| error.context(format!("`{}`", source.path.display())))
    }

    pub(super) fn of(text: &str) -> Result<Self> {
        let whole = object(text)?;
        if whole.get("encrypted_data").is_some() {
            return Err(Error::new("the state is encrypted").hint("name its project with `project_path`"));
        }
        if whole.get("planned_values").is_some() {
            return Err(Error::new("this is a plan, not a state").hint("run `show -json` without a plan file"));
        }
        let mut resources = Vec::new();
        let outputs = match (whole["format_version"].as_str(), whole["version"].as_u64()) {
            (Some(version), _) if version.starts_with("0.") || version.starts_with("1.") => {
                shown_module(&whole["values"]["root_module"], &mut resources);
                &whole["values"]["outputs"]
            }
            (None, Some(4)) => {
                resources.extend(managed(&whole).flat_map(stored_instances));
                &whole["outputs"]
            }
            _ => return Err(Error::new("this is neither a state of version 4 nor `show -json` output of version 1")),
        };
        Ok(Self { outputs: outputs_in(outputs), resources })
    }
}

pub(super) fn object(text: &str) -> Result<Json> {
    match serde_json::from_str::<Json>(text) {
        Ok(whole) if whole.is_object() => Ok(whole),
        Ok(_) => Err(Error::new("the state is not a JSON object")),
        Err(cause) => Err(Error::new(format!("the state is not valid JSON: {cause}"))),
    }
}

pub(super) fn outputs_in(outputs: &Json) -> Map {
    let whole = |it: &Json| json!({"sensitive": it["sensitive"] == true, "type": it["type"], "value": it["value"]});
    outputs.as_object().into_iter().flatten().map(|(name, output)| (name, whole(output))).collect()
}

fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Json) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn managed(holder: &Json) -> impl Iterator<Item = &Json> {
    items(&holder["resources"]).filter(|resource| resource["mode"] != "data")
}

/// A deposed instance has been replaced, and only waits to be destroyed.
fn stored_instances(resource: &Json) -> impl Iterator<Item = Resource> {
    let module = resource["module"].as_str().map(|module| format!("{module}.")).unwrap_or_default();
    items(&resource["instances"]).filter(|instance| instance["deposed"].is_null()).map(move |instance| {
        let (kind, attributes) = (text(&resource["type"]), &instance["attributes"]);
        let index = instance.get("index_key").map(|key| format!("[{key}]")).unwrap_or_default();
        let marked = items(&instance["sensitive_attributes"]).filter_map(|path| items(path).try_fold(attributes, step));
        Resource {
            address: format!("{module}{kind}.{}{index}", text(&resource["name"])),
            kind,
            is_in_child_module: !module.is_empty(),
            attributes: attributes.into(),
            sensitive: marked.map(Value::from).collect(),
        }
    })
}

/// An attribute's name stands in the step itself; an index is wrapped with its type.
fn step<'a>(from: &'a Json, step: &Json) -> Option<&'a Json> {
    match step["value"].get("value").unwrap_or(&step["value"]) {
        Json::String(name) => from.get(name),
        index => from.get(usize::try_from(index.as_u64()?).ok()?),
    }
}

fn shown_module(module: &Json, resources: &mut Vec<Resource>) {
    resources.extend(managed(module).filter(|resource| resource["deposed_key"].is_null()).map(|resource| Resource {
        address: text(&resource["address"]),
        kind: text(&resource["type"]),
        is_in_child_module: module["address"].is_string(),
        attributes: (&resource["values"]).into(),
        sensitive: marked(&resource["values"], &resource["sensitive_values"]),
    }));
    items(&module["child_modules"]).for_each(|child| shown_module(child, resources));
}

/// `marks` has the shape of `values`, with `true` at what is sensitive.
fn marked(values: &Json, marks: &Json) -> Vec<Value> {
    match marks {
        Json::Bool(true) => vec![values.into()],
        Json::Object(marks) => marks.iter().flat_map(|(name, mark)| marked(&values[name], mark)).collect(),
        Json::Array(marks) => items(values).zip(marks).flat_map(|(value, mark)| marked(value, mark)).collect(),
        _ => Vec::new(),
    }
}
