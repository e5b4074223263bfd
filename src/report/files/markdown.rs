//! The Markdown report, for a comment on a pull request. Text from the project appears only in code spans and blocks,
//! where it can neither create a link nor mention a user.
//!
//! A comment has a size limit. The diffs give way first, then the form of the table, and only then its rows. A deletion
//! is never left out, even if the report then exceeds the limit.

use itertools::Itertools;

use super::{detail_body, escape_control_characters, failures, title};
use crate::journal::PlannedChange;
use crate::journal::RollbackReport;
use crate::journal::run_report::RunReport;
use crate::report::plan::{Counts, Detail, Overview, Row, ViewOptions, group_in_order, heading};

/// A GitHub comment may have at most 65,536 characters. The rest is for the sentences that say what is left out, and
/// for what a workflow adds.
const MAX_LENGTH: usize = 60_000;
/// The room for the failures, for the counts and for the footnotes, each.
const MAX_SECTION_LENGTH: usize = 8_000;
const MAX_BLOCK_LENGTH: usize = 7_000;
/// When many diffs share the room, each is cut to an equal part of it, but not below this.
const MIN_BLOCK_LENGTH: usize = 1_000;
const MAX_SPAN_LENGTH: usize = 300;
const MAX_FOOTNOTE_LENGTH: usize = 3_000;
const WHERE_TO_LOOK: &str = "`runbook show` and the `html` and `json` reports have everything.";

pub(super) fn render(report: &RunReport) -> String {
    let changes = report.planned_changes();
    let overview = Overview::new(&changes, ViewOptions { is_pending: super::is_pending(report), is_verbose: false });
    let errors =
        report.errors.iter().map(|error| format!("\n**Error**\n\n{}", code_block("text", error, MAX_BLOCK_LENGTH)));
    let failed = failures(report).into_iter().map(|(task, hosts, message)| {
        let message = code_block("text", message, MAX_BLOCK_LENGTH);
        format!("\n**Failed:** {} on {}\n\n{message}", code_span(task), code_span(&hosts))
    });
    let failures = fit(errors.chain(failed), MAX_SECTION_LENGTH, "failures");
    let rollback = report.rollback.as_ref().map(render_rollback).unwrap_or_default();
    let run = report.run.as_ref().filter(|_| report.command == "apply");
    let run = run.map(|run| format!("\nThe run is {}.\n", code_span(run))).unwrap_or_default();
    append_changes(format!("### {}\n{run}{rollback}{failures}", title(report, &overview)), &overview)
}

fn render_rollback(rollback: &RollbackReport) -> String {
    let problems = rollback.problems().join("\n");
    let block =
        if problems.is_empty() { problems } else { format!("\n{}", code_block("text", &problems, MAX_BLOCK_LENGTH)) };
    format!("\n**{}**\n{block}", rollback.headline())
}

/// The report of the `plan` that saved these changes.
pub(crate) fn render_saved_plan(changes: &[PlannedChange], is_verbose: bool) -> String {
    let overview = Overview::new(changes, ViewOptions { is_pending: true, is_verbose });
    let report = RunReport { command: "plan", ..RunReport::default() };
    append_changes(format!("### {}\n", title(&report, &overview)), &overview)
}

fn append_changes(mut text: String, overview: &Overview) -> String {
    let mut after_table = overview.describe_unlisted().map(|sentence| format!("\n{sentence}\n")).unwrap_or_default();
    if !overview.counts_by_target.is_empty() {
        let counts = overview.counts_by_target.iter();
        let counts = counts.map(|(targets, counts)| format!("| {} | {counts} |\n", table_cell(targets)));
        after_table.extend(["\n| Target | What |\n|-|-|\n", &fit(counts, MAX_SECTION_LENGTH, "counts")]);
    }
    let footnotes = overview.footnotes.iter().zip(1..);
    let footnotes =
        footnotes.map(|(note, number)| format!("\nNote {number}: {}\n", long_code_span(note, MAX_FOOTNOTE_LENGTH)));
    after_table += &fit(footnotes, MAX_SECTION_LENGTH, "notes");
    let room = MAX_LENGTH.saturating_sub(text.len() + after_table.len());
    let table = render_table(&overview.rows);
    text += &if table.len() <= room { table } else { render_list(overview, room) };
    text += &after_table;
    let diffs = render_diffs(overview, MAX_LENGTH.saturating_sub(text.len()));
    text + &diffs
}

