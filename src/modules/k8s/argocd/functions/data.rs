//! Template functions that convert values: to and from JSON and YAML, to numbers, and to versions.

use gtmpl_ng::helm_functions::gtmpl_value_to_serde_json_value;
use gtmpl_ng::{Func, Value};
use itertools::Itertools;
use semver::Version;
use serde_json::json;

use super::{Answer, as_text, exactly, failure, is_absent, on_texts, texts};
use crate::cluster::Json;
use crate::modules::k8s::gitops::fields::parse_yaml;
use crate::text::{parse_loose_version, parse_version_range};
use crate::value::yaml;

pub(super) const FUNCTIONS: &[(&str, Func)] = &[
    ("toRawJson", |given| Ok(to_json(given)?.to_string().into())),
    ("toJson", |given| Ok(escape_html(&to_json(given)?.to_string()).into())),
    ("toPrettyJson", |given| Ok(escape_html(&format!("{:#}", to_json(given)?)).into())),
    ("toYaml", to_yaml),
    ("fromJson", |given| {
        let [text] = texts(given)?;
        Ok(from_json(&serde_json::from_str(text).map_err(failure)?, MissingKey::Default))
    }),
    ("fromYaml", |given| from_yaml(given, &json!({}))),
    ("fromYamlArray", |given| from_yaml(given, &json!([]))),
    ("toString", |given| {
        exactly(given).map(|[value]| if is_absent(value) { &Value::Nil } else { value }.to_string().into())
    }),
    ("atoi", |given| on_texts(given, |[text]| text.parse::<i64>().unwrap_or_default())),
    ("int", to_int),
    ("int64", to_int),
    ("kindOf", |given| exactly(given).map(|[value]| kind(value).into())),
    ("kindIs", |given| {
        let [wanted, value] = exactly(given)?;
        Ok((as_text(wanted)? == kind(value)).into())
    }),
    ("semver", |given| {
        let [text] = texts(given)?;
        let Version { major, minor, patch, pre, build } = parse_version(text)?;
        let fields = json!({"Major": major, "Minor": minor, "Patch": patch, "Prerelease": pre.as_str(),
            "Metadata": build.as_str(), "Original": text});
        Ok(from_json(&fields, MissingKey::Error))
    }),
    ("semverCompare", compare_version),
];

/// What a template gets for a parameter that is not there, as Go's option `missingkey` says.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::modules::k8s::argocd) enum MissingKey {
    Default,
    Zero,
    Error,
}

pub(in crate::modules::k8s::argocd) fn from_json(json: &Json, missing_key: MissingKey) -> Value {
    match json {
        Json::Array(items) => Value::Array(items.iter().map(|item| from_json(item, missing_key)).collect()),
        Json::Object(fields) => {
            let fields = fields.iter().map(|(key, inner)| (key.clone(), from_json(inner, missing_key))).collect();
            // The library fails on a missing field of an `Object`, and not on that of a `Map`.
            if missing_key == MissingKey::Error { Value::Object(fields) } else { Value::Map(fields) }
        }
        scalar => gtmpl_ng::helm_functions::serde_json_value_to_gtmpl_value(scalar.clone()),
    }
}

fn to_json(arguments: &[Value]) -> Answer<Json> {
    let [value] = exactly(arguments)?;
    let mut json = gtmpl_value_to_serde_json_value(value).map_err(failure)?;
    json.sort_all_objects();
    Ok(json)
}

/// The writer follows PyYAML, which leaves `y` and `1e3` bare although Go reads them as a Boolean and a number. If the
/// text does not read back alike, each entry is written as JSON, which can still be indented among other entries.
fn to_yaml(arguments: &[Value]) -> Answer {
    let json = to_json(arguments)?;
    let text = yaml::to_block(&(&json).into());
    if parse_yaml("the text", &text).is_ok_and(|read| read == json) {
        return Ok(text.trim_end_matches("\n...\n").trim_end_matches('\n').into());
    }
    Ok(Value::String(match &json {
        Json::Object(fields) => fields.iter().map(|(key, inner)| format!("{}: {inner}", json!(key))).join("\n"),
        Json::Array(items) => items.iter().map(|item| format!("- {item}")).join("\n"),
        scalar => scalar.to_string(),
    }))
}

fn escape_html(json: &str) -> String {
    json.replace('<', r"\u003c").replace('>', r"\u003e").replace('&', r"\u0026")
}

/// `empty` is the result for an empty text, and shows whether a list or a mapping is wanted.
fn from_yaml(arguments: &[Value], empty: &Json) -> Answer {
    let [text] = texts(arguments)?;
    let parsed = parse_yaml("the text", text).map_err(|error| failure(&error.message))?;
    let parsed = if parsed.is_null() { empty } else { &parsed };
    if std::mem::discriminant(parsed) != std::mem::discriminant(empty) {
        return Err(failure("`fromYaml` reads a mapping, and `fromYamlArray` a list"));
    }
    Ok(from_json(parsed, MissingKey::Default))
}

fn to_int(arguments: &[Value]) -> Answer {
    let number = match exactly(arguments)? {
        [Value::Number(number)] => number.as_i64().or(number.as_f64().map(|float| float as i64)),
        [Value::String(text)] => text.parse().ok(),
        [Value::Bool(flag)] => Some(i64::from(*flag)),
        _ => None,
    };
    Ok(number.unwrap_or_default().into())
}

pub(super) fn kind(value: &Value) -> &'static str {
    match value {
        Value::Nil | Value::NoValue => "invalid",
        Value::Bool(_) => "bool",
        Value::String(_) => "string",
        Value::Array(_) => "slice",
        Value::Map(_) | Value::Object(_) => "map",
        Value::Function(_) => "func",
        // The numbers among a generator's parameters have come through JSON, which gives Go no other kind.
        Value::Number(_) => "float64",
    }
}

fn parse_version(text: &str) -> Answer<Version> {
    parse_loose_version(text).ok_or_else(|| failure(format!("`{text}` is not a version")))
}

fn compare_version(arguments: &[Value]) -> Answer {
    let [ranges, version] = texts(arguments)?;
    let mut version = parse_version(version)?;
    // A bound that ends in `-0` admits every prerelease, such as a cloud's `1.30.2-gke.1`.
    if ranges.contains("-0") {
        version.pre = semver::Prerelease::EMPTY;
    }
    let mut is_in_range = false;
    for range in ranges.replace("-0", "").split("||") {
        is_in_range |= parse_version_range(range).map_err(|error| failure(&error.message))?.matches(&version);
    }
    Ok(is_in_range.into())
}
