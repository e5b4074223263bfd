//! The `minimal` and `oneline` callbacks, which are also the output of `runbook run`.

use std::collections::HashSet;

use anstyle::AnsiColor;
use itertools::Itertools;
use parking_lot::Mutex;

use super::default_callback::CENSORED;
use super::result_format::ResultFormat;
use super::secret_data::{debug_fields, displayed_fields};
use super::{Console, diff};
use crate::contract::{Effect, ResultDisplay};
use crate::controller::{Config, config};
use crate::engine::{Event, Reporter, TaskDescription, TaskResult, TaskStatus};
use crate::map;
use crate::value::{Map, Value};

pub(crate) struct MinimalReporter {
    console: Console,
    layout: MinimalLayout,
    format: ResultFormat,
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
        if let Event::TaskDone(result) | Event::IncludeDone(result @ TaskResult { item_label: None, .. }) = event {
            let with_hints =
                result.outcome.failure.as_ref().filter(|failure| !failure.hints.is_empty() && !result.no_log);
            if let Some(failure) =
                with_hints.filter(|failure| self.explained_failures.lock().insert(failure.message.clone()))
            {
                self.console.error(&failure.clone().map_text(|text| result.hide(text)));
            }
            // Print with one call, so that the results of hosts that finish together are not interleaved.
            let text = |reveals_debug| self.render_diffs(&result) + &self.render_result(&result, reveals_debug);
            let logged = if self.console.has_log() { text(false) } else { String::new() };
            let is_failure = result.status.is_failure();
            self.console.print_and_log(&text(true), if is_failure { "ERROR" } else { "INFO" }, &logged);
        } else if let Event::ItemDone(result) = event {
            let diffs = self.render_diffs(&result);
            if !diffs.is_empty() {
                self.console.print_verbatim(&diffs);
            }
        }
    }

    fn wants_descriptions(&self) -> bool {
        true
    }
}

impl MinimalReporter {
    pub(crate) fn new(console: Console, config: &Config, layout: MinimalLayout) -> Self {
        Self {
            console,
            layout,
            format: ResultFormat::of(config),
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

    fn render_result(&self, result: &TaskResult, reveals_debug: bool) -> String {
        let (word, colour) = match result.status {
            TaskStatus::Ok => ("SUCCESS", AnsiColor::Green),
            TaskStatus::Changed => ("CHANGED", AnsiColor::Yellow),
            TaskStatus::Skipped => ("SKIPPED", AnsiColor::Cyan),
            TaskStatus::Failed => ("FAILED", AnsiColor::Red),
            TaskStatus::Unreachable => ("UNREACHABLE", AnsiColor::BrightRed),
        };
        let module = result.task_info.description.as_deref().map(TaskDescription::module);
        let ran_command = matches!(module, Some("command" | "shell" | "raw"))
            && result.outcome.result.contains_key("rc")
            && !result.no_log;
        let details = match result.status {
            TaskStatus::Skipped => String::new(),
            _ if ran_command => self.console.sanitize(&self.render_command(&displayed_fields(result))),
            TaskStatus::Unreachable if self.layout == MinimalLayout::OneLine && !result.no_log => {
                format!("!: {}", self.console.sanitize(&result.failure_text()).replace('\n', "\\n"))
            }
            TaskStatus::Failed | TaskStatus::Unreachable => {
                format!("! => {}", self.render_fields(result, reveals_debug))
            }
            TaskStatus::Ok | TaskStatus::Changed => format!(" => {}", self.render_fields(result, reveals_debug)),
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

    fn render_fields(&self, result: &TaskResult, reveals_debug: bool) -> String {
        let all = &result.outcome.result;
        let dump = |fields: Map| match self.layout {
            MinimalLayout::Indented => self.format.dump(fields, Some(4)),
            MinimalLayout::OneLine => ResultFormat::Json { is_pretty: None }.dump(fields, Some(0)).replace('\n', ""),
        };
        match &result.outcome.display {
            _ if result.no_log => dump(map! { "censored" => CENSORED, "changed" => all.is_true("changed") }),
            ResultDisplay::Verbatim(fields) if result.status.is_success() => {
                dump(debug_fields(result, fields, reveals_debug))
            }
            _ => {
                let fields = displayed_fields(result);
                let visible = fields.iter().filter(|(key, _)| !matches!(key.as_str(), Some("failed" | "skipped")));
                self.console.sanitize(&dump(visible.collect()))
            }
        }
    }
}
