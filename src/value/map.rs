//! Ordered maps of values.

use std::ops::{Deref, DerefMut};

use indexmap::IndexMap;

use super::{Place, Value};

/// Keeps the order in which keys were first added. Look a text key up by `&str`, any other by `&Value`.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Map(IndexMap<Value, Value>);

/// Builds a [`Map`]: `map! { "changed" => true, "rc" => 0 }`.
#[macro_export]
macro_rules! map {
    ($($key:expr => $value:expr),* $(,)?) => {
        $crate::value::Map::from_iter([$(($crate::value::Value::from($key), $crate::value::Value::from($value))),*])
    };
}

impl Map {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn insert(&mut self, key: impl Into<Value>, value: impl Into<Value>) -> Option<Value> {
        self.0.insert(key.into(), value.into())
    }

    /// Takes an entry out, and keeps the order of the others.
    pub fn remove(&mut self, key: &str) -> Option<Value> {
        self.0.shift_remove(key)
    }

    /// Whether the entry is there and true.
    pub fn holds(&self, key: &str) -> bool {
        self.get(key).is_some_and(Value::is_truthy)
    }

    /// Where its first key was written.
    pub fn place(&self) -> Option<&Place> {
        self.keys().find_map(Value::place)
    }

    /// Where that key was written.
    pub fn place_of(&self, key: &str) -> Option<&Place> {
        self.get_key_value(key)?.0.place()
    }

    /// Adds the entries of `other`, which win. A key takes on the winner's place.
    pub fn overlay(&mut self, other: &Map) {
        for (key, value) in other {
            self.replace(key.clone(), value.clone());
        }
    }

    /// As [`Map::overlay`], but where both sides hold a map, the two are merged in the same way.
    pub fn merge(&mut self, other: &Map) {
        for (key, value) in other {
            match (self.0.get_mut(key).and_then(Value::as_map_mut), value) {
                (Some(ours), Value::Map(theirs)) => ours.merge(theirs),
                _ => self.replace(key.clone(), value.clone()),
            }
        }
    }

    /// Sets an entry and its key too, since an equal key may have been written elsewhere.
    pub fn replace(&mut self, key: Value, value: Value) {
        let (index, old) = self.0.insert_full(key.clone(), value);
        if old.is_some() {
            // It cannot collide: the key that it replaces is its equal.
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
