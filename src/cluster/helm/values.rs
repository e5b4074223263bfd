//! What `--set` and its relatives say, as a layer of values: Helm reads those flags only from its command line.

use itertools::Itertools;
use serde_json::json;

use crate::cluster::{Json, items};
use crate::value::{Error, Result};

/// Helm's own limit.
const LARGEST_INDEX: usize = 65536;
/// From here on a template prints a number from a file of values with an exponent.
const FIRST_WITH_EXPONENT: u64 = 1_000_000;

/// How the text after `=` is read. Helm applies them in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Setting {
    Json,
    /// Booleans, whole numbers and `null` are recognised.
    Typed,
    Text,
    /// The name of a file that holds the text.
    File,
}

/// What settings come to.
pub struct Settings {
    pub(super) layer: Json,
    /// As `--set` takes them.
    pub(super) numbers: Vec<String>,
}

enum Step {
    Key(String),
    Index(usize),
}

/// The layer that `a.b=1,c[0]=x` and the like come to. A list of which an item is set starts as it is in `below`.
pub fn settings_layer(
    settings: &[(Setting, String)],
    below: &Json,
    read_file: &dyn Fn(&str) -> Result<String>,
) -> Result<Settings> {
    let mut ordered: Vec<_> = settings.iter().collect();
    ordered.sort_by_key(|(kind, _)| *kind);
    let (mut layer, mut typed_paths) = (json!({}), Vec::new());
    for (kind, line) in ordered {
        if *kind == Setting::Json && line.trim_start().starts_with('{') {
            lay_over(&mut layer, serde_json::from_str(line).map_err(not_json)?);
            continue;
        }
        let mut rest = line.as_str();
        while !rest.is_empty() {
            let path = take_path(&mut rest)?;
            assign(&mut layer, below, &path, take_value(&mut rest, *kind, read_file)?);
            typed_paths.extend((*kind == Setting::Typed).then_some(path));
        }
    }
    let numbers = typed_paths.iter().flat_map(|path| large_numbers(&layer, path)).unique().collect();
    Ok(Settings { layer, numbers })
}

/// Unlike a merge patch, it keeps a null, with which Helm takes a chart's default away.
fn lay_over(slot: &mut Json, value: Json) {
    match (slot, value) {
        (Json::Object(below), Json::Object(above)) => {
            above.into_iter().for_each(|(key, value)| lay_over(below.entry(key).or_insert(Json::Null), value));
        }
        (slot, value) => *slot = value,
    }
}

fn not_json(cause: serde_json::Error) -> Error {
    Error::new(format!("a value is not JSON: {cause}"))
}

fn large_numbers(layer: &Json, path: &[Step]) -> Vec<String> {
    let escaped =
        |key: &str| key.chars().map(|it| if it.is_alphanumeric() { it.into() } else { format!("\\{it}") }).join("");
    let (name, value) = path.iter().fold((String::new(), layer), |(name, value), step| match step {
        Step::Key(key) => (format!("{name}.{}", escaped(key)), &value[key]),
        Step::Index(index) => (format!("{name}[{index}]"), &value[index]),
    });
    let listed = items(value).iter().enumerate().map(|(index, item)| (format!("{name}[{index}]"), item));
    let is_large = |value: &Json| value.as_i64().is_some_and(|number| number.unsigned_abs() >= FIRST_WITH_EXPONENT);
    let large = listed.chain([(name.clone(), value)]).filter(|(_, value)| is_large(value));
    large.map(|(name, number)| format!("{}={number}", &name[1..])).collect()
}

/// The text up to the first of `stops` that has no backslash before it, and that stop.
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

fn take_path(rest: &mut &str) -> Result<Vec<Step>> {
    let mut path = Vec::new();
    loop {
        let (key, stop) = take_until(rest, "=[,.");
        if !key.is_empty() {
            path.push(Step::Key(key));
        }
        match stop {
            Some('=') if !path.is_empty() => return Ok(path),
            Some('.') => {}
            Some('[') if !path.is_empty() => {
                let index = take_until(rest, "]").0.parse().ok().filter(|index| *index <= LARGEST_INDEX);
                let fault = || Error::new(format!("an index must be a number from 0 to {LARGEST_INDEX}"));
                path.push(Step::Index(index.ok_or_else(fault)?));
            }
            _ => return Err(Error::new("each part must be `key=value`").hint("write a comma in a value as `\\,`")),
        }
    }
}

