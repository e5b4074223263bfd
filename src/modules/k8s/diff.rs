//! What changes in an object, as people are shown it.

use super::hidden::Hidden;
use crate::cluster::{ApiResource, Json, LAST_APPLIED, mask_secret, normalize};
use crate::contract::{Diff, Effect};
use crate::value::yaml;

/// The fields that differ, as they were and as they will be. Null stands for no object.
pub(super) struct Difference {
    pub before: Json,
    pub after: Json,
}

impl Difference {
    pub fn between(resource: &ApiResource, before: Option<&Json>, after: Option<&Json>, hidden: &Hidden) -> Self {
        let shown = |object: Option<&Json>| {
            let mut object = object.map(|object| normalize(resource, object)).unwrap_or_default();
            // It repeats the whole manifest, with a Secret's values.
            if let Some(Json::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
                annotations.shift_remove(LAST_APPLIED);
            }
            hidden.without(normalize(resource, &object))
        };
        let (mut before, mut after) = narrowed(&shown(before), &shown(after));
        // A saved plan would never hold if it had the time in it.
        if let Some(time) = after.pointer_mut("/spec/template/metadata/annotations/kubectl.kubernetes.io~1restartedAt")
        {
            *time = "(now)".into();
        }
        if resource.is_secret() {
            mask_secret(&mut after, if before.is_null() { "(hidden)" } else { "(hidden, new)" });
            mask_secret(&mut before, "(hidden)");
        }
        Self { before, after }
    }

    pub fn effect(&self) -> Effect {
        let text = |side: &Json| match side.as_object() {
            Some(fields) if !fields.is_empty() => yaml::to_block(&side.into()),
            Some(_) => "# as it is\n".into(),
            None => String::new(),
        };
        let (before, mut after) = (text(&self.before), text(&self.after));
        if self.before == self.after {
            after += "# only hidden fields change, or the record of who manages which field\n";
        }
        Effect::Known(Diff { before, after, commands: Vec::new() })
    }
}

/// Both values without what they have in common. An item of a list keeps its name, to say which one it is.
fn narrowed(before: &Json, after: &Json) -> (Json, Json) {
    match (before, after) {
        (Json::Object(old), Json::Object(new)) => {
            let (mut was, mut is) = (serde_json::Map::new(), serde_json::Map::new());
            for key in old.keys().chain(new.keys().filter(|key| !old.contains_key(*key))) {
                if old.get(key) != new.get(key) {
                    let (old_part, new_part) = narrowed(&before[key], &after[key]);
                    was.extend(old.contains_key(key).then(|| (key.clone(), old_part)));
                    is.extend(new.contains_key(key).then(|| (key.clone(), new_part)));
                }
            }
            (was.into(), is.into())
        }
        (Json::Array(old), Json::Array(new)) if have_same_names(old, new) => {
            let named = |name: &Json, mut part: Json| {
                if let Some(fields) = part.as_object_mut() {
                    fields.shift_insert(0, "name".into(), name.clone());
                }
                part
            };
            let changed = old.iter().zip(new).filter(|(old, new)| old != new).map(|(old, new)| {
                let (was, is) = narrowed(old, new);
                (named(&old["name"], was), named(&old["name"], is))
            });
            let (was, is): (Vec<_>, Vec<_>) = changed.unzip();
            (was.into(), is.into())
        }
        _ => (before.clone(), after.clone()),
    }
}

fn have_same_names(old: &[Json], new: &[Json]) -> bool {
    old.len() == new.len()
        && old.iter().zip(new).all(|(old, new)| old["name"].is_string() && old["name"] == new["name"])
}
