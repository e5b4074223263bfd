//! The report files that `--report` writes. Each is rendered from a [`RunReport`].

mod html;
mod junit;
mod markdown;

use std::borrow::Cow;

use super::console::escape_control_characters;
use crate::engine::TaskStatus;
use crate::journal::run_report::{HostResult, ReportedChange, RunReport};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum ReportFormat {
    Json,
    Junit,
    Markdown,
    Html,
}

impl ReportFormat {
    pub(crate) fn render(self, report: &RunReport) -> String {
        match self {
            Self::Json => format!("{:#}\n", serde_json::json!(report)),
            Self::Junit => junit::render(report),
            Self::Markdown => markdown::render(report),
            Self::Html => html::render(report),
        }
    }
}

/// Escapes text for XML or HTML, both as element content and as a quoted attribute.
fn escape_markup(text: &str) -> String {
    let text = escape_control_characters(text).replace('\u{fffe}', "\\u{fffe}").replace('\u{ffff}', "\\u{ffff}");
    html_escape::encode_quoted_attribute(&text).into_owned()
}

fn title(report: &RunReport) -> String {
    let has_failed = !matches!(report.exit_code, 0 | 10);
    let kinds: Vec<_> = report.changes().map(|(.., change)| change.kind).collect();
    let changes = if kinds.is_empty() { "no changes".into() } else { super::plan::describe_counts(&kinds) };
    format!("runbook {}{}: {changes}", report.command, if has_failed { " failed" } else { "" })
}

fn change_verb(report: &RunReport, change: &ReportedChange) -> &'static str {
    super::plan::verb(change.kind, report.command != "apply")
}

fn has_failed(result: &HostResult) -> bool {
    matches!(result.status, TaskStatus::Failed | TaskStatus::Unreachable) && !result.is_ignored
}

/// The change's diff, followed by the device commands that make it.
fn change_body(change: &ReportedChange) -> Cow<'_, str> {
    let commands = change.commands.iter().flat_map(|command| command.lines()).map(|line| format!("> {line}\n"));
    if change.commands.is_empty() {
        change.diff.as_str().into()
    } else {
        commands.fold(change.diff.clone(), |text, line| text + &line).into()
    }
}
