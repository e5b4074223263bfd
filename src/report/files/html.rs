//! The HTML report: one self-contained page without scripts. It has a summary, a timeline, and a collapsible diff for
//! each change.

use super::{change_body, change_verb, escape_markup, has_failed, title};
use crate::engine::TaskStatus;
use crate::journal::run_report::{ReportedTask, RunReport};
use crate::report::plan::{describe_counts, kinds_by_target};

/// If a report has at most this many changes, their diffs start expanded.
const MAX_EXPANDED_CHANGES: usize = 12;

pub(super) fn render(report: &RunReport) -> String {
    let run = report.run.as_ref().map(|run| format!(" · run {run}")).unwrap_or_default();
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <title>{title}</title>\n<style>\n{style}</style>\n<h1>{title}</h1>\n\
         <p class=\"dim\">{started} · {seconds:.1} s · exit code {code}{run}</p>\n{failures}{tables}{changes}\
         <h2>Timeline</h2>\n<table class=\"timeline\">\n{timeline}</table>\n</html>\n",
        title = title(report),
        style = include_str!("page.css"),
        started = report.started,
        seconds = report.seconds,
        code = report.exit_code,
        failures = render_failures(report),
        tables = render_summary(report),
        changes = render_changes(report),
        timeline = render_timeline(report),
    )
}

fn render_failures(report: &RunReport) -> String {
    let note = |heading: String, text: &str| {
        format!("<div class=\"failure\"><b>{}</b><pre>{}</pre></div>\n", escape_markup(&heading), escape_markup(text))
    };
    let of_task = |task: &ReportedTask| -> String {
        let failed = task.hosts.iter().filter(|result| has_failed(result));
        failed
            .map(|result| {
                note(format!("{} failed on {}", task.name, result.host), result.message.as_deref().unwrap_or_default())
            })
            .collect()
    };
    report.errors.iter().map(|error| note("Error".into(), error)).chain(report.tasks.iter().map(of_task)).collect()
}

fn render_summary(report: &RunReport) -> String {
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
    html.extend(report.changes().next().map(|_| "<tr><th>Target<th>What\n"));
    html.extend(
        kinds_by_target(report)
            .iter()
            .map(|(target, kinds)| format!("<tr><td>{}<td>{}\n", escape_markup(target), describe_counts(kinds))),
    );
    html + "</table>\n"
}

fn render_changes(report: &RunReport) -> String {
    let count = report.changes().count();
    let mut html = if count == 0 { String::new() } else { "<h2>Changes</h2>\n".into() };
    for (task, _, change) in report.changes() {
        let [target, subject, name] = [&change.target, &change.subject, &task.name].map(|text| escape_markup(text));
        let heading = format!(
            "{}: <code>{subject}</code> <span class=\"dim\">on {target} · {name}</span>",
            change_verb(report, change)
        );
        let line = |line: &str| {
            let class = [('+', "added"), ('-', "removed"), ('@', "dim"), ('>', "changed")]
                .into_iter()
                .find(|(mark, _)| line.starts_with(*mark));
            format!("<span class=\"{}\">{}</span>", class.map_or("same", |(_, class)| class), escape_markup(line))
        };
        html += &match change_body(change).lines().map(line).collect::<String>() {
            lines if lines.is_empty() => format!("<p class=\"remark\">{heading}</p>\n"),
            lines => format!(
                "<details{}><summary>{heading}</summary><pre>{lines}</pre></details>\n",
                if count <= MAX_EXPANDED_CHANGES { " open" } else { "" }
            ),
        };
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