fn render_table(rows: &[Row]) -> String {
    let mut table = String::new();
    table.extend(rows.first().map(|_| "\n| Action | Target | Subject | Task | Note |\n|-|-|-|-|-|\n"));
    for rows in rows.chunk_by(|one, next| one.reason() == next.reason()) {
        table
            .extend(rows[0].reason().map(|(words, reason)| format!("| | | *{words}:* {} | | |\n", table_cell(reason))));
        for row in rows {
            let bold = if row.mark.is_deletion() { "**" } else { "" };
            let flag = if row.undo_flag().is_empty() { String::new() } else { format!(", **{}**", row.undo_flag()) };
            let cells = [&row.targets, &row.subject, &row.task()].map(|text| table_cell(text)).join(" | ");
            table += &format!("| {bold}{}{bold}{flag} | {cells} | {} |\n", row.mark.word(), row.notes);
        }
    }
    table
}

/// The table in less room: only the subjects, under a line for each action and target. If that is still too long, what
/// has no undo is preferred to the rest.
fn render_list(overview: &Overview, room: usize) -> String {
    let heading_of = |row: &Row| {
        let remarks = [row.undo_flag(), &row.notes].into_iter().filter(|remark| !remark.is_empty());
        let remarks: String = remarks.map(|remark| format!(", {remark}")).collect();
        format!("# {} on {}{remarks}\n", row.mark.word(), plain_line(&row.targets, MAX_SPAN_LENGTH))
    };
    let line_of = |row: &Row| {
        let name = if row.subject.is_empty() { &row.planned.task } else { &row.subject };
        format!("{} {}\n", row.mark.symbol(), plain_line(name, MAX_SPAN_LENGTH))
    };
    let by_priority = overview.rows.iter().sorted_by_key(|row| (!row.mark.is_deletion(), row.undo_flag().is_empty()));
    let (mut list, mut left_out) = (String::new(), Vec::new());
    for (heading, rows) in group_in_order(by_priority.map(|row| (heading_of(row), row))) {
        let mut heading = Some(heading);
        for row in rows {
            let line = line_of(row);
            if row.mark.is_deletion() || list.len() + heading.as_ref().map_or(0, String::len) + line.len() <= room {
                list.extend(heading.take().into_iter().chain([line]));
            } else {
                left_out.push(row);
            }
        }
    }
    let omission = match Counts::of_rows(left_out) {
        counts if counts.is_empty() => "It leaves out no change.".into(),
        counts => format!("It has every deletion. **It leaves out {}.**", counts.describe(overview.is_pending)),
    };
    let list = code_block("diff", &list, usize::MAX);
    format!(
        "\nThe table is too long for a comment, so this is a list of its subjects. {omission} {WHERE_TO_LOOK}\n\n{list}"
    )
}

/// The diffs in the order of the table, except that the folded ones come last and get the room that is left.
fn render_diffs(overview: &Overview, room: usize) -> String {
    let unfolded = overview.details.iter().filter(|detail| !detail.is_foldable()).count();
    let share = (room / unfolded.max(1)).saturating_sub(MAX_SPAN_LENGTH).clamp(MIN_BLOCK_LENGTH, MAX_BLOCK_LENGTH);
    let render = |detail: &Detail| {
        let words = heading(detail.mark, &detail.planned.change, overview.is_pending);
        let [targets, subject, task] = [&detail.targets, &*detail.subject(), &detail.planned.task].map(code_span);
        let body = detail_body(detail);
        let mut block = code_block("diff", &body, share);
        if detail.is_foldable() {
            block = format!("<details><summary>{} lines</summary>\n\n{block}\n</details>\n", body.lines().count());
        }
        format!("\n{targets} {words}: {subject} ({task})\n\n{block}")
    };
    fit(overview.details.iter().sorted_by_key(|detail| (detail.is_foldable(), detail.mark)).map(render), room, "diffs")
}

