//! Edits of the lines of a system file.

/// Replaces each line for which `edit` returns a text. It gets the line without its end, and returns whole lines.
pub(super) fn edit_lines(text: &str, mut edit: impl FnMut(&str) -> Option<String>) -> String {
    let edited = |line: &str| edit(line.trim_end_matches(['\r', '\n'])).unwrap_or_else(|| line.into());
    text.split_inclusive('\n').map(edited).collect()
}

/// Adds whole lines at the end, also if the last line has no line break.
pub(super) fn append_lines(text: &mut String, lines: &str) {
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    text.push_str(lines);
}

/// The words of a line, up to a word that starts a comment.
pub(super) fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().take_while(|word| !word.starts_with('#')).collect()
}

/// The value that a file of shell variables gives to one of them, without its quotes.
pub(super) fn variable<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let value = text.lines().rev().find_map(|line| assigned_value(line, name))?;
    Some(words(value).first().map_or("", |value| value.trim_matches(['"', '\''])))
}

/// Sets a variable in a file of shell variables. `value` is written as it is.
pub(super) fn with_variable(text: &str, name: &str, value: &str) -> String {
    let assignment = format!("{name}={value}\n");
    let mut edited = edit_lines(text, |line| assigned_value(line, name).map(|_| assignment.clone()));
    if variable(text, name).is_none() {
        append_lines(&mut edited, &assignment);
    }
    edited
}

fn assigned_value<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    line.trim_start().strip_prefix(name)?.trim_start().strip_prefix('=')
}
