use itertools::Itertools;

use super::details::{Limit, cut};
use super::{Overview, ViewOptions, table};
use crate::contract::Action;
use crate::journal::PlannedChange;
use crate::journal::run_report::{ChangeKind, ReportedChange};
use crate::report::Console;

pub(in crate::report) fn planned(target: &str, action: Action, subject: &str, diff: &str) -> PlannedChange {
    let change = ReportedChange {
        kind: ChangeKind::Change,
        target: target.into(),
        subject: subject.into(),
        diff: diff.into(),
        commands: Vec::new(),
        action: Some(action),
        can_be_undone: Some(true),
        target_name: None,
        may_differ: None,
    };
    PlannedChange { task: "Task".into(), is_handler: false, host: target.into(), change }
}

pub(in crate::report) fn dependent(task: &str, action: Option<Action>, call: &str, reason: &str) -> PlannedChange {
    let PlannedChange { change, host, .. } = planned("web1", Action::Run, reason, "");
    let change = ReportedChange {
        kind: ChangeKind::Depends,
        action,
        commands: vec![call.into()],
        can_be_undone: None,
        ..change
    };
    PlannedChange { task: task.into(), is_handler: false, host, change }
}

pub(in crate::report) fn lines(count: usize) -> String {
    (0..count).map(|number| format!("+line {number}\n")).collect()
}

fn overview(changes: &[PlannedChange]) -> Overview<'_> {
    Overview::new(changes, ViewOptions { is_pending: true, is_verbose: false })
}

/// The table without its padding.
fn table_of(changes: &[PlannedChange]) -> Vec<String> {
    let text = table::render(&Console::default(), &overview(changes));
    text.lines().skip(1).filter(|line| !line.is_empty()).map(|line| line.split_whitespace().join(" ")).collect()
}

#[test]
fn hosts_share_a_row_and_those_with_an_equal_diff_share_that_too() {
    let change =
        |n| planned(&format!("web{n:03}"), Action::Update, "/etc/motd", if n == 7 { "+odd\n" } else { "+usual\n" });
    let changes = (0..200).rev().map(change).collect_vec();
    let table = table_of(&changes);
    assert_eq!(
        table[..2],
        ["~ update 200 targets (note 1) /etc/motd Task 2 different diffs", "200 targets (note 1) : each 1 to update"]
    );
    assert!(table[2].starts_with("note 1: web000, web001") && table[2].ends_with("web199"));
    let details = overview(&changes).details;
    assert_eq!(details.iter().map(|detail| &detail.targets).collect_vec(), ["199 targets (note 2)", "web007"]);
}

#[test]
fn what_happens_twice_is_not_shown_as_happening_once() {
    let run = |host: &str| PlannedChange { host: host.into(), ..planned("db1", Action::Run, "migrate", "") };
    assert_eq!(
        table_of(&[run("web1"), run("web2"), run("web1")]),
        ["> run db1 (2 times) migrate Task", "> run db1 migrate Task", "db1 : 3 to run"]
    );
}

#[test]
fn targets_with_one_name_stay_apart() {
    let named = |target, name: &str, action| {
        let mut planned = planned(target, action, "Namespace shop", "");
        planned.change.target_name = Some(name.into());
        planned
    };
    let changes = [
        named("https://a", "default", Action::Create),
        named("https://b", "default", Action::Delete),
        named("https://c", "prod", Action::Update),
    ];
    assert_eq!(
        table_of(&changes)[3..],
        ["default (https://a) : 1 to create", "default (https://b) : 1 to delete", "prod : 1 to update"]
    );
}

#[test]
fn a_reason_is_given_once_and_a_possible_deletion_comes_first() {
    let changes = [
        dependent("Write", Some(Action::Update), "copy: a", "it needs `x`"),
        dependent("Build", Some(Action::Run), "shell: make", "it needs `y`"),
        dependent("Print", None, "debug", "it needs `x`"),
        dependent("Clean", Some(Action::Delete), "file: b", "it needs `y`"),
        dependent("More", None, "include_tasks: {{ x }}", "it needs `x`"),
    ];
    assert_eq!(
        table_of(&changes),
        [
            "depends on an earlier task: it needs `y`",
            "- may delete web1 file: b Clean",
            "? may run web1 shell: make Build",
            "depends on an earlier task: it needs `x`",
            "? may update web1 copy: a Write",
            "? unknown web1 include_tasks: {{ x }} More",
            "1 task that changes nothing depends on an earlier one. `-v` lists it.",
            "web1 : 5 tasks that depend on others (1 may delete)",
        ]
    );
}

#[test]
fn only_long_creations_and_deletions_are_folded() {
    let is_foldable = |action, diff: &str| overview(&[planned("web1", action, "file", diff)]).details[0].is_foldable();
    let (long, wide) = (lines(100), "+".repeat(10_000));
    assert!(
        is_foldable(Action::Create, &long) && is_foldable(Action::Delete, &long) && is_foldable(Action::Create, &wide)
    );
    assert!(!is_foldable(Action::Update, &long) && !is_foldable(Action::Create, &lines(10)));
    assert_eq!(cut("a\nb\nlong line\nd", Limit { lines: 3, bytes: 8 }, ""), "a\nb\n… 2 more lines\n");
}
