//! `ignore_differences`: fields that are set when an object is created, and are then left to other writers.

use json_patch::jsonptr::PointerBuf;

use crate::cluster::{Json, ObjectAddress};
use crate::contract::{Args, Param, ParamKind};
use crate::value::{Error, Result, Value};

pub(super) const RULE_OPTIONS: &[Param] = &[
    Param::new("kind", ParamKind::Text, "The objects' kind, or `*`.").required(),
    Param::new("group", ParamKind::Text, "Only in this API group."),
    Param::new("name", ParamKind::Text, "Only the object of this name."),
    Param::new("namespace", ParamKind::Text, "Only in this namespace."),
    Param::new("json_pointers", ParamKind::List(&ParamKind::Text), "The fields, such as `/spec/replicas`.")
        .aliases(&["jsonPointers"])
        .required(),
];

/// The fields that the task's `ignore_differences` rules name for the object at `address`.
pub(super) fn ignored_fields(args: &Args, address: &ObjectAddress) -> Result<Vec<PointerBuf>> {
    let attributes = [
        ("kind", address.resource.kind.as_str()),
        ("group", address.resource.group()),
        ("name", &address.name),
        ("namespace", address.namespace.as_deref().unwrap_or_default()),
    ];
    let applies = |rule: &&Value| {
        attributes.iter().all(|(key, actual)| {
            rule.get(key).and_then(Value::as_str).is_none_or(|pattern| pattern == "*" || pattern == *actual)
        })
    };
    let rules = args.list("ignore_differences").iter().filter(applies);
    let parse = |pointer: &Value| {
        PointerBuf::parse(pointer.to_string()).map_err(|_| {
            Error::new(format!("`{pointer}` is not a JSON pointer, such as `/spec/replicas`"))
                .at(args.location("ignore_differences"))
        })
    };
    rules.filter_map(|rule| rule.get("json_pointers")).flat_map(Value::as_items).map(parse).collect()
}

/// Gives each ignored field of `desired` its live value, or removes it if the live object lacks it. Leaving every such
/// field out would make server-side apply delete those that no other manager has set yet.
pub(super) fn keep_live_values(fields: &[PointerBuf], desired: &mut Json, live: &Json) {
    for pointer in fields {
        match (desired.pointer_mut(pointer.as_str()), live.pointer(pointer.as_str())) {
            (Some(field), Some(value)) => field.clone_from(value),
            (Some(_), None) => drop(pointer.delete(desired)),
            (None, _) => {}
        }
    }
}
