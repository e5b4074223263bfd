//! Translates the engine's events into the calls that Ansible makes to a callback.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use crate::contract::{Effect, ResultDisplay, TargetAccess};
use crate::engine::{Event, HostStats, PlayDescription, TaskDescription, TaskInfo, TaskResult, TaskStatus};
use crate::map;
use crate::report::default_callback::CENSORED;
use crate::report::secret_data::{displayed_fields, without_secret_data};
use crate::value::{Error, Location, Map, Text, Value};

/// Each variant stands for one or more of the `v2_` methods of Ansible's callbacks.
pub(super) enum Call<'a> {
    PlaybookStart { name: &'a str, file: Option<&'a Path>, plays: Vec<Value> },
    VarsPrompt(&'a Map),
    PlayStart(&'a PlayDescription<'a>),
    NoHostsMatched,
    NoHostsRemaining,
    TaskStart(&'a TaskDescription),
    HostStart { task: &'a TaskDescription, host: &'a str },
    Result(ResultKind, &'a CallbackResult<'a>),
    Include { task: &'a TaskDescription, name: &'a str, hosts: &'a [Text], item: Option<&'a Value> },
    Notify { handler: &'a TaskDescription, host: &'a str },
    Stats { hosts: &'a BTreeMap<Text, HostStats>, custom: &'a Map, is_stopped: bool },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ResultKind {
    Task,
    Item,
    Retry,
    Diff,
    /// The end of a job that was polled. The result of its task or item follows.
    Async,
}

/// A result as Ansible gives it to callbacks, without secrets.
pub(super) struct CallbackResult<'a> {
    pub task: &'a TaskDescription,
    pub host: &'a str,
    pub delegate: Option<&'a str>,
    pub status: TaskStatus,
    pub is_ignored: bool,
    pub fields: Map,
    /// The rendered arguments, if the task came that far.
    pub arguments: Option<Map>,
    /// Why the task failed. A loop's items have their own.
    pub error: Option<Error>,
}

impl ResultKind {
    pub(super) fn method(self, status: TaskStatus) -> &'static str {
        use TaskStatus::{Changed, Failed, Ok, Skipped, Unreachable};
        match (self, status) {
            (Self::Task, Ok | Changed) => "v2_runner_on_ok",
            (Self::Task, Failed) => "v2_runner_on_failed",
            (Self::Task, Skipped) => "v2_runner_on_skipped",
            (Self::Task, Unreachable) => "v2_runner_on_unreachable",
            (Self::Item, Ok | Changed) => "v2_runner_item_on_ok",
            (Self::Item, Failed | Unreachable) => "v2_runner_item_on_failed",
            (Self::Item, Skipped) => "v2_runner_item_on_skipped",
            (Self::Async, Failed | Unreachable) => "v2_runner_on_async_failed",
            (Self::Async, _) => "v2_runner_on_async_ok",
            (Self::Retry, _) => "v2_runner_retry",
            (Self::Diff, _) => "v2_on_file_diff",
        }
    }
}

pub(super) trait Callback: Send {
    fn call(&mut self, call: &Call);

    /// The run has ended, perhaps without a recap.
    fn finish(&mut self) {}
}

/// A place as Ansible's callbacks write it.
pub(super) fn path_and_line(location: Option<&Location>) -> String {
    location.map(|location| format!("{}:{}", location.path().display(), location.line)).unwrap_or_default()
}

#[derive(Default)]
pub(super) struct Translator {
    /// Whether a `debug` task's result keeps its secrets, as it does in the default output.
    reveals_debug: bool,
    /// The results of the loops that are running, by the task's id and the host. Each item has its own secrets and its
    /// own `no_log`, so a loop's summary is made of these.
    items: HashMap<(usize, String), Vec<Value>>,
}

/// Where the calls for an event go.
type CallSink<'a> = &'a mut dyn FnMut(&Call);

impl Translator {
    pub(super) fn revealing_debug() -> Self {
        Self { reveals_debug: true, ..Self::default() }
    }

    pub(super) fn translate(&mut self, event: Event, send: CallSink) {
        let mut with_task = |task_info: &TaskInfo, call: &dyn Fn(&TaskDescription, CallSink)| {
            task_info.description.iter().for_each(|task| call(task, send));
        };
        match event {
            Event::TaskStarted(task_info) | Event::MetaRepeated(task_info) => {
                with_task(task_info, &|task, send| send(&Call::TaskStart(task)));
            }
            Event::HostStarted { task_info, host } => with_task(task_info, &|task, send| {
                if !task.is_announced {
                    send(&Call::TaskStart(task));
                }
                send(&Call::HostStart { task, host });
            }),
            Event::Included { task_info, name, hosts, item } => {
                let item = item.map(without_secret_data);
                with_task(task_info, &|task, send| send(&Call::Include { task, name, hosts, item: item.as_ref() }));
            }
            Event::PlaybookStarted(playbook) => {
                let title = |fields: &Map| Value::from(fields.get("name").or(fields.get("hosts"))).to_string().into();
                let plays = playbook.plays.iter().map(|play| title(&play.fields)).collect();
                let file = playbook.plays.first().and_then(|play| play.fields.location()).map(Location::path);
                send(&Call::PlaybookStart { name: &playbook.name, file, plays });
            }
            Event::Prompting(options) => send(&Call::VarsPrompt(options)),
            Event::PlayStarted { description, .. } => description.iter().for_each(|play| send(&Call::PlayStart(play))),
            Event::NoHostsMatched => send(&Call::NoHostsMatched),
            Event::NoHostsLeft => send(&Call::NoHostsRemaining),
            Event::Notified { handler, host } => send(&Call::Notify { handler, host }),
            Event::Recap { hosts, custom, is_stopped } => send(&Call::Stats { hosts, custom, is_stopped }),
            Event::Retrying { attempt, retries_left, .. } => {
                let Some(mut result) = self.describe(&attempt) else { return };
                let attempts = attempt.outcome.result.get("attempts").and_then(Value::as_int).unwrap_or(1);
                result.fields.insert("retries", usize::try_from(attempts).unwrap_or(1) + retries_left);
                send(&Call::Result(ResultKind::Retry, &result));
            }
            Event::ItemDone(result) | Event::TaskDone(result) | Event::IncludeDone(result) => {
                self.translate_result(&result, send);
            }
        }
    }

