//! The report in the form of Ansible's default callback, which pipelines read.

use std::collections::{BTreeMap, HashSet};

use anstyle::AnsiColor;
use itertools::Itertools;
use parking_lot::Mutex;

use super::secret_data::without_secret_data;
use super::{Console, diff};
use crate::contract::{Effect, ResultDisplay};
use crate::controller::{Config, config};
use crate::engine::{Event, HostStats, Reporter, TaskInfo, TaskResult, TaskStatus};
use crate::map;
use crate::value::{Error, Map, Text, Value, json};

pub(super) const CENSORED: &str =
    "the output has been hidden due to the fact that 'no_log: true' was specified for this result";

/// Which results are shown. Only `All` has the banners of plays and the recap.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    All,
    Changes,
    Failures,
}

pub struct Plain {
    console: Console,
    detail: Detail,
    verbosity: usize,
    diff_context: usize,
    shows_skipped: bool,
    shows_ok: bool,
    shows_custom_stats: bool,
    printed: Mutex<SoFar>,
}

#[derive(Default)]
struct SoFar {
    /// The task whose banner came last.
    banner: Option<usize>,
    /// The failures explained under that banner. Hosts that fail alike share one explanation.
    explained: HashSet<String>,
}

impl Reporter for Plain {
    fn report(&self, event: Event) {
        let so_far = &mut *self.printed.lock();
        match event {
            Event::ItemDone(result) | Event::TaskDone(result) if !self.is_of_interest(&result) => {}
            Event::PlayStarted { .. }
            | Event::NoHostsMatched
            | Event::TaskStarted(_)
            | Event::Retrying { .. }
            | Event::Included { .. }
            | Event::Recap { .. }
                if self.detail != Detail::All => {}
            Event::HostStarted { .. } => {}
            Event::PlayStarted { name } => self.console.banner(&format!("PLAY [{}]", name.trim())),
            Event::NoHostsMatched => self.console.line("skipping: no hosts matched", AnsiColor::Cyan),
            Event::TaskStarted(task_info) if self.shows_skipped && self.shows_ok => self.task_banner(task_info, so_far),
            Event::TaskStarted(_) => {}
            Event::ItemDone(result) => self.result(&result, so_far),
            Event::TaskDone(result) => {
                if !result.is_loop_summary || result.status == TaskStatus::Skipped {
                    self.result(&result, so_far);
                } else if result.outcome.failure.is_some() || result.status == TaskStatus::Unreachable {
                    let summary =
                        Map::from_iter(result.outcome.result.iter().filter(|(key, _)| key.as_str() != Some("results")));
                    self.result(
                        &TaskResult {
                            outcome: &crate::contract::Outcome { result: summary, ..result.outcome.clone() },
                            ..result
                        },
                        so_far,
                    );
                }
                if result.is_ignored {
                    self.console.line("...ignoring", AnsiColor::Cyan);
                }
            }
            Event::Retrying { task_info, host, retries_left } => {
                self.task_banner(task_info, so_far);
                let text = format!("FAILED - RETRYING: [{host}]: {} ({retries_left} retries left).", task_info.name);
                self.console.line(&text, AnsiColor::BrightBlack);
            }
            Event::Included { task_info, name, hosts, item } => {
                self.task_banner(task_info, so_far);
                let item = item.map(|item| format!(" => (item={item})")).unwrap_or_default();
                self.console.line(&format!("included: {name} for {}{item}", hosts.iter().join(", ")), AnsiColor::Cyan);
            }
            Event::NoHostsLeft => self.console.banner("NO MORE HOSTS LEFT"),
            Event::Recap { hosts, custom } => self.recap(hosts, custom),
        }
    }
}

impl Plain {
    pub fn new(console: Console, config: &Config, detail: Detail) -> Self {
        Self {
            console,
            detail,
            verbosity: config.number(config::DEFAULT_VERBOSITY),
            diff_context: config.number(config::DIFF_CONTEXT),
            shows_skipped: config.flag(config::DISPLAY_SKIPPED_HOSTS),
            shows_ok: config.flag(config::DISPLAY_OK_HOSTS),
            shows_custom_stats: config.flag(config::SHOW_CUSTOM_STATS),
            printed: Mutex::default(),
        }
    }

    fn is_of_interest(&self, result: &TaskResult) -> bool {
        match (self.detail, result.status) {
            (Detail::All, _) | (Detail::Changes, TaskStatus::Changed) => true,
            (_, status) => matches!(status, TaskStatus::Failed | TaskStatus::Unreachable) && !result.is_ignored,
        }
    }

