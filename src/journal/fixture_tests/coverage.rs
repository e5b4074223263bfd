//! Finds out which variants and fields a stored type has, and which of them the fixtures cover.
//!
//! The members are discovered through serde, so no list of types is needed. At each position in a document, the probe
//! inserts a name that no type has. An enum answers with an error that lists its variants, a struct drops the name, and
//! free-form JSON keeps it.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

const UNKNOWN_NAME: &str = "no such name";

/// Reads a document as one type, and writes it again.
type RoundTrip = fn(&Json) -> serde_json::Result<Json>;

#[derive(Default)]
pub(super) struct Coverage {
    /// For each enum or struct, the members that some document holds. The key is the list of all the type's members.
    seen: BTreeMap<Vec<String>, BTreeSet<String>>,
    /// The documents that could not be read, and the fields that were lost in a round trip.
    pub errors: Vec<String>,
}

impl Coverage {
    pub(super) fn add<T: Serialize + DeserializeOwned>(&mut self, source: &str, document: &Json) {
        let round_trip: RoundTrip = |document| serde_json::to_value(T::deserialize(document)?);
        match round_trip(document) {
            Ok(written) => {
                let lost = lost_fields(document, &written, "");
                self.errors.extend(lost.iter().map(|pointer| format!("{source}: `{pointer}` is lost or altered")));
                DocumentProbe { document, written: &written, round_trip, coverage: self }.visit("");
            }
            Err(error) => self.errors.push(format!("{source}: {error}")),
        }
    }

    /// Each variant that no document holds and each field that no document fills, with all the members of its type.
    pub(super) fn missing(&self) -> Vec<(&str, &[String])> {
        let members = self.seen.iter().flat_map(|(all, seen)| all.iter().map(move |name| (name, all, seen)));
        members.filter(|(name, _, seen)| !seen.contains(*name)).map(|(name, all, _)| (&**name, &**all)).collect()
    }

    fn record(&mut self, members: Vec<String>, seen: impl IntoIterator<Item = String>) {
        self.seen.entry(members).or_default().extend(seen);
    }
}

/// Visits every position of one document, and records the enums and structs that it finds there.
struct DocumentProbe<'a> {
    document: &'a Json,
    written: &'a Json,
    round_trip: RoundTrip,
    coverage: &'a mut Coverage,
}

impl DocumentProbe<'_> {
    fn visit(&mut self, pointer: &str) {
        let children = match self.document.pointer(pointer) {
            Some(Json::String(name)) => {
                self.record_if_variant(pointer, name, json!(UNKNOWN_NAME));
                Vec::new()
            }
            Some(Json::Array(items)) => (0..items.len()).map(|index| index.to_string()).collect(),
            Some(Json::Object(fields)) => {
                let is_variant = match fields.iter().exactly_one() {
                    Ok((name, content)) => self.record_if_variant(pointer, name, json!({UNKNOWN_NAME: content})),
                    Err(_) => false,
                };
                if !is_variant {
                    self.record_if_struct(pointer, fields);
                }
                fields.keys().cloned().collect()
            }
            _ => Vec::new(),
        };
        for child in children {
            self.visit(&child_pointer(pointer, &child));
        }
    }

    fn round_trip_with(&self, pointer: &str, replacement: Json) -> serde_json::Result<Json> {
        let mut document = self.document.clone();
        *document.pointer_mut(pointer).expect("the pointer comes from this document") = replacement;
        (self.round_trip)(&document)
    }

    fn record_if_variant(&mut self, pointer: &str, name: &str, replacement: Json) -> bool {
        let Err(error) = self.round_trip_with(pointer, replacement) else { return false };
        let message = error.to_string();
        let Some(expected) = message.strip_prefix(&format!("unknown variant `{UNKNOWN_NAME}`")) else { return false };
        let variants = expected.split('`').skip(1).step_by(2).map(String::from).collect();
        self.coverage.record(variants, [name.to_owned()]);
        true
    }

    fn record_if_struct(&mut self, pointer: &str, fields: &serde_json::Map<String, Json>) {
        let mut extended = fields.clone();
        extended.insert(UNKNOWN_NAME.into(), json!(UNKNOWN_NAME));
        if self.round_trip_with(pointer, extended.into()).is_ok_and(|written| written != *self.written) {
            return;
        }
        let Some(Json::Object(all)) = self.written.pointer(pointer) else { return };
        // An empty field does not count as covered, because it hides the variants of the type inside it.
        let filled = fields.iter().filter(|(_, value)| ![Json::Null, json!([]), json!({})].contains(value));
        self.coverage.record(all.keys().cloned().collect(), filled.map(|(name, _)| name.clone()));
    }
}

/// A later release may add fields, so only what `stored` has is compared.
fn lost_fields(stored: &Json, written: &Json, pointer: &str) -> Vec<String> {
    let compare = |name: &str, stored: &Json, written: Option<&Json>| {
        let pointer = child_pointer(pointer, name);
        written.map_or_else(|| vec![pointer.clone()], |written| lost_fields(stored, written, &pointer))
    };
    match (stored, written) {
        (Json::Object(stored), Json::Object(written)) => {
            stored.iter().flat_map(|(name, value)| compare(name, value, written.get(name))).collect()
        }
        (Json::Array(stored), Json::Array(written)) if stored.len() == written.len() => {
            let items = stored.iter().enumerate();
            items.flat_map(|(index, item)| compare(&index.to_string(), item, written.get(index))).collect()
        }
        _ if stored == written => Vec::new(),
        _ => vec![pointer.into()],
    }
}

fn child_pointer(pointer: &str, name: &str) -> String {
    format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1"))
}

mod tests {
    use serde::Deserialize;

    use super::*;

    #[derive(Serialize, Deserialize)]
    #[serde(tag = "is")]
    enum Order {
        Placed { shapes: Vec<Shape>, note: Option<String>, extra: Json },
        Cancelled,
    }

    #[derive(Serialize, Deserialize)]
    enum Shape {
        Point,
        Circle { radius: u32 },
        Square(u32),
    }

    fn coverage_of(order: &Json) -> Coverage {
        let mut coverage = Coverage::default();
        coverage.add::<Order>("order", order);
        coverage
    }

    /// This also fails if serde rewords the error from which the variants are read.
    #[test]
    fn variants_and_fields_that_no_document_holds_are_found() {
        let shapes = json!(["Point", {"Circle": {"radius": 1}}]);
        let coverage = coverage_of(&json!({"is": "Placed", "shapes": shapes, "extra": {"free": null}}));
        assert_eq!(coverage.errors, [""; 0]);
        let missing = coverage.missing().into_iter().map(|(name, _)| name).collect_vec();
        assert_eq!(missing, ["Cancelled", "Square", "note"]);
    }

    #[test]
    fn a_renamed_field_or_variant_is_an_error() {
        let renamed_field = coverage_of(&json!({"is": "Placed", "shapes": [], "remark": null, "extra": 1}));
        assert_eq!(renamed_field.errors, ["order: `/remark` is lost or altered"]);
        let renamed_variant = coverage_of(&json!({"is": "Withdrawn"}));
        assert!(renamed_variant.errors[0].contains("unknown variant `Withdrawn`"));
    }
}
