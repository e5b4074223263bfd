//! Parses the arguments of `--set` and its related flags into a layer of values.
//!
//! Helm reads those flags only from its command line, where a secret would be visible. A layer can be passed in a file.

use itertools::Itertools;
use serde_json::json;

use crate::cluster::{Json, items};
use crate::value::{Error, Result};

/// The same limit as Helm's.
const MAX_LIST_INDEX: usize = 65536;
/// A template prints a number of at least this size with an exponent, if the number came from a values file.
const EXPONENT_THRESHOLD: u64 = 1_000_000;

/// The flag that an assignment belongs to, which decides how the text after `=` is read. Helm applies the flags in this
/// order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SetFlag {
    /// `--set-json`.
    Json,
    /// `--set`: booleans, integers and `null` are recognised.
    Typed,
    /// `--set-string`.
    Text,
    /// `--set-file`: the value is the name of a file that holds the text.
    File,
}

/// The values that a list of `--set` assignments produces.
pub(crate) struct SetValues {
    pub layer: Json,
    /// The large integers in `layer`, as `path=number` arguments for `--set`.
    pub numbers: Vec<String>,
}

enum ValuePathSegment {
    Key(String),
    Index(usize),
}

/// Parses assignments such as `a.b=1,c[0]=x`. When an assignment sets one item of a list, the other items come from
/// `below`, the values that the new layer overrides.
pub(crate) fn parse_set_values(
    settings: &[(SetFlag, String)],
    below: &Json,
    read_file: &dyn Fn(&str) -> Result<String>,
) -> Result<SetValues> {
    let mut ordered: Vec<_> = settings.iter().collect();
    ordered.sort_by_key(|(kind, _)| *kind);
    let (mut layer, mut typed_paths) = (json!({}), Vec::new());
    for (kind, line) in ordered {
        if *kind == SetFlag::Json && line.trim_start().starts_with('{') {
            merge_values(&mut layer, serde_json::from_str(line).map_err(invalid_json)?);
            continue;
        }
        let mut rest = line.as_str();
        while !rest.is_empty() {
            let path = take_path(&mut rest)?;
            assign(&mut layer, below, &path, take_value(&mut rest, *kind, read_file)?);
            typed_paths.extend((*kind == SetFlag::Typed).then_some(path));
        }
    }
    let numbers = typed_paths.iter().flat_map(|path| large_numbers(&layer, path)).unique().collect();
    Ok(SetValues { layer, numbers })
}

/// Merges `value` into `slot`. Unlike a JSON merge patch, this keeps a null, which tells Helm to remove a chart's
/// default.
pub(crate) fn merge_values(slot: &mut Json, value: Json) {
    match (slot, value) {
        (Json::Object(below), Json::Object(above)) => {
            above.into_iter().for_each(|(key, value)| merge_values(below.entry(key).or_insert(Json::Null), value));
        }
        (slot, value) => *slot = value,
    }
}

fn invalid_json(cause: serde_json::Error) -> Error {
    Error::new(format!("a value is not JSON: {cause}"))
}

/// Returns a `path=number` argument for each large integer at `path`, or in the list at `path`.
fn large_numbers(layer: &Json, path: &[ValuePathSegment]) -> Vec<String> {
    let escaped = |key: &str| {
        key.chars()
            .map(|character| if character.is_alphanumeric() { character.into() } else { format!("\\{character}") })
            .join("")
    };
    let (name, value) = path.iter().fold((String::new(), layer), |(name, value), segment| match segment {
        ValuePathSegment::Key(key) => (format!("{name}.{}", escaped(key)), &value[key]),
        ValuePathSegment::Index(index) => (format!("{name}[{index}]"), &value[index]),
    });
    let listed = items(value).iter().enumerate().map(|(index, item)| (format!("{name}[{index}]"), item));
    let is_large = |value: &Json| value.as_i64().is_some_and(|number| number.unsigned_abs() >= EXPONENT_THRESHOLD);
    let large = listed.chain([(name.clone(), value)]).filter(|(_, value)| is_large(value));
    large.map(|(name, number)| format!("{}={number}", &name[1..])).collect()
}

/// Consumes text up to the first unescaped character of `stops`. Returns the text and that character.
fn take_until(rest: &mut &str, stops: &str) -> (String, Option<char>) {
    let (mut taken, mut characters) = (String::new(), rest.chars());
    let stop = loop {
        match characters.next() {
            Some('\\') => taken.extend(characters.next()),
            Some(other) if !stops.contains(other) => taken.push(other),
            stop => break stop,
        }
    };
    *rest = characters.as_str();
    (taken, stop)
}

fn take_path(rest: &mut &str) -> Result<Vec<ValuePathSegment>> {
    let mut path = Vec::new();
    loop {
        let (key, stop) = take_until(rest, "=[,.");
        if !key.is_empty() {
            path.push(ValuePathSegment::Key(key));
        }
        match stop {
            Some('=') if !path.is_empty() => return Ok(path),
            Some('.') => {}
            Some('[') if !path.is_empty() => {
                let index = take_until(rest, "]").0.parse().ok().filter(|index| *index <= MAX_LIST_INDEX);
                let invalid_index = || Error::new(format!("an index must be a number from 0 to {MAX_LIST_INDEX}"));
                path.push(ValuePathSegment::Index(index.ok_or_else(invalid_index)?));
            }
            _ => return Err(Error::new("each part must be `key=value`").hint("write a comma in a value as `\\,`")),
        }
    }
}

