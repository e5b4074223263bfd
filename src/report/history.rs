//! Prints journals for `history` and `rollback`: the runs, their changes, and the result of each undo.

use anstyle::AnsiColor;
use itertools::Itertools;

use super::{Console, diff};
use crate::contract::{Diff, UndoOutcome};
use crate::journal::{
    EntryDetails, EntryState, Journal, JournalEntry, RollbackReport, RollbackReporter, UndoResult, UndoStatus,
};
use crate::value::Error;

const MAX_TARGETS_SHOWN: usize = 3;

pub(crate) fn print_list(console: &Console, journals: &[Journal]) {
    let headings = ["RUN", "WHEN", "WHO", "COMMIT", "ENVIRONMENT", "TARGETS", "CHANGES", "OUTCOME"].map(String::from);
    let cells = |journal: &Journal| {
        let header = &journal.header;
        [
            header.run.clone(),
            header.started.clone(),
            header.user.clone(),
            format!("{:.8}", header.commit.as_deref().unwrap_or("-")),
            journal.environment.to_string(),
            describe_targets(journal),
            journal.entries.len().to_string(),
            format!("{}: {}", header.invocation.playbooks.join(" "), describe_outcome(journal)),
        ]
    };
    let rows = [headings].into_iter().chain(journals.iter().map(cells)).collect_vec();
    let widths: [usize; 8] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    for row in &rows {
        console.print(row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).join("  ").trim_end());
    }
}

fn describe_targets(journal: &Journal) -> String {
    let targets = journal.entries.iter().map(|entry| entry.target.as_str()).unique().sorted().collect_vec();
    match targets.split_at_checked(MAX_TARGETS_SHOWN) {
        Some((shown, rest @ [_, ..])) => format!("{} and {} more", shown.join(","), rest.len()),
        _ if targets.is_empty() => "-".into(),
        _ => targets.join(","),
    }
}

pub(crate) fn print_run(console: &Console, journal: &Journal, changes: &[(&JournalEntry, EntryDetails)]) {
    let header = &journal.header;
    let fields = [
        ("run:", header.run.clone()),
        ("when:", header.started.clone()),
        ("who:", header.user.clone()),
        ("commit:", header.commit.as_deref().unwrap_or("none").into()),
        ("inventory:", journal.environment.to_string()),
        ("playbooks:", header.invocation.playbooks.join(" ")),
        ("outcome:", describe_outcome(journal)),
    ];
    let rollbacks =
        journal.rollbacks.iter().map(|rollback| ("rollback:", format!("{} by {}", rollback.started, rollback.user)));
    for (name, value) in fields.into_iter().chain(rollbacks) {
        console.print(&format!("{name:10} {value}"));
    }
    for (entry, details) in changes {
        let remark = match (entry.state, entry.can_be_undone) {
            (EntryState::Begun, _) => " (begun, and perhaps not made)",
            (_, false) => " (no undo)",
            (EntryState::RolledBack, true) => " (rolled back)",
            (EntryState::Committed, true) => "",
        };
        console.print_coloured(&format!("\n{}{remark}", entry_heading(entry, details)), AnsiColor::Yellow);
        print_diff(console, details.diff.as_ref(), details);
    }
}

/// Prints each step of a rollback.
pub(crate) struct RollbackPrinter<'a> {
    pub console: &'a Console,
    pub is_check: bool,
    pub shows_diff: bool,
}

