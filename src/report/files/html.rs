//! One self-contained page with no script: the summary, a timeline, and each change's diff in a fold.

use super::{body, escaped, has_failed, title, verb};
use crate::engine::TaskStatus;
use crate::journal::run_report::{ReportedTask, RunReport};
use crate::report::plan::{in_words, summary};

/// With no more changes than this, their folds start open.
const FEW: usize = 12;

pub fn render(transcript: &RunReport) -> String {
    let run = transcript.run.as_ref().map(|run| format!(" · run {run}")).unwrap_or_default();
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <title>{title}</title>\n<style>\n{style}</style>\n<h1>{title}</h1>\n\
         <p class=\"dim\">{started} · {seconds:.1} s · exit code {code}{run}</p>\n{failures}{tables}{changes}\
         <h2>Timeline</h2>\n<table class=\"timeline\">\n{timeline}</table>\n</html>\n",
        title = title(transcript),
        style = include_str!("page.css"),
        started = transcript.started,
        seconds = transcript.seconds,
        code = transcript.exit_code,
        failures = failures(transcript),
        tables = tables(transcript),
        changes = changes(transcript),
        timeline = timeline(transcript),
    )
}

fn failures(transcript: &RunReport) -> String {
    let note = |heading: String, text: &str| {
        format!("<div class=\"failure\"><b>{}</b><pre>{}</pre></div>\n", escaped(&heading), escaped(text))
    };
    let of_task = |task: &ReportedTask| -> String {
        let failed = task.hosts.iter().filter(|result| has_failed(result));
        failed
            .map(|it| note(format!("{} failed on {}", task.name, it.host), it.message.as_deref().unwrap_or_default()))
            .collect()
    };
    transcript
        .errors
        .iter()
        .map(|error| note("Error".into(), error))
        .chain(transcript.tasks.iter().map(of_task))
        .collect()
}

fn tables(transcript: &RunReport) -> String {
    let mut html = "<h2>Summary</h2>\n<table class=\"figures\">\n<tr><th>Host<th>ok<th>changed<th>failed<th>unreachable<th>skipped\n".to_owned();
    for (host, stats) in &transcript.recap {
        let figures = [
            ("ok", stats.ok),
            ("changed", stats.changed),
            ("failed", stats.failed),
            ("failed", stats.unreachable),
            ("dim", stats.skipped),
        ];
        let cell = |(class, count)| format!("<td class=\"{}\">{count}", if count == 0 { "dim" } else { class });
        html += &format!("<tr><td>{}{}\n", escaped(host), figures.map(cell).concat());
    }
    html += "</table>\n<table>\n";
    html.extend(transcript.changes().next().map(|_| "<tr><th>Target<th>What\n"));
    html.extend(
        summary(transcript)
            .iter()
            .map(|(target, kinds)| format!("<tr><td>{}<td>{}\n", escaped(target), in_words(kinds))),
    );
    html + "</table>\n"
}

fn changes(transcript: &RunReport) -> String {
    let count = transcript.changes().count();
    let mut html = if count == 0 { String::new() } else { "<h2>Changes</h2>\n".into() };
    for (task, _, change) in transcript.changes() {
        let [target, subject, name] = [&change.target, &change.subject, &task.name].map(|text| escaped(text));
        let heading = format!(
            "{}: <code>{subject}</code> <span class=\"dim\">on {target} · {name}</span>",
            verb(transcript, change)
        );
        let line = |line: &str| {
            let class = [('+', "added"), ('-', "removed"), ('@', "dim"), ('>', "changed")]
                .into_iter()
                .find(|(mark, _)| line.starts_with(*mark));
            format!("<span class=\"{}\">{}</span>", class.map_or("same", |(_, class)| class), escaped(line))
        };
        html += &match body(change).lines().map(line).collect::<String>() {
            lines if lines.is_empty() => format!("<p class=\"remark\">{heading}</p>\n"),
            lines => format!(
                "<details{}><summary>{heading}</summary><pre>{lines}</pre></details>\n",
                if count <= FEW { " open" } else { "" }
            ),
        };
    }
    html
}

/// A row for each task, from its first host's start to its last one's end.
fn timeline(transcript: &RunReport) -> String {
    let share = |seconds: f64| 100.0 * seconds / transcript.seconds.max(0.001);
    let mut html = String::new();
    for tasks in transcript.tasks.chunk_by(|one, next| one.play == next.play) {
        html += &format!("<tr><th colspan=\"3\">{}\n", escaped(&tasks[0].play));
        for task in tasks {
            let start = task.hosts.iter().map(|it| it.start).fold(f64::MAX, f64::min);
            let length = task.hosts.iter().map(|it| it.start + it.seconds - start).fold(0.0, f64::max);
            let has = |status| task.hosts.iter().any(|result| result.status == status);
            let words = [
                (task.hosts.iter().any(has_failed), "failed"),
                (has(TaskStatus::Changed), "changed"),
                (has(TaskStatus::Ok), "ok"),
            ];
            let word = words.into_iter().find(|(holds, _)| *holds).map_or("skipped", |(_, word)| word);
            let bar = format!(
                "<div class=\"bar {word}\" style=\"margin-left:{:.1}%;width:{:.1}%\"></div>",
                share(start),
                share(length)
            );
            html += &format!(
                "<tr><td>{}<td><span class=\"{word}\">{word}</span> <span class=\"dim\">{length:.2} s</span><td>{bar}\n",
                escaped(&task.name)
            );
        }
    }
    html
}
