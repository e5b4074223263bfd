//! The report files that `--report` writes. Each is rendered from a [`RunReport`].

mod html;
mod junit;
mod markdown;

pub(crate) use self::markdown::render_saved_plan;
use super::console::escape_control_characters;
use super::plan::{Detail, Overview, group_in_order, list_names};
use crate::journal::run_report::{HostResult, RunReport};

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
pub(super) fn escape_markup(text: &str) -> String {
    let text = escape_control_characters(text).replace('\u{fffe}', "\\u{fffe}").replace('\u{ffff}', "\\u{ffff}");
    html_escape::encode_quoted_attribute(&text).into_owned()
}

fn title(report: &RunReport, overview: &Overview) -> String {
    let has_failed = !matches!(report.exit_code, 0 | 10);
    let changes = if !overview.totals.is_empty() {
        overview.totals.describe(overview.is_pending)
    } else if let Some(rollback) = report.rollback.as_ref().filter(|_| report.command == "rollback") {
        format!("run {}", rollback.run)
    } else if has_failed && overview.is_pending {
        "it is not complete".into()
    } else {
        "no changes".into()
    };
    format!("runbook {}{}: {changes}", report.command, if has_failed { " failed" } else { "" })
}

fn is_pending(report: &RunReport) -> bool {
    matches!(report.command, "plan" | "check")
}

/// Each distinct failure: the task's name, the hosts, and the message.
fn failures(report: &RunReport) -> Vec<(&str, String, &str)> {
    let failed = report.tasks.iter().flat_map(|task| {
        let results = task.hosts.iter().filter(|result| has_failed(result));
        results
            .map(|result| ((task.name.as_str(), result.message.as_deref().unwrap_or_default()), result.host.as_str()))
    });
    group_in_order(failed).into_iter().map(|((task, message), hosts)| (task, list_names(&hosts), message)).collect()
}

fn has_failed(result: &HostResult) -> bool {
    result.status.is_failure() && !result.is_ignored
}

/// A diff, followed by the commands that make it.
fn change_body(diff: &str, commands: &[String]) -> String {
    let commands = commands.iter().flat_map(|command| command.lines());
    commands.fold(diff.to_owned(), |text, line| text + "> " + line + "\n")
}

/// Like [`change_body`]. A command that is too long for its row comes first.
fn detail_body(detail: &Detail) -> String {
    let subject = Vec::from_iter(detail.has_long_subject().then(|| detail.subject().into_owned()));
    change_body("", &subject) + &change_body(&detail.planned.change.diff, detail.commands())
}
