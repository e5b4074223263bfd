//! The events that the engine sends to reporters.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::BoxFuture;
use serde::Serialize;

use super::{PlanStatus, PlayDescription, TaskDescription};
use crate::contract::Outcome;
use crate::playbook::Playbook;
use crate::template::TaskSecrets;
use crate::value::{Location, Map, Text, Value};

/// Receives the events of a run, like a callback plugin in Ansible.
pub(crate) trait Reporter: Send + Sync {
    fn report(&self, event: Event);

    /// Whether the reporter reads the descriptions of plays and tasks, which take time to make.
    fn wants_descriptions(&self) -> bool {
        false
    }

    /// Completes when the play or the task that has just been reported may start.
    fn ready(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }
}

impl Reporter for Vec<Arc<dyn Reporter>> {
    fn report(&self, event: Event) {
        for reporter in self {
            reporter.report(event);
        }
    }

    fn wants_descriptions(&self) -> bool {
        self.iter().any(|reporter| reporter.wants_descriptions())
    }

    fn ready(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            for reporter in self {
                reporter.ready().await;
            }
        })
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Event<'a> {
    PlaybookStarted(&'a Playbook),
    /// The user is about to be asked for the entry of `vars_prompt` that has these options.
    Prompting(&'a Map),
    /// A play starts, or another batch of its hosts does.
    PlayStarted {
        name: &'a str,
        description: Option<&'a PlayDescription<'a>>,
    },
    NoHostsMatched,
    /// A task starts, and its results follow. Only the linear strategy sends this event. Under the other strategies,
    /// the results of several tasks are interleaved.
    TaskStarted(&'a TaskInfo),
    /// A `meta` task that has started is run for one more host.
    MetaRepeated(&'a TaskInfo),
    HostStarted {
        task_info: &'a TaskInfo,
        host: &'a str,
    },
    /// One item of a loop is done.
    ItemDone(TaskResult<'a>),
    /// A task is done on one host.
    TaskDone(TaskResult<'a>),
    /// An include, or one item of its loop, has found what to load on one host. `Included` follows for all such hosts.
    IncludeDone(TaskResult<'a>),
    Retrying {
        task_info: &'a TaskInfo,
        host: &'a str,
        retries_left: usize,
        attempt: TaskResult<'a>,
    },
    Included {
        task_info: &'a TaskInfo,
        name: &'a str,
        hosts: &'a [Text],
        item: Option<&'a Value>,
    },
    /// A handler is due on a host. It is sent only to reporters that want descriptions, just before the flush.
    Notified {
        handler: &'a TaskDescription,
        host: &'a str,
    },
    /// Failures have ended the run early.
    NoHostsLeft,
    /// A playbook has ended. The counts cover all playbooks so far.
    Recap {
        hosts: &'a BTreeMap<Text, HostStats>,
        custom: &'a Map,
        /// Whether a signal or an error has stopped the run before the playbook's end.
        is_stopped: bool,
    },
}

/// Identifies one run of a task in events.
#[derive(Debug)]
pub(crate) struct TaskInfo {
    /// Distinguishes tasks that have the same name.
    pub id: usize,
    pub name: String,
    pub is_handler: bool,
    /// The number of hosts that the task runs for.
    pub host_count: usize,
    pub location: Option<Location>,
    /// Set if a reporter wants descriptions.
    pub description: Option<Arc<TaskDescription>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskStatus {
    Ok,
    Changed,
    Skipped,
    Failed,
    Unreachable,
}

/// The result of a task, or of one loop item, on one host.
#[derive(Clone, Copy)]
pub(crate) struct TaskResult<'a> {
    pub task_info: &'a TaskInfo,
    pub host: &'a str,
    pub delegate: Option<&'a str>,
    pub status: TaskStatus,
    pub outcome: &'a Outcome,
    /// The rendered arguments, with their secrets. They are kept only in a plan, or if a reporter wants descriptions.
    pub arguments: Option<&'a Map>,
    /// For a loop item, `loop_control.label`, or else the item itself.
    pub item_label: Option<&'a Value>,
    /// Whether this result summarizes a loop whose items were already reported one by one.
    pub is_loop_summary: bool,
    pub is_ignored: bool,
    pub show_diff: bool,
    /// Whether the task has `diff: false`.
    pub hides_diff: bool,
    pub no_log: bool,
    /// What must be hidden in this result. A label is masked already.
    pub secrets: &'a TaskSecrets,
    pub plan_status: &'a PlanStatus,
    /// In a plan, the module and its main option, unless the task is an ordinary one.
    pub call: Option<&'a str>,
}

impl TaskResult<'_> {
    /// The result's `msg` and `stderr`, which explain a failure.
    pub(crate) fn failure_text(&self) -> String {
        let parts = ["msg", "stderr"]
            .iter()
            .filter_map(|field| self.outcome.result.get(*field))
            .filter(|part| part.is_truthy());
        self.hide(&itertools::join(parts, "\n"))
    }

    /// The text without the secrets of the run and of this task.
    pub(crate) fn hide(&self, text: &str) -> String {
        self.secrets.hidden().hide(text).into_owned()
    }
}

/// One host's counts in the play recap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct HostStats {
    pub ok: usize,
    pub changed: usize,
    pub unreachable: usize,
    pub failed: usize,
    pub skipped: usize,
    pub rescued: usize,
    pub ignored: usize,
}

impl TaskStatus {
    pub fn of(result: &Map) -> Self {
        let by_priority = [
            ("unreachable", Self::Unreachable),
            ("failed", Self::Failed),
            ("skipped", Self::Skipped),
            ("changed", Self::Changed),
        ];
        // When its retries run out, a result says `failed`, but a false `failed_when` still lets the task succeed.
        let is_excused = |field: &str| field == "failed" && result.get("failed_when_result") == Some(&false.into());
        let found = by_priority.into_iter().find(|(field, _)| result.is_true(field) && !is_excused(field));
        found.map_or(Self::Ok, |(_, status)| status)
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Unreachable)
    }

    pub fn is_success(self) -> bool {
        matches!(self, Self::Ok | Self::Changed)
    }
}
