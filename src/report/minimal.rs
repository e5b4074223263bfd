//! The report of a single task, in the form of Ansible's minimal callback.

use std::collections::HashSet;

use anstyle::AnsiColor;
use itertools::Itertools;
use parking_lot::Mutex;

use super::plain::CENSORED;
use super::{Console, diff};
use crate::contract::{Effect, ResultDisplay};
use crate::controller::{Config, config};
use crate::engine::{Event, Reporter, TaskResult, TaskStatus};
use crate::map;
use crate::value::{Map, Value, json};

pub struct Minimal {
    console: Console,
    layout: Layout,
    diff_context: usize,
    /// The failures whose hints were shown. Hosts that fail alike share them.
    explained: Mutex<HashSet<String>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Indented,
    OneLine,
}

impl Reporter for Minimal {
    fn report(&self, event: Event) {
        if let Event::TaskDone(result) = event {
            let with_hints = result.outcome.failure.as_ref().filter(|it| !it.hints.is_empty() && !result.no_log);
            if let Some(failure) = with_hints.filter(|it| self.explained.lock().insert(it.message.clone())) {
                self.console.error(failure);
            }
            // In one piece, so that the results of hosts that end together do not mix.
            self.console.print_verbatim(&(self.diffs(&result) + &self.result(&result)));
        }
    }
}

impl Minimal {
    pub fn new(console: Console, config: &Config, layout: Layout) -> Self {
        Self { console, layout, diff_context: config.number(config::DIFF_CONTEXT), explained: Mutex::default() }
    }

    fn diffs(&self, result: &TaskResult) -> String {
        let changes = result.outcome.changes.iter().filter(|_| result.show_diff && !result.no_log);
        let diffs = changes.filter_map(|(subject, effect)| match effect {
            Effect::Known(change) => Some(diff::render(&self.console, subject, change, self.diff_context)),
            _ => None,
        });
        diffs.collect()
    }

    fn result(&self, result: &TaskResult) -> String {
        let (word, colour) = match result.status {
            TaskStatus::Ok => ("SUCCESS", AnsiColor::Green),
            TaskStatus::Changed => ("CHANGED", AnsiColor::Yellow),
            TaskStatus::Skipped => ("SKIPPED", AnsiColor::Cyan),
            TaskStatus::Failed => ("FAILED", AnsiColor::Red),
            TaskStatus::Unreachable => ("UNREACHABLE", AnsiColor::BrightRed),
        };
        let ran_command = matches!(result.task_info.name.rsplit('.').next(), Some("command" | "shell" | "raw"))
            && result.outcome.result.contains_key("rc")
            && !result.no_log;
        let details = match result.status {
            TaskStatus::Skipped => String::new(),
            _ if ran_command => self.console.hide(&self.command(&result.outcome.result)),
            TaskStatus::Failed | TaskStatus::Unreachable => format!("! => {}", self.fields(result)),
            TaskStatus::Ok | TaskStatus::Changed => format!(" => {}", self.fields(result)),
        };
        self.console.paint(&format!("{} | {word}{details}", self.console.hide(result.host)), colour)
    }

    fn command(&self, result: &Map) -> String {
        let text = |name: &str| result.get(name).filter(|it| !it.is_null()).map(Value::to_string).unwrap_or_default();
        let [code, out, err, message] = ["rc", "stdout", "stderr", "msg"].map(text);
        if self.layout == Layout::Indented {
            return format!(" | rc={code} >>\n{}", [out, err, message].iter().filter(|it| !it.is_empty()).join("\n"));
        }
        let err = if err.is_empty() { err } else { format!(" (stderr) {err}") };
        // Secrets are found line by line, so they go before the lines are joined.
        self.console.hide(&format!(" | rc={code} | (stdout) {out}{err}")).replace('\n', "\\n")
    }

    fn fields(&self, result: &TaskResult) -> String {
        let all = &result.outcome.result;
        let dump = |fields: Map| {
            let indent = Some(if self.layout == Layout::Indented { 4 } else { 0 });
            let text =
                json::dump(&fields.into(), &json::JsonStyle { indent, sort_keys: true, ..json::JsonStyle::default() });
            if self.layout == Layout::Indented { text } else { text.replace('\n', "") }
        };
        match &result.outcome.display {
            _ if result.no_log => dump(map! { "censored" => CENSORED, "changed" => all.is_true("changed") }),
            ResultDisplay::Verbatim(fields) if result.status.is_success() => dump(fields.clone()),
            _ => {
                let shown = all.iter().filter(|(key, _)| !matches!(key.as_str(), Some("failed" | "skipped")));
                self.console.hide(&dump(shown.collect()))
            }
        }
    }
}
