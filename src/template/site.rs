//! From a position in a template to a place in the user's file.

use std::sync::Arc;

use crate::value::{Location, Text};

/// A byte offset in a template. Finding its [`Place`] is put off until an error is really reported.
#[derive(Clone, Debug)]
pub(super) struct Site {
    pub template: Text,
    pub offset: usize,
}

impl Site {
    pub fn is_in_same_template(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.template.to_shared(), &other.template.to_shared())
    }

    /// The name, with any dots, that starts here; or else the one character.
    pub fn word(&self) -> &str {
        let rest = self.template.get(self.offset..).unwrap_or_default();
        let end = rest.find(|c: char| !c.is_alphanumeric() && c != '_' && c != '.').unwrap_or(rest.len());
        &rest[..rest.ceil_char_boundary(end.max(1))]
    }

    pub fn place(&self) -> Option<Location> {
        let start = self.template.location()?;
        let file = start.source.text.as_str();
        let line: usize = file.split_inclusive('\n').take(start.line.saturating_sub(1)).map(str::len).sum();
        let from = line + file[line..].chars().take(start.column.saturating_sub(1)).map(char::len_utf8).sum::<usize>();
        let Some(before) = self.offset_in(&file[from..]).and_then(|offset| file.get(..from + offset)) else {
            return Some(start.clone());
        };
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        Some(Location::new(&start.source, before.matches('\n').count() + 1, column))
    }

    /// Where this is in `written`, which starts at or a little before the template.
    fn offset_in(&self, written: &str) -> Option<usize> {
        let verbatim = written.find(self.template.as_str()).filter(|at| !written[..*at].contains('\n'));
        if let Some(at) = verbatim {
            return Some(at + self.offset);
        }
        // YAML's quoting and folding change what is between the words, but not how often a word appears.
        let word = Some(self.word()).filter(|word| !word.trim().is_empty())?;
        let earlier = self.template.get(..self.offset)?.matches(word).count();
        // Escapes lengthen it only so much: anything further on belongs to another value.
        let is_near =
            |at: &usize| written[..*at].split_whitespace().map(str::len).sum::<usize>() <= 2 * self.offset + 80;
        written.match_indices(word).nth(earlier).map(|(at, _)| at).filter(is_near)
    }
}
