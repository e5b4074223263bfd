//! Prints a plan: each pending change, then a summary by target.

use std::collections::BTreeMap;

use anstyle::AnsiColor;
use itertools::Itertools;

use super::{Console, diff};
use crate::journal::run_report::{ChangeKind, ReportedChange, RunReport};
use crate::journal::{PlanDifference, PlannedChange};

pub(crate) fn print(console: &Console, plan: &RunReport) {
    for task in &plan.tasks {
        let changes =
            task.hosts.iter().sorted_by_key(|result| &result.host).flat_map(|result| &result.changes).collect_vec();
        if !changes.is_empty() {
            console.print_banner(&format!("{} [{}]", if task.is_handler { "HANDLER" } else { "TASK" }, task.name));
            for change in changes.into_iter() {
                console.print_verbatim(&render_change(console, change));
            }
        }
    }
    console.print_banner("PLAN SUMMARY");
    let summary = kinds_by_target(plan);
    let width = summary.keys().map(|target| target.chars().count()).max().unwrap_or(0).max(26);
    for (target, counts) in &summary {
        console.print(&format!("{target:width$} : {}", describe_counts(counts)));
    }
    let failed =
        plan.recap.iter().filter(|(_, stats)| stats.failed + stats.unreachable > 0).map(|(host, _)| host).join(", ");
    if !failed.is_empty() {
        console.print_coloured(&format!("The plan is not complete, since it failed on: {failed}"), AnsiColor::Red);
    } else if !plan.has_known_change() {
        console.print_coloured("No known change is pending.", AnsiColor::Green);
    }
}

pub(crate) fn print_differences(console: &Console, differences: &[PlanDifference]) {
    let show = |heading: &str, planned: &PlannedChange| {
        console.print_banner(&format!("{heading} [{}]", planned.task));
        console.print_verbatim(&render_change(console, &planned.change));
    };
    for difference in differences {
        match difference {
            PlanDifference::Added(current) => show("NOT IN THE PLAN", current),
            PlanDifference::Removed(planned) => show("NO LONGER PENDING", planned),
            PlanDifference::Modified { planned, current: now } => {
                show("AS PLANNED", planned);
                show("AS IT IS NOW", now);
            }
            PlanDifference::Hidden { task, host, cause } => {
                let place = if task.is_empty() { String::new() } else { format!(" of `{task}` on {host}") };
                console.print(&format!("The changes{place} look the same, but this differs: {cause}."));
            }
        }
    }
}

/// The kind of each change, grouped by target.
pub(super) fn kinds_by_target(report: &RunReport) -> BTreeMap<&str, Vec<ChangeKind>> {
    let pairs = report.changes().map(|(.., change)| (change.target.as_str(), change.kind));
    pairs.into_group_map().into_iter().collect()
}

/// Counts the changes of each kind, as in "2 changes, 1 command".
pub(super) fn describe_counts(kinds: &[ChangeKind]) -> String {
    let words = [
        (ChangeKind::Change, "change", "changes"),
        (ChangeKind::Unreported, "unreported change", "unreported changes"),
        (ChangeKind::Command, "command", "commands"),
        (ChangeKind::Depends, "task that depends on another", "tasks that depend on others"),
        (ChangeKind::Ran, "task that ran", "tasks that ran"),
    ];
    let counted = |(kind, one, several)| match kinds.iter().filter(|other| **other == kind).count() {
        0 => None,
        count => Some(format!("{count} {}", if count == 1 { one } else { several })),
    };
    words.into_iter().filter_map(counted).join(", ")
}

/// The words that introduce a change's subject.
pub(super) fn verb(kind: ChangeKind, is_pending: bool) -> &'static str {
    match (kind, is_pending) {
        (ChangeKind::Change, true) => "would change",
        (ChangeKind::Change, false) => "changed",
        (ChangeKind::Unreported, true) => "would change, and report no change",
        (ChangeKind::Unreported, false) => "changed, and reported no change",
        (ChangeKind::Command, true) => "would run, effect unknown",
        (ChangeKind::Command, false) => "ran",
        (ChangeKind::Depends, _) => "depends on an earlier task",
        (ChangeKind::Ran, _) => "ran for real",
    }
}

fn render_change(console: &Console, change: &ReportedChange) -> String {
    let colour = if change.kind == ChangeKind::Change { AnsiColor::Yellow } else { AnsiColor::Cyan };
    let heading = format!(
        "[{}] {}: {}",
        change.target,
        verb(change.kind, true),
        change.subject.trim_end().replace('\n', "\n    ")
    );
    let body = diff::paint(console, &change.diff) + &diff::render_commands(console, &change.target, &change.commands);
    format!("{}\n{body}", console.paint(&console.sanitize(&heading), colour)).trim_end().into()
}
