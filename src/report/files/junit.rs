//! The JUnit XML report: a suite for each play, and a test case for each task and host.

use itertools::Itertools;

use super::{change_body, escape_markup, has_failed, is_pending};
use crate::engine::TaskStatus;
use crate::journal::RollbackReport;
use crate::journal::run_report::{HostResult, ReportedChange, ReportedTask, RunReport};
use crate::report::plan::{Mark, heading, reason};

pub(super) fn render(report: &RunReport) -> String {
    let rollback_problems = report.rollback.iter().flat_map(RollbackReport::problems);
    let errors: Vec<_> = report.errors.iter().cloned().chain(rollback_problems).collect();
    let mut xml = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"runbook\" {}>\n",
        count_attributes(&report.tasks, errors.len())
    );
    for tasks in report.tasks.chunk_by(|one, next| one.play == next.play) {
        xml += &format!("  <testsuite name=\"{}\" {}>\n", escape_markup(&tasks[0].play), count_attributes(tasks, 0));
        xml.extend(
            tasks.iter().flat_map(|task| task.hosts.iter().map(|result| render_test_case(report, task, result))),
        );
        xml += "  </testsuite>\n";
    }
    if !errors.is_empty() || report.rollback.is_some() {
        xml += &format!("  <testsuite name=\"runbook\" {}>\n", count_attributes(&[], errors.len()));
        for error in &errors {
            xml += &format!(
                "    <testcase name=\"the run\" classname=\"runbook\"><error message=\"{}\"/></testcase>\n",
                escape_markup(error)
            );
        }
        if let Some(rollback) = &report.rollback {
            xml += &format!("    <system-out>{}</system-out>\n", escape_markup(&rollback.headline()));
        }
        xml += "  </testsuite>\n";
    }
    xml + "</testsuites>\n"
}

fn count_attributes(tasks: &[ReportedTask], errors: usize) -> String {
    let results = || tasks.iter().flat_map(|task| &task.hosts);
    let count = |status| results().filter(|result| result.status == status && !result.is_ignored).count();
    let tests = results().count() + errors;
    let time = results().fold(0.0, |sum, result| sum + result.seconds);
    let failures = count(TaskStatus::Failed);
    let errors = count(TaskStatus::Unreachable) + errors;
    let skipped = count(TaskStatus::Skipped);
    format!(r#"tests="{tests}" failures="{failures}" errors="{errors}" skipped="{skipped}" time="{time:.3}""#)
}

fn describe_change(change: &ReportedChange, is_pending: bool) -> String {
    let target =
        change.target_name.as_ref().map_or_else(|| change.target.clone(), |name| format!("{name} ({})", change.target));
    let words = heading(Mark::of(change), change, is_pending);
    if let Some((introduction, reason)) = reason(change) {
        return format!("[{target}] {words}: {}\n{introduction}: {reason}\n", change.commands.join("\n"));
    }
    let doubt = change.may_differ.as_ref().map(|reason| format!("may differ: {reason}\n")).unwrap_or_default();
    format!("[{target}] {words}: {}\n{doubt}{}", change.subject, change_body(&change.diff, &change.commands))
}

fn render_test_case(report: &RunReport, task: &ReportedTask, result: &HostResult) -> String {
    let message = result.message.as_deref().unwrap_or_default();
    let (first_line, whole) = (escape_markup(message.lines().next().unwrap_or_default()), escape_markup(message));
    let mut inside = match result.status {
        TaskStatus::Skipped => "<skipped/>".into(),
        TaskStatus::Failed if has_failed(result) => format!(r#"<failure message="{first_line}">{whole}</failure>"#),
        TaskStatus::Unreachable if has_failed(result) => format!(r#"<error message="{first_line}">{whole}</error>"#),
        _ => String::new(),
    };
    let changes = result.changes.iter().map(|change| describe_change(change, is_pending(report))).join("");
    if !changes.is_empty() {
        inside += &format!("<system-out>{}</system-out>", escape_markup(&changes));
    }
    let name = escape_markup(&format!("[{}] {}", result.host, task.name));
    let class = escape_markup(task.location.as_deref().unwrap_or(&task.play));
    format!("    <testcase name=\"{name}\" classname=\"{class}\" time=\"{:.3}\">{inside}</testcase>\n", result.seconds)
}
