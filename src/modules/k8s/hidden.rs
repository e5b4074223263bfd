//! `hidden_fields`: paths that are left out of results and diffs.

use std::sync::LazyLock;

use regex::Regex;

use crate::cluster::Json;
use crate::contract::Args;

/// A key in brackets, which may hold dots, or a bare one.
static STEP: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\[([^\]]*)\]|([^.\[]+)").expect("a valid pattern"));

#[derive(Default)]
pub(super) struct Hidden(Vec<Vec<String>>);

impl Hidden {
    pub fn of(args: &Args) -> Self {
        let steps =
            |path: &String| STEP.captures_iter(path.trim()).map(|step| step.extract::<1>().1[0].into()).collect();
        Self(args.texts("hidden_fields").iter().map(steps).collect())
    }

    pub fn without(&self, mut object: Json) -> Json {
        self.0.iter().for_each(|path| remove(&mut object, path));
        object
    }
}

/// A collection that this leaves empty goes too.
fn remove(from: &mut Json, path: &[String]) {
    let Some((step, rest)) = path.split_first() else { return };
    let is_empty =
        |json: &Json| json.as_object().is_some_and(|it| it.is_empty()) || json.as_array().is_some_and(Vec::is_empty);
    let goes = |inner: &mut Json| {
        let had_content = !is_empty(inner);
        remove(inner, rest);
        rest.is_empty() || (had_content && is_empty(inner))
    };
    match from {
        Json::Object(entries) => {
            entries.retain(|key, inner| key != step || !goes(inner));
        }
        Json::Array(items) => {
            if let Some(at) = step.parse().ok().filter(|at: &usize| items.get_mut(*at).is_some_and(goes)) {
                items.remove(at);
            }
        }
        _ => {}
    }
}
