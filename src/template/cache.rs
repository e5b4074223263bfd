//! The compiled templates that are kept for their next use.

use std::convert::Infallible;
use std::sync::Arc;

use quick_cache::{Equivalent, Weighter};

use super::compile::Dialect;

/// minijinja reserves about 16 KiB for each, however short it is.
const MOST_KEPT: usize = 2048;

type Key = (Arc<str>, Dialect);

pub(super) struct Cache<T>(quick_cache::sync::Cache<Key, T, Counted>);

impl<T: Clone> Cache<T> {
    pub fn new() -> Self {
        Self(quick_cache::sync::Cache::with_weighter(MOST_KEPT, MOST_KEPT as u64, Counted))
    }

    pub fn get_or(&self, text: &str, dialect: &Dialect, compile: impl FnOnce() -> T) -> T {
        self.0.get(&Wanted(text, dialect)).unwrap_or_else(|| {
            let key: Key = (text.into(), dialect.clone());
            let Ok(compiled) = self.0.get_or_insert_with(&key, || Ok::<_, Infallible>(compile()));
            compiled
        })
    }
}

/// A key that costs no copy.
#[derive(Hash)]
struct Wanted<'a>(&'a str, &'a Dialect);

impl Equivalent<Key> for Wanted<'_> {
    fn equivalent(&self, (text, dialect): &Key) -> bool {
        *self.0 == **text && self.1 == dialect
    }
}

#[derive(Clone)]
struct Counted;

impl<T> Weighter<Key, T> for Counted {
    /// An included template always stays, since the loader would get one more copy each time that it is compiled.
    fn weight(&self, (_, dialect): &Key, _: &T) -> u64 {
        (!dialect.form.is_included()).into()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
    use std::thread;
    use std::time::Duration;

    use super::{Cache, MOST_KEPT};
    use crate::template::compile::Form;

    #[test]
    fn makes_room_but_keeps_what_is_included_or_in_use() {
        let cache = Cache::new();
        let is_kept = |text: &str, form: Form| {
            let mut is_kept = true;
            cache.get_or(text, &form.into(), || is_kept = false);
            is_kept
        };
        assert!(!is_kept("a", Form::Included) && !is_kept("a", Form::Inline));
        for number in 0..3 * MOST_KEPT {
            assert!(!is_kept(&number.to_string(), Form::Inline) && is_kept("a", Form::Inline));
        }
        assert!(is_kept("a", Form::Included));
        assert!(cache.0.len() <= MOST_KEPT + 1);
    }

    #[test]
    fn threads_that_miss_together_compile_once() {
        let (cache, start, compiles) = (Cache::new(), Barrier::new(4), AtomicU32::new(0));
        let compile = || {
            compiles.fetch_add(1, Relaxed);
            // Leaves the others time to miss too.
            thread::sleep(Duration::from_millis(20));
        };
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    start.wait();
                    cache.get_or("a", &Form::Included.into(), compile);
                });
            }
        });
        assert_eq!(compiles.into_inner(), 1);
    }
}
