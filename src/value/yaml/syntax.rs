//! The interface to the YAML parser: its options, workarounds where it is stricter than PyYAML, and helpful messages
//! for its errors.

use std::ops::Range;
use std::sync::Arc;

use granit_parser::{ErrorKind as ScanErrorKind, Marker, Parser, ScanError, StrInput};

use crate::value::{Error, Location, SourceText};

/// How deep lists and mappings may be nested, through aliases too.
pub(in crate::value) const MAX_DEPTH: usize = 128;

pub(super) const QUOTE_TEMPLATE_HINT: &str = "put quotes around a value that starts with `{{`: \"{{ name }}/more\"";

pub(super) type Events<'a> = Parser<'a, StrInput<'a>>;

pub(super) fn events(text: &str) -> Events<'_> {
    let options = granit_parser::options! {
        block_scalar_eof_without_line_feed: true,
        block_scalar_indent_at_least_one: true,
        bom_inside_document_as_content: true,
        emit_comments: false,
        emit_unresolved_aliases: true,
        // YAML allows keys of 1024 characters; JSON has no such rule.
        simple_key_max_lookahead: 1 << 16,
    };
    Parser::new_from_str_with_options(text, options)
}

pub(super) fn marker_location(source: &Arc<SourceText>, marker: &Marker) -> Location {
    Location::new(source, marker.line(), marker.col() + 1)
}

/// If `error` is about syntax that PyYAML or JSON allows but this parser does not, returns the text rewritten to avoid
/// that syntax.
pub(super) fn apply_workaround(text: &str, error: &ScanError, is_json: bool) -> Option<String> {
    let at = error.marker().byte_offset()?;
    let (before, after) = text.split_at_checked(at)?;
    match error.kind() {
        ScanErrorKind::CommentNotSeparated if after.starts_with('#') => Some(format!("{before} {after}")),
        ScanErrorKind::TabInBlockIndentation | ScanErrorKind::TabInIndentation | ScanErrorKind::TabInPlainScalar => {
            // For a tab within a plain scalar, the parser reports the start of the scalar.
            let line_starts = text.match_indices('\n').map(|(end, _)| end + 1);
            let first = if error.kind() == &ScanErrorKind::TabInPlainScalar { at } else { before.rfind('\n')? };
            let mut indentations = line_starts.filter(|start| *start > first).map(|start| indentation(text, start));
            let Range { start, end } = indentations.find(|blanks| text[blanks.clone()].contains('\t'))?;
            let is_inside_brackets_or_quotes = events(&text[..start]).find_map(Result::err).is_some_and(|error| {
                matches!(
                    error.kind(),
                    ScanErrorKind::UnclosedFlowCollection { .. } | ScanErrorKind::UnclosedQuotedScalar
                )
            });
            is_inside_brackets_or_quotes.then(|| [&text[..start], &" ".repeat(end - start), &text[end..]].concat())
        }
        ScanErrorKind::UnexpectedCharacter { character } if is_json => {
            Some(text.replace(*character, &format!("\\u{:04x}", u32::from(*character))))
        }
        _ => None,
    }
}

fn indentation(text: &str, line_start: usize) -> Range<usize> {
    line_start..text.len() - text[line_start..].trim_start_matches([' ', '\t']).len()
}

pub(super) fn too_deep_error() -> Error {
    Error::syntax(format!("lists and mappings are nested deeper than the limit of {MAX_DEPTH}"))
}

/// Turns a parser error into an error for the user, with a hint for the common mistakes.
pub(super) fn describe_error(source: &Arc<SourceText>, error: &ScanError) -> Error {
    let location = marker_location(source, error.marker());
    let line = source.text.lines().nth(location.line.saturating_sub(1)).unwrap_or_default();
    let (cause, hint) = match error.kind() {
        ScanErrorKind::RecursionLimitExceeded => return too_deep_error().at(&location),
        ScanErrorKind::TabInBlockIndentation
        | ScanErrorKind::TabInIndentation
        | ScanErrorKind::TabInPlainScalar
        | ScanErrorKind::TabNotAllowed
        | ScanErrorKind::TabAtBlockScalarStart => ("a tab cannot indent a line".to_owned(), Some("indent with spaces")),
        ScanErrorKind::UnknownQuotedScalarEscape | ScanErrorKind::InvalidQuotedScalarHexEscape => (
            "a backslash in double quotes starts an escape, and this is not one".to_owned(),
            Some("double the backslash, or use single quotes"),
        ),
        _ if starts_value_with_template(line) => ("`{` starts a mapping here".to_owned(), Some(QUOTE_TEMPLATE_HINT)),
        ScanErrorKind::MappingValueNotAllowed | ScanErrorKind::InvalidColonPlacement
            if line.matches(':').count() > 1 =>
        {
            ("a value without quotes cannot hold `: `".to_owned(), Some("put quotes around the whole value"))
        }
        ScanErrorKind::MappingValueNotAllowed | ScanErrorKind::InvalidColonPlacement => (
            "a key cannot start here".to_owned(),
            Some("check the indentation, and look above for a missing `: ` or closing bracket"),
        ),
        ScanErrorKind::InvalidTrailingDoubleQuotedScalar | ScanErrorKind::InvalidTrailingSingleQuotedScalar => (
            "the value goes on after its closing quote".to_owned(),
            Some("put the other kind of quotes around the whole value"),
        ),
        ScanErrorKind::ExpectedBlockMappingKey | ScanErrorKind::ExpectedBlockSequenceEntry => (
            "this does not line up with the entries above it".to_owned(),
            Some("give the entries of one list or mapping the same indentation"),
        ),
        ScanErrorKind::SimpleKeyExpected | ScanErrorKind::InvalidSimpleKey => {
            ("expected `key: value`".to_owned(), Some("a key is followed by a colon and a space"))
        }
        ScanErrorKind::UnclosedQuotedScalar => ("this quote is never closed".to_owned(), None),
        ScanErrorKind::UnclosedFlowCollection { open } => (format!("this `{open}` is never closed"), None),
        ScanErrorKind::UnexpectedCharacter { character } if character.is_ascii_graphic() => {
            (format!("a value cannot start with `{character}`"), Some("put quotes around the value"))
        }
        other => (other.to_string(), None),
    };
    hint.into_iter().fold(Error::syntax(format!("invalid YAML: {cause}")).at(&location), Error::hint)
}

fn starts_value_with_template(line: &str) -> bool {
    let entry = line.trim_start_matches([' ', '-']);
    let value = entry.split_once(": ").map_or(entry, |(_, value)| value.trim_start());
    [entry, value].iter().any(|text| text.starts_with("{{") || text.starts_with("{%"))
}
