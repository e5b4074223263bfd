//! Parses the two formats of a Terraform state: the state file, and the output of `show -json`. Errors never quote the
//! text, because a state holds secrets.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value as Json, json};

use crate::value::{Error, Map, Result, SourceText, Value};

pub(crate) struct TerraformState {
    /// The outputs by name. Each has `sensitive`, `type` and `value`, as `output -json` prints them.
    pub outputs: Map,
    pub resources: Vec<TerraformResource>,
}

/// One instance of a managed resource.
pub(crate) struct TerraformResource {
    pub address: String,
    pub kind: String,
    pub is_in_child_module: bool,
    pub attributes: Value,
    /// The parts of `attributes` that are marked as sensitive.
    pub sensitive: Vec<Value>,
}

impl TerraformState {
    /// Whether `source` is a state. This goes by the extension and the first key, without parsing, so that a broken
    /// state is not handed to another parser whose error would quote it.
    pub(crate) fn is_state(source: &SourceText) -> bool {
        static START: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"^\s*\{\s*"(format_version|terraform_version|version|serial)"\s*:\s*["\d]"#).expect("valid")
        });
        source.path.extension().is_some_and(|extension| extension == "tfstate") || START.is_match(&source.text)
    }

    pub(crate) fn parse(source: &SourceText) -> Result<Self> {
        Self::from_json(&source.text).map_err(|error| error.context(format!("`{}`", source.path.display())))
    }

    pub(super) fn from_json(text: &str) -> Result<Self> {
        let root = parse_object(text)?;
        if root.get("encrypted_data").is_some() {
            return Err(Error::new("the state is encrypted").hint("name its project with `project_path`"));
        }
        if root.get("planned_values").is_some() {
            return Err(Error::new("this is a plan, not a state").hint("run `show -json` without a plan file"));
        }
        let mut resources = Vec::new();
        let outputs = match (root["format_version"].as_str(), root["version"].as_u64()) {
            (Some(version), _) if version.starts_with("0.") || version.starts_with("1.") => {
                collect_module_resources(&root["values"]["root_module"], &mut resources);
                &root["values"]["outputs"]
            }
            (None, Some(4)) => {
                resources.extend(managed_resources(&root).flat_map(state_file_instances));
                &root["outputs"]
            }
            _ => return Err(Error::new("this is neither a state of version 4 nor `show -json` output of version 1")),
        };
        Ok(Self { outputs: parse_outputs(outputs), resources })
    }
}

pub(super) fn parse_object(text: &str) -> Result<Json> {
    match serde_json::from_str::<Json>(text) {
        Ok(root) if root.is_object() => Ok(root),
        Ok(_) => Err(Error::new("the state is not a JSON object")),
        Err(cause) => Err(Error::new(format!("the state is not valid JSON: {cause}"))),
    }
}

pub(super) fn parse_outputs(outputs: &Json) -> Map {
    let select_fields = |output: &Json| json!({"sensitive": output["sensitive"] == true, "type": output["type"], "value": output["value"]});
    outputs.as_object().into_iter().flatten().map(|(name, output)| (name, select_fields(output))).collect()
}

fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Json) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn managed_resources(parent: &Json) -> impl Iterator<Item = &Json> {
    items(&parent["resources"]).filter(|resource| resource["mode"] != "data")
}

/// The instances of a resource in a state file. Deposed instances are skipped, because they have been replaced and are
/// only waiting to be destroyed.
fn state_file_instances(resource: &Json) -> impl Iterator<Item = TerraformResource> {
    let module = resource["module"].as_str().map(|module| format!("{module}.")).unwrap_or_default();
    items(&resource["instances"]).filter(|instance| instance["deposed"].is_null()).map(move |instance| {
        let kind = text(&resource["type"]);
        let attributes = &instance["attributes"];
        let index = instance.get("index_key").map(|key| format!("[{key}]")).unwrap_or_default();
        let marked =
            items(&instance["sensitive_attributes"]).filter_map(|path| items(path).try_fold(attributes, follow_step));
        TerraformResource {
            address: format!("{module}{kind}.{}{index}", text(&resource["name"])),
            kind,
            is_in_child_module: !module.is_empty(),
            attributes: attributes.into(),
            sensitive: marked.map(Value::from).collect(),
        }
    })
}

/// Follows one step of a path in `sensitive_attributes`. The step's `value` is either an attribute's name, or an object
/// with an index and its type.
fn follow_step<'a>(from: &'a Json, step: &Json) -> Option<&'a Json> {
    match step["value"].get("value").unwrap_or(&step["value"]) {
        Json::String(name) => from.get(name),
        index => from.get(usize::try_from(index.as_u64()?).ok()?),
    }
}

/// Collects the resources of a module in `show -json` output, and those of its child modules.
fn collect_module_resources(module: &Json, resources: &mut Vec<TerraformResource>) {
    resources.extend(managed_resources(module).filter(|resource| resource["deposed_key"].is_null()).map(|resource| {
        TerraformResource {
            address: text(&resource["address"]),
            kind: text(&resource["type"]),
            is_in_child_module: module["address"].is_string(),
            attributes: (&resource["values"]).into(),
            sensitive: sensitive_parts(&resource["values"], &resource["sensitive_values"]),
        }
    }));
    items(&module["child_modules"]).for_each(|child| collect_module_resources(child, resources));
}

/// Returns the sensitive parts of `values`. `marks` has the same structure, with `true` at each sensitive part.
fn sensitive_parts(values: &Json, marks: &Json) -> Vec<Value> {
    match marks {
        Json::Bool(true) => vec![values.into()],
        Json::Object(marks) => marks.iter().flat_map(|(name, mark)| sensitive_parts(&values[name], mark)).collect(),
        Json::Array(marks) => items(values).zip(marks).flat_map(|(value, mark)| sensitive_parts(value, mark)).collect(),
        _ => Vec::new(),
    }
}
