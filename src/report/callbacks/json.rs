//! The `json` and `jsonl` callbacks: one document for the whole run, or one for each event.

use std::collections::BTreeMap;

use uuid::Uuid;

use super::call::{Call, Callback, CallbackResult, ResultKind, path_and_line};
use crate::controller::{Config, config};
use crate::engine::{HostStats, TaskDescription, TaskStatus};
use crate::map;
use crate::report::Console;
use crate::value::json::{self, JsonStyle};
use crate::value::{Location, Map, Text, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum JsonLayout {
    Document,
    Lines,
}

pub(super) struct JsonCallback {
    console: Console,
    layout: JsonLayout,
    indent: Option<usize>,
    shows_custom_stats: bool,
    plays: Vec<(Span, Vec<TaskEntry>)>,
    /// The fields that the latest recap gives.
    summary: Map,
}

/// A play or a task, and when it ran.
struct Span {
    uuid: Uuid,
    name: String,
    path: String,
    start: String,
    end: Option<String>,
}

struct TaskEntry {
    span: Span,
    /// Under a strategy other than `linear`, each host has an entry of its own.
    only_host: Option<String>,
    hosts: Map,
}

fn now() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}

impl Span {
    fn new(uuid: Uuid, name: &str, location: Option<&Location>) -> Self {
        Self { uuid, name: name.into(), path: path_and_line(location), start: now(), end: None }
    }

    fn to_map(&self) -> Map {
        let mut duration = map! { "start" => &self.start };
        duration.extend(self.end.as_ref().map(|end| ("end".into(), end.into())));
        map! { "name" => &self.name, "id" => self.uuid.to_string(), "path" => &self.path, "duration" => duration }
    }
}

impl TaskEntry {
    fn to_map(&self) -> Map {
        map! { "task" => self.span.to_map(), "hosts" => self.hosts.clone() }
    }
}

impl Callback for JsonCallback {
    fn call(&mut self, call: &Call) {
        match call {
            Call::PlayStart(play) => {
                let span = Span::new(play.uuid, play.name, play.location);
                self.print_line(
                    "v2_playbook_on_play_start",
                    || map! { "play" => span.to_map(), "tasks" => Vec::<Value>::new() },
                );
                self.plays.push((span, Vec::new()));
            }
            Call::TaskStart(task) if task.is_announced => self.start_task(task, None),
            Call::HostStart { task, host } if !task.is_announced => self.start_task(task, Some(host)),
            Call::Result(ResultKind::Task, result) => self.add_result(result),
            Call::Stats { hosts, custom, .. } => {
                let custom = if self.shows_custom_stats { self.console.hide_secrets_in(custom) } else { Map::new() };
                self.summary = summarize(hosts, custom);
                self.print_line("v2_playbook_on_stats", || self.summary.clone());
            }
            _ => {}
        }
    }

    fn finish(&mut self) {
        if self.layout == JsonLayout::Document {
            let plays = self.plays.iter().map(|(span, tasks)| {
                map! { "play" => span.to_map(), "tasks" => Value::from_iter(tasks.iter().map(TaskEntry::to_map)) }
            });
            let mut document = self.summary.clone();
            document.insert("plays", Value::from_iter(plays));
            self.print(document);
        }
    }
}

impl JsonCallback {
    pub(super) fn new(console: Console, config: &Config, layout: JsonLayout) -> Self {
        let default_indent = if layout == JsonLayout::Document { 4 } else { 0 };
        let indent =
            config.value(config::JSON_INDENT).as_int().map_or(default_indent, |_| config.number(config::JSON_INDENT));
        Self {
            console,
            layout,
            indent: (indent > 0).then_some(indent),
            shows_custom_stats: config.flag(config::SHOW_CUSTOM_STATS),
            plays: Vec::new(),
            summary: summarize(&BTreeMap::new(), Map::new()),
        }
    }

    fn start_task(&mut self, task: &TaskDescription, only_host: Option<&str>) {
        let span = Span::new(task.uuid, &task.title, task.location.as_ref());
        let entry = TaskEntry { span, only_host: only_host.map(String::from), hosts: Map::new() };
        let event = match only_host {
            Some(_) => "v2_runner_on_start",
            None if task.is_handler => "v2_playbook_on_handler_task_start",
            None => "v2_playbook_on_task_start",
        };
        self.print_line(event, || entry.to_map());
        if let Some((_, tasks)) = self.plays.last_mut() {
            tasks.push(entry);
        }
    }

    fn add_result(&mut self, result: &CallbackResult) {
        let is_own = |entry: &TaskEntry| {
            entry.span.uuid == result.task.uuid && entry.only_host.as_ref().is_none_or(|host| host == result.host)
        };
        if !self.plays.last().is_some_and(|(_, tasks)| tasks.iter().rev().any(is_own)) {
            self.start_task(result.task, Some(result.host));
        }
        let Some((play, tasks)) = self.plays.last_mut() else { return };
        let Some(entry) = tasks.iter_mut().rfind(|entry| is_own(entry)) else { return };
        let mut fields = result.fields.clone();
        for (flag, status) in [("failed", TaskStatus::Failed), ("skipped", TaskStatus::Skipped)] {
            fields.remove(flag);
            fields.extend((result.status == status).then(|| (flag.into(), true.into())));
        }
        fields.insert("action", &result.task.action);
        entry.span.end = Some(now());
        play.end.clone_from(&entry.span.end);
        if self.layout == JsonLayout::Document {
            entry.hosts.insert(result.host, fields);
        } else {
            let line = map! { "task" => entry.span.to_map(), "hosts" => map! { result.host => fields } };
            self.print_line(ResultKind::Task.method(result.status), || line);
        }
    }

    fn print_line(&self, event: &str, fields: impl FnOnce() -> Map) {
        if self.layout == JsonLayout::Lines {
            let mut fields = fields();
            fields.overlay(&map! { "_event" => event, "_timestamp" => now() });
            self.print(fields);
        }
    }

    fn print(&self, fields: Map) {
        let is_compact = self.layout == JsonLayout::Lines && self.indent.is_none();
        let separators = is_compact.then(|| (",".into(), ":".into()));
        let style = JsonStyle { indent: self.indent, sort_keys: true, ensure_ascii: true, separators };
        self.console.print_document(&json::dump(&fields.into(), &style));
    }
}

fn summarize(hosts: &BTreeMap<Text, HostStats>, mut custom: Map) -> Map {
    let stats: Map = hosts.iter().map(|(host, stats)| (host, counts(stats))).collect();
    let global = custom.remove("_run").unwrap_or_else(|| Map::new().into());
    map! { "stats" => stats, "custom_stats" => custom, "global_custom_stats" => global }
}

/// A host's counts, under the names that Ansible's callbacks have for them.
pub(super) fn counts(stats: &HostStats) -> Map {
    map! {
        "ok" => stats.ok,
        "changed" => stats.changed,
        "unreachable" => stats.unreachable,
        "failures" => stats.failed,
        "skipped" => stats.skipped,
        "rescued" => stats.rescued,
        "ignored" => stats.ignored,
    }
}
