//! Renders a plan's table for the terminal.

use anstyle::AnsiColor;
use itertools::Itertools;

use super::{Mark, Overview, Row, indented, one_line};
use crate::report::Console;

const HEADER: [&str; 6] = ["  ACTION", "", "TARGET", "SUBJECT", "TASK", "NOTE"];
/// A longer cell does not widen its column. It pushes only the rest of its own row to the right.
const MAX_COLUMN_WIDTH: usize = 60;

/// The rows, the counts for each target, and the footnotes.
pub(super) fn render(console: &Console, overview: &Overview) -> String {
    let counts = overview.counts_by_target.iter().map(|(targets, counts)| (one_line(console, targets), counts));
    let counts = counts.collect_vec();
    let width = column_width(counts.iter().map(|(targets, _)| targets));
    let footnotes = overview.footnotes.iter().zip(1..);
    let parts = [
        render_rows(console, &overview.rows),
        overview.describe_unlisted().unwrap_or_default(),
        counts.iter().map(|(targets, counts)| format!("{targets:width$} : {counts}")).join("\n"),
        footnotes.map(|(text, number)| format!("note {number}: {}", indented(console, text))).join("\n"),
    ];
    parts.iter().filter(|part| !part.is_empty()).join("\n\n")
}

pub(super) fn render_rows(console: &Console, rows: &[Row]) -> String {
    let cells_of = |row: &Row| {
        let mark = format!("{} {}", row.mark.symbol(), row.mark.word());
        [&mark, row.undo_flag(), &row.targets, &row.subject, &row.task(), &row.notes]
            .map(|cell| one_line(console, cell))
    };
    let cells = rows.iter().map(cells_of).collect_vec();
    let header = HEADER.map(String::from);
    let columns = (0..HEADER.len()).filter(|column| cells.iter().any(|row| !row[*column].is_empty()));
    let columns = columns
        .map(|column| (column, column_width(cells.iter().chain([&header]).map(|row| &row[column]))))
        .collect_vec();
    let align = |cells: &[String; 6]| {
        columns.iter().map(|&(column, width)| format!("{:width$}", cells[column])).join("  ").trim_end().to_owned()
    };
    let mut lines = vec![align(&header)];
    let mut last_reason = None;
    for (row, cells) in rows.iter().zip(&cells) {
        if let Some((words, reason)) = row.reason().filter(|reason| last_reason.replace(*reason) != Some(*reason)) {
            lines.push(format!("\n{words}: {}", indented(console, reason)));
        }
        lines.push(console.paint(&align(cells), colour(row.mark)));
    }
    lines.join("\n")
}

fn column_width<'a>(cells: impl Iterator<Item = &'a String>) -> usize {
    cells.map(|cell| cell.chars().count()).filter(|width| *width <= MAX_COLUMN_WIDTH).max().unwrap_or(MAX_COLUMN_WIDTH)
}

pub(super) fn colour(mark: Mark) -> AnsiColor {
    match mark {
        Mark::Delete | Mark::MayDelete => AnsiColor::Red,
        Mark::Update | Mark::Change => AnsiColor::Yellow,
        Mark::Create => AnsiColor::Green,
        _ => AnsiColor::Cyan,
    }
}
