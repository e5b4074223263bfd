//! JUnit XML: a suite for each play, and a test case for each task and host.

use itertools::Itertools;

use super::{body, escaped, has_failed, verb};
use crate::engine::TaskStatus;
use crate::journal::run_report::{HostResult, ReportedTask, RunReport};

pub fn render(transcript: &RunReport) -> String {
    let mut xml = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"runbook\" {}>\n",
        figures(&transcript.tasks, transcript.errors.len())
    );
    for tasks in transcript.tasks.chunk_by(|one, next| one.play == next.play) {
        xml += &format!("  <testsuite name=\"{}\" {}>\n", escaped(&tasks[0].play), figures(tasks, 0));
        xml.extend(tasks.iter().flat_map(|task| task.hosts.iter().map(|result| case(transcript, task, result))));
        xml += "  </testsuite>\n";
    }
    if !transcript.errors.is_empty() {
        xml += &format!("  <testsuite name=\"runbook\" {}>\n", figures(&[], transcript.errors.len()));
        for error in &transcript.errors {
            xml += &format!(
                "    <testcase name=\"the run\" classname=\"runbook\"><error message=\"{}\"/></testcase>\n",
                escaped(error)
            );
        }
        xml += "  </testsuite>\n";
    }
    xml + "</testsuites>\n"
}

fn figures(tasks: &[ReportedTask], errors: usize) -> String {
    let results = || tasks.iter().flat_map(|task| &task.hosts);
    let count = |status| results().filter(|it| it.status == status && !it.is_ignored).count();
    let (tests, time) = (results().count() + errors, results().fold(0.0, |sum, it| sum + it.seconds));
    let (failures, errors, skipped) =
        (count(TaskStatus::Failed), count(TaskStatus::Unreachable) + errors, count(TaskStatus::Skipped));
    format!(r#"tests="{tests}" failures="{failures}" errors="{errors}" skipped="{skipped}" time="{time:.3}""#)
}

fn case(transcript: &RunReport, task: &ReportedTask, result: &HostResult) -> String {
    let message = result.message.as_deref().unwrap_or_default();
    let (first_line, whole) = (escaped(message.lines().next().unwrap_or_default()), escaped(message));
    let mut inside = match result.status {
        TaskStatus::Skipped => "<skipped/>".into(),
        TaskStatus::Failed if has_failed(result) => format!(r#"<failure message="{first_line}">{whole}</failure>"#),
        TaskStatus::Unreachable if has_failed(result) => format!(r#"<error message="{first_line}">{whole}</error>"#),
        _ => String::new(),
    };
    let changes =
        result.changes.iter().map(|it| format!("{}: {}\n{}", verb(transcript, it), it.subject, body(it))).join("");
    if !changes.is_empty() {
        inside += &format!("<system-out>{}</system-out>", escaped(&changes));
    }
    let (name, class) =
        (escaped(&format!("[{}] {}", result.host, task.name)), escaped(task.location.as_deref().unwrap_or(&task.play)));
    format!("    <testcase name=\"{name}\" classname=\"{class}\" time=\"{:.3}\">{inside}</testcase>\n", result.seconds)
}
