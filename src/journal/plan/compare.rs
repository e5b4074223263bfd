//! Compares a saved plan with a new one, before the first write.
//!
//! The new plan does not run the tasks with `check_mode: false`, so that the run itself runs them once. It therefore
//! knows less than the saved plan about the tasks that depend on them. Those are compared by their definitions and
//! known inputs here, and by their changes when they reach the gate.

use std::collections::{BTreeMap, HashMap, HashSet};

use indexmap::IndexMap;
use itertools::Itertools;

use super::PlannedChange;
use crate::contract::{Approval, Bindings, BoundChange, BoundTask, Certainty, Digest};
use crate::journal::run_report::ChangeKind;

/// One way in which a new plan differs from a saved plan.
pub(crate) enum PlanDifference {
    Added(PlannedChange),
    Removed(PlannedChange),
    Modified {
        planned: Box<PlannedChange>,
        current: Box<PlannedChange>,
    },
    /// The task's changes look the same, but something that they do not show differs.
    Hidden {
        task: String,
        host: String,
        /// What differs, as far as that can be told: "the option `mode`".
        cause: String,
    },
}

/// One plan's bindings, with their digests in the saved form.
struct IndexedPlan<'a> {
    bindings: &'a Bindings,
    by_definition: HashMap<(&'a str, Digest), Vec<&'a BoundTask>>,
    exact_inputs: HashMap<(&'a str, Digest, &'a BTreeMap<Digest, Digest>), Certainty>,
    /// How often the plan makes each change.
    changes: HashMap<Digest, usize>,
}

impl<'a> IndexedPlan<'a> {
    fn new(bindings: &'a Bindings) -> Self {
        let tasks = || bindings.tasks.iter();
        let inputs = tasks().map(|task| ((task.host.as_str(), task.definition, &task.inputs), task.certainty));
        Self {
            bindings,
            by_definition: tasks().into_group_map_by(|task| (task.host.as_str(), task.definition)),
            exact_inputs: inputs.into_grouping_map().max(),
            changes: tasks()
                .filter(|task| task.certainty < Certainty::Ran)
                .flat_map(required_changes)
                .map(|change| change.digest)
                .counts(),
        }
    }

    /// The certainty of this plan's entry for the same task, if there is one whose inputs agree where both know them.
    fn counterpart(&self, task: &BoundTask) -> Option<Certainty> {
        let exact = self.exact_inputs.get(&(task.host.as_str(), task.definition, &task.inputs)).copied();
        exact.or_else(|| {
            let agreeing = self.same_definition(task).filter(|other| differing_inputs(task, other).next().is_none());
            agreeing.map(|other| other.certainty).max()
        })
    }

    fn same_definition(&self, task: &BoundTask) -> impl Iterator<Item = &'a BoundTask> + use<'a> {
        let found: Option<&Vec<_>> = self.by_definition.get(&(task.host.as_str(), task.definition));
        found.cloned().into_iter().flatten()
    }

    /// Whether this plan holds what `task`, an entry of the plan `own`, would do.
    fn holds(&self, task: &BoundTask, own: &Self) -> bool {
        // Running a command twice is not the same as running it once. Reaching a state twice is.
        let is_held = |change: &BoundChange| {
            let count = self.changes.get(&change.digest);
            count.is_some() && (change.subject.is_some() || count == own.changes.get(&change.digest))
        };
        let has_same_changes = required_changes(task).all(is_held);
        // What a command changes is unknown, so its conditions, its retries and its handlers are a part of it.
        let is_command = task.changes.iter().all(|change| change.subject.is_none());
        match self.counterpart(task) {
            Some(other) => has_same_changes || other.max(task.certainty) >= Certainty::Ran,
            None => has_same_changes && task.certainty == Certainty::Exact && !is_command,
        }
    }
}

fn required_changes(task: &BoundTask) -> impl Iterator<Item = &BoundChange> {
    task.changes.iter().filter(|change| !change.is_optional)
}

