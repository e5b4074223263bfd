//! A run's events as data, without secrets. As JSON it is the `json` report, whose format `docs/ci.md` gives.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::contract::{Approval, Diff, Effect, Subject, TargetAccess};
use crate::controller::{Controller, Secrets};
use crate::engine::{Event, HostStats, PlanStatus, Reporter, TaskInfo, TaskResult, TaskStatus};
use crate::value::Location;

const FORMAT: u32 = 1;
const CONTEXT_LINES: usize = 3;

#[derive(Default, Serialize)]
pub struct Transcript {
    pub format: u32,
    /// `plan`, `check` or `apply`.
    pub command: &'static str,
    /// The name of its journal.
    pub run: Option<String>,
    pub started: String,
    pub seconds: f64,
    pub exit_code: u8,
    /// What ended it early.
    pub errors: Vec<String>,
    pub tasks: Vec<Task>,
    pub recap: BTreeMap<String, HostStats>,
    #[serde(skip)]
    pub approval: Approval,
    #[serde(skip)]
    pub fingerprints: Vec<[u8; 32]>,
}

#[derive(Serialize)]
pub struct Task {
    pub play: String,
    pub name: String,
    /// `file:line`.
    pub place: Option<String>,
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
    /// Why it failed.
    pub message: Option<String>,
    pub changes: Vec<Change>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Change {
    pub kind: Kind,
    pub target: String,
    /// What is changed, the command, or why the task depends on another.
    pub subject: String,
    /// The hunks of a unified diff.
    pub diff: String,
    pub commands: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Change,
    /// A change that the task does not report as one.
    Unreported,
    /// Its effect is not known until it has run.
    Command,
    Depends,
    /// In a plan, a task that really ran.
    Ran,
}

impl Transcript {
    pub fn changes(&self) -> impl Iterator<Item = (&Task, &HostResult, &Change)> {
        let results = self.tasks.iter().flat_map(|task| task.hosts.iter().map(move |result| (task, result)));
        results.flat_map(|(task, result)| result.changes.iter().map(move |change| (task, result, change)))
    }

    pub fn has_known_change(&self) -> bool {
        self.changes().any(|(.., change)| change.kind == Kind::Change)
    }
}

pub struct Scribe {
    controller: Arc<Controller>,
    started: Instant,
    draft: Mutex<Draft>,
}

#[derive(Default)]
struct Draft {
    transcript: Transcript,
    play: String,
    /// By the id of a task's title, its place in the transcript.
    tasks: HashMap<usize, usize>,
    /// What is known of the tasks that are still running, by that id and the host.
    running: HashMap<(usize, String), HostResult>,
}

impl Scribe {
    pub fn new(controller: Arc<Controller>, command: &'static str) -> Self {
        let started = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
        let transcript = Transcript { format: FORMAT, command, started, ..Transcript::default() };
        Self { controller, started: Instant::now(), draft: Mutex::new(Draft { transcript, ..Draft::default() }) }
    }

    /// The transcript so far. Secrets are hidden once more, since some became known only later in the run.
    pub fn finish(&self) -> Transcript {
        let mut transcript = std::mem::take(&mut self.draft.lock().transcript);
        transcript.seconds = self.now();
        for task in &mut transcript.tasks {
            let of_hosts = task.hosts.iter_mut().flat_map(|HostResult { host, message, changes, .. }| {
                let of_changes = changes
                    .iter_mut()
                    .flat_map(|it| [&mut it.target, &mut it.subject, &mut it.diff].into_iter().chain(&mut it.commands));
                message.iter_mut().chain([host]).chain(of_changes)
            });
            for text in [&mut task.play, &mut task.name].into_iter().chain(of_hosts) {
                *text = self.controller.secrets.hide(text).into_owned();
            }
        }
        transcript
    }

    fn now(&self) -> f64 {
        self.started.elapsed().as_millis() as f64 / 1000.0
    }

