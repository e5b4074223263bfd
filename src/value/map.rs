//! Ordered maps of values.

use std::ops::{Deref, DerefMut};

use indexmap::IndexMap;

use super::{Location, Value};

/// A map that keeps keys in the order in which they were first added. Look up a text key by `&str`, and any other key
/// by `&Value`.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Map(IndexMap<Value, Value>);

/// Builds a [`Map`]: `map! { "changed" => true, "rc" => 0 }`.
#[doc(hidden)]
#[macro_export]
macro_rules! map {
    ($($key:expr => $value:expr),* $(,)?) => {
        $crate::internal::value::Map::from_iter([$(($crate::internal::value::Value::from($key), $crate::internal::value::Value::from($value))),*])
    };
}

impl Map {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn insert(&mut self, key: impl Into<Value>, value: impl Into<Value>) -> Option<Value> {
        self.0.insert(key.into(), value.into())
    }

    /// Removes an entry, and keeps the order of the others.
    pub fn remove(&mut self, key: &str) -> Option<Value> {
        self.0.shift_remove(key)
    }

    /// Whether the key is present and its value is truthy.
    pub fn is_true(&self, key: &str) -> bool {
        self.get(key).is_some_and(Value::is_truthy)
    }

    /// The location of the first key that has one.
    pub fn location(&self) -> Option<&Location> {
        self.keys().find_map(Value::location)
    }

    /// The location where `key` was written.
    pub fn location_of(&self, key: &str) -> Option<&Location> {
        self.get_key_value(key)?.0.location()
    }

    /// Adds the entries of `other`, replacing entries that have the same key. Such a key gets its location in `other`.
    pub fn overlay(&mut self, other: &Map) {
        for (key, value) in other {
            self.replace(key.clone(), value.clone());
        }
    }

    /// Like [`Map::overlay`], but where both sides hold a map under the same key, the two are merged recursively.
    pub fn merge(&mut self, other: &Map) {
        for (key, value) in other {
            match (self.0.get_mut(key).and_then(Value::as_map_mut), value) {
                (Some(ours), Value::Map(theirs)) => ours.merge(theirs),
                _ => self.replace(key.clone(), value.clone()),
            }
        }
    }

    /// Inserts an entry. Unlike [`Map::insert`], this also replaces an existing key, which may have another location.
    pub fn replace(&mut self, key: Value, value: Value) {
        let (index, old) = self.0.insert_full(key.clone(), value);
        if old.is_some() {
            // This cannot fail with a duplicate key, because the new key equals the one that it replaces.
            let _ = self.0.replace_index(index, key);
        }
    }
}

impl Deref for Map {
    type Target = IndexMap<Value, Value>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Map {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<K: Into<Value>, V: Into<Value>> FromIterator<(K, V)> for Map {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        Self(entries.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }
}

impl IntoIterator for Map {
    type Item = (Value, Value);
    type IntoIter = indexmap::map::IntoIter<Value, Value>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a> IntoIterator for &'a Map {
    type Item = (&'a Value, &'a Value);
    type IntoIter = indexmap::map::Iter<'a, Value, Value>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}
