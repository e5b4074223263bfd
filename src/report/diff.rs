//! Renders a change as a unified diff.

use anstyle::AnsiColor;

use super::Console;
use crate::contract::{Diff, Subject};
use crate::controller::Secrets;

/// Renders the lines that differ, with `context` lines around them, and then the commands that make the change.
pub(super) fn render(console: &Console, subject: &Subject, diff: &Diff, secrets: &Secrets, context: usize) -> String {
    let diff = diff.masked(secrets);
    let hunks = diff.hunks(context);
    let header = if hunks.is_empty() {
        String::new()
    } else {
        format!("--- before: {0}\n+++ after: {0}\n", secrets.hide(&subject.name))
    };
    paint(console, &(header + &hunks)) + &render_commands(console, &subject.target, &diff.commands)
}

pub(super) fn paint(console: &Console, unified: &str) -> String {
    let paint = |line: &str| match line.chars().next() {
        Some('+') => console.paint(line, AnsiColor::Green),
        Some('-') => console.paint(line, AnsiColor::Red),
        Some('@') => console.paint(line, AnsiColor::Cyan),
        _ => line.to_owned(),
    };
    console.sanitize(unified).lines().map(|line| paint(line) + "\n").collect()
}

pub(super) fn render_commands(console: &Console, target: &str, commands: &[String]) -> String {
    let lines: String =
        commands.iter().flat_map(|command| command.lines()).map(|line| format!("  > {line}\n")).collect();
    if lines.is_empty() { lines } else { console.sanitize(&format!("commands for {target}:\n{lines}")) }
}