    fn task_banner(&self, title: &TaskInfo, so_far: &mut SoFar) {
        if so_far.banner.replace(title.id) == Some(title.id) {
            return;
        }
        so_far.explained.clear();
        let now = || jiff::Timestamp::now().strftime("%FT%TZ ").to_string();
        let time = if self.detail == Detail::Changes { now() } else { String::new() };
        self.console.banner(&format!(
            "{time}{} [{}]",
            if title.is_handler { "RUNNING HANDLER" } else { "TASK" },
            title.name.trim()
        ));
        if let Some(place) = title.location.as_ref().filter(|_| self.verbosity >= 2) {
            self.console.line(&format!("task path: {}:{}", place.path().display(), place.line), AnsiColor::BrightBlack);
        }
    }

    fn result(&self, result: &TaskResult, so_far: &mut SoFar) {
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
        self.task_banner(result.task_info, so_far);
        self.diffs(result);
        self.explain(result, so_far);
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
        let details = self.details(result).map(|details| format!(" => {details}")).unwrap_or_default();
        let text = self.console.hide(&format!("{word}: [{host}]{after_host}")) + &details;
        self.console.print_verbatim(&self.console.paint(&text, colour));
    }

    fn diffs(&self, result: &TaskResult) {
        for (subject, effect) in result.outcome.changes.iter().filter(|_| result.show_diff && !result.no_log) {
            if let Effect::Known(change) = effect {
                self.console.print_verbatim(&diff::render(&self.console, subject, change, self.diff_context));
            }
        }
    }

    fn explain(&self, result: &TaskResult, so_far: &mut SoFar) {
        let Some(failure) = &result.outcome.failure else { return };
        let error = if result.no_log {
            // The line of a task with `no_log` may hold the very thing that is to stay hidden.
            let place =
                failure.location.as_ref().or(result.task_info.location.as_ref()).map(|place| format!(" at {place}"));
            Error::new(format!("the task{} failed, and `no_log` hides why", place.unwrap_or_default()))
        } else {
            failure.clone().at(result.task_info.location.as_ref())
        };
        if so_far.explained.insert(error.message.clone()) {
            self.console.print_verbatim(&self.console.explain(&error));
            if !result.is_ignored {
                self.console.annotate(&error);
            }
        }
    }

    /// The result as JSON, if it is to be printed.
    fn details(&self, result: &TaskResult) -> Option<String> {
        let is_failure = matches!(result.status, TaskStatus::Failed | TaskStatus::Unreachable);
        let printed = if result.no_log { &ResultDisplay::OnRequest } else { &result.outcome.display };
        let is_asked_for = !matches!(printed, ResultDisplay::OnRequest);
        let indent = (is_asked_for || self.verbosity > 2).then_some(4);
        let dump = |fields: Map| {
            json::dump(&fields.into(), &json::JsonStyle { indent, sort_keys: true, ..json::JsonStyle::default() })
        };
        let all = &result.outcome.result;
        match printed {
            ResultDisplay::Verbatim(fields) if !is_failure => Some(dump(fields.clone())),
            _ if !is_asked_for && !is_failure && self.verbosity == 0 => None,
            _ if result.no_log => Some(dump(map! { "censored" => CENSORED, "changed" => all.is_true("changed") })),
            _ => {
                let is_shown = |(key, _): &(&Value, &Value)| !matches!(key.as_str(), Some("failed" | "skipped"));
                Some(
                    self.console.hide(&dump(
                        all.iter().filter(is_shown).map(|(key, it)| (key, without_secret_data(it))).collect(),
                    )),
                )
            }
        }
    }

    fn recap(&self, hosts: &BTreeMap<Text, HostStats>, custom: &Map) {
        self.console.banner("PLAY RECAP");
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
            let figure = |(name, count, colour): (&str, usize, AnsiColor)| {
                let figure = format!("{name}={count:<4}");
                if count == 0 { figure } else { self.console.paint(&figure, colour) }
            };
            let name = self.console.paint(&format!("{:26}", self.console.hide(host)), worst);
            text += &format!("{name} : {}\n", counts.map(figure).join(" "));
        }
        self.console.print_verbatim(&text);
        if self.shows_custom_stats && !custom.is_empty() {
            self.console.banner("CUSTOM STATS:");
            for (owner, stats) in
                custom.iter().sorted_by_key(|(owner, _)| (owner.as_str() == Some("_run"), owner.to_string()))
            {
                let owner = if owner.as_str() == Some("_run") { "RUN".into() } else { owner.to_string() };
                let figures = json::dump(
                    stats,
                    &json::JsonStyle { indent: Some(1), sort_keys: true, ..json::JsonStyle::default() },
                );
                self.console.print(&format!("\t{owner}: {}", figures.replace('\n', "")));
            }
        }
    }
}
