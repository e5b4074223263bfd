//! Answers that are worked out once in a run.

use std::collections::HashMap;

use parking_lot::RwLock;

/// With more than this, it starts afresh.
const LARGEST: usize = 1 << 18;

/// What each text came to. A device is read again after each change, and a fleet shares most of its lines.
pub struct Memo<T>(RwLock<HashMap<Box<str>, T>>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<T: Clone> Memo<T> {
    pub fn get(&self, text: &str, work_out: impl FnOnce() -> T) -> T {
        if let Some(known) = self.0.read().get(text) {
            return known.clone();
        }
        let answer = work_out();
        let mut known = self.0.write();
        if known.len() >= LARGEST {
            known.clear();
        }
        known.insert(text.into(), answer.clone());
        answer
    }
}