    fn begin(&self, host: &str) -> HostResult {
        let (host, start) = (host.into(), self.now());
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

    fn add(&self, result: &TaskResult, draft: &mut Draft) {
        let (outcome, place) = (result.outcome, result.task_info.location.as_ref());
        let transcript = &mut draft.transcript;
        let so_far =
            draft.running.entry((result.task_info.id, result.host.into())).or_insert_with(|| self.begin(result.host));
        if matches!(result.status, TaskStatus::Failed | TaskStatus::Unreachable) && so_far.message.is_none() {
            so_far.message = Some(if result.no_log { Secrets::NO_LOG.into() } else { result.failure_text() });
        }
        let remark = |kind, text: &str| Change {
            kind,
            target: result.delegate.unwrap_or(result.host).into(),
            subject: if result.no_log { Secrets::NO_LOG } else { text }.into(),
            diff: String::new(),
            commands: Vec::new(),
        };
        let whole_task = match result.plan_status {
            PlanStatus::CheckOnly => return,
            PlanStatus::RanForReal => Some(remark(Kind::Ran, "it has `check_mode: false`")),
            PlanStatus::Dependent(reason) => Some(remark(Kind::Depends, reason)),
            PlanStatus::Ordinary => None,
        };
        if let Some(remark) = whole_task {
            transcript.approval.allow_anything(place, result.host);
            so_far.changes.extend(Some(remark).filter(|it| !so_far.changes.contains(it)));
            return;
        }
        transcript.fingerprints.extend(&outcome.fingerprints);
        // A module that cannot be checked has said nothing of what it would do.
        if result.status == TaskStatus::Skipped && outcome.access != TargetAccess::None {
            transcript.approval.allow_anything(place, result.host);
        }
        for (subject, effect) in &outcome.changes {
            transcript.approval.allow(place, result.host, subject);
            so_far.changes.push(self.change(result, subject, effect));
        }
    }

    fn change(&self, result: &TaskResult, subject: &Subject, effect: &Effect) -> Change {
        let kind = match effect {
            Effect::Unknown => Kind::Command,
            _ if result.outcome.result.is_true("changed") => Kind::Change,
            _ => Kind::Unreported,
        };
        let diff = match effect {
            Effect::Known(diff) if !result.no_log => diff.masked(&self.controller.secrets),
            _ => Diff::default(),
        };
        let name = if result.no_log { Secrets::NO_LOG.into() } else { subject.name.clone() };
        Change {
            kind,
            target: subject.target.clone(),
            subject: name,
            diff: diff.hunks(CONTEXT_LINES),
            commands: diff.commands,
        }
    }

    fn task<'a>(&self, title: &TaskInfo, draft: &'a mut Draft) -> &'a mut Task {
        let tasks = &mut draft.transcript.tasks;
        let shown = |place: &Location| {
            let path = place.path().strip_prefix(&self.controller.working_directory).unwrap_or(place.path());
            format!("{}:{}", path.display(), place.line)
        };
        let at = *draft.tasks.entry(title.id).or_insert_with(|| {
            let (play, name, place) =
                (draft.play.clone(), title.name.trim().into(), title.location.as_ref().map(shown));
            tasks.push(Task { play, name, place, is_handler: title.is_handler, hosts: Vec::new() });
            tasks.len() - 1
        });
        &mut tasks[at]
    }
}

impl Reporter for Scribe {
    fn report(&self, event: Event) {
        let draft = &mut *self.draft.lock();
        match event {
            Event::PlayStarted { name } => draft.play = name.trim().into(),
            Event::HostStarted { task_info, host } => {
                _ = draft.running.insert((task_info.id, host.into()), self.begin(host))
            }
            Event::ItemDone(result) => self.add(&result, draft),
            Event::TaskDone(result) => {
                self.add(&result, draft);
                let Some(so_far) = draft.running.remove(&(result.task_info.id, result.host.into())) else { return };
                let seconds = ((self.now() - so_far.start) * 1000.0).round() / 1000.0;
                let done = HostResult { status: result.status, is_ignored: result.is_ignored, seconds, ..so_far };
                self.task(result.task_info, draft).hosts.push(done);
            }
            Event::Recap { hosts, .. } => {
                draft.transcript.recap = hosts.iter().map(|(host, stats)| (host.to_string(), *stats)).collect();
            }
            _ => {}
        }
    }
}
