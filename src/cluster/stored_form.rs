//! Decides without a dry run whether an object already is what the server would make of a manifest.
//!
//! The server drops some empty values, fills in others and respells quantities. The tables here know that for the
//! built-in kinds. They stand in for the server only where it refuses the user a dry run, and never decide a write.

use itertools::Itertools;
use serde_json::json;

use super::compare::is_same_quantity;
use super::merge::{PatchMerger, ServerDefaults};
use super::{Json, ObjectWrite, PatchType, WriteAction, items, normalize};

/// The fields that the server or a controller fills in if a manifest leaves them out or empty.
const DEFAULTED: &str = "apiGroup apiVersion caBundle clusterIP clusterIPs default defaultMode defaultRequest divisor \
    dnsPolicy expirationSeconds externalTrafficPolicy failurePolicy imagePullPolicy internalTrafficPolicy ipFamilies \
    ipFamilyPolicy kind matchPolicy podManagementPolicy policyTypes progressDeadlineSeconds protocol replicas \
    restartPolicy revisionHistoryLimit rollingUpdate schedulerName scheme scope serviceAccount sessionAffinity status \
    storageClassName strategy terminationGracePeriodSeconds terminationMessagePath terminationMessagePolicy type \
    updateStrategy volumeMode volumeName";
/// The numbers that it fills in also if they are 0.
const DEFAULTED_FROM_ZERO: &str =
    "failureThreshold healthCheckNodePort nodePort periodSeconds successThreshold targetPort timeoutSeconds";
/// The fields that are not stored if they are `false` or 0. For any other, that is not the same as leaving it out.
const OMITTED_IF_ZERO: &str = "deprecated exclusiveMaximum exclusiveMinimum globalDefault hostIPC hostNetwork hostPID \
    hostPort initialDelaySeconds insecureSkipTLSVerify minReadySeconds nullable paused preserveUnknownFields priority \
    publishNotReadyAddresses readOnly stdin stdinOnce tty uniqueItems unschedulable x-kubernetes-embedded-resource \
    x-kubernetes-int-or-string";
/// The mappings that mean something even if they are empty.
const MEANINGFUL_IF_EMPTY: &str = "emptyDir labelSelector namespaceSelector podSelector";
/// The mappings whose keys are the user's own, so that no table applies to them.
const FREE_MAPPINGS: &str = "annotations binaryData data labels matchLabels nodeSelector parameters";
/// The mappings that a server-side apply replaces whole.
const ATOMIC_MAPPINGS: &str = "nodeSelector podSelector selector";
const MAPPINGS_OF_QUANTITIES: &str =
    "capacity default defaultRequest hard limits max maxLimitRequestRatio min podFixed requests target";
const QUANTITIES: &str = "divisor sizeLimit";

fn is_in(table: &str, name: &str) -> bool {
    table.split(' ').any(|entry| entry == name)
}

impl ObjectWrite {
    /// Like [`Self::predict`], and returns `live` itself if the write differs from it only in ways that the server
    /// would not store.
    pub(crate) fn presume(&self, live: &Json) -> Option<Json> {
        let (resource, predicted) = (&self.address.resource, self.predict(Some(live))?);
        let is_comparable = match &self.action {
            WriteAction::Apply { .. } => true,
            WriteAction::Patch { types, patch } => {
                types.first() == Some(&PatchType::Strategic) && !has_directive(patch)
            }
            _ => false,
        };
        if !is_comparable || !resource.is_built_in() {
            return Some(predicted);
        }
        let mut wanted = normalize(resource, self.body());
        if let Some(metadata) = wanted.get_mut("metadata").and_then(Json::as_object_mut) {
            // A chart may give a namespace to an object that has none.
            metadata.shift_remove("namespace");
        }
        let mut declared = self.clone();
        if let WriteAction::Apply { object, .. } = &mut declared.action {
            *object = with_nulls_declared(object);
        }
        let kept = declared.without_dropped_fields(live.clone(), live);
        let merger = PatchMerger { resource, patch_type: PatchType::Strategic, defaults: ServerDefaults::Presumed };
        let comparison = Comparison { merger, is_apply: self.action.manager().is_some() };
        if kept == *live && comparison.is_stored(("", ""), &wanted, live, false) {
            return Some(kept);
        }
        if normalize(resource, &predicted) != normalize(resource, live) {
            return Some(predicted);
        }
        // The prediction has taken a field that the write removes for a default.
        let mut replaced = predicted.as_object()?.clone();
        replaced.extend(wanted.as_object()?.clone().into_iter().filter(|(key, _)| key != "metadata"));
        Some(replaced.into())
    }
}

fn has_directive(patch: &Json) -> bool {
    match patch {
        Json::Object(fields) => fields.iter().any(|(key, value)| key.starts_with('$') || has_directive(value)),
        other => items(other).iter().any(has_directive),
    }
}