/// The parts that fit in `room`, and a sentence that counts the others.
fn fit(parts: impl Iterator<Item = String>, room: usize, noun: &str) -> String {
    let (mut text, mut total, mut left_out) = (String::new(), 0, 0);
    for part in parts {
        total += 1;
        if text.len() + part.len() <= room {
            text += &part;
        } else {
            left_out += 1;
        }
    }
    text.extend(
        (left_out > 0).then(|| format!("\nThere is no room for {left_out} of the {total} {noun}. {WHERE_TO_LOOK}\n")),
    );
    text
}

/// A run of backticks that is longer than any run in `text`, and at least `min_length` long.
fn fence(text: &str, min_length: usize) -> String {
    "`".repeat(text.split(|letter| letter != '`').map(|run| run.len() + 1).max().unwrap_or(0).max(min_length))
}

fn plain_line(text: &str, max_length: usize) -> String {
    let line = escape_control_characters(text.trim()).replace('\n', " ");
    if line.len() > max_length { format!("{} …", &line[..line.floor_char_boundary(max_length)]) } else { line }
}

fn long_code_span(text: &str, max_length: usize) -> String {
    let text = plain_line(text, max_length);
    match fence(&text, 1) {
        _ if text.is_empty() => text,
        fence if fence.len() == 1 => format!("`{text}`"),
        fence => format!("{fence} {text} {fence}"),
    }
}

fn code_span(text: &str) -> String {
    long_code_span(text, MAX_SPAN_LENGTH)
}

fn table_cell(text: &str) -> String {
    code_span(text).replace('|', "\\|")
}

fn code_block(language: &str, text: &str, max_length: usize) -> String {
    let text = escape_control_characters(text.trim_end_matches('\n'));
    let content = &text[..text.floor_char_boundary(max_length)];
    let rest = if content.len() < text.len() { "\n(cut short)" } else { "" };
    format!("{0}{language}\n{content}{rest}\n{0}\n", fence(content, 3))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::contract::Action;
    use crate::report::plan::tests::{dependent, lines, planned};

    const COMMENT_LIMIT: usize = 65_536;

    fn many(action: Action, name: &str, count: usize, diff_lines: usize) -> Vec<PlannedChange> {
        (0..count)
            .map(|n| planned("prod", action, &format!("ConfigMap shop/{name}-{n}."), &lines(diff_lines)))
            .collect()
    }

    #[test]
    fn diffs_give_way_to_the_table_and_creations_to_updates() {
        let mut changes = many(Action::Create, "new", 300, 200);
        changes.push(planned("prod", Action::Update, "Deployment shop/web", "-replicas: 2\n+replicas: 3\n"));
        let text = render_saved_plan(&changes, false);
        assert!(text.len() < COMMENT_LIMIT && text.contains("+replicas: 3") && text.contains("of the 301 diffs"));
        assert_eq!(text.lines().filter(|line| line.starts_with("| create |")).count(), 300);
    }

    #[test]
    fn a_table_that_is_too_long_becomes_a_list_before_it_loses_a_row() {
        let text = render_saved_plan(&many(Action::Create, "new", 1_500, 1), false);
        assert!(text.len() < COMMENT_LIMIT && text.contains("It leaves out no change."));
        assert_eq!(text.matches("\n+ ConfigMap shop/new-").count(), 1_500);
    }

    #[test]
    fn every_deletion_is_kept_and_the_rest_is_counted() {
        for (deletions, fits) in [(1_000, true), (5_000, false)] {
            let mut changes =
                [many(Action::Create, "new", 5_000, 1), many(Action::Delete, "old", deletions, 1)].concat();
            changes.push(dependent("Clean", Some(Action::Delete), "file: /srv/data", "it needs `x`"));
            let text = render_saved_plan(&changes, false);
            assert_eq!(text.len() < COMMENT_LIMIT, fits);
            assert_eq!(text.matches("\n- ConfigMap shop/old-").count(), deletions);
            let left_out = 5_000 - text.matches("\n+ ConfigMap shop/new-").count();
            assert!(
                text.contains("\n- file: /srv/data") && text.contains(&format!("leaves out {left_out} to create."))
            );
        }
    }

    #[test]
    fn a_name_cannot_leave_its_cell() {
        let text = render_saved_plan(&[planned("a|b\n@all", Action::Delete, "`x` | y", "")], false);
        assert!(text.contains("\n| **delete** | `a\\|b @all` | `` `x` \\| y `` | `Task` |  |\n"), "{text}");
    }
}
