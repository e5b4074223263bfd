//! The bounds that keep a template from using up the stack, the memory or the day.

use std::cell::Cell;
use std::fmt;

use crate::value::{Error, Result};

/// Bytes in one piece of rendered text.
pub(super) const LONGEST_TEXT: usize = 64 << 20;
/// Items in one list that a template makes, by `range`, repetition or otherwise.
pub(super) const LONGEST_LIST: usize = 1_000_000;
/// Loop turns and macro calls in one template.
const MOST_STEPS: usize = 10_000_000;
/// The rough size in bytes of one value, with each shared part counted as often as it appears.
const LARGEST_VALUE: usize = 256 << 20;
/// What an item adds to that size, apart from its text.
const ITEM_SIZE: usize = 64;

pub(super) fn check_text(bytes: usize) -> Result<()> {
    if bytes > LONGEST_TEXT { Err(text_too_long()) } else { Ok(()) }
}

fn text_too_long() -> Error {
    Error::new(format!("the rendered text is larger than the limit of {} MiB", LONGEST_TEXT >> 20))
}

pub(super) fn check_items(what: &str, items: usize) -> Result<()> {
    if items > LONGEST_LIST {
        return Err(Error::new(format!("{what} has more than the limit of {LONGEST_LIST} items")));
    }
    Ok(())
}

pub(super) fn check_steps(steps: usize) -> Result<()> {
    if steps > MOST_STEPS {
        return Err(Error::new(format!("the template takes more than the limit of {MOST_STEPS} loop turns and calls")));
    }
    Ok(())
}

/// Adds to `text`, but stops at the limit rather than after it.
pub(super) fn append(text: &mut String, more: impl fmt::Display) -> Result<()> {
    struct Bounded<'a>(&'a mut String);

    impl fmt::Write for Bounded<'_> {
        fn write_str(&mut self, piece: &str) -> fmt::Result {
            if self.0.len() + piece.len() > LONGEST_TEXT {
                return Err(fmt::Error);
            }
            self.0.push_str(piece);
            Ok(())
        }
    }

    fmt::write(&mut Bounded(text), format_args!("{more}")).map_err(|_| text_too_long())
}

/// Adds up the size of a value while it is walked.
#[derive(Default)]
pub(super) struct Size(usize);

impl Size {
    pub fn add(&mut self, items: usize, bytes: usize) -> Result<()> {
        self.0 += items * ITEM_SIZE + bytes;
        if self.0 > LARGEST_VALUE {
            return Err(Error::new(format!(
                "the rendered value is larger than the limit of {} MiB",
                LARGEST_VALUE >> 20
            )));
        }
        Ok(())
    }
}

/// The ways in which rendering calls itself.
#[derive(Clone, Copy)]
pub(super) enum Nesting {
    Variables,
    Includes,
    Macros,
    Collections,
}

thread_local! {
    /// Rendering never leaves its thread, so this also follows it through lookups and into other scopes.
    static DEPTHS: [Cell<usize>; 4] = const { [const { Cell::new(0) }; 4] };
}

impl Nesting {
    /// Goes one level down, until the result is dropped.
    pub fn enter(self) -> Result<Level> {
        let (limit, what) = match self {
            Self::Variables => (100, "variables and lookups refer to each other"),
            Self::Includes => (32, "templates include each other"),
            Self::Macros => (50, "macros, blocks and recursive loops call each other"),
            Self::Collections => (512, "lists and mappings are nested"),
        };
        let depth = DEPTHS.with(|depths| depths[self as usize].replace(depths[self as usize].get() + 1));
        let level = Level(self);
        if depth >= limit {
            return Err(Error::new(format!("{what} more deeply than the limit of {limit} levels"))
                .hint("look for one that leads back to itself"));
        }
        Ok(level)
    }
}

pub(super) struct Level(Nesting);

impl Drop for Level {
    fn drop(&mut self) {
        DEPTHS.with(|depths| depths[self.0 as usize].update(|depth| depth - 1));
    }
}

/// Drops the contents of a collection, or leaks them where going on would overflow the stack.
pub(super) fn release<T>(contents: T) {
    match Nesting::Collections.enter() {
        Ok(_level) => drop(contents),
        Err(_) => std::mem::forget(contents),
    }
}