/// A manager owns the fields that it has applied as null, so those must not look as if they had left the manifest. A
/// port's protocol is a part of its key.
fn with_nulls_declared(manifest: &Json) -> Json {
    match manifest {
        Json::Object(fields) => {
            let fields = fields.iter().filter(|(key, value)| *key != "protocol" || !value.is_null());
            fields.map(|(key, value)| (key, with_nulls_declared(value))).collect()
        }
        Json::Array(list) => list.iter().map(with_nulls_declared).collect(),
        Json::Null => json!({}),
        other => other.clone(),
    }
}

struct Comparison<'a> {
    merger: PatchMerger<'a>,
    is_apply: bool,
}

impl Comparison<'_> {
    /// Whether `live` is the stored form of `wanted`. `field` is the name of the parent and of the field. With
    /// `is_whole`, the write replaces the value, so `live` may have nothing more than defaults.
    fn is_stored(&self, field: (&str, &str), wanted: &Json, live: &Json, is_whole: bool) -> bool {
        let (parent, name) = field;
        match (wanted, live) {
            _ if wanted == live => true,
            (Json::Object(fields), Json::Object(stored)) => {
                let is_whole = is_whole || (self.is_apply && is_in(ATOMIC_MAPPINGS, name));
                let is_default = |(key, value)| self.is_stored((name, key), &Json::Null, value, true);
                let mut others =
                    stored.iter().filter(|(key, _)| !fields.contains_key(*key)).map(|(key, value)| (&**key, value));
                fields.iter().all(|(key, value)| self.is_stored((name, key), value, &live[key], is_whole))
                    && (!is_whole || others.all(is_default))
            }
            (Json::Object(fields), Json::Null) => {
                !is_in(MEANINGFUL_IF_EMPTY, name)
                    && fields.iter().all(|(key, value)| self.is_stored((name, key), value, live, is_whole))
            }
            (Json::Array(list), Json::Array(_) | Json::Null) => self.is_list_stored(field, list, items(live), is_whole),
            (Json::String(wanted), Json::String(live)) if self.is_base64(field) && !wanted.is_empty() => {
                wanted.split_whitespace().join("") == *live
            }
            // A patch removes a key that is null, and an apply stores it as empty text.
            _ if is_in(FREE_MAPPINGS, parent) => wanted.is_null() && live == "" && (self.is_apply || is_whole),
            (Json::Null, _) => {
                is_defaulted(name) || *live == json!([]) || (*live == json!({}) && !is_in(MEANINGFUL_IF_EMPTY, name))
            }
            _ if wanted == "" => name != "storageClassName" && (live.is_null() || is_defaulted(name)),
            _ if *wanted == 0 && is_in(DEFAULTED_FROM_ZERO, name) => true,
            (_, Json::Null) => (*wanted == false || *wanted == 0) && is_in(OMITTED_IF_ZERO, name),
            (Json::Number(wanted), Json::Number(live)) => wanted.as_f64() == live.as_f64(),
            _ => (is_in(MAPPINGS_OF_QUANTITIES, parent) || is_in(QUANTITIES, name)) && is_same_quantity(wanted, live),
        }
    }

    fn is_list_stored(&self, field: (&str, &str), wanted: &[Json], live: &[Json], is_whole: bool) -> bool {
        if let Some(key) = self.merger.merge_key(field, &[wanted, live]).filter(|_| !is_whole) {
            let position = |item: &Json| {
                live.iter().position(|stored| stored[key] == item[key] && self.is_stored(field, item, stored, false))
            };
            return wanted.iter().map(position).collect::<Option<Vec<_>>>().is_some_and(|found| found.is_sorted());
        }
        if field == ("metadata", "finalizers") {
            return wanted.iter().all(|name| live.contains(name));
        }
        let is_item_stored = |(item, stored): (&Json, &Json)| match item {
            Json::Object(_) => self.is_stored(field, item, stored, true),
            Json::Null => stored.is_null() || stored == "" || *stored == json!({}),
            other => other == stored,
        };
        (wanted.is_empty() && is_defaulted(field.1))
            || (wanted.len() == live.len() && wanted.iter().zip(live).all(is_item_stored))
    }

    fn is_base64(&self, (parent, name): (&str, &str)) -> bool {
        name == "caBundle" || parent == "binaryData" || (parent == "data" && self.merger.resource.is_secret())
    }
}

/// Whether the server or a controller gives a value to this field of a built-in kind, if a manifest leaves it empty.
pub(crate) fn is_filled_in_if_empty(parent: &str, name: &str) -> bool {
    !is_in(FREE_MAPPINGS, parent) && is_defaulted(name)
}

fn is_defaulted(name: &str) -> bool {
    is_in(DEFAULTED, name) || is_in(DEFAULTED_FROM_ZERO, name)
}
