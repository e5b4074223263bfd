//! The Markdown report, for a comment on a pull request. Text from the project appears only in code spans and blocks,
//! where it can neither create a link nor mention a user.

use super::{change_body, change_verb, escape_control_characters, has_failed, title};
use crate::journal::run_report::RunReport;
use crate::report::plan::{describe_counts, kinds_by_target};

/// A GitHub comment may have at most 65,536 characters.
const MAX_LENGTH: usize = 60_000;
const MAX_BLOCK_LENGTH: usize = 8_000;

pub(super) fn render(report: &RunReport) -> String {
    let mut parts = vec![format!("### {}\n\n", title(report))];
    parts.extend(report.errors.iter().map(|error| format!("**Error**\n\n{}\n", code_block("text", error))));
    for task in &report.tasks {
        for result in task.hosts.iter().filter(|result| has_failed(result)) {
            let message = code_block("text", result.message.as_deref().unwrap_or_default());
            parts.push(format!(
                "**Failed:** {} on {}\n\n{message}\n",
                inline_code(&task.name),
                inline_code(&result.host)
            ));
        }
    }
    let summary = kinds_by_target(report);
    if !summary.is_empty() {
        parts.push("| Target | What |\n|-|-|\n".into());
        parts.extend(summary.iter().map(|(target, kinds)| {
            format!("| {} | {} |\n", inline_code(target).replace('|', "\\|"), describe_counts(kinds))
        }));
    }
    for (task, _, change) in report.changes() {
        let heading = format!(
            "{} {}: {} ({})",
            inline_code(&change.target),
            change_verb(report, change),
            inline_code(&change.subject),
            inline_code(&task.name)
        );
        parts.push(match change_body(change) {
            text if text.is_empty() => format!("\n{heading}\n"),
            text => format!("\n{heading}\n\n{}", code_block("diff", &text)),
        });
    }
    let mut text = String::new();
    for (index, part) in parts.iter().enumerate() {
        if text.len() + part.len() > MAX_LENGTH {
            return text
                + &format!(
                    "\n{} more entries do not fit here. The `html` and `json` reports have them all.\n",
                    parts.len() - index
                );
        }
        text += part;
    }
    text
}

/// A run of backticks that is longer than any run in `text`, and at least `min_length` long.
fn fence(text: &str, min_length: usize) -> String {
    "`".repeat(text.split(|letter| letter != '`').map(|run| run.len() + 1).max().unwrap_or(0).max(min_length))
}

fn inline_code(text: &str) -> String {
    let text = escape_control_characters(truncate(text.trim(), 300)).replace('\n', " ");
    format!("{0} {text} {0}", fence(&text, 1))
}

fn code_block(language: &str, text: &str) -> String {
    let content = escape_control_characters(truncate(text, MAX_BLOCK_LENGTH));
    let rest = if text.len() > MAX_BLOCK_LENGTH { "\n(cut short)" } else { "" };
    format!("{0}{language}\n{1}{rest}\n{0}\n", fence(&content, 3), content.trim_end())
}

fn truncate(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}
