//! Markdown for a comment on a pull request. Users' text stands only in code, where it can neither link nor mention.

use super::{body, has_failed, spelt_out, title, verb};
use crate::journal::run_report::RunReport;
use crate::report::plan::{in_words, summary};

/// GitHub takes 65,536 characters.
const LONGEST: usize = 60_000;
const LONGEST_BLOCK: usize = 8_000;

pub fn render(transcript: &RunReport) -> String {
    let mut parts = vec![format!("### {}\n\n", title(transcript))];
    parts.extend(transcript.errors.iter().map(|error| format!("**Error**\n\n{}\n", block("text", error))));
    for task in &transcript.tasks {
        for result in task.hosts.iter().filter(|result| has_failed(result)) {
            let message = block("text", result.message.as_deref().unwrap_or_default());
            parts.push(format!("**Failed:** {} on {}\n\n{message}\n", code(&task.name), code(&result.host)));
        }
    }
    let summary = summary(transcript);
    if !summary.is_empty() {
        parts.push("| Target | What |\n|-|-|\n".into());
        parts.extend(
            summary
                .iter()
                .map(|(target, kinds)| format!("| {} | {} |\n", code(target).replace('|', "\\|"), in_words(kinds))),
        );
    }
    for (task, _, change) in transcript.changes() {
        let heading = format!(
            "{} {}: {} ({})",
            code(&change.target),
            verb(transcript, change),
            code(&change.subject),
            code(&task.name)
        );
        parts.push(match body(change) {
            text if text.is_empty() => format!("\n{heading}\n"),
            text => format!("\n{heading}\n\n{}", block("diff", &text)),
        });
    }
    let mut text = String::new();
    for (at, part) in parts.iter().enumerate() {
        if text.len() + part.len() > LONGEST {
            return text
                + &format!(
                    "\n{} more entries do not fit here. The `html` and `json` reports have them all.\n",
                    parts.len() - at
                );
        }
        text += part;
    }
    text
}

/// One more backtick than the text has in a row.
fn fence(text: &str, least: usize) -> String {
    "`".repeat(text.split(|letter| letter != '`').map(|run| run.len() + 1).max().unwrap_or(0).max(least))
}

fn code(text: &str) -> String {
    let text = spelt_out(cut(text.trim(), 300)).replace('\n', " ");
    format!("{0} {text} {0}", fence(&text, 1))
}

fn block(language: &str, text: &str) -> String {
    let shown = spelt_out(cut(text, LONGEST_BLOCK));
    let rest = if text.len() > LONGEST_BLOCK { "\n(cut short)" } else { "" };
    format!("{0}{language}\n{1}{rest}\n{0}\n", fence(&shown, 3), shown.trim_end())
}

fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}
