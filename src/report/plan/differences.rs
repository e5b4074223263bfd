//! Prints why `apply --plan` refuses a saved plan: how the pending changes differ from it.

use itertools::Itertools;

use super::details::{self, Limit};
use super::{Counts, Detail, Mark, Overview, ViewOptions, group_in_order, list_names, one_line, table};
use crate::contract::Diff;
use crate::journal::{PlanDifference, PlannedChange};
use crate::report::Console;

// The remedy is to plan again, and that plan shows everything. These limits apply to each kind of difference.
const MAX_ROWS: usize = 50;
const MAX_DIFFS: usize = 10;
const DIFF_LIMIT: Limit = Limit { lines: 40, bytes: 8_000 };
const MAX_FOOTNOTE_LENGTH: usize = 500;

const OPTIONS: ViewOptions = ViewOptions { is_pending: true, is_verbose: true };

pub(crate) fn print_differences(console: &Console, differences: &[PlanDifference]) {
    let (mut added, mut removed, mut modified, mut hidden) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for difference in differences {
        match difference {
            PlanDifference::Added(current) => added.push(current.clone()),
            PlanDifference::Removed(planned) => removed.push(planned.clone()),
            PlanDifference::Modified { planned, current } => modified.push((planned.as_ref(), current.as_ref())),
            PlanDifference::Hidden { task, host, cause } => hidden.push(((task, cause), host.as_str())),
        }
    }
    let now = modified.iter().map(|(_, current)| (*current).clone()).collect_vec();
    let [added, removed, now] = [&added, &removed, &now].map(|changes| Overview::new(changes, OPTIONS));
    for (title, overview) in [("NOT IN THE PLAN", &added), ("NO LONGER PENDING", &removed), ("NOT AS PLANNED", &now)] {
        print_table(console, title, overview);
    }
    for (title, overview) in [("NOT IN THE PLAN", &added), ("NO LONGER PENDING", &removed)] {
        print_first(console, &overview.details, MAX_DIFFS, "diffs", |detail| {
            print_detail(console, title, detail, &detail.planned.change.diff);
        });
    }
    print_modified(console, &modified);
    let hidden = group_in_order(hidden).into_iter().collect_vec();
    print_first(console, &hidden, MAX_ROWS, "tasks", |((task, cause), hosts)| {
        let place = if task.is_empty() { String::new() } else { format!(" of `{task}` on {}", list_names(hosts)) };
        console.print(&one_line(console, &format!("The changes{place} look the same, but this differs: {cause}.")));
    });
}

fn print_table(console: &Console, title: &str, overview: &Overview) {
    if overview.rows.is_empty() {
        return;
    }
    let (shown, left_out) = overview.rows.split_at(overview.rows.len().min(MAX_ROWS));
    console.print_banner(title);
    console.print_verbatim(&table::render_rows(console, shown));
    let counts = Counts::of_rows(left_out);
    if !counts.is_empty() {
        console.print(&format!("… and {}", counts.describe(true)));
    }
    // A row refers to two footnotes at most, and those of the first rows come first.
    for (text, number) in overview.footnotes.iter().take(2 * MAX_ROWS).zip(1..) {
        let end = text.floor_char_boundary(MAX_FOOTNOTE_LENGTH);
        let rest = if end < text.len() { " …" } else { "" };
        console.print(&format!("note {number}: {}{rest}", one_line(console, &text[..end])));
    }
}

fn print_modified(console: &Console, pairs: &[(&PlannedChange, &PlannedChange)]) {
    let keyed = pairs.iter().map(|&(planned, current)| {
        let texts = [planned, current].map(|PlannedChange { change, .. }| (&change.diff, &change.commands));
        ((&current.task, &current.change.subject, texts), (planned, current))
    });
    print_first(console, &group_in_order(keyed).into_values().collect_vec(), MAX_DIFFS, "diffs", |group| {
        let (planned, current) = group[0];
        let names =
            group.iter().map(|(_, PlannedChange { change, .. })| change.target_name.as_ref().unwrap_or(&change.target));
        let targets = list_names(&names.map(String::as_str).sorted().dedup().collect_vec());
        let mut diffs =
            Diff { before: planned.change.diff.clone(), after: current.change.diff.clone(), ..Diff::default() };
        // The first lines of two long diffs may well be equal, so show the lines in which they are not.
        if [&diffs.before, &diffs.after].iter().any(|diff| details::cut(diff, DIFF_LIMIT, "") != **diff) {
            let Diff { before, after, .. } = diffs.excerpt(2);
            [diffs.before, diffs.after] = [before, after].map(|lines| format!("… only where the two differ:\n{lines}"));
        }
        for (title, planned, diff) in [("AS PLANNED", planned, diffs.before), ("AS IT IS NOW", current, diffs.after)] {
            let detail = Detail { mark: Mark::of(&planned.change), planned, targets: targets.clone() };
            print_detail(console, title, &detail, &diff);
        }
    });
}

fn print_detail(console: &Console, title: &str, detail: &Detail, diff: &str) {
    console.print_banner(&format!("{title} [{}]", one_line(console, &detail.planned.task)));
    console.print_verbatim(&details::render(console, detail, &details::cut(diff, DIFF_LIMIT, "")));
}

fn print_first<T>(console: &Console, items: &[T], limit: usize, noun: &str, print: impl Fn(&T)) {
    items.iter().take(limit).for_each(print);
    if items.len() > limit {
        console.print(&format!("\nThese are the first {limit} of {} such {noun}.", items.len()));
    }
}
