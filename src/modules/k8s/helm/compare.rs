//! Compares two revisions of a Helm release.

use itertools::Itertools;

use crate::cluster::{Json, mask_secret, text};
use crate::contract::Diff;
use crate::value::yaml;

/// The parts of a release's revision that decide whether an upgrade is needed.
#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::modules::k8s) struct ReleaseContent {
    pub chart: String,
    pub values: Json,
    /// The objects of the manifest, and the hooks.
    pub objects: Vec<Json>,
}

/// Whether `new` differs from `old` only where it also differs from `again`, a second rendering of the same input. Such
/// differences come from random passwords, timestamps and revision numbers.
pub(super) fn differs_only_in_volatile_values(old: &Json, new: &Json, again: &Json) -> bool {
    let lines = |text: &str| text.lines().collect::<Json>();
    match (old, new, again) {
        _ if old == new || old == again => true,
        (Json::Object(old_fields), Json::Object(new_fields), Json::Object(_)) => old_fields
            .keys()
            .chain(new_fields.keys())
            .all(|key| differs_only_in_volatile_values(&old[key], &new[key], &again[key])),
        (Json::Array(old), Json::Array(new), Json::Array(again)) => {
            [new.len(), again.len()] == [old.len(); 2]
                && itertools::izip!(old, new, again)
                    .all(|(old, new, again)| differs_only_in_volatile_values(old, new, again))
        }
        (Json::String(old), Json::String(new), Json::String(again)) if new.contains('\n') => {
            differs_only_in_volatile_values(&lines(old), &lines(new), &lines(again))
        }
        (Json::String(_), Json::String(_), Json::String(_)) | (Json::Number(_), Json::Number(_), Json::Number(_)) => {
            new != again
        }
        _ => false,
    }
}

/// Shows the chart and the values that differ. Values are listed only by name, because any may end up in a Secret.
pub(super) fn heading_diff(before: &ReleaseContent, after: &ReleaseContent) -> Diff {
    let heading =
        |side: &ReleaseContent| if side.chart.is_empty() { String::new() } else { format!("# {}\n", side.chart) };
    let mut diff = Diff { before: heading(before), after: heading(after), commands: Vec::new() };
    let names = changed_values(&before.values, &after.values, "");
    if !names.is_empty() && !after.chart.is_empty() {
        diff.after += &format!("# values that change: {}\n", names.join(", "));
    }
    diff
}

/// Shows the heading and the objects that differ.
pub(super) fn diff(before: &ReleaseContent, after: &ReleaseContent) -> Diff {
    let mut diff = heading_diff(before, after);
    let identity = |object: &Json| {
        [&object["kind"], &object["metadata"]["namespace"], &object["metadata"]["name"]].map(Json::clone)
    };
    let [old, new] = [before, after].map(|side| side.objects.iter().into_group_map_by(|object| identity(object)));
    for key in before.objects.iter().chain(&after.objects).map(identity).unique() {
        let [old, new] = [&old, &new].map(|side| side.get(&key).map_or(&[][..], Vec::as_slice));
        if old != new {
            diff.before.extend(old.iter().map(|object| format_object(object, None)));
            diff.after.extend(new.iter().map(|object| format_object(object, old.first().copied())));
        }
    }
    diff
}

/// The dotted paths of the values that differ.
fn changed_values(old: &Json, new: &Json, path: &str) -> Vec<String> {
    let keys =
        [old, new].into_iter().filter_map(Json::as_object).flat_map(|fields| fields.keys()).unique().collect_vec();
    if keys.is_empty() {
        return (old != new && !path.is_empty()).then(|| path[1..].to_owned()).into_iter().collect();
    }
    keys.into_iter().flat_map(|key| changed_values(&old[key], &new[key], &format!("{path}.{key}"))).collect()
}

/// Formats an object for a diff. A Secret's values are masked, and those that differ from `earlier` are marked as new.
fn format_object(object: &Json, earlier: Option<&Json>) -> String {
    let mut masked = object.clone();
    if text(&object["kind"]) == "Secret" {
        mask_secret(&mut masked, "(hidden)");
        for field in ["data", "stringData"] {
            for (key, mask) in masked.get_mut(field).and_then(Json::as_object_mut).into_iter().flatten() {
                if earlier.is_some_and(|earlier| earlier[field][key] != object[field][key]) {
                    *mask = "(hidden, new)".into();
                }
            }
        }
    }
    format!("---\n{}", yaml::to_block(&masked.into()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{ReleaseContent, diff, differs_only_in_volatile_values};

    #[test]
    fn an_edit_is_detected_beside_random_values() {
        let rendered = |salt: &str, port: u16| json!([{"salt": salt, "file": format!("salt={salt}\nport={port}\n")}]);
        assert!(differs_only_in_volatile_values(&rendered("a", 1), &rendered("b", 1), &rendered("c", 1)));
        assert!(!differs_only_in_volatile_values(&rendered("a", 1), &rendered("b", 2), &rendered("c", 2)));
        assert!(!differs_only_in_volatile_values(&json!({}), &json!({"salt": "b"}), &json!({"salt": "c"})));
    }

    #[test]
    fn a_diff_names_secret_values_without_showing_them() {
        let content = |pin: &str| ReleaseContent {
            chart: "shop-1.0.0".into(),
            values: json!({"db": {"pin": pin, "host": "a"}}),
            objects: vec![json!({"kind": "Secret", "stringData": {"pin": pin, "user": "nut"}}), json!({"kind": "Pod"})],
        };
        let diff = diff(&content("walnut"), &content("peanut"));
        let secret = |pin| format!("---\nkind: Secret\nstringData:\n  pin: {pin}\n  user: (hidden)\n");
        assert_eq!(diff.before, format!("# shop-1.0.0\n{}", secret("(hidden)")));
        assert_eq!(diff.after, format!("# shop-1.0.0\n# values that change: db.pin\n{}", secret("(hidden, new)")));
    }
}
