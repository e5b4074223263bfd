//! Prints the diffs that follow a plan's table.

use super::{Detail, heading, indented, one_line, table};
use crate::report::{Console, diff};

/// How much of a folded diff stays in view: its `@@` line and five more, if they are short.
const PREVIEW: Limit = Limit { lines: 6, bytes: 600 };

#[derive(Clone, Copy)]
pub(super) struct Limit {
    pub lines: usize,
    pub bytes: usize,
}

pub(super) fn print(console: &Console, details: &[Detail], is_verbose: bool) {
    for of_task in details.chunk_by(|one, next| task(one) == task(next)) {
        let (kind, name) = task(&of_task[0]);
        console.print_banner(&format!("{kind} [{}]", one_line(console, name)));
        for detail in of_task {
            let diff = &detail.planned.change.diff;
            let shown = if detail.is_foldable() && !is_verbose {
                cut(diff, PREVIEW, ", which `-v` unfolds")
            } else {
                diff.clone()
            };
            console.print_verbatim(&render(console, detail, &shown));
        }
    }
}

fn task<'a>(detail: &Detail<'a>) -> (&'static str, &'a str) {
    (if detail.planned.is_handler { "HANDLER" } else { "TASK" }, &detail.planned.task)
}

/// The change's heading, `diff` in place of its own diff, and its commands.
pub(super) fn render(console: &Console, detail: &Detail, diff: &str) -> String {
    let targets = one_line(console, &detail.targets);
    let words = heading(detail.mark, &detail.planned.change, true);
    let heading = format!("[{targets}] {words}: {}", indented(console, &detail.subject()));
    let body = diff::paint(console, diff) + &diff::render_commands(console, &targets, detail.commands());
    format!("{}\n{body}", console.paint(&heading, table::colour(detail.mark))).trim_end_matches('\n').into()
}

/// The first whole lines of `text`, and then a line that counts the others and ends with `hint`.
pub(super) fn cut(text: &str, limit: Limit, hint: &str) -> String {
    let ends = text.split_inclusive('\n').scan(0, |end, line| {
        *end += line.len();
        Some(*end)
    });
    let (kept, rest) = text.split_at(ends.take(limit.lines).take_while(|end| *end <= limit.bytes).last().unwrap_or(0));
    match rest.lines().count() {
        0 => kept.into(),
        1 => format!("{kept}… 1 more line{hint}\n"),
        count => format!("{kept}… {count} more lines{hint}\n"),
    }
}
