//! The output of `runbook run`, in the form of Ansible's minimal callback.

use std::collections::HashSet;

use anstyle::AnsiColor;
use itertools::Itertools;
use parking_lot::Mutex;

use super::default_callback::CENSORED;
use super::secret_data::displayed_fields;
use super::{Console, diff};
use crate::contract::{Effect, ResultDisplay};
use crate::controller::{Config, config};
use crate::engine::{Event, Reporter, TaskResult, TaskStatus};
use crate::map;
use crate::value::{Map, Value, json};

pub(crate) struct MinimalReporter {
    console: Console,
    layout: MinimalLayout,
    diff_context: usize,
    /// The messages of the failures whose hints were already shown. Hosts that fail alike get the hints only once.
    explained_failures: Mutex<HashSet<String>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum MinimalLayout {
    Indented,
    OneLine,
}

impl Reporter for MinimalReporter {
    fn report(&self, event: Event) {
        if let Event::TaskDone(result) = event {
            let with_hints =
                result.outcome.failure.as_ref().filter(|failure| !failure.hints.is_empty() && !result.no_log);
            if let Some(failure) =
                with_hints.filter(|failure| self.explained_failures.lock().insert(failure.message.clone()))
            {
                self.console.error(&failure.clone().map_text(|text| result.hide(text)));
            }
            // Print with one call, so that the results of hosts that finish together are not interleaved.
            self.console.print_verbatim(&(self.render_diffs(&result) + &self.render_result(&result)));
        }
    }
}

impl MinimalReporter {
    pub(crate) fn new(console: Console, config: &Config, layout: MinimalLayout) -> Self {
        Self {
            console,
            layout,
            diff_context: config.number(config::DIFF_CONTEXT),
            explained_failures: Mutex::default(),
        }
    }

    fn render_diffs(&self, result: &TaskResult) -> String {
        let changes = result.outcome.changes.iter().filter(|_| result.show_diff && !result.no_log);
        let diffs = changes.filter_map(|change| match &change.effect {
            Effect::Known(diff) => {
                Some(diff::render(&self.console, &change.subject, diff, result.secrets.hidden(), self.diff_context))
            }
            _ => None,
        });
        diffs.collect()
    }

    fn render_result(&self, result: &TaskResult) -> String {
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
            _ if ran_command => self.console.sanitize(&self.render_command(&displayed_fields(result))),
            TaskStatus::Failed | TaskStatus::Unreachable => format!("! => {}", self.render_fields(result)),
            TaskStatus::Ok | TaskStatus::Changed => format!(" => {}", self.render_fields(result)),
        };
        self.console.paint(&format!("{} | {word}{details}", self.console.sanitize(result.host)), colour)
    }

    fn render_command(&self, result: &Map) -> String {
        let text =
            |name: &str| result.get(name).filter(|value| !value.is_null()).map(Value::to_string).unwrap_or_default();
        let [code, out, err, message] = ["rc", "stdout", "stderr", "msg"].map(text);
        if self.layout == MinimalLayout::Indented {
            return format!(
                " | rc={code} >>\n{}",
                [out, err, message].iter().filter(|part| !part.is_empty()).join("\n")
            );
        }
        let err = if err.is_empty() { err } else { format!(" (stderr) {err}") };
        // Secrets are matched line by line, so they must be masked before the lines are joined.
        self.console.sanitize(&format!(" | rc={code} | (stdout) {out}{err}")).replace('\n', "\\n")
    }

    fn render_fields(&self, result: &TaskResult) -> String {
        let all = &result.outcome.result;
        let dump = |fields: Map| {
            let indent = Some(if self.layout == MinimalLayout::Indented { 4 } else { 0 });
            let text =
                json::dump(&fields.into(), &json::JsonStyle { indent, sort_keys: true, ..json::JsonStyle::default() });
            if self.layout == MinimalLayout::Indented { text } else { text.replace('\n', "") }
        };
        match &result.outcome.display {
            _ if result.no_log => dump(map! { "censored" => CENSORED, "changed" => all.is_true("changed") }),
            ResultDisplay::Verbatim(fields) if result.status.is_success() => dump(fields.clone()),
            _ => {
                let fields = displayed_fields(result);
                let visible = fields.iter().filter(|(key, _)| !matches!(key.as_str(), Some("failed" | "skipped")));
                self.console.sanitize(&dump(visible.collect()))
            }
        }
    }
}
