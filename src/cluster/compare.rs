//! Comparing two states of an object: which fields count, and the patch that undoes a difference.

use serde_json::json;

use super::{ApiResource, Json, items};

/// The annotation in which a client-side apply records the manifest that it applied.
pub(crate) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

const SERVER_METADATA_FIELDS: &[&str] = &[
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
];
const COUNTER_ANNOTATIONS: &[&str] = &["deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation"];

/// The object without its status, and without the metadata that the cluster maintains.
pub(crate) fn normalize(resource: &ApiResource, object: &Json) -> Json {
    let mut object = object.clone();
    if let Some(fields) = object.as_object_mut().filter(|_| resource.has_status) {
        fields.shift_remove("status");
    }
    if let Some(Json::Object(metadata)) = object.get_mut("metadata") {
        if let Some(Json::Object(annotations)) = metadata.get_mut("annotations") {
            annotations.retain(|key, _| !COUNTER_ANNOTATIONS.contains(&key.as_str()));
        }
        metadata.retain(|key, value| !SERVER_METADATA_FIELDS.contains(&key.as_str()) && *value != json!({}));
    }
    object
}

/// Whether an entry of `managedFields` records a server-side apply by `manager`.
pub(super) fn is_apply_of(manager: &str, entry: &Json) -> bool {
    entry["manager"] == manager && entry["operation"] == "Apply" && entry.get("subresource").is_none()
}

/// The fields that `manager` owns by server-side apply.
pub(crate) fn owned_fields(object: &Json, manager: &str) -> serde_json::Map<String, Json> {
    let entry = items(&object["metadata"]["managedFields"]).iter().find(|entry| is_apply_of(manager, entry));
    let mut owned = entry.and_then(|entry| entry["fieldsV1"].as_object()).cloned().unwrap_or_default();
    // The server records a manifest's `annotations: {}` only once someone else has added an annotation, so empty
    // mappings under `metadata` are ignored.
    if let Some(Json::Object(metadata)) = owned.get_mut("f:metadata") {
        metadata.retain(|_, inner| *inner != json!({}));
    }
    owned.retain(|key, inner| key != "f:metadata" || *inner != json!({}));
    owned
}

/// The JSON merge patch that turns `after` back into `before`, and touches nothing else.
pub(crate) fn inverse_patch(before: &Json, after: &Json) -> Json {
    let (Some(old), Some(new)) = (before.as_object(), after.as_object()) else { return before.clone() };
    let added = new.iter().filter(|(key, _)| !old.contains_key(*key)).map(|(key, value)| {
        // Others may have added labels or annotations since, so only the added keys are removed, not the whole mapping.
        let is_shared = matches!(key.as_str(), "labels" | "annotations");
        (key.clone(), if is_shared { inverse_patch(&json!({}), value) } else { Json::Null })
    });
    let changed = old.iter().filter(|(key, value)| new.get(*key) != Some(value));
    changed.map(|(key, value)| (key.clone(), inverse_patch(value, &after[key]))).chain(added).collect()
}

/// Whether two values are the same quantity, such as `0.5` and `500m`.
pub(super) fn is_same_quantity(one: &Json, other: &Json) -> bool {
    parse_quantity(one).is_some_and(|amount| parse_quantity(other) == Some(amount))
}

/// Parses a Kubernetes quantity into billionths of its unit. Returns `None` if the result is not a whole number.
fn parse_quantity(quantity: &Json) -> Option<i128> {
    let written = quantity.as_str().map_or_else(|| quantity.to_string(), str::to_owned);
    let (number, suffix) = written.split_at(written.find(char::is_alphabetic).unwrap_or(written.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let power = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix).map(|at| at as u32);
    let binary = || Some(1024_i128.pow(power(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"])? + 1) * 1_000_000_000);
    let unit = power(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]).map(|at| 1000_i128.pow(at)).or_else(binary)?;
    let scaled = format!("{whole}{fraction}").parse::<i128>().ok()?.checked_mul(unit)?;
    let divisor = 10_i128.checked_pow(fraction.len().try_into().ok()?)?;
    (scaled % divisor == 0).then_some(scaled / divisor)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::{Json, inverse_patch, is_same_quantity};

    #[test]
    fn quantities_are_compared_by_amount() {
        for (one, other, same) in [
            (json!(0.5), "500m", true),
            (json!("1024Mi"), "1Gi", true),
            (json!("1.5Gi"), "1536Mi", true),
            (json!(2), "2", true),
            (json!("1G"), "1Gi", false),
            (json!("lots"), "lots", false),
        ] {
            assert_eq!(is_same_quantity(&one, &other.into()), same, "{one} and {other}");
        }
    }

    fn object() -> impl Strategy<Value = Json> {
        let map = |inner: BoxedStrategy<Json>| {
            prop::collection::btree_map("[a-c]", inner, 0..3).prop_map(|entries| json!(entries))
        };
        let leaf = prop_oneof![(0..3).prop_map(|n| json!(n)), (0..3).prop_map(|n| json!([n]))];
        map(leaf.prop_recursive(3, 12, 3, map).boxed())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn an_inverse_patch_restores_the_original(before in object(), after in object()) {
            let mut restored = after.clone();
            json_patch::merge(&mut restored, &inverse_patch(&before, &after));
            prop_assert_eq!(restored, before);
        }
    }
}
