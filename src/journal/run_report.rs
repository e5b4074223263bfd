//! Collects a run's events into a report without secrets. Its JSON form is the `json` report, which `docs/ci.md`
//! describes.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{PlannedChange, RollbackReport};
use crate::contract::{Action, ChangeSummary, Diff, Effect, TargetAccess};
use crate::controller::{Controller, Secrets, hide_recognizable_secrets};
use crate::engine::{Event, HostStats, PlanStatus, Reporter, TaskInfo, TaskResult, TaskStatus};
use crate::value::Location;

const FORMAT_VERSION: u32 = 1;
const CONTEXT_LINES: usize = 3;

/// What a run did or would do. Every report file and every saved plan is made from this.
#[derive(Default, Serialize)]
pub struct RunReport {
    pub format: u32,
    /// `plan`, `check`, `apply` or `rollback`.
    pub command: &'static str,
    /// The name of the run's journal.
    pub run: Option<String>,
    pub started: String,
    pub seconds: f64,
    pub exit_code: u8,
    /// The errors that ended the run early.
    pub errors: Vec<String>,
    pub tasks: Vec<ReportedTask>,
    pub recap: BTreeMap<String, HostStats>,
    pub rollback: Option<RollbackReport>,
}

#[derive(Serialize)]
pub struct ReportedTask {
    pub play: String,
    pub name: String,
    /// `file:line`.
    #[serde(rename = "place")]
    pub location: Option<String>,
    pub is_handler: bool,
    pub hosts: Vec<HostResult>,
}

#[derive(Serialize)]
pub struct HostResult {
    pub host: String,
    pub status: TaskStatus,
    pub is_ignored: bool,
    /// Seconds from the start of the run.
    pub start: f64,
    pub seconds: f64,
    /// Why the task failed on this host.
    pub message: Option<String>,
    pub changes: Vec<ReportedChange>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ReportedChange {
    pub kind: ChangeKind,
    pub target: String,
    /// What is changed, the command, or why the task depends on another.
    pub subject: String,
    /// The hunks of a unified diff.
    pub diff: String,
    /// The commands that a device gets. For a task that depends on another or that ran, its module and main option.
    pub commands: Vec<String>,
    /// What is or may be done. There is none for a task that changes nothing, and none in a saved plan of format 1.
    pub action: Option<Action>,
    /// Whether a rollback can undo the change, if that is known.
    pub can_be_undone: Option<bool>,
    /// The name by which people know the target, if that is not `target`: a cluster's context.
    pub target_name: Option<String>,
    /// In a plan, why the real change may be another one.
    pub may_differ: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Change,
    /// A change by a task that does not report `changed`.
    Unreported,
    /// A command, whose effect is not known until it has run.
    Command,
    /// In a plan, a task that cannot be predicted until an earlier task has run.
    Depends,
    /// In a plan, a task that really ran.
    Ran,
}

impl RunReport {
    pub fn changes(&self) -> impl Iterator<Item = (&ReportedTask, &HostResult, &ReportedChange)> {
        let results = self.tasks.iter().flat_map(|task| task.hosts.iter().map(move |result| (task, result)));
        results.flat_map(|(task, result)| result.changes.iter().map(move |change| (task, result, change)))
    }

    pub fn planned_changes(&self) -> Vec<PlannedChange> {
        let planned = |(task, result, change): (&ReportedTask, &HostResult, &ReportedChange)| PlannedChange {
            task: task.name.clone(),
            is_handler: task.is_handler,
            host: result.host.clone(),
            change: change.clone(),
        };
        self.changes().map(planned).collect()
    }

    pub fn has_known_change(&self) -> bool {
        self.changes().any(|(.., change)| change.kind == ChangeKind::Change)
    }
}

/// The reporter that builds a [`RunReport`].
pub(crate) struct RunReportBuilder {
    controller: Arc<Controller>,
    started: Instant,
    partial: Mutex<PartialReport>,
}

#[derive(Default)]
struct PartialReport {
    report: RunReport,
    play: String,
    /// The index of each task in the report, by the id of its `TaskInfo`.
    task_indexes: HashMap<usize, usize>,
    /// The results so far of the tasks that are still running, by task id and host.
    running: HashMap<(usize, String), HostResult>,
}

impl RunReportBuilder {
    pub(crate) fn new(controller: Arc<Controller>, command: &'static str) -> Self {
        let started = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
        let report = RunReport { format: FORMAT_VERSION, command, started, ..RunReport::default() };
        Self {
            controller,
            started: Instant::now(),
            partial: Mutex::new(PartialReport { report, ..PartialReport::default() }),
        }
    }

    /// Takes the report so far. Secrets are masked once more, because some became known only later in the run.
    pub(crate) fn finish(&self) -> RunReport {
        let mut report = std::mem::take(&mut self.partial.lock().report);
        report.seconds = self.elapsed_seconds();
        for task in &mut report.tasks {
            let of_hosts = task.hosts.iter_mut().flat_map(|HostResult { message, changes, .. }| {
                let of_changes = changes.iter_mut().flat_map(|change| {
                    [&mut change.target, &mut change.subject, &mut change.diff]
                        .into_iter()
                        .chain(&mut change.commands)
                        .chain(&mut change.may_differ)
                });
                message.iter_mut().chain(of_changes)
            });
            for text in [&mut task.play, &mut task.name].into_iter().chain(of_hosts) {
                *text = self.controller.secrets.hide(text).into_owned();
            }
        }
        report
    }

    fn elapsed_seconds(&self) -> f64 {
        self.started.elapsed().as_millis() as f64 / 1000.0
    }

