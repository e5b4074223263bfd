//! The diff of one object, as it is shown to the user.

use super::app::without_membership;
use super::hidden_fields::HiddenFields;
use crate::cluster::{ApiResource, Json, LAST_APPLIED, mask_secret, normalize};
use crate::contract::{Diff, Effect};
use crate::value::yaml;

/// The fields of an object that differ, before and after a write. Null means that the object does not exist.
pub(super) struct ObjectDiff {
    pub before: Json,
    pub after: Json,
}

impl ObjectDiff {
    pub(super) fn between(
        resource: &ApiResource,
        before: Option<&Json>,
        after: Option<&Json>,
        hidden: &HiddenFields,
    ) -> Self {
        let visible_fields = |object: Option<&Json>| {
            let mut object = object.map(|object| normalize(resource, object)).unwrap_or_default();
            // This annotation repeats the whole manifest, including a Secret's values.
            if let Some(Json::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
                annotations.shift_remove(LAST_APPLIED);
            }
            hidden.remove_from(normalize(resource, &object))
        };
        let whole = [before, after].map(visible_fields);
        let essential = whole.each_ref().map(|object| normalize(resource, &without_membership(object)));
        let [before, after] = if essential[0] == essential[1] { &whole } else { &essential };
        let (mut before, mut after) = differing_parts(before, after);
        // The real run writes another time than the one that a plan could show.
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

    /// The diff with only the names of its fields.
    pub(super) fn without_values(mut self) -> Self {
        hide_values(&mut self.after, &self.before);
        let before = self.before.clone();
        hide_values(&mut self.before, &before);
        self
    }

    pub(super) fn effect(&self) -> Effect {
        Effect::Known(self.to_diff())
    }

    pub(super) fn to_diff(&self) -> Diff {
        let text = |side: &Json| match side.as_object() {
            Some(fields) if !fields.is_empty() => yaml::to_block(&side.into()),
            Some(_) => "# as it is\n".into(),
            None => String::new(),
        };
        let (before, mut after) = (text(&self.before), text(&self.after));
        if self.before == self.after {
            after += "# only hidden fields change, or the record of who manages which field\n";
        }
        Diff { before, after, commands: Vec::new() }
    }
}

/// Masks each scalar, and marks those that differ from `earlier`.
fn hide_values(value: &mut Json, earlier: &Json) {
    match value {
        Json::Object(fields) => fields.iter_mut().for_each(|(key, inner)| hide_values(inner, &earlier[key])),
        Json::Array(list) => list.iter_mut().enumerate().for_each(|(index, item)| hide_values(item, &earlier[index])),
        Json::Null => {}
        scalar => *scalar = if *scalar == *earlier { "(hidden)" } else { "(hidden, new)" }.into(),
    }
}

/// Returns both values without what they have in common. A list item keeps its `name`, which identifies it.
fn differing_parts(before: &Json, after: &Json) -> (Json, Json) {
    match (before, after) {
        (Json::Object(old), Json::Object(new)) => {
            let mut old_side = serde_json::Map::new();
            let mut new_side = serde_json::Map::new();
            for key in old.keys().chain(new.keys().filter(|key| !old.contains_key(*key))) {
                if old.get(key) != new.get(key) {
                    let (old_part, new_part) = differing_parts(&before[key], &after[key]);
                    old_side.extend(old.contains_key(key).then(|| (key.clone(), old_part)));
                    new_side.extend(new.contains_key(key).then(|| (key.clone(), new_part)));
                }
            }
            (old_side.into(), new_side.into())
        }
        (Json::Array(old), Json::Array(new)) if have_same_names(old, new) => {
            let with_name = |name: &Json, mut part: Json| {
                if let Some(fields) = part.as_object_mut() {
                    fields.shift_insert(0, "name".into(), name.clone());
                }
                part
            };
            let changed = old.iter().zip(new).filter(|(old, new)| old != new).map(|(old, new)| {
                let (old_side, new_side) = differing_parts(old, new);
                (with_name(&old["name"], old_side), with_name(&old["name"], new_side))
            });
            let (old_side, new_side): (Vec<_>, Vec<_>) = changed.unzip();
            (old_side.into(), new_side.into())
        }
        _ => (before.clone(), after.clone()),
    }
}

fn have_same_names(old: &[Json], new: &[Json]) -> bool {
    old.len() == new.len()
        && old.iter().zip(new).all(|(old, new)| old["name"].is_string() && old["name"] == new["name"])
}
