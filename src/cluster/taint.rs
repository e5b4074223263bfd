//! Changes some of a node's taints. The API accepts only the whole list, which controllers also write.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Json, items, text};

/// Taints to add to a node or update, and taints to remove. A taint is identified by its key and its effect.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct TaintChange {
    pub put: Vec<Json>,
    /// An entry without an effect matches every taint with its key.
    pub remove: Vec<Json>,
}

impl TaintChange {
    /// The merge patch that makes this change. It applies only to this resource version of the node.
    pub(super) fn patch(&self, node: &Json) -> Json {
        let mut taints = items(&node["spec"]["taints"]).to_vec();
        taints.retain(|taint| !matches_any(taint, &self.remove) || matches_any(taint, &self.put));
        for wanted in &self.put {
            match taints.iter_mut().find(|taint| matches_taint(wanted, taint)) {
                Some(taint) if text(&taint["value"]) == text(&wanted["value"]) => {}
                Some(taint) => taint.clone_from(wanted),
                None => taints.push(wanted.clone()),
            }
        }
        let taints = Some(taints).filter(|taints| !taints.is_empty());
        json!({"metadata": {"resourceVersion": node["metadata"]["resourceVersion"]}, "spec": {"taints": taints}})
    }

    /// The change that undoes this one, given the node as it was before.
    pub(crate) fn inverse(&self, node: &Json) -> Self {
        let is_touched = |taint: &&Json| matches_any(taint, &self.put) || matches_any(taint, &self.remove);
        Self {
            put: items(&node["spec"]["taints"]).iter().filter(is_touched).cloned().collect(),
            remove: self.put.clone(),
        }
    }
}

fn matches_taint(pattern: &Json, taint: &Json) -> bool {
    pattern["key"] == taint["key"] && (pattern["effect"].is_null() || pattern["effect"] == taint["effect"])
}

fn matches_any(taint: &Json, patterns: &[Json]) -> bool {
    patterns.iter().any(|pattern| matches_taint(pattern, taint))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::TaintChange;

    #[test]
    fn the_inverse_leaves_what_others_added_since() {
        let taint = |key: &str, value: &str| json!({"key": key, "value": value, "effect": "NoSchedule"});
        let before = json!({"spec": {"taints": [taint("pool", "a"), taint("old", "x")]}});
        let change =
            TaintChange { put: vec![taint("pool", "b"), taint("new", "y")], remove: vec![json!({"key": "old"})] };
        assert_eq!(change.patch(&before)["spec"]["taints"], json!([taint("pool", "b"), taint("new", "y")]));
        let later = json!({"spec": {"taints": [taint("pool", "b"), taint("new", "y"), taint("theirs", "z")]}});
        let restored = json!([taint("pool", "a"), taint("theirs", "z"), taint("old", "x")]);
        assert_eq!(change.inverse(&before).patch(&later)["spec"]["taints"], restored);
    }
}