    fn new_host_result(&self, host: &str) -> HostResult {
        let host = host.into();
        let start = self.elapsed_seconds();
        HostResult {
            host,
            status: TaskStatus::Ok,
            is_ignored: false,
            start,
            seconds: 0.0,
            message: None,
            changes: Vec::new(),
        }
    }

    fn add_result(&self, result: &TaskResult, partial: &mut PartialReport) {
        let outcome = result.outcome;
        let host_result = partial
            .running
            .entry((result.task_info.id, result.host.into()))
            .or_insert_with(|| self.new_host_result(result.host));
        if result.status.is_failure() && host_result.message.is_none() {
            host_result.message = Some(if result.no_log { Secrets::NO_LOG.into() } else { result.failure_text() });
        }
        let remark = |kind, text: &str, action| ReportedChange {
            kind,
            target: result.delegate.unwrap_or(result.host).into(),
            subject: if result.no_log { Secrets::NO_LOG.into() } else { result.hide(text) },
            diff: String::new(),
            commands: Vec::from_iter(
                result
                    .call
                    .filter(|_| !result.no_log)
                    .map(|call| hide_recognizable_secrets(&result.hide(call)).concat()),
            ),
            action,
            can_be_undone: None,
            target_name: None,
            may_differ: None,
        };
        let whole_task = match result.plan_status {
            PlanStatus::CheckOnly => return,
            PlanStatus::RanForReal => {
                let action = (outcome.access == TargetAccess::Write).then_some(Action::Run);
                Some(remark(ChangeKind::Ran, "it has `check_mode: false`", action))
            }
            PlanStatus::Dependent { reason, action } => Some(remark(ChangeKind::Depends, reason, *action)),
            PlanStatus::MayDiffer { reason, action } if outcome.changes.is_empty() => {
                Some(remark(ChangeKind::Depends, reason, Some(*action)))
            }
            PlanStatus::Ordinary | PlanStatus::MayDiffer { .. } => None,
        };
        if let Some(remark) = whole_task {
            host_result.changes.extend(Some(remark).filter(|remark| host_result.changes.last() != Some(remark)));
            return;
        }
        let is_only_bookkeeping = outcome.changes.iter().all(|change| change.is_bookkeeping);
        let listed = outcome.changes.iter().filter(|change| is_only_bookkeeping || !change.is_bookkeeping);
        host_result.changes.extend(listed.map(|change| Self::describe_change(result, change)));
    }

    fn describe_change(result: &TaskResult, change: &ChangeSummary) -> ReportedChange {
        let kind = match change.effect {
            Effect::Unknown => ChangeKind::Command,
            // A plan skips a task whose conditions it cannot evaluate. Its changes stand.
            _ if ["changed", "skipped"].iter().any(|status| result.outcome.result.is_true(status)) => {
                ChangeKind::Change
            }
            _ => ChangeKind::Unreported,
        };
        let diff = match &change.effect {
            Effect::Known(diff) if !result.no_log && !result.hides_diff => diff.masked(result.secrets.hidden()),
            _ => Diff::default(),
        };
        let may_differ = match result.plan_status {
            PlanStatus::MayDiffer { reason, .. } => {
                Some(if result.no_log { Secrets::NO_LOG.into() } else { result.hide(reason) })
            }
            _ => None,
        };
        ReportedChange {
            kind,
            target: change.subject.target.clone(),
            subject: if result.no_log {
                Secrets::NO_LOG.into()
            } else {
                change.subject.masked_name(&change.effect, result.secrets.hidden())
            },
            diff: diff.hunks(CONTEXT_LINES),
            commands: diff.commands,
            action: Some(change.action),
            can_be_undone: Some(change.can_be_undone),
            target_name: change.target_name.clone(),
            may_differ,
        }
    }

    fn find_or_add_task<'a>(&self, task_info: &TaskInfo, partial: &'a mut PartialReport) -> &'a mut ReportedTask {
        let tasks = &mut partial.report.tasks;
        let file_and_line = |location: &Location| {
            let path = location.path().strip_prefix(&self.controller.working_directory).unwrap_or(location.path());
            format!("{}:{}", path.display(), location.line)
        };
        let index = *partial.task_indexes.entry(task_info.id).or_insert_with(|| {
            let play = partial.play.clone();
            let name = task_info.name.trim().into();
            let place = task_info.location.as_ref().map(file_and_line);
            tasks.push(ReportedTask {
                play,
                name,
                location: place,
                is_handler: task_info.is_handler,
                hosts: Vec::new(),
            });
            tasks.len() - 1
        });
        &mut tasks[index]
    }
}

impl Reporter for RunReportBuilder {
    fn report(&self, event: Event) {
        let partial = &mut *self.partial.lock();
        match event {
            Event::PlayStarted { name, .. } => partial.play = name.trim().into(),
            Event::HostStarted { task_info, host } => {
                _ = partial.running.insert((task_info.id, host.into()), self.new_host_result(host));
            }
            Event::ItemDone(result) => self.add_result(&result, partial),
            Event::TaskDone(result) => {
                self.add_result(&result, partial);
                let Some(running) = partial.running.remove(&(result.task_info.id, result.host.into())) else { return };
                let seconds = ((self.elapsed_seconds() - running.start) * 1000.0).round() / 1000.0;
                let done = HostResult { status: result.status, is_ignored: result.is_ignored, seconds, ..running };
                self.find_or_add_task(result.task_info, partial).hosts.push(done);
            }
            Event::Recap { hosts, .. } => {
                partial.report.recap = hosts.iter().map(|(host, stats)| (host.to_string(), *stats)).collect();
            }
            _ => {}
        }
    }
}