fn differing_inputs<'a>(task: &'a BoundTask, other: &'a BoundTask) -> impl Iterator<Item = &'a Digest> {
    task.inputs
        .iter()
        .filter(|(name, value)| other.inputs.get(name).is_some_and(|known| known != *value))
        .map(|(name, _)| name)
}

/// How the new plan, with its `changes` and its `bindings`, differs from the saved one.
pub(crate) fn differences(
    (saved_changes, approval): (&[PlannedChange], &Approval),
    (changes, mut bindings): (&[PlannedChange], Bindings),
) -> Vec<PlanDifference> {
    bindings.map_digests(&mut |digest| approval.key.apply(digest));
    let (saved, current) = (IndexedPlan::new(&approval.bindings), IndexedPlan::new(&bindings));
    let knows_less = changes.iter().any(|planned| planned.change.kind == ChangeKind::Ran);
    let mut causes = IndexMap::new();
    for task in &current.bindings.tasks {
        let is_left_to_the_gate = knows_less
            && (task.certainty == Certainty::Unknown
                || (task.certainty == Certainty::Predicted && task.changes.is_empty()));
        let has_drifted = required_changes(task)
            .filter_map(|change| change.subject)
            .any(|subject| differs(&saved, &current, subject));
        if has_drifted || !(is_left_to_the_gate || saved.holds(task, &current)) {
            causes.entry((task.name.as_str(), task.host.as_str())).or_insert_with(|| cause(task, &saved, has_drifted));
        }
    }
    for task in saved.bindings.tasks.iter().filter(|task| !current.holds(task, &saved)) {
        let counterpart = current.same_definition(task).next();
        if counterpart.is_some() || !(knows_less && current.bindings.is_incomplete) {
            let cause =
                || counterpart.map_or_else(|| "the task itself".into(), |current| cause(current, &saved, false));
            causes.entry((task.name.as_str(), task.host.as_str())).or_insert_with(cause);
        }
    }
    if let Some((task, cause)) = find_moved_task(&saved, &current).filter(|_| causes.is_empty()) {
        causes.insert((&task.name, &task.host), cause.into());
    }
    let mut differences = describe(causes, saved_changes, changes);
    if differences.is_empty() && current.bindings.preconditions.keys().any(|name| differs(&saved, &current, *name)) {
        let cause = "a file that a task reads".into();
        differences.push(PlanDifference::Hidden { task: String::new(), host: String::new(), cause });
    }
    differences
}

/// The first task of the new plan that runs at another point than in the saved one, with what has changed about it.
fn find_moved_task<'a>(saved: &IndexedPlan<'a>, current: &IndexedPlan<'a>) -> Option<(&'a BoundTask, &'static str)> {
    // A task whose text was edited without altering its changes is recognized by the first of them.
    let key = |task: &'a BoundTask| {
        let is_in_both =
            [saved, current].iter().all(|plan| plan.by_definition.contains_key(&(&*task.host, task.definition)));
        let first_change = task.changes.first().filter(|_| !is_in_both);
        (task.host.as_str(), first_change.map_or(task.definition, |change| change.digest))
    };
    let counts = [saved, current].map(|plan| plan.bindings.tasks.iter().map(key).counts());
    let [planned, actual] = [saved, current].map(|plan| {
        let shared = plan.bindings.tasks.iter().filter(|task| counts[0].get(&key(task)) == counts[1].get(&key(task)));
        shared.sorted_by_key(|task| &task.host).collect_vec()
    });
    let mut pairs = planned.into_iter().zip(actual).collect_vec();
    if let Some((_, moved)) = pairs.iter().find(|(planned, actual)| key(planned) != key(actual)) {
        return Some((moved, "the order of the tasks"));
    }
    pairs.sort_by_key(|(planned, _)| planned.batch);
    let mut neighbours = pairs.into_iter().tuple_windows();
    let regrouped = neighbours.find(|((planned, actual), (next_planned, next_actual))| {
        planned.batch.cmp(&next_planned.batch) != actual.batch.cmp(&next_actual.batch)
    });
    regrouped.map(|(_, (_, moved))| (moved, "the order of the plays, or the batches of `serial`"))
}

