//! The output of a playbook run, in the form of Ansible's default callback, because pipelines parse that form.

use std::collections::{BTreeMap, HashSet};

use anstyle::AnsiColor;
use itertools::Itertools;
use parking_lot::Mutex;

use super::console::escape_control_characters;
use super::result_format::ResultFormat;
use super::secret_data::{debug_fields, displayed_fields, without_secret_data};
use super::{Console, diff};
use crate::contract::{ChangeSummary, Effect, ResultDisplay};
use crate::controller::{Config, config};
use crate::engine::{Event, HostStats, Reporter, TaskInfo, TaskResult, TaskStatus};
use crate::map;
use crate::value::{Error, Map, Text, Value};

pub(super) const CENSORED: &str =
    "the output has been hidden due to the fact that 'no_log: true' was specified for this result";

/// Which results are printed. Only `All` also prints the play banners and the recap.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ResultFilter {
    All,
    Changes,
    Failures,
}

pub(crate) struct DefaultReporter {
    console: Console,
    /// Where failures are printed.
    failure_console: Console,
    filter: ResultFilter,
    format: ResultFormat,
    verbosity: usize,
    diff_context: usize,
    shows_skipped: bool,
    shows_ok: bool,
    shows_custom_stats: bool,
    shows_arguments: bool,
    shows_host_starts: bool,
    shows_failure_paths: bool,
    marks_check_mode: bool,
    /// Whether the run as a whole is a check, and is marked as one.
    is_dry_run: bool,
    banner_state: Mutex<BannerState>,
}

/// What has been printed under the current task banner.
#[derive(Default)]
struct BannerState {
    /// The id of the task whose banner was printed last.
    task_id: Option<usize>,
    /// The messages of the failures that were already explained. Hosts that fail alike share one explanation.
    explained_failures: HashSet<String>,
}

impl Reporter for DefaultReporter {
    fn report(&self, event: Event) {
        let banner_state = &mut *self.banner_state.lock();
        match event {
            Event::ItemDone(result) | Event::TaskDone(result) if !self.passes_filter(&result) => {}
            Event::PlayStarted { .. }
            | Event::NoHostsMatched
            | Event::PlaybookStarted(_)
            | Event::TaskStarted(_)
            | Event::HostStarted { .. }
            | Event::Retrying { .. }
            | Event::Included { .. }
            | Event::Recap { .. }
                if self.filter != ResultFilter::All => {}
            Event::PlaybookStarted(_) => self.mark_dry_run(),
            Event::HostStarted { task_info, host } if self.shows_host_starts => {
                self.print_task_banner(task_info, banner_state);
                let kind = if task_info.is_handler { "HANDLER" } else { "TASK" };
                self.console
                    .print_coloured(&format!(" [started {kind}: {} on {host}]", task_info.name), AnsiColor::Green);
            }
            Event::HostStarted { .. }
            | Event::Prompting(_)
            | Event::MetaRepeated(_)
            | Event::IncludeDone(_)
            | Event::Notified { .. } => {}
            Event::PlayStarted { name, description } => {
                let marker = self.check_marker(description.is_some_and(|play| play.is_check));
                self.console.print_banner(&format!("PLAY [{}]{marker}", name.trim()));
            }
            Event::NoHostsMatched => self.console.print_coloured("skipping: no hosts matched", AnsiColor::Cyan),
            Event::TaskStarted(task_info) if self.shows_skipped && self.shows_ok => {
                self.print_task_banner(task_info, banner_state);
            }
            Event::TaskStarted(_) => {}
            Event::ItemDone(result) => self.print_result(&result, banner_state),
            Event::TaskDone(result) => {
                if !result.is_loop_summary || result.status == TaskStatus::Skipped {
                    self.print_result(&result, banner_state);
                } else if result.outcome.failure.is_some() || result.status == TaskStatus::Unreachable {
                    let summary =
                        Map::from_iter(result.outcome.result.iter().filter(|(key, _)| key.as_str() != Some("results")));
                    self.print_result(
                        &TaskResult {
                            outcome: &crate::contract::Outcome { result: summary, ..result.outcome.clone() },
                            ..result
                        },
                        banner_state,
                    );
                }
                if result.is_ignored {
                    self.console.print_coloured("...ignoring", AnsiColor::Cyan);
                }
            }
            Event::Retrying { task_info: title, host, retries_left, .. } => {
                self.print_task_banner(title, banner_state);
                let text = format!("FAILED - RETRYING: [{host}]: {} ({retries_left} retries left).", title.name);
                self.console.print_coloured(&text, AnsiColor::BrightBlack);
            }
            Event::Included { task_info: title, name, hosts, item } => {
                self.print_task_banner(title, banner_state);
                let item = item.map(|item| format!(" => (item={item})")).unwrap_or_default();
                self.console.print_coloured(
                    &format!("included: {name} for {}{item}", hosts.iter().join(", ")),
                    AnsiColor::Cyan,
                );
            }
            Event::NoHostsLeft => self.console.print_banner("NO MORE HOSTS LEFT"),
            Event::Recap { hosts, custom, .. } => {
                self.print_recap(hosts, custom);
                self.mark_dry_run();
            }
        }
    }

