//! What the engine tells a report.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::Foresight;
use crate::contract::Outcome;
use crate::value::{Location, Map, Text, Value};

pub trait Reporter: Send + Sync {
    fn report(&self, event: Event);
}

impl Reporter for Vec<Arc<dyn Reporter>> {
    fn report(&self, event: Event) {
        self.iter().for_each(|reporter| reporter.report(event));
    }
}

#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// A play starts, or another batch of its hosts does.
    PlayStarted {
        name: &'a str,
    },
    NoHostsMatched,
    /// Its results follow. Where hosts do not keep in step there is no such event, and results of several tasks mix.
    TaskStarted(&'a Title),
    HostStarted {
        title: &'a Title,
        host: &'a str,
    },
    /// One item of a loop is done.
    ItemDone(TaskResult<'a>),
    /// A task is done on one host.
    TaskDone(TaskResult<'a>),
    Retrying {
        title: &'a Title,
        host: &'a str,
        retries_left: usize,
    },
    Included {
        title: &'a Title,
        name: &'a str,
        hosts: &'a [Text],
        item: Option<&'a Value>,
    },
    /// Failures have ended the run early.
    NoHostsLeft,
    /// A playbook has ended. The figures count all playbooks so far.
    Recap {
        hosts: &'a BTreeMap<Text, Stats>,
        custom: &'a Map,
    },
}

/// One run of a task.
#[derive(Debug)]
pub struct Title {
    /// Tells apart tasks of the same name.
    pub id: usize,
    pub name: String,
    pub is_handler: bool,
    /// How many hosts it is for.
    pub hosts: usize,
    pub place: Option<Location>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    Changed,
    Skipped,
    Failed,
    Unreachable,
}

#[derive(Clone, Copy)]
pub struct TaskResult<'a> {
    pub title: &'a Title,
    pub host: &'a str,
    pub delegate: Option<&'a str>,
    pub status: Status,
    pub outcome: &'a Outcome,
    /// What stands for the loop's item: its label, or else the item.
    pub item: Option<&'a Value>,
    /// It sums up a loop whose items were reported one by one.
    pub after_items: bool,
    pub ignored: bool,
    pub show_diff: bool,
    pub no_log: bool,
    pub foresight: &'a Foresight,
}

impl TaskResult<'_> {
    /// Why it failed, with what a command said.
    pub fn failure_text(&self) -> String {
        let said =
            ["msg", "stderr"].iter().filter_map(|field| self.outcome.result.get(*field)).filter(|it| it.is_truthy());
        itertools::join(said, "\n")
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Stats {
    pub ok: usize,
    pub changed: usize,
    pub unreachable: usize,
    pub failed: usize,
    pub skipped: usize,
    pub rescued: usize,
    pub ignored: usize,
}

impl Status {
    pub fn of(result: &Map) -> Self {
        let marks = [
            ("unreachable", Self::Unreachable),
            ("failed", Self::Failed),
            ("skipped", Self::Skipped),
            ("changed", Self::Changed),
        ];
        marks.into_iter().find(|(field, _)| result.is_true(field)).map_or(Self::Ok, |(_, status)| status)
    }

    pub fn is_success(self) -> bool {
        matches!(self, Self::Ok | Self::Changed)
    }
}
