//! Renders an error as a compiler does: the message, the source line with a mark under it, and hints.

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
    let main = error.location.iter().map(|location| source_excerpt(console, location, AnnotationKind::Primary, None));
    let trail = error
        .related_locations
        .iter()
        .map(|(label, location)| source_excerpt(console, location, AnnotationKind::Context, Some(label)));
    let hints = error.hints.iter().map(|hint| Level::HELP.message(console.sanitize(hint)).into());
    let group = level.primary_title(console.sanitize(&error.message)).elements(main.chain(trail).chain(hints));
    if in_colour { Renderer::styled() } else { Renderer::plain() }.render(&[group])
}

fn source_excerpt<'a>(
    console: &Console,
    location: &Location,
    kind: AnnotationKind,
    label: Option<&'a str>,
) -> Element<'a> {
    let path =
        location.path().strip_prefix(&console.working_directory).unwrap_or(location.path()).display().to_string();
    // A line that holds a secret is not shown at all, because a mask would shift the columns.
    let Some(line) = location.source_line().filter(|line| console.sanitize(line) == *line && !looks_secret(line))
    else {
        return Origin::path(path).line(location.line).char_column(location.column).into();
    };
    let start = line.char_indices().nth(location.column.saturating_sub(1)).map_or(line.len(), |(offset, _)| offset);
    let is_in_word = |letter: char| letter.is_alphanumeric() || matches!(letter, '_' | '.');
    let length = line[start..].find(|letter| !is_in_word(letter)).unwrap_or(line.len() - start);
    let mark = kind.span(start..start + length).label(label);
    Snippet::source(line.to_owned()).line_start(location.line).path(path).annotation(mark).into()
}

/// Whether the line seems to assign a literal password. The run may never have read that password, in which case it is
/// not a known secret.
fn looks_secret(line: &str) -> bool {
    static ASSIGNMENT: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        regex::Regex::new(r#"(?i)(pass|passwd|password|secret|token|api_key)["']?\s*[:=]\s*["']?[^\s"'{!|>]"#)
            .expect("a valid pattern")
    });
    ASSIGNMENT.is_match(line)
}