fn take_value(rest: &mut &str, kind: Setting, read_file: &dyn Fn(&str) -> Result<String>) -> Result<Json> {
    let scalar = |text: String| match kind {
        Setting::Typed => Ok(typed(text)),
        Setting::File => read_file(&text).map(Json::from),
        _ => Ok(text.into()),
    };
    let value = if kind == Setting::Json {
        let mut stream = serde_json::Deserializer::from_str(rest).into_iter::<Json>();
        let value = stream.next().transpose().map_err(not_json)?;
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

fn typed(text: String) -> Json {
    match (text.to_lowercase().as_str(), text.parse::<i64>()) {
        ("true", _) => true.into(),
        ("false", _) => false.into(),
        ("null", _) => Json::Null,
        (_, Ok(number)) if text == "0" || !text.starts_with('0') => number.into(),
        _ => text.into(),
    }
}

fn assign(slot: &mut Json, below: &Json, path: &[Step], value: Json) {
    match path.split_first() {
        None => *slot = value,
        Some((Step::Key(key), rest)) => {
            if !slot.is_object() {
                *slot = json!({});
            }
            assign(&mut slot[key], &below[key], rest, value);
        }
        Some((Step::Index(index), rest)) => {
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

    use super::{Json, Result, Setting, settings_layer};

    fn layer(kind: Setting, line: &str) -> Result<Json> {
        let below = json!({"hosts": [{"name": "a", "port": 1}, "b"]});
        settings_layer(&[(kind, line.into())], &below, &|name| Ok(format!("in {name}"))).map(|it| it.layer)
    }

    #[test]
    fn settings_are_read_as_helm_reads_them() -> Result<()> {
        for (kind, line, wanted) in [
            (Setting::Typed, "a.b=1,a.c=True,d=null", json!({"a": {"b": 1, "c": true}, "d": null})),
            (Setting::Typed, r"a\.b=x\,y=z,c=007,d=,e=1.5", json!({"a.b": "x,y=z", "c": "007", "d": "", "e": "1.5"})),
            (Setting::Typed, "a={1,x},tag=20240101", json!({"a": [1, "x"], "tag": 20240101})),
            (Setting::Typed, "hosts[0].port=2", json!({"hosts": [{"name": "a", "port": 2}, "b"]})),
            (Setting::Text, "a[1][0]=1", json!({"a": [null, ["1"]]})),
            (Setting::Json, r#"a={"b":[1,2]},c=3,d="x""#, json!({"a": {"b": [1, 2]}, "c": 3, "d": "x"})),
            (Setting::Json, r#" {"a": {"b": null}}"#, json!({"a": {"b": null}})),
            (Setting::File, "a=motd", json!({"a": "in motd"})),
        ] {
            assert_eq!(layer(kind, line)?, wanted, "{line}");
        }
        Ok(())
    }

    #[test]
    fn only_large_typed_numbers_that_still_count_are_left_to_helm() -> Result<()> {
        let typed = r"a\.b[0].uid=1000660000,ids={1,-2000000},port=80,tag=20240101";
        let settings = [(Setting::Text, "tag=7654321"), (Setting::Typed, typed), (Setting::Json, "size=5000000")];
        let settings = settings.map(|(kind, line)| (kind, line.into()));
        let numbers = settings_layer(&settings, &Json::Null, &|_| Ok(String::new()))?.numbers;
        assert_eq!(numbers, [r"a\.b[0].uid=1000660000", "ids[1]=-2000000"]);
        Ok(())
    }

    #[test]
    fn malformed_settings_are_errors() {
        for line in ["a", "a=1,b", "=1", "a[x]=1", "a[99999999]=1", "a={1"] {
            assert!(layer(Setting::Typed, line).is_err(), "{line}");
        }
    }
}
