//! A bounded cache of compiled templates.

use std::convert::Infallible;
use std::sync::Arc;

use quick_cache::{Equivalent, Weighter};

use super::compile::TemplateDialect;

/// The cache is bounded because minijinja reserves about 16 KiB for each template, however short it is.
const MAX_CACHED_TEMPLATES: usize = 2048;

type CacheKey = (Arc<str>, TemplateDialect);

/// Maps a template's text and dialect to the result of compiling it.
pub(super) struct TemplateCache<T>(quick_cache::sync::Cache<CacheKey, T, TemplateWeighter>);

impl<T: Clone> TemplateCache<T> {
    pub(super) fn new() -> Self {
        Self(quick_cache::sync::Cache::with_weighter(
            MAX_CACHED_TEMPLATES,
            MAX_CACHED_TEMPLATES as u64,
            TemplateWeighter,
        ))
    }

    pub(super) fn get_or_compile(&self, text: &str, dialect: &TemplateDialect, compile: impl FnOnce() -> T) -> T {
        self.0.get(&BorrowedKey(text, dialect)).unwrap_or_else(|| {
            let key: CacheKey = (text.into(), dialect.clone());
            let Ok(compiled) = self.0.get_or_insert_with(&key, || Ok::<_, Infallible>(compile()));
            compiled
        })
    }
}

/// A [`CacheKey`] made of references, so that a cache hit does not copy the template's text.
#[derive(Hash)]
struct BorrowedKey<'a>(&'a str, &'a TemplateDialect);

impl Equivalent<CacheKey> for BorrowedKey<'_> {
    fn equivalent(&self, (text, dialect): &CacheKey) -> bool {
        *self.0 == **text && self.1 == dialect
    }
}

#[derive(Clone)]
struct TemplateWeighter;

impl<T> Weighter<CacheKey, T> for TemplateWeighter {
    /// An included template weighs nothing, so it is never evicted. Compiling it again would add another copy of it to
    /// minijinja's loader.
    fn weight(&self, (_, dialect): &CacheKey, _: &T) -> u64 {
        (!dialect.form.is_included()).into()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
    use std::thread;
    use std::time::Duration;

    use super::{MAX_CACHED_TEMPLATES, TemplateCache};
    use crate::template::compile::TemplateForm;

    #[test]
    fn eviction_spares_included_and_frequently_used_templates() {
        let cache = TemplateCache::new();
        let is_cached = |text: &str, form: TemplateForm| {
            let mut is_cached = true;
            cache.get_or_compile(text, &form.into(), || is_cached = false);
            is_cached
        };
        assert!(!is_cached("a", TemplateForm::Included) && !is_cached("a", TemplateForm::Inline));
        for number in 0..3 * MAX_CACHED_TEMPLATES {
            assert!(!is_cached(&number.to_string(), TemplateForm::Inline) && is_cached("a", TemplateForm::Inline));
        }
        assert!(is_cached("a", TemplateForm::Included));
        assert!(cache.0.len() <= MAX_CACHED_TEMPLATES + 1);
    }

    #[test]
    fn threads_that_miss_together_compile_once() {
        let cache = TemplateCache::new();
        let start = Barrier::new(4);
        let compiles = AtomicU32::new(0);
        let compile = || {
            compiles.fetch_add(1, Relaxed);
            // The sleep gives the other threads time to miss the cache too.
            thread::sleep(Duration::from_millis(20));
        };
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    start.wait();
                    cache.get_or_compile("a", &TemplateForm::Included.into(), compile);
                });
            }
        });
        assert_eq!(compiles.into_inner(), 1);
    }
}
