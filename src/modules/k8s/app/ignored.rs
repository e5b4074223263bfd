//! `ignore_differences`: fields that are set when an object is made, and are then left to others.

use json_patch::jsonptr::PointerBuf;

use crate::cluster::{Json, ObjectAddress};
use crate::contract::{Args, Param, ParamKind};
use crate::value::{Error, Result, Value};

pub(super) const RULE: &[Param] = &[
    Param::new("kind", ParamKind::Text, "The objects' kind, or `*`.").required(),
    Param::new("group", ParamKind::Text, "Only in this API group."),
    Param::new("name", ParamKind::Text, "Only the object of this name."),
    Param::new("namespace", ParamKind::Text, "Only in this namespace."),
    Param::new("json_pointers", ParamKind::List(&ParamKind::Text), "The fields, such as `/spec/replicas`.")
        .aliases(&["jsonPointers"])
        .required(),
];

/// The fields of that object that the rules name.
pub(super) fn ignored_fields(args: &Args, address: &ObjectAddress) -> Result<Vec<PointerBuf>> {
    let facts = [
        ("kind", address.resource.kind.as_str()),
        ("group", address.resource.group()),
        ("name", &address.name),
        ("namespace", address.namespace.as_deref().unwrap_or_default()),
    ];
    let applies = |rule: &&Value| {
        facts.iter().all(|(key, fact)| rule.get(key).and_then(Value::as_str).is_none_or(|it| it == "*" || it == *fact))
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

/// Gives each field its live value. To leave it out would delete it, if nobody else has set it yet.
pub(super) fn leave_to_others(fields: &[PointerBuf], wanted: &mut Json, live: &Json) {
    for pointer in fields {
        match (wanted.pointer_mut(pointer.as_str()), live.pointer(pointer.as_str())) {
            (Some(field), Some(value)) => field.clone_from(value),
            (Some(_), None) => drop(pointer.delete(wanted)),
            (None, _) => {}
        }
    }
}
