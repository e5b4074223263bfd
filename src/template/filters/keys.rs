//! Filters that keep, drop, rename and list the keys of nested data.

use itertools::Itertools;

use super::{Filter, PluginCall, input};
use crate::text::pattern::{PythonRegex, RegexFlags};
use crate::value::{Error, Map, Result, Value};

pub(super) const FILTERS: &[Filter] = &[
    Filter::new(&["community.general.keep_keys"], TARGET_PARAMETERS, |value, call| {
        edit_keys(value, call, KeyOperation::Keep, false)
    }),
    Filter::new(&["community.general.remove_keys"], TARGET_PARAMETERS, |value, call| {
        edit_keys(value, call, KeyOperation::Remove, false)
    }),
    Filter::new(&["community.general.replace_keys"], TARGET_PARAMETERS, |value, call| {
        edit_keys(value, call, KeyOperation::Rename, false)
    }),
    Filter::new(&["ansible.utils.keep_keys"], TARGET_PARAMETERS, |value, call| {
        edit_keys(value, call, KeyOperation::Keep, true)
    }),
    Filter::new(&["ansible.utils.remove_keys"], TARGET_PARAMETERS, |value, call| {
        edit_keys(value, call, KeyOperation::Remove, true)
    }),
    Filter::new(&["ansible.utils.replace_keys"], TARGET_PARAMETERS, |value, call| {
        edit_keys(value, call, KeyOperation::Rename, true)
    }),
    Filter::new(&["ansible.utils.to_paths"], &["prepend", "wantlist"], to_paths),
];

const TARGET_PARAMETERS: &[&str] = &["target", "matching_parameter"];

#[derive(Clone, Copy, PartialEq)]
enum KeyOperation {
    Keep,
    Remove,
    Rename,
}

struct KeyEditor<'a> {
    edit: KeyOperation,
    is_recursive: bool,
    matching: &'static str,
    /// Pairs of a pattern that a key must match and, for a rename, the key's new name.
    targets: Vec<(&'a Value, &'a Value)>,
}

fn edit_keys(value: &Value, call: &PluginCall, edit: KeyOperation, is_recursive: bool) -> Result<Value> {
    let targets = call.required("target")?.as_items().iter().map(|target| match edit {
        KeyOperation::Rename => target.get("before").zip(target.get("after")),
        _ => Some((target, target)),
    });
    let targets =
        targets.collect::<Option<_>>().ok_or_else(|| Error::new("each `target` needs `before` and `after`"))?;
    let matching = call.choice("matching_parameter", &["equal", "starts_with", "ends_with", "regex"])?;
    KeyEditor { edit, is_recursive, matching, targets }.apply(value)
}

impl KeyEditor<'_> {
    fn apply(&self, value: &Value) -> Result<Value> {
        let map = match value {
            Value::List(items) => {
                let drops_empty = self.is_recursive && self.edit == KeyOperation::Keep;
                let stays = |item: &Value| !drops_empty || item.as_map().is_none_or(|map| !map.is_empty());
                return items.iter().map(|item| self.apply(item)).filter_ok(stays).collect();
            }
            Value::Map(map) => map,
            scalar => return Ok(scalar.clone()),
        };
        let mut edited = Map::new();
        for (key, content) in map.iter() {
            let inner = || if self.is_recursive { self.apply(content) } else { Ok(content.clone()) };
            let is_nested = self.is_recursive && matches!(content, Value::List(_) | Value::Map(_));
            let entry = match (self.edit, self.new_name(key)?) {
                (KeyOperation::Keep, Some(_)) => Some((key, content.clone())),
                (KeyOperation::Keep, None) if is_nested => Some((key, inner()?)).filter(|(_, kept)| has_any_key(kept)),
                (KeyOperation::Keep, None) | (KeyOperation::Remove, Some(_)) => None,
                (_, name) => Some((name.unwrap_or(key), inner()?)),
            };
            edited.extend(entry.map(|(key, content)| (key.clone(), content)));
        }
        if self.is_recursive {
            // In `ansible.utils`, whose filters are the recursive ones, a renamed key moves to the end.
            edited.sort_by_key(|key, _| !map.contains_key(key));
        }
        Ok(edited.into())
    }

    /// If a target matches the key, that target's new name.
    fn new_name(&self, key: &Value) -> Result<Option<&Value>> {
        let text = input::stringify(key);
        for (target, name) in &self.targets {
            let matches = match self.matching {
                "starts_with" => text.starts_with(input::text(target)?),
                "ends_with" => text.ends_with(input::text(target)?),
                "regex" => PythonRegex::new(input::text(target)?, RegexFlags::default())?.matches_start(&text)?,
                _ => key == *target,
            };
            if matches {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }
}

fn has_any_key(value: &Value) -> bool {
    value
        .as_list()
        .map_or_else(|| value.as_map().is_some_and(|map| !map.is_empty()), |items| items.iter().any(has_any_key))
}

pub(crate) fn to_paths(value: &Value, call: &PluginCall) -> Result<Value> {
    let mut paths = Map::new();
    add_paths(value, call.text_or("prepend", "")?.to_owned(), &mut paths);
    Ok(if call.flag("wantlist", false) { vec![paths].into() } else { paths.into() })
}

fn add_paths(value: &Value, path: String, paths: &mut Map) {
    match value {
        Value::List(items) if !items.is_empty() => {
            items.iter().enumerate().for_each(|(index, item)| add_paths(item, format!("{path}[{index}]"), paths));
        }
        Value::Map(map) if !map.is_empty() => {
            for (key, content) in map.iter() {
                let key = key.to_string();
                let is_name = !key.starts_with(|c: char| c.is_ascii_digit())
                    && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
                let path = match (path.is_empty(), is_name) {
                    (true, _) => key,
                    (_, true) => format!("{path}.{key}"),
                    (_, false) => format!("{path}['{key}']"),
                };
                add_paths(content, path, paths);
            }
        }
        _ if path.is_empty() => {}
        leaf => _ = paths.insert(path, leaf),
    }
}
