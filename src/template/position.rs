//! Maps a position in a template to a location in the user's file.

use std::sync::Arc;

use crate::value::{Location, Text};

/// A byte offset in a template. Its [`Location`] is computed only when an error is reported.
#[derive(Clone, Debug)]
pub(super) struct TemplatePosition {
    pub template: Text,
    pub offset: usize,
}

impl TemplatePosition {
    pub(super) fn is_in_same_template(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.template.to_shared(), &other.template.to_shared())
    }

    /// The name that starts at this position, with any dots. If no name starts here, the one character at this
    /// position.
    pub(super) fn word(&self) -> &str {
        let rest = self.template.get(self.offset..).unwrap_or_default();
        let end = rest.find(|c: char| !c.is_alphanumeric() && c != '_' && c != '.').unwrap_or(rest.len());
        &rest[..rest.ceil_char_boundary(end.max(1))]
    }

    /// The line and column in the file. If the position cannot be found in the file's text, this is the template's
    /// start.
    pub(super) fn location(&self) -> Option<Location> {
        let start = self.template.location()?;
        let file = start.source.text.as_str();
        let line_start: usize = file.split_inclusive('\n').take(start.line.saturating_sub(1)).map(str::len).sum();
        let template_start = line_start
            + file[line_start..].chars().take(start.column.saturating_sub(1)).map(char::len_utf8).sum::<usize>();
        let Some(before) =
            self.offset_in_source(&file[template_start..]).and_then(|offset| file.get(..template_start + offset))
        else {
            return Some(start.clone());
        };
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        Some(Location::new(&start.source, before.matches('\n').count() + 1, column))
    }

    /// Finds this position in `source`, the file's text from the start of the template or a little before it.
    fn offset_in_source(&self, source: &str) -> Option<usize> {
        let verbatim = source.find(self.template.as_str()).filter(|index| !source[..*index].contains('\n'));
        if let Some(index) = verbatim {
            return Some(index + self.offset);
        }
        // YAML's quoting and folding change the text between words, but not how often a word appears. So the position
        // is found by counting the word's earlier occurrences.
        let word = Some(self.word()).filter(|word| !word.trim().is_empty())?;
        let earlier_matches = self.template.get(..self.offset)?.matches(word).count();
        // Escapes lengthen the text only by a bounded amount, so a match that is further on belongs to another value.
        let is_near =
            |index: &usize| source[..*index].split_whitespace().map(str::len).sum::<usize>() <= 2 * self.offset + 80;
        source.match_indices(word).nth(earlier_matches).map(|(index, _)| index).filter(is_near)
    }
}
