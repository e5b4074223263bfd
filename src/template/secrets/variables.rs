//! Marks the secrets in a variable when a template reads it.

use std::any::Any;
use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, Weak};

use super::TaskSecrets;
use crate::value::{Map, SecretOrigin, Value};

const MAX_CACHED_COLLECTIONS: usize = 4096;
/// A collection inside another one is cached only from this length on.
const MIN_CACHED_LENGTH: usize = 32;

/// What a search of one value has found.
#[derive(Clone, Default)]
struct MarkedValue {
    /// The value with marks added, if it lacked any.
    marked: Option<Value>,
    has_secret: bool,
    /// The secrets that are not text.
    scalars: Vec<Value>,
}

impl TaskSecrets {
    /// Marks what is secret in an unrendered variable because of `origin`, or because of the keys inside it.
    pub(crate) fn mark_variable(&self, value: Value, origin: SecretOrigin) -> Value {
        let MarkedValue { marked, has_secret, scalars } = search(&value, origin, 0);
        if has_secret {
            self.activate();
            for scalar in &scalars {
                self.add_scalar(scalar);
            }
        }
        marked.unwrap_or(value)
    }
}

fn search(value: &Value, origin: SecretOrigin, min_cached_length: usize) -> MarkedValue {
    match value {
        Value::List(items) => cached(items, origin, items.len() >= min_cached_length, || {
            let (found, marked) = search_all(items.iter().map(|item| (item, origin)));
            MarkedValue { marked: marked.map(Value::from), ..found }
        }),
        Value::Map(map) => cached(map, origin, map.len() >= min_cached_length, || {
            let (mut found, marked) = search_all(map.iter().map(|(key, value)| (value, origin.of_entry(key))));
            found.has_secret |= map.keys().filter_map(Value::as_text).any(|key| key.has_secret());
            MarkedValue { marked: marked.map(|values| map.keys().zip(values).collect::<Map>().into()), ..found }
        }),
        // Text in a vault is marked already, and a marked key is only about the values that cannot carry a mark.
        Value::Text(text) if origin == SecretOrigin::Name && origin.covers(value) && !text.is_secret() => {
            MarkedValue { marked: Some(text.clone().into_secret().into()), has_secret: true, ..MarkedValue::default() }
        }
        Value::Text(text) => MarkedValue { has_secret: text.has_secret(), ..MarkedValue::default() },
        Value::Encrypted(_) => MarkedValue::default(),
        _ if origin.covers(value) => MarkedValue { marked: None, has_secret: true, scalars: vec![value.clone()] },
        _ => MarkedValue::default(),
    }
}

/// Searches the members of a collection. Also returns them with their marks, if any of them lacked one.
fn search_all<'a>(
    members: impl Iterator<Item = (&'a Value, SecretOrigin)> + Clone,
) -> (MarkedValue, Option<Vec<Value>>) {
    let mut all = MarkedValue::default();
    let mut copy: Option<Vec<Value>> = None;
    for (index, (member, origin)) in members.clone().enumerate() {
        let found = search(member, origin, MIN_CACHED_LENGTH);
        all.has_secret |= found.has_secret;
        all.scalars.extend(found.scalars);
        if let Some(marked) = found.marked {
            copy.get_or_insert_with(|| members.clone().map(|(member, _)| member.clone()).collect())[index] = marked;
        }
    }
    (all, copy)
}

/// Remembers the result for a collection, so that a large variable is not searched again for each host and task.
fn cached<T: Any>(
    collection: &Arc<T>,
    origin: SecretOrigin,
    is_worthwhile: bool,
    search: impl FnOnce() -> MarkedValue,
) -> MarkedValue {
    /// The weak pointer keeps the address from being reused, and makes any modification move the data.
    type Cache = HashMap<(usize, SecretOrigin), (Weak<dyn Any>, MarkedValue)>;
    thread_local! {
        static CACHE: RefCell<Cache> = RefCell::default();
    }
    if !is_worthwhile {
        return search();
    }
    let key = (Arc::as_ptr(collection).addr(), origin);
    CACHE.with_borrow(|cache| cache.get(&key).map(|(_, found)| found.clone())).unwrap_or_else(|| {
        let found = search();
        CACHE.with_borrow_mut(|cache| {
            // A list that grows in a loop leaves a marked copy of each of its earlier states behind.
            if found.marked.is_some() && cache.len().is_multiple_of(MIN_CACHED_LENGTH) {
                cache.retain(|_, (collection, _)| collection.strong_count() > 0);
            }
            if cache.len() >= MAX_CACHED_COLLECTIONS {
                cache.clear();
            }
            cache.insert(key, (Arc::<T>::downgrade(collection), found.clone()));
        });
        found
    })
}
