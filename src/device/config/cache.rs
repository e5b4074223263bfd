//! A cache of results that are computed from text.

use std::collections::HashMap;

use parking_lot::RwLock;

/// When the cache has this many entries, it is cleared.
const MAX_ENTRIES: usize = 1 << 18;

/// Caches a result for each text. This pays off because a device is read again after each change, and the devices of a
/// fleet share most of their lines.
pub(super) struct TextCache<T>(RwLock<HashMap<Box<str>, T>>);

impl<T> Default for TextCache<T> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<T: Clone> TextCache<T> {
    pub(super) fn get_or_compute(&self, text: &str, compute: impl FnOnce() -> T) -> T {
        if let Some(cached) = self.0.read().get(text) {
            return cached.clone();
        }
        let result = compute();
        let mut cached = self.0.write();
        if cached.len() >= MAX_ENTRIES {
            cached.clear();
        }
        cached.insert(text.into(), result.clone());
        result
    }
}
