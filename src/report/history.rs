//! Prints journals for `history` and `rollback`: the runs, their changes, and the result of each undo.

use anstyle::AnsiColor;

use super::{Console, diff};
use crate::contract::{Diff, UndoOutcome};
use crate::journal::{EntryDetails, EntryState, Journal, JournalEntry, UndoResult};

pub(crate) fn print_list(console: &Console, journals: &[Journal]) {
    let width = journals.iter().map(|journal| journal.header.user.chars().count()).max().unwrap_or(0).max(3);
    console.print(&format!("{:22}  {:20}  {:width$}  {:8}  {:>7}  OUTCOME", "RUN", "WHEN", "WHO", "COMMIT", "CHANGES"));
    for journal in journals {
        let header = &journal.header;
        let changes = journal.entries.len();
        let commit = header.commit.as_deref().unwrap_or("-");
        let columns =
            format!("{:22}  {:20}  {:width$}  {commit:8.8}  {changes:7}", header.run, header.started, header.user);
        console.print(&format!("{columns}  {}: {}", header.invocation.playbooks.join(" "), describe_outcome(journal)));
    }
}

pub(crate) fn print_run(console: &Console, journal: &Journal, details: &[EntryDetails]) {
    let header = &journal.header;
    let commit = header.commit.as_deref().unwrap_or("none");
    console.print(&format!(
        "run:       {}\nwhen:      {}\nwho:       {}\ncommit:    {commit}",
        header.run, header.started, header.user
    ));
    console.print(&format!(
        "playbooks: {}\noutcome:   {}",
        header.invocation.playbooks.join(" "),
        describe_outcome(journal)
    ));
    for (entry, details) in journal.entries.iter().zip(details) {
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

pub(crate) fn print_undo_result(
    console: &Console,
    entry: &JournalEntry,
    details: &EntryDetails,
    result: &UndoResult,
    is_check: bool,
    shows_diff: bool,
) {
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
        UndoResult::NoUndo => console.print_coloured(&format!("no undo: {name}"), AnsiColor::Cyan),
        UndoResult::Failed(error) => {
            console.print_coloured(&format!("failed: {name}"), AnsiColor::Red);
            console.error(error);
        }
    }
}

pub(crate) fn print_summary(console: &Console, results: &[UndoResult]) {
    let count = |predicate: fn(&UndoResult) -> bool| results.iter().filter(|result| predicate(result)).count();
    let left_alone = count(|result| matches!(result, UndoResult::Finished(UndoOutcome::Conflict(_))));
    console.print_banner("ROLLBACK RECAP");
    console.print(&format!(
        "taken_back={} as_it_was={} no_undo={} left_alone={left_alone} failed={}",
        count(|result| matches!(result, UndoResult::Finished(UndoOutcome::RolledBack))),
        count(|result| matches!(result, UndoResult::Finished(UndoOutcome::NotNeeded))),
        count(|result| matches!(result, UndoResult::NoUndo)),
        count(|result| matches!(result, UndoResult::Failed(_))),
    ));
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
    match journal.entries.iter().filter(|entry| entry.state == EntryState::RolledBack).count() {
        0 => ended,
        all if all == journal.entries.len() => format!("{ended}; rolled back"),
        _ => format!("{ended}; rolled back in part"),
    }
}
