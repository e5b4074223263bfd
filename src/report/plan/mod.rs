//! Prints a plan: the table of its changes, their diffs, and the totals.

mod details;
mod differences;
mod mark;
mod overview;
mod results;
mod table;
#[cfg(test)]
pub(super) mod tests;

use anstyle::AnsiColor;
use itertools::Itertools;

pub(crate) use self::differences::print_differences;
pub(super) use self::mark::{Counts, Mark, heading, reason};
pub(super) use self::overview::{Detail, Overview, Row, ViewOptions, group_in_order};
pub(crate) use self::results::PlanResults;
use super::Console;
use crate::journal::PlannedChange;
use crate::journal::run_report::{ChangeKind, RunReport};

/// Why a plan may lack changes.
#[derive(Clone, Copy)]
pub(crate) enum Incomplete<'a> {
    /// The hosts that failed are in this report's recap.
    HostsFailed(&'a RunReport),
    Error,
    Interrupted,
}

pub(crate) fn print(console: &Console, changes: &[PlannedChange], is_verbose: bool, incomplete: Option<Incomplete>) {
    let overview = Overview::new(changes, ViewOptions { is_pending: true, is_verbose });
    if !changes.is_empty() {
        console.print_banner("PLAN SUMMARY");
        console.print_verbatim(&table::render(console, &overview));
        details::print(console, &overview.details, is_verbose);
        let has_deletions = overview.rows.iter().any(|row| row.mark.is_deletion());
        let colour = if has_deletions { AnsiColor::Red } else { AnsiColor::Yellow };
        console.print_coloured(&format!("\nPlan: {}.", overview.totals.describe(true)), colour);
    }
    if let Some(incomplete) = incomplete {
        let cause = match incomplete {
            Incomplete::HostsFailed(report) => {
                let failed = report.recap.iter().filter(|(_, stats)| stats.failed + stats.unreachable > 0);
                format!("it failed on: {}", list_names(&failed.map(|(host, _)| host.as_str()).collect_vec()))
            }
            Incomplete::Error => "an error has ended it".into(),
            Incomplete::Interrupted => "it was interrupted".into(),
        };
        console.print_coloured(&format!("The plan is not complete, since {cause}"), AnsiColor::Red);
    } else if !changes.iter().any(|planned| planned.change.kind == ChangeKind::Change) {
        console.print_coloured("No known change is pending.", AnsiColor::Green);
    }
}

/// The first few names, and the number of the others.
pub(super) fn list_names(names: &[&str]) -> String {
    const MAX_NAMES: usize = 20;
    match names.split_at_checked(MAX_NAMES) {
        Some((first, rest)) if !rest.is_empty() => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// Text that must stay on one line, so that it cannot pose as another row or heading.
fn one_line(console: &Console, text: &str) -> String {
    console.sanitize(text).replace('\n', "\\n").replace('\t', " ")
}

/// Text whose further lines are indented, so that they cannot pose as rows or as lines of a diff.
fn indented(console: &Console, text: &str) -> String {
    console.sanitize(text.trim_end()).replace('\n', "\n    ")
}
