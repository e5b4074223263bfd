//! `hidden_fields`: paths that are left out of results and diffs.

use std::sync::LazyLock;

use regex::Regex;

use crate::cluster::{Json, with_secret_marks};
use crate::contract::Args;
use crate::value::Value;

/// Matches one segment of a path: a key in brackets, which may contain dots, or a bare key.
static PATH_SEGMENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\[([^\]]*)\]|([^.\[]+)").expect("a valid pattern"));

/// The paths in a task's `hidden_fields`, each split into its segments.
#[derive(Default)]
pub(super) struct HiddenFields(Vec<Vec<String>>);

impl HiddenFields {
    pub(super) fn from_args(args: &Args) -> Self {
        let segments = |path: &String| {
            PATH_SEGMENT.captures_iter(path.trim()).map(|segment| segment.extract::<1>().1[0].into()).collect()
        };
        Self(args.texts("hidden_fields").iter().map(segments).collect())
    }

    /// The object as a task returns it.
    pub(super) fn to_result(&self, object: Json) -> Value {
        with_secret_marks(object, |object| self.remove_from(object))
    }

    pub(super) fn remove_from(&self, mut object: Json) -> Json {
        self.0.iter().for_each(|path| remove_path(&mut object, path));
        object
    }
}

/// Removes the value at `path`, and each parent collection that becomes empty as a result.
fn remove_path(from: &mut Json, path: &[String]) {
    let Some((segment, rest)) = path.split_first() else { return };
    let is_empty = |json: &Json| {
        json.as_object().is_some_and(|fields| fields.is_empty()) || json.as_array().is_some_and(Vec::is_empty)
    };
    let should_remove = |inner: &mut Json| {
        let had_content = !is_empty(inner);
        remove_path(inner, rest);
        rest.is_empty() || (had_content && is_empty(inner))
    };
    match from {
        Json::Object(entries) => {
            entries.retain(|key, inner| key != segment || !should_remove(inner));
        }
        Json::Array(items) => {
            if let Some(index) =
                segment.parse().ok().filter(|index: &usize| items.get_mut(*index).is_some_and(should_remove))
            {
                items.remove(index);
            }
        }
        _ => {}
    }
}
