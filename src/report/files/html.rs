//! The HTML report: one self-contained page without scripts. It has the table of changes, a summary, collapsible
//! diffs and a timeline.

use super::{detail_body, escape_markup, failures, has_failed, is_pending, title};
use crate::engine::TaskStatus;
use crate::journal::run_report::RunReport;
use crate::report::plan::{Mark, Overview, ViewOptions, heading};

/// If a report has at most this many diffs, those that are not folded in a terminal start expanded.
const MAX_EXPANDED_CHANGES: usize = 12;

pub(super) fn render(report: &RunReport) -> String {
    let changes = report.planned_changes();
    let overview = Overview::new(&changes, ViewOptions { is_pending: is_pending(report), is_verbose: true });
    let run = report.run.as_ref().map(|run| format!(" · run {run}")).unwrap_or_default();
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <title>{title}</title>\n<style>\n{style}</style>\n<h1>{title}</h1>\n\
         <p class=\"dim\">{started} · {seconds:.1} s · exit code {code}{run}</p>\n{failures}{tables}{changes}\
         <h2>Timeline</h2>\n<table class=\"timeline\">\n{timeline}</table>\n</html>\n",
        title = title(report, &overview),
        style = include_str!("page.css"),
        started = report.started,
        seconds = report.seconds,
        code = report.exit_code,
        failures = render_failures(report),
        tables = render_table(&overview) + &render_summary(report, &overview),
        changes = render_diffs(&overview),
        timeline = render_timeline(report),
    )
}

fn render_failures(report: &RunReport) -> String {
    let note = |heading: String, text: &str| {
        format!("<div class=\"failure\"><b>{}</b><pre>{}</pre></div>\n", escape_markup(&heading), escape_markup(text))
    };
    let failed =
        failures(report).into_iter().map(|(task, hosts, text)| note(format!("{task} failed on {hosts}"), text));
    let rollback = report.rollback.iter().map(|rollback| note(rollback.headline(), &rollback.problems().join("\n")));
    rollback.chain(report.errors.iter().map(|error| note("Error".into(), error))).chain(failed).collect()
}

fn render_table(overview: &Overview) -> String {
    if overview.rows.is_empty() {
        return String::new();
    }
    let mut html =
        "<h2>Changes</h2>\n<table class=\"changes\">\n<tr><th>Action<th>Target<th>Subject<th>Task<th>Note\n".to_owned();
    for rows in overview.rows.chunk_by(|one, next| one.reason() == next.reason()) {
        let reason = rows[0].reason();
        html.extend(
            reason.map(|(words, reason)| format!("<tr><th colspan=\"5\">{words}: {}\n", escape_markup(reason))),
        );
        for row in rows {
            let class = match row.mark {
                Mark::Delete | Mark::MayDelete => "failed",
                Mark::Create => "ok",
                _ => "changed",
            };
            let [targets, subject, task] = [&row.targets, &row.subject, &row.task()].map(|text| escape_markup(text));
            html += &format!(
                "<tr><td class=\"{class}\">{} <b>{}</b><td>{targets}<td><code>{subject}</code><td>{task}<td>{}\n",
                row.mark.word(),
                row.undo_flag(),
                row.notes
            );
        }
    }
    html += "</table>\n";
    let footnotes = overview.footnotes.iter().zip(1..);
    html.extend(
        footnotes.map(|(text, number)| format!("<p class=\"dim\">Note {number}: {}</p>\n", escape_markup(text))),
    );
    html
}

fn render_summary(report: &RunReport, overview: &Overview) -> String {
    let mut html = "<h2>Summary</h2>\n<table class=\"figures\">\n<tr><th>Host<th>ok<th>changed<th>failed<th>unreachable<th>skipped\n".to_owned();
    for (host, stats) in &report.recap {
        let counts = [
            ("ok", stats.ok),
            ("changed", stats.changed),
            ("failed", stats.failed),
            ("failed", stats.unreachable),
            ("dim", stats.skipped),
        ];
        let cell = |(class, count)| format!("<td class=\"{}\">{count}", if count == 0 { "dim" } else { class });
        html += &format!("<tr><td>{}{}\n", escape_markup(host), counts.map(cell).concat());
    }
    html += "</table>\n<table>\n";
    let counts = &overview.counts_by_target;
    html.extend(counts.first().map(|_| "<tr><th>Target<th>What\n"));
    html.extend(counts.iter().map(|(targets, counts)| format!("<tr><td>{}<td>{counts}\n", escape_markup(targets))));
    html + "</table>\n"
}

fn render_diffs(overview: &Overview) -> String {
    let count = overview.details.len();
    let mut html = if count == 0 { String::new() } else { "<h2>Diffs</h2>\n".into() };
    for detail in &overview.details {
        let [targets, subject, task] = [&detail.targets, &*detail.subject(), &detail.planned.task].map(escape_markup);
        let words = heading(detail.mark, &detail.planned.change, overview.is_pending);
        let heading = format!("{words}: <code>{subject}</code> <span class=\"dim\">on {targets} · {task}</span>");
        let line = |line: &str| {
            let class = [('+', "added"), ('-', "removed"), ('@', "dim"), ('>', "changed")]
                .into_iter()
                .find(|(mark, _)| line.starts_with(*mark));
            format!("<span class=\"{}\">{}</span>", class.map_or("same", |(_, class)| class), escape_markup(line))
        };
        html += &format!(
            "<details{}><summary>{heading}</summary><pre>{}</pre></details>\n",
            if count <= MAX_EXPANDED_CHANGES && !detail.is_foldable() { " open" } else { "" },
            detail_body(detail).lines().map(line).collect::<String>()
        );
    }
    html
}

/// Renders a row for each task, with a bar from the start of its first host to the end of its last.
fn render_timeline(report: &RunReport) -> String {
    let share = |seconds: f64| 100.0 * seconds / report.seconds.max(0.001);
    let mut html = String::new();
    for tasks in report.tasks.chunk_by(|one, next| one.play == next.play) {
        html += &format!("<tr><th colspan=\"3\">{}\n", escape_markup(&tasks[0].play));
        for task in tasks {
            let start = task.hosts.iter().map(|result| result.start).fold(f64::MAX, f64::min);
            let length = task.hosts.iter().map(|result| result.start + result.seconds - start).fold(0.0, f64::max);
            let has = |status| task.hosts.iter().any(|result| result.status == status);
            let words = [
                (task.hosts.iter().any(has_failed), "failed"),
                (has(TaskStatus::Changed), "changed"),
                (has(TaskStatus::Ok), "ok"),
            ];
            let word = words.into_iter().find(|(applies, _)| *applies).map_or("skipped", |(_, word)| word);
            let bar = format!(
                "<div class=\"bar {word}\" style=\"margin-left:{:.1}%;width:{:.1}%\"></div>",
                share(start),
                share(length)
            );
            html += &format!(
                "<tr><td>{}<td><span class=\"{word}\">{word}</span> <span class=\"dim\">{length:.2} s</span><td>{bar}\n",
                escape_markup(&task.name)
            );
        }
    }
    html
}
