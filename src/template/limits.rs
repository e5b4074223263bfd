//! The limits that keep a template from exhausting the stack or the memory, or from running without end.

use std::cell::Cell;
use std::fmt;

use crate::value::{Error, Result};

/// The limit on one piece of rendered text.
pub(super) const MAX_TEXT_BYTES: usize = 64 << 20;
/// The limit on a list that a template creates, by `range`, repetition or otherwise.
pub(super) const MAX_LIST_ITEMS: usize = 1_000_000;
/// The limit on the loop iterations, macro calls and includes of one template, taken together.
const MAX_STEPS: usize = 10_000_000;
/// The limit on the estimated size of one value. A shared part counts as often as it appears.
const MAX_VALUE_BYTES: usize = 256 << 20;
/// What each item adds to the estimated size, apart from its text.
const ITEM_OVERHEAD_BYTES: usize = 64;

pub(super) fn check_text_size(bytes: usize) -> Result<()> {
    if bytes > MAX_TEXT_BYTES { Err(text_too_long()) } else { Ok(()) }
}

fn text_too_long() -> Error {
    Error::new(format!("the rendered text is larger than the limit of {} MiB", MAX_TEXT_BYTES >> 20))
}

pub(super) fn check_item_count(what: &str, items: usize) -> Result<()> {
    if items > MAX_LIST_ITEMS {
        return Err(Error::new(format!("{what} has more than the limit of {MAX_LIST_ITEMS} items")));
    }
    Ok(())
}

pub(super) fn check_step_count(steps: usize) -> Result<()> {
    if steps > MAX_STEPS {
        return Err(Error::new(format!(
            "the template takes more than the limit of {MAX_STEPS} loop iterations and calls"
        )));
    }
    Ok(())
}

/// Appends to `text`. Fails before the text would exceed [`MAX_TEXT_BYTES`], so that the excess is never allocated.
pub(super) fn append(text: &mut String, more: impl fmt::Display) -> Result<()> {
    struct BoundedWriter<'a>(&'a mut String);

    impl fmt::Write for BoundedWriter<'_> {
        fn write_str(&mut self, piece: &str) -> fmt::Result {
            if self.0.len() + piece.len() > MAX_TEXT_BYTES {
                return Err(fmt::Error);
            }
            self.0.push_str(piece);
            Ok(())
        }
    }

    fmt::write(&mut BoundedWriter(text), format_args!("{more}")).map_err(|_| text_too_long())
}

/// Adds up the estimated size of a value during a traversal, and fails once it exceeds [`MAX_VALUE_BYTES`].
#[derive(Default)]
pub(super) struct SizeCounter(usize);

impl SizeCounter {
    pub(super) fn add(&mut self, items: usize, bytes: usize) -> Result<()> {
        self.0 += items * ITEM_OVERHEAD_BYTES + bytes;
        if self.0 > MAX_VALUE_BYTES {
            return Err(Error::new(format!(
                "the rendered value is larger than the limit of {} MiB",
                MAX_VALUE_BYTES >> 20
            )));
        }
        Ok(())
    }
}

/// The kinds of recursion in rendering. Each has its own depth limit.
#[derive(Clone, Copy)]
pub(super) enum Nesting {
    Variables,
    Includes,
    Macros,
    Collections,
}

thread_local! {
    /// The current depth of each kind of [`Nesting`]. Rendering never leaves its thread, so the count carries on
    /// through lookups and into other scopes.
    static DEPTHS: [Cell<usize>; 4] = const { [const { Cell::new(0) }; 4] };
}

impl Nesting {
    /// Increases the depth until the returned guard is dropped. Fails if the depth exceeds its limit.
    pub(super) fn enter(self) -> Result<NestingGuard> {
        let (limit, what) = match self {
            Self::Variables => (100, "variables and lookups refer to each other"),
            Self::Includes => (32, "templates include each other"),
            Self::Macros => (50, "macros, blocks and recursive loops call each other"),
            Self::Collections => (512, "lists and mappings are nested"),
        };
        let depth = DEPTHS.with(|depths| depths[self as usize].replace(depths[self as usize].get() + 1));
        let guard = NestingGuard(self);
        if depth >= limit {
            return Err(Error::new(format!("{what} more deeply than the limit of {limit} levels"))
                .hint("look for one that leads back to itself"));
        }
        Ok(guard)
    }
}

/// Decreases the depth again when it is dropped.
pub(super) struct NestingGuard(Nesting);

impl Drop for NestingGuard {
    fn drop(&mut self) {
        DEPTHS.with(|depths| depths[self.0 as usize].update(|depth| depth - 1));
    }
}

/// Drops the contents of a collection. Beyond the nesting limit it leaks them, since a recursive drop could overflow
/// the stack.
pub(super) fn drop_or_leak<T>(contents: T) {
    match Nesting::Collections.enter() {
        Ok(_guard) => drop(contents),
        Err(_) => std::mem::forget(contents),
    }
}
