//! Lets filters and lookups, which work on plain values, pass on a value that has no plain form.
//!
//! In Ansible, `hosts | sort(attribute='name')` works although another key of an item is undefined, because nothing
//! reads that key. Here the filter gets a piece of text in its place, which is swapped back in the result.

use itertools::Itertools;

use crate::template::PluginCall;
use crate::template::error::TemplateResult;
use crate::template::filters::input;
use crate::template::semantics::{CallArguments, JinjaValue, ValueConverter};
use crate::text::names::strip_builtin_prefix;
use crate::value::{Text, Value};

/// The filters that only move their items.
const MOVING_FILTERS: &[&str] = &[
    "batch",
    "combinations",
    "permutations",
    "product",
    "random",
    "reverse",
    "shuffle",
    "slice",
    "zip",
    "zip_longest",
];
/// The filters that read only the `attribute` of each item, if they are given one.
const ATTRIBUTE_FILTERS: &[&str] = &["groupby", "join", "max", "min", "sort", "sum", "unique"];
/// The filters that read some keys of each item, and either fail on text there or use it as a key of their result.
const KEYED_FILTERS: &[&str] = &["groupby_as_dict", "items2dict", "rekey_on_member", "subelements"];

pub(super) fn may_pass_on_undefined(filter: &str) -> bool {
    [MOVING_FILTERS, ATTRIBUTE_FILTERS, KEYED_FILTERS].iter().any(|filters| filters.contains(&filter))
}

/// Whether a filter that gave `result` has read none of the converter's stand-ins.
pub(super) fn are_unread(
    filter: &str,
    items: &Value,
    call: &PluginCall,
    result: &Value,
    converter: &ValueConverter,
) -> bool {
    let is_defined = |value: &Value| {
        let mut is_defined = true;
        value.for_each_scalar(&mut |scalar| is_defined &= converter.original_of(scalar).is_none());
        is_defined
    };
    if items.as_list().is_none() && items.as_map().is_none()
        || !call.named.values().all(is_defined)
        || call.varargs.iter().any(|argument| converter.original_of(argument).is_some())
    {
        return false;
    }
    if !ATTRIBUTE_FILTERS.contains(&filter) {
        return result.as_map().is_none_or(|result| result.keys().all(is_defined));
    }
    let paths = match call.get("attribute") {
        None => return false,
        Some(Value::Text(paths)) => paths.split(',').map(Value::from).collect(),
        Some(index) => vec![index.clone()],
    };
    let mut pairs = items.as_items().iter().cartesian_product(&paths);
    pairs.all(|(item, path)| input::attribute(item, Some(path)).ok().is_none_or(is_defined))
}

/// A lookup's `default` that has no plain value: `omit`, or for `env` something undefined. The lookup gets a stand-in
/// instead, which is recognized among its results by its address.
pub(super) struct DeferredDefault {
    value: JinjaValue,
    stand_in: Text,
}

impl DeferredDefault {
    pub(super) fn take(lookup: &str, arguments: &mut CallArguments) -> Option<Self> {
        let (_, default) = arguments.keywords.iter_mut().find(|(keyword, _)| keyword.as_str() == "default")?;
        let is_deferred = match strip_builtin_prefix(lookup) {
            "env" => default.to_value().is_err(),
            "vars" | "ini" | "csvfile" => matches!(default, JinjaValue::Omit),
            _ => false,
        };
        let stand_in = is_deferred.then(|| Text::from("<<Default>>"))?;
        Some(Self { value: std::mem::replace(default, stand_in.clone().into()), stand_in })
    }

    /// What the call gives, if the lookup has used its default.
    pub(super) fn restore(&self, results: &[Value], wants_list: bool) -> Option<TemplateResult> {
        let is_default =
            |result: &Value| result.as_str().is_some_and(|text| std::ptr::eq(text, self.stand_in.as_str()));
        let restore = |result: &Value| if is_default(result) { self.value.clone() } else { result.clone().into() };
        results.iter().any(is_default).then(|| {
            self.value.require_defined()?;
            Ok(if results.len() == 1 && !wants_list {
                self.value.clone()
            } else {
                results.iter().map(restore).collect()
            })
        })
    }
}