fn take_value(rest: &mut &str, kind: SetFlag, read_file: &dyn Fn(&str) -> Result<String>) -> Result<Json> {
    let scalar = |text: String| match kind {
        SetFlag::Typed => Ok(parse_typed(text)),
        SetFlag::File => read_file(&text).map(Json::from),
        _ => Ok(text.into()),
    };
    let value = if kind == SetFlag::Json {
        let mut stream = serde_json::Deserializer::from_str(rest).into_iter::<Json>();
        let value = stream.next().transpose().map_err(invalid_json)?;
        *rest = rest[stream.byte_offset()..].trim_start();
        value.unwrap_or_default()
    } else if let Some(inside) = rest.strip_prefix('{') {
        *rest = inside;
        let mut items = Vec::new();
        loop {
            let (item, stop) = take_until(rest, ",}");
            items.push(scalar(item)?);
            if stop.ok_or_else(|| Error::new("a list must end with `}`"))? == '}' {
                break items.into();
            }
        }
    } else {
        return scalar(take_until(rest, ",").0);
    };
    *rest = rest.strip_prefix(',').unwrap_or(rest);
    Ok(value)
}

fn parse_typed(text: String) -> Json {
    match (text.to_lowercase().as_str(), text.parse::<i64>()) {
        ("true", _) => true.into(),
        ("false", _) => false.into(),
        ("null", _) => Json::Null,
        (_, Ok(number)) if text == "0" || !text.starts_with('0') => number.into(),
        _ => text.into(),
    }
}

fn assign(slot: &mut Json, below: &Json, path: &[ValuePathSegment], value: Json) {
    match path.split_first() {
        None => *slot = value,
        Some((ValuePathSegment::Key(key), rest)) => {
            if !slot.is_object() {
                *slot = json!({});
            }
            assign(&mut slot[key], &below[key], rest, value);
        }
        Some((ValuePathSegment::Index(index), rest)) => {
            let mut items = slot.as_array().or(below.as_array()).cloned().unwrap_or_default();
            items.resize(items.len().max(index + 1), Json::Null);
            assign(&mut items[*index], &Json::Null, rest, value);
            *slot = items.into();
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Json, Result, SetFlag, parse_set_values};

    fn layer(kind: SetFlag, line: &str) -> Result<Json> {
        let below = json!({"hosts": [{"name": "a", "port": 1}, "b"]});
        parse_set_values(&[(kind, line.into())], &below, &|name| Ok(format!("in {name}"))).map(|values| values.layer)
    }

    #[test]
    fn settings_are_read_as_helm_reads_them() -> Result<()> {
        for (kind, line, wanted) in [
            (SetFlag::Typed, "a.b=1,a.c=True,d=null", json!({"a": {"b": 1, "c": true}, "d": null})),
            (SetFlag::Typed, r"a\.b=x\,y=z,c=007,d=,e=1.5", json!({"a.b": "x,y=z", "c": "007", "d": "", "e": "1.5"})),
            (SetFlag::Typed, "a={1,x},tag=20240101", json!({"a": [1, "x"], "tag": 20240101})),
            (SetFlag::Typed, "hosts[0].port=2", json!({"hosts": [{"name": "a", "port": 2}, "b"]})),
            (SetFlag::Text, "a[1][0]=1", json!({"a": [null, ["1"]]})),
            (SetFlag::Json, r#"a={"b":[1,2]},c=3,d="x""#, json!({"a": {"b": [1, 2]}, "c": 3, "d": "x"})),
            (SetFlag::Json, r#" {"a": {"b": null}}"#, json!({"a": {"b": null}})),
            (SetFlag::File, "a=motd", json!({"a": "in motd"})),
        ] {
            assert_eq!(layer(kind, line)?, wanted, "{line}");
        }
        Ok(())
    }

    #[test]
    fn only_large_typed_numbers_that_still_count_are_left_to_helm() -> Result<()> {
        let typed = r"a\.b[0].uid=1000660000,ids={1,-2000000},port=80,tag=20240101";
        let settings = [(SetFlag::Text, "tag=7654321"), (SetFlag::Typed, typed), (SetFlag::Json, "size=5000000")];
        let settings = settings.map(|(kind, line)| (kind, line.into()));
        let numbers = parse_set_values(&settings, &Json::Null, &|_| Ok(String::new()))?.numbers;
        assert_eq!(numbers, [r"a\.b[0].uid=1000660000", "ids[1]=-2000000"]);
        Ok(())
    }

    #[test]
    fn malformed_settings_are_errors() {
        for line in ["a", "a=1,b", "=1", "a[x]=1", "a[99999999]=1", "a={1"] {
            assert!(layer(SetFlag::Typed, line).is_err(), "{line}");
        }
    }
}