fn differs(saved: &IndexedPlan, current: &IndexedPlan, precondition: Digest) -> bool {
    let [saved, current] = [saved, current].map(|plan| plan.bindings.preconditions.get(&precondition));
    saved.zip(current).is_some_and(|(saved, current)| saved != current)
}

/// What makes a task of the new plan differ from the saved plan.
fn cause(task: &BoundTask, saved: &IndexedPlan, has_drifted: bool) -> String {
    let closest = saved.same_definition(task).min_by_key(|other| differing_inputs(task, other).count());
    let inputs = closest
        .map(|other| differing_inputs(task, other).filter_map(|name| task.input_names.get(name)).sorted().join(", "));
    match inputs {
        _ if has_drifted => "what is on the target now".into(),
        None => "the task itself".into(),
        Some(inputs) if inputs.is_empty() => "a source, the target, or how often the task runs".into(),
        Some(inputs) => inputs,
    }
}

/// Turns the tasks that differ into the changes that show it.
fn describe(
    causes: IndexMap<(&str, &str), String>,
    saved: &[PlannedChange],
    current: &[PlannedChange],
) -> Vec<PlanDifference> {
    let differing: HashSet<_> = causes.keys().copied().collect();
    let of_tasks = |changes: &[PlannedChange]| {
        let is_relevant =
            |planned: &&PlannedChange| differing.contains(&(planned.task.as_str(), planned.host.as_str()));
        changes.iter().filter(is_relevant).cloned().collect_vec()
    };
    let (saved, current) = (of_tasks(saved), of_tasks(current));
    let added = unmatched(&current, &saved);
    let removed = unmatched(&saved, &current);
    let shown: HashSet<_> =
        added.iter().chain(&removed).map(|planned| (planned.task.clone(), planned.host.clone())).collect();
    let mut replacements =
        added.iter().enumerate().rev().map(|(index, current)| (current.identity(), index)).into_group_map();
    let mut replaced = HashSet::new();
    let mut differences = Vec::new();
    for planned in &removed {
        let index = replacements.get_mut(&planned.identity()).and_then(Vec::pop);
        replaced.extend(index);
        differences.push(match index {
            Some(index) => {
                PlanDifference::Modified { planned: planned.clone().into(), current: added[index].clone().into() }
            }
            None => PlanDifference::Removed(planned.clone()),
        });
    }
    let new = added.iter().enumerate().filter(|(index, _)| !replaced.contains(index));
    differences.extend(new.map(|(_, current)| PlanDifference::Added(current.clone())));
    let hidden =
        causes.into_iter().filter(|((task, host), _)| !shown.contains(&((*task).to_owned(), (*host).to_owned())));
    differences.extend(hidden.map(|((task, host), cause)| PlanDifference::Hidden {
        task: task.into(),
        host: host.into(),
        cause,
    }));
    differences
}

impl PlannedChange {
    /// Identifies the change across plans. The text of a `Depends` or `Ran` entry may vary from run to run, so the
    /// task's name identifies such an entry instead.
    fn identity(&self) -> (ChangeKind, &str, &str) {
        let is_remark = matches!(self.change.kind, ChangeKind::Depends | ChangeKind::Ran);
        (self.change.kind, &self.change.target, if is_remark { &self.task } else { &self.change.subject })
    }

    /// What must be equal for two changes to look the same. Line numbers and context lines are left out.
    fn appearance(&self) -> ((ChangeKind, &str, &str), Vec<&str>, &[String]) {
        let lines = self.change.diff.lines().filter(|line| line.starts_with(['+', '-'])).collect();
        (self.identity(), lines, &self.change.commands)
    }
}

/// The changes in `all` that look like none in `others`. Each change in `others` matches at most one.
fn unmatched(all: &[PlannedChange], others: &[PlannedChange]) -> Vec<PlannedChange> {
    let mut counts = others.iter().map(PlannedChange::appearance).counts();
    let mut is_matched = |planned| {
        counts.get_mut(&PlannedChange::appearance(planned)).filter(|count| **count > 0).map(|count| *count -= 1)
    };
    all.iter().filter(|planned| is_matched(planned).is_none()).cloned().collect()
}
