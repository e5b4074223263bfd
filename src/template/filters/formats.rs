//! Filters that convert to and from YAML and JSON.

use std::sync::Arc;

use itertools::Itertools;

use super::layout::indentation;
use super::{Filter, PluginCall, input};
use crate::template::plugin::check_result_size;
use crate::value::yaml::emit::{self, Quoting};
use crate::value::{Error, Result, SourceText, Value, json, yaml};

pub(super) const FILTERS: &[Filter] = &[
    Filter::new(&["ansible.builtin.to_yaml"], YAML_PARAMETERS, |value, call| to_yaml(value, call, 2, None)),
    Filter::new(&["ansible.builtin.to_nice_yaml"], YAML_PARAMETERS, |value, call| to_yaml(value, call, 4, Some(false))),
    Filter::new(&["ansible.builtin.from_yaml"], &[], from_yaml),
    Filter::new(&["ansible.builtin.from_yaml_all"], &[], from_yaml_all),
    Filter::new(&["ansible.builtin.to_json"], JSON_PARAMETERS, to_json),
    Filter::new(&["ansible.builtin.to_nice_json"], JSON_PARAMETERS, to_nice_json),
    Filter::new(&["ansible.builtin.tojson"], &["indent"], to_json_for_html),
    Filter::new(&["ansible.builtin.from_json"], &[], from_json),
];

const YAML_PARAMETERS: &[&str] = &[
    "indent",
    "width",
    "default_flow_style",
    "default_style",
    "sort_keys",
    "canonical",
    "explicit_start",
    "explicit_end",
    "line_break",
];

/// The parameters of the JSON filters. The last four have no effect: they control how Python treats keys, cycles and
/// marked text of kinds that a rendered value never has.
const JSON_PARAMETERS: &[&str] = &[
    "indent",
    "sort_keys",
    "ensure_ascii",
    "separators",
    "allow_nan",
    "skipkeys",
    "check_circular",
    "preprocess_unsafe",
    "vault_to_text",
];

fn to_yaml(value: &Value, call: &PluginCall, indent: usize, flow: Option<bool>) -> Result<Value> {
    let style = emit::YamlStyle {
        indent: call.size("indent", indent)?,
        width: call.integer("width")?.map_or(80, |width| width.try_into().unwrap_or(usize::MAX)),
        flow: call.named.get("default_flow_style").map_or(flow, |flow| (!flow.is_null()).then(|| flow.is_truthy())),
        quoting: match call.choice("default_style", &["", "'", "\"", "|", ">"])? {
            "'" => Quoting::Single,
            "\"" => Quoting::Double,
            "|" => Quoting::Literal,
            ">" => Quoting::Folded,
            _ => Quoting::Plain,
        },
        sort_keys: call.flag("sort_keys", true),
        canonical: call.flag("canonical", false),
        explicit_start: call.flag("explicit_start", false),
        explicit_end: call.flag("explicit_end", false),
    };
    let line_break = call.text("line_break")?.filter(|given| matches!(*given, "\r" | "\r\n")).unwrap_or("\n");
    Ok(emit::dump(value, &style).replace('\n', line_break).into())
}

/// The text may be a secret, so an error gives only the position in the text and does not quote the line.
fn parse_yaml<T>(text: &str, load: fn(&Arc<SourceText>) -> Result<T>) -> Result<T> {
    load(&SourceText::new("text", text)).map_err(|error| {
        let position = error
            .location
            .as_ref()
            .map(|location| format!(" at its line {}, column {}", location.line, location.column));
        Error::new(format!("the text is not valid YAML{}: {error}", position.unwrap_or_default()))
    })
}

fn from_yaml(value: &Value, _: &PluginCall) -> Result<Value> {
    value.as_str().map_or_else(|| Ok(value.clone()), |text| parse_yaml(text, yaml::load_data))
}

fn from_yaml_all(value: &Value, _: &PluginCall) -> Result<Value> {
    match value {
        Value::Text(text) => parse_yaml(text, yaml::load_documents).map(Value::from),
        Value::Null => Ok(Value::List(Arc::default())),
        parsed => Ok(parsed.clone()),
    }
}

fn from_json(value: &Value, _: &PluginCall) -> Result<Value> {
    serde_json::from_str(input::text(value)?)
        .map_err(|cause| Error::new(format!("the text is not valid JSON: {cause}")))
}

fn to_json(value: &Value, call: &PluginCall) -> Result<Value> {
    let separators = call.get("separators").map(separators).transpose()?;
    let style = json::JsonStyle { sort_keys: call.flag("sort_keys", false), separators, ..json::JsonStyle::default() };
    dump_json(value, call, style, None).map(Value::from)
}

fn separators(pair: &Value) -> Result<(String, String)> {
    let pair = input::items(pair)?.iter().map(Value::to_string).collect_tuple();
    pair.ok_or_else(|| Error::new("`separators` must hold two pieces of text"))
}

fn to_nice_json(value: &Value, call: &PluginCall) -> Result<Value> {
    if call.get("separators").is_some() {
        call.scope.controller().warn("`to_nice_json` does not use `separators`; `to_json` does", None);
    }
    let separators = Some((",".to_owned(), ": ".to_owned()));
    let style = json::JsonStyle { sort_keys: call.flag("sort_keys", true), separators, ..json::JsonStyle::default() };
    dump_json(value, call, style, Some(4)).map(Value::from)
}

fn to_json_for_html(value: &Value, call: &PluginCall) -> Result<Value> {
    let text = dump_json(value, call, json::JsonStyle { sort_keys: true, ..json::JsonStyle::default() }, None)?;
    Ok("<>&'".chars().fold(text, |text, c| text.replace(c, &format!("\\u{:04x}", u32::from(c)))).into())
}

fn dump_json(
    value: &Value,
    call: &PluginCall,
    style: json::JsonStyle,
    default_indent: Option<usize>,
) -> Result<String> {
    if !call.flag("allow_nan", true) && !is_finite(value) {
        return Err(Error::new("the value holds a number that is not finite, and `allow_nan` is off"));
    }
    let is_indented = call.named.get("indent").map_or(default_indent.is_some(), |indent| !indent.is_null());
    let style =
        json::JsonStyle { indent: is_indented.then_some(1), ensure_ascii: call.flag("ensure_ascii", true), ..style };
    let text = json::dump(value, &style);
    if !is_indented {
        return Ok(text);
    }
    // The indentation may be any text, such as a tab. The JSON was written with one space for each level, and those
    // spaces are replaced here.
    let level = indentation(call, "indent", default_indent.unwrap_or(0))?;
    let depth = |line: &str| line.len() - line.trim_start_matches(' ').len();
    check_result_size(text.split('\n').map(depth).sum(), level.len())?;
    Ok(text.split('\n').map(|line| level.repeat(depth(line)) + &line[depth(line)..]).join("\n"))
}

fn is_finite(value: &Value) -> bool {
    match value {
        Value::Float(number) => number.is_finite(),
        Value::List(items) => items.iter().all(is_finite),
        Value::Map(map) => map.values().all(is_finite),
        _ => true,
    }
}