    fn translate_result(&mut self, done: &TaskResult, send: &mut dyn FnMut(&Call)) {
        let Some(mut result) = self.describe(done) else { return };
        let key = (done.task_info.id, done.host.to_owned());
        let kind = if done.item_label.is_some() { ResultKind::Item } else { ResultKind::Task };
        if kind == ResultKind::Item {
            self.items.entry(key).or_default().push(result.fields.clone().into());
        } else if let Some(items) = self.items.remove(&key) {
            result.fields.insert("results", items);
        }
        let keyword = |name| result.task.keywords.get(name).map(|value| value.to_number() != Some(0.0));
        let has_run = !matches!(result.status, TaskStatus::Skipped | TaskStatus::Unreachable) && !done.is_loop_summary;
        if has_run && keyword("async") == Some(true) && keyword("poll") != Some(false) {
            send(&Call::Result(ResultKind::Async, &result));
        }
        // In diff mode, Ansible makes this call for every item, whether it has a diff or not.
        let is_diff_mode = done.show_diff || result.task.keywords.is_true("diff");
        if is_diff_mode && result.status.is_success() && (kind == ResultKind::Item || result.fields.is_true("diff")) {
            send(&Call::Result(ResultKind::Diff, &result));
        }
        send(&Call::Result(kind, &result));
    }

    fn describe<'a>(&self, done: &TaskResult<'a>) -> Option<CallbackResult<'a>> {
        let task = done.task_info.description.as_deref()?;
        let arguments = done.arguments.filter(|_| !done.no_log).map(|arguments| {
            without_secret_data(&done.secrets.mask(&arguments.clone().into())).into_map().unwrap_or_default()
        });
        let mut fields = if done.no_log { censored_fields(done) } else { self.fields(done, task) };
        if let Some(arguments) = arguments.as_ref().filter(|_| done.outcome.access != TargetAccess::None) {
            fields.insert("invocation", map! { "module_args" => arguments.clone() });
        }
        if done.item_label.is_none() {
            fields.entry("changed".into()).or_insert(false.into());
        }
        if !done.is_loop_summary || done.no_log {
            fields.insert("_ansible_no_log", done.no_log);
        }
        let has_failed = done.status.is_failure();
        let error = match &done.outcome.failure {
            _ if done.no_log => None,
            Some(failure) => Some(failure.clone().map_text(|text| done.hide(text))),
            None => (has_failed && !done.is_loop_summary).then(|| Error::new(done.failure_text())),
        };
        Some(CallbackResult {
            task,
            host: done.host,
            delegate: done.delegate,
            status: done.status,
            is_ignored: done.is_ignored,
            fields,
            arguments,
            error: error.map(|error| error.at(task.location.as_ref())),
        })
    }

    fn fields(&self, done: &TaskResult, task: &TaskDescription) -> Map {
        let mut fields = displayed_fields(done);
        if let (ResultDisplay::Verbatim(printed), true) = (&done.outcome.display, self.reveals_debug) {
            fields.overlay(printed);
        }
        if !matches!(done.outcome.display, ResultDisplay::OnRequest) {
            fields.insert("_ansible_verbose_always", true);
        }
        if matches!(task.module(), "setup" | "gather_facts") && done.status.is_success() {
            fields.insert("_ansible_verbose_override", true);
        }
        if let Some(label) = done.item_label {
            fields.insert("_ansible_item_label", without_secret_data(label));
        }
        if let Some(delegate) = done.delegate {
            fields.insert("_ansible_delegated_vars", map! { "ansible_host" => delegate });
        }
        let diffs = diffs(done);
        if !diffs.is_empty() {
            fields.insert("diff", diffs);
        }
        fields
    }
}

fn censored_fields(done: &TaskResult) -> Map {
    let kept = ["changed", "failed", "skipped", "unreachable", "attempts"];
    let is_plain = |(_, value): &(&Value, &Value)| matches!(value, Value::Bool(_) | Value::Int(_));
    let mut fields: Map =
        kept.iter().filter_map(|name| done.outcome.result.get_key_value(*name)).filter(is_plain).collect();
    fields.insert("censored", CENSORED);
    fields
}

fn diffs(done: &TaskResult) -> Vec<Map> {
    let changes = done.outcome.changes.iter().filter(|_| done.show_diff);
    let diffs = changes.filter_map(|change| {
        let Effect::Known(diff) = &change.effect else { return None };
        let (diff, name) = (diff.masked(done.secrets.hidden()), done.hide(&change.subject.name));
        let mut fields =
            map! { "before_header" => &name, "before" => diff.before, "after_header" => &name, "after" => diff.after };
        if !diff.commands.is_empty() {
            fields.insert("prepared", diff.commands.join("\n"));
        }
        Some(fields)
    });
    diffs.collect()
}