    fn wants_descriptions(&self) -> bool {
        self.shows_arguments || self.marks_check_mode
    }
}

impl DefaultReporter {
    pub(crate) fn new(console: Console, config: &Config, filter: ResultFilter) -> Self {
        Self {
            failure_console: if config.flag(config::DISPLAY_FAILED_STDERR) {
                console.for_stderr()
            } else {
                console.clone()
            },
            console,
            filter,
            format: ResultFormat::of(config),
            verbosity: config.number(config::DEFAULT_VERBOSITY),
            diff_context: config.number(config::DIFF_CONTEXT),
            shows_skipped: config.flag(config::DISPLAY_SKIPPED_HOSTS),
            shows_ok: config.flag(config::DISPLAY_OK_HOSTS),
            shows_custom_stats: config.flag(config::SHOW_CUSTOM_STATS),
            shows_arguments: config.flag(config::DISPLAY_ARGS_TO_STDOUT),
            shows_host_starts: config.flag(config::SHOW_PER_HOST_START),
            shows_failure_paths: config.flag(config::SHOW_TASK_PATH_ON_FAILURE),
            marks_check_mode: config.flag(config::CHECK_MODE_MARKERS),
            is_dry_run: false,
            banner_state: Mutex::default(),
        }
    }

    pub(super) fn with_format(self, format: ResultFormat) -> Self {
        Self { format, ..self }
    }

    pub(super) fn in_check_mode(self, is_check: bool) -> Self {
        Self { is_dry_run: is_check && self.marks_check_mode, ..self }
    }

    fn mark_dry_run(&self) {
        if self.is_dry_run {
            self.console.print_banner("DRY RUN");
        }
    }

