//! The journal for people: runs, their changes, and what a rollback made of each.

use anstyle::AnsiColor;

use super::{Console, diff};
use crate::contract::{Diff, UndoOutcome};
use crate::journal::{EntryDetails, EntryState, Journal, JournalEntry, UndoResult};

pub fn print_list(console: &Console, journals: &[Journal]) {
    let width = journals.iter().map(|it| it.header.user.chars().count()).max().unwrap_or(0).max(3);
    console.print(&format!("{:22}  {:20}  {:width$}  {:8}  {:>7}  OUTCOME", "RUN", "WHEN", "WHO", "COMMIT", "CHANGES"));
    for journal in journals {
        let (header, changes) = (&journal.header, journal.entries.len());
        let commit = header.commit.as_deref().unwrap_or("-");
        let columns =
            format!("{:22}  {:20}  {:width$}  {commit:8.8}  {changes:7}", header.run, header.started, header.user);
        console.print(&format!("{columns}  {}: {}", header.invocation.playbooks.join(" "), outcome(journal)));
    }
}

pub fn print_run(console: &Console, journal: &Journal, details: &[EntryDetails]) {
    let header = &journal.header;
    let commit = header.commit.as_deref().unwrap_or("none");
    console.print(&format!(
        "run:       {}\nwhen:      {}\nwho:       {}\ncommit:    {commit}",
        header.run, header.started, header.user
    ));
    console.print(&format!("playbooks: {}\noutcome:   {}", header.invocation.playbooks.join(" "), outcome(journal)));
    for (entry, details) in journal.entries.iter().zip(details) {
        let remark = match (entry.state, entry.can_be_undone) {
            (EntryState::Begun, _) => " (begun, and perhaps not made)",
            (_, false) => " (no undo)",
            (EntryState::RolledBack, true) => " (taken back)",
            (EntryState::Committed, true) => "",
        };
        console.line(&format!("\n{}{remark}", named(entry, details)), AnsiColor::Yellow);
        print_diff(console, details.diff.as_ref(), details);
    }
}

pub fn print_verdict(
    console: &Console,
    entry: &JournalEntry,
    details: &EntryDetails,
    verdict: &UndoResult,
    is_check: bool,
    shows_diff: bool,
) {
    let name = named(entry, details);
    match verdict {
        UndoResult::Finished(UndoOutcome::RolledBack) => {
            console.line(
                &format!("{}: {name}", if is_check { "would take back" } else { "taken back" }),
                AnsiColor::Yellow,
            );
            print_diff(console, details.diff.as_ref().filter(|_| shows_diff).map(Diff::reversed).as_ref(), details);
            if let Some(lost) = details.undo_record.as_ref().and_then(|it| it.lost.as_ref()) {
                console.line(&format!("no undo: {name}: {lost}"), AnsiColor::Cyan);
            }
        }
        UndoResult::Finished(UndoOutcome::NotNeeded) => console.line(&format!("as it was: {name}"), AnsiColor::Green),
        UndoResult::Finished(UndoOutcome::Conflict(why)) => {
            console.line(&format!("left alone: {name}: {why}"), AnsiColor::Red)
        }
        UndoResult::NoUndo => console.line(&format!("no undo: {name}"), AnsiColor::Cyan),
        UndoResult::Failed(error) => {
            console.line(&format!("failed: {name}"), AnsiColor::Red);
            console.error(error);
        }
    }
}

pub fn print_summary(console: &Console, verdicts: &[UndoResult]) {
    let count = |is_it: fn(&UndoResult) -> bool| verdicts.iter().filter(|it| is_it(it)).count();
    let left_alone = count(|it| matches!(it, UndoResult::Finished(UndoOutcome::Conflict(_))));
    console.banner("ROLLBACK RECAP");
    console.print(&format!(
        "taken_back={} as_it_was={} no_undo={} left_alone={left_alone} failed={}",
        count(|it| matches!(it, UndoResult::Finished(UndoOutcome::RolledBack))),
        count(|it| matches!(it, UndoResult::Finished(UndoOutcome::NotNeeded))),
        count(|it| matches!(it, UndoResult::NoUndo)),
        count(|it| matches!(it, UndoResult::Failed(_))),
    ));
    if left_alone > 0 {
        console
            .print("`runbook rollback --force` takes back what was left alone, at the cost of what others did to it.");
    }
}

fn named(entry: &JournalEntry, details: &EntryDetails) -> String {
    let subject = details.subject.name.trim_end().replace('\n', "\n    ");
    format!("[{}] {subject} (task `{}`)", details.subject.target, entry.origin.task)
}

fn print_diff(console: &Console, diff: Option<&Diff>, details: &EntryDetails) {
    let Some(diff) = diff else { return };
    // The numbers would count the lines of an excerpt.
    let lines: String =
        diff.hunks(usize::from(u8::MAX)).split_inclusive('\n').filter(|line| !line.starts_with("@@")).collect();
    let text = diff::painted(console, &lines) + &diff::commands(console, &details.subject.target, &diff.commands);
    if !text.is_empty() {
        console.print_verbatim(text.trim_end());
    }
}

fn outcome(journal: &Journal) -> String {
    let ended = match journal.exit {
        Some(0) => "succeeded".into(),
        Some(code) => format!("ended with code {code}"),
        None => "has not ended, or was killed".to_owned(),
    };
    match journal.entries.iter().filter(|entry| entry.state == EntryState::RolledBack).count() {
        0 => ended,
        all if all == journal.entries.len() => format!("{ended}; taken back"),
        _ => format!("{ended}; taken back in part"),
    }
}