impl RollbackReporter for RollbackPrinter<'_> {
    fn recovery_failed(&self, error: &Error) {
        self.console.error(error);
    }

    fn undo_finished(&self, entry: &JournalEntry, details: &EntryDetails, result: &UndoResult) {
        let Self { console, is_check, shows_diff } = *self;
        let name = entry_heading(entry, details);
        match result {
            UndoResult::Finished(UndoOutcome::RolledBack) => {
                console.print_coloured(
                    &format!("{}: {name}", if is_check { "would roll back" } else { "rolled back" }),
                    AnsiColor::Yellow,
                );
                print_diff(console, details.diff.as_ref().filter(|_| shows_diff).map(Diff::reversed).as_ref(), details);
                if let Some(lost) = details.undo_record.as_ref().and_then(|record| record.lost.as_ref()) {
                    console.print_coloured(&format!("no undo: {name}: {lost}"), AnsiColor::Cyan);
                }
            }
            UndoResult::Finished(UndoOutcome::NotNeeded) => {
                console.print_coloured(&format!("as it was: {name}"), AnsiColor::Green);
            }
            UndoResult::Finished(UndoOutcome::Conflict(why)) => {
                console.print_coloured(&format!("left alone: {name}: {why}"), AnsiColor::Red);
            }
            UndoResult::Finished(UndoOutcome::Differs(diff)) => {
                let message =
                    format!("failed: {name}: after its undo, it differs from what it was (-) in this way (+)");
                console.print_coloured(&message, AnsiColor::Red);
                print_diff(console, Some(&diff.excerpt(2)), details);
            }
            UndoResult::NoUndo if details.is_command() => {
                console.print_coloured(&format!("no undo: {name}"), AnsiColor::Cyan);
            }
            UndoResult::NoUndo => console.print_coloured(&format!("no undo: {name}: the change stays"), AnsiColor::Red),
            UndoResult::Failed(error) => {
                console.print_coloured(&format!("failed: {name}"), AnsiColor::Red);
                console.error(error);
            }
        }
    }
}

pub(crate) fn print_nothing_to_roll_back(console: &Console, journal: &Journal, is_named: bool) {
    let state = if journal.entries.is_empty() { "changed nothing" } else { "has been rolled back" };
    console.print(&format!("Run {} {state}, so there is nothing to roll back.", journal.header.run));
    if !is_named {
        console.print(
            "It was the last run, and it failed. To roll back an earlier one, name it: `runbook history` lists them.",
        );
    }
}

pub(crate) fn print_summary(console: &Console, report: &RollbackReport, is_check: bool) {
    let statuses =
        [UndoStatus::RolledBack, UndoStatus::AsItWas, UndoStatus::NoUndo, UndoStatus::LeftAlone, UndoStatus::Failed];
    let [rolled_back, as_it_was, no_undo, left_alone, failed] = statuses.map(|status| report.count(status));
    console.print_banner("ROLLBACK RECAP");
    console.print(&format!(
        "taken_back={rolled_back} as_it_was={as_it_was} no_undo={no_undo} left_alone={left_alone} failed={failed}"
    ));
    if !report.errors.is_empty() && !is_check {
        console.print("A handler or a health check has failed. `runbook rollback` tries again, and `--skip-handlers` leaves the handlers out.");
    }
    if left_alone > 0 {
        console.print(
            "`runbook rollback --force` also rolls back what was left alone, and discards others' changes to it.",
        );
    }
}

fn entry_heading(entry: &JournalEntry, details: &EntryDetails) -> String {
    let subject = details.subject.name.trim_end().replace('\n', "\n    ");
    format!("[{}] {subject} (task `{}`)", details.subject.target, entry.origin.task)
}

fn print_diff(console: &Console, diff: Option<&Diff>, details: &EntryDetails) {
    let Some(diff) = diff else { return };
    // Hunk headers are dropped, because their line numbers refer to the stored excerpt and not to the original text.
    let lines: String =
        diff.hunks(usize::from(u8::MAX)).split_inclusive('\n').filter(|line| !line.starts_with("@@")).collect();
    let text = diff::paint(console, &lines) + &diff::render_commands(console, &details.subject.target, &diff.commands);
    if !text.is_empty() {
        console.print_verbatim(text.trim_end());
    }
}

fn describe_outcome(journal: &Journal) -> String {
    let ended = match journal.exit {
        Some(0) => "succeeded".into(),
        Some(code) => format!("ended with code {code}"),
        None => "has not ended, or was killed".to_owned(),
    };
    let undone = journal.entries.iter().filter(|entry| entry.state == EntryState::RolledBack).count();
    match journal.rollbacks.last().map(|rollback| rollback.end) {
        Some(Some(end)) if end.is_complete => format!("{ended}; rolled back"),
        Some(Some(end)) if !end.has_recovered => format!("{ended}; a service did not come back after its rollback"),
        Some(None) => format!("{ended}; its rollback has not ended"),
        None if undone == 0 => ended,
        None if undone == journal.entries.len() => format!("{ended}; rolled back"),
        _ => format!("{ended}; rolled back in part"),
    }
}