    fn check_marker(&self, is_check: bool) -> &'static str {
        if is_check && self.marks_check_mode { " [CHECK MODE]" } else { "" }
    }

    fn passes_filter(&self, result: &TaskResult) -> bool {
        match (self.filter, result.status) {
            (ResultFilter::All, _) | (ResultFilter::Changes, TaskStatus::Changed) => true,
            (_, status) => status.is_failure() && !result.is_ignored,
        }
    }

    fn print_task_banner(&self, task_info: &TaskInfo, banner_state: &mut BannerState) {
        if banner_state.task_id.replace(task_info.id) == Some(task_info.id) {
            return;
        }
        banner_state.explained_failures.clear();
        let now = || jiff::Timestamp::now().strftime("%FT%TZ ").to_string();
        let time = if self.filter == ResultFilter::Changes { now() } else { String::new() };
        let task = task_info.description.as_deref();
        let arguments =
            task.filter(|task| self.shows_arguments && !task.no_log).map(|task| format!(" {}", task.arguments_text()));
        self.console.print_banner(&format!(
            "{time}{} [{}{}]{}",
            if task_info.is_handler { "RUNNING HANDLER" } else { "TASK" },
            task_info.name.trim(),
            arguments.unwrap_or_default(),
            self.check_marker(task.is_some_and(|task| task.is_check)),
        ));
        if self.verbosity >= 2 {
            self.print_task_path(task_info);
        }
    }

    fn print_task_path(&self, task_info: &TaskInfo) {
        if let Some(location) = task_info.location.as_ref() {
            self.console.print_coloured(
                &format!("task path: {}:{}", location.path().display(), location.line),
                AnsiColor::BrightBlack,
            );
        }
    }

    fn print_result(&self, result: &TaskResult, banner_state: &mut BannerState) {
        let (word, colour) = match result.status {
            TaskStatus::Ok if !self.shows_ok => return,
            TaskStatus::Skipped if !self.shows_skipped => return,
            TaskStatus::Ok => ("ok", AnsiColor::Green),
            TaskStatus::Changed => ("changed", AnsiColor::Yellow),
            TaskStatus::Skipped => ("skipping", AnsiColor::Cyan),
            TaskStatus::Failed | TaskStatus::Unreachable if result.item_label.is_some() => ("failed", AnsiColor::Red),
            TaskStatus::Failed => ("fatal", AnsiColor::Red),
            TaskStatus::Unreachable => ("fatal", AnsiColor::BrightRed),
        };
        self.print_task_banner(result.task_info, banner_state);
        self.print_diffs(result);
        self.print_failure(result, banner_state);
        let is_failure = result.status.is_failure();
        if result.status == TaskStatus::Failed && self.shows_failure_paths && self.verbosity < 2 {
            self.print_task_path(result.task_info);
        }
        let host = match result.delegate.filter(|delegate| *delegate != result.host) {
            Some(delegate) => format!("{} -> {delegate}", result.host),
            None => result.host.to_owned(),
        };
        let label = result.item_label.map(|item| {
            if result.no_log { "(censored due to no_log)".into() } else { without_secret_data(item).to_string() }
        });
        let after_host = match (result.status, label) {
            (TaskStatus::Failed | TaskStatus::Unreachable, Some(label)) => format!(" (item={label})"),
            (TaskStatus::Failed, None) => ": FAILED!".into(),
            (TaskStatus::Unreachable, None) => ": UNREACHABLE!".into(),
            (_, Some(label)) => format!(" => (item={label})"),
            (_, None) => String::new(),
        };
        let start = self.console.sanitize(&format!("{word}: [{host}]{after_host}"));
        let line = |reveals_debug| {
            // In a plan, the explanation of a failure may leave no field to print.
            let is_shown = |details: &String| self.filter != ResultFilter::Failures || !matches!(&**details, "{}" | "");
            let details = self.render_details(result, reveals_debug).filter(is_shown);
            details.map_or_else(|| start.clone(), |details| format!("{start} => {details}"))
        };
        let console = if is_failure { &self.failure_console } else { &self.console };
        let logged = if console.has_log() { line(false) } else { String::new() };
        console.print_and_log(&console.paint(&line(true), colour), if is_failure { "ERROR" } else { "INFO" }, &logged);
    }

    fn print_diffs(&self, result: &TaskResult) {
        for ChangeSummary { subject, effect, .. } in
            result.outcome.changes.iter().filter(|_| result.show_diff && !result.no_log)
        {
            if let Effect::Known(change) = effect {
                self.console.print_verbatim(&diff::render(
                    &self.console,
                    subject,
                    change,
                    result.secrets.hidden(),
                    self.diff_context,
                ));
            }
        }
    }

    fn print_failure(&self, result: &TaskResult, banner_state: &mut BannerState) {
        let Some(failure) = &result.outcome.failure else { return };
        let error = if result.no_log {
            // The line of a task with `no_log` may hold the very thing that is to stay hidden.
            let location = failure
                .location
                .as_ref()
                .or(result.task_info.location.as_ref())
                .map(|location| format!(" at {location}"));
            Error::new(format!("the task{} failed, and `no_log` hides why", location.unwrap_or_default()))
        } else {
            failure.clone().map_text(|text| result.hide(text)).at(result.task_info.location.as_ref())
        };
        if banner_state.explained_failures.insert(error.message.clone()) {
            self.failure_console.print_task_error(&error);
            if !result.is_ignored {
                self.console.annotate_for_github(&error);
            }
        }
    }

    /// The result as text, or `None` if the result's fields are not to be printed.
    fn render_details(&self, result: &TaskResult, reveals_debug: bool) -> Option<String> {
        let is_failure = result.status.is_failure();
        let printed = if result.no_log { &ResultDisplay::OnRequest } else { &result.outcome.display };
        let is_asked_for = !matches!(printed, ResultDisplay::OnRequest);
        let indent = (is_asked_for || self.verbosity > 2).then_some(4);
        let dump = |fields: Map| self.format.dump(fields, indent);
        let all = &result.outcome.result;
        match printed {
            ResultDisplay::Verbatim(fields) if !is_failure => Some(dump(debug_fields(result, fields, reveals_debug))),
            _ if !is_asked_for && !is_failure && self.verbosity == 0 => None,
            _ if result.no_log => Some(dump(map! { "censored" => CENSORED, "changed" => all.is_true("changed") })),
            _ => {
                let is_shown = |(key, _): &(&Value, &Value)| !matches!(key.as_str(), Some("failed" | "skipped"));
                Some(self.console.sanitize(&dump(displayed_fields(result).iter().filter(is_shown).collect())))
            }
        }
    }

    fn print_recap(&self, hosts: &BTreeMap<Text, HostStats>, custom: &Map) {
        self.console.print_banner("PLAY RECAP");
        let mut text = String::new();
        for (host, stats) in hosts {
            let counts = [
                ("ok", stats.ok, AnsiColor::Green),
                ("changed", stats.changed, AnsiColor::Yellow),
                ("unreachable", stats.unreachable, AnsiColor::BrightRed),
                ("failed", stats.failed, AnsiColor::Red),
                ("skipped", stats.skipped, AnsiColor::Cyan),
                ("rescued", stats.rescued, AnsiColor::Green),
                ("ignored", stats.ignored, AnsiColor::BrightMagenta),
            ];
            let worst =
                counts[..4].iter().rfind(|(_, count, _)| *count > 0).map_or(AnsiColor::Green, |(.., colour)| *colour);
            let format_count = |(name, count, colour): (&str, usize, AnsiColor)| {
                let padded = format!("{name}={count:<4}");
                if count == 0 { padded } else { self.console.paint(&padded, colour) }
            };
            let name = self.console.paint(&format!("{:26}", escape_control_characters(host)), worst);
            text += &format!("{name} : {}\n", counts.map(format_count).join(" "));
        }
        self.console.print_verbatim(&text);
        if self.shows_custom_stats && !custom.is_empty() {
            self.console.print_banner("CUSTOM STATS:");
            for (owner, stats) in
                custom.iter().sorted_by_key(|(owner, _)| (owner.as_str() == Some("_run"), owner.to_string()))
            {
                let owner = if owner.as_str() == Some("_run") { "RUN".into() } else { owner.to_string() };
                let dumped = self.format.dump(stats.as_map().cloned().unwrap_or_default(), Some(1));
                self.console.print(&format!("\t{owner}: {}", dumped.replace('\n', "")));
            }
        }
    }
}
