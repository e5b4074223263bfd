//! An error as a compiler shows it: the cause, the line with a mark under it, and what to do.

use annotate_snippets::{AnnotationKind, Element, Level, Origin, Renderer, Snippet};

use super::Console;
use crate::value::{Error, Location};

#[derive(Clone, Copy)]
pub(super) enum Severity {
    Error,
    Warning,
}

pub(super) fn render(console: &Console, severity: Severity, error: &Error, in_colour: bool) -> String {
    let level = match severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
    };
    let main = error.location.iter().map(|place| excerpt(console, place, AnnotationKind::Primary, None));
    let trail = error
        .related_locations
        .iter()
        .map(|(label, place)| excerpt(console, place, AnnotationKind::Context, Some(label)));
    let hints = error.hints.iter().map(|hint| Level::HELP.message(console.hide(hint)).into());
    let group = level.primary_title(console.hide(&error.message)).elements(main.chain(trail).chain(hints));
    if in_colour { Renderer::styled() } else { Renderer::plain() }.render(&[group])
}

fn excerpt<'a>(console: &Console, place: &Location, kind: AnnotationKind, label: Option<&'a str>) -> Element<'a> {
    let path = place.path().strip_prefix(&console.working_folder).unwrap_or(place.path()).display().to_string();
    // A line that holds a secret is not shown at all, since a mask would move the columns.
    let Some(line) = place.source_line().filter(|line| console.hide(line) == *line && !looks_secret(line)) else {
        return Origin::path(path).line(place.line).char_column(place.column).into();
    };
    let start = line.char_indices().nth(place.column.saturating_sub(1)).map_or(line.len(), |(at, _)| at);
    let is_in_word = |letter: char| letter.is_alphanumeric() || matches!(letter, '_' | '.');
    let length = line[start..].find(|letter| !is_in_word(letter)).unwrap_or(line.len() - start);
    let mark = kind.span(start..start + length).label(label);
    Snippet::source(line.to_owned()).line_start(place.line).path(path).annotation(mark).into()
}

/// Whether the line gives a password outright. It may be one that the run never came to read, and so does not know.
fn looks_secret(line: &str) -> bool {
    static ASSIGNMENT: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        regex::Regex::new(r#"(?i)(pass|passwd|password|secret|token|api_key)["']?\s*[:=]\s*["']?[^\s"'{!|>]"#)
            .expect("a valid pattern")
    });
    ASSIGNMENT.is_match(line)
}
