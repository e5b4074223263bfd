//! The reports that `--report` writes, each made from a run's transcript.

mod html;
mod junit;
mod markdown;

use std::borrow::Cow;

use super::console::spelt_out;
use crate::engine::TaskStatus;
use crate::journal::run_report::{HostResult, ReportedChange, RunReport};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Format {
    Json,
    Junit,
    Markdown,
    Html,
}

impl Format {
    pub fn render(self, transcript: &RunReport) -> String {
        match self {
            Self::Json => format!("{:#}\n", serde_json::json!(transcript)),
            Self::Junit => junit::render(transcript),
            Self::Markdown => markdown::render(transcript),
            Self::Html => html::render(transcript),
        }
    }
}

/// Text for XML or HTML, in an element or in quotes.
fn escaped(text: &str) -> String {
    let text = spelt_out(text).replace('\u{fffe}', "\\u{fffe}").replace('\u{ffff}', "\\u{ffff}");
    html_escape::encode_quoted_attribute(&text).into_owned()
}

fn title(transcript: &RunReport) -> String {
    let has_failed = !matches!(transcript.exit_code, 0 | 10);
    let kinds: Vec<_> = transcript.changes().map(|(.., change)| change.kind).collect();
    let changes = if kinds.is_empty() { "no changes".into() } else { super::plan::in_words(&kinds) };
    format!("runbook {}{}: {changes}", transcript.command, if has_failed { " failed" } else { "" })
}

fn verb(transcript: &RunReport, change: &ReportedChange) -> &'static str {
    super::plan::verb(change.kind, transcript.command != "apply")
}

fn has_failed(result: &HostResult) -> bool {
    matches!(result.status, TaskStatus::Failed | TaskStatus::Unreachable) && !result.is_ignored
}

/// The diff, and a device's commands after it.
fn body(change: &ReportedChange) -> Cow<'_, str> {
    let commands = change.commands.iter().flat_map(|command| command.lines()).map(|line| format!("> {line}\n"));
    if change.commands.is_empty() {
        change.diff.as_str().into()
    } else {
        commands.fold(change.diff.clone(), |text, it| text + &it).into()
    }
}
